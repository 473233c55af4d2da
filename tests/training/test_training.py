"""What a user gets from `train` with defaults. Noise is seeded, so each figure is repeatable."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from private_rows import private
from sample_tables import blobs, loans, rare_loans, with_people
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import reticent
from reticent.evaluation.sample import Sample
from reticent.privacy.noise import SeededEntropy
from reticent.tables import Target
from reticent.training.estimate import buy_estimate

TEST = loans(4000, 2)


def train(data, **options):
    return reticent.train(data, **{"target": "repaid", "epsilon": 1, "dataset": "d", "insecure_seed": 0, **options})


def accuracy(model, rows=TEST):
    return reticent.score(model, rows).accuracy


def test_nothing_but_the_rows_is_needed_and_auto_says_what_it_did():
    model = train(loans(6000, 0))
    assert accuracy(model) > 0.93
    assert (model.receipt.method, "synthetic" in model.receipt.reason) == ("descent", True)
    assert train(loans(2000, 0), teacher="tree").receipt.method == "votes"


def test_a_large_epsilon_approaches_a_learner_without_privacy():
    def ring(seed):
        points = np.random.default_rng(seed).normal(size=(4000, 3))
        return pd.DataFrame(points).add_prefix("m").assign(repaid=(points**2).sum(axis=1) > 2.4)

    private, test = ring(0), ring(1)
    plain = HistGradientBoostingClassifier().fit(private.iloc[:, :3], private["repaid"])
    assert accuracy(train(private, epsilon=100), test) > plain.score(test.iloc[:, :3], test["repaid"]) - 0.01


@pytest.mark.parametrize("with_public", [False, True])
def test_constant_and_empty_columns_infinities_and_outliers_do_no_harm(with_public):
    def spoiled(frame):
        frame = frame.assign(site="north", version=3, blank=np.nan, row_id=np.arange(len(frame)))
        frame.loc[::200, "income"], frame.loc[1::200, "debt"], frame.loc[2::500, "debt"] = 1e200, np.inf, -1e9
        return frame

    public = loans(600, 1) if with_public else None
    clean = train(loans(6000, 0), public=public)
    messy = train(spoiled(loans(6000, 0)), public=spoiled(public) if with_public else None)
    assert accuracy(messy, spoiled(TEST)) > accuracy(clean, spoiled(TEST)) - 0.015
    assert "row_id" not in messy.encoder.names
    assert any("'row_id'" in note and "identifiers" in note for note in messy.receipt.notes)


@pytest.mark.parametrize(
    "public",
    [
        loans(24, 1),
        loans(1000, 1).assign(income=lambda frame: frame["income"] / 1000),
        loans(3000, 1).query("home == 'rents' and debt > 0.7"),
        loans(1000, 1).assign(debt=""),
    ],
    ids=["two dozen", "other units", "other people", "a column left empty"],
)
def test_poor_public_rows_do_no_worse_than_none(public):
    assert accuracy(train(loans(6000, 0), public=public)) > accuracy(train(loans(6000, 0))) - 0.01


def test_too_few_rows_get_a_warning_that_names_what_would_help(caplog):
    model = train(loans(400, 0), epsilon=0.3, classes=["no", "yes"], public=loans(300, 1))
    (note,) = model.receipt.notes
    assert note in caplog.text
    assert f"about {model.receipt.noisy_units} units" in note
    assert "rows would help, or epsilon" in note


def test_a_delta_above_one_over_the_count_gets_a_warning():
    assert "Try --delta 1e-05" in train(loans(3000, 0), delta=0.001).receipt.notes[0]


def test_many_classes_and_units():
    model = train(with_people(blobs(12_000, 0, classes=20, columns=8), 0, 2), target="kind", unit="person", epsilon=3)
    assert accuracy(model, blobs(2000, 1, classes=20, columns=8)) > 0.97


def rare_outcomes(count, seed):
    generator = np.random.default_rng(seed)
    signs = generator.normal(size=(count, 4))
    chance = 1 / (1 + np.exp(4 - 1.5 * signs[:, 0] - signs[:, 1]))
    return pd.DataFrame(signs).add_prefix("m").assign(
        repaid=np.where(generator.random(count) < chance, "yes", "no")
    ), chance


def test_probabilities_are_calibrated_and_the_decision_can_be_moved():
    (private, _), (test, chance) = rare_outcomes(20_000, 0), rare_outcomes(10_000, 1)
    plain, balanced, cautious = (train(private, **o) for o in ({}, {"class_weight": "balanced"}, {"threshold": 0.2}))
    models = [train(private, insecure_seed=1), train(private, insecure_seed=2), plain]  # one is off by about 7%
    runs = np.array([model.answer(test).by_target["repaid"].scores[:, 1] for model in models])
    for low, high in [(0, 0.05), (0.05, 0.2), (0.2, 1)]:
        band = (runs >= low) & (runs < high)
        assert runs[band].mean() == pytest.approx(np.tile(chance, (3, 1))[band].mean(), rel=0.12, abs=0.01)
    scores = runs[-1]
    assert reticent.score(balanced, test).balanced_accuracy > reticent.score(plain, test).balanced_accuracy + 0.1
    assert np.array_equal(cautious.answer(test).predictions == "yes", scores > 0.2)
    assert np.array_equal(train(private, class_weight={"yes": 4}).answer(test).predictions == "yes", scores > 0.2)


def test_rare_categories_get_their_own_risks():
    """Each has 200 rows, so the limits are over three standard errors wide."""
    generator, risks = np.random.default_rng(0), {"general": 0.3, "burns": 0.8, "eyes": 0.05}
    wards = pd.Series(generator.choice(list(risks), 20_000, p=[0.98, 0.01, 0.01]))
    rows = pd.DataFrame({"ward": wards, "repaid": np.where(generator.random(20_000) < wards.map(risks), "yes", "no")})
    answers = train(rows, epsilon=8).answer(pd.DataFrame({"ward": list(risks)}))
    assert answers.by_target["repaid"].scores[:, 1] == pytest.approx(list(risks.values()), abs=0.1)


@pytest.mark.parametrize("model", [None, "tree"])
def test_an_estimate_can_be_bought(model):
    student = train(loans(6000, 0), estimate=True, model=model, epsilon=2)
    (estimate,) = student.receipt.estimates
    assert abs(estimate.accuracy - accuracy(student)) < estimate.high - estimate.low < 0.12  # four sigmas
    assert estimate.risks is None


def test_an_estimate_leads_with_auc_where_a_class_is_rare(cli):
    """Each interval is widened to five sigmas, so a false alarm has a chance of 3e-6."""
    rare_loans(6000, 0).to_csv("rare.csv", index=False)
    shown = cli("train rare.csv --target repaid --epsilon 8 --estimate --insecure-seed 0 --out model").out
    student, test = reticent.load("model"), rare_loans(20_000, 1)
    risks, is_case = student.receipt.estimates[0].risks, test.repaid == "no"
    labels = student.answer(test, threshold=risks.threshold).by_target["repaid"]
    is_flagged, risk = labels.predictions == "no", labels.scores[:, labels.classes.index("no")]
    truth = [roc_auc_score(is_case, risk), is_flagged[is_case].mean(), is_case[is_flagged].mean(), risk.mean()]
    for figure, value in zip(risks.figures.values(), [*truth, is_case.mean()], strict=True):
        assert abs(figure.value - value) < 1.3 * (figure.high - figure.low) < 0.35
    assert risks.positive == "no" and risks.recall.low > 0.5 and shown.index("AUC") < shown.index("% accurate on")


class AlwaysOne:
    target = Target("y", ("0", "1"))

    def decide_apart(self, encoder, rows):
        return np.ones(len(rows))


@pytest.mark.parametrize(("rows", "rate"), [(300, 0.7), (3000, 0.97), (50_000, 0.6)])
def test_the_estimates_interval_covers_the_truth(rows, rate):
    # A coverage of 95% fails this with a chance of 1e-4, and a coverage of 85% passes with a chance under 1e-3.
    generator, entropy, covered = np.random.default_rng(0), SeededEntropy(0), 0
    for _ in range(500):
        data = private({"y": (generator.random(rows) < rate).astype(int)}, entropy=entropy)
        found = buy_estimate(Sample(data), None, AlwaysOne(), 1, 0.04 if rows > 300 else 0.9)
        covered += found.low <= rate <= found.high
    assert stats.binomtest(covered, 500, 0.95, alternative="less").pvalue > 1e-4


@pytest.mark.parametrize("method", ["descent", "votes"])
def test_several_targets_share_one_charge(cli, ledger, method):
    def labelled(count, seed):
        return loans(count, seed).assign(risky=lambda frame: np.where(frame["debt"] > 0.6, "high", "low"))

    labelled(6000, 0).to_csv("loans.csv", index=False)
    labelled(500, 2).to_csv("test.csv", index=False)
    result = cli(
        f"train loans.csv --target repaid,risky --epsilon 3 --method {method} --test test.csv --out model --json"
    )
    assert result.json["accuracy"] > 0.85
    assert ledger.account("loans").epsilon_spent == 3
    assert cli("predict model test.csv").out.startswith(
        "prediction_repaid,status_repaid,prediction_risky,status_risky\n"
    )


def messages(count, seed):
    generator = np.random.default_rng(seed)
    filler = generator.choice(["we", "saw", "the", "patient", "again", "today", "and", "noted", "then"], (count, 7))
    urgent = generator.random(count) < 0.3
    signs = np.where(
        urgent, generator.choice(["fever", "bleeding"], count), generator.choice(["stable", "well"], count)
    )
    return pd.DataFrame({"note": [" ".join([*w, s]) for w, s in zip(filler, signs, strict=True)], "repaid": urgent})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"public": messages(300, 1), "model": "logistic"},
        {"public": messages(300, 1), "extractor": TfidfVectorizer()},
    ],
    ids=["hashed", "distilled", "fitted on public text"],
)
def test_text_columns(options):
    train(messages(3000, 0), epsilon=2, out="model", **options)
    assert accuracy(reticent.load("model"), messages(500, 2)) > 0.95


def test_text_with_no_public_rows_keeps_the_built_in_model_and_says_so():
    model = train(messages(3000, 0), epsilon=2, model="tree")
    assert "needs public rows" in model.receipt.notes[0]
    assert accuracy(model, messages(500, 2)) > 0.95


def embeddings(count, seed, sparse):
    generator = np.random.default_rng(seed)
    labels = generator.integers(3, size=count)
    if sparse:
        columns = np.column_stack(
            [generator.integers(50_000, size=(count, 5)), 20_000 * labels + generator.integers(5, size=count)]
        )
        return scipy.sparse.csr_array(
            (np.ones(6 * count), columns.ravel(), 6 * np.arange(count + 1)), (count, 50_000)
        ), labels
    return 3 + 0.25 * np.random.default_rng(9).normal(size=(3, 300))[labels] + generator.normal(
        size=(count, 300)
    ), labels


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("with_public", [False, True])
def test_embeddings_and_sparse_matrices_go_in_directly(sparse, with_public):
    public = embeddings(500, 1, sparse)[0] if with_public else None
    fitted = reticent.PrivateClassifier(2, dataset="d", public=public, insecure_seed=0).fit(
        *embeddings(4000, 0, sparse)
    )
    reticent.save(fitted.student_, "model")
    X, y = embeddings(500, 2, sparse)
    assert fitted.score(X, y) > 0.93
    assert np.array_equal(reticent.load("model").answer(X).predictions, fitted.predict(X).astype(str))


def test_ids_with_one_row_each_cost_no_wider_clip(monkeypatch):
    from reticent.training.descent.passes import Descent

    clips, run = [], Descent.run
    monkeypatch.setattr(Descent, "run", lambda *given, **more: clips.append((own := run(*given, **more)).clip) or own)
    rows, options = loans(3000, 0), {"target": "repaid", "epsilon": 1, "insecure_seed": 0, "model": "scorecard"}
    for each in (1, 3):
        reticent.train(rows.assign(patient_id=np.arange(3000) // each), dataset=f"d{each}", **options)
    assert np.divide(clips[2:], clips[:2]) == pytest.approx([2.5, 2.5])
