"""Accounts: what each data set has spent, and its cap."""

import json
import math
import numbers
import os
import secrets
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from reticent.accounting.guarantee import EPSILON_RANGE, SMALLEST_DELTA, Cost, Guarantee, require_small_delta
from reticent.connection_strings import without_password
from reticent.errors import InputError, listing, suggestion
from reticent.ledger.admission import admit, why_unbounded
from reticent.ledger.backup import back_up
from reticent.ledger.database import locate, transaction
from reticent.ledger.history import Account, Cap, Release
from reticent.ledger.layout import Session, upgrade
from reticent.progress import log

if TYPE_CHECKING:
    import numpy as np

    from reticent.ledger.units import UnitCharges

_ROW = ""  # the stored unit of an account whose rows are its units
_DEFAULT_DELTA_CAP = 1e-5  # of a cap for each unit


class Ledger:
    """A handle to a ledger. It holds only the path or URL, so every copy of it charges the same accounts.

    `location` defaults to RETICENT_LEDGER, and then to a file in the user's data folder.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.location = locate(location)

    def __repr__(self) -> str:
        return f"Ledger({str(self)!r})"

    def __str__(self) -> str:
        return without_password(self.location)

    def __fspath__(self) -> str:
        return self.location

    def accounts(self) -> list[Account]:
        with self._transaction() as session:
            return [_read(session, name) for name in _names(session)]

    def account(self, dataset: str) -> Account:
        with self._transaction() as session:
            names = _names(session)
            if dataset not in names:
                advice = suggestion(dataset, names) or "It has none yet; check --ledger, or set a cap to open one."
                raise InputError(f"The ledger {self} has no data set {dataset!r}. {advice}")
            return _read(session, dataset)

    def payer(self, release: str) -> Account:
        """The account that was charged for a model's release."""
        if (name := self.payer_name(release)) is None:
            raise unknown_model(self)
        return self.account(name)

    def payer_name(self, release: str) -> str | None:
        """None if this ledger does not know the release."""
        with self._transaction() as session:
            row = session.execute("SELECT account FROM releases WHERE id = ?", (release,)).fetchone()
        return row and row[0]

    def require_known(self, dataset: str) -> None:
        """For a name that nobody chose. Under a cap, a copy of a file or a part of a folder must not start afresh."""
        with self._transaction() as session:
            query = "SELECT name FROM accounts WHERE epsilon_cap IS NOT NULL ORDER BY name"
            capped, is_known = [name for (name,) in session.execute(query)], dataset in _names(session)
        if capped and not is_known:
            raise InputError(
                f"The ledger has a cap on {listing(capped, 4)}, and this run would open a new account, {dataset!r}. "
                f"If the rows are about the same people, pass --dataset {shlex.quote(capped[0])}. If they are about "
                f"others, pass --dataset {shlex.quote(dataset)}."
            )

    def set_cap(
        self, dataset: str, epsilon: float | None, delta: float | None = None, *, per_unit: bool = False
    ) -> Account:
        """Refuse later runs that would take the data set's total past `epsilon`. None lifts the cap.

        With `delta`, runs compose tightly under (epsilon, delta). With `per_unit`, the cap is each unit's own, and a
        run leaves out the units that cannot afford it. Both stay as they are until the cap is lifted.
        """
        _require_cap(epsilon, delta, per_unit)
        with self._transaction() as session:
            _open(session, dataset)
            before = _read(session, dataset)
            per_unit = epsilon is not None and (per_unit or before.per_unit)
            delta = None if epsilon is None else delta or before.delta_cap or (_DEFAULT_DELTA_CAP if per_unit else None)
            _require_cap(epsilon, delta, per_unit)
            if per_unit and before.history and before.unit is None:
                raise InputError(
                    f"The data set {dataset!r} protects one row, and rows have no ids to keep a cap for each person "
                    "under. That needs a data set whose runs all give --unit."
                )
            session.execute("UPDATE accounts SET epsilon_cap = ? WHERE name = ?", (_text(epsilon), dataset))
            if delta or before.delta_cap:
                session.execute(
                    """INSERT INTO filters VALUES (?, ?, ?, ?) ON CONFLICT (account)
                    DO UPDATE SET delta_cap = excluded.delta_cap, per_unit = excluded.per_unit""",
                    (dataset, _text(delta), int(per_unit), secrets.token_bytes(32)),
                )
            account = _read(session, dataset)
        if epsilon is not None and (unbounded := why_unbounded(account)):
            log.warning("%s", unbounded)
        return account

    def backup(self, to: str | os.PathLike[str]) -> dict[str, int]:
        """Copy the whole ledger to a new SQLite file that only its owner can read. Returns the rows in each table.

        The ledger may be in use meanwhile. Restoring the copy reopens whatever is spent after it was made.
        """
        return back_up(self.location, to)

    def standing(self, dataset: str) -> Account:
        """The account, or an empty one if the data set has none yet."""
        _require_name(dataset)
        with self._transaction() as session:
            return _read(session, dataset) if dataset in _names(session) else Account(dataset, None, None, ())

    def check(self, dataset: str, unit: str | None, guarantee: Guarantee | None, cost: Cost | None = None) -> None:
        """Raise what `charge` would raise now, and spend nothing."""
        admit(self.standing(dataset), unit, guarantee, cost)

    def charge(
        self,
        dataset: str,
        unit: str | None,
        guarantee: Guarantee | None,
        purpose: str,
        cost: Cost | None = None,
        roll: "UnitCharges | None" = None,
    ) -> Release:
        """Record a run durably, before it looks at any row. A guarantee of None is a release without a bound.

        Without its `cost`, a run counts as the worst that its guarantee allows. A cap for each unit needs its `roll`.
        """
        epsilon, delta = (guarantee.epsilon, guarantee.delta) if guarantee else (None, None)
        hashing = None
        if roll:
            with self._transaction() as session:
                hashing = _hashing(session, dataset)
            if hashing:  # while the ledger is free, so that no server waits for it
                roll.hash(*hashing)
        with self._transaction() as session:
            _open(session, dataset)
            admit(account := _read(session, dataset), unit, guarantee, cost)
            time = datetime.now(UTC).isoformat(timespec="seconds")
            cost = cost if guarantee else None
            release = Release(uuid.uuid4().hex, time, purpose, epsilon, delta, cost, account.cap, account.per_unit)
            if account.per_unit:
                if not (roll and account.composition and (hashing := hashing or _hashing(session, dataset))):
                    raise RuntimeError("A cap for each unit cannot be charged without the run's units.")
                roll.hash(*hashing)  # done already, unless the cap was set just now
                roll.charge(session, account, release)
            session.execute("UPDATE accounts SET unit = ? WHERE name = ?", (unit or _ROW, dataset))
            session.execute(
                "INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?)",
                (dataset, len(account.history), release.id, time, purpose, _text(epsilon), _text(delta)),
            )
            cap = release.cap._asdict() | ({"folds_ids": True} if release.folds_ids else {})
            terms = json.dumps(release.cost and asdict(release.cost)), json.dumps(cap)
            session.execute("INSERT INTO costs VALUES (?, ?, ?)", (release.id, *terms))
        return release

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        with transaction(self.location) as session:
            upgrade(session, str(self))
            yield session


