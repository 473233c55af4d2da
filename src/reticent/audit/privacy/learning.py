"""The ways of learning, as mechanisms to audit."""

from functools import partial

import numpy as np

from reticent.accounting.guarantee import Guarantee
from reticent.audit.privacy.bound import (
    LABEL,
    PLANTED,
    SHOWN,
    UNIT,
    Mechanism,
    lone_dissenter,
    neighbours,
    one_row,
    restorer,
)
from reticent.errors import InputError
from reticent.features.encoding import Representation
from reticent.learners.specs import resolve_learner
from reticent.privacy import BUCKETS, Examples, GradientSum, PrivateDataset, PublicVote, TeacherSum
from reticent.privacy.noise import Entropy
from reticent.profiles.reference import PUBLIC, Reference
from reticent.tables import CategoryColumn, Column, NumberTarget, Table, Target, Task, TimeTarget, text_array
from reticent.targets.classes import Classes
from reticent.targets.outcome import Outcome
from reticent.teaching import LEVELS
from reticent.training.rules import RULES, RuleRequest, TableFacts, open_budget, rehearsal
from reticent.training.settings import TrainingSettings
from reticent.training.student import train_student

# The labellers as mechanisms: the paid step of each with the whole budget, and all of training from end to end.

_SCHEMA: dict[str, Column] = {"kind": CategoryColumn(("common", PLANTED))}
_CLASSES = ("no", "yes")
_TASK = Task((LABEL,), _CLASSES, _SCHEMA, UNIT)
_OUTCOME = Classes(Target(LABEL, _CLASSES), np.ones(2))
_TEACHERS = 30
STUDENT_UNITS = 3
_ROUNDS = 3  # few cost the same budget as many


