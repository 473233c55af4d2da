"""A file or a database's table, with what the user says about how to read it."""

import codecs
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from reticent.connection_strings import is_postgres, split_parameter, without_password
from reticent.errors import InputError, require_choice, suggestion

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
POINT, COMMA = ".", ","
SQLITE, POSTGRES = "sqlite", "postgresql"
FORMATS = ("csv", "excel", "parquet", "jsonl", "arff", "libsvm", "npz", "sas", "stata", "spss", SQLITE, POSTGRES)
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

_MARKS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "bar": "|"}
# A Path turns the two slashes of a URL into one. SQLAlchemy writes a driver after the scheme, and JDBC a word before.
_URL = re.compile(r"[a-z][a-z0-9]+(\+\w+|:\w+)?:[/\\]", re.IGNORECASE)
_SQLITE_URL = re.compile(r"sqlite3?(?:\+pysqlite)?:///(?P<path>.+?)(?:\?table=(?P<table>.*))?", re.IGNORECASE | re.S)
_POSTGRES_SCHEME = re.compile(r"^postgres(ql)?(\+\w+)?://", re.IGNORECASE)


@dataclass(frozen=True)
class DataFile:
    """Stands wherever a path to rows does. Each field means what the option of that name does; None detects it.

    `path` may be the URL of a database. Its password is only ever given to that database.
    """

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
    table: str | None = None

    def __post_init__(self) -> None:
        path, database, table = _located(self.path, self.table)
        if database and self.format not in (None, database):
            raise InputError(f"The rows are in a {database} database, so their format cannot be {self.format}.")
        for field, settled in (("path", path), ("format", database or self.format), ("table", table)):
            object.__setattr__(self, field, settled)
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
        return without_password(str(self.path)) if self.format == POSTGRES else os.fspath(self.path)

    @property
    def place(self) -> str:
        """The file or the database, as messages name it."""
        return os.fspath(self) if self.format == POSTGRES else str(Path(self.path))

    def __str__(self) -> str:
        return self.place if self.table is None else f"{self.place} (table {self.table!r})"

    def __repr__(self) -> str:
        given = (
            f"{part.name}={value!r}" for part in fields(self)[1:] if (value := getattr(self, part.name)) is not None
        )
        return f"DataFile({', '.join([repr(os.fspath(self)), *given])})"


def is_url(location: str | os.PathLike[str]) -> bool:
    """Whether it names a database or another service, and so may hold a password."""
    text = os.fspath(location)
    return bool(_URL.match(text) or without_password(text) != text) and not os.path.exists(text)


def _located(path: str | os.PathLike[str], table: str | None) -> tuple[str | os.PathLike[str], str | None, str | None]:
    """What to open, the kind of database that it is, if any, and the table."""
    if table is not None and not (isinstance(table, str) and table):
        raise InputError(f"A table is named by some text, such as 'loans', and {table!r} will not do.")
    text = os.fspath(path)
    if found := _SQLITE_URL.fullmatch(text):
        own = found["table"] and unquote(found["table"])
        return os.path.expanduser(found["path"]), SQLITE, _agreed(own, table)
    if _POSTGRES_SCHEME.match(text):
        url, own = split_parameter(_POSTGRES_SCHEME.sub("postgresql://", text), "table")
        return url, POSTGRES, _agreed(own, table)
    if is_postgres(text) and (table or is_url(text)) and not os.path.exists(text):  # pairs such as host=db dbname=bank
        return text, POSTGRES, table
    if is_url(text):
        raise InputError(
            "Rows are read from a path, or from a URL such as sqlite:///bank.db or postgresql://user@host/bank, and "
            f"this one begins {text.partition(':')[0]!r}. In Python, give a URL as a string and not as a Path."
        )
    return path, SQLITE if table else None, table


def _agreed(first: str | None, second: str | None) -> str | None:
    if first and second and first != second:
        raise InputError(f"The source names the table {first!r}, and --table names {second!r}. Leave out one.")
    return first or second


def with_table(rows: Any, table: str | None) -> Any:
    """What a function's `rows` and `table` name together. A URL is wrapped, so that nothing can print its password."""
    if isinstance(rows, str | os.PathLike) and (table is not None or is_url(rows)):
        file = as_data_file(rows)
        return replace(file, table=_agreed(file.table, table) or table)
    if table is not None:
        raise InputError(f"The table {table!r} is named, and no database. Give its URL in place of the rows.")
    return rows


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
    """A file's name without its extensions, or a table's without its schema.

    So patients.csv, patients.csv.gz and public.patients are one data set.
    """
    if (file := as_data_file(location)).table:
        return file.table.split(".", 1)[-1] if file.format == POSTGRES else file.table
    path = Path(file)
    return unpacked_name(path.resolve() if path.name in ("", "..") else path).stem
