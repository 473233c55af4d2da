"""What noisy gradients say about the best model, in a form in which several runs add up. This costs no privacy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from reticent.features.design import AdditiveBasis, Design, Kernel, additive_basis
from reticent.features.encoding import Encoder
from reticent.features.kernel import KernelFeatures
from reticent.models.head import Measurement, measured_features
from reticent.models.predictors import KernelModel
from reticent.tables import Table
from reticent.targets.outcome import Outcome
from reticent.training.descent.passes import Pass, Shrunk, empirical_bayes, row_curvatures

# Evidence as readings of the best outputs on some rows. In that form it carries over to any other features.

_LEAST_CURVATURE = 10  # in units of the noise of a mean gradient
_FAINTEST = 0.03  # the precision, on features of unit variance, below which a direction is not worth storing


class Observations(NamedTuple):
    """`values` are the best outputs at the `points`, times the `gauges`, plus standard normal noise."""

    releases: tuple[str, ...]
    points: np.ndarray
    gauges: np.ndarray  # points by values
    values: np.ndarray

    def weighted(self, weight: float) -> "Observations":
        root = math.sqrt(weight)
        return self._replace(gauges=self.gauges * np.float32(root), values=self.values * root)

    def allowing_for(self, features: np.ndarray) -> "Observations":
        """As if the outputs had a further term in these features of the points, with standard normal weights."""
        directions, sizes, _ = np.linalg.svd((self.gauges.T @ features.astype(np.float32)).astype(np.float64), False)
        cut = (directions * (1 - (1 + sizes**2) ** -0.5)).T
        gauges = self.gauges - self.gauges @ directions.astype(np.float32) @ cut.astype(np.float32)
        return self._replace(gauges=gauges, values=self.values - self.values @ directions @ cut)


def clipping_line(outcome: Outcome, outputs: np.ndarray, clip: float) -> tuple[float, float]:
    """A descent that clips settles at about the best outputs times the first, plus the second."""
    knots = np.quantile(outputs, np.linspace(0.05, 0.95, 10)) + np.linspace(-0.2, 0.2, 10)
    settled = [knot - outcome.clipping_bias(np.array([[knot]]), clip)[0] for knot in knots]
    stretch, shift = np.polyfit(knots, settled, 1, w=np.sqrt(outcome.curvature(knots[:, None]) + 1e-6))
    return float(stretch), float(shift)


def read_passes(
    release: str, passes: Sequence[Pass], outcome: Outcome, points: np.ndarray, outputs: np.ndarray
) -> Observations:
    """`outputs` are the latest model's at the points."""
    # A rare class's rate is not known to be below the noise, and too flat a loss would magnify every reading.
    least = min(_LEAST_CURVATURE * passes[-1].sigma / passes[-1].clip / passes[-1].units, 0.2)
    gauges, values, curvatures = [], [], outcome.curvature(outputs)
    curvatures = row_curvatures(curvatures + max(least - curvatures.mean(), 1e-6))
    for one in passes:
        features, (stretch, shift) = (
            one.design.raw(points) @ one.design.whiten,
            clipping_line(outcome, outputs, one.clip),
        )
        own, noise = _gauges(features, one.units * curvatures, one.sigma, len(passes))
        visited = (features @ one.visited[:, 0] + outcome.baseline[0] - shift) / stretch
        gauges.append(own)
        values.append(visited @ own - scipy.linalg.solve_triangular(noise, one.gradient[:, 0], lower=True))
    return Observations((release,), points, np.hstack(gauges), np.concatenate(values))


def read_outputs(
    releases: tuple[str, ...],
    design: Design,
    points: np.ndarray,
    outputs: np.ndarray,
    curvatures: np.ndarray,
    units: float,
    sigma: float,
) -> Observations:
    """For a model that has no evidence: as if a descent on this design had settled at its outputs."""
    gauges, _ = _gauges(design.raw(points) @ design.whiten, units * row_curvatures(curvatures), sigma, 1)
    return Observations(releases, points, gauges, outputs @ gauges)


def read_measurement(
    part: Measurement, own_points: np.ndarray, points: np.ndarray, curvatures: np.ndarray
) -> Observations:
    """The weights that it measured are a regression of the best outputs on its features, over rows like its own.

    `own_points` are those rows' coordinates under its encoder, and `points` under the new one.
    """
    features, weights = part.features(own_points)[:, :-1], row_curvatures(curvatures)
    weights /= weights.sum()
    mean = weights @ features
    centred = features - mean
    gram = ((centred.T * weights) @ centred).astype(np.float64)
    gram += (1e-4 * np.trace(gram) / max(len(gram), 1) + 1e-9) * np.eye(len(gram))
    slopes, level = part.response[:, :-1], part.response[:, -1]
    solved = scipy.linalg.solve(gram, (slopes - np.outer(level, mean)).T, assume_a="pos").astype(np.float32)
    return Observations(part.releases, points, weights[:, None] * (centred @ solved + level), part.values)


