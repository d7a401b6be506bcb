"""What a policy costs on rows that it has not seen."""

from bayespp.evaluation.api import evaluate
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.classes import ClassEvaluation
from bayespp.evaluation.comparison import compare
from bayespp.evaluation.numbers import NumericEvaluation

__all__ = ["ClassEvaluation", "Evaluation", "NumericEvaluation", "compare", "evaluate"]
