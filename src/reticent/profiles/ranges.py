"""Cutting a column into bins, with no bounds to start from. Rows are counted by bin, and made up from bins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reticent.features.columns import USUAL_DIASTOLIC
from reticent.features.made_up import ANYTHING_ELSE
from reticent.privacy import PrivateDataset, purposes
from reticent.tables import CategoryColumn, Cells, Column, DateColumn, NumberColumn, Table, codes_among, text_array
from reticent.tables.cells.numerals import PRESSURES
from reticent.tables.cells.values import parse_quantities

# A column cut into bins. Counting rows by bin is how they are bought; drawing from bins is how stand-ins are made.
#
# The last bin of each kind takes whatever the others do not.

_PLAIN = NumberColumn()


@dataclass(frozen=True)
class NumberBins:
    lows: np.ndarray
    highs: np.ndarray
    whole: bool  # integers only, and then `highs` lie just outside their bins
    counts: np.ndarray  # noisy; the last is of missing cells
    kind: NumberColumn = _PLAIN  # all but its bounds
    word_counts: tuple[float, ...] = ()  # noisy, for each of its words
    sigma: float = 0.0  # of the counts
    codes: tuple[str, ...] = ()  # those of its words, such as 999, that are counted as missing cells

    @property
    def column(self) -> NumberColumn:
        found = float(self.lows[0]), float(max(self.lows[-1], self.highs[-1] - self.whole))
        return replace(self.kind, bounds=self.kind.bounds or found)

    @property
    def is_flag(self) -> bool:
        """Whether it holds 0 and 1 alone."""
        return self.whole and self.lows.tolist() == [0, 1] and self.highs[-1] == 2

    @property
    def borders(self) -> np.ndarray:
        """A value between two bins goes to the nearer one."""
        return np.asarray(np.maximum((self.highs[:-1] + self.lows[1:]) / 2, np.nextafter(self.lows[:-1], np.inf)))

    def assign(self, table: Table, name: str) -> np.ndarray:
        numbers = table.numbers(name, self.kind.unit)
        return np.where(np.isnan(numbers), len(self.lows), np.searchsorted(self.borders, numbers, side="right"))

    def draw(self, codes: np.ndarray, generator: np.random.Generator) -> Cells:
        lows, highs = np.append(self.lows, np.nan)[codes], np.append(self.highs, np.nan)[codes]
        numbers = lows + (highs - lows) * generator.random(len(codes))
        if self.kind.unit == PRESSURES:
            return np.floor(numbers) + generator.normal(*USUAL_DIASTOLIC, len(codes)).clip(30, 150).round() / 1000
        return np.floor(numbers) if self.whole else numbers


@dataclass(frozen=True)
class CategoryBins:
    values: tuple[str, ...]
    counts: np.ndarray  # noisy; the last is of all other values
    sigma: float = 0.0  # of the counts

    @property
    def column(self) -> CategoryColumn:
        return CategoryColumn(self.values)

    def assign(self, table: Table, name: str) -> np.ndarray:
        return codes_among(table.text(name), self.values) % len(self.counts)

    def draw(self, codes: np.ndarray, generator: np.random.Generator) -> Cells:
        return text_array([*self.values, ANYTHING_ELSE]).take(codes)


Bins = NumberBins | CategoryBins


def with_counted_words(rows: Table, bins: Mapping[str, Bins], units: float, generator: np.random.Generator) -> Table:
    cells = dict(rows.columns)
    for name, own in bins.items():
        if isinstance(own, NumberBins) and own.word_counts:
            shares = dict(zip(own.kind.words, np.divide(own.word_counts, units), strict=True))
            cells[name] = with_words(rows, name, own.kind.unit, shares, generator, own.codes)
    return rows.with_columns(cells)


def with_words(
    rows: Table,
    name: str,
    unit: str,
    shares: Mapping[str, float],
    generator: np.random.Generator,
    codes: tuple[str, ...] = (),
) -> Cells:
    """Each word takes the place of the made-up numbers that are nearest to its own value, or of missing ones."""
    numbers, cells = rows.numbers(name, unit), np.array(rows.text(name).to_pylist(), dtype=object)
    is_free = np.ones(len(numbers), dtype=bool)
    for (word, share), value in zip(shares.items(), parse_quantities(text_array(shares), unit), strict=True):
        gaps = ~np.isnan(numbers) if np.isnan(value) or word in codes else np.abs(numbers - value)
        nearest = np.lexsort((generator.random(len(numbers)), gaps, ~is_free))[: round(len(numbers) * share)]
        cells[nearest], is_free[nearest] = word, False
    return text_array(cells)


# Finding where a column's numbers lie, with no bounds to start from.
#
# A first histogram has one bin for each power of four, which covers every scale. Later ones cut up the crowded bins.

_POWERS = np.union1d(4.0 ** np.arange(-12, 28), [2.0])  # with 2, a column of 0 and 1 is exact at once
_LOWS = np.concatenate([-_POWERS[:0:-1], [0.0], _POWERS[:-1]])
_HIGHS = np.concatenate([-_POWERS[-2::-1], [0.0], _POWERS[1:]])
SCALE_BINS = 2 * len(_LOWS)  # each scale twice: for whole numbers, and for the rest

_MOST_PIECES = 16
_MOST_ROUNDS = 5
_PIECES = 6  # of a range that is counted again


def scale_codes(numbers: np.ndarray) -> np.ndarray:
    power = np.clip(np.searchsorted(_POWERS, np.abs(numbers), side="right"), 1, len(_POWERS) - 1)
    scale = len(_POWERS) - 1 + power * np.sign(np.nan_to_num(numbers)).astype(np.int64)
    return scale + len(_LOWS) * (numbers != np.floor(numbers))


def bins_from_scales(counts: dict[str, np.ndarray], missing: dict[str, float], sigma: float) -> dict[str, NumberBins]:
    """The scales that stand out from the noise. A column where none does is left out."""
    from scipy.ndimage import maximum_filter1d

    stacked = np.array(list(counts.values())).reshape(len(counts), SCALE_BINS)
    # Of 160 bins, one now and then passes by chance. So a bare pass counts only at zero or near a scale that is plain.
    plain = stacked.reshape(len(counts), 2, -1).max(axis=1) > 5 * sigma
    is_near = maximum_filter1d(plain, 7, axis=1) | ~plain.any(axis=1, keepdims=True) | (_LOWS == _HIGHS)
    clear = (stacked > 3.8 * sigma) & np.tile(is_near, 2)
    # In a wide table each column is noisy, but columns tend to share scales, and together they show them.
    faint = np.where(clear, 0, stacked).sum(axis=0) > 4.5 * sigma * np.sqrt(np.maximum((~clear).sum(axis=0), 1))
    usual = faint | (clear.mean(axis=0) > 0.5) if len(counts) > 20 else faint
    found = {}
    for name, noisy, sure in zip(counts, stacked, clear | usual, strict=True):
        noisy, sure = noisy.reshape(2, -1), sure.reshape(2, -1)
        whole = not sure[1].any()
        total, kept = (noisy[0], sure[0]) if whole else (noisy[1] + noisy[0] * sure[0], sure.any(axis=0))
        beside = np.convolve(kept, [1, 0, 1], mode="same") > 0
        kept = kept | (beside & (total > 2 * sigma))  # the tails
        lows, highs = _LOWS, _HIGHS
        if whole:
            kept &= (np.maximum(np.abs(lows), np.abs(highs)) > 1) | (lows == highs)
            lows, highs = lows + (lows < 0), highs + (lows <= 0)
        if kept.any():
            weights = np.append(np.maximum(total[kept], sigma), missing[name])
            found[name] = NumberBins(lows[kept], highs[kept], whole, weights, sigma=sigma)
    return found


def within(bins: NumberBins | None, declared: NumberColumn, units: float) -> NumberBins:
    """The scales that were found, cut to a declared range. A generous range says little of where the numbers lie."""
    low, high = declared.bounds or (-np.inf, np.inf)
    if bins is not None and declared.bounds and isinstance(declared, DateColumn):
        return NumberBins(np.array([low]), np.array([high + bins.whole]), bins.whole, np.r_[units, 0], declared)
    if bins is not None:
        lows, highs = np.maximum(bins.lows, low), np.minimum(bins.highs, high + bins.whole)
        if (kept := lows <= highs).any():
            return NumberBins(
                lows[kept], highs[kept], bins.whole, bins.counts[np.r_[kept, True]], declared, (), bins.sigma
            )
    return NumberBins(np.array([low]), np.array([high]), False, np.r_[units, 0], declared)


def refine(data: PrivateDataset, bins: dict[str, NumberBins], units: float, care: float = 1) -> dict[str, NumberBins]:
    """Cut up crowded bins and count again, for as long as some column sits mostly in one bin."""
    bins = dict(bins)
    coarse = list(bins)
    for round_number in range(_MOST_ROUNDS):
        if not coarse:
            break
        least, most = (0.01, purposes.RANGES.most) if round_number == 0 else (purposes.RANGES.least, 0.015)
        share = data.budget.share_for(len(coarse), units / 100 / care, least, most)
        worth_a_bin = max(5 * np.sqrt(len(coarse)) / data.budget.mu_of(share), units / 40)
        finer = {name: _cut(bins[name], worth_a_bin) for name in coarse}
        if all(len(finer[name].lows) == len(bins[name].lows) for name in coarse):
            break
        codes = {name: (partial(cut.assign, name=name), len(cut.lows) + 1) for name, cut in finer.items()}
        counts, sigma = data.histograms(purposes.RANGES, share, codes)
        for name, cut in finer.items():
            bins[name] = _without_empty(replace(cut, counts=counts[name], sigma=sigma), sigma) or bins[name]
        coarse = [name for name in coarse if _is_coarse(bins[name])]
    return {name: _without_empty(own, 0) or own for name, own in bins.items()}


def _cut(bins: NumberBins, worth_a_bin: float) -> NumberBins:
    edges = []
    for low, high, count in zip(bins.lows, bins.highs, bins.counts, strict=False):
        points = np.linspace(low, high, 1 + int(np.clip(count / worth_a_bin, 1, _MOST_PIECES)))
        edges.append(np.unique(np.floor(points) if bins.whole else points) if low < high else np.array([low, high]))
    lows, highs = np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])
    return replace(bins, lows=lows, highs=highs, counts=np.zeros(len(lows) + 1))


def _without_empty(bins: NumberBins, sigma: float) -> NumberBins | None:
    clear = bins.counts[:-1] > 3 * sigma
    beside = np.convolve(np.pad(clear, 1), [1, 0, 1], mode="valid") > 0
    kept = clear | (beside & (bins.counts[:-1] > sigma))
    missing = bins.counts[-1] * (bins.counts[-1] > 3 * sigma)
    if not kept.any():
        return None
    return replace(
        bins, lows=bins.lows[kept], highs=bins.highs[kept], counts=np.append(bins.counts[:-1][kept], missing)
    )


def _is_coarse(bins: NumberBins) -> bool:
    divisible = bins.highs - bins.lows > bins.whole
    return bool((bins.counts[:-1] * divisible).max() > 0.4 * bins.counts[:-1].sum())


def cut_as_before(column: Column, rows: Table, name: str, total: float = 1) -> Bins:
    """Its counts are the earlier rows' shares of a `total`. A number has a bin beyond each end of its range."""
    cut: Bins
    if isinstance(column, CategoryColumn):
        cut = CategoryBins(column.values or (), np.zeros(len(column.values or ()) + 1))
    else:
        assert isinstance(column, NumberColumn) and column.bounds
        low, high = column.bounds
        inner = np.quantile(present_numbers(column, rows, name), np.arange(1, _PIECES) / _PIECES, method="nearest")
        # A value that many rows have, such as zero, gets a bin to itself.
        values, repeats = np.unique(np.r_[low, inner], return_counts=True)
        edges = np.unique([-1e300, *values, *np.nextafter([*values[repeats > 1], high], np.inf), 1e300])
        cut = NumberBins(edges[:-1], edges[1:], False, np.zeros(len(edges)), column)
    return replace(cut, counts=total * np.bincount(cut.assign(rows, name), minlength=len(cut.counts)) / len(rows))


def present_numbers(column: NumberColumn, rows: Table, name: str) -> np.ndarray:
    numbers = rows.numbers(name, column.unit)
    return np.r_[np.clip(numbers[~np.isnan(numbers)], *column.bounds or (None, None)), column.bounds]
