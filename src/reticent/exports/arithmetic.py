"""From cells that have been read to an answer, in NumPy calls that are recorded once for each format.

Numbers and categories are encoded by their own methods. The built-in model rounds here just as it does in `predict`.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partialmethod
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib.mixins import NDArrayOperatorsMixin
from sklearn.preprocessing import normalize

from reticent.answers import codes_at
from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.exact import fine_product, snap, snap_fractions, squared_lengths, unit_rows
from reticent.features.kernel import KernelFeatures
from reticent.features.vectors import LONGEST_TEXT, PLAIN, VECTOR_SPREAD, WIDE, UnitLength, VectorEncoding, text_hasher
from reticent.models.numeric_heads import ValueHead
from reticent.models.predictors import KernelModel, LearnerModel, RegressorModel, Scorecard
from reticent.models.student import Head

# Recording what NumPy code does to an array, so that a Pipeline can repeat it and ONNX can translate it.

Operation = Callable[..., Any] | str  # a string names a method of the first argument


class Traced(NDArrayOperatorsMixin):
    """Stands for an array with any number of rows, and knows the call that makes it.

    `sample` is its value for one row, which shows its type and its width. Code must not branch on the values.
    """

    def __init__(
        self,
        sample: Any,
        operation: Operation | None = None,  # None for an input
        arguments: tuple[Any, ...] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.sample, self.operation, self.arguments, self.keywords = sample, operation, arguments, keywords or {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sample.shape)

    def __len__(self) -> int:
        """One, so an array that is made to this length is broadcast over the rows."""
        return len(self.sample)

    def __iter__(self) -> Iterator["Traced"]:
        """Over the parts of a tuple."""
        return (self[place] for place in range(len(self)))

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("A traced array has no values to convert.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **keywords: Any) -> Any:
        """`a += b` gives a new value, and leaves the old one as it was."""
        return call(ufunc, *inputs, **keywords) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> "Traced":
        return call(function, *arguments, **keywords)

    def _method(self, name: str, *arguments: Any, **keywords: Any) -> "Traced":
        return call(name, self, *arguments, **keywords)

    __getitem__ = partialmethod(_method, "__getitem__")
    argmax = partialmethod(_method, "argmax")
    astype = partialmethod(_method, "astype")
    copy = partialmethod(_method, "copy")
    max = partialmethod(_method, "max")
    min = partialmethod(_method, "min")
    sum = partialmethod(_method, "sum")


def call(operation: Operation, *arguments: Any, **keywords: Any) -> Traced:
    """Record any call. An argument may be traced, or be a list of traced arrays; a keyword may not."""
    samples = [[*map(sample_of, given)] if type(given) is list else sample_of(given) for given in arguments]
    function = getattr(samples.pop(0), operation) if isinstance(operation, str) else operation
    return Traced(function(*samples, **keywords), operation, arguments, keywords)


def sample_of(value: Any) -> Any:
    return value.sample if isinstance(value, Traced) else value


# From cells that have been read to an answer, in NumPy calls that are recorded once for each format.

Array = Any  # traced, unless it is the same for all rows
Cells = Any  # gives for a column's name what `read_columns` does, traced

# The most that rounding changes a probability by, as a share of it. A score that close to a tie counts as tied.
ROUNDING_OF_DOUBLES, ROUNDING_OF_FLOATS = 1e-12, 1e-6

_STAGE_NAMES = {
    "TextModel": "a text model",
    "Extractor": "a feature extractor",
    "GradientOrientations": "reticent's image features",
    "GraphEmbedding": "a neighbour graph",
}


def require_portable(encoder: Encoder) -> None:
    for column in encoder.columns:
        stages = [type(stage).__name__ for stage in getattr(column, "stages", ()) if not isinstance(stage, UnitLength)]
        if stages:
            raise InputError(
                f"The column {column.name!r} goes through {_STAGE_NAMES.get(stages[0], stages[0])}, which cannot "
                "be exported. Compute the vectors yourself and train on those, or predict with reticent."
            )


def matrix(encoder: Encoder, cells: Cells) -> Array:
    return np.hstack([plain(column, cells) for column in encoder.columns])


def plain(column: Encoding, cells: Cells) -> Array:
    if isinstance(column, NumberEncoding):
        return column.plain_of(*cells[column.name])
    if isinstance(column, CategoryEncoding):
        return column.plain_of(cells[column.name])
    vectors = _scaled(column, cells, PLAIN)
    dense = call("toarray", vectors) if scipy.sparse.issparse(vectors.sample) else vectors
    return VECTOR_SPREAD * dense.astype(np.float32)


def coordinates(column: Encoding, cells: Cells) -> Array:
    return column.coordinates_of(*cells[column.name]) if isinstance(column, NumberEncoding) else plain(column, cells)


def texts(column: Encoding, cells: Cells) -> Array:
    return call(list, call(map, operator.itemgetter(slice(LONGEST_TEXT)), cells[column.name]))


def built_in_scores(model: KernelModel, encoder: Encoder, cells: Cells) -> Array:
    logits = built_in_logits(model, encoder, cells)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def built_in_logits(model: KernelModel, encoder: Encoder, cells: Cells) -> Array:
    narrow = [coordinates(column, cells) for column in encoder.columns if not column.is_wide]
    points, logits = np.hstack(narrow) if narrow else np.empty((1, 0)), model.intercepts.astype(np.float64)
    if isinstance(model, Scorecard) and model.additive is not None:
        return points.astype(np.float64) @ model.additive + logits
    if model.features:
        logits = logits + _kernel_features(model.features, points) @ snap(model.weights, 0)
    if model.additive is not None:
        logits = logits + snap(points, 1) @ snap(model.additive, 0)
    if model.wide_weights is not None:
        wide, start = [_scaled(column, cells, WIDE) for column in encoder.columns if column.is_wide], 0
        for vectors in wide:
            weights = model.wide_weights[start : (start := start + vectors.shape[1])] * len(wide) ** -0.5
            logits = logits + call(operator.matmul, vectors.astype(np.float32), weights)
    if model.bends is not None:
        logits = logits + np.interp(logits[:, 1] - logits[:, 0], *model.bends)[:, None] * np.array([0.0, 1.0])
    return logits


def learner_scores(model: LearnerModel, outputs: Array) -> Array:
    """`outputs` are the learner's probabilities, or its votes if it has none."""
    outputs, places = call(np.asarray, outputs, dtype=np.float64), np.eye(model.class_count)[model.fitted.seen]
    if hasattr(model.fitted.estimator, "predict_proba"):
        spread = outputs @ places
        return spread / spread.sum(axis=1, keepdims=True)
    first = np.eye(model.class_count)[0]  # a vote for no class counts for the first
    return (np.ravel(outputs)[:, None] == np.arange(len(places))) @ (places - first) + first


