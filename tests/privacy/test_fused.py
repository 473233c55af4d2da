"""Fused teachers against scikit-learn's own predictions, and teachers that prepare their own columns."""

import numpy as np
import pandas as pd
import pytest
from odd_learners import NearestMean
from private_rows import fit_teachers
from sample_tables import loans
from sklearn.linear_model import LogisticRegression

from reticent.learners.specs import resolve_learner
from reticent.privacy.teachers import ensemble, kept
from reticent.privacy.teachers.ensemble import LoopedTeachers, fuse
from reticent.privacy.teachers.newton import fit_logistic
from reticent.tables import Target, read_table

TARGETS = {2: Target("repaid", ("no", "yes")), 4: Target("band", ("0", "1", "2", "3"))}


def messy(count, seed):
    frame = loans(count, seed)
    frame["band"] = np.minimum(frame["debt"] ** 3 * 4, 3).astype(int)
    frame["children"] = np.random.default_rng(seed).choice(
        ["0", "1", "2", "more", ""], count, p=[0.3, 0.3, 0.25, 0.1, 0.05]
    )
    frame.loc[::7, "income"] = np.nan
    return frame


def fit(frame, learner, classes, teachers=40, shards=None):
    shards = shards or np.array_split(np.arange(len(frame)), teachers)
    learner = learner and resolve_learner(learner, "teacher")
    return fit_teachers(frame, shards, ["income", "debt", "home", "children"], [TARGETS[classes]], learner)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("learner", [LogisticRegression(), "tree", "forest"], ids=["logistic", "tree", "forest"])
def test_fused_teachers_vote_exactly_as_the_loop_does(learner, classes, monkeypatch):
    members = []
    monkeypatch.setattr(kept, "fuse", lambda teachers, *sizes: members.extend(teachers) or fuse(teachers, *sizes))
    rows = pd.concat(
        [messy(500, 0), messy(100, 3).assign(income=5, debt=0.5, home="owns", children="")]
    )  # and some ties
    fitted = fit(rows, learner, classes)
    assert not any(isinstance(part, LoopedTeachers) for part in fitted._ensembles[0].parts)
    queries = pd.concat([messy(200, 1), messy(9, 2).assign(home="boat", debt="?", children=7), rows[:50]])
    for count in (0, 1, 3, 4, 64, len(queries)):
        inputs = fitted._read(read_table(queries[len(queries) - count :]))
        expected = LoopedTeachers(tuple(members), classes).counts(inputs) if count else np.empty((0, classes))
        assert np.array_equal(fitted._ensembles[0].counts(inputs), expected)


def test_a_linear_teacher_without_an_intercept_is_fused():
    fitted = fit(messy(600, 0), LogisticRegression(solver="liblinear", fit_intercept=False), 2)
    assert fitted._ensembles[0].counts(fitted._read(read_table(messy(5, 1)))).sum() == 5 * 40


def test_a_large_lexicon_stays_sparse_and_votes_the_same(monkeypatch):
    queries = read_table(messy(100, 1))
    dense = fit(messy(600, 0), "logistic", 4)
    expected = dense._ensembles[0].counts(dense._read(queries))
    monkeypatch.setattr(ensemble, "_MOST_DENSE_CELLS", 0)
    sparse = fit(messy(600, 0), "logistic", 4)
    assert np.array_equal(sparse._ensembles[0].counts(sparse._read(queries)), expected)


@pytest.mark.parametrize("shape", [(12, 30), (60, 5), (2000, 3)])
def test_batched_newton_matches_scikit_learn(shape):
    generator = np.random.default_rng(0)
    inputs = [generator.normal(size=shape) for _ in range(3)]
    labels = [
        rows[:, 0] + noise * generator.normal(size=len(rows)) > 0.3
        for rows, noise in zip(inputs, (0, 0.5, 3), strict=True)
    ]
    for rows, own, found in zip(inputs, labels, fit_logistic(inputs, [own[None] for own in labels], 10), strict=True):
        oracle = LogisticRegression(C=10, fit_intercept=False, tol=1e-12, solver="newton-cholesky")
        weights = oracle.fit(np.c_[rows, np.full(len(rows), 3)], own).coef_[0]
        assert np.r_[found.coef_[0], found.intercept_ / 3] == pytest.approx(weights, rel=1e-4, abs=1e-6)


def test_many_classes_fitted_together_match_each_fitted_alone():
    generator = np.random.default_rng(0)
    rows, targets = generator.normal(size=(80, 4)), generator.integers(12, size=80) == np.arange(12)[:, None]
    together, alone = fit_logistic([rows], [targets], 10)[0], fit_logistic([rows] * 12, list(targets[:, None]), 10)
    assert together.coef_ == pytest.approx(np.vstack([own.coef_ for own in alone]), abs=1e-8)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("learner", [None, "tree", NearestMean()], ids=["default", "tree", "looped"])
def test_a_hostile_unit_changes_its_own_teacher_and_no_other_by_a_single_bit(learner, classes):
    rows, shards = messy(600, 0), np.array_split(np.arange(600), 40)
    planted = {"income": "lots", "debt": 1e300, "home": "Aardvark", "children": "-5", "repaid": "yes", "band": 0}
    larger = pd.concat([rows, pd.DataFrame([planted] * 50)], ignore_index=True)
    queries = read_table(pd.concat([messy(200, 1), larger[-1:]]))
    outputs = []
    for frame, first in ((rows, shards[0]), (larger, np.r_[shards[0], 600:650])):
        fitted = fit(frame, learner, classes, shards=[first, *shards[1:]])
        inputs = fitted._read(queries)
        by_teacher = fitted._ensembles[0].probabilities(inputs).swapaxes(0, 1)
        outputs.append((fitted._ensembles[0].counts(inputs), [chances.tobytes() for chances in by_teacher]))
    assert np.abs(outputs[0][0] - outputs[1][0]).max() == 1
    assert sum(teacher not in outputs[1][1] for teacher in outputs[0][1]) == 1
