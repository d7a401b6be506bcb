"""Likelihoods for regression. A new family is one file here and one entry in `FAMILIES`."""

from bayespp.families.base import ClassFamily, Family, NumericFamily, Parameter
from bayespp.families.gamma import Gamma
from bayespp.families.logistic import Logistic
from bayespp.families.lognormal import LogNormal
from bayespp.families.negbin import NegativeBinomial
from bayespp.families.normal import Normal
from bayespp.families.ordinal import Ordinal
from bayespp.families.poisson import Poisson
from bayespp.families.softmax import Softmax
from bayespp.families.student import Student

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

__all__ = ["FAMILIES", "ClassFamily", "Family", "NumericFamily", "Parameter"]
