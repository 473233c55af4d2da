"""What a cap for each person adds to `train`: time spent charging people and leaving them out, and the ledger's size.

    uv run python benchmarks/charging.py [--people 1000000] [--ledger URL]

Each run has one row for each person. In the second, half of them have spent their cap, and the others are new. Then the
same people are charged nine times, without training. With --ledger, only that part is run.
"""

import argparse
import functools
import json
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from large_table import generate

import reticent
from reticent.accounting.guarantee import Guarantee
from reticent.connection_strings import is_postgres
from reticent.ledger.database import transaction
from reticent.ledger.units import UnitCharges
from reticent.privacy import PrivateDataset
from reticent.privacy.budget import gaussian_cost

RUN = Guarantee(1, 1e-8)


def ids(first: int, count: int) -> list[str]:
    return [f"patient-{number}" for number in range(first, first + count)]


def time_calls(owner: type, name: str, seconds: Counter, label: str) -> None:
    real = getattr(owner, name)

    @functools.wraps(real)
    def timed(*arguments: object) -> object:
        began = time.perf_counter()
        try:
            return real(*arguments)
        finally:
            seconds[label] += time.perf_counter() - began

    setattr(owner, name, timed)


def time_runs(ledger: reticent.Ledger, people: int, data: Path) -> None:
    seconds, dataset = Counter(), "people"
    time_calls(reticent.Ledger, "charge", seconds, "charging")
    time_calls(PrivateDataset, "_payers", seconds, "leaving out")
    ledger.set_cap(dataset, RUN.epsilon, 1e-7, per_unit=True)
    for name, first in (("all new", 0), ("half left out", people // 2)):
        table = generate(people, first)[0].append_column("id", pa.array(ids(first, people)))
        pyarrow.parquet.write_table(table, data)
        seconds.clear()
        began = time.perf_counter()
        reticent.train(
            data, target="label", unit="id", epsilon=RUN.epsilon, delta=RUN.delta, dataset=dataset, ledger=ledger
        )
        whole = time.perf_counter() - began
        times = {label: round(taken, 1) for label, taken in [("run", whole), *seconds.items()]}
        print(json.dumps({"people": name, "seconds": times, "share": round(seconds.total() / whole, 3)}), flush=True)


def repeat_charges(ledger: reticent.Ledger, people: int) -> None:
    dataset, names, cost = f"benchmark-{uuid.uuid4().hex}", ids(0, people), gaussian_cost(RUN, shows_keys=True)
    ledger.set_cap(dataset, 3, per_unit=True)
    for _ in range(9):
        began = time.perf_counter()
        ledger.charge(dataset, "id", RUN, "train", cost, UnitCharges(lambda: [names]))
        seconds = round(time.perf_counter() - began, 1)
        with transaction(ledger.location) as session:
            query = "SELECT sum(length(records)) FROM units WHERE account = ?"
            sizes = {"bytes of records": session.execute(query, (dataset,)).fetchone()[0]}
        if not is_postgres(ledger.location):
            sizes["bytes of the file"] = Path(ledger).stat().st_size
        print(json.dumps({"seconds": seconds, **sizes}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--ledger", help="a throwaway one, which keeps the benchmark's account")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not given.ledger:
            time_runs(reticent.Ledger(f"{folder}/runs.db"), given.people, Path(folder, "rows.parquet"))
        repeat_charges(reticent.Ledger(given.ledger or f"{folder}/charges.db"), given.people)
