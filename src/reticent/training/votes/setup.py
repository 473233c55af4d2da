"""Setting up a vote on public rows: how many teachers, of what kind, under which rule."""

from functools import partial

import numpy as np

from reticent.errors import listing
from reticent.features.encoding import Encoder
from reticent.learners.specs import resolve_learner
from reticent.learners.trial import try_out
from reticent.models.predictors import KernelModel
from reticent.privacy import LOGITS, PublicVote, TeacherSum
from reticent.privacy.workers.processes import workers_for
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.targets.outcome import Outcome
from reticent.training.rules import RULES, TableFacts
from reticent.training.settings import Trained, TrainingSettings
from reticent.training.votes import labels as vote_labels
from reticent.training.votes import vectors
from reticent.training.votes.labels import GaussianPoll, learn_by_asking
from reticent.training.votes.vectors import boost, learn_from_regressors, signal_of, student_features

_RARE = 0.2  # with a larger share, votes are split often enough to be worth their price
_ROWS_IN_A_TRIALS_TIME = 200  # a trial is mostly overhead, so only a larger shard takes longer


def adapt(run: Run, reference: Reference, share: float) -> Reference:
    if reference.unrealistic:
        run.note(f"Votes learn little from {listing(reference.unrealistic)} without public rows. Try descent.")
    return reference.narrowed()


def fit(run: Run, recipe: TrainingSettings, reference: Reference, outcome: Outcome, share: float) -> Trained:
    encoder = reference.encoder
    is_open = (
        recipe.labels == "auto" and not (recipe.teacher or encoder.has_graph) and recipe.request.rule == "gaussian"
    )
    if run.task.numeric and recipe.teacher:
        teacher, wanted = recipe.teacher, recipe.request.teachers
        model, teachers = learn_from_regressors(run, reference, outcome, teacher, share, wanted, recipe.jobs)
        account = f"{teachers} {teacher.name} teachers label by their predictions{run.describe_part(teachers)}"
    elif is_open or recipe.labels == "residuals" or run.task.numeric:
        model, teachers, rounds = boost(run, reference, outcome, share, recipe.request.teachers, recipe.jobs)
        account = f"{teachers} ridge teachers fit the student's residuals, in {rounds} rounds"
    else:
        model, teachers, account = _from_classifiers(run, recipe, reference, outcome, share)
    return Trained(model, run.held.mapped(lambda rows: {LOGITS: model.logits(encoder, rows)}), account, teachers)


def _from_classifiers(
    run: Run, recipe: TrainingSettings, reference: Reference, outcome: Outcome, share: float
) -> tuple[KernelModel, int, str]:
    generator, encoder, request, counts = run.entropy.generator(), reference.encoder, recipe.request, outcome.counts
    default = "neighbours" if encoder.has_graph else "tree"
    trial = try_out(recipe.teacher or resolve_learner(default, "teacher"), encoder, reference.rows)
    learner, units, mu = trial.learner.for_classes(outcome.target.classes), run.total.value, run.budget.mu_of(share)
    inputs = partial(encoder.inputs, as_frame=learner.wants_frame)
    public = reference.rows.take(np.arange(min(len(reference.rows), vote_labels.MOST_QUERIES)))

    def deal(teachers: int) -> TeacherSum:
        jobs = workers_for(recipe.jobs, trial.seconds * max(teachers, units / _ROWS_IN_A_TRIALS_TIME))
        return TeacherSum(
            run.data, lambda rows: (inputs(rows), *outcome.examples(rows)), teachers, jobs, len(run.parts)
        )

    labels, why = _settled_labels(recipe, encoder, counts)
    if request.rule != "gaussian":
        facts = TableFacts(units, [len(counts)], trial.least_shard, for_a_student=True)
        rule = RULES[request.rule].buy(request, facts, run.budget, share, part=1 / len(run.outcomes))
        vote = PublicVote(teachers := deal(rule.teachers), learner, inputs(public))
        features = vote_labels.features_for(points := encoder.coordinates(public), generator)
        fitted, labelled = learn_by_asking(vote, rule, features, features(points))
        model, how = fitted.as_model(), f"{labelled} rows by the rule {rule.name}"
    elif labels == "scores":
        teachers = deal(request.teachers or vectors.teacher_count(units, mu, counts, trial.fewest_rows))
        asked = public.take(np.arange(min(len(public), vectors.MOST_QUERIES)))
        features, values = student_features(reference, signal_of(outcome, units, mu), len(asked), generator)
        model = vectors.learn_from_scores(teachers, learner, inputs(asked), features, values, counts, share)
        how = f"by scores, as {why}"
    else:
        teachers = deal(request.teachers or vote_labels.teacher_count(units, mu, len(counts), trial.fewest_rows))
        poll = GaussianPoll(PublicVote(teachers, learner, inputs(public)), run.budget, share)
        if labels == "auto":
            labels, why = vote_labels.choose_labels(poll, encoder.matrix(public), generator)
        model, how = vote_labels.learn_from_votes(labels, poll, encoder, public, generator), f"by {labels}, as {why}"
    count = teachers.teachers
    return model, count, f"{count} {learner.name} teachers label {how}{run.describe_part(count)}"


def _settled_labels(recipe: TrainingSettings, encoder: Encoder, counts: np.ndarray) -> tuple[str, str]:
    """With the reason; or `auto`, where the choice waits on the number of teachers."""
    if recipe.labels != "auto":
        return recipe.labels, "that was asked for"
    if encoder.has_graph:
        return "centres", "the neighbour graph draws the public rows into clusters"
    if len(counts) == 2 and counts.min() < _RARE * counts.sum():
        return "scores", "one class is rare"
    return "auto", ""
