"""One pass of noisy gradient descent over the private rows."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from reticent.features.design import Design
from reticent.features.encoding import Encoder
from reticent.features.exact import IntegerRows
from reticent.features.feature_map import FeatureMap, Packing, packed
from reticent.privacy import LOGITS, Examples, GradientSum, PrivateDataset, RowFunction
from reticent.profiles.reference import Reference
from reticent.progress import advance
from reticent.runs.run import Run
from reticent.tables import Cells, Table
from reticent.targets.outcome import Outcome
from reticent.targets.rates import Rates
from reticent.targets.weights import row_weights

_MOMENTUM, _MOST_MOMENTUM = 0.65, 0.88
_SLIGHT_NOISE, _MOST_STRETCH = 2.5, 2.0  # both are multiples of the stable step
# Beyond so many units and so much signal in each round, reading more adds time and no accuracy.
_ENOUGH_UNITS, _ENOUGH_SIGNAL = 500_000, 80_000
_SAMPLING_MU = 0.7  # sampling people disturbs a model of a noisy outcome about as much as noise of this μ does
_ROWS_OF_A_UNIT = 3  # allowed for in the step; with more, clipping holds the unit back
_CLIP_FOR_A_UNIT = 2.5  # times a row's. People with many rows are often those at risk, and must not be cut short
OFFSET, _PACKED, _WIDE = "\0offset", "\0packed", "\0wide"
WIDE_SCALE = np.float32(0.98)  # which leaves room for the constant in a row of length 1
_SCORED_AT_ONCE = 4096
_LENGTH_GRID = np.float32(1024)
# A usual row has length 1. Were a far longer one counted in full, clipping would leave only its residual's sign, and
# the risk of a rare category would run to 0 or 1.
_LONGEST_IN_FULL = np.float32(1.3)


def useful_mu(mu: float, noisiness: float = 0.5) -> float:
    """Less privacy noise helps only until the sampling of people outweighs it, as it soon does for a noisy outcome."""
    return float((mu**-2 + noisiness / _SAMPLING_MU**2) ** -0.5)


def clip_scale(run: Run) -> float:
    return _CLIP_FOR_A_UNIT if run.has_several_rows else 1.0


def reach_for(signal: float) -> float:
    """Of a pass over many features, given the units times μ."""
    return float(np.clip(1.6 * (signal / 3000) ** 0.3, 0.7, 2.2))


@dataclass(frozen=True)
class Schedule:
    share: float
    rounds: int
    reach: float  # about the noise that a logit picks up over the whole pass; it sets the step
    clip: float  # the longest gradient of one row that counts in full
    tail: float  # the last share of the rounds, whose weights are averaged


class Pass(NamedTuple):
    """What a pass paid for. Weights are the design's features and then the wide ones, by outputs."""

    design: Design
    weights: np.ndarray
    visited: np.ndarray  # the mean of the weights at which gradients were taken
    gradient: np.ndarray  # the mean of those gradients
    sigma: float  # of the noise in that mean
    clip: float
    units: float


