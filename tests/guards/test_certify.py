"""What `certify` says about margin gates and teachers. The bounds themselves are tested in test_bounds*.py."""

import math

import numpy as np
import pandas as pd
import pytest
from odd_learners import NearestMean
from sample_tables import blobs, loans
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

import reticent
from reticent.features.encoding import Representation, fit_encoder
from reticent.guards.bounds import Game, Spread, linear_budgets
from reticent.guards.bounds.linear import _covariances
from reticent.guards.gate import MarginGate
from reticent.guards.margin import Box, Certifier, LinearScorer, SecretFit, fit_family, frame_family
from reticent.tables import NumberColumn, read_table


def logistic_rows(count, columns, seed=0, strength=6):
    generator = np.random.default_rng(seed)
    points = generator.uniform(-1, 1, (count, columns))
    margins = points @ np.resize([1, -1], columns) * strength / math.sqrt(columns)
    return pd.DataFrame(points).add_prefix("m").assign(y=(generator.random(count) < expit(margins)).astype(int))


def guard(rows, **options):
    return reticent.guard(rows, **{"target": "y", "dataset": "d", "gate": "margin", **options})


def test_logistic_regression_on_100_000_rows_of_5_columns_is_unlimited(cli):
    guard(logistic_rows(100_000, 5), out="guarded")
    found = cli("certify guarded --json").json
    assert (found["max_queries"], found["basis"]) == ("unlimited", "asymptotic")
    assert any("normal" in assumption for assumption in found["assumptions"])
    printed = " ".join(cli("certify guarded --paper").out.split())
    assert all(
        word in printed
        for word in ("any number of queries", "a single input", "Paper", "Assumptions", "not with the true label")
    )


def test_the_breast_cancer_table_certifies_nothing_and_says_how_many_rows_would(cli):
    model = guard(load_breast_cancer(as_frame=True).frame, target="target", out="guarded")
    found = cli("certify guarded --json").json
    assert (found["max_queries"], found["basis"], model.usage().allowed) == (None, "none", None)
    assert found["rows_needed"] > 569
    assert "no certificate" in cli("certify guarded").out


def test_the_rows_that_it_estimates_are_about_enough():
    needed = reticent.certify(guard(logistic_rows(4000, 5))).rows_needed
    assert reticent.certify(guard(logistic_rows(3 * needed, 5), dataset="more")).max_queries
    assert not reticent.certify(guard(logistic_rows(needed // 3, 5), dataset="fewer")).max_queries


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows.assign(twin=2 * rows["m0"]), "singular"),
        (lambda rows: rows.assign(y=rows["m0"] > 0).query("abs(m0) > 0.1"), "separable"),
        (lambda rows: rows[:12], "too few"),
    ],
)
def test_a_doubtful_fit_works_and_gets_a_reason_and_never_a_number(spoil, cause):
    rows = spoil(logistic_rows(100_000, 3))
    model = guard(rows)
    found = reticent.certify(model)
    assert (found.max_queries, found.budgets.single, found.basis) == (None, None, "none")
    assert cause in found.reason
    assert "answered" in model.answer(rows[:50]).statuses


@pytest.mark.parametrize(
    ("family", "classes"),
    [("logistic", 2), ("logistic", 3), ("kernel-logistic", 2), ("naive-bayes", 2), ("naive-bayes", 3)],
)
def test_the_estimated_covariance_matches_the_spread_of_many_refits(family, classes):
    # Over 150 refits a variance is known to 12%, so the limits are four standard errors.
    def draw(seed):
        frame = blobs(2500, seed, classes=classes, columns=2, spread=2)
        return read_table(frame), frame["kind"].str[1:].astype(int).to_numpy()

    (pilot, codes), schema = draw(0), dict.fromkeys(["m0", "m1"], NumberColumn((-5, 5)))
    box = Box.fit(fit_encoder(schema, pilot, Representation(), made_up=False), schema, pilot)
    frame = frame_family(family, box, pilot, codes, classes)
    fits = [fit_family(frame, *draw(seed), classes, 1e-3, None) for seed in range(1, 151)]
    weights = np.stack([scorer.weights.T.ravel() for scorer, _ in fits])
    values, directions = np.linalg.eigh(fits[0][1].covariance)
    assert (weights @ directions[:, -2:]).var(axis=0, ddof=1) == pytest.approx(values[-2:], rel=0.48)


