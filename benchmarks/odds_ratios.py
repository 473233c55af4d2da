"""Private odds ratios beside statsmodels, at ε = 1. Each table stands for a population, and is resampled.

Coverage is of the plain fit with the same terms on the whole table, which gives every row the same weight. The band
is about the fit in which extreme rows count for less, and is tried on both.
"""

import argparse
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from page import show
from panel import table
from scipy import stats
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import reticent
from reticent.models.odds_ratios import NOISE_FAILURE
from reticent.tables import read_table
from reticent.training.odds_ratios.terms import Terms

TABLES = "flchain credit_default crash_deaths bank adult credit_scoring lending_club"


def measure(data: Path, name: str, seed: int) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    whole = table(data, name)
    sample, start = np.random.default_rng(seed).integers(len(whole), size=int(0.8 * len(whole))), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        options = {"dataset": name, "ledger": Path(scratch, "ledger.db"), "insecure_seed": seed, "unit": ""}
        student = reticent.train(
            whole.iloc[sample], target=whole.columns[-1], epsilon=1, delta=1e-5, model="odds-ratios", **options
        )
        found = {"table": name, "seconds": time.process_time() - start}
        del options["insecure_seed"]
        guard = reticent.guard(
            whole.iloc[sample],
            target=whole.columns[-1],
            epsilon=1,
            delta=1e-5,
            threshold=0.5,
            positive=student.targets[0].classes[1],
            **options,
        )
    if guard.band.has_band:
        found["abstained"] = np.mean(guard.answer(whole).statuses != "answered")
    (head,) = student.heads
    model, rows = head.model, read_table(whole, "the population")
    values, labels = Terms(student.encoder, model.terms, model.basis).values(rows), head.target.codes(rows)
    is_used = (values[:, -1] > 0) & ~values[:, list(model.held)].any(axis=1)
    values = values[:, free := np.setdiff1d(np.arange(values.shape[1]), model.held)]
    plain, truth = (
        sm.GLM(labels[at], values[at], sm.families.Binomial()).fit() for at in (sample[is_used[sample]], is_used)
    )
    risks = head.outputs(student.encoder, rows)[:, 1]
    found |= {"terms": len(free) - 1, "given": model.covariance is not None}
    found |= {"auc": roc_auc_score(labels[is_used], risks[is_used])}
    found |= {"plain auc": roc_auc_score(labels[is_used], plain.predict(values[is_used]))}
    if model.covariance is None:
        return found
    low, high = np.log([(term.low, term.high) for term in model.odds_ratios() if term.low]).T
    weights = 1 / np.linalg.norm(values[is_used] @ model.cut[free], axis=1).clip(1)
    own = sm.GLM(labels[is_used], values[is_used], sm.families.Binomial(), var_weights=weights).fit()
    error, plain_error = model.estimates[free] - own.params, model.estimates[free] - truth.params
    precision = np.linalg.inv(model.covariance[np.ix_(free, free)])
    radius = stats.chi2.isf((1 - NOISE_FAILURE) * 0.05, len(error))
    return found | {
        "coverage": np.mean((low <= truth.params[:-1]) & (truth.params[:-1] <= high)),
        "width": np.median((high - low) / np.diff(plain.conf_int())[:-1, 0]),
        "widest": np.max((high - low) / np.diff(plain.conf_int())[:-1, 0]),
        "band fails": float(error @ precision @ error > radius),
        "on the plain fit": float(plain_error @ precision @ plain_error > radius),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=TABLES.split())
    parser.add_argument("--runs", type=int, default=20)
    args = parser.parse_args()
    threadpool_limits(1)
    jobs = [(name, seed) for name in args.tables for seed in range(args.runs)]
    runs = pd.DataFrame(ProcessPoolExecutor().map(partial(measure, args.data), *zip(*jobs, strict=True)))
    rows = {
        name: {
            "Terms": f"{own.terms:.0f}",
            "Runs with intervals": f"{own.given:.0%}",
            "Coverage": f"{own.coverage:.1%}",
            "Width": f"{own.width:.1f}, {own.widest:.1f}",
            "AUC": f"{100 * own.auc:.1f} ({100 * own['plain auc']:.1f})",
            "Private guard: no response": f"{own.abstained:.1%}",
            "Band failed": f"{own['band fails']:.0%} ({own['on the plain fit']:.0%})",
        }
        for name, own in runs.groupby("table", sort=False).mean().iterrows()
    }
    show("Table", rows)


if __name__ == "__main__":
    main()
