"""The band gate as a user meets it."""

import math

import numpy as np
import pandas as pd
import pytest
from sample_tables import blobs, loans
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent
from reticent.tables import read_table


def guard(rows, **options):
    return reticent.guard(rows, **{"target": rows.columns[-1], "dataset": "d", **options})


def no_response(model, rows):
    return (model.answer(rows).statuses == "abstained").mean()


def defaults(count, seed, base=-0.5):
    """Noisy labels; `base` sets how rare a default is."""
    generator = np.random.default_rng(seed)
    rows = (
        pd.DataFrame(generator.normal(size=(count, 4))).add_prefix("m").assign(sex=generator.choice(["f", "m"], count))
    )
    return rows.assign(bad=(generator.random(count) < expit(base + rows.m0 - 0.5 * rows.m1)).astype(int))


@pytest.mark.parametrize("model", ["logistic", "additive", "kernel-logistic", "naive-bayes"])
@pytest.mark.parametrize("classes", [2, 3])
def test_each_family_is_unlimited_despite_collinear_columns_and_rare_categories(model, classes):
    def awkward(count, seed):
        generator = np.random.default_rng(seed)
        rows = pd.DataFrame(generator.uniform(-2, 2, (count, 2))).add_prefix("m")
        scores, towns = np.c_[np.zeros(count), 1.5 * rows][:, :classes], generator.zipf(3, count)
        kinds = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
        return rows.assign(twin=2 * rows.m0, town=[f"t{town}" for town in towns], kind=kinds), scores.argmax(axis=1)

    guard(awkward(5000, 0)[0], model=model, out="guarded")
    loaded, (test, likeliest) = reticent.load("guarded"), awkward(500, 1)
    assert reticent.certify(loaded).budgets == reticent.bounds.Budgets(math.inf, math.inf, math.inf)
    answers = loaded.answer(test)
    answered = answers.statuses == "answered"
    assert answered.mean() > (0.15 if classes == 3 and model in ("additive", "kernel-logistic") else 0.5)
    assert (answers.predictions == likeliest.astype(str))[answered].mean() > 0.99
    assert np.array_equal(loaded.answer(test[::-1]).predictions[::-1], answers.predictions)


def test_the_additive_model_bends_where_the_logistic_one_cannot():
    rows = defaults(3000, 0).assign(bad=lambda rows: (rows.m0.abs() + 0.3 * rows.m1 > 0.7).astype(int))
    scores = guard(rows[:2000], model="additive").answer(rows[2000:]).by_target["bad"].scores[:, 1]
    assert roc_auc_score(rows.bad[2000:], scores) > 0.95


def test_by_default_no_ridge_costs_accuracy():
    """The signal is the small difference between two columns, which a heavy ridge would hide."""
    rows = defaults(5000, 0).assign(m0=lambda rows: rows.m2 + 0.03 * rows.m0)
    scores = guard(rows[:4000]).answer(rows[4000:]).by_target["bad"].scores[:, 1]
    heavy = guard(rows[:4000], ridge=0.01).answer(rows[4000:]).by_target["bad"].scores[:, 1]
    assert roc_auc_score(rows.bad[4000:], scores) > roc_auc_score(rows.bad[4000:], heavy) + 0.03


def test_the_rows_that_it_names_about_halve_the_rate(cli):
    test, small = defaults(10_000, 1), guard(defaults(3000, 0), out="guarded")
    printed, found = cli("certify guarded").out, cli("certify guarded --json").json
    assert "no answer ever contradicts" in printed and "would halve" in printed
    assert (found["max_queries"], found["basis"]) == ("unlimited", "asymptotic")
    assert 0.35 < no_response(guard(defaults(found["rows_to_halve"], 2)), test) / no_response(small, test) < 0.7


def test_it_claims_no_smaller_gamma_than_it_was_set_for():
    usual, strict = (guard(defaults(500, 0), gamma=gamma) for gamma in (0.05, 0.005))
    assert "--gamma 0.049" in reticent.certify(usual, gamma=0.049).reason
    assert (reticent.certify(usual, gamma=0.049).max_queries, reticent.certify(usual, gamma=0.2).max_queries) == (
        None,
        math.inf,
    )
    assert (reticent.certify(strict).gamma, reticent.certify(strict).max_queries) == (0.005, math.inf)
    assert strict.summary()["alpha"] > usual.summary()["alpha"]


