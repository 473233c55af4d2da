"""A learner's own settings mean the user's labels, though it is fitted on 0, 1, 2 and so on."""

import numpy as np
import pytest
from sample_tables import loans
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reticent
from reticent.learners.fitting import recoded_settings
from reticent.learners.specs import resolve_learner
from reticent.privacy import PublicVote
from reticent.tables import read_table

pytestmark = pytest.mark.usefixtures("few_made_up_rows")

OPTIONS = {"target": "repaid", "dataset": "d"}
PRIVATE = OPTIONS | {"epsilon": 8, "insecure_seed": 0, "jobs": 1}
PUBLIC, TEST = loans(100, 1), loans(200, 2)


def labelled(first, second):
    rows = loans(1500, 0)
    return rows.assign(repaid=np.where(rows.repaid == "no", first, second))


def favouring(label):
    return LogisticRegression(C=1e-3, class_weight={label: 50})


def as_student(rows, learner, **more):
    return reticent.train(rows, public=PUBLIC, model=learner, **PRIVATE, **more)


def as_voters(rows, learner, **more):
    return reticent.train(rows, public=PUBLIC, teacher=learner, teachers=30, labels="hard", **PRIVATE, **more)


def as_teachers(rows, learner, **more):
    options = PRIVATE | {"epsilon": 50, "rule": "gaussian", "queries": 200, "teachers": 30}
    return reticent.teach(rows, teacher=learner, **options, **more)


def as_guard(rows, learner, **more):
    return reticent.guard(rows, model=learner, **OPTIONS, **more)


def share_of_first_class(model):
    if hasattr(model, "defence"):
        return (model.exact_scores(read_table(TEST), 0) < 0.5).mean()
    return (model.answer(TEST).by_target["repaid"].codes == 0).mean()


@pytest.mark.parametrize("make", [as_student, as_teachers, as_guard])
@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
def test_a_class_weight_favours_the_label_that_it_names(make, labels):
    assert share_of_first_class(make(labelled(*labels), favouring(labels[0]))) > 0.7


def test_teachers_of_a_student_vote_for_it_too(monkeypatch):
    counts, tally = [], PublicVote._counts  # the student itself is calibrated afterwards
    monkeypatch.setattr(PublicVote, "_counts", lambda *arguments: counts.append(tally(*arguments)) or counts[-1])
    as_voters(labelled(1, 2), favouring(1))
    assert (np.vstack(counts).argmax(axis=1) == 0).all()


@pytest.mark.parametrize("make", [as_student, as_voters, as_teachers, as_guard])
def test_a_key_that_names_no_class_is_refused_before_the_charge(make, ledger):
    with pytest.raises(reticent.InputError, match="class_weight names 0, which is not a class"):
        make(labelled(1, 2), favouring(0), classes=[1, 2])
    assert not ledger.accounts()


def test_it_is_still_named_where_the_classes_had_to_be_bought():
    with pytest.raises(reticent.InputError, match=r"names 'yse', .* stays charged"):
        as_teachers(labelled("no", "yes"), favouring("yse"))
    assert "names 'yse'" in as_student(labelled("no", "yes"), favouring("yse")).receipt.notes[-1]


@pytest.mark.parametrize(
    "estimator",
    [
        favouring(30),
        LogisticRegression(class_weight={10: 1, 20: 1, 30.0: 50}),
        make_pipeline(StandardScaler(), favouring("30")),
        GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression__class_weight": [{30: 50}]}, cv=2),
        GaussianNB(priors=[0.0005, 0.9, 0.0995]),
        DummyClassifier(strategy="constant", constant=30),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.01, pos_label=30),
    ],
    ids=["one key", "every key", "Pipeline", "grid", "priors", "constant", "pos_label"],
)
def test_settings_follow_their_label_on_a_shard_that_lacks_a_class(estimator):
    learner = resolve_learner(estimator, "teacher").for_classes(("10", "20", "30"))
    inputs = np.random.default_rng(0).normal(size=(200, 1))
    assert set(learner.fit(learner.fresh(0), inputs, np.resize([0, 0, 0, 2], 200)).votes(inputs)) == {2}


def test_one_means_true_and_members_of_a_recoding_ensemble_are_left_alone():
    inputs, codes = np.zeros((4, 1)), np.array([0, 1, 0, 1])
    learner = resolve_learner(favouring(1), "teacher").for_classes(("True", "False"))
    assert learner.fit(learner.fresh(0), inputs, codes).estimator.class_weight == {0: 50}
    learner = resolve_learner(OneVsRestClassifier(favouring(1)), "teacher").for_classes(("1", "2"))
    assert learner.fit(learner.fresh(0), inputs, codes).estimator.estimator.class_weight == {1: 50}


def test_among_words_a_number_is_a_position():
    assert recoded_settings(favouring(1), ("bad", "good"), [0, 1]) == recoded_settings(
        favouring("good"), ("bad", "good"), [0, 1]
    )
