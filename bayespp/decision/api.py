"""A predictive and a loss to a table of decisions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION, ActionComparison, compare_actions, conditional_risks
from bayespp.decision.expression import Columns
from bayespp.decision.losses import ClassLoss, Loss, NumericLoss
from bayespp.decision.losses.base import per_node
from bayespp.decision.rules import Bayes, Rule
from bayespp.decision.search import Solution
from bayespp.errors import SpecError, listing
from bayespp.predictive import (
    ClassBlock,
    ClassPredictive,
    Mixture,
    Note,
    NumericPredictive,
    Predictive,
)
from bayespp.predictive.averages import average
from bayespp.predictive.notes import per_row
from bayespp.support.arrays import Array
from bayespp.tables import Label, Table

type Judge = Callable[[ClassBlock, Array, slice], tuple[ActionComparison, *tuple[Array, ...]]]


def decide(predictive: Predictive, loss: Loss) -> pd.DataFrame:
    """The action of least expected loss for each row of any predictive."""
    if isinstance(predictive, ClassPredictive):
        return class_table(predictive, for_classes(loss, predictive.classes))
    return numeric_table(_numeric(predictive), for_numbers(loss), Bayes())


def expected_losses(predictive: Predictive, loss: Loss) -> pd.DataFrame:
    """The conditional risk of every action (rows by actions), where the actions are finite."""
    columns = cost_columns(loss, predictive.table)
    if isinstance(predictive, ClassPredictive):
        loss = for_classes(loss, predictive.classes)
        costs = cost_matrices(loss, predictive.classes, columns, len(predictive))
        risks = conditional_risks(predictive.probabilities().to_numpy(), costs)
        return pd.DataFrame(risks, predictive.index, list(loss.action_labels(predictive.classes)))
    numeric, predictive = for_numbers(loss), _numeric(predictive)
    if not len(actions := numeric.numeric_actions()):
        raise SpecError(
            f"{loss!r} allows any number as an action. List some: CustomLoss(..., actions=)."
        )

    def risks_of(mixture: Mixture, rows: slice) -> list[Array]:
        own = _rows_of(columns, rows)
        _require_finite(numeric, predictive, mixture, own)
        outcomes, weights = mixture.quadrature()
        return [average(numeric(np.array(at), outcomes, per_node(own)), weights) for at in actions]

    return pd.DataFrame(np.column_stack(predictive.collect(risks_of)), predictive.index, actions)


def for_classes(loss: Loss, classes: Sequence[Label]) -> ClassLoss:
    if not isinstance(_a_loss(loss), ClassLoss):
        raise SpecError(
            f"{loss!r} is a loss for numbers, but the target has classes ({listing(classes)}). "
            "Use CostMatrix or ZeroOne, or fit a numeric family."
        )
    assert isinstance(loss, ClassLoss)
    loss.action_labels(classes)
    return loss


def for_numbers(loss: Loss) -> NumericLoss:
    if not isinstance(_a_loss(loss), NumericLoss):
        raise SpecError(
            f"{type(loss).__name__} is a loss for classes, but the target is a number. Use "
            "Squared, Linear or CustomLoss; or, if the numbers are codes, write C(target) ~ ..."
        )
    assert isinstance(loss, NumericLoss)
    loss.numeric_actions()
    return loss


def cost_columns(loss: Loss, table: Table) -> Columns:
    return {name: table.numbers(name) for name in _a_loss(loss).columns}


def cost_matrices(loss: ClassLoss, classes: Sequence[Label], columns: Columns, rows: int) -> Array:
    """(rows, actions, classes), with NaN for any cost that cannot be computed."""
    costs = loss.matrix(classes, columns)
    return np.broadcast_to(np.where(np.isfinite(costs), costs, np.nan), (rows, *costs.shape[1:]))


def class_table(
    predictive: ClassPredictive,
    loss: ClassLoss,
    judge: Judge | None = None,
    extras: Sequence[str] = (),
) -> pd.DataFrame:
    """`judge` replaces the Bayes action's verdict on a block, and adds the columns `extras`."""
    classes, columns = predictive.classes, cost_columns(loss, predictive.table)
    costs = cost_matrices(loss, classes, columns, len(predictive))

    def visit(block: ClassBlock, rows: slice) -> tuple[Array, ...]:
        verdict, *more = (
            judge(block, costs[rows], rows) if judge else [compare_actions(block, costs[rows])]
        )
        return (*verdict, *more)

    found = dict(zip([*ActionComparison._fields, *extras], predictive.collect(visit), strict=True))
    probabilities = found.pop("probabilities")
    table: dict[str, Any] = found | {
        name: as_labels(found[name], loss.action_labels(classes))
        for name in ("action", "runner_up")
    }
    table |= {f"p[{label}]": values for label, values in zip(classes, probabilities.T, strict=True)}
    return _with_notes(table, predictive, found["action"] == NO_ACTION, columns)


