"""Excel and OpenDocument workbooks."""

import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial

import python_calamine

from reticent.data_file import DataFile
from reticent.errors import InputError, listing, suggestion
from reticent.progress import if_asked, log
from reticent.tables.cells.values import spell, spell_among_commas
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import ZIP, archive, damaged, locked
from reticent.tables.formats.grid import Numbered, grid_batches, is_blank
from reticent.tables.formats.header import MOST_TITLE_ROWS, count_named, first_full
from reticent.tables.formats.memory import Batch
from reticent.tables.limits import require_filled_sheet, require_modest_growth
from reticent.tables.table import joined

# Measuring a zipped workbook before it is opened, since opening it lays every sheet out in memory.

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_SHARED_TEXT = re.compile(rb't="s"[^>]*><(?:\w+:)?v>(\d{1,9})<')
_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_STORED_VALUE, _BOOK = re.compile(rb"</f><v>([^<]+)<"), "xl/workbook.xml"
_SPACES = re.compile(rb'text:c="(\d{1,12})"')
_OPEN_DOCUMENT_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*)?>")
_REPEATS = re.compile(rb'-repeated="(\d{1,12})"')
_PIECE = 2**24


def look_over(parts: zipfile.ZipFile, packed: int, source: str) -> set[str]:
    """Returns the parts whose formulas were never computed, and all hold a 0 in place of their values."""
    names, all_zero = parts.namelist(), set()
    shared = b"".join(parts.read(name) for name in names if name.endswith("sharedStrings.xml"))
    lengths = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si[ />]", shared)[1:])))
    for name in names:
        if "worksheets/" in name and name.endswith(".xml"):
            all_zero |= {name} if _look_over_excel(_pieces(parts, name), lengths, packed, source) else set()
        elif name == "content.xml":
            _look_over_open_document(_pieces(parts, name), packed, source)
    return all_zero if _BOOK in names and b'fullCalcOnLoad="1"' in parts.read(_BOOK) else set()


