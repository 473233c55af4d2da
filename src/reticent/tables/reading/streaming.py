"""Reading a file in batches, when it is too large to read at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from reticent.tables.expectation import ANYTHING, Expected
from reticent.tables.reading.rows import FileRows, files_of, read_batches
from reticent.tables.table import Table, joined

MOST_CELLS_IN_MEMORY = 3_000_000


@dataclass(frozen=True)
class RowSource:
    """`head` is the whole table, unless there is a `rest`, which can be read once."""

    head: Table
    rest: Iterator[Table] | None = None
    files: Sequence[FileRows] = ()  # of a folder that has a rest: all the same rows, for others to read


def open_source(data: Any, role: str = "the table", expected: Expected = ANYTHING) -> RowSource:
    batches, first, cells = read_batches(data, role, expected), [], 0
    for batch in batches:
        first.append(batch)
        cells += len(batch) * len(batch.names)
        if cells > MOST_CELLS_IN_MEMORY and _may_go_on(batch):
            return RowSource(joined(first), batches, files_of(data, expected))
    return RowSource(joined(first))


def _may_go_on(batch: Table) -> bool:
    """Vectors come in one batch, as do rows that name their own columns: their shape is settled over all rows."""
    return batch.path is not None and batch.absent is None and not any(map(batch.vector_shape, batch.names))
