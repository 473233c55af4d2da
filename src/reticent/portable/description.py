"""What an export says about itself: its guarantee, its decision, and the columns that it reads."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from reticent.features.columns import CategoryEncoding, DateEncoding, Encoding, NumberEncoding
from reticent.features.frame_cells import EXPORT_FORMAT
from reticent.features.vectors import VectorEncoding
from reticent.models.head import BaseHead
from reticent.models.student import Head, Student

FORMAT_VERSION = 1


def describe_student(student: Student, heads: Sequence[BaseHead]) -> dict[str, Any]:
    """`heads` are those that the file answers for."""
    receipt, pairs = student.receipt, [head for head in heads if head.threshold is not None]
    others = [head for head in heads if isinstance(head, Head) and head.threshold is None]
    return {
        "format": EXPORT_FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"reticent {version('reticent')}",
        "epsilon": receipt.epsilon,
        "delta": receipt.delta,
        "private": receipt.private,
        "unit": receipt.unit,
        "classes": {head.target.name: list(head.target.classes) for head in heads},
        "positive": {head.target.name: head.target.classes[1] for head in pairs},
        "threshold": {head.target.name: head.threshold for head in pairs},
        "class_weights": {head.target.name: head.class_weights.tolist() for head in others},
        **({"targets": bought} if (bought := student.summary().get("targets")) else {}),
        "columns": [{"name": column.name, **_kind(column)} for column in student.encoder.columns],
        "decimal_commas": receipt.layout.has_decimal_commas,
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
