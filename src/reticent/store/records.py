"""Frozen dataclasses as JSON, with their arrays and foreign estimators set aside. Loading builds only listed types."""

from dataclasses import dataclass, field, fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from reticent.store.estimators import restore_learner
from reticent.store.learner_state import LearnerState

# For each module, the names that its classes are stored under. Those names and the fields' are the stored format, so a
# new field needs a default. A module is imported only when a folder needs it.
_MODULES = {
    "features.columns": {"number": "NumberEncoding", "date": "DateEncoding", "category": "CategoryEncoding"},
    "features.column_counts": {"column-counts": "ColumnCounts"},
    "features.embeddings": {
        "extractor": "Extractor",
        "gradient-orientations": "GradientOrientations",
        "graph": "GraphEmbedding",
    },
    "features.encoding": {"encoder": "Encoder"},
    "features.kernel": {"kernel-features": "KernelFeatures"},
    "features.made_up": {"sketch": "Sketch"},
    "features.text_model": {"text-model": "TextModel"},
    "features.vectors": {"text": "TextEncoding", "vector": "VectorEncoding", "unit-length": "UnitLength"},
    "guards.band.basis": {"basis": "BandFeatures", "relations": "Relations"},
    "guards.band.certifying": {"band-evidence": "BandEvidence"},
    "guards.band.gate": {"band-gate": "BandGate", "band-scorer": "BandScorer"},
    "guards.band.refits": {"refit-scorer": "RefitScorer"},
    "guards.calibration": {"rates": "Rates"},
    "guards.coverage": {"coverage": "Coverage", "tally": "GroupCounts"},
    "guards.fitted": {"onnx-network": "OnnxNetwork"},
    "guards.gate": {"gate": "MarginGate", "screened-gate": "ScreenedGate"},
    "guards.margin": {"evidence": "SecretFit", "linear-scorer": "LinearScorer", "box": "Box", "nystrom": "Nystrom"},
    "guards.scorers": {"model-scorer": "ModelScorer", "raw-columns": "RawColumns"},
    "guards.support": {"support": "Support"},
    "learners.fitting": {"fitted": "Fitted"},
    "learners.regressors": {"fitted-regressor": "FittedRegressor"},
    "models.guard": {"defence": "Defence", "published-scorer": "PublishedScorer"},
    "models.head": {"gradient-evidence": "GradientEvidence", "measurement": "Measurement"},
    "models.numeric_heads": {"number-head": "NumberHead", "time-head": "TimeHead"},
    "models.odds_ratios": {"odds-ratios": "OddsRatios", "term": "Term"},
    "models.predictors": {
        "regressor-model": "RegressorModel",
        "kernel-model": "KernelModel",
        "scorecard": "Scorecard",
        "learner-model": "LearnerModel",
    },
    "models.student": {"student": "Student", "head": "Head"},
    "models.teachers": {"panel": "StoredTeachers"},
    "privacy.budget": {"slice": "GaussianEvent"},
    "privacy.rules": {"stable": "StableVote", "gaussian": "GaussianVote", "sparse-vector": "SparseVector"},
    "privacy.teachers.columns": {"lexicon": "Vocabulary", "view": "TeacherColumns"},
    "privacy.teachers.ensemble": {
        "ensemble": "Ensemble",
        "teacher": "Teacher",
        "looped-teachers": "LoopedTeachers",
        "fused-linear": "FusedLinear",
    },
    "privacy.teachers.kept": {"faculty": "SecretTeachers"},
    "privacy.teachers.trees": {"fused-trees": "FusedTrees"},
    "profiles.joint": {"mixture": "Mixture"},
    "profiles.profile": {"profile": "Profile", "column-profile": "ColumnProfile"},
    "profiles.ranges": {"number-bins": "NumberBins", "category-bins": "CategoryBins"},
    "profiles.styles": {"style": "Style"},
    "profiles.summaries": {"summary": "Summary"},
    "runs.receipt": {
        "receipt": "Receipt",
        "estimate": "Estimate",
        "risk-estimate": "RiskEstimate",
        "numeric-estimate": "NumericEstimate",
        "figure": "Figure",
        "source": "Source",
        "payer": "Payer",
    },
    "store.learner_state": {"learner-state": "LearnerState", "state": "State"},
    "tables.expectation": {"layout": "Layout", "selection": "Selection"},
    "tables.schema.columns": {
        "target": "Target",
        "number-column": "NumberColumn",
        "date-column": "DateColumn",
        "category-column": "CategoryColumn",
    },
    "tables.schema.targets": {"number-target": "NumberTarget", "time-target": "TimeTarget"},
    "targets.conformal": {"intervals": "Intervals"},
    "targets.distribution": {"warp": "Warp"},
    "targets.weights": {"weighting": "Weighting"},
}
# The fields that are stored under other names than their own.
_STORED_FIELDS = {
    "panel": {"secret": "faculty"},
    "faculty": {"_vocabulary": "lexicon", "_ensembles": "ensembles", "_others": "others"},
}
_PLACES = {name: (f"reticent.{module}", kind) for module, kinds in _MODULES.items() for name, kind in kinds.items()}
_NAMES = {place: name for name, place in _PLACES.items()}
_INLINE_CELLS = 1000


def stored_type(name: str) -> type:
    module, kind = _PLACES[name]
    return getattr(import_module(module), kind)


def names_by_class() -> dict[str, str]:
    return {kind: name for name, (_, kind) in _PLACES.items()}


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
    if is_dataclass(value) and (name := _NAMES.get((type(value).__module__, type(value).__name__))):
        renamed = _STORED_FIELDS.get(name, {})
        contents = {renamed.get(part.name, part.name): getattr(value, part.name) for part in fields(value)}
        return {"type": name, **{key: to_record(part, attachments) for key, part in contents.items()}}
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
    own_names = {stored: own for own, stored in _STORED_FIELDS.get(record["type"], {}).items()}
    contents = {str(own_names.get(name, name)): part for name, part in record.items() if name != "type"}
    built = stored_type(record["type"])(**{name: from_record(part, attachments) for name, part in contents.items()})
    return restore_learner(built) if isinstance(built, LearnerState) else built
