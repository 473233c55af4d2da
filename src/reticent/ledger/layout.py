"""The ledger's tables, in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from reticent.errors import InputError, describe

FORMAT_VERSION = 3
ROWS_PER_BATCH = 2000

Rows = Sequence[Sequence[Any]]

# In an order in which they can be copied. Amounts are decimal text, summed exactly; a release without a bound has none.
FIRST_TABLES = {
    "settings": "name TEXT PRIMARY KEY, value TEXT NOT NULL",
    "accounts": "name TEXT PRIMARY KEY, unit TEXT, epsilon_cap TEXT",
    "releases": """account TEXT NOT NULL REFERENCES accounts, position BIGINT NOT NULL, id TEXT NOT NULL UNIQUE,
        time TEXT NOT NULL, purpose TEXT NOT NULL, epsilon TEXT, delta TEXT, PRIMARY KEY (account, position)""",
    "counters": """id TEXT PRIMARY KEY, release TEXT NOT NULL REFERENCES releases (id), counting TEXT NOT NULL,
        allowed BIGINT NOT NULL, used BIGINT NOT NULL CHECK (used BETWEEN 0 AND allowed), state BYTEA NOT NULL""",
    "replies": "counter TEXT NOT NULL REFERENCES counters, key BYTEA, reply BYTEA NOT NULL, PRIMARY KEY (counter, key)",
    "keys": """name TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, is_operator BIGINT NOT NULL,
        is_revoked BIGINT NOT NULL, quota BIGINT, used BIGINT NOT NULL,
        rate DOUBLE PRECISION, busy_until DOUBLE PRECISION NOT NULL""",
    "retries": "key BYTEA PRIMARY KEY, request BYTEA NOT NULL, reply BYTEA NOT NULL",
}
# A ledger of format 1 may lack these. Its settings list those that it has.
ADDED_TABLES = {
    "costs": "release TEXT PRIMARY KEY REFERENCES releases (id), cost TEXT NOT NULL, cap TEXT NOT NULL",
    "filters": """account TEXT PRIMARY KEY REFERENCES accounts, delta_cap TEXT, per_unit BIGINT NOT NULL,
        key BYTEA NOT NULL""",
    "units": """account TEXT NOT NULL REFERENCES accounts, shard BIGINT NOT NULL, checksum BIGINT NOT NULL,
        records BYTEA NOT NULL, PRIMARY KEY (account, shard)""",
}
TABLES = FIRST_TABLES | ADDED_TABLES


class LedgerError(InputError):
    """The ledger cannot be reached or written. Nothing that waited on it may be released."""


def unusable(where: str, cause: str, remedy: str = "Check it, or set --ledger.") -> LedgerError:
    return LedgerError(f"The ledger {where} cannot be used ({cause}). {remedy}")


class Session(Protocol):
    """A transaction. Parameters are marked with `?`."""

    def execute(self, statement: str, parameters: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...

    def read_batches(self, table: str, /) -> Iterator[Rows]: ...

    def write_batch(self, table: str, rows: Rows, /) -> None: ...


def create_tables(session: Session, schema: str) -> None:
    for name, columns in FIRST_TABLES.items():
        session.execute(f"CREATE TABLE {schema}.{name} ({columns})")
    session.execute("INSERT INTO settings VALUES ('format_version', '0')")
    upgrade(session, schema)


def tables_in(session: Session) -> list[str]:
    settings = {name for (name,) in session.execute("SELECT name FROM settings").fetchall()}
    return [name for name in TABLES if name in FIRST_TABLES or f"table {name}" in settings]


def upgrade(session: Session, where: str) -> None:
    """Bring an earlier format up to this one, once. It only adds tables, and earlier versions then refuse it."""
    if int(read_settings(session, where)["format_version"]) == FORMAT_VERSION:
        return
    present = tables_in(session)
    for name in (name for name in ADDED_TABLES if name not in present):
        try:
            session.execute(f"CREATE TABLE {name} ({ADDED_TABLES[name]})")
        except Exception as error:
            remedy = "Run `reticent budget` once as its owner, and let this user read and write the new tables."
            raise unusable(where, f"the table {name} cannot be added: {describe(error)}", remedy) from error
        session.execute("INSERT INTO settings VALUES (?, '')", (f"table {name}",))
    session.execute("UPDATE settings SET value = ? WHERE name = 'format_version'", (str(FORMAT_VERSION),))


def read_settings(session: Session, where: str) -> dict[str, str]:
    settings = dict(session.execute("SELECT name, value FROM settings").fetchall())
    if (version := int(settings["format_version"])) > FORMAT_VERSION:
        raise LedgerError(f"The ledger {where} has format {version}, newer than {FORMAT_VERSION}. Upgrade reticent.")
    return settings
