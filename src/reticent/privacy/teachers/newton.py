"""Ridge logistic regression for many small shards at once, one class against the rest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

_INTERCEPT_SCALE = 3.0  # the intercept is a weight on this constant, and so is penalised less
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class BatchLogistic:
    """Named as in scikit-learn, so that it is fused in the same way."""

    coef_: np.ndarray
    intercept_: np.ndarray


def fit_logistic(inputs: Sequence[np.ndarray], targets: Sequence[np.ndarray], strength: float) -> list[BatchLogistic]:
    """A model for each shard; `targets` are outputs by rows, of 0 and 1.

    Each minimises `strength` times the log loss plus half the squared weights. Only shards of one shape are stacked,
    never padded ones, so each result is the same to the last bit whatever the other shards hold.
    """
    designs, bases, groups = [], [], defaultdict(list)
    for position, (rows, target) in enumerate(zip(inputs, targets, strict=True)):
        design, basis = np.hstack([rows, np.full((len(rows), 1), _INTERCEPT_SCALE)]), None
        if design.shape[1] > len(design):  # the weights lie in the span of the rows, which is the smaller space
            basis, triangle = np.linalg.qr(design.T)
            design = triangle.T
        designs.append(design)
        bases.append(basis)
        groups[design.shape, len(target)].append(position)

    fits = {}
    for (shape, outputs), members in groups.items():
        size = max(1, _CELLS_AT_ONCE // (shape[0] * shape[1] * outputs))
        for batch in (members[start : start + size] for start in range(0, len(members), size)):
            stacked = np.stack([designs[i] for i in batch]), np.stack([targets[i] for i in batch])
            for position, weights in zip(batch, _newton(*stacked, strength), strict=True):
                basis = bases[position]
                full = weights if basis is None else weights @ basis.T
                fits[position] = BatchLogistic(full[:, :-1], _INTERCEPT_SCALE * full[:, -1])
    return [fits[position] for position in range(len(inputs))]


def _newton(designs: np.ndarray, targets: np.ndarray, strength: float) -> np.ndarray:
    """Shards by outputs by columns."""
    (shards, rows, width), transposed = designs.shape, designs.swapaxes(1, 2)
    weights, is_many = np.zeros((*targets.shape[:2], width)), targets.shape[1] > width / 2
    # With many classes, all their Hessians are one product with the rows' outer products.
    outer = (designs[..., None] * designs[:, :, None]).reshape(shards, rows, -1) if is_many else designs[:, None]
    # The steps follow from the shape: stopping once all have settled would let one shard move the others.
    for _ in range(12 if rows < 200 else 25):
        slopes = (chances := scipy.special.expit(weights @ transposed)) * (1 - chances)
        gradients = strength * (chances - targets) @ designs + weights
        curves = slopes @ outer if is_many else transposed[:, None] @ (outer * slopes[..., None])
        hessians = strength * curves.reshape(*weights.shape, width) + np.eye(width)
        step = np.linalg.solve(hessians, gradients[..., None])[..., 0]
        # A step that moves some logit far is shortened, which keeps Newton's method from overshooting.
        weights -= step / np.maximum(np.abs(step @ transposed).max(axis=2, keepdims=True) / 8, 1)
    return weights
