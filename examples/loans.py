"""Write a lender's made-up database, for the guide to lending.

python examples/loans.py demo/
"""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

TABLES = {"loans": 20_000, "held_out": 6_000, "next_quarter": 6_000, "applications": 20}


def make_loans(count: int, seed: int) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    income, debt_ratio = generator.lognormal(10.6, 0.5, count).round(-2), generator.beta(2, 4, count).round(2)
    late_payments, home = generator.poisson(0.5, count), generator.choice(["mortgage", "own", "rent"], count)
    log_odds = 3.5 * debt_ratio + 0.7 * late_payments - np.log(income / 40_000) + 0.4 * (home == "rent") - 3.9
    return pd.DataFrame(
        {
            "customer_id": [f"{seed}{number:06}" for number in range(count)],
            "sex": generator.choice(["F", "M"], count),
            "age": generator.integers(20, 75, count),
            "income": income,
            "debt_ratio": debt_ratio,
            "late_payments": late_payments,
            "home": home,
            "outcome": np.where(log_odds + generator.logistic(size=count) > 0, "bad", "good"),
        }
    )


def write_tables(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "bank.db")) as database:
        for seed, (name, count) in enumerate(TABLES.items()):
            rows = make_loans(count, seed)
            (rows.drop(columns="outcome") if name == "applications" else rows).to_sql(name, database, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_tables(parser.parse_args().folder)
