"""A commented problem file that runs as it stands."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path

from bayespp.models.design import Target, holds_classes, learn_classes
from bayespp.models.rows import LabelledRows
from bayespp.tables import ReadOptions, Table

_ID_NAME = re.compile(r"(?i:(?:^|[ _.-])id$)|[a-z]I[dD]$")  # Loan ID, loan_id, loanId
_CODE = r"[A-Za-z]+[-_]?\d+|0\d+"  # A00012, 004711

_TEMPLATE = """\
[data]  # paths are relative to this file
train = {train}
# new = "new_rows.csv"  # rows to decide; they need no target
{id}  # a column to copy to the decisions, and never use as a feature
{options}
[model]
# The target alone asks for the automatic model. For a model of your own, write a
# formula such as "y ~ x + s(age) + (1 | branch)", or "y ~ ." for every other column.
formula = {target}
seed = 0
# groups = "patient"  # if new rows will be of other patients, shops or sites
# time = "date"  # if new rows will be later than these

[loss]
{loss}

# [rule]  # by default, each row gets the action of least expected loss
{rule}
"""

_CLASS_LOSS = """\
# One line for each action: costs.ACTION = { TRUE CLASS = cost, ... }. For now each
# action guesses a class, and a wrong guess costs 1. Rename the actions, add others,
# and put in your own costs. A cost may use columns, in backticks if they have spaces:
#   costs.approve = { good = 0, bad = "0.75 * `Loan amount`" }
type = "matrix"
"""

_NUMERIC_LOSS = """\
# Each unit too low costs `under`, and each unit too high costs `over`.
# Other types: squared, absolute, minkowski, linex, custom.
type = "linear"
under = 1
over = 1"""


def starter_problem(
    table: Table, target: str, data: Path, problem: Path, options: ReadOptions
) -> str:
    target = table.find(target)
    loss, rule = _NUMERIC_LOSS, '# type = "cvar"  # guards against the worst outcomes'
    learned = learn_classes(target, table) if holds_classes(target, table) else Target(target)
    identifier = _identifier(table, target)
    labelled = LabelledRows.read(table, learned).table
    for name in labelled.names:
        if name not in (target, identifier):
            labelled.kind(name)  # refuses now the cells that `run` would
    if learned.classes:
        classes = [str(label) for label in learned.classes]
        lines = [_cost_line(guess, classes) for guess in classes]
        loss, rule = _CLASS_LOSS + "\n".join(lines), '# type = "minimax"  # for unknown class rates'
    return _TEMPLATE.format(
        train=_value(Path(os.path.relpath(data.resolve(), problem.resolve().parent)).as_posix()),
        id=f"id = {_value(identifier)}" if identifier else '# id = "id"',
        options="".join(
            f"{key} = {_value(value)}\n" for key, value in asdict(options).items() if value
        ),
        target=_value(target),
        loss=loss,
        rule=rule,
    )


def _identifier(table: Table, target: str) -> str | None:
    """A column that names each row: one called an id, or a first column of codes."""
    for position, name in enumerate(table.names):
        called_id = _ID_NAME.search(name)
        if name == target or not (called_id or position == 0):
            continue
        cells = table.raw(name).astype("str")
        if cells.isna().any() or not cells.is_unique:
            continue
        if called_id or cells.str.fullmatch(_CODE).all():
            return name
    return None


def _cost_line(guess: str, classes: list[str]) -> str:
    costs = ", ".join(f"{_key(truth)} = {int(truth != guess)}" for truth in classes)
    return f"costs.{_key(guess)} = {{ {costs} }}"


def _value(value: str | int) -> str:
    """JSON's strings are TOML's, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else _value(text)
