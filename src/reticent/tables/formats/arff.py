"""Weka's ARFF. The values that its header lists were mostly copied from the rows, so they do not count as declared."""

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.progress import if_asked, log
from reticent.tables.cells.numerals import beyond_doubt
from reticent.tables.cells.values import spell
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import text_lines
from reticent.tables.formats.memory import Batch, rows_per_batch
from reticent.tables.limits import LONGEST_LINE
from reticent.tables.names import checked_names

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+((?:\d++ ++)?(?:{_QUOTED})|(?!['\"])[^,\t]*+) *+(\s*+,|\t|$)")
_BEFORE_A_COMMENT = re.compile(rf"(?:{_QUOTED}|(?<=\S)%|[^%])*+")
_WEIGHT = re.compile(r",\s*+\{\s*+[\d.eE+-]++\s*+\}$")
_DATE_PARTS = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A"}
_DATE_PARTS |= {"E": "%a", "H": "%H", "k": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_PARTS |= {"Z": "%z", "X": "%z", "z": "%Z"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def arff_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    stripped = enumerate(map(str.strip, text_lines(stream, file, LONGEST_LINE)), 1)
    lines = ((number, kept) for number, line in stripped if (kept := _without_comment(line)))
    header, defaults, date_formats, numbers = _attributes(lines, file)
    numbers = numbers if expected.layout.has_decimal_commas else []
    names, weighted = checked_names(header, str(file), expected), 0
    yield Batch.of(names, [], [], str(file))
    while chunk := list(itertools.islice(lines, rows_per_batch(len(names)))):
        rows = []
        for number, line in chunk:
            bare = _WEIGHT.sub("", line) if line.endswith("}") else line
            rows.append(row := _row(bare, defaults, f"Line {number} of {file}"))
            weighted += bare != line
            for position in numbers:
                row[position] = beyond_doubt(row[position])
            for position, date_format in date_formats.items():
                with suppress(ValueError):  # a cell in another format is left to speak for itself
                    row[position] = spell(datetime.strptime(row[position], date_format).replace(tzinfo=None))
        yield Batch.of(names, rows, [number for number, _ in chunk], str(file))
    if weighted:
        log.warning("%s rows of %s have an instance weight, which is ignored.", if_asked(weighted, "Some"), file)


def _without_comment(line: str) -> str:
    return _BEFORE_A_COMMENT.findall(line)[0].strip() if "%" in line else line


def _attributes(
    lines: Iterator[tuple[int, str]], file: DataFile
) -> tuple[list[str], list[str], dict[int, str], list[int]]:
    """The names, what a sparse row means by leaving each out, dates' formats by position, and numbers' positions."""
    numbers: list[int] = []
    date_formats: dict[int, str] = {}
    names: list[str] = []
    defaults: list[str] = []
    for number, line in lines:
        if line.lower().startswith("@data"):
            return names, defaults, date_formats, numbers
        if (found := _ATTRIBUTE.fullmatch(line)) and not found[2].lower().startswith("relational"):
            if found[2].lower().startswith("date") and (pattern := _unquoted(found[2][4:].strip())):
                date_formats[len(names)] = _as_strptime(pattern, f"Line {number} of {file}")
            numbers += [len(names)] * found[2].lower().startswith(("numeric", "real"))
            names.append(_unquoted(found[1]))
            is_listed = found[2].startswith("{")
            defaults.append(
                _unquoted(_cells(found[2].strip("{}"), f"Line {number} of {file}")[0]) if is_listed else "0"
            )
        elif line.startswith("@") and not line.lower().startswith("@relation"):
            raise InputError(f"Line {number} of {file} is not a flat @attribute. Save the table as CSV.")
    raise InputError(f"{file} has no @data line, so it is cut short or is not ARFF. Export it again.")


def _as_strptime(pattern: str, place: str) -> str:
    """Weka declares dates in the patterns of Java's SimpleDateFormat."""

    def translated(found: re.Match[str]) -> str:
        if found[0].startswith("'"):
            return found[0][1:-1] or "'"
        if not (directive := _DATE_PARTS.get(found[0][:4]) or _DATE_PARTS.get(found[0][0])):
            raise InputError(f"{place} has the date format {pattern!r}, whose {found[0]!r} is unknown. Use yyyy-MM-dd.")
        return directive

    date_format = re.sub(r"'[^']*'|([A-Za-z])\1*", translated, pattern.replace("%", "%%"))
    if len(set(parts := re.findall("%[A-Za-z]", date_format.replace("%%", "")))) < len(parts):
        raise InputError(f"{place} has the date format {pattern!r}, which gives one part twice. Use yyyy-MM-dd.")
    return date_format


def _row(line: str, defaults: list[str], place: str) -> list[str]:
    if not line.startswith("{"):
        if len(cells := _cells(line, place)) != len(defaults):
            raise InputError(f"{place} has {len(cells)} cells, and there are {len(defaults)} attributes. Mend it.")
        return [_unquoted(cell) for cell in cells]
    row = list(defaults)
    for pair in filter(None, _cells(line[1:-1], place)):
        index, _, cell = pair.partition(" ")
        if not (line.endswith("}") and index.isdecimal() and len(index) < 10 and int(index) < len(row)):
            raise InputError(f"{place} is not a whole sparse row, such as {{0 5, 3 yes}}. Mend it.")
        row[int(index)] = _unquoted(cell.strip())
    return row


def _cells(text: str, place: str) -> list[str]:
    cells, position = [], 0
    while found := _CELL.match(text, position):
        cells.append(found[1].strip())
        if not found[2]:
            return cells
        position = found.end()
    raise InputError(f"{place} has a stray quote. Escape it or close it.")


def _unquoted(cell: str) -> str:
    if not cell.startswith(("'", '"')):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
