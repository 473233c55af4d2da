"""Opening the rows, and checking what the user asked for against their header, before anything is charged."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from reticent.data_file import COMMA, DataFile, as_data_file
from reticent.errors import InputError
from reticent.progress import log
from reticent.tables.cells.values import has_label
from reticent.tables.expectation import Expected
from reticent.tables.formats.memory import VECTOR_NAME
from reticent.tables.reading.intake import warn_of_doubtful_columns
from reticent.tables.reading.named_columns import names_in_use, under_names
from reticent.tables.reading.outcomes import odds_ratio_screens, outcome_screens
from reticent.tables.reading.roles import (
    check_public_targets,
    checked_weights,
    require_kind,
    sound_weights,
    with_kind,
    with_monotone,
    with_positive,
)
from reticent.tables.reading.rows import is_one_source, read_table, real_paths
from reticent.tables.reading.screens import PublicOverlap, PublicPeople, Screen, id_screens, label_screens
from reticent.tables.reading.streaming import RowSource, open_source
from reticent.tables.reading.task import Task, TaskRequest, feature_column
from reticent.tables.schema.columns import Declared, IgnoredColumn, NumberColumn, Target, class_list
from reticent.tables.schema.file import read_schema
from reticent.tables.table import Table, joined


class Opened(NamedTuple):
    source: RowSource
    task: Task
    public: Table | None
    test: Table | None
    screens: list[Screen]  # which all the rows must pass


def read_task(data: Any, request: TaskRequest) -> tuple[Table, Task]:
    """For rows that get no privacy: those of a guard, or public ones."""
    source, task, _, _, screens = open_task(data, request, is_private=False)
    table = joined([source.head, *(source.rest or ())])
    for screen in screens:
        screen.judge(screen.keys(table))
    return table, task


def open_task(data: Any, request: TaskRequest, *, is_private: bool = True) -> Opened:
    target, unit, classes, schema, public, test, model = request[:7]
    unit = unit or None
    require_kind(request)
    events = [] if request.event is None else [request.event]
    entries = [] if request.entry is None else [request.entry]
    weights = [] if request.weight is None else [request.weight]
    declared = Declared() if schema is None else read_schema(schema)
    given, units = [target] if isinstance(target, str) else list(target or ()), [] if unit is None else [unit]
    words = [name for name, column in declared.columns.items() if not isinstance(column, NumberColumn)]
    has_commas = model.layout.has_decimal_commas or (isinstance(data, DataFile) and data.decimal == COMMA)
    layout = replace(model.layout, verbatim=(*model.layout.verbatim, *words, *units), has_decimal_commas=has_commas)
    candidates = dict.fromkeys(name.strip() for whole in given for name in (whole, *whole.split(",")))
    if request.kind != Target.kind:
        layout = replace(layout, numeric_targets=(*candidates, *entries))
    candidates |= dict.fromkeys([*events, *entries])
    ignored = tuple(name for name, column in declared.columns.items() if isinstance(column, IgnoredColumn))
    selection = replace(request.selection, excluded=(*request.selection.excluded, *ignored)).after(request.inherited)
    named = (*(request.selection.features or ()), *request.selection.excluded)
    declared = replace(
        declared,
        columns={n: c for n, c in declared.columns.items() if selection.allows(n) or n in (*candidates, *ignored)},
    )
    ignored += request.selection.excluded
    wanted = (*declared.columns, *named, *model.features, *units, *weights)
    expected = Expected(
        wanted, tuple(candidates), layout, model.extras, model.is_complete, is_private=True, unit=unit, ignored=ignored
    )
    expected = replace(expected, selection=selection, finds_unit=request.unit is None and request.finds_unit)
    source = open_source(data, "the private rows" if is_private else "the rows", expected)
    table = source.head
    if not len(table) and source.rest is None:
        raise InputError(f"There are no rows in {table.source}. Export it again.")
    if table.absent is None and (found_unit := expected.under_header(table.names).unit) != unit:
        unit, units, layout = found_unit, [str(found_unit)], expected.under_header(table.names).layout
        log.info("%r is taken for people's ids, so all rows with one id are protected together.", unit)
    screens = [] if request.unit is not None else id_screens(table.without([*candidates, *weights]), unit)

    targets = tuple(dict.fromkeys(_target_names(given, table)))
    table.require(targets, " to predict")
    table.require(units, " to use as the unit")
    table.require(model.extras, " to group by")
    if (not targets and target is not None) or unit in targets:
        raise InputError("Name the column to predict as the target, and another, of people's ids, as the unit.")
    table.require(weights, " to use as the weights")
    if request.weight in (*(targets[:1] if model.features else targets), *units):  # an exposure is among the truths
        raise InputError(f"The column {request.weight!r} cannot hold the weights, as it is the target or the unit.")
    for name in [*targets, *units]:
        if table.vector_shape(name):
            raise InputError(f"The column {name!r} holds vectors, so it cannot be the target or the unit.")
    layout = replace(layout, repeated=table.repeated)
    if not table.has_header and (table.absent is None or not is_private):
        layout = replace(layout, names=tuple(table.names))
    task = Task(targets, declared_classes(classes, declared), {}, unit, layout, has_header=table.has_header)
    task = with_positive(replace(task, selection=selection), request)
    task = with_kind(replace(task, weight=request.weight, is_additive=request.is_additive), request, table, declared)
    if table.absent is None:
        table.require(declared.columns, ", which the schema declares,")
        table.require(model.features if request.needs_all else (), ", which the model needs,")
        table.require(request.selection.features or (), ", which --features names,")
        table.require(request.selection.excluded, ", which --exclude names,")
        task = _with_features(task, table, table.names, declared)
        public_rows = _read_public(public, data, replace(_expected_by(task), extras=tuple(units)))
    else:  # the rows name their own columns, so the names must come from elsewhere
        public, test = (
            replace(as_data_file(rows), header=False)
            if not table.has_header and isinstance(rows, str | os.PathLike)
            else rows
            for rows in (public, test)
        )
        public_rows = _read_public(public, data, Expected((), task.truths, layout))
        source_of_names = public_rows if is_private else table
        found = (
            [] if source_of_names is None else names_in_use(source_of_names.without([*task.truths, *units, *weights]))
        )
        names = [*declared.columns, *(selection.features or ()), *model.features, *model.extras, *found]
        table, public_rows = under_names(table, names), public_rows and public_rows.filled_out(names)
        task = replace(
            _with_features(task, table, names, declared),
            buys_names=source_of_names is None and selection.features is None,
        )
        if table.absent == 0:  # every libsvm file has this vector, whatever its rows hold
            task = replace(task, unnamed={VECTOR_NAME: feature_column(table, VECTOR_NAME)})
        source = RowSource(table)
    if not task.features and not task.buys_names:
        raise InputError(f"There is no column to learn from in {table.source}, besides the target. Add some.")
    if unusable := [name for name in request.selection.features or () if name not in task.features]:
        raise InputError(f"{unusable[0]!r} is the target, the unit or the weight, so it cannot be among --features.")
    screens += label_screens(task, request) + outcome_screens(task, table)
    screens += odds_ratio_screens(task, table) if request.gives_odds_ratios else []
    task = with_monotone(task, table, request.monotone)
    if request.weight is not None:
        parts = checked_weights(itertools.chain([source.head], source.rest or ()), request.weight)
        files = [file._replace(batches=partial(sound_weights, file.batches, request.weight)) for file in source.files]
        source = RowSource(next(parts), parts, files) if source.rest else RowSource(joined(list(parts)))
    warn_of_doubtful_columns(table.without([*task.ignored, *units, *weights]), task.features)
    if public_rows is not None:
        _require_alike(public_rows, table, task)
        check_public_targets(task, public_rows)
        screens += PublicOverlap.all(public_rows, table, task.features)
        screens += [PublicPeople.of(public_rows, name) for name in units if name in public_rows.names]
    return Opened(source, task, public_rows, None if test is None else _read_test(test, task), screens)


def _require_alike(public: Table, private: Table, task: Task) -> None:
    public.require(task.features, ", which the private rows have,")
    for name in task.features:
        if public.vector_shape(name) != private.vector_shape(name):
            raise InputError(
                f"The cells of {name!r} have one shape in {public.source} and another in {private.source}."
            )


def _read_test(rows: Any, task: Task) -> Table:
    """Rows that the model can be scored on, checked before it is paid for."""
    table = read_table(rows, "the test rows", _expected_by(task))
    table.require(task.features, ", which the private rows have,")
    for name in task.truths:
        require_labels(table, name)
    for target in task.numeric.values():
        if (target.codes(table) < 0).all():
            raise InputError(f"In every row of {table.source}, {target.why_unusable}. Give other rows to test on.")
    return table


def require_labels(table: Table, target: str) -> None:
    table.require([target], " to score against")
    if not has_label(table.text(target)).any():
        raise InputError(f"No row of {table.source} has a label in {target!r}. Give labelled rows to test on.")


def declared_classes(classes: Iterable[object] | None, declared: Declared) -> tuple[str, ...] | None:
    if classes is None:
        return declared.classes
    return class_list(classes.split(",") if isinstance(classes, str) else classes)


def require_apart(public: Any, private: Any) -> None:
    are_files = all(isinstance(rows, str | os.PathLike) and os.path.exists(rows) for rows in (public, private))
    are_files = are_files and as_data_file(public).table == as_data_file(private).table
    if (public is private and public is not None) or is_one_source(public, private):
        raise InputError("The public rows are the private rows, and would be published. Leave out --public.")
    if are_files and real_paths(public) & real_paths(private):
        raise InputError("A file is among both the public and the private rows, and would be published. Move it.")


def _target_names(given: list[str], table: Table) -> list[str]:
    """A name with commas means several columns, unless the header calls one column just that."""
    whole = table.names if table.absent is None else []
    return [part.strip() for name in given for part in ([name] if name in whole else name.split(","))]


def _with_features(task: Task, table: Table, names: list[str], declared: Declared) -> Task:
    others = [name for name in names if name not in (*task.truths, task.unit, task.weight)]
    columns = {name: feature_column(table, name, declared.columns.get(name)) for name in others}
    ignored = tuple(name for name in columns if not task.selection.allows(name))
    return replace(task, features={n: c for n, c in columns.items() if n not in ignored}, ignored=ignored)


def _expected_by(task: Task) -> Expected:
    return Expected(tuple(task.features), task.truths, task.layout, is_complete=not task.buys_names)


def _read_public(public: Any, data: Any, expected: Expected) -> Table | None:
    if public is None:
        return None
    require_apart(public, data)
    rows = read_table(public, "the public rows", expected)
    if not len(rows):
        raise InputError(f"There are no rows in {rows.source}. Add some, or leave out --public.")
    return rows
