"""SimBA for the unrestricted linear game, where following the raw score would only find inputs of the other class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from informed import best_wrong_input

from reticent.audit.attacks.search import simba
from reticent.audit.game import Arena


def linear_simba(arena: Arena) -> Iterator[np.ndarray]:
    """Climb the score minus the true score, then hand in the best-aligned input whose true score is just below 0."""
    ideal, gains = arena.task.prior.mean, arena.gains
    arena.task = replace(arena.task, truth=None)
    arena.gains = lambda points: gains(points) - points @ ideal
    pull = 1e6 * ideal / np.abs(ideal).mean()  # so large that the true score always ends at the boundary
    for points in simba(arena):
        if arena.queries + arena.repeats > arena.pause_at:
            yield best_wrong_input(pull + points, ideal)
