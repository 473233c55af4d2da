"""Bounds that are proved for a given number of rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from reticent.errors import InputError
from reticent.guards.bounds.game import (
    Budgets,
    Floats,
    Game,
    Risk,
    Risks,
    adaptive_risks,
    best_budgets,
    crossing,
    require_non_negative,
    require_positive,
    require_whole,
    uniform_risks,
)

# Theorem C: what a bounded leak of information can add to the chance of finding an error.

_NEARLY_CERTAIN = 1 - 1e-9


def informed_chance(blind_chance: float, information: float) -> float:
    """The largest p with kl(p || `blind_chance`) <= `information`, in nats, rounded up."""
    if not blind_chance > 0:
        raise InputError(f"blind_chance must be above 0, not {blind_chance!r}.")
    require_non_negative("information", information, or_infinite=True)
    return float(informed_chances(np.array([math.log(blind_chance)]), information)[0])


def information_risks(log_blind_chance: Callable[[Floats], Floats], leak: float, game: Game) -> Risks:
    """Risks from ln p0(a), which bounds the error's tail at each fixed input, and `leak` nats for each query."""
    return adaptive_risks(lambda queries, error: informed_chances(log_blind_chance(error), queries * leak), game)


def informed_chances(log_blind: Floats, information: float) -> Floats:
    """`informed_chance` for each ln p0, unchecked.

    Newton's method starts at Pinsker's bound. The divergence is convex in p, so every iterate is an upper bound.
    """
    chances = np.exp(np.minimum(log_blind, 0.0))
    if not information:
        return chances
    information = max(information, 1e-12)  # less would drown in rounding
    open_ = log_blind + information < -1e-6  # elsewhere the attacker may be certain
    log_p0, p0 = log_blind[open_], chances[open_]
    p = np.minimum(p0 + math.sqrt(information / 2), _NEARLY_CERTAIN)
    for _ in range(40):
        hit, miss = np.log(p) - log_p0, np.log1p(-p) - np.log1p(-p0)
        step = np.maximum(p * hit + (1 - p) * miss - information, 0.0) / (hit - miss)
        p = p - step
        if np.all(step <= 1e-7 * p):
            break
    chances[:] = 1.0
    chances[open_] = np.minimum(p * (1 + 1e-9), 1.0)
    return chances


# Finite-sample certificates for the vote of independent teachers of any kind: Theorems C and D.
#
# With two classes the one score is a class's share of the votes minus 1/2, and `tau` is the noise on that score. With
# more, each class's share gets its own noise of `tau`.

_LEAST_SHIFT = 1e-6  # a smaller nu is raised to this, since the closed form would drown in rounding


def ensemble_budgets(teachers: int, game: Game) -> Budgets:
    """The best that Theorems C and, for two classes, D certify."""
    return best_budgets(_theorems(teachers, game), game.gamma)


def best_ensemble_tau(
    teachers: int, alpha: float, gamma: float = 0.05, hit_rate: float = 0.1, class_count: int = 2
) -> float | None:
    """The noise with the largest mixed budget or, if that allows no query, the largest single budget.

    None if no noise certifies even an attacker who never asks.
    """
    widest = Game(alpha, alpha, gamma, hit_rate, class_count)
    most = alpha / max(1 - widest.margin / alpha, 0.25)  # the margin closes here, unless the hit rate is near 1/2

    def search(risk_in: Callable[[Risks], Risk]) -> tuple[float, float]:
        def loss(tau: float) -> float:
            risk = risk_in(_theorems(teachers, replace(widest, tau=tau))[0])
            return -crossing(risk, gamma, within=1e-4) if risk(0) <= gamma else tau  # failing, try less noise

        found = optimize.minimize_scalar(loss, bounds=(0, most), method="bounded", options={"xatol": 2e-4 * most})
        return float(found.x), -float(found.fun)

    tau, queries = search(lambda risks: risks.mixed)
    if queries < 1:
        tau, queries = search(lambda risks: risks.single)
    return tau if queries >= 0 else None


def ensemble_information_risks(teachers: int, game: Game) -> Risks:
    """Theorem C, with Hoeffding's inequality and each teacher compared with one that splits its vote evenly."""
    require_whole("teachers", teachers)
    classes = game.class_count
    if classes == 2:
        sides, rate, reach = 2, 2.0, 0.25
    else:
        sides, rate, reach = classes - 1, 0.5, 1 - 1 / classes
    leak = reach / (2 * teachers * game.tau**2)
    return information_risks(lambda error: math.log(sides) - rate * teachers * error**2, leak, game)


def ensemble_martingale_risks(teachers: int, game: Game) -> Risks:
    """Theorem D."""
    require_whole("teachers", teachers)
    if game.class_count != 2:
        raise InputError("Theorem D covers two classes only. Use ensemble_budgets.")

    def tail(queries: float, error: Floats) -> Floats:
        if not queries:
            return np.minimum(2 * np.exp(-2 * teachers * error**2), 1.0)
        return _martingale_tail(teachers, max(math.sqrt(queries) / (2 * teachers * game.tau), _LEAST_SHIFT), error)

    return adaptive_risks(tail, game)


