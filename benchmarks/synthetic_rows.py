"""Synthetic rows against real ones, at ε = 1 in all, on the 80% split.

The error is the total variation distance, averaged over all pairs of columns, with numbers cut at their deciles.
The AUC is that of boosted trees fitted on the synthetic rows.
"""

import argparse
import io
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from panel import split
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import reticent

# The profile's ε and the model's. The ledger admits both under a cap of (1, 1e-5).
EPSILONS = 0.85, 0.65


def banded(real: pd.Series, column: pd.Series) -> pd.Series:
    """Numbers as their tenth among the real ones, and categories as they are."""
    if pd.api.types.is_numeric_dtype(real):
        deciles = real.quantile(np.linspace(0.1, 0.9, 9), interpolation="lower").unique()
        column = pd.cut(pd.to_numeric(column, errors="coerce"), [-np.inf, *deciles, np.inf])
    return column.astype(str).fillna("")


def pair_error(real: pd.DataFrame, made: pd.DataFrame) -> float:
    both = pd.concat([real, made], ignore_index=True).apply(
        lambda column: banded(real[column.name], column).factorize()[0]
    )
    signs = np.repeat([1 / len(real), -1 / len(made)], [len(real), len(made)])
    joint = (both[first] * (both[second].max() + 1) + both[second] for first, second in combinations(both, 2))
    return float(np.mean([np.abs(np.bincount(codes, signs)).sum() / 2 for codes in joint]))


def trees_auc(made: pd.DataFrame, test: pd.DataFrame) -> float:
    *names, target = made
    inputs = pd.get_dummies(pd.concat([made[names], test[names]]))
    trees = HistGradientBoostingClassifier(max_depth=4, learning_rate=0.08, random_state=0)
    trees.fit(inputs[: len(made)], made[target])
    return 100 * roc_auc_score(test[target] == trees.classes_[1], trees.predict_proba(inputs[len(made) :])[:, 1])


def as_saved(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)))


def measure(data: Path, name: str, seed: int, epsilons: tuple[float, float] = EPSILONS) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    (private, test), start = split(data, name, seed), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        (ledger := reticent.Ledger(Path(scratch, "ledger.db"))).set_cap(name, 1, 1e-5)
        options = {"dataset": name, "ledger": ledger, "unit": "", "delta": 1e-6}
        profile = reticent.describe(private, epsilon=epsilons[0], **options)
        model = reticent.train(private, target=private.columns[-1], epsilon=epsilons[1], profile=profile, **options)
    rows = reticent.synthesize(profile, model=model, rows=len(private))
    found = {"table": name, "seconds": time.process_time() - start}
    return found | {
        "pairs": pair_error(as_saved(private), rows := as_saved(rows)),
        "auc": trees_auc(rows, as_saved(test)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=["adult", "bank", "credit_default", "flchain", "credit_scoring"])
    parser.add_argument("--epsilons", type=float, nargs=2, default=EPSILONS)
    args = parser.parse_args()
    threadpool_limits(1)
    jobs, one = (
        [(name, seed) for name in args.tables for seed in range(9)],
        partial(measure, args.data, epsilons=args.epsilons),
    )
    runs = pd.DataFrame(ProcessPoolExecutor().map(one, *zip(*jobs, strict=True)))
    means = runs.groupby("table", sort=False).mean()
    figures = {"Error": (means.pairs, 3), "AUC": (means.auc, 1), "Processor seconds": (means.seconds, 1)}
    show(
        "", {title: {n: f"{value:.{digits}f}" for n, value in own.items()} for title, (own, digits) in figures.items()}
    )


if __name__ == "__main__":
    main()
