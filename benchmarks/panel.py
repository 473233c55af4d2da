"""The accuracy panel: the mean and the worst run of default training, on real and made-up tables, at several ε.

Settings are chosen on the `tuning` half, and the `held-out` half checks them. Noise is seeded, so that two versions can
be compared run by run. Figures are AUC in percent, on the fifth of the rows that is not private.
"""

import argparse
import json
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from scipy.special import expit, softmax
from scores import score
from threadpoolctl import threadpool_limits

import reticent
from reticent.tables import spell

HALVES = {
    "tuning": "banana phoneme churn german chess_endgame flchain credit_default mushroom nursery "
    "rings weak-pairs few-rows many-classes",
    "held-out": "pima credit_scoring lending_club crash_deaths spambase bank adult magic pendigits "
    "checkers useless-columns rare-outcome additive",
}
# At ε = 1, each with its best setting and with encodings from public rows. See run_opacus.py and run_dpebm.py.
PEERS = {
    "banana": (86.6, 76.2),
    "phoneme": (88.8, 87.3),
    "churn": (86.6, 80.7),
    "german": (76.0, 67.3),
    "chess_endgame": (88.5, None),
    "flchain": (84.7, 82.8),
    "credit_default": (73.9, 75.2),
    "pima": (79.8, 72.4),
    "credit_scoring": (82.4, 79.3),
    "lending_club": (72.1, 68.7),
    "crash_deaths": (87.5, 86.2),
    "spambase": (96.6, 91.2),
    "bank": (93.4, 93.4),
}
# The rows, the columns, and the logits as a function of standard normal columns.
FAMILIES = {
    "rings": (5000, 4, lambda x: 4 * np.cos(3 * np.hypot(x[0], x[1]))),
    "checkers": (6000, 5, lambda x: 3 * np.tanh(3 * x[0]) * np.tanh(3 * x[1])),
    "weak-pairs": (12_000, 10, lambda x: x[0] + 0.7 * x[1] - 0.5 * x[2] + 0.6 * x[0] * x[1] + 0.5 * x[2] * x[3]),
    "useless-columns": (6000, 60, lambda x: x[0] + np.abs(x[1]) - 0.7 * x[2] - 1),
    "rare-outcome": (30_000, 10, lambda x: x[0] + 0.6 * x[1] + 0.4 * x[2] ** 2 - 5.5),
    "few-rows": (900, 8, lambda x: x[0] + 0.7 * x[1] - 0.5 * x[2]),
    "additive": (5000, 14, lambda x: np.linspace(-0.6, 0.6, 14) @ x),
    "many-classes": (12_000, 8, lambda x: np.random.default_rng(0).normal(0, 0.8, (12, 8)) @ x),
}


@cache
def table(data: Path, name: str) -> pd.DataFrame:
    """The label is the last column."""
    if name not in FAMILIES:
        return pd.read_csv(data / f"{name}.csv.gz", na_values="?", low_memory=False)
    (rows, columns, truth), generator = FAMILIES[name], np.random.default_rng(0)
    logits = truth(cells := generator.standard_normal((columns, rows)))
    below = softmax(logits, axis=0).cumsum(axis=0)[:-1] if logits.ndim > 1 else expit(-logits)[None]
    labels = (generator.random(rows) > below).sum(axis=0)
    return pd.DataFrame((50 + 10 * cells.T).round(2)).add_prefix("x").assign(label=[f"c{code}" for code in labels])


