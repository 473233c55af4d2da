"""Accuracy on free text at ε = 1 and δ = 1e-5, with declared classes and no public rows, over three splits."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from panel import split, table
from scores import score

import reticent
from reticent.features.text_model import TextModel, remembering
from reticent.tables import spell

SETS = ["sst2", "banking77", "medical_abstracts", "adverse_events"]


def measure(data: Path, name: str, seed: int, **options) -> dict:
    logging.getLogger("reticent").setLevel(logging.ERROR)
    private, test = (rows.assign(label=rows.label.map(spell)) for rows in split(data, name, seed))
    if options.get("method") == "votes":  # teachers vote on public rows, so a tenth of the private ones become so
        options["public"], private = private[: len(private) // 10].drop(columns="label"), private[len(private) // 10 :]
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
    parser.add_argument("--features")
    parser.add_argument("--exclude")
    parser.add_argument("--vectors", type=Path, help="a folder to save each set's embeddings in, for Opacus")
    options = vars(args := parser.parse_args()).copy()
    del options["data"], options["sets"], options["vectors"]
    label = "reticent, " + ("with a text model" if args.text_model else "hashing")
    rows = {label: {}, "Seconds of a run": {}, "Seconds to embed its rows": {}}
    for name in args.sets:
        seconds = measure(args.data, name, 0, **options)["seconds"]
        with remembering():  # each text is embedded once for all the runs below
            if args.text_model:
                embed, start = TextModel.named(args.text_model), time.monotonic()
                embed(split(args.data, name, 0)[0].text.fillna("").tolist())
                rows["Seconds to embed its rows"][name] = f"{time.monotonic() - start:.0f}"
                rows["Seconds of a run"][name] = f"{seconds:.0f}"
            for method, line in {"auto": label, "votes": f"{label}, by teachers' votes"}.items():
                runs = pd.DataFrame(measure(args.data, name, seed, **options, method=method) for seed in range(3))
                rows.setdefault(line, {})[name] = f"{100 * runs.accuracy.mean():.1f}"
            if args.vectors:
                np.save(args.vectors / name, embed(table(args.data, name).text.fillna("").tolist()))
    show("", rows)


if __name__ == "__main__":
    main()
