"""Descent on text and vectors, which adds to a model of any other columns. Paid evidence shares out the budget."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reticent.features.design import Design, additive_basis
from reticent.features.encoding import Encoder
from reticent.features.exact import product, snap, squared_lengths, unit_rows
from reticent.features.vectors import VectorEncoding
from reticent.models.predictors import KernelModel
from reticent.privacy import LOGITS, PrivateDataset, purposes
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.outcome import Outcome
from reticent.targets.weights import row_weights
from reticent.training.descent.interactions import residuals
from reticent.training.descent.passes import OFFSET, WIDE_SCALE, Descent, Schedule, clip_scale, reach_for, useful_mu
from reticent.training.settings import Trained

# Parts of a target's share: a first model of each kind of column, and each measure of a model.
_FIRST_WIDE, _FIRST_NARROW, _MEASURE = 0.12, 0.04, 0.01
_FIRST_RESTRAINT = 0.4  # the last pass goes on from the first, and would keep its noise
_DEARER = 3  # for what it explains, a model of wide columns needs so many times the budget
_NEGLIGIBLE = 0.12  # columns that would get less of the budget are not worth their noise
_ROUNDS, _FIRST_ROUNDS, _CLIP, _TAIL = 60, 15, 0.2, 0.2
_LONGEST_OUTPUTS, _LONGEST_MOMENTS = 3.0, 1.5


def with_words(run: Run, reference: Reference) -> Reference:
    """Single words often decide, and a text model blurs them. With several outputs they are too many to learn."""
    if max(outcome.outputs for outcome in run.outcomes) > 1:
        return reference
    columns = tuple(
        replace(column, with_words=True)
        if isinstance(column, VectorEncoding) and column.text_model and column.is_wide
        else column
        for column in reference.encoder.columns
    )
    return replace(reference, encoder=replace(reference.encoder, columns=columns))


def fit(
    run: Run, reference: Reference, outcome: Outcome, share: float, fit_narrow: Callable[[Reference, float], Trained]
) -> Trained:
    """`fit_narrow` fits the columns that have coordinates, with a share of the budget."""
    wide, narrow = (
        replace(reference, encoder=Encoder(tuple(c for c in reference.encoder.columns if c.is_wide == is_wide)))
        for is_wide in (True, False)
    )
    to_logits = outcome.as_logits(np.eye(outcome.outputs))
    nothing = KernelModel(None, np.eye(outcome.outputs), outcome.baseline).mixed(to_logits)
    alone = _Wide(run, wide, outcome, nothing, Encoder(()))
    if not narrow.encoder.columns:
        return alone.trained(alone.fitted(share))
    start, others = (
        alone.fitted(_FIRST_WIDE * share, _FIRST_ROUNDS, restraint=_FIRST_RESTRAINT),
        fit_narrow(narrow, _FIRST_NARROW * share),
    )
    slopes = np.r_[0 * start[:1], start[1:]]
    for_wide, for_others = (
        _buy_explained(run, outcome, scored, _MEASURE * share)
        for scored in (alone.scored(slopes / _FIRST_RESTRAINT), others.scored)
    )
    part, left = (
        _DEARER * for_wide / (_DEARER * for_wide + for_others),
        share * (1 - _FIRST_WIDE - _FIRST_NARROW - 2 * _MEASURE),
    )
    if part > 1 - _NEGLIGIBLE:
        found = alone.trained(alone.fitted(left, start=start), "the other columns were found to add nothing")
        return found._replace(model=replace(found.model, additive=np.zeros_like(others.model.additive)))
    if part < _NEGLIGIBLE:
        others = fit_narrow(narrow, left)
        model = replace(others.model, wide_weights=0 * start[1:] @ to_logits)
        return Trained(model, others.scored, f"{others.account}; text or vectors were found to add nothing")
    others = fit_narrow(narrow, (1 - part) * left)
    last = _Wide(run, wide, outcome, others.model, narrow.encoder)
    weights = last.fitted(part * left, start=part * slopes, restraint=math.sqrt(part))
    return last.trained(weights, f"{others.account}, and {part:.0%} of the learning for text or vectors")


class _Wide:
    """Weights for a constant and the wide columns, which add to the outputs of an `earlier` model."""

    def __init__(
        self, run: Run, reference: Reference, outcome: Outcome, earlier: KernelModel, its_encoder: Encoder
    ) -> None:
        self._outcome, self._earlier, self._to_logits = outcome, earlier, outcome.as_logits(np.eye(outcome.outputs))
        offsets, self._run = partial(_offsets, earlier, its_encoder, np.linalg.pinv(self._to_logits)), copy.copy(run)
        self._run.data, self._run.held = run.data.mapped(offsets), run.held.mapped(offsets)
        self._descent, points = Descent(self._run, reference, outcome), np.zeros((1, 0), dtype=np.float32)
        basis = additive_basis(reference.encoder, points, np.zeros(0), 0)
        self._design = Design.fit(basis, None, points, np.ones(1), 1, 1)

    def fitted(
        self, share: float, rounds: int = _ROUNDS, *, start: np.ndarray | None = None, restraint: float = 1
    ) -> np.ndarray:
        """With more `restraint`, toward 0, the weights pick up less noise."""
        run, outcome, mu = self._run, self._outcome, self._run.budget.mu_of(share)
        signal, clip = run.total.value * run.mean_weight * useful_mu(mu), _CLIP * clip_scale(run)
        curvature = float(outcome.curvature(outcome.baseline[None])[0]) / max(outcome.outputs - 1, 1)
        schedule = Schedule(share, rounds, restraint * reach_for(signal) * useful_mu(mu) / mu, _CLIP, _TAIL)
        start = np.zeros((1 + self._descent.wide_width, outcome.outputs)) if start is None else start.copy()
        if not start[0].any():  # clipping moves the constant's best weight, and the others must not have to follow it
            start[0] = -outcome.clipping_bias(outcome.baseline[None], clip) / self._design.whiten[0, 0]
        self._descent.take_turns(signal * curvature)
        return self._descent.run(self._design, start, schedule, curvature, only_held=rounds < _ROUNDS).weights

    def scored(self, weights: np.ndarray) -> PrivateDataset:
        added = self._descent.scored(partial(_outputs, *self._unfolded(weights)))
        return added.mapped(lambda rows: {LOGITS: rows.columns[LOGITS] + rows.columns[OFFSET]})

    def trained(self, weights: np.ndarray, account: str = "") -> Trained:
        wide, constant = (part @ self._to_logits for part in self._unfolded(weights))
        model = replace(self._earlier, wide_weights=wide, intercepts=self._earlier.intercepts + constant)
        return Trained(model, self.scored(weights), account)

    def _unfolded(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return WIDE_SCALE * weights[1:], self._design.whiten[0, 0] * weights[0]


def _offsets(model: KernelModel, encoder: Encoder, to_outputs: np.ndarray, rows: Table) -> dict[str, np.ndarray]:
    return {OFFSET: product(snap(model.logits(encoder, rows), 1), snap(to_outputs, 0)).astype(np.float32)}


def _outputs(weights: np.ndarray, constant: np.ndarray, _: np.ndarray, wide: Any) -> np.ndarray:
    found = product(snap(wide, 1), snap(weights, 0)) if isinstance(wide, np.ndarray) else wide @ weights
    return np.asarray(found + constant, dtype=np.float32)


def _buy_explained(run: Run, outcome: Outcome, scored: PrivateDataset, share: float) -> float:
    """How much of the outcome a model's outputs would explain at their best scale, less what noise might show."""

    def moments(rows: Table) -> np.ndarray:
        usual, weights = np.tile(outcome.baseline, (len(rows), 1)), row_weights(rows)[:, None]
        added = snap(_LONGEST_OUTPUTS * unit_rows(rows.columns[LOGITS] - usual, _LONGEST_OUTPUTS), 1)
        left = snap(-residuals(outcome, rows.with_columns(rows.columns | {LOGITS: usual})), 1)
        squares = weights * squared_lengths(added)[:, None]
        return np.column_stack([np.einsum("ij,ij->i", left, added), squares / 4, weights * added / 2, left / 2])

    total, sigma = scored.clipped_sum(purposes.TRAINING_ERROR, share, moments, _LONGEST_MOMENTS)
    units = run.count.value * run.mean_weight
    (inner, squares), means, left = np.split(total / units, [2, 2 + outcome.outputs])
    covariance, variance = inner - 4 * means @ left, max(4 * squares - 4 * means @ means, 4 * sigma / units)
    return float(max(covariance - sigma / units, sigma / units / 10) ** 2 / variance)
