"""Which columns each row holds, in a table whose rows name their own columns."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.errors import listing
from reticent.progress import log
from reticent.tables.formats.arrays import has_high_index
from reticent.tables.formats.memory import VECTOR_NAME
from reticent.tables.names import folded, in_natural_order
from reticent.tables.table import Table


def holders(table: Table, name: str) -> np.ndarray:
    cells = table.columns[name]
    if isinstance(cells, pa.Array):
        return np.asarray(pc.not_equal(cells, ""))
    return has_high_index(cells) if table.vector_shape(name) else np.asarray(cells != 0)


def without_overlap(table: Table, names: Iterable[str]) -> list[str]:
    """The vector of a libsvm row holds all that its other columns do."""
    ordered = in_natural_order(names)
    return [VECTOR_NAME] if table.absent == 0 and VECTOR_NAME in ordered else ordered


def names_in_use(table: Table) -> list[str]:
    """The columns of rows that may be looked at freely."""
    if table.absent is None:
        return table.names
    return without_overlap(table, [name for name in table.names if holders(table, name).any()])


def under_names(table: Table, names: Collection[str]) -> Table:
    """With a column for each name, in which each row has what it holds under that name in any case or spacing."""
    wanted, columns = {folded(name): name for name in names}, table.filled_out(names).columns
    for other in sorted(set(table.names).difference(names)):
        if (name := wanted.get(folded(other))) and not table.vector_shape(other):
            is_own = holders(table.with_columns(columns), name)
            choose = pc.if_else if table.absent == "" else np.where
            columns[name] = choose(is_own, columns[name], columns.pop(other))
    gathered = table.with_columns(columns)
    if unheld := [name for name in names if not holders(gathered, name).any()]:
        log.warning("No row of %s holds %s.", table.source, listing(unheld, 4))
    return gathered
