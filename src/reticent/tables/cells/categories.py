"""Which spellings name one category. Like every rule about cells, these look at one cell alone."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.tables.cells.values import FEW_CELLS, TRUTHS, respelled, text_array

# "NA", "None" and "-" are left out: they can be Namibia, no treatment and a negative test.
NO_CATEGORY = ("", "?", "n/a", "#n/a", "nan", "null", "\\n", "<na>")

_SAS_ZERO = "5.397605346934028e-79"  # what pandas makes of a 0 in a SAS transport file
_RESPELLED = text_array(["TRUE", "true", "FALSE", "false", _SAS_ZERO])
_EQUIVALENTS = (
    (f"^{_SAS_ZERO}$", "0"),
    (r"^(-?\d+)\.0+$", r"\1"),
    ("^(TRUE|true)$", "True"),
    ("^(FALSE|false)$", "False"),
)
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])")
_BAD_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")
_AS_DIGIT = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_ROUND_TRIP = re.compile(r"^\+?(-?\d+)(?:\.0+)?$|^(\d{1,3})[.,](\d{3})$")


def category_keys(text: pa.Array) -> pa.Array:
    """Text without the differences that a data frame, a spreadsheet or macOS brings to its spelling."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = respelled(text, lambda cell: unicodedata.normalize("NFC", cell))
    # Plain searches are far quicker to set up than the patterns, and most columns need none of them.
    if not pc.any(
        pc.or_(pc.ends_with(text, ".0"), pc.or_(pc.ends_with(text, "00"), pc.is_in(text, _RESPELLED)))
    ).as_py():
        return text
    for pattern, replacement in _EQUIVALENTS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def category_key(cell: str) -> str:
    """`category_keys` for one cell. Exports use it, because they run without Arrow."""
    key = unicodedata.normalize("NFC", cell)
    for pattern, replacement in _EQUIVALENTS:
        key = re.sub(pattern, replacement, key, flags=re.ASCII)
    return key


def loose_key(cell: str) -> str:
    """The same whatever the case, the letters' width, what parts its words, a last full stop or a plus sign."""
    key = _BAD_BYTE.sub("\ufffd", _BETWEEN_WORDS.sub(" ", unicodedata.normalize("NFKC", cell).casefold()))
    return "" if key in NO_CATEGORY else _ROUND_TRIP.sub(r"\1\2\3", key.removesuffix(".") or key)


def word_keys(text: pa.Array) -> pa.Array:
    """One key for all spellings of a value, for where no list of values may be known."""
    return respelled(
        category_keys(text),
        lambda cell: (
            cell if cell[-1:].isdecimal() and cell[0].isdecimal() else _AS_DIGIT.get(key := loose_key(cell), key)
        ),
    )


def codes_among(text: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    """Each cell's position in `values`, or -1. The exact spelling wins, then an equivalent one, then a loose one."""
    if len(text) <= FEW_CELLS and set(cells := text.to_pylist()).issubset(values):
        return np.array([values.index(cell) for cell in cells], dtype=np.int32)
    known = text_array(values)
    codes = pc.index_in(text, known)
    if codes.null_count:
        codes = pc.coalesce(codes, pc.index_in(category_keys(text), category_keys(known)))
    if codes.null_count:
        spellings, places = _loose_spellings(values)
        codes = pc.coalesce(codes, places.take(pc.index_in(respelled(text, loose_key), spellings)))
    return np.asarray(pc.fill_null(codes, -1))


def other_spellings(values: tuple[str, ...]) -> dict[str, int]:
    """What another program may turn these values into: 038.90 loses its zeros, and True becomes 1 or yes."""
    keys = [loose_key(value) for value in values]
    bare = [f"{float(key):.12g}" if re.fullmatch(r"\d+(\.\d+)?", key, re.ASCII) else key for key in keys]
    found = {key: place for place, key in enumerate(bare) if key != keys[place] and bare.count(key) == 1}
    sides = [(*TRUTHS[side::2], str(side)) for side in (0, 1)]
    held = [[place for place, key in enumerate(keys) if key in side] for side in sides]
    if all(held):  # with both sides there, F is not "female"
        found |= {word: places[0] for side, places in zip(sides, held, strict=True) for word in side}
    return found


def count_values(text: pa.Array) -> dict[str, int]:
    """How often each value occurs, sorted by value so that the order says nothing about the rows."""
    counts = pc.value_counts(text)
    return dict(sorted(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)))


@lru_cache(maxsize=1024)
def _loose_spellings(values: tuple[str, ...]) -> tuple[pa.Array, pa.Array]:
    others = other_spellings(values)
    return text_array([*map(loose_key, values), *others]), pa.array([*range(len(values)), *others.values()], pa.int32())


def label_key(label: str) -> str:
    key = loose_key(category_key(label)) or label
    return _AS_DIGIT.get(key, key)


def merged_spellings(counts: dict[str, int]) -> dict[str, int]:
    """Labels such as 1, 1.0, yes and Yes as one, under the commonest spelling."""
    spellings: dict[str, str] = {}
    merged: dict[str, int] = {}
    keys = {label: label_key(label) for label in counts}
    # A letter alone may be any class. It is a yes or a no only if its opposite is there too, and nothing else.
    for letters in ({"n": "0", "y": "1"}, {"f": "0", "t": "1"}):
        if set(keys.values()) - {"", "?"} <= {*letters, "0", "1"} and letters.keys() <= set(keys.values()):
            keys = {label: letters.get(key, key) for label, key in keys.items()}
    for label in sorted(counts, key=lambda label: -counts[label]):
        name = spellings.setdefault(keys[label], category_key(label) if label == _SAS_ZERO else label)
        merged[name] = merged.get(name, 0) + counts[label]
    return dict(sorted(merged.items()))
