"""`plan`: what a budget would buy. It spends nothing, and reads no private row."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from reticent.accounting.guarantee import Guarantee, require_small_delta
from reticent.errors import InputError, require_choice, require_count
from reticent.forecast import routes
from reticent.forecast import routes as goals
from reticent.forecast import routes as numeric
from reticent.forecast.population import Population
from reticent.forecast.routes import Need, Outlook
from reticent.ledger.accounts import Ledger
from reticent.ledger.admission import describe_cap, describe_room
from reticent.options.learning import PlanOptions
from reticent.options.option import takes
from reticent.progress import advance, muted
from reticent.tables import Expected, IgnoredColumn, Target, Task, TaskRequest, infer_classes, read_schema, read_table
from reticent.tables.reading.named_columns import names_in_use
from reticent.tables.reading.opening import declared_classes, read_task
from reticent.tables.reading.roles import KINDS, check_public_targets
from reticent.tables.reading.task import feature_column
from reticent.tables.schema.columns import Declared

STUDENT, STABLE, GUARD = "train", "teach", "guard"
_ROUTES: dict[str, Callable[[Population, int, Guarantee], Outlook]] = {
    STUDENT: partial(routes.student, method="descent"),
    "train --method votes": partial(routes.student, method="votes"),
    STABLE: partial(routes.teachers, rule_name="stable"),
    "teach --rule gaussian": partial(routes.teachers, rule_name="gaussian"),
    f"teach --rule gaussian --alpha {routes.ENSEMBLE_ALPHA}": routes.certified_teachers,
    GUARD: lambda population, rows, _: routes.guard(population, rows),
}
_NUMERIC_ROUTES = {
    STUDENT: partial(numeric.numeric_student, method="descent"),
    "train --method votes": partial(numeric.numeric_student, method="votes"),
}
_ROUTE_FOR = {"accuracy": STUDENT, "auc": STUDENT, "answers": STABLE, "certified_queries": GUARD}
_ROUTE_FOR |= {"r2": STUDENT, "concordance": STUDENT}
_TASK_OF_GOAL = {"r2": "regression", "concordance": "survival"}  # the rest are for classes
_MADE_UP_COLUMNS = 10
_HARDLY_ANY_NOISE = 1e4


@dataclass(frozen=True)
class RareOutcome:
    """The smaller of two classes, where accuracy says little."""

    label: str
    prevalence: float  # in the rows that are scored
    cases: int  # among those rows
    threshold: float  # of each route's recall and precision; on the second class, as `predict` takes it
    best: Outlook  # of train, with hardly any noise


@dataclass(frozen=True)
class Forecast:
    """Estimates, and no guarantee. Accuracies are shares of the answers given."""

    rows: int
    epsilon: float
    delta: float
    basis: str
    majority_accuracy: float | None  # None where there are no classes
    best_accuracy: float | None  # of train, with hardly any noise
    routes: dict[str, Outlook]  # by command
    needs: tuple[Need, ...]
    runs_left: int | None = None  # of train, under the data set's cap; None without one
    budget: tuple[str, ...] = ()  # the same in words, and what the cap means
    rare: RareOutcome | None = None
    best: Outlook | None = None  # of train, with hardly any noise


@takes(PlanOptions)
def plan(options: PlanOptions) -> Forecast:
    """Estimate what each route gives for so many private rows, and the rows or epsilon that each goal needs.

    The estimates are rehearsed on `public` rows, whose labels are made up unless there is a `target`, or else on rows
    that are made up from the `schema`. It spends nothing.

    >>> forecast = reticent.plan(rows=2000, epsilon=1, public="test.csv", target="readmitted")
    >>> forecast.routes["train"].accuracy > forecast.majority_accuracy
    True
    """
    guarantee, rows = Guarantee(options.epsilon, options.delta), options.rows
    require_small_delta(guarantee.delta)
    for name, count in (("rows", rows), ("answers", options.answers), ("certified-queries", options.certified_queries)):
        require_count(name, count, 10**12)
    for name, aim in (
        ("accuracy", options.accuracy),
        ("AUC", options.auc),
        ("R²", options.r2),
        ("concordance", options.concordance),
    ):
        if aim is not None and not (isinstance(aim, numbers.Real) and 0 < aim < 1):
            raise InputError(f"The {name} to aim for is a share, such as 0.85, and {aim!r} is not.")
    require_choice("task", options.task, KINDS)
    for goal in _ROUTE_FOR:
        if getattr(options, goal) is not None and (task := _TASK_OF_GOAL.get(goal, Target.kind)) != options.task:
            raise InputError(
                f"--{goal.replace('_', '-')} is a goal for --task {task}. Leave it out, or change the task."
            )
    account = None if options.dataset is None else Ledger(options.ledger).account(options.dataset)
    population = _population(options)

    outlooks, known = {}, _NUMERIC_ROUTES if population.task.numeric else _ROUTES
    for route in known:
        outlooks[route] = _outlook(route, population, rows, guarantee)
        advance("Rehearsing", len(outlooks), len(known))
    aims = {goal: getattr(options, goal) for goal in _ROUTE_FOR}
    best = _outlook(STUDENT, population, rows, Guarantee(_HARDLY_ANY_NOISE, options.delta))
    return Forecast(
        rows=rows,
        epsilon=guarantee.epsilon,
        delta=guarantee.delta,
        basis=f"{len(population.pool) + len(population.checks):,} {population.origin}",
        majority_accuracy=None if population.task.numeric else population.majority,
        best_accuracy=best.accuracy,
        routes=outlooks,
        needs=tuple(_need(goal, aim, outlooks, population, rows, guarantee) for goal, aim in aims.items() if aim),
        runs_left=account.runs_left(guarantee.epsilon, guarantee.delta) if account else None,
        budget=(describe_room(account, guarantee), *describe_cap(account)) if account else (),
        rare=None if population.task.numeric else _rare_outcome(population, best),
        best=best,
    )


def _rare_outcome(population: Population, best: Outlook) -> RareOutcome | None:
    if (rare := population.rare) is None:
        return None
    cases = int((population.truth == rare.code).sum())
    return RareOutcome(
        population.target.classes[rare.code], cases / len(population.checks), cases, rare.threshold, best
    )


def _population(options: PlanOptions) -> Population:
    public, target, classes, schema = options.public, options.target, options.classes, options.schema
    if public is not None and target is not None:
        request = TaskRequest(target, "", classes, schema, kind=options.task, event=options.event)
        rows, task = read_task(public, request._replace(event_value=options.event_value))
        if len(task.targets) > 1:
            raise InputError("A plan is for one target. Make one for each.")
        if task.numeric:
            check_public_targets(task, rows)
            return Population.of(task, task.numeric[task.targets[0]], rows, "labelled public rows")
        labels = Target(task.targets[0], task.classes or infer_classes(rows, task.targets[0]))
        return Population.of(task, labels, rows, "labelled public rows")
    declared = Declared() if schema is None else read_schema(schema)
    listed = declared_classes(classes, declared)
    table = None if public is None else read_table(public, "the public rows", Expected(tuple(declared.columns)))
    features = dict(declared.columns) or dict.fromkeys(f"x{place}" for place in range(_MADE_UP_COLUMNS))
    if table is not None:
        features = {name: feature_column(table, name, declared.columns.get(name)) for name in names_in_use(table)}
    kept = {name: column for name, column in features.items() if not isinstance(column, IgnoredColumn)}
    if options.task != Target.kind:
        kept = {name: column for name, column in kept.items() if name not in (target, options.event)}
        return numeric.with_made_up_values(Task((), None, kept, None, kind=options.task), table)
    return Population.with_made_up_labels(Task((), listed, kept, None), listed or ("no", "yes"), table)


def _outlook(route: str, population: Population, rows: int, guarantee: Guarantee) -> Outlook:
    try:
        with muted():
            return (_NUMERIC_ROUTES if population.task.numeric else _ROUTES)[route](population, rows, guarantee)
    except InputError as refusal:
        return Outlook(note=f"would be refused: {refusal}")


def _need(
    goal: str, aim: float, outlooks: dict[str, Outlook], population: Population, rows: int, guarantee: Guarantee
) -> Need:
    route = _ROUTE_FOR[goal]

    def reaches(outlook: Outlook) -> bool:
        return (getattr(outlook, goal) or 0) >= aim

    def with_rows(count: float) -> bool:
        return reaches(_outlook(route, population, round(count), guarantee))

    def with_epsilon(epsilon: float) -> bool:
        return reaches(_outlook(route, population, rows, Guarantee(epsilon, guarantee.delta)))

    is_met = reaches(outlooks[route])
    advance(f"Searching for the {goal.replace('_', ' ')}", 0, 2)
    count = goals.least(with_rows, rows, goals.ROWS, is_met=is_met)
    advance(f"Searching for the {goal.replace('_', ' ')}", 1, 2)
    epsilon = None if route == GUARD else goals.least(with_epsilon, guarantee.epsilon, goals.EPSILONS, is_met=is_met)
    return Need(goal, aim, route, is_met, None if count is None else round(count), epsilon)
