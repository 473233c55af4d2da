"""The three things that can be guarded, and how each is put behind each gate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from reticent.errors import InputError
from reticent.guards.band.building import ADDITIVE, FAMILIES, BandFamily, TooManyWeights, build_band
from reticent.guards.band.refits import build_refits
from reticent.guards.building import (
    MOST_PILOT_ROWS,
    GatedModel,
    LabelledRows,
    build_family,
    build_uncertified,
    for_the_gate,
    learner_fitter,
    shuffled,
    split,
)
from reticent.guards.calibration import GateSettings, no_response_of, rounded_up
from reticent.guards.fitted import require_better_than_guessing, support_of
from reticent.guards.gate import MARGINS, ScreenedGate
from reticent.guards.margin import MEAN_DIFFERENCE
from reticent.guards.scorers import ModelScorer
from reticent.learners.specs import Learner
from reticent.search import bisect
from reticent.tables import Column, Target

_MOST_WIDENING = 50.0


class GuardMethod(Protocol):
    """It has a method for each value of --gate."""

    @property
    def name(self) -> str: ...

    def auto(self, rows: LabelledRows, aim: GateSettings) -> GatedModel: ...

    def band(self, rows: LabelledRows, aim: GateSettings) -> GatedModel: ...

    def margin(self, rows: LabelledRows, aim: GateSettings) -> GatedModel: ...


@dataclass(frozen=True)
class Family:
    """A model with linear scores, which can be certified."""

    name: str
    target: Target
    declared: Mapping[str, Column | None]
    ridge: float | None = None
    covariance_bound: float | None = None

    def auto(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        try:
            return self.band(rows, aim)
        except TooManyWeights:
            if self.name == ADDITIVE or aim.threshold != 0.5:
                raise
            return self.margin(rows, aim)

    @property
    def design(self) -> BandFamily:
        ridge = None if self.name == MEAN_DIFFERENCE else self.ridge
        return BandFamily(FAMILIES[self.name], len(self.target.classes), self.declared, ridge)

    def band(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        return build_band(self.design, rows, aim)

    def margin(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        if self.name == ADDITIVE:
            raise InputError("An additive model needs the band gate. Leave out --gate margin, --alpha and --tau.")
        classes = len(self.target.classes)
        built = build_family(self.name, rows, classes, self.declared, aim, self.ridge, self.covariance_bound)
        if not aim.no_response or aim.alpha or built.certified_queries(aim.gamma):
            return built

        def widened(factor: float) -> ScreenedGate:
            return ScreenedGate(MARGINS, factor * built.gate.alpha, factor * built.gate.tau)

        def is_certified(factor: float) -> bool:
            return replace(built, gate=widened(factor), uncertified="").certified_queries(aim.gamma) > 0

        if not is_certified(_MOST_WIDENING) or is_certified(1):
            return built
        needed = widened(bisect(is_certified, 1, _MOST_WIDENING, within=1.05)[1])
        return replace(built, no_response_needed=rounded_up(no_response_of(needed, built.readings)))


@dataclass(frozen=True)
class AnyLearner:
    learner: Learner
    target: Target
    declared: Mapping[str, Column | None]
    kind: str | None = None

    @property
    def name(self) -> str:
        return self.learner.name

    def band(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        pilot, rest = split(rows, len(self.target.classes))
        return build_refits(learner_fitter(self.learner, rest, self.target, self.declared, self.kind), pilot, rest, aim)

    auto = band

    def margin(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        pilot, rest = split(rows, len(self.target.classes))
        fit = learner_fitter(self.learner, rest, self.target, self.declared, self.kind)
        return build_uncertified(fit(rest, 0), pilot, aim)


@dataclass(frozen=True)
class FittedModel:
    """All the rows are pilot rows."""

    name: str
    scorer: ModelScorer | Any  # or that of a published model
    declared: Mapping[str, Column | None]

    def band(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        raise InputError("The band gate refits the model. Give its learner as --model, not --fitted.")

    def margin(self, rows: LabelledRows, aim: GateSettings) -> GatedModel:
        pilot = shuffled(rows, slice(MOST_PILOT_ROWS))
        require_better_than_guessing(self.scorer, pilot)
        support = support_of(
            for_the_gate(pilot).table, {name: self.declared.get(name) for name in self.scorer.inputs.names}
        )
        return build_uncertified(replace(self.scorer, support=support), pilot, aim)

    auto = margin