class Descent:
    """Over the coordinates, or over wide columns. Those are added to the outputs in any column OFFSET."""

    def __init__(self, run: Run, reference: Reference, outcome: Outcome) -> None:
        self._run, self._outcome, encoder = run, outcome, reference.encoder
        row = reference.rows.take(np.arange(1))
        self.wide_width = encoder.wide(row).shape[1] if encoder.has_wide else 0
        self._buckets = run.bucket_count  # that each round over all the units reads
        self._packing, self._typical = Packing(encoder, row), encoder.coordinates(next(reference.rows.blocks(500))[1])
        self.held = run.held.mapped(partial(_encoded, encoder))  # once, for all passes
        self._all = self.held if run.holds_all else run.data.mapped(partial(_encoded, encoder))

    def take_turns(self, signal: float) -> float:
        """From now on a round reads only as many buckets as it needs, and the next goes on from there.

        `signal` is that of all the units. Returns the share of them that a round reads.
        """
        run = self._run
        needed = max(_ENOUGH_UNITS / run.total.value, _ENOUGH_SIGNAL / signal)
        self._buckets = (
            run.bucket_count if run.holds_all else int(np.clip(needed * run.bucket_count, 1, run.bucket_count))
        )
        return self._buckets / run.bucket_count

    def on_rows(self, function: Callable[[np.ndarray], np.ndarray]) -> RowFunction:
        """A function of coordinates, as one of the rows of `held`."""
        return partial(_unpacking, self._packing, function)

    def scored(self, logits_at: Callable[[np.ndarray, Any], np.ndarray]) -> PrivateDataset:
        """The held rows, with what a function of their coordinates and wide features gives in the column LOGITS."""
        return self.held.mapped(partial(_scores, self._packing, logits_at))

    def run(
        self, design: Design, start: np.ndarray, schedule: Schedule, curvature: float, *, only_held: bool = False
    ) -> Pass:
        """Nesterov momentum, with the last rounds averaged. A first look needs only the held part of a large table."""
        run, outcome, rounds = self._run, self._outcome, schedule.rounds
        clip = schedule.clip * clip_scale(run)
        data, units, buckets = self.held, run.count.value, None
        if not only_held:
            data, units, buckets = self._all, run.total.value * (self._buckets / run.bucket_count), self._buckets
            rounds = max(rounds, math.ceil(run.bucket_count / buckets))  # so that every unit is read
        share = min(schedule.share, run.budget.share_left)
        mu, units = run.budget.mu_of(share), units * run.mean_weight
        stable = clip / (units * curvature * design.top_share) / (_ROWS_OF_A_UNIT if run.has_several_rows else 1)
        step, momentum = _pace(schedule.reach * mu * (1 - _MOMENTUM) / rounds, stable)
        weights, velocity, previous = start, 0 * start, 0 * start
        examples = partial(_examples, self.on_rows(FeatureMap.of(design, design.whiten, self._typical)), outcome)
        slope_of = (
            partial(outcome.bounded_loss, schedule.clip / float(_LONGEST_IN_FULL))
            if isinstance(outcome, Rates)
            else outcome.loss
        )
        loss = partial(_loss, slope_of, None if self.wide_width else outcome.baseline[:, None].astype(np.float32))
        with closing(GradientSum(data, examples, loss, is_large=data is not self.held)) as gradients:
            noisy_sum = gradients.paid(share, rounds, buckets)
            tail, settled = max(1, round(schedule.tail * rounds)), rounds - rounds // 10
            total, visited, slope = 0 * start, 0 * start, 0 * start
            for left in reversed(range(rounds)):
                ahead = weights + momentum * velocity
                gradient = noisy_sum(ahead, clip)
                if gradient.shape[1] > 1:
                    gradient -= gradient.mean(axis=1, keepdims=True)  # what all classes share is noise alone
                if _overshoots(gradient, previous):
                    step, velocity = step / 2, -velocity / 2
                velocity, previous = momentum * velocity - step * gradient, gradient
                weights = weights + velocity
                if left < tail:
                    total += weights / tail
                if left < settled:
                    visited, slope = visited + ahead / settled, slope + gradient / settled
                advance("Descending", rounds - left, rounds)
        return Pass(design, total, visited, clip * slope, clip * math.sqrt(rounds / settled) / mu, clip, units)


def _pace(affordable: float, stable: float) -> tuple[float, float]:
    """The step and the momentum, from the step that the noise allows and the one that the loss surely does.

    Where noise is slight, as in a large table, a pass would stop well short of the best weights unless it sped up.
    """
    surplus = max(affordable / stable / _SLIGHT_NOISE, 1)
    momentum = min(1 - (1 - _MOMENTUM) / surplus, _MOST_MOMENTUM)
    return min(affordable, stable * min(surplus * (1 - momentum) / (1 - _MOMENTUM), _MOST_STRETCH)), momentum


