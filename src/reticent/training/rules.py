"""Choosing a rule's parameters and the number of teachers, from public and paid values alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from reticent.accounting.curves import best_order, sigma_for
from reticent.accounting.guarantee import Guarantee
from reticent.errors import InputError, require_choice, require_count
from reticent.guards.ensemble import best_ensemble_noise
from reticent.privacy import GaussianVote, PrivateDataset, Rule, SparseVector, StableVote, vote_sensitivity
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import Entropy
from reticent.runs.run import Run
from reticent.search import bisect, least_factor
from reticent.tables import Table, Task

MOST_TEACHERS = 20_000
_MOST_CHOSEN_TEACHERS = 5000
_FEWEST_UNITS_FOR_A_TEACHER = 4
# η times the teachers. Lower gives more abstentions to spend and more random answers; the later ones are last resorts.
_SHARPNESS = (13.0, 10.0, 8.0)
_GAUSSIAN_NOISE = 0.1  # as a share of the teachers, where the user names no number of queries
_NOISE_ON_A_MEAN = 0.05  # the same, as a share of a number's range
_DEFAULT_CAP, _MOST_QUERIES = 1000, 10**12
_MARGIN, _MOST_GROWTH = 1.2, 10_000  # for advice; the next run draws other noise
_USUAL_LEAD = 0.8  # as a share of the teachers, on a query that the sparse vector ought to answer


@dataclass(frozen=True)
class RuleRequest:
    rule: str
    teachers: int | None = None
    queries: int | None = None
    soft: bool = False
    alpha: float = 0.0
    # The sparse vector has accounting of its own, so ε is split outright, and this part goes to everything else.
    setup_share: float = 0.25

    def __post_init__(self) -> None:
        require_choice("rule", self.rule, tuple(RULES))
        require_count("teachers", self.teachers, MOST_TEACHERS)
        require_count("queries", self.queries, _MOST_QUERIES)
        if self.queries and self.rule == "stable":
            raise InputError("The rule `stable` has no limit on queries. Leave out --queries, or use --rule gaussian.")
        if self.alpha and self.rule != "gaussian":
            raise InputError("A threshold belongs to the Gaussian rule. Add --rule gaussian, or leave out --alpha.")
        if not 0 <= self.alpha < 0.5:
            raise InputError(
                f"alpha is a share of the votes, and must lie between 0 and 0.5, not {self.alpha}. Try 0.2."
            )
        if self.soft and self.rule != "sparse-vector":
            raise InputError("Soft labels belong to --rule sparse-vector. With --rule gaussian, scores come anyway.")


@dataclass(frozen=True)
class TableFacts:
    """Paid values, and the learner's needs."""

    units: float
    class_counts: Sequence[int]
    fewest_rows: float = 0
    for_a_student: bool = False  # which needs a few hundred good labels, and not thousands of fair ones
    are_numbers: bool = False  # then a vote is a level, and their mean is released as that of two classes would be


class RulePlanner(Protocol):
    """A new rule is a `Rule` in the core, one of these, and a line in RULES."""

    @property
    def rule_type(self) -> type[Rule]: ...

    def buy(
        self, request: RuleRequest, facts: TableFacts, budget: PrivacyBudget, share: float, part: float = 1
    ) -> Rule:
        """Pay with a `share` of the budget, or for a rule with an allowance of its own, with this `part` of that."""


def open_budget(guarantee: Guarantee, entropy: Entropy, request: RuleRequest, *, shows_keys: bool) -> PrivacyBudget:
    rule = RULES[request.rule].rule_type
    return PrivacyBudget(guarantee, entropy, shows_keys=shows_keys, rule=rule, setup_share=request.setup_share)


class _Gaussian:
    rule_type = GaussianVote

    def buy(
        self, request: RuleRequest, facts: TableFacts, budget: PrivacyBudget, share: float, part: float = 1
    ) -> Rule:
        class_count = max(facts.class_counts)
        teachers = request.teachers or _teacher_count(facts, budget.guarantee.epsilon)
        certified = best_ensemble_noise(request.alpha, teachers, class_count) if request.alpha else None
        noise, most = certified or (_NOISE_ON_A_MEAN if facts.are_numbers else _GAUSSIAN_NOISE, _MOST_QUERIES)
        wanted = noise * teachers / vote_sensitivity(class_count)
        queries = request.queries or int(np.clip((wanted * budget.mu_of(share)) ** 2, 1, most))
        if (sigma := sigma_for(budget.mu_of(share), 1, queries)) > teachers / 2:
            affordable = queries * (teachers / 4 / sigma) ** 2
            remedy = f"Try --queries {int(affordable)}, or" if affordable >= 1 else "It needs"
            raise InputError(
                f"{queries:,} answers need more noise than the votes of {teachers:,} teachers can outweigh. "
                f"{remedy} more rows or a larger epsilon."
            )
        # A certificate may want more noise than privacy does, and more is always private.
        sigma = max(sigma, wanted) if certified else sigma
        rule = GaussianVote(teachers, sigma, queries, request.alpha, is_mean=facts.are_numbers)
        budget.pay_for_rule(rule, share)
        return rule


