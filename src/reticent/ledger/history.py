"""An account as it stands: its cap, its runs, and what they come to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from reticent.accounting.curves import epsilon_for, gaussian_cost
from reticent.accounting.filter import RESERVE, Filter, Spend
from reticent.accounting.guarantee import EPSILON_RANGE, LARGEST_DELTA, Cost, Guarantee
from reticent.options.learning import DEFAULT_DELTA
from reticent.search import bisect, boundary

if TYPE_CHECKING:
    pass


_COMMON_RUN = Guarantee(1, DEFAULT_DELTA)


class Cap(NamedTuple):
    epsilon: float | None = None
    delta: float | None = None  # with one, the account is a privacy filter; without, it adds epsilons
    per_unit: bool = False


@dataclass(frozen=True)
class Release:
    """One charged run. `epsilon` and `delta` are None if it has no bound."""

    id: str
    time: str
    purpose: str
    epsilon: float | None
    delta: float | None
    cost: Cost | None = None  # None if only its epsilon and delta are known
    cap: Cap = Cap()  # noqa: RUF009 (the one that admitted it)
    folds_ids: bool = False  # whether it knew people by their ids without case or leading zeros

    @property
    def worst_cost(self) -> Cost:
        return self.cost or Cost(epsilon=self.epsilon or math.inf, delta=self.delta or 1)


@dataclass(frozen=True)
class Account:
    name: str
    unit: str | None  # the unit column; None if each row is a unit
    epsilon_cap: float | None
    history: tuple[Release, ...]
    delta_cap: float | None = None
    per_unit: bool = False

    @property
    def cap(self) -> Cap:
        return Cap(self.epsilon_cap, self.delta_cap, self.per_unit)

    @property
    def cap_changed(self) -> bool:
        """Whether a cap on delta covers runs that were made before it was set, or under another."""
        return self.delta_cap is not None and any(release.cap != self.cap for release in self.history)

    @property
    def is_over_cap(self) -> bool:
        """Which only runs made before the cap was set, or under a larger one, can bring about."""
        caps = (self.epsilon_cap, self.delta_cap)
        return any(cap is not None and spent > cap for spent, cap in zip(self._spent, caps, strict=True))

    @property
    def is_bounded(self) -> bool:
        return all(release.epsilon is not None for release in self.history)

    @property
    def epsilon_spent(self) -> float:
        """With `delta_spent`, a bound on all releases together; infinite once any has no bound.

        It is their sum, or less under a cap on delta. It never depends on which units took part.
        """
        return self._spent[0]

    @property
    def delta_spent(self) -> float:
        return self._spent[1]

    @property
    def delta_left(self) -> Fraction | float:
        """Under a cap on epsilon alone, where the runs' deltas add up."""
        return total([LARGEST_DELTA]) - total(release.delta for release in self.history)

    @property
    def usual_run(self) -> Guarantee:
        """That of the last run, or else a common one."""
        last = self.history[-1] if self.history else None
        return Guarantee(last.epsilon, last.delta) if last and last.epsilon and last.delta else _COMMON_RUN

    def runs_left(self, epsilon: float | None = None, delta: float = DEFAULT_DELTA) -> int | None:
        """How many more runs of `train` fit, at this epsilon or else at the last run's. None if there is no cap.

        Under a cap for each unit, it is the number that fit a unit that has not taken part yet.
        """
        run = self.usual_run if epsilon is None else Guarantee(epsilon, delta)
        if self.epsilon_cap is None:
            return None
        if not self.is_bounded or (self.delta_cap or 0) > LARGEST_DELTA:
            return 0
        if self.composition:
            return self.composition.runs_left(run)
        left = total([self.epsilon_cap]) - total(release.epsilon for release in self.history)
        return max(0, int(min(left / total([run.epsilon]), self.delta_left / total([run.delta]))))

    @cached_property
    def composition(self) -> "Composition | None":
        """None if the account only adds epsilons."""
        if self.epsilon_cap is None or self.delta_cap is None or not self.is_bounded:
            return None
        pass

        return Composition(self.epsilon_cap, self.delta_cap, self.per_unit, self.history)

    @cached_property
    def _spent(self) -> tuple[float, float]:
        return self.composition.spent() if self.composition else summed(self.history)


def summed(releases: Iterable[Release]) -> tuple[float, float]:
    runs = list(releases)
    return float(total(run.epsilon for run in runs)), min(1.0, float(total(run.delta for run in runs)))


