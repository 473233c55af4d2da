"""Membership inference: how well a model's scores tell the units that it learnt from apart from others.

A row's score is the log-probability that the model gives its label, less what a reference model gives it. Without
the reference, easy rows would fill the top of the ranking whether or not they are members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from reticent.accounting.curves import most_caught
from reticent.accounting.guarantee import Guarantee
from reticent.audit.privacy.bound import CONFIDENCE, highest_rate, lowest_rate
from reticent.errors import InputError, listing
from reticent.features.encoding import Encoder, Representation
from reticent.models.numeric_heads import ValueHead
from reticent.profiles.reference import from_public_rows
from reticent.tables import Table, Target, category_keys
from reticent.tables.reading.task import feature_column
from reticent.tables.units import Units, identified_rows

FALSE_POSITIVE_RATES = (0.001, 0.01, 0.1)
_TREES = 30
TWIN = f"{_TREES} fully grown extremely randomised trees, fitted on the members without privacy"
_RISK = (1 - CONFIDENCE) / 4  # each end of an interval can be wrong by its threshold or by its count
_FLOOR = 0.01  # added to probabilities, so that one near zero does not decide a score


@dataclass(frozen=True)
class Rate:
    false_positive: float
    true_positive: float
    low: float  # a 95% interval, which allows for the threshold being estimated too
    high: float


@dataclass(frozen=True)
class Membership:
    members: int  # units scored
    outsiders: int  # units scored; a quarter as many again fit the reference model
    unit: str | None
    rows_left_out: int  # with no listed label or no unit, or outsiders' rows of a unit that is a member
    rows_without_scores: int  # scored as if the model had given every class the same chance
    model: tuple[Rate, ...]
    twin: tuple[Rate, ...]
    twin_is: str = TWIN


class Attack(Protocol):
    """For one kind of target. Every model's answers are rows by outputs."""

    def forest(self, encoder: Encoder, table: Table, trees: int, least_leaf: int) -> Callable[[Table], np.ndarray]: ...

    def gains(self, answers: np.ndarray, baseline: np.ndarray, rows: Table) -> np.ndarray:
        """How much better each row is answered than by the reference. An answer may be NaN."""


@dataclass(frozen=True)
class LabelAttack:
    target: Target

    def forest(self, encoder: Encoder, table: Table, trees: int, least_leaf: int) -> Callable[[Table], np.ndarray]:
        forest = ExtraTreesClassifier(trees, min_samples_leaf=least_leaf, random_state=0)
        forest.fit(encoder.matrix(table), self.target.codes(table))

        def probabilities(rows: Table) -> np.ndarray:
            chances = np.zeros((len(rows), len(self.target.classes)))
            chances[:, forest.classes_] = forest.predict_proba(encoder.matrix(rows))
            return chances

        return probabilities

    def gains(self, answers: np.ndarray, baseline: np.ndarray, rows: Table) -> np.ndarray:
        is_answered, own = (
            np.isfinite(answers).all(axis=1, keepdims=True),
            (np.arange(len(rows)), self.target.codes(rows)),
        )
        chances = np.where(is_answered, answers.clip(0, 1), 1 / len(self.target.classes))
        return np.asarray(np.log((chances[own] + _FLOOR) / (baseline[own] + _FLOOR)))


