"""How a category may be spelled. An ONNX graph looks cells up in a table, because it cannot run reticent's rules."""

import io
import re
import unicodedata

import pandas as pd

from reticent.features.columns import CategoryEncoding
from reticent.tables import category_keys, codes_among, text_array
from reticent.tables.cells.categories import NO_CATEGORY, other_spellings

_MOST_ZEROS = 8
_PADDINGS = ("{}", " {}", "{} ", " {} ")  # what "a, b" in a CSV file leaves


def codes_by_spelling(values: tuple[str, ...]) -> dict[str, int]:
    spellings = [*values, *(change(mark) for mark in NO_CATEGORY for change in (str.lower, str.upper))]
    for key in [*category_keys(text_array(values)).to_pylist(), *other_spellings(values)]:
        spellings += [key, key.upper(), key.lower(), key.capitalize(), f"{key}.", unicodedata.normalize("NFD", key)]
        if re.fullmatch(r"-?[0-9]+", key):
            spellings += [f"{key}.{'0' * zeros}" for zeros in range(1, _MOST_ZEROS + 1)]
    codes = zip(spellings, codes_among(text_array(spellings), values).tolist(), strict=True)
    return {padding.format(spelling): code for spelling, code in codes for padding in _PADDINGS}


def lost_by_pandas(column: CategoryEncoding) -> list[str]:
    """The categories, such as "None", that `read_csv` turns into missing cells unless told not to."""
    values = pd.Series([value for value in column.values if value], dtype=object)
    return list(values[pd.read_csv(io.StringIO(values.to_csv()), dtype=str).iloc[:, 1].isna()])
