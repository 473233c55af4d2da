"""Text models. A tiny one is built here, so that no network is needed. MiniLM is tried if it is in the cache."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import replay
from huggingface_hub import try_to_load_from_cache
from onnx import helper, numpy_helper
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

import reticent
from reticent import InputError
from reticent.features.text_model import FOLDER_VARIABLE, TextModel
from reticent.service.server import create_app

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
BAD, GOOD, FILLERS = ([f"{stem}{n}" for n in range(40)] for stem in ("ache", "well", "word"))
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *BAD, *GOOD, *FILLERS]


def tiny_model(folder, seed=0):
    """A word's vector is looked up, and scaled by the largest entry in its batch, as quantising would."""
    (folder := Path(folder)).mkdir()
    table = np.random.default_rng(seed).normal(size=(len(VOCABULARY), 24)).astype(np.float32)
    table[3:43, 0], table[43:83, 0] = 6, -6
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["found"]),
        helper.make_node("ReduceMax", ["found"], ["largest"], keepdims=0),
        helper.make_node("Div", ["found", "largest"], ["last_hidden_state"]),
    ]
    ids = helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["rows", "tokens"])
    states = helper.make_tensor_value_info("last_hidden_state", onnx.TensorProto.FLOAT, ["rows", "tokens", 24])
    graph = helper.make_graph(nodes, "tiny", [ids], [states], [numpy_helper.from_array(table, "table")])
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), folder / "model.onnx"
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(VOCABULARY)}, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)


def notes(count, seed):
    generator = np.random.default_rng(seed)
    is_ill = generator.random(count) < 0.4
    words = np.column_stack(
        [generator.choice(FILLERS, (count, 4)), np.where(is_ill, *generator.choice([BAD, GOOD], count, axis=1))]
    )
    return pd.DataFrame(
        {
            "note": list(map(" ".join, words)),
            "age": generator.integers(20, 90, count),
            "ill": np.where(is_ill, "yes", "no"),
        }
    )


OPTIONS = {"target": "ill", "epsilon": 1, "dataset": "d", "classes": ["no", "yes"], "insecure_seed": 0}


def auc(model, rows):
    return roc_auc_score(rows.ill, model.answer(rows).by_target["ill"].scores[:, 1])


def test_a_vector_depends_on_its_own_text_alone_and_on_all_of_it():
    model, texts = TextModel.named(tiny_model("tiny")), notes(300, 0).note.tolist()
    assert (model(texts) == np.vstack([model([text]) for text in texts])).all()
    opening = "word1 " * 6000
    assert model([opening + "ache1 " * 3000])[0, 0] > model([opening])[0, 0] + 0.1 and not model([""]).any()


def test_from_training_to_reasons_the_service_and_another_run(cli, monkeypatch):
    notes(2000, 0).to_csv("notes.csv", index=False)
    (test := notes(1500, 1)).to_csv("test.csv", index=False)
    assert "--text-model" in cli("train notes.csv --target ill --epsilon 1 --out hashed").err
    made = cli("train notes.csv --target ill --epsilon 1 --out model --json --text-model", tiny_model("tiny")).json
    model = reticent.load("model")
    assert made["text_model"]["name"] == "tiny" and auc(model, test) > 0.97
    assert not json.loads(Path("model/manifest.json").read_text())["needs_trust"]
    reason = model.answer(pd.DataFrame({"note": ["word1 word2 word3 word4 ache7"], "age": 50}), reasons=1).reasons
    assert reason["reason_1"][0].startswith("note has 'ache7'")
    assert cli("evaluate model --data test.csv --epsilon 2 --json").json["models"][0]["auc"] > 0.9
    with TestClient(create_app(["model"])) as service:
        assert '"yes"' in service.post("/predict/model", json={"rows": [{"note": "ache3", "age": 5}]}).text
    assert cli("train test.csv --from model --epsilon 1 --out later").status == 0
    later = reticent.load("later")
    assert auc(later, test) > 0.97 and later.encoder.text_model
    assert "a text model" in cli("export model").err
    monkeypatch.setenv(FOLDER_VARIABLE, tiny_model("other", seed=1))
    assert "does not hold the text model" in cli("predict model test.csv").err


def test_teachers_votes_and_guards_read_the_vectors():
    rows, test, tiny = notes(6000, 0), notes(400, 1), tiny_model("tiny")
    teachers = reticent.teach(rows, text_model=tiny, rule="gaussian", queries=50, **OPTIONS | {"epsilon": 4})
    assert (teachers.answer(test[:50]).predictions == test.ill[:50]).mean() > 0.85
    assert (
        auc(reticent.train(rows, text_model=tiny, method="votes", public=test.drop(columns="ill"), **OPTIONS), test)
        > 0.9
    )
    guard = reticent.guard(rows[:1500], target="ill", text_model=tiny, dataset="guarded", out="guarded")
    assert guard.encoder.text_model and (reticent.load("guarded").answer(test).predictions == test.ill).mean() > 0.7


@pytest.mark.parametrize("signal", ["age", "both"])
def test_text_and_other_columns_each_get_their_due(signal):
    rows, test = (notes(count, count) for count in (4000, 1000))
    for part in (rows, test):
        part["ill"] = np.where((part.age > 70) | ((part.ill == "yes") & (signal == "both")), "yes", "no")
    assert auc(reticent.train(rows, text_model=tiny_model("tiny"), **OPTIONS), test) > 0.96


@pytest.mark.parametrize(
    ("name", "cause"), [("nowhere", "no folder"), (".", "ONNX form"), ("no/model", "cannot be fetched")]
)
def test_a_missing_model_is_refused_before_the_charge(name, cause, ledger, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=cause):
        reticent.train(notes(100, 0), text_model=name, **OPTIONS)
    assert not ledger.standing("d").history


@pytest.mark.usefixtures("every_row_function_checked")
def test_no_text_moves_a_release_by_more_than_its_sensitivity(monkeypatch):
    rows, options = notes(1201, 0), {"target": "ill", "epsilon": 4, "text_model": tiny_model("tiny")}
    rows.loc[1200, "note"] = "ache1 " * 5000
    without = replay.run(monkeypatch, rows[:1200], **options)
    added = replay.run(monkeypatch, rows, dictated=without, **options)
    for one, other, paid in zip(without.secrets, added.secrets, added.slices, strict=True):
        assert replay.distance(one, other) <= paid.sensitivity * (1 + 1e-12), paid.purpose


MINILM = try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.mark.skipif(not isinstance(MINILM, str), reason="MiniLM has not been downloaded")
def test_minilm_gives_the_vectors_of_sentence_transformers():
    """The figures are the first entries of what sentence-transformers gives."""
    found = TextModel.named(Path(MINILM).parents[1])(["The patient was short of breath.", "My card has not arrived"])
    assert found[:, :3] == pytest.approx(
        np.array([[0.005984, 0.166961, -0.031771], [-0.017393, 0.025092, -0.003277]]), abs=2e-5
    )
