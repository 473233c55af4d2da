"""Harrell's concordance, which is about pairs of rows, from sums over single rows.

A noisy table of scores by times stands in for the other row of each pair. The table's own concordance is then put
right by a paid sum over the real rows, which leaves an error of the second order in the table's noise and coarseness.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from reticent.core import RowFunction
from reticent.evaluation.comparison import Lead
from reticent.evaluation.intervals import Interval, half_width
from reticent.evaluation.ranks import bin_of
from reticent.evaluation.sample import Groups, Sample
from reticent.evaluation.timeline import STEPS, Tied, Timeline
from reticent.tables import Table

_TABLE_SHARE = 0.3
_CELLS = np.array([2, 3, 4, 6, 8, 12, 16, 24])  # along each side of the table; they divide the steps
_SLACK = 0.08  # times the lead, over the number of cells: about the most that their coarseness cost in simulations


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
        sampling, slack = math.sqrt(own.squares) / pairs, _SLACK * abs(own.lead) / cells if is_known else 1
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
