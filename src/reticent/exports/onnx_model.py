"""One head of a student as an ONNX model, and running one."""

import copy
import json
import math
import re
import warnings
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer

from reticent.errors import InputError, describe
from reticent.exports import arithmetic
from reticent.exports.arithmetic import Array, Cells, call
from reticent.exports.onnx_graph import OPSETS, Graph
from reticent.exports.spellings import codes_by_spelling
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.frame_cells import AS_TEXT, Description, input_name, onnx_inputs, read_number
from reticent.features.vectors import PLAIN, WIDE, VectorEncoding
from reticent.models.numeric_heads import ValueHead
from reticent.models.predictors import KernelModel, LearnerModel, RegressorModel
from reticent.models.student import Head
from reticent.tables.cells.values import finite

# Other makers' fitted estimators as ONNX models, through their converters.

# The name of each input, whether it holds strings, and its width.
Inputs = list[tuple[str, bool, int]]


def convert(estimator: Any, inputs: Inputs) -> Any:
    """A model whose outputs are the vote and, if the estimator has them, a matrix of probabilities."""
    maker = type(estimator).__module__.partition(".")[0]
    try:
        with warnings.catch_warnings(action="ignore"):
            # A converter may change what it is given.
            return _CONVERTERS.get(maker, _from_sklearn)(copy.deepcopy(estimator), inputs)
    except Exception as error:
        raise InputError(f"No ONNX converter works for {type(estimator).__name__} ({describe(error)}).") from error


def _from_sklearn(estimator: BaseEstimator, inputs: Inputs) -> Any:
    # skl2onnx 1.20 imports two classes that scikit-learn 1.10 has removed, only to list them. Empty ones will do.
    removed = {"PassiveAggressiveClassifier", "PassiveAggressiveRegressor"} - vars(linear_model).keys()
    vars(linear_model).update({name: type(name, (), {}) for name in removed})
    try:
        from skl2onnx import convert_sklearn
        from skl2onnx.common import data_types
    finally:
        for name in removed:
            delattr(linear_model, name)

    options = {"zipmap": False} if hasattr(estimator, "predict_proba") else None
    return convert_sklearn(estimator, "learner", _types(data_types, inputs), target_opset=OPSETS, options=options)


def _from_xgboost(estimator: Any, inputs: Inputs) -> Any:
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common import data_types

    return convert_xgboost(estimator, "learner", _types(data_types, inputs), target_opset=OPSETS[""])


def _from_lightgbm(estimator: Any, inputs: Inputs) -> Any:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common import data_types

    # LightGBM splits on doubles, and ONNX on floats. A float is at most a double just if it is at most that double
    # rounded down, whereas the converter rounds to the nearest.
    text = re.sub(r"(?m)^threshold=(.+)$", _rounded_down, estimator.booster_.model_to_string())
    estimator.booster_.model_from_string(re.sub(r"(?m)^tree_sizes=.*\n", "", text))
    return convert_lightgbm(estimator, "learner", _types(data_types, inputs), target_opset=OPSETS[""], zipmap=False)


def _rounded_down(line: re.Match[str]) -> str:
    exact = np.array(line[1].split(), dtype=np.float64)
    nearest = exact.astype(np.float32)
    lower = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return "threshold=" + " ".join(map(repr, lower.tolist()))


def _types(data_types: Any, inputs: Inputs) -> list[tuple[str, Any]]:
    return [
        (name, (data_types.StringTensorType if is_text else data_types.FloatTensorType)([None, width]))
        for name, is_text, width in inputs
    ]


_CONVERTERS = {"xgboost": _from_xgboost, "lightgbm": _from_lightgbm}


# One head of a student as an ONNX model, and running one.

_ONLY_FATAL_LOGS = 4


def build_onnx(encoder: Encoder, head: Head | ValueHead, description: Description) -> bytes:
    graph, is_built_in = Graph(encoder.names), isinstance(head.model, KernelModel)
    cells = {
        column.name: _cells(graph, column, input_name(column.name, encoder.names), column.is_wide and is_built_in)
        for column in encoder.columns
    }
    model = (_classifier if isinstance(head, Head) else _regressor)(graph, encoder, head, cells)
    helper.set_model_props(model, {key: json.dumps(value, ensure_ascii=False) for key, value in description.items()})
    return model.SerializeToString()


