"""What a student holds for each target, whatever its kind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reticent.answers import Extras, Labels
from reticent.errors import InputError
from reticent.features.encoding import Encoder
from reticent.features.kernel import closeness
from reticent.tables import Table


class Legend(NamedTuple):
    """How to read one card of points."""

    total: str  # what the total means
    step: str  # and a change in it
    label: str = ""  # of a class, which is set against another
    against: str = ""
    worth: float | None = None  # of one point, in the units of a number


class BaseHead(ABC):
    target: Any  # a Target of its own kind
    model: Any  # the built-in model, or the user's learner

    @property
    def threshold(self) -> float | None:
        """Of two classes, the probability from which the second is the answer."""
        return None

    def deciding(self, threshold: float | None, positive: object) -> "BaseHead":
        raise InputError("A threshold needs two classes, and this model predicts a number. Leave it out.")

    @abstractmethod
    def outputs(self, encoder: Encoder, table: Table) -> np.ndarray:
        """Rows by classes, or one column of predictions."""

    @abstractmethod
    def outputs_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        """For private rows. Each row's outputs depend on that row alone, and are NaN where a learner fails."""

    @abstractmethod
    def labels(self, outputs: np.ndarray) -> Labels: ...

    @abstractmethod
    def reasons(self, encoder: Encoder, table: Table, count: int, usual: Table) -> list[np.ndarray]:
        """`usual` are made-up rows to compare with."""

    @abstractmethod
    def points(self, encoder: Encoder, table: Table) -> np.ndarray:
        """Rows by cards. A scorecard's are a sum over the columns."""

    @abstractmethod
    def legends(self) -> list[Legend]:
        """One for each card."""

    def require_extras(self, wanted: Extras) -> None:
        self.extras(np.zeros(0), wanted)

    def extras_of(self, encoder: Encoder, table: Table, labels: Labels, wanted: Extras) -> dict[str, np.ndarray]:
        return self.extras(labels.predictions, wanted)

    def extras(self, predictions: np.ndarray, wanted: Extras) -> dict[str, np.ndarray]:
        """More columns, by name. Raises InputError for any that this kind of target does not have."""
        if wanted.interval is not None:
            raise InputError("Only `--task regression` and `--model odds-ratios` give intervals. Leave out --interval.")
        if wanted.times:
            raise InputError("Only a model from `train --task survival` gives risks by a time. Leave out --at.")
        return {}

    def cautions(self, wanted: Extras) -> list[str]:
        """What the user should know about those columns."""
        return []

    def summary(self) -> dict[str, Any]:
        """What was bought about the target, for the manifest."""
        return {}


# What a model's noisy gradients said about the best log-odds, before any shrinking. It rests on paid values alone.
#
# Evidence from several runs adds up, which models that have each been shrunk do not.


@dataclass(frozen=True)
class Measurement:
    """`values` are `response` times the best weights of the `features`, plus standard normal noise."""

    releases: tuple[str, ...]  # of the runs that paid for it, so that none is counted twice
    response: np.ndarray
    values: np.ndarray
    metric: np.ndarray | None = None  # with `landmarks`, of a kernel
    landmarks: np.ndarray | None = None

    def features(self, points: np.ndarray) -> np.ndarray:
        return measured_features(points, self.metric, self.landmarks)


@dataclass(frozen=True)
class GradientEvidence:
    parts: tuple[Measurement, ...]
    scale: float = 1.0  # by which calibration stretched the weights that these gave

    def reversed(self) -> "GradientEvidence":
        """With the two classes in the other order."""
        return replace(self, parts=tuple(replace(part, values=-part.values) for part in self.parts))


def measured_features(points: np.ndarray, metric: np.ndarray | None, landmarks: np.ndarray | None) -> np.ndarray:
    """An encoder's coordinates, their closeness to each landmark, and a constant."""
    curved = [] if metric is None or landmarks is None else [closeness(points @ metric, landmarks)]
    return np.hstack([points, *curved, np.ones((len(points), 1), dtype=np.float32)])
