"""From a parsed formula and the training columns to terms."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from bayespp.errors import DataError
from bayespp.models.design import formula
from bayespp.models.design.bases import (
    Basis,
    CosineBasis,
    Dummies,
    FourierBasis,
    MissingIndicator,
    Polynomial,
    Ranks,
)
from bayespp.models.design.columns import CategoryColumn, Column, NumberColumn
from bayespp.models.design.derived import parts_of
from bayespp.models.design.matrix import GroupTerm, Term
from bayespp.models.design.registry import ColumnRegistry
from bayespp.support import limits

SMOOTH_COSINES = 20
SEASON_HARMONICS = 12  # enough for any pattern over the hours of a day
ORDINARY_WIDTH = 25  # design columns from one table column; memory then grows only as the table
# Measured: how many arrays of each shape the samplers hold at once.
MATRIX_COPIES, SQUARE_COPIES, CROSS_COPIES = 4, 24, 6


def label(factor: formula.Factor, reserved: Collection[str]) -> str:
    """The name under which a factor's prior is given and its weights are shown."""
    text = factor.written
    match factor.function:
        case "season":
            return factor.name
        case "poly":
            return f"poly({text}, {factor.degree})"
        case "s" if factor.degree > 1:
            return f"s({text}, k={factor.degree})"
        case "s" | "C" | "offset":
            return f"{factor.function}({text})"
    looks_like_a_term = not factor.log and text.startswith(("log(", "s(", "poly("))
    return f"`{text}`" if text in reserved or looks_like_a_term else text


def learn_terms(
    side: formula.Terms, registry: ColumnRegistry, reserved: Collection[str]
) -> list[Term]:
    terms: list[Term] = []
    missing: dict[str, Term] = {}
    # A category is coded by contrasts when the rest of its term is already in the model.
    spanned: set[frozenset[formula.Factor]] = {frozenset()} if side.intercept else set()
    for factors in side.terms:
        found = [registry.feature(factor, keep_constant=not side.intercept) for factor in factors]
        columns = {f: column for f, column in zip(factors, found, strict=True) if column}
        if len(columns) < len(factors):
            continue
        whole = frozenset(factors)
        bases = []
        for factor, column in columns.items():
            rest = whole - {factor}
            bases.append(_basis(factor, label(factor, reserved), column, registry, rest in spanned))
            if isinstance(column, CategoryColumn):
                spanned.add(rest)
            for part in parts_of(column):
                if isinstance(part, NumberColumn) and part.had_missing:
                    missing.setdefault(part.name, Term((MissingIndicator.of(part),)))
        spanned.add(whole)
        match factors[0].function:
            case "offset":
                terms.append(Term(tuple(bases), "offset"))
            case "s" | "season":
                terms.append(Term(tuple(bases), "smooth"))
            case _:
                terms.append(Term(tuple(bases)))
    return terms + list(missing.values())


def learn_group(group: formula.Group, registry: ColumnRegistry) -> GroupTerm:
    column = registry.joined(group.sources)
    if group.slope is None:
        return GroupTerm(f"1|{column.name}", column.key, column.level_names)
    name = label(group.slope, ())
    number = registry.feature(group.slope)
    if not isinstance(number, NumberColumn):
        raise DataError(f"({name} | {column.name}) needs {name!r} to be a number that varies.")
    slope = Polynomial.learn(name, number.key, registry.values[number.key], registry.counts)
    # Groups' intercepts and slopes are independent at the pivot: zero, unless that is far away.
    pivot = 0.0 if number.low <= 0 <= number.high else number.mean
    return GroupTerm(f"{name}|{column.name}", column.key, column.level_names, slope, pivot)


def check_size(
    terms: Sequence[Term], groups: Sequence[GroupTerm], outputs: int, rows: int, subject: str
) -> None:
    """Refuse before any matrix is made, and name the widest term."""
    width = sum(term.width for term in terms)
    ordinary = sum(min(term.width, ORDINARY_WIDTH) for term in terms if len(term.bases) == 1)
    dense, grouped = outputs * width, outputs * sum(group.width for group in groups)
    values = MATRIX_COPIES * rows * (width - ordinary)
    values += dense * (SQUARE_COPIES * dense + CROSS_COPIES * grouped)
    remedy = limits.WEIGHTS.remedy
    bases = max(terms, key=lambda term: term.width).bases if terms else ()
    if categories := [basis for basis in bases if isinstance(basis, Dummies)]:
        widest = max(categories, key=lambda basis: len(basis.levels))
        if (levels := len(widest.levels)) > ORDINARY_WIDTH:
            name = widest.key.partition(":")[2]
            remedy = f"Column {name!r} has {levels:,} levels: write (1 | {name}), or leave it out."
    replace(limits.WEIGHTS, remedy=remedy).check(dense, subject)
    replace(limits.WORKING_MEMORY, remedy=remedy).check(8 * values // 10**6, subject)


def _basis(
    factor: formula.Factor, name: str, column: Column, registry: ColumnRegistry, contrasts: bool
) -> Basis:
    if isinstance(column, CategoryColumn):
        return Dummies(name, column.key, column.level_names, contrasts)
    assert isinstance(column, NumberColumn)
    values = registry.values[column.key]
    if factor.function == "season":
        return FourierBasis.learn(name, column.key, values, SEASON_HARMONICS)
    if factor.function == "s" and column.sd:
        return CosineBasis(name, Ranks.of(column, values), factor.degree - 1 or SMOOTH_COSINES)
    return Polynomial.learn(name, column.key, values, registry.counts, factor.degree)
