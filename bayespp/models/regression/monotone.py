"""Keeping the mean monotone in a column: which coefficients get a sign, and what must be refused.

In each linear predictor that moves the mean, the column may have one term, which rises with it
wherever its coefficients are positive. Every family's mean rises with eta, and falls with `zeros`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.errors import SpecError, listing, quoted
from bayespp.models.design import (
    CategoryColumn,
    Column,
    CosineBasis,
    Dummies,
    GroupTerm,
    MissingIndicator,
    NumberColumn,
    Term,
    Terms,
)
from bayespp.models.design.bases import Polynomial
from bayespp.models.design.derived import ComputedColumn
from bayespp.models.priors import Prior
from bayespp.models.regression.builder import Builder
from bayespp.models.regression.ramps import Ramps, Steps
from bayespp.support import Array
from bayespp.support.expression import Expression

SIGNS = {"increasing": 1, "decreasing": -1}
# The families in which no parameter but `zeros` moves the mean.
PLAIN_MEANS = (
    "normal", "student", "gamma", "negbin", "beta", "hurdle_gamma", "zero_inflated_negbin"
)  # fmt: skip

type Signs = Mapping[Term, tuple[int, ...]]  # of each coefficient; 0 leaves it free


@dataclass(frozen=True)
class Monotone:
    builder: Builder
    directions: Mapping[str, str]  # by the table's own name for each column

    @classmethod
    def of(cls, asked: Mapping[str, str], side: Terms, builder: Builder) -> Self:
        directions: dict[str, str] = {}
        of_mean = replace(side, submodels={k: v for k, v in side.submodels.items() if k == "zeros"})
        features = {name for each in of_mean.factors() for name in each.sources}
        features |= {name for group in side.groups for name in group.sources}
        for given, direction in asked.items():
            name = builder.rows.table.find(given)
            if directions.setdefault(name, direction) != direction:
                raise _refusal(name, "it is given both directions", "Keep one")
            if builder.known and reads(builder.known.terms[0], name, builder.registry.columns):
                raise _refusal(name, "it counts the trials", "Copy it to a column of another name")
            if name not in features:
                raise _refusal(name, "the formula gives the mean no term of it", "Add one")
            if not isinstance(builder.family, str):
                problem = "a custom family's mean need not rise with its first argument"
                raise _refusal(name, problem, "Use a built-in family, or a prior of one sign")
            if builder.outputs > 1:
                remedy = "Use family='logistic' for two classes, or 'ordinal' for ordered ones"
                raise _refusal(name, "the classes of a softmax have no order", remedy)
        return cls(builder, directions)

    def constrain(
        self, terms: Sequence[Term], groups: Sequence[GroupTerm], parameter: str | None = None
    ) -> tuple[list[Term], Signs]:
        """The terms of eta or of a parameter, in forms that signs keep monotone, and the signs."""
        builder, terms, signs = self.builder, list(terms), {}
        columns, is_other = builder.registry.columns, parameter not in (None, "zeros")
        if is_other and builder.family in PLAIN_MEANS:
            return terms, {}
        for name, direction in self.directions.items():
            if labels := [each.label for each in groups if reads(each, name, columns)]:
                raise _refusal(
                    name, f"({labels[0]}) lets each group go its own way", "Drop that term"
                )
            own = [term for term in terms if reads(term, name, columns) and not _marks_gaps(term)]
            if not own:
                continue
            if is_other:
                alias = builder.likelihood.alias(str(parameter))
                problem = f"{alias}() moves the mean of the {builder.family} family too"
                raise _refusal(name, problem, f"Take it out of {alias}()")
            # Ramps can form the line that s() brings, and the data could not tell the two apart.
            lines = [line for line in own if any(_is_line_of(line, each) for each in own)]
            term, *others = (each for each in own if each not in lines)
            if others:
                problem = f"it is in the terms {listing(each.label for each in own)}"
                raise _refusal(name, problem, f"Keep one term of it alone, such as s({name})")
            shaped, count = self._shaped(term, name)
            terms = [shaped if each is term else each for each in terms if each not in lines]
            sign = SIGNS[direction] * (-1 if parameter else 1)
            signs[shaped] = (sign,) * count + (0,) * (shaped.width - count)
            for line in lines:
                key = f"{parameter}({line.label})" if parameter else line.label
                if builder.given.take(key) is not None:
                    problem = f"{term.label} then has no line {key!r} to take a prior"
                    raise _refusal(name, problem, f"Give one to its scale, sd({term.label})")
        return terms, signs

    def _shaped(self, term: Term, name: str) -> tuple[Term, int]:
        """The term's monotone form, and how many of its coefficients have a sign."""
        registry = self.builder.registry
        [column, *_] = _columns(term, registry.columns)
        rises = isinstance(column, ComputedColumn) and Expression(column.expression).is_rising
        is_number = (rises or type(column) is NumberColumn) and term.role != "offset"
        match term.bases:
            case [Polynomial(fills=[_])] if is_number:
                return term, 1
            case [CosineBasis() as smooth] if is_number:
                ramps = Ramps.instead_of(smooth, registry.values[column.key], registry.counts)
                return replace(term, bases=(ramps,)), len(ramps.names)
            case [Dummies(contrasts=True) as levels] if isinstance(column, CategoryColumn):
                steps = len(column.labels) - 1
                if column.hides_rare:
                    raise _refusal(name, "its rare labels are not kept", f"Write C({name})")
                is_text = any(isinstance(label, str) for label in column.labels)
                if steps > 1 and is_text and not registry.table.is_ordered(name):
                    problem = f"its levels ({listing(column.labels)}) have no order"
                    raise _refusal(name, problem, "Make it an ordered Categorical, or a number")
                return Term((Steps(levels.label, levels.key, levels.levels, True, steps),)), steps
            case [Dummies()]:
                raise _refusal(name, "its levels stand in for the intercept", "Keep the intercept")
        raise _refusal(
            name, f"the term {term.label} could move either way", f"Write {name} or s({name})"
        )


