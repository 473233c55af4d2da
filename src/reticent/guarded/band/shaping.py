"""The band's shape: which inputs it is wide at. Every shape is sound, so it is chosen to leave few rows unanswered."""

import numpy as np
import scipy.linalg
from scipy.special import logit

from reticent.guarded.band.fit import Fit, class_pairs, gap, shape_of
from reticent.guarded.band.radius import normal_errors, reachable_part

_ROUNDS, _DRAWS, _MOST_ROWS = 3, 500, 20_000
_ROWS_FOR_A_FEATURE = 10
_USUAL_RADIUS = 1.3  # times the typical size of an error
_EDGE = 0.5  # a row is near the band's edge if the log of its lead over the band's width is about this small
_CAUTION = 0.02  # so that no direction is given up for want of rows that use it


def shapes_for(fit: Fit, features: np.ndarray, groups: tuple[int, ...], threshold: float) -> np.ndarray:
    """One for each pair of classes. Its draws are not those of the radius, which it would otherwise overfit."""
    features, shapes = features[:_MOST_ROWS], []
    errors, scores = np.vstack(normal_errors(fit, _DRAWS, np.random.default_rng(1))), features @ fit.weights
    top_two = np.sort(scores.argsort(axis=1)[:, -2:], axis=1)
    for pair in class_pairs(fit.weights):
        shape, pair_errors = _with_sparse_apart(fit.shape(*pair), len(groups)), gap(errors, *pair)
        is_contest = (top_two == pair).all(axis=1) | (scores.shape[1] == 1)
        leads = np.abs(gap(scores[is_contest], *pair) - logit(threshold))
        for _ in range(_ROUNDS if len(leads) >= _ROWS_FOR_A_FEATURE * len(shape) else 0):
            parts = reachable_part(pair_errors, shape, groups)
            shape = shape @ _improvement(parts, features[is_contest] @ shape, leads, len(groups))
        shapes.append(shape * _typical_size(reachable_part(pair_errors, shape, groups)))  # one radius then suits all
    return np.stack(shapes)


def _with_sparse_apart(shape: np.ndarray, sparse: int) -> np.ndarray:
    """Each sparse weight gets a width of its own: its error σ, given the other weights, times 1 + σ.

    That factor allows for the skew of an estimate that rests on a few events.
    """
    errors, shape = np.linalg.norm(shape[:sparse, :sparse], axis=1), shape.copy()
    shape[:sparse, :sparse] = np.diag(errors * (1 + errors))
    return shape


def _improvement(parts: np.ndarray, shaped: np.ndarray, leads: np.ndarray, sparse: int) -> np.ndarray:
    """A step towards the least product of the radius and the width of the rows near the band's edge.

    With S the second moment of those rows and C that of the errors, tr(M S) tr(M⁻¹ C) is least where M S M = C.
    """
    widths = np.linalg.norm(shaped, axis=1)
    beyond_edge = np.log(leads.clip(1e-12) / (_USUAL_RADIUS * _typical_size(parts) * widths))
    rows, errors = _moment(shaped.T / widths / (1 + (beyond_edge / _EDGE / 2) ** 2) ** 1.5), _moment(parts)
    root = scipy.linalg.cholesky(rows[sparse:, sparse:])
    values, vectors = scipy.linalg.eigh(root @ errors[sparse:, sparse:] @ root.T)
    dense = shape_of(scipy.linalg.solve_triangular(root, vectors * values**0.25))
    # Which of a group's errors is the largest shifts with their widths, so a whole step would overshoot.
    return np.asarray(scipy.linalg.block_diag(np.diag((np.diag(errors) / np.diag(rows))[:sparse] ** 0.125), dense))


def _moment(columns: np.ndarray) -> np.ndarray:
    moment = columns @ columns.T
    return np.asarray(moment / np.diag(moment).mean() + _CAUTION * np.eye(len(moment)))


def _typical_size(parts: np.ndarray) -> float:
    return float(np.sqrt((parts**2).sum(axis=0).mean()))
