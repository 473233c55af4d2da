"""One class against the rest, as row functions."""

from dataclasses import dataclass

import numpy as np

from reticent.evaluation.ranks import Ranks, bin_of
from reticent.models.student import Head
from reticent.tables import Table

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
