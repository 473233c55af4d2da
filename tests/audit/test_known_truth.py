"""`reticent audit --known-truth`."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import blobs
from sklearn.tree import DecisionTreeClassifier

import reticent
from reticent.audit.known_truth import TRUTH_ATTACKS, audit_known_truth
from reticent.audit.points import Reach
from reticent.audit.robustness import Plan
from reticent.audit.subjects import open_gate
from reticent.audit.truths import Contender, Trial
from reticent.guards.gate import MARGINS
from reticent.privacy.noise import SeededEntropy
from reticent.tables import read_table

pytestmark = pytest.mark.usefixtures("files")


def test_a_right_change_is_no_win_and_the_first_mistake_comes_when_chance_says():
    """A uniform input is a mistake with chance 0.05, so the mean wait over 200 games is 20, to 4 standard errors."""
    table = read_table(pd.DataFrame({"x": np.random.default_rng(0).uniform(-1, 1, 500)}))

    def shifted(by):
        return lambda rows: rows.numbers("x")[:, None] - by

    contenders = {name: Contender(shifted(by), open_gate(MARGINS)) for name, by in (("true", 0), ("out", 0.1))}
    plan = Plan(Reach(unrestricted=True), tuple(TRUTH_ATTACKS), 150, 200, 600)
    found = audit_known_truth([Trial("network", shifted(0), table, contenders)], {"x": None}, plan, SeededEntropy(0))
    true, out = found.records["network"].values()
    assert not any(np.isfinite(firsts).any() for firsts in true.firsts.values())
    assert out.mistakes_on_uniform_inputs == pytest.approx(0.05, abs=0.005)
    assert np.minimum(out.firsts["uniform"], 150).mean() == pytest.approx(20, abs=5.6)
    assert out.best_attack == "gate-aware"


def test_a_certified_band_holds_against_its_ideal_model_where_the_bare_model_falls(cli):
    reticent.guard("loans.csv", target="repaid", threshold=0.4, out="guarded")
    command = "audit guarded loans.csv --known-truth --attack gate-aware --queries 15 --rows 20 --seed 0"
    assert "median queries" in cli(command).out
    found = reticent.audit_model(
        "guarded", "loans.csv", known_truth=True, attacks=["gate-aware"], queries=25, rows=20, seed=0
    ).as_json()
    ideal, network = found["known_truth"]["trials"]
    bare, _, margin, band = ideal["contenders"]
    assert (ideal["truth"], network["truth"], found["attacks"]) == ("ideal model", "network", [])
    assert bare["best_attack"]["success_rate"] > 0.5
    assert (band["best_attack"]["success_rate"], band["best_attack"]["median_queries"]) == (0, None)
    assert margin["no_response"] == pytest.approx(band["no_response"], abs=0.03)


def test_a_learner_is_refitted_with_its_settings_and_the_report_shows_it():
    rows, learner = blobs(400, 0, classes=3, spread=1.5), DecisionTreeClassifier(max_depth=3, class_weight={"k1": 2})
    model = reticent.guard(rows, target="kind", model=learner, dataset="d")
    reticent.audit_model(model, rows, known_truth=True, attacks=["uniform"], queries=3, rows=5, out="audit")
    assert "<th>band gate</th>" in reticent.write_report(model, "r.html", operator=True, audit="audit").read_text()


def test_what_cannot_be_refitted_is_refused():
    rows = blobs(300, 0, classes=2)
    with pytest.raises(reticent.InputError, match="not --fitted"):
        fitted = reticent.guard(rows, target="kind", fitted=lambda points: points[:, 0], dataset="d")
        reticent.audit_model(fitted, rows, known_truth=True)
    with pytest.raises(reticent.InputError, match="needs 200 labelled rows"):
        reticent.audit_model(fitted, rows[:50], known_truth=True)
    with pytest.raises(reticent.InputError, match="needs --known-truth"):
        reticent.audit_model(fitted, rows, attacks=["gate-aware"])
