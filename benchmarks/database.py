"""Training on a million rows from PostgreSQL, beside the same rows from Parquet.

PYTHONPATH=tests:examples uv run benchmarks/database.py [ROWS]
"""

import os
import subprocess
import sys
import tempfile
import time

import psycopg
from loans import make_loans
from postgres_server import running_postgres

COLUMNS = (
    "customer_id text, sex text, age int, income float, debt_ratio float, late_payments int, home text, outcome text"
)


def measured(folder, name, *source):
    options = f"--target outcome --epsilon 1 --ledger {name}.db --out {name}".split()
    started = time.perf_counter()
    run = subprocess.Popen([sys.executable, "-m", "reticent", "train", *source, *options], cwd=folder, **QUIET)
    _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    print(f"| {name} | {time.perf_counter() - started:.1f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


def write(folder, url, count):
    (rows := make_loans(count, 0)).to_parquet(f"{folder}/loans.parquet")
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE TABLE loans ({COLUMNS})")
        with connection.cursor().copy("COPY loans FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows.to_csv(index=False, header=False))


QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

if __name__ == "__main__":
    with running_postgres() as server, tempfile.TemporaryDirectory() as scratch:
        address = server.new_database()
        # A child starts with its parent's peak memory, so the rows are made in another process.
        if not (writer := os.fork()):
            write(scratch, address, int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
            os._exit(0)
        os.waitpid(writer, 0)
        print("| Source | Seconds | Peak MB |\n|---|---|---|")
        measured(scratch, "Parquet", "loans.parquet")
        measured(scratch, "PostgreSQL", address, "--table", "loans")
