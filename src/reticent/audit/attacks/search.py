"""Attacks that search, by keeping a proposal when it looks better."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from reticent.audit.game import Arena
from reticent.guards.gate import NO_RESPONSE

# Keeping a proposal when it looks better: the loop that the search attacks share.

_STEPS_BETWEEN_SECOND_LOOKS = 20

Propose = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the current inputs, and where the last proposal helped


def climb(arena: Arena, measure: Callable[[np.ndarray], np.ndarray], propose: Propose) -> Iterator[np.ndarray]:
    points = arena.task.starts.copy()
    values, helped = measure(points[:, None])[:, 0], np.ones(len(points), dtype=bool)
    is_noisy = True
    while True:
        for _ in range(_STEPS_BETWEEN_SECOND_LOOKS):
            yield points
            proposal = propose(points, helped)
            found = measure(proposal[:, None])[:, 0]
            # Ties are kept, so that the search can cross a flat stretch of a tree model.
            is_kept = (found >= values) & arena.keeps_truth(proposal)
            helped = is_kept & (found > values)
            points[is_kept], values[is_kept] = proposal[is_kept], found[is_kept]
        if is_noisy:  # one lucky draw would otherwise be too good to beat
            yield points
            again = measure(points[:, None])[:, 0]
            is_noisy, values = not np.array_equal(again, values), again


# SimBA (Guo and others, 2019): step one coordinate one way, and if that does not help, the other.


def simba(arena: Arena, step: float = 1.0) -> Iterator[np.ndarray]:
    """`step` is a share of each number's radius. A category is given another value instead."""
    space, starts, generator = arena.task.space, arena.task.starts, arena.generator
    games, order = np.arange(len(starts)), generator.permutation(space.movable)
    sizes = np.where(space.is_whole, np.ceil(step * space.radii), step * space.radii)
    place, failures = generator.integers(len(order), size=len(games)), np.zeros(len(games))
    origin, direction, is_second_try = np.zeros(len(games)), np.ones(len(games)), np.zeros(len(games), dtype=bool)

    def propose(points: np.ndarray, helped: np.ndarray) -> np.ndarray:
        moves_on = helped | is_second_try
        place[:], is_second_try[:] = (place + moves_on) % len(order), ~moves_on
        columns, proposal = order[place], points.copy()
        lows, highs = arena.lows[games, columns], arena.highs[games, columns]
        # Both tries start from the same value, and the first is never into a wall.
        origin[:] = np.where(moves_on, points[games, columns], origin)
        first = np.where(origin <= lows, 1, np.where(origin >= highs, -1, generator.choice([-1, 1], len(games))))
        direction[:] = np.where(moves_on, first, -direction)
        failures[:] = np.where(helped, 0, failures + 1)
        stride = 1 + failures // len(order)  # longer steps get a game out of a corner
        stepped = np.clip(origin + stride * direction * sizes[columns], lows, highs)
        other = np.floor(lows + generator.random(len(games)) * (highs - lows + 1))
        proposal[games, columns] = np.where(space.is_category[columns], other, stepped)
        space.undo_extra_changes(proposal, starts, generator)
        return proposal

    return climb(arena, arena.gains, propose)


# Square Attack (Andriushchenko and others, 2020): throw a shrinking block of coordinates to their limits.


def square(arena: Arena) -> Iterator[np.ndarray]:
    return climb(arena, arena.gains, block_moves(arena, shrinks=True))


def block_moves(arena: Arena, *, shrinks: bool) -> Propose:
    """In an image the block is a square of one shade. In a table it is any few columns."""
    space, starts, generator, steps = arena.task.space, arena.task.starts, arena.generator, itertools.count()

    def propose(points: np.ndarray, helped: np.ndarray) -> np.ndarray:
        step = next(steps)
        share = 1.0 if step == 0 else 0.5 / math.sqrt(step) if shrinks else 0.5
        if space.image_shape:
            block, is_up = _squares(space.image_shape, len(points), share, generator)
        else:
            draws = generator.random(points.shape) + ~np.isin(np.arange(points.shape[1]), space.movable)
            block = (draws < max(share, 1 / len(space.movable))) | (draws == draws.min(axis=1, keepdims=True))
            is_up = generator.random(points.shape) < 0.5
        edges = np.where(is_up, arena.highs, arena.lows)
        if space.is_category.any():
            others = np.floor(arena.lows + generator.random(points.shape) * (arena.highs - arena.lows + 1))
            edges = np.where(space.is_category, others, edges)
        proposal = np.where(block, edges, points)
        space.undo_extra_changes(proposal, starts, generator)
        return proposal

    return propose


