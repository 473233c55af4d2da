"""Reading a schema off rows that may be looked at freely: public rows, or one teacher's own shard."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from reticent.errors import InputError
from reticent.tables.cells.categories import category_keys, count_values, merged_spellings
from reticent.tables.cells.dates import read_date
from reticent.tables.cells.numerals import UNITS, read_quantity
from reticent.tables.cells.values import (
    has_label,
    looks_like_code,
    looks_like_prose,
    looks_missing,
    parse_numbers,
    parse_quantities,
    text_array,
)
from reticent.tables.limits import require_few_classes
from reticent.tables.schema.columns import CategoryColumn, Column, DateColumn, IgnoredColumn, NumberColumn, TextColumn
from reticent.tables.table import Table

# What sort of thing each cell looks like, and what a column is, given how many cells of each sort it has.
#
# Public rows and private ones share these rules. For private rows the counts are noisy.

NUMBER, MISSING, WORD, PROSE, CODE, DATE, DATE_AND_TIME, MARKED, MEASURED, KINDS = range(10)
MOST_CATEGORIES = 100  # rarer values share the code for "anything else"
NUMERIC_SHARE = 0.9
_FEW_NUMBERS = 10
_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|mrn|ssn|nbr|key|index)$|[a-z]I[dD]$|^Unnamed: 0$")
_CODE_NAME = re.compile(
    r"(^|[\W_])(?i:id|cd|code|zip|zipcode|postcode|icd|drg|dx|diag|diagnosis|cpt|mcc|naics|sic)[\d_]*$|[a-z](Code|I[dD])$"
)
# As in age_at_diagnosis.
_AMOUNT_NAME = re.compile(r"(?i)(^|[\W_])(age|(day|week|month|year)s?|time|date|since|n|num|number|count)[\W_]")


def is_named_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name))


def is_named_like_code(name: str) -> bool:
    return bool(_CODE_NAME.search(name)) and not _AMOUNT_NAME.search(name)


def cell_kinds(table: Table, name: str) -> np.ndarray:
    cells = table.columns[name]
    if not isinstance(cells, pa.Array):
        return np.where(np.isnan(table.numbers(name)), MISSING, NUMBER)
    encoded = cells.dictionary_encode()
    text = encoded.dictionary
    kinds = np.where(looks_like_code(text), CODE, NUMBER)
    others = np.flatnonzero(np.isnan(parse_numbers(text)) & (kinds != CODE))
    rest = text.take(others)
    words = np.where(looks_missing(rest), MISSING, np.where(looks_like_prose(rest), PROSE, WORD))
    kinds[others] = [_kind_of_other(cell) or word for cell, word in zip(rest.to_pylist(), words, strict=True)]
    return kinds[np.asarray(encoded.indices)]


def _kind_of_other(cell: str) -> int | None:
    if (days := read_date(cell)) == days:
        return DATE_AND_TIME if days % 1 else DATE
    value, unit = read_quantity(cell)
    return None if value != value else MEASURED if unit else MARKED


def unit_codes(table: Table, name: str) -> np.ndarray:
    """Each cell's position in UNITS, or one past the last."""
    encoded, places = table.text(name).dictionary_encode(), {unit: place for place, unit in enumerate(UNITS)}
    units = (
        "" if cell.replace(".", "", 1).isdigit() else read_quantity(cell)[1] for cell in encoded.dictionary.to_pylist()
    )
    codes = [places.get(unit, len(UNITS)) for unit in units]
    return np.array(codes, dtype=np.int64)[np.asarray(encoded.indices)]


