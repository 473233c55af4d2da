"""The choices that a user may make about how a student is trained."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from reticent.errors import InputError, require_choice, suggestion
from reticent.features.encoding import Representation
from reticent.learners.specs import Learner
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel
from reticent.options.learning import ClassWeight
from reticent.privacy import PrivateDataset
from reticent.profiles.profile import Profile
from reticent.profiles.reference import Reference
from reticent.runs.receipt import Receipt
from reticent.runs.run import Run
from reticent.tables import Target, TimeTarget, spell
from reticent.targets.outcome import Outcome
from reticent.training.rules import RuleRequest
from reticent.training.scorecard import ScorecardRequest

LABELS = ("auto", "shares", "hard", "centres", "scores", "residuals")


@dataclass(frozen=True)
class TrainingSettings:
    method: str = "auto"
    labels: str = "auto"
    model: Learner | None = None  # None for the built-in model
    teacher: Learner | None = None
    request: RuleRequest = field(default_factory=lambda: RuleRequest("gaussian"))
    class_weight: ClassWeight = None
    threshold: float | None = None
    representation: Representation = field(default_factory=Representation)
    jobs: int | None = None  # None to start workers only where they would pay
    scorecard: ScorecardRequest | None = None  # if the built-in model is to be one
    estimate: bool = False
    profile: Profile | None = None
    gives_odds_ratios: bool = False
    gamma: float | None = None  # if they are to be put behind a band

    def __post_init__(self) -> None:
        require_choice("labels", self.labels, LABELS)
        if self.labels != "auto" and self.request.rule != "gaussian":
            raise InputError(f"The rule `{self.request.rule}` gives hard labels only. Leave out --labels.")
        if self.labels == "residuals" and self.teacher:
            raise InputError(
                f"Residuals are fitted by the built-in teacher, and not by {self.teacher.name}. "
                "Leave out --labels, or for classes use --labels scores."
            )
        require_jobs(self.jobs)
        if self.method == "descent" and self.asks_for_votes:
            raise InputError("The method `descent` has no teachers. Leave out their options, or use --method votes.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"The threshold must lie strictly between 0 and 1, not {self.threshold}.")
        if self.threshold is not None and self.class_weight is not None:
            raise InputError("A threshold and class weights both set the decision. Give one of them.")
        if isinstance(self.class_weight, Mapping):
            if not all(isinstance(w, numbers.Real) and 0 < float(w) < math.inf for w in self.class_weight.values()):
                raise InputError(f"Class weights must be positive numbers, not {dict(self.class_weight)}.")
        elif self.class_weight is not None:
            require_choice("class weight", self.class_weight, ("balanced",))

    @property
    def asks_for_votes(self) -> bool:
        return bool(self.teacher or self.request.teachers or self.request.rule != "gaussian" or self.labels != "auto")

    def require_kind(self, kind: str) -> None:
        """Refuse the choices that only classes have."""
        if kind == Target.kind:
            return
        given = {
            "--threshold": self.threshold is not None,
            "--class-weight": self.class_weight is not None,
            "--labels": self.labels not in ("auto", "residuals"),
            "--rule": self.request.rule != "gaussian",
            "--alpha": bool(self.request.alpha),
        }
        if flags := [flag for flag, is_given in given.items() if is_given]:
            raise InputError(f"{flags[0]} is for classes, and --task {kind} has none. Leave it out.")
        if kind == TimeTarget.kind and self.teacher:
            raise InputError(
                "A regressor cannot learn from censored times. Leave out --teacher, or give it as --model."
            )

    def misfit(self, classes: tuple[str, ...]) -> str | None:
        """Why the threshold or the class weights do not suit these classes, if they do not."""
        if self.threshold is not None and len(classes) != 2:
            return f"A threshold needs two classes, and there are {len(classes)}. Use class weights."
        for label in map(spell, self.class_weight if isinstance(self.class_weight, Mapping) else ()):
            if label not in classes:
                return f"A weight is given for {label!r}, which is not a class. {suggestion(label, classes)}"
        return None

    def class_weights(self, classes: Outcome) -> np.ndarray:
        """Weights move the decision only, so the probabilities stay calibrated."""
        if self.threshold is not None and len(classes.counts) == 2:
            return np.array([self.threshold, 1 - self.threshold])
        if self.class_weight == "balanced":
            return classes.counts.mean() / classes.counts
        given = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        weights = {spell(label): float(weight) for label, weight in given.items()}
        return np.array([weights.get(label, 1.0) for label in classes.target.classes])


def require_jobs(jobs: int | None) -> None:
    if jobs is not None and not (isinstance(jobs, numbers.Integral) and jobs):
        raise InputError(f"jobs must be a number of processes, or -1 for all cores, not {jobs!r}.")


# What every way of learning offers.


class Trained(NamedTuple):
    model: KernelModel
    scored: PrivateDataset  # the held rows, with the model's outputs in the column LOGITS
    account: str = ""  # how it went, in words
    teachers: int | None = None
    evidence: GradientEvidence | None = None


class Trainer(Protocol):
    def adapt(self, run: Run, reference: Reference, share: float) -> Reference:
        """The features that suit this method, given the share of the budget that each target will get."""

    def fit(
        self, run: Run, recipe: TrainingSettings, reference: Reference, outcome: Outcome, share: float
    ) -> Trained: ...


class Continuation(Trainer, Protocol):
    """The steps of `train` that differ when it starts from an earlier model."""

    def reference(self, run: Run, public: Reference | None) -> Reference: ...

    def joined(
        self,
        run: Run,
        recipe: TrainingSettings,
        reference: Reference,
        outcome: Outcome,
        model: KernelModel,
        evidence: GradientEvidence | None,
    ) -> tuple[KernelModel, GradientEvidence | None]:
        """This run's calibrated model, pooled with the earlier one."""

    def is_order_chosen(self, target: Target) -> bool:
        """Whether the user said which class of the earlier model matters."""

    def receipt(self, own: Receipt) -> Receipt: ...
