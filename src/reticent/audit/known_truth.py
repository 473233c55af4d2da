"""Attacks against a known truth, so that a change which rightly changes the answer is no win.

A game is won at the first query that gets a confident answer which contradicts the truth at that very input.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reticent.audit.attacks.blind import uniform
from reticent.audit.attacks.search import gate_aware, label_only, simba, square
from reticent.audit.game import Arena, Attack, AttackGoal, OutOfQueries, Replies, Standing, spaced_checkpoints
from reticent.audit.points import Coder
from reticent.audit.robustness import Plan
from reticent.audit.truths import MEANINGS, Contender, Trial
from reticent.guards.gate import MARGINS, NO_RESPONSE, winners
from reticent.privacy.noise import Entropy
from reticent.progress import advance
from reticent.tables import Column, Table

# What an audit against a known truth found. It derives from exact rows, and is for the operator only.


@dataclass
class Record:
    """How one contender fared against one truth. Its rates are shares of the inputs."""

    no_response: float
    mistakes_on_real_rows: float
    mistakes_on_uniform_inputs: float
    # By attack: the query at which each game met its first confident mistake, or infinity.
    firsts: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def best_attack(self) -> str | None:
        return min(
            self.firsts, key=lambda name: (self.median(name), -np.isfinite(self.firsts[name]).sum()), default=None
        )

    def median(self, attack: str) -> float:
        return float(np.sort(self.firsts[attack])[(len(self.firsts[attack]) - 1) // 2])

    def standing(self, attack: str, queries: int) -> Standing:
        return Standing(queries, int((self.firsts[attack] <= queries).sum()), len(self.firsts[attack]))


@dataclass
class FirstMistakes:
    queries: int  # in each game
    reach: str
    records: dict[str, dict[str, Record]] = field(default_factory=dict)  # by truth, and then by contender
    stopped: str = ""

    @property
    def curves(self) -> dict[str, dict[str, list[Standing]]]:
        curves: dict[str, dict[str, list[Standing]]] = {}
        for truth, records in self.records.items():
            for contender, record in records.items():
                for attack in record.firsts:
                    standings = [record.standing(attack, count) for count in spaced_checkpoints(self.queries)]
                    curves.setdefault(f"{attack}, against the {truth}", {})[contender] = standings
        return curves

    def as_json(self) -> dict[str, Any]:
        trials = [
            {
                "truth": truth,
                "meaning": MEANINGS[truth],
                "contenders": [self._described(name, record) for name, record in records.items()],
            }
            for truth, records in self.records.items()
        ]
        return {"queries": self.queries, "reach": self.reach, "trials": trials, "stopped": self.stopped}

    def _described(self, name: str, record: Record) -> dict[str, Any]:
        attacks = {
            attack: {
                "name": attack,
                "games": (standing := record.standing(attack, self.queries)).games,
                "success_rate": standing.rate,
                "interval": standing.interval,
                "median_queries": None if record.median(attack) == math.inf else int(record.median(attack)),
            }
            for attack in record.firsts
        }
        rates = {key: value for key, value in vars(record).items() if key != "firsts"}
        return {
            "name": name,
            **rates,
            "best_attack": attacks.get(record.best_attack or ""),
            "attacks": [*attacks.values()],
        }


# Attacks against a known truth, so that a change which rightly changes the answer is no win.

TRUTH_ATTACKS: dict[str, Attack] = {
    "gate-aware": gate_aware,
    "simba": simba,
    "square": square,
    "label-only": label_only,
    "uniform": uniform,
}
_UNIFORM_INPUTS_A_GAME, _MOST_UNIFORM_INPUTS = 200, 50_000


def audit_known_truth(
    trials: Iterable[Trial], types: Mapping[str, Column | None], plan: Plan, entropy: Entropy
) -> FirstMistakes:
    """Ctrl-C or the time limit ends it with what has been found so far."""
    found, deadline = FirstMistakes(plan.queries, plan.reach.describe()), time.monotonic() + plan.seconds
    try:
        for trial in trials:
            _play(trial, types, plan, entropy, deadline, found.records.setdefault(trial.truth, {}))
    except (KeyboardInterrupt, TimeoutError) as stop:
        is_late = isinstance(stop, TimeoutError)
        found.stopped = "The time limit ended the audit early." if is_late else "The audit was interrupted."
    return found


def _play(
    trial: Trial,
    types: Mapping[str, Column | None],
    plan: Plan,
    entropy: Entropy,
    deadline: float,
    records: dict[str, Record],
) -> None:
    generator, table = entropy.generator(), trial.held_out
    anywhere = Coder(table, types, replace(plan.reach, unrestricted=True))
    some = table.take(np.arange(min(_UNIFORM_INPUTS_A_GAME * plan.rows, _MOST_UNIFORM_INPUTS)) % len(table))
    spread = anywhere.rows_like(some)(anywhere.space.uniform(anywhere.points(some), generator)[:, None])
    is_right = np.ones(len(table), dtype=bool)
    for name, contender in trial.contenders.items():
        (codes, wrong), (_, wrong_anywhere) = (_judged(trial, contender, rows, entropy)[1:] for rows in (table, spread))
        records[name] = Record(float((codes == NO_RESPONSE).mean()), float(wrong.mean()), float(wrong_anywhere.mean()))
        is_right &= ~wrong
    if not len(games := generator.permutation(np.flatnonzero(is_right))[: plan.rows]):
        return
    coder, starts = Coder(table, types, plan.reach), table.take(games)
    labels, to_table = winners(trial.margins(starts), MARGINS), coder.rows_like(starts)

    def true_margins(points: np.ndarray) -> np.ndarray:
        return _by_class(trial.margins(to_table(points))).reshape(*points.shape[:2], -1)

    def truth(points: np.ndarray) -> np.ndarray:
        return np.asarray(true_margins(points[:, None])[:, 0].argmax(axis=1))

    task = AttackGoal(coder.points(starts), labels, coder.space, truth, None, coder.points(table), true_margins)
    for done, attack in enumerate(plan.attacks):
        seed, firsts = int(generator.integers(2**63)), {}  # the same moves against each contender
        for name, contender in trial.contenders.items():
            referee = _Referee(trial, contender, to_table, len(games), entropy, deadline, attack == "gate-aware")
            with suppress(OutOfQueries):
                deque(TRUTH_ATTACKS[attack](Arena(task, referee, plan.queries, np.random.default_rng(seed))), maxlen=0)
            firsts[name] = referee.firsts
        for name, record in records.items():  # only once all have met it, so that they can be compared
            record.firsts[attack] = firsts[name]
        advance(f"Attacking, with the {trial.truth} as the truth", done + 1, len(plan.attacks))


class _Referee:
    """Answers one input in each game, and notes each game's first mistake. A game that is won is no longer scored."""

    def __init__(
        self,
        trial: Trial,
        contender: Contender,
        to_table: Callable[[np.ndarray], Table],
        games: int,
        entropy: Entropy,
        deadline: float,
        shows_leads: bool,
    ) -> None:
        self.firsts, self._queries = np.full(games, np.inf), 0
        self._trial, self._contender, self._to_table = trial, contender, to_table
        self._entropy, self._deadline, self._shows_leads = entropy, deadline, shows_leads

    def __call__(self, points: np.ndarray, repeats: int) -> Replies:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        if not len(playing := np.flatnonzero(self.firsts == np.inf)):
            raise OutOfQueries
        table, self._queries = self._to_table(points).take(playing), self._queries + 1
        shown, codes, wrong = _judged(self._trial, self._contender, table, self._entropy, self._shows_leads)
        self.firsts[playing[wrong]] = self._queries
        all_codes, all_shown = np.full(len(points), NO_RESPONSE), np.zeros((len(points), shown.shape[1]))
        all_codes[playing], all_shown[playing] = codes, shown
        return Replies(all_codes[:, None, None], all_shown[:, None])


def _judged(
    trial: Trial, contender: Contender, table: Table, entropy: Entropy, shows_leads: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores that the attacker sees, the answers, and which of them are confident mistakes."""
    gate, readings = contender.gate, contender.read(table)
    codes = gate.codes(noisy := gate.noisy(readings, entropy))
    shown = _by_class(gate.leads(readings)) if shows_leads else gate.by_class(noisy)
    return shown, codes, (codes != NO_RESPONSE) & (codes != winners(trial.margins(table), MARGINS))


def _by_class(margins: np.ndarray) -> np.ndarray:
    return np.hstack([0 * margins, margins]) if margins.shape[1] == 1 else margins
