"""Which columns of new rows differ from those that a model or a profile saw, by more than both sides' noise."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy

from reticent.errors import InputError
from reticent.features.column_counts import ColumnCounts, share_errors
from reticent.privacy import purposes
from reticent.profiles.ranges import Bins, CategoryBins, cut_as_before
from reticent.runs.receipt import Receipt
from reticent.runs.run import Run
from reticent.tables import CategoryColumn, Column, DateColumn, NumberColumn, Table
from reticent.tables.cells.dates import moment_of

_FALSE_ALARM = 0.02  # for all the columns together
_RANKS, _MOST_VALUES = (0.1, 0.3, 0.5, 0.7, 0.9), 10
_NEGLIGIBLE = 0.01  # a change in a share that is too small to matter, however many rows show it
_BLIND = 0.75  # if a change in a share must be larger than this to show, finding none says nothing
_BEYOND_AN_END = 0.15  # the share of rows that may lie beyond a range that was found privately
_MADE_UP_SLACK = 0.3  # made-up rows are spread evenly over bins, each of which may hold so many real ones


@dataclass(frozen=True)
class Change:
    column: str
    what: str  # the rows whose share changed most, such as "missing"
    before: float
    now: float

    def __str__(self) -> str:
        return f"{self.column}: the share of rows that are {self.what} went from {self.before:.0%} to {self.now:.0%}"


@dataclass(frozen=True)
class Drift:
    changes: tuple[Change, ...]  # the largest first
    compared: tuple[str, ...]
    smallest_seen: float  # about the least change in a share that would be noticed, in a usual column
    receipt: Receipt  # of this run alone
    earlier: Receipt  # of the model or the profile, whose figures the changes repeat

    @property
    def changed(self) -> list[str]:
        return [change.column for change in self.changes]

    @property
    def together(self) -> Receipt:
        """The guarantee for someone who is in both the earlier rows and the new ones."""
        return self.receipt.resting_on((*self.earlier.runs, *self.receipt.runs))

    def to_json(self) -> dict[str, Any]:
        paid = {key: getattr(self.receipt, key) for key in ("epsilon", "delta", "unit", "dataset", "release")}
        paid |= {"private": self.together.private}
        paid |= {"together": {key: getattr(self.together, key) for key in ("epsilon", "delta", "unit")}}
        found = {"changes": list(map(asdict, self.changes)), "compared": self.compared}
        return {"changed": self.changed, **found, "smallest_seen": self.smallest_seen, **paid}


def counts_of(name: str, bins: Bins, units: float, slack: float = 0) -> ColumnCounts:
    """From bins that were bought. Those that were lost in the noise have been dropped, which biases the rest."""
    size, places = len(bins.counts), np.arange(len(bins.counts))
    slack += _NEGLIGIBLE + abs(1 - bins.counts.sum() / units) + bins.sigma / units
    if isinstance(bins, CategoryBins):
        common = np.sort(np.argsort(-bins.counts[:-1], kind="stable")[:_MOST_VALUES])
        sums = np.vstack([np.eye(size)[common], ~np.isin(places, common)])
        shares, errors = share_errors(sums, bins.counts, bins.sigma)
        return ColumnCounts(
            name, shares, errors, np.full(len(sums), slack), values=tuple(bins.values[p] for p in common)
        )
    ranks = np.cumsum(bins.counts[:-2]) / max(bins.counts[:-1].sum(), 1)
    inner = np.unique([np.abs(ranks - rank).argmin() for rank in _RANKS] if len(ranks) else np.zeros(0, dtype=int))
    edges = np.r_[bins.lows[0], bins.borders[inner], np.nextafter(bins.highs[-1], np.inf)]
    sums = np.vstack([places <= np.r_[-1, inner, size - 2][:, None], places == size - 1]).astype(float)
    shares, errors = share_errors(sums, bins.counts, bins.sigma)
    unseen = 3 * bins.sigma / units * (not bins.counts[-1])  # so many missing cells would have been taken for noise
    slacks = slack + unseen + np.r_[_BEYOND_AN_END, 0 * inner, _BEYOND_AN_END, 0]
    return ColumnCounts(
        name, shares, errors, slacks, edges, (), bins.kind.unit, isinstance(bins.kind, DateColumn), bins.codes
    )


def rough_counts(columns: Mapping[str, Column | None], rows: Table) -> tuple[ColumnCounts, ...]:
    """For a model that bought no counts of its own, from rows like those that it learnt from."""
    scalars = {name: c for name, c in columns.items() if isinstance(c, NumberColumn | CategoryColumn)}
    cuts = {name: cut_as_before(column, rows, name, len(rows)) for name, column in scalars.items()}
    return tuple(counts_of(name, cut, len(rows), _MADE_UP_SLACK) for name, cut in cuts.items())


def buy_drift(run: Run, before: Sequence[ColumnCounts], gone: Sequence[str], earlier: Receipt) -> Drift:
    """The columns that are `gone` from the header have changed too."""
    cells = {own.name: (own.cell, own.sums.shape[1]) for own in before}
    counts, sigma = run.held.histograms(purposes.CHANGES, run.budget.share_left, cells)
    bar, changes, reaches = -scipy.special.ndtri(_FALSE_ALARM / 2 / sum(len(own.shares) for own in before)), [], []
    for own in before:
        now = share_errors(own.sums, counts[own.name], sigma)[0]
        # Its error is taken as it would be if nothing had changed.
        errors = share_errors(own.sums, run.count.value * _by_cell(own), sigma)[1]
        gaps, reach = np.abs(now - own.shares), bar * np.hypot(own.errors, errors) + own.slack
        reaches.append(np.median(reach))
        if (is_clear := gaps > reach).any():
            worst = len(gaps) - 1 if is_clear[-1] and own.edges is not None else int((gaps * is_clear).argmax())
            changes.append(Change(own.name, _rows_counted(own, worst), float(own.shares[worst]), float(now[worst])))
    if not (changes or gone) and min(reaches) > _BLIND:
        raise InputError("There are too few rows to see any change. Check the file, or use a larger epsilon.")
    changes += [Change(name, "without this column", 0.0, 1.0) for name in gone]
    changes.sort(key=lambda change: -abs(change.now - change.before))
    receipt = run.receipt("drift", "", None, ())
    return Drift(tuple(changes), (*(own.name for own in before), *gone), float(np.median(reaches)), receipt, earlier)


def _by_cell(own: ColumnCounts) -> np.ndarray:
    return (
        own.shares
        if own.edges is None
        else np.r_[np.diff(np.r_[0, own.shares[:-1], 1 - own.shares[-1]]), own.shares[-1]]
    )


def _rows_counted(own: ColumnCounts, place: int) -> str:
    if own.edges is None:
        return (
            (repr(own.values[place]) if own.values[place] else "empty")
            if place < len(own.values)
            else "empty or of another value"
        )
    if place == len(own.edges):
        return "missing or unreadable"
    edge = float(own.edges[place])
    if own.is_date:
        return f"before {moment_of(min(edge, 2958465)):%Y-%m-%d}"
    return "0 or less" if 0 < edge < 1e-300 else f"below {edge:,.0f}" if abs(edge) >= 1000 else f"below {edge:.4g}"
