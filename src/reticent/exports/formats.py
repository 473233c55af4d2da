"""The checked bytes of one head in each format. Each raises an InputError that says why, where there can be none."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from reticent import __version__
from reticent.errors import InputError, describe, missing_extra
from reticent.exports.excerpt import excerpt
from reticent.exports.pipeline import build_pipeline, pickled, reloaded, with_output
from reticent.exports.trial import require_agreement, require_same_values
from reticent.features import frame_cells
from reticent.features.columns import CategoryEncoding, DateEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.frame_cells import EXPORT_FORMAT
from reticent.features.vectors import VectorEncoding
from reticent.learners.fitting import configured
from reticent.models.head import BaseHead
from reticent.models.numeric_heads import ValueHead
from reticent.models.odds_ratios import OddsRatios
from reticent.models.points import explanation_of
from reticent.models.predictors import KernelModel, Scorecard
from reticent.models.student import Head, Student
from reticent.tables.writing import as_csv

_ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxmltools", "skl2onnx")
_READER_PACKAGES = frozenset({"numpy", "pandas"})


@dataclass(frozen=True)
class ExportJob:
    """One head to export, with the student's scores on trial rows."""

    encoder: Encoder
    head: Any  # of any kind
    description: Mapping[str, Any]
    rows: pd.DataFrame
    scores: np.ndarray


@dataclass(frozen=True)
class Artifact:
    content: bytes
    packages: frozenset[str]  # what running it imports


def as_pipeline(job: ExportJob) -> Artifact:
    head, model = job.head, job.head.model
    if not isinstance(model, KernelModel) and hasattr(model.fitted.estimator, "steps"):
        # The user's steps keep the output that they were fitted with, unless some have another of their own.
        with suppress(InputError):
            estimator = with_output(deepcopy(model.fitted.estimator), model.fitted.transform_output)
            fixed = replace(model, fitted=replace(model.fitted, estimator=estimator))
            return _checked_pipeline(job, replace(head, model=fixed))
    return _checked_pipeline(job, head)


def _checked_pipeline(job: ExportJob, head: Head | ValueHead) -> Artifact:
    content = pickled(build_pipeline(job.encoder, head, job.description, job.rows[:1]))
    pipeline, packages = reloaded(content)
    with configured("default"):
        methods = [getattr(pipeline, name) for name in ("predict", "predict_proba") if hasattr(pipeline, name)]
        _require_agreement("Pipeline", lambda: [method(job.rows) for method in methods], job)
    return Artifact(content, _READER_PACKAGES | packages)


def as_points(job: ExportJob) -> Artifact:
    if not isinstance(job.head.model, Scorecard):
        raise InputError("Only a scorecard is a table of points. Train with --model scorecard.")
    frame = explanation_of(job.encoder, (job.head,)).to_frame()
    return Artifact(as_csv(frame).encode(), frozenset())


def as_onnx(job: ExportJob) -> Artifact:
    if not all(find_spec(package) for package in _ONNX_PACKAGES):
        raise missing_extra("An ONNX export", "onnx")
    try:
        from reticent.exports.onnx_model import build_onnx, run_onnx

        content = build_onnx(job.encoder, job.head, job.description)
    except InputError:
        raise
    except Exception as error:  # a converter's graph that does not fit into ours must not cost the user the Pipeline
        raise InputError(f"The ONNX model cannot be built ({describe(error)}).") from error
    _require_agreement("ONNX model", lambda: run_onnx(content, job.rows), job)
    return Artifact(content, _READER_PACKAGES | {"onnxruntime"})


def reader_source() -> bytes:
    """The Python module that makes an ONNX model's inputs of a data frame."""
    heading = "Written by `reticent export`. `onnx_inputs(session, rows)` reads cells as `reticent predict` does."
    return excerpt(frame_cells, heading).encode()


def _require_agreement(what: str, run: Callable[[], Sequence[np.ndarray]], job: ExportJob) -> None:
    if isinstance(job.head, Head):
        require_agreement(what, run, job.head, job.scores)
    else:
        require_same_values(what, run, job.scores[:, 0])


# What an export says about itself: its guarantee, its decision, and the columns that it reads.

FORMAT_VERSION = 1


def describe_student(student: Student, heads: Sequence[BaseHead]) -> dict[str, Any]:
    """`heads` are those that the file answers for."""
    receipt, pairs = student.receipt, [head for head in heads if head.threshold is not None]
    others = [head for head in heads if isinstance(head, Head) and head.threshold is None]
    return {
        "format": EXPORT_FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"reticent {__version__}",
        "epsilon": receipt.epsilon,
        "delta": receipt.delta,
        "private": receipt.private,
        "unit": receipt.unit,
        "classes": {head.target.name: list(head.target.classes) for head in heads},
        "positive": {head.target.name: head.target.classes[1] for head in pairs},
        "threshold": {head.target.name: head.threshold for head in pairs},
        "class_weights": {head.target.name: head.class_weights.tolist() for head in others},
        **({"targets": bought} if (bought := student.summary().get("targets")) else {}),
        **_odds_ratios(heads[0].model),
        "columns": [{"name": column.name, **_kind(column)} for column in student.encoder.columns],
        "decimal_commas": receipt.layout.has_decimal_commas,
    }


def _odds_ratios(model: Any) -> dict[str, Any]:
    if not isinstance(model, OddsRatios):
        return {}
    covariance = None if model.covariance is None else model.covariance.tolist()
    return {
        "terms": list(map(asdict, model.odds_ratios())),
        "covariance": covariance,
        "cut": np.asarray(model.cut).tolist(),
    }


def _kind(column: Encoding) -> dict[str, Any]:
    if isinstance(column, NumberEncoding):
        details = {"unit": column.unit, "words": list(column.words), "flag": column.is_flag}
        kind = "date" if isinstance(column, DateEncoding) else "number"
        return {"type": kind} | {key: value for key, value in details.items() if value}
    if isinstance(column, CategoryEncoding):
        return {"type": "category", "values": list(column.values)}
    if isinstance(column, VectorEncoding):
        return {"type": "vector", "shape": list(column.shape)}
    return {"type": "text"}
