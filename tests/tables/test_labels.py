import numpy as np
import pytest

from bayespp.tables import match_label


@pytest.mark.parametrize(
    ("label", "levels", "position"),
    [
        ("good", ["bad", "good"], 1),
        (" GOOD\u00a0", ["bad", "good"], 1),
        ("ｏｗｎ", ["own"], 0),
        ("cafe\u0301", ["café"], 0),
        ("a", ["A", "a"], 1),
        (" a", ["A", "a"], 1),
        ("Aa", ["AA", "aa"], None),
        ("1", [0, 1], 1),
        ("1.0", [0, 1], 1),
        (1.0, ["0", "1"], 1),
        (np.int64(1), [0.0, 1.0], 1),
        (np.float32(0.1), [0.1], 0),
        ("true", [False, True], 1),
        (False, ["TRUE", "FALSE"], 1),
        (1, [False, True], 1),
        (1, [True, 1], 1),
        ("01", ["1", "01"], 1),
        ("1", ["01", "02"], None),
        (1, ["01", "1"], 1),
        (1234, ["01234"], 0),
        (1, ["01", "001"], None),
        ("9007199254740993", [9007199254740992, 9007199254740993], 1),
        ("boat", ["own", "rent"], None),
        ("own", [], None),
    ],
)
def test_a_label_finds_the_one_level_it_means(label, levels, position):
    assert match_label(label, levels) == position