def _overshoots(gradient: np.ndarray, previous: np.ndarray) -> bool:
    """Whether the gradient has turned round by more than noise would: real rows can be steeper than the pool."""
    least = max(0.5, 4 / math.sqrt(gradient.size))
    return bool((gradient * previous).sum() < -min(least, 0.95) * np.linalg.norm(gradient) * np.linalg.norm(previous))


def _encoded(encoder: Encoder, rows: Table) -> dict[str, Cells]:
    return {_PACKED: packed(encoder, rows), **({_WIDE: encoder.wide_or_dense(rows)} if encoder.has_wide else {})}


def _unpacking(packing: Packing, function: Callable[[np.ndarray], np.ndarray], rows: Table) -> np.ndarray:
    return function(packing.unpacked(rows.columns[_PACKED]))


def _scores(packing: Packing, logits_at: Callable[[np.ndarray, Any], np.ndarray], rows: Table) -> dict[str, Cells]:
    blocks = [block.columns for _, block in rows.blocks(_SCORED_AT_ONCE)] or [rows.columns]
    return {LOGITS: np.concatenate([logits_at(packing.unpacked(own[_PACKED]), own.get(_WIDE)) for own in blocks])}


def _examples(features: RowFunction, outcome: Outcome, rows: Table) -> Examples:
    """The core clips residuals on rows of length 1, so a row's own length is moved into its residual."""
    dense, wide = features(rows), rows.columns.get(_WIDE)
    if isinstance(wide, np.ndarray):
        dense, wide = np.hstack([dense, wide * WIDE_SCALE]), None
    whole = IntegerRows(np.multiply(dense, _LENGTH_GRID, out=dense))
    lengths = np.sqrt(whole.squares * np.float32(1 / _LENGTH_GRID) ** 2 + (wide is not None) * WIDE_SCALE**2)
    dense, (targets, is_usable) = whole.scaled(np.float32(1 / _LENGTH_GRID) / lengths), outcome.examples(rows)
    wide = None if wide is None else wide.multiply(WIDE_SCALE / lengths[:, None]).tocsr()
    given = np.vstack([lengths, targets.T, *np.transpose(rows.columns.get(OFFSET, []))], dtype=np.float32).T
    return Examples(dense, wide, given, is_usable * row_weights(rows))


def _loss(
    slope_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
    baseline: np.ndarray | None,
    logits: np.ndarray,
    given: np.ndarray,
) -> np.ndarray:
    """With no `baseline`, each row's own comes last in what is `given`."""
    lengths, targets = given[:, 0], given[:, 1:] if baseline is not None else given[:, 1 : -len(logits)]
    logits = logits * lengths + (given[:, -len(logits) :].T if baseline is None else baseline)
    return slope_of(logits, targets[:, 0] if targets.shape[1] == 1 else targets) * np.minimum(lengths, _LONGEST_IN_FULL)


# Reading a descent's noisy gradients again, as measurements of the best weights. This costs no privacy.
#
# Near the best weights the gradient is linear in them, and its noise is known. So the gradients make a Gaussian
# likelihood, and empirical Bayes can learn from it how much each column matters, and shrink those that do not.

MOST_FEATURES = 1500  # the work is cubic in them
_ROUNDS = 6
_UNCLIPPED = 0.8  # the share of the loss's curvature that clipping leaves
_FLAT = 0.3  # the share of it that is spread evenly, as the model that gave it is noisy
_LOGIT_VARIANCE = 0.5  # expected before looking
_COMMON_WEIGHT = 2.5  # how many well-measured weights the variance that groups have in common counts for
# With several classes, the part of the noise that is taken out, and the least that is kept of a weight. Taking out more
# ranks a little better, and names rare classes less often.
_CAUTION = 0.35


class Shrunk(NamedTuple):
    mean: np.ndarray
    priors: np.ndarray  # the variance that was learnt for each weight
    likelihood: float  # the logarithm of the evidence's, up to a constant


