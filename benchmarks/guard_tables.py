"""What the default guard certifies and answers on real tables, beside a plain logistic regression.

uv run benchmarks/guard_tables.py DATA [--model additive] [--tables adult bank] [--halving]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from page import show
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import reticent
from reticent.progress import muted

PEOPLE = "adult bank credit_default flchain credit_scoring churn crash_deaths lending_club german pima"


def plain_logistic():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    return make_pipeline(columns, LogisticRegression(max_iter=2000))


def guard(rows, **options):
    with muted():
        ledger = Path(tempfile.mkdtemp(dir=scratch), "ledger.db")
        return reticent.guard(rows, target=rows.columns[-1], dataset="d", ledger=ledger, model=given.model, **options)


def trial(rows, seed):
    shuffled, label = rows.sample(frac=1, random_state=seed), rows.columns[-1]
    train, test = shuffled[len(rows) // 5 :], shuffled[: len(rows) // 5]
    started = time.process_time()
    model = guard(train, threshold=0.5)
    seconds, found = time.process_time() - started, reticent.certify(model)
    with muted():
        answers = model.answer(test).by_target[label]
    is_second, answered = test[label].astype(str) == answers.classes[1], answers.codes >= 0
    plain = plain_logistic().fit(train.drop(columns=label), train[label].astype(str) == answers.classes[1])
    figures = {
        "unlimited": found.max_queries == np.inf,
        "No response": 100 * (1 - answered.mean()),
        "Right, of those answered": 100 * (answers.codes == is_second)[answered].mean(),
        "Given the rarer answer": 100 * np.bincount(answers.codes[answered], minlength=2).min() / len(test),
        "AUC": 100 * roc_auc_score(is_second, answers.scores[:, 1]),
        "Plain logistic AUC": 100 * roc_auc_score(is_second, plain.decision_function(test.drop(columns=label))),
        "seconds": seconds,
    }
    if given.halving:  # a guard on an eighth of the rows says how many would halve its rate, and gets them
        small = guard(train[: len(train) // 8], threshold=0.5)
        needed = reticent.certify(small).rows_to_halve or np.inf
        models = (small, guard(train[:needed], threshold=0.5)) if needed <= len(train) else ()
        rates = [(model.answer(test).statuses == "abstained").mean() for model in models]
        figures["rate after halving"] = rates[1] / rates[0] if rates else np.nan
    return figures


parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--model", default="logistic")
parser.add_argument("--tables", nargs="+", default=PEOPLE.split())
parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
parser.add_argument("--halving", action="store_true")
given, printed = parser.parse_args(), {}
with tempfile.TemporaryDirectory() as scratch:
    for name in given.tables:
        table = pd.read_csv(given.data / f"{name}.csv.gz")
        trials = pd.DataFrame([trial(table, seed) for seed in given.seeds])
        cells = {figure: f"{value:.1f}" for figure, value in trials.mean().items()}
        cells["No response"] += f" ({trials['No response'].max():.1f})"
        printed[name] = cells
show("Table", printed)
