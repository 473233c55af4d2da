"""How columns go together: noisy counts of the pairs that most need them, and a mixture that explains those counts."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.privacy import PrivateDataset, purposes
from reticent.tables import Table

CELLS = "\0cells"  # the column that holds each row's cell in every column
MOST_COLUMNS = 60  # that are related to each other; the work is quadratic in them
_GROUPS, _ROUNDS, _STEPS, _PACE = 150, 3, 200, 0.08
_FOR_CHOOSING = 0.13  # of the budget for pairs
_PAIRS_FOR_A_COLUMN = 1.4  # in each round, if the signal allows
_NOISE_KEPT = 0.4  # about what a fit keeps of the noise in each count
_PRIOR_ROOM = 4  # times the variance about independence that a pair's counts show, since a few cells hold most of it
_JITTER = 0.3  # of the groups' log-odds at the start, which sets them apart


@dataclass(frozen=True)
class Mixture:
    """People fall into groups, in each of which the columns are independent."""

    shares: np.ndarray
    chances: np.ndarray  # groups by the cells of all columns, side by side
    starts: np.ndarray  # of each column's cells, and their end

    def pairs(self) -> np.ndarray:
        """Cells by cells: the share of people in both, for cells of different columns."""
        return np.asarray((self.chances.T * self.shares) @ self.chances)

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Rows by columns. Even steps in place of independent draws keep the shares closer to the true ones."""
        groups = np.sort(evenly(self.shares, count, generator))
        sizes, cells = (
            np.bincount(groups, minlength=len(self.shares)),
            np.empty((count, len(self.starts) - 1), np.int64),
        )
        for column, (start, end) in enumerate(itertools.pairwise(self.starts)):
            drawn = [evenly(own[start:end], size, generator) for own, size in zip(self.chances, sizes, strict=True)]
            cells[:, column] = np.concatenate(drawn)
        return cells[generator.permutation(count)]


def evenly(weights: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Places in the `weights`, each about as often as its weight says, in a random order."""
    levels, totals = (generator.permutation(count) + generator.random()) / max(count, 1), np.cumsum(weights)
    return np.searchsorted(totals, levels * totals[-1]).clip(max=len(weights) - 1)


def buy_mixture(data: PrivateDataset, singles: list[np.ndarray], sigmas: list[np.ndarray], units: float) -> Mixture:
    """It spends all that is left. `singles` are each column's noisy counts by cell, and `data` has the column CELLS."""
    fit = _Fit(singles, sigmas, units, data.budget.entropy.generator())
    parts = [slice(*ends) for ends in itertools.pairwise(fit.starts)]
    pairs = list(itertools.combinations(range(len(singles)), 2))
    share, mixture = data.budget.share_left / _ROUNDS, fit.independent()
    for _ in range(_ROUNDS if pairs else 0):
        expected = units * mixture.pairs()
        tables = {pair: expected[parts[pair[0]], parts[pair[1]]] for pair in pairs}
        gaps, _ = data.distances(purposes.PAIR_CHOICE, _FOR_CHOOSING * share, CELLS, tables)
        counting = min((1 - _FOR_CHOOSING) * share, data.budget.share_left)
        chosen = _worth_counting(gaps, tables, data.budget.mu_of(counting), len(singles))
        cells = {str(pair): (partial(_pair_cell, pair, tables[pair].shape[1]), tables[pair].size) for pair in chosen}
        counts, sigma = data.histograms(purposes.PAIRS, counting, cells)
        for pair in chosen:
            fit.add(parts[pair[0]], parts[pair[1]], counts[str(pair)].reshape(tables[pair].shape), sigma)
        mixture = fit.improved()
    return mixture


def _worth_counting(
    gaps: np.ndarray, tables: dict[tuple[int, int], np.ndarray], mu: float, columns: int
) -> list[tuple[int, int]]:
    """As many as gain the most. Each one more makes all their counts noisier."""
    best, pairs, sizes = (
        (-np.inf, np.zeros(0, dtype=int)),
        list(tables),
        np.array([one.size for one in tables.values()]),
    )
    for count in range(1, min(max(round(_PAIRS_FOR_A_COLUMN * columns), 1), len(pairs)) + 1):
        gains = gaps - _NOISE_KEPT * sizes * np.sqrt(count) / mu
        order = np.argsort(-gains)[:count]
        best = (total, order) if (total := float(gains[order].sum())) > best[0] else best
    return [pairs[place] for place in best[1]]


def _pair_cell(pair: tuple[int, int], width: int, rows: Table) -> np.ndarray:
    return np.asarray(rows.columns[CELLS][:, pair[0]] * width + rows.columns[CELLS][:, pair[1]])


class _Fit:
    """Weighted least squares on every count, by Adam. A pair's counts are drawn toward independence."""

    def __init__(
        self, singles: list[np.ndarray], sigmas: list[np.ndarray], units: float, generator: np.random.Generator
    ) -> None:
        self.starts, self._units = np.cumsum([0, *map(len, singles)]), units
        self._singles = np.concatenate([(kept := np.maximum(own, 1e-9 * units)) / kept.sum() for own in singles])
        self._precision = (units / np.concatenate(sigmas)) ** 2
        self._sizes, size = np.diff(self.starts), self.starts[-1]
        self._weights, self._totals = np.zeros((2, size, size), dtype=np.float32)
        self._logits = (np.log(self._singles) + _JITTER * generator.standard_normal((_GROUPS, size))).astype(np.float32)

    def independent(self) -> Mixture:
        return Mixture(np.ones(1), self._singles[None], self.starts)

    def add(self, first: slice, second: slice, counts: np.ndarray, sigma: float) -> None:
        weights = np.full(counts.shape, (self._units / sigma) ** 2)
        totals = weights * counts / self._units
        if not self._weights[first, second].any():
            usual = np.outer(self._singles[first], self._singles[second])
            departure = max(np.sum((counts / self._units - usual) ** 2 - 1 / weights) / np.sum(usual**1.5), 1e-5)
            prior = 1 / (_PRIOR_ROOM * departure * usual**1.5)
            weights, totals = weights + prior.clip(max=9 * weights), totals + prior.clip(max=9 * weights) * usual
        for matrix, own in ((self._weights, weights), (self._totals, totals)):
            matrix[first, second] += own
            matrix[second, first] += own.T

    def improved(self) -> Mixture:
        mean, square, share = np.zeros_like(self._logits), np.zeros_like(self._logits), 1 / len(self._logits)
        for step in range(_STEPS):
            chances = self._chances()
            misfit = self._weights * (share * chances.T @ chances) - self._totals
            slopes = chances * (chances @ misfit + self._precision * (chances.mean(axis=0) - self._singles)).astype(
                "f4"
            )
            slopes -= chances * np.repeat(np.add.reduceat(slopes, self.starts[:-1], axis=1), self._sizes, axis=1)
            mean += 0.1 * (slopes - mean)
            square += max(0.02, 1 / (step + 1)) * (slopes**2 - square)
            self._logits -= _PACE * mean / (np.sqrt(square) + 0.1)
        return Mixture(np.full(len(self._logits), share), self._chances(), self.starts)

    def _chances(self) -> np.ndarray:
        odds = np.exp(self._logits.clip(-30, 30))
        return np.asarray(odds / np.repeat(np.add.reduceat(odds, self.starts[:-1], axis=1), self._sizes, axis=1))
