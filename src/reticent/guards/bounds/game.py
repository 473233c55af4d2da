"""The attacker's game, and the step from a bound on the model's error to query budgets.

The *error* at an input is how far the fitted score has moved from the ideal one towards a wrong answer. With more
than two classes it is the largest such move of a wrong class's score against the ideal class's.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from reticent.errors import InputError

# Argument checks. A bound computed from a senseless number would be a false guarantee, so each one raises.


def require_positive(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")


def require_non_negative(name: str, value: float, *, or_infinite: bool = False) -> None:
    if not (isinstance(value, numbers.Real) and float(value) >= 0 and (or_infinite or value < math.inf)):
        raise InputError(f"{name} must be a {'' if or_infinite else 'finite '}number, 0 or more, not {value!r}.")


def require_probability(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def require_whole(name: str, value: int, least: int = 1) -> None:
    if not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


# The attacker's game, and the step from a bound on the model's error to query budgets.

Floats = NDArray[np.float64]
Budget = int | float | None
Risk = Callable[[float], float]

MOST_QUERIES = 10**15
"""A finite budget stops here, where floats still count exactly."""


@dataclass(frozen=True)
class Game:
    """Scores get N(0, tau²) noise and are answered above `alpha`: |score| for two classes, else the top-two gap.

    The attacker wins by drawing confident wrong answers at `hit_rate` or more. A budget holds its chance to `gamma`.
    """

    alpha: float
    tau: float
    gamma: float = 0.05
    hit_rate: float = 0.1
    class_count: int = 2

    def __post_init__(self) -> None:
        require_positive("alpha", self.alpha)
        require_positive("tau", self.tau)
        require_probability("gamma", self.gamma)
        require_probability("hit_rate", self.hit_rate)
        require_whole("class_count", self.class_count, least=2)

    @property
    def gap_noise(self) -> float:
        """The standard deviation of the noise on what is compared with `alpha`."""
        return self.tau if self.class_count == 2 else math.sqrt(2) * self.tau

    @property
    def margin(self) -> float:
        """a*, the least error at which an input can reach the hit rate. At 0 or below, noise alone may win."""
        return self.alpha + self.gap_noise * float(special.ndtri(self.hit_rate / (self.class_count - 1)))

    def noise_hits(self, error: Floats) -> Floats:
        """A bound on the chance of a confident wrong answer at an input whose error is at most `error`."""
        return (self.class_count - 1) * special.ndtr((error - self.alpha) / self.gap_noise)


@dataclass(frozen=True)
class Budgets:
    """The most queries certified: an int, `math.inf` for every number, or None for no certificate.

    `mixed` covers a final distribution of inputs and `single` one final input; 0 covers an attacker who never asks.
    `session` covers all the answers themselves. It is never 0, which would say nothing, and with noise it is finite.
    """

    mixed: Budget
    single: Budget
    session: Budget


NOTHING = Budgets(None, None, None)


def no_bound(queries: float) -> float:
    return 1.0


@dataclass(frozen=True)
class Risks:
    """One theorem's bounds on the attacker's chance in each game, as functions of the number of queries."""

    mixed: Risk = no_bound
    single: Risk = no_bound
    session: Risk = no_bound


def adaptive_risks(tail: Callable[[float, Floats], Floats], game: Game, exception: float = 0.0) -> Risks:
    """Risks from `tail(T, a)`, a bound on P(error >= a) at any one input chosen after T queries.

    `exception` is the chance of an event that the tail leaves out.
    """

    def single(queries: float) -> float:
        return exception + float(tail(queries, np.array([game.margin]))[0])

    def mixed(queries: float) -> float:
        def markov(error: Floats) -> Floats:
            hits = game.noise_hits(error)
            needed = (game.hit_rate - hits) / (1 - hits)
            return np.divide(tail(queries, error), needed, out=np.full_like(error, np.inf), where=needed > 1e-9)

        return exception + _least(markov, game.margin, game)

    def session(queries: float) -> float:
        # The attacker can name the first input that was answered wrongly: its error was large, or some noise was.
        return exception + _least(lambda a: tail(queries, a) + queries * game.noise_hits(a), game.alpha, game)

    return Risks(mixed, single, session) if game.margin > 0 else Risks(session=session)


def uniform_risks(tail: Callable[[Floats], Floats], game: Game, exception: float = 0.0) -> Risks:
    """Risks from `tail(a)`, a bound on P(error >= a anywhere in the domain). Queries add nothing to that chance."""
    risks = adaptive_risks(lambda _, error: tail(error), game, exception)
    return Risks(risks.single, risks.single, risks.session)


def best_budgets(theorems: Sequence[Risks], gamma: float) -> Budgets:
    """In each game, the most queries that any of `theorems` certifies. It is fastest with the strongest first."""
    return Budgets(
        mixed=_best_budget((risks.mixed for risks in theorems), gamma, least=0),
        single=_best_budget((risks.single for risks in theorems), gamma, least=0),
        session=_best_budget((risks.session for risks in theorems), gamma, least=1, unlimited=False),
    )


def crossing(risk: Risk, gamma: float, start: float = 0.0, within: float = 0.01) -> float:
    """Roughly where `risk`, which is at most `gamma` at `start`, passes it. An estimate, not a certificate."""
    low, high = start, min(8 * start + 64, MOST_QUERIES)
    while risk(high) <= gamma:
        if high == MOST_QUERIES:
            return high
        low, high = high, min(16 * high, MOST_QUERIES)
    return optimize.brentq(lambda t: math.log(max(risk(t), 1e-300) / gamma), low, high, xtol=within, disp=False)


def _best_budget(risks: Iterable[Risk], gamma: float, least: int, unlimited: bool = True) -> Budget:
    best = least - 1
    for risk in risks:
        if best == MOST_QUERIES or not risk(best + 1) <= gamma:
            continue
        if unlimited and risk(math.inf) <= gamma:
            return math.inf
        known, step = best + 1, 1
        best = max(known, min(math.floor(crossing(risk, gamma, known) + 0.02), MOST_QUERIES))
        while best > known and not risk(best) <= gamma:  # only a count that was itself checked is returned
            best, step = max(known, best - step), 2 * step
    return best if best >= least else None


def _least(bound: Callable[[Floats], Floats], top: float, game: Game) -> float:
    """The least `bound` found for errors between 0 and `top`. Each is valid, so missing the minimum is safe."""
    low, high, best = max(0.0, top - 10 * game.gap_noise), top, math.inf
    for _ in range(3):
        grid = np.linspace(low, high, 18)
        values = bound(grid[1:-1])
        at = int(np.argmin(values))
        low, high, best = grid[at], grid[at + 2], min(best, float(values[at]))
    return best
