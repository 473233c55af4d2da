"""Teachers that each send one bounded vector, whose noisy mean a student learns from."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from reticent.features.encoding import Encoder
from reticent.features.kernel import KernelFeatures, Shape, learn_features
from reticent.features.made_up import padded
from reticent.learners.regressors import Regressor
from reticent.learners.specs import Learner
from reticent.learners.trial import try_out
from reticent.models.predictors import KernelModel
from reticent.privacy import TeacherSum, purposes
from reticent.privacy.workers.processes import workers_for
from reticent.profiles.reference import Reference
from reticent.progress import in_steps
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.distribution import Warp
from reticent.targets.numbers import OUTPUT_SCALE, Numbers
from reticent.targets.outcome import Outcome

# The features on which teachers' vectors are expressed. They come from public or synthetic rows alone.

_USUAL_SIGNAL = 1500
_FEWEST_ROWS, _MOST_ROWS = 1000, 5000


def signal_of(outcome: Outcome, units: float, mu: float) -> float:
    """How much there is to learn from, where 1 is about 12,000 units of two even classes at ε = 1."""
    return units * mu * float(outcome.curvature(outcome.baseline[None])[0]) / _USUAL_SIGNAL + 1e-6


def student_features(
    reference: Reference, signal: float, count: int, generator: np.random.Generator
) -> tuple[KernelFeatures, np.ndarray]:
    """With their values on up to `count` rows, the reference's first. With little signal, they are nearly linear."""
    rows = padded(reference.rows, int(np.clip(len(reference.rows), _FEWEST_ROWS, _MOST_ROWS)), generator)
    ridge, linear_share = np.clip([0.015 / signal**1.5, 0.4 / signal], [0.002, 0.5], [0.3, 2]).tolist()
    points = reference.encoder.coordinates(rows)
    features = learn_features(points, Shape(size=300, gamma=0.7, linear_share=linear_share, ridge=ridge), generator)
    return features, features(points[:count])


# The built-in teachers: in each round, every teacher fits a ridge regression to what the student gets wrong.
#
# A teacher sends its whole correction as one bounded vector, so a round is paid for once, and not for each public
# row. The student is already private, so teachers may start from it. That undoes the blur of averaging small models.

_MISTAKES = 2.0  # that guessing by the classes' shares would make in one shard
_MOST_RIDGE_TEACHERS, _LARGEST_SHARD = 4000, 40
_RIDGE = 3.0  # on features of length 1
_MOMENTUM, _TAIL = 0.5, 0.3
_CLIP = 0.5  # as a share of a typical correction's length
_ROWS_AT_ONCE, _PUBLIC_ROWS = 20_000, 1000


def boost(
    run: Run, reference: Reference, outcome: Outcome, share: float, teachers: int | None, jobs: int | None
) -> tuple[KernelModel, int, int]:
    """The student, and the numbers of teachers and rounds. A large table's parts take turns, so each is read once."""
    parts, baseline, generator = run.parts, outcome.baseline, run.entropy.generator()
    units, doubt = run.total.value / len(parts), _doubt(outcome, baseline[None])
    signal = signal_of(outcome, units, run.budget.mu_of(share))
    teachers = teachers or int(
        max(1, min(units * doubt / _MISTAKES, max(_MOST_RIDGE_TEACHERS, units / _LARGEST_SHARD)))
    )
    turns = max(1, round(np.clip(4 * math.sqrt(signal), 2, 20) / len(parts)))
    rounds, shard = turns * len(parts), max(units / teachers, 1)

    features, public = student_features(reference, signal, _PUBLIC_ROWS, generator)
    widest = shard * np.linalg.eigvalsh(public.T @ public / len(public))[-1]
    weights = velocity = np.zeros((public.shape[1], outcome.outputs))
    examples, history = partial(_examples, reference.encoder, features, outcome), []
    for part in in_steps(parts):
        # Starting workers takes longer than these fits do.
        panel = TeacherSum(run.data.part(part), examples, teachers, workers_for(jobs, 0))
        for _ in in_steps(range(turns)):
            ahead = weights + _MOMENTUM * velocity
            doubt = _doubt(outcome, public @ ahead + baseline)
            radius = _CLIP * math.sqrt(shard * doubt) / (1 + _RIDGE)
            report = partial(_correction, outcome, ahead.astype(np.float32), baseline.astype(np.float32))
            release = panel.vectors(report, ahead.size, radius)
            mean, sigma = release("teachers' corrections", min(share / rounds, run.budget.share_left))
            # Noise sets the step, unless there is so little that the widest direction would overshoot.
            noisy_step = 0.6 * signal**0.3 * (1 - _MOMENTUM) / (sigma * math.sqrt(rounds))
            safe_step = 2.5 * (1 + _RIDGE / widest) * max(outcome.outputs - 1, 1) / doubt
            velocity = _MOMENTUM * velocity + min(noisy_step, safe_step) * mean.reshape(ahead.shape)
            history.append(weights := weights + velocity)
        del panel, release  # or two parts would be held at once
    settled = np.mean(history[-math.ceil(_TAIL * rounds) :], axis=0)
    model = KernelModel(features, outcome.as_logits(settled), outcome.as_logits(baseline[None])[0])
    return model, teachers * len(parts), rounds


