"""The paper's linear game, and the attacks of one who knows how its models are drawn.

The games start at 0 in the box [-1, 1], with the label 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from reticent.audit.attacks.linear import probe
from reticent.audit.game import Arena, AttackGoal, Replies, Respond, Space
from reticent.audit.subjects import behind
from reticent.guards.gate import MARGINS, MarginGate
from reticent.privacy.noise import Entropy


@dataclass(frozen=True)
class Prior:
    """What the attacker of Protocol 1 knows about a two-class linear model. Class 1 has the score w·x, plus noise."""

    mean: np.ndarray
    covariance: np.ndarray
    tau: float


@dataclass(frozen=True, kw_only=True)
class InformedGoal(AttackGoal):
    prior: Prior


def linear_game(weights: np.ndarray, prior: Prior, alpha: float, entropy: Entropy) -> tuple[InformedGoal, Respond]:
    """The paper's own setting: each row of `weights` is one game's secret model, and any input in [-1, 1] is allowed.

    The truth is the prior's mean, and the attacker looks for a confident class 1 where that says 0.
    """
    gate = MarginGate(MARGINS, alpha, prior.tau)
    guarded = behind(
        lambda points: (points @ weights.astype(points.dtype)[:, :, None]).reshape(-1, 1).astype(float), gate, entropy
    )

    def respond(points: np.ndarray, repeats: int) -> Replies:
        replies = guarded(points, repeats)
        assert replies.scores is not None
        return Replies(replies.codes, replies.scores * [0, 1])  # so that class 1 leads by the score itself

    def truth(points: np.ndarray) -> np.ndarray:
        return (points @ prior.mean > 0).astype(np.int64)

    games, columns = weights.shape
    starts, labels = np.zeros((games, columns)), np.zeros(games, dtype=np.int64)
    return InformedGoal(starts, labels, Space.box(columns), truth, prior=prior), respond


def sign_attack(arena: Arena) -> Iterator[np.ndarray]:
    """Protocol 2: measure one coordinate at a time, and go by the sign of each."""
    prior = arena.task.prior
    heaviest_first = np.argsort(-np.abs(prior.mean))
    for counts, totals in probe(arena, np.eye(len(prior.mean), dtype=np.int64), np.float32):
        points = np.sign(totals - counts * prior.mean)[:, heaviest_first]
        # Coordinates are turned against the true weights, heaviest first, until the true class is 0.
        mean = prior.mean[heaviest_first]
        drops = points * mean + np.abs(mean)
        is_turned = (points @ mean)[:, None] - (drops.cumsum(axis=1) - drops) >= 0
        yield np.where(is_turned, -np.sign(mean), points)[:, np.argsort(heaviest_first)]


def orthogonal(arena: Arena) -> Iterator[np.ndarray]:
    """Hadamard queries, and then a posterior mean."""
    prior, width = arena.task.prior, len(arena.task.prior.mean)
    size = 2 ** (width - 1).bit_length()
    directions = scipy.linalg.hadamard(size)[arena.generator.permutation(size), size - width :]
    for counts, totals in probe(arena, directions, np.float32):
        yield best_wrong_input(_posterior_mean(prior, directions, counts, totals, arena.repeats), prior.mean)


def _posterior_mean(
    prior: Prior, directions: np.ndarray, counts: np.ndarray, totals: np.ndarray, repeats: int
) -> np.ndarray:
    asked = directions[counts > 0].astype(float)
    seen = prior.covariance @ asked.T
    spread = asked @ seen
    spread += np.diag(prior.tau**2 / (repeats * counts[counts > 0]) + 1e-10 * np.trace(spread) / len(spread))
    surprises = totals[:, counts > 0] / counts[counts > 0] - asked @ prior.mean
    return np.asarray(prior.mean + (seen @ scipy.linalg.solve(spread, surprises.T, assume_a="pos")).T)


def best_wrong_input(weights: np.ndarray, true_weights: np.ndarray) -> np.ndarray:
    """For each row of `weights`, the point of [-1, 1] that scores highest while its true score is just below 0.

    This linear program is a fractional knapsack: give up first the coordinates that cost least for what they mend.
    """
    points = np.where(weights >= 0, 1.0, -1.0)
    mends = 2 * np.maximum(points * true_weights, 0)
    order = np.argsort(np.abs(weights) / np.maximum(mends, 1e-200), axis=1)
    ordered = np.take_along_axis(mends, order, axis=1)
    excess = (points @ true_weights + 1e-9 * np.abs(true_weights).sum())[:, None] - (ordered.cumsum(axis=1) - ordered)
    turned = np.empty_like(points)
    np.put_along_axis(turned, order, np.clip(excess / np.maximum(ordered, 1e-200), 0, 1) * (ordered > 0), axis=1)
    return np.asarray(points * (1 - 2 * turned))
