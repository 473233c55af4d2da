"""A guard around a model that is already fitted gives that model's own decisions, or none."""

from pathlib import Path

import lightgbm
import numpy as np
import pytest
import skl2onnx
import skops.io
import xgboost
from sample_tables import blobs, loans, rare_loans
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC
from starlette.testclient import TestClient

import reticent
from reticent import InputError
from reticent.service.server import create_app

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
ROWS, HELD_OUT, NEW = (
    rare_loans(count, seed).replace({"no": "bad", "yes": "good"}) for seed, count in enumerate([4000, 1500, 500])
)
POINTS = blobs(900, 0, classes=3, spread=1.5)


def guard(fitted, rows=HELD_OUT, **options):
    return reticent.guard(rows, fitted=fitted, **{"target": rows.columns[-1], "dataset": "held out", **options})


def assert_agrees(guarded, rows, labels):
    answers = guarded.answer(rows).to_frame()
    is_answered = (answers.status == "answered").to_numpy()
    assert is_answered.mean() > 0.8
    assert (answers.prediction.to_numpy() == np.asarray(labels).astype(str))[is_answered].mean() > 0.99


@pytest.fixture
def card():
    options = {"target": "repaid", "model": "scorecard", "positive": "bad", "threshold": 0.15}
    return reticent.train(ROWS, epsilon=8, dataset="d", out="card", **options)


@pytest.mark.parametrize("fitted", ["card", "export/model.onnx", "export/pipeline.joblib"])
def test_our_own_model_keeps_its_class_and_threshold(card, fitted):
    reticent.export("card", "export")
    guard(fitted, trust=True, out="guarded")
    guarded = reticent.load("guarded", trust=True)
    assert (guarded.summary()["threshold"], guarded.summary()["positive"]) == (0.15, "bad")
    assert_agrees(guarded, NEW, card.answer(NEW).predictions)
    turned = guard(fitted, trust=True, positive="good")
    assert turned.summary()["threshold"] == 0.85
    assert_agrees(turned, NEW, card.answer(NEW).predictions)


def test_a_published_model_keeps_its_reasons(card, cli):
    HELD_OUT.to_csv("held.csv", index=False)
    assert cli("guard held.csv --fitted card --out guarded").status == 0
    own, given = (model.answer(NEW, reasons=2).to_frame() for model in (card, reticent.load("guarded")))
    is_answered = given.status == "answered"
    assert given[is_answered].equals(own[is_answered]) and set(given.reason_1[~is_answered].fillna("")) == {""}
    key = cli("keys create --name clerk --json").json["key"]
    with TestClient(create_app(["guarded"]), headers={"Authorization": f"Bearer {key}"}) as service:
        served = service.post("/predict/guarded", json={"rows": NEW[is_answered][:3].to_dict("records"), "reasons": 1})
    assert [answer["reason_1"] for answer in served.json()["answers"]] == own.reason_1[is_answered][:3].tolist()
    with pytest.raises(InputError, match="Reasons would give away"):
        guard("card", hide_scores=True).answer(NEW, reasons=1)
    assert "--fitted" in cli("guard held.csv --target repaid --model scorecard --out other").err


@pytest.mark.parametrize("classes", [None, ["k1", "k0"]])
@pytest.mark.parametrize("learner", [SVC(), LogisticRegression()], ids=repr)
def test_an_onnx_model_is_read_by_its_own_labels(learner, classes):
    rows = POINTS[POINTS.kind != "k2"]
    points = rows.drop(columns="kind").to_numpy(np.float32)
    Path("m.onnx").write_bytes(skl2onnx.to_onnx(learner.fit(points, rows.kind), points[:1]).SerializeToString())
    assert_agrees(guard("m.onnx", rows, classes=classes), rows, learner.predict(points))


def test_classes_that_a_library_numbers_from_zero_stand_for_the_sorted_labels():
    codes, points = POINTS.kind.str[1].astype(int), POINTS.drop(columns="kind")
    model = xgboost.XGBClassifier(n_estimators=10).fit(points, codes)
    assert_agrees(guard(model, POINTS.assign(kind=codes + 1)), POINTS, model.predict(points) + 1)


def test_another_makers_threshold_is_kept_and_can_be_changed():
    rows, columns = HELD_OUT.assign(repaid=(HELD_OUT.repaid == "bad").astype(int)), ["debt"]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(rows[columns], rows.repaid)
    guarded = guard(model, rows)
    assert guarded.summary()["threshold"] == 0.2
    assert_agrees(guarded, NEW, model.predict(NEW[columns]))
    assert_agrees(guard(model, rows, threshold=0.1), NEW, (model.predict_proba(NEW[columns])[:, 1] > 0.1).astype(int))


def test_a_model_that_does_worse_than_guessing_is_refused_for_free():
    with pytest.raises(InputError, match="worse than guessing"):
        guard(lambda points: points[:, 0], HELD_OUT[["debt", "repaid"]], score_kind="margins")
    assert reticent.Ledger().accounts() == []


def test_names_with_spaces_and_skops_files_that_need_trust():
    rows = POINTS.rename(columns={"m0": "blood pressure"})
    points = rows.drop(columns="kind")
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(points, rows.kind)
    assert_agrees(guard(model, rows), rows, model.predict(points))
    skops.io.dump(model := CalibratedClassifierCV(LogisticRegression()).fit(points, rows.kind), "m.skops")
    with pytest.raises(InputError, match="--trust"):
        guard("m.skops", rows)
    assert_agrees(guard("m.skops", rows, trust=True), rows, model.predict(points))


def test_a_guard_that_fits_takes_the_class_that_matters_and_the_columns():
    with pytest.raises(InputError, match="--positive"):
        reticent.guard(ROWS, target="repaid", threshold=0.15, dataset="g")
    guarded = reticent.guard(ROWS, target="repaid", threshold=0.15, positive="bad", exclude="home", dataset="g")
    assert guarded.columns == ["income", "debt"] and 0.15 < (guarded.answer(NEW).predictions == "bad").mean() < 0.6
    assert reticent.guard(loans(2000, 0), target="repaid", features="debt", dataset="g").columns == ["debt"]
