"""Opacus's linear model on the embeddings that text.py saves, at ε = 1. It reports accuracy at each learning rate."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from peers.run_opacus import calibrate, fit

RATES = (2, 6, 16, 48)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("vectors", type=Path, nargs="+", help="NAME.npy files")
    args, noise = parser.parse_args(), calibrate(1)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for path in args.vectors:
        codes, classes = pd.factorize(pd.read_csv(args.data / f"{path.stem}.csv.gz").label)
        x, y, right = torch.from_numpy(np.load(path)).float(), torch.from_numpy(codes), np.zeros((3, len(RATES)))
        for seed, place in np.ndindex(right.shape):
            private, test = np.split(np.random.default_rng(seed).permutation(len(x)), [int(0.8 * len(x))])
            model = fit(x[private], y[private], len(classes), noise, f"linear:{RATES[place]}")
            right[seed, place] = (model(x[test]).argmax(dim=1) == y[test]).float().mean()
        print(path.stem, dict(zip(RATES, right.mean(axis=0).round(3).tolist(), strict=True)), flush=True)
