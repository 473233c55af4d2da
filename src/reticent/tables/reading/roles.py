"""Checks on the target and the other columns that options name. Like any refusal, they come before the charge."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from reticent.errors import InputError, listing, require_choice
from reticent.progress import log
from reticent.tables.cells.numerals import UNITS
from reticent.tables.cells.values import looks_missing, parse_numbers, spell, text_array
from reticent.tables.reading.task import Task, TaskRequest
from reticent.tables.schema.columns import CategoryColumn, Column, DateColumn, Declared, NumberColumn, Target
from reticent.tables.schema.inference import unit_codes
from reticent.tables.schema.targets import NumberTarget, TimeTarget, with_positive_last
from reticent.tables.table import Table

# The kind of target that the user asks for, checked against the options, the schema and any public rows.

KINDS = (Target.kind, NumberTarget.kind, TimeTarget.kind)
USE_REGRESSION = "To predict it as a number, use --task regression."
NAME_THE_EVENT = "Say which value is the event with --event-value; any other then counts as censored."
# In a column with such a name, 1 or `yes` may well mean that nothing happened.
_REVERSED_NAME = re.compile(r"cens|cnsr|alive|surviv|living|active|no.?event|event.?free|lost.?to|ltfu", re.IGNORECASE)
_MOST_NUMBERED_CLASSES, _ROWS_LOOKED_AT = 50, 2000


def require_kind(request: TaskRequest) -> None:
    require_choice("task", request.kind, KINDS)
    if request.kind == TimeTarget.kind and request.event is None:
        raise InputError("--task survival needs the column that says whether the event happened. Give --event.")
    if request.kind != TimeTarget.kind and not (request.event is None and request.event_value is None):
        raise InputError("--event and --event-value belong to a time to an event. Add --task survival.")
    if request.kind != TimeTarget.kind and (request.entry is not None or _values(request.competing)):
        raise InputError("--entry and --competing belong to a time to an event. Add --task survival.")
    if request.kind != NumberTarget.kind and request.exposure is not None:
        raise InputError("--exposure belongs to a count. Add --task regression.")


def with_kind(task: Task, request: TaskRequest, table: Table, declared: Declared) -> Task:
    """The cells of `table` decide nothing, though they may get it refused."""
    if request.kind == Target.kind:
        for name in task.targets if task.classes is None else ():
            _require_few_declared(name, declared.columns.get(name))
        return task
    if task.classes:
        raise InputError(f"--task {request.kind} has no classes. Leave out --classes, and any in the schema.")
    targets = [_number_target(name, declared.columns.get(name), request.kind) for name in task.targets]
    for target in targets:
        _require_one_unit(target, table)
    if request.exposure is not None:
        if any(target.bounds for target in targets):
            raise InputError("With --exposure the model predicts a rate, so leave the count's range out of the schema.")
        targets = [replace(target, exposure=request.exposure) for target in targets]
    if request.event is not None:
        targets = [_time_target(targets, request, table, declared)]
    return replace(task, kind=request.kind, numeric={target.name: target for target in targets})


def check_public_targets(task: Task, public: Table) -> None:
    """Public rows need no target. If they have one, it shows some mistakes for free."""
    for name in task.targets:
        if name not in public.columns or public.vector_shape(name):
            continue
        is_filled = ~looks_missing(public.text(name))
        if name in task.numeric:
            _check_public_numbers(task.numeric[name], public, is_filled)
        elif task.classes is None:
            numbers = parse_numbers(public.text(name))[is_filled]
            values, counts = np.unique(numbers, return_counts=True)
            is_thin = len(values) > _MOST_NUMBERED_CLASSES and (counts == 1).mean() > 0.5
            if not np.isnan(values).any() and (is_thin or (len(values) > 10 and (values % 1).any())):
                raise InputError(
                    f"In the public rows, the target {name!r} is continuous, and a classifier needs classes. "
                    f"{USE_REGRESSION} If its values really are labels, declare them with --classes."
                )


def _require_few_declared(name: str, column: Column | None) -> None:
    if not (isinstance(column, NumberColumn) and column.bounds):
        return
    low, high = column.bounds
    if high - low > _MOST_NUMBERED_CLASSES or low % 1 or high % 1:
        raise InputError(
            f"The schema declares the target {name!r} a number from {low:g} to {high:g}, and a classifier needs "
            f"classes. {USE_REGRESSION} If its values really are labels, declare them with --classes."
        )
    if high - low > 2:
        log.warning("The schema declares %r a number, and it is learnt as unordered classes. %s", name, USE_REGRESSION)


def _number_target(name: str, column: Column | None, kind: str) -> NumberTarget:
    if column is None:
        return NumberTarget(name)
    if not isinstance(column, NumberColumn) or isinstance(column, DateColumn):
        raise InputError(
            f"--task {kind} needs numbers in {name!r}, and the schema declares something else. "
            "Declare it a number, or leave out --task."
        )
    return NumberTarget(name, (), column.bounds, column.unit)


def _require_one_unit(target: NumberTarget, table: Table) -> None:
    """A cell is read at its face value, and a duration such as `3 days 00:00:00` in hours, which few would expect."""
    if target.unit or target.name not in table.columns or not len(table):
        return
    some = table.select([target.name]).take(np.arange(min(len(table), _ROWS_LOOKED_AT)))
    shares = np.bincount(unit_codes(some, target.name), minlength=len(UNITS) + 1)[:-1] / len(some)
    if len(units := [unit for unit, share in zip(UNITS, shares, strict=True) if share > 0.02]) > 1 or "h" in units:
        raise InputError(
            f"{target.name!r} holds durations, or several units of measure. Say in --schema which unit to predict in, "
            f'as in {target.name} = {{ unit = "{"days" if "h" in units else units[0]}" }}.'
        )


def _time_target(targets: list[NumberTarget], request: TaskRequest, table: Table, declared: Declared) -> TimeTarget:
    event, values, competing = str(request.event), _values(request.event_value), _values(request.competing)
    if len(targets) > 1:
        raise InputError("--task survival takes one target, the time. Name the column of events with --event.")
    (time,) = targets
    table.require([event], " to say whether the event happened")
    if event in (time.name, request.unit, request.weight) or table.vector_shape(event):
        raise InputError(f"{event!r} cannot say whether the event happened. Give --event a column of its own.")
    if time.bounds and time.bounds[0] < 0:
        raise InputError(f"The schema lets the time {time.name!r} be negative. Start its range at 0 or later.")
    if request.entry is not None:
        table.require([request.entry], " to use as the times of entry")
        if request.entry in (time.name, event, request.unit, request.weight):
            raise InputError(f"{request.entry!r} cannot hold the times of entry. Give --entry a column of its own.")
    if "" in competing or set(competing) & set(values):
        raise InputError("--competing needs a value that is not empty, and is not the event's own.")
    if "" in values:
        raise InputError("--event-value is empty, and an empty cell says nothing. Give the value that marks the event.")
    if not values and _REVERSED_NAME.search(event):
        raise InputError(f"From its name, {event!r} may mark the rows that did not have the event. {NAME_THE_EVENT}")
    target = TimeTarget(time.name, (), time.bounds, time.unit, "", event, values, request.entry or "", competing)
    if isinstance(column := declared.columns.get(event), CategoryColumn) and column.values:
        cells = Table({event: text_array(column.values)}, len(column.values), "the schema")
        _require_clear_events(target, cells)
        if not (target.events(cells) == 1).any():
            raise InputError(f"No value that the schema gives {event!r} marks the event. {NAME_THE_EVENT}")
    return target


def _values(given: object) -> tuple[str, ...]:
    return tuple(map(spell, () if given is None else given if isinstance(given, list | tuple) else [given]))


def _check_public_numbers(target: NumberTarget, public: Table, is_filled: np.ndarray) -> None:
    if np.isnan(target.values(public))[is_filled].sum() > is_filled.sum() / 2:
        raise InputError(
            f"--task {target.kind} cannot use most cells of {target.name!r} in the public rows: they are no numbers"
            f"{', or are negative' * isinstance(target, TimeTarget)}. Name another target, or leave out --task."
        )
    if isinstance(target, TimeTarget) and target.event in public.columns:
        _require_clear_events(target, public, 0.02)


def _require_clear_events(target: TimeTarget, rows: Table, allowed: float = 0) -> None:
    if (is_unclear := target.is_unclear(rows)).sum() > allowed * len(rows):
        values = sorted(rows.text(target.event).filter(is_unclear).unique().to_pylist())
        raise InputError(
            f"In {rows.source}, {target.event!r} holds {listing(values, 4)}, which may or may not be the event. "
            f"{NAME_THE_EVENT}"
        )


# Checks on the columns that options name. Like any refusal of a file, they come before the charge.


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
        raise InputError(
            f"A weight or exposure in {name!r} is missing or is no finite number. Give 0 to leave a row out."
        )
    return weights


def _holds_words(table: Table, name: str) -> bool:
    is_filled = ~looks_missing(table.text(name))
    return bool(np.isnan(table.numbers(name))[is_filled].sum() > is_filled.sum() / 2)
