"""Marks that typing leaves in a table."""

import pytest

from bayespp.errors import BayesppWarning
from bayespp.tables import ReadOptions, Table, read_table


def test_dashes_under_the_header_are_no_row(tmp_path):
    (path := tmp_path / "ruled.csv").write_text("x,kind\n---,\n1,a\n-,-\n")
    with pytest.warns(BayesppWarning, match="row 2 holds only dashes"):
        assert list(read_table(path, ReadOptions()).raw("kind")) == ["a", "-"]


def test_a_label_with_a_stray_full_stop_is_named():
    with pytest.warns(BayesppWarning, match="'own.' differs .* only by its full stop"):
        assert Table.of({"home": ["own", "own.", "rent"]}).levels("home") == ("own", "own.", "rent")
