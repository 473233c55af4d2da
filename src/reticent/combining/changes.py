"""Buying only what has changed since an earlier model: new columns, new categories, and numbers that have moved."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.linalg
from scipy.special import ndtri

from reticent.errors import listing
from reticent.features.exact import unit_rows
from reticent.features.made_up import rows_from_schema
from reticent.privacy import purposes
from reticent.profiles.columns import Discovery, discover
from reticent.profiles.correlations import MOST_NUMBERS_FOR_COVARIANCE, ranks_among
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins, cut_as_before, present_numbers, with_counted_words
from reticent.runs.run import Run
from reticent.tables import (
    CategoryColumn,
    Cells,
    Column,
    IgnoredColumn,
    NumberColumn,
    Table,
    TextColumn,
    VectorColumn,
    category_keys,
    codes_among,
)
from reticent.tables.schema.inference import MOST_CATEGORIES

# Bringing an earlier model's frequencies up to date with one noisy histogram of each column.

_FINE_PIECES = 60  # of a number's range, which are drawn from
_TAIL = 0.6  # how far one reaches beyond the middle four fifths of the numbers, as a share of their range
_DOUBT = 0.7  # of an earlier count, as a share of it


@dataclass(frozen=True)
class Recount:
    """What has been `found` in the bins of `cut_as_before` is weighed against what they held."""

    units: float
    sigma: float
    overlooked: float  # the units that small runs may have missed: beyond an end, missing, or of another value

    def has_moved(self, found: np.ndarray) -> bool:
        """Whether many numbers are plainly beyond the known range."""
        return bool(max(found[0], found[-2]) > self.units / 100 + 3.5 * self.sigma)

    def is_unreadable(self, cut: NumberBins, found: np.ndarray) -> bool:
        return bool(found[-1] > self.units * (cut.counts[-1] + 1 / 3) + 3 * self.sigma)

    def categories(self, cut: CategoryBins, found: np.ndarray) -> CategoryBins:
        """A rare value is not made rarer, since taking it for too rare magnifies what is read of it."""
        least = np.minimum(self.units * cut.counts, self.overlooked)
        return replace(cut, counts=np.maximum(self._believed(cut, found), least))

    def numbers(self, cut: NumberBins, found: np.ndarray, rows: Table, name: str) -> NumberBins:
        """Within each counted piece, the numbers lie as the earlier ones did."""
        column, counts, present = cut.kind, self._believed(cut, found), present_numbers(cut.kind, rows, name)
        edges = np.quantile(present, np.linspace(0, 1, _FINE_PIECES + 1), method="nearest")
        pieces, whole = cut.assign(Table({name: edges[:-1]}, _FINE_PIECES), name), not (present % 1).any()
        fine = np.column_stack([edges[:-1], edges[1:], counts[pieces] / np.bincount(pieces)[pieces] + 1e-9])
        lows, highs, sizes = np.vstack([fine, *self._tails(present, found, whole)]).T
        words = codes_among(rows.text(name), column.words) if column.words else np.zeros(0, dtype=int)
        word_counts = self.units * np.bincount(words[words >= 0], minlength=len(column.words)) / len(rows)
        kind = replace(column, bounds=(float(lows.min()), float(highs.max())))
        shift = whole / 2  # whole numbers are drawn by rounding down
        return NumberBins(lows + shift, highs + shift, whole, np.r_[sizes, counts[-1]], kind, tuple(word_counts))

    def _believed(self, cut: Bins, found: np.ndarray) -> np.ndarray:
        """A count that differs from the expected one by no more than noise moves it part of the way."""
        expected = self.units * cut.counts
        expected[-1] = max(expected[-1], self.overlooked)
        doubt = np.maximum((_DOUBT * expected + self.overlooked) ** 2, (found - expected) ** 2 - 6.25 * self.sigma**2)
        return np.maximum(expected + (found - expected) * doubt / (doubt + self.sigma**2), 0.05 * expected)

    def _tails(self, present: np.ndarray, found: np.ndarray, whole: bool) -> list[tuple[float, float, float]]:
        """Their ends and counts. A small table shows only the bulk of its numbers, so some are allowed for."""
        tails, (least, low, high, most) = [], np.quantile(present, [0, 0.1, 0.9, 1])
        for sign, end, inner, count in ((-1, least, low, found[0]), (1, most, high, found[-2])):
            if count > 2.5 * self.sigma:
                far, count = end + sign * _TAIL / 3 * (most - least), count - self.sigma
            else:
                far = inner + sign * _TAIL * (high - low)
                count = self.overlooked + (count - self.overlooked) / (1 + (self.sigma / self.overlooked) ** 2)
            far = max(far, 0) if least >= 0 else far
            far = np.round(far) if whole else far
            if sign * (far - end) > 0 and count > self.units / 200 and len(np.unique(present)) > 2:
                tails.append((min(far, end), max(far, end), count))
        return tails


# Buying only what has changed since an earlier model: new columns, new categories, and numbers that have moved.

_MOST_OVERLOOKED = 0.06  # of the units
_KEY_SHARE = 0.2


def buy_changes(
    run: Run, known: Mapping[str, Column], rows: Table, unknown: Mapping[str, Column | None], novelty: float
) -> tuple[Discovery, list[str]]:
    """The earlier model read the `known` columns, from rows like `rows`. Also returns those whose type has changed.

    `novelty` is this run's share of all that is known. The less it is, the less a closer look at the columns is worth.
    """
    units, scalars = run.count.value, {n: c for n, c in known.items() if isinstance(c, NumberColumn | CategoryColumn)}
    cuts = {name: cut_as_before(column, rows, name) for name, column in scalars.items()}
    bins: dict[str, Bins] = {}
    again: dict[str, Column | None] = {}
    if cuts:
        codes = {name: (partial(cut.assign, name=name), len(cut.counts)) for name, cut in cuts.items()}
        most = float(np.clip(novelty, 0.03, purposes.CHANGES.most))
        share = run.budget.share_for(len(cuts), units / 100, purposes.CHANGES.least, most)
        counts, sigma = run.held.histograms(purposes.CHANGES, share, codes)
        recount = Recount(units, sigma, min(_MOST_OVERLOOKED * units, 4 * novelty * sigma))
        for name, cut in cuts.items():
            found, declared = counts[name], run.task.features[name]
            if isinstance(cut, CategoryBins):
                bins[name] = recount.categories(cut, found)
            elif declared is None and recount.is_unreadable(cut, found):
                again[name] = None
            elif recount.has_moved(found) and not getattr(declared, "bounds", None):
                again[name] = replace(cut.kind, bounds=None)
            else:
                bins[name] = recount.numbers(cut, found, rows, name)
        bins |= _with_new_categories(run, {n: b for n, b in bins.items() if isinstance(b, CategoryBins)}, cuts)
    columns = {**known, **{name: own.column for name, own in bins.items()}}
    if wanted := {**unknown, **again}:
        # The others are listed so that a lone new column of row numbers is not taken for all there is to learn from.
        more = discover(run.held, {**dict.fromkeys(known, IgnoredColumn()), **wanted}, units, key_share=0.5)
        columns |= {name: more.columns[name] for name in wanted}
        bins |= more.bins
    retyped = [name for name in again if again[name] is None and type(columns[name]) is not type(known[name])]
    if retyped:
        run.note(f"Most cells of {listing(retyped)} have another type now, so what was learnt from them is dropped.")
    return Discovery(columns, bins), retyped


def _with_new_categories(run: Run, bins: dict[str, CategoryBins], cuts: Mapping[str, Bins]) -> dict[str, CategoryBins]:
    """A unit names only its first unknown value, which is as cheap for many columns as for one."""
    names = [name for name in bins if not getattr(run.task.features[name], "values", None)]
    names.sort(key=lambda name: cuts[name].counts[-1])  # where rare values were common, they would hide the others
    share = run.budget.share_of(purposes.NEW_CATEGORIES, 1, run.count.value / 1000)
    for _ in range(2 if names else 0):
        lists = [(name, bins[name].values) for name in names]
        (shown,) = run.held.common_keys(purposes.NEW_CATEGORIES, share, _KEY_SHARE, [partial(_first_unknown, lists)])
        shown.pop("", None)
        for key in sorted(shown, key=shown.__getitem__, reverse=True):
            place, _, value = key.partition(":")
            if len((own := bins[name := names[int(place)]]).values) < MOST_CATEGORIES:
                counts = np.r_[own.counts[:-1], shown[key], max(own.counts[-1] - shown[key], 0)]
                bins[name] = CategoryBins((*own.values, value), counts)
                run.note(f"The column {name!r} has a new category, {value!r}.")
        if not shown:
            break
    if lost := [name for name, own in bins.items() if own.counts[-1] / own.counts.sum() > cuts[name].counts[-1] + 0.5]:
        run.note(f"Most cells of {listing(lost)} hold new values, which are too rare to add.")
    return bins


def _first_unknown(lists: list[tuple[str, tuple[str, ...]]], rows: Table) -> pa.Array:
    """A row function: the column's place and the value, or "" if the row has none."""
    keys = pa.array([""] * len(rows), pa.string())
    for place, (name, values) in reversed(list(enumerate(lists))):
        text = rows.text(name)
        named = pc.binary_join_element_wise(str(place), category_keys(text).cast(pa.string()), ":")
        keys = pc.if_else(pa.array(codes_among(text, values) < 0), named, keys)
    return keys


