"""The vote rules as mechanisms. Real teachers show how far the planted unit moves a vote, and the real rule answers.

The teachers are fitted once for each table, as their counts do not depend on the sharding. The other teachers' votes
are then placed where the rule is weakest, which some table would do too.
"""

import math
from dataclasses import replace

import numpy as np

from reticent.accounting.guarantee import Guarantee
from reticent.accounting.votes import noise_scale
from reticent.audit.privacy.bound import (
    LABEL,
    PLANTED,
    SHOWN,
    THRESHOLD_TRIALS,
    UNIT,
    UNITS_FOR_A_TEACHER,
    Mechanism,
    lone_dissenter,
    one_row,
)
from reticent.errors import InputError
from reticent.privacy import ABSTAIN, Rule, SparseVector
from reticent.privacy.inspection import exact_shares
from reticent.privacy.noise import Entropy
from reticent.search import boundary
from reticent.tables import Task
from reticent.teaching import teach_teachers
from reticent.training.rules import MOST_TEACHERS, RULES, RuleRequest, TableFacts, open_budget, rehearsal
from reticent.training.settings import TrainingSettings

_CLASSES = ("no", "yes", "maybe")
_NO, _YES = 0, 1
_WIDENED, _NARROWED = 4, 1
_AHEAD = (0.0, 0.5)  # of the threshold, in those two kinds of vote, as multiples of λ


def gaussian(guarantee: Guarantee, entropy: Entropy, class_count: int = 2) -> Mechanism:
    """Two answers use the whole budget. The statistic is how far their scores lean to the planted label."""
    rule, moves = planted_moves(RuleRequest("gaussian", queries=2), 100, guarantee, entropy, class_count)
    tie = _tie(rule.teachers, class_count)  # where no score is clipped

    def mechanism(present: bool, trials: int) -> np.ndarray:
        # The rule keeps no state, so one long batch is many runs.
        queries = [tie + moves[present]] * (rule.allowed * trials)
        scores = np.array([reply.scores for reply in rule.decide(queries, len(queries), b"", entropy).verdicts])
        return (scores[:, _YES] - scores[:, _NO]).reshape(trials, -1).sum(axis=1)

    return mechanism


def stable(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """A tied vote is asked until the abstentions run out. The statistic is the planted label's lead in the answers."""
    rule, moves = planted_moves(RuleRequest("stable"), 150, guarantee, entropy)
    tie = _tie(rule.teachers, 2)

    def mechanism(present: bool, trials: int) -> np.ndarray:
        queries = [tie + moves[present]] * (20 * rule.allowed)
        sessions = (_session(rule, queries, entropy) for _ in range(trials))
        return np.array([codes.count(_YES) - codes.count(_NO) for codes in sessions])

    return mechanism


def sparse_vector(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """One stretch, up to an abstention, with the noise λ at which the proof prices it at the whole ε: 2/λ.

    The planted unit widens the lead in the first votes, and narrows it in the later ones. The statistic is whether the
    stretch ends among the later ones. A few trials ask instead about a tie, which must not be answered.
    """
    moves = planted_moves(RuleRequest("gaussian", queries=2), 20, guarantee, entropy)[1]
    scale, generator = 2 / guarantee.epsilon, entropy.generator()
    whole = boundary(lambda epsilon: noise_scale(epsilon, guarantee.delta, 1) < scale)[0]
    rule = SparseVector(MOST_TEACHERS, whole, guarantee.delta, allowed=1, queries=_WIDENED + _NARROWED)
    tie = _tie(rule.teachers, 2)
    widened, narrowed = (tie + math.ceil(rule.threshold + ahead * scale) * np.array([-1, 1]) for ahead in _AHEAD)

    def trial(move: np.ndarray) -> float:
        if generator.random() < THRESHOLD_TRIALS:
            return SHOWN * (_session(rule, [tie + move], entropy) == [_YES])
        codes = _session(rule, [widened + move] * _WIDENED + [narrowed[::-1] + move] * _NARROWED, entropy)
        return float(len(codes) > _WIDENED and codes[-1] == ABSTAIN)

    return lambda present, trials: np.array([trial(moves[present]) for _ in range(trials)])


def planted_moves(
    request: RuleRequest, teachers_at_one: int, guarantee: Guarantee, entropy: Entropy, class_count: int = 2
) -> tuple[Rule, list[np.ndarray]]:
    """The rule, and what each table adds to the crowd's counts on the planted row."""
    request = _with_enough_teachers(request, math.ceil(teachers_at_one / guarantee.epsilon), guarantee, class_count)
    assert request.teachers
    task = Task((LABEL,), _CLASSES[:class_count], {"kind": None}, UNIT)
    runs = (
        rehearsal(table, task, guarantee, entropy, request, shows_keys=False)
        for table in lone_dissenter(request.teachers)
    )
    recipe = TrainingSettings(request=request, class_weight={}, jobs=1)  # or a noisy count might get one side balanced
    sides = [teach_teachers(run, recipe, None, 0, None) for run in runs]
    counts = [np.rint(request.teachers * exact_shares(side.secret, one_row(kind=PLANTED), 0)[0]) for side in sides]
    # The rule rests on paid values, which both sides must share for the rest of the run to be compared.
    return sides[0].rule, [(side - counts[0]).astype(np.int64) for side in counts]


def _with_enough_teachers(request: RuleRequest, teachers: int, guarantee: Guarantee, class_count: int) -> RuleRequest:
    """More teachers only make each trial dearer, so take about the fewest that the planner accepts."""
    while teachers <= MOST_TEACHERS:
        sized = replace(request, teachers=teachers)
        budget = open_budget(guarantee, Entropy(), sized, shows_keys=False)
        try:
            RULES[sized.rule].buy(sized, TableFacts(UNITS_FOR_A_TEACHER * teachers, [class_count]), budget, 0.9)
            return sized
        except InputError:
            teachers = math.ceil(1.5 * teachers)
    raise InputError(f"The rule `{request.rule}` needs too many teachers to audit. Try a larger --epsilon or --delta.")


def _tie(teachers: int, class_count: int) -> np.ndarray:
    return np.bincount(np.arange(teachers) % class_count)


def _session(rule: Rule, queries: list[np.ndarray], entropy: Entropy) -> list[int]:
    return [reply.code for reply in rule.decide(queries, rule.allowed, b"", entropy).verdicts]
