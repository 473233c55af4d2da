"""Pointing out the cells that a model cannot read. It is judged by what is public, so any caller may be told.

Whoever sent the rows is told their cells and counts. A log is told them only if the operator asks.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy

from reticent.errors import listing
from reticent.features.columns import CategoryEncoding, DateEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.levels import levels_of
from reticent.progress import logs_private
from reticent.tables import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Table,
    TextColumn,
    VectorColumn,
    codes_among,
    looks_missing,
    parse_truths,
    text_array,
)
from reticent.tables.cells.values import FEW_CELLS

FITS, BLANK, UNREAD, FAR_OUT = range(4)
_ROWS_TO_MISS_A_COLUMN = 20
_FALSE_ALARM = 0.01  # for one column of a few rows
# Usual shares are noisy, and were too small to see if they are 0. So only a share above these many times them, plus
# this much, is news.
_TIMES_THE_USUAL, _SHARE_UNSEEN, _SHARE_BLANK = 1.5, 0.005, 0.1


class Gaps(NamedTuple):
    """The shares of a column's cells, among the rows that a model learnt from."""

    blank: float
    unlisted: float  # the values that were too rare to show; NaN for a column of nothing but numbers


def usual_gaps(encoder: Encoder, too_rare: float) -> dict[str, Gaps]:
    """A value that was `too_rare` a share of the people could not be shown, and was lost in the counts' noise."""
    found = {}
    for column, _, shares in levels_of(encoder) if encoder.level_counts else ():
        if isinstance(column, NumberEncoding):
            found[column.name] = Gaps(shares[-1], shares[-1] + too_rare if column.words else np.nan)
        else:  # a blank is a category of its own, if it was common enough
            blank = shares[:-1] @ looks_missing(text_array(column.values)) + shares[-1]
            found[column.name] = Gaps(blank, shares[-1] + too_rare)
    return found


def columns_of(encoder: Encoder | None) -> dict[str, Column | None]:
    """What a model's cells may be. None stands for anything."""
    columns: dict[str, Column | None] = {}
    for column in encoder.columns if encoder else ():
        shape = getattr(column, "shape", ())
        columns[column.name] = VectorColumn(shape) if shape else TextColumn()
        if isinstance(column, NumberEncoding):
            kind = DateColumn if isinstance(column, DateEncoding) else NumberColumn
            columns[column.name] = kind((column.knots[0], column.knots[-1]), column.unit, column.words)
        elif isinstance(column, CategoryEncoding):
            columns[column.name] = CategoryColumn(column.values)
    return columns


