import csv
import random
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from bayespp.errors import DataError, SpecError
from bayespp.tables import ReadOptions, Table, read_chunks, read_table

CLEAN = "id,Amount,Home\n007,1200.5,None\n008,,租\n009,3,None\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "loans[1].csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def assert_is_clean(table):
    assert list(table.index) == [0, 1, 2]
    assert table.raw("id").str.strip().tolist() == ["007", "008", "009"]
    assert_array_equal(table.numbers("Amount"), [1200.5, np.nan, 3])
    assert table.levels("Home") == ("None", "租")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        f"```\n{CLEAN}```\n",
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("1200.5", "1.200,5"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("\n", ",,\n"),
        "\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n , , \n"),
        CLEAN.replace("Amount", " AMOUNT "),
        "".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines(True))),
    ],
)
def test_messy_files_read_as_the_clean_one(saved, text):
    assert_is_clean(read_table(saved(text)))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_text_shows_its_encoding(saved, encoding):
    assert_is_clean(read_table(saved(CLEAN, encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_does_not_hide_a_quote(saved, encoding):
    path = saved('\ufeff"a","b"\n1,2\n', encoding)
    assert read_table(path, ReadOptions(encoding=encoding)).names == ("a", "b")


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis"])
def test_another_encoding_needs_its_option(saved, encoding):
    path = saved(CLEAN, encoding)
    with pytest.raises(DataError, match="`encoding`"):
        read_table(path)
    assert_is_clean(read_table(path, ReadOptions(encoding=encoding)))


@pytest.mark.parametrize("title", ["Loans", "Loans,,", "Loans, by month", "Loans,2024,draft"])
def test_a_title_above_unknown_columns_needs_skip_rows(saved, title):
    path = saved(f"{title}\n{CLEAN}")
    with pytest.raises(DataError, match="`skip_rows`"):
        read_table(path).find("Amount")
    table = read_table(path, ReadOptions(skip_rows=1))
    assert_is_clean(table)
    assert table.take([2]).place(0) == f"{path}, row 5"


@pytest.mark.parametrize("rows", [1, 3, 100])
@pytest.mark.parametrize(
    ("line", "fault"),
    [("1", "has 1 cell"), ("1,2,3", "has 3 cell"), ('1,"open', "a quote"), ('"1,2', "a quote")],
)
def test_a_broken_row_is_named(saved, line, fault, rows, small_chunks):
    path = saved(f'a,b\n1,2\n\n \n{line}\n3,"x"\n5,6\n')
    with pytest.raises(DataError, match=f"row 5:? {fault}"):
        list(read_chunks(path, rows=rows))


def test_a_cell_pushed_into_an_unnamed_column_is_refused(saved):
    with pytest.raises(DataError, match="row 3: '5' is in a column with no name"):
        read_table(saved("a,b,\n1,2,\n3,4,5\n"))


@pytest.mark.parametrize("rows", [1, 2, 7, 1000])
@pytest.mark.parametrize("sep", ",;\t")
def test_blocks_hold_every_cell_that_was_written(tmp_path, rows, sep, small_chunks):
    rng = random.Random(rows)
    records = [
        [str(n), *("x" + "".join(rng.choices('a,;"\n\r \t', k=4)) for _ in "ab")] for n in range(30)
    ]
    path = tmp_path / "cells.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=sep).writerows([["n", "a", "b"], *records])
    chunks = list(read_chunks(path, rows=rows))
    frame = pd.concat(chunk.frame for chunk in chunks)
    assert max(map(len, chunks)) <= rows
    assert frame.to_numpy().tolist() == records
    assert frame.equals(read_table(path).frame)


def test_quotes_inside_a_cell_are_text(saved):
    table = read_table(saved('a,b\n1,5" nail\n2,6" nail\n'))
    assert table.levels("b") == ('5" nail', '6" nail')


@pytest.mark.parametrize("rows", [1, 2, 100])
def test_one_column_keeps_its_empty_cells(saved, rows, small_chunks):
    chunks = read_chunks(saved("Amount\n\n1,5\n\n\n2\n\n\n"), rows=rows)
    values = np.concatenate([chunk.numbers("Amount") for chunk in chunks])
    assert_array_equal(values, [np.nan, 1.5, np.nan, np.nan, 2])


def test_commas_in_names_and_numbers_do_not_hide_semicolons(saved):
    assert read_table(saved("Rate, %;Fee, EUR\n1,5;2,5\n")).numbers("Fee, EUR") == [2.5]


def test_a_header_alone_is_one_empty_block(saved):
    (chunk,) = read_chunks(saved("a,b"))
    assert (chunk.names, len(chunk.numbers("a")), len(chunk.codes("b", "xy"))) == (("a", "b"), 0, 0)


def test_an_ambiguous_number_needs_the_decimal_option(saved):
    assert read_table(saved("a,b\n1.234,x\n")).numbers("a") == [1.234]
    path = saved("a;b\n1.234;x\n")
    with pytest.raises(DataError, match=r"row 2, column 'a': '1.234' is ambiguous.*`decimal`"):
        read_table(path).numbers("a")
    assert read_table(path, ReadOptions(decimal=",")).numbers("a") == [1234]
    assert read_table(path, ReadOptions(decimal=".")).numbers("a") == [1.234]


def test_conventions_hold_across_blocks(saved):
    path = saved("a;d\n0,5;13/01/1970\n1.234;02/01/1970\n1.5;01/13/1970\n")
    first, second, third = read_chunks(path, rows=1)
    assert [*first.numbers("a"), *second.numbers("a")] == [0.5, 1234]
    assert [*first.days("d"), *second.days("d")] == [12, 1]
    with pytest.raises(DataError, match=r"row 4.*decimal comma"):
        third.numbers("a")
    with pytest.raises(DataError, match=r"row 4.*date"):
        third.days("d")


def test_levels_of_a_numeric_column_are_numbers(saved):
    table = read_table(saved("y,id\n10,9007199254740993\n2.0,9007199254740992\nNA,1\n2,1\n"))
    assert repr(table.levels("y")) == "(2, 10)"
    assert table.levels("id") == (1, 9007199254740992, 9007199254740993)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Loans")
    for row in [
        ["Loans"],
        [],
        [None, "id", "Amount", "Home", "On"],
        [None, "007", 1200.5, "None", datetime(1970, 1, 2)],
        [],
        [None, "008", None, "租", datetime(1970, 1, 2, 12)],
        [None, "009", "3,0", "None", None],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "loans.xlsx")
    table = read_table(path, ReadOptions(sheet="Loans", skip_rows=1))
    assert_is_clean(table)
    assert_array_equal(table.days("On"), [1, 1.5, np.nan])
    assert table.place(1).endswith("row 6")
    with pytest.raises(DataError, match="`sheet`"):
        read_table(path).find("Amount")
    with pytest.raises(DataError, match="Did you mean 'Loans'"):
        read_table(path, ReadOptions(sheet="Loan"))


def test_parquet_file_and_folder(tmp_path):
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None] * 6), "g": ["a b"] * 12, "n": range(12)})
    for n in range(12):
        frame.iloc[[n]].to_parquet(tmp_path / f"part.{n}.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).frame.to_dict() == frame.to_dict()
    assert [chunk.index[0] for chunk in read_chunks(tmp_path)] == list(range(12))
    frame.to_parquet(tmp_path / "_split", partition_cols=["g"])
    assert read_table(tmp_path / "_split").levels("g") == ("a b",)
    frame[["n"]].to_parquet(tmp_path / "part.12.parquet")
    with pytest.raises(DataError, match="'g', 'id'"):
        read_table(tmp_path)
    frame[:0].to_parquet(tmp_path / "none.parquet")
    assert [chunk.names for chunk in read_chunks(tmp_path / "none.parquet")] == [("id", "g", "n")]


@pytest.mark.parametrize("name", ["x.csv", "x.xlsx", "x.parquet"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04\xff\xfe"])
def test_absent_empty_and_broken_files(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    "option",
    [{"encoding": "hex"}, {"sep": ";;"}, {"decimal": ";"}, {"skip_rows": -1}, {"sheet": 1.5}],
)
def test_wrong_options_are_named(option):
    with pytest.raises(SpecError, match=next(iter(option))):
        ReadOptions(**option)


@pytest.mark.parametrize("sep", ",;\t")
@pytest.mark.parametrize(
    "title",
    [
        "Loans",
        "Amount",
        "Loans,,\n,,",
        "Loans, by Home, 2024, in EUR",
        "# source: bank; year: 2024\n# unit: EUR",
        "Exported,2024-01-31\nTarget,Amount\n",
        ",Money,Housing",
        "# columns: id,Amount,Home",
        "```csv",
    ],
)
def test_known_columns_find_the_header(saved, title, sep):
    path = saved(f"{title}\n{CLEAN}".replace(",", sep))
    assert_is_clean(table := read_table(path, columns=["Amount", "Home"]))
    assert table.place(0) == f"{path}, row {title.count(chr(10)) + 3}"
    assert sum(map(len, read_chunks(path, rows=2, columns=["amount", "id"]))) == 3


def test_a_value_is_not_taken_for_the_header(saved):
    path = saved(",job,y\n1,other,good\n2,fixed,bad\n")
    for columns in ["good"], ["other", "job", "good"]:
        assert read_table(path, columns=columns).names == ("job", "y")


def test_a_table_is_not_taken_for_the_title_of_a_wider_one(saved):
    with pytest.raises(DataError, match="row 3 has 4 cell"):
        read_table(saved("x,z,y\n1,2,3\nx,z,y,w\n1,2,3,4\n"), columns=["y"])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst"])
def test_compressed_text(tmp_path, suffix):
    with pa.output_stream(path := tmp_path / f"loans.csv.{suffix}") as stream:
        stream.write(CLEAN.encode("utf-16"))
    assert_is_clean(read_table(path))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(DataError, match="Export it again"):
        read_table(path)


@pytest.mark.parametrize("suffix", ["zip", "xz", "tar.gz"])
def test_an_archive_is_not_blamed_on_its_encoding(tmp_path, suffix):
    pd.DataFrame({"x": range(99)}).to_csv(path := tmp_path / f"loans.csv.{suffix}")
    with pytest.raises(DataError, match="Unpack it"):
        read_table(path)


def test_a_percentage_column_stays_one_across_chunks(saved):
    for text in "x\n5%\n7\n", "x\n7\n5%\n", "x\n$7\n€5\n", "x\n$7\n5\n":
        first, second = read_chunks(saved(text), rows=1)
        first.numbers("x")
        with pytest.raises(DataError, match=r"row 3.*one unit"):
            second.numbers("x")


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_huge_cell_is_cut_short_in_messages(saved, quote):
    with pytest.raises(DataError, match="row 3") as error:
        read_table(saved(f"a,\n1,\n2,{quote}{'x' * 5_000_000}{quote}\n3,\n"), columns=["a"])
    assert len(str(error.value)) < 500


def test_a_linked_partition_is_read_once(tmp_path):
    for folder, n in ("loans/g=01", 1), ("elsewhere", 2):
        (tmp_path / folder).mkdir(parents=True)
        pd.DataFrame({"n": [n]}).to_parquet(tmp_path / folder / "part.parquet")
    (tmp_path / "loans/g=02").symlink_to(tmp_path / "elsewhere")
    assert read_table(tmp_path / "loans").frame.to_dict("list") == {"n": [1, 2], "g": ["01", "02"]}
    (tmp_path / "loans/g=03").symlink_to(tmp_path / "later")
    with pytest.raises(DataError, match="g=03 is a link to nothing"):
        read_table(tmp_path / "loans")
    (tmp_path / "later").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(DataError, match="are one file"):
        read_table(tmp_path / "loans")


def test_a_delta_table_is_refused(tmp_path):
    pd.DataFrame({"n": [1], "g": ["a"]}).to_parquet(tmp_path, partition_cols=["g"])
    (tmp_path / "_delta_log").mkdir()
    for folder in tmp_path, tmp_path / "g=a":
        with pytest.raises(DataError, match="Delta table"):
            read_table(folder)


def test_sparks_last_date(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), datetime(1970, 1, 2)]})
    path = tmp_path / "spark.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert_array_equal(read_table(path).days("until"), [2932896, 1])


