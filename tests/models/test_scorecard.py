import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

import reticent
from reticent.ledger.accounts import Ledger
from reticent.service.server import create_app


def applicants(count, seed):
    """Debt raises the risk, but for a dip that a constraint has to flatten. Shoe size does nothing."""
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "debt": generator.uniform(0, 100, count).round(1),
            "income": generator.lognormal(10, 0.5, count).round(),
            "home": generator.choice(["own", "rent", "=SUM(A1)"], count, p=[0.5, 0.4, 0.1]),
            "shoe $ize": generator.integers(36, 47, count).astype(float),
        }
    )
    dip = -2.5 * rows.debt.between(50, 70)
    odds = 0.04 * rows.debt + dip - 1.5 * (np.log(rows.income) - 10) + (rows.home == "rent") - 3
    rows.loc[generator.random(count) < 0.1, "income"] = np.nan
    return rows.assign(late=np.where(generator.random(count) < 1 / (1 + np.exp(-odds)), "yes", "no"))


ROWS, NEW = applicants(4000, 0), applicants(500, 1)


def train(rows=ROWS, **options):
    return reticent.train(rows, **{"target": "late", "epsilon": 8, "insecure_seed": 0, "dataset": "loans", **options})


def risks(model, rows):
    return model.answer(rows).by_target["late"].scores[:, -1]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    train(increasing="debt", decreasing=["income"], out=folder / "card", ledger=folder / "ledger.db")
    return folder / "card"


def by_hand(points, rows):
    """From the plain table alone, as a clerk would."""
    total = points.points[points.value == "(base)"].item()
    for name, part in points[points.column != ""].groupby("column"):
        assert not part.value.str.startswith("=").any()
        named, knots = (
            dict(zip(part.value.str.removeprefix("'"), part.points, strict=True)),
            pd.to_numeric(part.value, errors="coerce"),
        )
        if knots.notna().any():
            curve = np.interp(rows[name], knots.dropna(), part.points[knots.notna()])
            total = total + np.where(rows[name].isna(), named["(missing)"], curve)
        else:
            total = total + np.array([named.get(cell, named["(any other)"]) for cell in rows[name]])
    return 1 / (1 + 2 ** (-total / 20))


def test_every_export_and_the_table_of_points_give_the_scorecards_risks(card, tmp_path):
    exported, rows = reticent.export(card, tmp_path / "out"), NEW.assign(home=["unheard of", *NEW.home[1:]])
    expected, pipeline = risks(reticent.load(card), rows), joblib.load(tmp_path / "out" / "pipeline.joblib")
    assert not exported.skipped
    assert roc_auc_score(NEW.late, expected) > 0.75
    assert by_hand(pd.read_csv(tmp_path / "out" / "points.csv", keep_default_na=False), rows) == pytest.approx(
        expected, abs=1e-3
    )
    assert pipeline.predict_proba(rows)[:, 1] == pytest.approx(expected, abs=1e-4)
    assert list(pipeline[:-1].get_feature_names_out()) == list(pipeline.feature_names_in_) == list(ROWS.columns[:-1])


def test_monotone_columns_hold_on_every_row_where_the_data_disagree(card):
    def curves(model, name, values):
        swept = NEW[:10].loc[NEW.index[:10].repeat(len(values))].assign(**{name: np.tile(values, 10)})
        return np.diff(risks(model, swept).reshape(10, -1))

    debts, model = np.linspace(-20, 130, 400), reticent.load(card)
    assert curves(model, "debt", debts).min() >= 0
    assert curves(model, "income", np.geomspace(100, 1e6, 400)).max() <= 0
    assert curves(train(model="scorecard"), "debt", debts).min() < -0.001


