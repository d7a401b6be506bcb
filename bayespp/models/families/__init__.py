"""Likelihoods for regression. A new family is one file here and one entry in `FAMILIES`."""

from bayespp.models.families.base import (
    LOGIT_UNIT,
    ArrayFamily,
    ClassFamily,
    Defaults,
    Family,
    NumericFamily,
    Parameter,
    mean_and_spread,
)
from bayespp.models.families.beta import Beta
from bayespp.models.families.binomial import Binomial
from bayespp.models.families.gamma import Gamma
from bayespp.models.families.logistic import Logistic
from bayespp.models.families.lognormal import LogNormal
from bayespp.models.families.negbin import NegativeBinomial
from bayespp.models.families.normal import Normal
from bayespp.models.families.ordinal import Ordinal
from bayespp.models.families.poisson import Poisson
from bayespp.models.families.softmax import Softmax
from bayespp.models.families.student import Student
from bayespp.models.families.weibull import Weibull
from bayespp.models.families.zeros import WithZeros, with_zeros

FAMILIES: dict[str, type[Family]] = {
    "logistic": Logistic,
    "softmax": Softmax,
    "ordinal": Ordinal,
    "normal": Normal,
    "student": Student,
    "lognormal": LogNormal,
    "gamma": Gamma,
    "poisson": Poisson,
    "negbin": NegativeBinomial,
    "weibull": Weibull,
    "binomial": Binomial,
    "beta": Beta,
    "hurdle_gamma": with_zeros(Gamma),
    "hurdle_lognormal": with_zeros(LogNormal),
    "zero_inflated_poisson": with_zeros(Poisson),
    "zero_inflated_negbin": with_zeros(NegativeBinomial),
}
