"""`init_schema`: a schema file to edit, from public rows or a header. No private cell has a say in it."""

import os
from pathlib import Path

from reticent.atomic import write_file
from reticent.errors import InputError, require_choice, suggestion
from reticent.options.option import takes
from reticent.options.using import InitOptions
from reticent.tables import Column, Expected, Layout, Target, infer_classes, infer_column, read_table
from reticent.tables.reading.intake import warn_of_near_spellings
from reticent.tables.reading.named_columns import names_in_use
from reticent.tables.reading.opening import require_apart
from reticent.tables.reading.roles import KINDS
from reticent.tables.reading.rows import read_header
from reticent.tables.schema.file import draft_schema


@takes(InitOptions)
def init_schema(options: InitOptions) -> str:
    """Draft a commented schema, and return its text. It spends nothing.

    Types, ranges, categories and classes are filled in from `public` rows, and never from the private ones.

    >>> "[columns]" in reticent.init_schema("patients.csv", target="readmitted")
    True
    """
    data, public, target, unit = options.data, options.public, options.target, options.unit
    if data is None and public is None:
        raise InputError("Name the private file, whose header alone is used, or public rows with --public.")
    require_choice("task", options.task, KINDS)
    has_classes = options.task == Target.kind
    targets = tuple(filter(None, [target if has_classes else None, options.event]))
    roles = [name for name in (*targets, unit) if name]
    names = None if data is None else read_header(data, Expected(tuple(roles), targets, is_private=True))
    if names is None and public is None:
        raise InputError(
            f"The rows of {data} name their own columns, so the names are private. "
            "Give them with --columns, or give public rows with --public."
        )
    columns: dict[str, Column | None] = dict.fromkeys(names or ())
    classes = None
    if public is not None:
        require_apart(public, data)
        has_no_header = getattr(data, "header", None) is False or getattr(data, "columns", None) is not None
        layout = Layout(tuple(names) if names and has_no_header and isinstance(data, os.PathLike) else ())
        rows = read_table(public, "the public rows", Expected(tuple(names or ()), targets, layout, extras=tuple(roles)))
        known = [name for name in names or names_in_use(rows.without(roles)) if name in rows.columns]
        columns |= {name: infer_column(rows, name) for name in known if not rows.vector_shape(name)}
        warn_of_near_spellings(rows)
        if has_classes and target in rows.columns:
            classes = infer_classes(rows, str(target))
    for name in filter(None, [*roles, target]) if names else ():
        if name not in columns:
            raise InputError(f"There is no column {name!r} in the header. {suggestion(name, columns)}")
    text = draft_schema({name: column for name, column in columns.items() if name not in roles}, classes, has_classes)
    if options.out is not None:
        write_file(Path(options.out), text.encode())
    return text
