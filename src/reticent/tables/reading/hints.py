"""Warnings for the operator about cells that may not be read as they were meant. They change nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date

import numpy as np
import pyarrow as pa

from reticent.errors import listing
from reticent.progress import if_asked, log, tracked
from reticent.tables.cells.categories import category_keys, count_values, loose_key
from reticent.tables.cells.dates import moments
from reticent.tables.cells.quantities import UNITS
from reticent.tables.cells.values import looks_like_prose, parse_numbers
from reticent.tables.reading.holdings import names_in_use
from reticent.tables.schema.columns import Column, Target
from reticent.tables.schema.inference import holds_row_numbers
from reticent.tables.schema.kinds import unit_codes
from reticent.tables.table import Table

_ROWS_LOOKED_AT = 5000
_MOST_VALUES = _DATES_LOOKED_AT = 200
_RECENT_DAYS = (36_526, 51_136)  # 2000 to 2039
_ROW_NUMBERS = 'The column {!r} holds row numbers, which mislead teachers. Declare it "ignore" in --schema.'


def warn_of_doubtful_columns(table: Table, declared: Mapping[str, Column | None]) -> None:
    warn_of_near_spellings(table)
    _warn_of_short_years(table)
    _warn_of_day_numbers(table, [name for name, column in declared.items() if column is None])


def unlabelled_rows(target: Target, table: Table) -> Iterator[str]:
    if count := int((target.codes(table) < 0).sum()):
        yield f"{if_asked(count, 'Some')} rows are not learnt from: {target.why_unusable}."


def rare_names(known: Collection[str], table: Table) -> Iterator[str]:
    if hidden := [name for name in names_in_use(table) if name not in known]:
        names = if_asked(listing(hidden, 4), "some column")
        yield f"Too few rows hold {names} to name it. Declare it in --schema to learn from it."


def columns_to_declare(undeclared: Iterable[str], table: Table) -> Iterator[str]:
    """No schema is bought for teachers, and one shard is too small to show these."""
    some = table.take(np.arange(min(len(table), 200)))
    for name in tracked("Checking columns", list(undeclared)):
        if not isinstance(cells := some.columns[name], pa.Array):  # spelling numbers out would take long
            if len(np.unique(cells)) > 100 and holds_row_numbers(table.numbers(name)):
                yield _ROW_NUMBERS.format(name)
        elif len(text := cells.unique()) > 100 and looks_like_prose(text).mean() > 0.5:
            yield f"The column {name!r} looks like free text. Teachers read it only if --schema declares it so."
        elif len(text) > 100 and not np.isnan(parse_numbers(text)).any() and holds_row_numbers(table.numbers(name)):
            yield _ROW_NUMBERS.format(name)
        elif _has_several_units(text.filter(np.isnan(parse_numbers(text)))):
            yield f"The column {name!r} has several units of measure. Declare the one to convert to in --schema."


def _has_several_units(text: pa.Array) -> bool:
    return len(set(unit_codes(Table({"": text}, len(text)), "").tolist()) - {len(UNITS)}) > 1


def _warn_of_short_years(table: Table) -> None:
    for name, cells in table.columns.items():
        for cell in cells[:_DATES_LOOKED_AT].unique().to_pylist() if isinstance(cells, pa.Array) else ():
            years = [moment.year for moment in moments(cell).values() if str(moment.year) not in cell]
            if years and years[0] > date.today().year:
                read = if_asked(f"{cell[:40]!r} in {name!r} is read as the year {years[0]}")
                log.warning("%s. Write years with four digits.", read or f"A date in {name!r} is read as in the future")
                break


def _warn_of_day_numbers(table: Table, undeclared: Iterable[str]) -> None:
    some = table.take(np.arange(min(len(table), _DATES_LOOKED_AT)))
    for name in (name for name in undeclared if not table.vector_shape(name)):
        numbers = parse_numbers(cells) if isinstance(cells := some.columns[name], pa.Array) else some.numbers(name)
        days = np.unique(numbers[~np.isnan(numbers)])
        if len(days) > 20 and _RECENT_DAYS[0] <= days[0] and days[-1] <= _RECENT_DAYS[1]:
            log.warning("The numbers in %r may be a spreadsheet's dates. If so, declare it a date in --schema.", name)


def warn_of_near_spellings(table: Table) -> None:
    for name in table.names:
        if (
            not isinstance(cells := table.columns[name], pa.Array)
            or len(cells[:_ROWS_LOOKED_AT].unique()) > _MOST_VALUES
        ):
            continue
        firsts: dict[str, str] = {}
        for value in count_values(category_keys(cells[:_ROWS_LOOKED_AT])):
            is_word = any(map(str.isalpha, key := loose_key(value)))
            if is_word and (other := firsts.setdefault(key, value)) != value:
                log.warning(
                    "The column %r has %s, which may be learnt as two values. "
                    "If they are one, spell them alike or declare the values.",
                    name,
                    if_asked(f"both {other[:40]!r} and {value[:40]!r}", "two spellings that are nearly alike"),
                )
                break