def audit_membership(
    probabilities: Callable[[Table], np.ndarray],
    target: Target,
    columns: list[str],
    members: Table,
    outsiders: Table,
    unit: str | None,
    attack: Attack | None = None,
) -> Membership:
    """`probabilities` gives rows by `target.classes`, or what another `attack` takes; NaN where there is no answer.

    `members` are rows that the model learnt from, and `outsiders` other rows from the same population.
    """
    generator, given = np.random.default_rng(0), len(members) + len(outsiders)
    members, outsiders = (_usable(table, target, columns, unit) for table in (members, outsiders))
    if unit:
        outsiders = _without_members(outsiders, members, unit)
    left_out = given - len(members) - len(outsiders)

    units = Units.of(outsiders, unit)
    is_spare = (generator.permutation(units.count) < units.count // 5)[units.of_row]
    spare, outsiders = outsiders.take(np.flatnonzero(is_spare)), outsiders.take(np.flatnonzero(~is_spare))
    sides = [(table, Units.of(table, unit)) for table in (members, outsiders)]
    member_count, outsider_count = (side[1].count for side in sides)
    if highest_rate(0, outsider_count, _RISK) > max(FALSE_POSITIVE_RATES):
        raise InputError(
            f"Membership inference needs at least 52 labelled {'units' if unit else 'rows'} that are not members, "
            f"and {outsiders.source} has {units.count}. Give more rows that the model did not learn from."
        )

    encoder, attack = _encoder(members, columns, generator), attack or LabelAttack(target)
    twin = attack.forest(encoder, members, _TREES, least_leaf=1)
    reference = attack.forest(encoder, spare, _TREES, least_leaf=3)
    model_scores, twin_scores, unanswered = [], [], 0
    for table, owners in sides:
        answers, baseline = np.asarray(probabilities(table.select(columns)), dtype=float), reference(table)
        unanswered += int((~np.isfinite(answers).all(axis=1)).sum())
        model_scores.append(_unit_scores(attack.gains(answers, baseline, table), owners))
        twin_scores.append(_unit_scores(attack.gains(twin(table), baseline, table), owners))
    model, twins = (true_positive_rates(inside, outside, generator) for inside, outside in (model_scores, twin_scores))
    return Membership(member_count, outsider_count, unit, left_out, unanswered, model, twins)


def true_positive_rates(members: np.ndarray, outsiders: np.ndarray, generator: np.random.Generator) -> tuple[Rate, ...]:
    """At each false-positive rate that there are outsiders enough to vouch for. Higher scores suggest a member."""
    scores = np.r_[members, outsiders]
    is_member = np.lexsort((generator.random(len(scores)), -scores)) < len(members)  # ties fall at random
    # With the threshold at the outsider of each rank, and then below them all: the members that pass it.
    caught = np.r_[np.cumsum(is_member)[~is_member], len(members)]
    passed = np.arange(len(outsiders) + 1)
    most, least = highest_rate(passed, len(outsiders), _RISK), lowest_rate(passed[1:], len(outsiders), _RISK)
    rates = []
    for rate in FALSE_POSITIVE_RATES:
        if (strict := np.searchsorted(most, rate, side="right") - 1) >= 0:
            low = lowest_rate(caught[strict], len(members), _RISK)
            high = highest_rate(caught[np.searchsorted(least, rate)], len(members), _RISK)
            rates.append(Rate(rate, float(caught[int(rate * len(outsiders))] / len(members)), float(low), float(high)))
    return tuple(rates)


def lines(membership: Membership, guarantee: Guarantee | None) -> list[str]:
    def most_allowed(rate: Rate) -> float:
        assert guarantee
        return most_caught(guarantee.epsilon, guarantee.delta, rate.false_positive)

    what = f"values of {membership.unit!r}" if membership.unit else "rows"
    found = [
        f"Membership inference on {membership.members:,} members and {membership.outsiders:,} outsiders ({what})",
        "True-positive rates, with 95% intervals; guessing gives the false-positive rate",
        f"  {'False positives':<17}{'This model':<28}{'Non-private twin':<28}{'Most allowed' if guarantee else ''}",
    ]
    for ours, twin in zip(membership.model, membership.twin, strict=True):
        allowed = f"{most_allowed(ours):.2%}" if guarantee else ""
        found.append(f"  {ours.false_positive:<17.1%}{_interval(ours):<28}{_interval(twin):<28}{allowed}")
    found.append(f"The twin is {membership.twin_is}.")
    if missing := FALSE_POSITIVE_RATES[: -len(membership.model)]:
        found.append(f"There are too few outsiders for {' or '.join(f'{rate:.1%}' for rate in missing)}.")
    if membership.rows_left_out:
        found.append(
            f"{membership.rows_left_out:,} rows are left out: no listed label, no unit, or a unit in both files."
        )
    if membership.rows_without_scores:
        found.append(f"The model gave no scores for {membership.rows_without_scores:,} rows.")
    if guarantee and any(rate.low > most_allowed(rate) for rate in membership.model):
        found.append("This is MORE than the guarantee allows: the two files differ in kind, or the model leaks.")
    return [line.rstrip() for line in found]


def _interval(rate: Rate) -> str:
    return f"{rate.true_positive:.2%} ({rate.low:.2%} to {rate.high:.2%})"


def _usable(table: Table, target: Target, columns: list[str], unit: str | None) -> Table:
    table.require([*columns, *target.columns, *([unit] if unit else [])], ", which membership inference needs,")
    table = identified_rows(table, unit)
    if not len(labelled := np.flatnonzero(target.codes(table) >= 0)):
        labels = f"one of the model's labels ({listing(target.classes)})" if target.classes else "a usable value"
        raise InputError(f"No row of {table.source} has {labels} in {target.name!r}. Give labelled rows.")
    return table.take(labelled)


def _without_members(outsiders: Table, members: Table, unit: str) -> Table:
    known = set(category_keys(members.text(unit)).to_pylist())
    return outsiders.take(np.flatnonzero([key not in known for key in category_keys(outsiders.text(unit)).to_pylist()]))


def _encoder(members: Table, columns: list[str], generator: np.random.Generator) -> Encoder:
    """Read straight from the members, as anyone would without privacy."""
    declared = {name: feature_column(members, name) for name in columns}
    return from_public_rows(declared, members, Representation(graph=False), generator).encoder.narrowed()


def _unit_scores(gains: np.ndarray, units: Units) -> np.ndarray:
    return np.bincount(units.of_row, gains) / np.bincount(units.of_row)


# Membership inference on a number or a time. A member is a row that the model is closer to than a reference is.

_LEAST_SPREAD = 0.1  # added to errors, so that one near zero does not decide a score


@dataclass(frozen=True)
class ResidualAttack:
    """Each model is put on the scale of the head's `surprises`."""

    head: ValueHead
    encoder: Encoder  # the model's own

    def answers(self, rows: Table) -> np.ndarray:
        return self.head.expected_surprises(self.head.outputs(self.encoder, rows))

    def forest(self, encoder: Encoder, table: Table, trees: int, least_leaf: int) -> Callable[[Table], np.ndarray]:
        forest = ExtraTreesRegressor(trees, min_samples_leaf=least_leaf, random_state=0)
        forest.fit(encoder.matrix(table), self.head.surprises(table))
        return lambda rows: forest.predict(encoder.matrix(rows))[:, None]

    def gains(self, answers: np.ndarray, baseline: np.ndarray, rows: Table) -> np.ndarray:
        truth = self.head.surprises(rows)
        theirs, ours = (np.abs(np.nan_to_num(guess[:, 0]) - truth) + _LEAST_SPREAD for guess in (baseline, answers))
        return np.asarray(np.log(theirs / ours))