def unknown_model(ledger: Ledger) -> InputError:
    return InputError(
        f"The ledger {ledger} does not know this model, so it cannot tell what has been spent. "
        "Reconnect it: point --ledger or RETICENT_LEDGER at the ledger that was used to make the model."
    )


def _require_cap(epsilon: float | None, delta: float | None, per_unit: bool) -> None:
    if epsilon is None and (delta is not None or per_unit):
        raise InputError("A cap on delta, or for each person, needs a cap on epsilon too. Add --cap.")
    if epsilon is not None and not 0 <= epsilon < math.inf:
        raise InputError(f"A cap must be a finite epsilon of 0 or more, not {epsilon}.")
    if delta is not None and not (isinstance(delta, numbers.Real) and SMALLEST_DELTA <= float(delta) < 1):
        raise InputError(f"A cap on delta must be at least {SMALLEST_DELTA:g} and below 1, not {delta!r}. Try 1e-5.")
    require_small_delta(delta or 0, "A cap on delta")
    if delta and epsilon and epsilon > EPSILON_RANGE[1]:
        raise InputError(f"Beside a cap on delta, one on epsilon can be at most {EPSILON_RANGE[1]:g}, not {epsilon:g}.")


def _text(amount: float | None) -> str | None:
    return None if amount is None else repr(float(amount))


def _amount(text: str | None) -> float | None:
    return None if text is None else float(text)


def _require_name(dataset: str) -> None:
    if not isinstance(dataset, str) or not dataset.strip() or "\0" in dataset:
        raise InputError("Name the data set whose budget this spends, such as dataset='patients'.")


def _names(session: Session) -> list[str]:
    return [name for (name,) in session.execute("SELECT name FROM accounts ORDER BY name")]


def _open(session: Session, dataset: str) -> None:
    _require_name(dataset)
    session.execute("INSERT INTO accounts (name) VALUES (?) ON CONFLICT DO NOTHING", (dataset,))


def _hashing(session: Session, dataset: str) -> "tuple[bytes, np.ndarray] | None":
    """The arguments of `UnitCharges.hash`, if the cap is each unit's own. The key stays, even if the cap is lifted."""
    from reticent.ledger.units import spelled_digests  # which loads NumPy

    row = session.execute("SELECT key FROM filters WHERE account = ? AND per_unit = 1", (dataset,)).fetchone()
    if row is None:
        return None
    return bytes(row[0]), spelled_digests(session, _read(session, dataset))


def _read(session: Session, dataset: str) -> Account:
    unit, cap, delta_cap, per_unit = session.execute(
        """SELECT unit, epsilon_cap, delta_cap, per_unit FROM accounts LEFT JOIN filters ON account = name
        WHERE name = ?""",
        (dataset,),
    ).fetchone()
    rows = session.execute(
        """SELECT id, time, purpose, epsilon, delta, cost, cap FROM releases LEFT JOIN costs ON costs.release = id
        WHERE account = ? ORDER BY position""",
        (dataset,),
    )
    history = tuple(
        Release(id_, time, why, _amount(epsilon), _amount(delta), *_terms(cost, its_cap))
        for id_, time, why, epsilon, delta, cost, its_cap in rows
    )
    return Account(dataset, unit or None, _amount(cap), history, _amount(delta_cap), bool(per_unit))


def _terms(cost: str | None, cap: str | None) -> tuple[Cost | None, Cap, bool]:
    """A run that an earlier version charged has neither."""
    fields, terms = json.loads(cost or "null"), json.loads(cap or "{}")
    folds_ids = terms.pop("folds_ids", False)
    return fields and Cost(**fields), Cap(**terms), folds_ids
