"""One head of a student as a scikit-learn Pipeline. A pickle names the functions in it, so none may be reticent's."""

import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from reticent.errors import InputError, describe
from reticent.exports import arithmetic, carried
from reticent.exports.arithmetic import Array, Cells, Traced, call
from reticent.exports.excerpt import excerpt
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.frame_cells import Description
from reticent.features.levels import levels_of
from reticent.features.vectors import VectorEncoding
from reticent.models.numeric_heads import ValueHead
from reticent.models.predictors import POINTS_IN_A_LOGIT, KernelModel, LearnerModel, RegressorModel, Scorecard
from reticent.models.student import Head


def build_pipeline(encoder: Encoder, head: Head | ValueHead, description: Description, row: pd.DataFrame) -> Pipeline:
    """`row` is any one row of the encoder's columns."""
    read = carried.ReadColumns(_source(), dict(description))
    if isinstance(head, ValueHead):
        pipeline = _regressor(encoder, head, read, Traced(read(row)))
    elif isinstance(head.model, Scorecard):
        pipeline = _scorecard(encoder, head, call(read, Traced(row)))
    else:
        pipeline = _classifier(encoder, head, read, Traced(read(row)))
    if not isinstance(head.model, KernelModel):
        pipeline.estimator_ = head.model.fitted.estimator
    pipeline.description_ = read.description
    return with_output(pipeline, "default")


def with_output(estimator: Any, output: str) -> Any:
    """Fix what each transformer in it gives, which would otherwise follow scikit-learn's global setting."""
    for part in estimator.get_params().values() if hasattr(estimator, "get_params") else ():
        if hasattr(part, "set_output"):
            with suppress(ValueError):  # it holds a transformer that has no such setting
                part.set_output(transform=output)
    return estimator


def _classifier(encoder: Encoder, head: Head, read: carried.ReadColumns, cells: Cells) -> Pipeline:
    decide = _program(arithmetic.labels(head, Traced(np.ones((1, len(head.target.classes)))), rounding=0))
    last, model = ("label", carried.Labeller(_source(), head.target.classes, decide)), head.model
    if isinstance(model, KernelModel):
        return _chained(last, columns=read, model=_program(arithmetic.built_in_scores(model, encoder, cells)))
    estimator, encode = model.fitted.estimator, _program(_learner_inputs(encoder, model, cells))
    if hasattr(estimator, "predict_proba"):
        ask, outputs = estimator.predict_proba, Traced(np.ones((1, len(model.fitted.seen))))
    else:
        outputs = Traced(np.zeros(1))
        ask = _program(call(np.zeros, call(len, outputs))) if estimator is None else estimator.predict
    scores = _program(arithmetic.learner_scores(model, outputs))
    return _chained(last, columns=read, encode=encode, model=ask, scores=scores)


def _regressor(encoder: Encoder, head: ValueHead, read: carried.ReadColumns, cells: Cells) -> Pipeline:
    last, model = LinearRegression(), head.model  # it changes nothing, and gives the Pipeline `predict` and `score`
    last.coef_, last.intercept_, last.n_features_in_ = np.ones(1), 0.0, 1
    if isinstance(model, KernelModel):
        steps, logits = {}, arithmetic.built_in_logits(model, encoder, cells)
    else:
        steps = {"encode": _program(_learner_inputs(encoder, model, cells)), "learner": model.fitted.estimator.predict}
        logits = arithmetic.learner_logits(model, Traced(np.zeros(1)))
    return _chained(("value", last), columns=read, **steps, model=_program(arithmetic.values(head, logits)[:, None]))


def _scorecard(encoder: Encoder, head: Head, cells: Cells) -> Pipeline:
    """Its first step gives a named column of points for each of the user's, and for each class but the first."""
    model, others = head.model, head.target.classes[1:]
    assert isinstance(model, Scorecard) and model.additive is not None
    parts, start = [], 0
    weights, base = POINTS_IN_A_LOGIT * (model.additive[:, 1:] - model.additive[:, :1]), model.intercepts.copy()
    for column, levels, shares in levels_of(encoder):
        typical = shares @ column.coordinates(levels)
        own = weights[start : (start := start + len(typical))]
        parts.append(arithmetic.coordinates(column, cells) @ own - typical @ own)
        base[1:] += typical @ (own / POINTS_IN_A_LOGIT)
    names = [name + f" ({label})" * (len(others) > 1) for name in encoder.names for label in others]
    points = _program(call(pd.DataFrame, np.hstack(parts), columns=names))
    first = FunctionTransformer(points, feature_names_out="one-to-one" if len(others) == 1 else None)
    first.feature_names_in_, first.n_features_in_ = np.array(encoder.names, dtype=object), len(encoder.names)
    return Pipeline([("points", first), ("label", _logistic_regression(head, names, base))])


