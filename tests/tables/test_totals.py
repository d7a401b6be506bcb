import numpy as np
import pandas as pd
import pytest

import bayespp as bp
from bayespp.errors import DataError
from bayespp.tables import Table, read_chunks, read_table

SIX_LOANS = "id;Home;Income;Amount\n" + "".join(f"A{n};own;{n},5;{n}00\n" for n in range(1, 7))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sales.csv"


def sales(label, size=8):
    """Three regions, each followed by its subtotal."""
    rng, parts = np.random.default_rng(0), []
    for region in "North", "South", "West":
        x = rng.uniform(1, 9, size).round(2)
        part = pd.DataFrame({"region": region, "year": 2024, "x": x, "y": 10 + 5 * x})
        total = {"region": label.format(region), "year": 2024, **part[["x", "y"]].sum()}
        parts += [part, pd.DataFrame([total])]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("below", ["", ";;;\n", "\nSource: the bank;;;\nIn euros;;;\n"])
@pytest.mark.parametrize(
    "last", ["Total;;24;2100", ";GRAND TOTAL:;4;", "合计;;;", ";;;2 100", "All;loans;24,0;2100"]
)
def test_a_totals_row_is_refused(path, last, below):
    path.write_text(f"{SIX_LOANS}\n{last}\n{below}", encoding="utf-8")
    with pytest.raises(DataError, match="row 9 looks like a totals row"):
        read_table(path)


@pytest.mark.parametrize(
    "last", ["A7;;3;2100", "A7;total;1;1", "A7;own;x;2100", "total;;1;1\nTotal;;2;2", "A7;;;1e999"]
)
def test_a_last_row_that_only_resembles_totals_is_kept(path, last):
    path.write_text(f"{SIX_LOANS}{last}\n")
    assert len(read_table(path)) == 7 + last.count("\n")


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Total {}", "{}小计", "{}", ""])
def test_subtotals_are_refused_in_files_streams_and_frames(path, label):
    frame = sales(label)
    frame.to_csv(path, index=False)
    frame.to_excel(book := path.with_suffix(".xlsx"), index=False)
    for file in path, book:
        with pytest.raises(DataError, match="row 10 looks like a totals row"):
            next(read_chunks(file, rows=1))
    with pytest.raises(DataError, match="row 8 looks like a totals row"):
        bp.fit("y ~ x", frame)


def test_short_runs_of_rounded_money_are_named(path):
    frame = sales("{} Total", size=2)
    frame.assign(x=frame.x.map("{:.0f} €".format), y=frame.y.map("${:.1f}".format)).to_csv(path)
    with pytest.raises(DataError, match=r"row 4 looks.*'North Total'.*\(rows 7, 10\)"):
        read_table(path)


def test_a_total_above_its_parts_is_refused(path):
    sales("Total")[8::-1].to_csv(path, index=False)
    with pytest.raises(DataError, match="row 2 looks like a totals row"):
        read_table(path)


def test_a_real_case_is_not_blamed_for_the_total_below_it(path):
    path.write_text(f"{SIX_LOANS}Total SA;own;1;1\nA8;own;2;3\nTotal;all;1;1\n")
    with pytest.raises(DataError, match=r"row 10 looks like a totals row: it starts with 'Total'"):
        read_table(path)


@pytest.mark.parametrize("rows", [1])
def test_a_total_alone_in_the_last_chunk_is_refused(path, small_chunks):
    path.write_text(f"{SIX_LOANS}Total;;24;2100\n")
    with pytest.raises(DataError, match="row 8 looks like a totals row"):
        read_table(path)


@pytest.mark.parametrize("rows", [300])
def test_a_subtotal_in_a_later_chunk_is_refused(path, small_chunks):
    frame = sales("{} Total").drop([8, 26])
    frame.assign(year=frame.year.drop(17)).to_csv(path, index=False)
    with pytest.raises(DataError, match="row 18 looks like a totals row"):
        list(read_chunks(path, rows=12))


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_real_cases_called_total_are_kept(share):
    rng = np.random.default_rng(0)
    for _ in range(20):
        frame = pd.DataFrame(rng.poisson(2, (200, 6)) - [0, 0, 0, 0, 2, 2])
        kinds = rng.choice(["Total", "Subtotal", "Partial"], 200, p=[share, share, 1 - 2 * share])
        Table.of(frame.assign(resection=kinds)).refuse_totals()


def test_an_unused_column_may_hold_anything():
    frame = sales("Total").assign(photo=b"\xff", vector=[np.zeros(3)] * 27)
    with pytest.raises(DataError, match="row 8 looks like a totals row"):
        Table.of(frame[frame.columns[::-1]][:-1]).refuse_totals()
