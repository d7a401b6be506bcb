"""A formula to terms to a matrix. Whatever is learned from the training rows is a record."""

from bayespp.models.design import privacy
from bayespp.models.design.bases import Basis, CosineBasis, Dummies, MissingIndicator, Ranks
from bayespp.models.design.columns import (
    IMPUTATIONS,
    CategoryColumn,
    Column,
    GroupColumn,
    NumberColumn,
)
from bayespp.models.design.combinations import Combinations, combination_notes
from bayespp.models.design.formula import (
    Factor,
    Group,
    LeftSide,
    Terms,
    logged_offsets,
    parse_left,
    parse_right,
)
from bayespp.models.design.inputs import Inputs, Values, typical_row
from bayespp.models.design.matrix import Design, GroupTerm, Term, standardise
from bayespp.models.design.registry import ColumnRegistry
from bayespp.models.design.target import Target, holds_classes, learn_classes
from bayespp.models.design.terms import check_size, label, learn_group, learn_terms
