"""Requests, replies and metadata of the Open Inference Protocol (KServe V2)."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from reticent.errors import listing
from reticent.models.reasons import reason_names
from reticent.service.calls import parse, require_few_values
from reticent.service.messages import Output, Refusal, Reply, RequestRows, Signature, Write, require_row_count

# Tensors of the Open Inference Protocol, as JSON or in its binary extension.

Datatype = Literal[
    "BYTES", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "FP16", "FP32", "FP64"
]
Size = Annotated[int, Meta(ge=0)]
Cells = list[Any] | np.ndarray  # row after row

_JSON_TYPES: dict[str, set[type]] = {
    "BYTES": {str, type(None)},
    "BOOL": {bool},
    **{f"FP{bits}": {int, float, type(None)} for bits in (16, 32, 64)},
}  # the rest are integers


class TensorParameters(Struct):
    binary_data_size: Size | None = None


class Tensor(Struct, omit_defaults=True):
    """The number of rows comes first in its shape. Its values are in `data`, or in the bytes that follow the JSON."""

    name: str
    datatype: Datatype
    shape: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=8)]
    parameters: TensorParameters | None = None
    data: list[Any] | None = None

    @property
    def is_text(self) -> bool:
        return self.datatype == "BYTES"

    @property
    def binary_size(self) -> int | None:
        return self.parameters.binary_data_size if self.parameters else None


def read_cells(tensor: Tensor, binary: memoryview) -> tuple[Cells, memoryview]:
    """Also returns what is left of the binary data."""
    size, count = tensor.binary_size, math.prod(tensor.shape)
    if size is not None and size > len(binary):
        raise Refusal(400, f"The body does not hold the `binary_data_size` bytes of {tensor.name!r}.")
    cells = _from_json(tensor) if size is None else _from_binary(tensor, binary[:size], count)
    if len(cells) != count:
        raise Refusal(400, f"{tensor.name!r} has {len(cells)} values, and its shape needs {count}.")
    return cells, binary[size:] if size else binary


def pack_text(values: list[str]) -> bytes:
    return b"".join(struct.pack("<I", len(encoded)) + encoded for encoded in map(str.encode, values))


def _dtype(tensor: Tensor) -> np.dtype:
    return np.dtype(tensor.datatype.lower().replace("fp", "float")).newbyteorder("<")


def _from_json(tensor: Tensor) -> Cells:
    if (data := tensor.data) is None:
        raise Refusal(400, f"{tensor.name!r} needs its `data`, as a list.")
    for _ in tensor.shape[1:]:
        if data and all(type(part) is list for part in data):
            data = [cell for part in data for cell in part]
    if not set(map(type, data)) <= _JSON_TYPES.get(tensor.datatype, {int}):
        raise Refusal(400, f"The data of {tensor.name!r} are not all of the type {tensor.datatype}.")
    if tensor.datatype in ("FP16", "FP32"):  # so that they are spelled as the same numbers sent in binary would be
        with np.errstate(over="ignore"):
            return np.array(data, dtype=np.float64).astype(_dtype(tensor))
    return data


def _from_binary(tensor: Tensor, content: memoryview, count: int) -> Cells:
    if not tensor.is_text:
        if len(content) % _dtype(tensor).itemsize:
            raise Refusal(400, f"The binary data of {tensor.name!r} end in the middle of a {tensor.datatype} value.")
        return np.frombuffer(content, _dtype(tensor))
    cells: list[bytes] = []
    start = 0
    while start < len(content):
        if len(cells) == count:
            raise Refusal(400, f"{tensor.name!r} has more values than the {count} that its shape needs.")
        stop = start + 4 + int.from_bytes(content[start : start + 4], "little")
        if stop > len(content):
            raise Refusal(400, f"The binary data of {tensor.name!r} end in the middle of a value.")
        cells.append(bytes(content[start + 4 : stop]))
        start = stop
    return cells


# Requests, replies and metadata of the Open Inference Protocol (KServe V2).

JSON_LENGTH = "inference-header-content-length"
VERSION = "1"


class WantedOutput(Struct):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(Struct):
    """The inputs are a tensor for each column, or one matrix. The binary tensor extension is accepted too."""

    inputs: Annotated[list[Tensor], Meta(min_length=1)]
    id: Annotated[str, Meta(max_length=256)] | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[WantedOutput] | None = None


class InferenceResponse(Struct, omit_defaults=True):
    model_name: str
    model_version: str
    outputs: list[Tensor]
    id: str | None = None
    parameters: dict[str, str] | None = None


def read_request(signature: Signature, body: bytes, json_length: str | None) -> tuple[RequestRows, Write]:
    """The rows, and how to write their answers in the form that the request asks for."""
    if json_length is not None and not (json_length.isascii() and json_length.isdigit() and len(json_length) < 12):
        raise Refusal(400, f"The header {JSON_LENGTH} must be a number of bytes.")
    length = len(body) if json_length is None else int(json_length)
    request, binary = parse(signature, body[:length], InferenceRequest), memoryview(body)[length:]
    inputs: dict[str, tuple[Tensor, Cells]] = {}
    texts = 0
    for tensor in request.inputs:
        require_row_count(tensor.shape[0])
        if tensor.is_text and tensor.binary_size is not None:  # counted before they are unpacked one by one
            require_few_values(signature, texts := texts + math.prod(tensor.shape))
        if tensor.name in inputs:
            raise Refusal(400, f"The input {tensor.name!r} is given twice.")
        cells, binary = read_cells(tensor, binary)
        inputs[tensor.name] = tensor, cells
    if len(binary):
        raise Refusal(400, "The body holds binary data that no input claims.")
    rows, wanted = _rows(signature, inputs), _wanted_outputs(signature, request)
    threshold = (request.parameters or {}).get("threshold")
    rows = replace(rows, wants_scores=any(signature.outputs[name] for name in wanted), threshold=threshold)
    rows = replace(rows, reasons=(request.parameters or {}).get("reasons", 0))
    rows = replace(rows, interval=(request.parameters or {}).get("interval"), at=(request.parameters or {}).get("at"))
    if isinstance(rows.reasons, int) and rows.reasons <= len(signature.shapes):  # any other is refused by the model
        wanted |= dict.fromkeys(reason_names(list(signature.classes), rows.reasons), False)
    return rows, partial(_write, signature.name, request.id, wanted)


def metadata(signature: Signature) -> dict[str, Any]:
    inputs = [
        {"name": name, "datatype": "FP64" if shape or name in signature.numbers else "BYTES", "shape": [-1, *shape]}
        for name, shape in signature.shapes.items()
    ]
    outputs = [
        {
            "name": name,
            "datatype": "FP64" if width or name in signature.amounts else "BYTES",
            "shape": [-1, width] if width else [-1],
        }
        for name, width in signature.outputs.items()
    ]
    described = {"name": signature.name, "versions": [VERSION], "platform": f"reticent_{signature.kind}"}
    return {**described, "inputs": inputs, "outputs": outputs, "classes": signature.classes}


def _wanted_outputs(signature: Signature, request: InferenceRequest) -> dict[str, bool]:
    """Each output's name, and whether it goes in binary. Scores are sent only to those who ask."""
    all_binary = (request.parameters or {}).get("binary_data_output") is True
    if not request.outputs:
        return {name: all_binary for name, width in signature.outputs.items() if not width}
    if any(output.name not in signature.outputs for output in request.outputs):
        raise Refusal(400, f"The outputs of this model are {listing(signature.outputs)}.")
    return {output.name: (output.parameters or {}).get("binary_data", all_binary) is True for output in request.outputs}