def total(amounts: Iterable[float | None]) -> Fraction | float:
    # Summed as the decimals that the user wrote, so that three runs at 0.1 fit a cap of 0.3.
    listed = list(amounts)
    return math.inf if None in listed else sum((Fraction(repr(amount)) for amount in listed), Fraction(0))


# The history of an account with a cap on delta, as its privacy filter sees it.


class Composition:
    def __init__(self, epsilon: float, delta: float, per_unit: bool, history: Sequence[Release]) -> None:
        self._delta, self._history = delta, history
        # Runs of an unknown kind can be taken off the cap outright only if no other kind came before them.
        first = list(takewhile(lambda run: run.cost is None and not run.cap.per_unit, history))
        epsilon_left = total([epsilon]) - total(run.epsilon for run in first)
        delta_left = total([delta]) - total(run.delta for run in first)
        self.filter = Filter(float(epsilon_left), float(delta_left)) if epsilon_left > 0 and delta_left > 0 else None
        shared = [run for run in history[len(first) :] if not (per_unit and run.cap.per_unit)]
        self.shared = reduce(Spend.plus, (Spend.of(run.worst_cost) for run in shared), Spend())  # by every unit

    def admits(self, guarantee: Guarantee, cost: Cost, times: int = 1) -> bool:
        return bool(self.filter and self.filter.admits(self.shared, guarantee, cost, times))

    def affordable(self, run: Release, own: Spend) -> Any:
        """For each unit, given what it has spent by itself."""
        assert self.filter and run.epsilon and run.delta
        return self.filter.admits(self.shared.plus(own), Guarantee(run.epsilon, run.delta), run.worst_cost)

    def rationed(self, cost: Cost) -> Cost:
        return self.filter.rationed(self.shared, cost) if self.filter else cost

    def runs_left(self, run: Guarantee) -> int:
        # A run with a declared schema has a little more μ, so one that has been made is the best guide.
        alike = [past.cost for past in self._history if (past.epsilon, past.delta) == (run.epsilon, run.delta)]
        known = [cost for cost in alike if cost and cost.is_gaussian]
        cost = self.rationed(known[-1] if known else gaussian_cost(run, shows_keys=True))
        return int(boundary(lambda times: times >= 1 and not self.admits(run, cost, int(times)))[0])

    def largest_epsilon(self, delta: float) -> float | None:
        """At which one more run of `train` fits, rounded down to two digits."""

        def is_refused(epsilon: float) -> bool:
            run = Guarantee(epsilon, delta)
            costs = (self.rationed(gaussian_cost(run, shows_keys=keys)) for keys in (False, True))
            return not all(self.admits(run, cost) for cost in costs)

        if is_refused(EPSILON_RANGE[0]):
            return None
        epsilon = bisect(is_refused, *EPSILON_RANGE, within=1.001)[0]
        step = 10 ** (math.floor(math.log10(epsilon)) - 1)
        return float(f"{math.floor(epsilon / step) * step:.2g}")

    def spent(self) -> tuple[float, float]:
        """The least of three bounds on the whole history, each of which holds if the runs were planned beforehand."""
        bounds = [summed(self._history), *self._by_mu(), *self._by_caps()]
        return min(bounds, key=lambda bound: (bound[1] > self._delta, bound[0]))

    def _by_mu(self) -> list[tuple[float, float]]:
        """The Gaussian runs as one, and the others added to that."""
        costs = [run.cost for run in self._history if run.cost and run.cost.is_gaussian]
        epsilon, delta = summed(run for run in self._history if not (run.cost and run.cost.is_gaussian))
        left = self._delta - delta - max(RESERVE * self._delta, sum(cost.key_delta for cost in costs))
        if not costs or left <= 1e-6 * self._delta:
            return []
        epsilon += epsilon_for(math.hypot(*(cost.mu for cost in costs)), left * (1 - 1e-9))
        return [(math.ceil(10_000 * epsilon) / 10_000, self._delta)]

    def _by_caps(self) -> list[tuple[float, float]]:
        """All that a unit has spent fitted the cap that admitted its last run."""
        caps = [run.cap for run in self._history]
        last = list(dropwhile(lambda cap: not cap.per_unit, caps)) or caps[-1:]
        if not last or any(cap.delta is None for cap in last):
            return []
        return [(max(cap.epsilon or 0 for cap in last), max(cap.delta or 0 for cap in last))]
