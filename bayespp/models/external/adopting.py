"""From a user's model, draws and training table to the parts of a `Fit`, checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import DataError, SpecError, listing
from bayespp.inference import Run, diagnose, diverging_in, posterior_of, sampler_of
from bayespp.models.base import Trained
from bayespp.models.design import CategoryColumn, Column, NumberColumn, Target
from bayespp.models.external.model import PROBE_ROWS, External, one_chain
from bayespp.models.external.source import Source
from bayespp.models.graphs.outcome import has_classes
from bayespp.models.graphs.reading import copied, kind_of
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows
from bayespp.support import Array
from bayespp.tables import Label, Table

type Adopted = tuple[Trained, Recipe, LabelledRows]  # the arguments of `Fit.of`


def adopt(
    source: Source,
    idata: Any,
    table: Table,
    columns: Mapping[str, bool],
    target: str,
    y: Array,
    *,
    formula: str,
    classes: Sequence[Label] | None = None,
    remarks: Sequence[str] = (),
    seed: int = 0,
) -> Adopted:
    """`columns` says of each one whether it holds categories; `y` is what the model observed."""
    posterior = posterior_of(idata)[list(source.variables)].copy(deep=True)
    rv, counts = source.outcome.rv, np.ones(len(table))
    learned: list[Column] = [
        (CategoryColumn if is_category else NumberColumn).learn(name, table, counts)
        for name, is_category in columns.items()
    ]
    probe = _probe(source, one_chain(posterior), table.frame)
    if has_classes(rv):
        classes = _classes(table, target, y, probe.shape[1] if probe.ndim == 3 else 2, classes)
    elif classes is not None:
        raise SpecError(
            f"classes is for a Bernoulli or Categorical variable, but {rv.name!r} is {kind_of(rv)}."
        )
    if not table.has(target):
        cells = y if classes is None else pd.Series(classes).array.take(y.astype(int))
        table = Table(table.frame.assign(**{target: cells}))
    rows = LabelledRows.read(table, Target(table.find(target), classes and tuple(classes)))  # type: ignore[arg-type]
    if len(rows) != len(y) or not np.allclose(rows.response.value, y, rtol=1e-5, atol=0):
        raise DataError(
            f"Column {target!r} is not what {rv.name!r} observed. Pass the rows that the model "
            "was fitted to, in order, with the target in the model's own units and its classes "
            "in the order of their codes."
        )
    model = External(
        family=kind_of(rv),
        target=rows.target,
        columns=tuple(learned),
        remarks=tuple(remarks),
        source=source,
        training=rows,
    )
    diverging, sampler = diverging_in(idata), sampler_of(idata)
    # `Fit.idata` always has sampler statistics, so the draws themselves must say what made them.
    posterior.attrs["inference_library"] = sampler
    diagnostics = diagnose(model.parameters(posterior), sampler, diverging)
    recipe = replace(
        Recipe.of(formula, chains=posterior.sizes["chain"], seed=seed), kind="external"
    )
    run = Run(sampler, posterior, diverging)
    return Trained(model, run, diagnostics, lambda: copied(source.model)), recipe, rows


def holds_categories(table: Table, name: str, coded: Collection[str]) -> bool:
    return name in coded or table.kind(name) == "category"


def _probe(source: Source, draws: xr.Dataset, frame: pd.DataFrame) -> Array:
    """The first parameter, having checked that a row gets the same ones in any company."""
    draws, half = draws.isel(draw=slice(2)), min(len(frame) // 2, PROBE_ROWS)
    problem = SpecError(
        f"The distribution of {source.outcome.rv.name!r} for one row depends on the other rows, "
        "or on how many there are, so new rows cannot be decided. Put everything that varies by "
        "row in pm.Data, and compute means, scales and codes from the training rows alone, as "
        "constants. For a model with a latent variable per row, use from_draws on a predictive."
    )
    whole = source.parameters(draws, frame)
    for rows in (slice(-half, None), slice(half, half + 1)):
        try:
            part = source.parameters(draws, frame.iloc[rows])
        except (ValueError, AssertionError, IndexError, TypeError) as error:
            raise problem from error
        for alone, together in zip(part[:-1], whole, strict=False):
            together = together if len(together) == 1 else together[rows]
            if alone.shape != together.shape or not np.allclose(alone, together, 1e-5, 1e-10, True):
                raise problem
    return whole[0]


def _classes(
    table: Table, target: str, y: Array, count: int, given: Sequence[Label] | None
) -> list[Label]:
    """Labels in the order of the model's codes: as given, as in the table, or the codes."""
    if given is None and table.has(target):
        levels = table.levels(target)
        labels = dict(zip(y.astype(int).tolist(), table.codes(target, levels), strict=True))
        given = [levels[labels[code]] if code in labels else code for code in range(count)]
    classes = pd.Index(range(count) if given is None else given).tolist()
    if len(classes) != count or len(set(classes)) != count:
        raise SpecError(
            f"The model has {count} classes, which {listing(classes)} do not name. "
            "Pass classes=, with one label for each code from 0 up."
        )
    return classes