def test_classes_whose_rows_are_all_alike_get_a_working_guard():
    rows = pd.DataFrame({"m": [0, 1] * 500, "y": [0, 1] * 500})
    assert "singular" in reticent.certify(guard(rows, model="naive-bayes")).reason


def test_every_query_is_projected_into_the_domain():
    wild = read_table({"income": [1e300, -1e300, None], "debt": ["?", 1e9, -np.inf], "home": ["boat", "", "owns"]})
    for family, order in [("logistic", np.inf), ("naive-bayes", np.inf), ("kernel-logistic", 2)]:
        features = guard(loans(1000, 0), target="repaid", model=family).defence.scorer.features(wild)
        assert np.linalg.norm(features, order, axis=1).max() <= 1 + 1e-12


def test_the_gate_owes_nothing_to_the_rows_of_the_deployed_fit():
    rows = logistic_rows(20_000, 3)
    changed = rows.copy()
    deployed = np.random.default_rng(0).permutation(len(rows))[4000:]
    changed.iloc[deployed] = logistic_rows(16_000, 3, seed=1, strength=2).to_numpy()
    first, second = guard(rows).defence, guard(changed).defence
    assert first.gate == second.gate
    assert np.array_equal(first.scorer.box.centres, second.scorer.box.centres)
    assert not np.allclose(first.scorer.weights, second.scorer.weights, rtol=0.1)


def two_clouds(count, columns, gap):
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=count)
    points = np.where(generator.random((count, columns)) < 0.5 + gap * (labels[:, None] - 0.5), 1, -1)
    return pd.DataFrame(points).add_prefix("m").assign(y=labels)


@pytest.mark.parametrize(
    "options", [{"model": "naive-bayes"}, {"model": "kernel-logistic", "ridge": 0.05}, {"ridge": 3}], ids=str
)
def test_each_family_can_earn_a_finite_sample_certificate(options):
    found = reticent.certify(guard(two_clouds(60_000, 9, 0.8), **options))
    assert (found.max_queries, found.basis) == (math.inf, "finite-sample")


def test_a_declared_covariance_bound_is_taken_and_is_refused_if_the_rows_refute_it():
    rows = two_clouds(10_000, 100, 0.3)
    schema = {"columns": {name: {"range": [-1, 1]} for name in rows.columns[:-1]}}
    options = {"model": "naive-bayes", "alpha": 3, "tau": 1, "schema": schema}
    assert reticent.certify(guard(rows, covariance_bound=1, **options)).max_queries
    with pytest.raises(reticent.InputError, match="refute"):
        guard(rows, covariance_bound=0.1, **options)


def test_noise_that_swamps_the_threshold_certifies_nothing():
    assert reticent.certify(guard(logistic_rows(5000, 2), alpha=0.001, tau=10)).max_queries is None


def test_the_budget_defaults_to_the_certificate_and_a_refit_renews_nothing():
    rows, options = two_clouds(12_000, 200, 0.3), {"model": "naive-bayes", "alpha": 2.2, "tau": 0.4}
    model = guard(rows, **options)
    certified = reticent.certify(model).max_queries
    assert 0 < certified == model.usage().allowed < len(rows)
    with pytest.raises(reticent.Exhausted):
        model.answer(rows)
    again = guard(rows, **options)
    found = reticent.certify(again)
    assert (found.max_queries, found.used, found.used_up) == (certified, certified, True)
    with pytest.raises(reticent.Exhausted, match="does not renew"):
        again.answer(rows[:1])


