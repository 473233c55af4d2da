"""CSV and its relatives."""

import importlib.util
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import text_lines
from reticent.tables.formats.dialect import (
    SPACE,
    QuotedRow,
    StrayRow,
    find_separator,
    lacks_header,
    require_own_separator,
)
from reticent.tables.formats.grid import MOST_ROWS_LOOKED_AT, Numbered, PlainRows, grid_batches, is_blank
from reticent.tables.formats.header import MOST_TITLE_ROWS
from reticent.tables.formats.memory import Batch, rows_per_batch
from reticent.tables.limits import LONGEST_CELL, LONGEST_LINE, MOST_COLUMNS, require_few_columns

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_LINES_AT_ONCE = 4096
_NOTHING = " \t\xa0\x1a"  # the last ends a file from DOS

# The csv module's limit on a cell is the whole process's. A second instance of its engine has a limit of its own.
_ENGINE: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_ENGINE)
_ENGINE.loader.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def delimited_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    skipped = file.skip_rows or 0
    lines = itertools.islice(text_lines(stream, file, LONGEST_LINE), skipped, None)
    top, separator = list(itertools.islice(lines, MOST_TITLE_ROWS)), file.separator
    if top and (stated := _SEPARATOR_LINE.fullmatch(top[0])):
        top, separator, skipped = top[1:], separator or stated[1], skipped + 1
    starts = [line[:LONGEST_CELL] for line in top]
    separator = separator or find_separator(starts, partial(_split, file=file), file, expected)
    return grid_batches(_rows(itertools.chain(top, lines), separator, skipped, file, expected), file, expected)


def _split(line: str, separator: str, file: DataFile) -> list[str]:
    """The cells of one line, read as if it began a row. If a quote is left open, the last ends in a line break."""
    return list(next(_reader([line.rstrip("\r\n") + "\n"], separator, file, strict=False), []))


def _reader(lines: Iterable[str], separator: str, file: DataFile, *, strict: bool) -> Any:
    quote = file.quote or '"'
    if separator == SPACE:
        lines = (line.strip() + "\n" for line in lines)
    if quote == "none":
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    if separator != SPACE:
        lines = _without_padding_after_quotes(lines, separator, quote)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote, strict=strict)


def _without_padding_after_quotes(lines: Iterable[str], separator: str, quote: str) -> Iterator[str]:
    bound, sign = re.escape(separator), quote + " "
    cell = re.compile(rf"(?:^|(?<={bound})) *+({_quoted(quote)}) *(?={bound}|\r|\n|$)")
    return (cell.sub(r"\1", line) if sign in line else line for line in lines)


def _quoted(quote: str) -> str:
    return "{0}(?:[^{0}]++|{0}{0})*+{0}".format(re.escape(quote))


def _rows(lines: Iterator[str], separator: str, skipped: int, file: DataFile, expected: Expected) -> Iterator[Numbered]:
    """Past the rows that settle the header, a run of plain lines comes as one PlainRows."""
    quote, split = "" if file.quote == "none" else file.quote or '"', partial(_split, separator=separator, file=file)
    is_simple = separator != SPACE and not file.skip_footer and not _checks_separator(file, expected)
    state = _Progress(skipped + 1)
    while some := list(itertools.islice(lines, min(_LINES_AT_ONCE, rows_per_batch(state.width)))):
        may_be_plain = is_simple and state.filled > MOST_ROWS_LOOKED_AT
        if may_be_plain and (plain := PlainRows.of(some, separator, quote, split)) and len(plain) <= MOST_COLUMNS:
            yield state.line, plain
            state.line, state.width = state.line + len(some), len(plain)
        else:
            yield from _single_rows(itertools.chain(some, lines), len(some), state, separator, file, expected)


@dataclass
class _Progress:
    line: int  # the next
    width: int = MOST_COLUMNS  # of the latest row
    filled: int = 0  # single rows that were not blank


def _checks_separator(file: DataFile, expected: Expected) -> bool:
    return expected.is_private and lacks_header(file) and not file.separator


def _single_rows(
    lines: Iterable[str], count: int, state: _Progress, separator: str, file: DataFile, expected: Expected
) -> Iterator[Numbered]:
    """Those that start in the first `count` lines."""
    lines, copies = itertools.tee(lines)
    reader, line, skipped = _reader(lines, separator, file, strict=True), state.line, state.line - 1
    quote = "" if file.quote == "none" else file.quote or '"'
    whole_cells = re.compile(rf"(?:^|(?<={re.escape(separator)})) *+{_quoted(quote or chr(34))}")
    checks_separator = _checks_separator(file, expected)
    try:
        for row in reader:
            text, end = next(copies), skipped + reader.line_num
            if len(row) > MOST_COLUMNS + 1:
                require_few_columns(len(row), str(file))
            if end > line:
                rest = list(itertools.islice(copies, end - line))
                row = QuotedRow(row, [text, *rest], partial(_split, separator=separator, file=file))
                text += "".join(rest)
            if quote and quote in text and quote in "".join(row) and quote in whole_cells.sub("", text):
                if end > line:
                    raise csv.Error("it is in a row that spans several lines")
                row = StrayRow(row)
            # In a table of one column, a line that holds "" is a row.
            if len(row) > 1 or (row and (row[0].strip(_NOTHING) or state.width == 1)):
                if checks_separator and any(map(str.strip, row)):
                    require_own_separator(text, row, separator, f"Line {line} of {file}")
                state.width = len(row)
                state.filled += state.filled <= MOST_ROWS_LOOKED_AT and not is_blank(row)
                yield line, row
            line = state.line = end + 1
            if reader.line_num >= count:
                return
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {file} has a stray quote ({error}), or the file is cut short. "
            "Double the quote or close it, or pass --quote none."
        ) from error
