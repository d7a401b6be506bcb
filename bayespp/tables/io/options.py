"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass
from typing import NoReturn

from bayespp.errors import SpecError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. An option that a format has no use for is ignored."""

    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    sheet: str | int | None = None  # a name, or a position counted from 1

    def __post_init__(self) -> None:
        if self.sep in ("tab", "\\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "sep", "\t")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                self._refuse("encoding", "the name of an encoding, such as 'cp1252' or 'utf-16'")
        sep = "," if self.sep is None else self.sep
        if not (isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'):
            self._refuse("sep", "one ASCII character, such as ';', or 'tab'")
        if self.decimal not in (None, ".", ","):
            self._refuse("decimal", "'.' or ','")
        if type(self.skip_rows) is not int or not 0 <= self.skip_rows < 2**31:
            self._refuse("skip_rows", "the number of rows above the header, 0 or more")
        if self.sheet is not None and type(self.sheet) not in (str, int):
            self._refuse("sheet", "a sheet's name, or its position counted from 1")

    def _refuse(self, option: str, expected: str) -> NoReturn:
        given = getattr(self, option)
        raise SpecError(f"The `{option}` option must be {expected}, not {given!r}.") from None
