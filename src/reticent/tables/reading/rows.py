"""The one way in for rows."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from reticent.data_file import POSTGRES, DataFile, as_data_file
from reticent.errors import InputError
from reticent.tables.expectation import ANYTHING, Expected
from reticent.tables.formats.detection import file_batches, require_options_of
from reticent.tables.formats.memory import Batch, from_memory
from reticent.tables.formats.parquet import FolderFile, member_batches, members_of, require_written_once
from reticent.tables.names import renames
from reticent.tables.reading.intake import KEPT, taken_in
from reticent.tables.reading.notation import Notation
from reticent.tables.table import Table, joined


def read_table(data: Any, role: str = "the table", expected: Expected = ANYTHING) -> Table:
    """Read a path, a URL, a DataFile, a data frame, a dict of columns, an array or a sparse matrix."""
    return data if isinstance(data, Table) else joined(list(read_batches(data, role, expected)))


def read_queries(rows: Any, expected: Expected) -> Table:
    """The columns that a model needs, in its order, and then the copies of those to keep."""
    table = read_table(rows, "the rows", expected)
    table.without(expected.targets).require(expected.features, ", which the model needs,")
    table.require([name for name in expected.kept if KEPT + name not in table.columns], " to keep")
    copies = {KEPT + name: table.columns.get(KEPT + name, table.columns.get(name)) for name in expected.kept}
    return Table(table.select(expected.features).columns | copies, len(table), table.source)


def read_header(data: Any, expected: Expected) -> list[str] | None:
    """The names alone, of rows whose cells must decide nothing. None if the rows name their own columns."""
    if not isinstance(data, str | os.PathLike):
        return from_memory(data, "the rows", expected).names
    with closing(_file_batches(data, expected)) as batches:
        table = next(batches).table
    if table.absent is not None:
        return None
    new = renames(table.names, expected.names)
    return [new.get(name, name) for name in table.names]


def read_batches(data: Any, role: str, expected: Expected) -> Iterator[Table]:
    """At least one batch, even of a file with no rows."""
    if not isinstance(data, str | os.PathLike):
        table = data if isinstance(data, Table) else from_memory(data, role, expected)
        yield from taken_in([Batch.counted(table)], expected, Notation(None, expected.layout))
        return
    file = as_data_file(data)
    for table in taken_in(_file_batches(file, expected), expected, Notation(file, expected.layout)):
        table.path = Path(file)
        yield table


class FileRows(NamedTuple):
    """One file of a folder, for another process to read."""

    path: Path
    batches: Callable[[], Iterable[Table]]


def files_of(data: Any, expected: Expected) -> list[FileRows]:
    """There are none unless the data are a folder whose files can each be read alone."""
    members = [one for one in _members(data) if not one.is_nested]
    return [FileRows(one.path, partial(_member_batches, one, as_data_file(data), expected)) for one in members]


def is_one_source(first: Any, second: Any) -> bool:
    """Whether both name the same file, or the same table of one database."""
    if not all(isinstance(rows, str | os.PathLike) for rows in (first, second)):
        return False
    first, second = as_data_file(first), as_data_file(second)
    if first.format == POSTGRES:
        return str(first) == str(second)
    are_there = os.path.exists(first) and os.path.exists(second)
    return are_there and os.path.samefile(first, second) and first.table == second.table


def real_paths(location: str | os.PathLike[str]) -> set[Path]:
    """Of a file, or of a folder's files."""
    return {path.resolve() for path in [one.path for one in _members(location)] or [Path(location)]}


def _members(data: Any) -> list[FolderFile]:
    if not isinstance(data, str | os.PathLike) or not os.path.isdir(data):
        return []
    with _readable(data):
        return members_of(Path(data).absolute())


def _member_batches(member: FolderFile, folder: DataFile, expected: Expected) -> Iterator[Table]:
    batches = member_batches([member], expected.in_file(folder))
    with _readable(member.path):
        yield from taken_in(batches, expected, Notation(folder, expected.layout))


def _file_batches(location: str | os.PathLike[str], expected: Expected) -> Generator[Batch, None, None]:
    file = as_data_file(location)
    expected = expected.in_file(file)
    with _readable(file):
        if file.table or not os.path.isdir(file):
            yield from file_batches(file, expected)
        elif file.format in (None, "parquet"):
            require_options_of("parquet", file)
            members = members_of(Path(file))
            if expected.is_private:
                require_written_once(members, expected)
            yield from member_batches(members, expected)
        else:
            raise InputError(f"{file} is a folder, and only Parquet files are read from one. Name a file.")


@contextmanager
def _readable(location: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = error.filename if isinstance(error.filename, str | Path) else Path(location)
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
