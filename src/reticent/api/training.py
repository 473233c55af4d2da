"""`train`: check, charge, learn, save."""

from dataclasses import replace
from typing import Any

from reticent.api.charging import PendingRun
from reticent.api.inheriting import with_inherited
from reticent.api.pooling import open_origin
from reticent.api.preflight import try_learner
from reticent.errors import InputError, require_choice
from reticent.learners.regressors import resolve_regressor
from reticent.learners.specs import resolve_learner
from reticent.models.scorecard import Scorecard
from reticent.models.student import Student
from reticent.options.learning import TrainOptions
from reticent.options.option import takes
from reticent.progress import log
from reticent.store.folder import save
from reticent.tables import Table, Target, TextColumn, VectorColumn
from reticent.trainers.continuing.start import Start
from reticent.trainers.recipe import Recipe
from reticent.trainers.rules import RuleRequest
from reticent.trainers.scorecard import NO_COLUMN_FOR_POINTS, ScorecardRequest
from reticent.trainers.training import TRAINERS, train_student

_BUILT_IN = "default"


@takes(TrainOptions)
def train(options: TrainOptions) -> Student:
    """Train an (epsilon, delta)-private model that is safe to publish, and charge the ledger for it.

    Raises InputError for bad input, and BudgetError if the run would pass the data set's cap.

    >>> model = reticent.train("patients.csv", target="readmitted", epsilon=1)
    >>> model.answer("new.csv").statuses[0]
    'answered'
    """
    return train_for_test(options, None)[0]


def train_for_test(options: TrainOptions, test: Any) -> tuple[Student, Table | None]:
    """The `test` rows are read and checked before the model is paid for."""
    require_choice("method", options.method, ("auto", *TRAINERS))
    origin = None if options.start_from is None else open_origin(options.start_from)
    if origin and options.task == Target.kind:
        options, origin = with_inherited(options, origin)
    if not len(options.target):
        raise InputError("Name the column to predict with --target.")
    if isinstance(options.model, str) and options.model == _BUILT_IN:
        options = replace(options, model=None)
    scorecard = _scorecard_request(options)
    shape: dict[str, Any] = {"monotone": scorecard.monotone, "is_additive": True} if scorecard else {}
    shape |= {"inherited": origin.student.selection, "threshold": None, "weighted_labels": ()} if origin else {}
    pending = PendingRun(
        options, "train", test, [origin.student.receipt] if origin else [], weight=options.weight, **shape
    )
    task, asked = pending.task, pending.representation
    resolve = resolve_regressor if task.numeric else resolve_learner
    recipe = Recipe(
        method=options.method,
        labels=options.labels,
        scorecard=scorecard,
        model=None if options.model is None or scorecard else resolve(options.model, "student"),
        teacher=None if options.teacher is None else resolve(options.teacher, "teacher"),
        request=RuleRequest(options.rule, options.teachers, setup_share=0.5 if options.public is None else 0.25),
        class_weight=options.class_weight,
        threshold=options.threshold,
        representation=asked,
        jobs=options.jobs,
        estimate=bool(options.estimate),
    )
    recipe.require_kind(task.kind)
    if recipe.model and not (recipe.teacher or options.event) and (recipe.method == "votes" or recipe.asks_for_votes):
        recipe = replace(recipe, teacher=resolve(options.model, "teacher"))
    if options.weight is not None and (recipe.method == "votes" or recipe.asks_for_votes):
        raise InputError("Teachers' votes take no weights. Leave out --weight, or use --method descent.")
    if scorecard and task.features and all(isinstance(c, TextColumn | VectorColumn) for c in task.features.values()):
        raise InputError(NO_COLUMN_FOR_POINTS)
    if task.classes and (misfit := recipe.misfit(task.classes) or (scorecard and scorecard.misfit(task.classes))):
        raise InputError(misfit)
    start = Start(origin, task, recipe, has_public_rows=options.public is not None) if origin else None
    public = pending.check(None if options.rule == "gaussian" else recipe.request)
    for learner in filter(None, (recipe.teacher, recipe.model)):
        try_learner(learner, task, asked, public, saved=learner is recipe.model)
    shows_keys = task.buys_keys or task.may_buy_categories
    with pending.charged(recipe.request, shows_keys=shows_keys, classes=start and start.classes) as run:
        student = train_student(run, recipe, public, start)
    for decision in student.decisions():
        if decision.is_one_sided:
            remedy = "Find a useful threshold with `reticent evaluate --recall`, and set it with `reticent threshold`."
            log.warning("The model answers %s. %s", decision, remedy)
    if options.out is not None:
        save(student, options.out)
    return student, pending.file.test


def _scorecard_request(options: TrainOptions) -> ScorecardRequest | None:
    increasing, decreasing = (
        (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))
        for names in (options.increasing, options.decreasing)
    )
    is_named = isinstance(options.model, str) and options.model == Scorecard.name
    if (increasing or decreasing) and not is_named and options.model is not None:
        raise InputError("Only a scorecard can be kept increasing or decreasing. Use --model scorecard.")
    return ScorecardRequest(increasing, decreasing) if is_named or increasing or decreasing else None
