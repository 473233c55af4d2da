"""What a trainer needs from a target."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reticent.privacy import PrivateDataset
from reticent.tables import Table, Target, Task


@dataclass(frozen=True)
class Count:
    """A noisy number of units."""

    value: float
    sigma: float

    def thinned(self, chance: float) -> "Count":
        """The count of a part, in which each unit lies with this chance."""
        spread = math.sqrt(self.value * chance * (1 - chance))
        return Count(self.value * chance, math.hypot(self.sigma * chance, spread))


class Outcome(Protocol):
    """A target, with the paid facts about it. It holds nothing secret."""

    @classmethod
    def buy(cls, data: PrivateDataset, task: Task, name: str, units: Count) -> "Outcome":
        """Spend a little to learn what the task leaves open about the column `name`."""

    @staticmethod
    def share_set_apart(units: float) -> float:
        """Of the units, to calibrate intervals on. They are not learnt from."""

    @property
    def target(self) -> Target: ...

    @property
    def counts(self) -> np.ndarray:
        """How many units are in each stratum, roughly."""

    def thinned(self, chance: float) -> "Outcome":
        """For a part of the units, in which each lies with this chance."""

    def strata(self, rows: Table) -> np.ndarray:
        """A row function: each row's class, or for another kind of target, its half. It is -1 where there is none."""

    @property
    def calibration_need(self) -> float:
        """How much of the budget its calibration takes, beside that of classes."""

    @property
    def notes(self) -> list[str]: ...

    @property
    def outputs(self) -> int:
        """How many logits a model needs."""

    @property
    def baseline(self) -> np.ndarray:
        """The outputs of the best model that reads no column."""

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:
        """From rows by outputs to what a stored model gives. It is linear."""

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        """For each row of outputs, the trace of the loss's expected Hessian. Two even classes have a half."""

    def clipping_bias(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """What to add to the outputs, on typical rows, of a descent that settled with its gradients cut to `clip`."""

    def examples(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        """A row function: what `loss` takes as each row's target, and whether the row can be learnt from."""

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A row function: the slope of the loss in each logit. Both are outputs by rows."""
