"""What one cell means. Every rule here looks at a cell alone, so no row can change how another is read."""

import math
import numbers
from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reticent.tables.cells.dates import read_date
from reticent.tables.cells.numerals import beyond_doubt, in_unit, read_numeral, read_quantity

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_MISSING_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "none", "nil", "missing", "unknown")
# These spellings only keep a column of numbers from being taken for categories. As categories they keep their meaning.
MISSING_SPELLINGS = ("", "?", "-", "--", "–", "—", ".", *_MISSING_WORDS, *_SPREADSHEET_ERRORS)
# Labels are stricter: "None" and "NA" can be real classes.
NO_LABEL = ("", "?")

TRUTHS = ("false", "true", "no", "yes", "n", "y", "f", "t")
PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_INFINITY = r"^[+-]?inf(inity)?$"
# Items between bars or semicolons; three between commas; two codes; or a list as JSON or Python writes it.
_LIST = r"""\w ?[|;^] ?\w|\w, ?[\w .-]+, ?\w|[A-Za-z]\w*,[A-Za-z]|^[A-Z]\d[\w.]* ?[ ,/+] ?[A-Z]\d|^[\[{] ?["']"""
LARGEST_NUMBER = 1e30  # leaves room for sums of squares
# What surveys, registries and credit bureaus write among numbers for "does not know", "refused" or "no file".
_HIGH_CODES = [*(10**digits - less for digits in range(2, 8) for less in (1, 2, 3, 4)), 77, 777, 7777, 88, 888, 8888]
SPECIAL_CODES = np.sort([*_HIGH_CODES, *(-code for code in _HIGH_CODES), *range(-9, 0)])
_MOST_DIGITS = 100  # Arrow's widest decimal has 76


def spell(value: object) -> str:
    """A Python value as text. 1 and 1.0 agree, because one missing cell turns a data frame's integers into floats."""
    if isinstance(value, str):
        return value.strip().encode(errors="replace").decode()
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(int(value)) if float(value).is_integer() else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if isinstance(value, Decimal):  # without the zeros of its scale; a whole one may be an id, and keeps every digit
        is_whole = value.is_finite() and value.adjusted() < _MOST_DIGITS and value == int(value)
        return "" if value.is_nan() else spell(int(value) if is_whole else float(value))
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, date | datetime) else str(value)


def spell_among_commas(value: object) -> str:
    """For a table whose text has decimal commas. A stored number has a decimal point all the same."""
    return beyond_doubt(spell(value)) if isinstance(value, float | np.floating | Decimal) else spell(value)


FEW_CELLS = 8  # for so few, Python is quicker than setting up a call to Arrow


def text_array(values: Iterable[str]) -> pa.Array:
    return pa.array(values, type=pa.large_string())


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.fill_null(text.cast(pa.large_string()), ""))


def respelled(text: pa.Array, change: Callable[[str], str]) -> pa.Array:
    encoded = text.dictionary_encode()
    return text_array([change(cell) for cell in encoded.dictionary.to_pylist()]).take(encoded.indices)


def parse_numbers(text: pa.Array) -> np.ndarray:
    """Floats, with NaN for whatever is not a finite number."""
    return _parse(text, read_numeral)


def parse_quantities(text: pa.Array, unit: str = "") -> np.ndarray:
    """Numbers, also with a mark or a unit, which is converted to `unit`; and dates as their number of days."""
    return _parse(text, lambda cell: read_date_or_quantity(cell, unit))


def read_date_or_quantity(cell: str, unit: str) -> float:
    """The value of a cell that is not a plain number, or NaN."""
    if (value := read_date(cell)) == value or (value := read_numeral(cell)) == value:
        return value
    return in_unit(*read_quantity(cell), unit)


def parse_truths(text: pa.Array) -> np.ndarray:
    """1 for a word such as True or yes, 0 for its opposite, and NaN for anything else."""
    places = pc.index_in(pc.utf8_lower(text), text_array(TRUTHS))
    return np.asarray(places.cast(pa.float64()).fill_null(np.nan)) % 2


def _parse(text: pa.Array, read_other: Callable[[str], float]) -> np.ndarray:
    are_digits = pc.all(pc.ascii_is_decimal(text)).as_py()  # far quicker to tell than the pattern
    plain = text if are_digits else pc.if_else(pc.match_substring_regex(text, PLAIN_NUMBER), text, None)
    values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    if plain.null_count:
        others = text.filter(plain.is_null()).dictionary_encode()
        read = np.array([read_other(cell) for cell in others.dictionary.to_pylist()])
        values[np.isnan(values)] = read[np.asarray(others.indices)]
    return finite(values)


def finite(values: np.ndarray) -> np.ndarray:
    floats = values.astype(np.float64)
    return np.where(np.isfinite(floats), np.clip(floats, -LARGEST_NUMBER, LARGEST_NUMBER), np.nan)


def looks_missing(text: pa.Array) -> np.ndarray:
    lower = pc.utf8_lower(text)
    missing = pc.or_(pc.is_in(lower, text_array(MISSING_SPELLINGS)), pc.match_substring_regex(lower, _INFINITY))
    return np.asarray(missing)


def has_label(text: pa.Array) -> np.ndarray:
    return ~np.asarray(pc.is_in(text, text_array(NO_LABEL)))


def looks_like_prose(text: pa.Array) -> np.ndarray:
    """Or like a list, which is read as text too."""
    return (np.asarray(pc.count_substring(text, " ")) >= 3) | np.asarray(pc.match_substring_regex(text, _LIST))


def looks_like_code(text: pa.Array) -> np.ndarray:
    """Digits with a leading zero, as in a postcode, or after a capital, as in a diagnosis."""
    return np.asarray(pc.match_substring_regex(text, r"^(0\d+|[A-Z]\d{2,4})(\.\d+)?$"))