@dataclass(frozen=True)
class Mix:
    """A column's cells, counted by kind. A count of up to `doubt` may be noise."""

    name: str
    counts: np.ndarray
    filled: float
    doubt: float = 0.0

    def holds(self, share: float, *kinds: int) -> bool:
        return bool(self.counts[list(kinds)].sum() > max(share * self.filled, self.doubt))

    @property
    def is_date(self) -> bool:
        return self.holds(0.5, DATE, DATE_AND_TIME) and self.counts[[DATE, DATE_AND_TIME]].sum() > 1.5 * self.doubt

    @property
    def is_prose(self) -> bool:
        return bool(self.counts[PROSE] > max(self.counts[WORD], 0.75 * self.doubt))

    @property
    def is_wordy(self) -> bool:
        return self.holds(1 - NUMERIC_SHARE, WORD, PROSE)

    @property
    def may_be_numbers(self) -> bool:
        return not self.holds(0.8, WORD, PROSE) and (not self.is_wordy or self.holds(0, NUMBER, MARKED, MEASURED))

    @property
    def may_be_codes(self) -> bool:
        return self.holds(0.01, CODE) or is_named_like_code(self.name)

    @property
    def needs_values(self) -> bool:
        """Whether its common values must be known to say what it is."""
        return self.may_be_codes or self.holds(0.02, WORD, PROSE, MARKED) or self.holds(0.5, MEASURED)

    def settled(self, common: Mapping[str, float], *, is_coded: bool = False) -> CategoryColumn | NumberColumn:
        """Categories if its `common` values tell the whole story, and otherwise numbers with some words among them."""
        values, counts = text_array(list(common)), np.array(list(common.values()), dtype=float)
        is_filled, has_value = ~looks_missing(values), ~np.isnan(parse_quantities(values))
        covered = counts[is_filled].sum() / max(self.filled, 1)
        numbers = self.counts[[NUMBER, MARKED, MEASURED]].sum()
        are_few = has_value.sum() <= _FEW_NUMBERS and counts[has_value].sum() > 0.8 * numbers
        is_mixed = self.is_wordy or self.holds(1 - NUMERIC_SHARE, MARKED, MEASURED)
        is_code = self.may_be_codes and covered > (0.5 if self.holds(1 - NUMERIC_SHARE, CODE) else NUMERIC_SHARE)
        if common and (is_code or (is_mixed and are_few) or not self.may_be_numbers):
            return CategoryColumn(tuple(common))
        is_bound = np.array([bool(re.search(r"^[<>≤≥]|\d\+", cell)) for cell in common], dtype=bool)
        is_word = ~has_value | is_bound | ((is_coded or self.may_be_codes) and covered > 0.3)
        return NumberColumn(words=tuple(values.filter(is_filled & is_word).to_pylist()))


def run_length(numbers: np.ndarray) -> int:
    """How much more evenly whole numbers are spread than chance would have them. Row numbers score their count.

    It counts the commonest gap between neighbours, less twice the repeats. Measurements repeat about half as often
    as they fall in neighbouring steps, so they score about 0 or less. One more number moves it by at most 2.
    """
    whole = numbers[numbers == np.floor(numbers)]
    distinct = np.unique(whole)
    commonest = np.unique(np.diff(distinct), return_counts=True)[1].max(initial=0)
    return int(commonest - 2 * (len(whole) - len(distinct)))


# Reading a schema off rows that may be looked at freely: public rows, or one teacher's own shard.

EMPTY = IgnoredColumn("it is empty")
IDENTIFIERS = IgnoredColumn("it holds identifiers")
ROW_NUMBERS = IgnoredColumn("it holds row numbers or other identifiers; to learn from it, declare it a number")
_FEWEST_ROWS_TO_SPOT_IDENTIFIERS = 20


def infer_schema(table: Table, declared: Mapping[str, Column | None]) -> dict[str, Column]:
    """Evenly spaced numbers are learnt from after all if there is nothing else."""
    schema = {name: infer_column(table, name, column) for name, column in declared.items()}
    if any(not isinstance(column, IgnoredColumn) for column in schema.values()):
        return schema
    return schema | {name: infer_column(table, name, NumberColumn()) for name in schema if schema[name] == ROW_NUMBERS}


