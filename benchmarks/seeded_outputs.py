"""A digest of what each route gives with seeded noise, through the public API alone.

A change that is meant to leave results alone must leave these lines alone:

    uv run benchmarks/seeded_outputs.py > before.txt
"""

import hashlib
import logging
import os
import re
import tempfile

import numpy as np
import pandas as pd

import reticent


def table(count, seed):
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": generator.integers(20, 90, count), "dose": generator.lognormal(size=count).round(2)})
    rows = rows.assign(ward=generator.choice(["a", "b", "c"], count), person=generator.integers(count // 2, size=count))
    risk = (rows.age - 55) / 15 * np.where(rows.ward == "a", -1, 1) + np.log(rows.dose + 0.1)
    return rows.assign(
        y=(risk + generator.logistic(size=count) > 0).astype(int),
        days=generator.exponential(100 * np.exp(-risk / 2)).round(1),
        w=generator.integers(1, 4, count),
        note=np.where(risk > 0, "feels very unwell today", "feels quite well today"),
    )


ROWS, NEW, PUBLIC = table(4000, 0), table(30, 1), table(300, 2)
COMMON = {"target": "y", "features": "age,dose,ward", "epsilon": 4, "dataset": "d", "insecure_seed": 0}
NUMBER, TIME = {"target": "days", "task": "regression"}, {"target": "days", "event": "y", "task": "survival"}
TRAINED = {
    "descent": {},
    "people": {"unit": "person", "dataset": "people", "estimate": True},
    "public rows": {"public": PUBLIC},
    "three classes": {"target": "ward", "features": "age,dose,y"},
    "text": {"features": "age,note", "schema": {"columns": {"note": "text"}}},
    "weights": {"weight": "w"},
    "scorecard": {"increasing": "dose", "threshold": 0.3},
    "tree": {"model": "tree"},
    "votes": {"method": "votes"},
    **{labels: {"method": "votes", "labels": labels, "public": PUBLIC} for labels in ("scores", "shares", "hard")},
    "stable rule": {"rule": "stable", "public": PUBLIC},
    "regression": NUMBER,
    "regression by votes": NUMBER | {"method": "votes"},
    "survival": TIME,
}


def show(name, *outputs):
    text = re.sub(r"[0-9a-f]{32}", "", "".join(map(str, outputs)))  # ledger entries have random ids
    print(name, hashlib.sha256(text.encode()).hexdigest()[:16], flush=True)


def answers(model, **asked):
    return model.answer(NEW, **asked).to_frame(scores=model.gives_scores and bool(model.targets[0].classes)).to_csv()


def train(**options):
    return reticent.train(ROWS, **{"unit": "", "jobs": 1} | COMMON | options)


if __name__ == "__main__":
    logging.getLogger("reticent").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["RETICENT_LEDGER"] = "ledger.db"
        for name, options in TRAINED.items():
            model = train(out=name, **options)
            show(name, answers(reticent.load(name), reasons=2), model.receipt.slices, model.receipt.estimates)
        for name in ("descent", "weights", "regression", "survival"):
            found = reticent.evaluate(name, data=ROWS, by="ward", unit="", epsilon=2, dataset="d", insecure_seed=0)
            show(f"evaluate {name}", found.models[0].figures, found.models[0].groups)
        show("continued", answers(train(start_from="descent")))
        show("pooled", answers(reticent.pool([train(dataset=site, insecure_seed=len(site)) for site in ("n", "so")])))
        show("points", reticent.explain("scorecard").to_frame().to_csv())
        for rule in ("stable", "gaussian"):
            teachers = reticent.teach(
                ROWS, rule=rule, queries=50 if rule == "gaussian" else None, unit="", jobs=1, **COMMON
            )
            show(f"teach {rule}", teachers.receipt.slices, teachers.receipt.rules)
        for model in ("logistic", "additive", "naive-bayes", "tree"):
            guard = reticent.guard(ROWS, target="y", features="age,dose,ward", unit="", model=model, dataset=model)
            show(f"guard {model}", answers(guard), reticent.certify(guard))
