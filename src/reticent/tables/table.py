"""A table of named columns whose cells have no type until a schema gives them one."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from reticent.errors import InputError, suggestion
from reticent.progress import logs_private
from reticent.tables.cells.values import finite, parse_quantities, spell, text_array

# Trimmed Arrow text, a NumPy array of numbers that reads the same as its text would, or one vector or image a row.
Cells = Any


def is_sparse_matrix(cells: Any) -> bool:
    """Asking SciPy would load it, which takes longer than answering a row does."""
    return hasattr(cells, "tocsr")


class Table:
    def __init__(self, columns: Mapping[str, Cells], rows: int, source: str = "the table") -> None:
        self.columns = dict(columns)
        self.source = source  # what messages call it
        self.path: Path | None = None  # the file that it was read from
        self.has_header = True
        self.repeated: tuple[str, ...] = ()  # names that several columns had, before they were numbered
        # What a row means by leaving a column out, where rows name their own columns. Those names are private.
        self.absent: str | float | None = None
        self._rows = rows

    def __len__(self) -> int:
        return self._rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def require(self, names: Iterable[str], purpose: str = "") -> None:
        wanted = list(names)
        for name in wanted:
            if name not in self.columns:
                others = [other for other in self.columns if other not in wanted]
                advice = suggestion(name, others, may_list=self.absent is None or logs_private()) or "Add it."
                raise InputError(f"There is no column {name!r}{purpose} in {self.source}. {advice}")

    def with_columns(self, columns: Mapping[str, Cells], rows: int | None = None) -> "Table":
        """Other cells, and all else that is known about the table."""
        changed = Table(columns, len(self) if rows is None else rows, self.source)
        changed.path, changed.has_header, changed.absent = self.path, self.has_header, self.absent
        changed.repeated = self.repeated
        return changed

    def filled_out(self, names: Iterable[str]) -> "Table":
        """With a column for each of these names, even if no row holds it."""
        if self.absent is None:
            return self
        blank = text_array([""] * len(self)) if self.absent == "" else np.zeros(len(self))
        return self.with_columns(self.columns | {name: blank for name in names if name not in self.columns})

    def take(self, rows: np.ndarray) -> "Table":
        taken = {
            name: cells.take(rows) if isinstance(cells, pa.Array) else cells[rows]
            for name, cells in self.columns.items()
        }
        return self.with_columns(taken, len(rows))

    def blocks(self, size: int) -> Iterator[tuple[slice, "Table"]]:
        """Consecutive runs of rows, each with its place in the table."""
        for start in range(0, len(self), size):
            rows = slice(start, min(start + size, len(self)))
            columns = {name: cells[rows] for name, cells in self.columns.items()}
            yield rows, self.with_columns(columns, rows.stop - start)

    def select(self, names: Iterable[str]) -> "Table":
        return Table({name: self.columns[name] for name in names}, len(self), self.source)

    def without(self, names: Collection[str]) -> "Table":
        return self.with_columns({name: cells for name, cells in self.columns.items() if name not in names})

    def vector_shape(self, name: str) -> tuple[int, ...]:
        """The shape of one cell: () for text and numbers."""
        return tuple(getattr(self.columns[name], "shape", ()))[1:]

    def text(self, name: str) -> pa.Array:
        cells = self._scalars(name)
        if isinstance(cells, pa.Array):
            return cells
        values, positions = np.unique(cells, return_inverse=True)
        return text_array([spell(value) for value in values]).take(positions)

    def numbers(self, name: str, unit: str = "") -> np.ndarray:
        """A date counts as its number of days, and a quantity is converted to `unit`."""
        cells = self._scalars(name)
        return parse_quantities(cells, unit) if isinstance(cells, pa.Array) else finite(cells)

    def _scalars(self, name: str) -> Cells:
        if self.vector_shape(name):
            raise InputError(f"The column {name!r} in {self.source} holds vectors, where single values are needed.")
        return self.columns[name]


def stack(first: Table, second: Table) -> Table:
    """The rows of both, in the columns of the first."""
    return joined([first, second])


def joined(tables: Sequence[Table]) -> Table:
    """The rows of all, in the columns of the first."""
    if len(tables) == 1:
        return tables[0]
    columns = {}
    for name in tables[0].columns:
        parts = [table.columns[name] for table in tables]
        if any(isinstance(part, pa.Array) for part in parts):
            columns[name] = pa.concat_arrays([table.text(name) for table in tables])
        elif any(map(is_sparse_matrix, parts)):
            columns[name] = scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in parts], "csr")
        else:
            columns[name] = np.concatenate(parts)
    return tables[0].with_columns(columns, sum(map(len, tables)))
