"""Harrell's concordance, and the steps of time that it and the life tables are counted in."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from reticent.evaluation.intervals import Interval, half_width
from reticent.evaluation.measures import Lead
from reticent.evaluation.ranks import Ranks, bin_of, buy_ranks
from reticent.evaluation.sample import Groups, Sample
from reticent.models.numeric_heads import TimeHead
from reticent.privacy import RowFunction
from reticent.tables import Table

# Steps of time that hold about equal numbers of rows, and how many rows share the very same time.
#
# Two rows in one step have no known order, unless their times are equal: then an event comes before a censoring, and
# two events are no pair. Times in whole years are mostly so. To count such ties without naming any time, each row
# adds +1 or -1 to its step, by a hash of its time. Equal times add up and different ones cancel, so the product of
# two such totals is on average the number of tied pairs (the sketch of Alon, Matias and Szegedy).

STEPS = 96  # many numbers divide it
_RANKS_SHARE = 0.5
_NEVER = 1e30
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
        """Someone with a competing event never has this one, and so outlasts everyone."""
        return np.where(self.head.target.is_competing(rows), _NEVER, np.nan_to_num(self.head.target.values(rows)))

    def step(self, rows: Table) -> np.ndarray:
        return self.step_at(self.times(rows), self.events(rows) == 1)

    def step_at(self, times: np.ndarray, is_event: np.ndarray | bool) -> np.ndarray:
        steps, until = bin_of(self.ranks.of(times), STEPS), self.steps_until
        is_by_then = np.where(is_event, times <= self.at, times < self.at)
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
    ends = head.times[head.times > head.instant]
    knots = np.r_[ends[0] * _BEFORE, ends, ends[-1] * _BEYOND]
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


# Harrell's concordance, which is about pairs of rows, from sums over single rows.
#
# A noisy table of scores by times stands in for the other row of each pair. The table's own concordance is then put
# right by a paid sum over the real rows, which leaves an error of the second order in the table's noise and
# coarseness.

_TABLE_SHARE = 0.3
_CELLS = np.array([2, 3, 4, 6, 8, 12, 16, 24])  # along each side of the table; they divide the steps
_SLACK = 0.08  # times the lead, over the number of cells: about the most that their coarseness cost in simulations
_CROWDED = 0.15  # times the share of pairs that lie in one cell, as do most in a group at high risk


class _Pairs(NamedTuple):
    lead: float  # the concordant pairs less the discordant ones, as a share of those that can be compared
    pairs: float  # that can be compared, each counted twice
    pulls: np.ndarray  # by event, score and time: how far one such row moves the lead, times the pairs
    squares: float  # of the rows' pulls
    # By cell, for the table's noise: how far one more row moves the concordance, and the logarithm of the pairs.
    slopes: np.ndarray


def buy_concordances(
    sample: Sample, groups: Groups, share: float, line: Timeline, rank: RowFunction, units: float
) -> list[tuple[Interval, Lead]]:
    """For each group. `rank` places a row's score from 0 to 1, and `units` is about how many rows tell anything."""
    signal = units / groups.size / sample.sigma_for(share)
    cells = int(_CELLS[np.searchsorted(_CELLS[1:], math.sqrt(signal) / 3)])
    size, fine = 2 * cells**2, STEPS // cells

    def place(rows: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The group is -1 for a row that is left out."""
        events = line.events(rows)
        return np.where(events < 0, -1, groups.of_row(rows)), events, bin_of(rank(rows), STEPS), line.step(rows)

    def cell(rows: Table) -> np.ndarray:
        group, events, scores, times = place(rows)
        return np.where(group < 0, -1, group * size + (events * cells + scores // fine) * cells + times // fine)

    def pull(pulls: np.ndarray, rows: Table) -> np.ndarray:
        where = place(rows)
        return np.where(where[0] < 0, 0, pulls[where])

    counts, blur = sample.counts("scores by times", _TABLE_SHARE * share, cell, groups.size * size)
    tables = counts.reshape(-1, 2, cells, cells)
    tied = line.tied(np.arange(0, STEPS + 1, fine), tables.sum(axis=(0, 2)))
    found = [_pairs(table, tied) for table in tables]
    reaches = np.array([np.abs(own.pulls).max() + 1e-9 for own in found])
    pulls = np.array([own.pulls for own in found]) / reaches[:, None, None, None]
    totals, sigma = sample.sums("concordance", (0.999 - _TABLE_SHARE) * share, partial(pull, pulls), groups)
    results, second_order = [], 0.6 * size * blur**2
    for group, (own, total, reach) in enumerate(zip(found, totals, reaches, strict=True)):
        pairs, is_known = max(own.pairs, second_order, 1), own.pairs > 4 * second_order
        # The correction is divided by noisy pairs, which leaves the product of the table's two errors.
        (first, both), (_, second) = blur**2 * own.slopes @ own.slopes.T
        value = 0.5 + own.lead / 2 + total * reach / pairs - both * is_known
        noise = math.sqrt(((sigma * reach) ** 2 + second_order**2) / pairs**2 + first * second + both**2)
        censored, events = tables[group]
        crowded = _CROWDED * (events**2 - blur**2 + events * censored).sum() / pairs
        sampling = math.sqrt(own.squares) / pairs
        slack = max(_SLACK * abs(own.lead) / cells, crowded) if is_known else 1
        half = half_width(math.hypot(noise, sampling), slack)
        seen = float(np.clip(value, 0, 1))
        influence = partial(pull, pulls * (np.arange(len(found)) == group)[:, None, None, None] * reach / pairs)
        lead = Lead(value, noise, sampling, influence, reach / pairs, slack)
        results.append((Interval(seen, max(seen - half, 0), min(seen + half, 1), 0.5), lead))
    return results


def _pairs(table: np.ndarray, tied: Tied) -> _Pairs:
    """A cell's rows are spread evenly over its steps. Two rows can be compared if the earlier one had the event.

    Of two rows with the same time, each would then come first half of the time. So for the share that are `tied`, an
    event gains the other half against a censored row, and loses its half against another event.
    """
    fine = STEPS // table.shape[1]
    censored, events = mass = np.kron(table, np.full((1, fine, fine), fine**-2.0))
    order = np.sign(np.subtract.outer(np.arange(STEPS), np.arange(STEPS)))
    # A step of the first row by one of the second: the chance that the second is an event that the first outlasts.
    outlasts_event, censored_outlasts = (
        (1 + order) / 2 + np.kron(np.diag(shares), np.full((fine, fine), half))
        for shares, half in ((tied.events, -0.5), (tied.mixed, 0.5))
    )
    later = np.array([0 * events, events @ outlasts_event + censored @ censored_outlasts])
    earlier = np.array([events @ censored_outlasts.T, events @ outlasts_event.T])
    agree, compare = order @ (later - earlier), (later + earlier).sum(axis=1, keepdims=True)
    pairs = float((mass * compare).sum())
    lead = float(np.clip((mass * agree).sum() / max(pairs, 1e-9), -1, 1))
    pulls = agree - lead * compare
    slopes = np.array([pulls, 2 * np.broadcast_to(compare, pulls.shape)]) / max(pairs, 1)
    slopes = slopes.reshape(2, 2, -1, fine, table.shape[1], fine).mean(axis=(3, 5)).reshape(2, -1)
    return _Pairs(lead, pairs, pulls, float((np.maximum(mass, 0) * pulls**2).sum()), slopes)