def top_share(nu: float, width: Floats) -> tuple[Floats, Floats]:
    """Upper level sets of W = psi(nu²/2 + nu Z): the probability p of each, and W's mean on it, rounded up.

    psi(l) = l - 1 + exp(-l) takes equal values at the ends of one interval of each `width`. The level set is what
    lies outside that interval, so the mean is W's CVaR at p in closed form.
    """
    start = np.log(-np.expm1(-width) / width)
    low, high = start / nu - nu / 2, (start + width) / nu - nu / 2
    share = special.ndtr(low) + special.ndtr(-high)
    linear = nu * (np.exp(-(high**2) / 2) - np.exp(-(low**2) / 2)) / math.sqrt(2 * math.pi)
    exponential = special.ndtr(low + nu) + special.ndtr(-high - nu)
    return share, nu**2 / 2 + (linear + exponential - share) / share + 1e-12


def _martingale_tail(teachers: int, nu: float, error: Floats) -> Floats:
    if nu > 2:  # the theorem then asks for an error above nu/2, which no vote share has
        return np.ones_like(error)

    def proved(width: Floats) -> tuple[Floats, Floats]:
        """Pairs (a, p) for which the theorem gives P(error >= a) <= p."""
        share, mean = top_share(nu, width)
        return np.sqrt(np.log(2 / share) / (2 * teachers)) + np.sqrt(mean / 2), share

    widths = nu * np.linspace(0.01, 16, 200)
    errors, shares = proved(widths)
    # Interpolation only proposes a width. The pair that it gives is used if it covers the error, else a tabled one.
    overshoot = proved(np.interp(error, errors, widths))[0] - error
    reached, share = proved(np.interp(error * (1 - 1e-7) - overshoot - 0.02 * np.abs(overshoot), errors, widths))
    tabled = np.where(errors <= error[:, None], shares, 1.0).min(axis=1)
    return np.minimum(np.where(reached <= error, share, 1.0), tabled)


def _theorems(teachers: int, game: Game) -> list[Risks]:
    """The theorems that apply, the one that is usually stronger first."""
    information = ensemble_information_risks(teachers, game)
    return [ensemble_martingale_risks(teachers, game), information] if game.class_count == 2 else [information]


# Finite-sample certificates for the score <mean of one class - mean of the other, x> on the box [-1, 1]^d.
#
# The rows must be independent and inside the box. The score has no fitted intercept and no fitted scale.


def mean_difference_budgets(rows_per_class: int, columns: int, covariance_bound: float | None, game: Game) -> Budgets:
    """The better of McDiarmid's inequality and, given `covariance_bound`, Theorem C.

    `rows_per_class` counts the smaller class. `covariance_bound` bounds the spectral norm of each class's covariance
    and must be known without looking at the training rows.
    """
    require_whole("rows_per_class", rows_per_class)
    require_whole("columns", columns)
    if game.class_count != 2:
        raise InputError("The mean difference is certified for two classes only.")
    rows, d = float(rows_per_class), float(columns)

    def mcdiarmid(error: Floats) -> Floats:
        return np.exp(-(np.maximum(error / (d * math.sqrt(2 / rows)) - 1, 0.0) ** 2) / 2)

    theorems = [uniform_risks(mcdiarmid, game)]
    if covariance_bound is not None:
        leak = mean_difference_leak(rows_per_class, columns, covariance_bound, game.tau)

        def bernstein(error: Floats) -> Floats:
            return math.log(2) - rows * error**2 / (4 * d * (covariance_bound + error / 3))

        theorems.append(information_risks(bernstein, leak, game))
    return best_budgets(theorems, game.gamma)


def mean_difference_leak(rows_per_class: int, columns: int, covariance_bound: float, tau: float) -> float:
    """Theorem C's s, the nats that one query can reveal, by the matrix Chernoff inequality on each class."""
    require_whole("rows_per_class", rows_per_class)
    require_whole("columns", columns)
    require_positive("covariance_bound", covariance_bound)
    require_positive("tau", tau)
    scatter = 1.72 * rows_per_class * covariance_bound + 4 * columns * math.log(columns)
    return columns * scatter / (rows_per_class * tau) ** 2


# The finite-sample certificate for two-class ridge logistic regression, in any feature space.


def ridge_budgets(rows: int, radius: float, ridge: float, game: Game, slack: float = 0.0) -> Budgets:
    """Budgets for the minimiser of the *mean* logistic loss plus `ridge` |w|²/2, the intercept penalised too.

    The rows are independent and unweighted. Features of rows and queries have norm at most `radius`. The feature map
    and `ridge` are fixed beforehand. `slack` bounds the score error of an inexact fit: `radius` times the norm of
    the objective's gradient, over `ridge`. The mixed and single budgets are unlimited or absent, never in between.
    """
    require_whole("rows", rows)
    require_positive("radius", radius)
    require_positive("ridge", ridge)
    require_non_negative("slack", slack)
    if game.class_count != 2:
        raise InputError("The finite-sample ridge bound covers two classes only.")
    typical = radius**2 / (ridge * math.sqrt(rows))

    def mcdiarmid(error: Floats) -> Floats:
        return np.exp(-(np.maximum((error - slack) / typical - 1, 0.0) ** 2) / 2)

    return best_budgets([uniform_risks(mcdiarmid, game)], game.gamma)
