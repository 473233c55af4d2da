"""Accuracy on free text at ε = 1 and δ = 1e-5, with declared classes and no public rows, over three splits."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from panel import split, table
from scores import score

import reticent
from reticent.features.text_model import TextModel
from reticent.tables import spell

SETS = ["sst2", "banking77", "medical_abstracts", "adverse_events"]


def measure(data: Path, name: str, seed: int, **options) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    private, test = (rows.assign(label=rows.label.map(spell)) for rows in split(data, name, seed))
    with tempfile.TemporaryDirectory() as scratch:
        options |= {
            "dataset": name,
            "ledger": Path(scratch, "ledger.db"),
            "unit": "",
            "classes": sorted({*private.label, *test.label}),
        }
        start = time.monotonic()
        model = reticent.train(private, target="label", **{"epsilon": 1, "delta": 1e-5} | options)
    seconds, labels = time.monotonic() - start, model.answer(test, abstain=False).by_target["label"]
    return score(test.label, labels.scores, labels.classes) | {"seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files, with the columns text and label")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--text-model")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--features")
    parser.add_argument("--exclude")
    parser.add_argument("--vectors", type=Path, help="a folder to save each set's embeddings in, after timing them")
    options = vars(args := parser.parse_args()).copy()
    del options["data"], options["sets"], options["vectors"]
    for name in args.sets:
        if args.vectors:
            embed, start = TextModel.named(args.text_model), time.monotonic()
            np.save(args.vectors / name, embed(table(args.data, name).text.fillna("").tolist()))
            print(name, f"embedding the private rows takes {0.8 * (time.monotonic() - start):.1f} s")
        print(
            name, pd.DataFrame(measure(args.data, name, seed, **options) for seed in range(3)).mean().round(3).to_dict()
        )


if __name__ == "__main__":
    main()
