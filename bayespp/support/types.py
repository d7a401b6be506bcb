"""The two types that every layer uses."""

from typing import Any, ClassVar

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]


class Record:
    """A frozen dataclass, which can be saved once storage/schema.py gives it a tag."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def check_savable(self) -> None:
        """Refuse, with a remedy, if a field holds something that is not data."""
