"""Deleting stored replies. No count goes down, so whoever asks again is charged again."""

from reticent.connection_strings import is_postgres
from reticent.ledger.accounts import Ledger
from reticent.ledger.database import transaction
from reticent.ledger.sqlite import SqliteConnection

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
