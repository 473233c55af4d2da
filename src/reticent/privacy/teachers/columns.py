"""How one teacher sees the columns. A view is worked out from that teacher's shard and from nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from reticent.features.encoding import Encoder
from reticent.progress import tracked
from reticent.tables import (
    CategoryColumn,
    Column,
    NumberColumn,
    Table,
    category_keys,
    looks_missing,
    parse_truths,
    text_array,
)
from reticent.tables.cells.categories import word_keys
from reticent.tables.schema.inference import MOST_CATEGORIES

# One reading of a table's cells from which every teacher prepares its own columns.
#
# No schema is bought for teachers. Each cell is read both as a number and as a word, and a teacher decides from its
# own shard which reading a column gets, how numbers are scaled and which words it knows. The word lists are secret.

UNKNOWN = -1


@dataclass(frozen=True)
class ParsedCells:
    """Rows by columns."""

    numbers: np.ndarray  # NaN where a cell is no number; then the fixed features of text and vector columns
    words: np.ndarray  # positions in the vocabulary, counted across all columns; UNKNOWN for any other word

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "ParsedCells":
        return ParsedCells(self.numbers[rows], self.words[rows])

    def keeping(self, used: np.ndarray, word_count: int) -> "ParsedCells":
        """As a vocabulary of only the words at these sorted positions would have read the rows."""
        renumbered = np.full(word_count + 1, UNKNOWN, dtype=np.int32)
        renumbered[used] = np.arange(len(used))
        return ParsedCells(self.numbers, renumbered[self.words])

    def sparse(self, word_count: int) -> "scipy.sparse.csr_array":
        """Each number, then whether it is there, then the words, and a last 1: all that a linear teacher weighs."""
        rows, width = self.numbers.shape
        present = self.numbers == self.numbers
        values = np.hstack([np.where(present, self.numbers, 0), present, self.words >= 0, np.ones((rows, 1))])
        columns = np.empty(values.shape, dtype=np.int32)
        columns[:, : 2 * width] = np.arange(2 * width)
        columns[:, 2 * width : -1] = 2 * width + np.maximum(self.words, 0)
        columns[:, -1] = 2 * width + word_count
        kept = values != 0
        starts = np.concatenate([[0], kept.sum(axis=1).cumsum()], dtype=np.int32)
        return scipy.sparse.csr_array((values[kept], columns[kept], starts), (rows, 2 * width + word_count + 1))


@dataclass(frozen=True)
class Vocabulary:
    names: tuple[str, ...]  # the columns of single values
    words: tuple[tuple[str, ...], ...]  # of each, sorted, so that their order owes nothing to other words
    lows: np.ndarray  # declared bounds, or infinite
    highs: np.ndarray
    fixed: Encoder | None  # for text and vectors; nothing in it is fitted on private rows
    declared: tuple[Column | None, ...] = ()  # of each column; empty in a folder that matches words exactly

    @classmethod
    def of(cls, table: Table, columns: Mapping[str, Column | None], fixed: Encoder | None) -> "Vocabulary":
        words, bounds = [], []
        for name, column in tracked("Reading columns", columns.items()):
            if isinstance(column, CategoryColumn) and column.values:
                found = word_keys(text_array(column.values))
            elif isinstance(column, NumberColumn):
                found = word_keys(text_array(column.words))
            elif column is None and isinstance(table.columns[name], np.ndarray):
                found = text_array([])  # every teacher will read it as numbers
            else:
                found = word_keys(table.text(name))
            words.append(tuple(sorted(found.unique().to_pylist())))
            bounds.append(getattr(column, "bounds", None) or (-np.inf, np.inf))
        lows, highs = np.array(bounds, dtype=float).reshape(-1, 2).T
        return cls(tuple(columns), tuple(words), lows, highs, fixed, tuple(columns.values()))

    @property
    def columns(self) -> list[str]:
        return [*self.names, *(self.fixed.names if self.fixed else ())]

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each column's words begin, and where the last one's end."""
        return np.cumsum([0, *map(len, self.words)])

    @cached_property
    def spells_missing(self) -> np.ndarray:
        return looks_missing(text_array([word for words in self.words for word in words]))

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        return [text_array(words) for words in self.words]

    def read(self, table: Table, *, is_query: bool = False) -> ParsedCells:
        """A query's True is also the number 1, for the teachers whose column held 0 and 1."""
        numbers = np.empty((len(table), len(self.names)))
        words = np.full(numbers.shape, UNKNOWN, dtype=np.int32)
        keys = word_keys if self.declared else category_keys
        for position, name in enumerate(self.names):
            numbers[:, position] = own = self._numbers(table, position)
            if is_query and self.declared and np.isnan(own).any():
                numbers[:, position] = np.where(np.isnan(own), parse_truths(table.text(name)), own)
            if self.words[position]:
                found = pc.index_in(keys(table.text(name)), self._arrays[position])
                words[:, position] = pc.fill_null(pc.add(found, int(self.starts[position])), UNKNOWN)
        numbers = np.clip(numbers, self.lows, self.highs)
        return ParsedCells(np.hstack([numbers, self.fixed.matrix(table)]) if self.fixed else numbers, words)

    def _numbers(self, table: Table, position: int) -> np.ndarray:
        return table.numbers(self.names[position], getattr(self.declared and self.declared[position], "unit", ""))

    def frame(self, table: Table, is_number: np.ndarray) -> pd.DataFrame:
        """Named columns for a Pipeline, each as numbers or as text."""
        columns = {}
        for position, name in enumerate(self.names):
            if is_number[position]:
                columns[name] = pd.Series(
                    np.clip(self._numbers(table, position), self.lows[position], self.highs[position])
                )
            else:
                words = category_keys(table.text(name)).to_pylist()
                columns[name] = pd.Series([word or np.nan for word in words], dtype=object)
        frame = pd.DataFrame(columns, index=range(len(table)))
        return pd.concat([frame, self.fixed.frame(table)], axis=1) if self.fixed else frame

    def keeping(self, used: np.ndarray) -> "Vocabulary":
        """Only the words at these sorted positions."""
        kept = np.zeros(self.starts[-1], dtype=bool)
        kept[used] = True
        words = tuple(
            tuple(word for word, is_kept in zip(words, kept[start:], strict=False) if is_kept)
            for words, start in zip(self.words, self.starts, strict=False)
        )
        return Vocabulary(self.names, words, self.lows, self.highs, self.fixed, self.declared)


