"""For every family: what should change no action, changes none."""

import numpy as np
import pandas as pd
import pytest
from simulated import ALL_FAMILIES, NUMERIC_FAMILIES, arguments, fitted, table

import bayespp as bp
from bayespp.models.families import FAMILIES


def random_costs(classes):
    rng = np.random.default_rng(0)
    costs = {f"say {a}": {c: (a != c) * rng.uniform(1, 3) for c in classes} for a in classes}
    return costs | {"refer": dict.fromkeys(classes, 0.7)}


def policy_for(fit):
    loss = bp.CostMatrix(random_costs(fit.classes)) if fit.classes else bp.Linear(3, 1)
    return bp.Policy(fit, loss)


def new_rows(family):
    rows = table(family, 24, seed=1).drop(columns="y")
    rows.loc[3, "x"], rows.loc[5, "colour"] = np.nan, "mauve"
    return rows


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_splitting_reordering_and_reloading_change_nothing(family, tmp_path):
    policy, rows = policy_for(fitted(family)), new_rows(family)
    whole = policy.decide(rows)
    policy.save(tmp_path / "policy.nc")
    loaded = bp.Policy.load(tmp_path / "policy.nc")
    shuffled = rows.sample(frac=1, random_state=0).iloc[:, ::-1]
    pieces = [loaded.decide(shuffled[a:b]) for a, b in ((0, 0), (0, 1), (1, 8), (8, 24))]
    pd.testing.assert_frame_equal(
        pd.concat(pieces).sort_index(), whole, rtol=1e-9, atol=1e-12, check_index_type=False
    )


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_names_orders_and_units_matter_only_within_monte_carlo_error(family):
    def disguised(rows):
        colour = rows.colour.replace({"blue": "z-blue", "red": "a-red"})  # another reference level
        columns = {"hue": colour, "b": 7 - rows.z / 1e6, "a": rows.x * 1e5}
        return pd.DataFrame(columns).join(rows.filter(["trials"]))

    fit, data, rows = fitted(family), table(family), new_rows(family).drop(index=[3, 5])
    original = policy_for(fit).decide(rows)
    if family in NUMERIC_FAMILIES:
        unit = 1 if FAMILIES[family].support.discrete or family == "beta" else 1000
        target, loss = data.y * unit, bp.Linear(3e-7, 1e-7)
    else:
        names = dict(zip(fit.classes, [9, 8, 7, 6], strict=False))  # in the opposite order
        costs = reversed(random_costs(fit.classes).items())
        loss = bp.CostMatrix(
            {a.upper(): {names[c]: 1e6 * x for c, x in row.items()} for a, row in costs}
        )
        target = data.y.map(names)
    refit = bp.fit("t ~ .", disguised(data).assign(t=target)[::-1], seed=1, **arguments(family))
    changed = bp.Policy(refit, loss).decide(disguised(rows))

    if family in NUMERIC_FAMILIES:
        error = np.hypot(changed.action_mcse / unit, original.action_mcse)
        assert (
            abs(changed.action / unit - original.action)
            <= 4.5 * error + (error > 1e-3) * FAMILIES[family].support.discrete
        ).all()
    else:
        error = np.hypot(changed.margin_mcse / 1e6, original.margin_mcse) + 1e-9
        assert (abs(changed.margin / 1e6 - original.margin) < 4.5 * error).all()
        assert (changed.action.str.lower() == original.action)[original.margin > 4.5 * error].all()


def test_interactions_do_not_depend_on_the_reference_level_or_origin():
    data, rows = table("normal", 40), table("normal", 20, seed=1)

    def moved(frame):
        return frame.assign(colour=frame.colour.replace("blue", "z-blue"), x=frame.x + 2000)

    first, second = (
        bp.Policy(bp.fit("y ~ colour * poly(x, 2)", change(data), seed=0), bp.Squared()).decide(
            change(rows)
        )
        for change in (lambda frame: frame, moved)
    )
    assert (
        abs(first.action - second.action) < 4.5 * np.hypot(first.action_mcse, second.action_mcse)
    ).all()


def test_polars_and_arrow_tables_fit_like_pandas():
    import polars
    import pyarrow

    data = table("logistic")
    for other in (polars.from_pandas(data), pyarrow.table(data)):
        assert bp.fit("y ~ x + z + colour", other, seed=0).posterior.identical(
            fitted("logistic").posterior
        )
