"""Splitting off pilot rows, fitting the model, and calibrating its margin gate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reticent.errors import InputError, describe
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.guards.calibration import GateSettings, calibrate_screened, no_response_of
from reticent.guards.certificate import Certifiable, Certificate
from reticent.guards.gate import MARGINS, Gate
from reticent.guards.margin import ROWS_FOR_A_WEIGHT, Box, Certifier, fit_family, frame_family
from reticent.guards.scorers import ModelScorer, RawColumns, Scorer, kind_of, raw_scores, score_method
from reticent.guards.support import Support
from reticent.learners.specs import Learner
from reticent.learners.trial import try_out
from reticent.tables import Column, Table, Target, infer_schema
from reticent.user_code import isolated

_PILOT_SHARE = 0.2
MOST_PILOT_ROWS = 50_000
ROWS_FOR_AN_ENCODER = 10_000
_ROWS_TO_TELL_SCORES = 2000
_RATE_TOLERANCE = 0.15  # of the rate that was asked for
ANY_LEARNER = "only logistic, additive, kernel-logistic and naive-bayes models that reticent fits can be certified"


@dataclass(frozen=True)
class LabelledRows:
    table: Table
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.table.take(rows), self.codes[rows])

    def where(self, is_kept: np.ndarray) -> "LabelledRows":
        return self.take(np.flatnonzero(is_kept))


@dataclass(frozen=True)
class GatedModel:
    scorer: Scorer
    gate: Gate
    pilot: LabelledRows
    evidence: Certifiable | None = None
    uncertified: str = ""
    untouched: int = 0  # so many of the last pilot rows had no part in the model or the gate
    no_response_needed: float | None = None  # for a certificate, if less was asked for
    note: str = ""
    stand_in: Scorer | None = None  # to try on the pilot rows, if the scorer itself was fitted on them

    @cached_property
    def readings(self) -> np.ndarray:
        return (self.stand_in or self.scorer).readings(self.pilot.table)

    @cached_property
    def no_response(self) -> float:
        return no_response_of(self.gate, self.readings)

    def certified_queries(self, gamma: float) -> float:
        if self.uncertified or not self.evidence:
            return 0
        return self.evidence.certificate(self.scorer, self.gate, Certificate(gamma), "").max_queries or 0


def shuffled(rows: LabelledRows, part: slice = slice(None)) -> LabelledRows:
    """A file may be sorted. The same table is shuffled the same way, so a refit gives the same model."""
    return rows.take(np.random.default_rng(0).permutation(len(rows.codes))[part])


def split(rows: LabelledRows, class_count: int) -> tuple[LabelledRows, LabelledRows]:
    """Pilot rows, which are the first when shuffled, and the rest."""
    size = int(np.clip(_PILOT_SHARE * len(rows.codes), 1, MOST_PILOT_ROWS))
    return shuffled(rows, slice(size)), _with_every_class(shuffled(rows, slice(size, None)), class_count)


def _with_every_class(rows: LabelledRows, class_count: int) -> LabelledRows:
    if np.bincount(rows.codes, minlength=class_count).min() == 0:
        raise InputError("Some class has no row left to learn from. Add rows, or leave it out with --classes.")
    return rows


def for_the_gate(pilot: LabelledRows) -> LabelledRows:
    """The last third is left untouched, so that a bound on the error can be taken from it."""
    return pilot.take(np.arange(len(pilot.codes) - len(pilot.codes) // 3))


def build_family(
    family: str,
    rows: LabelledRows,
    class_count: int,
    declared: Mapping[str, Column | None],
    aim: GateSettings,
    ridge: float | None,
    covariance_bound: float | None,
) -> GatedModel:
    pilot, rest = split(rows, class_count)
    # A handful of pilot rows may show no column at all, and could never earn a certificate.
    source = pilot if len(pilot.codes) >= 2 * ROWS_FOR_A_WEIGHT else rows
    support = Support.fit(encoder_of(source.table, declared), source.table, declared, Support.FEW)
    known = source.where(support.holds(source.table))
    box = Box.fit(support.encoder, declared, known.table)
    frame = replace(frame_family(family, box, known.table, known.codes, class_count), support=support)
    rest = _with_every_class(rest.where(frame.has_evidence(rest.table)), class_count)
    scorer, evidence = fit_family(frame, rest.table, rest.codes, class_count, ridge, covariance_bound)
    evidence = evidence.inflated(aim.inflation)

    has_every_class = np.bincount(known.codes, minlength=class_count).min() > 0
    reason = (
        f"{len(rows.codes):,} rows are too few to set the gate by a separate fit of {scorer.weights.size:,} weights"
    )
    if source is pilot and has_every_class and len(pilot.codes) >= 4 * scorer.weights.size:
        trial, trial_evidence = fit_family(frame, known.table, known.codes, class_count, ridge, covariance_bound)
        certifier, factor = Certifier(trial, trial_evidence, aim.gamma), len(rows.codes) / len(pilot.codes) - 1
        gate = calibrate_screened(trial.readings(pilot.table), MARGINS, aim, lambda gate: certifier.merit(gate, factor))
        built = GatedModel(scorer, gate, pilot, evidence)
        if not aim.no_response or aim.alpha or abs(built.no_response - aim.rate) <= _RATE_TOLERANCE * aim.rate:
            return built
        reason = "the gate had to be set on the model's own scores to meet --no-response"
    # A pilot fit on few rows scales its scores unlike the real one. A gate that is set on the real one's scores works
    # well, but says something about its weights, so it cannot be certified.
    is_declared = source is pilot and aim.alpha is not None
    gate = calibrate_screened(scorer.readings(pilot.table), MARGINS, aim)
    return GatedModel(scorer, gate, pilot, evidence, "" if is_declared else reason)


def learner_fitter(
    learner: Learner, rows: LabelledRows, target: Target, declared: Mapping[str, Column | None], kind: str | None
) -> Callable[[LabelledRows, int], ModelScorer]:
    """A function that fits the learner to some of `rows`, with a seed."""
    encoder, labelled = encoder_of(rows.table, declared), learner.for_classes(target.classes)
    trial = try_out(learner, encoder, rows.table)
    score_method(trial.fitted.estimator, kind)
    as_frame, support = trial.learner.wants_frame, Support.fit(encoder, rows.table, declared, Support.FEW, pools=True)

    def fit(some: LabelledRows, seed: int) -> ModelScorer:
        try:
            with isolated(seed):
                inputs = encoder.inputs(some.table, as_frame=as_frame)
                model = labelled.fit(learner.fresh(seed), inputs, some.codes).estimator
        except Exception as error:
            raise InputError(f"The learner {learner.name} fails on these rows ({describe(error)}). Mend it.") from error
        return replace(model_scorer(model, encoder, as_frame, some.table, len(target.classes), kind), support=support)

    return fit


def build_uncertified(scorer: Scorer, pilot: LabelledRows, aim: GateSettings) -> GatedModel:
    gate = calibrate_screened(scorer.readings(for_the_gate(pilot).table), scorer.kind, aim)
    return GatedModel(scorer, gate, pilot, None, ANY_LEARNER, untouched=len(pilot.codes) // 3)


def model_scorer(
    model: Any, inputs: Encoder | RawColumns, as_frame: bool, table: Table, class_count: int, kind: str | None
) -> ModelScorer:
    from sklearn import get_config

    some = table.take(np.arange(min(len(table), _ROWS_TO_TELL_SCORES)))
    kind = kind or kind_of(model, raw_scores(model, inputs, some, as_frame, None))
    return ModelScorer(model, inputs, as_frame, kind, class_count, get_config()["transform_output"])


def encoder_of(table: Table, declared: Mapping[str, Column | None], most_rows: int = ROWS_FOR_AN_ENCODER) -> Encoder:
    rows = table.take(np.arange(min(len(table), most_rows)))
    schema = infer_schema(rows, declared)
    return fit_encoder(schema, rows, Representation(graph=False), made_up=False)
