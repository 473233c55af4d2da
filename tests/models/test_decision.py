"""The class that matters, the threshold and the columns left out are stored with a model, and everything asks it."""

import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sample_tables import loans
from sklearn.model_selection import cross_val_predict
from starlette.testclient import TestClient

import reticent
from reticent import InputError
from reticent.service.server import create_app

pytestmark = pytest.mark.usefixtures("few_made_up_rows")


def book(count, seed):
    generator = np.random.default_rng([seed, 2])
    rows = loans(count, seed).assign(sex=generator.choice(["F", "M"], count))
    is_bad = (rows.pop("repaid") == "no") & (generator.random(count) < 0.7) | (generator.random(count) < 0.05)
    return rows.assign(loan=np.where(is_bad, "bad", "good"))


ROWS, NEW = book(3000, 0), book(300, 1).drop(columns="loan")


def train(rows=ROWS, **options):
    return reticent.train(rows, **{"target": "loan", "epsilon": 8, "dataset": "d", **options})


def refused_for_free(cause, rows=ROWS, **options):
    with pytest.raises(InputError, match=cause):
        train(rows, **options)
    assert reticent.Ledger().accounts() == []


def risks(model, rows=NEW):
    return model.answer(rows).to_frame(scores=True).score_bad.to_numpy()


@pytest.mark.parametrize("kind", ["default", "scorecard", "logistic", "tree", "xgboost"])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_way_of_asking_gives_one_decision_and_no_reason_opposes_it(kind, seed, cli):
    generator = np.random.default_rng([seed, len(kind)])
    order, threshold = generator.permutation(["bad", "good"]).tolist(), round(generator.uniform(0.05, 0.95), 2)
    positive = order[seed]  # the first class, and then the second
    first = train(model=kind, classes=order, insecure_seed=seed)
    reticent.save(replace(first, receipt=replace(first.receipt, private=True)), "first")  # or it would not be served
    assert cli(f"threshold first {threshold} --positive {positive} --out model").status == 0
    chances = risks(first) if positive == "bad" else 1 - risks(first)
    expected = np.where(chances >= threshold, positive, order[1 - seed])
    NEW.to_csv("new.csv", index=False)
    reticent.export("model", "exported")
    session = onnxruntime.InferenceSession("exported/model.onnx")
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": str}
    inputs = {one.name: NEW[[one.name]].to_numpy().astype(types[one.type]) for one in session.get_inputs()}
    with TestClient(create_app(["model"])) as service:
        served = service.post("/predict/model", json={"rows": NEW.to_dict("records"), "reasons": 3}).json()["answers"]
    python = reticent.load("model").answer(NEW, reasons=3).to_frame()
    given = {
        "command": pd.read_csv(io.StringIO(cli("predict model new.csv").out)).prediction,
        "python": python.prediction,
        "once": first.answer(NEW, threshold=threshold, positive=positive).predictions,
        "http": [answer["prediction"] for answer in served],
        "pipeline": joblib.load("exported/pipeline.joblib").predict(NEW),
        "onnx": session.run(None, inputs)[0].ravel(),
    }
    is_clear = np.abs(chances - threshold) > 1e-5
    assert [way for way, found in given.items() if (np.asarray(found) != expected)[is_clear].any()] == []
    assert [answer["reason_1"] for answer in served] == python.reason_1.tolist()
    for name in ("reason_1", "reason_2", "reason_3"):
        assert all(
            text.endswith(f"(toward {label})") for text, label in zip(python[name], expected, strict=True) if text
        )
    # In the truth, debt only ever raises the risk. A noisy model may turn back at the very ends.
    cites_debt = python.reason_1.str.startswith("debt")
    declined, approved = NEW.debt[expected == "bad"], NEW.debt[expected == "good"]
    if len(declined) and len(approved):
        assert declined[cites_debt].le(approved.quantile(0.25)).sum() <= 0.02 * len(declined)
        assert approved[cites_debt].ge(declined.quantile(0.75)).sum() <= 0.02 * len(approved)
    assert (python.reason_1 != "").mean() > 0.95 or len(set(expected)) == 1


