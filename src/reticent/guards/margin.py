"""The paper's own defence: a linear fit on a bounded domain, behind the margin gate, and its certificates."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.special import expit, softmax

from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.kernel import closeness, spread_landmarks
from reticent.guards import bounds
from reticent.guards.certificate import ASYMPTOTIC, FINITE_SAMPLE, NORMAL, SHARED_ASSUMPTIONS, Certificate
from reticent.guards.gate import MARGINS, MarginGate, screened, winners
from reticent.guards.support import Support
from reticent.search import least_factor
from reticent.tables import Column, NumberColumn, Table

# The inputs that a certificate covers. The domain is fixed on pilot rows, and no query outside it is answered.

_LANDMARKS = 60
_EXTREMES = 5
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Box:
    """Maps any row into [-1, 1] in each coordinate."""

    encoder: Encoder
    kept: np.ndarray
    centres: np.ndarray
    reaches: np.ndarray

    @classmethod
    def fit(cls, encoder: Encoder, declared: Mapping[str, Column | None], pilot: Table) -> "Box":
        """The encoder must hide no cell of these rows. A declared range is taken as it is."""
        columns, extents = [], []
        for encoding in encoder.columns:
            values = np.sort(encoding.plain(pilot), axis=0).astype(np.float64)
            # Few new rows lie further beyond the extremes than the extremes lie beyond their neighbours.
            inner = min(_EXTREMES, (len(values) + 1) // 2)
            extent = 2 * values[[0, -1]] - values[[inner - 1, -inner]]
            if isinstance(encoding, CategoryEncoding):  # the commonest follows from the others
                extent[:, values.sum(axis=0).argmax()] = 0
            elif isinstance(column := declared[encoding.name], NumberColumn) and column.bounds:
                assert isinstance(encoding, NumberEncoding)
                encoding = replace(encoding, knots=np.array(column.bounds), heights=np.zeros(2))
                extent[:, 0] = (encoding.knots - encoding.mean) / encoding.scale
            columns.append(encoding)
            extents.append(extent)
        lows, highs = np.hstack([np.empty((2, 0)), *extents])
        kept = np.flatnonzero(lows < highs)
        if not len(kept):
            raise InputError("No column varies among the pilot rows. Give more rows, or columns that differ.")
        return cls(Encoder(tuple(columns)), kept, (lows + highs)[kept] / 2, (highs - lows)[kept] / 2)

    def __call__(self, table: Table) -> np.ndarray:
        return np.clip(self._unclipped(table), -1, 1)

    def holds(self, table: Table) -> np.ndarray:
        return np.asarray((np.abs(self._unclipped(table)) <= 1 + _ROUNDING).all(axis=1))

    def _unclipped(self, table: Table) -> np.ndarray:
        return np.asarray((self.encoder.matrix(table)[:, self.kept] - self.centres) / self.reaches)

    def centred_on(self, point: np.ndarray) -> "Box":
        """The box that has this point of the old one at its centre, and holds all of the old one."""
        return replace(self, centres=self.centres + point * self.reaches, reaches=self.reaches * (1 + np.abs(point)))


@dataclass(frozen=True)
class Nystrom:
    """A fixed, finite map from the box into the unit ball, whose inner products follow a Gaussian kernel."""

    scale: np.ndarray
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> "Nystrom":
        scale = 1 / (np.maximum(points.std(axis=0), 0.1) * np.sqrt(2 * points.shape[1]))
        landmarks = spread_landmarks(points[:5000] * scale, _LANDMARKS, np.random.default_rng(0))
        values, vectors = scipy.linalg.eigh(closeness(landmarks, landmarks))
        usable = values > 1e-3
        return cls(scale, landmarks, vectors[:, usable] / np.sqrt(values[usable]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        features = closeness(points * self.scale, self.landmarks) @ self.whitening
        features = np.column_stack([0.9**0.5 * features, np.full(len(points), 0.1**0.5)])
        return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1))


# The three families that the margin gate can certify: logistic, kernel logistic and mean-difference models.

LOGISTIC, KERNEL_LOGISTIC, MEAN_DIFFERENCE = "logistic", "kernel-logistic", "naive-bayes"
ROWS_FOR_A_WEIGHT = 10
MOST_WEIGHTS = 3000
_TRACE = 0.05  # of a ridge on the summed loss, so that separable rows still have a fit
_MOST_DISTANCE = 0.1  # standard errors, between the fit and the exact one


@dataclass(frozen=True)
class LinearScorer:
    family: str
    box: Box
    kernel: Nystrom | None
    weights: np.ndarray  # features by scores
    offsets: np.ndarray  # fixed on the pilot rows
    kind: str = MARGINS
    support: Support | None = None  # None in a guard of format 1 or 2
    estimator = None

    @property
    def inputs(self) -> Encoder:
        return self.box.encoder

    @property
    def identity(self) -> bytes:
        return self.weights.tobytes()

    @property
    def is_mean_difference(self) -> bool:
        return self.family == MEAN_DIFFERENCE

    def features(self, table: Table) -> np.ndarray:
        points = self.box(table)
        if self.kernel:
            return self.kernel(points)
        return np.column_stack([points, np.ones(len(points))]) if self.family == LOGISTIC else points

    def scores(self, table: Table) -> np.ndarray:
        return np.asarray(self.features(table) @ self.weights + self.offsets)

    def has_evidence(self, table: Table) -> np.ndarray:
        assert self.support
        return np.asarray(self.support.holds(table) & self.box.holds(table))

    def readings(self, table: Table) -> np.ndarray:
        return screened(self.scores(table), self.has_evidence(table)) if self.support else self.scores(table)


@dataclass(frozen=True)
class SecretFit:
    """Secret: an attacker who knew the estimated covariance would know something about the weights."""

    rows: int
    smallest_class: int
    covariance: np.ndarray | None  # of the weights, one score after another
    obstacle: str  # why the covariance cannot be trusted; empty if it can
    fewest_rows: int  # at which there might be no such obstacle; 0 if more rows would not help
    ridge: float
    slack: float  # how far the fit may be from the exact minimiser
    covariance_bound: float | None
    share_of_gamma: float = 1.0  # less, if the fit decided between this gate and others, as it could in format 2
    is_penalised: bool = True  # False if the ridge is too slight to matter

    def extrapolated(self, factor: float) -> "SecretFit":
        """As it would be with so many times the rows, apart from the covariance."""
        return replace(self, rows=math.ceil(factor * self.rows), smallest_class=math.ceil(factor * self.smallest_class))

    def inflated(self, inflation: float) -> "SecretFit":
        """As it would be if the rows were so many copies of fewer."""
        covariance = None if self.covariance is None else inflation * self.covariance
        return replace(self.extrapolated(1 / inflation), covariance=covariance)

    def certificate(self, scorer: LinearScorer, gate: MarginGate, nothing: Certificate, withheld: str) -> Certificate:
        certifier = Certifier(scorer, self, self.share_of_gamma * nothing.gamma, nothing.hit_rate)
        fixed = [f"ridge penalty of {self.ridge:.3g}"] * (self.is_penalised and not scorer.is_mean_difference)
        fixed += ["columns' centres and scales"] * scorer.is_mean_difference
        found = replace(certifier.certificate(gate), gamma=nothing.gamma).keeping(fixed, scorer.support is not None)
        if not withheld:
            return found
        needed = max(found.rows_needed or 0, 20 * scorer.weights.size, 100)
        return replace(found.voided(withheld), rows_needed=needed if needed > self.rows else None, paper_queries=None)


def frame_family(family: str, box: Box, pilot: Table, codes: np.ndarray, class_count: int) -> LinearScorer:
    """An unfitted scorer, with everything but its weights fixed on the pilot rows."""
    offsets, points = np.zeros(1 if class_count == 2 else class_count), box(pilot)
    if family == MEAN_DIFFERENCE:
        box = box.centred_on(_class_means(points, codes, class_count).mean(axis=0))
        if class_count > 2:
            offsets = -(_class_means(box(pilot), codes, class_count) ** 2).sum(axis=1) / 2
    return LinearScorer(family, box, Nystrom.fit(points) if family == KERNEL_LOGISTIC else None, np.zeros(0), offsets)


def fit_family(
    frame: LinearScorer,
    table: Table,
    codes: np.ndarray,
    class_count: int,
    given_ridge: float | None,
    covariance_bound: float | None,
) -> tuple[LinearScorer, SecretFit]:
    """Every class must occur in `codes`."""
    features, smallest = frame.features(table), int(np.bincount(codes).min())
    size, slack, ridge = features.shape[1] * len(frame.offsets), 0.0, given_ridge or _TRACE / len(codes)
    if frame.family == MEAN_DIFFERENCE:
        groups = [features[codes == code][: smallest if covariance_bound else None] for code in range(class_count)]
        means = np.stack([group.mean(axis=0) for group in groups], axis=1)
        weights = means[:, 1:] - means[:, :1] if class_count == 2 else means
        if covariance_bound:
            _require_plausible(covariance_bound, groups)
        covariance = _covariance_of_means(groups) if size <= MOST_WEIGHTS else None
        shortfall, obstacle = ROWS_FOR_A_WEIGHT * features.shape[1] / smallest, ""
    else:
        weights = fit_logistic(features, codes, ridge, size)
        scores = features @ weights
        chances = expit(scores) if class_count == 2 else softmax(scores, axis=1)
        residuals = chances - np.eye(class_count)[codes][:, -scores.shape[1] :]
        slack = float(np.linalg.norm(features.T @ residuals / len(codes) + ridge * weights)) / ridge
        slopes = (features.T @ residuals + len(codes) * (given_ridge or 0) * weights).T.ravel()
        covariance, obstacle = sandwich(features, chances, residuals, ridge) if size <= MOST_WEIGHTS else (None, "")
        mistakes = int((winners(scores, MARGINS) != codes).sum())
        shortfall = max(ROWS_FOR_A_WEIGHT * size / len(codes), mistakes_needed(size) / mistakes if mistakes else 0)
        if covariance is not None and (distance := float(slopes @ covariance @ slopes) ** 0.5) > _MOST_DISTANCE:
            shortfall = max(shortfall, distance / _MOST_DISTANCE)
        if not mistakes and shortfall <= 1:
            obstacle = "the classes are separable, so the rows do not say how far the weights might be out"

    fewest_rows = 0 if obstacle else int(shortfall * len(codes))
    if covariance is None:
        obstacle, fewest_rows = f"the model has {size:,} weights, and the limit is {MOST_WEIGHTS:,}", 0
    elif np.trace(covariance) < 1e-24:
        covariance, obstacle, fewest_rows = None, "the covariance is singular: the rows of each class are all alike", 0
    elif shortfall > 1 and not obstacle:
        obstacle = (
            f"{len(codes):,} rows are too few, or too nearly separable, to estimate the error of {size:,} weights"
        )
    if not frame.kernel and len(codes) > 2 * features.shape[1] and _is_singular(features):
        obstacle, fewest_rows = "the covariance is singular, because some columns follow from others", 0
    evidence = SecretFit(len(codes), smallest, covariance, obstacle, fewest_rows, ridge, slack, covariance_bound)
    return replace(frame, weights=weights), replace(evidence, is_penalised=bool(given_ridge))


def mistakes_needed(weights: int) -> int:
    """On the training rows. What is known about a logistic model's weights comes from the rows near its boundary."""
    return 10 + 2 * weights


