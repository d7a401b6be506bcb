"""A formula to terms to a matrix. Whatever is learned from the training rows is a record."""

from bayespp.models.design import privacy
from bayespp.models.design.bases import Basis, CosineBasis, Dummies, MissingIndicator, Ranks
from bayespp.models.design.columns import (
    IMPUTATIONS,
    CategoryColumn,
    Column,
    GroupColumn,
    NumberColumn,
    Values,
)
from bayespp.models.design.combinations import Combinations, combination_notes
from bayespp.models.design.derived import Derived, PhaseColumn, parts_of, table_columns
from bayespp.models.design.factors import Factor
from bayespp.models.design.formula import Group, Terms, column_words, logged_offsets, parse_right
from bayespp.models.design.inputs import Inputs, typical_row
from bayespp.models.design.left import LeftSide, parse_left
from bayespp.models.design.matrix import Design, GroupTerm, Term, standardise
from bayespp.models.design.registry import ColumnRegistry
from bayespp.models.design.target import Target, holds_classes, learn_classes
from bayespp.models.design.terms import check_size, label, learn_group, learn_terms