def measure(readings: Sequence[Observations], kernel: Kernel | None) -> Measurement:
    """All of them as one measurement of the weights on the coordinates and this kernel, in few rows."""
    metric, landmarks = (kernel.metric, kernel.landmarks) if kernel else (None, None)
    features = [measured_features(one.points, metric, landmarks) for one in readings]
    response = np.vstack([one.gauges.T @ own for one, own in zip(readings, features, strict=True)]).astype(np.float64)
    values = np.concatenate([one.values for one in readings])
    mean = np.mean([own.mean(axis=0) for own in features], axis=0)
    spread = np.sqrt(np.mean([((own - mean) ** 2).mean(axis=0) for own in features], axis=0)) + 0.05
    scaled = np.column_stack([(response - response[:, -1:] * mean)[:, :-1] / spread[:-1], response[:, -1]])
    precisions, directions = scipy.linalg.eigh(scaled.T @ scaled, driver="evd")
    kept = precisions > _FAINTEST
    mixing = (scaled @ (directions[:, kept] / np.sqrt(precisions[kept]))).T  # its rows are orthonormal
    releases = tuple(dict.fromkeys(release for one in readings for release in one.releases))
    return Measurement(releases, (mixing @ response).astype(np.float32), mixing @ values, metric, landmarks)


def _gauges(features: np.ndarray, weights: np.ndarray, sigma: float, looks: int) -> tuple[np.ndarray, np.ndarray]:
    """And the root of the gradient's noise, which is that of privacy and that of sampling, shared by all `looks`."""
    weighted = features * weights[:, None].astype(np.float32)
    hessian = (weighted.T @ features).astype(np.float64)
    noise = scipy.linalg.cholesky(sigma**2 * np.eye(len(hessian)) + looks * hessian, lower=True)
    unmixing = scipy.linalg.solve_triangular(noise, np.eye(len(noise)), lower=True).astype(np.float32)
    return weighted @ unmixing.T, noise


# The best model of one output, given the readings of any number of runs. This costs no privacy.

_COLUMNS_IN_KERNEL = 6
_LANDMARKS = 120
_SHARPNESS = 0.5
_KERNEL_VARIANCE = 0.3  # as a share of the additive features'
_LEAST_GAIN = 1.0  # in log likelihood, for which a model is given a kernel


@dataclass(frozen=True)
class Posterior:
    design: Design  # of which only the raw features are used
    shrunk: Shrunk
    level: float  # the output that the weights are added to

    def outputs(self, points: np.ndarray) -> np.ndarray:
        return self.design.raw(points) @ self.shrunk.mean[:, None] + self.level

    @property
    def model(self) -> KernelModel:
        additive, curved, intercepts = self.design.unfolded(self.shrunk.mean[:, None])
        return kernel_model(self.design.kernel, additive, curved, intercepts + self.level)


class Features:
    """What the readings are explained by. `rows` are like those of all the runs, and `signal` is theirs together."""

    def __init__(self, encoder: Encoder, rows: Table, signal: float, level: float) -> None:
        self.level = level  # about the mean output
        self.points, self.column_of = encoder.coordinates(rows), encoder.column_of_coordinates(rows)
        self.basis = additive_basis(encoder, self.points, self.column_of, 0.15 * min(signal / 500, 100) ** 0.4)
        self.variance = float((self.points @ self.basis.matrix).var(axis=0).sum())

    def posterior(self, measurement: Measurement, kernel: Kernel | None) -> Posterior:
        """The `kernel` is the one that was measured, or None to leave it out."""
        design = raw_design(self.basis, kernel, self.points)
        additive, curved, constant = design.unfolded(np.eye(len(design.mean) + 1, dtype=np.float32))
        whole = measurement.response.astype(np.float64)
        response = whole[:, : len(additive)] @ additive + whole[:, -1:] * constant
        if kernel:
            response += whole[:, len(additive) : -1] @ curved
        values = measurement.values - self.level * whole[:, -1]
        shrunk = empirical_bayes(response.T @ response, response.T @ values, design.groups, self.variance)
        return Posterior(design, shrunk, self.level)

    def best(self, measurement: Measurement, kernel: Kernel | None) -> Posterior:
        """Additive, unless the evidence is likelier with the kernel."""
        additive = self.posterior(measurement, None)
        if kernel is None:
            return additive
        curved = self.posterior(measurement, kernel)
        return curved if curved.shrunk.likelihood > additive.shrunk.likelihood + _LEAST_GAIN else additive

    def kernel(self, readings: Sequence[Observations], generator: np.random.Generator) -> Kernel | None:
        """Over the columns that matter most, each of which is placed by its own term in the additive model."""
        if not self.column_of.max():
            return None
        slopes = self.posterior(measure(readings, None), None).model.additive
        assert slopes is not None
        terms = np.eye(self.column_of.max() + 1)[self.column_of] * slopes
        spreads = (self.points @ terms).std(axis=0) + 1e-9
        strongest = np.argsort(-spreads)[:_COLUMNS_IN_KERNEL]
        metric = (terms[:, strongest] / np.sqrt(spreads[strongest])).astype(np.float32)
        kernel = Kernel.fit(self.points, metric, _SHARPNESS, _LANDMARKS, generator)
        return kernel.scaled(_KERNEL_VARIANCE * self.variance)


def raw_design(basis: AdditiveBasis, kernel: Kernel | None, points: np.ndarray) -> Design:
    """One that is not whitened, for fits that are solved exactly."""
    mean = np.r_[points.mean(axis=0) @ basis.matrix, kernel.values(points[:1000]).mean(axis=0) if kernel else []]
    return Design(basis, kernel, mean.astype(np.float32), scipy.linalg.block_diag(), 1.0)


def kernel_model(
    kernel: Kernel | None, additive: np.ndarray, curved: np.ndarray, intercepts: np.ndarray
) -> KernelModel:
    features, outputs = None, len(intercepts)
    if kernel:
        nothing = np.zeros((kernel.metric.shape[1], outputs))
        features = KernelFeatures(kernel.metric, kernel.landmarks, nothing, curved, np.zeros(outputs), False)
    return KernelModel(features, np.eye(outputs), intercepts, None, additive)
