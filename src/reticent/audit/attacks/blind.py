"""Attacks that learn nothing from the answers."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from reticent.audit.attacks.search import square
from reticent.audit.game import Arena

# Inputs drawn evenly from all that are allowed. Nothing is learnt from the answers.


def uniform(arena: Arena) -> Iterator[np.ndarray]:
    while True:
        points = arena.task.space.uniform(arena.task.starts, arena.generator)
        arena.ask(points[:, None])
        yield points


# Zero-query transfer: attack a model of one's own, and hand in what fooled it.

_STEPS = 200


def transfer(arena: Arena) -> Iterator[np.ndarray]:
    if arena.task.surrogate is None:
        raise ValueError("A transfer attack needs a surrogate model.")
    rehearsal = Arena(arena.task, arena.task.surrogate, _STEPS + 1, arena.generator)
    yield deque(islice(square(rehearsal), _STEPS), maxlen=1)[0]
