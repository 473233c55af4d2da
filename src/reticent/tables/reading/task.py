"""What the user asks to have learnt. Nothing here comes from a private cell."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reticent.tables.expectation import ANYTHING, EVERY_COLUMN, PLAIN_LAYOUT, Expected, Layout, Selection
from reticent.tables.schema.columns import CategoryColumn, Column, IgnoredColumn, VectorColumn
from reticent.tables.schema.file import SchemaSource
from reticent.tables.schema.targets import NumberTarget
from reticent.tables.table import Table, is_sparse_matrix


class TaskRequest(NamedTuple):
    """As the user gave it."""

    target: str | Sequence[str] | None  # None if nothing is to be predicted
    unit: str | None = None  # '' says that each row is one person
    classes: Iterable[object] | None = None
    schema: SchemaSource | None = None
    public: Any = None
    test: Any = None
    model: Expected = ANYTHING  # what a model that is to be measured reads; its extras are columns to group by
    weight: str | None = None
    monotone: tuple[str, ...] = ()
    kind: str = "classification"
    event: str | None = None
    event_value: object = None  # or a list of them
    entry: str | None = None
    competing: object = None  # a value of the event's column, or a list of them
    exposure: str | None = None
    is_additive: bool = False
    needs_all: bool = True  # of the `model`'s columns
    gives_odds_ratios: bool = False
    finds_unit: bool = True  # whether the header may choose the unit, if none is given
    positive: object = None  # the label of the class that matters
    threshold: float | None = None
    weighted_labels: tuple[object, ...] = ()  # those that class weights are given for
    selection: Selection = EVERY_COLUMN
    inherited: Selection = EVERY_COLUMN  # from an earlier model, so its columns may be gone


@dataclass(frozen=True)
class Task:
    targets: tuple[str, ...]
    classes: tuple[str, ...] | None  # of every target; None if they are to be bought
    features: Mapping[str, Column | None]  # as far as they are declared
    unit: str | None
    layout: Layout = PLAIN_LAYOUT
    buys_names: bool = False  # of more features, because the rows name their own columns
    ignored: tuple[str, ...] = ()
    has_header: bool = True
    unnamed: Mapping[str, Column | None] = field(default_factory=dict)  # what the format says of names to be bought
    kind: str = "classification"
    weight: str | None = None  # the column of the rows' weights
    numeric: Mapping[str, NumberTarget] = field(default_factory=dict)  # the targets, unless they are classes
    positive: str | None = None  # the class that matters, if it was named
    selection: Selection = EVERY_COLUMN  # with the columns that the schema ignores
    is_additive: bool = False  # whether a prediction is to be a plain sum of points

    @property
    def truths(self) -> tuple[str, ...]:
        """The targets' columns, and those of any event, entry or exposure."""
        return tuple(dict.fromkeys(name for target in self.numeric.values() for name in target.columns)) or self.targets

    @property
    def may_buy_categories(self) -> bool:
        return any(column in (None, CategoryColumn()) for column in self.features.values())

    @property
    def buys_keys(self) -> bool:
        """Whether any run must, whatever it goes on to do."""
        return (self.classes is None and not self.numeric) or self.buys_names


def feature_column(table: Table, name: str, declared: Column | None = None) -> Column | None:
    """A column of vectors declares itself."""
    if not (shape := table.vector_shape(name)) or isinstance(declared, IgnoredColumn):
        return declared
    return VectorColumn(shape, is_sparse_matrix(table.columns[name]))
