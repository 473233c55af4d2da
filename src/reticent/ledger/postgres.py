"""A ledger in PostgreSQL, which several hosts can share. Its tables live in the schema `reticent`.

A pooler may give each transaction another session, so nothing is set or prepared beyond the end of a transaction.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reticent.connection_strings import HOW_TO_ESCAPE, UNPARSED, connection_parameters, without_password
from reticent.extras import missing_extra
from reticent.ledger.layout import ROWS_PER_BATCH, Rows, Session, create_tables, unusable
from reticent.ledger.postgres_schemas import SCHEMA, refuse_second_ledger, schemas_with_a_ledger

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