def test_at_a_low_threshold_each_reason_is_a_cell_that_raises_the_risk():
    card = train(model="scorecard", positive="bad", threshold=0.1)
    answers = card.answer(NEW, reasons=4).to_frame()
    declined, approved = NEW[answers.prediction == "bad"], NEW[answers.prediction == "good"]
    assert (risks(card, declined) < risks(card).mean()).sum() > 20  # who are better than usual, and still declined
    assert (answers.reason_1 != "").all()
    for place, row in declined[:40].iterrows():
        for name in [text.split()[0] for text in answers.loc[place].filter(like="reason") if text][:1]:
            assert risks(card, approved.assign(**{name: row[name]})).mean() > risks(card, approved).mean()


def test_a_threshold_needs_a_class_unless_the_labels_are_no_and_yes(cli):
    refused_for_free("--positive", threshold=0.2)
    refused_for_free("No row has the label 'default'", positive="default")
    refused_for_free("No row has the label '1'", classes=[1, 2])
    refused_for_free("Did you mean 'bad'", class_weight={"bda": 2})
    model = train(out="model")
    with pytest.raises(InputError, match="--positive"):
        model.answer(NEW, threshold=0.2)
    assert cli("threshold model 0.2 --out copy").status == 2
    assert train(ROWS.replace({"bad": "Yes", "good": "no"}), threshold=0.2).decisions()[0].positive == "Yes"


def test_positive_moves_the_threshold_the_points_and_the_constraints(cli):
    ROWS.to_csv("rows.csv", index=False)
    shown = cli("train rows.csv --target loan --epsilon 8 --positive bad --threshold 0.2 --increasing debt --out card")
    card = reticent.load("card")
    (decision,), flagged = card.decisions(), (risks(card, ROWS) >= 0.2).mean()
    assert f"loan = 'bad' from a probability of 0.2 up, which flags about {decision.flagged:.0%}" in shown.out
    assert decision.flagged == pytest.approx(flagged, abs=0.05)
    assert np.diff(risks(card, NEW.iloc[[0, 0]].assign(debt=[0.1, 0.9]))) > 0.1
    assert reticent.explain(card).cards[0].label == "bad"
    assert json.loads(Path("card/manifest.json").read_text())["decisions"][0]["threshold"] == 0.2


def test_a_positive_class_needs_no_privacy_threshold_and_a_silent_model_says_so(caplog):
    rows = ROWS.assign(loan=np.where(np.arange(3000) % 100, "good", "bad"))
    assert train(rows, positive="bad", epsilon=1).targets[0].classes == ("good", "bad")
    assert "flags almost nobody" in caplog.text


def test_an_excluded_column_affects_nothing():
    seeded = {"insecure_seed": 0, "epsilon": 1}
    ROWS.assign(born="01/02/1990").to_csv("wide.csv", index=False)  # which could be read in two ways
    ROWS.drop(columns="sex").to_csv("narrow.csv", index=False)
    expected = risks(train("narrow.csv", **seeded))
    for choice in ({"exclude": "Sex,born"}, {"features": ["income", "debt", "home"]}):
        assert np.array_equal(risks(train("wide.csv", **seeded, **choice), NEW.drop(columns="sex")), expected)


def test_a_wrong_column_is_refused_for_free():
    refused_for_free("Did you mean 'sex'", exclude="sexx")
    refused_for_free("which --features names", features="debt,age")
    refused_for_free("cannot be among --features", features="debt,loan")
    refused_for_free("in both", features="debt", exclude="debt")


