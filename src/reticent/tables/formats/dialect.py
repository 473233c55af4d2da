"""The separator and the quotes of a text file. In a private file, no row may change them for the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.tables.expectation import Expected
from reticent.tables.formats.header import count_named

# Finding what parts the cells of a text file. In a private file, no row may change it for the others.

# In order of preference. A file with decimal commas may split evenly on them, and never the other way about.
_MARKS = "\t;|,"
SPACE = " "
_QUOTED = re.compile(r'"[^"]*"')

Split = Callable[[str, str], list[str]]  # from a line and a separator to cells


def find_separator(top: list[str], split: Split, file: DataFile, expected: Expected) -> str:
    """`top` holds the first lines."""
    top = [line for line in top if line.strip()]
    if expected.is_private and top:
        if lacks_header(file):
            return Counter(map(own_separator, top)).most_common(1)[0][0]
        if found := _of_header(top, split, file, expected):
            return found

    def merit(mark: str) -> tuple[int, int]:
        """The names that it shows, and then the lines that it splits alike."""
        rows = [row for line in top if len(row := split(line, mark)) > 1]
        alike = max(Counter(map(len, rows)).values(), default=0)
        return max((count_named(row, expected) for row in rows), default=0), alike * (2 * len(rows) >= len(top))

    if any(merit(best := max(_MARKS, key=merit))):
        return best
    is_one_column = any(count_named([line], expected) for line in top)
    return SPACE if not is_one_column and merit(SPACE)[1] > len(top) / 2 else ","


def lacks_header(file: DataFile) -> bool:
    return file.header is False or bool(file.columns and not file.header)


def own_separator(line: str) -> str:
    """The one that this line would have if it were the whole file."""
    bare = _QUOTED.sub("", line) if '"' in line else line
    return next((mark for mark in _MARKS if mark in bare), SPACE)


def require_own_separator(text: str, row: list[str], separator: str, place: str) -> None:
    """With no header to settle the separator, every row must show the same one. A title has no say."""
    own = own_separator(text)
    is_title = len(row) == 1 and (own == SPACE or sum(bool(cell.strip()) for cell in text.split(own)) < 2)
    if own != separator and not is_title:
        raise InputError(
            f"{place} seems to use the separator {own!r} and other lines {separator!r}, with no header to settle "
            "it. Pass --separator."
        )


def _of_header(top: list[str], split: Split, file: DataFile, expected: Expected) -> str | None:
    """That of the first line that names a column, which is public."""
    spaced = None
    for line in top:
        named = {mark: count_named(row, expected) for mark in _MARKS if len(row := split(line, mark)) > 1}
        if any(named.values()):
            best = max(named, key=named.__getitem__)
            if spaced and sum(len(split(other, SPACE)) == spaced or best not in other for other in top) > len(top) / 2:
                raise InputError(f"More than one of the top rows of {file} could be its header. Pass --separator.")
            return best
        if not spaced and len(words := split(line, SPACE)) > 1 and count_named(words, expected):
            spaced = len(words)  # a header, or a title that mentions a column
    if spaced and own_separator(top[0]) == SPACE:
        return SPACE
    return own if (file.header or not expected.names) and (own := own_separator(top[0])) != SPACE else None


# Refusing a text file in which a quote that one row leaves open may have swallowed other rows.
#
# A quote is *stray* if it stands inside a cell that is not quoted, as in 5". In a file with no stray quote, each row
# has an even number of quotes. So if one added line leaves a quote open, only a stray quote in a later row can close
# it. A file with stray quotes is accepted only if each of its lines is a row, and then the added line makes just one
# row that spans several lines, all but the first of which are rows by themselves. That is refused.
#
# With a unit, two of a person's rows could open and close a quote between them, so there any inner line that could
# begin a row is refused. The user can vouch for such cells with --quote '"', and then it is stray quotes that are
# refused.

_Numbered = tuple[int, Sequence[str]]


class QuotedRow(list[str]):
    """A row that spans several lines."""

    def __init__(self, cells: list[str], lines: list[str], split: Callable[[str], list[str]]) -> None:
        super().__init__(cells)
        self.lines, self.split = lines, split


class StrayRow(list[str]):
    """A row with a stray quote."""


def with_sound_quotes(
    rows: Iterable[_Numbered], fits: Callable[[Sequence[str]], bool], file: DataFile, expected: Expected
) -> Iterator[_Numbered]:
    """`fits` says whether so many cells would pass for a row of this table."""
    is_vouched = file.quote == '"'
    stray = spanning = 0  # the first line of each kind
    only_doubt, is_first = None, True
    for line, row in rows:
        if type(row) is not list:
            if isinstance(row, QuotedRow) and not is_vouched:
                inner = [text for text in row.lines[1:] if text.strip()]
                are_rows = [_is_row(text, row, fits, file) for text in inner]
                doubt = _swallowed(line, row, file) if all(are_rows) else None
                if doubt and (len(inner) > 1 or _is_row(row.lines[0], row, fits, file)):
                    raise doubt
                # With no header, a first row that had swallowed all the others would set the width for itself.
                sets_width = is_first and file.header is False and not file.columns
                if sets_width or (expected.unit and (any(are_rows) or any(_leaves_open(text, row) for text in inner))):
                    raise _swallowed(line, row, file)
                only_doubt = None if spanning else doubt
            stray = stray or line * isinstance(row, StrayRow)
            spanning = spanning or line * isinstance(row, QuotedRow)
            if stray and (spanning or (is_vouched and expected.is_private)):
                others = (
                    f"and the row on line {spanning} spans several lines" if spanning else "which --quote rules out"
                )
                raise InputError(
                    f"Line {stray} of {file} has a stray quote, {others}. "
                    "Put its cell in quotes and double the stray one, or pass --quote none."
                )
        is_first = is_first and len(row) < 2
        yield line, row
    if only_doubt:
        raise only_doubt


def _is_row(text: str, row: QuotedRow, fits: Callable[[Sequence[str]], bool], file: DataFile) -> bool:
    cells = row.split(text)
    return fits(cells) or not any(map(str.strip, cells)) or fits(row.split(text.replace(file.quote or '"', "")))


def _leaves_open(text: str, row: QuotedRow) -> bool:
    cells = row.split(text)
    return len(cells) <= len(row) + 1 and cells[-1].endswith("\n")


def _swallowed(line: int, row: QuotedRow, file: DataFile) -> InputError:
    return InputError(
        f"Lines {line} to {line + len(row.lines) - 1} of {file} are one row by their quotes, and could be several. "
        """Pass --quote none if the quotes are stray, or --quote '"' if a cell really spans them."""
    )
