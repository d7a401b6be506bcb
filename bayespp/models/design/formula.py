"""The formula grammar. A formula is parsed, never run as Python.

formula     = target [ "~" sum ]
sum         = product { ("+" | "-") product }
product     = interaction { "*" interaction }
interaction = power { ":" power }
power       = atom [ ("^" | "**") whole ]
atom        = name | "." | "0" | "1" | call | parameter "(" sum ")" | "(" sum [ grouping ] ")"
grouping    = ("|" | "||") name { ("/" | ":") name }

`left.py` reads the target, and `factors.py` a call.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn

from bayespp.models.design.factors import WORD, Factor, called
from bayespp.models.design.left import parse_left, read_left
from bayespp.models.design.syntax import NAME, NUMERAL, TOKEN, Reader
from bayespp.support import limits
from bayespp.tables import Table

type Names = Collection[str]
type Interaction = tuple[Factor, ...]


@dataclass(frozen=True)
class Group:
    column: str
    slope: Factor | None = None
    within: tuple[str, ...] = ()  # the columns that it is joined to, from the outermost

    @property
    def sources(self) -> tuple[str, ...]:
        return *self.within, self.column


@dataclass(frozen=True)
class Terms:
    """One side of a model. While parsing, `intercept` is None until a 0 or 1 is met."""

    terms: tuple[Interaction, ...] = ()
    groups: tuple[Group, ...] = ()
    intercept: bool | None = None
    submodels: Mapping[str, "Terms"] = field(default_factory=dict)  # of a family's parameters

    @property
    def is_plain(self) -> bool:
        return not self.groups and self.intercept is None and not self.submodels

    def factors(self) -> list[Factor]:
        slopes = [group.slope for group in self.groups if group.slope]
        inner = [factor for each in self.submodels.values() for factor in each.factors()]
        return [factor for term in self.terms for factor in term] + slopes + inner


def parse_right(text: str, table: Table, ignored: Names = (), parameters: Names = ()) -> Terms:
    """The `ignored` columns are never features. The `parameters` may have terms of their own."""
    if (left := parse_left(text, table)).is_alone:
        return replace(_every_column(table, {*left.columns, *ignored}), intercept=True)
    return _Parser(text, table, ignored, parameters).right()


def logged_offsets(text: str, table: Table) -> list[Factor]:
    """Each offset(log(...)). They decide which rows count, so are needed before the terms."""
    if table.has(text):
        return []
    reader, factors = Reader(text, table), []
    while token := reader.take():
        if token != "-" and reader.next() == "offset" and (call := reader.call()):
            factors.append(called(call, reader))
    return [factor for factor in factors if factor.log]


def column_words(text: str) -> list[str]:
    """What may be the names of columns, before there is a table to parse the formula against."""
    tokens, words = ["", "", "", "", *TOKEN.findall(text), ""], []
    for at, token in enumerate(tokens[:-1]):
        is_period = tokens[at - 4 : at - 2] == ["season", "("]
        is_keyword = tokens[at + 1] == "=" and not token.endswith(("<", ">", "!"))
        if NAME.fullmatch(token) and not (tokens[at + 1] == "(" or is_keyword or is_period):
            words += [token, *WORD.findall(token)]
        elif tokens[at + 1] == "(":  # x>log(z)
            words += WORD.findall(token)[:-1]
    names = (word.strip("`") for word in words if word != "." and not NUMERAL.fullmatch(word))
    return list(dict.fromkeys(names))


def _every_column(table: Table, excluded: set[str]) -> Terms:
    names = [name for name in table.names if name not in excluded]
    return Terms(tuple((Factor(name, from_dot=True),) for name in names))


class _Parser(Reader):
    def __init__(self, text: str, table: Table, ignored: Names, parameters: Names) -> None:
        super().__init__(text, table)
        self.parameters, self.depth = tuple(parameters), 0
        self.reserved = set(ignored)
        self.transformed: set[str] = set()

    def right(self) -> Terms:
        self.reserved |= read_left(self).columns
        terms = self._settled(self._sum())
        self.expect("")
        return terms

    def _settled(self, side: Terms) -> Terms:
        """Narrow `.` to the columns with no other role, and refuse the target as a feature."""
        named: list[Factor | Group] = [*(f for f in side.factors() if not f.from_dot), *side.groups]
        for column in sorted(self.reserved & {name for each in named for name in each.sources}):
            self.fail(f"uses {column!r} as a feature, but it is the target, id or case weights")
        taken = self.reserved | self.transformed
        terms = [t for t in side.terms if not any(f.from_dot and f.column in taken for f in t)]
        inner = {name: self._settled(each) for name, each in side.submodels.items()}
        return Terms(tuple(sorted(terms, key=len)), side.groups, side.intercept is not False, inner)

    def _sum(self) -> Terms:
        self.depth += 1
        limits.NESTING.check(self.depth, "The formula")
        terms: dict[frozenset[Factor], Interaction] = {}
        groups: dict[tuple[frozenset[str], Factor | None], Group] = {}
        submodels: dict[str, Terms] = {}
        intercept = None
        sign = self._sign() or "+"
        while sign:
            part = self._product()
            if part.intercept is not None:
                intercept = part.intercept == (sign == "+")
            if sign == "-" and (part.groups or part.submodels):
                self.fail("subtracts a group or noise term. Leave it out instead")
            for name in part.submodels.keys() & submodels.keys():
                self.fail(f"has two {name}() terms. Put their columns in one")
            for term in part.terms:
                if sign == "-":
                    terms.pop(frozenset(term), None)
                elif frozenset(term) not in terms or _from_dot(terms[frozenset(term)]):
                    terms[frozenset(term)] = term
            limits.WEIGHTS.check(len(terms), "The formula")
            for group in part.groups:
                groups.setdefault((frozenset(group.sources), group.slope), group)
            submodels |= part.submodels
            sign = self._sign()
        self.depth -= 1
        return Terms(tuple(terms.values()), tuple(groups.values()), intercept, submodels)

    def _sign(self) -> str:
        sign = self.accept("+", "-")
        return (sign == "+" and self.accept("-")) or sign

    def _product(self) -> Terms:
        left = self._interaction()
        operands = [left]
        while self.accept("*"):
            right = self._another(self._interaction(), operands)
            left = _distinct([*left.terms, *right.terms, *self._crossed(left, right).terms])
        return left

    def _interaction(self) -> Terms:
        left = self._power()
        operands = [left]
        while self.accept(":"):
            left = self._crossed(left, self._another(self._power(), operands))
        return left

    def _another(self, operand: Terms, earlier: list[Terms]) -> Terms:
        """In R, x * x is x. Whoever writes it wants something else."""
        if _is_lone(operand) and operand in filter(_is_lone, earlier):
            self._refuse_power("multiplies a term by itself", operand, "2")
        earlier.append(operand)
        return operand

    def _power(self) -> Terms:
        """(a + b + c)^2 is all the interactions of up to two."""
        result = base = self._atom()
        if not self.accept("^", "**"):
            return base
        power = self.accept("-") + self.take()
        if _is_lone(base) or not re.fullmatch(r"[1-9][0-9]?", power):
            self._refuse_power("has a power outside I()", base, power)
        for _ in range(min(int(power), len(base.terms)) - 1):
            result = _distinct([*result.terms, *self._crossed(result, base).terms])
        return result

    def _refuse_power(self, problem: str, base: Terms, power: str) -> NoReturn:
        name = base.terms[0][0].written if _is_lone(base) and len(base.terms[0]) == 1 else "x"
        power = power if NUMERAL.fullmatch(power.removeprefix("-")) else "2"
        all_powers = f", or poly({name}, {power}) for all the powers up to it" * power.isdecimal()
        self.fail(f"{problem}, which R would ignore. Write I({name}^{power}){all_powers}")

    def _crossed(self, left: Terms, right: Terms) -> Terms:
        special = {f.function for f in left.factors() + right.factors()} & {"s", "offset", "season"}
        if special or not (left.is_plain and right.is_plain):
            self.fail("may use : and * only between columns, arithmetic on them, C() and poly()")
        limits.WEIGHTS.check(len(left.terms) * len(right.terms), "The formula")
        crossed = [tuple(dict.fromkeys(a + b)) for a in left.terms for b in right.terms]
        limits.NESTING.check(max(map(len, crossed), default=0), "An interaction")
        return _distinct(crossed)

    def _atom(self) -> Terms:
        if digit := self.accept("0", "1"):
            return Terms(intercept=digit == "1")
        if self.accept("."):
            return _every_column(self.table, self.reserved)
        if self.accept("("):
            inner = self._sum()
            inner = self._groups(inner) if self.accept("|", "||") else inner
            self.expect(")")
            return inner
        if self.next() in self.parameters and self.next(1) == "(":
            name, inner = self.take(), self._atom()
            has_offset = any(f.function == "offset" for f in inner.factors())
            if inner.intercept is False or inner.submodels or has_offset:
                self.fail(f"may not put 0, - 1, an offset or a parameter's terms inside {name}()")
            return Terms(submodels={name: inner})
        factor = self._factor()
        if factor.function == "s":
            return Terms(((replace(factor, function="", degree=1),), (factor,)))
        return Terms(((factor,),))

    def _groups(self, inner: Terms) -> Terms:
        """After the bar, a/b is a and then a:b."""
        names, paths = [self._grouping()], []
        while joint := self.accept("/", ":"):
            paths += [names] * (joint == "/")
            names = list(dict.fromkeys([*names, self._grouping()]))
            limits.NESTING.check(len(names), "A group")
        self.transformed.update(names)
        if self.next() in ("+", "*"):
            self.fail("may join groups only by / and :. For crossed ones, write (1 | a) + (1 | b)")
        if inner.groups or inner.submodels or any(len(t) > 1 or t[0].function for t in inner.terms):
            self.fail("may put only 1 and numeric columns before |, as in (1 + x | group)")
        slopes = [None] * (inner.intercept is not False) + [slope for [slope] in inner.terms]
        groups = (Group(p[-1], slope, tuple(p[:-1])) for p in (*paths, names) for slope in slopes)
        return Terms(groups=tuple(groups))

    def _grouping(self) -> str:
        factor = self._factor()
        if factor not in (Factor(factor.column), Factor(factor.column, "C")):
            self.fail("may put only columns after |. Add the group to the table as a column")
        return factor.column

    def _factor(self) -> Factor:
        if not (call := self.call()):
            return Factor(self.column())
        factor = called(call, self, self.parameters)
        # I(x^2) adds to the x of `.`, and a season to a date's trend. Other functions replace it.
        is_dated = factor.function == "season" and self.table.kind(factor.column) == "date"
        if call.function != "I" and not is_dated:
            self.transformed.update(factor.sources)
        return factor


def _is_lone(side: Terms) -> bool:
    return len(side.terms) == 1 and not _from_dot(side.terms[0])


def _from_dot(term: Interaction) -> bool:
    return any(factor.from_dot for factor in term)


def _distinct(terms: list[Interaction]) -> Terms:
    first: dict[frozenset[Factor], Interaction] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    limits.WEIGHTS.check(len(first), "The formula")
    return Terms(tuple(first.values()))
