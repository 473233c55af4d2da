"""Rows that belong to nobody: for trying a learner, and for asking a labeller that is already private."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.unread_cells import columns_of
from reticent.tables import (
    CategoryColumn,
    Cells,
    Column,
    NumberColumn,
    Table,
    TextColumn,
    VectorColumn,
    codes_among,
    spell,
    text_array,
)
from reticent.tables.table import stack

_WORDS = np.array(["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel"])
_MOST_TEXTS = 50  # different ones, since a text model takes long over each


def rows_from_schema(schema: Mapping[str, Column], count: int, generator: np.random.Generator) -> Table:
    """Independent, evenly spread cells."""
    columns: dict[str, Cells] = {}
    for name, column in schema.items():
        if isinstance(column, NumberColumn):
            low, high = column.bounds or (0, 1)
            columns[name] = generator.uniform(low, high, count)
        elif isinstance(column, CategoryColumn):
            columns[name] = text_array(generator.choice(column.values or ("1", "2", "3"), count).tolist())
        elif isinstance(column, TextColumn):
            texts = [" ".join(words) for words in generator.choice(_WORDS, (min(count, _MOST_TEXTS), 5))]
            columns[name] = text_array(texts).take(np.arange(count) % _MOST_TEXTS)
        elif isinstance(column, VectorColumn) and column.is_sparse:
            density = min(1, 10 / column.shape[0])
            columns[name] = scipy.sparse.random_array((count, *column.shape), density=density, rng=generator).tocsr()
        elif isinstance(column, VectorColumn):
            columns[name] = generator.standard_normal((count, *column.shape), dtype=np.float32)
    return Table(columns, count, "made-up rows")


def padded(rows: Table, count: int, generator: np.random.Generator) -> Table:
    """Exactly `count` rows: the first so many, or all of them and then mixtures of them."""
    if len(rows) >= count:
        return rows.take(np.arange(count))
    return stack(rows, mixed_rows(rows, count - len(rows), 0.3, generator))


def mixed_rows(rows: Table, count: int, swapped: float, generator: np.random.Generator) -> Table:
    """Each new row is one of `rows` with about the `swapped` share of its cells taken from another."""
    first, second = generator.integers(len(rows), size=(2, count))
    columns = {
        name: rows.select([name]).take(np.where(generator.random(count) < swapped, second, first)).columns[name]
        for name in rows.names
    }
    return Table(columns, count, "made-up rows")


# A summary of public or synthetic rows, from which rows like them can be made up. It holds none of them.
#
# Rows fall into a few groups. In a group, numbers follow a Gaussian copula and other cells are independent.

ANYTHING_ELSE = "\N{REPLACEMENT CHARACTER}"
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 101))) / 2  # of the quantiles, closest together in the tails
_SMALLEST_GROUP = 20  # the mean of fewer rows would be too like one of them
_MOST_CORRELATED = 100


@dataclass(frozen=True)
class Sketch:
    """Its arrays follow the order of an encoder's columns of numbers and categories."""

    quantiles: np.ndarray  # numbers by levels
    are_whole: np.ndarray
    shares: np.ndarray  # of the groups
    means: np.ndarray  # of the numbers' normal scores, groups by numbers
    chances: np.ndarray  # of each column's kinds of cell, side by side, for each group
    root: np.ndarray | None = None  # of the scores' covariance in a group
    passed_over: tuple[str, ...] = ()  # columns that were found to hold identifiers, or only rare values

    @classmethod
    def fit(cls, encoder: Encoder, rows: Table, groups: np.ndarray) -> "Sketch":
        groups = np.unique(np.where(np.bincount(groups)[groups] < _SMALLEST_GROUP, -1, groups), return_inverse=True)[1]
        members = np.eye(groups.max() + 1)[groups]
        members[:, members.sum(axis=0) < _SMALLEST_GROUP] = 1
        members /= members.sum(axis=0)
        columns = _numbers(encoder)
        quantiles, scores = np.zeros((len(columns), len(_LEVELS))), np.zeros((len(rows), len(columns)))
        are_whole = np.zeros(len(columns), dtype=bool)
        for place, column in enumerate(columns):
            numbers = np.clip(column.numbers(rows), column.knots[0], column.knots[-1])
            is_there = ~np.isnan(numbers) & (column.word_codes(rows) < 0)
            present = numbers[is_there] if is_there.any() else column.knots
            quantiles[place], are_whole[place] = np.quantile(present, _LEVELS), not (present % 1).any()
            if is_there.any():
                _, places, counts = np.unique(present, return_inverse=True, return_counts=True)
                normal = scipy.special.ndtri((counts.cumsum() - counts / 2) / len(present))[places]
                # Ties weaken a covariance by about this variance, and would do so again at each later fit.
                scores[is_there, place] = (normal - normal.mean()) / max(normal.var(), 0.4)
        means, root = members.T @ scores, None
        if 1 < len(columns) <= _MOST_CORRELATED and len(rows) >= _SMALLEST_GROUP:
            within = scores - means[groups]
            covariance = within.T @ within / len(rows)
            np.fill_diagonal(covariance, np.maximum(1 - means[groups].var(axis=0), 0.05))
            variances, directions = scipy.linalg.eigh(covariance)
            root = (directions * np.sqrt(np.maximum(variances, 1e-3))).T
        chances = [
            np.array([np.bincount(codes, weights, len(_cells(column))) for weights in members.T])
            for column in _scalars(encoder)
            for codes in [_codes(column, rows)]
        ]
        shares, chances = np.bincount(groups) / len(rows), [np.zeros((len(means), 0)), *chances]
        return cls(quantiles, are_whole, shares, means, np.hstack(chances).astype(np.float32), root)

    @classmethod
    def guess(cls, encoder: Encoder) -> "Sketch":
        """From the encoder alone, whose knots lie at roughly even steps of rank."""
        columns, chances = _numbers(encoder), [np.zeros(0)]
        quantiles = [np.interp(_LEVELS, np.linspace(0, 1, len(column.knots)), column.knots) for column in columns]
        for column in _scalars(encoder):
            if isinstance(column, NumberEncoding):
                chances.append(np.r_[1, 0.05 * column.marks_missing, np.full(len(column.words), 0.02)])
            else:
                chances.append(np.r_[np.ones(len(column.values)), 0.05 * len(column.values)])
        are_whole = np.array([not (column.knots % 1).any() for column in columns], dtype=bool)
        means = np.zeros((1, len(columns)))
        return cls(np.reshape(quantiles, (-1, len(_LEVELS))), are_whole, np.ones(1), means, np.hstack(chances)[None])

    def draw(self, encoder: Encoder, count: int, generator: np.random.Generator) -> Table:
        """Text and vectors are nothing like real ones."""
        groups = generator.choice(len(self.shares), count, p=self.shares / self.shares.sum())
        noise = generator.standard_normal((count, len(self.quantiles)))
        scores = self.means[groups] + (noise if self.root is None else noise @ self.root)
        # Evenly spaced ranks, so that the frequencies do not drift when a sketch is drawn and fitted again and again.
        ranks = (scores.argsort(axis=0).argsort(axis=0) / max(count - 1, 1)).T
        numbers = zip(ranks, self.quantiles, self.are_whole, strict=True)
        cells: dict[str, Cells] = {}
        start = 0
        for column in _scalars(encoder):
            kinds = _cells(column)
            chances, start = self.chances[:, start : start + len(kinds)].astype(np.float64), start + len(kinds)
            if isinstance(column, CategoryEncoding):
                chances[:, :-1] += 2 / count  # so that each known value turns up
            edges, chosen = chances.cumsum(axis=1)[groups], (generator.permutation(count) + 0.5) / count
            codes = (edges[:, :-1] < chosen[:, None] * edges[:, -1:]).sum(axis=1)
            if isinstance(column, CategoryEncoding):
                cells[column.name] = text_array(kinds).take(codes)
                continue
            rank, quantiles, is_whole = next(numbers)
            values = np.where(codes == 0, np.interp(rank, _LEVELS, quantiles), np.nan)
            values = np.round(values) if is_whole else values
            cells[column.name] = values
            if column.words:
                cells[column.name] = text_array(
                    [kinds[c] if c else spell(v) for c, v in zip(codes, values, strict=True)]
                )
        others = {name: column or TextColumn() for name, column in columns_of(encoder).items() if name not in cells}
        return Table(cells | rows_from_schema(others, count, generator).columns, count, "made-up rows")


