"""The left side of a formula: a column, `C(y)`, `ordered(y, ...)` or `Surv(time, event)`."""

from dataclasses import dataclass, replace

from bayespp.errors import SpecError
from bayespp.models.design.factors import AS_CATEGORY
from bayespp.models.design.syntax import NAME, TOKEN, Call, Reader
from bayespp.support import limits
from bayespp.tables import Table

_COMPUTED = "has more than a column on its left. Add the target to the table as a column of its own"


@dataclass(frozen=True)
class LeftSide:
    target: str
    is_alone: bool = False  # with no ~, it asks for the automatic model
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
    return LeftSide(table.find(text), True) if table.has(text) else read_left(Reader(text, table))


def read_left(reader: Reader) -> LeftSide:
    """Takes the ~ too."""
    if reader.next() == "~":
        reader.fail("has no target. Name it before the ~, as in y ~ x")
    if {"<", ">"} & set(reader.next()) and not reader.column_in(reader.next()):
        reader.fail(_COMPUTED)
    left = _called(call, reader) if (call := reader.call()) else LeftSide(reader.column())
    if reader.accept("~"):
        return left
    if "~" in reader.text and reader.next() in ("/", "|"):
        reader.fail(
            f"{_COMPUTED}. For successes out of trials, write {left.target} ~ ..., with "
            "family='binomial' and trials= naming their column"
        )
    if "~" in reader.text and not NAME.fullmatch(reader.next().strip("<>!")):
        reader.fail(_COMPUTED)
    reader.expect("~" if reader.next() else "")
    return replace(left, is_alone=True)


def _called(call: Call, reader: Reader) -> LeftSide:
    if call.function == "Surv":
        return _censored(call, reader)
    if call.function == "cbind" and len(call.arguments) == 2:
        successes, failures = call.arguments
        total, *rest = TOKEN.findall(failures) or [""]
        trials = (
            f"trials={total.strip('`')!r}"
            if rest == ["-", successes]
            else f"trials= naming a column that holds {successes} + {failures}"
        )
        reader.fail(
            f"has cbind() on its left. For successes and failures, write {successes} ~ ..., with "
            f"family='binomial' and {trials}. For two targets, fit each"
        )
    if not call.arguments or not (target := reader.column_in(call.arguments[0])):
        reader.fail(_COMPUTED)
    if call.function in ("log", "log2", "log10"):
        reader.fail(f"logs its target. Write {call.arguments[0]} ~ ..., with family='lognormal'")
    if call.function not in AS_CATEGORY:
        reader.fail(_COMPUTED)
    order, keywords = call.arguments[1:], dict(call.keywords)
    if (listed := Call.of(keywords.get("levels", "".join(order)))) and listed.function == "c":
        order = listed.arguments
        keywords.pop("levels", None)
    if keywords or (order and not call.function.endswith("ordered")):
        name = call.arguments[0]
        reader.fail(f"has {call.text}. Write C({name}), or ordered({name}, low, middle, high)")
    return LeftSide(target, as_classes=True, order=tuple(map(_unquoted, order)))


def _censored(call: Call, reader: Reader) -> LeftSide:
    given = call.bound("time", "event") or {}
    if given.keys() == {"time"}:
        reader.fail(
            "has no event in Surv(). Write Surv(time, event), where the event is 1 if the time "
            f"was seen and 0 if it was censored. If none was censored, write {given['time']} alone"
        )
    if len(given) != 2:
        reader.fail(
            "may have only Surv(time, event): rows that are followed from time zero, and censored "
            "on the right. Late entry, (start, stop] rows and other censoring cannot be fitted. "
            "If each row is a whole spell, add stop - start as a column, and use it as the time"
        )
    time, event = (reader.column_in(given[name]) for name in ("time", "event"))
    if not (time and event):
        reader.fail(
            f"computes {given['event' if time else 'time']} inside Surv(), which takes two "
            "columns. Add that to the table as a column, and name it there"
        )
    return LeftSide(time, event=event)


def _unquoted(label: str) -> str:
    return label[1:-1] if len(label) > 1 and label[0] == label[-1] in "`'\"" else label
