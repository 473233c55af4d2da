"""From a trained model to the head for a number or a time: calibration, the user's own kind of model, and intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reticent.features.encoding import Encoder
from reticent.learners.regressors import Regressor
from reticent.models.numeric_heads import NumberHead, TimeHead, ValueHead
from reticent.models.predictors import RegressorModel
from reticent.privacy import LOGITS, PrivateDataset
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.conformal import buy_family, buy_misses, step_for
from reticent.targets.distribution import buy_typical_outputs
from reticent.targets.number_calibration import buy_mean_link, buy_student_link
from reticent.targets.numbers import Numbers
from reticent.targets.rates import Rates
from reticent.targets.times import Times
from reticent.training.distil import distil_values, in_users_model
from reticent.training.settings import Trained, TrainingSettings

_TYPICAL_ROWS = 2000
_UNITS_FOR_A_STUDENT = 6000  # it scores them one at a time
_FAMILY_SHARE = 0.12  # of the calibration's
_FURTHEST_SCORE = 30.0


def number_head(
    run: Run, recipe: TrainingSettings, reference: Reference, outcome: Numbers, fit: Trained, share: float
) -> NumberHead:
    typical, share = _typical_outputs(fit, reference, share)
    for_family, share = _FAMILY_SHARE * share, (1 - _FAMILY_SHARE) * share / (1 + bool(recipe.model))
    if isinstance(outcome, Rates):
        link = outcome.buy_link(fit.scored, typical, share, bends=not recipe.scorecard)
    else:
        link = buy_mean_link(fit.scored, outcome, typical, share, bends=not recipe.scorecard)
    model, scored, units = fit.model, fit.scored, outcome.distribution.units

    def label(rows: Table) -> np.ndarray:
        return np.interp(fit.model.logits(reference.encoder, rows), link.outputs, link.values)

    if student := _student(run, recipe, reference, label):
        model, scored, typical, part = student
        link, units = buy_student_link(scored, outcome, link, typical, share), part * units
    own = (1 - 1e-9) / len(run.outcomes)
    step = step_for(run.units_apart, (run.apart or run).budget.mu_of(own))
    family = buy_family(scored, units, outcome, link, for_family, step)
    head = NumberHead(outcome.target, model, np.array([link.outputs, link.values]), family)
    if run.apart is None:  # a fallback for teachers, which give no intervals
        return head
    # The model is final by now, so the units that were set apart are as new to it as any later row.
    predict = partial(_predictions, head, reference.encoder)
    return replace(head, intervals=buy_misses(run.apart, family, outcome.target, predict, own))


def time_head(
    run: Run, recipe: TrainingSettings, reference: Reference, outcome: Times, fit: Trained, share: float
) -> TimeHead:
    typical, share = _typical_outputs(fit, reference, share)
    student = _student(run, recipe, reference, partial(fit.model.logits, reference.encoder))
    model, scored, typical, _ = student or (fit.model, fit.scored, typical, 1)
    hazards = outcome.buy_hazards(scored, typical, share, bends=not recipe.scorecard)
    scores = np.unique(np.r_[-_FURTHEST_SCORE, hazards.knots, _FURTHEST_SCORE])
    link = np.array([scores / outcome.gain + typical.mean(), hazards.log_ratios(scores)])
    return TimeHead(outcome.target, model, link, outcome.edges, hazards.baseline, hazards.survival, hazards.slopes)


def _typical_outputs(fit: Trained, reference: Reference, share: float) -> tuple[np.ndarray, float]:
    """With what is left of the share."""
    if reference.unrealistic:
        return buy_typical_outputs(fit.scored, share / 5), 4 / 5 * share
    rows = reference.rows.take(np.arange(min(len(reference.rows), _TYPICAL_ROWS)))
    return fit.model.logits(reference.encoder, rows)[:, 0], share


def _student(
    run: Run, recipe: TrainingSettings, reference: Reference, label: Callable[[Table], np.ndarray]
) -> tuple[Any, PrivateDataset, np.ndarray, float] | None:
    """The user's kind of model, some rows with its outputs, its typical outputs, and those rows' share of the held."""
    encoder, rows = reference.encoder, reference.rows

    def teach(learner: Regressor) -> tuple[RegressorModel, np.ndarray]:
        model = distil_values(label, learner, encoder, rows, run.entropy.generator())
        typical = model.logits(encoder, rows.take(np.arange(min(len(rows), _TYPICAL_ROWS))))[:, 0]
        if not np.isfinite(typical).all():
            raise ValueError("it predicts something that is no finite number")
        return model, typical

    if not (taught := recipe.model and in_users_model(run, recipe.model, reference, teach)):
        return None
    model, typical = taught
    some = run.held_buckets[: math.ceil(len(run.held_buckets) * _UNITS_FOR_A_STUDENT / run.count.value)]
    scored = run.held.part(some).mapped(lambda rows: {LOGITS: model.logits_apart(encoder, rows)})
    return model, scored, typical, len(some) / len(run.held_buckets)


def _predictions(head: ValueHead, encoder: Encoder, rows: Table) -> np.ndarray:
    return head.outputs_apart(encoder, rows)[:, 0]
