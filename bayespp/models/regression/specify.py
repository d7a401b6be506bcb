"""From terms, a family and the user's priors to a regression ready to sample."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayespp.errors import DataError, SpecError, suggestion
from bayespp.models.base import LabelledRows
from bayespp.models.design import formula
from bayespp.models.design.inputs import Inputs, Values
from bayespp.models.design.matrix import Design, GroupTerm, Term, standardise
from bayespp.models.design.registry import ColumnRegistry
from bayespp.models.design.terms import label, learn_group, learn_terms
from bayespp.models.families import FAMILIES
from bayespp.models.families.base import Defaults, Family
from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.models.regression.model import Regression
from bayespp.support import limits
from bayespp.support.arrays import Array
from bayespp.support.checks import number

INTERCEPT_WIDTH = 2.5  # in the family's units
SCALE_WIDTH = 1.1  # of the log of a learned scale: a factor of three either way


@dataclass(frozen=True)
class RegressionProblem:
    """A regression together with its training arrays."""

    model: Regression
    rows: LabelledRows
    values: Values
    matrices: Sequence[Array | None]  # one for each of the model's designs
    defaults: Defaults

    @classmethod
    def on(cls, model: Regression, rows: LabelledRows) -> "RegressionProblem":
        values = Inputs.read(model.columns, rows.table).values
        matrices = [
            design.matrix(values, len(rows.y)) if design else None for design in model.designs
        ]
        return cls(model, rows, values, matrices, family_defaults(model.family, rows))


def specify(
    side: formula.Terms, rows: LabelledRows, family_name: str, priors: Mapping[str, Prior | float]
) -> RegressionProblem:
    family = FAMILIES[family_name]
    defaults = family_defaults(family_name, rows)
    if not side.intercept:  # the weights must then reach the target's level, too
        defaults = replace(defaults, unit=math.hypot(defaults.unit, defaults.centre))
    outputs = family.outputs(len(rows.target.classes or ()))
    parameters = [parameter.name for parameter in defaults.parameters]
    reserved = {"Intercept", "weights", *parameters, *family.derived(0, *[1] * len(parameters))}
    given = _Given(priors, reserved, side)
    registry = ColumnRegistry(rows.table, rows.counts)
    terms = learn_terms(side, registry, reserved)
    groups = tuple(learn_group(group, registry) for group in side.groups)
    limits.WEIGHTS.check(outputs * sum(term.width for term in terms), "The model")
    if outputs > 1 and any(term.role == "offset" for term in terms):
        raise SpecError("An offset cannot favour one class of a softmax. Use it as a plain term.")

    own = {term: 1.0 if term.role == "offset" else given.of_weights(term) for term in terms}
    raw = {term: prior for term, prior in own.items() if prior is not None}
    transform, matrix = standardise(terms, registry.values, rows.counts, raw, bool(side.intercept))
    intercept = given.take("Intercept") if side.intercept else 0.0
    if intercept not in (None, Prior("Flat")):
        # That prior is for columns at zero, not at their means.
        matrix[:, 1:] -= transform[0, 1:]
        transform[0, 1:] = 0
    design = Design(tuple(terms), transform, groups)
    sets = [
        intercept_set(defaults)
        if intercept is None
        else _own("intercept", "Intercept", intercept, [0], outputs),
        *_term_sets(design, raw, given, defaults.unit, outputs),
        *_group_sets(design, registry, given, defaults),
        *parameter_sets(defaults, {name: given.take(name, positive=True) for name in parameters}),
    ]
    matrices: list[Array | None] = [None] * len(parameters) + [matrix]
    noise = None
    if side.noise:
        position = _noise_position(family, family_name, parameters)
        noise_terms = learn_terms(side.noise, registry, reserved)
        limits.WEIGHTS.check(sum(term.width for term in noise_terms), "noise()")
        if noise_terms:
            transform, matrices[position] = standardise(
                noise_terms, registry.values, rows.counts, (), True
            )
            noise = Design(tuple(noise_terms), transform)
            sets += _term_sets(noise, {}, given, 0.5, 1, position)
    given.refuse_unused()
    model = Regression(
        family=family_name,
        target=rows.target,
        columns=tuple(registry.columns.values()),
        remarks=tuple(registry.remarks),
        design=design,
        noise=noise,
        sets=tuple(sets),
    )
    return RegressionProblem(model, rows, registry.values, matrices, defaults)


def family_defaults(family_name: str, rows: LabelledRows) -> Defaults:
    """The family's defaults for this target, which it must be able to model."""
    family, target = FAMILIES[family_name], rows.target
    if not (accepted := family.accepts(rows.y)).all():
        row = int(accepted.argmin())
        value = target.classes[int(rows.y[row])] if target.classes else float(rows.y[row])
        raise DataError(
            f"{rows.table.place(row)}: {target.name!r} is {value!r}, but the {family_name} family "
            f"needs it to be {family.requirement}. Correct it, or choose another family."
        )
    if abs(rows.y).max() > 1e100:
        raise DataError(f"The target {target.name!r} holds values beyond 1e100. Rescale it.")
    return family.defaults(rows.y, rows.counts, len(target.classes or ()))


def intercept_set(defaults: Defaults) -> CoefficientSet:
    prior = Prior("Normal", mu=defaults.centre, sigma=INTERCEPT_WIDTH * defaults.unit)
    return CoefficientSet("intercept_centred", "Intercept", "direct", prior, np.array([0]))