@dataclass(frozen=True)
class _Abstaining:
    """A rule that is charged for abstentions. If it can answer nothing, the error names what would work."""

    rule_type: type[Rule]
    plan: Callable[[RuleRequest, TableFacts, float, float, float, float], Rule | None]
    other_way: str

    def buy(
        self, request: RuleRequest, facts: TableFacts, budget: PrivacyBudget, share: float, part: float = 1
    ) -> Rule:
        epsilon, delta, mu_squared = (
            budget.guarantee.epsilon,
            budget.guarantee.delta,
            budget.mu_of(share) ** 2 * (1 - 1e-12),
        )

        def plan(scale: float = 1, units: float = facts.units, teachers: int | None = request.teachers) -> Rule | None:
            grown, crowd = replace(request, teachers=teachers), replace(facts, units=units)
            return self.plan(grown, crowd, scale * epsilon, delta, mu_squared * scale**2, part)

        if rule := plan():
            budget.pay_for_rule(rule, share)
            return rule
        remedies = []
        if given := request.teachers:
            if given < MOST_TEACHERS and plan(1, 0, MOST_TEACHERS):
                enough = bisect(lambda count: bool(plan(1, 0, int(count))), given, MOST_TEACHERS, 1.05)[1]
                remedies.append(f"--teachers {int(min(_MARGIN * enough, MOST_TEACHERS))}")
        elif more := least_factor(lambda factor: bool(plan(units=factor * facts.units))):
            remedies.append(f"about {_MARGIN * more * facts.units:,.0f} rows")
        if plan(_MOST_GROWTH):
            more = bisect(lambda factor: bool(plan(factor)), 1, _MOST_GROWTH, 1.05)[1]
            remedies.append(f"epsilon {_MARGIN * more * epsilon:.2g}")
        have = f"{request.teachers} teachers" if request.teachers else f"about {facts.units:,.0f} units"
        raise InputError(
            f"The rule `{request.rule}` can answer nothing with {have} at epsilon {epsilon:g}. "
            f"Try {', or '.join([*remedies, self.other_way])}."
        )


def _stable(
    request: RuleRequest, facts: TableFacts, epsilon: float, delta: float, mu_squared: float, _: float
) -> Rule | None:
    order, teachers = best_order(epsilon, delta), request.teachers or _teacher_count(facts, epsilon)
    for sharpness in _SHARPNESS:
        rule = StableVote.within(order * mu_squared / 2, order, teachers, facts.class_counts, sharpness)
        if rule and (rule.allowed >= 5 or sharpness == _SHARPNESS[-1]):
            return rule
    return None


def _sparse_vector(
    request: RuleRequest, facts: TableFacts, epsilon: float, delta: float, _: float, part: float
) -> Rule | None:
    """The most abstentions at which a clear vote still passes."""
    teachers = request.teachers or max(1, int(min(_most_teachers(facts) / 2.5, MOST_TEACHERS)))
    queries, best, allowed = request.queries or _DEFAULT_CAP, None, 1
    while allowed <= queries:
        own = epsilon * part * (1 - request.setup_share), delta * part / 2
        rule = SparseVector(teachers, *own, allowed, queries, request.soft)
        if rule.threshold + 6 * rule.scale > _USUAL_LEAD * teachers / 2:
            break
        best, allowed = rule, max(allowed + 1, int(1.05 * allowed))
    return best


RULES: dict[str, RulePlanner] = {
    "stable": _Abstaining(StableVote, _stable, "--rule gaussian with a few --queries"),
    "gaussian": _Gaussian(),
    "sparse-vector": _Abstaining(SparseVector, _sparse_vector, "--rule stable"),
}


def _teacher_count(facts: TableFacts, epsilon: float) -> int:
    """Answers grow with the square of the teachers and accuracy falls with their shards; this is the knee."""
    shard = 0.14 * math.sqrt(facts.units * epsilon) * math.sqrt(max(facts.class_counts) / 2)
    shard *= 1.5 if facts.for_a_student else 1
    wanted = np.clip(facts.units / shard, 100, _MOST_CHOSEN_TEACHERS)
    return max(1, int(min(wanted, _most_teachers(facts))))


def _most_teachers(facts: TableFacts) -> float:
    return facts.units / max(_FEWEST_UNITS_FOR_A_TEACHER, facts.fewest_rows)


# Runs that no ledger hears of, on rows that are made up or public: for `plan`, and for the privacy audits.


def rehearsal(
    table: Table,
    task: Task,
    guarantee: Guarantee,
    entropy: Entropy,
    request: RuleRequest | None = None,
    *,
    shows_keys: bool = True,
    mu: float | None = None,
) -> Run:
    """A `mu` stands in for the guarantee's own, so that a small table can play a larger one."""
    request = request or RuleRequest("gaussian")
    budget = open_budget(guarantee, entropy, request, shows_keys=shows_keys)
    budget.rehearse(mu)
    return Run(PrivateDataset(table, task.unit, budget), task, counts_classes=not request.alpha)
