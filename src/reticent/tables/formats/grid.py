"""From the rows of a text file or a sheet to a table: past titles, blank rows and repeated headers."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.progress import if_asked, log
from reticent.tables.expectation import Expected
from reticent.tables.formats.batch import Batch, rows_per_batch
from reticent.tables.formats.header import MOST_TITLE_ROWS, Heading, Row, find_heading
from reticent.tables.formats.margins import check_first_row, check_last_rows, require_no_subtotals
from reticent.tables.formats.plain_rows import PlainRows
from reticent.tables.formats.quoting import QuotedRow, with_sound_quotes
from reticent.tables.limits import require_few_blank_rows
from reticent.tables.names import checked_names, name_by_place, repeated_names
from reticent.tables.table import Table, joined

Numbered = tuple[int, Row]  # a row and its line

_CELLS_LOOKED_AT, _ROWS_LOOKED_AT = 200_000, 2000
MOST_ROWS_LOOKED_AT = MOST_TITLE_ROWS + _ROWS_LOOKED_AT  # for the header; these must come one at a time


def grid_batches(rows: Iterable[Numbered], file: DataFile, expected: Expected) -> Iterator[Batch]:
    rows = itertools.dropwhile(lambda numbered: is_blank(numbered[1]), _without_last(rows, file))
    top = list(itertools.islice(rows, MOST_TITLE_ROWS))
    if not top:
        raise InputError(f"{file} is empty. It needs a header of column names and then the rows.")
    top += itertools.islice(rows, min(_ROWS_LOOKED_AT, _CELLS_LOOKED_AT // max(len(row) for _, row in top)))
    filled = [(line, row) for line, row in top if not is_blank(row)]
    heading = find_heading([row for _, row in filled], file, expected)
    start = filled[heading.titles][0]
    if heading.titles:
        log.info("The table in %s starts on line %d, and what is above it is skipped.", file, start)
    names = checked_names(heading.names, str(file), expected)
    expected = expected.under_header(names)
    # With no header, a row of data that left a quote open could pass for a title.
    top = [(line, row) for line, row in top if line > start or not heading.is_in_file]
    quoted = with_sound_quotes(itertools.chain(top, rows), heading.fits, file, expected)
    body = _checked((numbered for numbered in quoted if numbered[0] >= start), heading, file)
    unnamed = [
        name for name, cell in zip(names, heading.names, strict=True) if not cell.strip() and name not in expected.names
    ]
    batch, lost = None, set()
    while len((fresh := _next_batch(body, names, str(file))).table) or batch is None:
        is_first, batch = batch is None, fresh
        lost |= {name for name in unnamed if batch.table.columns.pop(name).unique().to_pylist() not in ([], [""])}
        batch.table.has_header, batch.table.repeated = heading.is_in_file, repeated_names(heading.names)
        if is_first and expected.is_private:
            require_no_subtotals(batch, expected)
        if is_first and heading.is_in_file:
            check_first_row(batch)
        yield batch
    if file.skip_footer is None:
        check_last_rows(batch, expected)
    if lost:
        places = [str(position + 1) for position in range(len(names)) if name_by_place(position) in lost]
        log.warning("Column %s of %s has no name, and is left out.", " and ".join(places), file)


def _next_batch(rows: Iterator[Numbered], names: Sequence[str], source: str) -> Batch:
    chunk: list[Any] = []
    lines: list[int] = []
    size = rows_per_batch(len(names))
    for line, row in rows:
        chunk.append(row)
        lines += range(line, line + len(row.lines)) if isinstance(row, PlainRows) else [line]
        if len(lines) >= size:
            break
    parts = []
    for is_plain, alike in itertools.groupby(chunk, lambda row: isinstance(row, PlainRows)):
        if is_plain:
            parts += [Table(dict(zip(names, row.columns, strict=True)), len(row.lines), source) for row in alike]
        else:
            parts.append(Batch.of(names, list(alike), (), source).table)
    return Batch(joined(parts), lines) if parts else Batch.of(names, [], [], source)


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def _without_last(rows: Iterable[Numbered], file: DataFile) -> Iterator[Numbered]:
    """Without the footer's rows, and the blank ones that follow the rest."""
    count = file.skip_footer or 0
    held: deque[Iterable[Numbered]] = deque()
    blanks: list[tuple[int, int]] = []  # the line and the width; a spreadsheet may export a million of them
    for line, row in rows:
        if is_blank(row):
            blanks.append((line, len(row)))
            require_few_blank_rows(len(blanks), str(file))
        elif count or blanks:
            held.append(itertools.chain(((at, [""] * width) for at, width in blanks), [(line, row)]))
            blanks = []
            if len(held) > count:
                yield from held.popleft()
        else:
            yield line, row
    if count > 1 and not file.quote and any(isinstance(row, QuotedRow) for _, row in itertools.chain(*held)):
        raise InputError(f"A quote spans several lines in the footer of {file}. Delete the footer, or pass --quote.")
    if blanks:
        log.info("The last %srows have only empty cells, and are skipped.", if_asked(f"{len(blanks)} "))


def _checked(rows: Iterator[Numbered], heading: Heading, file: DataFile) -> Iterator[Numbered]:
    header, width, repeats, blanks = list(heading.names), len(heading.names), 0, []
    for line, row in (rows := _with_odd_rows_singly(rows, header)):
        if len(row) != width:
            if is_blank(row):
                continue
            if not heading.fits(row):
                raise _ragged(line, len(row), heading, file, is_last=next(rows, None) is None)
            row = [*row[:width], *[""] * (width - len(row))]
        if row == header:
            repeats += 1
            continue
        if not row[0] and is_blank(row):
            blanks.append(line)
        yield line, row
    if repeats:
        log.info("The header of %s is repeated on %s lines, which are skipped.", file, if_asked(repeats, "some"))
    if blanks:
        example = if_asked(f", such as line {blanks[0]}")
        log.warning("%s rows of %s have only empty cells%s.", if_asked(len(blanks), "Some"), file, example)


def _with_odd_rows_singly(rows: Iterator[Numbered], header: list[str]) -> Iterator[Numbered]:
    for line, row in rows:
        if isinstance(row, PlainRows) and (len(row) != len(header) or row.may_hold(header)):
            yield from row.singly(line)
        else:
            yield line, row


def _ragged(line: int, cells: int, heading: Heading, file: DataFile, *, is_last: bool) -> InputError:
    standard = "the header has" if heading.is_in_file else "--columns names" if file.columns else "the others have"
    remedy = "Quote any cell that holds the separator, or mend the line."
    if is_last and cells < len(heading.names):
        remedy = "The file may be cut short. If that line is a note, pass --skip-footer 1."
    return InputError(f"Line {line} of {file} has {cells} cells, and {standard} {len(heading.names)}. {remedy}")
