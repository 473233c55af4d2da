"""Counters: how much of its allowance a model that answers queries has used.

The shape of every use is the same: hold the counter, draw, settle, commit, and only then release the answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from reticent.errors import BudgetError
from reticent.ledger.accounts import Ledger, unknown_model
from reticent.ledger.database import transaction
from reticent.ledger.layout import Session

_KEYS_PER_STATEMENT = 500


@dataclass(frozen=True)
class Usage:
    used: int
    allowed: int | None  # None if there is no limit
    counting: str  # abstentions or queries


class Counter:
    """A counter inside an exclusive transaction. Nothing drawn under it may leave until that has been committed."""

    def __init__(self, ledger: Ledger, session: Session, id_: str) -> None:
        row = session.execute("SELECT counting, allowed, used, state FROM counters WHERE id = ?", (id_,)).fetchone()
        if row is None:
            raise unknown_model(ledger)
        self._session, self._id = session, id_
        self.counting, self.allowed, self.used, self.state = row

    @property
    def left(self) -> int:
        return int(self.allowed - self.used)

    def settle(self, events: int, state: bytes | None = None) -> None:
        """Record so many more events, with the rule's secret state as it stands after them."""
        if not 0 <= events <= self.left:
            raise BudgetError(f"{events} {self.counting} do not fit in the {self.left} that are left.")
        self.used += events
        self.state = self.state if state is None else state
        self._session.execute("UPDATE counters SET used = ?, state = ? WHERE id = ?", (self.used, self.state, self._id))

    def recall(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The replies already paid for, among these keys."""
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), _KEYS_PER_STATEMENT):
            batch = keys[start : start + _KEYS_PER_STATEMENT]
            query = f"SELECT key, reply FROM replies WHERE counter = ? AND key IN ({','.join('?' * len(batch))})"
            found.update(self._session.execute(query, (self._id, *batch)).fetchall())
        return found

    def has_replied(self) -> bool:
        stored = self._session.execute("SELECT 1 FROM replies WHERE counter = ? LIMIT 1", (self._id,)).fetchone()
        return bool(self.used or stored)

    def remember(self, replies: Mapping[bytes, bytes]) -> None:
        rows = [(self._id, key, reply) for key, reply in replies.items()]
        self._session.executemany("INSERT INTO replies VALUES (?, ?, ?)", rows)


def open_counter(ledger: Ledger, id_: str, release: str, counting: str, allowed: int, state: bytes = b"") -> None:
    """Start a counter whose whole allowance `release` has paid for. One that exists already is left as it is."""
    with transaction(ledger.location) as session:
        row = id_, release, counting, allowed, state
        session.execute("INSERT INTO counters VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT DO NOTHING", row)


def read_usage(ledger: Ledger, id_: str) -> Usage:
    with hold_counter(ledger, id_) as counter:
        return Usage(counter.used, counter.allowed, counter.counting)


@contextmanager
def hold_counter(ledger: Ledger, id_: str) -> Iterator[Counter]:
    with transaction(ledger.location) as session:
        yield Counter(ledger, session, id_)


# Several callers' rows in one table, so that they can be worked on together and committed as a group.


@dataclass
class Allowance:
    """What one caller may still ask, beneath the model's own budget."""

    caller: str = ""
    left: int | None = None  # queries; None for no limit
    used: int = 0

    def grant(self, queries: int) -> int:
        return queries if self.left is None else min(queries, self.left - self.used)


@dataclass
class Ask:
    rows: slice
    allowance: Allowance
    charged: int = 0

    def charge(self, queries: int) -> None:
        self.charged += queries
        self.allowance.used += queries
