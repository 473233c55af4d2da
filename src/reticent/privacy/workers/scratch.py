"""Disk space for what is too large for memory."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from reticent.errors import InputError
from reticent.progress import advance
from reticent.tables import Cells, Table, joined

MOST_BYTES_IN_MEMORY = 250 * 10**6


class Scratch:
    """One owner-only file with no name, so the system removes it however the process ends, even by `kill -9`."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="reticent-")  # noqa: SIM115

    def put(self, value: Any) -> int:
        """Returns the place from which to get it back."""
        try:
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Scratch space in {tempfile.gettempdir()} cannot be written: {error.strerror or error}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self._file.close()


class BlockStore:
    """Keeps values in memory for as long as they are few, and the rest on scratch disk."""

    def __init__(self) -> None:
        self._bytes, self._scratch = 0, ExitStack()

    def put(self, value: Any) -> Callable[[], Any]:
        """Returns the way to get it back."""
        self._bytes += sys.getsizeof(value)
        return (
            (lambda: value) if self._bytes <= MOST_BYTES_IN_MEMORY else partial(self._disk.get, self._disk.put(value))
        )

    def close(self) -> None:
        self._scratch.close()

    @cached_property
    def _disk(self) -> Scratch:
        return self._scratch.enter_context(closing(Scratch()))


# Rows for scratch disk or a cluster, in pieces that cost the same to keep however many columns they have.
#
# A wide file comes in many short batches, and each is cut into many pieces. With an array for every column of every
# piece, the time would grow with the square of the columns. So the columns of one type are kept as one array.


@dataclass(frozen=True)
class StoredColumns:
    names: tuple[str, ...]
    types: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]  # the columns of each type
    empty: Table = field(compare=False)  # for all that a table knows besides its cells


class Piece(NamedTuple):
    layout: StoredColumns
    positions: np.ndarray  # of its rows, among all
    cells: list[Cells]  # for each group of columns, row after row


def pieces_of(batch: Table, selections: Iterable[np.ndarray], before: int) -> list[Piece]:
    """A piece for each selection of the rows, which follow so many others. Every column must hold single values."""
    by_type: dict[str, list[str]] = {}
    for name, cells in batch.columns.items():
        by_type.setdefault(str(cells.type) if isinstance(cells, pa.Array) else cells.dtype.str, []).append(name)
    layout = StoredColumns(
        tuple(batch.names), tuple(by_type), tuple(map(tuple, by_type.values())), batch.with_columns({}, 0)
    )
    blocks, pieces = [_end_to_end([batch.columns[name] for name in group]) for group in layout.groups], []
    for rows in selections:
        places = ((len(batch) * np.arange(len(group)) + rows[:, None]).ravel() for group in layout.groups)
        pieces.append(Piece(layout, before + rows, [block.take(at) for block, at in zip(blocks, places, strict=True)]))
    return pieces


def rows_of(pieces: Iterable[Piece]) -> Table:
    """In the order in which the batches held them."""
    by_layout: dict[StoredColumns, list[Piece]] = {}
    for piece in pieces:
        by_layout.setdefault(piece.layout, []).append(piece)
    tables, positions = [], []
    for layout, alike in by_layout.items():
        positions.append(own := np.concatenate([piece.positions for piece in alike]))
        order = np.argsort(own, kind="stable")
        columns: dict[str, Cells] = {}
        for at, group in enumerate(layout.groups):
            block, starts = _end_to_end([piece.cells[at] for piece in alike]), len(group) * order
            columns |= {name: block.take(starts + place) for place, name in enumerate(group)}
        tables.append(layout.empty.with_columns({name: columns[name] for name in layout.names}, len(own)))
    if len(tables) == 1:
        return tables[0]
    return joined(tables).take(np.argsort(np.concatenate(list(map(np.sort, positions))), kind="stable"))


class RowStore:
    def __init__(self) -> None:
        self._scratch, self._count = Scratch(), 0

    def put(self, batch: Table, selections: Iterable[np.ndarray]) -> list[tuple[StoredColumns, int]]:
        """Where each selection of the rows is kept."""
        places = [(piece.layout, self._scratch.put(piece[1:])) for piece in pieces_of(batch, selections, self._count)]
        self._count += len(batch)
        advance("Reading rows", self._count, 0)
        return places

    def get(self, places: Iterable[tuple[StoredColumns, int]]) -> Table:
        return rows_of(Piece(layout, *self._scratch.get(place)) for layout, place in places)

    def close(self) -> None:
        self._scratch.close()


def _end_to_end(arrays: list[Cells]) -> Cells:
    return pa.concat_arrays(arrays) if isinstance(arrays[0], pa.Array) else np.concatenate(arrays)
