"""Copying a ledger, as it stood at one moment, to a new SQLite file."""

import os
import sqlite3
from pathlib import Path

from reticent.atomic import publish, require_free, staging_folder
from reticent.connection_strings import is_postgres, without_password
from reticent.errors import InputError
from reticent.ledger.copying import copy_records, count_records, is_empty
from reticent.ledger.database import locate, snapshot, transaction
from reticent.ledger.sqlite import SqliteConnection
from reticent.ledger.sqlite_file import damaged, logs_beside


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
