"""Copying a ledger, as it stood at one moment, to a new SQLite file."""

import os
import sqlite3
from pathlib import Path

from reticent.atomic import publish, require_free, staging_folder
from reticent.connection_strings import is_postgres, without_password
from reticent.errors import InputError
from reticent.ledger.database import locate, snapshot, transaction
from reticent.ledger.layout import Session, tables_in, upgrade
from reticent.ledger.sqlite import SqliteConnection, damaged, logs_beside

# Copying every record from one ledger to another, a batch at a time.


def copy_records(old: Session, new: Session) -> None:
    upgrade(new, "that is copied to")
    for name in _records(old):
        for batch in old.read_batches(name):
            new.write_batch(name, batch)


def count_records(session: Session) -> dict[str, int]:
    return {name: session.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in _records(session)}


def is_empty(session: Session) -> bool:
    return not any(session.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone() for name in _records(session))


def _records(session: Session) -> list[str]:
    return [name for name in tables_in(session) if name != "settings"]


# Copying a ledger, as it stood at one moment, to a new SQLite file.


def back_up(location: str, to: str | os.PathLike[str]) -> dict[str, int]:
    """Returns the rows in each table. The file appears whole or not at all."""
    if not os.fspath(to) or is_postgres(named := locate(to)):
        raise InputError("A backup is a file. Give its path with --to.")
    path = Path(named)
    with staging_folder(path, "--to") as staging:
        require_free(path, "--to")
        if logs := logs_beside(path):
            raise InputError(f"{logs[0]} is left from another database, and would damage the backup. Change --to.")
        copied = _write(location, staged := staging / "ledger.db")
        publish(staged, path, "--to")
    return copied


def _write(location: str, staged: Path) -> dict[str, int]:
    staged.touch(mode=0o600)  # it holds secret state
    with snapshot(location) as old:
        if is_empty(old):  # most likely a mistyped name, which a nightly job would never notice
            where = without_password(location)
            raise InputError(f"The ledger {where} is empty, so there is nothing to back up. Check --ledger.")
        if not isinstance(old, SqliteConnection):
            with transaction(str(staged)) as new:
                copy_records(old, new)
                return count_records(new)
        try:
            old.copy_pages(staged)
        except sqlite3.OperationalError as error:  # such as a full disk, for which the ledger is not to blame
            raise OSError(str(error)) from error
    with transaction(str(staged)) as new:
        if new.execute("PRAGMA quick_check").fetchall() != [("ok",)]:  # pages are copied unread, damage and all
            raise damaged(Path(location))
        return count_records(new)
