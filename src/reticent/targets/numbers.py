"""A target that is a number: buying its range, and the squared loss on its warped values."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reticent.privacy import PrivateDataset
from reticent.tables import NumberTarget, Table, Task
from reticent.targets.distribution import Distribution, Warp, buy_distribution
from reticent.targets.outcome import Count

# A model's output is the warped value times this. With a curvature of a half, the loss then looks like that of two
# even classes, which the trainers are tuned for, once half of the variance has been explained.
OUTPUT_SCALE, _CURVATURE = 2.0, 0.5
_BESIDE_A_SPIKE = 0.1  # the most rows that may have another value
_FURTHEST = 50  # warped; it only keeps the arithmetic finite


class Spike(NamedTuple):
    """One value that nearly all rows have, such as a claim of 0."""

    value: float
    mean_step: float  # from it, over all rows
    usual_step: float  # of the other rows


@dataclass(frozen=True)
class Numbers:
    target: NumberTarget
    distribution: Distribution
    warp: Warp
    outputs = 1

    @classmethod
    def buy(cls, data: PrivateDataset, task: Task, name: str, units: Count) -> "Numbers":
        found = buy_distribution(data, target := task.numeric[name], units.value, 1 / len(task.targets))
        trim = float(np.clip(found.sigma / found.units, 0.001, 0.03))
        values = found.quantiles(np.linspace(0, 1, 1001).clip(trim, 1 - trim))
        return cls(target, found, Warp.fit(values, may_curve=not task.is_additive))

    @staticmethod
    def share_set_apart(units: float) -> float:
        """For intervals. Their coverage varies by about two points with 600 units, and by one with 1,500."""
        return min(0.2, 16 * units**-0.55)

    @property
    def counts(self) -> np.ndarray:
        return np.full(2, self.distribution.units / 2)

    def thinned(self, chance: float) -> "Numbers":
        return replace(self, distribution=replace(self.distribution, counts=self.distribution.counts * chance))

    def strata(self, rows: Table) -> np.ndarray:
        values = self.target.values(rows)
        return np.where(np.isnan(values), -1, self.warp(values) > 0)

    @property
    def bounds(self) -> tuple[float, float]:
        """Of predictions. The rarest values cannot be bought, so there is room beyond those that were."""
        if self.target.bounds:
            return self.target.bounds
        low, high = self.distribution.quantiles(np.array([0, 1]))
        room = (high - low) * (4 if self.warp.is_curved else 0.5)
        return float(max(low - room, self.floor)), float(high + room)

    @property
    def spike(self) -> Spike | None:
        values = self.distribution.quantiles(np.linspace(0, 1, 20_001))
        steps = values - (value := float(np.median(values)))
        if not 0 < (steps != 0).mean() < _BESIDE_A_SPIKE or steps.min() < 0 < steps.max():
            return None
        return Spike(value, float(steps.mean()), float(np.median(steps[steps != 0])))

    @property
    def long_side(self) -> float:
        """The sign of the long tail, or 0."""
        values = self.distribution.quantiles(np.linspace(0.002, 0.998, 500))
        return Warp.fit(values, may_curve=True).long_side

    @property
    def floor(self) -> float:
        return -math.inf if self.distribution.has_negatives else 0.0

    @property
    def calibration_need(self) -> float:
        """The mean of a long tail is dear."""
        return 6.0 if self.spike else 1.3 + 5 * min(self.warp.scale, 1) * self.warp.is_curved

    @property
    def notes(self) -> list[str]:
        found, notes = self.distribution, []
        if found.unusable:
            notes.append(f"About {found.unusable:.0f} units are not learnt from: {self.target.why_unusable}.")
        if not np.ptp(ends := found.quantiles(np.array([0, 1]))):
            notes.append(
                f"Too few values of {self.target.name!r} differ from {ends[0] + 0:g} to learn from privately, so "
                "expect little more than that number."
            )
        return notes

    @property
    def baseline(self) -> np.ndarray:
        return np.zeros(1)

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        return np.full(len(outputs), _CURVATURE)

    def clipping_bias(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """It depends on the residuals' skew, which calibration measures."""
        return np.zeros(1)

    def examples(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        warped = self.warp(self.target.values(rows))
        return OUTPUT_SCALE * np.nan_to_num(warped).clip(-_FURTHEST, _FURTHEST), ~np.isnan(warped)

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(np.float32(_CURVATURE) * (logits - targets))
