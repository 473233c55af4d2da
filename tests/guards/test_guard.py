"""Guards as a user meets them: calibration, any model, enforcement and bad input."""

import csv
import io
import json
import shutil
import stat
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from odd_learners import NearestMean, by_name
from sample_tables import blobs, loans
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import reticent
from reticent.guards.gate import MARGINS, MarginGate
from reticent.privacy.noise import SeededEntropy

GUARD = "guard loans.csv --target repaid --out guarded"
pytestmark = pytest.mark.usefixtures("files")


def statuses(outcome):
    return Counter(row["status"] for row in csv.DictReader(io.StringIO(outcome.out)))


def judged(guard, rows, target):
    """The no-response rate, and the accuracy on the rest."""
    answers = guard.answer(rows)
    answered = answers.statuses == "answered"
    return 1 - answered.mean(), (answers.predictions == rows[target].astype(str))[answered].mean()


@pytest.mark.parametrize("model", ["logistic", "kernel-logistic", "naive-bayes", "xgboost", "svm", by_name()], ids=str)
def test_any_learner_is_calibrated_to_its_no_response_rate(model):
    made = reticent.guard(
        loans(5000, 0), target="repaid", model=model, dataset="d", max_queries=10**6, out="guarded", gate="margin"
    )
    no_response, accuracy = judged(reticent.load("guarded"), loans(4000, 1), "repaid")
    assert no_response == pytest.approx(0.1, abs=0.04)
    assert no_response == pytest.approx(made.defence.noisy_rates.no_response, abs=0.04)
    assert accuracy > (0.75 if model == "naive-bayes" else 0.8)


@pytest.mark.parametrize("model", ["logistic", "kernel-logistic", "naive-bayes", "mlp"])
def test_many_classes(model):
    guard = reticent.guard(
        blobs(6000, 0, spread=1.5),
        target="kind",
        model=model,
        dataset="d",
        no_response=0.2,
        max_queries=10**6,
        gate="margin",
    )
    no_response, accuracy = judged(guard, blobs(3000, 1, spread=1.5), "kind")
    assert no_response == pytest.approx(0.2, abs=0.05)
    assert accuracy > 0.85


def test_the_noise_is_normal_with_the_stated_tau_and_fresh_for_a_repeat():
    # The false-alarm rate is 1e-4.
    gate = MarginGate(MARGINS, alpha=1, tau=0.3)
    noisy = gate.noisy(np.full((50_000, 1), 0.123), SeededEntropy(0))
    assert stats.kstest(noisy[:, 0], stats.norm(0.123, 0.3).cdf).pvalue > 1e-4
    guard, row = reticent.guard(loans(2000, 0), target="repaid", dataset="d", tau=0.5, max_queries=10**6), loans(1, 1)
    scores = guard.answer(pd.concat([row] * 5000)).by_target["repaid"].scores[:, 1]
    assert scores.std() == pytest.approx(0.5, rel=0.07)  # seven standard errors


def test_the_papers_tau_is_an_option():
    gate = reticent.guard(loans(2000, 0), target="repaid", dataset="d", tau="paper", alpha=2).defence.gate
    assert (gate.alpha, gate.tau) == (2, pytest.approx(0.184 * 2, abs=1e-3))


MEANS = np.random.default_rng(99).normal(0, 2, (4, 5))


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda X: X @ MEANS.T - (MEANS**2).sum(1) / 2, "margins"),
        (lambda X: softmax((X @ MEANS.T - (MEANS**2).sum(1) / 2) / 4, axis=1), "probabilities"),
    ],
)
def test_any_function_that_returns_scores(function, kind):
    guard = reticent.guard(blobs(1000, 0, spread=1.5), target="kind", fitted=function, dataset="d")
    assert guard.defence.gate.kind == kind
    assert judged(guard, blobs(1000, 1, spread=1.5), "kind")[1] > 0.85


