"""Regression. Noise is seeded; with other seeds, each limit on a figure is passed by chance in under 1 run in 100."""

import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sample_tables import costs
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score
from starlette.testclient import TestClient

import reticent
from reticent import InputError
from reticent.service.server import create_app
from reticent.tables import read_table

ROWS, (TEST, MEANS) = costs(8000, 0)[0], costs(5000, 1)
OPTIONS = {"target": "cost", "task": "regression", "epsilon": 2, "dataset": "d", "insecure_seed": 0}


def trained(rows=ROWS, **changes):
    return reticent.train(rows, **OPTIONS | changes)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(ledger=tmp_path_factory.mktemp("numbers") / "ledger.db")


def test_a_skewed_target_gets_its_mean_and_intervals_that_widen_with_it(model):
    answers = model.answer(TEST, interval=0.9)
    lower, upper = answers.extras["lower"], answers.extras["upper"]
    assert r2_score(MEANS, answers.predictions) > 0.85
    means = [one.answer(TEST).predictions.mean() for one in (model, trained(insecure_seed=1), trained(insecure_seed=2))]
    assert np.mean(means) == pytest.approx(MEANS.mean(), rel=0.06)  # the median is 27% lower
    covered, is_high = (lower <= TEST.cost) & (TEST.cost <= upper), np.median(MEANS) < MEANS
    assert 0.87 < covered.mean() < 0.94 and min(covered[is_high].mean(), covered[~is_high].mean()) > 0.8
    assert lower.min() >= 0


@pytest.mark.parametrize(
    "make",
    [
        lambda means, g: (g.poisson(means / 200), means / 200),
        lambda means, g: (1e9 + np.log(means) + 0.3 * g.standard_t(2.5, len(means)), 1e9 + np.log(means)),
        lambda means, g: (-1e-6 * means * g.gamma(4, 0.25, len(means)), -1e-6 * means),
    ],
    ids=["counts", "far from zero with heavy tails", "tiny and negative"],
)
def test_other_shapes_need_no_settings(make):
    rows, means = costs(6000, 2)
    values, truth = make(means, np.random.default_rng(0))
    predictions = trained(rows.assign(cost=values)).answer(rows).predictions
    assert r2_score(truth, predictions) > 0.8
    assert abs(predictions.mean() - truth.mean()) < 0.15 * truth.std()


def test_rare_claims_among_zeros_keep_their_mean():
    rows, _ = costs(30_000, 3)
    claims = rows.cost * (np.random.default_rng(0).random(len(rows)) < 0.03)
    predictions = trained(rows.assign(cost=claims)).answer(rows).predictions
    assert predictions.mean() == pytest.approx(claims.mean(), rel=0.25)


def test_bad_targets_are_left_out_and_a_declared_range_holds(caplog):
    cells = ROWS.cost.astype(object).mask(
        ROWS.index % 10 == 0, np.resize(["", "inf", "-inf", "n/a", "lots", "?", "1e999"], len(ROWS))
    )
    bounded = trained(ROWS.assign(cost=cells), schema={"columns": {"cost": {"range": [50, 300]}}}, insecure_seed=1)
    answers = bounded.answer(TEST, interval=0.99999).to_frame()
    assert 50 <= answers.prediction.min() < answers.prediction.max() <= 300
    assert (answers.lower == 50).all() and (answers.upper == 300).all()
    assert "is missing, infinite or no number" in caplog.text and "hold every possible value" in caplog.text


def test_a_target_with_decimal_commas_is_read_as_numbers(model):
    TEST.round(2).to_csv("test.csv", index=False, sep=";", decimal=",")
    assert reticent.score(model, "test.csv").r2 == pytest.approx(
        r2_score(TEST.cost, model.answer(TEST).predictions), abs=1e-3
    )


def test_predictions_are_written_in_full_and_to_a_workbook(model, cli):
    reticent.save(model, "model")
    TEST[:5].to_csv("new.csv", index=False)
    for name in ("out.csv", "out.xlsx"):
        assert cli("predict model new.csv --interval 0.99999 --out", name).status == 0
        table = read_table(name)
        assert table.numbers("prediction") == pytest.approx(model.answer(TEST[:5]).predictions, rel=1e-12)
        assert set(table.text("upper").to_pylist()) == {"inf"}


def test_weights_and_units_are_respected():
    rows = pd.concat([ROWS.assign(w=1.0), ROWS.assign(w=0.0, cost=5000.0)], ignore_index=True)
    weighted = trained(rows.assign(person=rows.index % 8000), weight="w", unit="person", epsilon=8, insecure_seed=1)
    assert weighted.answer(TEST).predictions.mean() == pytest.approx(MEANS.mean(), rel=0.15)


