"""Turning the options that dataclasses declare into those of a command."""

import csv
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import MISSING, Field, asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reticent.data_file import FORMATS, DataFile, is_url
from reticent.errors import InputError
from reticent.options.learning import UsesLedger
from reticent.options.option import SOURCES
from reticent.progress import logging_private

Ledger = Annotated[str | None, Option(metavar="PATH|URL", help=fields(UsesLedger)[0].metadata["help"].text)]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Given = dict[str, Any]


def beside(folder: Path, ending: str) -> Path:
    """The default place for what is made from a model folder."""
    return Path(f"{os.path.abspath(folder) if folder.name in ('', '..') else folder}{ending}")


def split_list(items: str | None) -> list[str] | None:
    """Read as one line of CSV, so that an item with a comma can be quoted."""
    try:
        return None if items is None else next(csv.reader([items], skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{items!r} is not a list such as a,b. Quote any item that holds a line break.") from error


@dataclass(frozen=True)
class FileOptions:
    format: Annotated[str | None, Option(metavar="NAME", help=f"The main file's format: {', '.join(FORMATS)}.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1251.")] = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="The separator; also tab or space.")] = None
    quote: Annotated[str | None, Option(metavar="CHAR|none", help="The quote character.")] = None
    header: Annotated[bool | None, Option(help="Whether its top row names the columns.", show_default=False)] = None
    columns: Annotated[str | None, Option(metavar="A,B", help="The names, if it has no header; or its keys.")] = None
    skip_rows: Annotated[int | None, Option(metavar="N", help="The lines above its table.")] = None
    skip_footer: Annotated[int | None, Option(metavar="N", help="The rows below it, such as totals.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="Its sheet, or the part of an npz file.")] = None
    decimal: Annotated[str | None, Option(metavar="point|comma", help="The decimal mark, as in 1,234.")] = None
    dates: Annotated[str | None, Option(metavar="day-first|month-first", help="How to read 01/02/2024.")] = None

    def main(self, path: str, table: str | None) -> DataFile:
        given: dict[str, Any] = asdict(self) | {"columns": split_list(self.columns)}
        return DataFile(path, table=table, **given)

    def other(self, path: str | None) -> DataFile | None:
        """A second file shares the first one's language, and is laid out as the model expects."""
        return DataFile(path, encoding=self.encoding, decimal=self.decimal, dates=self.dates) if path else None


_PLAIN_TYPES = [option for kind in (bool, int, float, str) for option in (kind, kind | None)]
_PATHS = ("FILE", "DIR", "PATH")
_LOG_PRIVATE = inspect.Parameter(
    "log_private",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, Option("--log-private", help="Let messages quote private cells and exact counts.")],
)
Command = Callable[..., None]


def with_options(options: type, **defaults: Any) -> Callable[[Command], Command]:
    """The command gets their values as `given`. `defaults` are the command line's own; `...` makes one required."""
    declared = {part.name: part for part in fields(options)}
    reads_rows = any(name in declared for name in SOURCES)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            _require_no_url(values)
            given = {name: _PARSERS.get(name, lambda value: value)(values.pop(name)) for name in declared}
            if reads_rows:
                reading = FileOptions(**{part.name: values.pop(part.name) for part in fields(FileOptions)})
                for place, name in enumerate(name for name in SOURCES if given.get(name) is not None):
                    given[name] = reading.other(given[name]) if place else reading.main(given[name], given["table"])
                values |= {"reading": reading} if "reading" in own else {}
            with logging_private(values.pop("log_private", False)):
                command(given, **values)

        own = dict(list(inspect.signature(command).parameters.items())[1:])
        parameters = [_parameter(part, defaults) for part in declared.values()]
        parameters.sort(key=lambda part: part.default is not part.empty)
        parameters += [part for name, part in own.items() if name != "reading"]
        parameters += [*inspect.signature(FileOptions).parameters.values(), _LOG_PRIVATE] if reads_rows else ()
        run.__signature__ = inspect.Signature([part.replace(kind=part.KEYWORD_ONLY) for part in parameters])  # type: ignore[attr-defined]
        run.__annotations__ = {part.name: part.annotation for part in parameters}
        return run

    return decorate


def _require_no_url(values: dict[str, Any]) -> None:
    """Taken for a path, a URL would put its password into messages and the names of files."""
    for name, value in values.items():
        if isinstance(value, Path) and is_url(value):
            raise InputError(
                f"The {name!r} must be a path, and is a URL. Only rows and the ledger can be in a database."
            )


def _parameter(part: Field[Any], defaults: dict[str, Any]) -> inspect.Parameter:
    shown, default = part.metadata["help"], defaults.get(part.name, part.default)
    is_path = shown.metavar in _PATHS and part.name not in SOURCES  # a Path would spoil a URL
    kind = part.type if part.type in _PLAIN_TYPES else Path if is_path else str
    kind, default = (list[str], default or None) if shown.metavar.endswith("...") else (kind, default)
    flag = shown.flag or "--" + part.name.replace("_", "-")
    if not part.kw_only and part.name not in defaults:
        how = Argument(metavar=shown.metavar, help=shown.text)
    else:  # a switch that may be left open also has a --no form
        flags = [] if part.type == bool | None else [flag]
        how = Option(*flags, metavar=shown.metavar.removesuffix("...") or None, help=shown.text)
    default = inspect.Parameter.empty if default in (MISSING, ...) else default
    return inspect.Parameter(
        part.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, how]
    )


def _class_weight(text: str | None) -> str | dict[object, float] | None:
    if text is None or "=" not in text:
        return text
    pairs = [pair.rpartition("=") for pair in split_list(text) or []]
    try:
        return {label: float(weight) for label, _, weight in pairs}
    except ValueError as error:
        raise InputError(f"Class weights look like yes=5,no=1, and {text!r} does not.") from error


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "classes": split_list,
    "features": split_list,
    "exclude": split_list,
    "class_weight": _class_weight,
    "tau": lambda text: text and _number_or_word(text),
    "fixed": lambda names: names or (),
}
