"""JSON Lines, or one JSON array of objects. The rows name their own columns, so the names are as private as they."""

import functools
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.tables.cells.numerals import beyond_doubt
from reticent.tables.cells.values import spell, text_array
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import text_lines
from reticent.tables.formats.memory import Batch
from reticent.tables.limits import LONGEST_NAME, require_few_cells, require_few_columns
from reticent.tables.names import checked_names, folded, in_natural_order
from reticent.tables.table import Table

_MOST_EMPTY_OBJECTS = 100_000
_BETWEEN_ITEMS = re.compile(r"\s*+([,\]]?)\s*+")


class _Object(list[tuple[str, Any]]):
    """Keys and values in pairs, so that a key that comes twice is seen."""


def _decoder(among_commas: bool) -> json.JSONDecoder:
    """Numbers keep their spelling, as they do in a CSV file."""
    floats = beyond_doubt if among_commas else str
    return json.JSONDecoder(
        object_pairs_hook=_Object, parse_float=floats, parse_int=str, parse_constant=str, strict=False
    )


def json_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    wanted = checked_names(file.columns, str(file)) if file.columns else None
    lines = itertools.islice(enumerate(text_lines(stream, file), 1), file.skip_rows or 0, None)
    decoder = _decoder(expected.layout.has_decimal_commas)
    noun, records = _records(((number, line) for number, line in lines if line.strip()), decoder, file)
    held: dict[str, tuple[list[int], list[str]]] = {name: ([], []) for name in wanted or ()}
    numbers: list[int] = []
    known = (*(wanted or ()), *expected.names)
    # Key by key, so that the way one row spells a name cannot decide how the others are matched.
    spellings = {folded(name): name for name in known} | {name: name for name in known}

    @functools.cache
    def name_of(key: str) -> str:
        return spellings.get(key) or spellings.get(folded(key), key)

    empty = 0
    for number, record in records:
        for name, cell in _cells(record, name_of, f"{noun} {number} of {file}").items():
            if name in held or (wanted is None and 0 < len(name) <= LONGEST_NAME):
                rows, cells = held.setdefault(name, ([], []))
                rows.append(len(numbers))
                cells.append(cell)
        numbers.append(number)
        if (empty := 0 if record else empty + 1) > _MOST_EMPTY_OBJECTS:
            raise InputError(f"{file} has over {_MOST_EMPTY_OBJECTS:,} empty objects in a run. Delete them.")
        require_few_columns(len(held), str(file))
        require_few_cells(len(held) * len(numbers), str(file))
    if not held:
        raise InputError(f"{file} is empty. It needs one JSON object on each line.")
    columns = {}
    for name in wanted or in_natural_order(held):
        places = np.zeros(len(numbers), dtype=np.int64)
        places[held[name][0]] = np.arange(1, len(held[name][0]) + 1)
        columns[name] = text_array(["", *held[name][1]]).take(places)
    table = Table(columns, len(numbers), str(file))
    table.absent = None if wanted else ""
    yield Batch(table, numbers, noun)


def _records(
    lines: Iterator[tuple[int, str]], decoder: json.JSONDecoder, file: DataFile
) -> tuple[str, Iterator[tuple[int, Any]]]:
    """What messages call a record, and each one with its number."""
    first = list(itertools.islice(lines, 1))
    if first and first[0][1].lstrip().startswith("["):
        text = "".join(line for _, line in itertools.chain(first, lines))
        return "Row", enumerate(_items(decoder, text, first[0][0], file), 1)
    return "Line", (
        (number, _decoded(decoder, line.strip(), number, file)) for number, line in itertools.chain(first, lines)
    )


def _items(decoder: json.JSONDecoder, text: str, line: int, file: DataFile) -> Iterator[Any]:
    """Of an array, one at a time, so that the limits hold before all of it is in memory."""
    with _as_json(line, file):
        at, mark = len(text) - len(text.lstrip()[1:].lstrip()), ","
        if text[at:].rstrip() == "]":
            return
        while mark == ",":
            item, at = decoder.raw_decode(text, at)
            yield item
            mark, at = (gap[1], gap.end()) if (gap := _BETWEEN_ITEMS.match(text, at)) else ("", at)
        if mark != "]" or at < len(text):
            raise json.JSONDecodeError("Extra data" if mark else "Expecting ',' delimiter", text, at)


def _decoded(decoder: json.JSONDecoder, text: str, line: int, file: DataFile) -> Any:
    with _as_json(line, file):
        return decoder.decode(text)


@contextmanager
def _as_json(line: int, file: DataFile) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line + error.lineno - 1} of {file} is not valid JSON ({error.msg}, at character {error.colno}). "
            "Each line must be one whole object; the file may be cut short."
        ) from error
    except RecursionError as error:
        raise InputError(f"Line {line} of {file} is nested too deeply. Flatten it.") from error


def _cells(record: Any, name_of: Callable[[str], str], place: str) -> dict[str, str]:
    """Inner objects are flattened to names such as address.city, and a list is kept as text."""
    if not isinstance(record, _Object):
        raise InputError(f'{place} is not a JSON object, such as {{"age": 54}}. Mend it.')
    cells, pending = {}, [("", record)]
    while pending:
        prefix, pairs = pending.pop()
        for key, value in pairs:
            name = name_of(prefix + spell(key))
            if len(name) > LONGEST_NAME and isinstance(value, _Object):
                raise InputError(f"{place} has a key of over {LONGEST_NAME:,} characters, which is the limit.")
            if isinstance(value, _Object):
                pending.append((f"{name}.", value))
            elif name in cells:
                raise InputError(f"{place} has the key {name!r} twice. Give each column its own name.")
            else:
                cells[name] = _as_text(value, place) if isinstance(value, list) else spell(value)
    return cells


def _as_text(items: list[Any], place: str) -> str:
    try:
        return json.dumps(items)
    except RecursionError as error:
        raise InputError(f"{place} is nested too deeply. Flatten it.") from error
