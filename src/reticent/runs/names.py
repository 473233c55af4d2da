"""Buying the column names of a file whose rows name their own, such as JSON Lines.

A key that one row holds would publish that person. So each unit spreads a vector of length 1 evenly over its keys, and
a key is shown only if its noisy total passes a threshold (the weighted Gaussian set union of Gopi and others, 2020).
"""

from dataclasses import replace
from functools import partial

from reticent.errors import InputError
from reticent.privacy import PrivateDataset, purposes
from reticent.tables import Cells, Table, Task
from reticent.tables.names import names_up_to
from reticent.tables.reading.intake import rare_names

_KEY_SHARE = 0.25


def with_bought_names(task: Task, data: PrivateDataset) -> Task:
    declared = {*task.features, *task.truths, *task.ignored, *filter(None, [task.unit, task.weight])}
    declared |= set(task.selection.excluded)
    names = list(filter(task.selection.allows, data.common_names(purposes.COLUMN_NAMES, _KEY_SHARE, declared)))
    if not names and not task.features:
        raise InputError(
            "Too few rows to find the column names privately. Declare them with --columns, --schema or --public."
        )
    data.tell_operator(partial(rare_names, known := {*declared, *names}))
    layout = task.layout if task.has_header else replace(task.layout, names=names_up_to(known))
    return replace(task, features={**task.features, **{name: task.unnamed.get(name) for name in names}}, layout=layout)


def filled_out_columns(names: tuple[str, ...], rows: Table) -> dict[str, Cells]:
    return rows.filled_out(names).select(names).columns
