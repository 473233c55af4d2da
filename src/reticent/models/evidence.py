"""What a model's noisy gradients said about the best log-odds, before any shrinking. It rests on paid values alone.

Evidence from several runs adds up, which models that have each been shrunk do not.
"""

from dataclasses import dataclass, replace

import numpy as np

from reticent.features.geometry import closeness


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
class Evidence:
    parts: tuple[Measurement, ...]
    scale: float = 1.0  # by which calibration stretched the weights that these gave

    def reversed(self) -> "Evidence":
        """With the two classes in the other order."""
        return replace(self, parts=tuple(replace(part, values=-part.values) for part in self.parts))


def measured_features(points: np.ndarray, metric: np.ndarray | None, landmarks: np.ndarray | None) -> np.ndarray:
    """An encoder's coordinates, their closeness to each landmark, and a constant."""
    curved = [] if metric is None or landmarks is None else [closeness(points @ metric, landmarks)]
    return np.hstack([points, *curved, np.ones((len(points), 1), dtype=np.float32)])
