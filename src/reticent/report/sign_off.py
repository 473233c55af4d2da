"""What those who sign a report approve: a use, the thresholds, and the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reticent.evaluation import MEASURES
from reticent.evaluation.plots import Plot
from reticent.evaluation.results import Evaluation, Findings, Part
from reticent.evaluation.titles import Title
from reticent.evaluation.wording import measured_groups, verdict
from reticent.models.head import BaseHead

SIGNATORIES = ("Model owner", "Independent reviewer", "Privacy officer")


@dataclass(frozen=True)
class Use:
    """In the user's own words."""

    purpose: str | None = None
    owner: str | None = None
    period: str | None = None
    signatories: tuple[str, ...] = SIGNATORIES


@dataclass(frozen=True)
class Measured:
    """An evaluation, and its findings about the report's model."""

    evaluation: Evaluation
    findings: Findings

    @property
    def titles(self) -> Mapping[str, Title]:
        return MEASURES[self.evaluation.kind].titles

    @property
    def plots(self) -> Sequence[Plot]:
        return MEASURES[self.evaluation.kind].plots(self.findings)

    @property
    def tables(self) -> list[tuple[str, Sequence[Part]]]:
        by_column = [(self.evaluation.target, self.findings.classes), *measured_groups(self.findings).items()]
        return [(column, parts) for column, parts in by_column if parts]

    @property
    def remarks(self) -> list[str]:
        own = [pair for pair in self.evaluation.comparisons if self.findings.name in (pair.first, pair.second)]
        return [*(verdict(pair, self.titles) for pair in own), *self.findings.notes, *self.evaluation.notes]


@dataclass(frozen=True)
class Threshold:
    target: str
    value: float
    own: float  # what the model uses unless it is given another
    wanted_recall: float | None = None


def thresholds_of(heads: Sequence[BaseHead], measured: Measured | None) -> tuple[Threshold, ...]:
    """An evaluation's figures hold only at its own threshold, so that is the one to approve."""
    found = []
    for head in heads:
        if (own := head.threshold) is None:
            continue
        if measured and measured.evaluation.target == head.target.name and measured.findings.threshold is not None:
            found.append(
                Threshold(head.target.name, measured.findings.threshold, own, measured.evaluation.wanted_recall)
            )
        else:
            found.append(Threshold(head.target.name, own, own))
    return tuple(found)
