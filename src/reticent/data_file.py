"""A file, with what the user says about how to read it."""

import codecs
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reticent.errors import InputError, require_choice, suggestion

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
POINT, COMMA = ".", ","
FORMATS = ("csv", "excel", "parquet", "jsonl", "arff", "libsvm", "npz")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

_MARKS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "bar": "|"}


@dataclass(frozen=True)
class DataFile:
    """Stands wherever a path to rows does. Each field means what the option of that name does; None detects it."""

    path: str | os.PathLike[str]
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: bool | None = None
    columns: Sequence[str] | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        for field in ("separator", "decimal"):
            object.__setattr__(self, field, _MARKS.get(getattr(self, field), getattr(self, field)))
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
        if self.columns is not None and not all(str(name).strip() for name in self.columns or [""]):
            raise InputError(f"Each column needs a name, and some of {list(self.columns)} are empty.")
        for option, value, choices in (
            ("format", self.format, FORMATS),
            ("decimal mark", self.decimal, (POINT, COMMA)),
            ("order of dates", self.dates, (DAY_FIRST, MONTH_FIRST)),
        ):
            if value is not None:
                require_choice(option, value, choices)
        if self.separator is not None and (
            len(self.separator) != 1 or self.separator in ("\r", "\n", self.quote or '"')
        ):
            raise InputError(f"A separator is one character, or `tab` or `space`, and {self.separator!r} will not do.")
        if self.quote is not None and self.quote != "none" and (len(self.quote) != 1 or self.quote.isspace()):
            raise InputError(f"A quote is one character, or `none`, and {self.quote!r} will not do.")
        for count in (self.skip_rows, self.skip_footer):
            if count is not None and not (isinstance(count, numbers.Integral) and 0 <= count < 10**9):
                raise InputError(f"The number of rows to skip must be 0 or more, not {count!r}.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding), "".encode(self.encoding)
            except (LookupError, ValueError) as error:
                raise InputError(f"Unknown encoding {self.encoding!r}. Try utf-8, cp1252 or cp1251.") from error

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return str(Path(self.path))


def as_data_file(location: str | os.PathLike[str]) -> DataFile:
    return location if isinstance(location, DataFile) else DataFile(location)


def existing_file(location: str | os.PathLike[str]) -> Path:
    path = Path(location)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.exists():
        neighbours = sorted(other.name for other in path.parent.glob("*") if other.is_file())
        raise InputError(f"There is no file {path}. {suggestion(path.name, neighbours) or 'Check the path.'}")
    return path


def unpacked_name(location: str | os.PathLike[str]) -> Path:
    path = Path(Path(location).name)
    return Path(path.stem) if path.suffix.lower() in COMPRESSED else path


def source_name(location: str | os.PathLike[str]) -> str:
    """The name without its extensions, so that patients.csv and patients.csv.gz are one data set."""
    path = Path(location)
    return unpacked_name(path.resolve() if path.name in ("", "..") else path).stem