def _logistic_regression(head: Head, names: list[str], intercepts: np.ndarray) -> LogisticRegression:
    """On a scorecard's points."""
    classes = head.target.classes
    weights = np.tile(np.eye(len(classes))[1:], (len(names) // (len(classes) - 1), 1)) / POINTS_IN_A_LOGIT
    if len(classes) == 2:  # scikit-learn keeps one logit for two classes
        weights, intercepts = np.diff(weights), np.diff(intercepts)
    regression = LogisticRegression()
    regression.classes_, regression.feature_names_in_ = np.array(classes, dtype=object), np.array(names, dtype=object)
    regression.coef_, regression.intercept_, regression.n_features_in_ = weights.T.copy(), intercepts, len(names)
    # No stock classifier has a threshold, or class weights that leave probabilities alone, so `predict` is replaced.
    scores = call(deepcopy(regression).predict_proba, Traced(pd.DataFrame(0.0, index=[0], columns=names)))
    regression.predict = _program(arithmetic.labels(head, scores, arithmetic.ROUNDING_OF_DOUBLES))
    return regression


def _learner_inputs(encoder: Encoder, model: LearnerModel | RegressorModel, cells: Cells) -> Array:
    if not model.wants_frame:
        return arithmetic.matrix(encoder, cells)
    typed = {}
    for column in encoder.columns:
        if isinstance(column, NumberEncoding):
            typed[column.name] = cells[column.name][0]
        elif isinstance(column, CategoryEncoding):
            typed[column.name] = column.typed_of(cells[column.name])
        elif isinstance(column, VectorEncoding):
            vectors = arithmetic.plain(column, cells)
            typed |= {f"{column.name}{place}": vectors[:, place] for place in range(vectors.shape[1])}
        else:
            typed[column.name] = call(np.array, arithmetic.texts(column, cells), dtype=object)
    series = [call(pd.Series, values, dtype=values.sample.dtype) for values in typed.values()]
    return call(pd.concat, series, axis=1, keys=list(typed))


def _chained(last: tuple[str, Any], **functions: Callable[[Any], Any]) -> Pipeline:
    return Pipeline([*((name, FunctionTransformer(function)) for name, function in functions.items()), last])


def _program(result: Array) -> carried.Program:
    """The calls that lead from one traced input to `result`."""
    slots: dict[int, int] = {}
    constants: dict[int, Any] = {}
    calls: list[tuple[Any, ...]] = []
    last_users: dict[int, list[int]] = {}  # for each slot, the list of spent slots of the last call that reads it

    def slot_of(value: Any) -> int:
        if isinstance(value, Traced) and value.operation is None:
            return 0
        if id(value) in slots:
            return slots[id(value)]
        own = slots[id(value)] = len(slots) + 1
        if not isinstance(value, Traced):
            constants[own] = value
            return own
        places = [[*map(slot_of, given)] if type(given) is list else slot_of(given) for given in value.arguments]
        spent: list[int] = []
        calls.append((value.operation, places, value.keywords, own, spent))
        last_users.update((part, spent) for place in places for part in (place if isinstance(place, list) else [place]))
        return own

    slot_of(result)
    for slot, spent in last_users.items():
        spent.append(slot)
    return carried.Program(_source(), constants, calls)


def _source() -> str:
    return excerpt(carried, "The parts of a Pipeline that `reticent export` wrote.")


# A Pipeline as a standard pickle, which `pickle.load` and `joblib.load` both read, and what loading it imports.

_ADVICE = "Define the learner and its functions at the top level of a module of their own, and train again."


def pickled(pipeline: Pipeline) -> bytes:
    try:
        return pickle.dumps(pipeline, protocol=5)
    except Exception as error:
        raise InputError(f"The learner holds code that cannot be imported ({describe(error)}). {_ADVICE}") from error


def reloaded(content: bytes) -> tuple[Pipeline, set[str]]:
    """The Pipeline in bytes that `pickled` gave, and the packages outside the standard library that it names."""
    packages: set[str] = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            packages.add(module.partition(".")[0])
            return super().find_class(module, name)

    try:
        pipeline = Recorder(io.BytesIO(content)).load()
    except Exception as error:
        raise InputError(f"The learner does not load again once pickled ({describe(error)}). {_ADVICE}") from error
    for package, place in (("reticent", "reticent"), ("__main__", "the running script")):
        if package in packages:
            raise InputError(f"The learner holds code from {place}, which would not load elsewhere. {_ADVICE}")
    return pipeline, packages - sys.stdlib_module_names
