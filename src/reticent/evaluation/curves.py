"""What follows from noisy counts of truth by bins of risk: the ROC curve, calibration, and a threshold."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import expit

from reticent.evaluation.figures import SHARE
from reticent.evaluation.intervals import Interval, mean_of, share_of
from reticent.evaluation.ranks import Flagging
from reticent.evaluation.results import Band, Cut, Findings
from reticent.evaluation.sample import Groups, Sample
from reticent.runs.receipt import WITHHELD, Figure
from reticent.tables import Table

_MOST_BINS, _BANDS = 60, 10
_ON_THE_CURVE = ("recall", "precision", "false_positive_rate")
_TIED = 3  # a bin with so many times its part of the rows holds a tie, which no threshold can split


def bins_for(sizes: np.ndarray, sigma: float) -> np.ndarray:
    """For each group. Finer bins follow the risks more closely, and each adds its noise."""
    bins = np.clip(2 * np.sqrt(np.maximum(sizes.min(axis=-1), 0) / max(sigma, 4)), 2, _MOST_BINS).astype(np.int64)
    return np.where(bins < _BANDS, bins, np.round(bins / _BANDS).astype(np.int64) * _BANDS)


@dataclass(frozen=True)
class Histogram:
    flagging: Flagging
    counts: np.ndarray  # truth by bins
    sigma: float

    @property
    def edges(self) -> np.ndarray:
        return np.asarray(expit(self.flagging.ranks.at(np.linspace(0, 1, self.counts.shape[1] + 1))))

    def curve(self) -> tuple[Cut, ...]:
        negative, positive = self.counts
        return tuple(
            Cut(
                self.flagging.label,
                float(risk),
                recall=SHARE.published(share_of(positive[at:], positive[:at], self.sigma)),
                precision=SHARE.published(share_of(positive[at:], negative[at:], self.sigma, self.flagging.odds)),
                false_positive_rate=SHARE.published(share_of(negative[at:], negative[:at], self.sigma)),
            )
            for at, risk in enumerate(self.edges[1:-1], 1)
        )

    def risk_for(self, recall: float) -> float:
        """The highest risk from which flagging is expected to find this share of the class."""
        from sklearn.isotonic import isotonic_regression

        bins, edges = self.counts.shape[1], self.edges
        below = isotonic_regression(np.cumsum(self.counts[1]), y_min=0)
        if below[-1] <= 0 or recall >= 1:
            return 0.0
        below = np.r_[0, below / below[-1]]
        at = min(int(np.searchsorted(below, 1 - recall, side="right")), bins) - 1
        masses = np.maximum(self.counts, 0) / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        is_tied = masses[:, at].mean() * bins > _TIED or edges[at + 1] - edges[at] < 0.01 * edges[at] * (1 - edges[at])
        within = 0 if is_tied else (1 - recall - below[at]) / (below[at + 1] - below[at])
        risk = float(expit(self.flagging.ranks.at((at + within) / bins)))
        return _shortened(risk, min(edges[at + 1] - edges[at], risk, 1 - risk) / 50)

    def buy_calibration(self, sample: Sample, share: float) -> tuple[tuple[Band, ...], Interval]:
        """The bands that hold enough people to be seen, and the mean risk of everyone."""
        flagging, bins = self.flagging, self.counts.shape[1]
        each = max(bins // _BANDS, 1)
        edges, counts = self.edges[::each], self.counts.reshape(2, -1, each)
        middles, halves = (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges) / 2, 1e-300)

        def band(rows: Table) -> np.ndarray:
            return np.where(flagging.truth(rows) < 0, -1, flagging.bin(rows, bins) // each)

        def place_in_band(rows: Table) -> np.ndarray:
            at = band(rows)
            return np.asarray(((flagging.risk(rows) - middles[at]) / halves[at]).clip(-1, 1) * flagging.scale(rows))

        places, noise = sample.sums("mean risk", share, place_in_band, Groups(band, len(middles)))
        rests, units = places * halves, np.array(flagging.scales) @ counts.sum(axis=2)
        sigma = self.sigma * np.sqrt(each) * np.hypot(*flagging.scales)
        bands = tuple(
            Band(
                flagging.label,
                start := float(edges[at]),
                end := float(edges[at + 1]),
                sample.rows(units[at]),
                predicted=SHARE.published(
                    mean_of([middles[at]], [units[at]], sigma, (rests[at], noise * halves[at]), (start, end))
                ),
                observed=SHARE.published(share_of(counts[1, at], counts[0, at], self.sigma, flagging.odds)),
            )
            for at in np.flatnonzero(counts.sum(axis=(0, 2)) > 3 * self.sigma * np.sqrt(2 * each))
        )
        return bands, mean_of(middles, units, sigma, (rests.sum(), noise * float(np.linalg.norm(halves))))


def findings_at(found: Findings, risk: float) -> Findings:
    """The findings if rows were flagged from this risk up. What the curve cannot tell is left out."""
    below, above = [cut for cut in found.curve if cut.risk <= risk], [cut for cut in found.curve if cut.risk >= risk]
    everyone, nobody, rate = Figure(1, 1, 1), Figure(0, 0, 0), found.figures["prevalence"]
    first = below[-1] if below else Cut("", 0, everyone, replace(rate, baseline=None), everyone)
    second = above[0] if above else Cut("", 1, nobody, WITHHELD, nobody)
    along = (risk - first.risk) / ((second.risk - first.risk) or 1)

    def between(one: Figure, other: Figure) -> Figure:
        if WITHHELD in (one, other):
            return WITHHELD
        values, lows, highs = np.array([astuple(one)[:3], astuple(other)[:3]]).T
        return SHARE.published(Interval(values @ [1 - along, along], lows.min(), highs.max()))

    def others(figures: dict[str, Figure]) -> dict[str, Figure]:
        return {name: figure for name, figure in figures.items() if name not in (*_ON_THE_CURVE, "accuracy")}

    figures = {name: between(getattr(first, name), getattr(second, name)) for name in _ON_THE_CURVE}
    note = (
        "The model's threshold was set after this evaluation, so recall, precision and false alarms are read from "
        "the ROC curve. Evaluate again for narrower intervals, and for those figures in each group."
    )
    groups = tuple(replace(part, figures=others(part.figures)) for part in found.groups)
    return replace(found, figures=others(found.figures) | figures, groups=groups, notes=(note,))


def _shortened(risk: float, slack: float) -> float:
    """With few digits, so that it can be typed. It is never raised, which could lose a tie."""
    shorter = (float(f"{np.floor(risk * 10**digits) / 10**digits:.{digits}f}") for digits in range(2, 16))
    return next((value for value in shorter if 0 <= risk - value <= slack), risk)
