"""A privacy filter: which runs may follow one another under a cap on (ε, δ), however each of them is chosen.

docs/proofs/composition.md has the proof. It needs the three parts of δ to be fixed with the cap.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from reticent.accounting.curves import best_order, mu_for, renyi_allowance
from reticent.accounting.guarantee import Cost, Guarantee

RESERVE, _GAUSSIAN, _RENYI = 0.1, 0.8, 0.1
_SAFETY = 1e-9  # far more than a sum of floats can be out by


class Spend(NamedTuple):
    """The costs of some runs together. Each field is a number, or an array with one for each unit."""

    mu_squared: Any = 0.0  # of the events that are Gaussian
    divergence: Any = 0.0  # a bound on the Rényi divergence of the others,
    order: Any = math.inf  # at any order up to this
    delta: Any = 0.0  # drawn from the reserve

    @classmethod
    def of(cls, cost: Cost, times: int = 1) -> "Spend":
        mu_squared, epsilon, delta = times * cost.mu**2, times * cost.epsilon, times * (cost.delta + cost.key_delta)
        if cost.order is None:
            return cls(mu_squared, epsilon, math.inf, delta)
        return cls(0.0, epsilon + cost.order * mu_squared / 2, cost.order, delta)

    def plus(self, other: "Spend") -> "Spend":
        import numpy as np  # not at the top, since `--help` loads this module

        return Spend(
            self.mu_squared + other.mu_squared,
            self.divergence + other.divergence,
            np.minimum(self.order, other.order),
            self.delta + other.delta,
        )


class Filter:
    def __init__(self, epsilon: float, delta: float) -> None:
        self.epsilon, self.delta, self.reserve = epsilon, delta, RESERVE * delta
        self.mu = mu_for(epsilon, _GAUSSIAN * delta)
        self.order = best_order(epsilon, _RENYI * delta)
        self.allowance = renyi_allowance(epsilon, _RENYI * delta, self.order)

    def admits(self, before: Spend, guarantee: Guarantee, cost: Cost, times: int = 1) -> Any:
        """Whether so many runs may follow. With arrays, the answer for one unit rests on its own spend alone."""
        after = before.plus(Spend.of(cost, times))
        fits_gaussian = (after.divergence == 0) & (after.mu_squared <= self.mu**2)
        divergence = after.divergence + self.order * after.mu_squared / 2
        fits_renyi = (after.order >= self.order) & (divergence <= self.allowance)
        fits_alone = times == 1 and guarantee.epsilon <= self.epsilon and guarantee.delta <= self.delta
        is_first = before.mu_squared + before.divergence == 0
        return (fits_gaussian | fits_renyi) & (after.delta * (1 + _SAFETY) <= self.reserve) | is_first & fits_alone

    def rationed(self, before: Spend, cost: Cost) -> Cost:
        """With no greater part of the reserve for keys than it takes of the rest, so that both run out together."""
        reserve, left = self.reserve - before.delta - cost.delta, 1 - self._share(before)
        if reserve <= 0 or left <= 0:
            return cost
        ration = reserve * min(1, self._share(Spend.of(cost)) / left) * 0.999
        return replace(cost, key_delta=min(cost.key_delta, float(ration)))

    def _share(self, spend: Spend) -> float:
        return float(spend.mu_squared / self.mu**2 + spend.divergence / max(self.allowance, _SAFETY))