def _doubt(outcome: Outcome, outputs: np.ndarray) -> float:
    """The expected squared length of a row's residual."""
    return float(outcome.curvature(outputs).mean()) + 1e-4


def _examples(
    encoder: Encoder, features: KernelFeatures, outcome: Outcome, rows: Table
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = np.empty((len(rows), len(features.offset)), dtype=np.float16)  # a part is held twice while it is dealt
    for place, block in rows.blocks(_ROWS_AT_ONCE):
        values[place] = features(encoder.coordinates(block))
    return values, *outcome.examples(rows)


def _correction(
    outcome: Outcome, weights: np.ndarray, baseline: np.ndarray, values: np.ndarray, targets: np.ndarray, _: int
) -> np.ndarray:
    """One teacher's ridge regression of its residuals, solved on whichever side is smaller."""
    values = values.astype(np.float32)
    residuals = -outcome.loss((values @ weights + baseline).T, targets).T
    rows, width = values.shape
    if rows <= width:
        return values.T @ np.linalg.solve(values @ values.T + _RIDGE * np.eye(rows, dtype=np.float32), residuals)
    return np.linalg.solve(values.T @ values + _RIDGE * np.eye(width, dtype=np.float32), values.T @ residuals)


# Labelling by scores: each teacher says how its probabilities vary over the public rows, as one vector of length 1.
#
# On a rare outcome every teacher votes for the common class, and the votes' whole sensitivity goes on saying so. Here
# the part that is the same for all rows is taken out first, since the classes' counts have already been bought.

MOST_QUERIES = 1500
_MOST_CLASSIFIERS = 2000
_RARE_ROWS = 1.0  # that a shard should hold, on average
_FLAT = 1e-9  # a teacher whose scores vary by less is not blown up to length 1
_DAMPING = 8.0  # of the student's fit, for each unit of noise
_SPREAD = 0.7  # of a class's logit, until calibration has measured it


def teacher_count(units: float, mu: float, counts: np.ndarray, fewest_rows: int) -> int:
    shard = max(0.5 * math.sqrt(units * mu), _RARE_ROWS * counts.sum() / np.sort(counts)[-2], 1.25 * fewest_rows)
    return int(np.clip(units / shard, 1, _MOST_CLASSIFIERS))


def learn_from_scores(
    teachers: TeacherSum,
    learner: Learner,
    queries: Any,
    features: KernelFeatures,
    values: np.ndarray,
    counts: np.ndarray,
    share: float,
) -> KernelModel:
    """`values` are the features of the `queries`, and `counts` are the classes' noisy counts."""
    basis, shape = values - values.mean(axis=0), (values.shape[1], len(counts))
    report = partial(_direction, learner, queries, basis, len(counts))
    mean, sigma = teachers.vectors(report, math.prod(shape), 1.0)("teachers' scores", share)
    gram = basis.T @ basis / len(basis) + (0.01 + _DAMPING * sigma) * np.eye(shape[0])
    weights = np.linalg.solve(gram, mean.reshape(shape))
    weights -= weights.mean(axis=1, keepdims=True)  # what all classes share is noise alone
    weights *= _SPREAD / max((basis @ weights).std(), _FLAT)
    logits, intercepts = values @ weights, np.zeros(len(counts))
    for _ in range(20):
        intercepts += np.log(counts / counts.sum() / softmax(logits + intercepts, axis=1).mean(axis=0))
    return KernelModel(features, weights, intercepts)


def _direction(
    learner: Learner, queries: Any, basis: np.ndarray, class_count: int, inputs: Any, codes: np.ndarray, seed: int
) -> np.ndarray:
    scores = learner.fit(learner.fresh(seed, one_thread=True), inputs, codes).probabilities(queries, class_count)
    projected = basis.T @ (scores - scores.mean(axis=0)).astype(np.float32)
    return np.asarray(projected / max(np.linalg.norm(projected), _FLAT))


# The user's regressors as teachers: each sends how its predictions vary over the public rows, at length 1.

_MOST_QUERIES, _MOST_REGRESSORS = 1500, 2000
_SCALE_SHARE = 0.02
_SHARD = 0.2  # times the root of the units times μ
_FLAT_VALUES = 1e-9  # a teacher whose predictions vary by less is not blown up to length 1
_DAMPING_OF_VALUES = 5.0  # of the student's fit, for each unit of noise


def learn_from_regressors(
    run: Run, reference: Reference, outcome: Any, learner: Any, share: float, teachers: int | None, jobs: int | None
) -> tuple[KernelModel, int]:
    """The student, and the number of teachers. `outcome` is a number's, and `learner` a regressor."""
    encoder, units, mu = reference.encoder, run.total.value, run.budget.mu_of(share)
    trial = try_out(learner, encoder, reference.rows)
    assert isinstance(trial.learner, Regressor)
    learner = trial.learner.for_values(outcome.distribution.quantiles(np.linspace(0.01, 0.99, 99)))
    shard = max(_SHARD * math.sqrt(units * mu), 1.25 * trial.fewest_rows)
    teachers = teachers or int(np.clip(units / shard, 1, _MOST_REGRESSORS))
    inputs = partial(encoder.inputs, as_frame=learner.wants_frame)

    def examples(rows: Table) -> tuple[Any, np.ndarray, np.ndarray]:
        values = outcome.target.values(rows)
        return inputs(rows), values.clip(*outcome.bounds), ~np.isnan(values)

    panel = TeacherSum(run.data, examples, teachers, workers_for(jobs, trial.seconds * teachers), len(run.parts))
    asked = reference.rows.take(np.arange(min(len(reference.rows), _MOST_QUERIES)))
    features, values = student_features(reference, signal_of(outcome, units, mu), len(asked), run.entropy.generator())
    basis = values - (centre := values.mean(axis=0))
    report = partial(_direction_of_values, learner, outcome.warp, inputs(asked), basis)
    mean, sigma = panel.vectors(report, len(centre), 1.0)("teachers' predictions", (1 - _SCALE_SHARE) * share)
    weights = np.linalg.solve(
        basis.T @ basis / len(basis) + (0.01 + _DAMPING_OF_VALUES * sigma) * np.eye(len(centre)), mean
    )
    weights /= max((basis @ weights).std(), _FLAT_VALUES)
    model = KernelModel(features, weights[:, None], np.array([-centre @ weights]))
    return model.adjusted(_buy_slope(run, encoder, outcome, model, _SCALE_SHARE * share), np.zeros(1)), teachers


def _direction_of_values(
    learner: Regressor, warp: Warp, queries: Any, basis: np.ndarray, inputs: Any, values: np.ndarray, seed: int
) -> np.ndarray:
    predictions = learner.fit_values(learner.fresh(seed, one_thread=True), inputs, values).values(queries)
    warped = warp(predictions).clip(-5, 5)
    projected = basis.T @ (warped - warped.mean()).astype(np.float32)
    return np.asarray(projected / max(np.linalg.norm(projected), _FLAT_VALUES))


def _buy_slope(run: Run, encoder: Encoder, outcome: Numbers, model: KernelModel, share: float) -> float:
    """A direction has no length, so the outputs, whose spread is about 1, are scaled to fit the target."""

    def products(rows: Table) -> np.ndarray:
        outputs, (targets, is_usable) = model.logits(encoder, rows)[:, 0], outcome.examples(rows)
        return np.asarray(np.column_stack([outputs * targets / OUTPUT_SCALE, outputs**2]) * is_usable[:, None])

    (both, own), sigma = run.held.clipped_sum(purposes.CALIBRATION, share, products, 3.0)
    return OUTPUT_SCALE * float(np.clip(both / max(own, sigma), 0.05, 3))
