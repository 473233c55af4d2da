"""From private rows to a student. The ledger has been charged before anything here starts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reticent.errors import InputError, listing
from reticent.features.column_counts import ColumnCounts
from reticent.features.levels import with_level_counts
from reticent.features.unread_cells import unread_numbers
from reticent.features.vectors import TextEncoding
from reticent.learners.specs import Learner
from reticent.models.head import BaseHead
from reticent.models.predictors import KernelModel, LearnerModel
from reticent.models.student import Head, Student
from reticent.privacy import LOGITS
from reticent.profiles.reference import Reference
from reticent.profiles.special_codes import with_a_gap, with_special_codes
from reticent.profiles.synthetic import settle_reference
from reticent.progress import log
from reticent.runs.run import Run
from reticent.tables import Target
from reticent.targets.outcome import Outcome
from reticent.training import descent, estimate, votes
from reticent.training.calibration import (
    buy_row_weights,
    calibrated,
    calibration_share,
    correction_for,
    risk_percentiles,
    telltale_columns,
)
from reticent.training.distil import distil, in_users_model
from reticent.training.numeric import number_head, time_head
from reticent.training.publishing import sketch_of, with_scale
from reticent.training.scorecard import (
    ScorecardRequest,
    nearest_scorecard,
    opposed_columns,
    scorecard_columns,
    with_supported_levels,
)
from reticent.training.settings import Continuation, Trained, Trainer, TrainingSettings

TRAINERS: dict[str, Trainer] = {"votes": votes, "descent": descent}


def train_student(
    run: Run, recipe: TrainingSettings, public: Reference | None, start: Continuation | None = None
) -> Student:
    run.limit_rows()
    to_estimate = estimate.hold_out(run) if recipe.estimate else []
    if not start:
        run.note_if_small()
    reference = (
        start.reference(run, public) if start else settle_reference(run, public, recipe.representation, recipe.profile)
    )
    run.held.tell_operator(partial(unread_numbers, reference.encoder))
    for message in reference.notes:
        run.note(message)
    if recipe.representation.text_model and not reference.encoder.text_model:
        run.note("No column was found to hold text, so the text model is not used. Declare it in --schema.")
    elif not start and (hashed := [c.name for c in reference.encoder.columns if isinstance(c, TextEncoding)]):
        log.info(
            "For the text in %s, --text-model Xenova/all-MiniLM-L6-v2 is often far more accurate.", listing(hashed)
        )
    if recipe.gives_odds_ratios:
        return _with_odds_ratios(run, recipe, reference, to_estimate)
    if recipe.scorecard and not start:
        reference = with_supported_levels(run, with_special_codes(run, reference, recipe.scorecard.monotone))
    elif not start:
        reference = with_special_codes(run, reference, with_a_gap(reference))
    share = run.budget.share_left / len(run.outcomes)
    (method, reason), earlier_rules = _choose_method(run, recipe, reference), len(run.budget.rules)
    trainer = start or TRAINERS[method]
    reference = trainer.adapt(run, reference, share)
    reference = scorecard_columns(run, reference) if recipe.scorecard else reference
    heads, fits, make_head = [], [], partial(_class_head, start=start) if start else HEADS[run.task.kind]
    for outcome in run.outcomes:
        calibration = calibration_share(run) * outcome.calibration_need * (1 + bool(recipe.model)) * share
        view, learnt, shift = (run, outcome, None) if start else run.balanced(outcome)
        fits.append(fit := trainer.fit(view, recipe, reference, learnt, share - calibration))
        if recipe.scorecard:
            fit = _as_scorecard(view, fit, reference, recipe.scorecard, outcome.target)
        head = make_head if shift is None else partial(_class_head, balanced=(learnt, shift))
        heads.append(head(run, recipe, reference, outcome, fit, calibration))
    estimates, numeric_estimates = estimate.buy_estimates(run, reference.encoder, heads, to_estimate)
    reason = "; ".join(filter(None, [reason, f"features from {reference.origin}", fits[0].account]))
    receipt = run.receipt(method, reason, fits[0].teachers, tuple(run.budget.rules[earlier_rules:]))
    return Student(
        with_level_counts(reference.encoder, reference.rows),
        tuple(heads),
        replace(start.receipt(receipt) if start else receipt, estimates=estimates, numeric_estimates=numeric_estimates),
        None if run.task.numeric else sketch_of(reference, fits[0].model),
        run.task.selection,
        column_counts=_counts_of_its_columns(reference),
    )


def _with_odds_ratios(run: Run, recipe: TrainingSettings, reference: Reference, to_estimate: list[str]) -> Student:
    """It is not calibrated afterwards, since the intervals are about the fit itself."""
    from reticent.training.odds_ratios.fit import fit

    (outcome,) = run.outcomes
    reference = scorecard_columns(run, with_special_codes(run, reference, reference.encoder.names))
    if len(outcome.counts) != 2:
        raise InputError(f"Odds ratios need two classes, and {outcome.target.name!r} has {len(outcome.counts)}.")
    reference, found = fit(run, reference, outcome, run.budget.share_left, recipe.gamma)
    is_chosen = bool(run.task.classes or run.task.positive)
    head = Head(outcome.target, found.model, recipe.class_weights(outcome), None, is_chosen)
    estimates, _ = estimate.buy_estimates(run, reference.encoder, [head], to_estimate)
    receipt = replace(run.receipt("descent", found.account, None, ()), estimates=estimates)
    encoder = with_level_counts(reference.encoder, reference.rows)
    sketch, counts = sketch_of(reference, found.model), _counts_of_its_columns(reference)
    return Student(encoder, (head,), receipt, sketch, run.task.selection, column_counts=counts)


def _counts_of_its_columns(reference: Reference) -> tuple[ColumnCounts, ...]:
    return tuple(own for own in reference.counts if own.name in reference.encoder.names)


def _choose_method(run: Run, recipe: TrainingSettings, reference: Reference) -> tuple[str, str]:
    if recipe.method != "auto":
        return recipe.method, "it was asked for"
    if recipe.asks_for_votes:
        return "votes", "options for teachers were given"
    if reference.encoder.has_graph and len(reference.encoder.columns) == 1 and run.task.weight is None:
        return "votes", "the public rows form clusters, so a few votes can label them all"
    return "descent", "the default, and the more accurate on tables"


def _as_scorecard(run: Run, fit: Trained, reference: Reference, request: ScorecardRequest, target: Target) -> Trained:
    if misfit := request.misfit(target.classes):
        run.note(f"{misfit} No column is kept increasing or decreasing for {target.name!r}.")
        request = ScorecardRequest()
    if opposed := opposed_columns(fit.model, reference, request):
        second = f" The constraint is on the probability of {target.classes[1]!r}." if target.classes else ""
        run.note(f"The data go against the direction given for {listing(opposed)}, so its curve is flattened.{second}")
    card, encoder = nearest_scorecard(run.entropy.generator(), fit.model, reference, request), reference.encoder
    return fit._replace(model=card, scored=run.held.mapped(lambda rows: {LOGITS: card.logits(encoder, rows)}))


def _class_head(
    run: Run,
    recipe: TrainingSettings,
    reference: Reference,
    outcome: Outcome,
    fit: Trained,
    share: float,
    start: Continuation | None = None,
    balanced: tuple[Outcome, np.ndarray] | None = None,
) -> Head:
    """If the `fit` was made on `balanced` weights, that has its outcome, and what undoes the balance."""
    rows, weights, share = buy_row_weights(run, reference, outcome, fit, share)
    share /= 1 + bool(recipe.model)  # half is for the user's kind of model
    learnt, shift = balanced or (outcome, None)
    labeller = calibrated(fit.model, fit.scored, reference, learnt, share, bends=not recipe.scorecard)
    evidence = with_scale(fit.evidence, fit.model, labeller, reference)
    if shift is not None:
        labeller, evidence = labeller.adjusted(1, shift), None
    if start:
        labeller, evidence = start.joined(run, recipe, reference, outcome, labeller, evidence)

    def teach(teacher: KernelModel, learner: Learner) -> LearnerModel:
        learner = learner.for_classes(outcome.target.classes)
        return distil(teacher, learner, reference.encoder, reference.rows, run.entropy.generator())

    model = in_users_model(run, recipe.model, reference, partial(teach, labeller)) if recipe.model else None
    if recipe.model and model and (link := correction_for(model, labeller, run, reference, outcome, share)):
        corrected = labeller.adjusted(link.scale, np.array([0, link.shift]))
        model = in_users_model(run, recipe.model, reference, partial(teach, corrected))
    if misfit := recipe.misfit(outcome.target.classes):
        run.note(f"{misfit} That part of the decision rule is ignored.")
    is_chosen = bool(run.task.classes or run.task.positive or (start and start.is_order_chosen(outcome.target)))
    head = Head(outcome.target, model or labeller, recipe.class_weights(outcome), evidence, is_chosen)
    for message in telltale_columns(labeller, reference, outcome.target):
        run.note(message)
    if weights is None:
        return head
    return replace(head, risk_percentiles=risk_percentiles(head.outputs(reference.encoder, rows)[:, 1], weights))


# For each kind of target: from a trained model, and a share of the budget for calibration, to the student's head.
HEADS: dict[str, Callable[[Run, TrainingSettings, Reference, Any, Trained, float], BaseHead]] = {
    "classification": _class_head,
    "regression": number_head,
    "survival": time_head,
}
