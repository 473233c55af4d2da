"""The figures of a Table 1: shares, means and quartiles, each with a 95% interval for the noise and the sampling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from reticent.evaluation.intervals import Z, half_width, share_of
from reticent.features.column_counts import share_errors
from reticent.privacy import PrivateDataset, RowFunction, purposes
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins
from reticent.runs.receipt import WITHHELD, Figure
from reticent.tables import Table
from reticent.tables.cells.categories import loose_key

_NOISE_TO_SAMPLING = 2.0  # of a mean. The limit on a row is as wide as that allows, so that it cuts almost nobody
_LEAST_LIMIT = 3.0  # times a usual row's length
_TAIL_STARTS = 1 / 3  # as a share of the limit
_FOR_ORDERS, _FOR_TAILS, _ORDERS = 0.25, 0.25, 16  # of the budget for means; and the powers of four that are counted
_FEWEST_SIGMAS = 4  # that a group's size must reach, for its figures to be more than noise


@dataclass(frozen=True)
class Summary:
    """Of one column, in everyone or in one group."""

    missing: Figure
    mean: Figure | None = None  # of the numbers that are there
    quartiles: tuple[Figure, ...] = ()
    frequencies: tuple[Figure, ...] = ()  # of each category, and then of all others


def buy_summaries(
    data: PrivateDataset,
    share: float,
    overall: Mapping[str, Bins],
    bins: Mapping[str, Bins],
    counts: Mapping[str, np.ndarray],
    sigma: float,
    group: RowFunction,
) -> dict[str, tuple[Summary, ...]]:
    """For each column, one for each group. `counts` are groups by `bins`, which may be coarser than those of everyone.

    The `share` is for the means.
    """
    numbers = {name: own for name, own in overall.items() if isinstance(own, NumberBins) and not own.is_flag}
    means = _buy_means(data, share, numbers, bins, counts, sigma, group) if numbers else {}
    return {
        name: tuple(
            _of_category(own, row, sigma)
            if isinstance(own, CategoryBins)
            else _of_number(
                own, row, sigma, means[name][place] if name in means else _share(row[:-1], own.lows > 0, sigma)
            )
            for place, row in enumerate(counts[name])
        )
        for name, own in bins.items()
    }


def _share(counts: np.ndarray, is_hit: np.ndarray, sigma: float) -> Figure:
    if counts.sum() < _FEWEST_SIGMAS * sigma * math.sqrt(len(counts)):
        return WITHHELD
    found = share_of(counts[is_hit], counts[~is_hit], sigma)
    return Figure(found.value, found.low, found.high)


def _of_category(bins: CategoryBins, counts: np.ndarray, sigma: float) -> Summary:
    """If blanks were too rare to show, they may be any part of the other values."""
    is_blank, places = np.array([*(not loose_key(value) for value in bins.values), False]), np.arange(len(counts))
    shares = tuple(_share(counts, places == place, sigma) for place in places)
    hidden = WITHHELD if shares[-1].value is None else Figure(0.0, 0.0, shares[-1].high)
    return Summary(_share(counts, is_blank, sigma) if is_blank.any() else hidden, frequencies=shares)


def _of_number(bins: NumberBins, counts: np.ndarray, sigma: float, mean: Figure) -> Summary:
    missing, present = _share(counts, np.arange(len(counts)) == len(bins.lows), sigma), counts[:-1]
    if present.sum() < _FEWEST_SIGMAS * sigma * math.sqrt(len(present)):
        return Summary(missing, WITHHELD, (WITHHELD,) * 3)
    return Summary(missing, mean, tuple(_quantile(bins, present, sigma, rank) for rank in (0.25, 0.5, 0.75)))


def _quantile(bins: NumberBins, counts: np.ndarray, sigma: float, rank: float) -> Figure:
    """Its interval runs between the bins' edges. The first and last bins are open, so they bound nothing."""
    below, errors = share_errors(np.tri(len(counts) - 1, len(counts)), counts, sigma)
    errors = np.maximum(errors, math.sqrt(rank * (1 - rank) / counts.sum()))
    under, over = np.flatnonzero(below + Z * errors < rank), np.flatnonzero(below - Z * errors > rank)
    low = float(bins.lows[under[-1] + 1]) if len(under) else None
    high = float(bins.highs[over[0]] - bins.whole) if len(over) else None
    totals = np.r_[0, np.maximum.accumulate(below), 1]
    place = int(np.searchsorted(totals, rank)) - 1
    value = np.interp(rank, totals[place : place + 2], [bins.lows[place], bins.highs[place]])
    value = float(np.floor(value) if bins.whole else value)
    ends = value, None if low is None else min(low, value), None if high is None else max(high, value)
    # The bin of a common value ends just above it, which for 0 is a number that nobody would write.
    value, low, high = (end and end * (abs(end) > 1e-300) for end in ends)
    return Figure(value, low, high)


