"""The rows that are measured, and how much each counts. They are weighed as the model's training weighed its own."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from reticent.evaluation.intervals import Interval, Z, plausible
from reticent.privacy import PrivateDataset, RowFunction, purposes
from reticent.tables import Table, Target
from reticent.targets.weights import (
    Weighting,
    buy_rows_each,
    buy_weight_counts,
    cut_rows,
    cut_weights,
    row_weights,
    weight_column,
)

_LIGHTER = 0.5  # a class whose usual weight is under this share of the other's gets a limit of its own
_OTHER_SCALE = 32  # weights this far below the model's limit were written in other units


class Groups(NamedTuple):
    """Disjoint, so that one release measures them all. A row in group -1 is left out."""

    of_row: RowFunction
    size: int


def _first_group(rows: Table) -> np.ndarray:
    return np.zeros(len(rows), dtype=np.int64)


EVERYONE = Groups(_first_group, 1)


@dataclass(frozen=True)
class Sample:
    """Totals are of weights, scaled so that no person weighs more than 1.

    A sampling variance that takes them for counts of people therefore holds even if all of a person's rows are alike.
    """

    data: PrivateDataset
    rows_each: int = 1
    mean_weight: float = 1.0  # of a row, where the heaviest count as 1
    # Of two classes, each has its weights divided by its own limit. Multiplying its totals by this undoes that.
    class_scales: tuple[float, float] = (1.0, 1.0)

    def rows(self, total: float) -> int:
        """How many rows of the mean weight make up this total."""
        return max(round(total * self.rows_each / self.mean_weight), 0)

    def sigma_for(self, share: float) -> float:
        return 1 / self.data.budget.mu_of(share)

    def counts(self, purpose: str, share: float, cell: RowFunction, size: int) -> tuple[np.ndarray, float]:
        return self.sums(purpose, share, lambda rows: np.ones(len(rows)), Groups(cell, size))

    def sums(self, purpose: str, share: float, value: RowFunction, groups: Groups) -> tuple[np.ndarray, float]:
        """For each group, of a value that is cut to lie from -1 to 1."""

        def entries(rows: Table) -> tuple[np.ndarray, np.ndarray]:
            return groups.of_row(rows), np.clip(value(rows), -1, 1) * row_weights(rows)

        sums, sigma = self.data.row_totals(purposes.EVALUATION.of(purpose), share, entries, groups.size, self.rows_each)
        return sums / self.rows_each, sigma / self.rows_each


def buy_sample(
    data: PrivateDataset, units: float, weighting: Weighting, target: Target, part: float = 1
) -> tuple[Sample, list[str]]:
    """With notes on the limits of any weights. It spends a little of this `part` of the budget.

    Where one class was sampled more densely than the other, its rows are light, and would be lost in noise that is
    set for the heavy ones. So it gets a lower limit, at the same multiple of its usual weight.
    """
    rows_each = weighting.rows_each or buy_rows_each(data, units)[0]
    if data.unit:
        data.tell_operator(partial(cut_rows, data.unit, rows_each))
    if (name := weighting.column) is None:
        return Sample(data, rows_each), []
    found = buy_weight_counts(data, name, units, part, (target.codes, 2) if len(target.classes) == 2 else None)
    # Training had more rows, and may have seen heavy ones that the noise hides here.
    limit = max(found.limit, weighting.limit) if _OTHER_SCALE * found.limit > weighting.limit else found.limit
    ratios = np.broadcast_to(found.usual / np.nanmax(found.usual), 2)
    scales = np.where(ratios < _LIGHTER, ratios, 1)
    data.tell_operator(partial(cut_weights, name, limit))
    data = data.mapped(lambda rows: weight_column(name, limit * scales[target.codes(rows).clip(0, 1)], rows))
    (total,), sigma = data.clipped_sum(
        "evaluation: mean weight",
        part * data.budget.share_for(1, units / 500, 0.003, 0.03),
        lambda rows: (row_weights(rows) * scales[target.codes(rows).clip(0, 1)])[:, None],
        1,
    )
    lighter = "".join(
        f", or {limit * scales[code]:.3g} in the rows of {target.classes[code]!r}"
        for code in np.flatnonzero(scales < 1)
    )
    note = f"So that no row can stand out, a weight in {name!r} counts as at most {limit:.3g}{lighter}."
    return Sample(data, rows_each, min(max(total, sigma) / units, 1), (scales[0], scales[1])), [note]


# The mean of a bounded value, with an interval that allows for the noise and for the value's own spread.

_SPREAD_SHARE = 0.15


class Sizes(NamedTuple):
    """Noisy counts of the rows that can be measured, in each group."""

    counts: np.ndarray
    sigma: float

    @classmethod
    def of(cls, cells: np.ndarray, sigma: float) -> "Sizes":
        """From finer cells, along the last axis."""
        return cls(cells.sum(axis=-1), sigma * float(np.sqrt(cells.shape[-1])))

    @classmethod
    def pooled(cls, *readings: "Sizes") -> "Sizes":
        """From several releases of the same counts."""
        precisions = [one.sigma**-2 for one in readings]
        return cls(np.average([one.counts for one in readings], 0, precisions), sum(precisions) ** -0.5)


def buy_means(
    sample: Sample,
    purpose: str,
    share: float,
    value: RowFunction,
    groups: Groups,
    sizes: Sizes,
    bounds: tuple[float, float] = (0, 1),
) -> list[Interval]:
    """For each group. The `bounds` lie within -1 and 1, and a row that is not measured has the value 0."""
    totals, sigma = sample.sums(purpose, (1 - _SPREAD_SHARE) * share, value, groups)
    squares, blur = sample.sums(purpose, _SPREAD_SHARE * share * (1 - 1e-9), lambda rows: value(rows) ** 2, groups)
    return [
        _mean(total, sigma, max(square, 0) + blur, units, sizes.sigma, bounds)
        for total, square, units in zip(totals.tolist(), squares.tolist(), sizes.counts.tolist(), strict=True)
    ]


def _mean(
    total: float, sigma: float, squares: float, units: float, units_sigma: float, bounds: tuple[float, float]
) -> Interval:
    low, high = bounds
    if units <= Z * units_sigma:
        return Interval((low + high) / 2, low, high)
    seen = float(np.clip(total / units, *bounds))
    # The variance as a share of the most that the bounds allow at that mean, as in a quasi-binomial model.
    dispersion = min(max(squares - units * seen**2, 1 + sigma / 2) / max(units * (seen - low) * (high - seen), 1e-9), 1)

    def variance(mean: np.ndarray) -> np.ndarray:
        return np.asarray(dispersion * units * (mean - low) * (high - mean) + sigma**2 + (mean * units_sigma) ** 2)

    return plausible(seen, lambda mean: total - mean * units, variance, bounds)
