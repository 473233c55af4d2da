"""How much each row counts, in training and in every measure of the model.

Rows count alike, or by a column of weights. One person must not stand out, so there are two paid limits: on a row's
weight, and on how many rows one person counts as.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.errors import InputError
from reticent.privacy import PrivateDataset, RowFunction, purposes
from reticent.progress import if_asked
from reticent.tables import Table
from reticent.tables.units import Units

WEIGHT = "\0weight"
_LIMITS = 2.0 ** np.arange(-30, 40.5, 0.5)
_MOST_CUT_OFF = 0.05  # of the total weight. A higher limit would leave the usual row less signal
_ROWS_EACH = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])  # training lets no person count as more than the last
_MOST_ROWS_CUT_OFF = 0.02  # less than of weights, as the people with the most rows are often those at most risk


@dataclass(frozen=True)
class Weighting:
    """A receipt holds it, so that an evaluation weighs rows as training did."""

    rows_each: int | None = None  # a person with more rows counts as so many; None if that has yet to be bought
    column: str | None = None
    limit: float = 0.0  # a greater weight counts as this; 0 if that has yet to be bought

    @classmethod
    def shared(cls, weightings: Sequence["Weighting | None"]) -> "Weighting":
        """One that suits several models: it has the first of their columns, and the highest of their limits."""
        known = [one or cls() for one in weightings]
        rows_each = max(one.rows_each or 0 for one in known) if all(one.rows_each for one in known) else None
        column = next((one.column for one in known if one.column), None)
        return cls(rows_each, column, max(one.limit for one in known if one.column == column))


@dataclass(frozen=True)
class WeightCounts:
    """For each stratum, the units whose weight is just under each of the limits; 0 where lost in the noise."""

    counts: np.ndarray

    @property
    def limit(self) -> float:
        kept = np.array([self.total(limit) for limit in _LIMITS])
        return float(_LIMITS[np.argmax(kept >= (1 - _MOST_CUT_OFF) * kept[-1])])

    @property
    def limits(self) -> np.ndarray:
        """Each stratum's own, or the common one if too few of its units were seen."""
        return np.array([WeightCounts(own[None]).limit if own.any() else self.limit for own in self.counts])

    @property
    def usual(self) -> np.ndarray:
        """The geometric mean weight in each stratum, or NaN if too few of its units were seen."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.exp(self.counts @ np.log(_LIMITS) / self.counts.sum(axis=1)))

    def total(self, limit: float) -> float:
        return float((self.counts @ np.minimum(_LIMITS, limit)).sum())


def row_weights(rows: Table) -> np.ndarray:
    return np.asarray(rows.columns.get(WEIGHT, np.ones(len(rows), dtype=np.float32)))


def buy_weight_counts(
    data: PrivateDataset, name: str, units: float, part: float = 1, strata: tuple[RowFunction, int] | None = None
) -> WeightCounts:
    """`part` is this target's share of the budget, where several buy their own."""
    stratum, count = strata or (None, 1)
    share = part * data.budget.share_of(purposes.WEIGHT_LIMIT, 1, units / 200)
    counts, sigma = data.histogram(purposes.WEIGHT_LIMIT, share, partial(_places, name, stratum), count * len(_LIMITS))
    if not (counts > 4 * sigma).any():
        raise InputError(f"Too few rows have a weight in {name!r} above zero to use the weights privately.")
    return WeightCounts((counts * (counts > 4 * sigma)).reshape(count, -1))


def buy_rows_each(data: PrivateDataset, units: float) -> tuple[int, float]:
    """The least limit on a person's rows that keeps nearly all rows, and the mean number of rows that it leaves."""
    if not data.unit:
        return 1, 1.0
    # A cheap look comes first, because many tables have an id and one row for each person.
    purpose, share = purposes.ROWS_EACH, partial(data.budget.share_for, 1, units / 1000)
    (_, several), sigma = data.unit_sizes(purpose, share(0.001, 0.01), [1])
    if several < 2 * sigma:
        return 1, 1.0
    counts, sigma = data.unit_sizes(
        purpose, share(purposes.ROWS_EACH.least, purposes.ROWS_EACH.most), _ROWS_EACH[:-1].tolist()
    )
    is_clear = counts > 3 * sigma
    counts *= is_clear | (np.r_[False, is_clear[:-1]] & (counts > 1.5 * sigma))
    kept = np.minimum.outer(_ROWS_EACH, _ROWS_EACH) @ counts
    place = int(np.argmax(kept >= (1 - _MOST_ROWS_CUT_OFF) * kept[-1]))
    return int(_ROWS_EACH[place]), max(float(kept[place] / max(counts.sum(), 1)), 1.0)


def weight_column(name: str, limit: float | np.ndarray, rows: Table) -> dict[str, np.ndarray]:
    """Weights are cut at the limit and divided by it, so no row ever counts for more than one."""
    return {WEIGHT: np.clip(np.nan_to_num(rows.numbers(name)) / limit, 0, 1).astype(np.float32)}


def cut_weights(name: str, limit: float, rows: Table) -> list[str]:
    """For the operator."""
    weights = rows.numbers(name)
    lost = np.maximum(weights - limit, 0).sum() / max(weights.sum(), 1e-300)
    advice = "Too few rows are that heavy for their weight to be kept privately."
    part = if_asked(f"{lost:.0%}", "a good part")
    return [f"The limit on weights cuts off {part} of their total. {advice}"] * bool(lost > 3 * _MOST_CUT_OFF)


def cut_rows(unit: str, rows_each: int, rows: Table) -> list[str]:
    """For the operator."""
    sizes = np.bincount(Units.of(rows, unit).of_row)
    lost = np.maximum(sizes - rows_each, 0).sum() / max(sizes.sum(), 1)
    found = f"A person counts as {rows_each} rows at most, which weighs down {if_asked(f'{lost:.0%}', 'a good part')}"
    return [f"{found} of the rows. To count more, raise --rows-each in `evaluate`."] * bool(lost > _MOST_CUT_OFF)


def _places(name: str, stratum: RowFunction | None, rows: Table) -> np.ndarray:
    """A row with no stratum gets a negative place, as does one with no weight."""
    weights, first = np.nan_to_num(rows.numbers(name)), len(_LIMITS) * stratum(rows) if stratum else 0
    return np.where(weights > 0, first + np.searchsorted(_LIMITS[:-1], weights), -1)