def test_a_constraint_the_wrong_way_round_gets_a_note(card):
    (note,) = train(increasing=["debt", "income"]).receipt.notes
    assert "direction given for 'income'" in note
    assert not reticent.load(card).receipt.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "home"}, "categories or text"),
        ({"increasing": "debt", "schema": {"columns": {"debt": "category"}}}, "categories or text"),
        ({"increasing": "dept"}, "no column 'dept'"),
        ({"decreasing": "late"}, "not learnt from"),
        ({"increasing": "debt", "decreasing": "debt"}, "both"),
        ({"increasing": "debt", "model": "tree"}, "Only a scorecard"),
        ({"increasing": "debt", "classes": ["a", "b", "c"]}, "two classes"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused_before_the_charge(options, message):
    with pytest.raises(reticent.InputError, match=message):
        train(**options)
    assert not Ledger().accounts()


@pytest.mark.parametrize("model", [None, "scorecard", "logistic"])
def test_reasons_name_the_cell_that_moved_the_score(model):
    rows = pd.DataFrame({"debt": [99, 45, 45], "income": [22_000, 5000, 50_000], "home": "own", "shoe $ize": 41})
    frame = train(model=model).answer(rows, reasons=4).to_frame()
    assert frame.reason_1[0] == "debt = 99 (toward yes)"
    assert "income = 50000 (toward no)" in frame.iloc[2, 2:4].tolist()
    assert (
        frame.reason_1[1] == {"yes": "income = 5000 (toward yes)", "no": "debt = 45 (toward no)"}[frame.prediction[1]]
    )
    assert {cell.split(" = ")[0] for cell in frame.iloc[0, 2:] if cell.endswith("(toward yes)")} >= {"debt", "income"}
    assert not any(cell.endswith("(toward no)") for cell in frame.iloc[0, 2:])


def test_three_classes_get_a_card_for_each_but_the_first(tmp_path):
    model = train(ROWS.assign(late=np.where(ROWS.debt > 80, "worst", ROWS.late)), model="scorecard")
    assert [(card.label, card.against) for card in reticent.explain(model).cards] == [("worst", "no"), ("yes", "no")]
    assert model.answer(NEW[NEW.debt > 95], reasons=1).reasons["reason_1"][0].endswith("(toward worst)")
    assert not reticent.export(model, tmp_path / "out").skipped


def test_the_commands_print_plot_and_report_it(card, cli, tmp_path):
    NEW[:3].to_csv(tmp_path / "new.csv", index=False)
    assert "debt (increasing)" in cli("explain", card, "--plot", tmp_path / "points.png").out
    assert (tmp_path / "points.png").read_bytes().startswith(b"\x89PNG")
    explained = json.loads(cli("explain", card, "--json").out)
    assert explained["exact"]
    assert explained["cards"][0]["columns"][-1]["name"] == "shoe $ize"
    assert cli("predict", card, tmp_path / "new.csv", "--reasons", 2).out.startswith("prediction,status,reason_1,")
    assert "4 columns" in cli("predict", card, tmp_path / "new.csv", "--reasons", 5).err
    assert "kept decreasing" in reticent.write_report(card, tmp_path / "report.html").read_text()


def test_the_service_gives_the_same_reasons():
    model = reticent.train(ROWS[:1500], target="late", epsilon=8, dataset="loans", out="model")
    row = {"debt": 99, "income": 22_000, "home": "own", "shoe $ize": 41}
    expected = {name: cells[0] for name, cells in model.answer(pd.DataFrame([row]), reasons=2).reasons.items()}
    inputs = [{"name": name, "datatype": "BYTES", "shape": [1], "data": [str(cell)]} for name, cell in row.items()]
    with TestClient(create_app(["model"])) as service:
        plain = service.post("/predict/model", json={"rows": [row], "reasons": 2}).json()
        tensors = service.post("/v2/models/model/infer", json={"inputs": inputs, "parameters": {"reasons": 2}}).json()
        too_many = service.post("/v2/models/model/infer", json={"inputs": inputs, "parameters": {"reasons": 10**9}})
    assert expected.items() <= plain["answers"][0].items()
    assert expected.items() <= {output["name"]: output["data"][0] for output in tensors["outputs"]}.items()
    assert too_many.status_code == 400