def with_signs(priors: Mapping[Term, Prior | float], signs: Signs) -> dict[Term, Prior | float]:
    """The user's priors, with a normal one cut at zero if its term has a sign."""
    kept = dict(priors)
    for term, prior in priors.items():
        if not any(signs.get(term, ())):
            continue
        sign, side = (1, "lower") if signs[term][0] > 0 else (-1, "upper")
        if term.width > 1:
            raise SpecError(
                f"A prior on each weight of {term.label} cannot keep its levels in order. Give "
                "priors to the other terms by name, or to their scale, sd(weights)."
            )
        if isinstance(prior, Prior) and prior.name == "Normal" and prior.as_gaussian():
            kept[term] = Prior("TruncatedNormal", {"mu": 0, "sigma": 1, **prior.arguments, side: 0})
        elif not (prior.sign == sign if isinstance(prior, Prior) else prior * sign >= 0):
            raise SpecError(
                f"monotone keeps the weight of {term.label} {'above' if sign > 0 else 'below'} "
                f"zero, but its prior {prior} does not. Give it a Normal prior, which is then cut "
                "at zero, or a number of that sign."
            )
    return kept


def reads(term: Term | GroupTerm, name: str, columns: Mapping[str, Column]) -> bool:
    """Whether a term depends on this column of the table."""
    return any(name in column.sources for column in _columns(term, columns))


def _columns(term: Term | GroupTerm, columns: Mapping[str, Column]) -> list[Column]:
    """Those that a term looks up. It is tried on one row, so that no kind of basis is missed."""
    if isinstance(term, GroupTerm):
        return [columns[each.key] for each in (term, term.slope) if each]
    values: defaultdict[str, Array] = defaultdict(lambda: np.zeros(1, int))
    for basis in term.bases:
        basis.matrix(values)
    return [columns[key] for key in values]


def _marks_gaps(term: Term) -> bool:
    return isinstance(term.bases[0], MissingIndicator)


def _is_line_of(line: Term, smooth: Term) -> bool:
    match line.bases, smooth.bases:
        case [Polynomial(fills=[_]) as straight], [CosineBasis() as curved]:
            return line.role == "weight" and straight.key == curved.ranks.key
        case [Polynomial(fills=[_]) as straight], [Polynomial() as constant]:
            return (line.role, smooth.role) == ("weight", "smooth") and straight.key == constant.key
    return False


def _refusal(name: str, problem: str, remedy: str) -> SpecError:
    return SpecError(
        f"The model cannot be monotone in {quoted(name)}: {problem}. {remedy}, or leave it out of "
        "monotone."
    )
