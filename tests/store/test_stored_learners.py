"""A stored learner answers as it did, or is refused with the cause. .ci/versions tries real pairs of versions."""

import json
from pathlib import Path

import numpy as np
import odd_learners
import pytest
import skops.io
from numpy.lib.recfunctions import drop_fields
from sample_tables import blobs, loans
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import reticent
from reticent.learners import specs
from reticent.store.folder import MANIFEST, build_manifest, read_manifest
from reticent.tables import read_table

pytestmark = pytest.mark.usefixtures("few_made_up_rows")

ROWS, TEST = loans(600, 0), loans(50, 2)
OPTIONS = {"target": "repaid", "dataset": "d", "out": "model"}
PRIVATE = OPTIONS | {"epsilon": 20, "public": loans(20, 1)}


def rewrite(**changes):
    """As if the folder had been written so."""
    files = {path.name: path.read_bytes() for path in Path("model").iterdir() if path.name != MANIFEST}
    summary = {key: value for key, value in read_manifest(Path("model")).items() if key != "files"}
    Path("model", MANIFEST).write_bytes(build_manifest(summary | changes, files))


def change_nodes(change):
    with np.load("model/arrays.npz") as saved:
        arrays = {key: change(array) if array.dtype.names else array for key, array in saved.items()}
    np.savez("model/arrays.npz", **arrays)
    rewrite()


@pytest.mark.parametrize("name", specs._SHORT_NAMES)
def test_a_short_name_is_stored_as_arrays_and_gives_the_same_votes(name):
    rows, options = blobs(300, 0, spread=2), {"teachers": 3, "rule": "gaussian", "queries": 9, "epsilon": 50}
    model = reticent.teach(
        rows, teacher=name, classes=sorted(set(rows.kind)), **OPTIONS | {"target": "kind"}, **options
    )
    assert not list(Path("model").glob("estimators.*"))
    before, after = (m.stored.secret for m in (model, reticent.load("model")))
    inputs = before._read(read_table(blobs(50, 1, spread=2)))
    assert np.array_equal(before._ensembles[0].probabilities(inputs), after._ensembles[0].probabilities(inputs))


def test_a_tree_opens_though_its_nodes_have_gained_a_field_and_is_still_checked():
    model = reticent.train(ROWS, model="tree", **PRIVATE)
    change_nodes(lambda nodes: drop_fields(nodes, "impurity"))
    assert np.array_equal(reticent.load("model").answer(TEST).predictions, model.answer(TEST).predictions)
    assert reticent.export("model", "out").skipped == {}

    def pointing_outside(nodes):
        nodes["left_child"][0] = 10**9
        return nodes

    change_nodes(pointing_outside)
    with pytest.raises(reticent.InputError, match="points outside"):
        reticent.load("model")


def fitted_pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["home"]), (StandardScaler(), ["income", "debt"]))
    return make_pipeline(columns, GaussianNB()).fit(ROWS.drop(columns="repaid"), ROWS.repaid)


@pytest.mark.parametrize(
    "make",
    [
        lambda: reticent.train(ROWS, model="naive-bayes", **PRIVATE),
        lambda: reticent.train(ROWS, model=make_pipeline(StandardScaler(), GaussianNB()), **PRIVATE),
        lambda: reticent.teach(ROWS, teacher="naive-bayes", teachers=5, rule="gaussian", queries=9, **PRIVATE),
        lambda: reticent.guard(ROWS, model=GaussianNB(), **OPTIONS),
        lambda: reticent.guard(ROWS, fitted=fitted_pipeline(), **OPTIONS),
    ],
    ids=["short name", "Pipeline", "teachers", "guard", "fitted guard"],
)
def test_a_library_that_reads_its_learner_differently_is_named(make, monkeypatch):
    assert make().columns == reticent.load("model", trust=True).columns
    rewrite(versions=read_manifest(Path("model"))["versions"] | {"scikit-learn": "0.1"})
    reticent.load("model", trust=True)  # another version alone is no fault
    real = GaussianNB.predict_proba
    monkeypatch.setattr(GaussianNB, "predict_proba", lambda self, X: 0.9 * real(self, X) + 0.05)
    with pytest.raises(reticent.InputError, match=r"no longer answers as it did .* scikit-learn 0.1 \(here: 1"):
        reticent.load("model", trust=True)


def test_a_learner_that_does_not_load_blames_the_version_and_not_the_copy(monkeypatch):
    reticent.train(ROWS, model=make_pipeline(StandardScaler(), DecisionTreeClassifier()), **PRIVATE)
    rewrite(versions={"scikit-learn": "0.1"})
    monkeypatch.setattr(skops.io, "loads", lambda *_, **__: 1 / 0)
    with pytest.raises(reticent.InputError, match=r"cannot be loaded .* saved with scikit-learn 0.1"):
        reticent.load("model")


def test_a_change_in_the_users_own_module_is_noticed(monkeypatch):
    reticent.train(ROWS, model="odd_learners:NearestMean", **PRIVATE)
    monkeypatch.setattr(odd_learners.NearestMean, "predict", lambda self, X: np.zeros(len(X)))
    with pytest.raises(reticent.InputError, match="Its own code"):
        reticent.load("model", trust=True)


def test_a_students_replay_follows_from_the_published_model_alone():
    reticent.train(ROWS, model="tree", **PRIVATE)
    reticent.save(reticent.load("model"), "again")
    with np.load("model/replay.npz") as first, np.load("again/replay.npz") as second:
        assert all(np.array_equal(first[key], second[key]) for key in first)


def test_a_learner_that_arrays_cannot_hold_is_stored_whole():
    model = reticent.guard(ROWS, model=KNeighborsClassifier(algorithm="kd_tree"), **OPTIONS)
    assert list(Path("model").glob("estimators.*")) and Path("model/replay.npz").exists()
    rows = read_table(TEST)
    assert np.array_equal(reticent.load("model", trust=True).prepare(rows), model.prepare(rows))


def test_a_model_whose_scores_are_random_is_saved_with_a_warning(caplog):
    def scores(rows):
        return np.random.default_rng().random(len(rows))

    reticent.guard(ROWS.drop(columns="home"), fitted=scores, **OPTIONS)
    assert "loading cannot check" in caplog.text
    assert reticent.load("model", trust=True).columns == ["income", "debt"]


def test_the_folder_of_a_fitted_guard_holds_no_cell_of_text_that_one_row_has():
    rows = ROWS.assign(name=[f"person-{number}" for number in range(len(ROWS))])
    columns = make_column_transformer((StandardScaler(), ["income", "debt"]))
    model = make_pipeline(columns, LogisticRegression()).fit(rows.drop(columns="repaid"), rows.repaid)
    reticent.guard(rows, fitted=model, **OPTIONS)
    assert "person-" not in json.dumps(json.loads(Path("model/model.json").read_text()))
    assert Path("model/replay.npz").exists()
