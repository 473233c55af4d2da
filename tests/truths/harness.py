"""Tests intervals and certificates against populations whose truth is known.

A *trial* draws a sample from a population, runs the product on it, and reports a *stretch* for each claim that was
printed: the factor by which the interval or band would have to be scaled to just hold the truth. So a claim is true
where its stretch is at most 1, and would still be true at half its width where its stretch is at most a half.
"""

import importlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-4  # for each claim of each case, if the claim is true at exactly its level


@dataclass(frozen=True)
class Case:
    """One population, and the way in which the product is run on it."""

    name: str
    trial: Callable[[int], Iterable[tuple[str, float]]]  # from a seed to (kind of claim, stretch)
    trials: int  # in the tests; the benchmark runs more
    failure_rate: float = 0.05  # what the product says that the claims allow
    tight: tuple[str, ...] = ()  # the kinds of claim that must fail here when they are halved


@dataclass(frozen=True)
class Coverage:
    claim: str
    stretches: np.ndarray  # of the trials that printed the claim
    failure_rate: float

    def failures(self, width=1.0):
        return int(np.sum(~(self.stretches <= width)))

    def holds(self, width=1.0):
        return self.failures(width) <= stats.binom.isf(FALSE_ALARM, len(self.stretches), self.failure_rate)


def stretch(truth, value, low, high):
    """Of an interval around a value. An end that is None is unbounded."""
    end = low if truth < value else high
    if truth == value or end is None:
        return 0.0
    return math.inf if end == value else (truth - value) / (end - value)


def run(case, trials=None):
    found = defaultdict(list)
    for seed in range(trials or case.trials):
        for claim, needed in case.trial(seed):
            found[claim].append(needed)
    return [Coverage(claim, np.array(each), case.failure_rate) for claim, each in found.items()]


def all_cases():
    """Those of every module here that is named `cases_*`."""
    modules = sorted(path.stem for path in Path(__file__).parent.glob("cases_*.py"))
    return [case for name in modules for case in importlib.import_module(f"truths.{name}").CASES]
