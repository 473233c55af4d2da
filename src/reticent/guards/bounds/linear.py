"""Certificates for linear scores with Gaussian weight error: Theorems A and B, Lemma P, and many classes."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from reticent.errors import InputError
from reticent.guards.bounds.game import (
    Budgets,
    Floats,
    Game,
    Risks,
    adaptive_risks,
    best_budgets,
    require_non_negative,
    require_positive,
    require_whole,
    uniform_risks,
)

# Theorems A and B: tail bounds for linear scores whose weights have Gaussian error.

_LARGEST_TILT = 1 - 1e-9


def tail_bound(h: ArrayLike, queries: float, a: float, tau: float, sigma: float = 0.0) -> float:
    """Theorem A: a bound on P(|<r,x> + N(0, sigma²)| >= a) at an input chosen after `queries` adaptive queries.

    `h` holds the eigenvalues of the covariance of r, in coordinates where the domain lies in the unit ball.
    With `queries` infinite and `sigma` 0 the bound covers all inputs at once.
    """
    require_non_negative("queries", queries, or_infinite=True)
    require_non_negative("a", a)
    require_positive("tau", tau)
    require_non_negative("sigma", sigma)
    return float(tail_bounds(_checked_spectrum(h), queries, np.array([float(a)]), tau, sigma)[0]) if a > 0 else 1.0


def water_level(h: Floats, precision: float) -> float:
    """θ, which solves sum(max(0, 1/θ - 1/h)) = precision. `h` is positive and descending."""
    return float(1 / np.min((precision + np.cumsum(1 / h)) / np.arange(1, len(h) + 1)))


def tail_bounds(h: Floats, queries: float, a: Floats, tau: float, sigma: float = 0.0) -> Floats:
    """`tail_bound` at each of the positive errors `a`, unchecked. `h` is positive and descending."""
    largest = h[0]
    a, noise = a / math.sqrt(largest), sigma**2 / largest
    if not queries:
        return np.exp(-(a**2) / (2 * (1 + noise)))
    level = water_level(h, queries / tau**2) / largest * (1 - 1e-12)  # rounding down grants the attacker more
    probed = h[h > level * largest] / largest  # the other directions cancel in the product
    tilt = _best_tilt(probed, level, a, noise)
    growth = len(probed) * np.log1p(-tilt * level) - np.log1p(-np.outer(tilt, probed)).sum(axis=1)
    return np.exp(np.minimum(0.0, (growth - a**2 * tilt / (1 + tilt * noise)) / 2))


def white_box_bound(mean: float, variance: float, a: float) -> float:
    """Theorem B: a bound on the chance that any input at all has an error of `a` or more.

    `mean` bounds the expected largest error, which on the box is sqrt(2/π) sum(sqrt(C_ii)). `variance` bounds the
    variance of the error at each fixed input.
    """
    require_non_negative("mean", mean)
    require_positive("variance", variance)
    require_non_negative("a", a)
    return float(white_box_bounds(mean, variance, np.array([float(a)]))[0])


def white_box_bounds(mean: float, variance: float, a: Floats) -> Floats:
    return np.where(a >= mean, special.ndtr((mean - a) / math.sqrt(variance)), 1.0)


def _best_tilt(h: Floats, level: float, a: Floats, noise: float) -> Floats:
    """The exponent l of Theorem A for each error, where max(h) is 1. Every l in [0, 1) gives a valid bound.

    The best l solves slope^(-1/2) = (1 + l noise)/a, with slope the derivative of the log product. The left side is
    concave and falling, so Newton's method descends to it from above.
    """
    tilt = np.full_like(a, _LARGEST_TILT)
    excess = h - level
    for _ in range(30):
        poles, shared = 1 / (1 - np.outer(tilt, h)), 1 / (1 - tilt * level)
        slope = shared * (poles @ excess)
        curvature = shared * ((poles * poles) @ (excess * h) + level * slope)
        step = (slope**-0.5 - (1 + tilt * noise) / a) / (curvature / (2 * slope**1.5) + noise / a)
        previous, tilt = tilt, np.clip(tilt + step, 0.0, _LARGEST_TILT)
        if np.all(np.abs(tilt - previous) <= 1e-3 * (1 - tilt)):
            break
    return tilt


def _checked_spectrum(h: ArrayLike) -> Floats:
    values = np.asarray(h, dtype=float)
    if values.ndim != 1 or not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("h must be a list of finite eigenvalues, none negative and at least one positive.")
    return np.sort(values[values > 0])[::-1]


# Certificates for linear scores with Gaussian weight error: Theorems A and B, Lemma P, and many classes.

_ROUNDING = 1e-12  # of the largest eigenvalue: added to each, to cover the eigensolver's error
_WORST_CONDITION = 1e8  # beyond it Lemma P is left out; within it, solving loses far less than _SOLVING
_SOLVING = 1e-5


@dataclass(frozen=True, eq=False)
class Variant:
    """One covariance, seen through one ellipsoid around the domain."""

    spectrum: Floats
    """Theorem A's h, positive and descending."""
    mean: float
    """Theorem B's M. With more than two classes, the largest over pairs of classes."""
    signal: float = math.inf
    """Lemma P's k, or infinity where the lemma is not used."""


