"""AUC and calibration on tables of people, at ε = 1 with no public rows, scored on the fifth that is held out."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from scores import score
from splits import load_split

import reticent

PEOPLE = "lending_club crash_deaths flchain german pima credit_default credit_scoring churn bank spambase chess_endgame"


def split(data: Path, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, dict]:
    if name == "diabetes130":  # readmission within 30 days, by patient
        private, *others = load_split(data, name, seed, public_labels=True)
        parts = (rows.rename(columns={"readmitted": "label"}) for rows in (private, pd.concat(others)))
        private, test = (rows.assign(label=np.where(rows.label == "<30", "yes", "no")) for rows in parts)
        return private, test, {"unit": "patient_nbr"}
    rows = pd.read_csv(data / f"{name}.csv.gz", dtype=str, keep_default_na=False)
    private, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [int(0.8 * len(rows))])
    return rows.iloc[private], rows.iloc[test], {}


def worst_tenth(risks: np.ndarray, happened: np.ndarray) -> float:
    """The widest gap between predicted and observed rates, among ten equal groups by risk."""
    return max(abs((risks - happened)[tenth].mean()) for tenth in np.array_split(np.argsort(risks), 10))


def measure(data: Path, name: str, seed: int, model: str | None) -> dict:
    private, test, options = split(data, name, seed)
    target = "label" if "label" in private else private.columns[-1]
    with tempfile.TemporaryDirectory() as scratch:
        options |= {"dataset": name, "ledger": Path(scratch, "ledger.db"), "model": model}
        student = reticent.train(private, target=target, epsilon=1, delta=1e-5, **options)
    labels = student.answer(test).by_target[target]
    found = {"auc": score(test[target], labels.scores, labels.classes)["auc"]}
    if len(labels.classes) == 2:
        risks, happened = labels.scores[:, 1], test[target].to_numpy() == labels.classes[1]
        # What chance alone leaves, on so few test rows, if the risks are exactly right.
        drawn = np.random.default_rng(seed).random((50, len(risks))) < risks
        found |= {"worst tenth": worst_tenth(risks, happened)}
        found |= {"by chance": np.mean([worst_tenth(risks, outcomes) for outcomes in drawn])}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=[*PEOPLE.split(), "diabetes130"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=int, default=1, help="for each seed, each with fresh noise")
    args = parser.parse_args()
    logging.getLogger("reticent").setLevel(logging.ERROR)
    rows = {}
    for name in args.tables:
        card, default = (
            100 * pd.DataFrame(measure(args.data, name, seed, model) for seed in args.seeds * args.runs).mean()
            for model in ("scorecard", None)
        )
        rows[name] = {"Scorecard": f"{card.auc:.1f}"}
        if "worst tenth" in default:
            rows[name]["Worst tenth"] = f"{default['worst tenth']:.1f} ({default['by chance']:.1f})"
    show("Table", rows)


if __name__ == "__main__":
    main()
