"""What a user should know of a classifier's risks: how they are spread, and whether one column gives them away."""

import numpy as np

from reticent.core import LOGITS
from reticent.discovery.reference import Reference
from reticent.discovery.run import Run
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.levels import level_codes
from reticent.models.predictors import KernelModel
from reticent.tables import Table, Target
from reticent.targets.classes import by_class
from reticent.targets.outcome import Outcome
from reticent.trainers.trainer import Trained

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
    spent = min(run.budget.share_for(1, units / 200, 0.0005, 0.004), share / 8)

    def band(scored: Table) -> np.ndarray:
        return np.searchsorted(edges, np.diff(by_class(scored.columns[LOGITS].astype(np.float64)))[:, 0])

    counts, sigma = fit.scored.histogram("spread of the risks", spent, band, len(edges) + 1)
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
