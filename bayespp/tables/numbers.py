"""Numbers as people spell them, parsed a column at a time.

Text arrives as a pandas Series of strings, whose methods run in Arrow.
"""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MARK_NAMES = {".": "point", ",": "comma"}

_PROBED = 100
_GAPS = ["na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "#n/a", "#na", "(null)", "(blank)"]
_GAPS += ["\\n", "?", ".", ".."]
_ABSENT = [*_GAPS, "", "none", "nil", "missing", "-", "--", "–", "—"]  # these also name classes
_USUAL_ABSENT = pa.array(["NaN", *_ABSENT, *map(str.upper, _ABSENT), *map(str.title, _ABSENT)])
_PUNCTUATION = {"−": "-", "’": "'", "٫": ".", "\u200b": "", "\u200e": "", "\ufeff": ""}
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234: about one, or about a thousand
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|HKD|SGD|KRW"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[^\P{{Sc}}¢]|{_CODES}|kr\.?|Rs\.?|zł|Kč|元|円|원)"
_ORNAMENTED = rf"^(?P<a>[-+(]?) ?(?P<before>{_CURRENCY})? *(?P<b>[-+(]?[\d.,' ]*?\)?) ?"
_ORNAMENTED += rf"(?P<after>{_CURRENCY}|%)?(?P<c>\)?)$"
_UNIT = r"(?: ?[%°\p{Sc}]\pL?| \pL[\pL/.\d²³]{0,9}|[\p{Ll}\p{Lo}]{1,3})"


def _pattern(mark: str) -> str:
    group = "[ '.]" if mark == "," else "[ ',]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # lakhs
    return rf"[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


def _to_ascii(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if character.isdigit():
        return character  # normalising would make 10² into 102
    return _PUNCTUATION.get(character, unicodedata.normalize("NFKC", character))


def tidy(text: pd.Series) -> pd.Series:
    """Trim the text, and give digits, signs and spaces of any script their ASCII form."""
    foreign = ~text.str.isascii()
    if foreign.any():
        ascii_of = {ord(each): _to_ascii(each) for each in set(text[foreign].str.cat())}
        text = text.mask(foreign, text[foreign].str.translate(ascii_of))
    return text.str.strip()


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$"), dtype=bool)


def is_absent(text: pd.Series) -> np.ndarray:
    """Which cells spell "missing" among numbers and dates."""
    return text.str.lower().isin(_ABSENT).to_numpy()


def is_gap(text: pd.Series) -> np.ndarray:
    """Which cells spell "missing" even among classes. Na is sodium."""
    return (text.str.lower().isin(_GAPS) & (text != "Na")).to_numpy()


def split_units(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Amounts such as ($1,200) and 12% as bare numbers, and their units. Other cells have ""."""
    units = np.full(len(text), "", dtype=object)
    if not (marked := matches(text, rf".*(?:{_CURRENCY}|%).*")).any():
        return text, units
    found = pc.extract_regex(pa.array(text[marked]), _ORNAMENTED)
    a, before, b, after, c = (part.to_pandas() for part in found.flatten())
    bare = (a + b + c).str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.strip().fillna("")
    bare = bare.mask((bare == "-") & (after != "%"), "0")  # the accounting format's zero
    sound = is_number(bare) & ((before == "") != (after == "")).to_numpy()
    marked[marked] = sound
    units[marked] = (before + after)[sound]
    text = text.copy()
    text[marked] = bare[sound].to_numpy()
    return text, units


def is_number(text: pd.Series, mark: str | None = None) -> np.ndarray:
    """Which cells are numbers with this decimal mark, or with either if none is given."""
    return matches(text, "|".join(map(_pattern, mark or MARK_NAMES)))


def is_ambiguous(text: pd.Series) -> np.ndarray:
    return matches(text, _EITHER_WAY)


def is_quantity(text: pd.Series) -> np.ndarray:
    """Which cells look like an amount with a unit or ornament: 3 kg, <5%, (40)."""
    number = "|".join(map(_pattern, MARK_NAMES))
    return matches(text, rf"['(<>~-]? ?(?:{_CURRENCY} ?|[A-Z]{{3}} )?(?:{number}){_UNIT}?[-)]?")


def marks_shown(text: pd.Series) -> dict[str, int]:
    """For each decimal mark, the number of cells that can be read with that mark alone."""
    point, comma = is_number(text, "."), is_number(text, ",")
    shown = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: count for mark, count in shown.items() if count}


def parse(text: pd.Series, mark: str) -> np.ndarray:
    """The values of cells that `is_number` accepts with this mark."""
    digits = text.str.replace(rf"[^\deE+\-{mark}]", "", regex=True).str.replace(",", ".")
    return np.asarray(pc.cast(pa.array(digits), pa.float64()))


def parse_plain(text: pd.Series, mark: str | None) -> np.ndarray | None:
    """The quick route for a column of bare numbers, or None if it needs a closer look."""
    if len(text) > _PROBED and parse_plain(text.iloc[:_PROBED], mark) is None:
        return None  # Arrow tries every cell before it reports a failure
    cells = pa.array(text)
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None  # and a comma that is not the mark fails to be cast
    if mark == ",":
        cells = pc.replace_substring(cells, ",", ".")
    cells = pc.if_else(pc.is_in(cells, _USUAL_ABSENT), None, cells)
    try:
        return np.asarray(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None
