"""`train`: check, charge, learn, save."""

from dataclasses import replace
from functools import partial
from typing import Any

from reticent.api.charging import PendingRun, try_learner
from reticent.api.pooling import open_origin
from reticent.atomic import saved_by
from reticent.combining.continuing import Start
from reticent.combining.origin import Origin
from reticent.errors import InputError, require_choice
from reticent.learners.regressors import resolve_regressor
from reticent.learners.specs import resolve_learner, short_name_of
from reticent.models.odds_ratios import OddsRatios
from reticent.models.predictors import LearnerModel, Scorecard
from reticent.models.student import Student
from reticent.options.learning import TrainOptions
from reticent.options.option import takes
from reticent.progress import log
from reticent.store.folder import load_profile, save
from reticent.tables import Selection, Table, Target, TextColumn, VectorColumn, read_schema
from reticent.tables.reading.opening import declared_classes
from reticent.tables.schema.columns import Declared
from reticent.training.rules import RuleRequest
from reticent.training.scorecard import NO_COLUMN_FOR_POINTS, ScorecardRequest
from reticent.training.settings import TrainingSettings
from reticent.training.student import TRAINERS, train_student

# What a run that continues a model takes from it: every choice that is not given again.


def with_inherited(options: TrainOptions, origin: Origin) -> tuple[TrainOptions, Origin]:
    """The origin comes back with its classes in this run's order."""
    declared = (
        declared_classes(options.classes, Declared() if options.schema is None else read_schema(options.schema)) or ()
    )
    positive = declared[-1] if options.positive is None and len(declared) == 2 else options.positive
    if positive is not None and all(len(head.target.classes) == 2 for head in origin.heads):
        origin.require_targets(dict.fromkeys([h.target.name for h in origin.heads], declared or None), "this run")
        origin = replace(origin, student=origin.student.deciding(positive=positive))
    student = origin.student
    inherited: dict[str, Any] = {"target": options.target or [target.name for target in student.targets]}
    if options.unit is None:  # sites that were pooled may each have their own
        inherited["unit"] = (student.receipt.own_run or student.receipt).unit
    if options.weight is None:
        if student.receipt.has_unnamed_weights:
            raise InputError(
                f"{origin.name} was trained with weights, and did not store their name. "
                "Name them with --weight, or give --weight '' for none."
            )
        inherited["weight"] = student.receipt.weighting and student.receipt.weighting.column
    student.deciding(options.threshold)  # which refuses one that is on no clear class
    if options.threshold is None and options.class_weight is None:
        inherited |= _decision(origin)
    options = replace(options, **inherited | _kind_of_model(options, origin))
    return replace(options, weight=options.weight or None), origin


def _decision(origin: Origin) -> dict[str, Any]:
    uneven = [head for head in origin.heads if len(set(head.class_weights)) > 1]
    if not uneven:
        return {}
    if len({head.threshold for head in origin.heads}) == 1 and uneven[0].threshold is not None:
        return {"threshold": uneven[0].threshold}
    if len(origin.heads) > 1:
        raise InputError(f"The targets of {origin.name} have different class weights. Give --class-weight again.")
    return {"class_weight": dict(zip(uneven[0].target.classes, uneven[0].class_weights.tolist(), strict=True))}


def _kind_of_model(options: TrainOptions, origin: Origin) -> dict[str, Any]:
    model = origin.heads[0].model
    if isinstance(model, Scorecard) and options.model in (None, Scorecard.name):
        selection = Selection.of(options.features, options.exclude)
        given = {way: _names(getattr(options, way)) for way in ("increasing", "decreasing")}
        named = {name for names in given.values() for name in names}
        kept = {
            way: names or [name for name in getattr(model, way) if selection.allows(name) and name not in named]
            for way, names in given.items()
        }
        return {"model": Scorecard.name, **{way: [name for name in names if name] for way, names in kept.items()}}
    if isinstance(model, LearnerModel) and options.model is None and not (options.increasing or options.decreasing):
        if model.name != short_name_of(model.fitted.estimator):
            raise InputError(
                f"{origin.name} holds a learner of your own. Give it again with --model, or --model default."
            )
        return {"model": model.name}
    return {}


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


# `train`: check, charge, learn, save.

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
    return saved_by(lambda result, path: save(result[0], path))(partial(_trained, test))(options)


def train_with_band(options: TrainOptions, gamma: float) -> Student:
    return _trained(None, replace(options, model=OddsRatios.name), gamma)[0]


