"""Moving a ledger, and deleting its stored replies."""

import uuid

from reticent.connection_strings import is_postgres, without_password
from reticent.errors import InputError
from reticent.ledger.accounts import Ledger
from reticent.ledger.backup import copy_records, count_records, is_empty
from reticent.ledger.database import AWAITING, MOVE_FINISHED, MOVED_TO, snapshot, transaction
from reticent.ledger.layout import Session, read_settings
from reticent.ledger.sqlite import SqliteConnection

# Moving a ledger whole. The old one is retired first, so at no moment can both be spent from.
#
# The two are never locked together: a transaction that waits for the other ledger would time out.

_MOVE, _ARRIVED = "move", "arrived"


def move_ledger(source: Ledger, destination: Ledger) -> dict[str, int]:
    """Returns the rows in each table. A move that was cut short is finished by running it again."""
    if source.location == destination.location:
        raise InputError("The ledger is there already. Name another place with --to.")
    with transaction(source.location, for_a_move=True) as old:
        move = _move_under_way(old, source, destination)
    if move is None:
        with transaction(destination.location, for_a_move=True) as new:
            _reserve(new, source, destination)
        with transaction(source.location, for_a_move=True) as old:
            if (move := _move_under_way(old, source, destination)) is None:
                move = uuid.uuid4().hex
                old.executemany("INSERT INTO settings VALUES (?, ?)", [(MOVED_TO, str(destination)), (_MOVE, move)])

    with snapshot(source.location, for_a_move=True) as old:  # it is closed now, so it cannot change
        moved = count_records(old)
        with transaction(destination.location, for_a_move=True) as new:
            if read_settings(new, str(destination)).get(_ARRIVED) != move:
                _reserve(new, source, destination)
                copy_records(old, new)
                new.execute("UPDATE settings SET name = ?, value = ? WHERE name = ?", (_ARRIVED, move, AWAITING))
    with transaction(source.location, for_a_move=True) as old:
        old.execute("INSERT INTO settings VALUES (?, '') ON CONFLICT DO NOTHING", (MOVE_FINISHED,))
    return moved


def _move_under_way(old: Session, source: Ledger, destination: Ledger) -> str | None:
    """The id of a move to `destination` that has begun. Raises if the ledger cannot be moved there."""
    settings = read_settings(old, str(source))
    moved_to = without_password(settings.get(MOVED_TO, str(destination)))
    if MOVE_FINISHED in settings or moved_to != str(destination):
        raise InputError(f"The ledger {source} has been moved to {moved_to}. Use that one.")
    if is_empty(old):
        raise InputError(f"The ledger {source} is empty, so there is nothing to move. Check --ledger.")
    return settings.get(_MOVE)


def _reserve(new: Session, source: Ledger, destination: Ledger) -> None:
    """An empty ledger would let every budget be spent again, so it is closed until the copy has arrived."""
    awaited = without_password(read_settings(new, str(destination)).get(AWAITING, str(source)))
    if awaited != str(source) or not is_empty(new):
        raise InputError(
            f"The ledger {destination} is in use already, and ledgers are never merged. Name an empty one."
        )
    new.execute("INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", (AWAITING, awaited))


# Deleting stored replies. No count goes down, so whoever asks again is charged again.

# Teachers that never abstained have a count of 0, so only a stored reply shows that they have answered, which voids
# other models' certificates. One that no query can match stays behind.
_TRACE = b""
_OF_DATA_SET = "counter IN (SELECT c.id FROM counters c JOIN releases r ON r.id = c.release WHERE r.account = ?)"


def prune(ledger: Ledger, dataset: str | None) -> dict[str, int]:
    """Deletes the replies kept for retries, and the answers of this data set's teachers. Returns how many of each."""
    if dataset is not None:
        ledger.account(dataset)
    with transaction(ledger.location) as session:
        retries = session.execute("DELETE FROM retries").rowcount
        answered = session.execute(f"SELECT DISTINCT counter FROM replies WHERE {_OF_DATA_SET}", (dataset,)).fetchall()
        replies = session.execute(f"DELETE FROM replies WHERE key <> ? AND {_OF_DATA_SET}", (_TRACE, dataset)).rowcount
        traces = [(counter, _TRACE, b"") for (counter,) in answered]
        session.executemany("INSERT INTO replies VALUES (?, ?, ?) ON CONFLICT DO NOTHING", traces)
    if (retries or replies) and not is_postgres(ledger.location):  # where autovacuum does it
        SqliteConnection(ledger.location).shrink()
    return {"retries": retries, "replies": replies}
