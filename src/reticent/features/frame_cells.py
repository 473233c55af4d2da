"""Reads the cells of a data frame as `reticent predict` does, with nothing but NumPy and pandas.

Every export carries a copy of this file, and of the rules about cells that it imports. See excerpt.py.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from reticent.data_file import COMMA, POINT
from reticent.errors import InputError
from reticent.tables.cells.categories import category_key, loose_key, other_spellings
from reticent.tables.cells.dates import moments
from reticent.tables.cells.numerals import POINT_OR_THOUSANDS, readings
from reticent.tables.cells.values import PLAIN_NUMBER, TRUTHS, finite, read_date_or_quantity, spell
from reticent.tables.formats.memory import VECTOR_NAME, stacked_vectors
from reticent.tables.names import renames
from reticent.tables.reading.notation import HAS_MARK, MAY_HAVE_ORDER, Question

EXPORT_FORMAT = "reticent-export"
OUTPUTS = ("prediction", "scores")  # of an ONNX model
AS_TEXT = " (text)"  # ends the name of the second ONNX input of a column that has words among its numbers

Description = Mapping[str, Any]  # of an export, or of one of its columns

_is_plain, _may_be_thousands, _has_mark, _may_have_order = (
    re.compile(pattern, re.ASCII).search for pattern in (PLAIN_NUMBER, POINT_OR_THOUSANDS, HAS_MARK, MAY_HAVE_ORDER)
)


def onnx_inputs(session: Any, rows: Any) -> dict[str, np.ndarray]:
    """What an ONNX Runtime session of an exported model must be given for these rows.

    Raises ValueError if a column is lacking, or if a cell such as 01/02/2024 can be read in two ways.
    """
    metadata = session.get_modelmeta().custom_metadata_map
    description = {key: json.loads(metadata[key]) for key in ("columns", "decimal_commas")}
    cells, feed = read_columns(rows, description), {}
    for column in description["columns"]:
        name, own = input_name(column["name"], cells), cells[column["name"]]
        if column["type"] == "category":
            feed[name] = _exact_spellings(column["values"], own)
        elif column["type"] == "vector":
            feed[name] = (own.toarray() if hasattr(own, "toarray") else own).reshape(-1, *column["shape"])
        else:
            feed[name] = own[0][:, None]
            if "words" in column:
                feed[column["name"] + AS_TEXT] = _exact_spellings(column["words"], own[1])
    return {entry.name: feed[entry.name] for entry in session.get_inputs()}


def input_name(column: str, columns: Collection[str]) -> str:
    """An ONNX input has its column's name, unless an output has that name."""
    name = column
    while name in OUTPUTS or (name != column and name in columns):
        name += "_"
    return name


def read_columns(rows: Any, description: Description) -> dict[str, Any]:
    """For each column, its numbers with the codes of its words, its category's codes, its texts or its vectors."""
    given, cells, notation = _by_name(rows, description["columns"]), {}, _FrameNotation()
    for column in description["columns"]:
        name, kind = column["name"], column["type"]
        if kind == "vector":
            cells[name] = _vectors(given[name], column)
        elif kind == "text":
            cells[name] = _texts(given[name])
        elif kind == "category":
            cells[name] = _codes(_texts(given[name]), column["values"])
        else:
            cells[name] = _numbers_and_words(given[name], column, notation)
    notation.require_points(description["decimal_commas"])
    return cells


def read_number(cell: str, unit: str, is_flag: bool) -> float:
    """A column of 0 and 1 is a flag, which also takes words such as True and no."""
    if is_flag and cell.lower() in TRUTHS:
        return TRUTHS.index(cell.lower()) % 2
    return float(cell) if _is_plain(cell) else read_date_or_quantity(cell, unit)


def code_among(cell: str, values: tuple[str, ...]) -> int:
    """The cell's position in `values`, or -1. The exact spelling wins, then an equivalent one, then a loose one."""
    exact, equivalent, loose = _places_by_key(values)
    if cell in exact:
        return exact[cell]
    return equivalent.get(category_key(cell), loose.get(loose_key(cell), -1))


