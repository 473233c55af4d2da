"""Rows that repeat. Certificates need independent rows, and a copy of a row is no new evidence.

Rows can also be equal by chance, as most are in a table of a few categories. Those are evidence, and must stay.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.linalg
import scipy.sparse
from scipy.special import expit

from reticent.guards.building import LabelledRows, encoder_of, shuffled
from reticent.guards.margin import MOST_WEIGHTS, fit_logistic
from reticent.tables import Column, IgnoredColumn, Table, infer_schema

_FEWEST_DISTINCT = 50  # rows, for telling how often chance would make two equal
_COINCIDENCE = 1e-6  # the most chance at which counts with a common factor are put down to copying
_STRAY_PAIRS = 2  # so few rows that differ in one column may just be near copies
_NOTICEABLE_SHARE = 0.01
_MOST_LEFT_AFTER_A_JOIN = 0.7  # of the rows


def without_copies(rows: LabelledRows, declared: Mapping[str, Column | None]) -> tuple[LabelledRows, float]:
    """The rows less sure copies; and the factor by which copies among the rest may inflate a fit's variance."""
    schema = infer_schema(rows.table, declared)
    cells = {name: _numbered(rows.table, name) for name, own in schema.items() if not isinstance(own, IgnoredColumn)}
    # Every column that a copy shares has repeats. One that has none may be an id, whatever it is called.
    shared = {name: column for name, column in cells.items() if column.max() + 1 < len(column)}
    is_kept, patterns = _originals(rows, shared, np.arange(len(rows.codes)))
    # A join may have given each copy a column of its own, such as a month.
    if len(shared) > 2 and is_kept.all():
        whole = _hashes(list(shared.values()), len(rows.codes))
        left = {name: len(pd.unique(whole - _hashed(shared[name], place))) for place, name in enumerate(shared)}
        joined = min(left, key=left.__getitem__)
        others = {name: column for name, column in shared.items() if name != joined}
        is_original, _ = _originals(rows, others, np.random.default_rng(0).permutation(len(rows.codes)))
        is_kept = is_original if is_original.mean() < _MOST_LEFT_AFTER_A_JOIN else is_kept
    rows = rows.where(is_kept)
    return rows, _inflation(rows, patterns[is_kept], declared) if len(shared) == len(cells) else 1.0


