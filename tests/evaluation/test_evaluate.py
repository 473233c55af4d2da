"""The command and the function, and the threshold that they give."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import replay
from sample_tables import blobs, loans, with_people
from starlette.testclient import TestClient

import reticent
from reticent.service.server import create_app
from reticent.store.evaluations import load_evaluation

ROWS = loans(2000, 5).assign(branch=["north", "south", "<b>", "south"] * 500)
ROWS.loc[0, "branch"] = "Alice's own"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shared = {"epsilon": 3, "dataset": "d", "ledger": folder / "ledger.db"}
    reticent.train(loans(1500, 0), target="repaid", out=folder / "good", **shared)
    reticent.train(loans(1500, 0)[["home", "repaid"]], target="repaid", out=folder / "poor", **shared)
    two = blobs(1500, 0, classes=3).assign(side=lambda rows: np.where(rows.m0 > rows.m0.median(), "up", "down"))
    reticent.train(two, target=["kind", "side"], out=folder / "two", **shared)
    reticent.guard(loans(600, 0), target="repaid", out=folder / "guard", dataset="g", ledger=shared["ledger"])
    return folder


@pytest.fixture(autouse=True)
def here(models, tmp_path):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ledger.db*"))
    ROWS.to_csv("rows.csv", index=False)


def test_it_is_charged_saved_and_names_the_better_model(cli, ledger, monkeypatch):
    monkeypatch.setattr("reticent.api.charging.entropy_for", lambda seed: replay.AlignedEntropy())
    found = cli("evaluate poor good --data rows.csv --epsilon 20 --by branch --by income --json").json
    assert [model["name"] for model in found["models"]] == ["poor", "good"] and found["best"] == "good"
    assert [(run.purpose, run.epsilon) for run in ledger.account("rows").history] == [("evaluate", 20)]
    assert np.hypot.reduce([paid["sensitivity"] / paid["sigma"] for paid in found["slices"]]) <= (
        ledger.account("rows").history[0].cost.mu
    )
    for model in found["models"]:
        assert model["auc_low"] < reticent.score(reticent.load(model["name"]), "rows.csv").auc < model["auc_high"]
        assert model["threshold"] == 0.5
    groups = found["models"][1]["groups"]
    assert [group["name"] for group in groups[:4]] == ["<b>", "north", "south", None]
    assert [group["rows"] for group in groups[4:8]] == pytest.approx([500] * 4, abs=100)  # quarters of income
    assert "Alice" not in json.dumps(found)
    assert json.loads(json.dumps(load_evaluation(found.pop("out")).to_json())) == found
    assert "Cannot tell" in cli("evaluate good good --data rows.csv --epsilon 100 --dataset e").out
    ledger.set_cap("rows", 20.5)
    assert cli("evaluate good --data rows.csv --epsilon 1").status == 3


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_its_threshold_gives_the_wanted_recall_wherever_it_is_used(cli, positive):
    found = reticent.evaluate("good", data="rows.csv", epsilon=1e4, recall=0.7, positive=positive).models[0]
    answers = pd.read_csv(
        io.StringIO(cli(f"predict good rows.csv --positive {positive} --threshold", found.threshold).out)
    ).prediction
    recall = (answers[ROWS.repaid == positive] == positive).mean()
    assert recall == pytest.approx(0.7, abs=0.02) == found.figures["recall"].value
    rows, expected = ROWS[:200].to_dict("records"), answers[:200].tolist()
    with TestClient(create_app(["good"], threshold=found.threshold, positive=positive)) as service:

        def served(**more):
            reply = service.post("/predict/good", json={"rows": rows, **more})
            return reply.status_code if reply.is_error else [one["prediction"] for one in reply.json()["answers"]]

        assert (served(), served(threshold=0), served(threshold=2)) == (expected, [positive] * 200, 400)
        inputs = [{"name": "all", "datatype": "BYTES", "shape": [1, 3], "data": ["1", "1", "rents"]}]
        reply = service.post("/v2/models/good/infer", json={"inputs": inputs, "parameters": {"threshold": 0}})
        assert reply.json()["outputs"][0]["data"] == [positive]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("good --by brunch", "Did you mean 'branch'"),
        ("good --by brunch --data rows.jsonl", "Did you mean 'branch'"),
        ("good --by repaid", "cannot form groups"),
        ("good --unit patient", "no column 'patient'"),
        ("good --rows-each 2", "needs a column of people's ids"),
        ("good --recall 80", "such as 0.8"),
        ("good --recall 0.8 --threshold 0.2", "Leave one of them out"),
        ("good --threshold nan", "from 0 to 1"),
        ("good --positive maybe", "Choose from: 'no', 'yes'"),
        ("good --out rows.csv", "already exists"),
        ("good --data short.csv", "no column 'debt', which the model needs"),
        ("guard", "Only models from `train`"),
        ("two", "Choose one with --target"),
        ("two --target kind --recall 0.8", "need two classes"),
        ("good two --target repaid", "Choose from: 'kind', 'side'"),
    ],
)
def test_bad_input_is_refused_for_free(cli, ledger, arguments, cause):
    ROWS[:50].to_json("rows.jsonl", orient="records", lines=True)
    ROWS[:50].drop(columns="debt").to_csv("short.csv", index=False)
    outcome = cli(f"evaluate --data rows.csv --epsilon 1 {arguments}")
    assert (outcome.status, cause in outcome.err, ledger.accounts()) == (2, True, []), outcome.err


def test_a_threshold_is_refused_where_it_has_no_meaning(cli):
    assert "Only a model from `train`" in cli("predict guard rows.csv --threshold 0.2").err
    with pytest.raises(reticent.InputError, match="needs two classes"):
        reticent.load("two").answer(blobs(3, 1), threshold=0.2)


def test_several_classes_are_each_measured_against_the_rest(cli):
    blobs(900, 1, classes=3).to_csv("blobs.csv", index=False)
    shown = cli("evaluate two --target kind --data blobs.csv --epsilon 1000").out
    (found,) = load_evaluation("two-evaluation.json").models
    assert [part.name for part in found.classes] == ["k0", "k1", "k2"] and found.threshold is None
    assert found.figures["auc"].low > 0.95 and "k2" in shown


def test_a_model_of_the_first_format_is_measured():
    folder = Path(__file__).parents[1] / "formats" / "1"
    for student in (path.parent for path in sorted(folder.glob("*/manifest.json")) if '"student"' in path.read_text()):
        (found,) = reticent.evaluate(student, data=ROWS[:200], epsilon=1e4, dataset="old").models
        assert found.figures["auc"].value == pytest.approx(
            reticent.score(reticent.load(student), ROWS[:200]).auc, abs=0.01
        )
    assert found


def test_a_large_file_is_measured_on_a_part(monkeypatch):
    monkeypatch.setattr("reticent.evaluation.run.MOST_UNITS_HELD", 1000)
    found = reticent.evaluate("good", data="rows.csv", epsilon=100, insecure_seed=0)
    assert 850 < found.models[0].rows < 1150 and "a random 5" in found.notes[0]


def test_a_value_that_one_person_has_is_never_named_however_many_rows_hold_it():
    rows = pd.concat([with_people(ROWS[:2400], 0, 1), ROWS[:900].assign(person="Bob", branch="Bob's own")])
    found = reticent.evaluate(
        "good",
        data=rows,
        unit="person",
        rows_each=100,
        insecure_seed=0,
        by="branch",
        epsilon=100,
        delta=0.001,
        dataset="d",
    )
    assert [part.name for part in found.models[0].groups] == ["<b>", "north", "south", None]
    assert "Bob" not in json.dumps(found.to_json()) and "delta 0.001 is too weak" in found.notes[-1]


def test_one_person_moves_no_release_by_more_than_its_sensitivity(monkeypatch):
    rows = with_people(ROWS[:600], 0)
    odd = ROWS[:40].assign(person="new", income=1e9, debt=0, repaid="no", branch=["north", "own"] * 20)

    def transcript(table, rows_each, dictated=None):
        with replay.recording(monkeypatch, dictated) as recorded:
            options = {"unit": "person", "rows_each": rows_each, "by": "branch", "recall": 0.8, "dataset": "d"}
            reticent.evaluate(["good", "poor"][:rows_each], data=table, epsilon=50, **options)
        return recorded

    for rows_each in (1, 2):
        first = transcript(rows, rows_each)
        second = transcript(pd.concat([rows, odd]), rows_each, first)
        moves = [
            replay.distance(one, other) / paid.sensitivity
            for one, other, paid in zip(first.secrets, second.secrets, first.slices, strict=True)
        ]
        assert 0.9 < max(moves) <= 1
