"""Parquet files, and folders of them that together hold one table."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from reticent.data_file import DataFile
from reticent.errors import InputError, listing
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import locked, seekable
from reticent.tables.formats.memory import Batch, from_memory, rows_per_batch
from reticent.tables.limits import require_few_columns, require_modest_growth
from reticent.tables.repeats import are_shared_beyond_chance, row_hashes

# Parquet.

ENCRYPTED = b"PARE"
INDEX = "__index_level_"  # how pandas names the columns of an unnamed index
_BYTES_AT_ONCE, _BYTES_OF_ANY_CELL = 2**28, 64


def parquet_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    if stream.peek(4).startswith(ENCRYPTED):
        raise locked(str(file))
    yield from batches_of(parquet_parts(seekable(stream), str(file)), str(file), expected)


def batches_of(parts: Iterable[pa.Table], source: str, expected: Expected) -> Iterator[Batch]:
    before = 0
    try:
        for part in parts:
            yield Batch.counted(from_memory(part, source, expected), before)
            before += len(part)
    except pa.ArrowException as error:
        raise _broken(source, error) from error


def parquet_parts(content: IO[bytes], source: str) -> Iterator[pa.Table]:
    try:
        for part in _parts(content, source):
            yield part.select([at for at, name in enumerate(part.column_names) if not name.startswith(INDEX)])
    except (pa.ArrowException, OSError) as error:
        raise _broken(source, error) from error


def _broken(source: str, error: Exception) -> InputError:
    return InputError(f"{source} is not a whole Parquet file ({error}). Export it again.")


def _parts(content: IO[bytes], source: str) -> Iterator[pa.Table]:
    """A repeated value is stored as almost nothing, so each part is measured before its text is written out."""
    packed, facts = content.seek(0, os.SEEK_END), pyarrow.parquet.read_metadata(content)
    require_few_columns(facts.num_columns, source)
    chunks = [facts.row_group(g).column(c) for g in range(facts.num_row_groups) for c in range(facts.num_columns)]
    widths = itertools.cycle(max(column.length - _BYTES_OF_ANY_CELL, 1) for column in facts.schema)
    unpacked = sum(max(chunk.total_uncompressed_size, chunk.num_values * next(widths)) for chunk in chunks)
    require_modest_growth(packed, unpacked, source, at_once=False)
    # Text that is stored as changes to the cell before cannot be read as a dictionary, so it is read in small steps.
    changes = [chunk for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings]
    is_plain = {chunk.path_in_schema for chunk in chunks if "DELTA_LENGTH_BYTE_ARRAY" in chunk.encodings}
    is_plain |= {chunk.path_in_schema for chunk in changes}
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"} - is_plain
    rows = 2 * rows_per_batch(facts.num_columns)
    step = min([rows, *(4 + _BYTES_AT_ONCE // (1 + chunk.total_uncompressed_size) for chunk in changes)])
    # Spark's INT96 times would wrap round if they were read in nanoseconds.
    settings = {"pre_buffer": False, "buffer_size": 2**20, "coerce_int96_timestamp_unit": "us"}
    with pyarrow.parquet.ParquetFile(content, read_dictionary=texts, **settings) as parquet:
        # The shape of a column of vectors is settled over all its rows.
        is_whole, held, count = any(map(pa.types.is_nested, parquet.schema_arrow.types)), [], 0
        for batch in parquet.iter_batches(step):
            unpacked += sum(map(_long_text_bytes, batch.columns))
            require_modest_growth(packed, unpacked, source, at_once=False)
            held.append(batch)
            count += len(batch)
            if count >= rows and not is_whole:
                yield pa.Table.from_batches(held)
                held, count = [], 0
        if held or not facts.num_rows:
            yield pa.Table.from_batches(held, None if held else parquet.schema_arrow)


def _long_text_bytes(cells: pa.Array) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_long_text_bytes, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _long_text_bytes(cells.values)
    is_dictionary = pa.types.is_dictionary(cells.type)
    values = cells.dictionary if is_dictionary else cells
    if values.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return 0
    lengths = pc.binary_length(values).take(cells.indices) if is_dictionary else pc.binary_length(values)
    return max(0, int(pc.sum(lengths, min_count=0).as_py()) - _BYTES_OF_ANY_CELL * len(cells))


# A folder of Parquet files that together hold one table, as Spark, Dask and Arrow write it.

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TEXT = "text"
# These keep deleted and replaced rows in their Parquet files, and only a log says which are live.
_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "a Spark stream's output",
}
_UNFINISHED = re.compile(r"\.(_copying_|tmp|temp|inprogress|partial|part|crdownload)$", re.IGNORECASE)
_CELLS_COMPARED, _FEWEST_ROWS_COMPARED = 3_000_000, 1000  # in all the files together, and in each
_FEWEST_ROWS_OF_A_COPY = 10  # smaller files may be equal by chance


@dataclass(frozen=True)
class FolderFile:
    """One of the files."""

    path: Path
    partitions: tuple[tuple[str, str], ...]  # columns whose one value is in the path, as in year=2024/part-0.parquet
    columns: tuple[tuple[str, str], ...]  # names and types
    is_nested: bool

    @classmethod
    def at(cls, path: Path, partitions: tuple[tuple[str, str], ...]) -> "FolderFile":
        try:
            with path.open("rb") as stream:
                fields = [field for field in pyarrow.parquet.read_schema(stream) if not field.name.startswith(INDEX)]
        except pa.ArrowException as error:
            raise InputError(
                f"{path} is not a whole Parquet file ({error}). A folder is read as one table of Parquet files, so "
                "move this one out of it, or name a single file."
            ) from error
        columns = [(field.name, _kind(field.type)) for field in fields]
        partitions = tuple((name, value) for name, value in partitions if name not in dict(columns))
        columns += [(name, _TEXT) for name, _ in partitions]
        return cls(path, partitions, tuple(columns), any(pa.types.is_nested(field.type) for field in fields))

    def parts(self) -> Iterator[pa.Table]:
        if FolderFile.at(self.path, self.partitions) != self:
            raise InputError(f"The columns of {self.path} are not those that it had when the run began.")
        with self.path.open("rb") as stream:
            for part in parquet_parts(stream, str(self.path)):
                for name, value in self.partitions:
                    part = part.append_column(name, pa.repeat(value, len(part)))
                yield part


def members_of(folder: Path) -> list[FolderFile]:
    """All must have the same columns, so that no file can change how another is read."""
    for parent in folder.resolve().parents:
        _require_no_log(parent)
    members = [FolderFile.at(path, _partitions(path.relative_to(folder))) for path in _files(folder)]
    if not members:
        raise InputError(f"{folder} is a folder with no files in it. Name a file, or a folder of Parquet files.")
    for member in members:
        if member.columns != members[0].columns:
            raise _unlike(members[0], member)
    return members


def require_written_once(members: Sequence[FolderFile], expected: Expected) -> None:
    """A person whose row is there twice would have twice the ε. Of large files, the first rows are compared."""
    if len(members) < 2:
        return
    rows_each = max(_FEWEST_ROWS_COMPARED, _CELLS_COMPARED // (len(members) * len(members[0].columns)))
    # All copies of a row have one id, so with a unit they harm no guarantee, and may be true rows of that person.
    has_unit = expected.under_header(dict(members[0].columns)).unit is not None
    hashes = [_first_hashes(member, rows_each, expected, with_partitions=has_unit) for member in members]
    remedy = "Remove the copies, or write the table again into an empty folder."
    firsts: dict[bytes, FolderFile] = {}
    for member, own in zip(members, hashes, strict=True):
        is_varied = len(np.unique(own)) >= max(_FEWEST_ROWS_OF_A_COPY, len(own) / 2)
        if is_varied and (first := firsts.setdefault(np.sort(own).tobytes(), member)) != member:
            raise InputError(f"{first.path} and {member.path} hold the same rows, which would count twice. {remedy}")
    files = np.repeat(np.arange(len(members)), list(map(len, hashes)))
    if not has_unit and are_shared_beyond_chance(np.concatenate(hashes), files):
        raise InputError(
            f"More rows are in several of the files beside {members[0].path} than chance would give, so they would "
            f"count twice. {remedy}"
        )


def _first_hashes(member: FolderFile, most: int, expected: Expected, *, with_partitions: bool) -> np.ndarray:
    found, passed_over = [np.empty(0, np.uint64)], () if with_partitions else dict(member.partitions)
    for batch in batches_of((part[:most] for part in member.parts()), str(member.path), expected):
        found.append(row_hashes(batch.table, (name for name in batch.table.names if name not in passed_over)))
        if sum(map(len, found)) >= most:
            break
    return np.concatenate(found)[:most]


def _require_no_log(folder: Path) -> None:
    for pattern, kind in _LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"{folder} is {kind}, whose files also hold rows that were deleted or replaced. Read it with its "
                "own library, and write the result to a new folder as Parquet; or in Python, pass that data frame."
            )


def member_batches(members: Sequence[FolderFile], expected: Expected) -> Iterator[Batch]:
    if members[0].is_nested:  # the shape of a column of vectors is settled over all its rows
        parts = [part for member in members for part in member.parts()]
        try:
            whole = pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The files beside {members[0].path} do not make one table ({error}).") from error
        yield from batches_of([whole], str(members[0].path.parent), expected)
        return
    for member in members:
        yield from batches_of(member.parts(), str(member.path), expected)


def _files(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore are the writer's own notes, such as _SUCCESS."""

    def fail(error: OSError) -> None:
        raise error

    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        _require_no_log(Path(parent))
        if unfinished := [name for name in files if name[0] not in "._" and _UNFINISHED.search(name)]:
            raise InputError(
                f"{Path(parent, unfinished[0])} is still being written, or was left so. Wait, or remove it."
            )
        folders[:] = sorted(name for name in folders if name[0] not in "._" or "=" in name)
        for path in (Path(parent, name) for name in [*folders, *sorted(name for name in files if name[0] not in "._")]):
            if (other := found.setdefault(os.path.realpath(path), path)) != path:
                raise InputError(f"{path} and {other} lead to the same rows, which would count twice. Remove one.")
    return [path for path in found.values() if not path.is_dir()]


def _partitions(path: Path) -> tuple[tuple[str, str], ...]:
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return tuple((unquote(name), "" if value == _NO_VALUE else unquote(value)) for name, value in pairs)


def _kind(kind: pa.DataType) -> str:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _TEXT if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()) else str(kind)


def _unlike(first: FolderFile, other: FolderFile) -> InputError:
    ours, theirs = dict(first.columns), dict(other.columns)
    if names := sorted(ours.keys() ^ theirs.keys()):
        cause = f"only one of them has {listing(names)}"
    elif name := next((name for name in ours if ours[name] != theirs[name]), None):
        cause = f"{name!r} holds {ours[name]} in the first and {theirs[name]} in the second"
    else:
        cause = "their columns are in another order"
    return InputError(f"{first.path} and {other.path} are not parts of one table: {cause}. Write them alike.")
