"""The sections on how the policy did on rows that it had not seen."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayespp import plots
from bayespp.evaluation import ClassEvaluation, NumericEvaluation
from bayespp.report.context import FEWEST_ROWS, PERFECT, ReportContext
from bayespp.report.panels import Facts, Grid, Panel, Picture, Remarks
from bayespp.support.formatting import count, estimate, figure, share

MOST_SENSITIVITIES = 6
MOST_WORK = 2e8  # costs compared, over all the what-ifs: about two seconds
ERRORS = "Bars are two standard errors each way."


def costs(context: ReportContext) -> Iterator[Panel]:
    evaluation = context.evaluation
    rows = [["This policy", estimate(evaluation.cost, evaluation.se), ""]]
    for key, row in context.baselines.iterrows():
        saving = "" if key == PERFECT else estimate(row["saving"], row["saving_se"])
        rows.append([row["name"], estimate(row["cost"], row["se"]), saving])
    note = "± is one standard error. Savings are paired, case by case."
    yield Grid("Against simpler rules", ["Rule", "Cost per case", "Policy saves"], rows, note)
    facts = {
        "Method": evaluation.method[:1].upper() + evaluation.method[1:],
        "Rows": count(len(evaluation.losses)),
        "Rows that needed a refit": count(evaluation.refitted_rows),
        "Cost the model expected": figure(evaluation.promised, evaluation.se),
        "Log score": estimate(*evaluation.mean_and_error(evaluation.log_scores)),
    }
    yield Facts("How it was measured", facts)
    if isinstance(evaluation, ClassEvaluation):
        rows = [
            [label, count(cases), estimate(cost, error) if cases >= FEWEST_ROWS else "too few"]
            for label, (cost, error, cases) in evaluation.by_class.iterrows()
        ]
        yield Grid("By true class", [context.target, "Cases", "Cost per case"], rows)


def sensitivity(context: ReportContext) -> Iterator[Panel]:
    evaluation = context.evaluation
    if not isinstance(evaluation, ClassEvaluation):
        return
    title, matrices = "If one cost is off by a factor of two", evaluation.cases.costs
    what_ifs = 2 * np.count_nonzero(np.nan_to_num(matrices).any(axis=0))
    if what_ifs * matrices.size > MOST_WORK:
        yield Remarks(
            title, ["There are too many costs to try here: see evaluation.sensitivity()."]
        )
    elif what_ifs:
        table = evaluation.sensitivity()
        note = "The share of cases whose action would change. A tuned rule is not tuned again."
        yield Picture.of(title, note, partial(plots.sensitivity, table))
        table["waste"] = table["cost_if_kept"] - table["cost"]
        rows = [
            [
                f"{row['action']} when {row['class']}, × {row['factor']:g}",
                *(figure(row[name], evaluation.se) for name in ("cost_if_kept", "cost")),
            ]
            for row in table.query("changed > 0")
            .nlargest(MOST_SENSITIVITIES, "waste")
            .to_dict("records")
        ]
        note = "The true cost per case if the policy is kept, and if it is given the right figure."
        if rows:
            yield Grid(
                "The errors that matter most", ["Cost", "If kept", "If corrected"], rows, note
            )


def predictions(context: ReportContext) -> Iterator[Panel]:
    evaluation = context.evaluation
    note = f"Points near the diagonal mean that probabilities can be taken at face value. {ERRORS}"
    yield Picture.of("Calibration", note, partial(plots.calibration, evaluation))
    if isinstance(evaluation, NumericEvaluation):
        note = "Flat is right. A U shape means overconfidence, a hump the reverse, a slope bias."
        yield Picture.of("Where outcomes fell", note, partial(plots.ranks, evaluation))
    elif isinstance(evaluation, ClassEvaluation):
        classes, rows = evaluation.strategy.classes, []
        if len(classes) == 2:
            note = "The model helps at the thresholds where its line is above both others."
            yield Picture.of("Decision curve", note, partial(plots.decision_curve, evaluation))
        for position, label in enumerate(classes):
            predicted = evaluation.mean_and_error(evaluation.probabilities.iloc[:, position])[0]
            observed, error = evaluation.mean_and_error(evaluation.cases.y == position)
            rows.append([label, share(predicted, 1), f"{share(observed, 1)} ± {share(error, 1)}"])
        yield Grid("Class rates", [context.target, "Predicted", "Observed"], rows)
