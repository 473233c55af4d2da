"""Frozen dataclasses as JSON, with their arrays and foreign estimators set aside. Loading builds only listed types."""

from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from reticent.features.columns import CategoryEncoding, DateEncoding, NumberEncoding
from reticent.features.embeddings import Extractor, GradientOrientations, GraphEmbedding
from reticent.features.encoding import Encoder
from reticent.features.kernel import KernelFeatures
from reticent.features.made_up import Sketch
from reticent.features.vectors import TextEncoding, UnitLength, VectorEncoding
from reticent.guards.band.basis import BandFeatures, Relations
from reticent.guards.band.certifying import BandEvidence
from reticent.guards.band.gate import BandGate, BandScorer
from reticent.guards.band.refits import RefitScorer
from reticent.guards.calibration import Rates
from reticent.guards.coverage import Coverage, GroupCounts
from reticent.guards.fitted import OnnxNetwork
from reticent.guards.gate import MarginGate, ScreenedGate
from reticent.guards.margin import Box, LinearScorer, Nystrom, SecretFit
from reticent.guards.scorers import ModelScorer, RawColumns
from reticent.guards.support import Support
from reticent.learners.fitting import Fitted
from reticent.learners.regressors import FittedRegressor
from reticent.models.guard import Defence, PublishedScorer
from reticent.models.head import GradientEvidence, Measurement
from reticent.models.numeric_heads import NumberHead, TimeHead
from reticent.models.predictors import KernelModel, LearnerModel, RegressorModel, Scorecard
from reticent.models.student import Head, Student
from reticent.models.teachers import StoredTeachers
from reticent.privacy import STORED_TYPES, GaussianVote, SparseVector, StableVote
from reticent.privacy.budget import GaussianEvent
from reticent.runs.receipt import Estimate, Figure, NumericEstimate, Payer, Receipt, RiskEstimate, Source
from reticent.store.estimators import restore_learner
from reticent.store.learner_state import LearnerState, State
from reticent.tables import (
    CategoryColumn,
    DateColumn,
    Layout,
    NumberColumn,
    NumberTarget,
    Selection,
    Target,
    TimeTarget,
)
from reticent.targets.conformal import Intervals
from reticent.targets.distribution import Warp
from reticent.targets.weights import Weighting

# These names and the classes' field names are the stored format. A new field needs a default.
_TYPES: dict[str, type] = {
    "student": Student,
    "receipt": Receipt,
    "estimate": Estimate,
    "risk-estimate": RiskEstimate,
    "numeric-estimate": NumericEstimate,
    "figure": Figure,
    "weighting": Weighting,
    "slice": GaussianEvent,
    "head": Head,
    "source": Source,
    "payer": Payer,
    "sketch": Sketch,
    "gradient-evidence": GradientEvidence,
    "measurement": Measurement,
    "target": Target,
    "number-head": NumberHead,
    "number-target": NumberTarget,
    "intervals": Intervals,
    "warp": Warp,
    "time-head": TimeHead,
    "time-target": TimeTarget,
    "regressor-model": RegressorModel,
    "fitted-regressor": FittedRegressor,
    "layout": Layout,
    "selection": Selection,
    "number-column": NumberColumn,
    "date-column": DateColumn,
    "category-column": CategoryColumn,
    "encoder": Encoder,
    "number": NumberEncoding,
    "date": DateEncoding,
    "category": CategoryEncoding,
    "text": TextEncoding,
    "vector": VectorEncoding,
    "unit-length": UnitLength,
    "extractor": Extractor,
    "gradient-orientations": GradientOrientations,
    "graph": GraphEmbedding,
    "kernel-model": KernelModel,
    "scorecard": Scorecard,
    "kernel-features": KernelFeatures,
    "learner-model": LearnerModel,
    "fitted": Fitted,
    "learner-state": LearnerState,
    "state": State,
    "defence": Defence,
    "gate": MarginGate,
    "rates": Rates,
    "evidence": SecretFit,
    "linear-scorer": LinearScorer,
    "model-scorer": ModelScorer,
    "published-scorer": PublishedScorer,
    "band-gate": BandGate,
    "band-evidence": BandEvidence,
    "band-scorer": BandScorer,
    "refit-scorer": RefitScorer,
    "basis": BandFeatures,
    "relations": Relations,
    "support": Support,
    "screened-gate": ScreenedGate,
    "coverage": Coverage,
    "tally": GroupCounts,
    "box": Box,
    "nystrom": Nystrom,
    "raw-columns": RawColumns,
    "onnx-network": OnnxNetwork,
    "panel": StoredTeachers,
    **STORED_TYPES,
    "stable": StableVote,
    "gaussian": GaussianVote,
    "sparse-vector": SparseVector,
}
_INLINE_CELLS = 1000
_NAMES = {kind: name for name, kind in _TYPES.items()}


@dataclass
class Attachments:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    estimators: list[Any] = field(default_factory=list)
    as_arrays: list[Any] | None = None  # if a list, the learners that are stored as a LearnerState are noted in it


def to_record(value: Any, attachments: Attachments) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if value.size <= _INLINE_CELLS and value.dtype.kind in "biu":  # a file for each would be slow and large
            return {
                "type": "integers",
                "dtype": value.dtype.name,
                "shape": value.shape,
                "values": value.ravel().tolist(),
            }
        key = f"a{len(attachments.arrays)}"
        attachments.arrays[key] = value
        return {"type": "array", "key": key}
    if type(value) is tuple:
        return [to_record(item, attachments) for item in value]
    if is_dataclass(value) and type(value) in _NAMES:
        contents = {_stored_name(part): to_record(getattr(value, part.name), attachments) for part in fields(value)}
        return {"type": _NAMES[type(value)], **contents}
    if attachments.as_arrays is not None and (state := LearnerState.of(value)):
        attachments.as_arrays.append(value)
        return to_record(state, attachments)
    attachments.estimators.append(value)
    return {"type": "estimator", "index": len(attachments.estimators) - 1}


def from_record(record: Any, attachments: Attachments) -> Any:
    if isinstance(record, list):
        return tuple(from_record(item, attachments) for item in record)
    if not isinstance(record, dict):
        return record
    if record["type"] == "array":
        return attachments.arrays[record["key"]]
    if record["type"] == "integers":
        return np.array(record["values"], dtype=record["dtype"]).reshape(record["shape"])
    if record["type"] == "estimator":
        return attachments.estimators[record["index"]]
    kind = _TYPES[record["type"]]
    names = {_stored_name(part): part.name for part in fields(kind)}
    built = kind(**{names[name]: from_record(part, attachments) for name, part in record.items() if name != "type"})
    return restore_learner(built) if isinstance(built, LearnerState) else built


def _stored_name(part: Field[Any]) -> str:
    return str(part.metadata.get("stored_as", part.name))
