import json
import os
from pathlib import Path

import pytest
from sample_tables import loans
from sklearn.tree import DecisionTreeClassifier

import reticent
from reticent.store.estimators import PICKLE, SKOPS, load_estimators
from reticent.store.folder import MANIFEST, build_manifest


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("ledger") / "ledger.db"
    return reticent.train(loans(2000, 0), target="repaid", epsilon=3, dataset="d", public=loans(99, 1), ledger=ledger)


def edit_manifest(**changes):
    path = Path("model", MANIFEST)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda: os.truncate("model/arrays.npz", 100), "arrays.npz does not match"),
        (lambda: os.remove("model/model.json"), "model.json cannot be read"),
        (lambda: os.remove("model/manifest.json"), "manifest.json cannot be read"),
        (lambda: os.truncate("model/manifest.json", 50), "not valid JSON"),
        (lambda: Path("model/manifest.json").write_text("[]"), "no format version"),
        (lambda: edit_manifest(epsilon=0.1), "has been changed"),
        (lambda: edit_manifest(format_version=99), "Upgrade reticent"),
        (lambda: os.rename("model", "moved"), "no model folder"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(model, cli, harm, cause):
    reticent.save(model, "model")
    loans(5, 0).to_csv("rows.csv", index=False)
    harm()
    outcome = cli("predict model rows.csv")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", [PICKLE, SKOPS])
def test_no_code_runs_on_loading_without_trust(model, name):
    import pickle

    reticent.save(model, "model")
    Path("model", name).write_bytes(pickle.dumps(MakesAFolder()))
    files = {path.name: path.read_bytes() for path in Path("model").iterdir() if path.name != MANIFEST}
    Path("model", MANIFEST).write_bytes(build_manifest({"needs_trust": False}, files))
    with pytest.raises(reticent.InputError):
        reticent.load("model")
    assert not Path("ran").exists()


def test_the_folder_is_absent_or_whole_at_every_step_of_writing(model, monkeypatch):
    real_fsync, states = os.fsync, []

    def look_then_sync(descriptor):
        states.append(Path("model").exists() and reticent.load("model").receipt == model.receipt)
        assert states[-1] or not Path("model").exists()
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", look_then_sync)
    reticent.save(model, "model")
    assert states == [False, False, False, False, True]


def test_a_full_disk_leaves_nothing_behind(model, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(reticent.InputError, match="No space left"):
        reticent.save(model, "out/model")
    assert not list(Path("out").iterdir())


def test_a_tree_that_points_outside_itself_is_refused_and_not_followed():
    import skops.io

    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert load_estimators(SKOPS, skops.io.dumps([tree]), trust=False)[0].predict([[1]]) == 1
    tree.tree_.children_left[0] = 10**9
    with pytest.raises(reticent.InputError, match="points outside"):
        load_estimators(SKOPS, skops.io.dumps([tree]), trust=False)
