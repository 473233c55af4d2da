"""The three kinds of model as something to attack. Nothing here touches the ledger."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from reticent.audit.game import Replies, Respond
from reticent.guards.gate import MARGINS, PROBABILITIES, Gate, MarginGate, confidence, margins
from reticent.models.guard import Guard
from reticent.models.student import Student
from reticent.models.teachers import Teachers
from reticent.privacy import Unrecorded, Verdict
from reticent.privacy.noise import Entropy
from reticent.tables import CategoryColumn, Column, DateColumn, NumberColumn, Table

# Turning a function that scores inputs into something to play against: bare, behind a threshold, or guarded.

# From games by inputs by columns to one row of scores for each input, as a gate takes them.
Score = Callable[[np.ndarray], np.ndarray]
_MOST_CELLS_REMEMBERED = 10_000_000


def behind(score: Score, gate: Gate, entropy: Entropy) -> Respond:
    """A gate with no τ adds no noise, and one with no α answers everything."""

    def respond(points: np.ndarray, repeats: int) -> Replies:
        scores = gate.noisy(np.repeat(score(points), repeats, axis=0), entropy)
        shape = (*points.shape[:2], repeats)
        return Replies(gate.codes(scores).reshape(shape), gate.by_class(scores).reshape(*shape, -1).mean(axis=2))

    return respond


def remembering(of_rows: Callable[[Table], np.ndarray], to_table: "ToTable") -> Score:
    """Attacks ask about the same inputs again and again, so each is scored once. Noise comes later."""
    known: dict[bytes, np.ndarray] = {}

    def remembered(points: np.ndarray) -> np.ndarray:
        games, each = points.shape[:2]
        # A point stands for a row only together with its game, whose row has the cells that cannot move.
        flat = np.column_stack([np.repeat(np.arange(games), each), points.reshape(games * each, -1)])
        keys = [row.tobytes() for row in flat]
        if len(known) * flat.shape[1] > _MOST_CELLS_REMEMBERED:
            known.clear()
        new = {key: place for place, key in enumerate(keys) if key not in known}
        if new:
            known.update(zip(new, of_rows(to_table(points).take(np.fromiter(new.values(), int))), strict=True))
        return np.array([known[key] for key in keys])

    return remembered


def open_gate(kind: str) -> MarginGate:
    return MarginGate(kind, alpha=-1.0, tau=0.0)


def noiseless_gate(kind: str, clean_scores: np.ndarray, no_response: float) -> MarginGate:
    """Abstention alone, on as many of the clean rows as a guard abstains on."""
    return (
        MarginGate(kind, float(np.quantile(confidence(clean_scores, kind), no_response)), 0.0)
        if no_response
        else open_gate(kind)
    )


# The three kinds of model as something to attack.

ToTable = Callable[[np.ndarray], Table]


@dataclass(frozen=True)
class AuditedModel:
    scores: Callable[[Table], np.ndarray]  # without noise, as a gate takes them
    kind: str
    defended: Callable[[ToTable, Entropy], Respond] | None  # None if the model has no defence
    gives_scores: bool
    types: dict[str, Column | None]  # of its columns, as far as it knows them


def audited_model(model: Any, position: int) -> AuditedModel:
    """`position` picks one of the model's targets."""
    scores, kind, defended = _DEFENCES[model.kind](model, position)
    known = {NumberColumn: NumberColumn(), DateColumn: NumberColumn(), CategoryColumn: CategoryColumn()}
    types: dict[str, Any] = {name: known.get(type(column)) for name, column in model.schema.items()}
    return AuditedModel(scores, kind, defended, model.gives_scores, types)


def _student(model: Student, position: int) -> tuple[Any, str, None]:
    def weighted(table: Table) -> np.ndarray:
        scores = model.exact_scores(table, position) * getattr(model.heads[position], "class_weights", 1)
        return _for_a_gate(scores / scores.sum(axis=1, keepdims=True))

    return weighted, PROBABILITIES, None


def _guard(model: Guard, position: int) -> tuple[Any, str, Any]:
    scorer, gate = model.defence.scorer, model.defence.gate

    def guarded(to_table: ToTable, entropy: Entropy) -> Respond:
        return behind(remembering(model.prepare, to_table), gate, entropy)

    def past_threshold(table: Table) -> np.ndarray:
        return np.asarray(margins(scorer.scores(table), gate.kind) - logit(gate.threshold))

    return (scorer.scores, gate.kind, guarded) if gate.threshold == 0.5 else (past_threshold, MARGINS, guarded)


def _teachers(model: Teachers, position: int) -> tuple[Any, str, Any]:
    class_count = len(model.targets[position].classes)

    def voting(to_table: ToTable, entropy: Entropy) -> Respond:
        def respond(points: np.ndarray, repeats: int) -> Replies:
            tally = model.stored.secret.tally(table := to_table(points), model.rule)
            places = np.repeat(np.arange(len(table)) * len(model.targets) + position, repeats)
            verdicts: list[Verdict] = []
            while len(verdicts) < len(places):  # a rule with a cap on queries is started again
                with tally.deciding(Unrecorded(2**62), entropy) as decide:
                    verdicts += decide(places[len(verdicts) :])
            shape = (*points.shape[:2], repeats)
            scores = [np.full(class_count, 1 / class_count) if v.scores is None else v.scores for v in verdicts]
            averaged = np.reshape(scores, (*shape, class_count)).mean(axis=2) if model.gives_scores else None
            return Replies(np.reshape([verdict.code for verdict in verdicts], shape), averaged)

        return respond

    return lambda table: _for_a_gate(model.exact_scores(table, position)), PROBABILITIES, voting


def _for_a_gate(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


_DEFENCES: dict[str, Callable[..., Any]] = {Student.kind: _student, Guard.kind: _guard, Teachers.kind: _teachers}
