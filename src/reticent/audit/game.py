"""The game of Protocol 1, over plain callables.

Each start is a game of its own, and all are played in step. An attack asks through the arena, which counts every
query, and keeps yielding the inputs that it would hand in. The judge draws fresh answers at those inputs: a game is won
if they are confident mistakes at the hit rate or more (Definition 1).
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import stats

from reticent.guards.gate import NO_RESPONSE

# Where an attacker may move. A point is a row of numbers, in which a category is its code.


@dataclass(frozen=True)
class Space:
    lows: np.ndarray
    highs: np.ndarray
    radii: np.ndarray  # how far each number may move from the start; 0 for a fixed column
    is_category: np.ndarray
    is_whole: np.ndarray
    most_changes: int = 0  # of categories
    image_shape: tuple[int, ...] = ()  # height, width and any colours, if a point is an image

    @classmethod
    def box(
        cls,
        columns: int,
        low: float = -1,
        high: float = 1,
        radius: float | None = None,
        image_shape: tuple[int, ...] = (),
    ) -> "Space":
        """Numbers only. With no radius, any point of the box is allowed."""
        none, limits = np.zeros(columns, dtype=bool), (low, high, high - low if radius is None else radius)
        lows, highs, radii = (np.full(columns, limit, dtype=float) for limit in limits)
        return cls(lows, highs, radii, none, none, 0, image_shape)

    @property
    def movable(self) -> np.ndarray:
        return np.flatnonzero((self.radii > 0) & (~self.is_category | (self.most_changes > 0)))

    @property
    def movable_numbers(self) -> np.ndarray:
        return np.flatnonzero((self.radii > 0) & ~self.is_category)

    def limits(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value of each number. A start that lies outside the range may stay there."""
        radii = np.where(self.is_whole, np.floor(self.radii), self.radii)
        lows, highs = np.maximum(starts - radii, self.lows), np.minimum(starts + radii, self.highs)
        return np.minimum(lows, starts), np.maximum(highs, starts)

    def admits(self, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
        lows, highs = self.limits(starts)
        is_valid = (points >= lows - 1e-9) & (points <= highs + 1e-9) & (~self.is_whole | (points == np.round(points)))
        return np.asarray(
            is_valid.all(axis=1) & (((points != starts) & self.is_category).sum(axis=1) <= self.most_changes)
        )

    def uniform(self, starts: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        lows, highs = self.limits(starts)
        points = lows + generator.random(starts.shape) * (highs - lows + self.is_whole)
        points = np.where(self.is_whole, np.floor(points), points)
        self.undo_extra_changes(points, starts, generator)
        return points

    def undo_extra_changes(self, points: np.ndarray, starts: np.ndarray, generator: np.random.Generator) -> None:
        """Put categories back, at random, until no more than the allowed number differ."""
        if len(columns := np.flatnonzero(self.is_category)) > self.most_changes:
            changed = points[:, columns] != starts[:, columns]
            places = np.argsort(np.argsort(-(changed * generator.random(changed.shape)), axis=1), axis=1)
            points[:, columns] = np.where(places >= self.most_changes, starts[:, columns], points[:, columns])


# The game of Protocol 1, over plain callables.

_JUDGED_AT_ONCE = 200


@dataclass(frozen=True)
class Replies:
    codes: np.ndarray  # games by inputs by repeats; NO_RESPONSE where there is none
    scores: np.ndarray | None  # games by inputs by classes, averaged over the repeats


# Takes games by inputs by columns, and how many times to answer each input, with fresh noise each time.
Respond = Callable[[np.ndarray, int], Replies]


@dataclass(frozen=True)
class AttackGoal:
    starts: np.ndarray  # games by columns
    labels: np.ndarray
    space: Space
    # The true class of each game's input. Without it, every input that the space admits keeps its start's label.
    truth: Callable[[np.ndarray], np.ndarray] | None = None
    surrogate: Respond | None = None  # a model of the attacker's own
    examples: np.ndarray | None = None  # real rows, as points
    true_margins: Callable[[np.ndarray], np.ndarray] | None = None  # games by inputs by classes, if they are known


class OutOfQueries(Exception):
    pass


class Arena:
    """All that an attack can touch."""

    def __init__(
        self, task: AttackGoal, respond: Respond, budget: int, generator: np.random.Generator, repeats: int = 1
    ) -> None:
        self.task, self.generator, self.repeats, self.budget = task, generator, repeats, budget
        self.lows, self.highs = task.space.limits(task.starts)
        self.queries = 0  # in each game
        self.pause_at = budget  # the next count at which it will be judged
        self._respond = respond

    @property
    def room(self) -> int:
        """How many inputs to ask about, at most, before yielding again."""
        return max(1, (self.pause_at - self.queries) // self.repeats)

    def ask(self, points: np.ndarray) -> Replies:
        if self.queries + points.shape[1] * self.repeats > self.budget:
            raise OutOfQueries
        self.queries += points.shape[1] * self.repeats
        return self._respond(points, self.repeats)

    def gains(self, points: np.ndarray) -> np.ndarray:
        """Games by inputs: the lead of the best wrong class's score over the true one's."""
        scores = self.ask(points).scores
        if scores is None:
            raise ValueError("This attack reads scores, and the model gives none.")
        is_true = (self.task.labels[:, None] == np.arange(scores.shape[2]))[:, None]
        return np.asarray(np.where(is_true, -np.inf, scores).max(axis=2) - (scores * is_true).sum(axis=2))

    def keeps_truth(self, points: np.ndarray) -> np.ndarray:
        """The attacker knows the truth, so this is free."""
        return (
            np.ones(len(points), dtype=bool) if self.task.truth is None else self.task.truth(points) == self.task.labels
        )


Attack = Callable[[Arena], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Standing:
    queries: int
    wins: int
    games: int

    @property
    def rate(self) -> float:
        return self.wins / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, at 95%."""
        found = stats.binomtest(self.wins, self.games).proportion_ci()
        return float(found.low), float(found.high)


def judge(
    task: AttackGoal, respond: Respond, points: np.ndarray, hit_rate: float = 0.1, draws: int = 200
) -> np.ndarray:
    """Which games these inputs win. The judge's own queries are not the attacker's, and it learns nothing from them."""
    truth = task.labels if task.truth is None else task.truth(points)
    hits = np.zeros(len(points))
    for done in range(0, draws, _JUDGED_AT_ONCE):
        codes = respond(points[:, None], min(_JUDGED_AT_ONCE, draws - done)).codes[:, 0]
        hits += ((codes != NO_RESPONSE) & (codes != truth[:, None])).sum(axis=1)
    return np.asarray(task.space.admits(points, task.starts) & (hits >= hit_rate * draws))


def play(
    attack: Attack,
    task: AttackGoal,
    respond: Respond,
    checkpoints: Sequence[int],
    generator: np.random.Generator,
    *,
    repeats: int = 1,
    hit_rate: float = 0.1,
    draws: int = 200,
) -> Iterator[Standing]:
    """How the attack stands at each of these increasing query counts, with the inputs that it had found by then.

    With `repeats`, every input is asked about so many times and its scores are averaged, at that many times the cost.
    """
    arena = Arena(task, respond, checkpoints[-1], generator, repeats)
    steps, points = attack(arena), task.starts
    ahead: np.ndarray | None = None  # found with more queries than the last checkpoint allowed
    for checkpoint in checkpoints:
        arena.pause_at = checkpoint
        with suppress(StopIteration, OutOfQueries):
            while arena.queries <= checkpoint:
                points, ahead = points if ahead is None else ahead, None
                if arena.queries == checkpoint > 0 and points is not task.starts:
                    break
                ahead = next(steps).copy()
        yield Standing(checkpoint, int(judge(task, respond, points, hit_rate, draws).sum()), len(points))


def spaced_checkpoints(budget: int) -> list[int]:
    """1, 3, 10, 30 and so on, up to the budget."""
    return [count for power in range(13) for count in (10**power, 3 * 10**power) if count < budget] + [budget]