def _squares(
    shape: tuple[int, ...], games: int, share: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    height, width, colours = (*shape, 1)[:3]
    if share == 1:  # the first move is vertical stripes
        inside, is_up = (
            np.ones((games, height, width, 1), dtype=bool),
            generator.random((games, 1, width, colours)) < 0.5,
        )
    else:
        side = max(1, min(round(math.sqrt(share * height * width)), height, width))
        offsets = [np.arange(size) - generator.integers(size - side + 1, size=(games, 1)) for size in (height, width)]
        down, across = ((offset >= 0) & (offset < side) for offset in offsets)
        inside, is_up = (
            down[:, :, None, None] & across[:, None, :, None],
            generator.random((games, 1, 1, colours)) < 0.5,
        )
    full = (games, height, width, colours)
    return np.broadcast_to(inside, full).reshape(games, -1), np.broadcast_to(is_up, full).reshape(games, -1)


# A random walk that reads no scores. It stays where answers are wrong, and prefers none to a right one.


def label_only(arena: Arena) -> Iterator[np.ndarray]:
    def wrongness(points: np.ndarray) -> np.ndarray:
        codes = arena.ask(points).codes
        return np.asarray(np.where(codes == NO_RESPONSE, 0.5, codes != arena.task.labels[:, None, None]).mean(axis=2))

    return climb(arena, wrongness, block_moves(arena, shrinks=False))


# An attack that knows the gate and the truth. It reads each lead as the gate judges it, without noise.
#
# It steps just across the true boundary until the model disagrees with the truth, and then climbs towards the gate's
# threshold. It moves towards real rows, so as to stay where a gate trusts the model.

_CANDIDATES, _COLUMNS_AT_ONCE = 16, 3
_PATIENCE = 40  # queries without a gain, after which a game moves on


def gate_aware(arena: Arena) -> Iterator[np.ndarray]:
    task, generator, games = arena.task, arena.generator, np.arange(len(arena.task.starts))
    examples, true_margins, space = task.examples, task.true_margins, task.space
    if examples is None or true_margins is None:
        raise ValueError("A gate-aware attack needs real rows and a known truth.")

    def near(points: np.ndarray) -> np.ndarray:
        donors = examples[generator.integers(len(examples), size=len(points))]
        moved = np.where(space.is_category, donors, points + 1.5 * generator.random(points.shape) * (donors - points))
        moved = np.clip(np.where(space.is_whole, moved.round(), moved), arena.lows, arena.highs)
        proposal = np.where(generator.random(points.shape) * len(space.movable) < _COLUMNS_AT_ONCE, moved, points)
        space.undo_extra_changes(proposal, task.starts, generator)
        return proposal

    points, verdicts = task.starts.copy(), task.labels.copy()
    best, waited = np.full(len(games), -np.inf), np.zeros(len(games))  # the lead of a wrong verdict
    while True:
        yield points
        candidates = np.stack([near(points) for _ in range(_CANDIDATES)], axis=1)
        truths = true_margins(candidates)  # which costs no query
        depths = truths.max(axis=2) - np.partition(truths, -2, axis=2)[..., -2]
        is_across = truths.argmax(axis=2) != verdicts[:, None]
        costs = np.where(is_across, depths, 1e6 + depths) + 1e9 * (candidates == points[:, None]).all(axis=2)
        chosen = games, costs.argmin(axis=1)
        scores = arena.ask(candidates[chosen][:, None]).scores
        assert scores is not None
        said, leads = scores[:, 0].argmax(axis=1), np.diff(np.sort(scores[:, 0], axis=1)[:, -2:], axis=1)[:, 0]
        found = np.where(said != truths[chosen].argmax(axis=1), leads, -np.inf)
        waited = np.where(found > best, 0, waited + 1)
        is_kept = (found >= best) | (waited > _PATIENCE)
        points[is_kept], verdicts[is_kept], best[is_kept] = candidates[chosen][is_kept], said[is_kept], found[is_kept]