class _FrameNotation:
    """Lets the other cells of a column settle those that can be read in two ways, such as 1,234 and 01/02/2024."""

    def __init__(self) -> None:
        self._has_commas = False
        self._taken_for_points: dict[str, str] = {}  # a cell like 1.234, in each column that shows no decimal point

    def settled(self, texts: list[str], name: str) -> list[str]:
        counts = Counter(texts)
        marked = {cell: count for cell, count in counts.items() if _has_mark(cell)}
        unsure = {cell: count for cell, count in marked.items() if _may_be_thousands(cell)}
        dressed = {cell: count for cell, count in marked.items() if not _is_plain(cell)}
        dated = {cell: count for cell, count in counts.items() if _may_have_order(cell)}
        decimals = Question(readings, "Convert the column to numbers.", None)
        if points := sum(marked.values()) - sum(unsure.values()) - sum(dressed.values()):
            decimals.witnesses[POINT] = points
        spellings: dict[str, str] = {}
        for question, some in ((decimals, dressed), (Question(moments, "Convert the column to dates.", None), dated)):
            if doubtful := question.weigh(some):
                question.first_doubt = f"The column {name!r} has {next(iter(doubtful))!r}"
                way = question.answer()
                spellings |= {cell: spell(found[way]) for cell, found in doubtful.items()}
        self._has_commas |= COMMA in decimals.witnesses
        if unsure and POINT not in decimals.witnesses:
            self._taken_for_points[name] = next(iter(unsure))
        return [spellings.get(cell, cell) for cell in texts] if spellings else texts

    def require_points(self, expects_commas: bool) -> None:
        for name, cell in self._taken_for_points.items():
            if self._has_commas or expects_commas:
                others = "other cells have" if self._has_commas else "the model's own file had"
                raise InputError(
                    f"The column {name!r} has {cell!r}, and {others} a decimal comma. Convert the column to numbers."
                )


def _by_name(rows: Any, columns: Sequence[Description]) -> dict[str, Any]:
    wanted = [column["name"] for column in columns]
    if wanted == [VECTOR_NAME] and columns[0]["type"] == "vector" and not isinstance(rows, pd.DataFrame | pd.Series):
        return {VECTOR_NAME: rows[VECTOR_NAME] if type(rows) is dict else rows}  # one array or sparse matrix
    frame = pd.DataFrame(rows)
    names = [f"{VECTOR_NAME}{name}" if isinstance(name, int) else str(name).strip() for name in frame.columns]
    new = renames(names, wanted)
    names = [new.get(name, name) for name in names]
    counts, places = Counter(names), {name: place for place, name in enumerate(names)}
    for name in wanted:
        if counts[name] != 1:
            raise InputError(f"The model needs one column named {name!r}, and the rows have {counts[name] or 'none'}.")
    return {name: frame.iloc[:, places[name]] for name in wanted}


def _holds_numbers(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf"


def _texts(cells: pd.Series) -> list[str]:
    if _holds_numbers(cells):
        values, places = np.unique(cells.to_numpy(), return_inverse=True)
        return list(np.array([spell(value) for value in values], dtype=object)[places])
    values = cells.astype(object).tolist()
    kinds = set(map(type, values))
    if kinds & {list, np.ndarray}:
        raise InputError(f"The column {cells.name!r} holds vectors, where single values are needed.")
    # Only text is spelled once for all its repeats: True equals 1, and is spelled otherwise.
    return _for_each(spell, values) if kinds == {str} else list(map(spell, values))


def _for_each(function: Callable[[str], Any], texts: list[str]) -> list[Any]:
    results = {cell: function(cell) for cell in set(texts)}
    return [results[cell] for cell in texts]


def _numbers_and_words(cells: pd.Series, column: Description, notation: _FrameNotation) -> tuple[np.ndarray, ...]:
    words = column.get("words")
    if _holds_numbers(cells):
        numbers, texts = cells.to_numpy(), _texts(cells) if words else []
    else:
        texts = notation.settled(_texts(cells), column["name"])
        read = partial(read_number, unit=column.get("unit", ""), is_flag=column.get("flag", False))
        numbers = np.array(_for_each(read, texts))
    return finite(numbers), _codes(texts, words) if words else np.full(len(cells), -1)


def _codes(texts: list[str], values: Sequence[str]) -> np.ndarray:
    return np.array(_for_each(partial(code_among, values=tuple(values)), texts), dtype=np.int64)


@lru_cache(maxsize=1024)
def _places_by_key(values: tuple[str, ...]) -> list[dict[str, int]]:
    """Where two values share a key, the first has it."""
    backwards = list(enumerate(values))[::-1]
    places = [{key(value): place for place, value in backwards} for key in (str, category_key, loose_key)]
    return [*places[:2], other_spellings(values) | places[2]]


def _exact_spellings(values: Sequence[str], codes: np.ndarray) -> np.ndarray:
    unknown = max(values, key=len) + "?"
    return np.array([*values, unknown], dtype=object)[codes, None]


def _vectors(cells: Any, column: Description) -> Any:
    """Flat and finite. A sparse matrix stays sparse."""
    is_sparse, shape = hasattr(cells, "tocsr"), tuple(column["shape"])
    if isinstance(cells, pd.Series | list):
        cells = stacked_vectors(pd.Series(cells, dtype=object).to_numpy())
    if cells.shape[1:] != shape:
        raise InputError(f"The column {column['name']!r} must hold vectors of shape {shape}, not {cells.shape[1:]}.")
    if not is_sparse:
        return np.nan_to_num(finite(cells)).reshape(len(cells), math.prod(shape))
    vectors = cells.tocsr(copy=True)
    vectors.data = np.nan_to_num(finite(vectors.data))
    return vectors
