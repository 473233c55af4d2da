"""The rules by which teachers' secret votes become answers."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reticent.accounting.curves import best_order, mu_for, renyi_allowance
from reticent.accounting.guarantee import Cost, Guarantee
from reticent.accounting.votes import abstention_weight, kappa, noise_scale, threshold, weights
from reticent.privacy import purposes
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import Entropy, discrete_laplace, rounded_normal, weighted_choice

# What every vote rule offers. A rule is also the typed event that says what it may cost.

ABSTAIN = -1


class Verdict(NamedTuple):
    code: int  # a class, or ABSTAIN
    scores: np.ndarray | None = None


class Decisions(NamedTuple):
    verdicts: list[Verdict]  # for the first so many queries; the budget ran out before the rest
    events: int  # to charge
    state: bytes  # secret, and to be stored with the charge


class Rule:
    teachers: int
    allowed: int
    name: str
    counting: str  # what is allowed: queries or abstentions
    alpha: float = 0.0  # a threshold, under which answers are never repeated from the store
    soft: bool = False  # whether teachers vote for bins of probability

    @staticmethod
    def run_cost(guarantee: Guarantee, delta: float, setup_share: float) -> Cost:
        """Of a whole run with a rule of this kind, given the `delta` that its keys leave. Its μ is shared out."""
        return Cost(mu_for(guarantee.epsilon, delta))

    def decide(self, queries: Sequence[np.ndarray], left: int, state: bytes, entropy: Entropy) -> Decisions:
        """Answer in order, and stop at the event that uses up what is `left`. Each query is its vote counts."""
        raise NotImplementedError

    def _is_paid_by(self, budget: PrivacyBudget, share: float) -> bool:
        """Take the cost from the budget, and say whether that covered it."""
        raise NotImplementedError


def vote_sensitivity(class_count: int) -> float:
    """One unit moves one vote from one class to another. With two classes only one count need be released."""
    return 1.0 if class_count == 2 else math.sqrt(2)


# The Gaussian vote: noise on the counts, and every query is charged.

_GRID = 256  # steps to a vote, so that rounding makes few ties


@dataclass(frozen=True)
class GaussianVote(Rule):
    teachers: int
    sigma: float  # in votes, for a sensitivity of 1
    allowed: int
    alpha: float = 0.0  # abstain unless the noisy share passes a half by this much; with more classes, the runner-up
    name: str = "gaussian"
    counting: str = "queries"
    is_mean: bool = False  # votes are for levels from 0 to 1, and their mean stands for the second of two classes

    @property
    def unrounded_alpha(self) -> float:
        """A lower threshold that covers the rounding of the noisy counts."""
        return max(self.alpha - 2 / (_GRID * self.teachers), 1e-300)

    def tau(self, class_count: int) -> float:
        """The noise on a vote share."""
        return self.sigma * vote_sensitivity(class_count) / self.teachers

    def decide(self, queries: Sequence[np.ndarray], left: int, state: bytes, entropy: Entropy) -> Decisions:
        queries, verdicts = queries[:left], dict[int, Verdict]()
        for class_count in {len(counts) for counts in queries}:
            positions = [position for position, counts in enumerate(queries) if len(counts) == class_count]
            shares = self._noisy_shares(np.stack([queries[position] for position in positions]), entropy)
            second, top = np.sort(shares, axis=1)[:, -2:].T
            is_confident = (top - (0.5 if class_count == 2 else second) > self.alpha) | (self.alpha == 0)
            codes = np.where(is_confident, shares.argmax(axis=1), ABSTAIN)
            scores = (floored := np.maximum(shares, 1e-9)) / floored.sum(axis=1, keepdims=True)
            verdicts |= dict(zip(positions, map(Verdict, codes.tolist(), scores), strict=True))
        return Decisions([verdicts[position] for position in range(len(queries))], len(queries), state)

    def _is_paid_by(self, budget: PrivacyBudget, share: float) -> bool:
        return self.sigma >= budget._pay(purposes.ANSWERS, share, 1, self.allowed).sigma

    def _noisy_shares(self, counts: np.ndarray, entropy: Entropy) -> np.ndarray:
        if self.is_mean:  # one vote moves this sum by 1 at most, in whole steps of the grid
            counts = counts @ np.rint(np.linspace([_GRID, 0], [0, _GRID], counts.shape[1])) / _GRID
        sigma, told = _GRID * self.sigma * vote_sensitivity(counts.shape[1]), counts[:, counts.shape[1] == 2 :]
        shares = (_GRID * told + rounded_normal(np.zeros(told.shape), sigma, entropy)) / (_GRID * self.teachers)
        return shares if counts.shape[1] > 2 else np.hstack([1 - shares, shares])


# The stable vote: an exponential mechanism in which only abstentions are charged.

_MOST_ABSTENTIONS = 2**53


@dataclass(frozen=True)
class StableVote(Rule):
    teachers: int
    numerator: int  # e^η, as a fraction
    denominator: int
    order: int  # of the Rényi divergence
    kappa: float
    allowed: int
    name: str = "stable"
    counting: str = "abstentions"

    @staticmethod
    def run_cost(guarantee: Guarantee, delta: float, setup_share: float) -> Cost:
        order = best_order(guarantee.epsilon, guarantee.delta)  # μ-GDP is (α, αμ²/2)-Rényi private
        return Cost(math.sqrt(2 * renyi_allowance(guarantee.epsilon, delta, order) / order), order)

    @property
    def mu_squared(self) -> float:
        """That of a Gaussian event with the same Rényi divergence."""
        return 2 * self.kappa * self.allowed / (self.order * (self.order - 1))

    def _is_paid_by(self, budget: PrivacyBudget, share: float) -> bool:
        is_its_order = self.order == best_order(budget.guarantee.epsilon, budget.guarantee.delta)
        return is_its_order and self.mu_squared <= budget._reserve(share) * (1 + 1e-13)

    @classmethod
    def within(
        cls, renyi: float, order: int, teachers: int, class_counts: Sequence[int], sharpness: float
    ) -> "StableVote | None":
        """As many abstentions as a Rényi divergence of `renyi` pays for. `sharpness` is η times the teachers."""
        eta, lam = sharpness / teachers, order - 1
        if eta * lam > 5:  # κ does not exist, and finding that out would take long
            return None
        denominator = 2 ** max(0, math.ceil(math.log2(100 / eta)))
        base = Fraction(round(math.exp(eta) * denominator), denominator)
        charges = [kappa(teachers, count, base, lam) for count in set(class_counts)]
        if None in charges:
            return None
        dearest = max(charge for charge in charges if charge is not None)
        allowed = min(math.floor(Fraction(renyi) * lam / Fraction(dearest)), _MOST_ABSTENTIONS)
        return cls(teachers, base.numerator, base.denominator, order, dearest, allowed) if allowed else None

    def decide(self, queries: Sequence[np.ndarray], left: int, state: bytes, entropy: Entropy) -> Decisions:
        verdicts, abstentions = [], 0
        for counts in queries:
            if abstentions == left:
                break
            choice = weighted_choice([*map(self._weight, counts.tolist()), self._abstention], entropy)
            abstentions += choice == len(counts)
            verdicts.append(Verdict(ABSTAIN if choice == len(counts) else choice))
        return Decisions(verdicts, abstentions, state)

    @cached_property
    def _weight(self) -> Callable[[int], int]:
        return weights(Fraction(self.numerator, self.denominator), self.teachers)

    @cached_property
    def _abstention(self) -> int:
        return abstention_weight(self._weight, self.teachers)


# The paper's rule: give the exact plurality if its lead passes a noisy test, and abstain if not.
#
# In the soft-label form the teachers vote for a bin of probabilities, and the answer is that bin's midpoint. A query
# that fails is tried once more with the bins shifted by half, and each failure is charged.

BINS = 5
_SHIFTS = (0.0, 0.5)


@dataclass(frozen=True)
class SparseVector(Rule):
    teachers: int
    epsilon: float
    delta: float
    allowed: int
    queries: int
    soft: bool = False
    name: str = "sparse-vector"
    counting: str = "abstentions"

    @staticmethod
    def run_cost(guarantee: Guarantee, delta: float, setup_share: float) -> Cost:
        """It has accounting of its own, so ε is split outright, and δ in half."""
        mu = mu_for(setup_share * guarantee.epsilon, delta - guarantee.delta / 2)
        return Cost(mu, epsilon=(1 - setup_share) * guarantee.epsilon, delta=guarantee.delta / 2)

    def _is_paid_by(self, budget: PrivacyBudget, share: float) -> bool:
        spent = np.sum([(rule.epsilon, rule.delta) for rule in (*budget.rules, self)], axis=0) * (1 - 1e-14)
        return bool((spent <= [(1 - budget.setup_share) * budget.guarantee.epsilon, budget.guarantee.delta / 2]).all())

    @property
    def scale(self) -> Fraction:
        return Fraction(math.ceil(1024 * noise_scale(self.epsilon, self.delta, self.allowed)), 1024)

    @property
    def threshold(self) -> float:
        return threshold(float(self.scale), self.delta, self.allowed, self.queries + self.soft * self.allowed)

    def decide(self, queries: Sequence[np.ndarray], left: int, state: bytes, entropy: Entropy) -> Decisions:
        """A soft query has one row of counts for each shift of the bins."""
        scale, bar = self.scale, self.threshold
        noise, asked = json.loads(state) if state else (discrete_laplace(scale, entropy), 0)
        verdicts, failures = [], 0
        for query in queries:
            if failures == left or asked == self.queries:
                break
            asked += 1
            verdict = Verdict(ABSTAIN)
            for shift, counts in zip(_SHIFTS, np.atleast_2d(query), strict=False):
                if distance_to_instability(counts) + discrete_laplace(2 * scale, entropy) - noise > bar:
                    winner = int(counts.argmax())
                    verdict = _midpoint(winner, len(counts), shift) if self.soft else Verdict(winner)
                    break
                failures += 1
                noise = discrete_laplace(scale, entropy)
                if failures == left:
                    break
            verdicts.append(verdict)
        return Decisions(verdicts, failures, json.dumps([noise, asked]).encode())


def distance_to_instability(counts: np.ndarray) -> int:
    """How many units can be added or removed without changing the plurality."""
    second, top = np.sort(counts)[-2:].tolist()
    return max(0, (top - second + 1) // 2 - 1)


def binned_counts(probabilities: np.ndarray) -> np.ndarray:
    """From rows by teachers by classes to rows by shifts by bins.

    Two classes are binned by the second's probability, and more by the likeliest class and its probability.
    """
    rows, _, class_count = probabilities.shape
    groups = 1 if class_count == 2 else class_count
    chance = probabilities[..., 1] if class_count == 2 else probabilities.max(axis=2)
    first_bin = (BINS + 1) * (groups * np.arange(rows)[:, None] + (probabilities.argmax(axis=2) if groups > 1 else 0))
    counts = []
    for shift in _SHIFTS:
        bins = first_bin + np.minimum(chance * BINS + shift, BINS - 0.5 + shift).astype(np.int64)
        counts.append(np.bincount(bins.ravel(), minlength=rows * groups * (BINS + 1)).reshape(rows, -1))
    return np.stack(counts, axis=1)


def _midpoint(winner: int, bin_count: int, shift: float) -> Verdict:
    groups = bin_count // (BINS + 1)
    code, place = divmod(winner, BINS + 1)
    chance = float(np.clip([place - shift, place + 1 - shift], 0, BINS).mean()) / BINS
    if groups == 1:
        return Verdict(int(chance > 0.5), np.array([1 - chance, chance]))
    return Verdict(code, np.where(np.arange(groups) == code, chance, (1 - chance) / (groups - 1)))