def split(data: Path, name: str, run: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = table(data, name)
    private, test = np.split(np.random.default_rng(run % 3).permutation(len(rows)), [int(0.8 * len(rows))])
    return rows.iloc[private], rows.iloc[test]


def measure(data: Path, name: str, epsilon: float, run: int) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    (private, test), start = split(data, name, run), time.process_time()
    target, found = private.columns[-1], {"table": name, "epsilon": epsilon, "run": run}
    with tempfile.TemporaryDirectory() as scratch:
        options = {"dataset": name, "ledger": Path(scratch, "ledger.db"), "insecure_seed": run, "unit": ""}
        try:
            model = reticent.train(private, target=target, epsilon=epsilon, delta=1e-5, **options)
        except reticent.InputError:  # too few rows for this ε
            return found | {"auc": 0.5, "accuracy": 0.0, "seconds": 0.0, "reason": "refused"}
    found |= {"seconds": time.process_time() - start, "reason": model.receipt.reason}
    labels = model.answer(test, abstain=False).by_target[target]
    return found | score(test[target].map(spell), labels.scores, labels.classes)


def not_private(data: Path, name: str, run: int) -> float:
    """The best, on the test rows, of boosting, a forest, and logistic regressions on sizes or on ranks with bends."""
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    (private, test), rows = split(data, name, run), table(data, name).iloc[:, :-1]
    ranks, levels = rows.select_dtypes("number").rank(pct=True), pd.get_dummies(rows, dtype=float)
    sizes = ((levels - levels.mean()) / levels.std()).fillna(0).clip(-4, 4).to_numpy()
    ramps = [3 * ranks, *((ranks - knot).clip(0, 0.25) * 2 for knot in (0, 0.25, 0.5, 0.75)), ranks.isna()]
    bent = np.column_stack([*(own.fillna(own.mean()) for own in ramps), levels.drop(columns=ranks.columns)]).astype(
        float
    )
    learners = [
        *((LogisticRegression(C=c, max_iter=300), sizes) for c in (0.003, 0.03, 1)),
        *((LogisticRegression(C=c, max_iter=300), bent) for c in (0.003, 0.02, 0.2)),
        (HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1), sizes),
        (HistGradientBoostingClassifier(max_depth=2, learning_rate=0.07, max_iter=150, early_stopping=False), sizes),
        (ExtraTreesClassifier(100, min_samples_leaf=3, random_state=0), sizes),
    ]
    fits = ((learner.fit(cells[private.index], private.iloc[:, -1]), cells[test.index]) for learner, cells in learners)
    return max(score(test.iloc[:, -1], fit.predict_proba(cells), fit.classes_)["auc"] for fit, cells in fits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=list(HALVES), help="names, or a half")
    parser.add_argument("--epsilon", type=float, nargs="+", default=[0.3, 1, 3, 10, 100, 1000])
    parser.add_argument("--runs", type=int, default=12, help="at ε = 1; other values get a quarter as many")
    parser.add_argument("--measure", choices=["auc", "accuracy"], default="auc")
    parser.add_argument("--not-private", action="store_true", help="measure that baseline again, and store it")
    parser.add_argument("--save", type=Path, help="a CSV file for every run")
    args = parser.parse_args()
    threadpool_limits(1)
    names, workers = [name for given in args.tables for name in HALVES.get(given, given).split()], ProcessPoolExecutor()
    baselines = (
        json.loads(stored.read_text()) if (stored := Path(__file__).with_name("not_private.json")).exists() else {}
    )
    if args.not_private:
        found = list(workers.map(partial(not_private, args.data), np.repeat(names, 3).tolist(), [0, 1, 2] * len(names)))
        baselines |= dict(zip(names, (100 * np.reshape(found, (-1, 3)).mean(axis=1)).round(1), strict=True))
        stored.write_text(json.dumps(baselines, indent=1) + "\n")
    jobs = [
        (n, e, run)
        for n in names
        for e in args.epsilon
        for run in range(args.runs if e == 1 else max(args.runs // 4, 3))
    ]
    runs = pd.DataFrame(workers.map(partial(measure, args.data), *zip(*jobs, strict=True)))
    if args.save:
        runs.to_csv(args.save, index=False)
    rows = {}
    for name, own in runs.groupby("table", sort=False):
        rows[name] = {
            f"ε = {epsilon:g}": f"{100 * some.mean():.1f}" + f" ({100 * some.min():.1f})" * (epsilon == 1)
            for epsilon, some in own.groupby("epsilon")[args.measure]
        }
        others = zip(
            ("Opacus", "DP-EBM", "Not private"), (*PEERS.get(name, (None, None)), baselines.get(name)), strict=True
        )
        rows[name] |= {peer: str(figure or "") for peer, figure in others} | {"Seconds": f"{own.seconds.mean():.1f}"}
    show("Table", rows)


if __name__ == "__main__":
    main()