@pytest.mark.parametrize(
    "choice",
    [{"exclude": "sex"}, {"features": "income,debt,home"}, {"schema": {"columns": {"sex": "ignore"}}}],
    ids=str,
)
def test_a_continued_model_inherits_every_choice(choice):
    rows = ROWS.assign(who=range(3000))
    first = train(rows, unit="who", positive="bad", threshold=0.2, increasing="debt", **choice)
    later = reticent.train(book(3000, 3).assign(who=range(3000)), start_from=first, epsilon=8)
    (decision,) = later.decisions()
    assert (decision.positive, decision.threshold, later.receipt.unit) == ("bad", 0.2, "who")
    assert (later.columns, later.heads[0].model.increasing) == (["income", "debt", "home"], ("debt",))
    changed = reticent.train(rows, start_from=later, epsilon=8, threshold=0.4, features="debt,sex", model="default")
    assert (changed.decisions()[0].threshold, changed.columns, changed.summary()["model"]) == (
        0.4,
        ["debt", "sex"],
        "kernel",
    )


def test_continuing_with_the_other_class_as_positive_keeps_the_decision():
    first = train(classes=["bad", "good"], threshold=0.8, decreasing="debt")
    later = reticent.train(book(3000, 3), start_from=first, positive="bad", epsilon=8)
    assert (later.decisions()[0].threshold, later.heads[0].model.increasing) == (0.2, ("debt",))
    assert np.corrcoef(risks(first), risks(later))[0, 1] > 0.95


def test_a_folder_of_format_2_keeps_its_ignored_columns():
    shutil.copytree(Path(__file__).parents[1] / "formats/2/decided", "old")
    later = reticent.train(ROWS, start_from="old", epsilon=8, dataset="d")
    assert "sex" not in later.columns and later.decisions()[0].threshold == 0.2
    assert later.decisions()[0].positive == "bad"


def test_a_pooled_model_keeps_the_decision_and_what_any_site_excludes():
    # With fresh noise, the correlation below is about 0.995, and falls to 0.94 in about one run of thirty.
    plain = train(book(3000, 3), insecure_seed=0)
    decided = train(positive="bad", threshold=0.2, exclude="sex", insecure_seed=100)
    pooled = reticent.pool([plain.deciding(0.2, "bad").deciding(positive="bad"), decided])
    assert (pooled.decisions()[0].positive, pooled.decisions()[0].threshold) == ("bad", 0.2)
    assert "sex" not in pooled.columns and np.corrcoef(risks(pooled), risks(decided))[0, 1] > 0.95
    with pytest.raises(InputError, match="Make them agree"):
        reticent.pool([plain.deciding(0.2, "good"), decided])


def test_answers_keep_their_rows(cli):
    model, some = train(out="model"), NEW[NEW.debt > 0.5]
    assert model.answer(some).to_frame().index.equals(some.index)
    ids = ["007", "1,234", "01/02/2024", "12345678901234567890", "1.50", ""]
    NEW[:6].assign(**{"Loan No": ids}).to_csv("new.csv", index=False)
    written = pd.read_csv(io.StringIO(cli("predict model new.csv --keep debt --keep", "loan no").out), dtype=str)
    assert written["loan no"].fillna("").tolist() == ids and list(written.columns[:3]) == [
        "debt",
        "loan no",
        "prediction",
    ]
    assert "to keep" in cli("predict model new.csv --keep nothing").err


def test_a_row_in_which_no_cell_fits_gets_no_answer():
    rows = pd.concat([NEW[:1], pd.DataFrame([{"income": "", "debt": "n/a", "home": "tent", "sex": ""}])])
    answers = train(out="model").answer(rows, reasons=1).to_frame(scores=True)
    assert answers.status.tolist() == ["answered", "abstained"]
    assert (answers.prediction.iloc[1], answers.reason_1.iloc[1]) == ("", "") and np.isnan(answers.score_bad.iloc[1])
    with TestClient(create_app(["model"])) as service:
        served = service.post("/predict/model", json={"rows": rows.to_dict("records"), "scores": True}).json()
    assert [answer["status"] for answer in served["answers"]] == ["answered", "abstained"]