def test_a_guard_that_would_only_give_the_common_class_takes_the_rare_ones_share_as_its_threshold(caplog):
    rows, test = defaults(5000, 0, base=-3.5), defaults(2000, 1, base=-3.5)
    assert guard(rows).summary()["threshold"] == pytest.approx(rows.bad.mean(), abs=0.001)
    assert "from its share of the rows" in caplog.text
    page = reticent.write_report(model := guard(rows, threshold=0.5), "r.html", operator=True).read_text()
    assert "hardly ever this guard's answer" in caplog.text
    assert "only ever answers" in page and "<bdi>sex</bdi>" in page
    groups = [tally for tally in model.defence.coverage.by_group if tally.column in ("sex", "m0")]
    assert (len(groups), sum(tally.rows for tally in groups)) == (2 + 4, 2 * 1000)
    caplog.clear()
    mended = guard(rows, threshold=0.05)
    labels = mended.answer(test).by_target["bad"]
    assert (reticent.certify(mended).max_queries, caplog.text) == (math.inf, "")
    assert expit(labels.scores[labels.codes == 0, 1]).max() < 0.05 < expit(labels.scores[labels.codes == 1, 1]).min()


def test_an_explicit_rate_is_met_and_the_rate_that_would_certify_is_named(caplog):
    """With 1,200 held-out rows the limits are over three standard errors."""
    rows, test = defaults(6000, 0), defaults(10_000, 1)
    narrow, wide = guard(rows, no_response=0.03), guard(rows, no_response=0.4)
    assert (no_response(narrow, test), no_response(wide, test)) == (
        pytest.approx(0.03, abs=0.016),
        pytest.approx(0.4, abs=0.05),
    )
    found = reticent.certify(narrow)
    assert (found.max_queries, reticent.certify(wide).max_queries) == (None, math.inf)
    assert f"One would at about {found.no_response_needed:.1%}" in caplog.text
    assert reticent.certify(guard(rows, no_response=round(found.no_response_needed, 3))).max_queries == math.inf


def test_the_margin_gate_meets_an_explicit_rate_though_its_pilot_fit_is_sharper():
    rows = loans(8000, 0)
    rows.loc[np.random.default_rng(0).permutation(8000)[1600:3200], "repaid"] = "no"  # none of these is a pilot row
    assert no_response(guard(rows, tau="paper"), rows) > 0.25
    assert no_response(guard(rows, tau="paper", no_response=0.1), rows) == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "cause"), [(defaults(60, 0), "60 rows are too few"), (defaults(300, 0, -4), "of a class")]
)
def test_too_few_rows_get_a_working_guard_and_no_certificate(rows, cause):
    found = reticent.certify(model := guard(rows, gate="band"))
    assert (found.max_queries, cause in found.reason) == (None, True)
    assert no_response(model, rows) < 0.3


def wide_table(seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=5000)
    points = generator.normal(size=(5000, 200)) + 0.2 * labels[:, None]
    return pd.DataFrame(points).add_prefix("m").assign(y=labels)


def test_noise_narrows_the_band_of_a_wide_table_for_few_queries_and_says_when_it_does_not():
    rows, options = wide_table(0), {"model": "naive-bayes", "gate": "band"}
    noisy, plain = guard(rows, max_queries=20, **options), guard(rows, max_queries=10**5, **options)
    assert "no narrower band for 100,000" in plain.defence.note
    assert noisy.defence.noisy_rates.no_response < 0.95 * plain.defence.noisy_rates.no_response
    assert 20 <= reticent.certify(noisy).max_queries < 100
    assert len(np.unique(noisy.answer(pd.concat([rows[:1]] * 10)).by_target["y"].scores[:, 1])) > 5

    # The scale of the noise can be measured, so it may not follow the rows of the fit.
    fitted = np.random.default_rng(0).permutation(len(rows))[1000:]
    rows.iloc[fitted] = wide_table(1).iloc[fitted]
    other = guard(rows, max_queries=20, **options)
    assert np.array_equal(other.defence.scorer.shapes, noisy.defence.scorer.shapes)
    assert "a different guard has answered" in reticent.certify(other).reason


