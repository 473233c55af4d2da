"""A target that is the time to an event, which may be censored: buying a survival curve, and the Poisson loss.

Cox's partial likelihood couples rows, so no unit's part in it can be bounded. Here each row stands alone: its number
of events, 0 or 1, is Poisson, and the mean is its hazard ratio times the cumulative hazard up to its own time.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from reticent.errors import InputError
from reticent.privacy import LOGITS, PrivateDataset, RowFunction, purposes
from reticent.tables import NumberTarget, Table, Task, TimeTarget
from reticent.targets.distribution import Distribution, buy_distribution, linear_splines, unit_radius
from reticent.targets.outcome import Count
from reticent.targets.weights import row_weights

# Noisy life tables, and the proportional-hazards model that explains them best.
#
# Time is cut into pieces, with a constant hazard in each. An event counts in its piece, and a censored row is shared
# between the two nearest edges. Rows may be split into groups by their score, which shows how far hazards really
# differ.

# What is expected before looking: the spread of the change in the log-hazard from one piece to the next, of the
# logarithm of the scores' scale, and of the logarithm of a group's size.
_STEP_SPREAD, _SCALE_SPREAD, _SIZE_SPREAD = 0.5, 0.35, 0.5
_CENSORING_SPREAD = 4.0  # of its log-odds at an edge
_BEND_SPREAD = 0.15  # of the log-hazard of a group, for each unit of the scores' spread
_LEAST_SLOPE = 0.2  # so that the order of scores is kept
_JOINING_SPREAD = 1.0  # of the change in the logarithm of the share that is watched, where rows enter late
_STEP_AFTER_AN_INSTANT = 3.0
_DRIFT_SPREAD = 1.0  # of the change in the log-ratios' own spread, from one piece to the next
_CLEAR_CHANGE = 12.0  # in χ², with the prior's own cost paid
_ROWS_IN_A_GROUP = 40
# Follow-up starts when this share of the rows has entered, if that is later than the second share of its length.
_FIRST_ENTRIES, _LATE_START = 0.02, 0.15
INSTANT = 1e-6  # the length of a piece that stands for time 0, as a share of the follow-up


class LifeTable(NamedTuple):
    # For each group: the events in each piece, the censored rows at each edge, and any competing events.
    counts: np.ndarray
    sigma: float


@dataclass(frozen=True)
class Hazards:
    """A row's cumulative hazard at each edge is `baseline` times the exponential of its `log_ratios`."""

    baseline: np.ndarray
    scale: float
    survival: np.ndarray  # the share of all rows that would have had no event by each edge
    units: float
    events: float
    knots: np.ndarray  # rising scores
    bends: np.ndarray  # what is added at each
    followed: np.ndarray  # the share of the rows without an event that are watched: at the start, and in each piece
    slopes: np.ndarray | None = None  # if effects change with time, what a log-ratio is multiplied by in each piece

    def log_ratios(self, scores: np.ndarray) -> np.ndarray:
        steps = np.maximum(np.diff(self.bends), (_LEAST_SLOPE - 1) * self.scale * np.diff(self.knots))
        return np.asarray(
            self.scale * scores + np.interp(scores, self.knots, self.bends[0] + np.r_[0, np.cumsum(steps)])
        )


