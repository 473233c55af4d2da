"""The intervals of `predict --interval`. Each trial trains a model, and its claims are about new rows."""

from functools import partial

import numpy as np
import pandas as pd
from truths.harness import Case, stretch

import reticent

LEVEL = 0.9
NEW_ROWS = 20  # a model's own rate of misses varies little, so so few rows of it are as good as independent
ERRORS = {
    "normal errors": lambda generator, size: generator.normal(size=size),
    "lognormal costs": lambda generator, size: generator.lognormal(0, 1.2, size),
    "counts, mostly zero": lambda generator, size: generator.poisson(0.5, size),
}


def trial(errors, seed):
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": generator.normal(size=3000 + NEW_ROWS).round(2)})
    rows["y"] = errors(generator, len(rows)) * (1 + (rows.x > 0))
    model = reticent.train(rows[NEW_ROWS:], target="y", task="regression", epsilon=1, dataset="d", insecure_seed=seed)
    answers = model.answer(rows[:NEW_ROWS], interval=LEVEL).to_frame()
    for truth, low, high in zip(rows.y[:NEW_ROWS], answers.lower, answers.upper, strict=True):
        yield "interval", stretch(truth, (low + high) / 2, low, high)


CASES = [
    Case(f"predict: {name}", partial(trial, errors), 8, 1 - LEVEL, ("interval",) * ("normal" in name.split()))
    for name, errors in ERRORS.items()
]