@dataclass(frozen=True, eq=False)
class Spread:
    """What the bounds need to know about the covariance of the fitted weights. It is as secret as they are.

    For two classes the covariance is of one weight vector, and `weights` bring in Lemma P. They must be the ideal
    ones, unless `fitted_risk` is given: the chance, which counts against gamma, that fitted weights point further from
    the ideal ones than is allowed for. Leave them out if the covariance is only an upper bound. For more classes it is
    of the weight vectors stacked class after class, and `weights` are ignored.
    """

    variants: tuple[Variant, ...]
    class_count: int = 2

    @classmethod
    def on_box(
        cls, covariance: ArrayLike, weights: ArrayLike | None = None, class_count: int = 2, *, fitted_risk: float = 0
    ) -> "Spread":
        """For inputs in [-1, 1]^d."""
        variants = []
        for matrix, signal in _covariances(covariance, weights, class_count, fitted_risk):
            mean = math.sqrt(2 / math.pi) * float(np.sqrt(_gap_variances(matrix, class_count)).sum(axis=1).max())
            for shares in _ellipsoids(matrix, _score_count(class_count)):
                variants.append(Variant(_spectrum(matrix / np.sqrt(np.outer(shares, shares))), mean, signal))
        return cls(_strongest_first(variants), class_count)

    @classmethod
    def on_ball(
        cls,
        covariance: ArrayLike,
        radius: float = 1.0,
        weights: ArrayLike | None = None,
        class_count: int = 2,
        *,
        fitted_risk: float = 0,
    ) -> "Spread":
        """For inputs of Euclidean norm at most `radius`."""
        require_positive("radius", radius)
        variants = []
        for matrix, signal in _covariances(covariance, weights, class_count, fitted_risk):
            mean = radius * math.sqrt(_gap_variances(matrix, class_count).sum(axis=1).max())
            variants.append(Variant(_spectrum(radius**2 * matrix), mean, signal))
        return cls(_strongest_first(variants), class_count)

    def scaled(self, factor: float) -> "Spread":
        """The spread of `factor` times the covariance, as from 1/`factor` times the rows."""
        require_positive("factor", factor)
        root = math.sqrt(factor)
        variants = (Variant(v.spectrum * factor, v.mean * root, v.signal / factor) for v in self.variants)
        return replace(self, variants=tuple(variants))


def linear_budgets(spread: Spread, game: Game) -> Budgets:
    """The best that Theorems A and B certify."""
    return best_budgets(white_box_risks(spread, game) + query_risks(spread, game), game.gamma)


def mixed_risk(spread: Spread, game: Game, queries: float) -> float:
    """The bound on the attacker's chance in the mixed game after `queries` queries, which may be infinite."""
    require_non_negative("queries", queries, or_infinite=True)
    return min(1.0, *(risks.mixed(queries) for risks in white_box_risks(spread, game) + query_risks(spread, game)))


def query_risks(spread: Spread, game: Game) -> list[Risks]:
    """Theorem A, for each variant."""
    _require_same_classes(spread, game)
    return [risks for variant in spread.variants for risks in _query_risks(variant, game)]


def white_box_risks(spread: Spread, game: Game) -> list[Risks]:
    """Theorem B and the limit of Theorem A, for each variant. They hold even if the weights are published."""
    _require_same_classes(spread, game)
    return [_white_box_risks(variant, game) for variant in spread.variants]


def _query_risks(variant: Variant, game: Game) -> tuple[Risks, Risks]:
    scores, stretch, exception = _score_count(game.class_count), game.gap_noise / game.tau, _reversal(variant)

    def tail(queries: float, error: Floats, sigma: float = 0.0) -> Floats:
        one_rival = tail_bounds(variant.spectrum, scores * queries, error / stretch, game.tau, sigma)
        return (game.class_count - 1) * one_rival

    def each_answer(queries: float) -> float:
        return exception + queries * float(tail(queries - 1, np.array([game.alpha]), game.tau)[0])

    return Risks(session=each_answer), adaptive_risks(tail, game, exception)


def _white_box_risks(variant: Variant, game: Game) -> Risks:
    stretch, pairs = game.gap_noise / game.tau, math.comb(game.class_count, 2)

    def tail(error: Floats) -> Floats:
        return np.minimum(
            pairs * white_box_bounds(variant.mean, stretch**2 * variant.spectrum[0], error),
            tail_bounds(variant.spectrum, math.inf, error / stretch, game.tau),
        )

    return uniform_risks(tail, game, _reversal(variant))


def _reversal(variant: Variant) -> float:
    """Lemma P's price: the chance that the error along the ideal weights turns them round."""
    return float(special.ndtr(-math.sqrt(variant.signal)))


