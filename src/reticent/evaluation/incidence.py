"""The observed risk where rows enter late, or another event can rule this one out (Aalen and Johansen)."""

import numpy as np

from reticent.evaluation.concordance import Timeline
from reticent.evaluation.intervals import Interval, Z, half_width
from reticent.evaluation.sample import Groups, Sample, Sizes
from reticent.privacy import purposes
from reticent.tables import Table
from reticent.targets.distribution import unit_radius
from reticent.targets.weights import row_weights

_KINDS = 3  # of exit: censored, the event, and a competing one
_ENTRIES_SHARE = 0.4


def buy_incidence(
    sample: Sample, groups: Groups, share: float, line: Timeline, edges: np.ndarray
) -> tuple[Sizes, list[Interval]]:
    """For each group. `edges` cut the timeline's steps into pieces, after which there is one for all later times."""
    target, pieces = line.head.target, len(edges)

    def place(rows: Table, times: np.ndarray, is_event: np.ndarray | bool) -> np.ndarray:
        piece, group = (
            np.searchsorted(edges[1:], line.step_at(np.nan_to_num(times), is_event), "right"),
            groups.of_row(rows),
        )
        return np.where((line.events(rows) < 0) | (group < 0), -1, group * pieces + piece)

    def exit_cell(rows: Table) -> np.ndarray:
        kind = np.where(target.is_competing(rows), 2, line.events(rows) == 1)
        return np.asarray(_KINDS * place(rows, target.values(rows), kind > 0) + kind)

    def entry_cell(rows: Table) -> np.ndarray:
        return np.where((entries := target.entries(rows)) > 0, place(rows, entries, False), -1)

    def netted(rows: Table) -> np.ndarray:
        cells, every = (exit_cell(rows)[:, None], _KINDS * entry_cell(rows)[:, None]), np.arange(size)
        return ((cells[0] == every).astype(np.float32) - (cells[1] == every)) * row_weights(rows)[:, None]

    for_entries, size = _ENTRIES_SHARE * share * bool(target.entry), groups.size * pieces * _KINDS
    if target.entry and sample.rows_each > 1:
        # A limit on a person's rows would weigh down the survivors, who have the most periods. With an entry as the
        # opposite of a censoring, a person's periods add up to one row.
        rows, blur = sample.counts(
            "rows", for_entries / 4, lambda rows: place(rows, 0 * target.entries(rows), False) // pieces, groups.size
        )
        purpose, rest = purposes.EVALUATION.of("life table"), (share - for_entries / 4) * (1 - 1e-9)
        exits, sigma = sample.data.unit_sum(purpose, rest, netted, unit_radius(sample.data))
        tables = np.column_stack([exits.reshape(-1, _KINDS), np.zeros(groups.size * pieces)])
        sigmas = np.r_[[sigma] * _KINDS, 0]
        return Sizes(rows, blur), [_interval(table, sigmas) for table in tables.reshape(groups.size, pieces, -1)]
    exits, sigma = sample.counts("life table", (share - for_entries) * (1 - 1e-9), exit_cell, size)
    entries, entry_sigma = np.zeros(groups.size * pieces), 0.0
    if for_entries:
        entries, entry_sigma = sample.counts("late entries", for_entries, entry_cell, len(entries))
    tables = np.column_stack([exits.reshape(-1, _KINDS), entries]).reshape(groups.size, pieces, -1)
    sigmas = np.r_[[sigma] * _KINDS, entry_sigma]
    return Sizes.of(exits.reshape(groups.size, -1), sigma), [_interval(table, sigmas) for table in tables]


def _at_risk(table: np.ndarray, early: float) -> np.ndarray:
    """In each piece, if this share of its entries and censorings comes before its events."""
    staying = table[:, :_KINDS].sum(axis=1) - table[:, _KINDS]
    return np.asarray(np.cumsum(staying[::-1])[::-1] + early * (table[:, _KINDS] - table[:, 0]))[:-1]


def _by_piece(table: np.ndarray, early: float) -> tuple[np.ndarray, np.ndarray]:
    """The chance of the event in each piece, and of reaching that piece with no event of either kind."""
    own, other = table[:-1, 1:_KINDS].T / np.maximum(_at_risk(table, early), 1)
    reaching = np.r_[1, np.cumprod(1 - own - other)[:-1]]
    return reaching * own, reaching


def _interval(table: np.ndarray, sigmas: np.ndarray) -> Interval:
    """It allows for a piece's entries and censorings to come after all its events, as tied ones do, or before."""
    later = np.arange(len(table), 1, -1)
    if (_at_risk(table, 0.5) < 2 * Z * np.sqrt(later * (sigmas**2).sum()) + 1).any():  # a piece is lost in the noise
        return Interval(0.5, 0, 1)
    (one, first), (other, second) = (_risk(table, sigmas, early) for early in (0, 1))
    if not np.isfinite(deviation := max(first, second)):
        return Interval(0.5, 0, 1)
    risk, half = (one + other) / 2, half_width(deviation, abs(one - other) / 2)
    return Interval(*np.clip([risk, risk - half, risk + half], 0, 1).tolist())


def _risk(table: np.ndarray, sigmas: np.ndarray, early: float) -> tuple[float, float]:
    """With its deviation by the delta method, for the noise and for the events in each piece, given who was at risk."""
    (chances, reaching), at_risk = _by_piece(table, early), np.maximum(_at_risk(table, early), 1)
    risk, steps = chances.sum(), np.eye(table.size).reshape(-1, *table.shape) * 1e-3
    slopes = np.array([_by_piece(table + step, early)[0].sum() - risk for step in steps]).reshape(table.shape) / 1e-3
    own, other = (np.maximum(table[:-1, 1:_KINDS], 0) + 1 / len(at_risk)).T / at_risk
    afterwards = (risk - np.cumsum(chances)) / np.maximum(1 - own - other, 1e-9)
    effects = np.array([reaching - afterwards, -afterwards])
    sampling = ((effects**2 * [own, other]).sum(axis=0) - (effects * [own, other]).sum(axis=0) ** 2) / at_risk
    return float(risk), float(np.sqrt(((slopes * sigmas) ** 2).sum() + sampling.clip(0).sum()))
