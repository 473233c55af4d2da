"""Callers' keys, each with a quota and a rate limit. Only a hash of a key is stored."""

import hashlib
import math
import secrets
from dataclasses import astuple, dataclass

from reticent.errors import InputError, require_count, suggestion
from reticent.ledger.accounts import Ledger
from reticent.ledger.database import transaction
from reticent.ledger.layout import Session

# The states of a key, as the column is_revoked stores them.
_OPEN, _REVOKED, _LABELS_ONLY = range(3)


@dataclass
class Key:
    name: str
    digest: str
    is_operator: int
    state: int
    quota: int | None  # queries, over all models and for the key's whole life
    used: int
    rate: float | None  # requests a second
    busy_until: float  # when its requests so far will have been worked off at that rate

    @property
    def is_revoked(self) -> bool:
        return self.state == _REVOKED

    @property
    def sees_scores(self) -> bool:
        return self.state == _OPEN

    @property
    def left(self) -> int | None:
        return None if self.quota is None else self.quota - self.used

    def admit(self, now: float) -> float:
        """Count a request and return 0, or return the seconds to wait. A second's worth may come at once."""
        if self.rate is None:
            return 0.0
        wait = self.busy_until - now - max(0.0, 1 - 1 / self.rate)
        if wait > 1e-6:
            return wait
        self.busy_until = max(self.busy_until, now) + 1 / self.rate
        return 0.0


def digest_of(token: str) -> str:
    """A key is 256 random bits, so a plain hash is as hard to reverse as the key is to guess."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def create_key(
    ledger: Ledger,
    name: str,
    *,
    quota: int | None = None,
    rate: float | None = None,
    operator: bool = False,
    hide_scores: bool = False,
) -> str:
    """Returns the key, which is not stored and cannot be shown again."""
    require_count("quota", quota, 10**15)
    if not name.strip() or "\0" in name:
        raise InputError("A key needs a name, such as clinic-a.")
    if rate is not None and not 1e-6 <= rate < math.inf:
        raise InputError(f"The rate must be a positive number of requests a second, not {rate}.")
    token = "rk_" + secrets.token_urlsafe(32)
    with transaction(ledger.location) as session:
        if session.execute("SELECT 1 FROM keys WHERE name = ?", (name,)).fetchone():
            raise InputError(f"There is a key named {name!r} already. Choose another name.")
        key = Key(name, digest_of(token), int(operator), _LABELS_ONLY if hide_scores else _OPEN, quota, 0, rate, 0.0)
        session.execute("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(key))
    return token


def list_keys(ledger: Ledger) -> list[Key]:
    with transaction(ledger.location) as session:
        return [Key(*row) for row in session.execute("SELECT * FROM keys ORDER BY name").fetchall()]


def revoke_key(ledger: Ledger, name: str) -> None:
    names = [key.name for key in list_keys(ledger)]
    if name not in names:
        raise InputError(f"There is no key named {name!r}. {suggestion(name, names) or 'Check --ledger.'}")
    with transaction(ledger.location) as session:
        session.execute("UPDATE keys SET is_revoked = ? WHERE name = ?", (_REVOKED, name))


def find_key(session: Session, digest: str) -> Key | None:
    """None if it is unknown or revoked."""
    row = session.execute("SELECT * FROM keys WHERE digest = ? AND is_revoked <> ?", (digest, _REVOKED)).fetchone()
    return row and Key(*row)


def record_use(session: Session, key: Key) -> None:
    session.execute("UPDATE keys SET used = ?, busy_until = ? WHERE name = ?", (key.used, key.busy_until, key.name))
