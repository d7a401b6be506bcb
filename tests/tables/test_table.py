from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bayespp.errors import BayesppWarning, DataError
from bayespp.tables import MISSING, UNSEEN, Table

NAN = np.nan


def column(cells):
    return Table.of({"x": cells})


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_frame_reads_alike(make):
    data = {
        "n": [1, None, 3],
        "s": ["b", None, "a"],
        "b": [True, None, False],
        "d": [date(1970, 1, 2), None, date(1970, 2, 1)],
        "money": [Decimal("0.10"), None, Decimal("2.50")],
    }
    table = Table.of(make(data))
    assert list(map(table.kind, data)) == ["number", "category", "category", "date", "number"]
    assert_array_equal(table.numbers("n"), [1, NAN, 3])
    assert_array_equal(table.numbers("b"), [1, NAN, 0])
    assert_array_equal(table.numbers("money"), [0.1, NAN, 2.5])
    assert_array_equal(table.days("d"), [1, NAN, 31])
    assert repr([table.levels(name) for name in "nsb"]) == "[(1, 3), ('a', 'b'), (False, True)]"
    assert_array_equal(table.codes("s", ["a"]), [UNSEEN, MISSING, 0])


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "int64[pyarrow]", "category", "object"])
def test_nullable_numbers(dtype):
    table = column(pd.Series([10, None, 2], dtype=dtype))
    assert_array_equal(table.numbers("x"), [10, NAN, 2])
    assert table.levels("x") == (2, 10)
    assert table.kind("x") == ("category" if dtype == "category" else "number")


@pytest.mark.parametrize("dtype", ["str", "string", "string[python]", "object", "category"])
def test_text_of_any_dtype(dtype):
    table = column(pd.Series(["1.5", None, "2"], dtype=dtype))
    assert_array_equal(table.numbers("x"), [1.5, NAN, 2])
    assert table.levels("x") == ("1.5", "2")


def test_an_ordered_category_keeps_its_order_and_drops_unused_levels():
    order = ["low", "mid", "high"]
    for cells in (
        {"x": pd.Categorical(["high", "low"], order, ordered=True)},
        pl.DataFrame({"x": pl.Series(["high", "low"], dtype=pl.Enum(order))}),
    ):
        table = Table.of(cells)
        assert table.is_ordered("x")
        assert table.levels("x") == ("low", "high")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "5.678"], [1.234, 5.678]),
        (["0.455", " 1e-3 ", "+.5", "−2"], [0.455, 0.001, 0.5, -2]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5", "1.234,5"], [1234, 2.5, 1234.5]),
        (["1\u202f234,5", "1 000"], [1234.5, 1000]),
        (["1’234.5", "12,34,567"], [1234.5, 1234567]),
        (["１２．５", "٤٢"], [12.5, 42]),
        (["1", "NA", "n/a", " NULL", "#N/A", "-", "?", "", "None"], [1] + [NAN] * 8),
        (["TRUE", "false"], [1, 0]),
        (["$3,156.80", "-$5", "$-6", "($7.50)", " $ -   ", "$8"], [3156.8, -5, -6, -7.5, 0, 8]),
        (["$1,200", "$950", "NA"], [1200, 950, NAN]),
        (["3156,80\u00a0€", "-1.234 €"], [3156.8, -1234]),
        (["CHF 1’200.50", "CHF 3"], [1200.5, 3]),
        (["R$ 1.234,50", "R$ (2,00)"], [1234.5, -2]),
        (["17.74%", "-3 %", "0", "-"], [0.1774, -0.03, 0, NAN]),
        (["17,74％"], [0.1774]),
        ([1.234, "2,5", None], [1.234, 2.5, NAN]),
    ],
)
def test_spellings_of_numbers(cells, values):
    assert_array_equal(column(cells).numbers("x"), values)


@pytest.mark.parametrize(
    "cell", ["ten", "12 kg", "$5%", "5%", "inf", "1e999", np.inf, "10²", "1,234", "1.2.3", "0x10"]
)
def test_other_cells_are_refused_by_place(cell):
    table = Table.of(pd.DataFrame({"x": ["1", cell, "3"]}, index=list("abc")))
    for read in table.numbers, table.kind:
        with pytest.raises(
            DataError, match=f"row 'b', column 'x': '{str(cell)[0]}".replace("$", ".")
        ):
            read("x")


