"""Whatever a release has stored must open in every later one. The files in formats/ are never regenerated."""

import re
import shutil
from pathlib import Path

import joblib
import pandas as pd
import pytest

import reticent


@pytest.mark.parametrize(
    "stored", sorted(path.parent for path in Path(__file__).parents[1].glob("formats/*/guarded")), ids=lambda p: p.name
)
def test_stored_folders_and_ledgers_still_open(stored, cli):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    for name, scores in (("student", True), ("teachers", False)):
        answers = reticent.load(name).answer("rows.csv").to_frame(scores=scores)
        expected = pd.read_csv(f"{name}.csv", keep_default_na=False)
        pd.testing.assert_frame_equal(answers, expected, check_dtype=False, atol=1e-4)
    assert "answered" in reticent.load("guarded").answer("rows.csv").statuses
    assert cli("budget guarded --json").json["used"] == 40
    assert cli("budget teachers --json").json["epsilon_spent"] == 50
    assert cli("keys list").out.startswith("clinic: 0 of 7")


@pytest.fixture
def format_2():
    shutil.copytree(Path(__file__).parents[1] / "formats/2/models", ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("format_2")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, "--scores") for name in ("student", "scorecard", "pooled", "continued", "teachers", "band")),
        ("regression", "--interval 0.9"),
        ("survival", "--at 12"),
    ],
)
def test_each_kind_of_model_of_format_2_answers_as_it_did(name, options, cli):
    assert cli(f"predict {name} rows.csv {options} --out now.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(f"{name}.csv"), atol=1e-4)


@pytest.mark.usefixtures("format_2")
def test_format_2_can_still_be_pooled_certified_and_reported(cli):
    assert reticent.pool(["student", "scorecard"]).receipt.epsilon == reticent.load("pooled").receipt.epsilon == 4
    assert "unlimited" in cli("certify band").out
    assert cli("report student --evaluation evaluation.json --out page.html").status == 0
    assert "AUC" in Path("page.html").read_text()


@pytest.fixture
def format_3():
    shutil.copytree(Path(__file__).parents[1] / "formats/3/models", ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("format_3")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, "--scores") for name in ("student", "band", "text")),
        *((name, "") for name in ("teachers", "private-band", "exposure")),
        ("odds", "--interval 0.95"),
        ("competing", "--at 12"),
    ],
)
def test_each_kind_of_model_of_format_3_answers_as_it_did(name, options, cli):
    assert cli(f"predict {name} rows.csv {options} --out now.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(f"{name}.csv"), atol=1e-4)


@pytest.mark.usefixtures("format_3")
def test_format_3_can_still_be_drawn_from_certified_and_reported(cli):
    rows = reticent.synthesize("profile", model="student", rows=2000, seed=0)
    assert list(rows) == ["income", "debt", "home", "repaid"] and 0.45 < rows.debt.mean() < 0.55
    assert reticent.drift("student", data=rows.assign(debt=0), epsilon=2, insecure_seed=0).changed == ["debt"]
    assert all("unlimited" in cli(f"certify {name}").out for name in ("band", "private-band"))
    assert cli("report student --evaluation evaluation.json --out page.html").status == 0
    assert "AUC" in Path("page.html").read_text()


PICKLES = sorted(path for path in Path(__file__).parents[1].glob("formats/*/estimators/*") if path.suffix != ".csv")


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parts[-3]} {path.name}")
def test_pickled_estimators_of_every_release_predict_as_they_did(path):
    with pytest.raises(reticent.InputError, match="trust=True"):
        reticent.load(path)
    joblib.dump(reticent.load(path, trust=True), "again.joblib", compress=path.stem == "tree")
    estimator, rows = joblib.load("again.joblib"), pd.read_csv(path.with_name("rows.csv"))
    if path.stem == "unfitted":
        assert estimator.get_params().keys() == type(estimator)().get_params().keys()
        return
    assert path.stem == "tree" or set(re.findall(rb"reticent\.[a-z]+", Path("again.joblib").read_bytes())) == set()
    rows = {"votes": rows[["income", "debt"]].to_numpy(), "regressor": rows.drop(columns="debt")}.get(path.stem, rows)
    expected = pd.read_csv(path.with_suffix(".csv")).filter(like="prediction")
    found = pd.DataFrame(estimator.predict(rows).reshape(len(rows), -1), columns=expected.columns)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