def test_a_fitted_pipeline_needs_trust_and_keeps_its_own_labels(cli):
    frame = loans(2000, 3)
    joblib.dump(by_name().fit(frame[["home", "debt", "income"]], frame["repaid"]), "own.joblib")
    assert "--trust" in cli(GUARD, "--fitted", "own.joblib").err
    assert "uncertified" in cli(GUARD, "--fitted", "own.joblib", "--trust").out
    assert judged(reticent.load("guarded"), loans(1000, 1), "repaid")[1] > 0.9


def test_an_onnx_network(cli):
    student = reticent.train(loans(2000, 3), target="repaid", epsilon=8, dataset="other", insecure_seed=0)
    reticent.export(student, "network.onnx")
    assert cli(GUARD, "--fitted", "network.onnx").status == 0
    assert judged(reticent.load("guarded"), loans(1000, 1), "repaid")[1] > 0.9


def test_labels_only_by_default_and_the_folder_is_secret_and_not_private(cli):
    printed = cli(GUARD, "--max-queries", 1000).out
    assert all(words in printed for words in ("SECRET", "NOT private", "no response", "unlimited queries"))
    assert cli("predict guarded test.csv").out.startswith("prediction,status\n")
    assert cli("predict guarded test.csv --scores").out.startswith("prediction,status,score_no,score_yes\n")
    manifest = json.loads(Path("guarded/manifest.json").read_text())
    assert (manifest["secret"], manifest["private"], manifest["epsilon"]) == (True, False, None)
    assert not stat.S_IMODE(Path("guarded").stat().st_mode) & 0o077
    assert cli("export guarded").status == 2
    assert cli("budget guarded --json").json["epsilon_spent"] == "unbounded"


def test_the_operator_may_hide_a_guards_scores(cli):
    assert "labels only" in cli(GUARD, "--hide-scores").out
    assert reticent.load("guarded").answer("test.csv").by_target["repaid"].scores is None
    assert "--hide-scores" in cli("predict guarded test.csv --scores").err


def test_the_limit_covers_all_callers_copies_and_refits(cli):
    cli(GUARD, "--max-queries", 500)
    shutil.copytree("guarded", "copy")
    assert cli("predict guarded test.csv --caller a").status == 0
    outcome = cli("predict copy test.csv --caller b")
    assert (outcome.status, statuses(outcome)["exhausted"]) == (3, 300)
    cli(GUARD + "-again --max-queries 500 --model tree")
    assert statuses(cli("predict guarded-again test.csv")) == {"exhausted": 400}
    spent = cli("budget guarded-again --json").json
    assert (spent["used"], spent["allowed"], spent["counting"]) == (500, 500, "queries")
    assert "Reconnect it" in cli("predict guarded test.csv --ledger fresh.db").err


def test_a_guard_is_refused_under_a_cap(cli):
    cli("budget --dataset loans --cap 5")
    assert (cli(GUARD).status, Path("guarded").exists()) == (3, False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": NearestMean()}, "gives no scores"),
        ({"fitted": NearestMean()}, "gives no scores"),
        ({"fitted": lambda X: np.full(len(X), np.nan)}, "NaN"),
        ({"fitted": lambda X: np.zeros((len(X), 5))}, "5 scores a row"),
        ({"fitted": lambda X: np.zeros(3)}, "have shape"),
        ({"model": LinearSVC(), "score_kind": "probabilities"}, "gives no probabilities"),
        ({"model": LogisticRegression(), "alpha": 0.3}, "must be above 0.5"),
        ({"model": "logistic", "fitted": len}, "not both"),
        ({"target": "debt"}, "continuous"),
        ({"no_response": 1}, "between 0 and 1"),
        ({"tau": 0}, "tau must be"),
        ({"tau": 1e-15}, "too small"),
        ({"max_queries": 0}, "max-queries must be"),
        ({"covariance_bound": 1}, "naive-bayes"),
    ],
)
def test_bad_input_is_named_and_leaves_no_record(options, cause, ledger):
    with pytest.raises(reticent.InputError, match=cause):
        reticent.guard(loans(500, 0), **{"target": "repaid", "dataset": "d", **options})
    assert not ledger.accounts()
