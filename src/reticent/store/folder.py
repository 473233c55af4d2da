"""Saving and loading models."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from reticent import __version__
from reticent.atomic import write_folder
from reticent.errors import InputError, describe
from reticent.models.model import Model
from reticent.models.student import Student
from reticent.options.option import Location
from reticent.options.using import OpensModel
from reticent.progress import log
from reticent.store.estimators import PICKLE, SKOPS, LearnerError, dump_estimators, load_estimators
from reticent.store.load_check import REPLAY, check_replay, check_shapes, likely_cause, record_replay, versions_behind
from reticent.store.records import Attachments, from_record, to_record
from reticent.store.upgrade import load_pickle, upgraded

# manifest.json: what a folder is, its guarantee, and a checksum of every part.

FORMAT_VERSION = 3
MANIFEST = "manifest.json"


def build_manifest(summary: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    manifest = {
        "format": "reticent-model",
        "format_version": FORMAT_VERSION,
        "written_by": f"reticent {__version__}",
        **summary,
        "files": {name: _digest(content) for name, content in files.items()},
    }
    return json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=2, ensure_ascii=False).encode() + b"\n"


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise InputError(f"There is no model folder {folder}. Name the folder that --out made.")
    content = _read(folder, MANIFEST)
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise damaged(folder, f"{MANIFEST} has no format version")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {manifest['format_version']}, which is newer than this reticent's "
            f"{FORMAT_VERSION}. Upgrade reticent."
        )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise damaged(folder, f"{MANIFEST} has been changed")
    return manifest


def read_files(folder: Path, manifest: Mapping[str, Any]) -> dict[str, bytes]:
    files = {name: _read(folder, Path(name).name) for name in manifest["files"]}
    for name, content in files.items():
        if _digest(content) != manifest["files"][name]:
            raise damaged(folder, f"{name} does not match its checksum")
    return files


def folder_checksum(folder: Path) -> str:
    """What `sha256sum manifest.json` prints. The manifest holds a checksum of every other file."""
    return _digest(_read(folder, MANIFEST))


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder} is damaged or is not a model folder: {cause}. Copy it again, or train a new one.")


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from error


def _digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    return _digest(json.dumps(manifest, sort_keys=True).encode())


# Saving and loading models.

_MODEL, _ARRAYS, _PROFILE = "model.json", "arrays.npz", "profile"


def folder_name(folder: Location) -> str:
    """What a model is called, in its routes and its report."""
    return Path(os.path.abspath(folder)).name


def save(model: Model, folder: Location) -> None:
    """Write any kind of `model` to a new `folder`, which appears whole or not at all.

    >>> reticent.save(reticent.load("model"), "copy")
    """
    save_with(model, folder, {})


def save_with(model: Any, folder: Location, beside: Mapping[str, bytes]) -> None:
    """The files `beside` it are for people, who may change them, so the manifest does not list them."""
    try:
        files, learners = _checked_files(model)
    except Exception as error:
        raise InputError(f"The model cannot be saved ({describe(error)}). Make it picklable.") from error
    summary = {**model.summary(), "needs_trust": PICKLE in files}
    summary |= {"versions": versions_behind(learners)} if learners else {}
    write_folder(Path(folder), {**beside, **files, MANIFEST: build_manifest(summary, files)}, secret=summary["secret"])


def load(folder: Location, *, trust: bool = False, ledger: Location | None = None) -> Any:
    """Open a model folder. One that holds a pickled learner runs code, and opens only with `trust`.

    With `trust`, it also opens a file that holds an estimator which any release pickled, and returns the estimator.

    Teachers and guards answer only through the `ledger` that they were made with.

    >>> reticent.load("model").columns
    ['age', 'earlier_stays', 'glucose', 'ward']
    """
    path = Path(folder)
    if path.is_file():
        return load_pickle(path, trust=trust)
    try:
        files = read_files(path, manifest := read_manifest(path))
        return upgraded(_from_files(files, trust, ledger), manifest["format_version"])
    except LearnerError as error:
        raise InputError(f"{error} {likely_cause(manifest.get('versions'))}") from error
    except InputError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        MemoryError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise damaged(path, describe(error)) from error


def load_model(folder: Location, *, trust: bool = False, ledger: Location | None = None) -> Any:
    if getattr(model := load(folder, trust=trust, ledger=ledger), "kind", None) == _PROFILE:
        raise InputError(f"{folder} is a profile, and not a model. Make one with `reticent train --profile`.")
    return model


def load_profile(profile: Any) -> Any:
    """From its folder, or as it is given."""
    if isinstance(profile, str | os.PathLike) and read_manifest(Path(profile)).get("kind") == _PROFILE:
        profile = load(profile)
    if getattr(profile, "kind", None) != _PROFILE:
        raise InputError("That is not a profile. Name the folder that `reticent describe` made.")
    return profile


def load_published(given: Any, *, trust: bool = False) -> Any:
    """A profile, or a student."""
    kind = (
        read_manifest(Path(given)).get("kind") if isinstance(given, str | os.PathLike) else getattr(given, "kind", None)
    )
    return load_profile(given) if kind == _PROFILE else load_student(given, "be compared with new rows", trust=trust)


def packed(student: Student) -> dict[str, Any]:
    """What a pickled estimator holds: the files of a folder, and no class of ours, which could move or change."""
    return {"format_version": FORMAT_VERSION, "files": _checked_files(student)[0]}


def unpacked(stored: dict[str, Any] | Student) -> Any:
    """The pickles of formats 1 and 2 hold the student itself. Storing it again leaves only its fields."""
    if isinstance(stored, Student):
        stored = {"format_version": 2, "files": _to_files(stored, False)[0]}
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError("This estimator was pickled by a newer reticent. Upgrade reticent.")
    return upgraded(_from_files(stored["files"], True, None), stored["format_version"])


def _checked_files(model: Model) -> tuple[dict[str, bytes], list[Any]]:
    """The first form that loads again and gives the same scores, and the learners of other makers that it holds."""
    for as_arrays in (True, False):
        try:
            files, learners = _to_files(model, as_arrays)
        except Exception:
            if as_arrays:
                continue
            raise
        if not learners:
            break
        with suppress(Exception):
            _from_files(checked := files | {REPLAY: record_replay(model)}, True, None)
            return checked, learners
    if learners:
        log.warning("The learner's scores differ from call to call, so loading cannot check that it is unchanged.")
    return files, learners


def _to_files(model: Model, as_arrays: bool) -> tuple[dict[str, bytes], list[Any]]:
    attachments, arrays = Attachments(as_arrays=[] if as_arrays else None), io.BytesIO()
    files = {_MODEL: json.dumps(to_record(model.stored, attachments), ensure_ascii=False).encode()}
    np.savez(arrays, allow_pickle=False, **attachments.arrays)
    files[_ARRAYS] = arrays.getvalue()
    files.update([dump_estimators(attachments.estimators)] if attachments.estimators else [])
    return files, attachments.estimators + (attachments.as_arrays or [])


def _from_files(files: dict[str, bytes], trust: bool, ledger: Location | None) -> Model:
    with np.load(io.BytesIO(files[_ARRAYS]), allow_pickle=False) as arrays:
        attachments = Attachments(dict(arrays))
    for name in files.keys() & {SKOPS, PICKLE}:
        attachments.estimators = load_estimators(name, files[name], trust=trust)
    if not hasattr(stored := from_record(json.loads(files[_MODEL]), attachments), "opened"):
        raise TypeError(f"{_MODEL} holds no model")
    model: Model = stored.opened(ledger)
    if REPLAY in files:
        try:
            check_replay(model, files[REPLAY])
        except Exception as error:
            raise LearnerError(f"This model's learner no longer answers as it did ({describe(error)}).") from error
    elif isinstance(model, Student) and not attachments.estimators:
        check_shapes(model)
    return model


def opened(options: OpensModel) -> Any:
    """The model that was given, or the one in the folder that was."""
    is_folder = isinstance(options.model, str | os.PathLike)
    return load_model(options.model, trust=options.trust, ledger=options.ledger) if is_folder else options.model


def load_student(model: Any, purpose: str, *, trust: bool = False) -> Student:
    """A published model, from its folder, from a fitted estimator, or as it is given."""
    if isinstance(model, str | os.PathLike) and read_manifest(Path(model)).get("kind") == Student.kind:
        model = load(model, trust=trust)
    if not isinstance(student := getattr(model, "student_", model), Student):
        raise InputError(
            f"Only a model made by `reticent train` can {purpose}: teachers and guards have to stay secret, and a "
            "profile predicts nothing."
        )
    return student