def infer_column(table: Table, name: str, declared: Column | None = None) -> Column:
    """Fill in whatever `declared` leaves open."""
    if declared is None and table.vector_shape(name):
        return IgnoredColumn("it holds vectors in the public rows only")
    column = declared or _infer_type(table, name)
    if isinstance(column, NumberColumn) and not column.bounds:
        if not column.unit and isinstance(table.columns[name], pa.Array):
            counts = np.bincount(unit_codes(table, name), minlength=len(UNITS))[: len(UNITS)]
            column = replace(column, unit=UNITS[counts.argmax()]) if counts.sum() > 0.1 * len(table) else column
        numbers = table.numbers(name, column.unit)
        if np.isnan(numbers).all():
            return IgnoredColumn("it holds no numbers")
        return replace(column, bounds=(float(np.nanmin(numbers)), float(np.nanmax(numbers))))
    return CategoryColumn(tuple(_commonest(table, name, 1))) if column == CategoryColumn() else column


def infer_classes(table: Table, name: str) -> tuple[str, ...]:
    text = table.text(name)
    labels = list(merged_spellings(count_values(text.filter(has_label(text)))))
    values = parse_numbers(text_array(labels))
    if len(labels) > 20 and (len(labels) > len(table) / 5 or (values % 1 > 0).any()):
        raise InputError(
            f"The target {name!r} is continuous, or has too many labels. Cut it into bands first, or predict it as a "
            "number: train, teach, plan and init take --task regression."
        )
    require_few_classes(len(labels), repr(name))
    if len(labels) < 2:
        raise InputError(f"The target {name!r} has fewer than two classes in {table.source}. Add rows of another.")
    order = range(len(labels)) if np.isnan(values).any() else np.argsort(values, kind="stable")
    return tuple(labels[position] for position in order)


def holds_row_numbers(numbers: np.ndarray) -> bool:
    """By a margin that chance would hardly give, in a column whose values hardly repeat."""
    repeats = int((~np.isnan(numbers)).sum()) - len(np.unique(numbers[~np.isnan(numbers)]))
    return run_length(numbers) > max(_FEWEST_ROWS_TO_SPOT_IDENTIFIERS, 0.08 * len(numbers), 8 * repeats**0.5)


def _infer_type(table: Table, name: str) -> Column:
    kinds = cell_kinds(table, name)
    mix = Mix(name, np.bincount(kinds, minlength=KINDS), int((kinds != MISSING).sum()))
    if not mix.filled:
        return EMPTY
    if mix.is_date:
        return DateColumn()
    column = mix.settled(_commonest(table, name, 2)) if mix.needs_values else NumberColumn()
    numbers = table.numbers(name)
    if isinstance(column, CategoryColumn) or not mix.may_be_numbers or np.isnan(numbers).all():
        distinct = len(table.text(name).filter(kinds != MISSING).unique())
        if distinct > 0.5 * mix.filled and mix.holds(0.5, PROSE):
            return TextColumn()
        is_unique = distinct > 0.95 * mix.filled and distinct >= _FEWEST_ROWS_TO_SPOT_IDENTIFIERS
        return IDENTIFIERS if is_unique else CategoryColumn()
    # Amounts can be all different too, so a number needs the name as well, or else to run without repeats.
    numbers = numbers[~np.isnan(numbers)]
    is_unique = len(np.unique(numbers)) > 0.5 * len(numbers) >= 0.5 * _FEWEST_ROWS_TO_SPOT_IDENTIFIERS
    if is_unique and is_named_like_identifier(name):
        return IDENTIFIERS
    return ROW_NUMBERS if holds_row_numbers(numbers) else column


def _commonest(table: Table, name: str, least: int) -> dict[str, int]:
    counts = count_values(category_keys(table.text(name)))
    commonest = sorted(counts, key=lambda value: -counts[value])[:MOST_CATEGORIES]
    return {value: counts[value] for value in sorted(commonest) if counts[value] >= least}
