"""AUC of models that are continued month by month, or pooled across sites, beside one run on the whole table.

python benchmarks/pooling.py months --data DIR --table credit_default
python benchmarks/pooling.py sites --data DIR --table credit_scoring flchain churn [--by-age]

Scores are on the public and test rows of the usual split together.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from sklearn.metrics import log_loss, roc_auc_score

import reticent

DELTA, SITES, MONTHS = 1e-5, 4, 12
# Both rounds together fit a cap of (1, 1e-5), which the ledger checks.
ROUNDS = (0.7, 0.85)
AGES = {"credit_scoring": "Age", "flchain": "age", "churn": "account_length", "credit_default": "AGE"}


class Trial:
    def __init__(self, data: Path, table: str, seed: int, scratch: str, *, has_public_rows: bool = False) -> None:
        rows = pd.read_csv(data / f"{table}.csv.gz", dtype=str, keep_default_na=False)
        rows = rows.iloc[np.random.default_rng(seed).permutation(len(rows))].reset_index(drop=True)
        self.private, self.test = rows[: int(0.8 * len(rows))], rows[int(0.8 * len(rows)) :]
        self.public = self.test[: len(self.test) // 2].drop(columns="label") if has_public_rows else None
        self.ledger = reticent.Ledger(Path(scratch, "ledger.db"))

    def train(self, rows: pd.DataFrame, dataset: str, epsilon: float = 1, delta: float = DELTA, **options):
        return reticent.train(
            rows,
            target="label",
            epsilon=epsilon,
            delta=delta,
            dataset=dataset,
            ledger=self.ledger,
            public=self.public,
            **options,
        )

    def score(self, *models) -> np.ndarray:
        """The mean AUC in %, and log loss."""
        found = []
        for labels in (model.answer(self.test).by_target["label"] for model in models):
            truth, risks = self.test["label"] == labels.classes[1], labels.scores[:, 1]
            found.append((100 * roc_auc_score(truth, risks), log_loss(truth, risks)))
        return np.mean(found, axis=0)


def months(trial: Trial, epsilon: float) -> dict[str, np.ndarray]:
    """Each month's table holds everyone so far. The ledger leaves out those who have spent their cap."""
    rows, model = trial.private.assign(person=trial.private.index), None
    trial.ledger.set_cap("months", 1, DELTA, per_unit=True)
    scores = {"One run on everyone": trial.score(trial.train(trial.private, "whole"))}
    for month in range(1, MONTHS + 1):
        so_far = rows[: len(rows) * month // MONTHS]
        model = trial.train(so_far, "months", epsilon, 1e-6, unit="person", start_from=model)
        if month in (1, 3, 6, MONTHS):
            scores[f"Month {month}"] = trial.score(model)
    assert (model.receipt.epsilon, model.receipt.delta) == (1, DELTA)
    return scores


def sites(trial: Trial, order_by: str | None, rounds: tuple[float, ...]) -> dict[str, np.ndarray]:
    rows = trial.private.sort_values(order_by, key=pd.to_numeric, kind="stable") if order_by else trial.private
    parts = [rows.iloc[part] for part in np.array_split(np.arange(len(rows)), SITES)]
    classes = {"classes": sorted(set(trial.test["label"]))} if order_by else {}  # the young seldom die
    alone = [trial.train(part, f"alone {site}", **classes) for site, part in enumerate(parts)]
    scores = {"one site": trial.score(*alone), "Pooled once": trial.score(reticent.pool(alone))}
    for name, source in (
        {"a site's profile": parts[0], "a profile of all": rows}.items() if trial.public is None else ()
    ):
        profile = reticent.describe(source, epsilon=1, delta=DELTA, dataset=name, ledger=trial.ledger)
        shared = [trial.train(part, f"{name} {site}", profile=profile, **classes) for site, part in enumerate(parts)]
        scores[name] = trial.score(reticent.pool(shared))
    pooled = None
    for site in range(SITES):
        trial.ledger.set_cap(f"site {site}", 1, DELTA)
    for epsilon in rounds:
        options = {"epsilon": epsilon, "delta": 1e-6, "start_from": pooled, **classes}
        pooled = reticent.pool([trial.train(part, f"site {site}", **options) for site, part in enumerate(parts)])
    return (
        scores
        | ({"two rounds": trial.score(pooled)} if pooled else {})
        | {"The whole table": trial.score(trial.train(rows, "whole"))}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("story", choices=["months", "sites"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    parser.add_argument("--table", nargs="+", required=True)
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--repeats", type=int, default=1, help="runs with fresh noise on each split")
    parser.add_argument("--epsilon", type=float, default=1, help="of each month's run")
    parser.add_argument("--by-age", action="store_true", help="give each site a quarter of the ages")
    parser.add_argument("--public", action="store_true", help="give every run the split's unlabelled public rows")
    parser.add_argument("--one-round", action="store_true", help="leave out the slower trial of two rounds")
    args = parser.parse_args()
    logging.getLogger("reticent").setLevel(logging.ERROR)
    rounds = () if args.one_round else ROUNDS
    rows = {}
    for table in args.table:
        trials = []
        for seed in args.seed * args.repeats:
            with tempfile.TemporaryDirectory() as scratch:
                trial = Trial(args.data, table, seed, scratch, has_public_rows=args.public)
                by = AGES[table] if args.by_age else None
                trials.append(months(trial, args.epsilon) if args.story == "months" else sites(trial, by, rounds))
        label = table + ", by age" * args.by_age
        rows[label] = {name: f"{np.mean([scores[name][0] for scores in trials]):.1f}" for name in trials[0]}
    show("Table", rows)


if __name__ == "__main__":
    main()
