"""Finding the row that names the columns. A row of data must never be taken for it, since names are published."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.progress import if_asked
from reticent.tables.cells.dates import moments
from reticent.tables.cells.numerals import readings
from reticent.tables.cells.values import MISSING_SPELLINGS
from reticent.tables.expectation import Expected
from reticent.tables.limits import require_few_columns
from reticent.tables.names import folded, name_by_place

MOST_TITLE_ROWS = 50
_ROWS_TO_TELL_NUMBERS = 20
_ENOUGH_NAMES = 3  # to show that a row is a header, however many columns of ids and text it has beside them
_NO_ANSWER = re.compile(r"(?i)(refused|declined|unknown|pending|withheld)$|(not|don't|prefer not) ")

Row = Sequence[str]


@dataclass(frozen=True)
class Heading:
    names: Row  # empty for a column that has none
    titles: int  # the rows above the table
    is_in_file: bool

    def fits(self, row: Row) -> bool:
        """A separator may end the header and not the rows, or the rows and not the header."""
        width, named = len(self.names), self._named
        return len(row) == width or (named <= len(row) <= width + 1 and not _filled(row[named:]))

    @cached_property
    def _named(self) -> int:
        return max(position for position, name in enumerate(self.names) if name.strip()) + 1


def count_named(row: Row, expected: Expected) -> int:
    return len(set(map(folded, expected.names)).intersection(map(folded, row)))


def find_heading(top: Sequence[Row], file: DataFile, expected: Expected) -> Heading:
    """`top` holds the first rows that are not blank."""
    require_few_columns(max(map(len, top[:MOST_TITLE_ROWS])), str(file))
    candidates = top[: MOST_TITLE_ROWS if file.skip_rows is None else 1]
    if file.columns and file.header:
        return Heading(file.columns, 0, True)
    if file.columns or file.header is False:
        heading = _without_header(top, candidates, file.columns or _remembered(top, expected))
        # Where the rows set the width, a few wide ones must not turn the others into titles.
        is_doubtful = 2 * heading.titles >= len(top) or any(_filled(row) > 1 for row in top[: heading.titles])
        return replace(heading, titles=0) if expected.is_private and not file.columns and is_doubtful else heading
    named = [count_named(row, expected) for row in candidates]
    if expected.is_private:
        return _published_heading(top, named, file, expected)
    if file.header is None and max(named) <= len(expected.features) / 2 and (names := _remembered(top, expected)):
        heading = _without_header(top, candidates, names)
        if _votes(top[heading.titles], top[heading.titles + 1 :]) == ([], True):
            raise InputError(f"{file} has a header, and the model's file had none. Pass --skip-rows 1.")
        return heading
    place = named.index(max(named)) if any(named) else first_full(candidates)
    if not named[place] and not file.header:
        _require_no_data(top[place], top[place + 1 :], file, expected, is_doubted=True)
    return Heading(top[place], place, True)


def first_full(rows: Sequence[Row]) -> int:
    """Titles and notes fill few of the table's columns, or have another number of cells."""
    usual, width = statistics.median_high(map(_filled, rows)), _usual_width(rows)
    is_title = [_filled(row) <= usual / 2 or (len(row) != width and row[0].startswith("#")) for row in rows]
    return is_title.index(False) if False in is_title else 0