@dataclass(frozen=True)
class Pieces:
    """The pieces of time, and how a row is counted in them. Rows are followed from the first edge to the last."""

    target: TimeTarget
    edges: np.ndarray
    # For competing events. Such a row stays at risk for as long as others were watched (Fine and Gray; Geskus), so the
    # hazards give the cumulative incidence. Until that is known, it counts as the event.
    followed: np.ndarray | None = None

    @property
    def has_instant(self) -> bool:
        """Whether the first piece stands for time 0 itself."""
        return bool(self.edges[1] <= INSTANT * self.edges[-1])

    def times(self, rows: Table) -> np.ndarray:
        return np.maximum(np.nan_to_num(self.target.values(rows)), self.edges[1] * self.has_instant)

    def is_event(self, rows: Table) -> np.ndarray:
        return np.asarray((self.target.codes(rows) == 1) & self._is_within(self.times(rows)))

    def cells(self, rows: Table) -> np.ndarray:
        """An entry counts as the opposite of leaving. So one person's periods add up to one row."""
        times, edges = self.times(rows), self.edges
        piece = np.searchsorted(edges[1:-1], times)[:, None] == np.arange(len(edges) - 1)
        is_event, is_other = (
            self.is_event(rows)[:, None],
            (self.target.is_competing(rows) & self._is_within(times))[:, None],
        )
        leaving = linear_splines(times, edges) * ~(is_event | is_other)
        if self.target.entry:
            leaving = leaving - linear_splines(np.nan_to_num(self.target.entries(rows)), edges)
        cells = np.hstack([piece * is_event, leaving, *[piece * is_other] * bool(self.target.competing)])
        return np.asarray(cells * ((self.target.codes(rows) >= 0) * row_weights(rows))[:, None])

    def merged(self, table: LifeTable) -> LifeTable:
        """With competing events among the others. After late entry one can stand for many rows, too many to clip."""
        if not self.target.competing:
            return table
        events, leaving, others = np.split(table.counts, [len(self.edges) - 1, 2 * len(self.edges) - 1], axis=1)
        if self.followed is None:
            return table._replace(counts=np.hstack([events + others, leaving]))
        return table._replace(counts=np.hstack([events, leaving + others @ self._later_leaving()]))

    def exposures(self, rows: Table, baseline: np.ndarray) -> np.ndarray:
        """Each row's cumulative hazard while it was at risk, with a ratio of 1."""
        exposures = np.interp(times := self.times(rows), self.edges, baseline)
        if self.followed is not None:
            later = (self._later_leaving() @ baseline)[np.searchsorted(self.edges[1:-1], times)]
            exposures = np.where(self.target.is_competing(rows), later, exposures)
        return np.asarray(exposures - np.interp(np.nan_to_num(self.target.entries(rows)), self.edges, baseline))

    def _is_within(self, times: np.ndarray) -> np.ndarray:
        return (self.edges[0] <= times) & (times <= self.edges[-1])

    def _later_leaving(self) -> np.ndarray:
        """Pieces by edges: when someone who is watched in a piece would have been censored."""
        assert self.followed is not None
        leaving = -np.diff(self.followed, append=0)
        return np.asarray(np.triu(leaving / self.followed[:, None])[1:])


def buy_life_table(
    data: PrivateDataset,
    purpose: str,
    share: float,
    pieces: Pieces,
    sizes: np.ndarray,
    group: RowFunction | None = None,
) -> LifeTable:
    """`sizes` are rough numbers of units, for each group."""
    radius = max(unit_radius(data), math.sqrt(2) * bool(pieces.target.entry))
    counts, sigma = data.unit_sum(purpose, share, partial(_cells, pieces, group and (group, len(sizes))), radius)
    counts = counts.reshape(len(sizes), -1)
    if pieces.target.entry:  # as if all had been there at the start, and had left until their entry
        counts[:, len(pieces.edges) - 1] += sizes
    return LifeTable(counts, sigma)


def _cells(pieces: Pieces, groups: tuple[RowFunction, int] | None, rows: Table) -> np.ndarray:
    cells = pieces.cells(rows)
    if groups is None:
        return cells
    group = groups[0](rows)
    return np.hstack([cells * (group == place)[:, None] for place in range(groups[1])])


def fit_hazards(
    time: Pieces, whole: LifeTable, split: LifeTable | None, scores: list[np.ndarray], *, bends: bool = False
) -> Hazards:
    """Proportional hazards; or ones whose ratios change with time, if that fits far better."""
    whole, split = time.merged(whole), split and time.merged(split)
    steady, misfit = _fitted(time, whole, split, scores, bends=bends, changes=False)
    if len(scores) < 2:
        return steady
    changing, least = _fitted(time, whole, split, scores, bends=bends, changes=True)
    return changing if misfit - least > _CLEAR_CHANGE else steady


