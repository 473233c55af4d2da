"""What those who sign a report approve: a use, the thresholds, and the evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from reticent.evaluation import MEASURES
from reticent.evaluation.curves import findings_at
from reticent.evaluation.figures import Plot, Title, measured_groups, verdict
from reticent.evaluation.results import Evaluation, Findings, Part
from reticent.models.head import BaseHead
from reticent.models.student import Decision, Student
from reticent.tables.schema.targets import other_side

SIGNATORIES = ("Model owner", "Independent reviewer", "Privacy officer")


@dataclass(frozen=True)
class Use:
    """In the user's own words."""

    purpose: str | None = None
    owner: str | None = None
    period: str | None = None
    signatories: tuple[str, ...] = SIGNATORIES


@dataclass(frozen=True)
class ShownEvaluation:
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

    def threshold_for(self, head: BaseHead) -> float:
        """The one that the figures hold at, on the head's own positive class."""
        assert self.findings.threshold is not None
        is_same_order = self.evaluation.classes == head.target.classes
        return self.findings.threshold if is_same_order else other_side(self.findings.threshold)

    def at_threshold_of(self, head: BaseHead) -> "ShownEvaluation":
        """The figures at the model's stored threshold, which the paid curve gives for free."""
        assert head.threshold is not None
        if math.isclose(self.threshold_for(head), head.threshold):
            return self
        risk, threshold = (
            head.threshold if label == head.target.classes[1] else other_side(head.threshold)
            for label in (self.findings.positive, self.evaluation.classes[1])
        )
        findings = replace(findings_at(self.findings, risk), threshold=threshold)
        return ShownEvaluation(replace(self.evaluation, wanted_recall=None), findings)


@dataclass(frozen=True)
class Threshold:
    value: float
    own: Decision  # what the model uses unless it is given another
    wanted_recall: float | None = None


def thresholds_of(model: Student, measured: ShownEvaluation | None) -> tuple[Threshold, ...]:
    """An evaluation's figures hold only at its own threshold, so that is the one to approve."""
    found, heads = [], {head.target.name: head for head in model.heads}
    for own in model.decisions():
        if measured and measured.evaluation.target == own.target and measured.findings.threshold is not None:
            found.append(Threshold(measured.threshold_for(heads[own.target]), own, measured.evaluation.wanted_recall))
        else:
            found.append(Threshold(own.threshold, own))
    return tuple(found)