def _originals(
    rows: LabelledRows, columns: Mapping[str, np.ndarray], order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is no sure copy of one before it in this `order`; and a number for each pattern of cells."""
    patterns = pd.factorize(_hashes(list(columns.values()), len(rows.codes)))[0]
    kinds = pd.factorize(patterns * (rows.codes.max() + 1) + rows.codes)[0]
    firsts, counts = np.unique(kinds, return_index=True, return_counts=True)[1:]
    if (repeats := len(kinds) - len(counts)) == 0:
        return np.ones(len(kinds), dtype=bool), patterns

    factor = int(np.gcd.reduce(counts))
    if (len(counts) - 1) * math.log(factor) > -math.log(_COINCIDENCE):
        counts //= factor
    # If chance makes fewer rows equal than this, dropping those too moves a fit by under its standard error.
    chance = _equal_by_chance([column[firsts] for column in (*columns.values(), rows.codes)])
    if len(firsts) >= _FEWEST_DISTINCT and 2 * chance < min(repeats, len(firsts) ** 0.5):
        has_one_label = np.bincount(patterns[firsts]) == 1  # a copy has its original's label
        counts[has_one_label[patterns[firsts]] & ~_are_blank(rows.table.take(firsts), columns)] = 1
    is_kept = np.empty(len(kinds), dtype=bool)
    is_kept[order] = pd.Series(kinds[order]).groupby(kinds[order]).cumcount().to_numpy() < counts[kinds[order]]
    return is_kept, patterns


def _are_blank(table: Table, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Whether every amount of a row is 0 or missing, as in a dormant account. Different people share such a row."""
    fine = (name for name, own in columns.items() if own.max() >= _FEWEST_DISTINCT and not table.vector_shape(name))
    amounts = [numbers for name in fine if not np.isnan(numbers := table.numbers(name)).all()]
    return np.asarray(~np.nan_to_num(amounts).any(axis=0)) if amounts else np.zeros(len(table), dtype=bool)


def _numbered(table: Table, name: str) -> np.ndarray:
    """A number from 0 up for each distinct cell."""
    cells = table.columns[name]
    if isinstance(cells, pa.Array):
        return np.asarray(cells.dictionary_encode().indices)
    if shape := table.vector_shape(name):
        mixing = np.random.default_rng(0).random(math.prod(shape))
        # A dense product could round equal rows differently, by their places.
        is_sparse = scipy.sparse.issparse(cells)
        cells = cells @ mixing if is_sparse else np.einsum("ij,j->i", cells.reshape(len(table), -1), mixing)
    return np.asarray(pd.factorize(cells, use_na_sentinel=False)[0], dtype=np.int32)


def _hashes(columns: list[np.ndarray], rows: int) -> np.ndarray:
    return sum((_hashed(column, place) for place, column in enumerate(columns)), np.zeros(rows, dtype=np.uint64))


def _hashed(column: np.ndarray, place: int) -> np.ndarray:
    return np.asarray(pd.util.hash_array(column.astype(np.int64) + (place << 32)))


def _equal_by_chance(columns: list[np.ndarray]) -> float:
    """About how many pairs of these distinct rows would have been equal. That is told by those that nearly are.

    Pairs that differ in one column alone would agree in it about as often as any two rows do. A column that follows
    from the others has no such pairs, so the largest estimate counts.
    """
    whole, estimates = _hashes(columns, len(columns[0])), [0.0]
    for place, column in enumerate(columns):
        if (agreement := float(((np.bincount(column) / len(column)) ** 2).sum())) < 1:
            sizes = np.bincount(pd.factorize(whole - _hashed(column, place))[0])
            estimates.append((sizes @ (sizes - 1) / 2 - _STRAY_PAIRS) * agreement / (1 - agreement))
    return max(estimates)


def _inflation(rows: LabelledRows, patterns: np.ndarray, declared: Mapping[str, Column | None]) -> float:
    """How much more the labels of equal rows stray together, from a flexible model, than independent labels would.

    It is judged on the two commonest classes. What that model misses counts too, so it errs towards a wider band.
    """
    is_judged = np.isin(rows.codes, commonest := np.argsort(np.bincount(rows.codes))[-2:])
    rows, labels = rows.where(is_judged), rows.codes[is_judged] == commonest[-1]
    firsts, patterns = np.unique(patterns[is_judged], return_index=True, return_inverse=True)[1:]
    if len(firsts) > (1 - _NOTICEABLE_SHARE) * len(labels) or labels.all():
        return 1.0
    points = encoder_of(shuffled(rows).table, declared).coordinates(rows.table.take(firsts))
    if not 0 < points.shape[1] <= MOST_WEIGHTS:
        return 1.0
    points, sizes = np.column_stack([points, np.ones(len(points))]), np.bincount(patterns)
    hits = np.bincount(patterns, labels)
    both = np.r_[np.ones(len(points)), np.zeros(len(points))]
    weights = fit_logistic(
        np.vstack([points, points]), both, 1e-3 / len(both), points.shape[1], np.r_[hits, sizes - hits]
    )
    chances = expit(points @ weights[:, 0])
    variances = sizes * chances * (1 - chances)
    leverages = (scipy.linalg.orth(points * np.sqrt(variances)[:, None], rcond=1e-6) ** 2).sum(axis=1)
    if (1 - leverages).sum() < 1:  # the model fits every pattern exactly
        return 1.0
    apart = hits * (1 - chances) ** 2 + (sizes - hits) * chances**2
    return max(1.0, float(((hits - sizes * chances) ** 2).sum() / (apart @ (1 - leverages))))
