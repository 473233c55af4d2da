"""Writing an ONNX graph, from single operations and from recorded NumPy calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from reticent.exports.arithmetic import Traced, call, sample_of
from reticent.features.frame_cells import OUTPUTS

# The newest that every converter writes. Older runtimes read them too.
OPSETS = {"": 15, "ai.onnx.ml": 3}
_IR_VERSION = 8

_ON_ONE_TYPE = {
    "absolute": "Abs",
    "add": "Add",
    "clip": "Clip",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "sqrt": "Sqrt",
    "subtract": "Sub",
}
_SAME_VALUES = ("asarray", "astype", "copy", "csr_array", "toarray")  # ONNX holds sparse vectors as dense ones
_SMALLEST = 1e-300  # stands for zero, which has no logarithm and divides nothing


class Graph:
    """Values are known by their names. Where one is expected, a traced array or a constant may be given instead."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._translated: dict[int, tuple[Traced, str]] = {}  # by id; holding the array keeps its id its own
        self._known: dict[tuple[Any, ...], str] = {}  # so that nothing is computed or stored twice
        self._count = 0
        self._prefix = "_"  # keeps our own names apart from those of the columns
        while any(name.startswith(self._prefix) for name in columns):
            self._prefix += "_"

    def input(self, name: str, element: int, shape: Sequence[int] = (1,)) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element, ["N", *shape]))
        return name

    def add(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        names = [self.name(value) for value in inputs]
        if (key := (operation, *names, repr(attributes))) not in self._known:
            self._known[key] = output = self._new_name()
            self._nodes.append(helper.make_node(operation, names, [output], name=output, **attributes))
        return self._known[key]

    def traced(self, name: str, sample: np.ndarray) -> Any:
        """The value as an array for NumPy code. `sample` has its type, and its shape for one row."""
        array = Traced(sample)
        self._translated[id(array)] = array, name
        return array

    def name(self, value: Any, dtype: Any = None) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, Traced):
            return self._constant(np.asarray(value, dtype))
        if id(value) not in self._translated:
            self._translated[id(value)] = value, self._translate(value)
        name = self._translated[id(value)][1]
        if dtype is None or value.sample.dtype == dtype:
            return name
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def include(self, model: Any, inputs: Sequence[Any]) -> list[str]:
        """Feed `inputs` to another model, and return its outputs."""
        graph = compose.add_prefix_graph(model.graph, f"{self._new_name()}/")
        for source, entry in zip(map(self.name, inputs), graph.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [source], [entry.name]))
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        return [output.name for output in graph.output]

    def finish(self, *results: Traced) -> Any:
        """They are the prediction and any scores."""
        outputs = []
        for name, result in zip(OUTPUTS, results, strict=False):
            self._nodes.append(helper.make_node("Identity", [self.name(result)], [name]))
            element = helper.np_dtype_to_tensor_dtype(result.sample.dtype)
            outputs.append(helper.make_tensor_value_info(name, element, ["N", *result.shape[1:]]))
        graph = helper.make_graph(self._nodes, "student", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="reticent")
        onnx.checker.check_model(model)
        return model

    def _translate(self, result: Traced) -> str:
        """Each call keeps the precision that NumPy gives it, so that it rounds alike."""
        called, arguments = getattr(result.operation, "__name__", str(result.operation)), result.arguments
        if called in _ON_ONE_TYPE:
            dtype = np.result_type(*(getattr(sample, "dtype", sample) for sample in map(sample_of, arguments)))
            return self.add(_ON_ONE_TYPE[called], *(self.name(argument, dtype) for argument in arguments))
        if called in _SAME_VALUES:
            return self.name(arguments[0], result.sample.dtype)
        return _TRANSLATIONS[called](self, result, *arguments)

    def _constant(self, array: np.ndarray) -> str:
        tensor = numpy_helper.from_array(array)
        if (key := (tensor.SerializeToString(),)) not in self._known:
            self._known[key] = tensor.name = self._new_name()
            self._constants.append(tensor)
        return self._known[key]

    def _new_name(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"


def _along_rows(operation: str, graph: Graph, result: Traced, rows: Any, axis: int = 1) -> str:
    """A reduction. Opset 15 takes the axis of each in another way."""
    inputs, axes = {"ReduceSum": ([[axis]], {}), "ArgMax": ([], {"axis": axis})}.get(operation, ([], {"axes": [axis]}))
    reduced = graph.add(operation, rows, *inputs, **axes, keepdims=int(result.sample.ndim == 2))
    if "initial" not in result.keywords:
        return reduced
    return graph.add(
        operation.removeprefix("Reduce"), reduced, graph.name(result.keywords["initial"], rows.sample.dtype)
    )


def _indexed(graph: Graph, result: Traced, array: Any, key: Any) -> str:
    if isinstance(sample_of(array), tuple):  # the exponent, which is all that is translated of frexp
        return graph.name(array)
    if isinstance(key, Traced):
        return graph.add("Gather", array, key)
    columns = key[1]
    if columns is None:
        return graph.add("Unsqueeze", array, [1])
    if isinstance(columns, slice):
        start, stop, _ = columns.indices(array.shape[1])
        return graph.name(array) if result.shape == array.shape else graph.add("Slice", array, [start], [stop], [1])
    return graph.add("Gather", array, columns, axis=1)


def _side_by_side(graph: Graph, result: Traced, parts: list[Traced]) -> str:
    columns = [part if part.sample.ndim == 2 else part[:, None] for part in parts if part.sample.size]
    return graph.add("Concat", *(graph.name(column, result.sample.dtype) for column in columns), axis=1)


def _interpolated(graph: Graph, result: Traced, numbers: Any, knots: np.ndarray, heights: np.ndarray) -> str:
    shares = np.clip((numbers[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return graph.name(shares @ np.diff(heights) + heights[0])


def _exponent(graph: Graph, result: Traced, numbers: Any) -> str:
    """The small term keeps the logarithm of a power of two from being rounded down."""
    logarithms = graph.traced(graph.add("Log", np.maximum(abs(numbers).astype(float), _SMALLEST)), np.ones((1, 1)))
    return graph.name(np.floor(logarithms / math.log(2) + 1e-12) + 1, result.sample[1].dtype)


def _times_power_of_two(graph: Graph, result: Traced, factor: float, exponents: Any) -> str:
    return graph.add("Mul", factor, graph.add("Pow", 2.0, graph.name(exponents, np.float64)))


def _chosen(graph: Graph, result: Traced, condition: Any, *choices: Any) -> str:
    return graph.add("Where", condition, *(graph.name(choice, result.sample.dtype) for choice in choices))


def _unit_rows(graph: Graph, result: Traced, vectors: Any) -> str:
    rows = call("toarray", vectors)
    return graph.name(rows / np.maximum(np.sqrt((rows * rows).sum(axis=1, keepdims=True)), _SMALLEST))


_TRANSLATIONS: dict[str, Callable[..., str]] = {
    "__getitem__": _indexed,
    "argmax": partial(_along_rows, "ArgMax"),
    "column_stack": _side_by_side,
    "einsum": lambda graph, result, _, left, right: graph.name((left * right).sum(axis=1)),
    "frexp": _exponent,
    "hstack": _side_by_side,
    "interp": _interpolated,
    "isfinite": lambda graph, result, numbers: graph.name(abs(numbers) < np.inf),
    "isnan": lambda graph, result, numbers: graph.add("Not", numbers >= -np.inf),
    "ldexp": _times_power_of_two,
    "max": partial(_along_rows, "ReduceMax"),
    "min": partial(_along_rows, "ReduceMin"),
    "normalize": _unit_rows,
    "ravel": lambda graph, result, array: graph.add("Reshape", array, [-1]),
    "remainder": lambda graph, result, numbers, size: graph.name(numbers - np.floor(numbers / size) * size),
    "sum": partial(_along_rows, "ReduceSum"),
    "where": _chosen,
}
