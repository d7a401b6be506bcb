"""value(u) = min over a of E[loss | known] - E over u of min over a of E[loss | known, u]."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayespp.decision.losses import Cost, as_expression
from bayespp.decision.rules import Bayes
from bayespp.decision.strategies import ClassStrategy, Strategy
from bayespp.deployment.information.reference import Cases, Reference
from bayespp.deployment.information.savings import DRAWS, Savings, savings
from bayespp.errors import DataError, SpecError, listing, suggestion, warn
from bayespp.fitting.result import Fit
from bayespp.models.design import Column, Inputs, table_columns
from bayespp.predictive import Audit, Sample
from bayespp.support import Array, remembered, slices, threaded
from bayespp.tables import Rows, Table

SIMULATED_DRAWS = 4000
CHUNK_VALUES = 2**20  # cases times the outcomes of each, held at once
CLASS_VALUES = 16  # stand for a class's probability, the shares of its error, and the row itself


def value_of(
    fit: Fit,
    strategy: Strategy,
    rows: Rows,
    columns: str | Iterable[str] | Mapping[str, Cost],
    reference: Rows | None = None,
    se: bool = False,
) -> pd.DataFrame:
    _require_meaning(strategy)
    table, read = Table.of(rows), _read_columns(fit, strategy)
    names = _named(fit, read, [columns] if isinstance(columns, str) else columns)
    unknown = sorted(set(names.values()))
    prices = _prices(columns, table) if isinstance(columns, Mapping) else None
    learned = _recalled(strategy, fit).or_last(_reference(fit, read, reference))
    known = {name: learned.variables[name].read(table) for name in read if name not in unknown}

    values, errors = np.full((2, len(table), len(names)), np.nan)
    for positions, telling, lacking in _by_gaps(fit, learned, table, known):
        own = {name: known[name][positions] for name in telling}
        for at, name in enumerate(names.values()):
            order = [name, *(other for other in (*unknown, *lacking) if other != name)]
            found = _valued(fit, strategy, learned, table.take(positions), own, order)
            values[positions, at], errors[positions, at] = found
    if (failed := np.isnan(values).any(axis=1)).any():
        warn(
            f"{failed.sum():,} of {len(table):,} rows have no value, the first being "
            f"{table.place(int(failed.argmax()))}: an expected loss is not finite, or a cost "
            "needs a column that is missing. Fill that in, or name it among the columns."
        )
    result = pd.DataFrame(values, table.index, list(names))
    if se:
        result[[f"se[{name}]" for name in names]] = errors
    if prices is not None:
        net = np.c_[np.zeros(len(table)), values - prices]
        best = np.where(np.isnan(net).any(axis=1), 0, net.argmax(axis=1))
        result["worth_learning"] = pd.array(np.array([None, *names])[best], dtype="str")
        result["net_saving"] = net.max(axis=1)
    return result


@dataclass
class _Recalled:
    """The last reference, with the regressions that it has learned."""

    last: Reference | None = None

    def or_last(self, reference: Reference) -> Reference:
        if (last := self.last) is None or not last.has_same_rows(reference):
            last = self.last = reference
        return last


@remembered
def _recalled(strategy: Strategy, fit: Fit) -> _Recalled:
    return _Recalled()


def _valued(
    fit: Fit,
    strategy: Strategy,
    reference: Reference,
    table: Table,
    known: Mapping[str, Array],
    unknown: Sequence[str],
) -> Array:
    """The value of the first of `unknown` and its error, as (2, rows)."""

    def filled(rows: Table, values: Mapping[str, Array]) -> Table:
        cells = {key: reference.variables[key].cells(at.ravel()) for key, at in values.items()}
        repeats = np.arange(len(rows)).repeat(values[unknown[0]][0].size)
        kept = [name for name in reference.variables if name not in unknown]
        return rows.with_columns(cells, kept, repeats)

    def cases_of(rows: slice) -> Cases:
        own = {name: values[rows] for name, values in known.items()}
        return reference.cases(own, rows.stop - rows.start, unknown)

    def of_chunk(rows: slice) -> Array:
        """The value, its error, and then the unknown columns in each row's likeliest case."""
        cases = cases_of(rows)
        with np.errstate(all="ignore"):
            predictive = fewer.to_decide(filled(table.take(rows), cases.values))
            found = _summarised(savings(strategy, predictive, cases.masses), cases)
        count = len(cases.masses)
        at = np.arange(count), cases.masses.reshape(count, -1).argmax(axis=1)
        return np.array([*found, *(cases.values[name].reshape(count, -1)[at] for name in unknown)])

    first = cases_of(slice(0, 1))  # learns the distributions before any thread needs them
    fewer = _with_fewer_draws(fit, filled(table.take([0]), first.values).take([0]))
    per_case = CLASS_VALUES * len(fit.classes) if fit.classes else fewer.draw_count
    pieces = slices(len(table), CHUNK_VALUES // (first.masses.size * per_case))
    value, error, *likeliest = np.hstack(threaded(of_chunk, pieces))
    # An infinite expected loss looks finite in a sample. Deciding applies the checks for that.
    likely = fewer.to_decide(filled(table, dict(zip(unknown, likeliest, strict=True))))
    return np.where(strategy.decide(likely)["action"].isna(), np.nan, [value, error])


def _summarised(found: Savings, cases: Cases) -> tuple[Array, Array]:
    """Each row's mean saving. Its error is from the draws, regressions, residuals and points."""
    masses, saved, mcse = found
    value = np.einsum("roi,roi->r", masses, saved)
    excess, tilted = saved - value[:, None, None], masses * cases.tilts
    by_member = (tilted * excess).sum(axis=(2, 3)) / tilted.sum(axis=(2, 3))
    by_outer = np.vecdot(masses, excess) ** 2 / (masses.sum(axis=2) + 1e-300)
    variance = np.square(by_member).mean(axis=0) + by_outer.sum(axis=1) / cases.support
    within = saved - (np.vecdot(masses, saved) / (masses.sum(axis=2) + 1e-300))[..., None]
    by_inner = (masses * within).sum(axis=1)
    variance += (by_inner**2 / (masses.sum(axis=1) + 1e-300)).sum(axis=1) / cases.inner_support
    variance += np.square(by_inner @ cases.halves.T).mean(axis=1)
    return value.clip(0), np.sqrt(variance + mcse**2)


def _with_fewer_draws(fit: Fit, row: Table) -> Fit:
    """Their error is counted. A predictive that is one simulated outcome per draw needs more."""
    [block] = fit.to_decide(row).blocks(slice(0, 1))
    count = SIMULATED_DRAWS if isinstance(block, Sample) else DRAWS
    chains, draws = fit.posterior.sizes["chain"], fit.posterior.sizes["draw"]
    kept = np.unique(np.linspace(0, draws - 1, -(-count // chains)).astype(int))
    return replace(fit, posterior=fit.posterior.isel(draw=kept))


def _require_meaning(strategy: Strategy) -> None:
    if type(strategy.rule) is not Bayes:
        raise SpecError(
            f"{type(strategy.rule).__name__} does not seek each row's least expected loss, so "
            "information has no value to a single row. Ask a policy with the default rule."
        )
    if isinstance(strategy, ClassStrategy) and strategy.share_draws is not None:
        raise SpecError(
            "Class priors cannot be estimated from rows whose columns are unknown. "
            "State them, as class_priors={...}."
        )


def _read_columns(fit: Fit, strategy: Strategy) -> dict[str, Column | None]:
    """The table columns that a decision reads, with the model's reading if it has one."""
    read: dict[str, Column | None] = {}
    for column in table_columns(fit.model.covariates):
        read.setdefault(column.name, column)
    for name in strategy.loss.columns:
        if not Table.of(pd.DataFrame(columns=list(read))).has(name):
            read[name] = None
    return dict(sorted(read.items()))


def _named(fit: Fit, read: Mapping[str, object], columns: Iterable[str]) -> dict[str, str]:
    """From each name as it was given, to the policy's."""
    header, treatment = Table.of(pd.DataFrame(columns=list(read))), fit.model.treatment
    if not isinstance(columns, Iterable) or not (names := list(columns)):
        raise SpecError(f"Name the unknown columns, from {listing(read)}.")
    for name in names:
        if treatment and name == treatment.name:
            raise SpecError(f"The treatment {name!r} is chosen, not learned. Name another column.")
        if not header.has(name):
            raise SpecError(
                f"Neither the model nor the loss reads a column {name!r}, so learning it would "
                f"change no action. {suggestion(name, read)}"
            )
    return {name: header.find(name) for name in names}


def _prices(columns: Mapping[str, Cost], table: Table) -> Array:
    prices = np.empty((len(table), len(columns)))
    for at, (name, price) in enumerate(columns.items()):
        expression = as_expression(price, f"The price of {name!r}")
        if unknown := list(filter(Table.of(dict.fromkeys(columns)).has, expression.columns)):
            raise SpecError(
                f"The price of {name!r} reads {listing(unknown)}, which is not yet known. "
                "Give it as a number, or as arithmetic on known columns."
            )
        prices[:, at] = expression({each: table.numbers(each) for each in expression.columns})
        if (wrong := ~np.isfinite(prices[:, at])).any():
            raise DataError(
                f"{table.place(int(wrong.argmax()))}: the price of {name!r} is not a number. "
                f"Check {listing(expression.columns)}."
            )
    return prices


def _reference(fit: Fit, read: Mapping[str, Column | None], rows: Rows | None) -> Reference:
    recipe = fit.provenance.recipe
    if rows is not None:
        table, weights = Table.of(rows), recipe.case_weights
        has_weights = weights is not None and table.has(weights)
        counts = table.numbers(weights or "") if has_weights else np.ones(len(table))
    elif fit.training is not None:
        table, counts = fit.training.table, fit.training.counts
    else:
        raise DataError(
            "A saved file holds no training rows, which show how an unknown column depends on the "
            "known ones. Pass reference=: the training table, or rows like it. They need no target."
        )
    if absent := [name for name in read if not table.has(name)]:
        raise DataError(
            f"The {'training' if rows is None else 'reference'} rows lack {listing(absent)}. "
            "Pass reference= with every column that the model or the loss reads."
        )
    if not ((counts >= 0).all() and counts.any()):
        raise DataError("reference= needs rows, and any case weights must be zero or more.")
    if rows is not None:  # refuses a column that is coded unlike training
        Audit.of(Inputs.read(fit.model.covariates, table).notes, len(table)).conclude()
    return Reference.of(read, table, counts, recipe.groups or None)


def _by_gaps(
    fit: Fit, reference: Reference, table: Table, known: Mapping[str, Array]
) -> Iterator[tuple[Array, list[str], list[str]]]:
    """Rows alike in which columns can foretell others, and in which the model cannot read."""
    columns = [each for each in table_columns(fit.model.covariates) if each.name in known]
    inputs = Inputs.read(columns, table)
    Audit.of(inputs.notes, len(table)).conclude()
    names, masks = np.array(list(known), object), np.zeros((len(table), 2, len(known)), bool)
    for at, name in enumerate(names):
        for key in inputs.unknown.keys() & {each.key for each in columns if each.name == name}:
            masks[:, 1, at] |= inputs.unknown[key]
        masks[:, 0, at] = ~(masks[:, 1, at] | reference.is_unlike(name, known[name]))
    patterns, which = np.unique(masks, axis=0, return_inverse=True)
    for at, (telling, lacking) in enumerate(patterns):
        yield np.flatnonzero(which == at), list(names[telling]), list(names[lacking])
