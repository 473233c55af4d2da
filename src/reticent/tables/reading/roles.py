"""Checks on the columns that options name. Like any refusal of a file, they come before the charge."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from reticent.errors import InputError
from reticent.tables.cells.values import looks_missing, spell
from reticent.tables.reading.task import Task, TaskRequest
from reticent.tables.schema.columns import NumberColumn, Target
from reticent.tables.schema.positive import with_positive_last
from reticent.tables.table import Table


def with_monotone(task: Task, table: Table, names: Iterable[str]) -> Task:
    """Naming a column as monotone declares that it holds numbers."""
    features = dict(task.features)
    for name in names:
        if table.absent is None:
            table.require([name], " to make monotone")
        if name not in features and (table.absent is None or name in (*task.truths, task.unit, task.weight)):
            raise InputError(f"The column {name!r} is not learnt from, so it cannot be increasing or decreasing.")
        features[name] = features.get(name) or NumberColumn()
        if not isinstance(features[name], NumberColumn) or (name in table.columns and _holds_words(table, name)):
            raise InputError(
                f"The column {name!r} holds categories or text, which have no order, so it cannot be increasing or "
                "decreasing. Write its values as numbers, or leave out the constraint."
            )
    return replace(task, features=features)


def with_positive(task: Task, request: TaskRequest) -> Task:
    if request.positive is None:
        return task
    if request.kind != Target.kind:
        raise InputError(f"--positive is for classes, and --task {request.kind} has none. Leave it out.")
    if not task.classes and len(task.targets) > 1:
        raise InputError("With several targets, --positive needs their --classes too.")
    classes = task.classes and with_positive_last(task.classes, request.positive)
    return replace(task, classes=classes, positive=classes[-1] if classes else spell(request.positive))


def checked_weights(parts: Iterable[Table], name: str) -> Iterator[Table]:
    """The same parts of a table, for as long as their weights are sound."""
    is_any = False
    for part in parts:
        is_any |= bool(_sound(part, name).any())
        yield part
    if not is_any:
        raise InputError(f"Every weight in {name!r} is zero, so there is nothing to learn from.")


def sound_weights(parts: Callable[[], Iterable[Table]], name: str) -> Iterator[Table]:
    """The same for one file among several, whose own weights may all be zero."""
    for part in parts():
        _sound(part, name)
        yield part


def _sound(part: Table, name: str) -> np.ndarray:
    weights = part.filled_out([name]).numbers(name)
    if (weights < 0).any():
        raise InputError(f"The column {name!r} holds a negative weight. Weights go from 0 up.")
    if np.isnan(weights).any():
        raise InputError(f"A weight in {name!r} is missing or is no finite number. Give 0 to leave a row out.")
    return weights


def _holds_words(table: Table, name: str) -> bool:
    is_filled = ~looks_missing(table.text(name))
    return bool(np.isnan(table.numbers(name))[is_filled].sum() > is_filled.sum() / 2)
