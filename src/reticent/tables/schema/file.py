"""Schema files: TOML, or JSON or a dict with the same keys."""

import json
import math
import os
import re
import textwrap
import tomllib
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, TypeVar

import msgspec

from reticent.data_file import existing_file
from reticent.errors import InputError, suggestion
from reticent.tables.cells.dates import moment_of, read_date
from reticent.tables.cells.numerals import UNIT_NAMED, UNITS
from reticent.tables.cells.values import spell
from reticent.tables.schema.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    Declared,
    IgnoredColumn,
    NumberColumn,
    TextColumn,
    class_list,
)
from reticent.tables.schema.inference import MOST_CATEGORIES, is_named_like_identifier

FORMAT_VERSION = 1
_DETAILS = {"number": ["range", "unit", "words"], "date": ["range"], "category": ["values"], "text": [], "ignore": []}

SchemaSource = str | os.PathLike[str] | Mapping[str, Any]
_Filled = Annotated[list[Any], msgspec.Meta(min_length=1)]
_Form = TypeVar("_Form")


class _Schema(msgspec.Struct):
    classes: _Filled = []
    columns: dict[Any, Any] = {}


class _Details(msgspec.Struct):
    range: _Filled = []
    unit: str = ""
    words: _Filled = []
    values: _Filled = []


def read_schema(source: SchemaSource) -> Declared:
    where = "the schema" if isinstance(source, Mapping) else str(source)
    content = source if isinstance(source, Mapping) else _parse(source)
    if (version := content.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{where} has version {version!r}; this reticent reads {FORMAT_VERSION}. Upgrade reticent.")
    _allow_keys(content, ["version", "classes", "columns"], where)
    schema = _checked(content, _Schema, where)
    columns = {name: _column(entry, f"column {name!r} of {where}") for name, entry in schema.columns.items()}
    return Declared(columns, class_list(schema.classes) if schema.classes else None)


def _parse(location: str | os.PathLike[str]) -> Any:
    path = existing_file(location)
    try:
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"The schema {path} is not valid TOML or JSON: {error}.") from error


def _column(entry: Any, where: str) -> Column:
    entry = {"type": entry} if isinstance(entry, str) else entry
    details, kind = _checked(entry, _Details, where), str(entry.get("type", _implied_kind(entry)))
    if kind not in _DETAILS:
        raise InputError(f"The type {kind!r} of {where} is unknown. {suggestion(kind, _DETAILS)}")
    _allow_keys(entry, ["type", *_DETAILS[kind]], where)
    if kind == "number":
        if (unit := details.unit) and unit not in UNIT_NAMED:
            raise InputError(f"The unit {unit!r} of {where} cannot be converted to. {suggestion(unit, UNITS)}")
        bounds = _bounds(details.range, where) if details.range else None
        return NumberColumn(bounds, UNIT_NAMED.get(unit, ""), _spelled(details.words))
    if kind == "date":
        return DateColumn(_date_bounds(details.range, where) if details.range else None)
    if kind == "category":
        return CategoryColumn(_spelled(details.values) or None)
    return TextColumn() if kind == "text" else IgnoredColumn()


def _spelled(values: list[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(spell, values)))


def _implied_kind(details: Mapping[str, Any]) -> str:
    match details:
        case {"range": [date(), *_]}:
            return "date"
        case {"range": _} | {"unit": _} | {"words": _}:
            return "number"
    return "category" if "values" in details else ""


def _date_bounds(value: Any, where: str) -> tuple[float, float]:
    days = [read_date(spell(end)) for end in value]
    if len(days) != 2 or not days[0] < days[1]:
        raise InputError(f"The range of {where} must be two dates in order, such as [2015-01-01, 2025-12-31].")
    return days[0], days[1]


def _bounds(value: Any, where: str) -> tuple[float, float]:
    match value:
        case [int() | float() as low, int() | float() as high] if -math.inf < low < high < math.inf:
            return float(low), float(high)
    raise InputError(f"The range of {where} must be [low, high] with low below high, not {value!r}.")


def _allow_keys(entry: Mapping[str, Any], allowed: list[str], where: str) -> None:
    for key in entry:
        if key not in allowed:
            raise InputError(f"The key {key!r} in {where} is unknown. {suggestion(str(key), allowed)}")


