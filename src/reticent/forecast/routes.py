"""What each route buys. The real code runs on simulated tables, with seeded noise and no ledger."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from reticent.accounting.gaussian import mu_for
from reticent.accounting.guarantee import Guarantee
from reticent.core import GaussianVote, Rule, StableVote
from reticent.core.inspection import exact_shares
from reticent.discovery.run import MOST_UNITS_HELD
from reticent.forecast.population import Population
from reticent.forecast.risks import risk_figures
from reticent.guarded.building import LabelledRows
from reticent.guarded.calibration import Aim
from reticent.guarded.certifying import best_ensemble_noise
from reticent.guarded.families import LOGISTIC
from reticent.guarded.recipes import Family
from reticent.models.student import Student
from reticent.noise.entropy import SeededEntropy
from reticent.trainers.favouring import learning_chances, shard_for, with_rare_class_favoured
from reticent.trainers.recipe import Recipe
from reticent.trainers.rehearsal import rehearsal
from reticent.trainers.rules import RULES, RuleRequest, TableFacts
from reticent.trainers.teaching import teach_teachers
from reticent.trainers.training import train_student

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
        yield train_student(run, Recipe(method, jobs=1), None)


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
    table, aim = population.draw(min(rows, _MOST_SIMULATED_ROWS), 0), Aim()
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
    chances = learning_chances(run, with_rare_class_favoured(run, Recipe(request=request)), outcome)
    facts = TableFacts(units, [len(population.target.classes)], shard_for(chances, outcome.counts, units, 0))
    return RULES[request.rule].buy(request, facts, run.budget, run.budget.share_left)


def _vote_shares(population: Population, shard: float, count: int) -> np.ndarray:
    """From a few hundred teachers, whose shards are as large as the real ones' would be."""
    count, task = min(count, _MOST_SIMULATED_TEACHERS), replace(population.task, classes=population.target.classes)
    request = RuleRequest("gaussian", count, 1)
    table = population.draw(int(np.clip(round(shard * count), 1, MOST_UNITS_HELD)), 0)
    run = rehearsal(table, task, Guarantee(1000, 1e-6), SeededEntropy(0), request)
    stored = teach_teachers(run, Recipe(request=request, jobs=1), None, 0, None)
    return exact_shares(stored.secret, population.checks, 0)


def _noisy_accuracy(shares: np.ndarray, truth: np.ndarray, rule: GaussianVote) -> float:
    counts = np.round(np.tile(shares, (4, 1)) * rule.teachers).astype(np.int64)
    replies = rule.decide(list(counts), len(counts), b"", SeededEntropy(0)).verdicts
    return float(np.mean(np.array([reply.code for reply in replies]) == np.tile(truth, 4)))
