import math
from functools import partial

import numpy as np
import pytest
from sample_tables import loans, rare_loans
from sklearn import metrics

import reticent
from reticent.answers import Labels
from reticent.forecast import routes
from reticent.forecast.population import Population, risk_figures
from reticent.forecast.routes import least
from reticent.tables import Target, TaskRequest
from reticent.tables.reading.opening import read_task

OPTIONS = {"epsilon": 1, "target": "repaid", "classes": ["no", "yes"]}


def test_a_plan_is_near_what_real_runs_give_and_spends_nothing(ledger):
    """The answers vary by about a fifth from run to run, so a false alarm needs a four-sigma run."""
    planned = reticent.plan(rows=12_000, public=loans(900, 1), **OPTIONS).routes
    assert not ledger.accounts()
    private, queries = loans(12_000, 0), loans(8000, 2)
    student = reticent.train(private, dataset="d", insecure_seed=0, **OPTIONS)
    assert planned["train"].accuracy == pytest.approx(reticent.score(student, queries).accuracy, abs=0.04)
    for route, rule in (("teach", "stable"), ("teach --rule gaussian", "gaussian")):
        with pytest.raises(reticent.Exhausted) as end:
            reticent.teach(private, dataset="d", rule=rule, insecure_seed=0, **OPTIONS).answer(queries)
        assert 0.5 < planned[route].answers / (end.value.answers.statuses == "answered").sum() < 2


def test_what_a_goal_is_said_to_need_reaches_it(cli):
    loans(150, 1).to_csv("public.csv", index=False)
    command = "plan --public public.csv --target repaid --epsilon 1 --json --rows"
    short = cli(command, 1500, "--answers", 300).json
    (need,) = short["needs"]
    assert (need["is_met"], short["routes"]["train"]["answers"]) == (False, "unlimited")
    assert (
        short["routes"]["teach"]["answers"] < 300 < 1.2 * cli(command, need["rows"]).json["routes"]["teach"]["answers"]
    )


def test_a_plan_leads_with_auc_where_a_class_is_rare(cli, monkeypatch):
    monkeypatch.setattr("reticent.api.planning._ROUTES", {"train": partial(routes.student, method="descent")})
    monkeypatch.setattr("reticent.forecast.routes._RUNS_ON_A_SMALL_TABLE", 1)
    rare_loans(1500, 1).to_csv("public.csv", index=False)
    forecast = reticent.plan(rows=12_000, public="public.csv", **OPTIONS)
    planned = forecast.routes["train"]
    assert forecast.rare.label == "no" and planned.auc > 0.6 and planned.precision > forecast.rare.prevalence
    monkeypatch.setattr("reticent.api.planning.plan", lambda **given: forecast)
    shown = cli("plan --rows 12000 --epsilon 1").out
    assert shown.index(f"{planned.auc:.3f}") < shown.index("'no' is rare") < shown.index(f"{planned.accuracy:.1%}")


def test_a_plans_risk_figures_are_scikit_learns_whatever_the_order_of_the_classes():
    rows, task = read_task(rare_loans(3000, 0), TaskRequest("repaid"))
    population = Population.of(task, Target("repaid", ("no", "yes")), rows, "")
    is_case = population.truth == 0
    risks = 0.1 * is_case + 0.2 * np.random.default_rng(0).random(len(is_case))
    is_flagged = risks > 1 - population.rare.threshold
    assert risk_figures(population, Labels(("yes", "no"), None, None, np.c_[1 - risks, risks])) == pytest.approx(
        {
            "auc": metrics.roc_auc_score(is_case, risks),
            "recall": metrics.recall_score(is_case, is_flagged),
            "precision": metrics.precision_score(is_case, is_flagged),
            "brier": metrics.brier_score_loss(is_case, risks),
            "mean_risk": risks.mean(),
        }
    )


def test_made_up_rows_are_called_so_and_a_refusal_gives_its_reason(cli, monkeypatch):
    monkeypatch.setattr("reticent.forecast.population.MADE_UP_ROWS", 600)
    printed = cli("plan --rows 30 --epsilon 1 --classes a,b,c")
    assert (printed.status, "Warning" in printed.err) == (0, False)
    assert "600 made-up rows" in printed.out
    assert "can answer nothing" in printed.out


@pytest.mark.parametrize(("start", "is_met"), [(10, False), (10**6, True)])
def test_the_search_ends_just_past_the_least_that_is_enough(start, is_met):
    assert 4321 <= least(lambda rows: rows >= 4321, start, (100, 10**8), is_met=is_met) < 1.4 * 4321
    assert least(lambda rows: rows >= math.inf, start, (100, 10**8), is_met=False) is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--rows 0", "whole number"), ("--rows 9 --accuracy 85", "a share"), ("--rows 9 --public few.csv", "needs 40")],
)
def test_a_bad_plan_names_its_fault(cli, arguments, cause):
    loans(9, 0).to_csv("few.csv", index=False)
    outcome = cli(f"plan --epsilon 1 {arguments}")
    assert (outcome.status, cause in outcome.err) == (2, True)
