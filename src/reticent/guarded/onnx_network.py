"""An ONNX file as a function from rows to scores."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reticent.errors import InputError
from reticent.extras import missing_extra
from reticent.features.frame_cells import EXPORT_FORMAT, onnx_inputs

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(string)": object,
}


@dataclass(frozen=True)
class OnnxNetwork:
    """It takes one matrix, or one input for each named column, and its last numeric output is the scores."""

    content: np.ndarray  # the file's bytes

    def __call__(self, rows: Any) -> np.ndarray:
        outputs = [part.name for part in self.session.get_outputs() if "float" in part.type or "double" in part.type]
        scores = self.session.run(outputs[-1:], self._feed(rows))[0]
        # Converted scikit-learn classifiers give a dict of probabilities for each row.
        return np.array([list(row.values()) for row in scores]) if isinstance(scores, list) else np.asarray(scores)

    def predict(self, rows: Any) -> np.ndarray:
        """Its own labels. This fails if it gives none."""
        labels = [part.name for part in self.session.get_outputs() if part.type in ("tensor(int64)", "tensor(string)")]
        return np.asarray(self.session.run([labels[0]], self._feed(rows))[0])

    @cached_property
    def description_(self) -> dict[str, Any]:
        """What `reticent export` wrote in it, if that made it."""
        metadata = self.session.get_modelmeta().custom_metadata_map
        is_export = metadata.get("format") == json.dumps(EXPORT_FORMAT)
        return {key: json.loads(value) for key, value in metadata.items()} if is_export else {}

    @property
    def classes_(self) -> list[str] | None:
        return next(iter(self.description_.get("classes", {}).values()), None)

    @property
    def feature_names_in_(self) -> list[str]:
        return [column["name"] for column in self.description_.get("columns", ())]

    def _feed(self, rows: Any) -> dict[str, np.ndarray]:
        if "decimal_commas" in self.description_:
            return onnx_inputs(self.session, rows)
        inputs = self.session.get_inputs()
        if len(inputs) == 1 and inputs[0].name not in getattr(rows, "columns", ()):
            return {inputs[0].name: np.asarray(rows, dtype=_TYPES[inputs[0].type])}
        cells = {part.name: rows[[part.name]].fillna("" if "string" in part.type else np.nan) for part in inputs}
        return {part.name: cells[part.name].to_numpy(_TYPES[part.type]) for part in inputs}

    @cached_property
    def session(self) -> Any:
        try:
            import onnxruntime
        except ModuleNotFoundError as error:
            raise missing_extra("An ONNX model", "onnx") from error
        try:
            return onnxruntime.InferenceSession(self.content.tobytes(), providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError("The model is not a whole ONNX file. Export it again.") from error
