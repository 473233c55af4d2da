"""From private rows to a profile. The ledger has been charged before anything here starts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from reticent.errors import InputError
from reticent.evaluation.intervals import share_of
from reticent.privacy import PrivateDataset, RowFunction, purposes
from reticent.profiles.columns import NOTHING_SHOWN, Discovery, discover
from reticent.profiles.joint import CELLS, MOST_COLUMNS, buy_mixture, evenly
from reticent.profiles.profile import MISSING, OTHER, ColumnProfile, Profile
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins
from reticent.profiles.special_codes import buy_special_codes, without_codes
from reticent.profiles.styles import buy_spellings, buy_styles
from reticent.profiles.summaries import Summary, buy_summaries
from reticent.runs.receipt import Figure
from reticent.runs.run import Run
from reticent.tables import CategoryColumn, DateColumn, IgnoredColumn, Table
from reticent.tables.cells.dates import moment_of
from reticent.tables.schema.inference import is_named_like_code

# Parts of what finding the columns leaves. Pairs get the rest.
_HISTOGRAMS, _MEANS, _FOR_GROUPS = 0.17, 0.12, 0.3
_CELLS = 0.75, 4, 16  # for each number: times the cube root of units times μ, and the least and the most
_BINS_IN_A_CELL = 2.5
_MOST_GROUPS, _GROUPS_OF_A_NUMBER = 8, 4
_SIGMAS_FOR_A_GROUP = 7  # of the noise in the total of its bins
_DRAWS = 4000
_CARE = 3  # a model can do without the few rows in a tail, and a description cannot


def build_profile(run: Run, by: str | None) -> Profile:
    (data, found), units = _discovered(run), run.count.value
    left_out = tuple(
        (name, column.reason if isinstance(column, IgnoredColumn) else "it holds free text or vectors")
        for name, column in found.columns.items()
        if name not in found.bins
    )
    for name, reason in left_out:
        run.note(f"The column {name!r} is left out: {reason}.")
    if not found.bins:
        raise InputError(
            "No column could be described. Use more rows or a larger epsilon, or declare them in --schema."
        )
    cells = int(np.clip(_CELLS[0] * (units * run.budget.mu) ** (1 / 3), *_CELLS[1:]))
    numbers = {name: bins for name, bins in found.bins.items() if isinstance(bins, NumberBins)}
    common, styles = _buy_common_numbers(data, numbers, units), buy_styles(data, numbers, units)
    spellings = buy_spellings(data, {n: b.values for n, b in found.bins.items() if isinstance(b, CategoryBins)}, units)
    cut = {name: _recut(bins, common[name], int(_BINS_IN_A_CELL * cells)) for name, bins in numbers.items()}
    bins: dict[str, Bins] = found.bins | cut

    left = run.budget.share_left
    counts, sigma = _buy_counts(data, _HISTOGRAMS * left, bins, _everyone, 1)
    counted = {name: replace(own, counts=counts[name][0], sigma=sigma) for name, own in bins.items()}
    overall = buy_summaries(data, _MEANS * left, counted, counted, counts, sigma, _everyone)
    for (own,) in counts.values():  # or synthetic rows would have gaps that are only noise
        own[-1] *= own[-1] > 3 * sigma
    bins = {name: _trimmed(replace(own, counts=counts[name][0], sigma=sigma)) for name, own in bins.items()}
    by_group: Mapping[str, tuple[Summary, ...]] = {}
    groups: tuple[tuple[str, Figure], ...] = ()
    if by in bins:
        groups, by_group = _buy_groups(data, _FOR_GROUPS * left, bins, by)
        if len(getattr(bins[by], "values", ())) > _MOST_GROUPS:
            run.note(f"Only the {_MOST_GROUPS} commonest values of {by!r} are groups. The rest are in {OTHER}.")
    elif by is not None:
        run.note(f"There are no groups, since {by!r} was left out.")

    columns = tuple(
        ColumnProfile(
            name,
            own,
            _merged(own, cells),
            overall[name][0],
            by_group.get(name, ()),
            styles.get(name),
            spellings.get(name, ()),
        )
        for name, own in bins.items()
    )
    related = columns[:MOST_COLUMNS]
    if len(columns) > MOST_COLUMNS:
        run.note(f"In synthetic rows, the columns after the first {MOST_COLUMNS} are unrelated to any other.")
    singles = [np.bincount(column.cells, column.bins.counts) for column in related]
    sigmas = [sigma * np.sqrt(np.bincount(column.cells)) for column in related]
    mixture = buy_mixture(
        data.mapped(partial(_cells_of, related)),
        singles,
        sigmas,
        max(float(np.mean([own.sum() for own in singles])), units / 2),
    )
    receipt = run.receipt(Profile.kind, "noisy counts of each column, and of some pairs", None, ())
    return Profile(columns, mixture, left_out, by if groups else None, groups, receipt)


def _discovered(run: Run) -> tuple[PrivateDataset, Discovery]:
    """The rows with their special codes emptied, and the columns as a description needs them."""
    # A model can use the order of codes such as ICD's, but they have no mean.
    declared = {n: c or (CategoryColumn() if is_named_like_code(n) else None) for n, c in run.task.features.items()}
    unsure, units = {name: "" for name, column in declared.items() if column is None}, run.count.value
    codes = buy_special_codes(run.held, unsure, units)
    data = run.held.mapped(partial(without_codes, codes))
    found = discover(data, declared, units, key_share=0.5, care=_CARE)
    columns, bins = dict(found.columns), dict(found.bins)
    # A column that is nearly always empty is worth showing as just that.
    if empty := [name for name, column in columns.items() if column == NOTHING_SHOWN]:
        bins |= discover(data, dict.fromkeys(empty, CategoryColumn()), units, key_share=0.15).bins
    for name, own in bins.items():
        if isinstance(own, NumberBins) and (own_codes := codes.get(name)):
            run.note(f"In {name!r}, these look like codes, and count as missing: {', '.join(own_codes)}.")
            kind, counts = replace(own.kind, words=(*own.kind.words, *own_codes)), tuple(own_codes.values())
            bins[name] = replace(own, kind=kind, word_counts=own.word_counts + counts, codes=tuple(own_codes))
    return data, Discovery(columns, {name: bins[name] for name in columns if name in bins})


def _buy_common_numbers(data: PrivateDataset, columns: Mapping[str, NumberBins], units: float) -> dict[str, np.ndarray]:
    """Values that so many people share that they get a bin each: for each column, values and then counts."""
    if not columns:
        return {}
    share = data.budget.share_of(purposes.COMMON_NUMBERS, len(columns), units / 400)
    keys = [partial(_number_keys, name, bins.kind.unit) for name, bins in columns.items()]
    shown = data.common_keys(purposes.COMMON_NUMBERS, share, 0.349, keys)
    return {
        name: np.array([(float(key), count) for key, count in own.items() if key != "nan"]).reshape(-1, 2).T
        for name, own in zip(columns, shown, strict=True)
    }


def _number_keys(name: str, unit: str, rows: Table) -> pa.Array:
    return pa.array(rows.numbers(name, unit) + 0.0).cast(pa.large_string())


def _recut(bins: NumberBins, common: np.ndarray, count: int) -> NumberBins:
    """Bins with no gap between them, which hold about as many people each. A common value has its own."""
    total, generator = bins.counts[:-1].sum(), np.random.default_rng(0)
    values = (
        common[0][np.argsort(-common[1])][:count]
        if not bins.whole
        else np.floor(common[0][np.argsort(-common[1])][:count])
    )
    others = bins.counts[:-1] - np.bincount(
        bins.assign(Table({"": common[0]}, common.shape[1]), ""), common[1], len(bins.lows)
    )
    others = np.maximum(others, 0.1 * bins.counts[:-1])
    drawn, pieces = bins.draw(evenly(others, _DRAWS, generator), generator), max(2, round(count * others.sum() / total))
    ranks = np.r_[np.linspace(0, 1, pieces + 1)[1:-1], 0.3 / pieces, 1 - 0.3 / pieces]
    after = values + 1 if bins.whole else np.nextafter(values, np.inf)
    last = bins.highs[-1] if bins.highs[-1] > bins.lows[-1] else np.nextafter(bins.lows[-1], np.inf)
    few = np.arange(bins.lows[0], last) if bins.whole and last - bins.lows[0] <= count else np.zeros(0)
    inner = np.quantile(drawn, ranks, method="nearest")
    # The last bin that was found may be far wider than the numbers in it, so it is cut at doubling steps.
    start, usual = bins.lows[-1], np.diff(np.quantile(drawn, [0.1, 0.9]))[0] / pieces
    tail = start + (last - start) / 2.0 ** np.arange(1, 6)
    tail = tail[tail - start > usual] if last - start > 4 * usual else tail[:0]
    inner = (
        np.r_[inner[inner <= start], start, np.floor(tail) if bins.whole else tail]
        if len(tail) and others[-1] < 0.1 * total
        else inner
    )
    edges = np.unique(np.r_[bins.lows[0], inner, values, after, few, last])
    return replace(bins, lows=edges[:-1], highs=edges[1:], counts=np.zeros(len(edges)))


def _trimmed(bins: Bins) -> Bins:
    """Without the bins at each end that may be empty, so that no row is drawn where nobody is."""
    if isinstance(bins, CategoryBins) or not len(clear := np.flatnonzero(bins.counts[:-1] > 2.5 * bins.sigma)):
        return bins
    reach = np.flatnonzero(bins.counts[:-1] > bins.sigma)
    kept = slice(clear[0] - (clear[0] - 1 in reach), clear[-1] + 1 + (clear[-1] + 1 in reach))
    return replace(bins, lows=bins.lows[kept], highs=bins.highs[kept], counts=np.r_[bins.counts[kept], bins.counts[-1]])


def _merged(bins: Bins, count: int) -> np.ndarray:
    """Each bin's cell. Neighbouring numbers share one, and so do the rarest categories."""
    counts = np.maximum(bins.counts, 1e-9)
    if isinstance(bins, CategoryBins):
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), 2 * count - 1)
    places = np.floor(count * (np.cumsum(counts[:-1]) - counts[:-1] / 2) / counts[:-1].sum())
    return np.asarray(np.unique(np.r_[places, count], return_inverse=True)[1])


