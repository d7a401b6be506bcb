"""A fitted generative classifier: p(class | x) is proportional to p(class) p(x | class)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import xarray as xr
from scipy.special import logsumexp, softmax

from bayespp.inference import as_dataset, flattened, pooled
from bayespp.models.base import Model
from bayespp.models.design import Inputs
from bayespp.models.generative.gaussian import GaussianPart
from bayespp.models.generative.parts import Densities, Part, Removal, Variables
from bayespp.models.rows import LabelledRows
from bayespp.predictive import (
    ClassBlock,
    ClassPredictive,
    DenseBlock,
    MarginalBlock,
    above_underflow,
    block_rows,
    softmax_in_place,
)
from bayespp.support import Array, remembered, slices


@dataclass(frozen=True, eq=False, kw_only=True)
class Generative(Model):
    """Dirichlet class priors, and the parts whose product is the density within a class."""

    class_concentration: float
    class_counts: Array
    parts: tuple[Part, ...]
    is_conjugate: bool  # whether the parts' statistics are the whole of the data
    described: Mapping[str, str]

    @property
    def gaussian(self) -> GaussianPart | None:
        return next((part for part in self.parts if isinstance(part, GaussianPart)), None)

    @property
    def class_totals(self) -> Array:
        return self.class_counts + self.class_concentration

    def strengthened(self, factor: float) -> "Generative":
        parts = tuple(part.strengthened(factor) for part in self.parts)
        return replace(self, class_concentration=factor * self.class_concentration, parts=parts)

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"class_prior": ("class",)} | {k: v for p in self.parts for k, v in p.dims().items()}

    def coords(self) -> dict[str, list[str]]:
        classes = [str(label) for label in self.target.classes or ()]
        return {"class": classes} | {k: v for p in self.parts for k, v in p.coords().items()}

    def as_posterior(self, free: Variables) -> xr.Dataset:
        """The posterior as `pm.sample` would give it for this model."""
        free = {name: np.asarray(values) for name, values in free.items()}
        found, dims = free | (self.gaussian.quantities(free) if self.gaussian else {}), self.dims()
        return as_dataset({k: (dims[k], values) for k, values in found.items()}, self.coords())

    def parameters(self, posterior: xr.Dataset) -> xr.DataArray:
        of_parts = [pair for part in self.parts for pair in part.parameters(posterior)]
        return flattened([("prior", posterior["class_prior"]), *of_parts])

    def priors(self) -> dict[str, str]:
        return dict(self.described)

    def class_shares(self, class_counts: Array) -> Array:
        return self.class_totals / self.class_totals.sum()

    def class_share_draws(self, posterior: xr.Dataset) -> Array:
        return pooled(posterior["class_prior"]).T

    @remembered
    def log_densities(self, posterior: xr.Dataset) -> tuple[Array, list[Densities]]:
        """The log class priors (classes, draws), and what each part adds to them."""
        log_priors = np.log(self.class_share_draws(posterior), order="C")
        return log_priors, [part.densities(posterior) for part in self.parts]

    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> ClassPredictive:
        joint = _Joint(self, posterior, inputs)

        def blocks(span: slice) -> Iterator[ClassBlock]:
            exact = softmax(joint.exact(span), axis=1) if self.is_conjugate else None
            for rows in slices(span.stop - span.start, joint.block_rows):
                at = slice(span.start + rows.start, span.start + rows.stop)
                by_draws = partial(joint.normalised, at)
                yield by_draws() if exact is None else MarginalBlock(exact[rows], by_draws)

        return self._predictive(posterior, inputs, blocks)

    def log_likelihoods(self, posterior: xr.Dataset, inputs: Inputs) -> Array:
        joint, shares = _Joint(self, posterior, inputs), self.class_shares(self.class_counts)
        logs = np.zeros((len(inputs.table), len(shares)))
        for rows in slices(len(logs), 2048 if self.is_conjugate else joint.block_rows):
            logs[rows] = joint.exact(rows) if self.is_conjugate else joint.averaged(rows)
        jacobian = self.gaussian.log_jacobian(inputs)[:, None] if self.gaussian else 0
        return logs - np.log(shares) + jacobian

    def leave_one_out(self, posterior: xr.Dataset, rows: LabelledRows) -> ClassPredictive | None:
        """Each row's own case is subtracted from the statistics. The priors stay as they are."""
        if not self.is_conjugate:
            return None
        inputs, y = Inputs.read(self.columns, rows.table), rows.response.classes
        units = (y[:, None] == np.arange(len(self.class_counts))) * rows.counts.clip(max=1)[:, None]
        logs = np.log(self.class_totals - units)
        for part in self.parts:
            values = part.read(inputs)
            recorded = part.recorded(values, y, rows.counts)
            for at in slices(len(y), block_rows(part.size)):
                logs[at] += part.log_predictive(values[at], Removal(recorded[at], units[at]))
        exact = softmax(logs, axis=1)
        return self._predictive(posterior, inputs, lambda span: [MarginalBlock(exact[span])])


class _Joint:
    """log p(class, row) for the rows of one input."""

    def __init__(self, model: Generative, posterior: xr.Dataset, inputs: Inputs) -> None:
        self.model, self.values = model, [part.read(inputs) for part in model.parts]
        self.posterior = posterior
        monomials = model.gaussian.size if model.gaussian else 0
        self.block_rows = block_rows(max(posterior["class_prior"].size, monomials))

    def exact(self, rows: slice) -> Array:
        logs = np.log(self.model.class_shares(self.model.class_counts))
        logs = np.tile(logs, (rows.stop - rows.start, 1))
        for part, values in zip(self.model.parts, self.values, strict=True):
            logs += part.log_predictive(values[rows])
        return logs

    def at_draws(self, rows: slice, precision: type) -> Array:
        log_priors, of_parts = self.model.log_densities(self.posterior)
        terms = (each(v[rows], precision) for each, v in zip(of_parts, self.values, strict=True))
        logs = next(terms, None)
        if logs is None:
            logs = np.zeros((rows.stop - rows.start, *log_priors.shape), precision)
        for term in chain([log_priors.astype(precision)], terms):
            logs += term
        return logs

    def averaged(self, rows: slice) -> Array:
        logs = self.at_draws(rows, np.float64)
        return logsumexp(logs, axis=2) - np.log(logs.shape[2])

    def normalised(self, rows: slice, precision: type = np.float64) -> ClassBlock:
        """Each draw's class probabilities, and its weight: its density at the row."""
        peak, evidence = softmax_in_place(probabilities := self.at_draws(rows, precision))
        peak -= peak.max(axis=1, keepdims=True)
        evidence *= np.exp(above_underflow(peak), out=peak)
        evidence *= 1 / evidence.sum(axis=1, keepdims=True)
        return DenseBlock(probabilities, evidence)