def _fitted(
    time: Pieces, whole: LifeTable, split: LifeTable | None, scores: list[np.ndarray], *, bends: bool, changes: bool
) -> tuple[Hazards, float]:
    """By least squares on both tables. `scores` are typical ones for each group of the `split` table.

    Each group is censored in its own way, so scores that go with longer follow-up do not bias the hazards.
    """
    edges, pieces, groups = time.edges, len(time.edges) - 1, len(scores)
    sizes = np.array([len(own) for own in scores]) / sum(map(len, scores)) * max(whole.counts.sum(), whole.sigma)
    samples = np.array([np.quantile(own, (np.arange(_ROWS_IN_A_GROUP) + 0.5) / _ROWS_IN_A_GROUP) for own in scores])
    rate = max(whole.counts[0, :pieces].sum(), whole.sigma) / sizes.sum() / np.ptp(edges)
    cuts, knots = np.cumsum([1, groups, groups, pieces, pieces, groups, groups * pieces]), samples.mean(axis=1)
    spread = float(np.concatenate(scores).std()) + 1e-9
    widths, step_spreads = np.diff(edges), np.full(pieces - 1, _STEP_SPREAD)
    if time.has_instant:  # its hazard has nothing to do with the next piece's
        widths[0], step_spreads[0] = widths[1], _STEP_AFTER_AN_INSTANT
    events_by_piece = np.maximum(whole.counts[0, :pieces], whole.sigma)

    def unpacked(values: np.ndarray) -> tuple[Hazards, np.ndarray]:
        (scale,), bent, growth, steps, censoring, by_group, by_both, drift = np.split(values, cuts)
        logs = 3 * steps[0] + np.r_[0, np.cumsum(step_spreads * steps[1:])]
        hazards = rate * widths * np.exp(logs.clip(-20, 20))
        scale, rows = np.exp(_SCALE_SPREAD * scale), sizes * np.exp(_SIZE_SPREAD * growth)
        baseline, slopes = np.r_[0, np.cumsum(hazards)], np.ones(pieces)
        if changes:
            drift = _DRIFT_SPREAD / spread * np.cumsum(drift)
            slopes += drift - np.average(drift, weights=events_by_piece)
        found = Hazards(
            baseline, float(scale), baseline, rows.sum(), 0, knots, _BEND_SPREAD * bends * spread * bent, rows
        )
        by_piece = np.exp((found.log_ratios(samples)[:, :, None] * slopes).clip(-30, 30)) * hazards
        alive = np.column_stack([np.ones(groups), np.exp(-by_piece.cumsum(axis=2)).mean(axis=1)])
        own = (by_group[:, None] + by_both.reshape(groups, pieces)) * (groups > 1) * 0.7
        if time.target.entry:  # more rows may join than leave
            staying = np.exp(_JOINING_SPREAD * (censoring + own / _CENSORING_SPREAD))
        else:
            staying = 1 - scipy.special.expit(_CENSORING_SPREAD * censoring - 2 + own)
        followed = np.column_stack([np.ones(groups), np.cumprod(staying, axis=1)])
        counts = rows[:, None] * np.hstack([-np.diff(alive) * followed[:, 1:], -alive * np.diff(followed, append=0)])
        return replace(
            found,
            survival=rows @ alive / rows.sum(),
            events=counts[:, :pieces].sum(),
            followed=rows @ followed / rows.sum(),
            slopes=slopes if changes else None,
        ), counts

    def expected(values: np.ndarray) -> np.ndarray:
        together = (counts := unpacked(values)[1]).sum(axis=0)
        if split is None:
            return together
        # Units with many rows are cut by another factor in each table, so the whole one gives only its shares.
        return np.r_[together * max(whole.counts.sum(), whole.sigma) / together.sum(), counts.ravel()]

    def misfits(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        return np.r_[values, (seen - expected(values)) / spreads]

    tables = [whole, split] if split else [whole]
    seen = np.concatenate([table.counts.ravel() for table in tables])
    noise = np.concatenate([np.full(table.counts.size, table.sigma**2 + 1) for table in tables])
    best, counts = np.zeros(cuts[-1] + changes * pieces), np.maximum(seen, 0)
    for _ in range(2):  # weights that come from the counts themselves favour low ones, so the fit's are used next
        spreads = np.sqrt(noise + np.abs(counts) / 2)
        best = scipy.optimize.least_squares(misfits, best, bounds=(-8, 8), ftol=1e-3, max_nfev=40, args=(spreads,)).x
        counts = expected(best)
    # Two fits are compared under the same weights, which allow in full for the sampling of people.
    return unpacked(best)[0], float((misfits(best, np.sqrt(noise + np.abs(seen))) ** 2).sum())


# A target that is the time to an event, which may be censored: buying a survival curve, and the Poisson loss.


@dataclass(frozen=True)
class Times:
    pieces: Pieces
    table: LifeTable
    hazards: Hazards  # of everyone alike
    unusable: float
    outputs, calibration_need = 1, 4.0

    @classmethod
    def buy(cls, data: PrivateDataset, task: Task, name: str, units: Count) -> "Times":
        target = task.numeric[name]
        assert isinstance(target, TimeTarget)
        unusable = _buy_unusable(data, target, units.value)
        start = _buy_first_entry(data, target, units.value) if target.entry else 0
        edges = _edges(target, buy_distribution(data, target, units.value, 1), units.value * data.budget.mu, start)
        share = data.budget.share_of(purposes.SURVIVAL_CURVE, 1, units.value / 400)
        pieces, purpose = Pieces(target, edges), purposes.SURVIVAL_CURVE.of(f"of {name}")
        table = buy_life_table(data, purpose, share, pieces, np.array([units.value]))
        if target.competing:
            pieces = replace(pieces, followed=fit_hazards(pieces, table, None, [np.zeros(1)]).followed)
        return cls(pieces, table, fit_hazards(pieces, table, None, [np.zeros(1)]), unusable)

    @property
    def target(self) -> TimeTarget:
        return self.pieces.target

    @property
    def edges(self) -> np.ndarray:
        return self.pieces.edges

    @staticmethod
    def share_set_apart(units: float) -> float:
        return 0.0

    @property
    def counts(self) -> np.ndarray:
        """Of censored rows, and of events."""
        return np.maximum([self.hazards.units - self.hazards.events, self.hazards.events], 1)

    def thinned(self, chance: float) -> "Times":
        hazards = replace(self.hazards, units=self.hazards.units * chance, events=self.hazards.events * chance)
        return replace(self, table=LifeTable(self.table.counts * chance, self.table.sigma * chance), hazards=hazards)

    def strata(self, rows: Table) -> np.ndarray:
        return self.target.codes(rows)

    @property
    def notes(self) -> list[str]:
        notes = [f"About {self.unusable:.0f} units are not learnt from: {self.target.why_unusable}."]
        few = f"Few rows have the event in {self.target.event!r}, beside the noise, so expect rough risks."
        is_faint = self.hazards.events < 4 * self.table.sigma * math.sqrt(len(self.edges) - 1)
        late = f"Hardly anyone was watched before {self.edges[0]:g}, so risks are for someone with no event by then."
        return notes * bool(self.unusable) + [few] * bool(is_faint) + [late] * bool(self.edges[0])

    @property
    def gain(self) -> float:
        """The log of a row's hazard ratio is its output times this, which keeps the curvature near a half or below."""
        return math.sqrt(2 * min(1, 0.3 / self._event_share))

    @property
    def baseline(self) -> np.ndarray:
        return np.zeros(1)

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        """The chance of an event, as if all rows were followed alike."""
        ratios = np.exp(np.clip(self.gain * outputs[:, 0], -20, 20))
        return np.asarray(self.gain**2 * (1 - (1 - self._event_share) ** ratios))

    def clipping_bias(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """Calibration fits the baseline again, so the outputs' level does not matter."""
        return np.zeros(1)

    def examples(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cumulative hazard with a ratio of 1, and its number of events."""
        exposures = self.pieces.exposures(rows, self.hazards.baseline)
        return np.column_stack([exposures, self.pieces.is_event(rows)]), self.target.codes(rows) >= 0

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        gain = np.float32(self.gain)
        return np.asarray(gain * (targets[:, 0] * np.exp(np.clip(gain * logits, -20, 20)) - targets[:, 1]))

    def buy_hazards(self, scored: PrivateDataset, typical: np.ndarray, share: float, *, bends: bool) -> Hazards:
        """For scores that are the outputs in the column LOGITS, less the mean of the `typical` ones, times the gain."""
        typical = np.sort(typical)
        scores = self.gain * (typical - typical.mean())
        weights = np.cumsum(np.exp(scores.clip(-10, 10) / 3))  # groups at higher risk are smaller, as they say more
        count = int(np.clip(math.sqrt(self.hazards.events * scored.budget.mu_of(share)) / 3, 3, 7))
        cuts = np.unique(typical[np.searchsorted(weights, weights[-1] * np.arange(1, count) / count)])
        cuts = cuts[cuts < typical[-1]]

        def group(rows: Table) -> np.ndarray:
            return np.searchsorted(cuts, rows.columns[LOGITS][:, 0])

        share = min(share, scored.budget.share_left)
        places = np.searchsorted(cuts, typical)
        sizes = self.hazards.units * np.bincount(places, minlength=len(cuts) + 1) / len(places)
        split = buy_life_table(scored, purposes.CALIBRATION, share, self.pieces, sizes, group)
        return fit_hazards(
            self.pieces, self.table, split, [scores[places == at] for at in range(len(cuts) + 1)], bends=bends
        )

    @property
    def _event_share(self) -> float:
        return float(np.clip(self.hazards.events / self.hazards.units, 0.002, 0.95))


def _buy_unusable(data: PrivateDataset, target: TimeTarget, units: float) -> float:
    """About how many units cannot be learnt from. The run stops here if the events cannot be read."""

    share = data.budget.share_for(1, units / 50, 0.001, 0.02)
    (unusable, censored, events), sigma = data.histogram(
        purposes.EVENTS.of(target.event), share, lambda rows: target.codes(rows) + 1, 3
    )
    if censored + events < 5 * sigma < unusable / 2:
        raise InputError(f"Hardly any row can be learnt from: {target.why_unusable}.")
    if events < 3 * sigma and censored > 10 * sigma:  # a closer look, since rare events are common
        share = data.budget.share_for(1, units / 2000, 0.002, 0.05)
        (events,), closer = data.histogram(
            purposes.EVENTS.of(target.event), share, lambda rows: target.codes(rows) - 1, 1
        )
        if events < 3 * closer:
            raise InputError(
                f"Hardly any row has the event in {target.event!r}. Check --event and --event-value, or use more rows "
                "or a larger epsilon."
            )
    return float(unusable * (unusable > 4 * sigma))


def _buy_first_entry(data: PrivateDataset, target: TimeTarget, units: float) -> float:
    """About when the first rows were watched. Where time is an age, that is long after 0."""
    found = buy_distribution(data, NumberTarget(target.entry, unit=target.unit), units, 1)
    return float(found.quantiles(_FIRST_ENTRIES))


def _edges(target: TimeTarget, found: Distribution, signal: float, start: float) -> np.ndarray:
    """Halfway between equal numbers of rows and equal steps, since most rows may end at the same time."""
    horizon = float(found.quantiles(1 - np.clip(3 * found.sigma / found.units, 0.005, 0.05)))
    if horizon <= 0:
        raise InputError(f"Nearly every time in {target.name!r} is 0. Give the time from the start to the event.")
    start = float(f"{start:.3g}") * (_LATE_START * horizon < start < horizon)
    times = start + (horizon - start) * np.linspace(0, 1, 400) ** 2
    ended = np.interp(times, found.edges, np.r_[0, np.cumsum(found.counts)]) / found.units
    places = ended - ended[0] + np.linspace(0, 1, len(times))
    edges = np.interp(np.linspace(0, places[-1], 1 + int(np.clip(math.sqrt(signal) / 4, 4, 10))), places, times)
    edges = np.unique(np.round(edges) if found.whole else edges)
    at_once = found.units * np.mean(found.quantiles(np.linspace(0, 1, 2000)) <= 0)
    return np.r_[0, INSTANT * edges[-1], edges[1:]] if at_once > 3 * found.sigma + 3 else edges
