"""What a guard costs, in processor time on one thread: the sampler, a guarded batch, and certifying 1,024 columns.

uv run benchmarks/guard_speed.py [DATA]
"""

import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import opendp.prelude as dp
import pandas as pd
from threadpoolctl import threadpool_limits

import reticent
from reticent.privacy.noise import Entropy, rounded_normal
from reticent.progress import muted
from reticent.tables import read_table

BATCH = 50_000
MODELS = ("logistic", "additive", "kernel-logistic", "naive-bayes", "xgboost")


def best_seconds(action):
    return min(timeit.repeat(action, timer=time.process_time, number=1, repeat=3))


def rows(count, columns):
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=count)
    points = np.where(generator.random((count, columns)) < 0.25 + 0.5 * labels[:, None], 1.0, -1.0)
    return pd.DataFrame(points).add_prefix("m").assign(y=labels)


def time_a_batch(name, frame, model, ledger):
    """The bare model only scores the rows. The guard also checks cells, gates, counts in the ledger and labels."""
    guard = reticent.guard(frame, target=frame.columns[-1], model=model, dataset=name, ledger=ledger)
    table, scorer = read_table(frame.sample(BATCH, replace=True, random_state=0)), guard.defence.scorer
    bare = getattr(scorer, "members", [scorer])[0]
    seconds = best_seconds(partial(guard.answer, table))
    ratio, queries = seconds / best_seconds(partial(bare.scores, table)), reticent.certify(guard).max_queries
    print(f"{name}, {model}: {1000 * seconds:.0f} ms, {ratio:.1f} times the bare model; certified queries: {queries}")


threadpool_limits(1)
dp.enable_features("contrib")
theirs = dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T=int)), dp.l2_distance(T=int), scale=4096.0)
their_rate = 20_000 / best_seconds(lambda: theirs([0] * 20_000))
our_rate = 1_000_000 / best_seconds(lambda: rounded_normal(np.zeros(1_000_000), 4096.0, Entropy()))
print(f"Samples a second: {our_rate:,.0f}, and OpenDP's {their_rate:,.0f}: {our_rate / their_rate:.0f} times as many")

with tempfile.TemporaryDirectory() as scratch, muted():
    ledger, frames = Path(scratch, "ledger.db"), {"made up": rows(5000, 20)}
    for folder in sys.argv[1:]:
        frames |= {name: pd.read_csv(Path(folder, f"{name}.csv.gz")) for name in ("adult", "magic", "pendigits")}
    for name, frame in frames.items():
        for model in MODELS if name == "adult" else MODELS[:1]:
            time_a_batch(name, frame.sample(5000, random_state=0), model, ledger)

    options = {"model": "naive-bayes", "gate": "margin", "dataset": "wide", "ledger": ledger}
    reticent.guard(rows(30_000, 1024), target="y", out=Path(scratch, "wide"), **options)
    started = time.process_time()
    found = reticent.certify(Path(scratch, "wide"), ledger=ledger)
    print(f"certify at 1,024 columns: {time.process_time() - started:.1f} s, for {found.max_queries} queries")
