"""Weights for rows. They are cut at a paid limit and divided by it, so no row ever counts for more than one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from reticent.core import PrivateDataset
from reticent.errors import InputError
from reticent.progress import if_asked
from reticent.tables import Table

WEIGHT = "\0weight"
_LIMITS = 2.0 ** np.arange(-30, 40.5, 0.5)
_MOST_CUT_OFF = 0.05  # of the total weight. A higher limit would leave the usual row less signal


class Weighting(NamedTuple):
    limit: float
    mean: float  # of the weights, once they are cut and divided


def row_weights(rows: Table) -> np.ndarray:
    return np.asarray(rows.columns.get(WEIGHT, np.ones(len(rows), dtype=np.float32)))


def buy_weighting(data: PrivateDataset, name: str, units: float) -> Weighting:
    share = data.budget.share_for(1, units / 200, 0.003, 0.05)
    counts, sigma = data.histogram("weights", share, partial(_places, name), len(_LIMITS))
    counts = counts * (counts > 4 * sigma)
    if not counts.any():
        raise InputError(f"Too few rows have a weight in {name!r} above zero to learn from privately.")
    kept = np.array([counts @ np.minimum(_LIMITS, limit) for limit in _LIMITS])
    place = int(np.argmax(kept >= (1 - _MOST_CUT_OFF) * kept[-1]))
    return Weighting(float(_LIMITS[place]), float(np.clip(kept[place] / _LIMITS[place] / units, 0.01, 1)))


def weight_column(name: str, limit: float, rows: Table) -> dict[str, np.ndarray]:
    return {WEIGHT: np.clip(np.nan_to_num(rows.numbers(name)) / limit, 0, 1).astype(np.float32)}


def cut_weights(name: str, limit: float, rows: Table) -> list[str]:
    """For the operator."""
    weights = rows.numbers(name)
    lost = np.maximum(weights - limit, 0).sum() / max(weights.sum(), 1e-300)
    advice = "Too few rows are that heavy for their weight to be kept privately."
    part = if_asked(f"{lost:.0%}", "a good part")
    return [f"The limit on weights cuts off {part} of their total. {advice}"] * bool(lost > 3 * _MOST_CUT_OFF)


def _places(name: str, rows: Table) -> np.ndarray:
    weights = np.nan_to_num(rows.numbers(name))
    return np.where(weights > 0, np.searchsorted(_LIMITS[:-1], weights), -1)
