"""A guarded model: a gate, and a query budget that all guards of one data set share."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from reticent.answers import ABSTAINED, ANSWERED, Answers, Exhausted, Labels
from reticent.errors import InputError
from reticent.features.encoding import Encoder, expected_by
from reticent.features.unread_cells import columns_of
from reticent.guards.calibration import Rates
from reticent.guards.certificate import INDEPENDENT, UNSEEN, USUAL_GAMMA, Certifiable, Certificate
from reticent.guards.coverage import Coverage
from reticent.guards.gate import NO_RESPONSE, PROBABILITIES, Gate, screened
from reticent.guards.scorers import RawColumns, Scorer, as_judged
from reticent.guards.support import Support
from reticent.ledger.accounts import Ledger, unknown_model
from reticent.ledger.counters import Allowance, Ask, Counter, Usage, hold_counter, open_counter
from reticent.ledger.database import transaction
from reticent.ledger.layout import Session
from reticent.models.model import Model
from reticent.models.student import Head, Student
from reticent.options.option import Location
from reticent.privacy.noise import Entropy
from reticent.tables import (
    PLAIN_LAYOUT,
    CategoryColumn,
    Column,
    Expected,
    Layout,
    NumberColumn,
    Table,
    Target,
    VectorColumn,
)

_UNLIMITED = 2**62
_STATUSES = np.array([ANSWERED, ABSTAINED], dtype=object)


@dataclass(frozen=True)
class PublishedScorer:
    """A model that `train` made, with one target."""

    student: Student
    support: Support | None = None
    kind = PROBABILITIES
    estimator = None

    @property
    def inputs(self) -> Encoder:
        return self.student.encoder

    @property
    def identity(self) -> bytes:
        return repr((self.student.receipt.release, self.student.targets, self.student.heads[0].threshold)).encode()

    def scores(self, table: Table) -> np.ndarray:
        (head,), (labels,) = self.student.heads, self.student.prepare(table).by_target.values()
        assert isinstance(head, Head) and labels.scores is not None
        return as_judged(labels.scores, PROBABILITIES, head.class_weights.tolist())

    def readings(self, table: Table) -> np.ndarray:
        assert self.support
        return screened(self.scores(table), self.support.holds(table))


@dataclass(frozen=True, repr=False)
class Defence:
    """All that a guarded folder stores. It is secret, and it is not private."""

    name: str
    target: Target
    scorer: Scorer
    gate: Gate
    evidence: Certifiable | None
    uncertified: str  # why it has no certificate, if that is known beforehand
    noisy_rates: Rates
    plain_rates: Rates
    pilot_rows: int
    max_queries: int | None
    dataset: str
    release: str
    fingerprint: str  # the same for a refit that gives the same model
    layout: Layout = PLAIN_LAYOUT
    gamma: float = USUAL_GAMMA
    ridge: float | None = None  # as the user gave it
    no_response: float | None = None  # likewise
    hides_scores: bool = False
    coverage: Coverage | None = None
    no_response_needed: float | None = None
    note: str = ""

    def opened(self, ledger: Location | None) -> "Guard":
        return Guard(self, ledger)


def counter_name(dataset: str) -> str:
    """One counter for all guards of a data set, so that refitting renews nothing."""
    return f"guards of {dataset}"


def queries_by_model(counter: Counter) -> dict[str, int]:
    return dict(json.loads(counter.state))


class Guard(Model):
    kind = "guarded"

    def __init__(self, defence: Defence, ledger: Location | None) -> None:
        self.defence, self.ledger, self._entropy = defence, Ledger(ledger), Entropy()
        self.fingerprint = defence.fingerprint

    @classmethod
    def registered(cls, defence: Defence, ledger: Ledger) -> "Guard":
        name = counter_name(defence.dataset)
        open_counter(ledger, name, defence.release, "queries", _UNLIMITED, b"{}")
        with hold_counter(ledger, name) as counter:
            counter.settle(0, json.dumps({defence.fingerprint: 0} | queries_by_model(counter)).encode())
        return cls(defence, ledger)

    def __repr__(self) -> str:
        gate = self.defence.gate
        return f"Guard({self.defence.name}, {gate.name} gate, alpha={gate.alpha:.3g}, tau={gate.tau:.3g})"

    @property
    def targets(self) -> tuple[Target, ...]:
        return (self.defence.target,)

    @property
    def stored(self) -> Defence:
        return self.defence

    @property
    def encoder(self) -> Encoder | None:
        """None for a fitted model, which reads its own columns."""
        inputs = self.defence.scorer.inputs
        return inputs if isinstance(inputs, Encoder) else None

    @property
    def gives_scores(self) -> bool:
        return not self.defence.hides_scores

    @property
    def expected(self) -> Expected:
        return expected_by(self.columns, self.targets, self.defence.layout, self.encoder)

    @property
    def schema(self) -> dict[str, Column | None]:
        """What its cells may be. It comes straight from the rows, and a guard does not hide it."""
        raw = self.defence.scorer.inputs
        if not isinstance(raw, RawColumns):
            return columns_of(self.encoder)
        kinds = {
            name: NumberColumn() if is_number else None
            for name, is_number in zip(raw.names, raw.is_number, strict=True)
        }
        return {**kinds, **({raw.names[0]: VectorColumn(raw.shape)} if raw.shape else {})}

    def trial_schema(self) -> dict[str, Column]:
        raw = self.defence.scorer.inputs
        typical = zip(raw.names, raw.typical, strict=False) if isinstance(raw, RawColumns) and not raw.shape else ()
        return super().trial_schema() | {name: CategoryColumn(cells) for name, cells in typical}

    def summary(self) -> dict[str, Any]:
        defence = self.defence
        return self._summary(
            safe_to_publish=False,
            warning="This folder is secret. Neither it nor its answers are private in the (epsilon, delta) sense.",
            private=False,
            epsilon=None,
            delta=None,
            dataset=defence.dataset,
            release=defence.release,
            model=defence.name,
            gate=defence.gate.name,
            threshold=defence.gate.threshold,
            positive=defence.target.classes[1] if len(defence.target.classes) == 2 else None,
            gamma=defence.gamma,
            gives_scores=self.gives_scores,
            score_kind=defence.gate.kind,
            alpha=defence.gate.alpha,
            tau=defence.gate.tau,
            with_noise=asdict(defence.noisy_rates),
            without_noise=asdict(defence.plain_rates),
            counter=counter_name(defence.dataset),
            counting="queries",
            allowed=defence.max_queries,
        )

    def exact_scores(self, table: Table, target: int) -> np.ndarray:
        return self.defence.scorer.scores(table)

    def certificate(self, nothing: Certificate) -> Certificate:
        defence, found = self.defence, nothing.voided(self.defence.uncertified)
        if defence.evidence:
            found = defence.evidence.certificate(defence.scorer, defence.gate, nothing, defence.uncertified)
        untouched = defence.coverage.untouched if defence.coverage else None
        if untouched:
            is_own_fit = self.encoder and not isinstance(defence.scorer, PublishedScorer)
            found = replace(found, assumptions=(INDEPENDENT,) if is_own_fit else (INDEPENDENT, UNSEEN))
        return replace(
            found,
            no_response=defence.noisy_rates.no_response,
            no_evidence=defence.coverage.no_evidence if defence.coverage else None,
            no_response_needed=defence.no_response_needed,
            error_bound=untouched.error_bound(nothing.gamma) if untouched else None,
        )

    def require_reasons(self, count: int) -> None:
        if not isinstance(scorer := self.defence.scorer, PublishedScorer):
            return super().require_reasons(count)
        if count and (self.defence.gate.tau or not self.gives_scores):
            raise InputError(
                "Reasons would give away the scores that this guard hides or adds noise to. Leave them out."
            )
        return scorer.student.require_reasons(count)

    def reasons(self, table: Table, count: int) -> dict[str, np.ndarray]:
        assert isinstance(self.defence.scorer, PublishedScorer)
        return self.defence.scorer.student.reasons(table, count)

    def usage(self) -> Usage:
        """`used` counts the queries to every guard of the data set; `allowed` is None if there is no limit."""
        with hold_counter(self.ledger, counter_name(self.defence.dataset)) as counter:
            self._require_known(counter)
            return Usage(counter.used, self.defence.max_queries, counter.counting)

    def _answer(self, table: Table, caller: str) -> Answers:
        """Every row is a query, whoever asks and however often, and any noise is fresh."""
        readings = self.prepare(table)
        with transaction(self.ledger.location) as session:
            is_granted = self._charge(session, len(table), [Ask(slice(0, len(table)), Allowance(caller))])
        answers = self._respond(readings, is_granted)
        if not is_granted.all():
            raise Exhausted(answers, "Refitting on the same data set does not renew it.")
        return answers

    def prepare(self, table: Table) -> np.ndarray:
        return self.defence.scorer.readings(table)

    def draw(self, session: Session, prepared: np.ndarray, asks: Sequence[Ask]) -> Answers:
        return self._respond(prepared, self._charge(session, len(prepared), asks))

    def _charge(self, session: Session, rows: int, asks: Sequence[Ask]) -> np.ndarray:
        counter = Counter(self.ledger, session, counter_name(self.defence.dataset))
        by_model, is_granted = self._require_known(counter), np.zeros(rows, dtype=bool)
        left = max(0, (self.defence.max_queries or _UNLIMITED) - counter.used)
        for ask in asks:
            granted = min(left, ask.allowance.grant(ask.rows.stop - ask.rows.start))
            is_granted[ask.rows.start : ask.rows.start + granted] = True
            ask.charge(granted)
            left -= granted
        by_model[self.defence.fingerprint] += int(is_granted.sum())
        counter.settle(int(is_granted.sum()), json.dumps(by_model).encode())
        return is_granted

    def _respond(self, readings: np.ndarray, is_granted: np.ndarray) -> Answers:
        gate, target = self.defence.gate, self.defence.target
        noisy = gate.noisy(readings, self._entropy)
        codes, scores = gate.codes(noisy), gate.by_class(noisy) if self.gives_scores else None
        labels = Labels(target.classes, codes, _STATUSES[(codes == NO_RESPONSE).view(np.int8)], scores)
        return Answers({target.name: labels if is_granted.all() else labels.only(is_granted)})

    def _require_known(self, counter: Counter) -> dict[str, int]:
        by_model = queries_by_model(counter)
        if self.defence.fingerprint not in by_model:
            raise unknown_model(self.ledger)
        return by_model
