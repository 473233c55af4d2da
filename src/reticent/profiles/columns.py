"""Buying a schema: each column's type, and its categories or range, with their noisy frequencies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reticent.privacy import PrivateDataset, RowFunction, purposes
from reticent.profiles.ranges import (
    SCALE_BINS,
    Bins,
    CategoryBins,
    NumberBins,
    bins_from_scales,
    refine,
    scale_codes,
    within,
)
from reticent.tables import (
    CategoryColumn,
    Cells,
    Column,
    DateColumn,
    IgnoredColumn,
    NumberColumn,
    Table,
    TextColumn,
    category_keys,
)
from reticent.tables.cells.dates import ERAS
from reticent.tables.cells.numerals import UNITS
from reticent.tables.cells.values import looks_missing, parse_quantities, text_array
from reticent.tables.schema.inference import (
    CODE,
    DATE,
    DATE_AND_TIME,
    IDENTIFIERS,
    KINDS,
    MARKED,
    MEASURED,
    MISSING,
    MOST_CATEGORIES,
    NUMBER,
    PROSE,
    ROW_NUMBERS,
    WORD,
    Mix,
    cell_kinds,
    is_named_like_identifier,
    unit_codes,
)

# Buying which columns of numbers hold no amounts, but identifiers or codes.

_LEAST_SIGNAL_FOR_CODES, _LEAST_SPAN_OF_CODES = 1500, 200


def buy_identifiers(data: PrivateDataset, columns: Mapping[str, NumberBins | None], units: float) -> dict[str, Column]:
    """Those of the undeclared columns that tell units apart, and say nothing about them."""
    found: dict[str, Column] = {}
    if named := [name for name in columns if is_named_like_identifier(name)]:
        share = data.budget.share_of(purposes.DISTINCT_VALUES, len(named), units / 10)
        distinct, _ = data.spread(purposes.DISTINCT_VALUES, share, "distinct values", _numbers(named))
        found |= {name: IDENTIFIERS for name, count in zip(named, distinct, strict=True) if count > units / 2}
    # Only whole numbers that reach about as high as there are units can be one for each.
    whole = {name: bins for name, bins in columns.items() if bins and bins.whole and type(bins.kind) is NumberColumn}
    if suspects := [name for name, bins in whole.items() if name not in found and _upper_quartile(bins) > units / 2]:
        share = data.budget.share_of(purposes.ROW_NUMBERING, 4 * len(suspects), units / 25)
        lengths, sigma = data.spread(purposes.ROW_NUMBERING, share, "run length", _numbers(suspects))
        least = max(0.08 * units, 4.5 * sigma, 4 * math.sqrt(units))
        found |= {name: ROW_NUMBERS for name, length in zip(suspects, lengths, strict=True) if length > least}
    return found


def buy_coded(data: PrivateDataset, columns: Mapping[str, NumberBins], units: float) -> list[str]:
    """The columns in which a few odd numbers, far apart, are nearly all that there is. Amounts would be round."""
    suspects = [name for name, bins in columns.items() if _upper_quartile(bins) > _LEAST_SPAN_OF_CODES]
    if not suspects or units * data.budget.mu < _LEAST_SIGNAL_FOR_CODES:
        return []
    share = data.budget.share_of(purposes.CODES, len(suspects), units / 20)
    held, _ = data.spread(purposes.CODES, share, "held by odd values", _numbers(suspects))
    return [name for name, count in zip(suspects, held, strict=True) if count > 0.6 * units]


def _numbers(names: list[str]) -> list[RowFunction]:
    return [partial(Table.numbers, name=name) for name in names]


def _upper_quartile(bins: NumberBins) -> float:
    totals = np.cumsum(bins.counts[:-1])
    return float(bins.highs[np.searchsorted(totals, 0.75 * totals[-1])])


# Buying a schema: each column's type, and its categories or range, with their noisy frequencies.

NOTHING_SHOWN = IgnoredColumn("it is empty, or has too few rows to find its values privately")
ALL_RARE = IgnoredColumn("it holds identifiers, or other values that are all too rare to show")
_MOST_FOR_RARE_VALUES = 0.18
_MOST_BESIDE_TEXT = 0.05  # which makes better use of the budget than rare categories do
_ROOM_FOR_A_SECOND_LOOK = 0.5  # it may take a tenth of the budget


@dataclass(frozen=True)
class Discovery:
    columns: dict[str, Column]
    bins: dict[str, Bins]  # for the columns of numbers and categories


def discover(
    data: PrivateDataset, known: Mapping[str, Column | None], units: float, key_share: float, care: float = 1
) -> Discovery:
    """What `known` says about a column is kept. With more `care`, it aims at so many times less noise in ranges."""
    columns = {name: column for name, column in known.items() if column is not None}
    unsure = {name: column for name, column in known.items() if column is None or isinstance(column, NumberColumn)}
    unsure |= {name: None for name in unsure if known[name] == NumberColumn()}  # its unit has yet to be found
    mixes, numbers = _buy_types(data, unsure, units, care=care)
    undeclared = [name for name, column in known.items() if column is None]
    suspects = {name: numbers.get(name) for name in undeclared if not mixes[name].is_wordy}
    identifiers = buy_identifiers(data, suspects, units)
    columns |= {name: why for name, why in identifiers.items() if why == IDENTIFIERS or len(identifiers) < len(known)}
    undeclared = [name for name in undeclared if name not in columns and not mixes[name].is_date]
    coded = buy_coded(data, {n: numbers[n] for n in undeclared if n in numbers and not mixes[n].needs_values}, units)
    doubtful = [name for name in undeclared if mixes[name].needs_values or name in coded]
    doubtful += [name for name in unsure if known[name] and not unsure[name] and mixes[name].holds(0.02, WORD)]
    unlisted = [name for name in known if name in doubtful or known[name] == CategoryColumn()]
    bins: dict[str, Bins] = {**_buy_listed(data, columns, units)}
    words: dict[str, dict[str, int]] = {}
    has_text = TextColumn() in known.values() or any(mix.holds(0.8, PROSE) for mix in mixes.values())
    shown, key_noise = (
        _buy_common_values(data, unlisted, units, key_share, has_text=has_text),
        data.budget.events[-1].sigma,
    )
    for name, common in shown.items():
        rare, mix = max(0.0, units - sum(common.values())), mixes.get(name)
        if isinstance(known[name], NumberColumn):
            are_words = np.isnan(parse_quantities(values := text_array(common))) & ~looks_missing(values)
            words[name] = {word: common[word] for word in values.filter(are_words).to_pylist()}
        elif mix and mix.is_prose and rare > mix.filled / 2:
            columns[name] = TextColumn()
        elif (
            mix
            and mix.may_be_numbers
            and isinstance(found := mix.settled(common, is_coded=name in coded), NumberColumn)
        ):
            words[name] = {word: common[word] for word in found.words}
        elif common:
            bins[name] = CategoryBins(tuple(common), np.array([*common.values(), rare]), key_noise)
        else:
            columns[name] = ALL_RARE
    kept = [name for name in unsure if name not in bins and isinstance(columns.get(name, NumberColumn()), NumberColumn)]
    numbers |= _second_look(data, {name: unsure[name] for name in kept}, mixes, units)
    for name, cut in refine(data, {name: numbers[name] for name in kept if name in numbers}, units, care).items():
        own = words.get(name, dict.fromkeys(cut.kind.words, units / 100))
        bins[name] = replace(cut, kind=replace(cut.kind, words=tuple(own)), word_counts=tuple(own.values()))
    columns |= dict.fromkeys(kept, NOTHING_SHOWN) | {name: found.column for name, found in bins.items()}
    return Discovery({name: columns[name] for name in known}, {name: bins[name] for name in known if name in bins})


def _buy_types(
    data: PrivateDataset, declared: Mapping[str, NumberColumn | None], units: float, part: float = 1, care: float = 1
) -> tuple[dict[str, Mix], dict[str, NumberBins]]:
    """Each column's kinds of cell, and where its numbers or dates lie, if that shows."""
    if not declared:
        return {}, {}
    codes = {name: (partial(_kind_codes, name, column), SCALE_BINS + KINDS) for name, column in declared.items()}
    has_ranges = all(column and column.bounds for column in declared.values())
    share = min(
        data.budget.share_of(purposes.TYPES, len(declared), units / 60 / care),
        part * purposes.TYPES.most / (1 + has_ranges),
    )
    counts, sigma = data.histograms(purposes.TYPES, share, codes)
    mixes, missing = {}, {}
    for name, noisy in counts.items():
        kinds = noisy[SCALE_BINS:].copy()
        kinds[NUMBER] = units - kinds[MISSING] - (kinds[WORD:] * (kinds[WORD:] > 2 * sigma)).sum()
        mixes[name] = Mix(name, kinds, units - kinds[MISSING], 4 * sigma)
        missing[name] = sum(count for count in kinds[[MISSING, WORD, PROSE]] if count > 3 * sigma)
    dates = [
        name
        for name, column in declared.items()
        if isinstance(column, DateColumn) or (not column and mixes[name].is_date)
    ]
    scales = {
        name: counts[name][:SCALE_BINS]
        for name in declared
        if name not in dates and not mixes[name].holds(0.8, WORD, PROSE)
    }
    found = bins_from_scales(scales, missing, sigma) if scales else {}
    for name in dates:
        whole = not mixes[name].holds(0.1, DATE_AND_TIME)
        found[name] = NumberBins(np.array(ERAS[:-1]), np.array(ERAS[1:]), whole, np.r_[0, units, 0, 0, 0], DateColumn())
    for name, column in declared.items():
        if column and (column.bounds or name in found):
            found[name] = within(found.get(name), column, units)
    return mixes, found


