"""reticent's own lines in the comparison with other libraries. compare.py runs the others too."""

import argparse
import logging
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
from page import show
from run_reticent import run
from splits import TABLES
from threadpoolctl import threadpool_limits

MAIN = list(TABLES)[:5]
LINES = {
    "default": "reticent",
    "no-public": "reticent, no public rows",
    "xgboost": "reticent, XGBoost student",
    "xgboost-no-public": "reticent, XGBoost, no public rows",
    "votes": "reticent, votes",
    "votes-no-public": "reticent, votes, no public rows",
}
MEASURES = ["accuracy", "balanced_accuracy", "auc"]


def measure(data: Path, table: str, epsilon: float, setting: str, seed: int) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    return run(argparse.Namespace(data=data, table=table, repeat=1), epsilon, seed, setting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    data, first = parser.parse_args().data, list(LINES)[:2]
    threadpool_limits(1)
    cases = [(table, 1, setting) for table in MAIN for setting in [*LINES, *first]]
    cases += [(table, epsilon, "default") for table in MAIN for epsilon in (0.1, 0.5, 3, 8) * 2]
    cases += [(t, 1, s) for t in TABLES if t not in MAIN and (data / f"{t}.csv.gz").exists() for s in first]
    jobs = [(*case, seed) for case in cases for seed in range(3)]
    runs = pd.DataFrame(ProcessPoolExecutor().map(partial(measure, data), *zip(*jobs, strict=True)))
    lines, by_epsilon, by_table = {}, {}, {}
    for (table, epsilon, setting), own in runs.groupby(["table", "epsilon", "setting"], sort=False):
        splits = 100 * own.groupby("seed")[MEASURES].mean()
        if epsilon != 1:
            by_epsilon.setdefault(f"reticent, {epsilon:g}", {})[table] = f"{splits.accuracy.mean():.1f}"
            continue
        lines.setdefault(LINES[setting], {})[table] = f"{splits.accuracy.mean():.1f} ± {splits.accuracy.std():.1f}"
        by_table.setdefault(table, {})[LINES[setting]] = " / ".join(map("{:.1f}".format, splits.mean()))
    show("ε = 1", lines)
    show("Library, ε", by_epsilon)
    show("Accuracy / balanced / AUC", by_table)


if __name__ == "__main__":
    main()
