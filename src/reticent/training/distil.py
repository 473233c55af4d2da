"""Teaching the user's own kind of model to answer as a private labeller does. This costs no privacy."""

from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from reticent.errors import describe, listing
from reticent.features.encoding import Encoder
from reticent.features.made_up import mixed_rows
from reticent.learners.fitting import rows_of, weight_argument
from reticent.learners.regressors import Regressor
from reticent.learners.specs import Learner
from reticent.learners.trial import try_out
from reticent.models.predictors import KernelModel, LearnerModel, RegressorModel
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.tables.table import stack
from reticent.user_code import isolated, require_unshared

_MOST_ROWS = 40_000
_MOST_CELLS = 20_000_000
Taught = TypeVar("Taught")


def in_users_model(run: Run, learner: Learner, reference: Reference, teach: Callable[[Any], Taught]) -> Taught | None:
    """The labeller is a good model in itself, so no failure here loses the run."""
    if reference.unrealistic:
        cause = f"The model {learner.name} needs public rows, as {listing(reference.unrealistic)} cannot be synthesised"
    else:
        try:
            return teach(try_out(learner, reference.encoder, reference.rows).learner)
        except Exception as error:
            cause = f"The learner {learner.name} failed ({describe(error)})"
    run.note(f"{cause}, so the built-in model was saved instead.")
    return None


def distil(
    labeller: KernelModel, learner: Learner, encoder: Encoder, rows: Table, generator: np.random.Generator
) -> LearnerModel:
    """`rows` are public or stand-in rows; made-up ones fill the gaps between them."""
    estimator = learner.fresh(int(generator.integers(2**31)))
    examples = _examples(estimator, encoder, rows, generator)
    probabilities = labeller.probabilities(encoder, examples)
    likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
    if weight_argument(estimator) and hasattr(estimator, "predict_proba"):
        # Each row appears once for each plausible class, weighted by its chance, so that probabilities carry over.
        # Minor classes are sampled, which keeps their expected weight and bounds the number of copies.
        kept = likeliest | (probabilities > 0.2 * generator.random(probabilities.shape))
        positions, codes = np.nonzero(kept)
        weights = np.where(likeliest, probabilities, np.maximum(probabilities, 0.2))[kept]
    else:
        (positions, codes), weights = np.nonzero(likeliest), None
    inputs = rows_of(encoder.inputs(examples, as_frame=learner.wants_frame), positions)
    with isolated(int(generator.integers(2**31))):
        fitted = learner.fit(estimator, inputs, codes, weights)
    class_count, some = probabilities.shape[1], rows_of(inputs, np.arange(1))
    keeps_state = require_unshared(cloudpickle.dumps(fitted), lambda copy: copy.probabilities(some, class_count))
    return LearnerModel(learner.name, fitted, learner.wants_frame, class_count, keeps_state)


def distil_values(
    label: Callable[[Table], np.ndarray],
    learner: Regressor,
    encoder: Encoder,
    rows: Table,
    generator: np.random.Generator,
) -> RegressorModel:
    """The same for a labeller that gives one column of numbers."""
    estimator = learner.fresh(int(generator.integers(2**31)))
    examples = _examples(estimator, encoder, rows, generator)
    inputs, values = encoder.inputs(examples, as_frame=learner.wants_frame), label(examples)[:, 0]
    with isolated(int(generator.integers(2**31))):
        fitted = learner.for_values(values).fit_values(estimator, inputs, values)
    some = rows_of(inputs, np.arange(1))
    keeps_state = require_unshared(cloudpickle.dumps(fitted), lambda copy: copy.values(some))
    return RegressorModel(learner.name, fitted, learner.wants_frame, keeps_state)


def _examples(estimator: Any, encoder: Encoder, rows: Table, generator: np.random.Generator) -> Table:
    width = encoder.matrix(rows.take(np.arange(1))).shape[1]
    # A kernel machine's fit grows with the square of its rows.
    count = min(8000 if hasattr(estimator, "kernel") else _MOST_ROWS, _MOST_CELLS // width, 40 * len(rows))
    return stack(rows, mixed_rows(rows, count, 0.3, generator))
