"""Telling a ledger's file that is new from one that was cut short or copied in the middle of a write.

Nothing here reads the file except through SQLite: closing any other handle to it would drop the process's locks.
"""

import os
import shlex
from pathlib import Path

from reticent.ledger.layout import LedgerError, Session, tables_in, unusable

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
