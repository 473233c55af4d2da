"""What happens to every batch between its file and the rest of reticent. Each rule treats a row alone."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.errors import InputError, listing, suggestion
from reticent.progress import if_asked, log, logs_private, tracked
from reticent.tables.cells.categories import category_keys, count_values, loose_key
from reticent.tables.cells.dates import moments
from reticent.tables.cells.numerals import UNITS
from reticent.tables.cells.values import looks_like_prose, parse_numbers
from reticent.tables.expectation import Expected
from reticent.tables.formats.memory import Batch
from reticent.tables.id_names import may_name_a_person
from reticent.tables.limits import LONGEST_CELL
from reticent.tables.names import renames
from reticent.tables.reading.named_columns import names_in_use
from reticent.tables.reading.notation import Notation
from reticent.tables.schema.columns import Column, Target
from reticent.tables.schema.inference import holds_row_numbers, unit_codes
from reticent.tables.table import Table

KEPT = "\0kept "  # before the name of a column's copy, which is never respelled
_FEWEST_ROWS, _MANY_BLANKS = 20, 0.2  # the second is for each row with a label


def taken_in(batches: Iterable[Batch], expected: Expected, notation: Notation) -> Iterator[Table]:
    unlabelled = oversized = 0
    for batch in batches:
        table = _under_expected_names(batch.table, expected)
        layout = expected.under_header(table.names if table.absent is None else ()).layout
        verbatim = {*expected.targets} - {*layout.numeric_targets} | {*layout.verbatim}
        batch = Batch(table, batch.lines, batch.noun)
        table.columns |= {KEPT + name: table.columns[name] for name in expected.kept if name in table.columns}
        texts = [
            name
            for name, cells in table.columns.items()
            if isinstance(cells, pa.Array) and not _is_left_as_written(name, expected)
        ]
        for name in texts:
            oversized += _blank_oversized(batch, name, expected)
        table.columns |= notation.settled(batch, [name for name in texts if name not in verbatim])
        if expected.is_private and (blank := _has_no_label(table, expected)).any():
            table, unlabelled = table.take(np.flatnonzero(~blank)), unlabelled + int(blank.sum())
            if len(expected.targets) == 1 and expected.layout.numeric_targets:
                _require_no_blanks_for_zeros(table, expected.targets[0], int(blank.sum()))
        yield table
    if oversized:
        some = if_asked(oversized, "Some")
        log.warning("%s cells have over %s characters, and count as missing.", some, f"{LONGEST_CELL:,}")
    if unlabelled:
        log.warning("%s rows are not learnt from: their label is empty.", if_asked(unlabelled, "Some"))


def _require_no_blanks_for_zeros(labelled: Table, name: str, blanks: int) -> None:
    """Of a count or a cost that comes close to 0, and is never 0."""
    numbers = labelled.numbers(name)
    numbers = numbers[~np.isnan(numbers)]
    if min(blanks, len(numbers)) < _FEWEST_ROWS or blanks < _MANY_BLANKS * len(labelled) or numbers.min() <= 0:
        return
    least, usual = np.quantile(numbers, [0.01, 0.5])
    if least < usual / 4 or (least == 1 and not (numbers % 1).any()):
        raise InputError(
            f"{name!r} has many empty cells and no zeros, so they may stand for 0. If they do, write 0 there. "
            "If those values are unknown, delete their rows."
        )


def _is_left_as_written(name: str, expected: Expected) -> bool:
    is_only_kept = name in expected.kept and name not in expected.features
    return is_only_kept or name.startswith(KEPT) or expected.passes_over(name)


def _under_expected_names(table: Table, expected: Expected) -> Table:
    if any(name.startswith("\0") for name in table.names):  # such names are kept for columns that a run works out
        raise InputError(f"A column's name in {table.source} starts with a NUL character. Rename it.")
    new = renames(table.names, expected.names)
    table = table.with_columns({new.get(name, name): cells for name, cells in table.columns.items()})
    if not expected.is_complete or (expected.is_private and table.absent is not None):  # see `under_names`
        return table
    needed = expected.names if expected.is_private else expected.features
    lacking = [name for name in needed if name not in table.columns]
    others = table.columns.keys() - set(expected.names)
    if table.absent is not None and (table.absent != "" or len(lacking) < len(expected.features)):
        if lacking and table.absent == "":
            advice = suggestion(lacking[0], [name for name in table.names if name in others], may_list=logs_private())
            log.warning("No row of %s has %s, which counts as missing. %s", table.source, listing(lacking), advice)
        table, lacking = table.filled_out(lacking), []
    # The other columns stay if one is lacking, for the error to choose a suggestion from.
    if expected.is_private and expected.unit is None:  # such columns may show that people have several rows
        others = {name for name in others if not may_name_a_person(name)}
    return table if lacking else table.without(others)


def _blank_oversized(batch: Batch, name: str, expected: Expected) -> int:
    cells = batch.table.columns[name]
    if cells.nbytes <= LONGEST_CELL or not (is_long := np.asarray(pc.utf8_length(cells)) > LONGEST_CELL).any():
        return 0
    if not expected.is_private:
        raise InputError(
            f"{batch.place(int(is_long.argmax()))} has a cell of over {LONGEST_CELL:,} characters in {name!r}, "
            "which is the limit. Shorten it, or look for a quote that is not closed."
        )
    batch.table.columns[name] = pc.if_else(is_long, "", cells)
    return int(is_long.sum())


def _has_no_label(table: Table, expected: Expected) -> np.ndarray:
    """Such as a row of units or of totals, or a blank one."""
    targets = [name for name in expected.targets if name in table.columns and not table.vector_shape(name)]
    blanks = [np.asarray(pc.equal(table.text(name), "")) for name in targets]
    return np.all(blanks, axis=0) if blanks else np.zeros(len(table), dtype=bool)


# Warnings for the operator about cells that may not be read as they were meant. They change nothing.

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
