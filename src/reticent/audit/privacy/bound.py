"""From a test statistic on two neighbouring data sets to a lower confidence bound on ε.

Any event E obeys P(E) ≤ e^ε Q(E) + δ, with the two data sets in either order. A quarter of the trials picks the event
and the order. The others, which had no say in that, bound P(E) from below and Q(E) from above.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from reticent.accounting.curves import epsilon_for
from reticent.accounting.guarantee import KEY_SHARE_OF_DELTA
from reticent.privacy.budget import PrivacyBudget
from reticent.tables import Table, text_array

CONFIDENCE = 0.95
FEWEST_TRIALS = 8
_RISK = (1 - CONFIDENCE) / 2  # for each of the two rates
# A sound Gaussian mechanism meets its claim exactly, so this bound is the one that could raise a false alarm.
_GAUSSIAN_RISK = 0.005
# Choosing by a stricter bound avoids a far tail that only looked good by luck.
_RISK_IN_CHOOSING = 0.002
_TAILS = np.geomspace(1e-5, 0.5, 80)

# Whether the planted unit is present, and a number of trials, to the statistic of each independent trial.
Mechanism = Callable[[bool, int], np.ndarray]


@dataclass(frozen=True)
class EpsilonBound:
    epsilon: float  # assumes nothing about the mechanism
    gaussian_epsilon: float  # of the Gaussian privacy curve that the trials reach; it tests a claim of μ


def lowest_rate(hits: ArrayLike, trials: int, risk: float) -> np.ndarray:
    """The Clopper-Pearson bound, which lies above the true rate with a chance of at most `risk`."""
    count = np.asarray(hits)
    return np.where(count > 0, betaincinv(np.maximum(count, 1), trials - count + 1, risk), 0.0)


def highest_rate(hits: ArrayLike, trials: int, risk: float) -> np.ndarray:
    return 1 - lowest_rate(trials - np.asarray(hits), trials, risk)


def lower_bound(absent: np.ndarray, present: np.ndarray, delta: float, units: int = 1) -> EpsilonBound:
    """With 95% and 99% confidence. Both bounds are for one unit, though the tables may differ in several `units`."""
    if min(len(absent), len(present)) < FEWEST_TRIALS:
        return EpsilonBound(0.0, 0.0)
    slack = units * delta * KEY_SHARE_OF_DELTA  # a claim of μ holds but for the chance of showing a lone key
    mu = _held_out(
        absent,
        present,
        lambda likely, unlikely: ndtri(np.maximum(likely - slack, 0)) - ndtri(np.minimum(unlikely + slack, 1)),
        _GAUSSIAN_RISK,
    )

    def loss(likely: np.ndarray, unlikely: np.ndarray) -> np.ndarray:
        """The least e^ε that gets from one rate to the other in so many steps of p → e^ε p + δ, or a little less."""
        return (likely / (unlikely + delta * units)) ** (1 / units) if units > 1 else (likely - delta) / unlikely

    ratio = _held_out(absent, present, loss, _RISK)
    return EpsilonBound(math.log(max(ratio, 1)), epsilon_for(mu / units, delta) if mu > 0 else 0.0)


def _held_out(
    absent: np.ndarray, present: np.ndarray, gap: Callable[[np.ndarray, np.ndarray], np.ndarray], risk: float
) -> float:
    """The `gap` between an event's two rates, for the event that does best on the first quarter."""
    best, verdict = -math.inf, 0.0
    for sign in (1, -1):
        for first, second in ((present, absent), (absent, present)):
            (pilot, rest), (other_pilot, other_rest) = (np.split(sign * s, [len(s) // 4]) for s in (first, second))
            cuts = _cuts(np.r_[pilot, other_pilot])
            promise = gap(*_rates(pilot, other_pilot, cuts, _RISK_IN_CHOOSING))
            if promise.max() > best:
                best, verdict = promise.max(), gap(*_rates(rest, other_rest, cuts[[promise.argmax()]], risk))[0]
    return float(verdict)


def _cuts(seen: np.ndarray) -> np.ndarray:
    """Thresholds in the upper tail, each halfway to the next value seen, which leaves room for the other trials."""
    values = np.unique(seen)
    below = np.unique(np.searchsorted(values, np.quantile(seen, np.r_[0, 1 - _TAILS], method="lower")))
    return (values[below] + values[np.minimum(below + 1, len(values) - 1)]) / 2


def _rates(first: np.ndarray, second: np.ndarray, cuts: np.ndarray, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """How often `first` passes each cut at the least, and `second` at the most."""
    passes = [len(side) - np.searchsorted(np.sort(side), cuts, side="right") for side in (first, second)]
    return lowest_rate(passes[0], len(first), risk), highest_rate(passes[1], len(second), risk)


# Neighbouring tables, and runs on them that no ledger hears of.

UNIT, LABEL, PLANTED = "person", "label", "planted"
# The planted unit has many rows, so that whatever treats rows as units leaks many times over.
PLANTED_ROWS = 40
SHOWN = 1e12  # the statistic of a trial that gives away the planted unit's own value; it is above any other
# Where the planted unit can be hostile in two ways, so many trials test a threshold and the rest test the noise.
THRESHOLD_TRIALS = 0.1
# With so many units for each teacher, a shard is empty with a chance of about 1e-11.
UNITS_FOR_A_TEACHER = 25


def neighbours(crowd: Mapping[str, Sequence[str]], planted: Mapping[str, str], units: int = 1) -> tuple[Table, Table]:
    """The crowd, a row for each unit, and then the crowd with so many more units whose rows all read `planted`."""
    size = len(next(iter(crowd.values())))

    def table(rows: int) -> Table:
        ids = [f"p{number}" for number in range(size)] + [f"{PLANTED}{row % units}" for row in range(rows)]
        columns = {name: [*cells, *[planted[name]] * rows] for name, cells in crowd.items()} | {UNIT: ids}
        return Table({name: text_array(cells) for name, cells in columns.items()}, size + rows)

    return table(0), table(units * PLANTED_ROWS)


def lone_dissenter(teachers: int) -> tuple[Table, Table]:
    """However units are sharded, a teacher says `yes` to the planted row if it holds that unit, and `no` if not."""
    size = UNITS_FOR_A_TEACHER * teachers
    return neighbours({"kind": ["common"] * size, LABEL: ["no"] * size}, {"kind": PLANTED, LABEL: "yes"})


def one_row(**cells: str) -> Table:
    return Table({name: text_array([cell]) for name, cell in cells.items()}, 1)


def restorer(budget: PrivacyBudget) -> Callable[[], None]:
    """Puts a budget back as it is now, so that each trial can spend what is left."""
    state = dict(vars(budget))
    return lambda: vars(budget).update(state, _events=list(state["_events"]))
