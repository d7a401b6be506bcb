"""The formula grammar. A formula is parsed, never run as Python.

formula     = target [ "~" sum ]
target      = name | "C(" name ")" | "ordered(" name { "," label } ")" | "Surv(" name "," name ")"
sum         = product { ("+" | "-") product }
product     = interaction { "*" interaction }
interaction = atom { ":" atom }
atom        = name | "." | "0" | "1" | call | parameter "(" sum ")" | "(" sum [ "|" name ] ")"
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn

from bayespp.errors import SpecError, suggestion
from bayespp.support import limits
from bayespp.tables import Table

_NAME_CHARACTER = r"[^\s~+\-*:(),|`^/=]"
_TOKEN = re.compile(rf"`[^`]+`|{_NAME_CHARACTER}+|\S")
_FUNCTIONS = ("log", "C", "poly", "s", "offset")


@dataclass(frozen=True)
class Factor:
    column: str
    function: str = ""  # "", "C", "poly", "s" or "offset"
    log: bool = False
    degree: int = 1
    from_dot: bool = field(default=False, compare=False)


type Names = Collection[str]
type Interaction = tuple[Factor, ...]


@dataclass(frozen=True)
class Group:
    column: str
    slope: Factor | None = None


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


@dataclass(frozen=True)
class LeftSide:
    target: str
    is_alone: bool  # with no ~, it asks for the automatic model
    as_classes: bool = False
    order: tuple[str, ...] = ()
    event: str | None = None  # the column that says where the target was seen, and not censored

    @property
    def columns(self) -> set[str]:
        return {self.target, self.event or self.target}


def parse_left(text: str, table: Table) -> LeftSide:
    if not isinstance(text, str):
        raise SpecError(f"A formula is text, such as 'y ~ x + z', not a {type(text).__name__}.")
    limits.FORMULA_LENGTH.check(len(text), "The formula")
    return LeftSide(table.find(text), True) if table.has(text) else _Parser(text, table).left()


def parse_right(text: str, table: Table, ignored: Names = (), parameters: Names = ()) -> Terms:
    """The `ignored` columns are never features. The `parameters` may have terms of their own."""
    if (left := parse_left(text, table)).is_alone:
        return replace(_every_column(table, {*left.columns, *ignored}), intercept=True)
    return _Parser(text, table, ignored, parameters).right()


def logged_offsets(text: str, table: Table) -> list[str]:
    """Each x in an offset(log(x)). They decide which rows count, so are needed before the terms."""
    tokens = _TOKEN.findall(text)
    return [
        table.find(tokens[at + 5].strip("`"))
        for at in range(len(tokens) - 6)
        if tokens[at] != "-"
        and tokens[at + 1 : at + 5] == ["offset", "(", "log", "("]
        and tokens[at + 6] == ")"
    ]


def _every_column(table: Table, excluded: set[str]) -> Terms:
    names = [name for name in table.names if name not in excluded]
    return Terms(tuple((Factor(name, from_dot=True),) for name in names))


class _Parser:
    def __init__(
        self, text: str, table: Table, ignored: Names = (), parameters: Names = ()
    ) -> None:
        self.text, self.table, self.parameters = text, table, parameters
        self.tokens = [*_TOKEN.findall(text), ""]
        self.position = self.depth = 0
        self.reserved = set(ignored)
        self.transformed: set[str] = set()
        self._refuse_unquoted_names()

    def right(self) -> Terms:
        self.reserved |= self.left().columns
        terms = self._settled(self._sum())
        self._expect("")
        return terms

    def left(self) -> LeftSide:
        if self._next(1) != "(":
            return LeftSide(self._column(), self._ends())
        function = self._take()
        if function == "Surv":
            self._expect("(")
            target = self._column()
            self._expect(",")
            event = self._column()
            self._expect(")")
            return LeftSide(target, self._ends(), event=event)
        if function not in ("C", "ordered"):
            self._fail("has a function on its left. For a logged target, use family='lognormal'")
        self._expect("(")
        target, order = self._column(), []
        while function == "ordered" and self._accept(","):
            order.append(self._take().strip("`"))
        self._expect(")")
        return LeftSide(target, self._ends(), as_classes=True, order=tuple(order))

    def _ends(self) -> bool:
        if ends := not self._accept("~"):
            self._expect("")
        return ends

    def _settled(self, side: Terms) -> Terms:
        """Narrow `.` to the columns with no other role, and refuse the target as a feature."""
        named = {f.column for f in side.factors() if not f.from_dot}
        for column in sorted(self.reserved & (named | {group.column for group in side.groups})):
            self._fail(f"uses {column!r} as a feature, but it is the target, id or case weights")
        taken = self.reserved | self.transformed
        terms = [t for t in side.terms if not any(f.from_dot and f.column in taken for f in t)]
        inner = {name: self._settled(each) for name, each in side.submodels.items()}
        return Terms(tuple(sorted(terms, key=len)), side.groups, side.intercept is not False, inner)

    def _sum(self) -> Terms:
        self.depth += 1
        limits.NESTING.check(self.depth, "The formula")
        terms: dict[frozenset[Factor], Interaction] = {}
        groups: dict[Group, None] = {}
        submodels: dict[str, Terms] = {}
        intercept = None
        sign = self._accept("-") or "+"
        while sign:
            part = self._product()
            if part.intercept is not None:
                intercept = part.intercept == (sign == "+")
            if sign == "-" and (part.groups or part.submodels):
                self._fail("subtracts a group or noise term. Leave it out instead")
            for name in part.submodels.keys() & submodels.keys():
                self._fail(f"has two {name}() terms. Put their columns in one")
            for term in part.terms:
                if sign == "-":
                    terms.pop(frozenset(term), None)
                elif frozenset(term) not in terms or _from_dot(terms[frozenset(term)]):
                    terms[frozenset(term)] = term
            limits.WEIGHTS.check(len(terms), "The formula")
            groups |= dict.fromkeys(part.groups)
            submodels |= part.submodels
            sign = self._accept("+") or self._accept("-")
        self.depth -= 1
        return Terms(tuple(terms.values()), tuple(groups), intercept, submodels)

    def _product(self) -> Terms:
        left = self._interaction()
        while self._accept("*"):
            right = self._interaction()
            left = _distinct([*left.terms, *right.terms, *self._crossed(left, right).terms])
        return left

    def _interaction(self) -> Terms:
        left = self._atom()
        while self._accept(":"):
            left = self._crossed(left, self._atom())
        return left

    def _crossed(self, left: Terms, right: Terms) -> Terms:
        special = any(f.function in ("s", "offset") for f in left.factors() + right.factors())
        if special or not (left.is_plain and right.is_plain):
            self._fail("may use : and * only between columns, log(), C() and poly()")
        limits.WEIGHTS.check(len(left.terms) * len(right.terms), "The formula")
        crossed = [tuple(dict.fromkeys(a + b)) for a in left.terms for b in right.terms]
        limits.NESTING.check(max(map(len, crossed), default=0), "An interaction")
        return _distinct(crossed)

    def _atom(self) -> Terms:
        if digit := self._accept("0") or self._accept("1"):
            return Terms(intercept=digit == "1")
        if self._accept("."):
            return _every_column(self.table, self.reserved)
        if self._accept("("):
            inner = self._sum()
            inner = self._groups(inner) if self._accept("|") else inner
            self._expect(")")
            return inner
        if self._next() in self.parameters and self._next(1) == "(":
            name, inner = self._take(), self._atom()
            if not inner.is_plain or any(f.function == "offset" for f in inner.factors()):
                self._fail(f"may put only columns, their interactions and s() inside {name}()")
            return Terms(submodels={name: inner})
        factor = self._factor()
        if factor.function == "s":
            return Terms(((replace(factor, function=""),), (factor,)))
        return Terms(((factor,),))

    def _groups(self, inner: Terms) -> Terms:
        column = self._column()
        self.transformed.add(column)
        if inner.groups or inner.submodels or any(len(t) > 1 or t[0].function for t in inner.terms):
            self._fail("may put only 1 and numeric columns before |, as in (1 + x | group)")
        intercepts = [] if inner.intercept is False else [Group(column)]
        return Terms(groups=(*intercepts, *(Group(column, slope) for [slope] in inner.terms)))

    def _factor(self) -> Factor:
        if self._next(1) != "(":
            return Factor(self._column())
        function = self._take()
        if function not in _FUNCTIONS:
            known = [*_FUNCTIONS, *self.parameters]
            self._fail(f"calls {function}(). {suggestion(function, known).rstrip('.')}")
        self._expect("(")
        takes_log = function in ("poly", "s", "offset") and self._next() == "log"
        factor = self._factor() if takes_log else Factor(self._column())
        self.transformed.add(factor.column)
        if function == "poly":
            self._expect(",")
            degree = self._take()
            if not re.fullmatch(r"[1-9][0-9]{0,17}", degree):
                self._fail("needs a whole degree, as in poly(x, 3)")
            limits.DEGREE.check(int(degree), f"poly({factor.column}, {degree})")
            factor = replace(factor, degree=int(degree))
        self._expect(")")
        return (
            replace(factor, log=True) if function == "log" else replace(factor, function=function)
        )

    def _column(self) -> str:
        token = self._next()
        if not re.match(f"`.|{_NAME_CHARACTER}", token, re.DOTALL):
            self._unexpected("a column")
        return self.table.find(self._take().strip("`"))

    def _next(self, ahead: int = 0) -> str:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def _take(self) -> str:
        token = self._next()
        self.position += 1
        return token

    def _accept(self, token: str) -> str:
        return self._take() if self._next() == token else ""

    def _expect(self, token: str) -> None:
        if self._next() != token:
            self._unexpected(repr(token) if token else "+ or the end")
        self._take()

    def _unexpected(self, wanted: str) -> NoReturn:
        found = f"has {self._next()!r}" if self._next() else "ends"
        self._fail(f"{found} where {wanted} belongs. Put a name with spaces or signs in backticks")

    def _refuse_unquoted_names(self) -> None:
        """`debt-ratio` would otherwise be read as debt minus ratio."""
        unquoted = re.sub(r"`[^`]*`", "`", self.text)
        for name in self.table.names:
            if name in unquoted and len(_TOKEN.findall(name)) > 1:
                alone = rf"(?<!{_NAME_CHARACTER}){re.escape(name)}(?!{_NAME_CHARACTER})"
                if re.search(alone, unquoted):
                    self._fail(f"needs backticks around the column's name: `{name}`")

    def _fail(self, problem: str) -> NoReturn:
        text = self.text if len(self.text) < 120 else self.text[:117] + "..."
        raise SpecError(f"The formula {text!r} {problem}{'' if problem.endswith('?') else '.'}")


def _from_dot(term: Interaction) -> bool:
    return any(factor.from_dot for factor in term)


def _distinct(terms: list[Interaction]) -> Terms:
    first: dict[frozenset[Factor], Interaction] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    limits.WEIGHTS.check(len(first), "The formula")
    return Terms(tuple(first.values()))
