"""The errors bayespp raises. Each message names the cause and a remedy."""

import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class BayesppError(ValueError):
    """Anything a user can put right. The command line shows these without a traceback."""


class DataError(BayesppError):
    """A table or a saved file cannot be used as it stands."""


class SpecError(BayesppError):
    """A formula, prior, loss, rule or option is wrong."""


class ConvergenceError(BayesppError):
    """The draws cannot be trusted, so they may not decide or be saved."""


class NoDrawsError(SpecError):
    """A rule asked for each draw's risks where only their means were computed."""


class BayesppWarning(UserWarning):
    """Something was done with the data that its owner should know about."""


def warn(message: str) -> None:
    """Issue a BayesppWarning that points at the user's own line."""
    package = os.path.dirname(__file__) + os.sep
    warnings.warn(message, BayesppWarning, stacklevel=2, skip_file_prefixes=(package,))


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote items for a message, cutting a long list short."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence offering the nearest choice, or all of them if none is near."""
    names = [str(choice) for choice in choices]
    nearest = get_close_matches(str(word), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {listing(names, 16)}."
