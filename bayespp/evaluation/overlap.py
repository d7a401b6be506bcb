"""How far the treatments that were given can speak for others, over the evaluated rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.design import ColumnRegistry, GroupColumn, Inputs
from bayespp.models.treatment import Treatment, stated_chances
from bayespp.support import Array

BANDWIDTH = 1.1  # times the treatment's unexplained spread, over the fifth root of the cases
LEAST_DENSITY = 0.05  # of that at the centre, below which weights grow no further
FARTHEST_LINE = 1.5  # that is drawn out from the nearby rows, in their deviations
RESIDUALS = 64  # quantiles that stand for that spread's shape
MOST_RESCALING = 1.25  # of a level's weights


@dataclass(frozen=True)
class Overlap:
    treatment: Treatment
    given: Array
    counts: Array
    expected: Array  # the propensity of each row, learned without it
    stated: Array | None  # each row's chance of what it got, if that is known
    assumption: str
    is_refuted: bool = False  # whether the stated chances do not fit, so were estimated

    @classmethod
    def of(cls, unseen: UnseenRows, treatment: Treatment) -> Self:
        from bayespp.models.automatic.propensity import REFUTING_LEAD, learn_propensity, log_score

        fit, rows, recipe = unseen.fit, unseen.rows, unseen.fit.provenance.recipe
        given, name, columns = treatment.given(rows.table), treatment.name, fit.model.covariates
        learned = learn_propensity(
            treatment, _registry(unseen, given), rows, unseen.groups, recipe.seed
        )
        expected = learned.unseen
        if unseen.is_held_out:  # few rows say less than the fit knows, if they were treated alike
            known = treatment.propensity.expected(Inputs.read(columns, rows.table).values)
            options = expected, np.broadcast_to(known, expected.shape)
            expected = max(options, key=lambda each: log_score(given, rows.counts, each))
        said = (
            f"Unless {name} was randomised, this assumes that the model's columns include "
            f"everything that affected both {name} and the outcome."
        )
        plain = cls(treatment, given, rows.counts, expected, None, said)
        if isinstance(recipe.propensity, Mapping):
            expected, stated = np.tile(treatment.shares, (len(rows), 1)), treatment.shares[given]
            how = "in the stated shares"
        elif isinstance(recipe.propensity, str) and rows.table.has(recipe.propensity):
            stated = stated_chances(rows.table, recipe.propensity, not treatment.levels)
            how = f"with the chances in {recipe.propensity}"
            if len(treatment.levels) == 2:
                second = np.where(given == 1, stated, 1 - stated)
                expected = np.c_[1 - second, second]
        else:
            return plain
        if treatment.levels and learned.lead(stated) > REFUTING_LEAD:
            return replace(plain, is_refuted=True)
        said = f"{name} is taken to have been randomised, {how}."
        return replace(plain, expected=expected, stated=stated, assumption=said)

    @property
    def as_written(self) -> Array:
        """The treatments that were given, as labels or numbers."""
        levels = self.treatment.levels
        return np.array(levels)[self.given] if levels else self.given

    @cached_property
    def spread(self) -> float:
        """Of a number, among like rows."""
        squares = np.average((self.given - self.expected[:, 0]) ** 2, weights=self.counts)
        return float(np.sqrt(squares)) or self.treatment.propensity.spread

    def is_unsupported(self, labels: Array) -> Array:
        treatment = self.treatment
        return treatment.is_outside(labels) | treatment.is_rare(labels, self.expected, self.spread)

    def weights(self, labels: Array) -> Array:
        """How many rows each one stands for, in what these treatments would have led to."""
        if not self.treatment.levels:
            return self._of_a_number(labels)
        nearness = self.treatment.nearness(labels)
        return nearness[np.arange(len(labels)), self.given] * self._inverse_chances

    def trend(self, labels: Array, weights: Array, changes: Array) -> Array:
        """Of the `changes` from these treatments to those given, what a line in the gap fits."""
        if not self.treatment.quartiles:
            return np.zeros(len(labels))
        shares = self.counts * abs(weights) * np.isfinite(changes)
        gaps = self.as_written.astype(float) - labels
        centred = gaps - shares @ gaps / (shares.sum() or 1)
        if (spread := shares @ centred**2) <= 1e-9 * (shares @ gaps**2):
            return np.nan_to_num(changes)
        return gaps * (shares * centred @ np.nan_to_num(changes)) / spread

    @cached_property
    def _inverse_chances(self) -> Array:
        given, counts, rows = self.given, self.counts, np.arange(len(self.given))
        chances, cases = self.stated, counts.sum()
        if chances is None:  # the floor is that of Gruber and others (2022), for each level's share
            shares = np.bincount(given, counts)[given] / cases
            floor = min(10 / (np.sqrt(cases) * np.log(max(cases, 3))), 0.5)
            chances = np.maximum(self.expected[rows, given], floor * shares)
        # A level's rows stand for all that could have got it, which steadies the estimate.
        levels = (np.full(len(rows), each) for each in self.treatment.levels)
        could = ~np.column_stack([self.is_unsupported(each) for each in levels])
        totals = np.bincount(given, counts * could[rows, given] / chances, could.shape[1])
        factors = (counts @ could / np.maximum(totals, 1e-300)).clip(
            1 / MOST_RESCALING, MOST_RESCALING
        )
        return factors[given] / chances

    def _of_a_number(self, labels: Array) -> Array:
        """By a kernel, over the weight that it gives on average to a row like this one."""
        width = BANDWIDTH * self.spread * min(self.counts.sum(), len(self.counts)) ** -0.2

        def kernel(gaps: Array) -> Array:
            return np.exp(-0.5 * (gaps / width) ** 2) / (width * np.sqrt(2 * np.pi))

        gaps = self.given - labels
        if self.stated is None:
            weights = kernel(gaps) / self._density(kernel, labels)
        else:  # only its ratios are used, so its unit does not matter
            ends = np.array([self.given.min(), self.given.max()])[:, None]
            inside = np.maximum(np.diff(ndtr((ends - labels) / width), axis=0)[0], 0.5)
            weights, is_tried = kernel(gaps) / inside / self.stated, ~self.is_unsupported(labels)
            total = (self.counts * is_tried) @ weights
            weights *= (self.counts @ is_tried) / (total or 1)
        # At an edge all the rows lie to one side, so a line is fitted through them.
        shares = self.counts * weights / ((self.counts @ weights) or 1)
        offset = shares @ gaps
        variance = max(shares @ (gaps - offset) ** 2, (offset / FARTHEST_LINE) ** 2, 1e-300)
        return weights * (1 - offset * (gaps - offset) / variance)

    def _density(self, kernel: Callable[[Array], Array], labels: Array) -> Array:
        centres, levels = self.expected[:, 0], (np.arange(RESIDUALS) + 0.5) / RESIDUALS
        residuals = np.quantile(
            self.given - centres, levels, weights=self.counts, method="inverted_cdf"
        )
        density = sum(kernel(centres + each - labels) for each in residuals) / RESIDUALS
        return np.maximum(density, LEAST_DENSITY / (self.spread * np.sqrt(2 * np.pi)))


def _registry(unseen: UnseenRows, given: Array) -> ColumnRegistry:
    """With these rows' own groups, which the model may not know, though they confound."""
    from bayespp.models.automatic.propensity import varies_within

    rows, columns = unseen.rows, unseen.fit.model.covariates
    registry = rows.registry([each for each in columns if not isinstance(each, GroupColumn)])
    groups = [each.read(rows.table).values for each in columns if isinstance(each, GroupColumn)]
    groups += [] if unseen.groups is None else [unseen.groups]
    for at, codes in enumerate(pd.factorize(each)[0] for each in groups):
        is_new = not any(np.array_equal(codes, known) for known in registry.values.values())
        if is_new and varies_within(given, codes):
            column = GroupColumn(
                f"({at})", tuple(range(codes.max() + 1)), np.bincount(codes) / len(codes)
            )
            registry.columns[column.key], registry.values[column.key] = column, codes
    return registry
