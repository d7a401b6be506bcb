"""A fitted automatic model: each draw takes one draw of one member, and calibrates it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from bayespp.inference import pooled
from bayespp.models.automatic.blurred import Blurred, Move, blurred
from bayespp.models.automatic.drift import Drift
from bayespp.models.automatic.members import DRAWS, Members
from bayespp.models.design import Inputs
from bayespp.models.families import FAMILIES
from bayespp.models.regression.model import Regression
from bayespp.predictive import Predictive
from bayespp.support import Array, remembered, slices


@dataclass(frozen=True, eq=False, kw_only=True)
class Stack(Regression):
    """As a regression it has an intercept, and any drift or treatment. Columns come by members."""

    members: Members
    moves: tuple[Move, ...]
    drift: Drift | None = None

    @property
    def likelihood(self) -> type[Blurred]:
        return blurred(FAMILIES[self.family], self.moves)

    def as_posterior(self, free: Mapping[str, Array], shape: tuple[int, int]) -> xr.Dataset:
        return self.restated(super().as_posterior(free, shape))

    def restated(self, draws: xr.Dataset) -> xr.Dataset:
        shape = draws.sizes["chain"], draws.sizes["draw"]
        members = self.members.dealt(shape[0] * shape[1]).reshape(shape)
        return draws.assign(member_draw=(("chain", "draw"), members))

    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> Predictive:
        if self.treatment and self.treatment.is_foretold:
            inputs = replace(inputs, values=self.treatment.propensity.added_to(inputs.values))
        read, draws = self.members.levels, pooled(posterior["member_draw"])
        coefficients, parameters = self.arguments(posterior)
        intercept, drift = coefficients[:1], self.drift
        steps = pooled(posterior["drift_sd"]) * drift.steps[:, draws % DRAWS] if drift else 0

        def eta(rows: slice) -> Array:
            if self.design.terms:
                matrix = self.design.matrix(inputs.at(rows), rows.stop - rows.start)
                return np.tensordot(matrix, coefficients, 1)
            if drift is None:
                return intercept
            ahead = drift.ahead(inputs.at(rows), rows.stop - rows.start)
            return intercept + ahead[:, None, None] * steps

        return self.given(posterior, inputs, eta, parameters, partial(read, inputs), draws)

    def given(
        self,
        posterior: xr.Dataset,
        inputs: Inputs,
        eta: Callable[[slice], Array],
        parameters: Sequence[Array],
        levels: Callable[[slice], Iterator[Array]],
        draws: Array,
    ) -> Predictive:
        """`levels` yields blocks (rows, channels, any), of which each draw takes one of `draws`."""
        family, size = self.likelihood, self.block_rows(len(draws))
        rounded = partial(np.asarray, dtype=family.plain.precision)

        def blocks(span: slice) -> Iterator[object]:
            start = span.start
            for block in levels(span):
                for own in (block[part] for part in slices(len(block), size)):
                    rows, start = slice(start, start + len(own)), start + len(own)
                    known = [self.known.matrix(inputs.at(rows), len(own))] if self.known else []
                    nodes = rounded(own).take(draws, axis=2, mode="clip")
                    arguments = map(rounded, (eta(rows), *parameters, *known))
                    yield family.at(*arguments, nodes).block()

        moved = {self.parameter_sets[m.predictor].name for m in self.moves if m.predictor >= 0}
        infima = {
            each.name: self.infimum(each, values, each.name in moved)
            for each, values in zip(self.parameter_sets, parameters, strict=True)
        }
        return self._predictive(posterior, inputs, blocks, tails=family.tails(infima))

    @remembered
    def arguments(self, posterior: xr.Dataset) -> tuple[Array, Sequence[Array]]:
        """eta's coefficients (any, outputs, draws), and each parameter (1, draws)."""
        free = {str(name): pooled(values) for name, values in posterior.items()}
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        *linked, eta = (
            v.transpose(1, 2, 0) for v in self.coefficients(free, np.ones((count, 1, 1)))
        )
        pairs = zip(self.parameter_sets, linked, strict=True)
        return np.ascontiguousarray(eta), [each.parameter(at[:, 0]) for each, at in pairs]
