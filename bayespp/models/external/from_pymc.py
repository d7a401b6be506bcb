"""A `Fit` from a PyMC model and its draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayespp.errors import DataError, SpecError, listing, suggestion
from bayespp.inference import posterior_of
from bayespp.models.external.adopting import Adopted, adopt, holds_categories
from bayespp.models.external.containers import Container, Filling, recovered_table
from bayespp.models.external.source import Source
from bayespp.models.graphs.outcome import Outcome
from bayespp.models.graphs.reading import copied, depends_on, is_index
from bayespp.support import Array
from bayespp.tables import Label, Table


@dataclass(eq=False, kw_only=True)
class PymcSource(Source):
    containers: Mapping[str, Container]

    def values(self, draws: xr.Dataset, rows: pd.DataFrame) -> Mapping[str, Array]:
        filled = {name: each.fill(rows.copy(deep=False)) for name, each in self.containers.items()}
        return filled | {name: draws.variables[name].data[0] for name in self.outcome.sampled}


def from_pymc(
    model: Any,
    idata: Any,
    inputs: Mapping[str, Filling] | None,
    data: Any,
    observed: str | None,
    target: str | None,
    classes: Sequence[Label] | None,
    seed: int,
) -> Adopted:
    if not isinstance(model, pm.Model):
        raise SpecError(f"Expected a pm.Model and then its draws, not a {type(model).__name__}.")
    posterior, model = posterior_of(idata), _as_sampled(model, idata)
    rv = _observed_variable(model, observed)
    holder = model.rvs_to_values[rv]
    y = np.array(holder.eval(mode="FAST_COMPILE"), float)
    if y.ndim != 1 or rv.owner.op.ndim_supp:
        raise SpecError(f"{rv.name!r} must hold one value for each row, but has shape {y.shape}.")

    held = {each.name: each.get_value() for each in model.data_vars if hasattr(each, "get_value")}
    fillings = _fillings(model, rv, held, len(y), inputs or {})
    table = recovered_table(fillings, held, len(y)) if data is None else Table.of(data)
    if len(table) != len(y):
        raise DataError(
            f"data has {len(table):,} rows, but {rv.name!r} observed {len(y):,}. "
            "Pass the rows that the model was fitted to, in order."
        )
    by_row = {name: model[name] for name in fillings}
    containers = {
        name: Container.learn(name, filling, held[name], table, is_index(model[name], rv))
        for name, filling in fillings.items()
    }
    sampled = {
        each.name: each
        for each in (*model.free_RVs, *model.deterministics)
        if each.name in posterior and not depends_on(each, by_row.values(), model.free_RVs)
    }
    source = PymcSource(
        model=model,
        outcome=Outcome(model, rv, sampled, by_row),
        variables=list(sampled),
        containers=containers,
    )
    coded = {name for each in containers.values() if each.is_coded for name in each.columns}
    columns = {
        name: holds_categories(table, name, coded)
        for each in containers.values()
        for name in each.columns
    }
    names = [each.name for each in model.data_vars if depends_on(holder, [each])] + [rv.name]
    target = target or next(filter(table.has, names), names[0])
    remarks = [
        f"The potential {each.name!r} reads the training rows; leaving one out does not change it."
        for each in model.potentials
        if depends_on(each, [holder, *by_row.values()])
    ]
    formula = f"{target} ~ {' + '.join(columns) or 1} (PyMC)"
    return adopt(
        source, idata, table, columns, target, y,
        formula=formula, classes=classes, remarks=remarks, seed=seed,
    )  # fmt: skip


def _as_sampled(model: Any, idata: Any) -> Any:
    """A copy that holds the training rows, even if `pm.set_data` has since put in others."""
    copy, groups = copied(model), getattr(idata, "children", {})
    recorded = dict(groups["constant_data"].data_vars) if "constant_data" in groups else {}
    for rv in copy.observed_RVs:
        if "observed_data" in groups and rv.name in groups["observed_data"]:
            for each in copy.data_vars:
                if depends_on(copy.rvs_to_values[rv], [each]):
                    recorded.setdefault(each.name, groups["observed_data"][rv.name])
    for each in copy.data_vars:
        if each.name in recorded and each.ndim and hasattr(each, "set_value"):
            values, dims = recorded[each.name], copy.named_vars_to_dims.get(each.name, ())
            if not np.array_equal(values, each.get_value()):
                coords = {dim: values[dim].to_numpy() for dim in dims if copy.coords.get(dim)}
                copy.set_data(each.name, values.to_numpy().astype(each.dtype), coords)
    return copy


def _observed_variable(model: Any, name: str | None) -> Any:
    names = [rv.name for rv in model.observed_RVs]
    if not names:
        raise SpecError(
            "The model observes nothing, so it predicts no outcome. To decide on its parameters, "
            "use decide_on_parameters."
        )
    if name is None and len(names) > 1:
        raise SpecError(f"The model observes {listing(names)}. Choose one with observed=.")
    if name is not None and name not in names:
        raise SpecError(f"The model observes nothing called {name!r}. {suggestion(name, names)}")
    return model[name or names[0]]


def _fillings(
    model: Any, rv: Any, held: Mapping[str, Array], rows: int, given: Mapping[str, Filling]
) -> dict[str, Filling]:
    """By default, a container with a value for each row is filled from the column of its name."""
    for name in given:
        if name not in held:
            advice = suggestion(name, held) if held else "Wrap each predictor in pm.Data."
            raise SpecError(f"The model has no pm.Data called {name!r}. {advice}")
    fillings = dict(given)
    for name, values in held.items():
        container = model[name]
        if (
            name not in given
            and values.shape[:1] == (rows,)
            and depends_on(rv, [container], model.free_RVs)
            and not depends_on(model.rvs_to_values[rv], [container])
        ):
            dims = model.named_vars_to_dims.get(name, ())
            labels = model.coords.get(dims[1]) if len(dims) == 2 else None
            fillings[name] = [str(label) for label in labels] if labels else name
    return fillings