def _class_means(points: np.ndarray, codes: np.ndarray, class_count: int) -> np.ndarray:
    return np.stack([points[codes == code].sum(axis=0) / max(1, (codes == code).sum()) for code in range(class_count)])


def _require_plausible(bound: float, groups: list[np.ndarray]) -> None:
    """Rows cannot prove a declared bound, but they can refute it. A sample's norm overshoots by a known factor."""
    for group in groups:
        norm = scipy.linalg.eigvalsh(np.atleast_2d(np.cov(group, rowvar=False, bias=True)))[-1]
        if norm > bound * (1 + (np.sqrt(group.shape[1]) + 3) / np.sqrt(len(group))) ** 2:
            raise InputError(
                f"The rows refute the covariance bound {bound:g}: one class's norm is {norm:.3g}. Drop it."
            )


def _covariance_of_means(groups: list[np.ndarray]) -> np.ndarray:
    centred = [group - group.mean(axis=0) for group in groups]
    blocks = [group.T @ group / (len(group) * max(1, len(group) - 1)) for group in centred]
    return np.asarray(blocks[0] + blocks[1] if len(blocks) == 2 else scipy.linalg.block_diag(*blocks))


def fit_logistic(
    features: np.ndarray, codes: np.ndarray, ridge: float, size: int, counts: np.ndarray | None = None
) -> np.ndarray:
    """The intercept is a weight like any other, as the finite-sample bound requires."""
    from sklearn.linear_model import LogisticRegression

    solver, tolerance = ("newton-cholesky", 1e-10) if size <= 1100 else ("lbfgs", 1e-6)
    model = LogisticRegression(
        C=1 / (ridge * len(codes)), fit_intercept=False, solver=solver, tol=tolerance, max_iter=300
    )
    with warnings.catch_warnings(action="ignore"):  # an inexact fit is measured, and counts against the certificate
        return np.asarray(model.fit(features, codes, counts).coef_.T)


