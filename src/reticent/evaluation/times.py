"""The measures of a model of the time to an event: how well it orders the rows, and how right its risks are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from reticent.errors import InputError
from reticent.evaluation.concordance import Timeline, buy_concordances, buy_timeline
from reticent.evaluation.figures import REACH_OF_A_RANKING, SHARE, Plot, Title, calibration_plots, published
from reticent.evaluation.incidence import buy_incidence
from reticent.evaluation.intervals import Interval, Z, half_width, plausible
from reticent.evaluation.measures import EvaluationSettings, Lead
from reticent.evaluation.ranks import Ranks, bin_of, buy_ranks
from reticent.evaluation.results import Band, Findings
from reticent.evaluation.sample import EVERYONE, Groups, Sample, Sizes, buy_means
from reticent.models.numeric_heads import TimeHead
from reticent.tables import Table

_PRIOR = Ranks.prior(1, 60)  # of log hazard ratios
_SIZES_SHARE, _SCORES_SHARE, _TIMELINE_SHARE, _BANDS_SHARE = 0.01, 0.06, 0.16, 0.17
_CONCORDANCE_SHARE, _CURVE_SHARE, _RISK_SHARE = 0.52, 0.38, 0.099  # of the rest
_MOST_PIECES = 48


def usual_time(head: TimeHead) -> float:
    """A round one, about halfway through the follow-up."""
    return float(f"{np.median(head.times):.2g}")


class TimeMeasures:
    is_higher_better: ClassVar[bool] = True
    comparison_share: ClassVar[float] = 0.04
    titles: ClassVar[Mapping[str, Title]] = {
        "concordance": Title(
            "Concordance",
            "Of two people, the chance that the one who has the event first gets the higher score",
            "by chance",
            "{:.3f}".format,
            REACH_OF_A_RANKING,
        ),
        "mean_risk": Title("Mean risk", "The mean predicted risk of the event by that time"),
        "prevalence": Title("Observed risk", "The share who have the event by that time, allowing for censoring"),
    }
    _line: Timeline  # these two, once they are bought
    _lead: Lead

    def __init__(self, head: TimeHead, outputs: str, wishes: EvaluationSettings) -> None:
        self._extras = wishes.as_extras(head.target.kind, at=usual_time(head))
        head.extras(np.zeros(0), self._extras)
        self._head, self._outputs, (self._at,) = head, outputs, self._extras.times
        self._ranks, self._units, self._events = _PRIOR, 0.0, 0.0  # until they are bought

    @staticmethod
    def plots(found: Findings) -> Sequence[Plot]:
        return calibration_plots(found.calibration, None)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._head.target.columns

    def buy(self, sample: Sample, share: float) -> Findings:
        head, events, scores = self._head, partial(_events, self._head, self._outputs), partial(_scores, self._outputs)
        sizes, _ = sample.counts("events", _SIZES_SHARE * share, events, 2)
        self._units, self._events = max(float(sizes.sum()), 1), max(float(sizes[1]), 1)
        self._ranks = buy_ranks(sample, "range of scores", _SCORES_SHARE * share, _PRIOR, scores, events, sizes, 2)
        self._line = buy_timeline(sample, _TIMELINE_SHARE * share, head, events, self._at, sizes)
        rest = 1 - _SIZES_SHARE - _SCORES_SHARE - _TIMELINE_SHARE - _BANDS_SHARE
        ((found, self._lead),) = self._buy(sample, EVERYONE, rest * share)
        if not found.rows:
            raise InputError(f"In nearly every row, {head.target.why_unusable}, or there are too few rows.")
        notes = (f"Risks are of the event by {head.target.name} {self._at:g}.", *head.cautions(self._extras))
        notes += ("The concordance is not measured privately where rows enter late.",) * bool(head.target.entry)
        return replace(found, at=self._at, calibration=self._buy_bands(sample, _BANDS_SHARE * share), notes=notes)

    def buy_groups(self, sample: Sample, groups: Groups, share: float) -> list[Findings]:
        return [found for found, _ in self._buy(sample, groups, share)]

    def buy_difference(self, other: Self, sample: Sample, share: float, z: float) -> Interval:
        return self._lead.buy_difference(other._lead, sample, share, z)

    def _buy(self, sample: Sample, groups: Groups, share: float) -> list[tuple[Findings, Lead]]:
        rank = partial(_rank, self._outputs, self._ranks)
        units = min(self._units, 3 * self._events)  # few events give few pairs
        for_curve = _CURVE_SHARE * share
        if self._head.target.entry:  # pairs that were never at risk together cannot be told from the others
            for_curve += _CONCORDANCE_SHARE * share
            concordances = [(Interval(0.5, 0, 1), Lead(0.5, 1, 0, rank, 0))] * groups.size
        else:
            concordances = buy_concordances(sample, groups, _CONCORDANCE_SHARE * share, self._line, rank, units)
        risks = self._buy_risks(sample, groups, for_curve, _RISK_SHARE * share)
        found = []
        for (concordance, lead), (rows, mean, observed) in zip(concordances, risks, strict=True):
            figures = {"concordance": concordance, "mean_risk": mean, "prevalence": observed}
            found.append((Findings(rows=rows, figures=published(figures, self.titles)), lead))
        return found

    def _buy_bands(self, sample: Sample, share: float) -> tuple[Band, ...]:
        count = int(np.clip(np.sqrt(self._units / sample.sigma_for(share)) / 4, 2, 8))
        rank = partial(_rank, self._outputs, self._ranks)
        bands = Groups(lambda rows: bin_of(rank(rows), count), count)
        ends = np.sort(self._head.risks(self._ranks.at(np.linspace(0, 1, count + 1)), self._at))
        ends[[0, -1]] = 0, 1
        found = self._buy_risks(sample, bands, 0.75 * share, 0.249 * share)
        return tuple(
            Band(self._head.target.event, start, end, rows, SHARE.published(mean), SHARE.published(observed))
            for (start, end), (rows, mean, observed) in zip(pairwise(ends.tolist()), found, strict=True)
        )

    def _buy_risks(
        self, sample: Sample, groups: Groups, for_curve: float, for_mean: float
    ) -> list[tuple[int, Interval, Interval]]:
        """For each group: its rows, its mean risk, and the risk from its life table."""
        line, outputs, signal = self._line, self._outputs, self._units / groups.size / sample.sigma_for(for_curve)
        pieces = min(int(np.clip(0.3 * signal ** (2 / 3), 2, _MOST_PIECES)), line.steps_until)
        edges, size = np.linspace(0, line.steps_until, pieces + 1).round().astype(np.int64), 2 * pieces + 1

        def cell(rows: Table) -> np.ndarray:
            """The censored rows and the events of each piece, and then those who outlast them all."""
            events, group = line.events(rows), groups.of_row(rows)
            places = np.minimum(2 * np.searchsorted(edges[1:], line.step(rows), side="right") + events, size - 1)
            return np.where((events < 0) | (group < 0), -1, group * size + places)

        def risk(rows: Table) -> np.ndarray:
            return np.asarray(line.head.risks(_scores(outputs, rows), line.at) * (line.events(rows) >= 0))

        if line.head.target.entry or line.head.target.competing:
            sizes, observed = buy_incidence(sample, groups, for_curve, line, edges)
            means = buy_means(sample, "mean risk", for_mean, risk, groups, sizes)
            return list(zip(map(sample.rows, sizes.counts), means, observed, strict=True))
        counts, sigma = sample.counts("life table", for_curve, cell, groups.size * size)
        tables = counts.reshape(groups.size, size)
        tied = line.tied(edges, tables.sum(axis=0)[:-1].reshape(-1, 2).T).least_mixed
        means = buy_means(sample, "mean risk", for_mean, risk, groups, Sizes.of(tables, sigma))
        return [
            (sample.rows(table.sum()), mean, _observed_risk(table, sigma, tied))
            for table, mean in zip(tables, means, strict=True)
        ]


def _scores(outputs: str, rows: Table) -> np.ndarray:
    return np.asarray(np.nan_to_num(rows.columns[outputs][:, 0]))


def _rank(outputs: str, ranks: Ranks, rows: Table) -> np.ndarray:
    return ranks.of(_scores(outputs, rows))


def _events(head: TimeHead, outputs: str, rows: Table) -> np.ndarray:
    return np.where(np.isnan(rows.columns[outputs][:, 0]), -1, head.target.codes(rows))


def _observed_risk(table: np.ndarray, sigma: float, tied: np.ndarray) -> Interval:
    """Kaplan and Meier's. Its variance is Greenwood's, plus that of the noise by the delta method.

    A piece's censored rows may have left before its events or after them, unless their times are `tied`. The estimate
    lies midway, and the interval allows for both. If those who are left get lost in the noise, they may all
    have the event.
    """
    censored, events = table[:-1].reshape(-1, 2).T
    outlasting = np.cumsum(table[::-1])[::-1][2::2]
    is_followed = outlasting > Z * sigma * np.sqrt(np.arange(len(table) - 2, 0, -2)) + 1
    if not (pieces := int(np.logical_and.accumulate(is_followed).sum())):
        return Interval(0.5, 0, 1)
    censored, events, outlasting, tied = (part[:pieces] for part in (censored, events, outlasting, tied))
    stayed = (1 + tied) / 2
    after = np.maximum(outlasting + stayed * censored, 1)
    before = np.maximum(after + events, 1)
    survival, steps = float(np.prod(after / before)), 1 / after - 1 / before
    slack = survival * abs(float(((1 - stayed) * censored * steps).sum()))
    earlier, slopes = np.r_[0, np.cumsum(steps)], np.zeros(len(table))
    slopes[: 2 * pieces] = np.column_stack([earlier[:-1] + stayed * steps, earlier[:-1] - 1 / before]).ravel()
    slopes[2 * pieces :] = earlier[-1]
    noise = (sigma * survival) ** 2 * float(slopes @ slopes)
    # As for a share of so many rows. One more event, spread over the pieces, keeps that sound where there are none.
    hazards = (np.maximum(events, 0) + 1 / pieces) / before
    rows = float(np.expm1(np.log1p(hazards * before / after).sum()) / (hazards / after).sum())
    deviation = float(np.sqrt(noise + max(survival * (1 - survival), 0) / rows))
    widening = (half_width(deviation, slack) / (Z * deviation)) ** 2
    found = plausible(
        1 - survival, lambda risk: 1 - survival - risk, lambda risk: widening * (noise + risk * (1 - risk) / rows)
    )
    return found if is_followed.all() else replace(found, high=1.0)
