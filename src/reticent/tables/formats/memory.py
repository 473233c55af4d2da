"""Tables that are already in memory: data frames, Arrow tables, arrays and sparse matrices."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy

from reticent.errors import InputError
from reticent.tables.cells.values import FEW_CELLS, spell, spell_among_commas, text_array, trimmed
from reticent.tables.expectation import ANYTHING, Expected
from reticent.tables.id_names import may_name_a_person
from reticent.tables.limits import prevailing, require_few_columns
from reticent.tables.names import checked_names, folded, repeated_names
from reticent.tables.table import Cells, Table, is_sparse_matrix

VECTOR_NAME = "x"
# An array of fractions wider than this is taken for one embedding a row, which needs no range for each column.
WIDEST_PLAIN_ARRAY = 255
_LARGEST_EXACT_FLOAT = 2**53


def from_memory(data: Any, source: str, expected: Expected = ANYTHING) -> Table:
    if isinstance(data, dict) and not is_sparse_matrix(data):
        return _from_columns(list(data), list(data.values()), source, expected)
    if isinstance(data, pd.DataFrame):
        # An index of people's ids says whose rows they are, as a column would.
        ids = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
        is_read = (expected.is_private or name in expected.features for name in ids)
        ids = [name for name in compress(ids, is_read) if name == expected.unit or may_name_a_person(name)]
        data = data.reset_index(ids) if ids else data
        names = [f"{VECTOR_NAME}{name}" if isinstance(name, int) else name for name in data.columns]
        return _from_columns(names, _columns_of(data), source, expected)
    if isinstance(data, pd.Series):
        return from_memory(data.to_frame(), source, expected)
    if hasattr(data, "__arrow_c_stream__"):
        arrow = pa.table(data)
        return _from_columns(arrow.column_names, arrow.columns, source, expected)
    return _from_array(data, source, expected)


def _columns_of(frame: pd.DataFrame) -> list[Any]:
    """Making a Series of each column would take longer than answering a few rows does."""
    if len(frame) > FEW_CELLS:
        return [values for _, values in frame.items()]
    by_column = zip(frame.dtypes.tolist(), frame.to_numpy(object).T, strict=True)
    return [
        cells.astype(kind) if isinstance(kind, np.dtype) and kind.kind in "iuf" else cells for kind, cells in by_column
    ]


def column_cells(values: Any, *, among_commas: bool = False) -> Cells:
    """`among_commas` says that the table's text has decimal commas."""
    if type(values) is np.ndarray and values.dtype.kind in "iuf":
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray) and pa.types.is_decimal(values.type):
        values = decimal_values(values.cast(pa.string()), among_commas=among_commas)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _arrow_cells(pa.chunked_array([values]) if isinstance(values, pa.Array) else values)
    if is_sparse_matrix(values):
        return scipy.sparse.csr_array(values)
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.StringDtype):
        return _arrow_cells(pa.chunked_array(pa.array(values)))
    if isinstance(values, pd.Series) and not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"):
        values = values.astype(object)
    array = as_array(values)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and imaginary parts as two columns.")
    if array.dtype.kind in "iuf":
        return array
    if array.ndim > 1 or any(isinstance(cell, list | np.ndarray) for cell in array):
        return stacked_vectors(array)
    return text_array(list(map(spell_among_commas if among_commas else spell, array)))


def decimal_values(text: pa.Array, *, among_commas: bool) -> np.ndarray | list[Decimal | None]:
    """Floats are far quicker, and serve wherever they would be spelled as the decimals are."""
    floats = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if among_commas or (np.abs(floats) >= _LARGEST_EXACT_FLOAT).any():
        return [cell and Decimal(cell) for cell in text.to_pylist()]
    return floats


def as_array(values: Any) -> np.ndarray:
    # NumPy would turn every cell of a list into text because of one.
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)


