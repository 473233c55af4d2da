"""What happens to every batch between its file and the rest of reticent. Each rule treats a row alone."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.errors import InputError, listing, suggestion
from reticent.progress import if_asked, log, logs_private
from reticent.tables.expectation import Expected
from reticent.tables.formats.batch import Batch
from reticent.tables.id_names import may_name_a_person
from reticent.tables.limits import LONGEST_CELL
from reticent.tables.names import renames
from reticent.tables.reading.notation import Notation
from reticent.tables.table import Table

KEPT = "\0kept "  # before the name of a column's copy, which is never respelled


def taken_in(batches: Iterable[Batch], expected: Expected, notation: Notation) -> Iterator[Table]:
    unlabelled = oversized = 0
    for batch in batches:
        table = _under_expected_names(batch.table, expected)
        layout = expected.under_header(table.names if table.absent is None else ()).layout
        verbatim = {*expected.targets} - {*layout.numeric_targets} | {*layout.verbatim}
        batch = Batch(table, batch.lines, batch.noun)
        table.columns |= {KEPT + name: table.columns[name] for name in expected.kept if name in table.columns}
        texts = [
            name
            for name, cells in table.columns.items()
            if isinstance(cells, pa.Array) and not _is_left_as_written(name, expected)
        ]
        for name in texts:
            oversized += _blank_oversized(batch, name, expected)
        table.columns |= notation.settled(batch, [name for name in texts if name not in verbatim])
        if expected.is_private and (blank := _has_no_label(table, expected)).any():
            table, unlabelled = table.take(np.flatnonzero(~blank)), unlabelled + int(blank.sum())
        yield table
    if oversized:
        some = if_asked(oversized, "Some")
        log.warning("%s cells have over %s characters, and count as missing.", some, f"{LONGEST_CELL:,}")
    if unlabelled:
        log.warning("%s rows are not learnt from: their label is empty.", if_asked(unlabelled, "Some"))


def _is_left_as_written(name: str, expected: Expected) -> bool:
    is_only_kept = name in expected.kept and name not in expected.features
    return is_only_kept or name.startswith(KEPT) or expected.passes_over(name)


def _under_expected_names(table: Table, expected: Expected) -> Table:
    if any(name.startswith("\0") for name in table.names):  # such names are kept for columns that a run works out
        raise InputError(f"A column's name in {table.source} starts with a NUL character. Rename it.")
    new = renames(table.names, expected.names)
    table = table.with_columns({new.get(name, name): cells for name, cells in table.columns.items()})
    if not expected.is_complete or (expected.is_private and table.absent is not None):  # see `under_names`
        return table
    needed = expected.names if expected.is_private else expected.features
    lacking = [name for name in needed if name not in table.columns]
    others = table.columns.keys() - set(expected.names)
    if table.absent is not None and (table.absent != "" or len(lacking) < len(expected.features)):
        if lacking and table.absent == "":
            advice = suggestion(lacking[0], [name for name in table.names if name in others], may_list=logs_private())
            log.warning("No row of %s has %s, which counts as missing. %s", table.source, listing(lacking), advice)
        table, lacking = table.filled_out(lacking), []
    # The other columns stay if one is lacking, for the error to choose a suggestion from.
    if expected.is_private and expected.unit is None:  # such columns may show that people have several rows
        others = {name for name in others if not may_name_a_person(name)}
    return table if lacking else table.without(others)


def _blank_oversized(batch: Batch, name: str, expected: Expected) -> int:
    cells = batch.table.columns[name]
    if cells.nbytes <= LONGEST_CELL or not (is_long := np.asarray(pc.utf8_length(cells)) > LONGEST_CELL).any():
        return 0
    if not expected.is_private:
        raise InputError(
            f"{batch.place(int(is_long.argmax()))} has a cell of over {LONGEST_CELL:,} characters in {name!r}, "
            "which is the limit. Shorten it, or look for a quote that is not closed."
        )
    batch.table.columns[name] = pc.if_else(is_long, "", cells)
    return int(is_long.sum())


def _has_no_label(table: Table, expected: Expected) -> np.ndarray:
    """Such as a row of units or of totals, or a blank one."""
    targets = [name for name in expected.targets if name in table.columns and not table.vector_shape(name)]
    blanks = [np.asarray(pc.equal(table.text(name), "")) for name in targets]
    return np.all(blanks, axis=0) if blanks else np.zeros(len(table), dtype=bool)
