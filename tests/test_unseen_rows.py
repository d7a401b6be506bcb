"""No row is scored by a fit that has seen it, its near-copies or its future."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import LOAN_COSTS, loan_fit, loans

import bayespp as bp
from bayespp.errors import BayesppWarning, DataError, SpecError
from bayespp.fitting.validation.overlap import NO_TWIN, twins
from bayespp.models.dependence.near_copies import near_copies
from bayespp.support import Sketch

LOSS, QUICK = bp.CostMatrix(LOAN_COSTS), {"draws": 250, "chains": 2, "seed": 0}
VAGUE = {"weights": bp.Prior("Normal", mu=0, sigma=5)}


def noise(rows, seed=0, columns=21):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns)))
    return table.add_prefix("x").rename(columns={"x0": "y"})


@pytest.fixture(scope="module")
def overfitted():
    policy = bp.Policy(bp.fit("y ~ .", noise(120), priors=VAGUE, seed=0), bp.Squared())
    return policy, policy.evaluate().losses


CHANGES = {
    "less a row": lambda rows: rows[1:],
    "a part": lambda rows: rows[40:50],
    "one row": lambda rows: rows[7:8],
    "rounded": lambda rows: rows.round(2),
    "three digits": lambda rows: rows.map(lambda x: float(f"{x:.3g}")),
    "shuffled, with more": lambda rows: pd.concat(
        [rows, noise(200, 1).set_axis(range(200, 400))]
    ).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_trained_row_is_left_out_and_each_new_one_is_not(overfitted, change):
    (policy, left_out), rows = overfitted, CHANGES[change](noise(120))
    plain = (policy.decide(rows).action - rows.y) ** 2
    wanted, found = left_out.reindex(rows.index).fillna(plain), policy.evaluate(rows)
    np.testing.assert_allclose(found.losses**0.5, wanted**0.5, atol=0.06)
    assert "not new to the fit" in repr(found)


def test_a_loaded_policy_notices_a_large_overlap(overfitted, tmp_path):
    policy, left_out = overfitted
    policy.save(tmp_path / "policy.nc")
    loaded = bp.Policy.load(tmp_path / "policy.nc")
    for rows in (noise(120)[1:], noise(120).round(3)):
        assert loaded.evaluate(rows).cost == pytest.approx(left_out.mean(), rel=0.03)
    with pytest.warns(BayesppWarning, match="were trained on"):
        assert loaded.evaluate(noise(120)[:70]).cost > 0.95 * left_out[:70].mean()
    with warnings.catch_warnings(action="error"):
        assert loaded.evaluate(noise(120, seed=1)).method == "holding out"


def test_a_sketch_cannot_tell_whether_one_row_was_in_it():
    members, strangers = (noise(1000, seed).to_numpy() for seed in (0, 1))
    sketch = Sketch.of(members)
    scores = [[sketch._shared(row[None])[0] for row in rows] for rows in (members, strangers)]
    assert stats.mannwhitneyu(*scores).statistic / 1e6 < 0.72  # the best guess's AUC
    assert sketch.overlap(members[:200]) > 0.7
    assert sketch.overlap(strangers) == 0


def coarse(rng, rows, levels, columns):
    values = rng.normal(size=(rows, columns)) * levels / 4
    return np.column_stack([rng.random(rows) < 0.3, values.round() / 10])


@pytest.mark.parametrize(("levels", "columns"), [(2, 1), (6, 2), (40, 1), (40, 2), (4000, 1)])
def test_coincidences_are_not_taken_for_training_rows_but_the_table_is(levels, columns):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        training, fresh = (
            coarse(rng, rows, levels, columns) for rows in (800, 30 * 3 ** (seed % 5))
        )
        ones = np.ones(len(training))
        assert (twins(training, ones, fresh, np.ones(len(fresh))) == NO_TWIN).all()
    np.testing.assert_array_equal(
        training[twins(training, ones, training[1:], ones[1:])], training[1:]
    )


def test_a_limit_holds_when_tuned_on_the_training_table_less_a_row():
    def rows(count, seed):
        return noise(count, seed, 41).assign(y=lambda d: np.where(d.y > 0, "bad", "good"))

    fit, rule = (
        bp.fit("y ~ .", rows(200, 0), priors=VAGUE, seed=0),
        bp.NeymanPearson("approve", "bad", 0.1),
    )
    loss = bp.CostMatrix({"approve": {"good": 0, "bad": 1}, "decline": {"good": 1, "bad": 0}})
    policy = bp.Policy(fit, loss, rule, tune_on=rows(200, 0)[1:])
    assert (policy.decide(rows(3000, 1)).action == "approve").mean() < 0.12


def test_the_tuning_rows_less_one_are_still_cross_fitted():
    rows = loans(300, seed=1)
    policy = bp.Policy(loan_fit(), LOSS, bp.NeymanPearson("approve", "bad", 0.05), tune_on=rows)
    assert list(policy.evaluate(rows[1:]).actions) != list(policy.decide(rows[1:]).action)


def people(count=40, visits=5, seed=0, jitter=0.0):
    """Each has twelve traits, and an outcome that they do not explain."""
    rng = np.random.default_rng(seed)
    rows = noise(count, seed, 13).loc[np.arange(count).repeat(visits)].reset_index(names="person")
    rows.iloc[:, 2:] += jitter * rng.normal(size=(len(rows), 12))
    return rows.assign(y=rows.y + 0.3 * rng.normal(size=len(rows)))


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_repeated_people_are_found_and_left_out_together(jitter):
    rows = people(jitter=jitter)
    policy = bp.Policy(bp.fit("y ~ . - person", rows, priors=VAGUE, **QUICK), bp.Squared())
    found = policy.evaluate()
    assert "40 clusters of near-copies" in repr(found)
    assert pd.Series(found.groups).groupby(rows.person).nunique().max() == 1
    assert found.cost > 1.3 * policy.evaluate(groups=False).cost


def test_weights_on_continuous_rows_are_not_separate_cases():
    rows = noise(60, columns=9).assign(n=5)
    weighted = bp.Policy(
        bp.fit("y ~ .", rows, case_weights="n", priors=VAGUE, seed=0), bp.Squared()
    )
    plain = bp.Policy(bp.fit("y ~ . - n", rows, priors=VAGUE, seed=0), bp.Squared()).evaluate()
    found = weighted.evaluate()
    assert (found.cost, found.se) == pytest.approx((plain.cost, plain.se), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_rows_alike_by_chance_or_design_are_no_clusters(seed):
    rng = np.random.default_rng(seed)
    height, weight = rng.normal([170, 75], [9, 12], (3000, 2)).round().T
    blobs = rng.normal(0, 8, (4, 3))[rng.integers(4, size=3000)] + rng.normal(size=(3000, 3))
    tables = [
        np.c_[height, weight, weight / height**2],
        np.c_[np.arange(3000) % 20, np.arange(3000) // 20 % 15],
        np.c_[rng.lognormal(size=3000) * (rng.random(3000) < 0.3), rng.poisson(4, 3000)],
        blobs,
        rng.normal(size=(40, 1)),
    ]
    for numbers in tables:
        y = stats.zscore(numbers).sum(axis=1) + 0.5 * rng.normal(size=len(numbers))
        assert near_copies(numbers.astype(float), y[:, None], np.ones(len(y))) is None


def test_groups_named_in_the_fit_are_no_feature_and_hold_for_other_rows(tmp_path):
    rows = people(12, 20)
    policy = bp.Policy(
        bp.fit("y ~ .", rows[::2].iloc[:, :4], groups="person", priors=VAGUE, **QUICK), bp.Squared()
    )
    assert "person" not in {column.name for column in policy.fit.model.columns}
    own = policy.evaluate()
    assert own.method.startswith("leaving out whole groups")
    assert policy.evaluate(rows[1::2]).cost == pytest.approx(own.cost, rel=0.25)  # the same people
    assert policy.evaluate(people(seed=1).assign(person=lambda d: d.person + 99)).is_held_out
    policy.save(tmp_path / "policy.nc")
    assert bp.Policy.load(tmp_path / "policy.nc").evaluate(rows[::2]).cost == pytest.approx(
        own.cost
    )


def test_a_limit_counts_groups_and_holds_back_whole_ones():
    rows = loans(600).loc[np.arange(600).repeat(3)].reset_index(names="person")
    fit = bp.fit("status ~ income", rows, groups="person", **QUICK)
    policy = bp.Policy(fit, LOSS, bp.NeymanPearson("approve", "bad", 0.1))
    assert policy.findings["held_out_rows"] == pytest.approx(
        (loans().status == "bad").sum() / 3, abs=1
    )
    with pytest.raises(DataError, match="one group count as one"):
        bp.Policy(fit, LOSS, bp.NeymanPearson("approve", "bad", 0.02))


def walk():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=100, freq="W").repeat(2)
    return pd.DataFrame(
        {"date": dates, "y": rng.normal(size=100).cumsum().repeat(2) + rng.normal(size=200)}
    )


def test_later_rows_are_predicted_from_earlier_ones_only():
    rows = walk().sample(frac=1, random_state=0)
    found = bp.Policy(bp.fit("y ~ 1", rows, time="date", seed=0), bp.Squared()).evaluate()
    assert sorted(found.actions.index) == list(range(80, 200))
    past = [walk().y[: row // 20 * 20].mean() for row in found.actions.index]
    np.testing.assert_allclose(found.actions, past, atol=0.06)
    assert found.se > found.losses.groupby(found.losses.index // 20).mean().sem()


def test_a_date_in_the_model_is_taken_for_time_unless_turned_off():
    smooth, flat = (
        bp.Policy(bp.fit(f, walk(), **QUICK), bp.Squared()) for f in ("y ~ s(date)", "y ~ 1")
    )
    found = smooth.evaluate()
    assert "uses the date 'date'" in json.dumps(found.to_dict())
    assert found.cost > 2 * smooth.evaluate(time=False).cost
    assert smooth.evaluate(walk()[:-1]).cost == pytest.approx(found.cost, rel=0.1)
    ranking = bp.compare({"smooth": smooth, "flat": flat})
    assert ranking.cost["flat"] == pytest.approx(flat.evaluate(time="date").cost)


def test_groups_and_time_together_learn_from_earlier_rows_of_other_groups():
    rows = walk().assign(shop=np.arange(200) % 2, y=lambda d: 10 * (d.index % 2) + d.y / 100)
    found = bp.Policy(
        bp.fit("y ~ 1", rows, groups="shop", time="date", **QUICK), bp.Squared()
    ).evaluate()
    np.testing.assert_allclose(found.losses, 100, rtol=0.05)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"groups": "shop"}, DataError, "no column 'shop'"),
        ({"time": "home"}, DataError, "labels, which have no order"),
        ({"time": "gappy"}, DataError, "row 3: the time 'gappy' is missing"),
        ({"groups": [1, 2]}, SpecError, "name of a column"),
        ({"case_weights": "share"}, DataError, "sum to 1 .* multiply them by 600"),
        ({"case_weights": "percent"}, DataError, "sum to 100 "),
    ],
)
def test_bad_arguments_are_refused_before_the_fit(options, error, words):
    rows = loans().assign(gappy=lambda d: d.debt.mask(d.index == 3), share=1 / 600, percent=1 / 6)
    with pytest.raises(error, match=words):
        bp.fit("status ~ income", rows, **options)


def test_whole_numbers_may_be_rounded_too():
    rows = (noise(120) * 100).round()
    policy = bp.Policy(bp.fit("y ~ .", rows, priors=VAGUE, seed=0), bp.Squared())
    assert policy.evaluate(rows.round(-1)).cost == pytest.approx(policy.evaluate().cost, rel=0.03)


def test_rows_of_few_kinds_are_known_by_their_labels_or_their_counts(tmp_path):
    rows = (noise(600, columns=8) > 0).astype(str)
    policy = bp.Policy(bp.fit("y ~ .", rows, family="naive_bayes", seed=0), bp.ZeroOne())
    assert policy.evaluate(rows[:150]).cost == pytest.approx(policy.evaluate().losses[:150].mean())
    policy.save(tmp_path / "policy.nc")
    loaded, fresh = bp.Policy.load(tmp_path / "policy.nc"), (noise(600, 1, 8) > 0).astype(str)
    assert "leave-one-out" in loaded.evaluate(rows[1:]).method
    assert policy.evaluate(fresh).method == loaded.evaluate(fresh).method == "holding out"
    assert "cannot rule out" in repr(loaded.evaluate(fresh))


def test_equal_rows_are_left_out_by_their_own_time():
    rows = walk().assign(y=lambda d: d.y > d.y.median())
    policy = bp.Policy(bp.fit("y ~ 1", rows, time="date", family="lda", **QUICK), bp.ZeroOne())
    pd.testing.assert_series_equal(policy.evaluate(rows[1:]).losses, policy.evaluate().losses)


def test_one_row_of_the_last_day_hardly_changes_the_error_of_later_rows():
    policy = bp.Policy(bp.fit("y ~ 1", walk()[:100], time="date", **QUICK), bp.Squared())
    later, with_one = (policy.evaluate(walk()[start:]) for start in (100, 99))
    assert with_one.se == pytest.approx(later.se, rel=0.3)
    assert later.se > 2 * later.losses.sem()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ (1 | person)", {"groups": "person"}, "groups that were trained on"),
        ("y ~ x1", {"groups": "person"}, "groups that were trained on"),
        ("y ~ x1", {"time": "person"}, "no later than"),
    ],
)
def test_a_loaded_policy_notices_known_groups_and_earlier_times(formula, options, words, tmp_path):
    rows = (
        people(100, 2).loc[np.arange(200).repeat(4)].assign(y=lambda d: d.y + noise(800, 1).y.array)
    )
    bp.Policy(bp.fit(formula, rows[::2], **options, **QUICK), bp.Squared()).save(tmp_path / "p.nc")
    loaded = bp.Policy.load(tmp_path / "p.nc")
    with pytest.warns(BayesppWarning, match=words):
        assert "refits" in loaded.evaluate(rows[1::2]).method
    assert loaded.evaluate(rows.assign(person=rows.person + 100, y=-rows.y)).is_held_out


def test_compared_policies_are_left_out_in_the_strictest_way_in_any_order():
    rows = people(20, 4).assign(site=lambda d: d.person // 4)
    policies = {
        name: bp.Policy(bp.fit("y ~ x1", rows, groups=name, **QUICK), bp.Squared())
        for name in ("person", "site")
    }
    for given in (None, rows):
        np.testing.assert_allclose(
            bp.compare(policies, given).cost, policies["site"].evaluate().cost
        )


def test_a_date_of_birth_is_no_time():
    rows = walk().rename(columns={"date": "DOB"}).assign(y=noise(200).y)
    assert bp.Policy(bp.fit("y ~ DOB", rows, **QUICK), bp.Squared()).evaluate().periods is None


def test_a_loaded_policy_takes_times_as_values(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "y": rng.normal(size=200), "week": range(200)})
    policy = bp.Policy(bp.fit("y ~ x", data[:100], time="week", seed=0), bp.Squared())
    policy.save(tmp_path / "policy.nc")
    later = bp.Policy.load(tmp_path / "policy.nc").evaluate(data[100:], time=data.week[100:])
    assert later.cost == pytest.approx(policy.evaluate(data[100:]).cost)
