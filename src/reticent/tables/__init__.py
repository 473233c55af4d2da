"""Tables: `formats` parses bytes, `reading` makes a Table of them, and `cells` and `schema` say what it holds."""

from reticent.tables.cells.categories import category_keys, codes_among, count_values
from reticent.tables.cells.values import has_label, looks_missing, parse_numbers, parse_truths, spell, text_array
from reticent.tables.expectation import EVERY_COLUMN, PLAIN_LAYOUT, Expected, Layout, Selection, column_list
from reticent.tables.reading.rows import read_queries, read_table
from reticent.tables.reading.task import Task, TaskRequest
from reticent.tables.schema.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    IgnoredColumn,
    NumberColumn,
    Target,
    TextColumn,
    VectorColumn,
)
from reticent.tables.schema.file import SchemaSource, read_schema
from reticent.tables.schema.inference import infer_classes, infer_column, infer_schema
from reticent.tables.schema.targets import NumberTarget, TimeTarget
from reticent.tables.table import Cells, Table, joined