# How one teacher sees the columns.

_ROWS_TO_SPOT_IDENTIFIERS = 8
_NUMERIC_SHARE = 0.5


@dataclass(frozen=True)
class TeacherColumns:
    is_number: np.ndarray  # for each column of single values
    numbers: np.ndarray  # the positions, among the readings' numbers, that it uses
    means: np.ndarray  # which also stand for missing cells
    scales: np.ndarray
    words: np.ndarray  # the positions in the vocabulary of the words that it knows
    word_columns: np.ndarray

    @classmethod
    def of(cls, shard: ParsedCells, vocabulary: Vocabulary) -> "TeacherColumns":
        declared = np.array([isinstance(c, NumberColumn) - isinstance(c, CategoryColumn) for c in vocabulary.declared])
        width, present = len(vocabulary.names), ~np.isnan(shard.numbers)
        counts = present.sum(axis=0)
        is_filled = ~np.append(vocabulary.spells_missing, True)[shard.words]
        is_number = np.where(declared == 0, counts[:width] >= _NUMERIC_SHARE * is_filled.sum(axis=0), declared > 0)

        filled = np.where(present, shard.numbers, 0)
        means = filled.sum(axis=0) / np.maximum(counts, 1)
        scales = np.sqrt((np.where(present, filled - means, 0) ** 2).sum(axis=0) / np.maximum(counts, 1))
        varies = scales > 1e-12 * np.abs(means)
        scales[width:] = 1  # fixed features come scaled
        numbers = np.flatnonzero(np.append(is_number & varies[:width], np.ones(len(means) - width, dtype=bool)))

        seen = shard.words[~is_number | (is_filled & ~present[:, :width])]  # also the words among numbers
        words, frequencies = np.unique(seen[seen >= 0], return_counts=True)
        columns = np.searchsorted(vocabulary.starts, words, side="right") - 1
        variety = np.bincount(columns, minlength=width)[columns]
        are_identifiers = (variety == len(shard)) & (len(shard) >= _ROWS_TO_SPOT_IDENTIFIERS)
        kept = ~are_identifiers & ((variety <= MOST_CATEGORIES) | (frequencies * MOST_CATEGORIES >= len(shard)))
        return cls(is_number, numbers, means[numbers], scales[numbers], words[kept], columns[kept])

    def matrix(self, readings: ParsedCells, *, scaled: bool = True) -> np.ndarray:
        """Its numbers, its words one-hot, and a column of zeros so that no learner is handed an empty matrix."""
        numbers = readings.numbers[:, self.numbers]
        numbers = np.where(np.isnan(numbers), self.means, numbers)
        if scaled:
            numbers = np.clip((numbers - self.means) / self.scales, -1e30, 1e30)
        return np.hstack([numbers, readings.words[:, self.word_columns] == self.words, np.zeros((len(readings), 1))])
