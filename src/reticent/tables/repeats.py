"""Finding rows that are in two places, and telling them from rows that are equal by chance."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reticent.tables.cells.values import looks_missing, parse_numbers, parse_truths
from reticent.tables.table import Table, is_sparse_matrix

CHANCE = 1e-6  # the most that a sound table is refused with
_VECTORS_AT_ONCE = 4096
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?Z?$"  # which some programs add to a date


def row_hashes(table: Table, names: Iterable[str]) -> np.ndarray:
    """Equal rows get equal hashes, whether they came as text or as numbers."""
    hashes = np.zeros(len(table), dtype=np.uint64)
    for name in names:
        hashes = pd.util.hash_array(hashes) + cell_hashes(table, name)
    return hashes


def cell_hashes(table: Table, name: str) -> np.ndarray:
    cells = table.columns[name]
    if table.vector_shape(name):
        return _number_hashes(_projected(cells))
    if not isinstance(cells, pa.Array):
        return _number_hashes(table.numbers(name))
    encoded = cells.dictionary_encode()
    numbers = parse_numbers(text := encoded.dictionary)
    numbers = np.where(np.isnan(numbers), parse_truths(text), numbers)
    text = pc.replace_substring_regex(text, _MIDNIGHT, "")
    hashes = _number_hashes(numbers)
    is_word = np.isnan(numbers) & ~looks_missing(text)
    words = pc.utf8_lower(text.filter(is_word)).to_numpy(zero_copy_only=False)
    hashes[is_word] = pd.util.hash_array(words, categorize=False)
    return hashes[np.asarray(encoded.indices)]


def are_shared_beyond_chance(hashes: np.ndarray, groups: np.ndarray) -> bool:
    """Whether more different rows are in several groups than would be if the rows had been dealt at random.

    A row with c copies then lies wholly in one group with a chance of Σ share^c. Chernoff's bound gives the tail.
    """
    values, _ = pd.factorize(hashes)
    copies, sizes = np.bincount(values), np.bincount(groups)
    some_group = np.zeros(len(copies), dtype=groups.dtype)
    some_group[values] = groups
    shared = len(np.unique(values[groups != some_group[values]]))
    if not shared:
        return False
    counts, rows_with_count = np.unique(copies, return_counts=True)
    chances = 1 - ((sizes / sizes.sum())[:, None] ** counts).sum(axis=0).clip(max=1)
    tilts = np.geomspace(1e-3, 50, 200)
    bounds = np.log1p(np.outer(np.expm1(tilts), chances)) @ rows_with_count - tilts * shared
    return bool(bounds.min() < np.log(CHANCE))


def _number_hashes(numbers: np.ndarray) -> np.ndarray:
    """Fractions are rounded, since programs write them to different lengths. Whole numbers may be long ids."""
    rounded = np.where(numbers == np.floor(numbers), numbers, numbers.astype(np.float32))
    return np.asarray(pd.util.hash_array(np.where(np.isnan(rounded), np.inf, rounded + 0.0)))


def _projected(vectors: np.ndarray) -> np.ndarray:
    """One number for each vector, which differs wherever they do."""
    direction = np.random.default_rng(0).normal(size=int(np.prod(vectors.shape[1:])))
    if is_sparse_matrix(vectors):
        return np.nan_to_num(vectors @ direction).clip(-1e30, 1e30)
    blocks = np.split(vectors.reshape(len(vectors), len(direction)), range(0, len(vectors), _VECTORS_AT_ONCE)[1:])
    return np.concatenate([np.nan_to_num(block).clip(-1e20, 1e20) @ direction for block in blocks])