def _coarser(bins: Bins, count: int) -> Bins:
    if isinstance(bins, CategoryBins) or len(bins.lows) <= count:
        return bins
    starts = np.unique(_merged(bins, count)[:-1], return_index=True)[1]
    return replace(
        bins,
        lows=bins.lows[starts],
        highs=np.r_[bins.lows[starts[1:]], bins.highs[-1]],
        counts=np.zeros(len(starts) + 1),
    )


def _everyone(rows: Table) -> np.ndarray:
    return np.zeros(len(rows), dtype=np.int64)


def _buy_counts(
    data: PrivateDataset, share: float, bins: Mapping[str, Bins], group: RowFunction, groups: int
) -> tuple[dict[str, np.ndarray], float]:
    cells = {name: (partial(_bin_in_group, name, own, group), groups * len(own.counts)) for name, own in bins.items()}
    counts, sigma = data.histograms(purposes.HISTOGRAMS, share, cells)
    return {name: own.reshape(groups, -1) for name, own in counts.items()}, sigma


def _bin_in_group(name: str, bins: Bins, group: RowFunction, rows: Table) -> np.ndarray:
    return np.asarray(group(rows) * len(bins.counts) + bins.assign(rows, name))


def _buy_groups(
    data: PrivateDataset, share: float, bins: Mapping[str, Bins], by: str
) -> tuple[tuple[tuple[str, Figure], ...], dict[str, tuple[Summary, ...]]]:
    labels, of_bin = _groups(column := bins[by])
    group = partial(_group_of, by, column, of_bin)
    # A small group's counts would be lost in the noise of many fine bins.
    smallest = np.bincount(of_bin[of_bin >= 0], column.counts[of_bin >= 0]).min()
    noise = math.sqrt(len(bins)) / data.budget.mu_of(0.7 * share)
    most = int(max((smallest / noise / _SIGMAS_FOR_A_GROUP) ** 2, _CELLS[1]))
    coarse = {name: _coarser(own, most) for name, own in bins.items()}
    counts, sigma = _buy_counts(data, 0.7 * share, coarse, group, len(labels))
    shares = (
        share_of(column.counts[of_bin == at], column.counts[of_bin != at], column.sigma) for at in range(len(labels))
    )
    groups = tuple((label, Figure(own.value, own.low, own.high)) for label, own in zip(labels, shares, strict=True))
    return groups, buy_summaries(data, 0.3 * share, bins, coarse, counts, sigma, group)


