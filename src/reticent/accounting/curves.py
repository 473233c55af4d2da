"""Conversions between ways of stating a privacy loss."""

import math

from reticent.accounting.guarantee import KEY_SHARE_OF_DELTA, Cost, Guarantee
from reticent.search import boundary

# Gaussian differential privacy (Dong, Roth and Su): one number μ, whose squares add up over adaptive steps.

# Calibration moves this far to the safe side, which is far more than floating point can be out by.
_SAFETY = 1e-8


def delta_at(epsilon: float, mu: float) -> float:
    """δ(ε) = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ), written so that e^ε never overflows."""
    from scipy.special import erfcx, ndtr  # here, so that `--help` loads no numerical library

    near, far = epsilon / mu - mu / 2, epsilon / mu + mu / 2
    density = math.exp(-near * near / 2) / 2
    if near < 0:
        return float(ndtr(-near) - density * erfcx(far / math.sqrt(2)))
    return float(density * (erfcx(near / math.sqrt(2)) - erfcx(far / math.sqrt(2))))


def mu_for(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-private, rounded down."""
    return boundary(lambda mu: delta_at(epsilon, mu) > delta)[0] * (1 - _SAFETY)


def epsilon_for(mu: float, delta: float) -> float:
    """The least ε at which μ is (ε, δ)-private, rounded up."""
    delta *= 1 - 1e-12  # where the curve is flat, a safe step in ε alone is too small to count
    if delta_at(0, mu) <= delta:
        return 0.0
    return boundary(lambda epsilon: delta_at(epsilon, mu) <= delta)[1] * (1 + _SAFETY)


def gaussian_cost(guarantee: Guarantee, *, shows_keys: bool) -> Cost:
    """The cost of a run whose events are all Gaussian."""
    key_delta = guarantee.delta * KEY_SHARE_OF_DELTA if shows_keys else 0.0
    return Cost(mu_for(guarantee.epsilon, guarantee.delta - key_delta), key_delta=key_delta)


def sigma_for(mu: float, sensitivity: float, releases: int = 1) -> float:
    """The noise, rounded up, at which so many releases of this L2 sensitivity cost μ together."""
    return sensitivity * math.sqrt(releases) / mu * (1 + _SAFETY)


def key_threshold(sigma: float, delta: float, keys_per_unit: int = 1, lone: int = 1) -> int:
    """The least noisy count at which a key may be shown.

    A key that one unit holds has a count of `lone` at most. The chance that any of that unit's keys reaches the
    threshold is at most δ.
    """
    from scipy.special import ndtri  # here, so that `--help` loads no numerical library

    # Counts are rounded to integers, so noise that falls half a step short still reaches the threshold.
    return math.ceil(lone + 0.5 - sigma * float(ndtri(delta / keys_per_unit)) * (1 + _SAFETY))


# From Rényi privacy at one order to (ε, δ) (Canonne, Kamath and Steinke, 2020).

_RENYI_SAFETY = 1e-9


def renyi_allowance(epsilon: float, delta: float, order: int) -> float:
    """The largest Rényi divergence of this order that is (ε, δ)-private, rounded down. It may be negative."""
    conversion = math.log1p(-1 / order) - (math.log(delta) + math.log(order)) / (order - 1)
    return epsilon - conversion - _RENYI_SAFETY * (epsilon + abs(conversion))


def best_order(epsilon: float, delta: float) -> int:
    """The order that admits the most small steps. It rests on ε and δ alone, as adaptive composition requires."""
    candidates = {max(2, round(1.05**power)) for power in range(400)}
    return max(sorted(candidates), key=lambda order: renyi_allowance(epsilon, delta, order) / order)


# What (ε, δ) allows any attacker who guesses whether one unit was in the data (Kairouz, Oh and Viswanath, 2015).


def best_guess(epsilon: float, delta: float) -> float:
    """The highest chance of being right, when in and out are equally likely beforehand."""
    shrink = math.exp(-epsilon)
    return (1 + delta * shrink) / (1 + shrink)


def most_caught(epsilon: float, delta: float, false_alarms: float) -> float:
    """The highest share of members that a test can flag, if it flags this share of outsiders."""
    growth = math.exp(min(epsilon, 700))
    return min(1.0, growth * false_alarms + delta, 1 - (1 - delta - false_alarms) / growth)
