"""A ledger in PostgreSQL, which several hosts can share. Its tables live in the schema `reticent`.

A pooler may give each transaction another session, so nothing is set or prepared beyond the end of a transaction.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reticent.connection_strings import HOW_TO_ESCAPE, UNPARSED, connection_parameters, without_password
from reticent.errors import listing, missing_extra
from reticent.ledger.layout import ROWS_PER_BATCH, Rows, Session, create_tables, unusable

# Finding ledgers among a database's schemas.
#
# Behind a pooler, earlier versions lost their search path and kept part of the spend in the role's default schema.

SCHEMA = "reticent"


def schemas_with_a_ledger(session: Session) -> dict[str, bool]:
    """Each one's quoted name, and whether this role may read it."""
    query = """SELECT quote_ident(nspname),
            bool_and(has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(tables.oid, 'SELECT'))
        FROM pg_catalog.pg_class tables JOIN pg_catalog.pg_namespace schemas ON schemas.oid = relnamespace
        WHERE relkind = 'r' AND relname IN ('settings', 'accounts', 'releases', 'counters', 'replies')
        GROUP BY nspname HAVING count(*) = 5"""
    return dict(session.execute(query).fetchall())


def refuse_second_ledger(session: Session, schemas: dict[str, bool], where: str) -> None:
    """Caps would be checked against only part of what was spent. One that holds nothing does no harm."""
    for schema in sorted(schemas.keys() - {SCHEMA}):
        if contents := _contents(session, schema) if schemas[schema] else "tables that this role may not read":
            raise unusable(
                where,
                f"the schema {schema} holds a second ledger, with {contents}",
                "An earlier version made it behind a connection pooler, and its spend must be counted. "
                "Join the two as 'A second ledger in the database' in docs/how-to/ledger.md shows.",
            )


def _contents(session: Session, schema: str) -> str:
    if names := session.execute(f"SELECT name FROM {schema}.accounts ORDER BY name").fetchall():
        return f"the data sets {listing(name for (name,) in names)}"
    return "callers' keys" if session.execute(f"SELECT 1 FROM {schema}.keys LIMIT 1").fetchone() else ""


# A ledger in PostgreSQL, which several hosts can share.

_LOCK = 0x52544354
_SEARCH_PATH = f"SET LOCAL search_path = {SCHEMA}, pg_temp"  # unless it is named, pg_temp is searched first
# A host that vanishes in mid-transaction must not hold the lock for ever, and a commit must have reached the disk.
_BEGIN_EXCLUSIVE = f"""BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE; {_SEARCH_PATH};
    SET LOCAL lock_timeout = '60s'; SET LOCAL idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true);
    SELECT pg_advisory_xact_lock({_LOCK})"""
# It keeps nobody waiting, so it may stay open for as long as a copy takes.
_BEGIN_SNAPSHOT = f"""BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_SEARCH_PATH};
    SET LOCAL idle_in_transaction_session_timeout = 0"""


class PostgresConnection:
    def __init__(self, location: str) -> None:
        try:
            import psycopg
        except ImportError as error:
            raise missing_extra("A PostgreSQL ledger", "postgres") from error
        self._psycopg, self._location, self._where = psycopg, location, without_password(location)
        self._connection: Any = None
        self.errors = (psycopg.Error,)

    def begin(self, *, exclusive: bool) -> Session:
        statement = _BEGIN_EXCLUSIVE if exclusive else _BEGIN_SNAPSHOT
        if self._connection:
            try:
                self._connection.execute(statement)
                return self
            except self._psycopg.OperationalError:  # the server may have restarted since the last transaction
                self.close()
        self._connect()
        self._connection.execute(statement)
        return self

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> Any:
        return self._connection.execute(statement.replace("?", "%s"), parameters or None)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._connection.cursor() as cursor:
            cursor.executemany(statement.replace("?", "%s"), rows)

    def read_batches(self, table: str) -> Iterator[Rows]:
        with self._connection.cursor(name="batches") as cursor:  # with a name, its rows stay on the server
            cursor.execute(f"SELECT * FROM {table}")
            while batch := cursor.fetchmany(ROWS_PER_BATCH):
                yield batch

    def write_batch(self, table: str, rows: Rows) -> None:
        with self._connection.cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def commit(self) -> None:
        # After an error that was caught, PostgreSQL answers COMMIT by rolling back, and raises nothing.
        if self._connection.execute("COMMIT").statusmessage != "COMMIT":
            raise self._psycopg.OperationalError("the transaction was rolled back")

    def close(self) -> None:
        """Undoes whatever has not been committed."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _connect(self) -> None:
        if (parameters := connection_parameters(self._location)) is None:
            raise unusable(self._where, UNPARSED, HOW_TO_ESCAPE)
        self._connection = self._psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        schemas = schemas_with_a_ledger(self)
        if not schemas.get(SCHEMA):
            self._create()
        refuse_second_ledger(self, schemas, self._where)

    def _create(self) -> None:
        self._connection.execute(_BEGIN_EXCLUSIVE)
        privilege = "SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = ?"
        may_use = self.execute(privilege, (SCHEMA,)).fetchone()
        if may_use is None:  # even IF NOT EXISTS would need the right to create schemas
            self.execute(f"CREATE SCHEMA {SCHEMA}")
        elif not may_use[0]:
            raise unusable(self._where, f"this role may not use the schema {SCHEMA}", "Grant it USAGE on the schema.")
        if SCHEMA not in schemas_with_a_ledger(self):  # another process may have been first
            create_tables(self, SCHEMA)
        self.commit()