def _rows(signature: Signature, inputs: dict[str, tuple[Tensor, Cells]]) -> RequestRows:
    (first, cells), width = next(iter(inputs.values())), len(signature.shapes)
    count = first.shape[0]
    if len(inputs) == 1 and first.name not in signature.shapes:
        if width == 1 and (len(first.shape) > 1 or not first.is_text):
            inputs = dict.fromkeys(signature.shapes, (first, cells))
        elif first.shape[1:] == (width,) and not any(signature.shapes.values()):
            return RequestRows({name: cells[place::width] for place, name in enumerate(signature.shapes)}, count)
    columns: dict[str, Any] = {}
    for name, shape in signature.shapes.items():
        if name not in inputs:
            raise Refusal(400, f"The input {name!r} is missing. Send each column, or one matrix of shape [N, {width}].")
        (tensor, cells), full = inputs[name], (count, *shape)
        if tensor.shape not in (full, (count, math.prod(shape))) or (shape and tensor.is_text):
            content = " and hold numbers" if shape else ""
            raise Refusal(400, f"The input {name!r} must have the shape {list(full)}{content}.")
        columns[name] = np.array(cells, dtype=np.float64).reshape(full) if shape else cells
    return RequestRows(columns, count)


def _write(
    model: str, identifier: str | None, wanted: dict[str, bool], outputs: list[Output], warnings: Sequence[str]
) -> Reply:
    by_name, tensors, binary = {output.name: output for output in outputs}, [], []
    extras = {output.name: False for output in outputs if output.is_extra}
    for name, is_binary in (wanted | extras).items():
        values, width, is_number = by_name[name].values, by_name[name].width, by_name[name].is_number
        tensor = Tensor(
            name, "FP64" if width or is_number else "BYTES", (len(values), width) if width else (len(values),)
        )
        if is_binary:
            binary.append(np.array(values, dtype="<f8").tobytes() if width or is_number else pack_text(values))
            tensor.parameters = TensorParameters(len(binary[-1]))
        else:
            tensor.data = [score for row in values for score in row] if width else values
        tensors.append(tensor)
    parameters = {"warnings": " ".join(warnings)} if warnings else None
    head = msgspec.json.encode(InferenceResponse(model, VERSION, tensors, identifier, parameters))
    if not binary:
        return Reply(200, head)
    headers = ("content-type", "application/octet-stream"), (JSON_LENGTH, str(len(head)))
    return Reply(200, b"".join([head, *binary]), headers)
