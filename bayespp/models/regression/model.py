"""A fitted regression: how its variables give coefficients, and coefficients a predictive."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayespp.errors import quoted
from bayespp.inference import as_dataset, flattened, pooled
from bayespp.models.base import Model
from bayespp.models.custom_family import CustomFamily, likelihood_of
from bayespp.models.design import CategoryColumn, Combinations, Design, Inputs, combination_notes
from bayespp.models.families import Family
from bayespp.models.families.unexposed import UNEXPOSED_ETA
from bayespp.models.links import LINKS
from bayespp.models.regression.centring import is_centred
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.models.regression.exposure import with_certain_zeros
from bayespp.models.regression.linear import LinearPredictor
from bayespp.predictive import Predictive, Tails, block_rows
from bayespp.support import Array, remembered, slices, threaded

type Quantities = dict[str, tuple[tuple[str, ...], Any]]  # by name: dimensions and values

VALUES_AT_ONCE = 2**18
NUMERIC_WORKSPACE = 2  # values per row and draw. In smaller blocks, Python's own work would show


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Model):
    design: Design
    submodels: Mapping[str, Design]  # for each of the family's parameters that has terms
    sets: tuple[CoefficientSet, ...]
    custom_family: CustomFamily | None = None
    ceiling: float | None = None  # on a predicted eta, in automatic models saved in format 1
    combinations: tuple[Combinations, ...] = ()
    known: Design | None = None  # of one column: what the family must know of each row
    monotone: Mapping[str, str] = field(default_factory=dict)  # each such column's direction

    @property
    def likelihood(self) -> type[Family]:
        return likelihood_of(self.custom_family or self.family, bool(self.known))

    @property
    def outputs(self) -> int:
        return self.likelihood.outputs(len(self.target.classes or ()))

    @cached_property
    def parameter_sets(self) -> list[CoefficientSet]:
        """The family's parameters, in its order."""
        return [subset for subset in self.sets if subset.kind == "parameter"]

    @property
    def predictors(self) -> list[int]:
        return [*range(len(self.parameter_sets)), ETA]

    @property
    def designs(self) -> list[Design | None]:
        """Of each parameter's predictor, then of eta."""
        return [*(self.submodels.get(each.name) for each in self.parameter_sets), self.design]

    @property
    def size(self) -> int:
        """The number of free values."""
        free = (each for each in self.sets if not each.is_fixed)
        return sum(math.prod(s.shape(self.outputs_of(s))) + s.learns_scale for s in free)

    def at(self, eta: Array, *parameters: Array) -> Any:
        capped = eta if self.ceiling is None else np.minimum(eta, self.ceiling)
        return self.likelihood.at(capped, *parameters)

    def outputs_of(self, subset: CoefficientSet) -> int:
        return self.outputs if subset.predictor == ETA else 1

    def coefficients(self, free: Mapping[str, Any], ones: Any, xp: Any = np) -> list[Any]:
        """Each predictor's coefficients (..., columns, outputs), from the free variables."""
        result = []
        for predictor in self.predictors:
            sets = [subset for subset in self.sets if subset.predictor == predictor]
            parts = [each.coefficients(free, self.outputs_of(each), ones, xp) for each in sets]
            order = np.argsort(np.concatenate([subset.columns for subset in sets]))
            joined = xp.concatenate(parts, axis=-2)
            result.append(joined if (np.diff(order) == 1).all() else joined[..., order, :])
        return result

    def quantities(self, coefficients: list[Any], xp: Any = np) -> Quantities:
        """What users read, in the data's own units. Softmax weights are against the first class."""
        *of_parameters, of_eta = coefficients
        by_class = ("class",) if self.outputs > 1 else ()
        of_eta = of_eta[..., 1:] - of_eta[..., :1] if by_class else of_eta
        raw = _in_own_units(self.design, of_eta)
        effects = of_eta[..., self.design.width :, :]
        last = slice(None) if by_class else 0
        found: Quantities = {"Intercept": (by_class, raw[..., 0, last])}
        if self.design.terms:
            found["weights"] = ("weight", *by_class), raw[..., 1:, last]
        if self.design.groups:
            found["effects"] = ("effect", *by_class), effects[..., last]
        for subset, values in zip(self.parameter_sets, of_parameters, strict=True):
            found[subset.name] = (), subset.parameter(values[..., 0, 0], xp)
            if design := self.submodels.get(subset.name):
                alias, width = self.likelihood.alias(subset.name), design.width
                if design.terms:
                    own = _in_own_units(design, values)
                    found[f"{alias}_weights"] = (f"{alias}_weight",), own[..., 1:, 0]
                if design.groups:
                    found[f"{alias}_effects"] = (f"{alias}_effect",), values[..., width:, 0]
        scalars = (found[each.name][1] for each in self.parameter_sets)
        derived = self.likelihood.derived(found["Intercept"][1], *scalars)
        return found | {name: ((), values) for name, values in derived.items()}

    def coords(self) -> dict[str, list[Any]]:
        effects = [f"{each.label}[{level}]" for each in self.design.groups for level in each.levels]
        classes = [str(label) for label in self.target.classes or ()][1 : self.outputs]
        labels = {"weight": self.design.names, "effect": effects, "class": classes}
        for parameter, design in self.submodels.items():
            alias = self.likelihood.alias(parameter)
            labels[f"{alias}_weight"] = [f"{alias}({name})" for name in design.names]
            labels[f"{alias}_effect"] = [
                f"{alias}({each.label})[{level}]" for each in design.groups for level in each.levels
            ]
        return {dim: names for dim, names in labels.items() if names}

    def free_dims(self) -> dict[str, tuple[str, ...]]:
        """Of each set's variable in the PyMC model."""
        dims = {}
        for each in (each for each in self.sets if not each.is_fixed):
            both = f"{each.name}_label", "class" if each.first_output else "every_class"
            dims[each.variable] = both[: len(each.shape(self.outputs_of(each)))]
        return dims

    def free_coords(self) -> dict[str, list[str]]:
        coords = (
            {"every_class": list(map(str, self.target.classes or ()))} if self.outputs > 1 else {}
        )
        for each in (each for each in self.sets if each.kind != "parameter" and not each.is_fixed):
            design = self.designs[each.predictor]
            assert design
            labels = ["Intercept", *design.names, *(n for g in design.groups for n in g.levels)]
            coords[f"{each.name}_label"] = [labels[at] for at in each.columns]
        return coords

    def labelled(self, posterior: xr.Dataset) -> xr.Dataset:
        dims = self.free_dims()
        own = {name: (("chain", "draw", *dims[name]), posterior[name].data) for name in dims}
        posterior = posterior.assign(own).assign_coords(self.free_coords())
        for subset, mean in self.centred(posterior).items():
            scaled = posterior[subset.variable] * posterior[subset.scale_variable]
            if mean:
                scaled = scaled + posterior[mean].isel({dims[mean][0]: 0}, drop=True)
            posterior[subset.centred_variable] = scaled
        return posterior

    def centred(self, posterior: xr.Dataset) -> dict[CoefficientSet, str | None]:
        """The sets whose weights NUTS should move in directly, each with the variable that is then
        their mean. One set of groups' levels takes the intercept, or NUTS would trade the two."""
        found: dict[CoefficientSet, str | None] = {
            s: None for s in self.sets if is_centred(s, posterior)
        }
        intercept, spans = self.sets[0], self.design.group_spans
        starts = [span.start for group, span in spans.items() if group.slope is None]
        levels = [each for each in found if each.predictor == ETA and each.columns[0] in starts]
        if levels and not (intercept.is_fixed or intercept.first_output):
            found[min(levels, key=lambda each: len(each.columns))] = intercept.variable
        return found

    def as_posterior(self, free: Mapping[str, Array], shape: tuple[int, int]) -> xr.Dataset:
        """The posterior as `pm.sample` would give it for this model."""
        free = {name: np.asarray(values) for name, values in free.items()}
        chains, draws = next((v.shape[:2] for v in free.values()), shape)
        own = {
            name: (tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 2)), values)
            for name, values in free.items()
        }

        def of(span: slice) -> Quantities:
            some = {name: values[:, span] for name, values in free.items()}
            ones = np.ones((chains, span.stop - span.start, 1, 1))
            return self.quantities(self.coefficients(some, ones))

        def fill(span: slice) -> None:
            for name, (_, values) in of(span).items():
                if name in found:
                    found[name][1][:, span] = values

        # A few draws at a time, so that many groups' draws are not copied whole at each step.
        found = {
            name: (dims, np.empty((chains, draws, *values.shape[2:])))
            for name, (dims, values) in of(slice(0, 1)).items()
            if name not in own
        }
        threaded(fill, slices(draws, VALUES_AT_ONCE // (chains * self.size + 1)))
        return as_dataset(found | own, self.coords())

    def parameters(self, posterior: xr.Dataset) -> xr.DataArray:
        constant = self.sets[0].is_fixed and not np.any(self.sets[0].constant)
        scalars = [subset.name for subset in self.parameter_sets]
        scalars += self.likelihood.derived(0, *np.ones(len(scalars)))
        names = [
            *([] if constant else [("Intercept", "Intercept")]),
            ("", "weights"),
            *((name, name) for name in scalars),
            *(("", f"{self.likelihood.alias(name)}_weights") for name in self.submodels),
            *((subset.key, subset.scale_variable) for subset in self.sets if subset.learns_scale),
            ("", "effects"),
            *(("", f"{self.likelihood.alias(name)}_effects") for name in self.submodels),
        ]
        return flattened((key, posterior[name]) for key, name in names if name in posterior)

    def priors(self) -> dict[str, str]:
        return {subset.key: subset.describe() for subset in self.sets}

    def constraints(self) -> list[str]:
        """Classes and levels are named, since their sorted order may not be the expected one."""
        target, classes = self.target.name, self.target.classes or ()
        mean = f"the mean of {target}"
        if len(classes) == 2:
            mean = f"the probability that {target} is {quoted(classes[1])}"
        elif classes:
            mean = f"the expected {target}, from {quoted(classes[0])} to {quoted(classes[-1])},"
        moves = {
            each.name: f"goes from {quoted(each.labels[0])} to {quoted(each.labels[-1])}"
            for each in self.columns
            if type(each) is CategoryColumn and each.name in self.monotone
        }
        return [
            f"As {name} {moves.get(name, 'rises')}, {mean} cannot "
            f"{'fall' if direction == 'increasing' else 'rise'}."
            for name, direction in self.monotone.items()
        ]

    @remembered
    def _prepared(self, posterior: xr.Dataset) -> tuple[list[LinearPredictor], Tails]:
        """Each predictor's draws, and how the predictive's tails fall."""
        family, count = self.likelihood, posterior.sizes["chain"] * posterior.sizes["draw"]
        free = {str(name): pooled(values) for name, values in posterior.items()}
        coefficients = self.coefficients(free, np.ones((count, 1, 1)))
        size = self.block_rows(count)
        predictors = [
            LinearPredictor(design, values, self._group_scales(at, free), size, family.precision)
            for at, design, values in zip(self.predictors, self.designs, coefficients, strict=True)
        ]
        infima = {
            each.name: self.infimum(each, free[each.name], each.name in self.submodels)
            for each in self.parameter_sets
        }
        return predictors, family.tails(infima)

    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> Predictive:
        (*of_parameters, of_eta), tails = self._prepared(posterior)
        size = of_eta.block_rows

        def blocks(span: slice) -> Iterator[Any]:
            streams = [each.blocks(inputs, span) for each in (of_eta, *of_parameters)]
            unexposed = inputs.is_unexposed[span]
            known = [self.known.matrix(inputs.at(span), len(unexposed))] if self.known else []
            for rows, eta, *linked in zip(slices(len(unexposed), size), *streams, strict=True):
                eta[unexposed[rows]] = UNEXPOSED_ETA
                pairs = zip(self.parameter_sets, linked, strict=True)
                parameters = (each.parameter(at[:, 0]) for each, at in pairs)
                block = self.at(eta, *parameters, *(each[rows] for each in known)).block()
                yield with_certain_zeros(block, unexposed[rows]) if unexposed[rows].any() else block

        noted = replace(
            inputs, notes=(*inputs.notes, *combination_notes(self.combinations, inputs))
        )
        return self._predictive(posterior, noted, blocks, tails=tails)

    def block_rows(self, draws: int) -> int:
        classes = self.target.classes
        return block_rows(draws * (len(classes) - 1 if classes else NUMERIC_WORKSPACE))

    def _group_scales(self, predictor: int, free: Mapping[str, Array]) -> dict[int, Any]:
        """Of one predictor's group terms, by their numbers among all the model's."""
        widths = [design.width if design else 1 for design in self.designs]
        grouped = (each for each in self.sets if each.columns[0] >= widths[each.predictor])
        return {at: s.scale(free) for at, s in enumerate(grouped) if s.predictor == predictor}

    def infimum(self, subset: CoefficientSet, draws: Array, has_terms: bool) -> float:
        """The floor, if the prior sets one or terms can approach it; otherwise the lowest draw."""
        if subset.lower or has_terms:
            return float(np.nextafter(subset.lower + LINKS[subset.link].low, np.inf))
        return float(draws.min())


def _in_own_units(design: Design, coefficients: Any) -> Any:
    """The terms' weights (..., columns, outputs). NumPy's `@` would take one draw at a time."""
    own = coefficients[..., : design.width, :]
    if not isinstance(own, np.ndarray):
        return design.transform @ own
    return np.tensordot(own, design.transform, (-2, 1)).swapaxes(-1, -2)
