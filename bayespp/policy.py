"""A fit, a loss and a rule: everything needed to decide."""

import sys
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayespp.decision.losses import Loss
from bayespp.decision.rules import Bayes, Rule
from bayespp.deployment.batch import Batch, Stream
from bayespp.deployment.strategy import ClassStrategy, NumericStrategy, Strategy
from bayespp.deployment.tuning import settle
from bayespp.errors import DataError, SpecError
from bayespp.fitting.result import Fit
from bayespp.predictive import Audit
from bayespp.storage import file as storage
from bayespp.support.checks import whole_number
from bayespp.tables import Label, Table

if TYPE_CHECKING:
    from bayespp.evaluation import Evaluation


class Policy:
    """Decides rows by a rule, under a loss, from a fit's posterior predictive.

    Parameters
    ----------
    rule
        What "best" means. The default, `Bayes()`, is the least expected loss for each row.
    class_priors
        The class rates in deployment, as a dict; or ``"estimate"`` to infer them from each batch.
    tune_on
        Held-out labelled rows, for a rule that needs tuning.
    id
        A column that identifies rows. It is copied to the decisions, and seeds any randomising.
    """

    def __init__(
        self,
        fit: Fit,
        loss: Loss,
        rule: Rule | None = None,
        *,
        class_priors: Mapping[Label, float] | str | None = None,
        tune_on: Any = None,
        id: str | None = None,
    ) -> None:
        if not isinstance(fit, Fit) or not isinstance(rule, Rule | None):
            raise SpecError("Policy takes a Fit, a loss and, optionally, a rule such as Minimax().")
        self._fit, self._strategy = settle(fit, loss, rule or Bayes(), class_priors, tune_on, id)

    @property
    def fit(self) -> Fit:
        return self._fit

    @property
    def strategy(self) -> Strategy:
        return self._strategy

    @property
    def loss(self) -> Loss:
        return self._strategy.loss

    @property
    def rule(self) -> Rule:
        return self._strategy.rule

    @property
    def findings(self) -> dict[str, Any]:
        """What a tuned rule settled on, such as the least favourable priors."""
        return (
            dict(self._strategy.lottery.findings)
            if isinstance(self._strategy, ClassStrategy)
            else {}
        )

    def decide(self, rows: Any) -> Any:
        """One row of decisions per row, with the same index. A Dask DataFrame gives one back."""
        self._fit.diagnostics.require_ok("decide")
        if "dask.dataframe" in sys.modules and isinstance(
            rows, sys.modules["dask.dataframe"].DataFrame
        ):
            from bayespp.deployment.dask import decide_partitions

            return decide_partitions(self._fit, self._strategy, rows)
        table = Table.of(rows)
        [decisions] = self.decide_chunks(Stream(lambda: [table]))
        return decisions

    def decide_chunks(self, batch: Batch, reasons: int = 0) -> Iterator[pd.DataFrame]:
        """The decisions of a batch too large for memory, chunk by chunk."""
        self._fit.diagnostics.require_ok("decide")
        audit = Audit()
        for decisions, of_chunk in batch.map(self._strategy.decider(self._fit, batch, reasons)):
            audit += of_chunk
            yield decisions
        audit.conclude()

    def estimate_class_priors(self, rows: Any) -> pd.DataFrame:
        """Each class's rate in these unlabelled rows: its posterior mean and 90% interval."""
        if not isinstance(self._strategy, ClassStrategy) or self._strategy.share_draws is None:
            raise SpecError("Make the policy with class_priors='estimate' to infer class rates.")
        table = Table.of(rows)
        rates = self._strategy.rates(self._fit, Stream(lambda: [table]))
        return self._strategy.at_rates(rates).rate_intervals()

    def explain(self, rows: Any, reasons: int = 3) -> pd.DataFrame:
        """Each row's action, and the columns that push most toward it from a typical row."""
        table = Table.of(rows)
        [decisions] = self.decide_chunks(
            Stream(lambda: [table]), whole_number(reasons, "reasons", 1)
        )
        return decisions.filter(regex=r"^(action|runner_up|(reason|column|push)_\d+)$")

    def evaluate(self, rows: Any = None, *, groups: Any = None) -> "Evaluation":
        """The cost per row: on held-out `rows`, or else by leaving each training row out.

        `groups`, a column's name or one label per row, leaves out whole groups instead.
        """
        from bayespp.evaluation import evaluate

        self._fit.diagnostics.require_ok("be evaluated")
        return evaluate(self._fit, self._strategy, rows, groups)

    def report(self, path: str | Path, rows: Any = None) -> None:
        """Write one self-contained HTML page on the policy and its evaluation."""
        from bayespp.report import write_report

        write_report(self._fit, self._strategy, self.evaluate(rows), path)

    def save(self, path: str | Path) -> None:
        """Write one NetCDF file, which holds no code and no training rows."""
        storage.save(
            path, self._fit.saved_parts() | {"strategy": self._strategy}, self._fit.posterior
        )

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        parts, posterior = storage.load(path)
        if not isinstance(parts.get("strategy"), ClassStrategy | NumericStrategy):
            raise DataError(
                f"{path} holds a fit but no loss. Use Fit.load, and make a Policy from it."
            )
        policy = cls.__new__(cls)
        policy._fit, policy._strategy = Fit.from_saved(parts, posterior), parts["strategy"]
        return policy

    def __repr__(self) -> str:
        return f"{self._fit!r}\n{self._strategy.describe()}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self._strategy.describe())}</pre>{self._fit._repr_html_()}"
