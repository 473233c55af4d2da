"""Odds ratios and the private guard. tests/truths tests their coverage."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from starlette.testclient import TestClient

import reticent
from reticent import InputError
from reticent.service.server import create_app
from reticent.training.odds_ratios.fit import noise_bound

pytestmark = pytest.mark.usefixtures("few_made_up_rows")


def patients(count, seed=0):
    generator = np.random.default_rng(seed)
    age, ward = (
        generator.integers(20, 90, count),
        generator.choice(["heart", "lung", "other"], count, p=[0.5, 0.3, 0.2]),
    )
    odds = 0.04 * (age - 55) + 0.7 * (ward == "lung") - 0.5
    return pd.DataFrame(
        {"age": age, "ward": ward, "died": np.where(generator.random(count) < expit(odds), "yes", "no")}
    )


def trained(rows, **options):
    options = {"target": "died", "epsilon": 1, "dataset": "d", "insecure_seed": 0} | options
    return reticent.train(rows, model="odds-ratios", **options)


def test_terms_are_in_the_users_units_and_reach_every_output(cli):
    model = trained(rows := patients(8000), out="model")
    cells = sm.add_constant(pd.get_dummies(rows[["age", "ward"]], drop_first=True, dtype=float))
    plain = np.exp(sm.Logit(rows.died == "yes", cells).fit(disp=False).params * [1, 10, 1, 1])
    age, lung, other = cli("explain model --json --plot forest.png").json["terms"]
    assert (age["column"], age["value"], age["per"]) == ("age", None, 10) and age["low"] < plain.age < age[
        "high"
    ] < 1.65
    assert (lung["value"], lung["reference"], lung["per"]) == ("lung", "heart", None)
    assert lung["low"] < plain.ward_lung < lung["high"] < 2.8 and other["low"] < 1 < other["high"]
    risks = model.answer(pd.DataFrame({"age": [50, 60], "ward": "heart"})).by_target["died"].scores
    assert np.divide(*(risks[::-1, 1] / risks[::-1, 0])) == pytest.approx(age["odds_ratio"], rel=1e-5)
    assert "ward: lung against heart" in cli("explain model").out and Path("forest.png").stat().st_size > 5000
    assert "ward: lung against heart" in reticent.write_report("model", "page.html").read_text()
    reticent.export("model", "exported")
    assert json.loads(Path("exported/export.json").read_text())["terms"] == [age, lung, other]
    assert pd.read_csv("exported/points.csv").low[0] == pytest.approx(age["low"], rel=1e-5)
    turned = reticent.explain(model.deciding(positive="no")).terms[0]
    assert turned.low == pytest.approx(1 / age["high"])


def test_a_row_without_evidence_gets_the_widest_interval():
    rows = pd.DataFrame({"age": [50, 50, None, 5000], "ward": ["heart", "moon", "heart", "heart"]})
    answers = trained(patients(4000)).answer(rows, interval=0.9).to_frame()
    assert 0.25 < answers.lower[0] < answers.upper[0] < 0.42
    assert answers.lower[1:].tolist() == [0] * 3 and answers.upper[1:].tolist() == [1] * 3


def test_too_many_columns_are_chosen_among_on_other_people_and_a_copy_is_dropped():
    rows = patients(5000)
    wide = rows.join(pd.DataFrame(np.random.default_rng(1).normal(size=(5000, 25)).round(2)).add_prefix("x"))
    model = trained(wide)
    assert "age" in model.columns and len(model.columns) < 12 and len(model.receipt.slices_apart) == 1
    assert trained(wide, features="age,x1,x2").columns == ["age", "x1", "x2"]
    copied = trained(rows.assign(months=12 * rows.age))
    assert len(copied.columns) == 2 and all(term.low for term in reticent.explain(copied).terms)


def test_too_few_events_keep_the_model_and_give_no_interval():
    rows = patients(1500).assign(died=["yes"] * 8 + ["no"] * 1492)
    model = trained(rows, classes=["no", "yes"])
    assert not any(term.low for term in reticent.explain(model).terms) and "would help" in model.receipt.notes[-1]
    assert (model.answer(rows).predictions == "no").mean() > 0.9
    with pytest.raises(InputError, match="no intervals"):
        model.answer(rows, interval=0.9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "ward"}, "two classes"),
        ({"increasing": "age"}, "--increasing"),
        ({"exclude": "ward"}, "holds text"),
        ({"weight": "age"}, "--weight"),
    ],
)
def test_what_has_no_odds_ratio_is_refused_before_the_charge(options, cause, ledger):
    rows = patients(500).assign(note=[f"was seen on day {day}" for day in range(500)])
    with pytest.raises(InputError, match=cause):
        trained(rows, **{"exclude": "note"} | options)
    assert not ledger.standing("d").history


def test_a_private_guard_is_published_charged_and_certified(cli, ledger):
    patients(8000).to_csv("rows.csv", index=False)
    made = cli("guard rows.csv --target died --epsilon 1 --threshold 0.4 --out guarded --json").json
    assert made["safe_to_publish"] and made["certificate"]["max_queries"] == "unlimited"
    assert ledger.account("rows").epsilon_spent == 1 and cli("certify guarded --json").json["epsilon"] == 1
    rows = pd.DataFrame({"age": [25, 57, 88, 25], "ward": ["heart"] * 3 + ["moon"]})
    answers = reticent.load("guarded").answer(rows, reasons=1).to_frame()
    assert answers.prediction.tolist() == ["no", "", "yes", ""] and answers.reason_1[2].startswith("age")
    with TestClient(create_app(["guarded"])) as service:
        served = service.post("/predict/guarded", json={"rows": rows.to_dict("records"), "interval": 0.9})
        assert served.text.count("abstained") == 2 and "lower" in served.text
    assert "unlimited queries" in reticent.write_report("guarded", "page.html").read_text()
    assert reticent.certify("guarded", gamma=0.01).max_queries is None
    assert "would answer" in cli("export guarded").err
    assert "takes no --ridge" in cli("guard rows.csv --target died --epsilon 1 --ridge 1 --out other").err


@pytest.mark.parametrize("size", [2, 5, 20, 60])
def test_the_bound_on_the_noise_holds_and_is_not_loose(size):
    """If it failed just 0.5% of the time, more than 22 failures would have a chance of 3 in 10,000."""
    noise = np.random.default_rng(0).standard_normal((2000, size, size))
    largest = np.linalg.eigvalsh(noise + noise.swapaxes(1, 2))[:, -1] / 2
    assert (largest > noise_bound(size, 0.005)).sum() <= 22 and (largest > 0.6 * noise_bound(size, 0.005)).sum() > 22


def test_kantorovichs_constant_bounds_the_square_of_an_inverse():
    generator, worst = np.random.default_rng(0), 0
    for _ in range(3000):
        lower, more = np.diag([0.2, 0.7, 1.5]), generator.normal(size=(3, 1)) * generator.exponential(2)
        worst = max(worst, np.linalg.norm(np.linalg.solve(lower + more @ more.T, lower), 2) ** 2)
    assert 1.5 < worst <= 1.7**2 / (4 * 0.2 * 1.5)


def test_a_number_with_two_values_and_a_special_code_each_get_their_own_term():
    generator = np.random.default_rng(0)
    score, (is_unscored, is_long) = (
        generator.normal(680, 50, 20_000).round(),
        generator.random((2, 20_000)) < [[0.1], [0.3]],
    )
    odds = np.where(is_unscored, 0.8, -0.012 * (score - 680)) + 0.5 * is_long - 1.5
    rows = pd.DataFrame({"score": np.where(is_unscored, -1, score), "term": np.where(is_long, 60, 36)})
    rows["died"] = (generator.random(len(rows)) < expit(odds)) * 1
    for seed in range(4):
        model = trained(rows, insecure_seed=seed, epsilon=3)
        score, code, term = reticent.explain(model).terms
        found = np.log([score.odds_ratio, code.odds_ratio, term.odds_ratio]) / [score.per / 100, 1, term.per / 24]
        assert code.value == "-1" and found == pytest.approx([-1.2, 0.8, 0.5], abs=0.25)
        assert model.decisions()[0].flagged < 0.05


def test_odds_ratios_are_never_lost_in_silence(ledger):
    model = trained(rows := patients(4000))
    with pytest.raises(reticent.InputError, match="cannot be continued"):
        reticent.train(rows, start_from=model, epsilon=1)
    with pytest.raises(reticent.InputError, match="two classes"):
        trained(rows.assign(died=np.arange(len(rows))))
    assert len(ledger.standing("d").history) == 1
