"""MST from dpmm, measured as synthetic_rows.py measures reticent. It is given the ranges and categories for free."""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd
from dpmm.pipelines import MSTPipeline

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("compare", help="as for synthetic_rows.py")
    args = parser.parse_args()
    rows = pd.read_csv(args.table, na_values="?")
    private, test = np.split(np.random.default_rng(0).permutation(len(rows)), [int(0.8 * len(rows))])
    numbers, typed = rows.select_dtypes("number").columns, rows.copy()
    typed[rows.columns.difference(numbers)] = rows.drop(columns=numbers).astype("category")
    domain = {
        name: {"lower": own.min(), "upper": own.max()} if name in numbers else {"categories": [*own.cat.categories]}
        for name, own in typed.items()
    }
    start, pipeline = time.process_time(), MSTPipeline(epsilon=1, delta=1e-5, n_jobs=1)
    pipeline.fit(typed.iloc[private], domain=domain)
    drawn, seconds = pipeline.generate(n_records=len(private)).astype(rows.dtypes), time.process_time() - start
    print(runpy.run_path(args.compare)["compare"](rows.iloc[private], drawn, rows.iloc[test]), f"{seconds:.0f} s")
