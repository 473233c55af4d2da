"""Giving a command the options that a dataclass declares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reticent.cli.file_options import FileOptions
from reticent.cli.options import split_list
from reticent.data_file import is_url
from reticent.errors import InputError
from reticent.options.option import SOURCES
from reticent.progress import logging_private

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