def _score_count(class_count: int) -> int:
    return 1 if class_count == 2 else class_count


def _require_same_classes(spread: Spread, game: Game) -> None:
    if spread.class_count != game.class_count:
        raise InputError(
            f"The spread has {spread.class_count} classes and the game {game.class_count}. Make them agree."
        )


def _strongest_first(variants: list[Variant]) -> tuple[Variant, ...]:
    return tuple(sorted(variants, key=lambda variant: variant.spectrum[0]))


def _covariances(
    covariance: ArrayLike, weights: ArrayLike | None, class_count: int, fitted_risk: float
) -> list[tuple[Floats, float]]:
    """The covariance, then its reduction by Lemma P where that applies, each with its signal."""
    matrix = _checked(covariance, class_count)
    plain = [(matrix, math.inf)]
    if weights is None or class_count > 2:
        return plain
    ideal = np.asarray(weights, dtype=float)
    if ideal.shape != (len(matrix),) or not np.isfinite(ideal).all():
        raise InputError(f"weights must be {len(matrix)} finite numbers, one for each row of the covariance.")
    if not (np.diag(matrix) > 0).all() or not ideal.any():
        return plain
    deviations = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(deviations, deviations)
    eigenvalues = np.linalg.eigvalsh(correlation)
    if eigenvalues[0] * _WORST_CONDITION < eigenvalues[-1]:
        return plain
    signal = float(ideal / deviations @ np.linalg.solve(correlation, ideal / deviations))
    along = np.outer(ideal, ideal) / (signal * (1 + _SOLVING))
    if not fitted_risk:
        return [*plain, (matrix - along, signal * (1 - _SOLVING))]
    # In whitened coordinates the error is shorter than a chi quantile, which bounds the sine of the angle between the
    # fitted and the ideal weights. The true reduced covariance is then at most this one.
    sine = math.sqrt(special.chdtri(len(matrix), fitted_risk) / (signal * (1 - _SOLVING)))
    if sine > 0.5:
        return plain
    return [*plain, ((1 + sine) * (matrix - (1 - sine) * along), float(special.ndtri(fitted_risk)) ** 2)]


def _checked(covariance: ArrayLike, class_count: int) -> Floats:
    require_whole("class_count", class_count, least=2)
    matrix = np.asarray(covariance, dtype=float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) % _score_count(class_count):
        raise InputError(f"The covariance must be square, with a row for each weight, not of shape {matrix.shape}.")
    if not np.isfinite(matrix).all() or not matrix.any():
        raise InputError("The covariance must be finite and not all zero.")
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise InputError("The covariance must be symmetric.")
    return (matrix + matrix.T) / 2


def _spectrum(matrix: Floats) -> Floats:
    values = np.linalg.eigvalsh(matrix)[::-1]
    if not values[-1] >= -1e-6 * values[0] or values[0] <= 0:
        raise InputError("The covariance has a negative eigenvalue. It must be positive semidefinite.")
    return np.maximum(values, 0.0) + _ROUNDING * values[0]


def _gap_variances(matrix: Floats, class_count: int) -> Floats:
    """For each pair of classes, the variance of each coordinate of the difference of their weights."""
    if class_count == 2:
        return np.maximum(np.diag(matrix), 0.0)[None]
    columns = len(matrix) // class_count
    across = np.einsum("jiki->jki", matrix.reshape(class_count, columns, class_count, columns))
    pairs = itertools.combinations(range(class_count), 2)
    return np.maximum([across[j, j] + across[k, k] - 2 * across[j, k] for j, k in pairs], 0.0)


def _ellipsoids(matrix: Floats, scores: int) -> list[Floats]:
    """Distinct diagonals of K, repeated for each score. Positive shares that sum to 1 always enclose the box."""
    columns = len(matrix) // scores
    pooled = np.einsum("jijk->ik", matrix.reshape(scores, columns, scores, columns))
    pooled = pooled / (np.abs(pooled).max() or 1.0)
    found: list[Floats] = []
    for guess in (_dual_weights(pooled), np.abs(pooled).sum(axis=1), np.sqrt(np.abs(np.diag(pooled)))):
        shares = np.maximum(guess, 1e-6 * (guess.mean() or 1.0))
        shares /= shares.sum()
        if not any(np.allclose(shares, other, rtol=1e-3, atol=0) for other in found):
            found.append(shares)
    return [np.tile(shares, scores) for shares in found]


def _dual_weights(matrix: Floats) -> Floats:
    """Nearly the diagonal of least trace that dominates `matrix`, by low-rank ascent on the max-cut relaxation."""
    rank = min(len(matrix), 32)
    vectors = np.cos(np.outer(np.arange(1, len(matrix) + 1) ** 2, np.sqrt(np.arange(2, rank + 2))))  # any generic start
    for _ in range(100):
        vectors = matrix @ vectors
        lengths = np.linalg.norm(vectors, axis=1)
        vectors /= np.maximum(lengths, 1e-150)[:, None]
    return lengths