def run_onnx(content: bytes, rows: pd.DataFrame) -> list[np.ndarray]:
    """The predictions, and any scores."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ONLY_FATAL_LOGS, 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return session.run(None, onnx_inputs(session, rows))


def _cells(graph: Graph, column: Encoding, name: str, is_wide: bool) -> Any:
    """Add the column's inputs, and return them as `read_columns` would."""
    if isinstance(column, CategoryEncoding):
        return _codes(graph, name, codes_by_spelling(column.values))
    if isinstance(column, NumberEncoding):
        numbers = finite(np.ravel(graph.traced(graph.input(name, TensorProto.DOUBLE), np.zeros((1, 1)))))
        if not column.words:
            return numbers, None
        codes = _codes(graph, column.name + AS_TEXT, codes_by_spelling(column.words))
        # A bound such as >200 counts as its limit, even if the caller could make no number of it.
        limits = [read_number(word, column.unit, column.is_flag) for word in (*column.words, "")]
        return np.where(np.isnan(numbers), call("__getitem__", finite(np.array(limits)), codes), numbers), codes
    if not isinstance(column, VectorEncoding):
        raise InputError(f"ONNX has no operation that hashes the text in {column.name!r}.")
    size, width = math.prod(column.shape), WIDE if is_wide else PLAIN
    if column.centre is None and size > width:
        raise InputError(f"The vectors in {column.name!r} are folded into {width} numbers, which ONNX cannot do.")
    flat = graph.add("Flatten", graph.input(name, TensorProto.DOUBLE, column.shape))
    vectors = finite(graph.traced(flat, np.zeros((1, size))))
    return np.where(np.isnan(vectors), 0.0, vectors)


def _codes(graph: Graph, name: str, codes: dict[str, int]) -> Array:
    table = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": -1}
    found = graph.add("LabelEncoder", graph.input(name, TensorProto.STRING), domain="ai.onnx.ml", **table)
    return np.ravel(graph.traced(found, np.zeros((1, 1), dtype=np.int64)))


def _classifier(graph: Graph, encoder: Encoder, head: Any, cells: Cells) -> Any:
    if isinstance(model := head.model, KernelModel):
        scores, rounding = arithmetic.built_in_scores(model, encoder, cells), arithmetic.ROUNDING_OF_DOUBLES
    else:
        outputs = _learner_outputs(graph, encoder, model, cells)
        scores, rounding = arithmetic.learner_scores(model, outputs), arithmetic.ROUNDING_OF_FLOATS
    return graph.finish(arithmetic.labels(head, scores, rounding), scores)


def _regressor(graph: Graph, encoder: Encoder, head: Any, cells: Cells) -> Any:
    if isinstance(model := head.model, KernelModel):
        logits = arithmetic.built_in_logits(model, encoder, cells)
    else:
        logits = arithmetic.learner_logits(model, _learner_outputs(graph, encoder, model, cells))
    return graph.finish(arithmetic.values(head, logits))


def _learner_outputs(graph: Graph, encoder: Encoder, model: LearnerModel | RegressorModel, cells: Cells) -> Array:
    """Its probabilities, or its predictions if it has none."""
    if (estimator := model.fitted.estimator) is None:  # there was only one class to learn
        return 0 * arithmetic.matrix(encoder, cells)[:, 0]
    values, inputs = _learner_inputs(encoder, model, cells)
    outputs, has_scores = graph.include(convert(estimator, inputs), values), hasattr(estimator, "predict_proba")
    doubles = graph.add("Cast", outputs[int(has_scores)], to=TensorProto.DOUBLE)
    return graph.traced(doubles, np.ones((1, len(model.fitted.seen) if has_scores else 1)))


def _learner_inputs(encoder: Encoder, model: LearnerModel | RegressorModel, cells: Cells) -> tuple[list[Array], Inputs]:
    if not model.wants_frame:
        matrix = arithmetic.matrix(encoder, cells)
        return [matrix], [("matrix", False, matrix.shape[1])]
    values = [_typed(column, cells)[:, None] for column in encoder.columns]
    inputs = [(column.name, isinstance(column, CategoryEncoding), 1) for column in encoder.columns]
    # Only a ColumnTransformer's converter finds columns by name; the others take one matrix.
    if isinstance(model.fitted.estimator.steps[0][1], ColumnTransformer) or any(text for _, text, _ in inputs):
        return values, inputs
    return [np.hstack(values)], [("matrix", False, len(values))]


def _typed(column: Encoding, cells: Cells) -> Array:
    """Floats or strings, as the converters expect of a data frame's columns."""
    if isinstance(column, NumberEncoding):
        return cells[column.name][0].astype(np.float32)
    if isinstance(column, CategoryEncoding):
        spelled = [str(cell) for cell in column.typed_of(np.arange(len(column.values) + 1))]
        return call("__getitem__", np.array(spelled, dtype=object), cells[column.name])
    raise InputError(f"A Pipeline over the vectors in {column.name!r} has no ONNX converter.")
