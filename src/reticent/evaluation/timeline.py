"""Steps of time that hold about equal numbers of rows, and how many rows share the very same time.

Two rows in one step have no known order, unless their times are equal: then an event comes before a censoring, and two
events are no pair. Times in whole years are mostly so. To count such ties without naming any time, each row adds +1 or
-1 to its step, by a hash of its time. Equal times add up and different ones cancel, so the product of two such totals
is on average the number of tied pairs (the sketch of Alon, Matias and Szegedy).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reticent.core import RowFunction
from reticent.evaluation.ranks import Ranks, bin_of, buy_ranks
from reticent.evaluation.sample import Groups, Sample
from reticent.models.numeric_heads import TimeHead
from reticent.tables import Table

STEPS = 96  # many numbers divide it
_RANKS_SHARE = 0.5
# The search for steps starts from the model's pieces of time, with more before the first of them and after the last.
_BEFORE, _BEYOND = np.array([0, 1e-4, 1e-3, 0.01, 0.1, 0.3]), np.array([1.5, 3, 10, 1000])


class Tied(NamedTuple):
    """In each piece of time, the shares of pairs whose times are equal."""

    events: np.ndarray  # of two events
    mixed: np.ndarray  # of an event and a censoring
    least_mixed: np.ndarray  # the same, allowing for its noise


@dataclass(frozen=True)
class Timeline:
    head: TimeHead
    events: RowFunction  # 1 for an event, 0 for a censored row, and -1 for one that is left out
    at: float  # the time of the risks
    ranks: Ranks
    signed: np.ndarray  # noisy totals, by event and step
    sigma: float

    @property
    def steps_until(self) -> int:
        """How many steps there are up to the time of the risks. Whoever is censored just then lies in the next."""
        return int(np.clip(round(float(self.ranks.of(np.array(self.at))) * STEPS), 1, STEPS - 1))

    def times(self, rows: Table) -> np.ndarray:
        return np.asarray(np.nan_to_num(self.head.target.values(rows)))

    def step(self, rows: Table) -> np.ndarray:
        times, until = self.times(rows), self.steps_until
        steps = bin_of(self.ranks.of(times), STEPS)
        is_by_then = np.where(self.events(rows) == 1, times <= self.at, times < self.at)
        return np.where(is_by_then, np.minimum(steps, until - 1), np.maximum(steps, until))

    def tied(self, edges: np.ndarray, counts: np.ndarray) -> Tied:
        """For the pieces between these steps. `counts` are everyone's noisy ones, by event and piece."""
        (censored, events), noise = self.signed[:, : edges[-1]], self.sigma**2
        both, mixed, variance = (
            np.add.reduceat(terms, edges[:-1])
            for terms in (events**2 - noise, events * censored, noise * (events**2 + censored**2 - noise))
        )
        least = mixed - np.sqrt(np.maximum(variance, noise**2))
        censored, events = np.maximum(counts, 1)
        shares = both / events**2, mixed / (events * censored), least / (events * censored)
        return Tied(*np.clip(shares, 0, 1))


def buy_timeline(
    sample: Sample, share: float, head: TimeHead, events: RowFunction, at: float, sizes: np.ndarray
) -> Timeline:
    """`sizes` count the censored rows and the events roughly."""
    knots = np.r_[head.times[1] * _BEFORE, head.times[1:], head.times[-1] * _BEYOND]
    line = Timeline(head, events, at, Ranks(knots, np.linspace(0, 1, len(knots))), np.zeros(0), 0)
    ranks = buy_ranks(sample, "range of times", _RANKS_SHARE * share, line.ranks, line.times, events, sizes)
    line, salt = replace(line, ranks=ranks), sample.data.budget.entropy.words(1)[0]

    def cell(rows: Table) -> np.ndarray:
        return np.where(events(rows) < 0, -1, events(rows) * STEPS + line.step(rows))

    def sign(rows: Table) -> np.ndarray:
        bits = (line.times(rows).astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        return np.where(pd.util.hash_array(bits ^ salt) % 2, 1.0, -1.0)

    signed, sigma = sample.sums("tied times", (1 - _RANKS_SHARE) * share * (1 - 1e-9), sign, Groups(cell, 2 * STEPS))
    return replace(line, signed=signed.reshape(2, STEPS), sigma=sigma)
