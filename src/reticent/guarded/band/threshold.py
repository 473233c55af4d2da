"""The decision threshold of a band, where the user gives none."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from reticent.guarded.building import Built
from reticent.guarded.calibration import Aim
from reticent.guarded.coverage import HARDLY_EVER


def at_a_useful_threshold(build: Callable[[Aim], Built], aim: Aim, codes: np.ndarray) -> Built:
    """A half; or, if the guard would then give only the commoner of two classes, the rare one's share of `codes`."""
    built, sizes = build(aim), np.bincount(codes)
    if aim.given_threshold is not None or len(sizes) != 2:
        return built
    rare, share = int(sizes.argmin()), float(f"{sizes.min() / len(codes):.2g}")
    verdicts = built.gate.codes(built.readings[: len(built.readings) - built.untouched])
    if (verdicts == rare).mean() >= HARDLY_EVER * share or not (verdicts == 1 - rare).any():
        return built
    # Callers can find the threshold, which now comes from the rows of the fit. That rules out a noisy band.
    return build(replace(aim, given_threshold=share if rare else 1 - share, queries=None))
