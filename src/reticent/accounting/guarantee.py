"""An (ε, δ) that has been checked to make sense, and what a run that promises it may cost."""

import numbers
from dataclasses import dataclass

from reticent.errors import InputError

KEY_SHARE_OF_DELTA = 0.1  # is reserved for showing keys: the values of a category, a class list or column names
# Calibration is tested against high-precision arithmetic over these ranges.
EPSILON_RANGE = (1e-6, 1e9)
SMALLEST_DELTA = 1e-100
LARGEST_DELTA = 1e-3  # of a new run, and of a capped account; stored runs may have had more


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        low, high = EPSILON_RANGE
        if not isinstance(self.epsilon, numbers.Real) or not self.epsilon > 0:
            raise InputError(f"epsilon must be a positive number, not {self.epsilon!r}. A common choice is 1.")
        if not low <= self.epsilon <= high:
            raise InputError(f"epsilon must lie between {low:g} and {high:g}, not {self.epsilon:g}. Try 1.")
        if not isinstance(self.delta, numbers.Real) or not 0 < float(self.delta) < 1:
            raise InputError(f"delta must lie strictly between 0 and 1, not {self.delta!r}. The default is 1e-6.")
        if self.delta < SMALLEST_DELTA:
            raise InputError(f"delta must be at least {SMALLEST_DELTA:g}, not {self.delta:g}. The default is 1e-6.")
        object.__setattr__(self, "epsilon", float(self.epsilon))
        object.__setattr__(self, "delta", float(self.delta))


def require_small_delta(delta: float, subject: str = "delta") -> None:
    if delta > LARGEST_DELTA:
        raise InputError(
            f"{subject} is the chance that the guarantee fails outright, so it can be at most {LARGEST_DELTA:g}, and "
            f"not {delta:g}. Try 1e-6 for a run, and 1e-5 for a cap."
        )


# What a run may cost, in the terms in which runs compose.


@dataclass(frozen=True)
class Cost:
    """The most that all of a run's events can come to. The ledger stores these names."""

    mu: float = 0.0  # of its Gaussian events together
    order: int | None = None  # if they are only as private as a Gaussian of that μ at this one Rényi order
    epsilon: float = 0.0  # with `delta`, of a part of which nothing more is known
    delta: float = 0.0
    key_delta: float = 0.0  # the chance of showing a key that one unit holds

    @property
    def is_gaussian(self) -> bool:
        return self.order is None and not self.epsilon