@pytest.mark.parametrize(
    "release",
    [
        lambda rows: reticent.train(rows[:2000], target="y", epsilon=3, dataset="d"),
        lambda rows: reticent.teach(rows[:2000], target="y", epsilon=3, dataset="d").answer(rows[:1]),
        lambda rows: reticent.teach(rows[:2000], target="y", epsilon=3, dataset="d", fallback=0.3),
        lambda rows: guard(rows, model="logistic").answer(rows[:1]),
    ],
    ids=["a student", "teachers", "a fallback", "another guard"],
)
def test_another_release_from_the_same_rows_voids_a_finite_budget_and_no_unlimited_one(release):
    rows = two_clouds(5000, 5, 0.8)
    model = guard(rows, model="naive-bayes")
    before = reticent.certify(model)
    release(rows)
    after = reticent.certify(model)
    assert (before.max_queries, after.max_queries) == (math.inf, math.inf)
    assert (before.budgets.session > 0, after.budgets.session) == (True, None)


TEACH = {
    "target": "kind",
    "epsilon": 2,
    "dataset": "d",
    "rule": "gaussian",
    "alpha": 0.3,
    "teachers": 800,
    "classes": ["k0", "k1"],
}


def test_teachers_with_a_threshold_carry_both_guarantees_and_never_replay(cli):
    model = reticent.teach(blobs(8000, 0, classes=2), out="teachers", **TEACH)
    found = cli("certify teachers --json").json
    assert (found["basis"], found["epsilon"]) == ("finite-sample", 2)
    assert 50 < model.usage().allowed <= found["max_queries"] <= found["single"]
    rule, (_, paid) = model.stored.rule, model.receipt.slices
    assert (rule.sigma >= paid.sigma, rule.allowed) == (True, paid.releases)
    same = pd.concat([blobs(1, 1, classes=2)] * 20)
    assert len(np.unique(model.answer(same).by_target["kind"].scores[:, 0])) > 1
    assert model.usage().used == 20
    midway = blobs(500, 1, classes=2).drop(columns="kind").mean().to_frame().T
    assert "abstained" in model.answer(pd.concat([midway] * 20)).statuses


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"alpha": 0}, "--alpha"),
        ({"alpha": 0, "rule": "stable"}, "--rule gaussian"),
        ({"classes": None}, "--classes"),
        ({"fallback": 0.3}, "fallback"),
        ({"teacher": NearestMean()}, "custom teacher"),
        ({"insecure_seed": 1}, "seed"),
        ({"teachers": 30, "queries": 1}, "even before any query"),
    ],
)
def test_teachers_get_no_certificate_where_its_assumptions_fail(change, cause):
    found = reticent.certify(reticent.teach(blobs(8000, 0, classes=2), **TEACH | change))
    assert found.max_queries is None
    assert cause in found.reason


def test_a_fit_that_is_mostly_error_is_not_taken_for_the_ideal_one():
    """Two nearly collinear columns and labels of pure noise, so every confident answer is a mistake.

    A sound certificate is given in at most 5% of fits and in fact in none of these, so this cannot fail by chance.
    """
    covariance, generator, game = 3 * np.array([[1, -0.999], [-0.999, 1]]), np.random.default_rng(0), Game(1.5, 0.15)
    fits = [w for w in generator.multivariate_normal([0, 0], covariance, 30) if np.abs(w).sum() > game.alpha]
    naive = [linear_budgets(Spread.on_box(covariance, w), game).mixed == math.inf for w in fits]
    assert any(naive)  # so these are fits on which the shortcut goes wrong
    for weights in fits:
        scorer = LinearScorer("logistic", None, None, weights[:, None], np.zeros(1))
        evidence = SecretFit(1000, 500, covariance, "", 0, 1e-4, 0.0, None)
        assert Certifier(scorer, evidence).certificate(MarginGate("margins", 1.5, 0.15)).max_queries is None


def test_the_covariance_that_fitted_weights_give_covers_the_ideal_one():
    """It may fail for a share `fitted_risk` of fits: 0.001, and so for more than 3 of 300 once in 4,000 seeds."""
    generator = np.random.default_rng(0)
    root, ideal = generator.normal(size=(4, 4)), 12 * generator.normal(size=4)
    covariance = root @ root.T
    reduced = covariance - np.outer(ideal, ideal) / (ideal @ np.linalg.solve(covariance, ideal))
    bounds = [_covariances(covariance, w, 2, 1e-3)[1][0] for w in generator.multivariate_normal(ideal, covariance, 300)]
    assert sum(np.linalg.eigvalsh(bound - reduced)[0] < 0 for bound in bounds) <= 3
