"""What was paid for is not lost, and a folder that is wrong is refused when it is opened."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from sample_tables import loans

import reticent
from reticent import InputError, atomic
from reticent.api import training
from reticent.store.folder import MANIFEST, build_manifest, read_files, read_manifest

pytestmark = pytest.mark.usefixtures("few_made_up_rows")


def train(out, dataset="loans"):
    return reticent.train(loans(1000, 0), target="repaid", epsilon=1, dataset=dataset, out=out)


def full_disk(*_, **__):
    raise OSError(28, "No space left on device")


def test_an_output_that_cannot_be_written_costs_nothing(ledger, monkeypatch):
    with pytest.raises(InputError, match="too long"):
        train("m" * 300)
    monkeypatch.setattr("tempfile.TemporaryFile", full_disk)
    with pytest.raises(InputError, match="No space"):
        train("model")
    assert not ledger.standing("loans").history and not list(Path().glob(".partial*"))


def test_a_second_run_to_one_folder_costs_nothing(ledger, monkeypatch):
    learn = training.train_student

    def with_a_rival(*arguments):
        with pytest.raises(InputError, match="Another run"):
            train("model", "rival")
        return learn(*arguments)

    monkeypatch.setattr(training, "train_student", with_a_rival)
    assert train("model").columns == reticent.load("model").columns
    assert not ledger.standing("rival").history


def test_a_result_that_cannot_be_saved_is_kept_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(atomic.platformdirs, "user_data_path", lambda name: tmp_path / name)
    learn = training.train_student
    monkeypatch.setattr(training, "train_student", lambda *arguments: Path("model").mkdir() or learn(*arguments))
    with pytest.raises(InputError, match="has been kept in") as caught:
        train("model")
    assert reticent.load(re.search(r"kept in (.*)\. Move", str(caught.value))[1]).receipt.epsilon == 1


def test_wrong_shapes_and_endless_nesting_are_damage():
    train(folder := Path("model"))
    files = read_files(folder, manifest := read_manifest(folder))
    arrays = np.load(io.BytesIO(files["arrays.npz"]))
    np.savez(folder / "arrays.npz", **{name: cells[: len(cells) // 2] for name, cells in arrays.items() if cells.ndim})
    (folder / MANIFEST).write_bytes(
        build_manifest(manifest, files | {"arrays.npz": (folder / "arrays.npz").read_bytes()})
    )
    with pytest.raises(InputError, match="damaged"):
        reticent.load(folder)
    (folder / MANIFEST).write_text("[" * 100_000)
    with pytest.raises(InputError, match="damaged"):
        reticent.load(folder)