# Synthetic rows with this run's frequencies, whose columns go together as the earlier rows' did, or as is bought.

_MOST_SHARE_FOR_ROWS = 0.08
_CLIPPING_LOSS = 0.85  # the share of a covariance that is left once rows are cut to their usual length


def buy_rows(run: Run, found: Discovery, earlier: Table, kept: Collection[str], novelty: float) -> Table:
    """The `kept` columns are those that the `earlier` rows hold too."""
    generator, count = run.entropy.generator(), len(earlier)
    cells: dict[str, Cells] = {}
    for name, bins in found.bins.items():
        levels = (np.arange(count) + generator.random()) / count
        codes = np.searchsorted(bins.counts.cumsum() / bins.counts.sum(), levels).clip(max=len(bins.counts) - 1)
        drawn = Table({name: bins.draw(codes, generator)}, count)
        pattern = _keys(earlier, name, bins) if name in kept else np.zeros(count)
        ranks = np.lexsort((generator.random(count), pattern)).argsort()
        cells[name] = drawn.take(np.argsort(_keys(drawn, name, bins))[ranks]).columns[name]
    numbers = {name: bins for name, bins in found.bins.items() if isinstance(bins, NumberBins)}
    if 1 < len(numbers) <= MOST_NUMBERS_FOR_COVARIANCE:
        cells |= _with_bought_correlations(run, Table(cells, count), numbers, novelty)
    cells = dict(with_counted_words(Table(cells, count), numbers, run.count.value, generator).columns)
    others = {name: column for name, column in found.columns.items() if isinstance(column, TextColumn | VectorColumn)}
    return Table(cells | rows_from_schema(others, count, generator).columns, count, "synthetic rows")


