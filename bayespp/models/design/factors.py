"""What a function on the right of a formula means, and what to write for those that R has."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NoReturn

from bayespp.errors import SpecError, quoted, suggestion
from bayespp.models.design.derived import CYCLE_DAYS
from bayespp.models.design.syntax import NUMERAL, Call, Reader
from bayespp.support import limits
from bayespp.support.expression import FUNCTIONS, Expression

AS_CATEGORY = ("C", "factor", "as.factor", "ordered", "as.ordered")
_WORD_CHARACTER = r"""[^\s~+\-*:(),|`^/=<>!&%"'\[\]]"""
WORD = re.compile(rf"`[^`]+`|{NUMERAL.pattern}(?!{_WORD_CHARACTER})|{_WORD_CHARACTER}+")
_PIECE = re.compile(rf"{WORD.pattern}|\*\*|[<>=!]=|\S")
_OPERATORS = ("+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=")
# R's names, as the expression parser has them.
_RENAMED = {"I": "", "ifelse": "where", "pmin": "min", "pmax": "max"}
_TRUTHS = {"TRUE": "1", "FALSE": "0", "True": "1", "False": "0"}
_ARITHMETIC = (*FUNCTIONS, *_RENAMED)
_TERMS = ("C", "poly", "s", "offset", "season")

_USAGE = {
    "log": "Write log(x), log2(x), log10(x), or I(log(x) / log(base))",
    "C": "Write C(column), whose fit does not depend on the order or contrasts of its levels. For "
    "a condition, write I(x > 0)",
    "poly": "It needs a whole degree, as in poly(x, 3), and its powers are raw. For two columns, "
    "write poly(x, 2) * poly(z, 2)",
    "s": "Write s(x), or s(x, k=5) with k from 3 to 100. For two columns, or a curve for each "
    "level, write poly(x, 3) * z; for a cycle, season(x, period); for random effects, (1 | group)",
    "offset": "It takes one value, as in offset(log(days / 365))",
    "season": "Write season(date, year), week or day; or for a number, season(hour, 24)",
}
_REMEDIES = {
    "bs ns rcs cr pspline lo": "For a smooth curve, write s(x)",
    "te ti t2": "For a surface, write s(x) + s(z) + x:z, or poly(x, 2) * poly(z, 2)",
    "scale center standardize mean median sd": "Write the column itself: the default priors do "
    "not depend on units or origin. To shift it anyway, give numbers, as in I((x - 50) / 10)",
    "strata": "Write C(g) for a shift in each stratum, and noise(C(g)) for its own spread",
    "cluster": "Pass the column as groups=, and write (1 | g) for an effect of each cluster",
    "frailty Error": "For an effect of each group, write (1 | g)",
    "relevel as.character": "Write C(g), whose fit does not depend on which level comes first",
    "interaction": "Write a:b, or (1 | a:b) to pool the combinations",
    "cut": "For a curve, write s(x); for a step, I(x > 65)",
    "as.numeric as.integer as.Date": "Write the column itself: numbers and dates are read as such",
    "sin cos fourier harmonic cc": "For a cycle, write season(date, year) or season(hour, 24)",
    "is.na": "Write the column itself: being missing gets a weight of its own",
    "lag lead diff": "A term reads only its own row. Add that to the table as a column",
}


@dataclass(frozen=True)
class Factor:
    column: str  # or, if there is an expression, how that is shown
    function: str = ""  # "", "C", "poly", "s", "offset" or "season"
    log: bool = False
    degree: int = 1  # of poly(); or the k of s(), if it is given
    from_dot: bool = field(default=False, compare=False)
    expression: str = ""
    period: str | float = ""  # of season()

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(Expression(self.expression).columns) if self.expression else (self.column,)

    @property
    def multipliers(self) -> list[str]:
        """The columns at whose zero it is zero, before any log."""
        return Expression(self.expression).multipliers if self.expression else [self.column]

    @property
    def name(self) -> str:
        """Of the column behind it."""
        period = self.period if isinstance(self.period, str) else f"{self.period:.15g}"
        return f"season({self.column}, {period})" if period else self.column

    @property
    def written(self) -> str:
        """What its function is applied to."""
        return f"log({self.column})" if self.log else self.column


def called(call: Call, reader: Reader, parameters: tuple[str, ...] = ()) -> Factor:
    function = "C" if call.function in AS_CATEGORY else call.function
    if function not in _TERMS:
        if function not in _ARITHMETIC:
            _refuse_function(function, (*_TERMS, "I", *FUNCTIONS, *parameters), reader)
        return _number(call.text, reader)

    more = {"poly": ("degree", "raw"), "s": ("k",), "season": ("period",)}.get(function, ())
    given = call.bound("x", *more) or {}
    if not (given.get("x") and (factor := _term(function, given, call, reader))):
        reader.fail(f"has {call.text}. {_USAGE[function]}")
    return factor


def _term(function: str, given: dict[str, str], call: Call, reader: Reader) -> Factor | None:
    """None if these are not the function's arguments."""
    size = given.get("degree") or given.get("k") or ""
    degree = int(size) if re.fullmatch(r"[1-9][0-9]{0,17}", size) else 0
    match function:
        case "C" if column := reader.column_in(given["x"]):
            return Factor(column, "C")
        case "poly" if degree and given.get("raw", "T") in ("T", "TRUE", "True"):
            limits.DEGREE.check(degree, call.text)
            return replace(_number(given["x"], reader), function="poly", degree=degree)
        case "s" | "offset" if len(given) == 1 or ("k" in call.keywords and 3 <= degree <= 100):
            return replace(_number(given["x"], reader), function=function, degree=degree or 1)
        case "season" if (period := _period(given)) and (column := reader.column_in(given["x"])):
            return Factor(column, "season", period=period)
    return None


def _number(text: str, reader: Reader) -> Factor:
    """A column or arithmetic on columns; or the log of either, which may be an exposure."""
    call, log = Call.of(text), False
    if call and call.function == "log":
        if len(call.arguments) != 1 or call.keywords:
            reader.fail(f"has {text}. {_USAGE['log']}")
        [text], log = call.arguments, True
    if column := reader.column_in(text):
        return Factor(column, log=log)
    shown, expression = _arithmetic(text, reader)
    try:
        sources = Expression(expression).columns
    except SpecError:
        sources = []
    if not sources:
        _refuse_arithmetic(text, reader)
    return Factor(shown, log=log, expression=expression)


def _arithmetic(text: str, reader: Reader) -> tuple[str, str]:
    """The text in one standard spelling, and as the expression parser reads it."""
    limits.EXPRESSION_LENGTH.check(len(text), "The expression")
    shown, source, follows_value = "", [], False
    for piece, following in pairwise([*_PIECE.findall(text), ""]):
        spelt = meant = piece
        if piece in ("^", "**"):
            spelt, meant = "^", "**"
        elif piece in (*_OPERATORS, "(", ")", ",") or NUMERAL.fullmatch(piece):
            is_binary = piece in _OPERATORS and follows_value
            spelt = f" {piece} " if is_binary else piece.replace(",", ", ")
        elif not WORD.fullmatch(piece):
            _refuse_arithmetic(text, reader)
        elif following == "(":
            if piece not in _ARITHMETIC:
                _refuse_function(piece, tuple(FUNCTIONS), reader)
            meant = _RENAMED.get(piece, piece)
        elif piece in _TRUTHS and not reader.table.has(piece):
            meant = _TRUTHS[piece]
        else:
            name = reader.table.find(piece.strip("`"))
            meant = f"`{name}`"
            spelt = name if WORD.fullmatch(name) and not NUMERAL.fullmatch(name) else meant
        shown += spelt
        source.append(meant)
        follows_value = piece == ")" or bool(WORD.fullmatch(piece))
    return shown, " ".join(source)


def _period(given: dict[str, str]) -> str | float:
    """Empty or zero if there is none."""
    text = given.get("period", "").strip("'\"").lower()
    if NUMERAL.fullmatch(text):
        return float(text) if 1e-100 < float(text) < 1e100 else 0
    return text if text in CYCLE_DAYS else ""


def _refuse_arithmetic(text: str, reader: Reader) -> NoReturn:
    reader.fail(
        f"cannot compute {quoted(text)}. Arithmetic is on one row's numeric columns, with + - * / "
        "^ and comparisons. For 'and', multiply: I((x > 0) * (z > 0)). For a category, write the "
        "column itself. Add anything else to the table as a column"
    )


def _refuse_function(name: str, known: tuple[str, ...], reader: Reader) -> NoReturn:
    if name in (*_TERMS, *AS_CATEGORY):
        reader.fail(f"has {name}() inside another function. It must come first, as in s(log(x))")
    remedies = (remedy for names, remedy in _REMEDIES.items() if name in names.split())
    reader.fail(f"calls {name}(). {next(remedies, '') or suggestion(name, known).rstrip('.')}")
