"""One run's (ε, δ). Each release that the core makes is paid for here, and recorded as an event.

The ledger charges the whole guarantee at the start. Inside the run the events are Gaussian, so their μ² add up, even
when the size of one is chosen after seeing another. A little δ is reserved for showing keys.

Units may be *set apart*, with a copy of what is left of the budget. Each later event then reads one side alone, so a
unit meets the events of only one of the two budgets.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.accounting.curves import gaussian_cost, sigma_for
from reticent.accounting.guarantee import Cost, Guarantee
from reticent.privacy.noise import Entropy
from reticent.privacy.purposes import Purpose

# δ bounds the chance that one given person's key is shown, and a large table has many people. So the chance that a
# run shows anybody's is bounded too. With the chance that a noisy count is far too low, it is under 1 in 100,000.
_CHANCE_OF_ANY_LONE_KEY = 9e-6


@dataclass(frozen=True)
class GaussianEvent:
    """What one step released: enough for anyone to price it again."""

    purpose: str
    sensitivity: float  # L2, for one release
    sigma: float
    releases: int = 1
    delta: float = 0.0  # the chance of showing a key that one unit holds

    @property
    def mu(self) -> float:
        return self.sensitivity * math.sqrt(self.releases) / self.sigma


class PrivacyBudget:
    """A *share* is a part of μ². A vote `rule` that is not Gaussian decides how much of the guarantee that leaves."""

    def __init__(
        self, guarantee: Guarantee, entropy: Entropy, *, shows_keys: bool, rule: Any = None, setup_share: float = 1
    ) -> None:
        self._guarantee, self._entropy, self._rule_type, self._setup_share = guarantee, entropy, rule, setup_share
        cost = gaussian_cost(guarantee, shows_keys=shows_keys)
        self._key_delta = cost.key_delta
        if rule:
            cost = rule.run_cost(guarantee, guarantee.delta - self._key_delta, setup_share)
        self._cost, self._mu = replace(cost, key_delta=self._key_delta), cost.mu
        self._events: list[GaussianEvent] = []
        self._rules: list[Any] = []
        self._release: str | None = None
        self._may_read: Callable[[int], bool] = lambda bucket: True
        self._used, self._share_left, self._key_share_left = 0, Fraction(1), Fraction(1)

    # Nothing outside this package can write to a budget: all that it shows is read-only.

    @property
    def guarantee(self) -> Guarantee:
        return self._guarantee

    @property
    def entropy(self) -> Entropy:
        return self._entropy

    @property
    def rule_type(self) -> Any:
        return self._rule_type

    @property
    def setup_share(self) -> float:
        return self._setup_share

    @property
    def mu(self) -> float:
        return self._mu

    @property
    def cost(self) -> Cost:
        """What the ledger is told."""
        return self._cost

    @property
    def events(self) -> tuple[GaussianEvent, ...]:
        return tuple(self._events)

    @property
    def rules(self) -> tuple[Any, ...]:
        """The vote rules that have been paid for."""
        return tuple(self._rules)

    @property
    def release(self) -> str | None:
        """The ledger's entry, without which no row is looked at."""
        return self._release

    @property
    def share_left(self) -> float:
        return math.nextafter(float(self._share_left), 0)

    def rehearse(self, mu: float | None = None) -> None:
        """Open it for made-up or public rows, with no ledger. It can then never be charged, or read a private file.

        A `mu` stands in for the guarantee's own, so that a small table can play a larger one.
        """
        self._open("rehearsal")
        self._mu = mu or self._mu

    def limit_keys(self, delta: float) -> None:
        """Before the charge, give up any δ for keys beyond this."""
        self._key_delta = min(self._key_delta, delta)
        self._cost = replace(self._cost, key_delta=self._key_delta)

    def mu_of(self, share: float) -> float:
        return self.mu * math.sqrt(share)

    def share_for(self, histograms: int, sigma: float, least: float, most: float) -> float:
        """The share, within limits, that gives so many histograms this much noise."""
        return float(np.clip(histograms / (self.mu * sigma) ** 2, least, most))

    def share_of(self, purpose: Purpose, histograms: int, sigma: float) -> float:
        """The same, within the purpose's own limits."""
        return self.share_for(histograms, sigma, purpose.least, purpose.most)

    def rebase(self) -> None:
        """From now on, count what is left as the whole."""
        self._mu, self._share_left = math.sqrt(self._reserve(self.share_left)), Fraction(1)
        self._key_delta = math.nextafter(self._key_delta * float(self._key_share_left), 0) * (1 - 1e-12)
        self._key_share_left = Fraction(1)

    def pay_for_rule(self, rule: Any, share: float) -> None:
        if type(rule) is not self.rule_type or not rule._is_paid_by(self, share):
            raise RuntimeError(f"The budget does not cover {rule}.")
        self._rules.append(rule)

    def _open(self, release: str) -> None:
        if self._release is not None:
            raise RuntimeError("This budget has been opened already.")
        self._release = release

    def _set_apart(self, buckets: range) -> "PrivacyBudget":
        """The budget for these buckets, which this one may never read again. It has only Gaussian events."""
        apart, may_read = copy.copy(self), self._may_read
        apart._events, apart._rules, apart._rule_type = [], [], None
        apart._used, apart._key_delta = 0, 0.0
        apart._may_read = lambda bucket: may_read(bucket) and bucket in buckets
        self._may_read = lambda bucket: may_read(bucket) and bucket not in buckets
        apart.rebase()
        return apart

    def _require_readable(self, buckets: range) -> None:
        if self.release is None:
            raise RuntimeError("Nothing may be released before the ledger has been charged.")
        if not all(map(self._may_read, buckets)):
            raise RuntimeError("These units have been set apart, and another budget pays for them.")

    def _use(self, rule: Any, teachers: int) -> None:
        if self._used == len(self.rules) or self.rules[self._used] is not rule or rule.teachers != teachers:
            raise RuntimeError(f"{rule} has not been paid for, or has been used.")
        self._used += 1

    def _reserve(self, share: float) -> float:
        """Give up a share, and return it as a μ², rounded down."""
        if not 0 < share <= self._share_left:
            raise RuntimeError(f"A step asks for {share} of the budget, and {self.share_left} is left.")
        self._share_left -= Fraction(share)
        return self.mu_of(share) ** 2 * (1 - 1e-12)

    def _pay(
        self, purpose: str, share: float, sensitivity: float, releases: int = 1, delta: float = 0
    ) -> GaussianEvent:
        self._reserve(share)
        sigma = sigma_for(self.mu_of(share), sensitivity, releases)
        self._events.append(GaussianEvent(str(purpose), float(sensitivity), sigma, releases, float(delta)))
        return self._events[-1]

    def _pay_for_keys(
        self, purpose: str, share: float, key_share: float, sensitivity: float, most_units: float
    ) -> GaussianEvent:
        if not self._key_delta or not 0 < key_share <= self._key_share_left:
            raise RuntimeError(f"No δ is left for the keys of {purpose}.")
        self._key_share_left -= Fraction(key_share)
        shrink = min(1, _CHANCE_OF_ANY_LONE_KEY / (most_units * self.cost.key_delta))
        return self._pay(purpose, share, sensitivity, 1, self._key_delta * key_share * shrink)