def _keys(rows: Table, name: str, bins: Bins) -> np.ndarray:
    return rows.numbers(name, bins.kind.unit) if isinstance(bins, NumberBins) else bins.assign(rows, name)


def _with_bought_correlations(
    run: Run, rows: Table, numbers: Mapping[str, NumberBins], novelty: float
) -> dict[str, np.ndarray]:
    """Each correlation moves by this run's share of the way to the bought one, or further if it is plainly wrong."""
    ordered = {name: (np.sort(rows.numbers(name)), bins.kind.unit) for name, bins in numbers.items()}
    centred, width, units = partial(_centred_ranks, ordered), len(numbers), run.count.value
    share = run.budget.share_for(width**2, units / 20, 0.005, float(np.clip(novelty, 0.03, _MOST_SHARE_FOR_ROWS)))
    noisy, sigma = run.held.second_moment(purposes.COVARIANCE, share, centred, width)
    own = unit_rows(centred(rows), width**0.5).astype(np.float64) * width**0.5
    gaps = ((noisy + noisy.T) / (2 * units) - own.T @ own / len(own)) / _CLIPPING_LOSS
    noise = (sigma / units / _CLIPPING_LOSS) ** 2 / 2 + 1 / units
    gaps *= np.maximum(min(novelty, 0.02 / (0.02 + noise)), 1 - 4 * noise / (gaps**2 + 1e-12))
    np.fill_diagonal(gaps, 0)

    # Iman and Conover's reordering. Ties are broken at random, so that they can take any correlation.
    generator = run.entropy.generator()
    orders = [np.lexsort((generator.random(len(rows)), rows.numbers(name))) for name in numbers]
    scores = ndtri((np.argsort(orders).T + 0.5) / len(rows))
    scores[np.isnan([rows.numbers(name) for name in numbers]).T] = 0
    before = scores.T @ scores / len(scores)
    scores = scores @ _power(before, -0.5) @ _power(before + gaps, 0.5)
    cells = {}
    for (name, (values, _)), score in zip(ordered.items(), scores.T, strict=True):
        cells[name] = rows.numbers(name).copy()
        present = np.flatnonzero(~np.isnan(cells[name]))
        cells[name][present[np.argsort(score[present])]] = values[: len(present)]
    return cells


def _centred_ranks(ordered: Mapping[str, tuple[np.ndarray, str]], rows: Table) -> np.ndarray:
    """A row function."""
    ranks = [ranks_among(values, rows.numbers(name, unit)) for name, (values, unit) in ordered.items()]
    return np.column_stack(ranks) - 3**0.5


def _power(covariance: np.ndarray, power: float) -> np.ndarray:
    variances, directions = scipy.linalg.eigh(covariance)
    return np.asarray((directions * np.maximum(variances, 0.1) ** power) @ directions.T)
