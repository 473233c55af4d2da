"""Regression and survival at ε = 1 with no public rows, scored on the fifth that is held out.

The Cox model needs lifelines: uv run --with lifelines benchmarks/numeric_targets.py DATA
"""

import argparse
import logging
import tempfile
from pathlib import Path

import pandas as pd
from page import show
from risk_tables import split

import reticent

NUMBERS = ("abalone", "wine", "power_plant", "wages", "diamonds", "protein")
FORMATS = {
    "Coverage of 90% intervals": "{:.1%}",
    "Mean prediction over mean value": "{:.2f}",
    "Mean risk less Kaplan-Meier's": "{:+.1%}",
}
SURVIVAL = ("flchain_survival", "rotterdam_survival")


def trained(rows: pd.DataFrame, **options):
    with tempfile.TemporaryDirectory() as scratch:
        return reticent.train(rows, epsilon=1, delta=1e-5, dataset="rows", ledger=Path(scratch, "ledger.db"), **options)


def regression(private: pd.DataFrame, test: pd.DataFrame, options: dict) -> dict:
    answers = trained(private, target="label", task="regression", **options).answer(test, interval=0.9)
    values, (lower, upper) = test.label.to_numpy(dtype=float), answers.extras.values()
    return {
        "reticent": 1 - ((answers.predictions - values) ** 2).mean() / values.var(),
        "Coverage of 90% intervals": ((lower <= values) & (values <= upper)).mean(),
        "Mean prediction over mean value": answers.predictions.mean() / values.mean(),
    }


def survival(private: pd.DataFrame, test: pd.DataFrame, options: dict) -> dict:
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.utils import concordance_index

    everyone = pd.concat([private, test])
    numbers = everyone.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    times, events, held = numbers.pop("time"), numbers.pop("event"), slice(len(private), None)
    words = pd.get_dummies(everyone.drop(columns=[*numbers, "time", "event"]), drop_first=True, dtype=float)
    inputs = pd.concat([numbers.fillna(numbers[: len(private)].median()), words], axis=1)
    cox = CoxPHFitter(penalizer=0.001).fit(
        inputs.assign(time=times, event=events)[: len(private)], "time", "event", fit_options={"step_size": 0.3}
    )
    model = trained(private, target="time", event="event", task="survival", **options)
    answers = model.answer(everyone, at=(median := times.median()))
    (risks,) = answers.extras.values()

    def gap(rows: slice) -> float:
        return risks[rows].mean() - 1 + KaplanMeierFitter().fit(times[rows], events[rows]).predict(median)

    return {
        "Concordance": concordance_index(times[held], -answers.predictions[held], events[held]),
        "Cox's": concordance_index(times[held], -cox.predict_log_partial_hazard(inputs[held]), events[held]),
        "Mean risk less Kaplan-Meier's": gap(held),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    parser.add_argument("--tables", nargs="+", default=[*NUMBERS, *SURVIVAL])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=int, default=1, help="for each seed, each with fresh noise")
    parser.add_argument("--model", help="as for train, such as scorecard")
    parser.add_argument("--method", default="auto", help="as for train")
    args = parser.parse_args()
    logging.getLogger("reticent").setLevel(logging.ERROR)
    rows = {}
    for name in args.tables:
        measure, options = survival if name in SURVIVAL else regression, {"model": args.model, "method": args.method}
        runs = pd.DataFrame(measure(*split(args.data, name, seed)[:2], options) for seed in args.seeds * args.runs)
        rows[name] = {figure: FORMATS.get(figure, "{:.3f}").format(value) for figure, value in runs.mean().items()}
    show("Table", rows)


if __name__ == "__main__":
    main()
