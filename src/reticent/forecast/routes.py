"""What each route buys. The real code runs on simulated tables, with seeded noise and no ledger."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from reticent.accounting.curves import mu_for
from reticent.accounting.guarantee import Guarantee
from reticent.errors import round_up
from reticent.evaluation.exact import NumberScores, TimeScores
from reticent.forecast.population import Population, made_up_points, risk_figures
from reticent.guards.building import LabelledRows
from reticent.guards.calibration import GateSettings
from reticent.guards.ensemble import best_ensemble_noise
from reticent.guards.margin import LOGISTIC
from reticent.guards.methods import Family
from reticent.models.student import Student
from reticent.privacy import GaussianVote, Rule, StableVote
from reticent.privacy.inspection import exact_shares
from reticent.privacy.noise import SeededEntropy
from reticent.runs.run import MOST_UNITS_HELD
from reticent.search import bisect
from reticent.tables import NumberTarget, Table, Task, TimeTarget
from reticent.teaching import learning_chances, shard_for, teach_teachers, with_rare_class_favoured
from reticent.training.rules import RULES, RuleRequest, TableFacts, rehearsal
from reticent.training.settings import TrainingSettings
from reticent.training.student import train_student

ENSEMBLE_ALPHA = 0.2
_MOST_SIMULATED_ROWS = 20_000
_MOST_SIMULATED_TEACHERS = 300
_RUNS_ON_A_SMALL_TABLE = 3
_MOST_MU = 4.0  # with less noise, a model overfits the few simulated rows, as it would not the many real ones


@dataclass(frozen=True)
class Outlook:
    """What one route gives. A figure that does not apply to it is None."""

    accuracy: float | None = None
    answers: float | None = None
    certified_queries: float | None = None
    note: str = ""
    auc: float | None = None
    recall: float | None = None  # this and the rest are of a rare class
    precision: float | None = None
    mean_risk: float | None = None
    brier: float | None = None
    r2: float | None = None  # this and the next are of a number
    rmse: float | None = None
    concordance: float | None = None  # of a time to an event


def simulated_students(population: Population, rows: int, guarantee: Guarantee, method: str) -> Iterator[Student]:
    """A larger table is simulated by a smaller one with less noise: what counts is the rows times μ."""
    size, task = min(rows, len(population.pool), _MOST_SIMULATED_ROWS), population.task
    scale = (rows if method == "descent" else min(rows, MOST_UNITS_HELD)) / size
    for seed in range(_RUNS_ON_A_SMALL_TABLE if size <= _MOST_SIMULATED_ROWS // 4 else 1):
        run = rehearsal(
            population.draw(size, seed),
            task,
            guarantee,
            SeededEntropy(seed),
            mu=min(scale * mu_for(guarantee.epsilon, 0.9 * guarantee.delta), _MOST_MU),
        )
        yield train_student(run, TrainingSettings(method, jobs=1), None)


def student(population: Population, rows: int, guarantee: Guarantee, *, method: str) -> Outlook:
    figures = defaultdict(list)
    for model in simulated_students(population, rows, guarantee, method):
        labels = model.answer(population.checks).by_target[population.target.name]
        figures["accuracy"].append(np.mean(labels.codes == model.targets[0].codes(population.checks)))
        for name, value in risk_figures(population, labels).items():
            figures[name].append(value)
    means: dict[str, Any] = {name: float(np.mean(values)) for name, values in figures.items()}
    return Outlook(answers=math.inf, **means)


def teachers(population: Population, rows: int, guarantee: Guarantee, *, rule_name: str) -> Outlook:
    rule = _rule(population, rows, guarantee, RuleRequest(rule_name))
    shares = _vote_shares(population, rows / rule.teachers, rule.teachers)
    if isinstance(rule, GaussianVote):
        accuracy, answers = _noisy_accuracy(shares, population.truth, rule), rule.allowed
        return Outlook(accuracy, answers, note=f"{rule.teachers:,} teachers")
    assert isinstance(rule, StableVote)
    sharpness = rule.teachers * math.log(rule.numerator / rule.denominator)
    chances = softmax(sharpness * np.column_stack([shares, np.full(len(shares), 0.5)]), axis=1)
    abstained, right = chances[:, -1].mean(), chances[np.arange(len(shares)), population.truth].mean()
    answers = round(rule.allowed * (1 - abstained) / abstained)
    return Outlook(float(right / (1 - abstained)), answers, note=f"{abstained:.0%} of queries are abstained on")


def certified_teachers(population: Population, rows: int, guarantee: Guarantee) -> Outlook:
    request = RuleRequest("gaussian", alpha=ENSEMBLE_ALPHA)
    declared = replace(population, task=replace(population.task, classes=population.target.classes))
    rule = _rule(declared, rows, guarantee, request)
    if best_ensemble_noise(ENSEMBLE_ALPHA, rule.teachers, len(population.target.classes)) is None:
        return Outlook(certified_queries=0, note=f"{rule.teachers:,} teachers are too few to certify")
    return Outlook(answers=rule.allowed, certified_queries=rule.allowed, note="needs declared classes")


def guard(population: Population, rows: int) -> Outlook:
    """A larger table is simulated by a narrower band."""
    table, aim = population.draw(min(rows, _MOST_SIMULATED_ROWS), 0), GateSettings()
    recipe = Family(LOGISTIC, population.target, population.task.features)
    built = recipe.auto(LabelledRows(table, population.target.codes(table)), aim)
    gate: Any = built.gate
    if (queries := built.certified_queries(aim.gamma)) and not gate.tau:
        gate = replace(gate, alpha=gate.alpha * (len(table) / rows) ** 0.5)
    codes = gate.codes(gate.noisy(built.scorer.readings(population.checks), SeededEntropy(0)))
    accuracy = float((codes == population.truth).sum() / max((codes >= 0).sum(), 1))
    threshold = "" if gate.threshold == 0.5 else f" at a threshold of {gate.threshold:g}"
    note = f"not private; {(codes < 0).mean():.0%} no response{threshold}"
    return Outlook(accuracy, certified_queries=queries, note=note)


def _rule(population: Population, rows: int, guarantee: Guarantee, request: RuleRequest) -> Rule:
    """After paying for the count and the classes, as the real run would."""
    task = population.task
    labels = replace(population, pool=population.pool.select(task.targets)).draw(min(rows, MOST_UNITS_HELD), 0)
    run = rehearsal(labels, task, guarantee, SeededEntropy(0), request, shows_keys=task.buys_keys)
    units, outcome = run.total.value * max(1, rows / MOST_UNITS_HELD), run.outcomes[0]
    chances = learning_chances(run, with_rare_class_favoured(run, TrainingSettings(request=request)), outcome)
    facts = TableFacts(units, [len(population.target.classes)], shard_for(chances, outcome.counts, units, 0))
    return RULES[request.rule].buy(request, facts, run.budget, run.budget.share_left)


def _vote_shares(population: Population, shard: float, count: int) -> np.ndarray:
    """From a few hundred teachers, whose shards are as large as the real ones' would be."""
    count, task = min(count, _MOST_SIMULATED_TEACHERS), replace(population.task, classes=population.target.classes)
    request = RuleRequest("gaussian", count, 1)
    table = population.draw(int(np.clip(round(shard * count), 1, MOST_UNITS_HELD)), 0)
    run = rehearsal(table, task, Guarantee(1000, 1e-6), SeededEntropy(0), request)
    stored = teach_teachers(run, TrainingSettings(request=request, jobs=1), None, 0, None)
    return exact_shares(stored.secret, population.checks, 0)


