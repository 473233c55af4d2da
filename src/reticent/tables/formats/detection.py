"""Telling a file's format: by what the user says, then its first bytes, then its extension, then its first line."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial

from reticent.data_file import POSTGRES, SQLITE, DataFile, existing_file, unpacked_name
from reticent.errors import InputError
from reticent.tables.expectation import Expected
from reticent.tables.formats import statistical
from reticent.tables.formats.arff import arff_batches
from reticent.tables.formats.arrays import A_ROW, array_batches, libsvm_batches
from reticent.tables.formats.content import ZIP, opened, opening_text
from reticent.tables.formats.databases import postgres_batches, sqlite_batches
from reticent.tables.formats.delimited import delimited_batches
from reticent.tables.formats.json_lines import json_batches
from reticent.tables.formats.memory import Batch
from reticent.tables.formats.parquet import ENCRYPTED, parquet_batches
from reticent.tables.formats.workbook import workbook_batches

_READERS: dict[str, Callable[[io.BufferedReader, DataFile, Expected], Iterator[Batch]]] = {
    "csv": delimited_batches,
    "excel": workbook_batches,
    "parquet": parquet_batches,
    "jsonl": json_batches,
    "arff": arff_batches,
    "libsvm": libsvm_batches,
    "npz": array_batches,
    **{kind: partial(statistical.statistical_batches, kind) for kind in statistical.MAGIC.values()},
}
DATABASES = {SQLITE: sqlite_batches, POSTGRES: postgres_batches}
_MAGIC = {b"PAR1": "parquet", ENCRYPTED: "parquet", b"\x93NUMPY": "npz", b"\xd0\xcf\x11\xe0": "excel", ZIP: "excel"}
_MAGIC |= {b"SQLite format 3\0": SQLITE} | statistical.MAGIC
_BINARY_SUFFIXES = {".parquet": "parquet", ".pq": "parquet"} | statistical.SUFFIXES
_TEXT_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".arff": "arff"}
_TEXT_SUFFIXES |= {".libsvm": "libsvm", ".svm": "libsvm", ".svmlight": "libsvm"}
_GRID_OPTIONS = {"separator": ("csv",), "skip_footer": ("csv", "excel"), "sheet": ("excel", "npz")}
_GRID_OPTIONS |= {"columns": ("csv", "excel", "jsonl"), "skip_rows": ("csv", "excel", "jsonl", "libsvm")}
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19]|^%PDF|^\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


def file_batches(file: DataFile, expected: Expected) -> Iterator[Batch]:
    if (kind := file.format) not in DATABASES:
        existing_file(file)
        with opened(file) as stream:
            if not stream.peek(1):
                raise InputError(f"{file} is empty. Export it again.")
            if (kind := kind or _detect(stream, file)) in _READERS:
                require_options_of(kind, file)
                yield from _READERS[kind](stream, file, expected)
                return
    require_options_of(kind, file)
    yield from DATABASES[kind](file, expected)


def require_options_of(kind: str, file: DataFile) -> None:
    for option, kinds in _GRID_OPTIONS.items():
        if getattr(file, option) and kind not in kinds:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {file}, whose format is {kind}.")


def _detect(stream: io.BufferedReader, file: DataFile) -> str:
    start, suffix = stream.peek(8), unpacked_name(file).suffix.lower()
    if start.startswith(ZIP) and (suffix == ".npz" or b".npy" in start[:300]):
        return "npz"
    if kind := next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None):
        return kind
    if suffix in _BINARY_SUFFIXES:
        return _BINARY_SUFFIXES[suffix]
    text = opening_text(stream, file)
    first = next((line for line in map(str.strip, re.split(r"[\r\n]+", text)) if line and line[0] not in "%#"), "")
    if _NOT_TEXT.search(first) or _NOT_TEXT.match(text) or len(_NOT_TEXT.findall(text)) > 10 + len(text) / 20:
        raise InputError(f"{file} is not a text table, nor any other that reticent reads. Save it as CSV or Parquet.")
    if suffix in _TEXT_SUFFIXES:
        return _TEXT_SUFFIXES[suffix]
    if file.header is False:  # so the first line is a row, which may decide nothing
        return "csv"
    if re.match(r'\[?\s*\{\s*"', first):
        return "jsonl"
    if first.lower().startswith("@relation"):
        return "arff"
    return "libsvm" if A_ROW.fullmatch(first) else "csv"
