"""Careless extractors and learners, written as in a notebook, must not carry one row to another or into the folder."""

import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sample_tables import loans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import reticent
from reticent.features.embeddings import Extractor
from reticent.learners.fitting import fit_classifier
from reticent.models.predictors import LearnerModel

PRIVATE = loans(2000, 0).assign(home=lambda frame: frame["home"] + " in Zanzibar")
OPTIONS = {"target": "repaid", "epsilon": 4, "dataset": "d", "public": loans(300, 1), "out": "model"}
OPTIONS["schema"] = {"columns": {"home": "text"}}


def is_published(word):
    return any(word.encode() in path.read_bytes() for path in Path("model").iterdir())


def memoising(column=None):
    cache = {}

    def describe(cells):
        texts = cells if column is None else cells[column]
        return np.array([cache.setdefault(text, [text.startswith("own"), 1]) for text in texts], dtype=float)

    return describe


def test_an_extractors_cache_never_sees_a_private_row():
    model = reticent.train(PRIVATE, extractor=memoising(), **OPTIONS)
    assert reticent.score(model, loans(500, 2)).accuracy > 0.9
    assert is_published("memoising")
    assert not is_published("Zanzibar")


def test_a_students_cache_never_sees_a_held_out_row():
    learner = make_pipeline(FunctionTransformer(memoising("home")), LogisticRegression())
    assert reticent.train(PRIVATE, model=learner, estimate=True, **OPTIONS).receipt.estimates
    assert is_published("rents")
    assert not is_published("Zanzibar")


@pytest.mark.parametrize("role", ["extractor", "model", "teacher"])
def test_a_cache_that_copies_would_share_is_refused_before_the_charge(role, ledger):
    seen = []

    class Hoarder:
        def __call__(self, cells):
            seen.append(cells)
            return np.zeros(len(cells))

        def predict(self, X):
            return self(X)

        def fit(self, X, y):
            pass

    with pytest.raises(reticent.InputError, match="share state"):
        reticent.train(PRIVATE, **{role: Hoarder()}, **OPTIONS)
    assert not ledger.accounts()


class Dropout:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __call__(self, texts):
        return [[random.random(), np.random.random(), self.generator.random(), len(texts), len(text)] for text in texts]


def test_no_row_changes_another_rows_features():
    texts = ["a" * length for length in range(20)]
    extractor = Extractor.fit(Dropout(), texts)
    assert np.array_equal(extractor(texts)[1:], extractor(texts[1:]))


class Vocabulary:
    """It grows only on a word that no trial holds, and may be too large to copy for each row."""

    def __init__(self, ballast):
        self.words, self.ballast = {}, np.zeros(ballast)

    def __call__(self, texts):
        return [[self.words.setdefault(text, len(self.words) + 1) if "dx" in text else 0] for text in texts]


@pytest.mark.parametrize("ballast", [0, 10**5], ids=["small", "large"])
def test_a_vocabulary_that_grows_on_private_rows_alone_reaches_no_other_row(ballast):
    texts = [f"dx {n % 7}" for n in range(250)]
    extractor = Extractor.fit(Vocabulary(ballast), ["trial"])
    assert np.array_equal(extractor(["dx kuru", *texts])[1:], extractor(texts))


class Counting(LogisticRegression):
    def predict_proba(self, X):
        self.seen_ = getattr(self, "seen_", 0) + 1 if (np.abs(X) > 50).any() or hasattr(self, "seen_") else 0
        if not self.seen_:
            del self.seen_
        return super().predict_proba(X)[:, :: -1 if hasattr(self, "seen_") else 1]


def test_a_student_that_remembers_one_held_out_row_scores_the_others_alike():
    encoder = SimpleNamespace(inputs=lambda rows, as_frame: rows)
    rows = np.arange(-5.0, 5)[:, None]
    student = LearnerModel("", fit_classifier(Counting(), rows, (rows[:, 0] > 0).astype(int)), False, 2)
    alone, after = (student.probabilities_apart(encoder, some) for some in (rows, np.vstack([[99.0], rows])))
    assert np.array_equal(alone, after[1:])


WORDS, CALLS = {}, []


def number_words(texts):
    return [[WORDS.setdefault(text, len(WORDS))] for text in texts]


def logged_lengths(texts):
    CALLS.append(texts)
    return [[len(text)] for text in texts]


def test_a_vocabulary_in_a_module_is_refused_and_a_log_there_is_not():
    with pytest.raises(reticent.InputError, match="share state"):
        Extractor.fit(number_words, ["trial"])
    assert Extractor.fit(logged_lengths, ["trial"])(["abc"]).tolist() == [[3]]
