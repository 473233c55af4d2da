"""Checking that a row function gives one result for each row, and that no row's result depends on another row.

Every sensitivity rests on this. With `a > a.mean()` as a histogram's cell, one row could move all the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from reticent.tables import Table

RowFunction = Callable[[Table], Any]

# A mistake lies in the code, so a process checks each function once. The tests check every call.
_checked: set[Any] = set()
# A check that failed on the last bit would lose a paid run. The tests of replay and of sensitivity are exact.
_TOLERANCE = 1e-4


def require_one_for_each_row(result: Any, rows: int) -> None:
    for part in _parts(result):
        if (part.shape[0] if hasattr(part, "shape") else len(part)) != rows:
            raise RuntimeError("A row function must give one result for each row.")


def require_independent_rows(function: RowFunction, on: RowFunction, block: Table, result: Any) -> None:
    """`on` runs a fresh copy of the function, which gave `result` for the block.

    The rows with the lowest and the highest results are tried alone. A statistic of the block, such as a mean, a
    maximum or a rank, treats every lone row alike, so it cannot give both of those results again.
    """
    if len(block) < 2 or (code := _code_of(function)) in _checked:
        return
    together = _parts(result)
    for row in {row for part in together for row in _extreme_rows(part)}:
        alone = _parts(on(block.take(np.array([row]))))
        if not all(_is_same(_cells(one, row), _cells(other, 0)) for one, other in zip(together, alone, strict=True)):
            raise RuntimeError("A row function gave a row one result alone, and another among other rows.")
    _checked.add(code)


def _code_of(function: Any, depth: int = 3) -> Any:
    """What tells functions apart: their code, and that of the functions that they were given."""
    if isinstance(function, partial):
        own, given = _code_of(function.func), (*function.args, *function.keywords.values())
    else:
        own = getattr(function, "__code__", type(function))
        given = tuple(cell.cell_contents for cell in getattr(function, "__closure__", None) or ())
    return own, *(_code_of(part, depth - 1) for part in given if depth and callable(part))


def _parts(result: Any) -> list[Any]:
    parts = result.values() if isinstance(result, dict) else result if isinstance(result, tuple) else [result]
    return [part for part in parts if part is not None]


def _extreme_rows(part: Any) -> tuple[int, int]:
    if isinstance(part, pa.Array):
        values = np.asarray(part.dictionary_encode().indices.fill_null(0))
    elif scipy.sparse.issparse(part):
        values = np.asarray(part.sum(axis=1)).ravel()
    else:
        values = np.asarray(part).reshape(len(part), -1)[:, :8].sum(axis=1)
    values = np.nan_to_num(values)
    return int(values.argmin()), int(values.argmax())


def _cells(part: Any, row: int) -> np.ndarray:
    if isinstance(part, pa.Array):
        return np.array([part[row].as_py()], dtype=object)
    return np.asarray(part[[row]].toarray() if scipy.sparse.issparse(part) else part[row])


def _is_same(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape or one.dtype.kind != "f":
        return bool(np.array_equal(one, other))
    return bool(np.allclose(one, other, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True))
