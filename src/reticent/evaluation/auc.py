"""The area under the ROC curve: the chance that a positive row has a higher risk than a negative one.

The area under a histogram's curve would be biased by its bins, and would carry the noise of them all. So the histogram
gives only a first guess at each row's *placement*, the share of the other class that it is rightly ranked against.
A second release adds up the rows' placements, and corrects the guess (a one-step estimator). What is left of the
histogram's error is the product of its errors on the two classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reticent.evaluation.intervals import Interval, half_width, plausible
from reticent.evaluation.measures import Lead
from reticent.evaluation.ranks import Flagging, bin_of
from reticent.evaluation.sample import Groups, Sample
from reticent.tables import Table

CHANCE = 0.5
_LEAST_SPREAD = 1 / 3  # the variance of placements over AUC × (1 - AUC), for a model that knows nothing
_SIGMAS_FOR_A_CLASS = 2.5


@dataclass(frozen=True)
class Area:
    """A class that is lost in the noise leaves the area wholly unknown."""

    value: float = CHANCE
    guess: float = CHANCE
    noise: float = 0.0
    spread: float = 0.0  # the sampling variance is this times AUC × (1 - AUC)
    scaling: float = 0.0  # the relative error of the class sizes, by which the correction was divided
    is_known: bool = False

    @property
    def sampling(self) -> float:
        near = np.clip(self.value, self.noise + self.spread, 1 - self.noise - self.spread)
        return float(np.sqrt(self.spread * max(near * (1 - near), 0)))

    @property
    def interval(self) -> Interval:
        if not self.is_known:
            return Interval(CHANCE, 0, 1, CHANCE)
        found = plausible(
            self.value,
            lambda area: self.value - area,
            lambda area: self.noise**2 + self.spread * area * (1 - area) + (self.scaling * (area - self.guess)) ** 2,
        )
        return replace(found, baseline=CHANCE)


class Placements:
    """From noisy counts of groups by truth by bins. A group uses only the first of its `bins`."""

    def __init__(self, flagging: Flagging, groups: Groups, counts: np.ndarray, bins: np.ndarray) -> None:
        self._flagging, self._groups, self._bins = flagging, groups, bins
        masses = (np.maximum(counts, 0) + 1e-3) * (np.arange(counts.shape[2]) < bins[:, None, None])
        self._masses = masses / masses.sum(axis=2, keepdims=True)
        self._below = np.cumsum(self._masses, axis=2) - self._masses
        middles = self._below + self._masses / 2
        self.guesses = (self._masses[:, 1] * middles[:, 0]).sum(axis=1).clip(0.005, 0.995)
        squares = np.stack([1 - middles[:, 1], middles[:, 0]], axis=1) ** 2 + self._masses[:, ::-1] ** 2 / 12
        variances = (self._masses * squares).sum(axis=2) - self.guesses[:, None] ** 2
        self.spreads = (variances / (self.guesses * (1 - self.guesses))[:, None]).clip(_LEAST_SPREAD, 1)
        self.reaches = np.maximum(self.guesses, 1 - self.guesses)

    def side(self, rows: Table) -> np.ndarray:
        truth = self._flagging.truth(rows)
        return np.where(truth < 0, -1, 2 * self._groups.of_row(rows) + truth)

    def residual(self, rows: Table) -> np.ndarray:
        """Each row's placement less the guess, as a share of the most that this can be."""
        group, is_positive = self._groups.of_row(rows), self._flagging.truth(rows) == 1
        rank, bins = self._flagging.rank(rows), self._bins[group]
        place = group, (~is_positive).astype(np.int64), bin_of(rank, bins)
        under = self._below[place] + (rank * bins - place[2]) * self._masses[place]
        return np.asarray((np.where(is_positive, under, 1 - under) - self.guesses[group]) / self.reaches[group])


def buy_areas(sample: Sample, share: float, placements: Placements, sizes: np.ndarray, sigma: float) -> list[Area]:
    """`sizes` are groups by truth, each with noise `sigma`."""
    sums, noise = sample.sums("AUC", share, placements.residual, Groups(placements.side, sizes.size))
    return [
        Area(
            value=float(guess + reach * (own / size).sum()),
            guess=float(guess),
            noise=float(reach * noise * np.linalg.norm(1 / size)),
            spread=float((spread / size).sum()),
            scaling=float(sigma / size.min()),
            is_known=True,
        )
        if size.min() > max(_SIGMAS_FOR_A_CLASS * sigma, 1)
        else Area()
        for own, size, guess, reach, spread in zip(
            sums.reshape(-1, 2), sizes, placements.guesses, placements.reaches, placements.spreads, strict=True
        )
    ]


def lead_of(areas: Sequence[Area], placements: Sequence[Placements], sizes: Sequence[np.ndarray]) -> Lead:
    """The mean over classes, of everyone's areas."""
    weights = [
        own.reaches[0] / np.maximum(size, 1) * area.is_known / len(areas)
        for area, own, size in zip(areas, placements, sizes, strict=True)
    ]

    def influence(rows: Table) -> np.ndarray:
        total = np.zeros(len(rows))
        for own, weight in zip(placements, weights, strict=True):
            total += own.residual(rows) * np.append(weight, 0)[own.side(rows)]
        return total

    # A row is positive for one class, and negative for the others.
    reach = sum(weight[0] for weight in weights) + max(0, *(weight[1] - weight[0] for weight in weights))
    value, noise, sampling, slack = _mean(areas)
    return Lead(value, noise, sampling, influence, float(reach), slack)


def mean_area(areas: Sequence[Area]) -> Interval:
    if len(areas) == 1:
        return areas[0].interval
    value, noise, sampling, slack = _mean(areas)
    value, half = float(np.clip(value, 0, 1)), half_width(float(np.hypot(noise, sampling)), slack)
    return Interval(value, max(value - half, 0), min(value + half, 1), CHANCE)


def _mean(areas: Sequence[Area]) -> tuple[float, float, float, float]:
    """The classes' noises are independent. Their sampling errors are not, so those are added in full."""
    noises = [np.hypot(area.noise, area.scaling * (area.value - area.guess)) for area in areas]
    return (
        float(np.mean([area.value for area in areas])),
        float(np.linalg.norm(noises)) / len(areas),
        float(np.mean([area.sampling for area in areas])),
        CHANCE * sum(not area.is_known for area in areas) / len(areas),
    )
