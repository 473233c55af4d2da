"""Which mechanisms are audited, and running them under a limit of trials and time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.accounting.guarantee import Guarantee
from reticent.audit.privacy import learning, rules, schemas
from reticent.audit.privacy.bound import FEWEST_TRIALS, Mechanism, lower_bound
from reticent.errors import InputError, require_choice
from reticent.privacy.noise import Entropy
from reticent.progress import advance, muted

FINISHED, OUT_OF_TIME, INTERRUPTED = "finished", "out of time", "interrupted"
_MOST_TRIALS = 10**8
# The tables grow as these fall, and no number of trials can show a loss far above 10.
_EPSILONS, _DELTAS = (0.1, 10), (1e-12, 0.01)
_SECONDS_FOR_A_BATCH = 0.1


@dataclass(frozen=True)
class Setup:
    build: Callable[[Guarantee, Entropy], Mechanism]
    trials: int  # on each table, unless the caller says otherwise
    is_gaussian: bool = False  # whether the mechanism claims a μ, and so the whole of that curve
    units: int = 1  # that are planted


AUDITS = {
    "gaussian": Setup(rules.gaussian, 200_000, is_gaussian=True),
    "gaussian-3-classes": Setup(partial(rules.gaussian, class_count=3), 200_000, is_gaussian=True),
    "stable": Setup(rules.stable, 40_000),
    "sparse-vector": Setup(rules.sparse_vector, 20_000),
    "votes": Setup(learning.votes, 20_000, is_gaussian=True),
    "teacher-vectors": Setup(learning.teacher_vectors, 20_000, is_gaussian=True),
    "descent": Setup(learning.descent, 5000, is_gaussian=True),
    "class-list": Setup(schemas.class_list, 5000, is_gaussian=True),
    "categories": Setup(schemas.categories, 5000, is_gaussian=True),
    "column-names": Setup(schemas.column_names, 5000, is_gaussian=True),
    "student": Setup(learning.student, 300, is_gaussian=True, units=learning.STUDENT_UNITS),
    "odds-ratios": Setup(partial(learning.student, gives_odds_ratios=True), 300, True, learning.STUDENT_UNITS),
    "mean-vote": Setup(learning.mean_vote, 100_000, is_gaussian=True),
    "set-apart": Setup(learning.set_apart, 10_000, is_gaussian=True),
    "regression": Setup(learning.regression, 100, is_gaussian=True, units=learning.PLANTED_UNITS),
    "survival": Setup(learning.survival, 100, is_gaussian=True, units=learning.PLANTED_UNITS),
}


@dataclass(frozen=True)
class Finding:
    name: str
    trials: int  # on each table
    epsilon: float  # a lower bound, at 95% confidence
    gaussian_epsilon: float | None  # of the Gaussian privacy curve that was reached; None where none is claimed
    exceeds_claim: bool  # by either bound
    status: str
    seconds: float


def run_audits(
    guarantee: Guarantee,
    names: Sequence[str] = (),
    *,
    trials: int | None = None,
    seconds: float | None = None,
    entropy: Entropy | None = None,
) -> list[Finding]:
    """All the audits, or those named. On Ctrl-C or at the time limit, the trials made so far still give bounds."""
    _check(guarantee, names, trials, seconds)
    chosen, findings = list(dict.fromkeys(names or AUDITS)), []
    end = time.monotonic() + (seconds or math.inf)
    try:
        for position, name in enumerate(chosen):
            allowance = (end - time.monotonic()) / (len(chosen) - position)
            findings.append(_run(name, guarantee, trials or AUDITS[name].trials, allowance, entropy or Entropy()))
            if findings[-1].status == INTERRUPTED:
                break
    except KeyboardInterrupt:  # between trials
        pass
    return findings + [Finding(name, 0, 0.0, None, False, INTERRUPTED, 0.0) for name in chosen[len(findings) :]]


def _run(name: str, guarantee: Guarantee, trials: int, seconds: float, entropy: Entropy) -> Finding:
    if seconds <= 0:
        return Finding(name, 0, 0.0, None, False, OUT_OF_TIME, 0.0)
    audit, started, status = AUDITS[name], time.monotonic(), FINISHED
    batches, done, size = [np.empty((2, 0))], 0, 1
    try:
        with muted():
            mechanism = audit.build(guarantee, entropy)
        while done < trials:
            if (now := time.monotonic()) - started > seconds:
                status = OUT_OF_TIME
                break
            with muted():
                batches.append(np.stack([mechanism(present, min(size, trials - done)) for present in (False, True)]))
            done += batches[-1].shape[1]
            advance(f"Auditing {name}", done, trials)
            # Seeded trials must fall into the same batches every time.
            if not entropy.private or time.monotonic() - now < _SECONDS_FOR_A_BATCH:
                size = min(2 * size, 20_000)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except InputError as refusal:  # the other audits may still run at this claim
        status = f"not run: {refusal}"
    absent, present = np.hstack(batches)
    bound = lower_bound(absent, present, guarantee.delta, audit.units)
    by_curve = bound.gaussian_epsilon if audit.is_gaussian else None
    exceeds = max(bound.epsilon, by_curve or 0) > guarantee.epsilon
    return Finding(name, len(absent), bound.epsilon, by_curve, exceeds, status, time.monotonic() - started)


def _check(guarantee: Guarantee, names: Sequence[str], trials: int | None, seconds: float | None) -> None:
    for name in names:
        require_choice("audit", name, tuple(AUDITS))
    for option, value, (low, high) in (("epsilon", guarantee.epsilon, _EPSILONS), ("delta", guarantee.delta, _DELTAS)):
        if not low <= value <= high:
            raise InputError(f"An audit needs {option} between {low:g} and {high:g}, not {value:g}. Or leave it out.")
    if trials is not None and not FEWEST_TRIALS <= trials <= _MOST_TRIALS:
        raise InputError(f"trials must be from {FEWEST_TRIALS} to {_MOST_TRIALS:,}, not {trials}. Or leave it out.")
    if seconds is not None and not seconds > 0:
        raise InputError(f"seconds must be a positive number, not {seconds:g}. Or leave it out.")