def row_curvatures(curvatures: np.ndarray) -> np.ndarray:
    """Each row's part in the mean curvature of the clipped loss."""
    return (_UNCLIPPED * ((1 - _FLAT) * curvatures + _FLAT * curvatures.mean()) / len(curvatures)).astype(np.float32)


def posterior_weights(passes: Sequence[Pass], points: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The last pass's raw weights for one output, given all the passes. `curvatures` are the loss's at `points`."""
    design = passes[-1].design
    raw, shared, weights = design.raw(points), len(design.basis.groups), row_curvatures(curvatures)
    precision, pull = np.zeros((raw.shape[1],) * 2), np.zeros(raw.shape[1])
    for one in passes:
        whiten = one.design.whiten.astype(np.float64)
        features = (raw if one.design is design else one.design.raw(points)) @ one.design.whiten
        response, hessian = (((features.T * weights) @ other).astype(np.float64) for other in (raw, features))
        # Half a row more of each additive feature stands for the categories that these rows lack.
        response[:, :shared] += 0.5 * weights.mean() * whiten[:shared].T
        hessian += 0.5 * weights.mean() * whiten[:shared].T @ whiten[:shared]
        response, hessian = one.units * response, one.units * hessian
        noise = scipy.linalg.cholesky(one.sigma**2 * np.eye(len(hessian)) + len(passes) * hessian, lower=True)
        response = scipy.linalg.solve_triangular(noise, response, lower=True)
        reading = scipy.linalg.solve_triangular(noise, hessian @ one.visited[:, 0] - one.gradient[:, 0], lower=True)
        precision, pull = precision + response.T @ response, pull + response.T @ reading
    return empirical_bayes(precision, pull, design.groups, float(raw[:, :-1].var(axis=0).sum())).mean[:, None]


def empirical_bayes(precision: np.ndarray, pull: np.ndarray, groups: np.ndarray, variance: float) -> Shrunk:
    """The last weight is the constant's. The others' features are in `groups`, and have this total `variance`."""
    groups, common = np.unique(groups, return_inverse=True)[1], _LOGIT_VARIANCE / max(variance, 1e-6)
    variances = np.full(groups.max() + 1, common)
    for _ in range(_ROUNDS + 1):
        priors = np.append(variances[groups], 1.0)
        covariance = scipy.linalg.inv(precision + np.diag(1 / priors), check_finite=False)
        mean = covariance @ pull
        # MacKay's update, drawn toward the variance that all groups have in common.
        squares = np.bincount(groups, mean[:-1] ** 2)
        known = np.bincount(groups, (1 - np.diag(covariance) / priors)[:-1])
        variances = (squares + _COMMON_WEIGHT * common) / (known + _COMMON_WEIGHT)
        common = ((squares / variances).sum() + 1) / ((known / variances).sum() + 1 / common)
    return Shrunk(mean, priors, float(mean @ pull + np.linalg.slogdet(covariance)[1] - np.log(priors).sum()) / 2)


def denoised(weights: np.ndarray, trust: float) -> np.ndarray:
    """A pass's weights for several classes, shrunk by James and Stein's rule as far as `trust`, from 0 to 1, says.

    Features come in order of their variance, and the weights of the faintest quarter show how large noise is. Each
    contrast between classes, and each feature, is shrunk by its share of noise. The overall scale is kept.
    """
    slopes, squares = weights[:-1], (weights[:-1] ** 2).sum(axis=1) + 1e-12
    noise = _CAUTION * trust * squares[: len(squares) // 4 + 1].mean()
    left, sizes, contrasts = np.linalg.svd(slopes, full_matrices=False)
    by_contrast = 1 - noise * len(slopes) / (weights.shape[1] - 1) / (sizes**2 + 1e-12)
    by_feature = 1 - noise / scipy.optimize.isotonic_regression(squares).x
    shrunk = (left * sizes * by_contrast.clip(_CAUTION)) @ contrasts * by_feature.clip(_CAUTION)[:, None]
    return np.vstack([shrunk * (shrunk * slopes).sum() / ((shrunk**2).sum() + 1e-12), weights[-1:]])