def test_a_scorecard_adds_up_and_keeps_its_constraint():
    card = trained(ROWS.assign(noise=np.random.default_rng(0).random(len(ROWS))), decreasing="noise")
    grid = pd.DataFrame({"dose": 0.3, "ward": "b", "noise": np.linspace(0, 1, 30)})
    predictions, (points,) = card.answer(grid).predictions, reticent.explain(card).cards
    assert (np.diff(predictions) <= 0).all()
    total = points.base
    for column in points.columns:
        curve, named = (
            np.array([(v.value, v.points) for v in column.curve]).T,
            {v.label: v.points for v in column.named},
        )
        total += np.interp(grid[column.name], *curve) if column.curve else named["b"]
    assert total * points.worth == pytest.approx(predictions, rel=1e-4)
    assert (
        card.answer(grid.assign(dose=-2)[:1], reasons=1).reasons["reason_1"][0] == "dose = -2 (lowers the prediction)"
    )


@pytest.mark.usefixtures("few_made_up_rows")
def test_the_users_regressor_is_a_student_that_saves_and_exports(model, monkeypatch):
    monkeypatch.setattr("reticent.training.numeric._UNITS_FOR_A_STUDENT", 1000)
    student = trained(ROWS[:3000], model="tree", epsilon=8, out="tree")
    assert r2_score(MEANS, student.answer(TEST).predictions) > 0.8
    assert np.array_equal(reticent.load("tree").answer(TEST).predictions, student.answer(TEST).predictions)
    for name, own in (("built-in", model), ("learner", student)):
        reticent.export(own, name)
        feed, expected = (
            {"dose": TEST[["dose"]].to_numpy(), "ward": TEST[["ward"]].to_numpy()},
            own.answer(TEST).predictions,
        )
        (found,) = onnxruntime.InferenceSession(f"{name}/model.onnx").run(None, feed)
        assert found == pytest.approx(expected, rel=1e-3)
        assert pickle.loads(Path(name, "pipeline.joblib").read_bytes()).predict(TEST) == pytest.approx(
            expected, rel=1e-3
        )


def test_the_users_regressor_teaches_by_votes_and_as_kept_teachers():
    options = {"teacher": PoissonRegressor(max_iter=8), "teachers": 25, "epsilon": 100, "jobs": 1}
    assert r2_score(MEANS, trained(ROWS[:2500], **options).answer(TEST).predictions) > 0.75
    reticent.teach(
        ROWS[:2500], queries=100, out="teachers", **OPTIONS | options | {"epsilon": 2000, "teacher": "linear"}
    )
    with pytest.raises(reticent.Exhausted) as stop:
        reticent.load("teachers").answer(TEST[:101])
    answers = stop.value.answers.predictions
    assert r2_score(MEANS[:100], answers[:100]) > 0.5 and np.isnan(answers[100])


def test_the_service_gives_numbers_and_intervals():
    model = trained(ROWS[:3000], insecure_seed=None, epsilon=1, out="model")
    row, expected = {"dose": 1.0, "ward": "a"}, model.answer({"dose": [1.0], "ward": ["a"]}, interval=0.8).to_frame()
    inputs = [
        {"name": "dose", "datatype": "FP64", "shape": [1], "data": [1.0]},
        {"name": "ward", "datatype": "BYTES", "shape": [1], "data": ["a"]},
    ]
    with TestClient(create_app(["model"])) as service:
        plain = service.post("/predict/model", json={"rows": [row], "interval": 0.8}).json()
        tensors = service.post(
            "/v2/models/model/infer", json={"inputs": inputs, "parameters": {"interval": 0.8}}
        ).json()
        wrong = [service.post("/predict/model", json={"rows": [row], **more}) for more in ({"at": 3}, {"interval": 90})]
    assert plain["answers"] == expected.to_dict("records")
    assert {t["name"]: t["data"] for t in tensors["outputs"]} == expected.to_dict("list")
    assert [t["datatype"] for t in tensors["outputs"]] == ["FP64", "BYTES", "FP64", "FP64"]
    assert [reply.status_code for reply in wrong] == [400, 400]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"task": "regresion"}, "regression"),
        ({"classes": "a,b"}, "has no classes"),
        ({"threshold": 0.3}, "--threshold is for classes"),
        ({"model": "logistic"}, "Try `linear`"),
        ({"event": "ward"}, "--task survival"),
        ({"schema": {"columns": {"cost": "category"}}}, "needs numbers"),
        ({"target": "ward", "public": TEST[:200]}, "no numbers"),
        ({"task": "classification", "public": TEST[:200]}, "--task regression"),
        ({"task": "classification", "schema": {"columns": {"cost": {"range": [0, 5000]}}}}, "--task regression"),
    ],
)
def test_a_mistake_that_shows_without_private_rows_costs_nothing(changes, words, ledger):
    with pytest.raises(InputError, match=words):
        trained(**changes)
    assert not ledger.accounts()


def test_without_a_task_a_numeric_target_names_the_option(caplog):
    with pytest.raises(InputError, match="--task regression"):
        trained(task="classification")
    stays = trained(ROWS.assign(cost=ROWS.index % 8)[:2000], task="classification", epsilon=4)
    assert len(stays.targets[0].classes) == 8 and "use --task regression" in caplog.text
    with pytest.raises(InputError, match="Leave out --interval"):
        stays.answer(TEST, interval=0.9)
    with pytest.raises(InputError, match="needs classes"):
        reticent.guard(ROWS, target="cost", task="regression", dataset="g")
