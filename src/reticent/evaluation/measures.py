"""What an evaluation needs from a kind of target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import ndtri

from reticent.answers import Extras
from reticent.errors import InputError
from reticent.evaluation.figures import Plot, Title, as_figure
from reticent.evaluation.intervals import Interval, half_width
from reticent.evaluation.results import Comparison, Findings
from reticent.evaluation.sample import EVERYONE, Groups, Sample
from reticent.privacy import RowFunction


@dataclass(frozen=True)
class EvaluationSettings:
    """What the user asks for, beyond the usual figures."""

    recall: float | None = None
    threshold: float | None = None
    positive: str | None = None
    interval: float | None = None
    at: float | None = None

    def as_extras(self, kind: str, interval: float | None = None, at: float | None = None) -> Extras:
        """For a target that has no classes, with its defaults."""
        if (self.recall, self.threshold, self.positive) != (None, None, None):
            raise InputError(f"--recall, --threshold and --positive need classes, and a {kind} model has none.")
        wanted = Extras.of(interval if self.interval is None else self.interval, at if self.at is None else self.at)
        if len(wanted.times) > 1 or 0 in wanted.times:
            raise InputError("An evaluation is at one time, which is after 0. Give --at one number.")
        return wanted


class Measures(Protocol):
    """For one model. The rows that it is given have that model's outputs, as `outputs_apart` gives them."""

    titles: ClassVar[Mapping[str, Title]]  # by the name of the figure; models are compared on the first
    is_higher_better: ClassVar[bool]
    comparison_share: ClassVar[float]  # of the budget, if there are several models

    def __init__(self, head: Any, outputs: str, wishes: EvaluationSettings) -> None:
        """For a head of its kind. `outputs` names their column. A wish that does not apply raises InputError."""

    @staticmethod
    def plots(found: Findings) -> Sequence[Plot]:
        """For the report."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that hold the truth."""

    def buy(self, sample: Sample, share: float) -> Findings: ...

    def buy_groups(self, sample: Sample, groups: Groups, share: float) -> list[Findings]:
        """The rows and figures of each. It is called after `buy`, and may use what that found."""

    def buy_difference(self, other: Any, sample: Sample, share: float, z: float) -> Interval:
        """This model's first figure less that of another of its kind, to `z` standard deviations. After `buy`."""


# Which of two models is better. They are measured on the same people, so much of their sampling error cancels.


@dataclass(frozen=True)
class Lead:
    """A figure about pairs of rows, such as the AUC, with what is needed for the error of a difference."""

    value: float  # not clipped to its range, which would bias a difference
    noise: float  # standard deviations
    sampling: float
    influence: RowFunction  # how far each row moves the figure; the squares add up to the sampling variance
    reach: float  # the most that any row can
    slack: float = 0.0  # an error that is bounded, and not random

    def buy_difference(self, other: "Lead", sample: Sample, share: float, z: float) -> Interval:
        """The variance is DeLong's, raised by its own noise, and no more than if the two errors were opposed."""
        variance, most = self.noise**2 + other.noise**2, (self.reach + other.reach) ** 2
        if most:
            (total,), sigma = sample.sums(
                "comparison", share, lambda rows: (self.influence(rows) - other.influence(rows)) ** 2 / most, EVERYONE
            )
            variance += min(most * (max(total, 0) + sigma), (self.sampling + other.sampling) ** 2)
        gap, half = self.value - other.value, half_width(float(np.sqrt(variance)), self.slack + other.slack, z)
        return Interval(gap, gap - half, gap + half)


def buy_comparisons(sample: Sample, models: Mapping[str, Measures], share: float) -> list[Comparison]:
    """A model that was given twice has one `Measures` under two names, and differs from itself by exactly 0."""
    pairs, comparisons = list(combinations(models, 2)), []
    for first, second in pairs:
        one, other, z = models[first], models[second], float(ndtri(1 - 0.025 / len(pairs)))
        gap = Interval(0, 0, 0) if one is other else one.buy_difference(other, sample, share / len(pairs), z)
        is_above, is_below = 0 <= gap.low < gap.high, gap.low < gap.high <= 0
        better = (first if is_above == one.is_higher_better else second) if is_above or is_below else None
        measure, title = next(iter(one.titles.items()))
        # The difference of two amounts has their sizes as its baseline.
        shown = as_figure(gap) if better else title.published(gap, gap.baseline or 1)
        comparisons.append(Comparison(first, second, measure, replace(shown, baseline=None), better))
    return comparisons


def best_of(names: list[str], comparisons: list[Comparison]) -> str | None:
    winners = [comparison.better for comparison in comparisons]
    return next((name for name in names if comparisons and winners.count(name) == len(names) - 1), None)
