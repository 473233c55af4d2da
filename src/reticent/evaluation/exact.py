"""Exact scores for numbers and times, on rows that get no privacy."""

import bisect
from dataclasses import dataclass

import numpy as np

from reticent.answers import Extras
from reticent.evaluation.numbers import USUAL_INTERVAL, amount
from reticent.evaluation.times import usual_time
from reticent.models.numeric_heads import NumberHead, TimeHead
from reticent.tables import Table


@dataclass(frozen=True)
class NumberScores:
    rows: int
    rmse: float
    mae: float
    r2: float
    coverage: float  # of the 90% intervals

    @classmethod
    def of(cls, head: NumberHead, predictions: np.ndarray, table: Table) -> "NumberScores":
        values = head.target.values(table)
        lower, upper = head.extras(predictions, Extras(USUAL_INTERVAL)).values()
        errors, covered = predictions - values, (lower <= values) & (values <= upper)
        squares = float(np.mean(errors**2))
        explained = 1 - squares / float(values.var()) if values.var() else 0.0
        return cls(len(table), squares**0.5, float(np.abs(errors).mean()), explained, float(covered.mean()))

    def __str__(self) -> str:
        errors = f"RMSE {amount(self.rmse)}, MAE {amount(self.mae)}"
        return f"R² {self.r2:.3f} on {self.rows:,} test rows ({errors}; 90% intervals cover {self.coverage:.1%})"


@dataclass(frozen=True)
class TimeScores:
    rows: int
    concordance: float
    at: float  # the time of the two risks
    mean_risk: float
    observed_risk: float

    @classmethod
    def of(cls, head: TimeHead, predictions: np.ndarray, table: Table) -> "TimeScores":
        target, at = head.target, usual_time(head)
        times, events, entries = target.values(table), target.codes(table) == 1, target.entries(table)
        is_competing, mean_risk = target.is_competing(table), float(head.risks(predictions, at).mean())
        ranking = concordance(np.where(is_competing, np.finfo(float).max, times), events, predictions, entries)
        return cls(len(table), ranking, at, mean_risk, observed_risk(times, events, at, entries, is_competing))

    def __str__(self) -> str:
        risks = f"by {self.at:g}, a mean risk of {self.mean_risk:.1%} against {self.observed_risk:.1%} observed"
        return f"Concordance {self.concordance:.3f} on {self.rows:,} test rows ({risks})"


def concordance(times: np.ndarray, events: np.ndarray, scores: np.ndarray, entries: np.ndarray | None = None) -> float:
    """Harrell's. Tied scores count half. At one time, a censored row outlasts an event, and two events are no pair.

    A row is compared only with the events that come after its entry.
    """
    counts = _pairs(times, events, scores)
    if entries is not None and (is_late := entries > 0).any():
        is_event = np.r_[np.ones(events.sum(), dtype=bool), np.zeros(is_late.sum(), dtype=bool)]
        both = np.r_[times[events], entries[is_late]], is_event, np.r_[scores[events], scores[is_late]]
        counts -= _pairs(*both) - _pairs(times[events], events[events], scores[events])
    return float(counts[0] / counts[1]) if counts[1] else 0.5


def _pairs(times: np.ndarray, events: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The number in which the event has the higher score, and the number in all."""
    order, later, right, pairs = np.lexsort((events, -times)), list[float](), 0.0, 0
    for run in np.split(order, np.flatnonzero((np.diff(times[order]) != 0) | np.diff(events[order])) + 1):
        own = scores[run].tolist()
        if events[run].any():
            right += sum(bisect.bisect_left(later, score) + bisect.bisect_right(later, score) for score in own) / 2
            pairs += len(own) * len(later)
        for score in own:
            bisect.insort(later, score)
    return np.array([right, pairs])


def observed_risk(
    times: np.ndarray,
    events: np.ndarray,
    at: float,
    entries: np.ndarray | float = 0,
    is_competing: np.ndarray | bool = False,
) -> float:
    """The risk of the event by then: Aalen and Johansen's, which without competing events is Kaplan and Meier's."""
    moments, places = np.unique(times, return_inverse=True)
    late = np.sort(np.extract(np.greater(entries, 0), entries))
    at_risk = np.cumsum(np.bincount(places)[::-1])[::-1] - (len(late) - np.searchsorted(late, moments))
    own, either = (np.bincount(places, ended) / at_risk for ended in (events, events | is_competing))
    return float((np.r_[1, np.cumprod(1 - either)[:-1]] * own)[moments <= at].sum())
