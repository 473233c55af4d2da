"""Rows of units and of totals. They may be data, so they are pointed out or refused, and never dropped."""

import re

import numpy as np
import pyarrow.compute as pc

from reticent.errors import InputError
from reticent.progress import if_asked, log
from reticent.tables.cells.values import parse_numbers
from reticent.tables.expectation import Expected, folded
from reticent.tables.formats.batch import Batch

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
    count, targets = len(batch.table), set(map(folded, expected.targets))
    for row in range(max(0, count - _FOOTER_ROWS), count):
        cells = {name: column[row].as_py() for name, column in batch.table.columns.items()}
        name, word = next(((name, cell) for name, cell in cells.items() if cell), ("", ""))
        if not _TOTAL.fullmatch(word) or pc.index(batch.table.columns[name], word).as_py() < row:
            continue
        remedy = f"Pass --skip-footer {count - row}, or --skip-footer 0 if it is data."
        # Totals depend on everybody, so the guarantee would not hold for a model that learnt from them.
        if expected.is_private and any(cell for name, cell in cells.items() if folded(name) in targets):
            raise InputError(f"{batch.place(row)} looks like a row of totals. {remedy}")
        place = if_asked(batch.place(row), f"One of the last rows of {batch.table.source}")
        log.warning("%s looks like a row of totals. %s", place, remedy)


def require_no_subtotals(batch: Batch, expected: Expected) -> None:
    """A row that is called a total, and holds the sum or the mean of the rows above it, depends on all of them."""
    columns, targets = batch.table.columns, set(map(folded, expected.targets))
    is_named = [pc.match_substring_regex(cells, _SUBTOTAL, ignore_case=True) for cells in list(columns.values())[:2]]
    rows = np.flatnonzero(np.atleast_1d(np.any(is_named, axis=0))[:-_FOOTER_ROWS])[:_SUBTOTALS_TRIED]
    for start, row in zip([0, *(row + 1 for row in rows)], rows, strict=False):
        is_learnt = any(cells[row].as_py() for name, cells in columns.items() if folded(name) in targets)
        if is_learnt and any(_ends_in_its_total(parse_numbers(cells[start : row + 1])) for cells in columns.values()):
            raise InputError(
                f"{batch.place(int(row))} is a subtotal, which depends on other people's rows. Export the table "
                "without its totals."
            )


def _ends_in_its_total(numbers: np.ndarray) -> bool:
    above = numbers[:-1][~np.isnan(numbers[:-1])]
    if len(np.unique(above)) < _FEWEST_SUMMED:
        return False
    is_mean = numbers[-1] % 1 and np.isclose(above.mean(), numbers[-1], rtol=1e-6, atol=0)
    return bool(is_mean or np.isclose(above.sum(), numbers[-1], rtol=1e-9, atol=0))
