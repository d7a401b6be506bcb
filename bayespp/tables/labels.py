"""When two spellings are one label: classes, categories, actions and headers."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

type Label = str | int | float | bool

MISSING = -1
UNSEEN = -2

_INVISIBLE = re.compile("[\0\u200b\u2060\ufeff]")  # from padded exports, web pages, joined files
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_ANSWERS = [{"y", "n"}, {"t", "f"}, {"m", "f"}, {"yes", "no"}, {"ja", "nein"}, {"si", "no"}]


def trim(text: str) -> str:
    return _INVISIBLE.sub("", text).strip()


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", trim(text)).split())


def fold(text: str) -> str:
    """The text with differences of case, spacing and Unicode form removed."""
    return _normal(text).casefold()


def fold_name(name: str) -> str:
    """As `fold`, and with words joined: Calc Vol, calc_vol and Calc.Vol. x1.1 is not x11."""
    words = re.sub(r"(?<=[^\W_])[ _.-]+(?=[^\W_])", " ", fold(name))
    return re.sub(r"(?<!\d) | (?!\d)", "", words)


def plain(value: object) -> Label:
    """A cell as a plain Python value. Whole floats become ints, and dates become ISO text."""
    if isinstance(value, np.generic):
        # Going through text keeps a float32 0.1 equal to 0.1.
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, int):
        return value
    if hasattr(value, "as_integer_ratio"):  # float, Decimal or Fraction
        number = float(value)  # type: ignore[arg-type]
        return int(value) if number.is_integer() else number  # type: ignore[call-overload]
    return str(value).removesuffix(" 00:00:00") if hasattr(value, "year") else str(value)


def _value(label: Label) -> int | float | None:
    """The number that a label spells, if it spells one."""
    if not isinstance(label, str):
        return label
    text = fold(label)
    if not _NUMERAL.fullmatch(text):
        return {"true": 1, "false": 0}.get(text)
    return int(text) if text.isdecimal() and len(text) < 100 else float(text)


class Matcher:
    """Finds the level that a label means, in constant time per label."""

    def __init__(self, levels: Iterable[Label]) -> None:
        self._levels = list(map(plain, levels))
        self._exact = {repr(level): at for at, level in reversed(list(enumerate(self._levels)))}

    @cached_property
    def _positions(self) -> dict[tuple[str, object], list[int]]:
        positions = defaultdict(list)
        for position, level in enumerate(self._levels):
            for key in self._keys(level, as_text=isinstance(level, str)):
                positions[key].append(position)
        return positions

    def __call__(self, label: Label) -> int | None:
        label = plain(label)
        if (exact := self._exact.get(repr(label))) is not None:
            return exact
        # Values are compared across types only, so the texts "01" and "1" stay apart.
        for key in self._keys(label, as_text=not isinstance(label, str)):
            if found := self._positions.get(key):
                return found[0] if len(found) == 1 else None
        return None

    @staticmethod
    def _keys(label: Label, as_text: bool) -> Iterable[tuple[str, object]]:
        """Other ways to recognise a label, strictest first."""
        yield "trimmed", trim(str(label))
        yield "normal", (normal := _normal(str(label)))
        yield "folded", normal.casefold()
        if (value := _value(label)) is not None:
            yield "value of text" if as_text else "value", value
            if not isinstance(label, str):
                yield "boolean or number", value


def matcher(levels: Iterable[Label]) -> Matcher:
    """A fit's levels are the same for every row that it decides, so recent ones are kept."""
    return _matcher(*levels)


@lru_cache(maxsize=256, typed=True)
def _matcher(*levels: Label) -> Matcher:
    return Matcher(levels)


def match_label(label: Label, levels: Iterable[Label]) -> int | None:
    """The position of the level that `label` means, or None if none or several could be meant."""
    return matcher(levels)(label)


def merge_spellings(labels: Sequence[Label], counts: Iterable[int]) -> list[Label]:
    """The commonest spelling of each label, in order of first appearance."""
    texts = [_normal(str(label)) for label in labels]
    if len(set(map(str.casefold, texts))) == len(texts):
        return list(labels)
    spellings: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        spellings[text.casefold()].add(text)
    codes = _codes(spellings)
    groups: dict[str, Counter[Label]] = defaultdict(Counter)
    for label, text, count in zip(labels, texts, counts, strict=True):
        groups[text if text.casefold() in codes else text.casefold()][label] += count
    return [min(group, key=lambda one: (-group[one], repr(one))) for group in groups.values()]


def _codes(spellings: dict[str, set[str]]) -> set[str]:
    """The folded labels whose case is meant, as in Aa and aa or mPa and MPa, unlike Own and OWN."""
    varied = {key: each for key, each in spellings.items() if len(each) > 1}
    mixed = {key for key, each in varied.items() if _is_mixed_case(key, each)}
    short = {key for key in varied if len(key) <= 2} - mixed
    genotypes = {key for key in short if key == key[:1] * 2 and key.title() in varied[key]}
    careless = [key for key in short - genotypes if {key, key.upper()} <= varied[key]]
    if len(careless) > 1:  # NY and ny beside CA and ca
        return mixed
    answers = {word for pair in _ANSWERS if pair <= spellings.keys() for word in pair}
    return (mixed | short) - answers


def _is_mixed_case(key: str, spellings: set[str]) -> bool:
    """A longer label needs two such spellings, since one may be a name: OneFam beside ONEFAM."""
    mixed = [s for s in spellings if s not in (s.lower(), s.upper(), s.title(), s.capitalize())]
    return len(mixed) > (0 if len(key) <= 4 else 1)
