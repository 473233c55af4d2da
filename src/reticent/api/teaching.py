"""`teach`: check, charge, fit, open a counter, save."""

import numbers

from reticent.api.charging import PendingRun, try_learner
from reticent.atomic import saved_by
from reticent.errors import InputError
from reticent.learners.regressors import resolve_regressor
from reticent.learners.specs import Learner, resolve_learner
from reticent.models.teachers import Teachers
from reticent.options.learning import TeachOptions
from reticent.options.option import takes
from reticent.store.folder import load_profile, save
from reticent.tables import TextColumn, TimeTarget
from reticent.teaching import teach_teachers
from reticent.training.rules import RuleRequest
from reticent.training.settings import TrainingSettings


@takes(TeachOptions)
@saved_by(save)
def teach(options: TeachOptions) -> Teachers:
    """Fit secret teachers whose answers, all taken together, are (epsilon, delta)-private.

    The whole guarantee is charged now, and answering draws on a counter in the ledger. Raises InputError for bad
    input, and BudgetError if the run would pass the data set's cap.

    >>> teachers = reticent.teach("patients.csv", target="readmitted", epsilon=1)
    >>> teachers.usage().used
    0
    """
    fallback = options.fallback
    if options.task == TimeTarget.kind:
        raise InputError("Teachers cannot learn from censored times. Use `reticent train --task survival`.")
    if not (isinstance(fallback, numbers.Real) and 0 <= fallback <= 0.9):
        raise InputError(f"The fallback's share of the budget must lie between 0 and 0.9, not {fallback!r}. Try 0.3.")
    profile = None if options.profile is None else load_profile(options.profile)
    if profile and options.public is not None:
        raise InputError("The columns come from one of --profile and --public. Leave out the other.")
    if profile and options.alpha:
        raise InputError("Certified teachers may share nothing that was learnt from the rows. Leave out --profile.")
    purpose = "teach and train a fallback" if fallback else "teach"
    pending = PendingRun(options, purpose, profiles=[profile.receipt] if profile else [])
    if profile:
        profile.require_any(pending.task.features)
    task, setup_share = pending.task, max(fallback, 0.1 if pending.task.classes else 0.25)
    # Numbers have no majority, so the default rule would always abstain.
    rule = "gaussian" if task.numeric and options.rule == TeachOptions.rule else options.rule
    request = RuleRequest(rule, options.teachers, options.queries, options.soft_labels, options.alpha, setup_share)
    recipe = TrainingSettings(
        request=request,
        class_weight=options.class_weight,
        threshold=options.threshold,
        representation=pending.representation,
        jobs=options.jobs,
        profile=profile,
    )
    recipe.require_kind(task.kind)
    if task.classes and (misfit := recipe.misfit(task.classes)):
        raise InputError(misfit)
    if request.alpha and options.class_weight == "balanced":
        raise InputError(
            "Balancing uses the classes' counts, and certified teachers may share nothing that was learnt from the "
            "rows. Give the weights, such as --class-weight yes=10, or leave out --alpha."
        )
    if request.alpha and options.text_model and options.public is None and TextColumn() not in task.features.values():
        raise InputError("Certified teachers may buy nothing about the columns. Declare the text in --schema.")
    if request.soft and (options.class_weight is not None or options.threshold is not None):
        raise InputError("A threshold or class weights would distort soft labels. Apply your cut to their scores.")
    learner: Learner | None = None
    if task.numeric:
        learner = resolve_regressor("linear" if options.teacher is None else options.teacher, "teacher")
    elif options.teacher is not None:
        learner = resolve_learner(options.teacher, "teacher")
    public = pending.check(request)
    trial = learner and try_learner(learner, task, recipe.representation, public, saved=True)
    shows_keys = task.buys_keys or (fallback > 0 and task.may_buy_categories)
    # A certificate needs nothing to have been learnt from all the rows together, not even the classes' counts.
    counts_classes = bool(fallback or not request.alpha)
    settings = {
        "counts_classes": counts_classes,
        "gives_intervals": False,
        "classes": profile and profile.classes_of(task),
    }
    with pending.charged(request, shows_keys=shows_keys, scheduler=options.scheduler, **settings) as run:
        stored = teach_teachers(run, recipe, trial, fallback, public)
    return Teachers.registered(stored, pending.ledger)
