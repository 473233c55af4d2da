"""Teachers on an outcome that one row in twenty has. Every run is seeded."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent
from reticent.errors import InputError
from reticent.tables import read_table

OPTIONS = {"target": "ill", "classes": ["no", "yes"], "dataset": "d", "epsilon": 1, "insecure_seed": 0, "jobs": 1}


def patients(count, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(count, 3)).round(2), columns=list("abc"))
    risk = expit(1.5 * frame.a - 3.8)
    return frame.assign(ill=np.where(generator.random(count) < risk, "yes", "no")), risk


ROWS, (TEST, RISK) = patients(9000, 0)[0], patients(2000, 1)


@pytest.mark.parametrize(("teacher", "account"), [(None, "residuals"), ("naive-bayes", "by scores")])
def test_a_student_of_votes_ranks_nearly_as_the_true_risk_does(teacher, account):
    model = reticent.train(ROWS, method="votes", teacher=teacher, public=TEST[:300], **OPTIONS)
    scores = model.answer(TEST).by_target["ill"].scores[:, 1]
    assert account in model.receipt.reason
    assert roc_auc_score(TEST.ill, scores) > roc_auc_score(TEST.ill, RISK) - 0.03
    assert scores.mean() == pytest.approx(RISK.mean(), abs=0.025)


def flagged(**options):
    model = reticent.teach(ROWS, **OPTIONS | options)
    return model.exact_scores(read_table(TEST), 0)[:, 1] > 0.5, model.receipt.notes


def test_teachers_flag_risks_above_the_average_unless_told_otherwise():
    flags, notes = flagged()
    assert np.mean(flags == (RISK.mean() < RISK)) > 0.85
    assert "classes are balanced" in notes[-1]
    flags, notes = flagged(threshold=0.5)
    assert (flags.mean() < 0.01, notes) == (True, ())


def test_a_threshold_and_its_class_weights_move_the_vote_alike():
    flags = flagged(threshold=0.1, teacher="tree")[0]
    assert np.array_equal(flags, flagged(class_weight={"yes": 9}, teacher="tree")[0])
    assert np.mean(flags == (RISK > 0.1)) > 0.9 > np.mean(RISK <= 0.1)


def test_certified_teachers_are_never_balanced_by_a_bought_count():
    flags, notes = flagged(rule="gaussian", alpha=0.3)
    assert (flags.mean() < 0.01, notes) == (True, ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "balanced", "rule": "gaussian", "alpha": 0.2}, "certified teachers may share nothing"),
        ({"threshold": 0.2, "rule": "sparse-vector", "soft_labels": True}, "distort soft labels"),
        ({"class_weight": {"yse": 3}}, "not a class"),
    ],
)
def test_a_decision_that_teachers_cannot_follow_is_refused_for_free(options, message, monkeypatch):
    monkeypatch.setattr("reticent.ledger.accounts.Ledger.charge", lambda *_: pytest.fail("charged"))
    with pytest.raises(InputError, match=message):
        reticent.teach(ROWS, **OPTIONS | options)


def test_residuals_are_refused_for_a_classifier():
    with pytest.raises(InputError, match="use --labels scores"):
        reticent.train(ROWS, labels="residuals", teacher="tree", **OPTIONS)
