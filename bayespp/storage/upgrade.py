"""The JSON of every earlier format, brought to today's before it is decoded."""

from typing import Any

from bayespp.storage.schema import LaterReleaseError

FORMAT = 1


def upgraded(specification: dict[str, Any]) -> dict[str, Any]:
    """The parts of a saved file, less its format number."""
    if (version := specification.pop("format")) > FORMAT:
        raise LaterReleaseError(f"is in a format ({version})")
    return specification
