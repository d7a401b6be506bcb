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
from bayespp.models.families.gamma import Gamma
from bayespp.models.families.logistic import Logistic
from bayespp.models.families.lognormal import LogNormal
from bayespp.models.families.negbin import NegativeBinomial
from bayespp.models.families.normal import Normal
from bayespp.models.families.ordinal import Ordinal
from bayespp.models.families.poisson import Poisson
from bayespp.models.families.softmax import Softmax
from bayespp.models.families.student import Student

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
}
