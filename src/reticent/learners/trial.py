"""Trying a learner on public or made-up rows, so that a broken one fails loudly before anything is spent."""

import time
from dataclasses import dataclass, replace

import numpy as np

from reticent.errors import InputError, describe
from reticent.features.encoding import Encoder
from reticent.learners.fitting import NO_VOTE, Fitted, rows_of
from reticent.learners.specs import Learner
from reticent.tables import Table
from reticent.user_code import isolated, require_unshared

_SIZES = (12, 25, 50, 100, 200, 400)
_QUERIES = 300


@dataclass(frozen=True)
class LearnerTrial:
    learner: Learner  # with the form of input that worked
    fewest_rows: int  # the least on which it learnt anything
    seconds: float  # for one such fit and its votes
    fitted: Fitted

    @property
    def least_shard(self) -> float:
        """Rows that a teacher should have on average; 0 if the learner managed the smallest trial."""
        return 1.25 * self.fewest_rows if self.fewest_rows > min(_SIZES) else 0


def try_out(learner: Learner, encoder: Encoder, rows: Table) -> LearnerTrial:
    rows = rows.take(np.resize(np.arange(len(rows)), max(_SIZES) + _QUERIES))
    labels = _learnable_labels(encoder.matrix(rows))
    errors = []
    for wants_frame in (learner.wants_frame, not learner.wants_frame):
        try:
            return _smallest_fit(replace(learner, wants_frame=wants_frame), encoder, rows, labels)
        except (Exception, SystemExit) as error:
            errors.append(error)
    raise InputError(
        f"The learner {learner.name} fails on trial rows ({describe(errors[0])}). {learner.duty}, also for unseen "
        f"categories. Mend it, or try a short name such as `{learner.easiest}`."
    ) from errors[0]


def _learnable_labels(matrix: np.ndarray) -> np.ndarray:
    """Two classes, split on the column that halves the rows most evenly."""
    above = matrix > np.median(matrix, axis=0)
    labels = above[:, np.argmin(np.abs(above.mean(axis=0) - 0.5))].astype(np.int64)
    labels[:2] = 0, 1  # so that even the smallest trial has both
    return labels


def _smallest_fit(learner: Learner, encoder: Encoder, rows: Table, labels: np.ndarray) -> LearnerTrial:
    inputs = encoder.inputs(rows, as_frame=learner.wants_frame)

    def fit(size: int, codes: np.ndarray) -> Fitted:
        with isolated(0):
            return learner.fit(learner.fresh(0, one_thread=True), rows_of(inputs, np.arange(size)), codes[:size])

    def ask(fitted: Fitted) -> np.ndarray:
        with isolated(0):
            votes = fitted.votes(rows_of(inputs, np.arange(max(_SIZES), len(rows))))
        if (votes == NO_VOTE).any():
            raise ValueError("predict returned something other than the labels that fit was given")
        return votes

    working: LearnerTrial | None = None
    for size in _SIZES:
        started = time.perf_counter()
        try:
            fitted = fit(size, labels)
            votes = ask(fitted)
        except Exception:
            if size == max(_SIZES) and working is None:
                raise
            continue
        attempt = LearnerTrial(learner, size, time.perf_counter() - started, fitted)
        working = working or attempt
        if votes.min() < votes.max():
            working = attempt
            break
    assert working is not None

    # Teachers that share state would let one unit move many votes. State in an importable module leaves no mark on a
    # pickle, but fitting a second copy on the opposite labels gives it away, unless predictions are random anyway.
    some = np.arange(working.fewest_rows)
    if not learner.short_name:
        require_unshared(learner.pickled, lambda copy: ask(learner.fit(copy, rows_of(inputs, some), labels[some])))
    first = fit(working.fewest_rows, labels)
    before = ask(first)
    if np.array_equal(before, ask(first)):
        fit(working.fewest_rows, 1 - labels)
        if not np.array_equal(before, ask(first)):
            raise ValueError("fitting one copy changes another, so they share state; keep all state on `self`")
    return working
