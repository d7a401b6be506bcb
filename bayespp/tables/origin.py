"""Where a table's rows came from, and how that source spells things."""

from dataclasses import dataclass, field

from bayespp.errors import warn
from bayespp.tables.labels import Label


@dataclass(eq=False)
class Origin:
    """The chunks of one file share this, and settle its spellings as they are read."""

    source: str | None = None
    advice: str = ""  # what to try when a column is not found
    classes: tuple[Label, ...] | None = None  # see Table.named_classes
    decimal: str | None = None
    assume_point: bool = True  # whether 1.234 is a decimal when nothing else in the source says
    date_formats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by column; "" for bare numbers
    remarks: set[str] = field(default_factory=set)

    def place(self, row: object) -> str:
        return f"{self.source}, row {row}" if self.source else f"row {row}"

    def remark(self, text: str) -> None:
        """Say once how something was read."""
        if text not in self.remarks:
            self.remarks.add(text)
            warn(text)