def _trained(test: Any, options: TrainOptions, gamma: float | None = None) -> tuple[Student, Table | None]:
    require_choice("method", options.method, ("auto", *TRAINERS))
    if gives_odds_ratios := isinstance(options.model, str) and options.model == OddsRatios.name:
        _require_plain_regression(options)
        options = replace(options, model=_BUILT_IN)
    origin = None if options.start_from is None else open_origin(options.start_from)
    if origin and options.model is None and any(isinstance(head.model, OddsRatios) for head in origin.heads):
        raise InputError(
            "Odds ratios cannot be continued, since their intervals rest on one fit. Train on all the rows again, or "
            "pass --model scorecard to continue without them."
        )
    if origin and options.task == Target.kind:
        options, origin = with_inherited(options, origin)
    if not len(options.target):
        raise InputError("Name the column to predict with --target.")
    if isinstance(options.model, str) and options.model == _BUILT_IN:
        options = replace(options, model=None)
    profile = None if options.profile is None else load_profile(options.profile)
    if profile and (origin or options.public is not None):
        raise InputError("The columns come from one of --profile, --public and --from. Leave out the others.")
    scorecard = _scorecard_request(options)
    if scorecard and options.text_model is not None:
        raise InputError("A scorecard gives no points for text. Leave out --text-model, or --model scorecard.")
    shape: dict[str, Any] = {"monotone": scorecard.monotone, "is_additive": True} if scorecard else {}
    shape |= {"inherited": origin.student.selection, "threshold": None, "weighted_labels": ()} if origin else {}
    if options.exposure is not None and options.weight is not None:
        raise InputError("Rows count by their --exposure, so they cannot have a --weight too. Leave one out.")
    options = replace(options, weight=options.weight if options.exposure is None else options.exposure)
    shape |= {name: getattr(options, name) for name in ("weight", "entry", "competing", "exposure")}
    shape |= {"gives_odds_ratios": gives_odds_ratios}
    models, profiles = [origin.student.receipt] if origin else [], [profile.receipt] if profile else []
    pending = PendingRun(options, "train", test, models, profiles, **shape)
    task, asked = pending.task, pending.representation
    if profile:
        profile.require_any(task.features)
    resolve = resolve_regressor if task.numeric else resolve_learner
    recipe = TrainingSettings(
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
        gives_odds_ratios=gives_odds_ratios,
        gamma=gamma,
        profile=profile,
    )
    recipe.require_kind(task.kind)
    if recipe.model and not (recipe.teacher or options.event) and (recipe.method == "votes" or recipe.asks_for_votes):
        recipe = replace(recipe, teacher=resolve(options.model, "teacher"))
    if options.weight is not None and (recipe.method == "votes" or recipe.asks_for_votes):
        raise InputError("Teachers' votes take no weights. Leave out --weight or --exposure, or use --method descent.")
    if scorecard and task.features and all(isinstance(c, TextColumn | VectorColumn) for c in task.features.values()):
        raise InputError(NO_COLUMN_FOR_POINTS)
    if task.classes and (misfit := recipe.misfit(task.classes) or (scorecard and scorecard.misfit(task.classes))):
        raise InputError(misfit)
    start = Start(origin, task, recipe, has_public_rows=options.public is not None) if origin else None
    public = pending.check(None if options.rule == "gaussian" else recipe.request)
    for learner in filter(None, (recipe.teacher, recipe.model)):
        try_learner(learner, task, asked, public, saved=learner is recipe.model)
    shows_keys = task.buys_keys or task.may_buy_categories
    classes = start.classes if start else profile and profile.classes_of(task)
    with pending.charged(recipe.request, shows_keys=shows_keys, scheduler=options.scheduler, classes=classes) as run:
        student = train_student(run, recipe, public, start)
    if profile:
        student = replace(student, receipt=profile.under(student.receipt))
    for decision in student.decisions():
        if decision.is_one_sided and not (gamma and options.threshold is None):  # a guard then finds its own
            remedy = "Find a useful threshold with `reticent evaluate --recall`, and set it with `reticent threshold`."
            log.warning("The model answers %s. %s", decision, remedy)
    return student, pending.file.test


def _require_plain_regression(options: TrainOptions) -> None:
    others = {
        "--task": options.task != Target.kind,
        "--increasing or --decreasing": options.increasing or options.decreasing,
        "--weight": options.weight or options.exposure,
        "--from": options.start_from is not None,
        "--extractor or --text-model": options.extractor is not None or options.text_model,
        "teachers' votes": options.method == "votes"
        or options.teacher
        or options.teachers
        or options.rule != "gaussian",
    }
    if given := [name for name, is_given in others.items() if is_given]:
        raise InputError(
            f"Odds ratios are for a plain logistic regression, which cannot have {given[0]}. Leave it out."
        )


def _scorecard_request(options: TrainOptions) -> ScorecardRequest | None:
    increasing, decreasing = (
        (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))
        for names in (options.increasing, options.decreasing)
    )
    is_named = isinstance(options.model, str) and options.model == Scorecard.name
    if (increasing or decreasing) and not is_named and options.model is not None:
        raise InputError("Only a scorecard can be kept increasing or decreasing. Use --model scorecard.")
    return ScorecardRequest(increasing, decreasing) if is_named or increasing or decreasing else None
