"""A logistic regression that knows its own error, from sampling and from the privacy noise together."""

import math
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.models.predictors import Scorecard
from reticent.tables import Table

if TYPE_CHECKING:
    from reticent.guards.certificate import Certificate

NOISE_FAILURE = 0.1  # the share of an interval's allowed failures that is kept for the noise in the curvature
WHICH_FIT = (
    "The intervals are about the logistic regression with these terms, fitted on unlimited people like these. It takes "
    "one random row of each person, and counts rows with extreme cells for less. If the log-odds really are a sum of "
    "these terms, that makes no difference."
)


@dataclass(frozen=True)
class Term:
    column: str
    value: str | None  # a category; None for the amount of a number
    per: float | None  # the step of a number
    reference: str | None  # the level that a category is compared with
    unit: str = ""  # of measure, of the step


@dataclass(frozen=True)
class OddsRatio(Term):
    """With its 95% interval, whose ends are None if the run could not vouch for one."""

    _: KW_ONLY
    odds_ratio: float
    low: float | None
    high: float | None

    @property
    def label(self) -> str:
        if self.per is not None:
            return f"{self.column}, per {self.per:g} {self.unit}".rstrip()
        return f"{self.column}: {self.value} against {self.reference}"

    def __str__(self) -> str:
        digits = 3 if abs(math.log(self.odds_ratio)) > 0.1 else 4
        interval = " (no interval)" if self.low is None else f" ({self.low:#.{digits}g} to {self.high:#.{digits}g})"
        return f"{self.odds_ratio:#.{digits}g}{interval}"


@dataclass(frozen=True, kw_only=True)
class OddsRatios(Scorecard):
    """The terms' values, and then a 1, are a row's coordinates and a 1, times the `basis`."""

    name = "odds-ratios"
    terms: tuple[Term, ...]
    basis: np.ndarray
    estimates: np.ndarray  # log-odds for each term, and the intercept
    covariance: np.ndarray | None  # an upper bound; None if there is an `obstacle`
    obstacle: str = ""
    cut: np.ndarray | None = None  # a row counts for 1 over the length of its terms times this, if that is above 1
    held: tuple[int, ...] = ()  # levels with too few events for an interval. Their rows were left out of the final fit
    gamma: float | None = None  # of a guard, the chance allowed for its band to fail

    @classmethod
    def of(
        cls,
        terms: tuple[Term, ...],
        basis: np.ndarray,
        estimates: np.ndarray,
        error: np.ndarray | str,
    ) -> "OddsRatios":
        """The `error` is the covariance, or why there is none."""
        logits = np.outer(basis @ estimates, [0, 1])
        covariance, obstacle = (None, error) if isinstance(error, str) else (error, "")
        own = {"terms": terms, "basis": basis, "estimates": estimates, "covariance": covariance, "obstacle": obstacle}
        return cls(None, np.eye(2), logits[-1], None, logits[:-1], **own)  # type: ignore[arg-type]

    def reversed(self) -> "OddsRatios":
        return replace(super().reversed(), estimates=-self.estimates)  # type: ignore[call-arg, return-value]

    def odds_ratios(self) -> tuple[OddsRatio, ...]:
        found = []
        for place, term in enumerate(self.terms):
            logs = [self.estimates[place]]
            if self.covariance is not None and place not in self.held:
                reach = _normal_radius(0.95) * math.sqrt(self.covariance[place, place])
                logs += [logs[0] - reach, logs[0] + reach]
            ratio, low, high, *_ = *(float(np.exp(np.clip(log, -700, 700))) for log in logs), None, None
            found.append(OddsRatio(**asdict(term), odds_ratio=ratio, low=low, high=high))
        return tuple(found)

    def readings(self, encoder: Encoder, table: Table) -> np.ndarray:
        """Each row's log-odds and their standard error, which is infinite where the fit has no evidence."""
        assert self.covariance is not None
        values = encoder.coordinates(table) @ self.basis[:-1] + self.basis[-1]
        errors = np.sqrt(((values @ self.covariance) * values).sum(axis=1))
        is_known = has_evidence(encoder, table) & ~values[:, list(self.held)].any(axis=1)
        return np.column_stack([values @ self.estimates, np.where(is_known, errors, np.inf)])

    def require_interval(self, level: float) -> None:
        if self.covariance is None:
            raise InputError(f"This model has no intervals. {self.obstacle} Leave out --interval.")
        if level > 0.99:
            raise InputError("An interval for a risk can cover 0.99 at most. Lower --interval.")

    def risk_intervals(self, encoder: Encoder, table: Table, level: float) -> dict[str, np.ndarray]:
        odds, errors = self.readings(encoder, table).T
        reach = _normal_radius(level) * errors
        return {"lower": scipy.special.expit(odds - reach), "upper": scipy.special.expit(odds + reach)}

    @property
    def has_band(self) -> bool:
        return self.gamma is not None and self.covariance is not None

    def is_clear(self, encoder: Encoder, table: Table, threshold: float) -> np.ndarray:
        """Whether each row is outside the band. Its radius is Scheffé's, which holds at every row at once."""
        from reticent.guards.band.gate import BandGate
        from reticent.guards.gate import MARGINS, NO_RESPONSE

        assert self.gamma
        radius = math.sqrt(scipy.special.chdtri(len(self.estimates) - len(self.held), (1 - NOISE_FAILURE) * self.gamma))
        gate = BandGate(MARGINS, radius, 0, float(np.clip(threshold, 1e-12, 1 - 1e-12)))
        return np.asarray(gate.codes(self.readings(encoder, table)) != NO_RESPONSE)

    def certificate(self, nothing: "Certificate") -> "Certificate":
        from reticent.guards.bounds import Budgets
        from reticent.guards.certificate import ASYMPTOTIC, INDEPENDENT, NORMAL, NOT_THE_LABEL

        assert self.gamma
        if self.covariance is None:
            return nothing.voided(self.obstacle[0].lower() + self.obstacle[1:].rstrip("."))
        if nothing.gamma < self.gamma:
            return nothing.voided(f"the band was set for a gamma of {self.gamma:g}; for less, make the guard again")
        return replace(
            nothing,
            budgets=Budgets(math.inf, math.inf, math.inf),
            basis=ASYMPTOTIC,
            bound="the private band",
            assumptions=(INDEPENDENT, NORMAL, WHICH_FIT.replace("The intervals are about", "The ideal model is")),
            not_covered=(
                NOT_THE_LABEL,
                "The chance is over the training rows and the noise, and not about this one model.",
            ),
            reference="the ideal model (these terms, fitted on unlimited rows, with extreme rows counting for less)",
            proviso="That holds even for a caller who has its weights.",
        )


def has_evidence(encoder: Encoder, table: Table, pooled: tuple[str, ...] = ()) -> np.ndarray:
    """Whether every cell is one that the terms describe. In the `pooled` columns, any category counts."""
    found = np.ones(len(table), dtype=bool)
    for column in encoder.columns:
        if isinstance(column, NumberEncoding):
            numbers = column.numbers(table)
            is_inside = (column.knots[0] <= numbers) & (numbers <= column.knots[-1])
            found &= is_inside | (np.isnan(numbers) & column.marks_missing) | (column.word_codes(table) >= 0)
        elif isinstance(column, CategoryEncoding) and column.name not in pooled:
            found &= column.codes(table) >= 0
    return found


def _normal_radius(level: float) -> float:
    return float(-scipy.special.ndtri((1 - level - NOISE_FAILURE * 0.05) / 2))