def buy_prose(data: PrivateDataset, names: list[str], units: float) -> list[str]:
    """Those of the columns that hold text, for a run that needs to know nothing else about them."""
    return [name for name, mix in _buy_types(data, dict.fromkeys(names), units, 0.5)[0].items() if mix.is_prose]


def _kind_codes(name: str, declared: NumberColumn | None, rows: Table) -> np.ndarray:
    """A number's scale, or else the kind of the cell."""
    if declared is None:
        kinds = cell_kinds(rows, name)
        return np.where(kinds == NUMBER, scale_codes(rows.numbers(name)), SCALE_BINS + kinds)
    numbers = np.clip(rows.numbers(name, declared.unit), *declared.bounds or (-np.inf, np.inf))
    is_date = isinstance(declared, DateColumn)
    codes = SCALE_BINS + np.where(numbers % 1 > 0, DATE_AND_TIME, DATE) if is_date else scale_codes(numbers)
    return np.where(np.isnan(numbers), SCALE_BINS + MISSING, codes)


def _second_look(
    data: PrivateDataset, declared: Mapping[str, Column | None], mixes: Mapping[str, Mix], units: float
) -> dict[str, NumberBins]:
    """The scales of the columns whose numbers were counted as another kind, in the unit that most of them have."""
    names = [name for name, column in declared.items() if not column and mixes[name].holds(0.1, CODE, MARKED, MEASURED)]
    if not names or data.budget.share_left < _ROOM_FOR_A_SECOND_LOOK:
        return {}
    columns = dict.fromkeys(names, NumberColumn())
    if measured := [name for name in names if mixes[name].holds(0.1, MEASURED)]:
        codes = {name: (partial(unit_codes, name=name), len(UNITS) + 1) for name in measured}
        counts, _ = data.histograms(
            purposes.UNITS_OF_MEASURE, data.budget.share_of(purposes.UNITS_OF_MEASURE, len(codes), units / 60), codes
        )
        columns |= {name: NumberColumn(unit=UNITS[counts[name][:-1].argmax()]) for name in measured}
    return _buy_types(data, columns, units, math.sqrt(len(columns) / len(mixes)))[1]


