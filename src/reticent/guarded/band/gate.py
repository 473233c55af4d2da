"""No response where the score's lead is within α widths of the decision threshold."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import logit

from reticent.guarded.calibration import Aim, with_evidence
from reticent.guarded.gate import BAND, MARGINS, MarginGate, confidence, margins
from reticent.noise.entropy import Entropy

_PAST_ROUNDING = 1 - 1e-4


@dataclass(frozen=True)
class BandGate:
    """A reading is a row's scores and then their width. In units of that width, this is the margin gate.

    The width is infinite where the fit has no evidence.
    """

    name: ClassVar[str] = BAND
    kind: str
    alpha: float
    tau: float = 0.0
    threshold: float = 0.5  # the probability from which the second of two classes wins

    @classmethod
    def aimed(cls, kind: str, readings: np.ndarray, aim: Aim) -> "BandGate":
        """As wide as the no-response rate allows, where no certificate sets the width."""
        gate, (known, aim) = cls(kind, 0.0, threshold=aim.threshold), with_evidence(readings, aim)
        return replace(gate, alpha=gate.alpha_for(known, aim.rate))

    @property
    def rule(self) -> str:
        boundary = "the decision boundary" if self.threshold == 0.5 else f"the threshold of {self.threshold:g}"
        rule = f"It answers only if the score is clear of {boundary}, by more where the model is less certain."
        if self.tau:
            return f"{rule} Scores get noise first, so asking again may change the answer."
        return f"{rule} A repeated query gets the same answer."

    @property
    def identity(self) -> bytes:
        return repr(self).encode()

    def leads(self, readings: np.ndarray) -> np.ndarray:
        return np.asarray((margins(readings[:, :-1], self.kind) - logit(self.threshold)) / readings[:, -1:])

    def noisy(self, readings: np.ndarray, entropy: Entropy) -> np.ndarray:
        """Only margins get noise. No noise is enough for a row without evidence, so its score says nothing."""
        if not self.tau:
            return readings
        leads, widths = MarginGate(MARGINS, self.alpha, self.tau).noisy(self.leads(readings), entropy), readings[:, -1:]
        return np.hstack([leads * np.nan_to_num(widths, posinf=0) + logit(self.threshold), widths])

    def codes(self, readings: np.ndarray) -> np.ndarray:
        return MarginGate(MARGINS, self.alpha, self.tau).codes(self.leads(readings))

    def by_class(self, readings: np.ndarray) -> np.ndarray:
        return MarginGate(self.kind, self.alpha, self.tau).by_class(readings[:, :-1])

    def alpha_for(self, readings: np.ndarray, no_response: float) -> float:
        """Nearly the widest band that leaves at most this share unanswered. No row is so near that rounding decides."""
        return _PAST_ROUNDING * float(
            np.quantile(confidence(self.leads(readings), MARGINS), no_response, method="lower")
        )
