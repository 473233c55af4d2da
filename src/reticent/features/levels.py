"""A column's levels: the few cells that stand for all that it can hold. Scorecards list them.

A number's are its knots, its words and a missing cell. A category's are its values, and any other.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.tables import Table, codes_among, text_array

_UNSEEN = "\N{REPLACEMENT CHARACTER}"


class Levels(NamedTuple):
    column: NumberEncoding | CategoryEncoding
    cells: Table  # a row for each level
    shares: np.ndarray  # of the public or synthetic rows


def levels_of(encoder: Encoder) -> Iterator[Levels]:
    """Of the numbers and categories. An encoder that knows no shares takes its knots and values as equally common."""
    for place, column in enumerate(encoder.columns):
        if isinstance(column, NumberEncoding):
            knots = [f"{knot:.17e}" for knot in column.knots]
            cells, even = [*knots, *column.words, ""], len(knots)
        elif isinstance(column, CategoryEncoding):
            cells, even = [*column.values, _UNSEEN], len(column.values)
        else:
            continue
        counts = encoder.level_counts[place] if encoder.level_counts else np.arange(len(cells)) < even
        yield Levels(column, Table({column.name: text_array(cells)}, len(cells)), counts / counts.sum())


def with_level_counts(encoder: Encoder, rows: Table) -> Encoder:
    """`rows` are public or synthetic."""
    return replace(encoder, level_counts=tuple(_counts(column, rows) for column in encoder.columns))


def typical_rows(encoder: Encoder, count: int) -> Table:
    """Rows in which each level has about its share, and the columns are independent. Text and vectors are left out."""
    generator, columns = np.random.default_rng(0), {}
    for column, cells, shares in levels_of(encoder):
        drawn = np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count).clip(max=len(shares) - 1)
        columns[column.name] = cells.columns[column.name].take(generator.permutation(drawn))
    return Table(columns, count, "made-up rows")


def bending_knots(knots: np.ndarray, curves: np.ndarray, tolerance: float, most: int) -> list[int]:
    """The places of a few knots, between which straight lines follow the curves. Those are knots by curves."""
    kept = [0, len(knots) - 1]
    while len(kept) < most:
        gaps = np.max([np.abs(np.interp(knots, knots[kept], curve[kept]) - curve) for curve in curves.T], axis=0)
        if gaps.max() <= tolerance:
            break
        kept = sorted([*kept, int(gaps.argmax())])
    return kept


def level_codes(column: NumberEncoding | CategoryEncoding, rows: Table) -> np.ndarray:
    """Each cell's level. A number's is its nearest knot."""
    if isinstance(column, CategoryEncoding):
        return codes_among(rows.text(column.name), column.values) % (len(column.values) + 1)
    numbers, words, knots = column.numbers(rows), column.word_codes(rows), len(column.knots)
    nearest = np.rint(np.interp(np.nan_to_num(numbers), column.knots, np.arange(knots))).astype(np.int64)
    return np.where(words >= 0, knots + words, np.where(np.isnan(numbers), knots + len(column.words), nearest))


def _counts(column: Encoding, rows: Table) -> np.ndarray:
    if not isinstance(column, NumberEncoding | CategoryEncoding):
        return np.zeros(0, dtype=np.int64)
    named = len(column.values) if isinstance(column, CategoryEncoding) else len(column.knots) + len(column.words)
    return np.bincount(level_codes(column, rows), minlength=named + 1)