def test_one_decimal_mark_serves_the_whole_table():
    table = Table.of({"a": ["1.234", "2.000"], "b": ["0,5", "1"]})
    assert_array_equal(table.take([1]).numbers("a"), [2000])
    mixed = Table.of({"a": ["1.5"], "b": ["1,5"]})
    mixed.numbers("a")
    with pytest.raises(DataError, match="decimal point"):
        mixed.numbers("b")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["01234", "90210"], "category"),
        (["0", "0.5", "10"], "number"),
        (["0", "1", "2", "3+"] * 5, "category"),
        (["36 months", "60 months"] * 5, "category"),
        (["true", "false"], "category"),
        (["None", "Some", "NA"], "category"),
        (["1.2.3", "1.10.0"], "category"),
        (["Market 12", "Decile 10"], "category"),
        (["2024-01-31", "NA"], "date"),
        (["", " ", "NA"], "empty"),
        ([None, None], "empty"),
        ([], "empty"),
    ],
)
def test_kinds(cells, kind):
    assert column(cells).kind("x") == kind


@pytest.mark.parametrize("spelling", ["${}", "{}%", "{},5 €", "EUR {}", "{} zł"])
@pytest.mark.parametrize("distinct", [3, 40])
def test_money_and_percentages_are_numbers(spelling, distinct):
    assert column([spelling.format(n % distinct) for n in range(40)]).kind("x") == "number"


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        ([f"{n} kg" for n in range(40)], "unit in the column's name"),
        (["$1", "$2", "3 €"], "one unit"),
        (["$1", "$2", "3"], "one unit"),
        (["$1", "2", "50¢"], "unit in the column's name"),
        (["1.200 €", "950 €"], "ambiguous"),
    ],
)
def test_doubtful_amounts_are_refused_and_not_called_categories(cells, advice):
    with pytest.raises(DataError, match=advice) as error:
        column(cells).kind("x")
    assert "C(" not in str(error.value)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%dT01:00+01:00", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y",
     "%d %b %Y", "%B %d, %Y", "%Y年%m月%d日"],
)  # fmt: skip
def test_spellings_of_dates(spelling):
    table = column([date(2024, 2, day).strftime(spelling) for day in (1, 13)] + [""])
    assert table.kind("x") == "date"
    assert_array_equal(table.days("x"), [19754, 19766, NAN])


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "03/04/2024"],
        ["13/02/2024", "02/13/2024"],
        ["01/02/24", "13/02/24"],
        ["1. März 2024", "2. März 2024"],
        ["2024-02-28", "2024-02-30"],
        ["2024-01-01", "2024-01-02", "today"],
    ],
)
def test_doubtful_dates_are_refused_by_name(cells):
    with pytest.raises(DataError, match=r"column 'x'.*2024-01-31"):
        column(cells).kind("x")


def test_dates_in_any_zone_and_century():
    assert column(pd.to_datetime(["1970-01-02 12:00+12:00"])).days("x") == [1]
    assert column(["9999-12-31"]).days("x") == [2932896]


def test_spellings_merge_under_the_commonest_whatever_the_row_order():
    cells = ["own", "Own ", "Own", "RENT", "rent", "None", "NA", " "]
    table = column(cells)
    assert table.levels("x") == column(cells[::-1]).levels("x") == ("NA", "None", "Own", "RENT")
    assert_array_equal(table.codes("x", table.levels("x")), [2, 2, 2, 3, 3, 1, 0, MISSING])


@pytest.mark.parametrize(
    "cells",
    [
        ["aa", "AA", "Aa"],
        ["aa", "AA", "Aa", "NA", "unknown"],
        ["aa", "AA", "Aa", "bb", "BB", "Bb"],
        ["mW", "MW", "kW"],
        ["mW", "MW", "mV", "MV"],
        ["Mb", "MB", "Gb", "GB"],
        ["mPa", "MPa", "bar"],
        ["AaBbCc", "AABbcc", "aabbcc"],
    ],
)
def test_case_tells_codes_apart(cells):
    table = column([*cells, f" {cells[0]}"])
    levels = table.levels("x")
    assert [levels[code] for code in table.codes("x", levels)] == [*cells, cells[0]]


@pytest.mark.parametrize("slips", [["ny", "ca"], ["ny", "Ny", "ca", "Ca", "Tx", "aa"]])
def test_carelessly_typed_codes_merge(slips):
    table = column(["AA", "CA", "NY", "TX"] * 2 + slips)
    assert table.levels("x") == ("AA", "CA", "NY", "TX")
    with pytest.warns(BayesppWarning, match="'ca' as 'CA', 'ny' as 'NY'"):
        assert table.codes("x", table.levels("x")).min() == 0


