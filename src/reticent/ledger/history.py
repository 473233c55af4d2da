"""An account as it stands: its cap, its runs, and what they come to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from reticent.accounting.cost import Cost
from reticent.accounting.guarantee import DEFAULT_DELTA, LARGEST_DELTA, Guarantee

if TYPE_CHECKING:
    from reticent.ledger.composition import Composition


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
        from reticent.ledger.composition import Composition  # which loads SciPy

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
