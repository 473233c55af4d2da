"""Tables and views in SQLite and PostgreSQL. Each is read by one query, in a transaction that cannot write."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from reticent.connection_strings import HOW_TO_ESCAPE, UNPARSED, connection_parameters
from reticent.data_file import DataFile, existing_file
from reticent.errors import InputError, missing_extra, suggestion
from reticent.progress import if_asked
from reticent.tables.expectation import Expected
from reticent.tables.formats.memory import Batch, decimal_values, from_memory, rows_per_batch

Rows = Sequence[Sequence[Any]]
Converter = Callable[[Sequence[Any]], Any]  # from a driver's cells of one column to what `from_memory` takes

# A scan starts at the first row even while another is under way, so that a table's rows come in their stored order.
# A run that is abandoned half way, as in a notebook, must not hold its snapshot for ever.
_BEGIN = """BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL synchronize_seqscans = off; SET LOCAL idle_in_transaction_session_timeout = '10min'"""
_RELATIONS = """SELECT nspname::text, relname::text, pg_table_is_visible(pg_class.oid)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1, 2"""
_TYPE_NAMES = "SELECT format_type(oid, NULL) FROM unnest(%s::oid[]) WITH ORDINALITY AS types(oid, place) ORDER BY place"
# Python has no dates outside these years. Such a date, like `infinity`, stands for "never".
_IF_A_DATE = "CASE WHEN {0} >= '0001-01-01' AND {0} < '10000-01-01' THEN {0} END"
# How each type is asked for, and the type that it would have in Parquet.
_ARROW_TYPES = {
    "smallint": ("{0}", pa.int64()),
    "integer": ("{0}", pa.int64()),
    "bigint": ("{0}", pa.int64()),
    "real": ("{0}", pa.float32()),
    "double precision": ("{0}", pa.float64()),
    "boolean": ("{0}", pa.bool_()),
    "bytea": ("{0}", pa.large_binary()),
    "date": (_IF_A_DATE, pa.date32()),
    "timestamp without time zone": (_IF_A_DATE, pa.timestamp("us")),
    "timestamp with time zone": (_IF_A_DATE.format("({0} AT TIME ZONE 'UTC')"), pa.timestamp("us", "UTC")),
}
_NUMBER_ARRAYS = ("smallint[]", "integer[]", "bigint[]", "real[]", "double precision[]", "numeric[]")


class _Reading(NamedTuple):
    expression: str  # of SQL, with {0} for the column
    convert: Converter


def sqlite_batches(file: DataFile, expected: Expected) -> Iterator[Batch]:
    address = f"{existing_file(file).absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)) as connection:
            connection.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")
            connection.execute("BEGIN")
            query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            table = _chosen(file, [name for (name,) in connection.execute(query)])
            types = dict(connection.execute("SELECT name, upper(type) FROM pragma_table_xinfo(?)", (table,)))
            yield from _sqlite_rows(connection, table, types, file, expected)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise InputError(f"{file.place} is not a SQLite database, so it has no tables to name.") from error
        raise _unreadable(file, error) from error


def _sqlite_rows(
    connection: sqlite3.Connection, table: str, types: dict[str, str], file: DataFile, expected: Expected
) -> Iterator[Batch]:
    try:
        cursor = connection.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
        as_stored = partial(_sqlite_cells, among_commas=expected.layout.has_decimal_commas)
        converters: dict[str, Converter] = {
            name: _sqlite_truths if types.get(name, "").startswith("BOOL") else as_stored
            for name, *_ in cursor.description
        }
        yield from _batches(_fetches(cursor, len(converters)), converters, file, expected)
    except sqlite3.Error as error:
        raise _interrupted(file, error, error.sqlite_errorname) from None


def _sqlite_cells(cells: Sequence[Any], *, among_commas: bool) -> Any:
    """Each cell has a type of its own. A column becomes an array only where every cell reads the same as its text."""
    kinds = set(map(type, cells))
    if kinds <= {int, NoneType}:
        return pa.array(cells, pa.int64())
    if kinds <= {float, NoneType} and not among_commas:
        return pa.array(cells, pa.float64())
    return cells


def _sqlite_truths(cells: Sequence[Any]) -> list[Any]:
    return [bool(cell) if cell in (0, 1) else cell for cell in cells]


def postgres_batches(file: DataFile, expected: Expected) -> Iterator[Batch]:
    try:
        import psycopg
    except ImportError as error:
        raise missing_extra("Reading from PostgreSQL", "sql") from error
    if (parameters := connection_parameters(str(file.path))) is None:
        raise InputError(f"{file.place} cannot be read: {UNPARSED}. {HOW_TO_ESCAPE}")
    try:
        # A pooler may give each transaction another session, so nothing is prepared or set beyond this one.
        with closing(psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)) as connection:
            connection.execute(_BEGIN)
            yield from _postgres_rows(connection, file, expected)
    except psycopg.Error as error:
        raise _unreadable(file, error) from error


def _postgres_rows(connection: Any, file: DataFile, expected: Expected) -> Iterator[Batch]:
    from psycopg import Error
    from psycopg.sql import SQL, Identifier

    # A dot always ends the schema's name, so that a table has one account however it is named.
    relations = connection.execute(_RELATIONS).fetchall()
    tables = {name: (schema, name) for schema, name, is_visible in relations if is_visible and "." not in name}
    tables |= {f"{schema}.{name}": (schema, name) for schema, name, _ in relations}
    table = Identifier(*tables[_chosen(file, tables)])
    columns = connection.execute(SQL("SELECT * FROM {} LIMIT 0").format(table)).description
    types = connection.execute(_TYPE_NAMES, ([column.type_code for column in columns],))
    readings = {column.name: _reading(kind, expected) for column, (kind,) in zip(columns, types, strict=True)}
    asked = SQL(", ").join(SQL(reading.expression).format(Identifier(name)) for name, reading in readings.items())
    converters = {name: reading.convert for name, reading in readings.items()}
    # With a name, its rows stay on the server. In binary, no setting of the session changes how a cell is written.
    with connection.cursor(name="reticent", binary=True) as cursor:
        cursor.execute(SQL("SELECT {} FROM {}").format(asked, table))
        try:
            yield from _batches(_postgres_fetches(cursor, list(converters.values())), converters, file, expected)
        except Error as error:
            raise _interrupted(file, error, type(error).__name__) from None


def _reading(kind: str, expected: Expected) -> _Reading:
    """A type that is not named here, such as uuid, json or an enum, is read as its text."""
    if kind in _ARROW_TYPES:
        expression, arrow_type = _ARROW_TYPES[kind]
        return _Reading(expression, partial(pa.array, type=arrow_type))
    if kind in ("numeric", "money"):
        has_commas = expected.layout.has_decimal_commas
        return _Reading("{0}::numeric::text", lambda cells: decimal_values(_texts(cells), among_commas=has_commas))
    if kind == "interval":
        return _Reading("{0}", list)
    if kind in _NUMBER_ARRAYS:
        return _Reading("{0}::float8[]", _vectors)
    if kind == "boolean[]":
        return _Reading("{0}::integer[]", _vectors)
    if kind.endswith("[]"):
        return _Reading("{0}::text[]", lambda lists: _texts([None if one is None else str(one) for one in lists]))
    return _Reading("{0}::text", _texts)


def _texts(cells: Sequence[str | None]) -> pa.Array:
    return pa.array(cells, pa.large_string())


def _vectors(cells: Sequence[np.ndarray | None]) -> Any:
    """The column is one of vectors even if no row holds any."""
    if all(cell is None for cell in cells):
        return pa.nulls(len(cells), pa.list_(pa.float32()))
    return np.fromiter(cells, object)


def _postgres_fetches(cursor: Any, converters: Sequence[Converter]) -> Iterable[Rows]:
    """The shape of a column of vectors is settled over all its rows, so a table that has one comes in one piece."""
    if _vectors not in converters:
        return _fetches(cursor, len(converters))
    rows = []
    for row in map(list, cursor):
        for place, convert in enumerate(converters):
            if convert is _vectors and row[place] is not None:  # Python's floats take eight times the memory
                row[place] = np.array(row[place], np.float32)
        rows.append(row)
    return [rows]


def _fetches(cursor: Any, width: int) -> Iterator[Rows]:
    """At least one, even of a table with no rows."""
    fetch = partial(cursor.fetchmany, rows_per_batch(width))
    yield fetch()
    yield from iter(fetch, [])


def _batches(
    fetches: Iterable[Rows], converters: dict[str, Converter], file: DataFile, expected: Expected
) -> Iterator[Batch]:
    before = 0
    for rows in fetches:
        columns = zip(*rows, strict=True) if rows else [()] * len(converters)
        cells = {name: convert(column) for (name, convert), column in zip(converters.items(), columns, strict=True)}
        yield Batch.counted(from_memory(cells, str(file), expected), before)
        before += len(rows)


def _chosen(file: DataFile, tables: Collection[str]) -> str:
    """Only a name that the database itself gave is ever put into a query."""
    if file.table is None:
        raise InputError(
            f"{file.place} is a database. Name a table with --table NAME; or, for a second source such as --test, "
            f"with ?table=NAME at the end of its URL. {suggestion('', tables) or 'It has none.'}"
        )
    if file.table not in tables:
        advice = suggestion(file.table, tables) or "It has none."
        raise InputError(f"There is no table {file.table!r} in {file.place}. {advice}")
    return file.table


def _unreadable(file: DataFile, error: Exception) -> InputError:
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
    return InputError(f"{file} cannot be read: {cause}. Check the address, and that this user may read it.")


def _interrupted(file: DataFile, error: Exception, kind: str) -> InputError:
    """An error in working out a view may quote a private cell."""
    cause = if_asked(f"{kind}: {str(error).strip()}", f"{kind}; --log-private shows the database's own message")
    return InputError(f"The database stopped giving the rows of {file} ({cause}).")