def parameter_sets(
    defaults: Defaults, given: Mapping[str, Prior | float | None]
) -> list[CoefficientSet]:
    return [
        CoefficientSet(
            each.name,
            each.name,
            "positive",
            given.get(each.name) or each.prior,
            np.array([0]),
            position,
            lower=0.0 if given.get(each.name) else each.lower,
        )
        for position, each in enumerate(defaults.parameters)
    ]


def scale_prior(median: float) -> Prior:
    return Prior("LogNormal", mu=math.log(median), sigma=SCALE_WIDTH)


def _own(
    name: str, key: str, prior: Prior | float, columns: Sequence[int], outputs: int
) -> CoefficientSet:
    return CoefficientSet(
        name, key, "direct", prior, np.array(columns), first_output=int(outputs > 1)
    )


def _term_sets(
    design: Design,
    raw: Mapping[Term, Prior | float],
    given: "_Given",
    unit: float,
    outputs: int,
    predictor: int = ETA,
) -> list[CoefficientSet]:
    prefix, inside = ("", "{}") if predictor == ETA else ("noise_", "noise({})")

    def pooled(name: str, of: str, columns: Sequence[int], median: float) -> CoefficientSet:
        key = f"sd({inside.format(of)})"
        prior = given.take(key, inside.format(of) if of != "weights" else key, positive=True)
        return CoefficientSet(
            prefix + name, key, "pooled", prior or scale_prior(median), np.array(columns), predictor
        )

    sets, shared = [], []
    for number_, (term, span) in enumerate(zip(design.terms, design.spans(), strict=False), 1):
        if term in raw:
            sets.append(_own(f"term{number_}", term.label, raw[term], span, outputs))
        elif term.role == "smooth":
            sets.append(pooled(f"smooth{number_}", term.label, span, unit / 5))
        else:
            shared.append(span)
    if shared:
        # The prior spread of eta is about one unit, however many terms there are.
        columns = [column for span in shared for column in span]
        sets.append(pooled("weights", "weights", columns, unit / math.sqrt(len(shared) + 1)))
    return sets


def group_scale_prior(defaults: Defaults, size: float = 1.0) -> Prior:
    """For effects that are multiplied by a column of this size."""
    if defaults.log_link:
        # A new group's moments grow as exp(sd**2), so the prior's tail must fall faster than that.
        return Prior("Weibull", alpha=2.5, beta=1.2 * defaults.unit / size)
    return scale_prior(defaults.unit / 2 / size)


def _group_sets(
    design: Design, registry: ColumnRegistry, given: "_Given", defaults: Defaults
) -> list[CoefficientSet]:
    def subset(position: int, group: GroupTerm, span: range) -> CoefficientSet:
        square = np.average(group.multiplier(registry.values) ** 2, weights=registry.counts)
        key = f"sd({group.label})"
        prior = given.take(key, group.label, f"({group.label})", positive=True)
        prior = prior or group_scale_prior(defaults, math.sqrt(square) or 1)
        return CoefficientSet(f"group{position}", key, "pooled", prior, np.array(span))

    spans = design.spans()[len(design.terms) :]
    return [subset(at, *pair) for at, pair in enumerate(zip(design.groups, spans, strict=True), 1)]


def _noise_position(family: type[Family], family_name: str, parameters: list[str]) -> int:
    if family.noise is None:
        able = [name for name, each in FAMILIES.items() if each.noise]
        raise SpecError(f"The {family_name} family has no noise to model. Use {', '.join(able)}.")
    return parameters.index(family.noise)


class _Given:
    """The user's priors. One that nothing asks for is a mistake."""

    def __init__(
        self, priors: Mapping[str, Prior | float], reserved: set[str], side: formula.Terms
    ) -> None:
        self.reserved, self.written = reserved, {}
        self.priors = {}
        for key, prior in priors.items():
            self.priors[self._form(key)], self.written[self._form(key)] = prior, key
        # A term that was left out, being constant in these rows, may still have a prior.
        labels = [":".join(label(factor, reserved) for factor in term) for term in side.terms]
        self.known = dict.fromkeys(["weights", *labels])

    def take(self, *keys: str, positive: bool = False) -> Prior | float | None:
        self.known |= dict.fromkeys(keys)
        prior = next(
            (self.priors[form] for form in map(self._form, keys) if form in self.priors), None
        )
        if positive and prior is not None and not isinstance(prior, Prior):
            return number(prior, keys[0], above=0)
        return Prior("HalfFlat") if positive and prior == Prior("Flat") else prior

    def of_weights(self, term: Term) -> Prior | float | None:
        return self.take(term.label, "weights") if term.role == "weight" else None

    def refuse_unused(self) -> None:
        for form in self.priors.keys() - {self._form(key) for key in self.known}:
            key = self.written[form]
            raise SpecError(
                f"The model has nothing called {key!r} to take a prior. "
                + suggestion(key, self.known)
            )

    def _form(self, key: str) -> frozenset[str]:
        """A key apart from its spacing, needless backticks and the order of an interaction."""
        parts = re.sub(r"\s", "", key).split(":")
        return frozenset(p if p.strip("`") in self.reserved else p.replace("`", "") for p in parts)
