"""A ledger in one file.

A commit is written to SQLite's log and then into the file itself, so the file alone holds all that was ever released.
"""

import os
import shlex
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from reticent.ledger.layout import ROWS_PER_BATCH, LedgerError, Rows, Session, create_tables, tables_in, unusable

# Telling a ledger's file that is new from one that was cut short or copied in the middle of a write.
#
# Nothing here reads the file except through SQLite: closing any other handle to it would drop the process's locks.

# A file that was deleted or cut to nothing cannot say what it was, so a marker beside it does.
_MARKER = "-created"
_SMALLEST_PAGE = 512
# Too large to check at every opening. A stored reply that is lost is paid for again, and units have checksums.
_UNCHECKED = {"replies", "retries", "units"}


def prepare(path: Path) -> None:
    """Make a new file, and refuse one that was deleted or emptied. SQLite would take that for new."""
    marker = _beside(path, _MARKER)
    was_marked = marker.exists()  # each sign is read before the file, which another process may be making now
    if not path.exists():
        if was_marked:
            raise damaged(path, "it has been deleted or moved")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # it holds secret state
    elif path.is_file():
        was_a_ledger = marker.exists() or _size(_beside(path, "-wal")) > 0
        size = _size(path)
        if size < _SMALLEST_PAGE and (size or was_a_ledger):
            raise damaged(path, "it has been cut short" if was_a_ledger else "it is cut short, or is not a ledger")


def mark_as_created(path: Path) -> None:
    if not (marker := _beside(path, _MARKER)).exists():
        marker.touch(mode=0o600)


def is_still_there(path: Path, last_seen: os.stat_result | None) -> bool:
    try:
        now = path.stat()
    except FileNotFoundError:
        return False
    return last_seen is not None and os.path.samestat(now, last_seen) and now.st_size >= last_seen.st_size


def require_whole(session: Session, path: Path) -> None:
    """SQLite notices missing pages by itself, but fills part of one with zeros and trusts a stale index."""
    if _size(path) % session.execute("PRAGMA page_size").fetchone()[0]:
        raise damaged(path, "it has been cut short")
    for table in set(tables_in(session)) - _UNCHECKED:
        if session.execute(f"PRAGMA integrity_check({table})").fetchall() != [("ok",)]:
            raise damaged(path)


def damaged(path: Path, cause: str = "it is damaged, cut short, or was copied in the middle of a write") -> LedgerError:
    files = shlex.join(str(found) for ending in ("", "-wal", _MARKER) if (found := _beside(path, ending)).exists())
    remedy = f"Restore it. Or, to start a new ledger and forget all that was spent, delete {files}"
    return unusable(str(path), cause, remedy)


def logs_beside(path: Path) -> list[Path]:
    """SQLite would apply these to whatever file comes to have this name."""
    return [found for ending in ("-wal", "-journal") if _size(found := _beside(path, ending))]


def _beside(path: Path, ending: str) -> Path:
    return Path(f"{path}{ending}")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


# A ledger in one file.

_APPLICATION_ID = 0x52544354  # "RTCT"
_PATIENCE_SECONDS = 60


class SqliteConnection:
    errors = (sqlite3.Error, OSError)

    def __init__(self, location: str) -> None:
        self._path = Path(os.path.realpath(location))  # SQLite keeps its log beside a link's target
        self._connection: Any = None
        self._last_seen: os.stat_result | None = None

    def begin(self, *, exclusive: bool) -> Session:
        # SQLite would go on answering from its cache after the file was cut, deleted or replaced.
        if not (self._connection and is_still_there(self._path, self._last_seen)):
            self.close()
            self._connect()
        if exclusive:
            self._insist("BEGIN IMMEDIATE")
        else:
            self.execute("BEGIN")
            self._insist("SELECT 1 FROM settings LIMIT 1", answer=1)  # the first read takes the snapshot
        return self

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> Any:
        return self._connection.execute(statement, parameters)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(statement, rows)

    def read_batches(self, table: str) -> Iterator[Rows]:
        rows = self.execute(f"SELECT * FROM {table}")
        while batch := rows.fetchmany(ROWS_PER_BATCH):
            yield batch

    def write_batch(self, table: str, rows: Rows) -> None:
        self.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def copy_pages(self, path: Path) -> None:
        """Far quicker than copying rows, which matters because commits wait for every reader."""
        with closing(_open(path)) as copy:
            self._connection.backup(copy)

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk. If that fails, later rows still use it."""
        with suppress(*self.errors), closing(self):
            self._connect()
            self._insist("VACUUM")
            self._checkpoint("TRUNCATE")

    def commit(self) -> None:
        self.execute("COMMIT")
        # Also after a mere read, which may have seen a commit that a crash left in the log.
        self._checkpoint("FULL")
        self._last_seen = self._path.stat()

    def close(self) -> None:
        """Undoes whatever has not been committed."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _checkpoint(self, mode: str) -> None:
        """It waits for the writers' lock. With no patience it would go ahead without it, and up to SQLite 3.51.2 a
        writer that starts the log afresh at that moment can lose its commit.
        """
        self.execute(f"PRAGMA busy_timeout={_PATIENCE_SECONDS * 1000:.0f}")
        try:
            self._insist(f"PRAGMA wal_checkpoint({mode})", answer=0)
        finally:
            self.execute("PRAGMA busy_timeout=0")

    def _connect(self) -> None:
        prepare(self._path)
        try:
            self._connection = _open(self._path)
            self.execute("BEGIN IMMEDIATE")
            if self.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID:
                require_whole(self, self._path)
            else:
                self._create()
            self.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
                raise damaged(self._path) from error
            raise
        mark_as_created(self._path)
        self.execute("PRAGMA wal_autocheckpoint=0")  # those run without the writers' lock
        # SQLite's own pauses grow to 100 ms, so `_insist` does the waiting.
        self.execute("PRAGMA busy_timeout=0")
        self._insist("PRAGMA journal_mode=WAL", answer="wal")
        # The checkpoint that ends every commit flushes the log and then the file, so COMMIT need not flush as well.
        self.execute("PRAGMA synchronous=NORMAL")
        self._last_seen = self._path.stat()

    def _create(self) -> None:
        if self.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            raise LedgerError(f"{self._path} is another program's database. Name another file with --ledger.")
        # A file that has a log and no tables was copied without the log, which held them.
        if self.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            raise damaged(self._path, "it has no tables, and may have been copied without its -wal file")
        create_tables(self, "main")
        self.execute(f"PRAGMA application_id={_APPLICATION_ID}")

    def _insist(self, statement: str, answer: object = None) -> None:
        """Try again while another connection holds a lock that the statement needs."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                row = self.execute(statement).fetchone()
                if row is None or row[0] == answer:
                    return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            time.sleep(0.001)
        raise sqlite3.OperationalError("another program keeps a transaction open on it")


def _open(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
    try:
        # On macOS a plain fsync leaves the data in the drive's cache.
        for setting in ("fullfsync=ON", "checkpoint_fullfsync=ON", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {setting}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