def learner_logits(model: RegressorModel, outputs: Array) -> Array:
    return np.ravel(call(np.asarray, outputs, dtype=np.float64))[:, None] * model.fitted.scale + model.fitted.centre


def values(head: ValueHead, logits: Array) -> Array:
    return np.interp(logits[:, 0], *head.link)


def labels(head: Head, scores: Array, rounding: float) -> Array:
    """A tie goes to the second of two classes, and to the first of more."""
    if head.threshold is not None:
        codes = codes_at(head.threshold * (1 - rounding), scores)
    else:
        weighted = scores * head.class_weights
        codes = np.minimum(weighted, weighted.max(axis=1, keepdims=True) * (1 - rounding)).argmax(axis=1)
    return call("__getitem__", np.array(head.target.classes, dtype=object), codes)


def _kernel_features(features: KernelFeatures, points: Array) -> Array:
    placed = snap(snap(points, 1) @ snap(features.metric, 0), 1)
    mixed = placed @ snap(features.linear, 0)
    if len(features.landmarks):
        landmarks, curved = snap(features.landmarks, 1), snap(features.curved, 0)
        closeness = placed @ (2 * landmarks.T) - squared_lengths(landmarks) - squared_lengths(placed)[:, None]
        kernel = np.exp(np.clip(closeness, -40, 0))
        mixed = mixed + (snap_fractions(kernel) @ curved if features.is_normalised else fine_product(kernel, curved))
    mixed = mixed + features.offset
    return snap_fractions(unit_rows(mixed)) if features.is_normalised else snap(mixed, 1)


def _scaled(column: Encoding, cells: Cells, width: int) -> Array:
    """Text or vectors, at most 1 long in each row. They are sparse unless they have a centre."""
    if not isinstance(column, VectorEncoding):
        return call(text_hasher(width).transform, texts(column, cells))
    vectors, size = call(scipy.sparse.csr_array, cells[column.name]), math.prod(column.shape)
    if column.stages:  # only UnitLength is portable
        dense: Array = call("toarray", vectors)
        vectors = call(scipy.sparse.csr_array, unit_rows(dense))
    if column.centre is not None:
        return unit_rows(call("toarray", vectors) - column.centre, column.radius)
    if size > width:
        turns, places = np.divmod(np.arange(size), width)
        vectors = call(operator.matmul, vectors, scipy.sparse.csr_array(((-1.0) ** turns, (np.arange(size), places))))
    return call(normalize, vectors)