def _groups(bins: Bins) -> tuple[list[str], np.ndarray]:
    """Their labels, and each bin's group, or -1. A group that may be empty is left out."""
    is_clear = bins.counts > 3 * bins.sigma
    if isinstance(bins, CategoryBins):
        kept = np.sort(np.argsort(-bins.counts[:-1])[:_MOST_GROUPS])
        labels, of_bin = (
            [*(bins.values[place] or MISSING for place in kept), OTHER],
            np.full(len(bins.counts), len(kept)),
        )
        of_bin[kept] = np.arange(len(kept))
    else:
        is_few = bins.whole and len(bins.lows) <= _MOST_GROUPS
        of_bin = np.arange(len(bins.counts)) if is_few else _merged(bins, _GROUPS_OF_A_NUMBER)
        starts = bins.lows[np.unique(of_bin[:-1], return_index=True)[1]]
        labels = [_span(bins, starts, place) for place in range(len(starts))] + [MISSING]
    kept = np.flatnonzero(np.bincount(of_bin, is_clear) if is_clear.any() else np.ones(len(labels)))
    return [labels[place] for place in kept], np.where(np.isin(of_bin, kept), np.searchsorted(kept, of_bin), -1)


def _span(bins: NumberBins, starts: np.ndarray, place: int) -> str:
    def written(value: float) -> str:
        return f"{moment_of(value):%Y-%m-%d}" if isinstance(bins.kind, DateColumn) else f"{value:.6g}"

    end = np.r_[starts[1:], bins.highs[-1]][place]
    if bins.whole and end - starts[place] == 1:
        return written(starts[place])
    if place in (0, len(starts) - 1):
        return f"from {written(starts[place])}" if place else f"under {written(end)}"
    return f"{written(starts[place])} to under {written(end)}"


def _group_of(name: str, bins: Bins, of_bin: np.ndarray, rows: Table) -> np.ndarray:
    return np.asarray(of_bin[bins.assign(rows, name)])


def _cells_of(columns: tuple[ColumnProfile, ...], rows: Table) -> dict[str, np.ndarray]:
    return {CELLS: np.column_stack([column.cells[column.bins.assign(rows, column.name)] for column in columns])}
