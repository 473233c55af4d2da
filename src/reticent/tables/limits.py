"""How large an input may be. Each limit is well above real use, and is checked before the work that it would cost."""

from collections import Counter
from typing import TypeVar

from reticent.errors import InputError

MOST_COLUMNS = 20_000
MOST_CLASSES = 1000
LONGEST_NAME = 1000
LONGEST_CELL = 1_000_000
LONGEST_LINE = 20_000_000
_MOST_BLANK_ROWS = 2**21  # twice the height of a sheet
_CELLS_OF_ANY_SHEET, _MOST_CELLS_FOR_A_BYTE = 5_000_000, 10
# For the formats that cannot be read in batches: workbooks, JSON Lines and libsvm.
MOST_CELLS_AT_ONCE = 100_000_000

_ALWAYS_UNPACKED, _MOST_GROWTH = 100 * 10**6, 300
_MOST_BYTES_AT_ONCE = 8 * 10**9


def require_few_columns(count: int, source: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"There are over {MOST_COLUMNS:,} columns in {source}, which is the limit. "
            "Drop some, or give them as one column of vectors in Parquet or npz."
        )


def require_few_classes(count: int, subject: str) -> None:
    if count > MOST_CLASSES:
        raise InputError(f"{subject} has over {MOST_CLASSES:,} classes, which is the limit. Merge the rare ones.")


def require_few_cells(count: int, source: str, most: int = MOST_CELLS_AT_ONCE) -> None:
    if count > most:
        raise InputError(
            f"{source} spans over {most:,} cells, which is the limit for its format and size. "
            "Clear any stray cell far from the table, or save it as CSV or Parquet."
        )


def require_filled_sheet(cells: int, packed: int, source: str) -> None:
    """A sheet is held as a full rectangle, so one far-off cell could fill the memory."""
    require_few_cells(cells, source, min(max(_CELLS_OF_ANY_SHEET, _MOST_CELLS_FOR_A_BYTE * packed), MOST_CELLS_AT_ONCE))


def require_few_blank_rows(count: int, source: str) -> None:
    if count > _MOST_BLANK_ROWS:
        raise InputError(
            f"{source} has over {_MOST_BLANK_ROWS:,} blank rows in a run, which is the limit. Delete them."
        )


def require_modest_growth(packed: int, unpacked: int, source: str, *, at_once: bool) -> None:
    most = max(_ALWAYS_UNPACKED, _MOST_GROWTH * packed)
    if unpacked > (most := min(most, _MOST_BYTES_AT_ONCE) if at_once else most):
        raise InputError(
            f"{source} unpacks to over {most // 10**6:,} MB, which is the limit for a file of its size. "
            "If it really is a table, give it as a CSV file that is not compressed."
        )


# Settling how a whole table is written, in a way that no one row can change.

Form = TypeVar("Form")


def prevailing(forms: Counter[Form], doubt: str) -> Form:
    """The form that is over twice as common as any other. Between two such outcomes lies a wide band of refusals."""
    (form, count), *others = forms.most_common(2)
    if others and count <= 2 * others[0][1]:
        raise InputError(doubt)
    return form
