"""What an evaluation needs from a kind of target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from reticent.answers import Extras
from reticent.errors import InputError
from reticent.evaluation.intervals import Interval
from reticent.evaluation.plots import Plot
from reticent.evaluation.results import Findings
from reticent.evaluation.sample import Groups, Sample
from reticent.evaluation.titles import Title


@dataclass(frozen=True)
class Wishes:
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

    def __init__(self, head: Any, outputs: str, wishes: Wishes) -> None:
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