def numeric_table(predictive: NumericPredictive, loss: NumericLoss, rule: Rule) -> pd.DataFrame:
    columns = cost_columns(loss, predictive.table)

    def visit(mixture: Mixture, rows: slice) -> list[Array]:
        solution = solved(predictive, loss, rule, mixture, _rows_of(columns, rows))
        mean = mixture.mean if predictive.tails.power > 1 else np.full(len(mixture), np.nan)
        return [*solution, mean, mixture.quantile(0.05), mixture.quantile(0.95)]

    table = dict(
        zip([*Solution._fields, "mean", "q05", "q95"], predictive.collect(visit), strict=True)
    )
    width = table["q95"] - table["q05"]
    shaky = Note(
        "",
        "a few extreme draws decide this action",
        (table["action_mcse"] > width / 4) & (width > 0),
    )
    return _with_notes(
        table,
        replace(predictive, notes=(*predictive.notes, shaky)),
        np.isnan(table["action"]),
        columns,
    )


def solved(
    predictive: NumericPredictive, loss: NumericLoss, rule: Rule, mixture: Mixture, columns: Columns
) -> Solution:
    """The rule's solution for one block; NaN throughout where any part of it is not finite."""
    _require_finite(loss, predictive, mixture, columns)
    solution = rule.solve(loss, mixture, columns)
    decided = np.isfinite(solution.action) & np.isfinite(solution.expected_loss)
    if not loss.grows_as_a_power:
        decided &= ~loss.tail_diverges(predictive.tails, mixture, solution.action, columns)
    return Solution(*(np.where(decided, values, np.nan) for values in solution))


def as_labels(actions: Array, labels: Sequence[Label]) -> Any:
    """Positions as labels, in the labels' own type, with NO_ACTION as missing."""
    values = pd.Series(list(labels))
    if values.dtype.kind in "ib" and (actions == NO_ACTION).any():
        values = values.convert_dtypes()
    return values.array.take(actions, allow_fill=True)


def _with_notes(
    table: dict[str, Any], predictive: Predictive, undecided: Array, columns: Columns
) -> pd.DataFrame:
    notes, unexplained = list(predictive.notes), undecided.copy()
    for name, values in columns.items():
        missing = undecided & np.isnan(values)
        notes.append(Note(name, f"no action: a cost needs {name}, which is missing", missing))
        unexplained &= ~missing
    notes.append(
        Note("", "no action: the expected loss is not finite, or has no minimum", unexplained)
    )
    table["notes"] = pd.array(per_row(notes, len(predictive)), dtype="str")
    return pd.DataFrame(table).set_axis(predictive.index)


def _require_finite(
    loss: NumericLoss, predictive: NumericPredictive, mixture: Mixture, columns: Columns
) -> None:
    if not loss.has_finite_expectation(predictive.tails, mixture, columns):
        raise SpecError(
            f"{loss!r} has no finite expectation under this predictive: the loss grows faster than "
            "its tails fall. Use a loss that grows more slowly, or a family with lighter tails."
        )


def _rows_of(columns: Columns, rows: slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _a_loss(loss: Loss) -> Loss:
    if not isinstance(loss, Loss):
        raise SpecError(f"Expected a loss, such as CostMatrix({{...}}) or Squared(), not {loss!r}.")
    return loss


def _numeric(predictive: Predictive) -> NumericPredictive:
    if not isinstance(predictive, NumericPredictive):
        raise SpecError(
            f"Expected a predictive, from fit.predict(rows) or from_draws(), "
            f"not a {type(predictive).__name__}."
        )
    return predictive
