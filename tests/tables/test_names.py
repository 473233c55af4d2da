"""Names that come from rows (JSON keys, libsvm indexes, a sheet's width) are declared or bought."""

import json
import math
from pathlib import Path

import dp_accounting
import numpy as np
import pytest
import replay
from private_rows import private
from sample_tables import loans, with_people
from sklearn.datasets import dump_svmlight_file

import reticent
from reticent.privacy.noise import SeededEntropy
from reticent.tables import read_table

OPTIONS = {"target": "repaid", "epsilon": 4, "delta": 1e-5}


def lines(name, frame, *more):
    text = frame.to_json(orient="records", lines=True)
    Path(name).write_text(text + "".join(json.dumps(record) + "\n" for record in more))
    return name


def folder_text(folder):
    return "".join(Path(folder, name).read_text() for name in ("manifest.json", "model.json"))


@pytest.mark.parametrize("learn", [reticent.train, reticent.teach])
def test_a_key_that_one_unit_holds_is_not_published(learn):
    planted = [{"person": "q", "repaid": "yes", "Quixote's allergy": n} for n in range(500)]
    data = lines("rows.jsonl", with_people(loans(3000, 0), 0, 2), *planted)
    model = learn(data, unit="person", classes=["no", "yes"], out="model", **OPTIONS)
    assert model.columns == ["debt", "home", "income"]
    assert "Quixote" not in folder_text("model")


@pytest.mark.parametrize("keys", [1, 3, 400])
def test_no_row_moves_the_names_by_more_than_was_paid_for(monkeypatch, keys):
    extra = {"repaid": "yes", "debt": 1} | {f"key {n}": 1 for n in range(keys)}
    without = replay.run(monkeypatch, lines("few.jsonl", loans(1500, 0)), out="first", **OPTIONS)
    added = replay.run(monkeypatch, lines("more.jsonl", loans(1500, 0), extra), dictated=without, **OPTIONS)
    assert added.slices == without.slices
    assert added.model.columns == without.model.columns
    moves = {
        paid.purpose: replay.distance(*pair) / paid.sensitivity
        for *pair, paid in zip(without.secrets, added.secrets, added.slices, strict=True)
    }
    assert 0.99 < moves["column names"] <= 1
    assert max(moves.values()) <= 1 + 1e-12


def test_the_slices_of_a_run_that_buys_names_fit_the_guarantee():
    slices = reticent.train(lines("rows.jsonl", loans(1500, 0)), **OPTIONS).receipt.slices
    curve = dp_accounting.pld.privacy_loss_mechanism.GaussianPrivacyLoss(1 / math.hypot(*(s.mu for s in slices)))
    assert 0.85e-5 < curve.get_delta_for_epsilon(4) + sum(paid.delta for paid in slices) <= 1e-5


@pytest.mark.usefixtures("any_lone_key")
def test_a_lone_key_is_shown_no_more_often_than_its_delta_allows(monkeypatch):
    """With one column allowed the bound is tight: 0.0125 of 4,000 runs. Seeded; a false alarm has a chance of 1e-4."""
    monkeypatch.setattr("reticent.privacy.dataset.MOST_COLUMNS", 1)
    table, entropy = read_table({"lone": ["x"]}), SeededEntropy(0)
    shown = 0
    for _ in range(4000):
        data = private(table, delta=0.5, entropy=entropy, shows_keys=True, mu=5.0)
        shown += bool(data.common_names("names", 0.25, ()))
    assert 23 < shown < 81


@pytest.mark.parametrize("how", ["columns", "public"])
def test_declared_keys_cost_nothing(how):
    data = lines("rows.jsonl", loans(1500, 0).assign(secret="x"))
    if how == "columns":
        model = reticent.train(reticent.DataFile(data, columns="repaid,home,debt,income"), **OPTIONS)
    else:
        model = reticent.train(data, public=loans(300, 1), **OPTIONS)
    assert sorted(model.columns) == ["debt", "home", "income"]
    assert "column names" not in [paid.purpose for paid in model.receipt.slices]


def test_public_names_match_the_keys_in_any_case():
    public = loans(300, 1).rename(columns=str.upper)
    model = reticent.train(lines("rows.jsonl", loans(1500, 0)), public=public, **OPTIONS)
    assert reticent.score(model, loans(300, 2)).accuracy > 0.85


def test_bought_names_void_a_certificate_for_that_reason():
    options = {"classes": ["no", "yes"], "rule": "gaussian", "alpha": 0.2}
    reason = reticent.certify(reticent.teach(lines("rows.jsonl", loans(3000, 0)), **options, **OPTIONS)).reason
    assert reason == "the column names were found from the rows; declare them with --columns"


def test_a_key_that_no_query_holds_is_missing_with_a_warning(cli):
    reticent.train(lines("rows.jsonl", loans(1500, 0)), out="model", **OPTIONS)
    Path("new.jsonl").write_text('{"income": 90000, "dept": 0.1, "home": "owns"}\n')
    outcome = cli("predict model new.jsonl")
    assert outcome.out == "prediction,status\nyes,answered\n"
    assert "Did you mean 'dept'" in outcome.err


@pytest.mark.parametrize(("width", "columns"), [(4, ["x1", "x2", "x3", "x4"]), (3000, ["x"])])
def test_one_rows_top_libsvm_index_changes_nothing(width, columns):
    generator = np.random.default_rng(0)
    matrix = generator.random((2000, width)) * (generator.random((2000, width)) < 6 / width)
    labels = generator.choice([-1, 1], 2000)
    matrix[:, 0] = labels + generator.normal(0, 0.3, 2000)
    dump_svmlight_file(matrix, labels, "rows.libsvm", zero_based=False)
    with open("rows.libsvm", "a") as file:
        file.write("1 200:1 987654:1\n")
    model = reticent.train("rows.libsvm", target="label", epsilon=4, out="model")
    assert model.columns == columns
    assert reticent.score(model, "rows.libsvm").accuracy > 0.9


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_a_model_from_a_file_with_no_header_reads_more_of_them(cli, name):
    def save(frame, path, **options):
        (frame.to_csv if path.endswith("csv") else frame.to_excel)(path, index=False, **options)

    rows, test = loans(1500, 0), loans(200, 1)
    save(rows.assign(stray=["Quixote"] + [None] * 1499) if "xlsx" in name else rows, name, header=False)
    assert cli(f"train {name} --no-header --target column_4 --epsilon 4 --out model").status == 0
    assert "column_5" not in folder_text("model")
    save(test.assign(repaid=test["repaid"] + "."), "test.csv", header=False)
    save(test.drop(columns="repaid"), "new.csv", header=False)
    save(test, "headed.csv")
    scores = reticent.score(reticent.load("model"), "test.csv")
    assert (scores.rows, scores.accuracy > 0.85) == (200, True)
    assert cli("predict model new.csv").out == cli("predict model test.csv").out
    assert "--skip-rows 1" in cli("predict model headed.csv").err
