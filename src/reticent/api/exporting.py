"""`export`: convert, check, write."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from reticent.atomic import require_writable, write_file, write_folder
from reticent.errors import InputError, describe
from reticent.exports.arithmetic import require_portable
from reticent.exports.formats import ExportJob, as_onnx, as_pipeline, as_points, describe_student, reader_source
from reticent.exports.spellings import lost_by_pandas
from reticent.exports.trial import trial_rows
from reticent.features.columns import CategoryEncoding
from reticent.models.predictors import Scorecard
from reticent.models.student import Student
from reticent.options.option import takes
from reticent.options.using import ExportOptions
from reticent.progress import log
from reticent.store.folder import load, read_manifest
from reticent.store.load_check import library_versions
from reticent.tables import read_queries

DESCRIPTION, READER = "export.json", "read_cells.py"
_FORMATS = {
    "sklearn": (as_pipeline, "pipeline{}.joblib"),
    "onnx": (as_onnx, "model{}.onnx"),
    "points": (as_points, "points{}.csv"),
}
_FORMAT_OF_SUFFIX = {".joblib": "sklearn", ".pkl": "sklearn", ".onnx": "onnx", ".csv": "points"}
_ONLY_STUDENTS = "Only a model made by `reticent train` can be exported: any other has to answer under its budget."


@dataclass(frozen=True)
class Exported:
    out: Path
    files: tuple[Path, ...]
    skipped: dict[str, str]  # the reason for each file that was left out
    epsilon: float
    delta: float
    private: bool


@takes(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write a trained model with its preprocessing, to predict from raw rows where reticent is not installed.

    The format "sklearn" is a plain scikit-learn Pipeline. Exporting spends no privacy. Raises InputError if `out`
    exists, or if the model cannot be written so that it answers as it does here.

    >>> reticent.export("model", "pipeline.joblib").private
    True
    """
    path = Path(options.out)
    is_one_file, formats = path.suffix.lower() in _FORMAT_OF_SUFFIX, _formats(options.format, path)
    student = _student(options.model_or_folder, options.trust)
    if is_one_file and len(student.heads) > 1:
        raise InputError(f"This model has {len(student.heads)} targets, each with its own file. Give --out a folder.")
    if len(formats) > 1 and not isinstance(student.heads[0].model, Scorecard):
        formats.remove("points")
    require_portable(student.encoder)
    require_writable(path)

    files: dict[str, bytes] = {}
    names: dict[str, dict[str, str]] = {target.name: {} for target in student.targets}
    skipped: dict[str, str] = {}
    packages: set[str] = set()
    for job, tag in zip(_jobs(student), _file_tags(student), strict=True):
        written, reasons = names[job.head.target.name], {}
        for kind in formats:
            convert, pattern = _FORMATS[kind]
            try:
                artifact = convert(job)
            except InputError as error:
                reasons[pattern.format(tag)] = str(error)
                continue
            written[kind] = pattern.format(tag)
            files[written[kind]] = artifact.content
            packages |= artifact.packages
        if not written:
            other = " (--format sklearn may still work)" if formats == ["onnx"] else ""
            raise InputError(f"Nothing was exported{other}. {' '.join(reasons.values())}")
        skipped |= reasons

    if is_one_file:
        write_file(path, *files.values())
        if formats == ["onnx"]:
            log.info("ONNX takes plain numbers and exact categories. A folder also gets %s, which makes them.", READER)
    else:
        if any("onnx" in written for written in names.values()):
            files[READER] = reader_source()
        contents = {"files": names, "skipped": skipped, "versions": library_versions(packages)}
        files[DESCRIPTION] = json.dumps(describe_student(student, student.heads) | contents, indent=2).encode() + b"\n"
        write_folder(path, files)
    _tell(student, skipped)
    paths, receipt = (path,) if is_one_file else tuple(path / name for name in files), student.receipt
    return Exported(path, paths, skipped, receipt.epsilon, receipt.delta, receipt.private)


def _formats(asked: str, out: Path) -> list[str]:
    if asked != "auto" and asked not in _FORMATS:
        raise InputError(f"Unknown format {asked!r}. Choose auto, onnx, sklearn or points.")
    implied = _FORMAT_OF_SUFFIX.get(out.suffix.lower(), asked)
    if asked not in ("auto", implied):
        raise InputError(f"A file that ends in {out.suffix} cannot hold the format {asked}. Change --out or --format.")
    return list(_FORMATS) if implied == "auto" else [implied]


def _student(source: object, trust: bool) -> Student:
    if isinstance(source, str | os.PathLike):
        # Decided before loading, so that secret teachers are never even read.
        kind = read_manifest(Path(source)).get("kind")
        if kind != "student":
            raise InputError(f"{source} holds a model of the kind {kind!r}. {_ONLY_STUDENTS}")
        source = load(source, trust=trust)
    source = getattr(source, "student_", source)  # a fitted PrivateClassifier
    if not isinstance(source, Student):
        raise InputError(f"This {type(source).__name__} is not a trained student. {_ONLY_STUDENTS}")
    if source.band:
        raise InputError(
            "An export would answer where this guard does not. Serve it, or use `train --model odds-ratios`."
        )
    return source


def _jobs(student: Student) -> list[ExportJob]:
    rows = trial_rows(student.encoder)
    try:
        answers = student.prepare(read_queries(rows, student.expected)).by_target
    except Exception as error:
        raise InputError(
            f"No export can be checked, because the model fails on made-up rows ({describe(error)}). "
            "Train with a learner that accepts missing cells and unseen categories."
        ) from error
    jobs = []
    for head in student.heads:
        scores = answers[head.target.name].scores
        assert scores is not None
        jobs.append(ExportJob(student.encoder, head, describe_student(student, [head]), rows, scores))
    return jobs


def _file_tags(student: Student) -> list[str]:
    """What tells the targets' files apart: their names, or their places where a name would not do for a file."""
    names = [target.name for target in student.targets]
    if len(names) == 1:
        return [""]
    is_distinct = len({name.lower() for name in names}) == len(names)
    if is_distinct and all(re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name) for name in names):
        return [f"-{name}" for name in names]
    return [f"-{place}" for place in range(1, len(names) + 1)]


def _tell(student: Student, skipped: dict[str, str]) -> None:
    for name, reason in skipped.items():
        log.warning("%s was left out. %s", name, reason)
    if not student.receipt.private:
        log.warning("This model was trained with seeded noise, so the export is NOT private.")
    for column in student.encoder.columns:
        if isinstance(column, CategoryEncoding) and (lost := lost_by_pandas(column)):
            log.warning(
                "pandas reads the category %r of %r as a missing cell. Give read_csv keep_default_na=False.",
                lost[0],
                column.name,
            )
            break
