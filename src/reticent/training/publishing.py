"""What a model publishes beside its weights, so that it can be pooled or continued. All of it is free."""

from dataclasses import replace

import numpy as np

from reticent.features.made_up import Sketch, groups_of
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel
from reticent.profiles.columns import ALL_RARE
from reticent.profiles.reference import Reference
from reticent.tables import IgnoredColumn
from reticent.tables.schema.inference import IDENTIFIERS, ROW_NUMBERS

PASSED_OVER = IgnoredColumn("an earlier run found identifiers or only rare values in it; to learn from it, declare it")
_ROWS_FOR_A_SKETCH, _ROWS_FOR_A_SCALE = 4000, 500


def sketch_of(reference: Reference, model: KernelModel) -> Sketch:
    encoder, rows = reference.encoder, reference.rows.take(np.arange(min(len(reference.rows), _ROWS_FOR_A_SKETCH)))
    useless = (IDENTIFIERS, ROW_NUMBERS, ALL_RARE, PASSED_OVER)
    passed_over = tuple(name for name, column in reference.schema.items() if column in useless)
    return replace(Sketch.fit(encoder, rows, groups_of(model.logits(encoder, rows))), passed_over=passed_over)


def with_scale(
    evidence: GradientEvidence | None, before: KernelModel, after: KernelModel, reference: Reference
) -> GradientEvidence | None:
    """`before` and `after` calibration."""
    if evidence is None:
        return None
    rows = reference.rows.take(np.arange(min(len(reference.rows), _ROWS_FOR_A_SCALE)))
    first, second = (np.diff(model.logits(reference.encoder, rows)).std() + 1e-6 for model in (before, after))
    return replace(evidence, scale=float(evidence.scale * second / first))
