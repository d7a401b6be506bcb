"""The JSON of every earlier format, brought to today's before it is decoded.

A change to a record's fields raises FORMAT, and adds a step here.
"""

from collections.abc import Iterator
from typing import Any

from bayespp.storage.schema import LaterReleaseError

type Json = Any

FORMAT = 2


def upgraded(specification: Json) -> dict[str, Json]:
    """The parts of a saved file, less its format number."""
    if (version := specification.pop("format")) > FORMAT:
        raise LaterReleaseError(f"is in a format ({version})")
    for step in _STEPS[version - 1 :]:
        step(specification)
    return specification


def _to_format_2(parts: Json) -> None:
    renamed = {
        "blocks": "sets",
        "had_gaps": "had_missing",
        "is_gap": "is_missing",
        "stance": "lottery",
    }
    for tag, state in _records(parts):
        for old in renamed.keys() & state.keys():
            state[renamed[old]] = state.pop(old)
        if tag == "ClassStrategy":  # these were always null
            del state["rate_draws"], state["assigned"]
        if tag == "Block" and state["kind"] == "positive":
            state["kind"] = "parameter"
        if tag == "Regression":  # only the family's first parameter could have terms
            sets, noise = (each["fields"] for each in state["sets"]), state.pop("noise")
            names = (each["name"] for each in sets if each["kind"] == "parameter")
            state["submodels"] = {"pairs": [[next(names), noise]] if noise else []}
    model, recipe = parts["model"], parts["provenance"]["fields"]["recipe"]["fields"]
    if model["record"] == "Generative":
        recipe["kind"] = "generative"
    elif any(line.startswith("Automatic model") for line in model["fields"]["choices"]):
        recipe["kind"] = "automatic"
    if model["fields"]["family"] not in ("normal", "student"):
        _mark_exposures(model)


def _mark_exposures(model: Json) -> None:
    offsets = (s for tag, s in _records(model) if tag == "Term" and s["role"] == "offset")
    keys = {term["bases"][0]["fields"].get("key") for term in offsets}
    for tag, state in _records(model):
        if tag == "NumberColumn":
            state["is_exposure"] = state["log"] and f"log:{state['name']}" in keys


_STEPS = [_to_format_2]


def _records(value: Json) -> Iterator[tuple[str, Json]]:
    """The tag and fields of every record, from the inside out."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _records(item)
        if isinstance(value, dict) and "record" in value:
            yield value["record"], value["fields"]
