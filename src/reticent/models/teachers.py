"""Secret teachers that answer queries as they come, under a budget that lives in the ledger."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from reticent.answers import ABSTAINED, ANSWERED, EXHAUSTED, FALLBACK, Answers, Exhausted, Labels, Values
from reticent.features.encoding import expected_by
from reticent.features.unread_cells import columns_of
from reticent.guards import bounds
from reticent.guards.certificate import Certificate
from reticent.guards.ensemble import certify_ensemble
from reticent.ledger.accounts import Ledger
from reticent.ledger.counters import Allowance, Ask, Counter, Usage, open_counter, read_usage
from reticent.ledger.database import transaction
from reticent.ledger.layout import Session
from reticent.models.model import Model
from reticent.models.student import Student
from reticent.options.option import Location
from reticent.privacy import ABSTAIN, GaussianVote, Rule, SecretTeachers, Verdict, VoteCounts, purposes
from reticent.privacy.inspection import exact_shares, typical_cells
from reticent.privacy.noise import Entropy
from reticent.progress import advance
from reticent.runs.receipt import Receipt
from reticent.tables import Column, Expected, Table, Target, category_keys, spell
from reticent.tables.table import is_sparse_matrix

# Recognising a query that has been asked before, without storing it.


def spell_rows(table: Table) -> list[bytes]:
    return [
        json.dumps(cells).encode() for cells in zip(*(_spellings(table, name) for name in table.names), strict=True)
    ]


def query_key(spellings: list[bytes] | None, place: int, targets: int, caller: str, secret: bytes) -> bytes:
    """A keyed hash, so that the ledger holds no row and no caller can tell what another has asked.

    There is one query for each label of each row. Without `spellings`, no query is the same as another.
    """
    if spellings is None:
        return place.to_bytes(8)
    row, target = divmod(place, targets)
    content = json.dumps(caller).encode() + spellings[row]
    return hashlib.blake2b(content, digest_size=20, key=secret, salt=target.to_bytes(4)).digest()


def verdict_bytes(verdict: Verdict) -> bytes:
    return np.r_[verdict.code, () if verdict.scores is None else verdict.scores].astype("<f8").tobytes()


def read_verdict(stored: bytes) -> Verdict:
    values = np.frombuffer(stored, dtype="<f8")
    return Verdict(int(values[0]), values[1:] if len(values) > 1 else None)


def _spellings(table: Table, name: str) -> list[str]:
    cells = table.columns[name]
    if isinstance(cells, np.ndarray) and cells.dtype == np.float64 and cells.ndim == 1:
        return [spell(cell) for cell in cells.tolist()]  # the same as below, and far quicker for a few rows
    if not table.vector_shape(name):
        return list(category_keys(table.text(name)).to_pylist())
    if is_sparse_matrix(cells):
        spans = zip(cells.indptr, cells.indptr[1:], strict=False)
        return [str((cells.indices[start:stop].tolist(), cells.data[start:stop].tolist())) for start, stop in spans]
    return [hashlib.sha256(cell.astype("<f8").tobytes()).hexdigest() for cell in cells]


# Secret teachers that answer queries as they come, under a budget that lives in the ledger.

_KEY_BYTES = 32  # a counter's state is the key for hashing queries, and then the rule's own
_VOTES_AT_ONCE = 4_000_000


@dataclass(frozen=True, repr=False)
class StoredTeachers:
    """All that a folder of teachers stores. It is as secret as the rows."""

    secret: SecretTeachers
    targets: tuple[Target, ...]
    rule: Rule
    fallback: Student | None
    receipt: Receipt
    is_known_learner: bool = True  # the default, or one with a short name
    spans: tuple[tuple[float, float], ...] = ()  # for numbers: each target's answers at the lowest and highest vote

    def opened(self, ledger: Location | None) -> "Teachers":
        return Teachers(self, ledger)


class Queries(NamedTuple):
    """Rows that are ready to be answered."""

    tally: VoteCounts
    rows: int
    spellings: list[bytes] | None  # of each row; None where answers are never repeated
    spare: Answers | None  # the fallback's


class Teachers(Model):
    """Every copy, in any process, draws on the same counter in the ledger."""

    kind = "teachers"

    def __init__(self, stored: StoredTeachers, ledger: Location | None) -> None:
        self.panel, self.ledger, self._entropy = stored, Ledger(ledger), Entropy()
        self.rule, self.receipt, self.encoder = stored.rule, stored.receipt, stored.secret.encoder
        self.fingerprint = stored.receipt.release  # what its answers are counted under

    @classmethod
    def registered(cls, stored: StoredTeachers, ledger: Ledger) -> "Teachers":
        """Start the counter of teachers that have just been paid for."""
        release, rule = stored.receipt.release, stored.rule
        open_counter(ledger, release, release, rule.counting, rule.allowed, Entropy().bytes(_KEY_BYTES))
        return cls(stored, ledger)

    def __repr__(self) -> str:
        return f"Teachers({self.rule.teachers}, rule={self.rule.name!r})"

    @property
    def stored(self) -> StoredTeachers:
        return self.panel

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.stored.targets

    @property
    def gives_scores(self) -> bool:
        return self.rule.counting == "queries" or self.rule.soft

    @property
    def expected(self) -> Expected:
        return expected_by(self.columns, self.targets, self.receipt.layout, self.encoder)

    @property
    def schema(self) -> dict[str, Column | None]:
        return self.stored.secret.schema | columns_of(self.encoder)

    def usage(self) -> Usage:
        return read_usage(self.ledger, self.receipt.release)

    def summary(self) -> dict[str, Any]:
        return self._summary(
            safe_to_publish=False,
            warning="This folder is as secret as the rows. The guarantee covers its answers, and not its files.",
            **asdict(self.receipt),
            rule=self.rule.name,
            counter=self.receipt.release,
            counting=self.rule.counting,
            allowed=self.rule.allowed,
            fallback=self.stored.fallback is not None,
        )

    def exact_scores(self, table: Table, target: int) -> np.ndarray:
        return exact_shares(self.stored.secret, table, target, soft=self.rule.soft)

    def trial_schema(self) -> dict[str, Column]:
        return super().trial_schema() | typical_cells(self.stored.secret)

    def trial_scores(self, table: Table, target: int) -> np.ndarray:
        return exact_shares(self.stored.secret, table, target, soft=True)

    def certificate(self, nothing: Certificate) -> Certificate:
        stored, rule = self.stored, self.rule
        if not isinstance(rule, GaussianVote) or not rule.alpha:
            return nothing.voided("teachers are certified only under --rule gaussian with a threshold, --alpha")
        keys = {paid.purpose for paid in self.receipt.slices if paid.delta}
        obstacles = {
            "their shards were drawn with a seed": not self.receipt.private,
            "the fallback student releases more about the same rows": stored.fallback is not None,
            "the bound is for one target": len(self.targets) > 1,
            "the class list was found from the rows; declare it with --classes": bool(keys - {purposes.COLUMN_NAMES}),
            "the column names were found from the rows; declare them with --columns": purposes.COLUMN_NAMES in keys,
            "a custom teacher cannot be certified; use a built-in one such as logistic or tree": not (
                stored.secret.are_fused or stored.is_known_learner
            ),
        }
        if reasons := [reason for reason, applies in obstacles.items() if applies]:
            return nothing.voided("; ".join(reasons))
        class_count = len(self.targets[0].classes)
        game = bounds.Game(rule.unrounded_alpha, rule.tau(class_count), nothing.gamma, nothing.hit_rate, class_count)
        return certify_ensemble(rule.teachers, game, self.receipt.noisy_units)

    def _answer(self, table: Table, caller: str) -> Answers:
        size, parts = (
            max(1, _VOTES_AT_ONCE // (self.rule.teachers * sum(len(t.classes) or 8 for t in self.targets))),
            [],
        )
        for place, block in table.blocks(size) if len(table) else [(slice(0, 0), table)]:
            prepared = self.prepare(block)
            with transaction(self.ledger.location) as session:
                part = self.draw(session, prepared, [Ask(slice(0, len(block)), Allowance(caller))])
            parts.append(part)
            advance("Answering", place.stop, max(len(table), 1))
        answers = Answers.joined(parts)
        if (answers.statuses == EXHAUSTED).any():
            raise Exhausted(answers)
        return answers

    def prepare(self, table: Table) -> Queries:
        # A certificate allows no repeats: a stored answer would let one lucky mistake be had again and again.
        spellings, fallback = None if self.rule.alpha else spell_rows(table), self.stored.fallback
        return Queries(
            self.stored.secret.tally(table, self.rule),
            len(table),
            spellings,
            fallback.prepare(table) if fallback else None,
        )

    def draw(self, session: Session, prepared: Queries, asks: Sequence[Ask]) -> Answers:
        counter, targets = Counter(self.ledger, session, self.receipt.release), len(self.targets)
        places = [range(ask.rows.start * targets, ask.rows.stop * targets) for ask in asks]
        keys = [
            [query_key(prepared.spellings, at, targets, ask.allowance.caller, counter.state[:_KEY_BYTES]) for at in own]
            for ask, own in zip(asks, places, strict=True)
        ]
        stored = counter.recall([key for own in keys for key in own]) if prepared.spellings else {}
        known, drawn = {key: read_verdict(reply) for key, reply in stored.items()}, {}
        verdicts: list[Verdict | None] = [None] * (prepared.rows * targets)
        is_granted = np.ones(len(verdicts), dtype=bool)
        with prepared.tally.deciding(counter, self._entropy, _KEY_BYTES) as decide:
            for ask, own_places, own_keys in zip(asks, places, keys, strict=True):
                new = {key: place for key, place in zip(own_keys, own_places, strict=True) if key not in known}
                ask.charge(len(decided := decide(list(new.values())[: ask.allowance.grant(len(new))])))
                for key, verdict in zip(new, decided, strict=False):
                    known[key] = drawn[key] = verdict
                verdicts[own_places.start : own_places.stop] = map(known.get, own_keys)
                if prepared.spare:  # the student has no budget, but its answers count against a quota too
                    unanswered = [place for place in own_places if verdicts[place] is None]
                    ask.charge(granted := ask.allowance.grant(len(unanswered)))
                    is_granted[unanswered[granted:]] = False
        if prepared.spellings:
            counter.remember({key: verdict_bytes(verdict) for key, verdict in drawn.items()})
        labels = (self._labels(target, verdicts[at::targets], prepared.spare) for at, target in enumerate(self.targets))
        return Answers({self.targets[at].name: own.only(is_granted[at::targets]) for at, own in enumerate(labels)})

    def _labels(self, target: Target, replies: list[Verdict | None], spare: Answers | None) -> Labels:
        codes = np.array([reply.code if reply else ABSTAIN for reply in replies], dtype=np.int64)
        statuses = np.array(
            [EXHAUSTED if r is None else ABSTAINED if r.code == ABSTAIN else ANSWERED for r in replies], dtype=object
        )
        scores = np.full((len(replies), len(target.classes) or 2), np.nan)
        for row, reply in enumerate(replies):
            if reply and reply.scores is not None:
                scores[row] = reply.scores
        if self.stored.spans:
            answers = np.interp(scores[:, 1:], (0, 1), self.stored.spans[self.targets.index(target)])
            scores = answers.clip(*getattr(target, "bounds", None) or (-np.inf, np.inf))
        if spare:
            missing, student = codes == ABSTAIN, spare.by_target[target.name]
            assert student.scores is not None
            codes[missing], statuses[missing], scores[missing] = (
                student.codes[missing],
                FALLBACK,
                student.scores[missing],
            )
        if self.stored.spans:
            return Values.of(scores[:, 0], statuses)
        return Labels(target.classes, codes, statuses, scores if self.gives_scores else None)
