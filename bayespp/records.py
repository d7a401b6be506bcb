"""Fitted state as plain data: records become JSON, with their arrays set aside."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from bayespp.arrays import Array
from bayespp.errors import SpecError


class Record:
    """A frozen dataclass that can be saved. Its name and fields are part of the file format."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    types: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Record.types.setdefault(cls.__name__, cls)

    def check_savable(self) -> None:
        """Refuse, with a remedy, if a field holds something that is not data."""
        if Record.types[type(self).__name__] is not type(self):
            raise SpecError(f"Two classes are named {type(self).__name__}. Rename yours.")


def encode(value: Any, arrays: list[Array]) -> Any:
    """The JSON form of a value. Arrays are appended to `arrays` and replaced by their position."""
    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case np.ndarray():
            if not any(value is array for array in arrays):
                arrays.append(value)
            return {"array": [value is array for array in arrays].index(True)}
        case Record():
            value.check_savable()
            state = {
                f.name: encode(getattr(value, f.name), arrays) for f in fields(value) if f.init
            }
            return {"record": type(value).__name__, "fields": state}
        case Mapping():
            return {"pairs": [encode(pair, arrays) for pair in value.items()]}
        case tuple() | list():
            return [encode(item, arrays) for item in value]
    raise SpecError(f"A {type(value).__name__} cannot be saved: a saved file holds only data.")


def decode(value: Any, arrays: Sequence[Array]) -> Any:
    """The inverse of `encode`. Only records can be built, so a file cannot name code to run."""
    match value:
        case {"array": position}:
            return arrays[position]
        case {"record": name, "fields": state}:
            return Record.types[name](**{key: decode(item, arrays) for key, item in state.items()})
        case {"pairs": pairs}:
            return dict(decode(pairs, arrays))
        case list():
            return tuple(decode(item, arrays) for item in value)
    return value
