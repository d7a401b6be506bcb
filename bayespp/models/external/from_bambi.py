"""A `Fit` from a Bambi model and its draws. Bambi itself turns new rows into parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import SpecError
from bayespp.inference import posterior_of
from bayespp.models.external.adopting import Adopted, adopt, holds_categories
from bayespp.models.external.source import Source
from bayespp.models.graphs.outcome import Outcome, has_classes
from bayespp.models.graphs.reading import LOCK, copied
from bayespp.support import Array
from bayespp.tables import Table

ROW = "__obs__"


@dataclass(eq=False, kw_only=True)
class BambiSource(Source):
    bambi: Any

    def values(self, draws: xr.Dataset, rows: pd.DataFrame) -> Mapping[str, Array]:
        idata = xr.DataTree.from_dict({"posterior": draws})
        with LOCK:  # Bambi changes a global setting while it predicts
            self.bambi.predict(idata, data=rows.reset_index(drop=True))
        return {name: idata["posterior"][name].to_numpy()[0] for name in self.outcome.sampled}

    def restated(self, draws: xr.Dataset) -> xr.Dataset:
        """Bambi samples the intercept of centred columns, and reports the plain one."""
        idata = xr.DataTree.from_dict({"posterior": draws})
        cleaned = self.bambi.backend._clean_results(idata, False, False)
        return super().restated(cleaned["posterior"].to_dataset())

    def log_prior(self, idata: xr.DataTree) -> xr.Dataset:
        return self.bambi.compute_log_prior(idata, inplace=False)["log_prior"].to_dataset()


def from_bambi(bambi: Any, idata: Any, seed: int) -> Adopted:
    if getattr(getattr(bambi, "backend", None), "model", None) is None:
        raise SpecError("Expected a bambi.Model that has been fitted or built, and then its draws.")
    posterior, model = posterior_of(idata), copied(bambi.backend.model)
    [rv], response = model.observed_RVs, bambi.response_term.term
    y = np.array(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"), float)
    if y.ndim != 1 or response.name not in bambi.data:
        raise SpecError(
            f"The response {response.name!r} is not a plain column. Make it one, or pass the "
            "draws of model.predict(kind='response') to NumericPredictive.from_draws."
        )
    variables = [
        str(name)
        for name, values in posterior.items()
        if ROW not in values.dims and name in model.named_vars
    ]
    by_row = {each.alias or name: each for name, each in bambi.conditional_parameters.items()}
    sampled = {name: model[name] for name in (*variables, *by_row)}
    if has_classes(rv):  # Bambi predicts the probabilities themselves, whatever its graph holds
        parent = next(name for name, each in by_row.items() if each.is_parent)
        sampled = {parent: rv.owner.op.dist_params(rv.owner)[0]}
    source = BambiSource(
        model=model, outcome=Outcome(model, rv, sampled, {}), variables=variables, bambi=bambi
    )

    used, coded = set(), set()
    for component in by_row.values():
        for matrix in filter(None, (component.design.common, component.design.group)):
            for term in matrix.terms.values():
                used |= term.var_names
                coded |= _coded_columns(term)
    names = [name for name in bambi.data.columns if name in used]
    table = Table(bambi.data.dropna(subset=[*names, response.name]).copy())
    columns = {name: holds_categories(table, name, coded) for name in names}
    formula = f"{bambi.formula.main} (Bambi)"
    return adopt(source, idata, table, columns, response.name, y, formula=formula, seed=seed)


def _coded_columns(term: Any) -> set[str]:
    """The columns that a term of formulae takes as labels."""
    if hasattr(term, "factor"):
        return term.factor.var_names | _coded_columns(term.expr)
    parts = getattr(term, "components", ())
    return {name for part in parts if part.kind == "categoric" for name in part.var_names}
