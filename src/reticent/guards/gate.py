"""What decides whether a query is answered; and the paper's gate, with noise and one threshold for all queries."""

import math
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit, logit

from reticent.privacy.noise import Entropy, rounded_normal

MARGINS, PROBABILITIES = "margins", "probabilities"
AUTO, BAND, MARGIN = "auto", "band", "margin"
NO_RESPONSE = -1
_LEAST_PROBABILITY = 1e-6
_LARGEST_IN_STEPS = 2.0**50


class Gate(Protocol):
    """It works on its scorer's readings: a row for each query, with the scores first."""

    name: ClassVar[str]

    @property
    def kind(self) -> str:
        """Of the scores."""

    @property
    def alpha(self) -> float: ...

    @property
    def tau(self) -> float: ...

    @property
    def threshold(self) -> float:
        """The probability from which the second of two classes wins."""

    @property
    def rule(self) -> str:
        """When it answers, in plain words."""

    @property
    def identity(self) -> bytes: ...

    def leads(self, readings: np.ndarray) -> np.ndarray:
        """Margins, on the scale on which it judges them."""

    def noisy(self, readings: np.ndarray, entropy: Entropy) -> np.ndarray: ...

    def codes(self, readings: np.ndarray) -> np.ndarray:
        """Each row's class, or NO_RESPONSE."""

    def by_class(self, readings: np.ndarray) -> np.ndarray:
        """The scores that a caller may be shown."""


@dataclass(frozen=True)
class MarginGate:
    """Scores are rows by classes; two classes have one column, the second class's margin or probability."""

    name: ClassVar[str] = MARGIN
    kind: str
    alpha: float
    tau: float
    threshold = 0.5

    @property
    def rule(self) -> str:
        score = "the top probability" if self.kind == PROBABILITIES else "the winning score's lead"
        if self.threshold != 0.5:
            score += f", taking the threshold of {self.threshold:g} as even odds,"
        if not self.tau:
            return f"It answers if {score} is above {self.alpha:.3g} (--alpha). A repeated query gets the same answer."
        return (
            f"It adds noise of {self.tau:.3g} (--tau) to each score, and answers if {score} is then above "
            f"{self.alpha:.3g} (--alpha). Asking again may change the answer."
        )

    @property
    def identity(self) -> bytes:
        """Ledgers hold hashes of this, so it may not change."""
        return f"Gate(kind={self.kind!r}, alpha={self.alpha!r}, tau={self.tau!r})".encode()

    @property
    def grid(self) -> float:
        """Noisy scores are multiples of this power of two, by which a score divides exactly."""
        return 2.0 ** (math.floor(math.log2(self.tau)) - 12)

    def leads(self, readings: np.ndarray) -> np.ndarray:
        return margins(readings, self.kind)

    def noisy(self, readings: np.ndarray, entropy: Entropy) -> np.ndarray:
        if not self.tau:
            return readings
        steps = np.clip(readings / self.grid, -_LARGEST_IN_STEPS, _LARGEST_IN_STEPS)
        return rounded_normal(steps, self.tau / self.grid, entropy) * self.grid

    def codes(self, readings: np.ndarray) -> np.ndarray:
        return np.where(confidence(readings, self.kind) > self.alpha, winners(readings, self.kind), NO_RESPONSE)

    def by_class(self, readings: np.ndarray) -> np.ndarray:
        return for_each_class(readings, self.kind)


@dataclass(frozen=True)
class ScreenedGate(MarginGate):
    """The margin gate, for readings that end in a width: 1, or infinite where the fit has no evidence.

    It judges two classes' scores with their log-odds moved so that the threshold lies in the middle.
    """

    threshold: float = 0.5

    def leads(self, readings: np.ndarray) -> np.ndarray:
        return np.asarray(super().leads(self._centred(readings)) / readings[:, -1:])

    def noisy(self, readings: np.ndarray, entropy: Entropy) -> np.ndarray:
        if not self.tau:
            return readings
        noisy = super().noisy(self._centred(readings), entropy)
        return np.hstack([centred(noisy, self.kind, 1 - self.threshold), readings[:, -1:]])

    def codes(self, readings: np.ndarray) -> np.ndarray:
        return np.where(has_evidence(readings), super().codes(self._centred(readings)), NO_RESPONSE)

    def by_class(self, readings: np.ndarray) -> np.ndarray:
        return super().by_class(readings[:, :-1])

    def _centred(self, readings: np.ndarray) -> np.ndarray:
        return centred(readings[:, :-1], self.kind, self.threshold)


def centred(scores: np.ndarray, kind: str, threshold: float) -> np.ndarray:
    """The scores that give, at a threshold of a half, the decisions that these give at `threshold`."""
    if threshold == 0.5:
        return scores
    if kind == MARGINS:
        return np.asarray(scores - logit(threshold))
    return np.asarray(expit(logit(scores.clip(0, 1)) - logit(threshold)))


def for_each_class(scores: np.ndarray, kind: str) -> np.ndarray:
    return scores if scores.shape[1] > 1 else np.hstack([1 - scores if kind == PROBABILITIES else -scores, scores])


def screened(scores: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Readings for a `ScreenedGate`."""
    return np.column_stack([scores, np.where(is_known, 1, np.inf)])


def has_evidence(readings: np.ndarray) -> np.ndarray:
    return np.asarray(np.isfinite(readings[:, -1]))


def confidence(scores: np.ndarray, kind: str) -> np.ndarray:
    """What α is compared with: the top probability, or the lead of the top margin."""
    if scores.shape[1] == 1:
        return 0.5 + np.abs(scores[:, 0] - 0.5) if kind == PROBABILITIES else np.abs(scores[:, 0])
    if kind == PROBABILITIES:
        return np.asarray(scores.max(axis=1))
    second, top = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.asarray(top - second)


def winners(scores: np.ndarray, kind: str) -> np.ndarray:
    if scores.shape[1] == 1:
        return (scores[:, 0] > (0.5 if kind == PROBABILITIES else 0)).astype(np.int64)
    return np.asarray(scores.argmax(axis=1))


def margins(scores: np.ndarray, kind: str) -> np.ndarray:
    """Probabilities as log-odds."""
    if kind == MARGINS:
        return scores
    chances = np.clip(scores, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(logit(chances) if scores.shape[1] == 1 else np.log(chances))
