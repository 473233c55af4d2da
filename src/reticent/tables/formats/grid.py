"""From the rows of a text file or a sheet to a table: past titles, blank rows and repeated headers."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.progress import if_asked, log
from reticent.tables.cells.values import parse_numbers, text_array, trimmed
from reticent.tables.expectation import Expected, folded
from reticent.tables.formats.dialect import QuotedRow, with_sound_quotes
from reticent.tables.formats.header import MOST_TITLE_ROWS, Heading, Row, find_heading
from reticent.tables.formats.memory import Batch, rows_per_batch
from reticent.tables.limits import require_few_blank_rows
from reticent.tables.names import checked_names, name_by_place, repeated_names
from reticent.tables.table import Table, joined

# Rows of units and of totals. They may be data, so they are pointed out or refused, and never dropped.

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):? *(\(.*\))?", re.IGNORECASE)
_SUBTOTAL = r"\b((sub-?)?totals?|sum|(zwischen)?summe|ergebnis|average|mean)\b"
_ROWS_COMPARED, _FOOTER_ROWS = 20, 4
_SUBTOTALS_TRIED, _FEWEST_SUMMED = 20, 8  # with fewer different numbers, a row may equal their mean by chance


def check_first_row(batch: Batch) -> None:
    if len(batch.table) < 3:
        return
    filled = [cells[:_ROWS_COMPARED] for cells in batch.table.columns.values() if cells[0].as_py() not in ("", "?")]
    are_numbers = [~np.isnan(parse_numbers(cells)) for cells in filled]
    over_numbers = sum(not column[0] and column[1:].mean() >= 0.5 for column in are_numbers)
    if over_numbers > len(filled) / 2 and not any(column[0] for column in are_numbers):
        log.warning("%s looks like a row of units, and is read as data. If it is one, delete it.", batch.place(0))


def check_last_rows(batch: Batch, expected: Expected) -> None:
    count = len(batch.table)
    for row in range(max(0, count - _FOOTER_ROWS), count):
        cells = {name: column[row].as_py() for name, column in batch.table.columns.items()}
        name, word = next(((name, cell) for name, cell in cells.items() if cell), ("", ""))
        if not _TOTAL.fullmatch(word) or pc.index(batch.table.columns[name], word).as_py() < row:
            continue
        remedy = f"Pass --skip-footer {count - row}, or --skip-footer 0 if it is data."
        # Totals depend on everybody, so the guarantee would not hold for a model that learnt from them.
        if expected.is_private and _is_used(batch, row, expected):
            raise InputError(f"{batch.place(row)} looks like a row of totals. {remedy}")
        place = if_asked(batch.place(row), f"One of the last rows of {batch.table.source}")
        log.warning("%s looks like a row of totals. %s", place, remedy)


def require_no_subtotals(batch: Batch, expected: Expected) -> None:
    """A row that is called a total, and holds the sum or the mean of the rows above it, depends on all of them."""
    columns = batch.table.columns
    is_named = [pc.match_substring_regex(cells, _SUBTOTAL, ignore_case=True) for cells in list(columns.values())[:2]]
    rows = np.flatnonzero(np.atleast_1d(np.any(is_named, axis=0))[:-_FOOTER_ROWS])[:_SUBTOTALS_TRIED]
    for start, row in zip([0, *(row + 1 for row in rows)], rows, strict=False):
        groups = (parse_numbers(cells[start : row + 1]) for cells in columns.values())
        if _is_used(batch, row, expected) and any(map(_ends_in_its_total, groups)):
            raise InputError(
                f"{batch.place(int(row))} is a subtotal, which depends on other people's rows. Export the table "
                "without its totals."
            )


def _is_used(batch: Batch, row: int, expected: Expected) -> bool:
    """A run that has targets passes over a row with no label, and one that has none counts every row."""
    targets, columns = set(map(folded, expected.targets)), batch.table.columns
    return not targets or any(cells[row].as_py() for name, cells in columns.items() if folded(name) in targets)


def _ends_in_its_total(numbers: np.ndarray) -> bool:
    above = numbers[:-1][~np.isnan(numbers[:-1])]
    if len(np.unique(above)) < _FEWEST_SUMMED:
        return False
    is_mean = numbers[-1] % 1 and np.isclose(above.mean(), numbers[-1], rtol=1e-6, atol=0)
    return bool(is_mean or np.isclose(above.sum(), numbers[-1], rtol=1e-9, atol=0))


# A quick way through lines of a text table that have nothing unusual in them. It reads them as the slow way would.


class PlainRows(list[str]):
    """Several lines, each a row of the same width that has no quote and is not blank. As a list it is the first."""

    def __init__(self, lines: list[str], columns: list[pa.Array], split: Callable[[str], list[str]]) -> None:
        super().__init__(split(lines[0]))
        self.lines, self.columns, self._split = lines, columns, split

    @classmethod
    def of(cls, lines: list[str], separator: str, quote: str, split: Callable[[str], list[str]]) -> "PlainRows | None":
        if separator.isalnum() or (quote and quote in "".join(lines)):
            return None
        cells = pc.split_pattern(text := text_array(lines), separator)
        widths = np.asarray(pc.list_value_length(cells))
        if (
            widths[0] < 2
            or (widths != widths[0]).any()
            or not pc.all(pc.match_substring_regex(text, "[0-9A-Za-z]")).as_py()
        ):
            return None
        by_column = trimmed(cells.values).take(np.arange(len(cells.values)).reshape(len(lines), -1).T.ravel())
        return cls(
            lines, [by_column[start : start + len(lines)] for start in range(0, len(by_column), len(lines))], split
        )

    def may_hold(self, row: list[str]) -> bool:
        return all(
            pc.index(cells, cell).as_py() >= 0
            for cells, cell in zip(self.columns, trimmed(text_array(row)), strict=True)
        )

    def singly(self, line: int) -> Iterator[tuple[int, list[str]]]:
        return enumerate(map(self._split, self.lines), line)


# From the rows of a text file or a sheet to a table: past titles, blank rows and repeated headers.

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