def sandwich(features: np.ndarray, chances: np.ndarray, residuals: np.ndarray, ridge: float) -> tuple[np.ndarray, str]:
    """H⁻¹ V H⁻¹ / n, which holds whether or not the model is the true one; and any reason to doubt it."""
    rows, outputs = chances.shape
    mean = (features.T @ residuals).T.ravel() / rows

    penalty = ridge * np.eye(len(mean))
    hessian = logistic_moments(features, outputs, lambda a, b: chances[:, a] * ((a == b) - chances[:, b])) + penalty
    spread = logistic_moments(features, outputs, lambda a, b: residuals[:, a] * residuals[:, b])
    inverse = np.linalg.inv(hessian)
    # In a direction that separates some of the rows, the gradients vary far less than the curvature says they should.
    is_lopsided = scipy.linalg.eigvalsh(spread + penalty, hessian)[0] < 0.2
    obstacle = "some rows are separable from the rest, so the error of the weights is understated" * bool(is_lopsided)
    values, vectors = scipy.linalg.eigh(spread - np.outer(mean, mean))
    root = inverse @ vectors * np.sqrt(np.maximum(values, 0) / rows)  # so that rounding leaves no negative variance
    return root @ root.T, obstacle


def logistic_moments(features: np.ndarray, outputs: int, weight: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """The features' second moments, with a block for each two scores, in which the rows have these weights."""
    blocks = {(a, b): features.T @ (features * weight(a, b)[:, None]) for a in range(outputs) for b in range(a + 1)}
    return np.block([[blocks[max(a, b), min(a, b)] for b in range(outputs)] for a in range(outputs)]) / len(features)


def _is_singular(features: np.ndarray) -> bool:
    values = scipy.linalg.eigvalsh(features.T @ features)
    return bool(values[0] < 1e-10 * values[-1])


# The certificates of such a fit.

_SHARE_FOR_FITTED_WEIGHTS = 0.02  # of gamma
_PROJECTED = "The columns' ranges and the gate were fixed on rows that the fit never saw."


class Certifier:
    """Does the eigenvalue work for one fit once, and then certifies any gate."""

    def __init__(self, scorer: LinearScorer, evidence: SecretFit, gamma: float = 0.05, hit_rate: float = 0.1) -> None:
        self._scorer, self._evidence = scorer, evidence
        self._class_count = max(2, scorer.weights.shape[1])
        self._nothing = Certificate(gamma, hit_rate)
        self._spreads: dict[float, bounds.Spread] = {}

    def certificate(self, gate: MarginGate) -> Certificate:
        evidence, game = self._evidence, self._game(gate)
        # A finite-sample bound needs no covariance, so it may stand where rows are few, but not on degenerate ones.
        is_degenerate = evidence.obstacle and not evidence.fewest_rows
        best = self._nothing if is_degenerate else self._best(gate, 1, trusted=not evidence.obstacle)
        if best.max_queries is None:
            reason = evidence.obstacle or "at some input the model's error may pass the gate's one threshold"
            best = replace(best, reason=reason, rows_needed=self._rows_needed(gate))
        if evidence.covariance is None or evidence.obstacle or self._class_count > 2 or game.margin <= 0:
            return best
        norm, columns = (
            scipy.linalg.eigvalsh(evidence.covariance)[-1],
            1 if self._scorer.kernel else len(evidence.covariance),
        )
        return replace(best, paper_queries=bounds.paper_queries(float(norm), columns, game))

    def extrapolated(self, gate: MarginGate, factor: float) -> Certificate:
        """What there would be with `factor` times the rows. It is a forecast, and certifies nothing."""
        return self._best(gate, factor, trusted=self._evidence.covariance is not None)

    def merit(self, gate: MarginGate, factor: float) -> tuple[float, ...] | None:
        best = self.extrapolated(gate, factor)
        if best.max_queries is None:
            return None
        # Of the gates that allow any number of queries, the one with the widest margin is likeliest to hold up.
        return *best.rank, self._game(gate).margin

    def _game(self, gate: MarginGate) -> bounds.Game:
        # Rounding to the grid moves each score by at most half a step.
        alpha = gate.alpha - 2 * gate.grid
        return bounds.Game(
            max(alpha, gate.grid), gate.tau, self._nothing.gamma, self._nothing.hit_rate, self._class_count
        )

    def _spread(self, factor: float) -> bounds.Spread:
        if factor not in self._spreads:
            assert self._evidence.covariance is not None
            shape = bounds.Spread.on_ball if self._scorer.kernel else bounds.Spread.on_box
            self._spreads[factor] = shape(
                self._evidence.covariance / factor,
                weights=self._scorer.weights[:, 0] if self._class_count == 2 else None,
                class_count=self._class_count,
                fitted_risk=_SHARE_FOR_FITTED_WEIGHTS * self._nothing.gamma,
            )
        return self._spreads[factor]

    def _best(self, gate: MarginGate, factor: float, *, trusted: bool, is_rough: bool = False) -> Certificate:
        game, evidence, width = self._game(gate), self._evidence.extrapolated(factor), len(self._scorer.weights)
        found = [self._nothing]

        def add(budgets: bounds.Budgets, basis: str, bound: str, *assumptions: str) -> None:
            if budgets.mixed is not None:
                all_assumptions = (*SHARED_ASSUMPTIONS, _PROJECTED, *assumptions)
                found.append(
                    replace(self._nothing, budgets=budgets, basis=basis, bound=bound, assumptions=all_assumptions)
                )

        if trusted:
            spread = self._spread(1).scaled(1 / factor) if is_rough else self._spread(factor)
            add(bounds.linear_budgets(spread, game), ASYMPTOTIC, "normal weights", NORMAL)
        if self._class_count == 2 and self._scorer.is_mean_difference:
            limit = evidence.covariance_bound
            declared = [f"Each class's covariance has norm at most {limit:g}, as declared."] if limit else []
            budgets = bounds.mean_difference_budgets(evidence.smallest_class, width, limit, game)
            add(budgets, FINITE_SAMPLE, "mean difference", *declared)
        elif self._class_count == 2:
            radius = 1.0 if self._scorer.kernel else math.sqrt(width)
            budgets = bounds.ridge_budgets(evidence.rows, radius, evidence.ridge, game, radius * evidence.slack)
            add(budgets, FINITE_SAMPLE, "ridge")
        return max(found, key=lambda certificate: certificate.rank)

    def _rows_needed(self, gate: MarginGate) -> int | None:
        evidence = self._evidence
        if evidence.obstacle and not evidence.fewest_rows:
            return None
        factor = least_factor(lambda factor: bool(self._best(gate, factor, trusted=True, is_rough=True).max_queries))
        return max(evidence.fewest_rows, round(factor * evidence.rows)) if factor else None