def _checked(content: Any, form: type[_Form], where: str) -> _Form:
    if not isinstance(content, Mapping):
        raise InputError(f"Expected keys and values for {where}, and found {content!r}.")
    try:
        return msgspec.convert(dict(content), form)  # of any other mapping, it would take the method `values` for a key
    except msgspec.ValidationError as error:
        raise InputError(f"There is a fault in {where}: {error}.") from error


# The text of a schema file for the user to edit.

_LAST_DAY = 2_958_465  # of the year 9999
_OPENING = """\
# A schema for `reticent train --schema`, `teach` and `guard`. Edit it freely; any line may be left out.
#
# What you declare costs no privacy, and is published with the model. So write it from what you know about the
# columns, such as a form or a data dictionary. A range or a list that is copied from the private rows is a leak.
#
# What you leave out is read from --public rows, or else estimated with part of the privacy budget:
#
#   Declaring                       saves up to   other benefit
#   the classes                     30%           keeps the classes that are too rare to be found
#   the values of every category    30%           keeps the values that are too rare to be found
#   every type, and every range      4%           stops a code from being taken for a number
#   "ignore" for a useless column                 leaves less noise on each of the others
"""
_FORMS = """\
# The forms that a column may take:
#   age = { range = [0, 110] }                     a number outside the range is moved to its nearer end
#   weight = { unit = "kg" }                       a cell such as 154 lb is converted
#   protein = { words = ["trace"] }                numbers, among which these words have a meaning
#   ward = { values = ["general", "surgery"] }     any other value matches none of them
#   admitted = { range = [2015-01-01, 2026-12-31] }
#   dose = "number", "date", "category", "text" (for sentences) or "ignore"
"""


def draft_schema(
    columns: Mapping[str, Column | None], classes: tuple[str, ...] | None, has_classes: bool = True
) -> str:
    """A column of None is one about which only the name is known."""
    listed = f"classes = {_list(classes)}" if classes else '# classes = ["no", "yes"]'
    lines = [_OPENING, f"version = {FORMAT_VERSION}", ""]
    lines += ["# The labels of the target, as the file spells them.", listed, ""] * has_classes + [_FORMS, "[columns]"]
    if any(columns.values()):
        lines.append("# These were read from the public rows. Widen any range or list that the private rows may pass.")
    else:
        lines.append("# The types below are placeholders: no cell was read.")
    return "\n".join([*lines, *(_line(name, column) for name, column in columns.items())]) + "\n"


def _line(name: str, column: Column | None) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)
    match column:
        case DateColumn((low, high)):
            return f"{key} = {{ range = [{moment_of(low).date()}, {moment_of(min(high + 1, _LAST_DAY)).date()}] }}"
        case NumberColumn((low, high), unit, words) if low < high:
            more = f", unit = {_string(unit)}" * bool(unit) + f", words = {_list(words)}" * bool(words)
            return f"{key} = {{ range = [{_number(low)}, {_number(high)}]{more} }}"
        case NumberColumn():
            return f'{key} = "number"'
        case CategoryColumn(tuple() as values):
            remark = f"  # the commonest {MOST_CATEGORIES}" if len(values) == MOST_CATEGORIES else ""
            return f"{key} = {{ values = {_list(values)} }}{remark}"
        case TextColumn():
            return f'{key} = "text"'
        case IgnoredColumn(reason) if "identifiers" in reason:
            return f'{key} = "ignore"  # {reason}'
        case IgnoredColumn(reason):
            return f'# {key} = "category"  # in the public rows, {reason}'
    if is_named_like_identifier(name):
        return f'# {key} = "ignore"  # it is named like an identifier; if it names a person, give it as --unit'
    return f'# {key} = "number"'


def _number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)


def _list(values: tuple[str, ...]) -> str:
    items = [_string(value) for value in values]
    if len(one_line := ", ".join(items)) <= 80:
        return f"[{one_line}]"
    return "[\n" + textwrap.indent("".join(f"{item},\n" for item in items), "    ") + "]"


def _string(text: str) -> str:
    """JSON's escapes are TOML's too. What cannot be seen is spelled out."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(mark if mark.isprintable() else f"\\U{ord(mark):08x}" for mark in quoted)