def groups_of(logits: np.ndarray) -> np.ndarray:
    """Of rows that a model treats alike: the likeliest class, or with two classes, bands of risk."""
    if logits.shape[1] > 2:
        return logits.argmax(axis=1)
    odds = logits[:, -1] - logits[:, :-1].sum(axis=1)
    return np.searchsorted(np.quantile(odds, [0.3, 0.6, 0.85]), odds)


def _numbers(encoder: Encoder) -> list[NumberEncoding]:
    return [column for column in encoder.columns if isinstance(column, NumberEncoding)]


def _scalars(encoder: Encoder) -> list[NumberEncoding | CategoryEncoding]:
    return [column for column in encoder.columns if isinstance(column, NumberEncoding | CategoryEncoding)]


def _cells(column: NumberEncoding | CategoryEncoding) -> list[str]:
    """A column of numbers holds first numbers, then missing cells, then its words."""
    return ["", "", *column.words] if isinstance(column, NumberEncoding) else [*column.values, ANYTHING_ELSE]


def _codes(column: NumberEncoding | CategoryEncoding, rows: Table) -> np.ndarray:
    if isinstance(column, CategoryEncoding):
        return codes_among(rows.text(column.name), column.values) % (len(column.values) + 1)
    words = column.word_codes(rows)
    return np.where(words >= 0, 2 + words, np.isnan(column.numbers(rows)))