def test_warnings_name_new_gaps_and_a_telltale_column_but_not_the_usual_rare_values(caplog):
    def with_towns(rows, seed):
        return rows.assign(town=[f"t{code}" for code in np.random.default_rng(seed).zipf(1.6, len(rows)) % 50])

    model = train(with_towns(ROWS, 0), epsilon=2)
    caplog.clear()
    model.answer(with_towns(NEW, 1))
    assert caplog.messages == []
    model.answer(with_towns(NEW, 1).assign(debt=NEW.debt.where(NEW.index % 2 == 0)))
    assert "Far more cells of 'debt' are missing" in caplog.text
    model.answer(with_towns(NEW, 1).assign(town="elsewhere"))
    assert "Most cells of 'town'" in caplog.text
    assert not [note for note in model.receipt.notes if "alone" in note]
    leaky = train(ROWS.assign(written_off=np.where(ROWS.loan == "bad", ROWS.income / 2, np.nan)), epsilon=2)
    assert [note.split()[2] for note in leaky.receipt.notes if "alone" in note] == ["'written_off'"]


def test_a_scorecard_lists_no_level_that_nobody_has():
    schema = {"columns": {"home": {"values": ["owns", "rents", "other", "castle"]}, "stays": {"range": [0, 50]}}}
    rows = ROWS.assign(stays=np.random.default_rng(0).integers(7, size=3000))
    points = reticent.explain(train(rows, model="scorecard", schema=schema, epsilon=1, insecure_seed=0)).to_frame()
    assert set(points.value[points.column == "home"]) == {"owns", "rents", "other", "(any other)"}
    assert pd.to_numeric(points.value[points.column == "stays"], errors="coerce").max() <= 7


@pytest.mark.parametrize("classes", [[1, 2, 3], [3, 1, 2], "1,2,3"])
def test_cross_val_predict_keeps_declared_classes_in_their_columns(classes):
    y = 1 + (ROWS.debt * 2.999).astype(int)
    estimator = reticent.PrivateClassifier(epsilon=8, dataset="d", classes=classes)
    chances = cross_val_predict(estimator, ROWS[["debt"]], y, cv=2, method="predict_proba")
    assert (chances.argmax(axis=1) + 1 == y).mean() > 0.9
    with pytest.raises(InputError, match="renumbers"):
        cross_val_predict(estimator, ROWS[["debt"]], y.clip(upper=2), cv=2, method="predict_proba")


def test_evaluate_and_the_report_follow_the_stored_decision(cli):
    (test := book(8000, 5)).to_csv("test.csv", index=False)
    model = train(model="scorecard", exclude="sex", out="model")
    assert "--positive" in cli("evaluate model --data test.csv --epsilon 1 --threshold 0.2").err
    chosen = cli("evaluate model --data test.csv --epsilon 8 --positive bad --recall 0.8 --out e.json --json").json
    flags = model.answer(test, threshold=chosen["models"][0]["threshold"], positive="bad").predictions == "bad"
    assert flags[test.loan == "bad"].mean() == pytest.approx(0.8, abs=0.04)

    copy = reticent.threshold("model", 0.2, positive="bad", out="copy")
    recall = (copy.answer(test).predictions == "bad")[test.loan == "bad"].mean()
    (own,) = reticent.evaluate("copy", data="test.csv", epsilon=8).models
    assert (own.positive, own.threshold, own.figures["recall"].value) == ("bad", 0.2, pytest.approx(recall, abs=0.01))
    page = reticent.write_report("copy", "page.html", evaluation="e.json").read_text()
    shown = re.search(r"<strong>Recall</strong>.*?([\d.]+)%<span", page, re.DOTALL)[1]
    assert float(shown) / 100 == pytest.approx(recall, abs=0.02) and abs(recall - 0.8) > 0.04
    assert "<strong>0.2</strong>" in page and "Left out</th><td><bdi>sex" in page
