from zipfile import ZipFile

import openpyxl
import pytest
from numpy.testing import assert_array_equal

from bayespp.errors import DataError
from bayespp.tables import ReadOptions, read_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "loans.xlsx"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def test_a_hidden_sheet_is_read_only_by_request(path):
    book = workbook(old=[["x"], [1]], new=[["x"], [2]])
    book["old"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert read_table(path).numbers("x") == [2]
    assert read_table(path, ReadOptions(sheet="old")).numbers("x") == [1]


def test_known_columns_find_the_header_but_not_the_sheet(path):
    notes = [["Column", "Meaning"], ["x", "a length"]]
    workbook(notes=notes, loans=[["Loans"], [], ["x", "y"], [1, 2]]).save(path)
    with pytest.raises(DataError, match="`sheet`"):
        read_table(path, columns=["x"]).find("x")
    table = read_table(path, ReadOptions(sheet=2), ["x"])
    assert (table.numbers("y"), table.place(0)) == ([2], f"{path}, row 4")


@pytest.mark.parametrize(
    ("header", "merges"),
    [
        ([["region", "Sales"], [None, "x", "y"]], ["A2:A3", "B2:C2"]),
        ([["region", "x", "y"], []], ["A2:A3", "B2:B3", "C2:C3"]),
    ],
)
def test_a_merged_value_fills_its_cells(path, header, merges):
    book = workbook(s=[["Title"], *header, ["North", 1, 2], [None, 3], ["South", 4, 5]])
    for cells in "A1:C1", "A4:A5", "B5:C5", *merges:
        book["s"].merge_cells(cells)
    book.save(path)
    assert read_table(path, columns=["region", "x"]).frame.to_dict("list") == {
        "region": ["North", "North", "South"],
        "x": [1, 3, 4],
        "y": [2, 3, 5],
    }


def test_a_number_merged_across_the_table_is_not_a_heading(path):
    book = workbook(s=[["x", "y"], [1], [2, 3]])
    book["s"].merge_cells("A2:B2")
    book.save(path)
    assert_array_equal(read_table(path).numbers("y"), [1, 3])


def with_formula(path, cell):
    workbook(notes=[], s=[["x", "y"], [1, 2], [2, "=A3*2"]]).save(path)
    with ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    before, _, after = parts["xl/worksheets/sheet2.xml"].partition('<c r="B3"')
    parts["xl/worksheets/sheet2.xml"] = f'{before}<c r="B3"{cell}{after[after.index("</c>") :]}'
    with ZipFile(path, "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)
    return read_table(path, ReadOptions(sheet="s"))


@pytest.mark.parametrize("stored", ["", "<v/>", "<v></v>", "<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(path, stored):
    with pytest.raises(DataError, match="row 3, column B: the formula has no stored value"):
        with_formula(path, f"><f>A3*2</f>{stored}")


def test_a_formula_gives_its_stored_value(path):
    assert_array_equal(with_formula(path, "><f>A3*2</f><v>4</v>").numbers("y"), [2, 4])
    empty = with_formula(path, ' t="str"><f>""</f><v></v>')
    assert_array_equal(empty.numbers("y"), [2, float("nan")])
