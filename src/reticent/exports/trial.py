"""Checking an export against its student, on rows that are made up from the published encoder alone."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from reticent.errors import InputError, describe
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.vectors import VectorEncoding
from reticent.models.student import Head

_ROWS = 500
_MOST_CELLS = 5_000_000
_ODD_SHARE = 0.1
_CLOSE, _CLOSE_IN_SPREADS = 1e-3, 1e-2  # for a probability, and for a number
_TIED = 4e-6  # two probabilities that differ by less may be put in either order
# Rounding can put a row on the other side of one tree's split, which moves its scores.
_SHARE_THAT_MAY_DRIFT = 0.01


def trial_rows(encoder: Encoder) -> pd.DataFrame:
    """Ordinary cells mixed with missing, infinite, far-out and unseen ones. They are the same every time."""
    width = sum(int(np.prod(getattr(column, "shape", ()))) for column in encoder.columns)
    count, generator = int(np.clip(_MOST_CELLS // width, 10, _ROWS)), np.random.default_rng(0)
    return pd.DataFrame({column.name: _cells(column, count, generator) for column in encoder.columns})


def require_agreement(what: str, run: Callable[[], Sequence[np.ndarray]], head: Head, expected: np.ndarray) -> None:
    """`run` gives the export's labels and scores, and `expected` holds the student's scores."""
    try:
        with warnings.catch_warnings(action="ignore"):
            labels, scores = run()
        codes = np.array([head.target.classes.index(label) for label in labels])
        close = (np.abs(scores - expected) <= _CLOSE).all(axis=1)
    except Exception as error:
        raise InputError(f"The {what} fails on made-up rows ({describe(error)}).") from error
    best_or_tied = head.decide(expected + _TIED * np.eye(expected.shape[1])[codes] - _TIED / 2) == codes
    if not best_or_tied.all() or (~close).mean() > _SHARE_THAT_MAY_DRIFT:
        differing = int((~(best_or_tied & close)).sum())
        raise InputError(f"The {what} disagrees with the student on {differing} of {len(codes)} made-up rows.")


def require_same_values(what: str, run: Callable[[], Sequence[np.ndarray]], expected: np.ndarray) -> None:
    """The same for a number, which `run` gives first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            close = np.abs(run()[0] - expected) <= _CLOSE_IN_SPREADS * expected.std() + 1e-6 * np.abs(expected) + 1e-12
    except Exception as error:
        raise InputError(f"The {what} fails on made-up rows ({describe(error)}).") from error
    if (~close).mean() > _SHARE_THAT_MAY_DRIFT:
        raise InputError(f"The {what} disagrees with the student on {(~close).sum()} of {len(close)} made-up rows.")


def _cells(column: Encoding, count: int, generator: np.random.Generator) -> Sequence[object] | np.ndarray:
    is_odd = generator.random(count) < _ODD_SHARE
    if isinstance(column, NumberEncoding):
        knots = column.knots
        numbers = np.interp(generator.uniform(0, len(knots) - 1, count), np.arange(len(knots)), knots)
        odd = [np.nan, np.inf, 2 * knots[0] - knots[-1], 2 * knots[-1] - knots[0], *knots[[0, len(knots) // 2, -1]]]
        numbers = np.where(is_odd, generator.choice(odd, count), numbers)
        if not column.words:
            return numbers
        return np.where(
            generator.random(count) < _ODD_SHARE, generator.choice(np.array(column.words, dtype=object), count), numbers
        )
    if isinstance(column, CategoryEncoding):
        values = generator.choice(np.array(column.values, dtype=object), count)
        return np.where(is_odd, generator.choice(["", "never seen"], count), values)
    if isinstance(column, VectorEncoding):
        noise = generator.normal(size=(count, int(np.prod(column.shape))))
        noise *= generator.uniform(0, 2, (count, 1)) / np.sqrt(noise.shape[1])
        vectors = noise if column.centre is None else column.centre + column.radius * noise
        return list(vectors.astype(np.float32).reshape(count, *column.shape))
    letters = list("etaoinshrdlucmfwyp   AT01.!é")
    return ["".join(generator.choice(letters, length)) for length in generator.integers(80, size=count)]
