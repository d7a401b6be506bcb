"""What a saved file must not give away, and what it must still learn."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayespp as bp

QUICK = {"draws": 250, "seed": 0}
MODELS = [("pay ~ .", None), ("pay", None), ("left", "qda"), ("left ~ who + age", "naive_bayes")]


def staff(sizes):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(len(sizes)), sizes)
    worth = rng.normal(50, 10, len(sizes))[who]
    return pd.DataFrame(
        {
            "who": [f"Person{k:04}" for k in who],
            "age": rng.normal(40, 10, len(who)),
            "pay": worth + rng.normal(size=len(who)),
            "left": worth + rng.normal(0, 3, len(who)) < 45,
        }
    )


def saved(fit, folder):
    fit.save(folder / "fit.nc")
    return (folder / "fit.nc").read_bytes()


@pytest.mark.parametrize(("formula", "family"), MODELS)
@pytest.mark.parametrize("rows", [2, 4])
def test_a_column_of_names_is_left_out(formula, family, rows, tmp_path):
    with pytest.warns(bp.BayesppWarning, match=r"'who' has under 5 rows for 80 of its 80.*C\(who"):
        fit = bp.fit(formula, staff([rows] * 80), family=family, **QUICK)
    assert b"Person" not in saved(fit, tmp_path)
    assert "who" not in [column.name for column in fit.model.columns]


@pytest.mark.parametrize(("formula", "family"), MODELS)
@pytest.mark.parametrize(("common", "rare"), [(20, [1]), (20, [1, 2, 4]), (70, [2] * 9)])
def test_rare_labels_go_and_common_ones_stay(formula, family, common, rare, tmp_path):
    data = staff([15] * common + rare)
    content = saved(bp.fit(formula, data, family=family, **QUICK), tmp_path)
    assert [name.encode() in content for name in data.who.unique()] == [
        at < common for at in range(common + len(rare))
    ]
    fit, known = bp.Fit.load(tmp_path / "fit.nc"), data[: 15 * common]
    if family:
        assert ((fit.predict(known).probabilities()[True] > 0.5) == known.left).mean() > 0.85
    else:
        assert abs(fit.predict(known).mean() - known.pay).mean() < 1.5
    policy = bp.Policy(fit, bp.ZeroOne() if family else bp.Squared())
    notes = policy.decide(data).notes
    assert notes.str.contains("rare or").tolist() == (data.index >= len(known)).tolist()


def test_rare_labels_share_what_they_have_in_common():
    data = staff([20] * 5 + [1] * 200).assign(pay=lambda d: d.age + 30 * (d.index >= 100))
    fit = bp.fit("pay ~ .", data.drop(columns="left"), **QUICK)
    strangers = {"who": ["Somebody"] * 60, "age": 40}
    assert fit.predict(strangers).mean()[0] == pytest.approx(70, abs=0.1)
    assert bp.Policy(fit, bp.Squared()).evaluate(groups=np.arange(300) % 2).cost < 0.01


@pytest.mark.parametrize("term", ["C(who)", "(1 | who)", "who"])
def test_a_formula_that_names_the_column_keeps_its_labels(term):
    data = staff([2] * 30)
    fit = bp.fit(f"pay ~ {term}", data, draws=500, seed=0)
    assert abs(fit.predict(data).mean() - data.pay).mean() < 1
    assert ("A saved file will hold them all" in repr(fit)) == (term == "who")


@pytest.mark.parametrize("family", ["qda", "lda", "naive_bayes"])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_tiny_class_leaves_the_same_file_whatever_its_exact_values(family, rows, tmp_path):
    def contents(age, pay, who, children):
        data = staff([30] * 4).assign(left=lambda d: d.left.astype(str), children=[0, 1, 2] * 40)
        data.loc[: rows - 1] = who, age, pay, "lone", children
        saved(bp.fit("left", data, family=family, **QUICK), tmp_path)
        tree = xr.load_datatree(tmp_path / "fit.nc")
        arrays = tree["state"].to_dataset()
        noise = [name for name, each in arrays.items() if each.dtype == np.float16]  # the sketch
        return tree.attrs["bayespp"].partition('"fingerprint"')[0], arrays.drop_vars(noise)

    first, second = contents(41.2, 5100, "Person0001", 0), contents(39.7, 5230, "Somebody", 2)
    assert first[0] == second[0]
    assert first[1].identical(second[1])


@pytest.mark.parametrize(("formula", "family"), MODELS[:3])
def test_a_number_that_only_one_row_has_is_left_out(formula, family):
    data = staff([30] * 4).assign(bonus=lambda d: 12345.0 * (d.index == 7))
    fit = bp.fit(formula, data, family=family, **QUICK)
    assert "'bonus' is constant but for one or two rows" in repr(fit)
    assert "bonus" not in [column.name for column in fit.model.columns]