def test_mixed_case_stays_apart_beside_careless_codes():
    assert column(["W", "w", "KG", "kg", "mW", "MW"]).levels("x") == ("KG", "MW", "W", "mW")


def test_every_merge_is_named():
    table = column(["yes", "no", "no", "No", "OneFam", "OneFam", "ONEFAM"])
    assert table.levels("x") == ("OneFam", "no", "yes")
    with pytest.warns(BayesppWarning, match="'x', read 'No' as 'no', 'ONEFAM' as 'OneFam'"):
        table.codes("x", table.levels("x"))
    with pytest.warns(BayesppWarning, match="'MW' as 'mW'"):
        column(["MW"]).codes("x", ["kW", "mW"])
    with pytest.warns(BayesppWarning, match="'1.10' as 1.1"):
        column(["1.1", "1.10"]).codes("x", [1.1])


@pytest.mark.parametrize(
    "cells",
    [
        [2.0**53, 1.0],
        np.float32([2**24, 1]),
        pd.Categorical([2.0**60, 1.0]),
        pd.Series([2.0**60, "a"]),
        ["9.007199254740992e+15", "1"],
    ],
)
def test_an_id_that_a_float_has_rounded_is_refused(cells):
    with pytest.raises(DataError, match=r"row 0, column 'x'.*last digits are lost"):
        column(cells).codes("x", [1, 2**24, 2**53, 2**53 + 1])


def test_numeric_levels_match_any_spelling():
    codes = column(["1,5", "2,0", "NA", "7", "boat"]).codes("x", (1.5, 2))
    assert_array_equal(codes, [0, 1, MISSING, UNSEEN, UNSEEN])


def test_headers():
    table = Table.of(pd.DataFrame({" Loan  Amount ": [1], 7: [2], "x": [3], "X": [4], "ab": [5]}))
    assert table.names == ("Loan  Amount", "7", "x", "X", "ab")
    assert [table.find(name) for name in ("loan amount", "7", "X")] == ["Loan  Amount", "7", "X"]
    assert not table.has("Amount")
    with pytest.raises(DataError, match=r"Did you mean 'Loan  Amount'.*header reads"):
        table.find("Loan Amont")
    with pytest.raises(DataError, match="more than one column named 'a'"):
        Table.of({"a": [1], "a ": [2]})


def test_names_match_however_their_words_are_joined():
    table = Table.of({"Calc Vol": [1], "maxArea": [2], "x1.1": [3], "a_b": [4], "a.b": [5]})
    assert list(map(table.find, ["calc_vol", "max_area", "a.b"])) == ["Calc Vol", "maxArea", "a.b"]
    assert not any(map(table.has, ["x11", "calc_vol_", "a b"]))


ROW = {"x": 1.5, "id": 2**60 + 1, "s": "a", "none": None}


@pytest.mark.parametrize("rows", [ROW, pd.Series(ROW), [ROW], [ROW, ROW | {"id": None}]])
def test_rows_as_records(rows):
    table = Table.of(rows)
    assert list(map(table.kind, ROW)) == ["number", "number", "category", "empty"]
    assert (table.numbers("x")[0], table.levels("id")) == (1.5, (2**60 + 1,))


@pytest.mark.parametrize(
    ("cells", "level"),
    [
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.array(["a", None], pa.string_view()).dictionary_encode(), "a"),
        (pa.array([Decimal("0.10"), None], pa.decimal32(5, 2)), 0.1),
        (pa.array([Decimal(7), None], pa.decimal64(12)), 7),
    ],
)
def test_arrow_backed_columns(cells, level):
    frame = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(cells)}, index=[5, 5])
    for table in Table.of(frame), Table.of(pa.table({"x": cells})):
        assert table.levels("x") == (level,)
        assert_array_equal(table.take([1, 0]).codes("x", [level]), [MISSING, 0])


def test_the_index_is_kept_and_the_frame_is_not_shared():
    frame = pd.DataFrame({"x ": [1.0, 2.0]}, index=pd.MultiIndex.from_tuples([("a", 1)] * 2))
    table = Table.of(frame)
    frame.iloc[0, 0] = 9
    assert list(frame) == ["x "]
    assert table.index.equals(frame.index)
    assert table.place(1) == "row ('a', 1) (position 1)"
    assert_array_equal(table.numbers("x"), [1, 2])
    assert not table.numbers("x").flags.writeable


@pytest.mark.parametrize("data", [None, "loans.csv", {"x": [1], "y": [1, 2]}, {"x": [[1], [2]]}])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(DataError):
        Table.of(data).kind("x")
