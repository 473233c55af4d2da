"""Giving independent stand-in rows the table's main correlations.

Two things are bought: each class's mean of every column, and one covariance of the numbers within classes. Numbers
enter as ranks and are only reordered, so their bought frequencies stay as they are.
"""

import math
from collections.abc import Mapping

import numpy as np
import scipy

from reticent.privacy import RowFunction, purposes
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins
from reticent.runs.run import Run
from reticent.tables import Table

MOST_NUMBERS_FOR_COVARIANCE = 100
_LEAST_SIGNAL = 400  # units times μ. With less, correlations are mostly noise


def correlate(run: Run, stand_ins: Table, bins: Mapping[str, Bins]) -> Table:
    if len(bins) < 2 or run.count.value * run.budget.mu < _LEAST_SIGNAL:
        return stand_ins
    generator, classes = run.entropy.generator(), run.outcomes[0]
    categories = {name: column for name, column in bins.items() if isinstance(column, CategoryBins)}
    ordered = {name: np.sort(stand_ins.numbers(name)) for name in bins if name not in categories}

    units = {name: column.kind.unit for name, column in bins.items() if isinstance(column, NumberBins)}

    def embed(table: Table) -> np.ndarray:
        ranks = [ranks_among(values, table.numbers(name, units[name])) for name, values in ordered.items()]
        marks = [
            column.assign(table, name)[:, None] == np.arange(len(column.counts)) for name, column in categories.items()
        ]
        return np.column_stack([*ranks, *marks]).astype(np.float32)

    base = embed(stand_ins)
    centre, radius = base.mean(axis=0), 1.1 * math.sqrt(base.var(axis=0).sum()) or 1.0
    groups = classes.strata, len(classes.counts)
    sums, sigma = run.held.clipped_sum(
        purposes.CLASS_MEANS, purposes.CLASS_MEANS.most, lambda rows: embed(rows) - centre, radius, groups
    )
    # A small class's mean is mostly noise, so it is pulled toward the overall one.
    means = sums * (classes.counts / (classes.counts**2 + 2 * base.shape[1] * (sigma / radius) ** 2))[:, None]
    drawn = means[generator.choice(len(means), len(stand_ins), p=classes.counts / classes.counts.sum())]

    columns, width = dict(stand_ins.columns), len(ordered)
    if width:
        within = np.maximum(base[:, :width].var(axis=0) - drawn[:, :width].var(axis=0), 0.1)

        def residuals(rows: Table) -> np.ndarray:
            codes = classes.strata(rows)
            return (embed(rows) - centre - means[codes])[:, : len(ordered)] * (codes >= 0)[:, None]

        root = _buy_covariance_root(run, residuals, within)
        scores = drawn[:, :width] + generator.standard_normal((len(drawn), width)) @ root
        for name, score in zip(ordered, scores.T, strict=True):
            present = np.flatnonzero(~np.isnan(columns[name]))
            columns[name] = columns[name].copy()
            columns[name][present[np.argsort(score[present])]] = ordered[name][: len(present)]
    for name, column in categories.items():
        part = slice(width, width := width + len(column.counts))
        chances = np.maximum(centre[part] + drawn[:, part], 0.1 * centre[part]).cumsum(axis=1)
        columns[name] = column.draw(
            (chances < generator.random((len(drawn), 1)) * chances[:, -1:]).sum(axis=1), generator
        )
    return Table(columns, len(stand_ins))


def ranks_among(ordered: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Midpoint ranks with a variance of about 1; a missing number sits in the middle."""
    present, order, twice = ordered[~np.isnan(ordered)], np.argsort(numbers), np.empty(len(numbers))
    rising = numbers[order]  # which are several times quicker to look up
    twice[order] = np.searchsorted(present, rising, "left") + np.searchsorted(present, rising, "right")
    return math.sqrt(3) * np.where(np.isnan(numbers), 1, twice / max(len(present), 1))


def _buy_covariance_root(run: Run, residuals: RowFunction, variances: np.ndarray) -> np.ndarray:
    if not 1 < len(variances) <= MOST_NUMBERS_FOR_COVARIANCE:
        return np.diag(np.sqrt(variances))
    noisy, sigma = run.held.second_moment(purposes.COVARIANCE, purposes.COVARIANCE.most, residuals, variances.sum())
    values, vectors = scipy.linalg.eigh((noisy + noisy.T) / 2)
    return (vectors * np.sqrt(np.maximum(values, sigma * math.sqrt(len(values)) / 2) / run.count.value)).T
