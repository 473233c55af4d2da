"""A bought scale from 0 to 1, along which the rows are spread about evenly. Equal steps on it make good bins."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.evaluation.sample import Sample
from reticent.models.student import Head
from reticent.privacy import RowFunction
from reticent.tables import Table

# Each round zooms in on where the last one found the rows, however narrow that is.
_ROUNDS, _BINS = 3, 12


@dataclass(frozen=True)
class Ranks:
    knots: np.ndarray
    ranks: np.ndarray  # both rise strictly

    @classmethod
    def prior(cls, scale: float, furthest: float) -> "Ranks":
        """Half of it lies within `scale` of 0, and its tails are long."""
        knots = np.sinh(np.linspace(-1, 1, 121) * np.arcsinh(furthest))
        angles = np.arctan(knots / scale)
        return cls(knots, (angles - angles[0]) / (angles[-1] - angles[0]))

    def of(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.knots, self.ranks)

    def at(self, ranks: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(ranks, self.ranks, self.knots))

    def refined(self, masses: np.ndarray) -> "Ranks":
        """The scale on which equal steps of this one have these positive masses."""
        edges = np.linspace(0, 1, len(masses) + 1)
        knots = np.union1d(self.knots, self.at(edges))
        return Ranks(knots, np.interp(self.of(knots), edges, np.r_[0, np.cumsum(masses)] / masses.sum()))


def bin_of(ranks: np.ndarray, bins: np.ndarray | int) -> np.ndarray:
    return np.minimum(ranks * bins, bins - 1).astype(np.int64)


def buy_ranks(
    sample: Sample,
    purpose: str,
    share: float,
    start: Ranks,
    value: RowFunction,
    side: RowFunction,
    sizes: np.ndarray,
    rounds: int = _ROUNDS,
) -> Ranks:
    """Each side weighs the same, so a rare class gets bins too. `sizes` counts them roughly; side -1 is left out."""

    def cell(ranks: Ranks, rows: Table) -> np.ndarray:
        sides = side(rows)
        return np.where(sides < 0, -1, sides * _BINS + bin_of(ranks.of(np.nan_to_num(value(rows))), _BINS))

    for _ in range(rounds):
        counts, sigma = sample.counts(purpose, share / rounds, partial(cell, start), len(sizes) * _BINS)
        # A side that is lost in the noise gets little say.
        masses = np.maximum(counts.reshape(-1, _BINS) - sigma, 0) / np.maximum(sizes, 5 * sigma)[:, None]
        start = start.refined(masses.sum(axis=0) + 0.05 / _BINS)
    return start


# One class against the rest, as row functions.

_LARGEST_LOGIT = 750.0  # beyond that of the smallest float
PRIOR = Ranks.prior(2, _LARGEST_LOGIT)


@dataclass(frozen=True)
class Flagging:
    head: Head
    outputs: str
    code: int  # of the class that is flagged
    ranks: Ranks = PRIOR  # of the logits of its risk
    scales: tuple[float, float] = (1.0, 1.0)  # by truth: what turns a total of the sample into one of weights

    @property
    def label(self) -> str:
        return self.head.target.classes[self.code]

    @property
    def odds(self) -> float:
        return self.scales[1] / self.scales[0]

    def scale(self, rows: Table) -> np.ndarray:
        return np.where(self.truth(rows) == 1, self.scales[1], self.scales[0])

    def truth(self, rows: Table) -> np.ndarray:
        """1 for the class and 0 for another; -1 if the row has no known label, or the model failed on it."""
        codes = self.head.target.codes(rows)
        return np.where((codes < 0) | np.isnan(rows.columns[self.outputs]).any(axis=1), -1, codes == self.code)

    def risk(self, rows: Table) -> np.ndarray:
        return np.asarray(np.nan_to_num(rows.columns[self.outputs][:, self.code]).clip(0, 1))

    def logit(self, rows: Table) -> np.ndarray:
        risk = self.risk(rows)
        with np.errstate(divide="ignore"):
            return np.asarray((np.log(risk) - np.log1p(-risk)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))

    def rank(self, rows: Table) -> np.ndarray:
        return self.ranks.of(self.logit(rows))

    def bin(self, rows: Table, bins: np.ndarray | int) -> np.ndarray:
        return bin_of(self.rank(rows), bins)

    def is_flagged(self, rows: Table, threshold: float | None) -> np.ndarray:
        """Just as `predict` decides."""
        return np.asarray(self.head.decide(rows.columns[self.outputs], threshold) == self.code)
