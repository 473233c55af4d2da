"""Running every attack that applies against a model, against abstention alone, and against no defence."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from reticent.audit.attacks.blind import transfer
from reticent.audit.attacks.linear import MOST_NUMBERS, orthogonal, sign_attack
from reticent.audit.attacks.search import label_only, simba, square
from reticent.audit.findings import ABSTENTION_ONLY, DEFENDED, UNDEFENDED, RobustnessFindings
from reticent.audit.game import Attack, AttackGoal, Replies, Respond, Standing, judge, play, spaced_checkpoints
from reticent.audit.points import Coder, Reach
from reticent.audit.subjects import AuditedModel, behind, noiseless_gate, open_gate, remembering
from reticent.guards.gate import NO_RESPONSE, winners
from reticent.privacy.noise import Entropy
from reticent.progress import advance
from reticent.tables import Table

ATTACKS: dict[str, Attack] = {
    "transfer": transfer,
    "simba": simba,
    "square": square,
    "sign": sign_attack,
    "orthogonal": orthogonal,
    "label-only": label_only,
}
_AVERAGED = ("simba", "square")  # the linear attacks average by going round again
_REPEATS = 8
_MOST_CLEAN_ROWS = 5000
_FEWEST_ROWS_FOR_A_MODEL = 20


@dataclass(frozen=True)
class Plan:
    reach: Reach
    attacks: tuple[str, ...]
    queries: int  # for each row
    rows: int
    seconds: float
    hit_rate: float = 0.1


def audit_robustness(
    subject: AuditedModel, table: Table, labels: np.ndarray, class_count: int, plan: Plan, entropy: Entropy
) -> RobustnessFindings:
    """`labels` are -1 where a row has none. Ctrl-C or the time limit ends it with what has been found so far."""
    deadline, generator = time.monotonic() + plan.seconds, entropy.generator()
    findings = RobustnessFindings(len(table), unlabelled=int((labels < 0).sum()), reach=plan.reach.describe())
    if findings.unlabelled == len(table):
        return replace(findings, stopped="No row has a label that the model knows, so nothing was attacked.")
    coder = Coder(table, subject.types, plan.reach)
    chosen = generator.permutation(np.flatnonzero(labels >= 0))[:_MOST_CLEAN_ROWS]
    table, labels = table.take(chosen), labels[chosen]
    points, clean_scores = coder.points(table), subject.scores(table)
    is_right = winners(clean_scores, subject.kind) == labels
    if subject.defended:
        respond = subject.defended(coder.rows_like(table), entropy)
        findings.no_response = float((respond(points[:, None], 4).codes == NO_RESPONSE).mean())
        # Noise alone may make a row wrong often enough, and that is no attack's doing.
        is_right &= ~judge(AttackGoal(points, labels, coder.space), respond, points, plan.hit_rate, draws=40)
    findings.already_wrong, findings.truth = int((~is_right).sum()), "each row's own label"
    if findings.no_response == 1:
        return replace(findings, stopped="The model abstains on every clean row, so there is nothing to attack.")

    truth = None
    if plan.reach.unrestricted:  # a row that may become any other row cannot keep its label
        truth = _reference(points, labels, generator).predict
        is_right &= truth(points) == labels
        findings.truth = "a forest fitted on the labelled rows, which has errors of its own"
    games = np.flatnonzero(is_right)[: plan.rows]
    if not len(games):
        return replace(findings, stopped="Every row is wrong before the attack, so there is nothing to attack.")
    findings.attacked, others = len(games), np.setdiff1d(np.arange(len(labels)), games)
    surrogate = _surrogate(points[others], labels[others], class_count, generator)
    task = AttackGoal(points[games], labels[games], coder.space, truth, surrogate=surrogate)

    to_table = coder.rows_like(table.take(games))

    score = remembering(subject.scores, to_table)
    defences = {UNDEFENDED: behind(score, open_gate(subject.kind), entropy)}
    if subject.defended:
        defences[ABSTENTION_ONLY] = behind(
            score, noiseless_gate(subject.kind, clean_scores, findings.no_response), entropy
        )
        defences[DEFENDED] = subject.defended(to_table, entropy)
    names = [name for name in plan.attacks if _applies(name, task, subject)]
    timed = {defence: _until(deadline, respond) for defence, respond in defences.items()}
    try:
        for name in names:
            _attack(name, task, timed, plan, findings, generator)
    except (KeyboardInterrupt, TimeoutError) as stop:
        findings.stopped = (
            "The time limit ended the audit early." if isinstance(stop, TimeoutError) else "The audit was interrupted."
        )
    if not names:
        findings.stopped = "None of these attacks applies to this model and these columns."
    return findings


def _attack(
    name: str,
    task: AttackGoal,
    defences: Mapping[str, Respond],
    plan: Plan,
    findings: RobustnessFindings,
    generator: np.random.Generator,
) -> None:
    """All defences reach each checkpoint together, so what is kept on an interruption can be compared."""
    checkpoints = [0] if name == "transfer" else spaced_checkpoints(plan.queries)
    seed = int(generator.integers(2**63))  # the same moves against each defence

    def start(defence: str, repeats: int = 1) -> Iterator[Standing]:
        draws = 200 if defence == DEFENDED else 1
        moves = np.random.default_rng(seed)
        return play(
            ATTACKS[name],
            task,
            defences[defence],
            checkpoints,
            moves,
            repeats=repeats,
            hit_rate=plan.hit_rate,
            draws=draws,
        )

    runs = {defence: start(defence) for defence in defences}
    averaging = start(DEFENDED, _REPEATS) if name in _AVERAGED and DEFENDED in defences else None
    for checkpoint in checkpoints:
        reached = {name: {defence: next(run) for defence, run in runs.items()}}
        if averaging:
            reached[f"{name}, averaging {_REPEATS}"] = reached[name] | {DEFENDED: next(averaging)}
        for variant, standings in reached.items():
            so_far = findings.curves.get(variant, {})
            findings.curves[variant] = {key: [*so_far.get(key, []), standing] for key, standing in standings.items()}
        advance(f"Attacking with {name}", max(checkpoint, 1), max(checkpoints[-1], 1))


def _applies(name: str, task: AttackGoal, subject: AuditedModel) -> bool:
    if name == "transfer":
        return task.surrogate is not None
    if name in ("sign", "orthogonal") and not 0 < len(task.space.movable_numbers) <= MOST_NUMBERS:
        return False
    return subject.gives_scores or name == "label-only"


def _until(deadline: float, respond: Respond) -> Respond:
    def timed(points: np.ndarray, repeats: int) -> Replies:
        if time.monotonic() > deadline:
            raise TimeoutError
        return respond(points, repeats)

    return timed


def _reference(points: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> ExtraTreesClassifier:
    seed = int(generator.integers(2**31))
    return ExtraTreesClassifier(15, min_samples_leaf=3, max_features=0.5, random_state=seed).fit(points, labels)


def _surrogate(
    points: np.ndarray, labels: np.ndarray, class_count: int, generator: np.random.Generator
) -> Respond | None:
    """The attacker's own model, fitted on labelled rows that are not being attacked."""
    if len(labels) < _FEWEST_ROWS_FOR_A_MODEL:
        return None
    forest = _reference(points, labels, generator)

    def respond(asked: np.ndarray, repeats: int) -> Replies:
        scores = np.zeros((*asked.shape[:2], class_count))
        scores[..., forest.classes_] = forest.predict_proba(asked.reshape(-1, asked.shape[2])).reshape(
            *asked.shape[:2], -1
        )
        return Replies(scores.argmax(axis=2)[..., None], scores)

    return respond