def test_a_named_index_of_consecutive_ids_is_a_column(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3]}, pd.RangeIndex(100, 106, 2, name="ref"))
    frame.to_parquet(path := tmp_path / "loans.parquet")
    assert [chunk.raw("ref").tolist() for chunk in read_chunks(path, rows=2)] == [[100, 102], [104]]
    assert Table.of(pq.read_table(path)).raw("ref").tolist() == [100, 102, 104]


def test_an_error_cell_in_a_workbook_is_not_a_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in [["ratio", "looked up"], [0.5, "#N/A"], ["#DIV/0!", 2], [2, 3]]:
        book.active.append(row)
    assert book.active["A3"].data_type == "e"
    book.save(path := tmp_path / "loans.xlsx")
    table = read_table(path)
    assert_array_equal(table.numbers("looked up"), [np.nan, 2, 3])
    with pytest.raises(DataError, match="row 3, column 'ratio': '#DIV/0!' is a spreadsheet error"):
        table.numbers("ratio")


def test_an_empty_sheet_is_named(tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "loans.xlsx")
    with pytest.raises(DataError, match="is empty"):
        read_table(path)


@pytest.mark.parametrize("sep", ",;\t^")
def test_excels_separator_line_is_obeyed(saved, sep):
    table = read_table(saved(f"sep={sep}\r\n" + CLEAN.replace(",", sep)))
    assert_is_clean(table)
    assert table.place(0).endswith("row 3")


def test_day_numbers_and_dates_are_not_taken_for_each_other(saved):
    table = read_table(saved("serial,date\n45306,2024-01-15\n"))
    with pytest.raises(DataError, match="'45306' looks like a spreadsheet's day number"):
        table.days("serial")
    with pytest.raises(DataError, match="'2024-01-15' is a date, but"):
        table.numbers("date")


def test_a_path_that_the_locale_cannot_spell_is_named():
    with pytest.raises(DataError, match="locale cannot spell"):
        read_table("\ud800.csv")
