"""A table in SQLite or PostgreSQL gives what the same rows give from Parquet."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import psycopg
import pytest
from sample_tables import loans

import reticent
from reticent.tables import read_table

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
ROWS = loans(2000, 0).assign(ref=[f"{number:05}" for number in range(2000)])
PASSWORD = "hunter2-Zq"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """Of a database with the tables loans and "odd ""name"; DROP"."""
    if request.param == "sqlite":
        address, mark, connection = "sqlite:///bank.db", "?", sqlite3.connect("bank.db")
    else:
        address = request.getfixturevalue("postgres").new_database().replace("tester@", f"tester:{PASSWORD}@")
        mark, connection = "%s", psycopg.connect(address)
    with closing(connection):
        connection.execute("CREATE TABLE loans (income float, debt float, home text, repaid text, ref text)")
        connection.cursor().executemany(f"INSERT INTO loans VALUES ({', '.join([mark] * 5)})", ROWS.to_numpy().tolist())
        connection.execute('CREATE VIEW "odd ""name""; DROP" AS SELECT * FROM loans')
        connection.commit()
    return address


def test_a_seeded_model_is_the_one_from_parquet(url):
    ROWS.to_parquet("loans.parquet")
    options = {"target": "repaid", "epsilon": 2, "exclude": "ref", "insecure_seed": 0}
    models = [reticent.train(url, table="loans", **options), reticent.train("loans.parquet", **options)]
    assert {model.receipt.dataset for model in models} == {"loans"}
    one, other = (model.answer(ROWS).to_frame(scores=True) for model in models)
    assert one.equals(other)
    assert models[0].answer(url, table='odd "name"; DROP', keep="ref").to_frame().ref.tolist() == ROWS.ref.tolist()


def test_every_command_reads_it_and_none_shows_the_password(url, cli):
    lines = [
        "init {} --target repaid --out schema.toml",
        "train {} --target repaid --exclude ref --epsilon 2 --out model --json",
        "predict model {} --keep ref",
        "evaluate model --data {} --epsilon 1 --out evaluation.json",
        "teach {} --target repaid --exclude ref --epsilon 2 --teachers 130 --jobs 1 --out teachers",
        "guard {} --target repaid --exclude ref --dataset guarded --out guarded",
        "report model --operator --test {} --out page.html",
    ]
    outcomes = [cli(line.format(url), "--table", "loans") for line in lines] + [cli("budget --json")]
    assert [outcome.err for outcome in outcomes if outcome.status] == []
    written = [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    assert not any(PASSWORD in outcome.out + outcome.err for outcome in outcomes)
    assert not any(PASSWORD.encode() in content for content in written)


def test_a_wrong_table_column_or_address_is_refused_for_free(url, cli):
    causes = {
        f"{url} --table loan --target repaid": "Did you mean 'loans'",
        f"{url} --target repaid": "--table",
        f"{url} --table loans --target repayd": "Did you mean 'repaid'",
        "sqlite:///none.db --table loans --target repaid": "none.db",
        f"postgresql://me:{PASSWORD}@/bank?host={Path.cwd()} --table loans --target repaid": "cannot be read",
        f"mysql://me:{PASSWORD}@localhost/bank --table loans --target repaid": "begins 'mysql'",
    }
    for arguments, cause in causes.items():
        outcome = cli(f"train {arguments} --epsilon 1 --out model")
        assert (outcome.status, cause in " ".join(outcome.err.split()), PASSWORD in outcome.err) == (2, True, False), (
            outcome.err
        )
    assert reticent.Ledger().accounts() == [] and not Path("none.db").exists()


def test_postgres_types_read_as_parquets_do(postgres):
    cells = {
        "bigint": [2**60 + 1, None, -3],
        "numeric(38, 18)": [Decimal("0"), Decimal("1.5"), None],
        "double precision": [0.1, None, 1e30],
        "boolean": [True, None, False],
        "text": ["007", "", None],
        "date": [date(1850, 2, 1), date(2024, 12, 31), None],
        "timestamp": [datetime(2024, 1, 2, 3, 4, 5), None, datetime(1999, 1, 1)],
        "timestamptz": [datetime(2024, 1, 2, 3, tzinfo=UTC), None, datetime(1999, 1, 1, tzinfo=UTC)],
        "interval": [timedelta(days=2), None, timedelta(hours=12)],
    }
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute("CREATE TABLE t ({})".format(", ".join(f'"{kind}" {kind}' for kind in cells)))
        marks = ", ".join(["%s"] * len(cells))
        connection.cursor().executemany(f"INSERT INTO t VALUES ({marks})", list(zip(*cells.values(), strict=True)))
    pd.DataFrame(cells, dtype=object).to_parquet("t.parquet")
    one, other = read_table(reticent.DataFile(url, table="t")), read_table("t.parquet")
    assert {name: one.text(name).to_pylist() for name in cells} == {
        name: other.text(name).to_pylist() for name in cells
    }