@dataclass(frozen=True)
class UnreadCells:
    table: Table
    names: list[str]
    states: np.ndarray  # rows by columns
    usual: np.ndarray  # columns by the fields of Gaps; NaN where they are not known
    is_category: np.ndarray
    is_for_sender: bool

    @property
    def quotes(self) -> bool:
        """Whether messages hold cells and exact counts."""
        return self.is_for_sender or logs_private()

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Column | None],
        table: Table,
        gaps: Mapping[str, Gaps] | None = None,
        *,
        for_sender: bool = False,
    ) -> "UnreadCells":
        states = np.zeros((len(table), len(columns)), dtype=np.int8)
        plain = _plain_numbers(columns, table) if len(table) <= FEW_CELLS else set()
        for position, (name, column) in enumerate(columns.items()):
            if name not in plain and not table.vector_shape(name):
                states[:, position] = _states(table, name, column)
        usual = np.array([(gaps or {}).get(name, (np.nan, np.nan)) for name in columns]).reshape(-1, 2)
        is_category = np.array([isinstance(column, CategoryColumn) for column in columns.values()], dtype=bool)
        return cls(table, list(columns), states, usual, is_category, for_sender)

    def blind_rows(self, rows: slice = slice(None)) -> np.ndarray:
        """Whether no cell of each row tells the model anything. In a model of one column, a usual gap does."""
        blank, unlisted = (self.usual > _SHARE_BLANK).T & (len(self.names) == 1)
        return np.asarray(
            (((states := self.states[rows]) == BLANK) & ~blank | (states == UNREAD) & ~unlisted).all(axis=1)
        )

    def messages(self, rows: slice = slice(None)) -> list[str]:
        """At most five, however many cells there are."""
        if not (states := self.states[rows]).any():
            return []
        found, start = [], rows.start or 0
        odd, filled = (states > BLANK).sum(axis=0), (states != BLANK).sum(axis=0)
        # Rare categories are in every table, so they are news only if there are more than training had.
        unlisted = np.nan_to_num(self.usual[:, 1])
        is_news = (np.isnan(self.usual[:, 1]) & ~self.is_category) | _are_more_than(
            odd, len(states), unlisted, _SHARE_UNSEEN
        )
        is_news |= self.is_for_sender and len(states) < _ROWS_TO_MISS_A_COLUMN  # too few to judge by their share
        is_lost = is_news & (2 * odd > filled)
        if len(lost := np.flatnonzero(is_lost)):
            example = self._example(states, lost[0], start)
            found.append(
                f"Most cells of {self._listed(lost)} do not fit the model{example}, so the answers may be "
                "poor. Write them as they were written in training."
            )
        if len(states) >= _ROWS_TO_MISS_A_COLUMN:
            is_emptier = _are_more_than(len(states) - filled, len(states), self.usual[:, 0], _SHARE_BLANK)
            if len(empty := np.flatnonzero((filled == 0) & ~(self.usual[:, 0] > 0.5))):
                found.append(f"Every cell of {self._listed(empty)} is missing.")
            if len(emptier := np.flatnonzero(is_emptier & (filled > 0))):
                found.append(
                    f"Far more cells of {self._listed(emptier)} are missing than in training, so the answers may be "
                    "poor. Check where the rows come from."
                )
        if len(blind := np.flatnonzero(self.blind_rows(rows))):
            which = f"{len(blind):,} of {len(states):,} rows, such as row {blind[0] + 1:,}"
            found.append(f"No cell fits the model in {which if self.quotes else 'some rows'}. They get no answer.")
        return found + self.unread(rows, is_news & ~is_lost)

    def unread(self, rows: slice = slice(None), among: np.ndarray | bool = True) -> list[str]:
        counts = ((states := self.states[rows]) == UNREAD).sum(axis=0) * among
        if not len(some := np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]):
            return []
        example = self._example(states, some[0], rows.start or 0, UNREAD)
        count = f"{counts.sum():,}" if self.quotes else "Some"
        return [f"{count} cells of {self._listed(some)} do not fit the model{example}. They count as missing."]

    def _listed(self, positions: Iterable[int]) -> str:
        return listing([self.names[position] for position in positions], 4)

    def _example(self, states: np.ndarray, position: int, start: int, *only: int) -> str:
        if not self.quotes:
            return " (--log-private shows one)"
        row = start + int(np.isin(states[:, position], only or (UNREAD, FAR_OUT)).argmax())
        cell = self.table.select([name := self.names[position]]).take(np.array([row])).text(name)[0].as_py()
        return f", such as {cell[:40]!r}" + " (far outside its range)" * bool(states[row - start, position] == FAR_OUT)


def _are_more_than(counts: np.ndarray, rows: int, usual: np.ndarray, slack: float) -> np.ndarray:
    """Than the usual shares would give. It is never so where a share is NaN."""
    allowed = np.minimum(_TIMES_THE_USUAL * usual, (1 + usual) / 2) + slack
    return np.asarray((counts > 0) & (scipy.special.bdtrc(counts - 1, rows, allowed.clip(max=1)) < _FALSE_ALARM))


def _plain_numbers(columns: Mapping[str, Column | None], table: Table) -> set[str]:
    """The columns whose few cells are all numbers within their range, and so need no closer look."""
    return {
        name
        for name, column in columns.items()
        if isinstance(column, NumberColumn) and column.bounds and isinstance(cells := table.columns[name], np.ndarray)
        if cells.ndim == 1 and all(column.bounds[0] <= cell <= column.bounds[1] for cell in cells.tolist())
    }


def _states(table: Table, name: str, column: Column | None) -> np.ndarray:
    states = np.zeros(len(table), dtype=np.int8)
    if isinstance(column, NumberColumn):
        numbers, (low, high) = table.numbers(name, column.unit), column.bounds or (-np.inf, np.inf)
        states[np.abs(numbers - np.clip(numbers, low, high)) > 3 * (high - low)] = FAR_OUT
        rows, known = np.flatnonzero(np.isnan(numbers)), column.words
    elif isinstance(column, CategoryColumn) and column.values:
        rows, known = np.flatnonzero(codes_among(table.text(name), column.values) < 0), ()
    else:
        cells = table.columns[name]
        return np.asarray(looks_missing(cells) if isinstance(cells, pa.Array) else np.isnan(cells), dtype=np.int8)
    if len(rows):
        text = table.select([name]).take(rows).text(name)
        is_read = codes_among(text, known) >= 0 if known else np.zeros(len(rows), dtype=bool)
        if isinstance(column, NumberColumn) and column.bounds == (0, 1):
            is_read |= ~np.isnan(parse_truths(text))
        states[rows] = np.where(is_read, FITS, np.where(looks_missing(text), BLANK, UNREAD))
    return states


def unread_numbers(encoder: Encoder, table: Table) -> Iterator[str]:
    """About the rows to learn from, in which a rare category is no fault."""
    numbers = {name: column for name, column in columns_of(encoder).items() if isinstance(column, NumberColumn)}
    for message in UnreadCells.of(numbers, table).unread():
        yield f"{message} If they are codes, declare the column a category in --schema."
