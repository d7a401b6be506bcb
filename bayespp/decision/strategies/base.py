"""What every strategy offers: a decision table, the pushes behind reasons, and a description."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayespp.decision.losses import Loss
from bayespp.decision.rules import Allocation, Rule
from bayespp.predictive import Note, Predictive, Response, per_row
from bayespp.support import Array, Record
from bayespp.tables import Table, frame_of

# From the predictive with one column typical, to that column's push on each row and its rank.
type Pushes = Callable[[Any], tuple[Array, Array]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Strategy(Record, ABC):
    loss: Loss
    rule: Rule
    id: str | None = None
    seed: int = 0

    no_action: ClassVar[str] = "the expected loss is not finite, or has no minimum"

    @property
    def findings(self) -> Mapping[str, Any]:
        """What tuning settled on."""
        return {}

    @abstractmethod
    def decide(self, predictive: Any, allocation: Allocation | None = None) -> pd.DataFrame:
        """A rule about the batch has already made its `allocation` of these rows."""

    @abstractmethod
    def expected_losses(self, predictive: Any) -> pd.DataFrame: ...

    @abstractmethod
    def pushes(self, actual: Any, decisions: pd.DataFrame) -> Pushes: ...

    @abstractmethod
    def losses(self, table: Table, actions: Any, response: Response) -> Array:
        """What these actions, as the decision table shows them, came to cost."""

    def describe(self) -> str:
        return f"Loss: {self.loss.describe()}\nRule: {self.rule.describe()}"

    def aim(self) -> str:
        return f"{self.rule.aim()}."

    def _with_notes(
        self, columns: dict[str, Any], predictive: Predictive, *more: Note
    ) -> pd.DataFrame:
        notes, unexplained = [*predictive.notes, *more], pd.isna(columns["action"])
        for name, values in self.loss.read(predictive.table).items():
            missing = pd.isna(columns["action"]) & np.isnan(values)
            notes.append(Note(name, f"no action: a cost needs {name}, which is missing", missing))
            unexplained &= ~missing
        notes.append(Note("", f"no action: {self.no_action}", unexplained))
        columns["notes"] = pd.array(per_row(notes, len(predictive)), dtype="str")
        return frame_of(columns, predictive.index)