def votes(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """The teachers are asked about four copies of the planted row. The statistic is the planted label's noisy share."""
    encoder, asked = _public_rows().encoder, np.arange(4)
    learner, outcome = resolve_learner("tree", "teacher").for_classes(_CLASSES), _OUTCOME
    queries, sides = encoder.matrix(one_row(kind=PLANTED).take(0 * asked)), []
    for table in lone_dissenter(_TEACHERS):  # each is fitted once, as these votes do not depend on the sharding
        run = rehearsal(table, _TASK, guarantee, entropy, shows_keys=False)
        teachers = TeacherSum(run.held, lambda rows: (encoder.matrix(rows), *outcome.examples(rows)), _TEACHERS, 1)
        vote = PublicVote(teachers, learner, queries)
        sides.append((vote, restorer(run.budget), run.budget.share_left))

    def trial(present: bool) -> float:
        sides[present][1]()
        return sides[present][0].shares(asked, min(share for _, _, share in sides)).value[:, 1].sum()

    return lambda present, trials: np.array([trial(present) for _ in range(trials)])


def teacher_vectors(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """A teacher that holds the planted unit reverses its vector, which is far too long. The statistic is the mean."""
    sides = []
    for table in lone_dissenter(_TEACHERS):
        run = rehearsal(table, _TASK, guarantee, entropy, shows_keys=False)
        teachers = TeacherSum(run.held, lambda rows: (np.zeros(len(rows)), *_OUTCOME.examples(rows)), _TEACHERS, 1)
        release = teachers.vectors(lambda _, codes, seed: np.full(4, 100.0 if codes.any() else -100.0), 4, 1.0)
        sides.append((release, restorer(run.budget), run.budget.share_left))

    def trial(present: bool) -> float:
        sides[present][1]()
        return float(sides[present][0]("vectors", min(share for _, _, share in sides)).value.sum())

    return lambda present, trials: np.array([trial(present) for _ in range(trials)])


def descent(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """Only the planted unit has a label, and so a gradient. The statistic is how far the noisy sums point its way."""
    tables, sides = neighbours({"kind": ["common"] * 2, LABEL: [""] * 2}, {"kind": PLANTED, LABEL: "yes"}), []
    for table in tables:
        run = rehearsal(table, _TASK, guarantee, entropy, shows_keys=False)
        gradients = GradientSum(run.held, partial(_examples, run.outcomes[0]), run.outcomes[0].loss, is_large=False)
        sides.append((gradients, restorer(run.budget), run.budget.share_left))

    def trial(present: bool) -> float:
        sides[present][1]()
        noisy_sum = sides[present][0].paid(min(share for _, _, share in sides), _ROUNDS)
        return -sum(noisy_sum(np.zeros((1, 1)), 0.2)[0, 0] for _ in range(_ROUNDS))

    return lambda present, trials: np.array([trial(present) for _ in range(trials)])


def _examples(outcome: Outcome, rows: Table) -> Examples:
    return Examples(np.ones((len(rows), 1), dtype=np.float32), None, *outcome.examples(rows))


def student(guarantee: Guarantee, entropy: Entropy, *, gives_odds_ratios: bool = False) -> Mechanism:
    """Each trial is a whole run without public rows, and several units are planted, as so few trials can be afforded.

    They alone have a label among the rows that are marked, so nothing else pulls the student's view of the mark. That
    view is the statistic, unless the student knows the category that only the first of them holds.
    """
    rare = int(100 / min(guarantee.epsilon, 1))  # a rare label leaves the planted units the largest residual
    labels = ["yes"] * rare + ["no"] * 15 * rare + [""] * 5 * rare
    crowd = {"mark": ["off" if label else "on" for label in labels], "own": ["a"] * len(labels), LABEL: labels}
    if gives_odds_ratios:  # a level gets a term only if others who hold it have labels too
        crowd["mark"] = ["on" if place % 3 == 0 else "off" for place in range(len(labels))]
    tables = list(neighbours(crowd, {"mark": "on", "own": "a", LABEL: "yes"}, STUDENT_UNITS))
    own = [PLANTED if unit == f"{PLANTED}0" else "a" for unit in tables[1].text(UNIT).to_pylist()]
    tables[1] = tables[1].with_columns(tables[1].columns | {"own": text_array(own)})
    if not gives_odds_ratios:  # where people have several rows the clip is wider, and the planted units show more
        tables = [table.take(np.repeat(np.arange(len(table)), 2)) for table in tables]
    task = Task((LABEL,), _CLASSES, {"mark": CategoryColumn(("off", "on")), "own": CategoryColumn()}, UNIT)
    asked = Table({"mark": text_array(["off", "on"]), "own": text_array(["a", "a"])}, 2)

    def trial(table: Table) -> float:
        try:
            recipe = TrainingSettings(gives_odds_ratios=gives_odds_ratios)
            model = train_student(rehearsal(table, task, guarantee, entropy), recipe, None)
        except InputError:  # a refusal is an outcome too
            return -SHOWN
        if any(PLANTED in getattr(column, "values", ()) for column in model.encoder.columns):
            return SHOWN
        return float(model.heads[0].model.probabilities(model.encoder, asked)[1, 1])

    return lambda present, trials: np.array([trial(tables[present]) for _ in range(trials)])


def _public_rows() -> Reference:
    rows = Table({"kind": text_array(["common", PLANTED] * 20)}, 40)
    return Reference.of(_SCHEMA, rows, Representation(), PUBLIC)


# The mechanisms that only numbers and times use. The planted unit's value is far beyond any other.

PLANTED_UNITS = 3
_EVENT, _FAR = "event", 1e9
_REGRESSORS, _PILOT_TRIALS = 100, 200


def mean_vote(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """One teacher moves from the lowest level to the highest. The statistic is the noisy mean of two answers."""
    request = RuleRequest("gaussian", _REGRESSORS, 2)
    budget = open_budget(guarantee, entropy, request, shows_keys=False)
    rule = RULES[request.rule].buy(request, TableFacts(0, [2], are_numbers=True), budget, budget.share_left)

    def mechanism(present: bool, trials: int) -> np.ndarray:
        counts = np.bincount([LEVELS // 2] * (_REGRESSORS - 1) + [present * (LEVELS - 1)], minlength=LEVELS)
        verdicts = rule.decide([counts] * (2 * trials), 2 * trials, b"", entropy).verdicts
        return np.array([verdict.scores for verdict in verdicts])[:, 1].reshape(trials, 2).sum(axis=1)

    return mechanism


def set_apart(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """Each side of a split counts with its whole budget. The statistic adds the sides that a pilot finds it on."""
    sides, target = [], NumberTarget(LABEL)
    for table in neighbours({LABEL: [""] * 2}, {LABEL: "1"}):
        budget = open_budget(guarantee, entropy, RuleRequest("gaussian"), shows_keys=False)
        budget.rehearse()
        data = PrivateDataset(table, UNIT, budget)
        parts = data.set_apart(range(BUCKETS // 2)), data.part(range(BUCKETS // 2, BUCKETS))
        sides.append([(part, restorer(part.budget)) for part in parts])

    def count(present: bool, side: int) -> float:
        part, restore = sides[present][side]
        restore()
        return float(part.histogram("count", part.budget.share_left, target.codes, 1).value[0])

    seen = [side for side in range(2) if np.mean([count(True, side) for _ in range(_PILOT_TRIALS)]) > 0.5] or [0, 1]
    return lambda present, trials: np.array([sum(count(present, side) for side in seen) for _ in range(trials)])


def _student(target: NumberTarget, planted: dict[str, str], guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """Each trial is a whole run. Of the marked rows, only the planted ones have a value.

    The statistic is how far the mark moves the prediction, unless a published number gives the far value away.
    """
    size = int(1600 / min(guarantee.epsilon, 1))
    values = [str(1 + place % 20) for place in range(size)] + [""] * (size // 4)
    crowd = {"mark": ["off" if value else "on" for value in values], LABEL: values}
    crowd |= {_EVENT: [str(place // 20 % 2) for place in range(len(values))]} if _EVENT in planted else {}
    tables, mark = neighbours(crowd, {"mark": "on", **planted}, PLANTED_UNITS), CategoryColumn(("off", "on"))
    task = Task((LABEL,), None, {"mark": mark}, UNIT, kind=target.kind, numeric={LABEL: target})
    asked = Table({"mark": text_array(["off", "on"])}, 2)

    def trial(table: Table) -> float:
        try:
            model = train_student(rehearsal(table, task, guarantee, entropy), TrainingSettings(), None)
        except InputError:  # a refusal is an outcome too
            return -SHOWN
        bought = model.heads[0].summary()
        if max(bought.get("range") or bought["times"]) > _FAR / 10:
            return SHOWN
        return float(np.diff(model.exact_scores(asked, 0)[:, 0])[0]) * (-1 if _EVENT in planted else 1)

    return lambda present, trials: np.array([trial(tables[present]) for _ in range(trials)])


regression = partial(_student, NumberTarget(LABEL), {LABEL: str(_FAR)})
survival = partial(_student, TimeTarget(LABEL, event=_EVENT), {LABEL: str(_FAR), _EVENT: "0"})