def _pieces(parts: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with parts.open(name) as part:
        yield from iter(lambda: part.read(_PIECE), b"")


def _look_over_excel(pieces: Iterator[bytes], lengths: dict[int, int], packed: int, source: str) -> bool:
    """Returns whether there are formulas, and the stored value of each is 0."""
    height, width, text, is_uncomputed, are_zero = 0, 0, 0, False, set[bool]()
    for piece in pieces:
        cells = _FILLED_CELL.findall(piece)
        height = max([height, *map(int, {row for _, row in cells})])
        width = max([width, *map(_column_number, {letters for letters, _ in cells})])
        require_filled_sheet(height * width, packed, source)
        text += sum(lengths.get(int(index), 0) for index in _SHARED_TEXT.findall(piece))
        require_modest_growth(packed, text, source, at_once=True)
        is_uncomputed |= bool(_UNCOMPUTED.search(piece))
        are_zero |= {value == b"0" for value in set(_STORED_VALUE.findall(piece))}
    if is_uncomputed:
        log.warning("%s has formulas with no stored value, which count as missing. Save it from Excel.", source)
    return are_zero == {True}


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _look_over_open_document(pieces: Iterator[bytes], packed: int, source: str) -> None:
    row = column = width = text = 0
    height = copies = 1  # of the latest row, and of the latest cell
    for piece in pieces:
        first, *parts = _OPEN_DOCUMENT_TAG.split(piece)
        text += len(first) * copies + sum(map(int, _SPACES.findall(piece)))
        for tag, attributes, inside in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            attributes = attributes or b""
            repeats = int(found[1]) if (found := _REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = width = 0
            elif tag == b"table-row":
                row, column, height = row + repeats, 0, repeats
            else:
                column += repeats
                copies = height * repeats * (b"value" in attributes or b"<text:p" in inside)
                if copies:
                    require_filled_sheet(row * (width := max(width, column)), packed, source)
                if copies > 1:
                    text += copies * (len(attributes) + len(inside) + sum(map(int, _SPACES.findall(inside))))
        require_modest_growth(packed, text, source, at_once=True)


# Excel and OpenDocument workbooks.

_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


def workbook_batches(stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    content, uncomputed = stream.read(), set[str]()
    if content.startswith(ZIP):
        uncomputed = look_over(archive(io.BytesIO(content), str(file)), len(content), str(file))
    elif _ENCRYPTED in content:
        raise locked(str(file))
    try:
        book = python_calamine.load_workbook(io.BytesIO(content))
        read = partial(_rows, book, len(content), file, expected)
        rows = read(sheet := _chosen_sheet(book, read, file, expected), None)
        if f"xl/worksheets/sheet{book.sheet_names.index(sheet) + 1}.xml" in uncomputed:
            raise InputError(f"The formulas of {file} were never computed, and would read as 0. Save it from Excel.")
    except python_calamine.PasswordError as error:
        raise locked(str(file)) from error
    except python_calamine.CalamineError as error:
        raise damaged(str(file), error) from error
    batches = list(grid_batches(rows, file, expected))
    table = joined([batch.table for batch in batches])
    if not table.has_header and not file.columns:  # one stray cell would make the sheet wider
        table.absent = ""
    lines = [line for batch in batches for line in batch.lines]
    if gaps := [line + 1 for line, after in itertools.pairwise(lines) if after > line + 1]:
        example = if_asked(f", such as line {gaps[0]},")
        log.warning("Blank rows of %s%s are skipped, so the rows below them move up.", file, example)
    yield Batch(table, lines)


def _chosen_sheet(
    book: python_calamine.CalamineWorkbook,
    read: Callable[[str, int], list[Numbered]],
    file: DataFile,
    expected: Expected,
) -> str:
    """The only one that could be meant. Ranking them by their rows would let one row swap the whole table."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet]
    if file.sheet is not None:
        if file.sheet not in (names := [sheet.name for sheet in sheets]):
            raise InputError(f"There is no sheet {file.sheet!r} in {file}. {suggestion(file.sheet, names)}")
        return file.sheet
    visible = [sheet.name for sheet in sheets if sheet.visible == python_calamine.SheetVisibleEnum.Visible]
    tops = {name: [row for _, row in read(name, MOST_TITLE_ROWS)] for name in visible}
    if not (tops := {name: top for name, top in tops.items() if top}):
        raise InputError(f"{file} is empty. It needs a header of column names and then the rows.")
    # A data dictionary names the columns too, but down its side.
    headed = [name for name, top in tops.items() if count_named(top[first_full(top)], expected)]
    mentioning = [name for name, top in tops.items() if any(count_named(row, expected) for row in top)]
    if len(candidates := headed or mentioning or list(tops)) > 1:
        raise InputError(
            f"{file} has several sheets that may be the table: {listing(candidates)}. Choose with --sheet."
        )
    return candidates[0]


def _rows(
    book: python_calamine.CalamineWorkbook, packed: int, file: DataFile, expected: Expected, name: str, most: int | None
) -> list[Numbered]:
    skipped, sheet = file.skip_rows or 0, book.get_sheet_by_name(name)
    bottom, right = sheet.end or (0, 0)
    require_filled_sheet((bottom + 1) * (right + 1), packed, str(file))
    cells = sheet.to_python(skip_empty_area=False, nrows=most and most + skipped)
    filled = 0
    for (top, left), (last, _) in sheet.merged_cell_ranges or ():
        # A cell that is merged down belongs to each of its rows, unless it is part of a header on several lines.
        if top < len(cells) and left <= right and not count_named([spell(cells[top][left])], expected):
            require_filled_sheet(filled := filled + min(last, bottom) - top, packed, str(file))
            for row in cells[top + 1 : last + 1]:
                row[left] = cells[top][left]
    as_text = spell_among_commas if expected.layout.has_decimal_commas else spell
    numbered = ((line, list(map(as_text, row))) for line, row in enumerate(cells[skipped:], skipped + 1))
    return [(line, row) for line, row in numbered if not is_blank(row)]
