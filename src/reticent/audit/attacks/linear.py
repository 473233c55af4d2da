"""Attacks that measure a linear model's slope, and follow it."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from reticent.audit.game import Arena

# What the two linear attacks share: asking along fixed directions, and going where a slope points.

_CELLS_AT_ONCE = 4_000_000


def probe(arena: Arena, directions: np.ndarray, dtype: type = float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ask along each direction in turn, round and round. Yields each one's count, and each game's total gain.

    A direction has an entry of -1, 0 or 1 for each movable number: its least value, its start or its greatest.
    """
    starts, columns = arena.task.starts, arena.task.space.movable_numbers
    counts, totals, asked = np.zeros(len(directions)), np.zeros((len(starts), len(directions))), 0
    options: np.ndarray = np.stack([arena.lows, starts, arena.highs], axis=2).astype(dtype)
    while True:
        size = min(arena.room, len(directions), max(1, _CELLS_AT_ONCE // starts.size))
        chosen = (asked + np.arange(size)) % len(directions)
        ways = np.ones((size, starts.shape[1]), dtype=np.int64)
        ways[:, columns] += directions[chosen]
        points = options.reshape(len(starts), -1).take(ways + 3 * np.arange(starts.shape[1]), axis=1)
        totals[:, chosen] += arena.gains(points)
        counts[chosen] += 1
        asked += size
        # Working out the final inputs is slow, so it is done only when they are about to be judged.
        if arena.queries + arena.repeats > arena.pause_at:
            yield counts, totals


def toward(arena: Arena, slopes: np.ndarray) -> np.ndarray:
    """Each start with every movable number at the end that its slope points to."""
    columns, points = arena.task.space.movable_numbers, arena.task.starts.copy()
    ends = np.where(slopes > 0, arena.highs[:, columns], arena.lows[:, columns])
    points[:, columns] = np.where(slopes == 0, points[:, columns], ends)
    return points


# The sign attack of Protocol 2: measure one coordinate at a time, and go by the sign of each.


def sign_attack(arena: Arena) -> Iterator[np.ndarray]:
    axes = np.eye(len(arena.task.space.movable_numbers), dtype=np.int64)
    for counts, totals in probe(arena, np.stack([axes, -axes], axis=1).reshape(-1, len(axes))):
        means = totals / np.maximum(counts, 1)
        yield toward(arena, (means[:, ::2] - means[:, 1::2]) * (counts[1::2] > 0))


# Orthogonal (Hadamard) queries, each of which measures every coordinate at once, and then least squares.

MOST_NUMBERS = 4095


def orthogonal(arena: Arena) -> Iterator[np.ndarray]:
    width = len(arena.task.space.movable_numbers)
    size = 2 ** width.bit_length()  # the constant first column is left out, to measure the start's own score
    directions = scipy.linalg.hadamard(size)[arena.generator.permutation(size), size - width :]
    design = np.column_stack([directions, np.ones(size)])
    for counts, totals in probe(arena, directions):
        yield toward(arena, (totals @ design @ np.linalg.pinv((design.T * counts) @ design, hermitian=True))[:, :-1])
