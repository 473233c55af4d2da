"""The measures of a classifier. With more than two classes, each is measured against the rest."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from reticent.answers import Extras, require_threshold
from reticent.errors import InputError, listing, require_choice
from reticent.evaluation.auc import Area, Placements, buy_areas, lead_of, mean_area
from reticent.evaluation.curves import Histogram, bins_for
from reticent.evaluation.figures import REACH_OF_A_RANKING, Plot, Title, class_plots, published
from reticent.evaluation.intervals import Interval, averaged, mean_of, share_of
from reticent.evaluation.measures import EvaluationSettings, Lead
from reticent.evaluation.ranks import Flagging, buy_ranks
from reticent.evaluation.results import RARE_BELOW, Band, Cut, Findings, Part
from reticent.evaluation.sample import EVERYONE, Groups, Sample, Sizes
from reticent.models.student import Head
from reticent.privacy import RowFunction
from reticent.tables import Table

_ACCURACY_SHARE = 0.08  # with two classes, it follows from the decisions
_SAFETY = 1 - 1e-9  # so that shares which add up to 1 do so after rounding too


class Shares(NamedTuple):
    """Of what one class is given."""

    sizes: float = 0.06
    ranks: float = 0.08
    histogram: float = 0.22
    decisions: float = 0.14
    auc: float = 0.4
    brier: float = 0.05
    mean_risk: float = 0.05

    def of(self, share: float) -> "Shares":
        return Shares(*(part * share * _SAFETY / sum(self) for part in self))


_FOR_GROUPS = Shares(sizes=0, ranks=0, histogram=0.14, decisions=0.3, auc=0.4, brier=0.06, mean_risk=0.1)


@dataclass(frozen=True)
class _OneClass:
    """In one group."""

    sizes: np.ndarray  # by truth
    weight: float
    area: Area
    figures: dict[str, Interval]


class ClassMeasures:
    is_higher_better: ClassVar[bool] = True
    comparison_share: ClassVar[float] = 0.04
    _lead: Lead  # once it is bought
    titles: ClassVar[Mapping[str, Title]] = {
        "auc": Title(
            "AUC",
            "The chance that someone with the outcome gets a higher risk than someone without",
            "by chance",
            "{:.3f}".format,
            REACH_OF_A_RANKING,
        ),
        "recall": Title("Recall", "Of those with the outcome, the share flagged", "flagging as many at random"),
        "precision": Title("Precision", "Of those flagged, the share with the outcome", "flagging at random"),
        "false_positive_rate": Title(
            "False alarms", "Of those without the outcome, the share flagged", "flagging as many at random"
        ),
        "accuracy": Title(
            "Accuracy", "The share of answers that are right", "always the commonest label", is_minor=True
        ),
        "brier": Title(
            "Brier score",
            "The mean squared error of the risk; lower is better",
            "one risk for all",
            "{:.3f}".format,
            reach=0.1,  # half of a share's, since a risk of a half for all already gives 0.25
            is_minor=True,
        ),
        "mean_risk": Title("Mean risk", "The mean predicted risk, which should match the observed rate"),
        "prevalence": Title("Observed rate", "The share with the outcome"),
    }

    def __init__(self, head: Head, outputs: str, wishes: EvaluationSettings) -> None:
        classes, recall = head.target.classes, wishes.recall
        head.extras(np.zeros(0), Extras.of(wishes.interval, wishes.at))
        if len(classes) > 2 and wishes != EvaluationSettings():
            raise InputError(
                f"--recall, --threshold and --positive need two classes, and {head.target.name!r} has {len(classes)}. "
                "Leave them out: each class is measured against the rest."
            )
        if recall is not None and not (isinstance(recall, numbers.Real) and 0 < recall <= 1):
            raise InputError(f"The recall to aim for is a share, such as 0.8, and {recall!r} is not.")
        if recall is not None and wishes.threshold is not None:
            raise InputError("--recall chooses a threshold, and --threshold gives one. Leave one of them out.")
        if wishes.threshold is not None:
            require_threshold(wishes.threshold, classes)
        positive = classes[1] if wishes.positive is None else wishes.positive
        require_choice("class", positive, classes)
        codes = range(len(classes)) if len(classes) > 2 else [classes.index(positive)]
        self._head, self._outputs, self._wishes, self._threshold = head, outputs, wishes, wishes.threshold
        self._flaggings = [Flagging(head, outputs, code) for code in codes]

    @staticmethod
    def plots(found: Findings) -> Sequence[Plot]:
        return class_plots(found)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self._head.target.name,)

    def buy(self, sample: Sample, share: float) -> Findings:
        shares, placements, found = self._each(Shares(), share), [], []
        curve, calibration = list[Cut](), list[Band]()
        for place in range(len(self._flaggings)):
            own, cuts, bands, its_placements = self._buy_class(sample, place, shares)
            found.append(own)
            placements.append(its_placements)
            curve += cuts
            calibration += bands
        self._lead = lead_of([own.area for own in found], placements, [own.sizes for own in found])
        (whole,) = self._combined(sample, EVERYONE, [[own] for own in found], share)
        whole = replace(whole, curve=tuple(curve), calibration=tuple(calibration))
        if len(found) == 1:
            threshold = self._head.threshold if self._threshold is None else self._threshold
            notes = self._notes(found[0].figures)
            return replace(whole, positive=self._flaggings[0].label, threshold=threshold, notes=notes)
        parts = [
            Part(self._head.target.name, flagging.label, sample.rows(own.sizes[1]), published(own.figures, self.titles))
            for flagging, own in zip(self._flaggings, found, strict=True)
        ]
        return replace(whole, classes=tuple(parts))

    def buy_groups(self, sample: Sample, groups: Groups, share: float) -> list[Findings]:
        shares, found = self._each(_FOR_GROUPS, share), []
        for flagging in self._flaggings:
            decisions, sigma = self._buy_decisions(sample, flagging, groups, shares)
            sizes = Sizes.of(decisions, sigma)
            counts, _, bins = _buy_histogram(sample, flagging, groups, sizes.counts, shares)
            placements = Placements(flagging, groups, counts, bins)
            in_groups = _buy_figures(sample, flagging, groups, placements, sizes, decisions, sigma, shares)
            risks = _buy_means(sample, "mean risk", shares.mean_risk, flagging, flagging.risk, groups, sizes)
            found.append([_with_mean_risk(own, risk) for own, risk in zip(in_groups, risks, strict=True)])
        return self._combined(sample, groups, found, share)

    def buy_difference(self, other: Self, sample: Sample, share: float, z: float) -> Interval:
        return self._lead.buy_difference(other._lead, sample, share, z)

    def _each(self, shares: Shares, share: float) -> Shares:
        count = len(self._flaggings)
        return shares.of(share if count == 1 else share * (1 - _ACCURACY_SHARE) / count)

    def _buy_class(
        self, sample: Sample, place: int, shares: Shares
    ) -> tuple[_OneClass, Sequence[Cut], Sequence[Band], Placements]:
        flagging, target = self._flaggings[place], self._head.target
        (unread, *sizes), sigma = sample.counts("class sizes", shares.sizes, lambda rows: flagging.truth(rows) + 1, 3)
        if sum(sizes) < 6 * sigma < unread / 5:
            raise InputError(
                f"Hardly any row has both a score and a label in {target.name!r} that the model knows "
                f"({listing(target.classes)}). Spell the labels as they were in training."
            )
        ranks = buy_ranks(
            sample,
            "range of risks",
            shares.ranks,
            flagging.ranks,
            flagging.logit,
            flagging.truth,
            np.array(sizes),
        )
        scales = sample.class_scales[1 - flagging.code % 2], sample.class_scales[flagging.code % 2]
        flagging = self._flaggings[place] = replace(flagging, ranks=ranks, scales=scales)
        first_sizes = Sizes(np.array([sizes]), sigma)
        counts, sigma, bins = _buy_histogram(sample, flagging, EVERYONE, first_sizes.counts, shares)
        histogram, placements = Histogram(flagging, counts[0], sigma), Placements(flagging, EVERYONE, counts, bins)
        if self._wishes.recall is not None:
            risk = histogram.risk_for(self._wishes.recall)
            self._threshold = risk if flagging.code else round(1 - risk, 15)
        # A fresh release, since the histogram's own noise has had a say in the threshold.
        decisions, sigma = self._buy_decisions(sample, flagging, EVERYONE, shares)
        pooled = Sizes.pooled(first_sizes, Sizes.of(counts, histogram.sigma), Sizes.of(decisions, sigma))
        (found,) = _buy_figures(sample, flagging, EVERYONE, placements, pooled, decisions, sigma, shares)
        bands, mean_risk = histogram.buy_calibration(sample, shares.mean_risk)
        return _with_mean_risk(found, mean_risk), histogram.curve(), bands, placements

    def _buy_decisions(
        self, sample: Sample, flagging: Flagging, groups: Groups, shares: Shares
    ) -> tuple[np.ndarray, float]:
        """Counts of groups by truth by whether flagged."""
        threshold = self._threshold

        def cell(rows: Table) -> np.ndarray:
            truth = flagging.truth(rows)
            return np.where(truth < 0, -1, 4 * groups.of_row(rows) + 2 * truth + flagging.is_flagged(rows, threshold))

        counts, sigma = sample.counts("decisions", shares.decisions, cell, 4 * groups.size)
        return counts.reshape(-1, 2, 2), sigma

    def _combined(self, sample: Sample, groups: Groups, found: list[list[_OneClass]], share: float) -> list[Findings]:
        """`found` is classes by groups."""
        if len(found) == 1:
            return [
                Findings(rows=sample.rows(own.weight), figures=published(own.figures, self.titles)) for own in found[0]
            ]
        head, first, outputs = self._head, self._flaggings[0], self._outputs

        def cell(rows: Table) -> np.ndarray:
            is_wrong = head.decide(rows.columns[outputs]) != head.target.codes(rows)
            return np.where(first.truth(rows) < 0, -1, 2 * groups.of_row(rows) + is_wrong)

        counts, sigma = sample.counts("accuracy", share * _ACCURACY_SHARE, cell, 2 * groups.size)
        combined = []
        for (right, wrong), classes in zip(counts.reshape(-1, 2), zip(*found, strict=True), strict=True):
            commonest = max(own.figures["prevalence"].value for own in classes)
            figures = {
                "auc": mean_area([own.area for own in classes]),
                "accuracy": replace(share_of(right, wrong, sigma), baseline=commonest),
                **{name: averaged([own.figures[name] for own in classes]) for name in ("recall", "precision", "brier")},
            }
            combined.append(Findings(rows=sample.rows(right + wrong), figures=published(figures, self.titles)))
        return combined

    def _notes(self, figures: Mapping[str, Interval]) -> tuple[str, ...]:
        flagging, recall, wanted = self._flaggings[0], figures["recall"], self._wishes.recall
        notes = []
        if figures["prevalence"].low > 1 - RARE_BELOW and self._wishes.positive is None:
            rare = self._head.target.classes[0]
            notes.append(f"These figures are for {flagging.label!r}, the commoner class. --positive can name {rare!r}.")
        if wanted is not None and (recall.high < wanted or recall.high - recall.low > 0.4):
            notes.append(f"There are too few rows, or too many tied risks, to set a recall of {wanted:.0%} closely.")
        if wanted is None and self._threshold is None and recall.value < 0.2 and recall.high < 0.5:
            notes.append(f"At its own threshold the model misses most of {flagging.label!r}. --recall finds another.")
        return tuple(notes)


def _buy_histogram(
    sample: Sample, flagging: Flagging, groups: Groups, sizes: np.ndarray, shares: Shares
) -> tuple[np.ndarray, float, np.ndarray]:
    """Counts of groups by truth by bins, their noise, and how many of the bins each group uses."""
    bins = bins_for(sizes, sample.sigma_for(shares.histogram))
    most = int(bins.max())

    def cell(rows: Table) -> np.ndarray:
        truth, group = flagging.truth(rows), groups.of_row(rows)
        return np.where(truth < 0, -1, (2 * group + truth) * most + flagging.bin(rows, bins[group]))

    counts, sigma = sample.counts("risks", shares.histogram, cell, groups.size * 2 * most)
    return counts.reshape(-1, 2, most), sigma, bins


def _buy_means(
    sample: Sample,
    what: str,
    share: float,
    flagging: Flagging,
    value: RowFunction,
    groups: Groups,
    sizes: Sizes,
) -> list[Interval]:
    """Of a value from 0 to 1, in each group."""

    def group(rows: Table) -> np.ndarray:
        return np.where(flagging.truth(rows) < 0, -1, groups.of_row(rows))

    # Centring at a half would halve the noise on the sum, but means are mostly low, and would get more from the count.
    centre = 0.25
    reach = 1 - centre
    sums, noise = sample.sums(
        what, share, lambda rows: (value(rows) - centre) / reach * flagging.scale(rows), Groups(group, groups.size)
    )
    scales = np.array(flagging.scales)
    return [
        mean_of([centre, centre], scales * own, scales * sizes.sigma, (reach * total, reach * noise))
        for own, total in zip(sizes.counts, sums, strict=True)
    ]


def _buy_figures(
    sample: Sample,
    flagging: Flagging,
    groups: Groups,
    placements: Placements,
    sizes: Sizes,
    decisions: np.ndarray,
    sigma: float,
    shares: Shares,
) -> list[_OneClass]:
    """`sizes` are groups by truth, and `sigma` is the noise of the `decisions`."""

    def squared_error(rows: Table) -> np.ndarray:
        return np.asarray((flagging.risk(rows) - (flagging.truth(rows) == 1)) ** 2)

    areas = buy_areas(sample, shares.auc, placements, sizes.counts, sizes.sigma)
    briers = _buy_means(sample, "Brier score", shares.brier, flagging, squared_error, groups, sizes)
    found, scales = [], np.repeat(flagging.scales, 2)
    for counts, size, area, brier in zip(decisions, sizes.counts, areas, briers, strict=True):
        prevalence = share_of(size[1], size[0], sizes.sigma, flagging.odds)
        weights = scales * counts.ravel(), scales * sigma
        rate, flagged = prevalence.value, mean_of([0, 1, 0, 1], *weights).value
        figures = {
            "auc": area.interval,
            "recall": replace(share_of(counts[1, 1], counts[1, 0], sigma), baseline=flagged),
            "precision": replace(share_of(counts[1, 1], counts[0, 1], sigma, flagging.odds), baseline=rate),
            "false_positive_rate": replace(share_of(counts[0, 1], counts[0, 0], sigma), baseline=flagged),
            "accuracy": replace(mean_of([1, 0, 0, 1], *weights), baseline=max(rate, 1 - rate)),
            "brier": replace(brier, baseline=rate * (1 - rate)),
            "prevalence": prevalence,
        }
        found.append(_OneClass(size, float(size @ flagging.scales), area, figures))
    return found


def _with_mean_risk(found: _OneClass, mean_risk: Interval) -> _OneClass:
    return replace(found, figures=found.figures | {"mean_risk": mean_risk})
