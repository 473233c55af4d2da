"""Declaring an option, and making a function of a dataclass of them."""

import functools
import inspect
import os
import textwrap
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

from reticent.data_file import with_table

SOURCES = ("data", "public", "test", "members")  # the options that name rows; the first that is given is the main one

Location = str | os.PathLike[str]
Arguments = ParamSpec("Arguments")
Options = TypeVar("Options")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Help:
    metavar: str  # how the command's help shows the value; FILE, DIR and PATH are paths
    text: str
    flag: str | None = None  # if it is not the field's name


def option(metavar: str, text: str, default: Any = MISSING, *, flag: str | None = None) -> Any:
    return field(default=default, metadata={"help": Help(metavar, text, flag)})


@dataclass(frozen=True, kw_only=True)
class ReadsRows:
    table: str | None = option(
        "NAME", "The table or view, if the rows are in a database. A second source ends its URL in ?table=NAME.", None
    )

    def __post_init__(self) -> None:
        given = [name for name in SOURCES if getattr(self, name, None) is not None]
        if not given:
            with_table(None, self.table)
        for place, name in enumerate(given):
            object.__setattr__(self, name, with_table(getattr(self, name), None if place else self.table))


def takes(
    options: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Arguments, Result]]:
    """Gives a function of one dataclass that class's fields as its arguments, and their help in its docstring."""

    def decorate(function: Callable[[Options], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            return function(options(*arguments, **keywords))

        returns = inspect.signature(function).return_annotation
        call.__signature__ = inspect.signature(options).replace(return_annotation=returns)  # type: ignore[attr-defined]
        call.__doc__ = with_parameters(function.__doc__, options)
        return call

    return decorate


def with_parameters(docstring: str | None, options: Any) -> str:
    described = {part.name: part.metadata["help"].text for part in fields(options)}
    lines = [
        f"{name}\n{textwrap.indent(textwrap.fill(described[name], 100), '    ')}"
        for name in inspect.signature(options).parameters
    ]
    text, _, example = inspect.cleandoc(docstring or "").partition(">>>")
    return "\n".join([text.strip(), "", "Parameters", "-" * 10, *lines, "", "Examples", "-" * 8, f">>>{example}"])
