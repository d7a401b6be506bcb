"""What a policy costs on rows that it has not seen."""

from typing import Any, cast

from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.baselines import CONSTANT, PERFECT
from bayespp.evaluation.classes import ClassEvaluation
from bayespp.evaluation.numbers import NumericEvaluation
from bayespp.evaluation.ranking import compare
from bayespp.evaluation.unseen import UnseenRows
from bayespp.fitting.result import Fit
from bayespp.tables import Rows


class AnyEvaluation(ClassEvaluation, NumericEvaluation):  # type: ignore[misc]
    """For type checkers, which cannot know the target: it has the members of either kind."""


def evaluate(fit: Fit, strategy: Any, rows: Rows | None, groups: Any) -> AnyEvaluation:
    kind = ClassEvaluation if fit.classes else NumericEvaluation
    return cast(AnyEvaluation, kind.of(UnseenRows.of(fit, rows, groups), strategy))