def _buy_listed(data: PrivateDataset, columns: Mapping[str, Column], units: float) -> dict[str, CategoryBins]:
    """Frequencies of declared categories. They need no threshold, so they are cheap."""
    listed = {
        name: CategoryBins(column.values, np.zeros(len(column.values) + 1))
        for name, column in columns.items()
        if isinstance(column, CategoryColumn) and column.values
    }
    if not listed:
        return {}
    codes = {name: (partial(bins.assign, name=name), len(bins.counts)) for name, bins in listed.items()}
    share = data.budget.share_of(purposes.FREQUENCIES, len(listed), units / 40)
    counts, sigma = data.histograms(purposes.FREQUENCIES, share, codes)
    for noisy in counts.values():
        noisy[:-1] = np.maximum(noisy[:-1], sigma / 2)
        noisy[-1] *= noisy[-1] > 3 * sigma
    return {name: replace(bins, counts=counts[name], sigma=sigma) for name, bins in listed.items()}


def _buy_common_values(
    data: PrivateDataset, names: list[str], units: float, key_share: float, *, has_text: bool
) -> dict[str, dict[str, int]]:
    if not names:
        return {}
    keys = [partial(_keys, name) for name in names]
    # A value shows from about five sigma up. One that is too rare for the gradients' noise need not show, and in a
    # small table it is worth a good part of the budget to see the commonest.
    rare, commonest = max(units / 700, 7 / data.budget.mu), units / 40
    for_rare, for_commonest = (data.budget.share_of(purposes.CATEGORIES, len(names), one) for one in (rare, commonest))
    share = max(min(for_rare, _MOST_FOR_RARE_VALUES), for_commonest)
    share = min(share, max(for_commonest / 3, _MOST_BESIDE_TEXT)) if has_text else share
    return {
        name: {value: shown[value] for value in sorted(sorted(shown, key=shown.__getitem__)[-MOST_CATEGORIES:])}
        for name, shown in zip(names, data.common_keys(purposes.CATEGORIES, share, key_share, keys), strict=True)
    }


def _keys(name: str, rows: Table) -> Cells:
    return category_keys(rows.text(name))
