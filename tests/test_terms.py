"""Arithmetic, nested groups and seasons, each against columns that were worked out beforehand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayespp as bp
from bayespp.cli import main
from bayespp.errors import BayesppWarning, DataError, SpecError
from bayespp.fitting.validation.recognition import recognise
from bayespp.models.design import Inputs, Target
from bayespp.models.recipe import Recipe
from bayespp.models.regression.specify import specify
from bayespp.models.rows import LabelledRows
from bayespp.plots.slices import Slice
from bayespp.tables import Table

EVERYTHING = "y ~ log(x + 1) + I(x^2 / z) + season(date, week) + (1 | school:room)"
QUICK = {"draws": 500, "seed": 0}


def pupils(rows=480):
    rng = np.random.default_rng(0)
    school, room = rng.integers(6, size=rows), rng.integers(1, 5, size=rows)
    x, z = rng.exponential(2, rows).round(), rng.uniform(1, 3, rows)
    date = pd.date_range("2023-01-01", periods=rows)
    y = 2 * np.log1p(x) + (date.day_of_week >= 5) + rng.normal(size=(6, 5))[school, room] + school
    columns = {"x": x, "z": z, "date": date, "school": [f"Elm{n}" for n in school], "room": room}
    return pd.DataFrame({**columns, "y": y + rng.normal(size=rows)})


@cache
def everything():
    return bp.fit(EVERYTHING, pupils(), **QUICK)


def problem(formula, data, family="normal"):
    rows = LabelledRows.read(Table.of(data), Target("y"))
    return specify(Recipe(formula, family), rows, family)


def notes(model, rows):
    return [note.text for note in Inputs.read(model.columns, Table.of(rows)).notes]


@pytest.mark.parametrize(
    ("typed", "plain", "compute"),
    [
        ("I(-x^2^0.5 / 2)", "w", lambda x, z: -(x ** (2**0.5)) / 2),
        ("I(x > 2):school", "w:school", lambda x, z: 1.0 * (x > 2)),
        ("s(log(x + 1))", "s(w)", lambda x, z: np.log1p(x)),
        ("poly(sqrt(x), 2)", "poly(w, 2)", lambda x, z: np.sqrt(x)),
        ("log10(Sepal.Length + `my z`)", "w", lambda x, z: np.log10(x + z)),
        ("offset(log2(z) - pmin(x, 1))", "offset(w)", lambda x, z: np.log2(z) - np.minimum(x, 1)),
        ("(exp(-x) | school)", "(w | school)", lambda x, z: np.exp(-x)),
    ],
)
def test_arithmetic_is_a_column_worked_out_beforehand(typed, plain, compute):
    data = pupils()
    data = data.assign(w=compute(data.x, data.z), **{"Sepal.Length": data.x, "my z": data.z})
    found, wanted = (problem(f"y ~ {term}", data) for term in (typed, plain))
    np.testing.assert_allclose(found.matrices[-1], wanted.matrices[-1], atol=1e-9)
    for own, other in zip(found.model.design.groups, wanted.model.design.groups, strict=True):
        np.testing.assert_allclose(own.multiplier(found.values), other.multiplier(wanted.values))


def test_a_missing_input_has_one_weight_and_an_unknown_one_is_averaged_over():
    data = pupils()
    gappy = problem("y ~ x + I(x^2) + I(x^0)", data.assign(x=data.x.mask(data.index < 20)))
    assert gappy.model.design.names == ["x", "I(x^2)", "I(x^0)", "x[(missing)]"]
    assert np.isnan(gappy.values["computed number:I(x^0)"]).sum() == 20

    model = problem("y ~ I(x * z)", data).model
    inputs = Inputs.read(model.columns, Table.of({"x": [np.nan], "z": [3.0]}))
    assert [note.text for note in inputs.notes] == ["x is missing, as it never was in training"]
    tried = inputs.variants(np.array([0]))["computed number:I(x * z)"]
    assert tried.mean() == pytest.approx(3 * data.x.mean())


def test_a_new_row_that_cannot_be_computed_is_scored_with_a_note():
    rows = pupils()[:2].assign(x=[-1.0, 1], z=[2, 0])
    with pytest.warns(BayesppWarning, match="Scored as unknown"):
        decided = bp.Policy(everything(), bp.Squared()).decide(rows)
    assert decided.notes[0] == "x + 1 is not positive, so has no log"
    assert "I(x^2 / z) is not a finite number" in decided.notes[1]
    assert np.isfinite(decided.action).all()


def test_zero_days_are_an_exposure_of_zero():
    data = pupils().assign(days=lambda d: 100 * d.x, years=lambda d: 100 * d.x / 365)
    data["y"] = np.random.default_rng(1).poisson(data.years * data.z)
    found, wanted = (
        bp.fit(f"y ~ z + offset(log({term}))", data, family="poisson", **QUICK).predict(data).mean()
        for term in ("days / 365", "years")
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-6)
    assert ((found == 0) == (data.days == 0)).all()


def test_a_generative_model_takes_no_arithmetic():
    with pytest.raises(SpecError, match=r"not 'log\(x \+ 1\)'"):
        bp.fit("school ~ log(x + 1)", pupils(), family="qda")


def test_nested_groups_are_groups_of_a_joined_column():
    data = pupils().assign(both=lambda d: d.school + ":" + d.room.astype(str))
    nested = bp.fit("y ~ (1 | school/room)", data, **QUICK)
    joined = bp.fit("y ~ (1 | school) + (1 | both)", data, **QUICK)
    np.testing.assert_allclose(nested.predict(data).mean(), joined.predict(data).mean())
    own, other = nested.summary(), joined.summary()
    assert own.loc["1|school:room[Elm2:3]"].equals(other.loc["1|both[Elm2:3]"])


def test_labels_with_colons_stay_apart():
    data = pd.DataFrame({"a": ["p:q", "p"] * 5, "b": ["r", "q:r"] * 5, "y": range(10)})
    [group] = problem("y ~ (1 | a:b)", data).model.design.groups
    assert group.levels == ("p:'q:r'", "'p:q':r")


def test_a_new_room_in_a_known_school_is_a_fresh_draw_about_that_school():
    data = pupils().query("not (school == 'Elm5' and room == 1)")
    fit = bp.fit("y ~ (1 | school/room)", data, **QUICK)
    rows = pd.DataFrame({"school": ["Elm5", "Elm5", "Elm5", "Elm0"], "room": [1, 1, 9, 9]})
    assert notes(fit.model, rows[:2]) == ["school:room is a new group"]
    assert notes(fit.model, rows[2:]) == ["room is a new group"]
    means = fit.predict(rows).to_xarray()["mean"].to_numpy().reshape(-1, 4).T
    draws = fit.model.parameters(fit.posterior)

    def of(name):
        return draws.sel(parameter=name).to_numpy().ravel()

    schools = np.array([of(f"1|school[{school}]") for school in rows.school])
    fresh = (means - of("Intercept") - schools) / of("sd(1|school:room)")
    np.testing.assert_array_equal(fresh[0], fresh[1])
    np.testing.assert_allclose(fresh.mean(axis=1), 0, atol=0.1)
    np.testing.assert_allclose(np.cov(fresh[1:]), np.eye(3), atol=0.12)


def december(dates):
    return 3.0 * (dates.month == 12)


def wave(dates):
    return np.sin(2 * np.pi * dates.day_of_year.to_numpy() / 365.25)


@pytest.mark.parametrize(
    ("period", "frequency", "zone", "truth"),
    [
        ("year", "4D", None, wave),
        ("year", "MS", None, december),
        ("year", "ME", None, december),
        ("week", "D", None, lambda dates: 3.0 * (dates.day_of_week >= 5)),
        ("day", "7h", "America/New_York", lambda dates: 3.0 * (dates.hour >= 17)),
    ],
)
def test_a_cycle_is_recovered_and_goes_on_beside_a_trend(period, frequency, zone, truth):
    dates = pd.date_range("1990-01-01", periods=800, freq=frequency, tz=zone)
    mean = truth(dates) + np.arange(800) / 400
    data = pd.DataFrame({"date": dates, "y": np.random.default_rng(0).normal(mean, 0.2)})
    fit = bp.fit(f"y ~ date + season(date, {period})", data[:600], **QUICK)
    np.testing.assert_allclose(fit.predict(data[600:]).mean(), mean[600:], atol=0.15)


def phases(formula, training, new):
    model = problem(formula, pd.DataFrame({"t": training, "y": range(len(training))})).model
    return model.columns[-1].read(Table.of({"t": new})).values


def test_a_date_keeps_its_place_in_the_cycle():
    days = pd.date_range("2021-01-01", periods=400)
    assert np.ptp(phases("y ~ season(t, year)", days, ["2023-12-25", "2024-12-25"])) == 0
    assert np.ptp(phases("y ~ season(t, week)", days, ["2023-07-01", "2023-07-08 18:00"])) == 0
    months = pd.date_range("2021-01-01", periods=40, freq="MS")
    assert np.ptp(phases("y ~ season(t, year)", months, ["2023-12-01", "2024-12-31"])) == 0
    np.testing.assert_allclose(phases("y ~ season(t, 24)", range(24), [6, 30, -18]), 0.25)


def test_a_day_follows_the_clocks_of_the_training_zone():
    hours = pd.date_range("2024-01-01", periods=100, freq="h", tz="Europe/Berlin")
    written = ["2024-01-09 06:00", "2024-07-09T04:00:00Z", "2024-07-09 00:00-04:00"]
    typed = pd.to_datetime(["2024-01-09 05:00", "2024-07-09 04:00"], utc=True)
    for cells in (written[:1], written[1:], typed, pd.to_datetime(written[:1])):
        np.testing.assert_allclose(phases("y ~ season(t, day)", hours, cells), 0.25)


def test_a_season_alone_has_no_trend_and_no_end():
    data, later = pupils()[["date", "y"]], {"date": ["2040-01-01"]}
    alone = problem("y ~ season(date, week)", data).model
    assert [term.role for term in alone.design.terms] == ["smooth"]
    assert notes(alone, later) == []
    for formula in ("y ~ . + season(date, week)", "y ~ season(date, week) + date"):
        assert "date is after the last date in training" in notes(
            problem(formula, data).model, later
        )
    assert notes(problem("y ~ season(date, year)", data[:90]).model, {"date": ["2023-10-01"]})
    with pytest.raises(DataError, match=r"needs times of day.*season\(date, week\)"):
        problem("y ~ season(date, day)", data)


def test_missing_dates_get_a_weight_of_their_own():
    data = pupils()
    found = problem("y ~ season(date, week)", data.assign(date=data.date.mask(data.index < 9)))
    assert found.model.design.names[-1] == "date[(missing)]"
    assert np.isfinite(found.matrices[-1]).all()


def test_a_row_gets_one_answer_alone_in_a_batch_and_after_reloading(tmp_path):
    policy, rows = bp.Policy(everything(), bp.Linear(3, 1)), pupils()[:4].assign(room=[1, 7, 8, 7])
    policy.save(tmp_path / "policy.nc")
    loaded, together = bp.Policy.load(tmp_path / "policy.nc"), policy.decide(rows)
    alone = pd.concat(loaded.decide(rows[at : at + 1]) for at in range(4))
    pd.testing.assert_frame_equal(alone, together)
    rows = loaded.fit.labelled_rows(pupils().sample(frac=1, random_state=0))
    assert recognise(loaded.fit, rows, None, None).training is rows
    few = rows.take(np.arange(100))
    with pytest.warns(BayesppWarning, match="were trained on"):
        recognise(loaded.fit, few, "z", None)


def test_a_reason_moves_every_term_of_its_column():
    policy, row = bp.Policy(everything(), bp.Squared()), pupils()[:1].assign(x=12)
    reasons = policy.explain(row, reasons=5).iloc[0]
    assert set(reasons.filter(like="column_").dropna()) <= set(row.columns)
    assert reasons.reason_1 == "x is 12 (typical: 1)"
    change = policy.decide(row).action[0] - policy.decide(row.assign(x=1)).action[0]
    assert reasons.push_1 == pytest.approx(change, rel=0.03)


def test_plots_sweep_the_tables_own_columns_and_one_cycle():
    others = Slice.of(everything())
    assert set(others.influence(everything()).index) == {"x", "z", "date"}
    assert np.ptp(others.sweep("date", 100).places) == 7


def test_the_problem_file_runs_and_its_report_names_no_group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pupils().to_csv("train.csv", index=False)
    pupils()[:5].drop(columns="y").to_csv("new.csv", index=False)
    (tmp_path / "problem.toml").write_text(
        f'[data]\ntrain = "train.csv"\nnew = "new.csv"\n[model]\nformula = "{EVERYTHING}"\n'
        'draws = 500\nseed = 0\ntime = false\n[loss]\ntype = "squared"\n'
    )
    assert main(["run", "problem.toml", "--out", "out"]) == 0
    assert main(["decide", "out/policy.nc", "new.csv", "--out", "again.csv"]) == 0
    wanted = everything().predict(pupils()[:5]).mean()
    np.testing.assert_allclose(pd.read_csv("again.csv").action, wanted, atol=0.05)
    assert "Elm" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