def _from_array(data: Any, source: str, expected: Expected) -> Table:
    array = data if is_sparse_matrix(data) else as_array(data)
    if array.ndim == 1 and array.dtype.kind in "OUT":  # a list of texts
        array = array[:, None]
    if array.ndim < 2:
        raise InputError(f"Expected a 2D array of rows and columns as {source}. Reshape your data with reshape(-1, 1).")
    if array.shape[1] == 0:
        raise InputError(f"Found 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    is_wide = array.shape[1] > WIDEST_PLAIN_ARRAY and not isinstance(data, list | tuple)
    if is_sparse_matrix(array) or array.ndim > 2 or (is_wide and _is_embedding(array, source, expected)):
        vectors = _as_numbers(array) if array.ndim == 2 and array.dtype.kind in "bO" else array
        return _from_columns([VECTOR_NAME], [vectors], source, expected)
    require_few_columns(array.shape[1], source)
    return _from_columns([f"{VECTOR_NAME}{place}" for place in range(array.shape[1])], list(array.T), source, expected)


def _is_embedding(array: np.ndarray, source: str, expected: Expected) -> bool:
    """Not by the array's type, since one NaN turns integers into doubles, and one None turns either into objects."""
    if asked := [name for name in expected.names if re.fullmatch(rf"{VECTOR_NAME}\d*", name)]:
        return VECTOR_NAME in asked
    if array.dtype.kind not in "fO" or array.dtype in (np.float16, np.float32):
        return bool(array.dtype.kind == "f")
    kinds = Counter(bool((row != np.floor(row))[~np.isnan(row)].any()) for row in _as_numbers(array))
    if array.dtype.kind == "O":
        has_words = sum(any(isinstance(cell, str) for cell in row) for row in array)
        kinds = Counter({True: max(0, kinds[True] - has_words), False: min(len(array), kinds[False] + has_words)})
    return prevailing(
        kinds or Counter([False]),
        f"Many rows of {source} hold fractions and many do not, so it may be a table or one vector a row. "
        f"Give a table as a data frame, and vectors as {{{VECTOR_NAME!r}: array}}.",
    )


def _as_numbers(array: Any) -> Any:
    if array.dtype.kind != "O":
        return array.astype(np.float64, copy=False)
    return np.vectorize(lambda cell: cell if isinstance(cell, float | np.number | int) else np.nan, [float])(array)


def _arrow_cells(column: pa.ChunkedArray) -> Cells:
    if pa.types.is_dictionary(column.type):
        kind = pa.large_string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        column = pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks], kind)
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:  # some cell is not UTF-8
            return text_array([spell(cell) for cell in column.cast(pa.large_binary()).to_pylist()])
        return trimmed(column.cast(pa.large_string()).combine_chunks())
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count):
        return column.to_numpy()
    if pa.types.is_integer(kind):  # floats could hold the gaps, and not every digit
        return trimmed(column.combine_chunks())
    inner = kind
    while pa.types.is_list(inner) or pa.types.is_large_list(inner) or pa.types.is_fixed_size_list(inner):
        inner = inner.value_type
    if inner != kind and (pa.types.is_floating(inner) or pa.types.is_integer(inner) or pa.types.is_boolean(inner)):
        return stacked_vectors(column.to_numpy())
    try:
        return text_array([spell(value) for value in column.to_pylist()])
    except (OverflowError, ValueError):
        return text_array([_spelled(cell) for cell in column])


def _spelled(cell: pa.Scalar) -> str:
    try:
        return spell(cell.as_py())
    except (OverflowError, ValueError):  # such as a date past the year 9999, which stands for "never"
        return ""


def _id_cells(values: Any) -> Cells:
    """Ids that are bytes are kept whole, where text would be trimmed and decoded."""
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    if not (("binary" in str(values.type)) if is_arrow else any(isinstance(cell, bytes) for cell in values)):
        return column_cells(values)
    cells = values.to_pylist() if is_arrow else values
    return text_array([cell.hex() if isinstance(cell, bytes) else spell(cell) for cell in cells])


def stacked_vectors(vectors: np.ndarray) -> np.ndarray:
    """A missing vector becomes zeros, so that it cannot turn the column into text."""
    present = np.array([isinstance(vector, list | np.ndarray) or spell(vector) != "" for vector in vectors], dtype=bool)
    try:
        given = np.stack([np.asarray(vector, dtype=np.float32) for vector in vectors[present]])
        stacked = np.zeros((len(vectors), *given.shape[1:]), dtype=np.float32)
        stacked[present] = given
        return stacked
    except (TypeError, ValueError) as error:
        raise InputError("A column of vectors must hold numbers, as many in each row. Pad or drop the rest.") from error


def _from_columns(header: list[Any], given: list[Any], source: str, expected: Expected) -> Table:
    names, columns = checked_names(header, source, expected), []
    expected, has_commas = expected.under_header(names), expected.layout.has_decimal_commas
    ids = set(map(folded, {expected.unit or ""} | set(expected.kept).difference(expected.features)))
    for name, values in zip(names, given, strict=True):
        try:
            is_id = folded(name) in ids
            columns.append(_id_cells(values) if is_id else column_cells(values, among_commas=has_commas))
        except InputError:
            is_unused = expected.is_complete and folded(name) not in map(folded, expected.names)
            if not is_unused and not expected.passes_over(name):
                raise
            columns.append(text_array([""] * len(values)))
    lengths = {len(cells) if isinstance(cells, pa.Array) else cells.shape[0] for cells in columns}
    if len(lengths) > 1:
        raise InputError(f"The columns of {source} differ in length. Give each one cell for every row.")
    table = Table(dict(zip(names, columns, strict=True)), lengths.pop(), source)
    table.repeated = repeated_names(header)
    return table


# Some rows of a table, on their way in.

CELLS_PER_BATCH = 500_000


@dataclass(frozen=True)
class Batch:
    table: Table
    lines: Sequence[int]  # where each row is in its file
    noun: str = "Line"

    @classmethod
    def of(cls, names: Sequence[str], rows: Sequence[Sequence[str]], lines: Sequence[int], source: str) -> "Batch":
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        cells = {name: trimmed(text_array(column)) for name, column in zip(names, columns, strict=True)}
        return cls(Table(cells, len(rows), source), lines)

    @classmethod
    def counted(cls, table: Table, before: int = 0) -> "Batch":
        """For a format that has no lines."""
        return cls(table, range(before + 1, before + len(table) + 1), "Row")

    def place(self, row: int) -> str:
        return f"{self.noun} {self.lines[row]} of {self.table.source}"


def rows_per_batch(columns: int) -> int:
    return 1 + CELLS_PER_BATCH // max(columns, 1)
