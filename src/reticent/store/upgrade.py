"""Filling in what the folders of earlier formats did not store."""

from dataclasses import replace

from reticent.models.model import Model
from reticent.models.student import Head, Student
from reticent.tables import Selection


def upgraded(model: Model, format_version: int) -> Model:
    if format_version >= 3 or not isinstance(model, Student):
        return model
    receipt = model.receipt
    # Declared classes were counted, and others were bought. A continued model always counted them.
    purposes = {paid.purpose for paid in receipt.slices if not receipt.sources}
    heads = tuple(
        replace(head, is_order_chosen=f"class counts of {head.target.name}" in purposes)
        if isinstance(head, Head)
        else head
        for head in model.heads
    )
    # Only the layout recorded the columns that a schema ignored, among all that it did not declare to be numbers.
    others = {*model.columns, *(run.unit for run in receipt.runs), *(model.sketch.passed_over if model.sketch else ())}
    others |= {name for target in model.targets for name in target.columns}
    excluded = tuple(name for name in receipt.layout.verbatim if name not in others)
    return replace(model, heads=heads, selection=Selection(None, excluded))