@pytest.mark.parametrize(
    ("model", "rows"), [("tree", loans), ("neighbours", lambda count, seed: blobs(count, seed, spread=1.5))]
)
def test_any_learner_has_a_bound_on_its_error_and_repeats_its_answers(model, rows):
    """The bound is taken at a gamma of 0.001, which is this test's false-alarm rate."""
    model = guard(rows(1200, 0), model=model, out="guarded")
    found, test = reticent.certify("guarded", gamma=0.001), rows(3000, 1)
    answers = reticent.load("guarded").answer(test)
    answered = answers.statuses == "answered"
    assert (answers.predictions != test.iloc[:, -1])[answered].mean() < found.error_bound < 0.4
    assert found.max_queries is None and "does not cover an attacker" in found.promise
    assert np.array_equal(model.answer(test).predictions, answers.predictions)


def test_a_fitted_models_bound_holds_though_the_file_is_sorted():
    """The bound is taken at a gamma of 0.001, which is this test's false-alarm rate."""
    rows, test = (defaults(3000, seed)[["m0", "bad"]] for seed in (0, 1))
    model = guard(rows.sort_values("m0", key=abs), fitted=lambda points: points[:, 0], score_kind="margins")
    answers, found = model.answer(test), reticent.certify(model, gamma=0.001)
    assert (
        (answers.predictions != test.bad.astype(str))[answers.statuses == "answered"].mean() < found.error_bound < 0.4
    )
    assert "neither trained nor tuned" in found.promise


def test_any_learner_abstains_off_the_data_where_the_margin_gate_answers():
    generator = np.random.default_rng(0)
    line = generator.normal(size=(1500, 1)) + 0.05 * generator.normal(size=(1500, 6))
    rows = pd.DataFrame(line).add_prefix("m").assign(y=(generator.random(1500) < expit(2 * line[:, 0])).astype(int))
    far = read_table(pd.DataFrame(generator.uniform(-3, 3, (500, 6))).add_prefix("m"))
    assert no_response(guard(rows, model="tree", gate="margin"), far) < 0.3
    assert no_response(guard(rows, model="tree"), far) > 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gate": "bnad"}, "Did you mean 'band'"),
        ({"gate": "band", "tau": 1}, "--tau needs the margin gate"),
        ({"gate": "margin", "threshold": 0.2}, "--threshold the band"),
        ({"model": "additive", "alpha": 1}, "needs the band gate"),
        ({"fitted": lambda rows: rows["m0"], "gate": "band"}, "refits the model"),
        ({"threshold": 1}, "between 0 and 1"),
        ({"threshold": 0.2}, "two classes"),
        ({"gamma": 1e-6}, "0.001 or more"),
    ],
)
def test_bad_input_is_named_and_leaves_no_record(options, cause, ledger):
    with pytest.raises(reticent.InputError, match=cause):
        guard(blobs(200, 0), **options)
    assert not ledger.accounts()


def test_a_row_that_the_fit_has_no_evidence_on_gets_no_answer():
    rows = defaults(4000, 0).assign(m0=lambda rows: rows.m0.abs())
    for options in ({}, {"gate": "margin"}, {"model": "tree"}):
        model = guard(rows, **options)
        clear = rows[model.answer(rows).statuses == "answered"][:200]
        for change in ({"m0": np.nan}, {"sex": ""}, {"sex": "x"}, {"m0": -1}, {"m1": 1e4}):
            assert no_response(model, clear.assign(**change)) == 1, (options, change)


def test_copies_of_rows_do_not_narrow_the_band():
    rows, test = defaults(600, 0), defaults(3000, 1)
    assert no_response(guard(pd.concat([rows] * 10)), test) == pytest.approx(no_response(guard(rows), test), abs=0.03)


def test_dormant_accounts_are_no_copies_of_each_other():
    generator = np.random.default_rng(0)
    amounts = generator.gamma(2, 1, (3000, 2)).round(3) * (generator.random((3000, 1)) < 0.7)
    rows = pd.DataFrame(amounts, columns=["a", "b"])
    rows["y"] = (generator.random(3000) < 0.2 * rows.a.clip(upper=4)) * 1
    assert "copies" not in reticent.guard(rows, target="y", dataset="d").defence.note