def _published_heading(top: Sequence[Row], named: list[int], file: DataFile, expected: Expected) -> Heading:
    """The first row that names anything, or else the very first. The rows below it can only get the file refused."""
    place = next((at for at, count in enumerate(named) if count), 0)
    if not any(named) and expected.names:  # the error about the lacking column is best made from the likeliest row
        place = first_full(top[: len(named)])
    row, below = top[place], top[place + 1 :]
    if not file.header:
        _require_no_data(row, below, file, expected, is_doubted=place > 0 or not named[place])
    is_title = first_full(top[place : place + MOST_TITLE_ROWS]) > 0
    rivals = [at for at in range(place + 1, len(named)) if named[at] and top[at] != row]
    is_contested = any(is_title or _votes(top[at], top[at + 1 :]) == ([], True) for at in rivals)
    is_passed_over = any(len(set(above) - {""}) >= _filled(row) for above in top[:place] if above[0][:1] != "#")
    if is_contested or (named[place] and is_passed_over):
        raise InputError(
            f"More than one of the top rows of {file} could be its header, and column names are published. "
            "Pass --skip-rows with the number of lines above the header."
        )
    if not expected.names and not file.header and (is_title or not _stands_out(row, below)):
        raise InputError(
            f"Nothing shows that the top row of {file} is a header, and column names are published. "
            "Pass --header, --no-header or --skip-rows. Naming a column in an option, such as --target, shows it too."
        )
    return Heading(row, place, True)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _stands_out(row: Row, below: Sequence[Row]) -> bool:
    """No cell looks like data, and several are words over numbers or new words over a few that keep repeating.

    One odd cell proves nothing: it may be somebody's rare diagnosis.
    """
    if not (below := [other for other in below if len(other) == len(row) and other != row]):
        return True
    telling = sum(
        _holds_values(column) or len(set(column)) < len(column) / 4
        for cell, column in zip(row, zip(*below, strict=True), strict=True)
        if cell.strip().lower() not in MISSING_SPELLINGS and not _is_value(cell.lstrip("<>=≤≥ "))
    )
    is_data = _votes(row, below)[0] or any(_NO_ANSWER.match(cell.strip()) for cell in row)
    return not is_data and (telling >= _ENOUGH_NAMES or telling > _filled(row) / 2)


def _holds_values(column: Sequence[str]) -> bool:
    some = [cell for cell in map(str.strip, column) if cell.lower() not in MISSING_SPELLINGS][:_ROWS_TO_TELL_NUMBERS]
    return sum(map(_is_value, some)) > len(some) / 2


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _remembered(top: Sequence[Row], expected: Expected) -> Row:
    """The names that the model's own file was given, if this one is as wide as that, with or without its labels."""
    names = expected.layout.names
    unlabelled = [name for name in names if name not in expected.targets]
    return next((option for option in (names, unlabelled) if len(option) == _usual_width(top)), ())


def _without_header(top: Sequence[Row], candidates: Sequence[Row], names: Row) -> Heading:
    names = names or [name_by_place(position) for position in range(_usual_width(top))]
    titles = itertools.takewhile(lambda row: len(row) < len(names) / 2 or len(row) == 1 < len(names), candidates)
    return Heading(names, len(list(titles)) % len(candidates), False)


def _require_no_data(row: Row, below: Sequence[Row], file: DataFile, expected: Expected, *, is_doubted: bool) -> None:
    like_data, like_names = _votes(row, below)
    if like_names or not like_data:
        return
    if is_doubted or count_named(like_data, expected) or len(like_data) >= len(row) / 2:
        example = if_asked(f", with cells such as {like_data[0][:40]!r}")
        raise InputError(
            f"The top row of {file} looks like data{example}, and column names are "
            f"published. If there is no header, pass --no-header, which names the columns column_1 to "
            f"{name_by_place(len(row) - 1)}, or name them with --columns. If it is the header, pass --header."
        )


def _votes(row: Row, below: Sequence[Row]) -> tuple[list[str], bool]:
    """The cells that look like data, and whether as many are words that stand over numbers."""
    cells = [cell.strip() for cell in row]
    below = [other for other in below if len(other) == len(row) and other != row]
    numbers = [min(found.values()) for cell in cells if (found := readings(cell))]
    # Pixels, years and wavelengths make names that are numbers, and they rise.
    are_names = len(numbers) > 1 and all(low < high for low, high in itertools.pairwise(numbers))
    like_data, like_names = [], 0
    for position, cell in enumerate(cells):
        column = [other[position].strip() for other in below]
        if _is_value(cell):
            like_data += [cell] if not (are_names and _is_even(numbers)) else []
        elif cell and cell in column:
            like_data.append(cell)
        elif cell.lower() not in MISSING_SPELLINGS and (some := column[:_ROWS_TO_TELL_NUMBERS]):
            like_names += sum(map(_is_value, some)) > len(some) / 2
    return like_data, like_names >= max(1, len(like_data))


def _is_even(numbers: Sequence[float]) -> bool:
    """In equal steps; of only two, the step must be 1."""
    step = numbers[1] - numbers[0] if len(numbers) > 2 else 1
    return all(math.isclose(high - low, step, rel_tol=0.1) for low, high in itertools.pairwise(numbers))


def _is_value(cell: str) -> bool:
    return bool(readings(cell) or moments(cell))
