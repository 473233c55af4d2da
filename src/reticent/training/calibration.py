"""The last step of every trainer: making the model's probabilities honest."""

import math
from dataclasses import replace
from functools import partial

import cloudpickle
import numpy as np
from scipy.special import logit

from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.levels import level_codes
from reticent.learners.specs import short_name_of
from reticent.models.predictors import KernelModel, LearnerModel
from reticent.privacy import LOGITS, PrivateDataset, purposes
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table, Target
from reticent.targets.class_calibration import Link, buy_calibration, buy_link, buy_typical_logits
from reticent.targets.classes import by_class
from reticent.targets.outcome import Outcome
from reticent.training.settings import Trained

_TYPICAL_ROWS = 2000
_CLOSE = 0.04  # a mean gap in probability
_MOST_BYTES, _MOST_UNITS = 20_000, 6000  # a student is copied for each private row that it scores


def calibration_share(run: Run) -> float:
    """Of a target's part of the budget. A small table's model is shrunk more, and needs more to set that right."""
    return float(np.clip(0.02 * (2000 / (run.count.value * run.budget.mu)) ** 0.5, 0.02, 0.04))


def calibrated(
    model: KernelModel, scored: PrivateDataset, reference: Reference, outcome: Outcome, share: float, *, bends: bool
) -> KernelModel:
    """Without `bends`, the logits are only scaled and shifted, so a sum of terms stays one."""
    if reference.unrealistic:
        typical, share = buy_typical_logits(scored, outcome.target, share / 4), 3 / 4 * share
    else:
        rows = reference.rows.take(np.arange(min(len(reference.rows), _TYPICAL_ROWS)))
        typical = model.logits(reference.encoder, rows)
    if len(outcome.counts) > 2:
        return model.adjusted(*buy_calibration(scored, outcome.target, typical, share))
    signal = outcome.counts.min() * scored.budget.mu_of(share)
    link = buy_link(scored, outcome.target, np.diff(typical)[:, 0], share, signal, bends=bends)
    model = model.adjusted(link.scale, np.array([0, link.shift]))
    return replace(model, bends=np.array([link.scale * link.knots + link.shift, link.bends])) if bends else model


def correction_for(
    student: LearnerModel, labeller: KernelModel, run: Run, reference: Reference, outcome: Outcome, share: float
) -> Link | None:
    """What would calibrate a student that is too simple to follow its labeller. None if it is not, or is not worth it.

    Such a student agrees with the labeller on average over made-up rows, which need not hold over real ones.
    """
    encoder, rows = reference.encoder, reference.rows.take(np.arange(min(len(reference.rows), _TYPICAL_ROWS)))
    risks = student.probabilities(encoder, rows)
    gap = np.abs(risks - labeller.probabilities(encoder, rows)).mean()
    # The user's own code is not shown private rows unasked.
    is_cheap = short_name_of(student.fitted.estimator) and len(cloudpickle.dumps(student)) <= _MOST_BYTES
    if len(outcome.counts) > 2 or gap < _CLOSE or not is_cheap:
        return None
    some = range(min(len(run.held_buckets), math.ceil(len(run.held_buckets) * _MOST_UNITS / run.count.value)))
    scored = run.held.part(some).mapped(partial(_outputs_apart, student, encoder))
    share = min(share, run.budget.share_left)
    signal = outcome.counts.min() * len(some) / len(run.held_buckets) * run.budget.mu_of(share)
    return buy_link(scored, outcome.target, _log_odds(risks), share, signal, bends=False)


def _outputs_apart(student: LearnerModel, encoder: Encoder, rows: Table) -> dict[str, np.ndarray]:
    return {LOGITS: _log_odds(student.probabilities_apart(encoder, rows))[:, None] / math.sqrt(2)}


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(np.nan_to_num(probabilities[:, 1], nan=0.5), 1e-4, 1 - 1e-4)))


# What a user should know of a classifier's risks: how they are spread, and whether one column gives them away.

_ROWS = 2000
_BANDS = (0.15, 0.35, 0.55, 0.7, 0.85, 0.95, 0.99)  # ranks of risk; thresholds are mostly set among the highest
_ERROR_OF_A_BAND = 0.3  # how far the real share of a band may be from that of synthetic rows, relative to it
_PERCENTILES = (np.arange(200) + 0.5) / 200
_TELLTALE = 0.7  # of the outcome's variance. The best honest column of a risk table explains far less


def buy_row_weights(
    run: Run, reference: Reference, outcome: Outcome, fit: Trained, share: float
) -> tuple[Table, np.ndarray | None, float]:
    """Synthetic rows, weights under which their risks are spread as the real ones are, and the share that is left."""
    rows = _some_rows(reference)
    if len(outcome.counts) != 2 or reference.unrealistic:
        return rows, None, share
    odds = np.diff(fit.model.logits(reference.encoder, rows))[:, 0]
    edges, units = np.unique(np.quantile(odds, _BANDS)), run.count.value
    spent = min(run.budget.share_of(purposes.RISK_SPREAD, 1, units / 200), share / 8)

    def band(scored: Table) -> np.ndarray:
        return np.searchsorted(edges, np.diff(by_class(scored.columns[LOGITS].astype(np.float64)))[:, 0])

    counts, sigma = fit.scored.histogram(purposes.RISK_SPREAD, spent, band, len(edges) + 1)
    expected = np.bincount(bands := np.searchsorted(edges, odds), minlength=len(counts)) * units / len(rows)
    trust = 1 / (1 + (sigma / (_ERROR_OF_A_BAND * expected + 1)) ** 2)
    ratios = np.maximum(expected + trust * (counts - expected), 1e-6) / np.maximum(expected, 1e-6)
    return rows, ratios[bands], share - spent


def risk_percentiles(risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.quantile(risks, _PERCENTILES, weights=weights, method="inverted_cdf"))


def telltale_columns(model: KernelModel, reference: Reference, target: Target) -> list[str]:
    """Notes on any column that alone nearly settles the outcome, as one does that is filled in afterwards."""
    chances, notes = model.probabilities(reference.encoder, rows := _some_rows(reference)), []
    overall = 1 - (chances.mean(axis=0) ** 2).sum()
    for column in reference.encoder.columns:
        if not isinstance(column, NumberEncoding | CategoryEncoding):
            continue
        _, levels, sizes = np.unique(level_codes(column, rows), return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(levels, chance) for chance in chances.T]) / sizes[:, None]
        if 1 - sizes @ (means**2).sum(axis=1) / len(rows) < (1 - _TELLTALE) * overall:
            notes.append(
                f"The column {column.name!r} alone nearly settles {target.name!r}. If it is known only after the "
                "outcome, the model will fail on new rows: leave it out with --exclude."
            )
    return notes


def _some_rows(reference: Reference) -> Table:
    return reference.rows.take(np.arange(min(len(reference.rows), _ROWS)))