def _buy_means(
    data: PrivateDataset,
    share: float,
    columns: Mapping[str, NumberBins],
    coarse: Mapping[str, Bins],
    counts: Mapping[str, np.ndarray],
    sigma: float,
    group: RowFunction,
) -> dict[str, list[Figure]]:
    """A private sum needs a limit. The interval allows for as much beyond it as lies in the two thirds below it."""
    moments = np.array([_moments(bins) for name, bins in columns.items()])
    sizes = np.array([counts[name][:, :-1].sum(axis=1) for name in columns]).T.clip(1)
    widest = _NOISE_TO_SAMPLING * data.budget.mu_of(share) * math.sqrt(np.median(sizes))
    limit = max(_LEAST_LIMIT * math.sqrt(len(columns) + 3), widest)
    orders = _buy_tail_orders(data, _FOR_ORDERS * share, partial(_scores, columns, moments, np.inf), limit)
    moments[:, 1] *= np.where(orders, 4.0**orders / 2, 1)
    scores, groups = partial(_scores, columns, moments, limit), (group, len(sizes))
    totals, noise = data.clipped_sum(purposes.MEANS, (1 - _FOR_TAILS - _FOR_ORDERS) * share, scores, limit, groups)
    reach = (1 - _TAIL_STARTS) * limit
    tails, blur = data.clipped_sum(purposes.MEANS, _FOR_TAILS * share, partial(_tails, scores, limit), reach, groups)
    found: dict[str, list[Figure]] = {name: [] for name in columns}
    for (place, column), total in np.ndenumerate(totals):
        (name, bins), (centre, scale) = list(columns.items())[column], moments[column]
        size, mean, tail = sizes[place, column], total / sizes[place, column], max(tails[place, column] - blur, 0)
        spread = (
            max(_moments(_in_group(bins, coarse[name], counts[name], place))[1] / scale, 0.5) ** 2 * size + tail * limit
        )
        deviation = math.sqrt(noise**2 + spread + (mean * sigma) ** 2 * len(counts[name][place]))
        width = half_width(deviation, tail + blur) / size
        value, low, high = (float(centre + scale * end) for end in (mean, mean - width, mean + width))
        # If nearly everyone has one value, the few others may be of any size. So may those of a tail that goes on.
        present, noise_of_all = bins.counts[:-1], bins.sigma * math.sqrt(len(bins.lows))
        is_spread = orders[column] or present.sum() - present.max() > _FEWEST_SIGMAS * noise_of_all
        is_bounded, least = is_spread and tail < _FEWEST_SIGMAS * blur, 0 if bins.lows[0] >= 0 else -math.inf
        lower = max(low, least) if is_bounded or not least else None
        found[name].append(Figure(max(value, least), lower, max(high, least) if is_bounded else None))
    return found


def _buy_tail_orders(data: PrivateDataset, share: float, scores: RowFunction, limit: float) -> np.ndarray:
    """For each column, how many powers of four its tail is seen to reach beyond where tails start."""
    marks = partial(_marks, scores, _TAIL_STARTS * limit)
    counts, sigma = data.clipped_sum(purposes.MEANS, share, marks, 1.0)
    is_seen = counts.reshape(-1, _ORDERS) > _FEWEST_SIGMAS * sigma
    return np.asarray((is_seen * np.arange(1, _ORDERS + 1)).max(axis=1))


def _marks(scores: RowFunction, start: float, rows: Table) -> np.ndarray:
    """One mark at most in each column. Few rows have any, so a limit of one mark for a row loses little."""
    orders = np.floor(np.log2(np.maximum(np.abs(scores(rows)) / start, 0.5)) / 2).clip(max=_ORDERS - 1)
    return np.asarray(orders[:, :, None] == np.arange(_ORDERS), dtype=float).reshape(
        len(rows), orders.shape[1] * _ORDERS
    )


def _in_group(bins: NumberBins, coarse: Any, counts: np.ndarray, place: int) -> NumberBins:
    """Roughly a group's own counts in the fine bins: within each coarse one, they are spread as everyone's are."""
    within, fine = np.searchsorted(coarse.lows, bins.lows, side="right") - 1, np.maximum(bins.counts[:-1], 1e-9)
    return replace(bins, counts=np.r_[fine * (counts[place, :-1] / np.bincount(within, fine))[within], 0])


def _moments(bins: NumberBins) -> tuple[float, float]:
    """Roughly, the mean and the standard deviation."""
    weights, widths = np.maximum(bins.counts[:-1] - bins.sigma, bins.sigma / 100), bins.highs - bins.lows - bins.whole
    middles = bins.lows + widths / 2
    centre = float(np.average(middles, weights=weights))
    return centre, math.sqrt(np.average((middles - centre) ** 2 + widths**2 / 12, weights=weights)) or 1.0


def _scores(columns: Mapping[str, NumberBins], moments: np.ndarray, limit: float, rows: Table) -> np.ndarray:
    numbers = np.column_stack([rows.numbers(name, bins.kind.unit) for name, bins in columns.items()])
    return np.asarray(np.nan_to_num((numbers - moments[:, 0]) / moments[:, 1]).clip(-limit, limit))


def _tails(scores: RowFunction, limit: float, rows: Table) -> np.ndarray:
    return np.asarray(np.maximum(np.abs(scores(rows)) - _TAIL_STARTS * limit, 0))
