"""The route for `curl`: {"rows": [{"column": value}]} in, and a prediction and a status for each row out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from reticent.errors import listing
from reticent.service.calls import parse
from reticent.service.messages import Output, Refusal, Reply, RequestRows, Signature, Write, require_row_count


class PredictRequest(Struct):
    """Such as {"rows": [{"age": 54, "ward": "general"}]}."""

    rows: list[dict[str, Any]]
    scores: bool = False
    threshold: float | None = None
    reasons: int = 0
    interval: float | None = None
    at: float | list[float] | None = None


class PredictResponse(Struct, omit_defaults=True):
    answers: list[dict[str, Any]]
    classes: dict[str, tuple[str, ...]] | None = None
    warnings: list[str] = []


def read_request(signature: Signature, body: bytes, json_length: str | None = None) -> tuple[RequestRows, Write]:
    request = parse(signature, body, PredictRequest)
    rows, with_scores = request.rows, request.scores
    if with_scores and not any(signature.outputs.values()):
        raise Refusal(400, "This model gives no scores. Leave out `scores`.")
    require_row_count(len(rows))
    if short := [row for row in rows if not signature.shapes.keys() <= row.keys()]:
        lacking = listing([name for name in signature.shapes if name not in short[0]], 100)
        raise Refusal(400, f"Every row needs {lacking}. Send null for a missing value.")

    def write(outputs: list[Output], warnings: Sequence[str]) -> Reply:
        shown = {output.name: output.values for output in outputs if with_scores or not output.width}
        answers = [dict(zip(shown, values, strict=True)) for values in zip(*shown.values(), strict=True)]
        return Reply.of(PredictResponse(answers, signature.classes if with_scores else None, list(warnings)))

    columns = {name: _column(rows, name, shape) for name, shape in signature.shapes.items()}
    asked = request.threshold, request.reasons, request.interval, request.at
    return RequestRows(columns, len(rows), with_scores, *asked), write


def _column(rows: list[dict[str, Any]], name: str, shape: tuple[int, ...]) -> Any:
    cells = [row[name] for row in rows]
    if not shape:
        if any(isinstance(cell, list | dict) for cell in cells):
            raise Refusal(400, f"{name!r} must be a number, a string or null.")
        return cells
    try:
        return np.array(cells, dtype=np.float64).reshape(len(rows), *shape)
    except (TypeError, ValueError) as error:
        raise Refusal(400, f"{name!r} must be numbers, in the shape {list(shape)}.") from error