def _noisy_accuracy(shares: np.ndarray, truth: np.ndarray, rule: GaussianVote) -> float:
    counts = np.round(np.tile(shares, (4, 1)) * rule.teachers).astype(np.int64)
    replies = rule.decide(list(counts), len(counts), b"", SeededEntropy(0)).verdicts
    return float(np.mean(np.array([reply.code for reply in replies]) == np.tile(truth, 4)))


# Forecasts for a number, or for the time to an event.

_NOISE = 0.7  # beside a signal of 1, so that the best R² is about two thirds
_FOLLOW_UP = 1.0  # in mean times of a typical row; about 40% then have the event


def with_made_up_values(task: Task, rows: Table | None) -> Population:
    """The number, or the logarithm of the hazard, follows a linear rule."""
    generator, origin = np.random.default_rng(0), "public rows with made-up targets" if rows else "made-up rows"
    rows, points = made_up_points(task, rows, generator)
    scores = points @ generator.standard_normal(points.shape[1])
    scores /= scores.std() or 1
    name, event = (word + "_" * max(map(len, rows.names)) for word in ("target", "event"))
    target, cells = NumberTarget(name), {name: scores + _NOISE * generator.standard_normal(len(rows))}
    if task.kind == TimeTarget.kind:
        times, ends = generator.exponential(np.exp(-scores)), generator.uniform(0, _FOLLOW_UP, len(rows))
        target, cells = TimeTarget(name, event=event), {name: np.minimum(times, ends), event: 1.0 * (times <= ends)}
    task = replace(task, targets=(name,), numeric={name: target})
    return Population.of(task, target, rows.with_columns(rows.columns | cells), origin)


def numeric_student(population: Population, rows: int, guarantee: Guarantee, *, method: str) -> Outlook:
    kind: Any = TimeScores if population.task.kind == TimeTarget.kind else NumberScores
    found = [
        vars(kind.of(model.heads[0], model.answer(population.checks).predictions, population.checks))
        for model in simulated_students(population, rows, guarantee, method)
    ]
    names = [name for name in ("r2", "rmse", "concordance") if name in found[0]]
    means: dict[str, Any] = {name: float(np.mean([scores[name] for scores in found])) for name in names}
    return Outlook(answers=math.inf, **means)


# The least rows, or the least ε, at which an estimate reaches a goal.

ROWS, EPSILONS = (100, 10**8), (0.01, 20.0)
_CLOSE_ENOUGH = 1.25


@dataclass(frozen=True)
class Need:
    """Either one would do. None means that no amount within reach does."""

    goal: str
    value: float
    route: str
    is_met: bool
    rows: int | None  # at the given ε
    epsilon: float | None  # with the given rows


def least(
    is_enough: Callable[[float], bool], start: float, limits: tuple[float, float], *, is_met: bool
) -> float | None:
    """Estimates are noisy, so the search stays on the side of `start` that its own estimate points to."""
    low, high = (min(limits[0], start), start) if is_met else (start, max(limits[1], start))
    if not is_met and not is_enough(high):
        return None
    _, high = bisect(is_enough, low, high, _CLOSE_ENOUGH)
    return min(round_up(high), start) if is_met else round_up(high)
