"""Where a ledger is, and its transactions."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_data_path

from reticent.connection_strings import is_postgres, without_password
from reticent.errors import InputError
from reticent.ledger.layout import LedgerError, Session, read_settings, unusable
from reticent.ledger.postgres import PostgresConnection
from reticent.ledger.sqlite import SqliteConnection

MOVED_TO, MOVE_FINISHED, AWAITING = "moved_to", "move_finished", "awaiting"


def locate(location: str | os.PathLike[str] | None) -> str:
    """The ledger that was named, or else RETICENT_LEDGER, or else the user's own. A path is made absolute."""
    named = os.fspath(location or os.environ.get("RETICENT_LEDGER") or user_data_path("reticent") / "ledger.db")
    if named == ":memory:":
        raise InputError("A ledger in memory would forget what was spent. Give the path of a file.")
    if is_postgres(named):
        if os.path.isfile(named):  # earlier versions took a key=value string for a file's name, and spent from it
            raise InputError(
                "The ledger names a PostgreSQL database, but a file in this folder has that very name and may hold "
                "spend. Rename the file, and carry it over with `reticent move-ledger --ledger FILE --to DATABASE`."
            )
        return named
    named = named.removeprefix("sqlite:///")
    if re.search(r"(^|/)postgres(ql)?:[/\\](?!/)", named):  # as a file's name, it would show its password
        raise InputError("A PostgreSQL URL begins postgresql://. In Python, give it as a string and not as a Path.")
    if url := re.search(r"([\w+]*)://", named):
        raise InputError(f"A {url[1]} ledger is not supported. Give a path or a postgresql:// URL.")
    return str(Path(named).expanduser().absolute())


class Database:
    """A connection that lasts from one transaction to the next. It belongs to one thread of one process."""

    def __init__(self, location: str) -> None:
        self._connection = PostgresConnection(location) if is_postgres(location) else SqliteConnection(location)
        self._where = without_password(location)

    @contextmanager
    def transaction(self, *, for_a_move: bool = False, exclusive: bool = True) -> Iterator[Session]:
        """Hold the ledger. Leaving the block makes its writes durable; an exception undoes them."""
        try:
            session = self._connection.begin(exclusive=exclusive)
            settings = read_settings(session, self._where)
            if not for_a_move:
                _require_live(settings, self._where)
            yield session
            if exclusive:
                self._connection.commit()
            else:
                self.close()
        except BaseException as error:
            self.close()
            if not isinstance(error, self._connection.errors):
                raise
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise unusable(self._where, cause) from error

    def close(self) -> None:
        self._connection.close()


def _require_live(settings: dict[str, str], where: str) -> None:
    # Earlier versions stored some forms of password with these names.
    source, destination = (without_password(settings.get(name, where)) for name in (AWAITING, MOVED_TO))
    if MOVE_FINISHED in settings:
        raise LedgerError(f"The ledger {where} is retired. Point --ledger at {destination}.")
    if MOVED_TO in settings or AWAITING in settings:
        command = shlex.join(["reticent", "move-ledger", "--ledger", source, "--to", destination])
        raise LedgerError(f"A move is unfinished. Run: {command}")


@contextmanager
def transaction(location: str, *, for_a_move: bool = False) -> Iterator[Session]:
    """One exclusive transaction on a connection of its own, so that nothing is left open for a fork to inherit."""
    with closing(Database(location)) as database, database.transaction(for_a_move=for_a_move) as session:
        yield session


@contextmanager
def snapshot(location: str, *, for_a_move: bool = False) -> Iterator[Session]:
    """The ledger as it stands at one moment, for reading only. It has no time limit."""
    with closing(Database(location)) as database, database.transaction(for_a_move=for_a_move, exclusive=False) as view:
        yield view
