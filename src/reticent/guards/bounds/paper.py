"""The quantities of "Towards Certified Defense for Unrestricted Adversarial Attacks", for comparison only.

None of these is a guarantee: each docstring says where the printed result fails. `alpha` and `hit_rate` are always
the deployed threshold and the attacker's goal, which the paper's Theorem 1 and Corollary 2 call 2α and 2δ. `error` is
the α of its Condition 1.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from reticent.errors import InputError
from reticent.guards.bounds.game import (
    Floats,
    Game,
    require_non_negative,
    require_positive,
    require_probability,
    require_whole,
)


def defensibility(covariance_norm: float, columns: int, error: float) -> float:
    """Proposition 1's t: a fixed input in the box is off by `error` with probability at most exp(-t).

    `covariance_norm` is the spectral norm of the weights' covariance, Σ/n. True for Gaussian weights, and so only
    asymptotic for logistic regression. The kernel version is void in infinite dimension, where the norm is infinite.
    """
    _require_shape(covariance_norm, columns)
    require_positive("error", error)
    return error**2 / (2 * columns * covariance_norm)


def mean_defensibility(rows: int, covariance_norm: float, columns: int, error: float) -> float:
    """Proposition 2's t for the mean of `rows` points whose own covariance has norm `covariance_norm`.

    False as printed: see `mean_tail_bound`.
    """
    _require_mean(rows, covariance_norm, columns, error)
    return rows * error**2 / (2 * columns * (covariance_norm + error / 3))


def mean_tail_bound(rows: int, covariance_norm: float, columns: int, error: float) -> float:
    """What replaces Proposition 2's exp(-t), for points in the box: both tails, and centred terms that reach 2d."""
    _require_mean(rows, covariance_norm, columns, error)
    return min(1.0, 2 * math.exp(-rows * error**2 / (2 * columns * (covariance_norm + 2 * error / 3))))


def query_privacy(covariance_norm: float, columns: int, tau: float) -> float:
    """The s of Propositions 1 and 3: the nats that a query in the box reveals about the weights.

    True of a first query. Unless the weights are Gaussian, a later one that uses earlier answers can reveal more.
    """
    _require_shape(covariance_norm, columns)
    require_positive("tau", tau)
    return columns * covariance_norm / (2 * tau**2)


def paper_tau(alpha: float, hit_rate: float = 0.1) -> float:
    """The most noise that Theorem 1's proof allows. The paper's experiments use about twice as much."""
    require_positive("alpha", alpha)
    require_probability("hit_rate", hit_rate)
    return alpha / math.sqrt(8 * math.log(4 / hit_rate))


def theorem_1_queries(t: float, s: float, gamma: float = 0.05, hit_rate: float = 0.1) -> float:
    """Theorem 1's number of queries, with `t` taken at half the threshold. Negative where it certifies nothing.

    It holds for linear scores with Gaussian weights. In general it is false, because s does not add up over queries.
    """
    require_non_negative("t", t)
    require_positive("s", s)
    require_probability("gamma", gamma)
    require_probability("hit_rate", hit_rate)
    return (gamma * (t + math.log(hit_rate / 2)) - math.log(2)) / s


def paper_queries(covariance_norm: float, columns: int, game: Game) -> int | None:
    """Theorem 1 with Proposition 1, on the box. None where it certifies nothing, and for more than two classes.

    The theorem allows no more noise than `paper_tau`, so a noisier game gets the figure for that much.
    """
    t = defensibility(covariance_norm, columns, game.alpha / 2)
    s = query_privacy(covariance_norm, columns, min(game.tau, paper_tau(game.alpha, game.hit_rate)))
    queries = theorem_1_queries(t, s, game.gamma, game.hit_rate)
    return math.floor(queries) if queries >= 0 and game.class_count == 2 else None


def corollary_2_queries(rows: int, columns: int, alpha: float, gamma: float = 0.05, hit_rate: float = 0.1) -> float:
    """The leading term of Corollary 2, for weights with covariance I/`rows`.

    An overstatement: its τ² is four times what Theorem 1 allows, and the omitted "o(n)" is negative and of order n.
    """
    require_whole("rows", rows)
    require_whole("columns", columns)
    require_positive("alpha", alpha)
    require_probability("gamma", gamma)
    require_probability("hit_rate", hit_rate)
    return (alpha / 2) ** 4 * (rows / columns) ** 2 * gamma / (2 * math.log(4 / hit_rate))


def theorem_2_queries(rows: int, columns: int, alpha: float, noisy: bool = True) -> float:
    """The queries with which Theorem 2 says that the sign attack wins, with noise or without.

    The noisy figure counts queries for each coordinate, so the total is `columns` times more. The attack also needs
    a confident mistake to exist, and none does once `rows` is far above (`columns`/`alpha`)².
    """
    require_whole("rows", rows)
    require_whole("columns", columns)
    require_positive("alpha", alpha)
    return 20 * alpha**4 * (rows / columns) ** 2 if noisy else 2 * alpha * math.sqrt(rows)


def no_response_rate(scores: ArrayLike, alpha: float) -> float:
    """NR: the share of rows left unanswered. `scores` has one signed score a row, or one column for each class."""
    require_non_negative("alpha", alpha)
    return float(np.mean(_confidence(_scores("scores", scores)) <= alpha))


def margin_error_rate(scores: ArrayLike, true_scores: ArrayLike, alpha: float) -> float:
    """ME: the share of all rows whose answer contradicts `true_scores`. A tie in those contradicts nothing."""
    require_non_negative("alpha", alpha)
    given, true = _scores("scores", scores), _scores("true_scores", true_scores)
    if given.shape != true.shape:
        raise InputError(f"scores and true_scores must have one shape, not {given.shape} and {true.shape}.")
    if given.ndim == 1:
        wrong = np.sign(given) * np.sign(true) < 0
    else:
        wrong = true[np.arange(len(true)), given.argmax(axis=1)] < true.max(axis=1)
    return float(np.mean(wrong & (_confidence(given) > alpha)))


def _confidence(scores: Floats) -> Floats:
    return np.abs(scores) if scores.ndim == 1 else np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)


def _scores(name: str, scores: ArrayLike) -> Floats:
    values = np.asarray(scores, dtype=float)
    if values.ndim not in (1, 2) or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite numbers, one for each row or one for each row and class.")
    return values[:, 0] if values.shape[1:] == (1,) else values


def _require_shape(covariance_norm: float, columns: int) -> None:
    require_positive("covariance_norm", covariance_norm)
    require_whole("columns", columns)


def _require_mean(rows: int, covariance_norm: float, columns: int, error: float) -> None:
    require_whole("rows", rows)
    _require_shape(covariance_norm, columns)
    require_positive("error", error)
