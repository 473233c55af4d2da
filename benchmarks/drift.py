"""How often `drift` raises a false alarm, and names a column that was broken. It has ε = 0.5 and 6,000 new rows."""

import argparse
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from panel import table
from threadpoolctl import threadpool_limits

import reticent

BREAKS = {
    "zeroed": lambda cells: 0 * cells,
    "times 10": lambda cells: 10 * cells,
    "over 2.2": lambda cells: cells / 2.2,
    "half emptied": lambda cells: cells.where(np.arange(len(cells)) % 2 == 0),
}


def measure(data: Path, name: str, seed: int) -> list[dict]:
    """The table stands for a population. The broken column is a number that is seldom 0 or missing."""
    logging.getLogger("reticent").setLevel(logging.ERROR)
    whole, found = table(data, name), []
    old, new = (whole.sample(6000, replace=True, random_state=2 * seed + side) for side in (0, 1))
    numbers = [n for n, cells in whole.iloc[:, :-1].select_dtypes("number").items() if (cells.abs() > 0).mean() > 0.7]
    column = numbers[seed % len(numbers)]
    with tempfile.TemporaryDirectory() as scratch:
        options = {"dataset": name, "ledger": Path(scratch, "ledger.db"), "unit": ""}
        model = reticent.train(old, target=whole.columns[-1], epsilon=1, **options)
        for kind, earlier in {"model": model, "profile": reticent.describe(old, epsilon=1, **options)}.items():
            drift = partial(reticent.drift, earlier, epsilon=0.5, **options)
            named = {
                way: column in drift(data=new.assign(**{column: change(new[column])})).changed
                for way, change in BREAKS.items()
            }
            found.append({"table": name, "against": kind, "false alarm": bool(drift(data=new).changed), **named})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=["adult", "bank", "credit_default", "flchain"])
    parser.add_argument("--runs", type=int, default=25)
    args = parser.parse_args()
    threadpool_limits(1)
    jobs = [(name, seed) for name in args.tables for seed in range(args.runs)]
    runs = pd.concat(
        map(pd.DataFrame, ProcessPoolExecutor().map(partial(measure, args.data), *zip(*jobs, strict=True)))
    )
    print(runs.groupby(["against", "table"]).mean().round(2).to_string())


if __name__ == "__main__":
    main()
