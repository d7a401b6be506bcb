"""Draws and rows to a predictive distribution, block by block."""

from bayespp.predictive.averages import (
    BATCHES,
    average,
    average_and_error,
    batch_errors,
    batch_means,
    batch_totals,
    effective_draws,
    normalised,
)
from bayespp.predictive.base import (
    MOST_VALUES,
    Counterfactuals,
    Predictive,
    Settable,
    block_rows,
    in_order_of,
    in_parts,
)
from bayespp.predictive.block import Block
from bayespp.predictive.class_blocks import (
    BinaryBlock,
    ClassBlock,
    DenseBlock,
    MarginalBlock,
    above_underflow,
    bayes_rule,
    softmax_in_place,
)
from bayespp.predictive.classes import ClassPredictive
from bayespp.predictive.condensed import AGREEMENT, SLOPE_ALLOWANCE, Condensed
from bayespp.predictive.distribution import (
    FADING,
    LOGGED,
    PLAIN,
    Distribution,
    Scale,
    Support,
    Tails,
)
from bayespp.predictive.expectation import FAR_LEVELS, Functions, expectations
from bayespp.predictive.integrals import OfOutcomes, Panels, Points, Table, densities, integrals
from bayespp.predictive.ladder import FEWEST_DRAWS, on_nodes
from bayespp.predictive.mixture import Mixture
from bayespp.predictive.notes import Audit, Note, per_row
from bayespp.predictive.numbers import NumericPredictive, Seed
from bayespp.predictive.response import Response
from bayespp.predictive.roots import roots_between, with_roots
from bayespp.predictive.sample import PointMasses, Sample
from bayespp.predictive.surface import Surface
