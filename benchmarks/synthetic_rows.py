"""Synthetic rows against real ones, at ε = 1 in all, on the 80% split.

The error is the total variation distance, averaged over all pairs of columns, with numbers cut at their deciles.
The AUC is that of boosted trees fitted on the synthetic rows.
`compare` is a script whose function `compare` measures both.
"""

import argparse
import io
import logging
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
from panel import split
from threadpoolctl import threadpool_limits

import reticent

# The profile's ε and the model's. The ledger admits both under a cap of (1, 1e-5).
EPSILONS = 0.85, 0.65


def as_saved(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)))


def measure(data: Path, compare: Path, name: str, seed: int, epsilons: tuple[float, float] = EPSILONS) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    (private, test), start = split(data, name, seed), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        (ledger := reticent.Ledger(Path(scratch, "ledger.db"))).set_cap(name, 1, 1e-5)
        options = {"dataset": name, "ledger": ledger, "unit": "", "delta": 1e-6}
        profile = reticent.describe(private, epsilon=epsilons[0], **options)
        model = reticent.train(private, target=private.columns[-1], epsilon=epsilons[1], profile=profile, **options)
    rows = reticent.synthesize(profile, model=model, rows=len(private))
    found = {"table": name, "seconds": time.process_time() - start}
    return found | runpy.run_path(str(compare))["compare"](as_saved(private), as_saved(rows), as_saved(test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("compare", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "bank", "credit_default", "flchain", "credit_scoring"])
    parser.add_argument("--epsilons", type=float, nargs=2, default=EPSILONS)
    args = parser.parse_args()
    threadpool_limits(1)
    jobs, one = (
        [(name, seed) for name in args.tables for seed in range(3)],
        partial(measure, args.data, args.compare, epsilons=args.epsilons),
    )
    runs = pd.DataFrame(ProcessPoolExecutor().map(one, *zip(*jobs, strict=True)))
    print(runs.groupby("table", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
