"""Files of arrays: NumPy's npz and npy, and libsvm."""

import io
import itertools
import re
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np
import scipy

from reticent.data_file import DataFile
from reticent.errors import InputError, listing, suggestion
from reticent.tables.cells.values import text_array
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import ZIP, archive, damaged, seekable, text_lines
from reticent.tables.formats.memory import VECTOR_NAME, WIDEST_PLAIN_ARRAY, Batch, from_memory
from reticent.tables.limits import LONGEST_LINE, require_few_cells
from reticent.tables.table import Cells, Table

# NumPy's npz and npy files.

_PART = re.compile(r"(?:^(train|test|val|valid)_|_(train|test|val|valid)$)")


def array_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    arrays = _chosen_part(_load(stream, file), file)
    columns: dict[str, Any] = {}
    if len({array.shape[0] for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name!r} {array.shape}" for name, array in arrays.items())
        raise InputError(f"The arrays of {file} differ in length: {shapes}. Save only those with a cell for each row.")
    for name, array in arrays.items():
        if not array.shape[0]:  # such an array may claim any width at no cost
            raise InputError(f"There are no rows in {file}. Export it again.")
        if array.dtype.names:
            columns |= {field: array[field] for field in array.dtype.names}
        elif array.ndim == 1 or array.shape[1:] == (1,):
            columns[name] = array.reshape(-1)
        else:  # under the names that the same array has in Python: x0, x1, ... or x
            asked = [VECTOR_NAME + n.removeprefix(name.lower()) for n in expected.names if n.startswith(name.lower())]
            own = from_memory(array, str(file), Expected(tuple(asked))).columns
            columns |= {name.lower() + key.removeprefix(VECTOR_NAME): cells for key, cells in own.items()}
    try:
        yield Batch.counted(from_memory(columns, str(file), expected))
    except SystemError as error:  # which is how NumPy reports it
        raise damaged(str(file), "some text holds no known character") from error


def _load(stream: io.BufferedReader, file: DataFile) -> dict[str, Any]:
    is_zip, content = stream.peek(4).startswith(ZIP), seekable(stream)
    is_sparse = is_zip and {"format.npy", "data.npy", "shape.npy"} <= set(archive(content, str(file)).namelist())
    content.seek(0)
    try:
        loaded = scipy.sparse.load_npz(content) if is_sparse else np.load(content, allow_pickle=False)
        if is_sparse:
            loaded = scipy.sparse.csr_array(loaded)
            loaded.check_format(full_check=True)
        arrays = dict(loaded) if isinstance(loaded, np.lib.npyio.NpzFile) else {VECTOR_NAME: loaded}
    except (ValueError, MemoryError, KeyError, SyntaxError, TokenError) as error:
        if "allow_pickle" in str(error):
            raise InputError(f"{file} holds Python objects, which could run code. Save text as dtype=str.") from error
        raise damaged(str(file), error) from error
    return {name: array for name, array in arrays.items() if getattr(array, "ndim", 0)}


def _chosen_part(arrays: dict[str, Any], file: DataFile) -> dict[str, Any]:
    """One file often holds x_train, y_train, x_test and y_test."""
    parts: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        if found := _PART.search(name):
            parts.setdefault(found[1] or found[2], {})[_PART.sub("", name)] = array
    if file.sheet is None and len(parts) < 2:
        return arrays
    if file.sheet is None:
        raise InputError(
            f"{file} holds the parts {listing(parts)}. Choose one with --sheet; its columns are then "
            f"{listing(next(iter(parts.values())))}."
        )
    if file.sheet not in parts:
        raise InputError(f"There is no part {file.sheet!r} in {file}. {suggestion(file.sheet, parts)}")
    return parts[file.sheet]


# libsvm and SVMlight. The rows name their own columns, so even the top index is as private as they.

LABEL = "label"
A_ROW = re.compile(r"[^\s:]*(?:\s+qid:\d+)?(?:\s+\d+:[-+.\deE]+)+\s*(?:#.*)?")

_LOW = WIDEST_PLAIN_ARRAY + 1
_WIDTH = 2**14


def libsvm_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    """Low indexes are the columns x1, x2, and so on. The whole row is also one vector, x, of a fixed width."""
    labels, numbers, starts = [], [], [0]
    places: list[int] = []
    values: list[float] = []
    for number, line in itertools.islice(
        enumerate(text_lines(stream, file, LONGEST_LINE), 1), file.skip_rows or 0, None
    ):
        if words := line.partition("#")[0].split():
            labels.append("" if ":" in words[0] else words.pop(0))
            for place, value in _pairs(words, f"Line {number} of {file}"):
                places.append(place)
                values.append(value)
            numbers.append(number)
            starts.append(len(places))
    if not labels:
        raise InputError(f"{file} is empty. It needs lines such as `+1 1:0.5 3:2`.")
    vectors = scipy.sparse.csr_array((values, places, starts), (len(labels), _WIDTH), dtype=np.float64)
    vectors.sum_duplicates()
    low = np.unique(vectors.indices[vectors.indices < _LOW])
    require_few_cells(len(low) * len(labels), str(file))
    columns: dict[str, Cells] = dict(zip((f"{VECTOR_NAME}{i}" for i in low), vectors[:, low].toarray().T, strict=True))
    # The format has no name for the label, so it takes whichever one is asked for.
    label = next((name for name in expected.targets if not re.fullmatch(rf"{VECTOR_NAME}\d*", name)), LABEL)
    table = Table({**columns, VECTOR_NAME: vectors, label: text_array(labels)}, len(labels), str(file))
    table.absent = 0.0
    yield Batch(table, numbers)


def has_high_index(vectors: "scipy.sparse.csr_array") -> np.ndarray:
    """Whether each row needs the vector, as its columns do not hold all of it."""
    return np.asarray(np.diff(vectors[:, _LOW:].indptr) > 0)


def _pairs(words: list[str], place: str) -> list[tuple[int, float]]:
    try:
        pairs = [(int(index), float(value)) for index, value in (w.split(":") for w in words if w[:4] != "qid:")]
        if any(index < 0 for index, _ in pairs) or len(dict(pairs)) < len(pairs):
            raise ValueError
    except ValueError as error:
        raise InputError(
            f"{place} is not a label and then pairs such as 3:0.5, one for each index. Mend it."
        ) from error
    return [(index if index < _LOW else _LOW + index % (_WIDTH - _LOW), value) for index, value in pairs]
