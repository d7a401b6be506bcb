"""Work that depends only on a fit, kept between calls so that one row is quick to decide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any


@dataclass(frozen=True)
class _Call:
    argument: Any
    result: Any

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process works it out for itself."""
        return type(None), ()


def remembered[S, A, R](method: Callable[[S, A], R]) -> Callable[[S, A], R]:
    """A method of an immutable object, which reuses its last result for the very same argument."""
    key = f"_last_{method.__name__}"

    @wraps(method)
    def recall(self: S, argument: A) -> R:
        last = vars(self).get(key)
        if last is None or last.argument is not argument:
            last = vars(self)[key] = _Call(argument, method(self, argument))
        return last.result

    return recall
