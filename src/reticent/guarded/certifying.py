"""The certificates of a family behind the margin gate, and of an ensemble of teachers."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import scipy.linalg

from reticent.guarded import bounds
from reticent.guarded.certificate import ASYMPTOTIC, FINITE_SAMPLE, SHARED_ASSUMPTIONS, Certificate
from reticent.guarded.gate import MarginGate
from reticent.search import least_factor

if TYPE_CHECKING:
    from reticent.guarded.families import Evidence, LinearScorer

_SHARE_FOR_FITTED_WEIGHTS = 0.02  # of gamma
_PROJECTED = "The columns' ranges and the gate were fixed on rows that the fit never saw."
NORMAL = (
    "The error of the weights is normal, with the covariance estimated from the rows. That is so in the limit of many "
    "rows, and is not proved for this number of them."
)


class Certifier:
    """Does the eigenvalue work for one fit once, and then certifies any gate."""

    def __init__(
        self, scorer: "LinearScorer", evidence: "Evidence", gamma: float = 0.05, hit_rate: float = 0.1
    ) -> None:
        self._scorer, self._evidence = scorer, evidence
        self._class_count = max(2, scorer.weights.shape[1])
        self._nothing = Certificate(gamma, hit_rate)
        self._spreads: dict[float, bounds.Spread] = {}

    def certificate(self, gate: MarginGate) -> Certificate:
        evidence, game = self._evidence, self._game(gate)
        # A finite-sample bound needs no covariance, so it may stand where rows are few, but not on degenerate ones.
        is_degenerate = evidence.obstacle and not evidence.fewest_rows
        best = self._nothing if is_degenerate else self._best(gate, 1, trusted=not evidence.obstacle)
        if best.max_queries is None:
            reason = evidence.obstacle or "at some input the model's error may pass the gate's one threshold"
            best = replace(best, reason=reason, rows_needed=self._rows_needed(gate))
        if evidence.covariance is None or evidence.obstacle or self._class_count > 2 or game.margin <= 0:
            return best
        norm, columns = (
            scipy.linalg.eigvalsh(evidence.covariance)[-1],
            1 if self._scorer.kernel else len(evidence.covariance),
        )
        return replace(best, paper_queries=bounds.paper_queries(float(norm), columns, game))

    def extrapolated(self, gate: MarginGate, factor: float) -> Certificate:
        """What there would be with `factor` times the rows. It is a forecast, and certifies nothing."""
        return self._best(gate, factor, trusted=self._evidence.covariance is not None)

    def merit(self, gate: MarginGate, factor: float) -> tuple[float, ...] | None:
        best = self.extrapolated(gate, factor)
        if best.max_queries is None:
            return None
        # Of the gates that allow any number of queries, the one with the widest margin is likeliest to hold up.
        return *best.rank, self._game(gate).margin

    def _game(self, gate: MarginGate) -> bounds.Game:
        # Rounding to the grid moves each score by at most half a step.
        alpha = gate.alpha - 2 * gate.grid
        return bounds.Game(
            max(alpha, gate.grid), gate.tau, self._nothing.gamma, self._nothing.hit_rate, self._class_count
        )

    def _spread(self, factor: float) -> bounds.Spread:
        if factor not in self._spreads:
            assert self._evidence.covariance is not None
            shape = bounds.Spread.on_ball if self._scorer.kernel else bounds.Spread.on_box
            self._spreads[factor] = shape(
                self._evidence.covariance / factor,
                weights=self._scorer.weights[:, 0] if self._class_count == 2 else None,
                class_count=self._class_count,
                fitted_risk=_SHARE_FOR_FITTED_WEIGHTS * self._nothing.gamma,
            )
        return self._spreads[factor]

    def _best(self, gate: MarginGate, factor: float, *, trusted: bool, is_rough: bool = False) -> Certificate:
        game, evidence, width = self._game(gate), self._evidence.extrapolated(factor), len(self._scorer.weights)
        found = [self._nothing]

        def add(budgets: bounds.Budgets, basis: str, bound: str, *assumptions: str) -> None:
            if budgets.mixed is not None:
                all_assumptions = (*SHARED_ASSUMPTIONS, _PROJECTED, *assumptions)
                found.append(
                    replace(self._nothing, budgets=budgets, basis=basis, bound=bound, assumptions=all_assumptions)
                )

        if trusted:
            spread = self._spread(1).scaled(1 / factor) if is_rough else self._spread(factor)
            add(bounds.linear_budgets(spread, game), ASYMPTOTIC, "normal weights", NORMAL)
        if self._class_count == 2 and self._scorer.is_mean_difference:
            limit = evidence.covariance_bound
            declared = [f"Each class's covariance has norm at most {limit:g}, as declared."] if limit else []
            budgets = bounds.mean_difference_budgets(evidence.smallest_class, width, limit, game)
            add(budgets, FINITE_SAMPLE, "mean difference", *declared)
        elif self._class_count == 2:
            radius = 1.0 if self._scorer.kernel else math.sqrt(width)
            budgets = bounds.ridge_budgets(evidence.rows, radius, evidence.ridge, game, radius * evidence.slack)
            add(budgets, FINITE_SAMPLE, "ridge")
        return max(found, key=lambda certificate: certificate.rank)

    def _rows_needed(self, gate: MarginGate) -> int | None:
        evidence = self._evidence
        if evidence.obstacle and not evidence.fewest_rows:
            return None
        factor = least_factor(lambda factor: bool(self._best(gate, factor, trusted=True, is_rough=True).max_queries))
        return max(evidence.fewest_rows, round(factor * evidence.rows)) if factor else None


def certify_ensemble(teachers: int, game: bounds.Game, units: int) -> Certificate:
    """For teachers whose vote shares get the game's noise. The caller has checked how they were made."""
    budgets, nothing = bounds.ensemble_budgets(teachers, game), Certificate(game.gamma, game.hit_rate)
    if budgets.mixed is None:
        if game.margin <= 0:
            return replace(nothing, reason="the noise alone passes α too often; raise --alpha, or lower --queries")
        factor = least_factor(lambda factor: bool(bounds.ensemble_budgets(int(factor * teachers), game).mixed))
        reason = f"the mean vote of {teachers:,} teachers may be out by more than α, even before any query"
        return replace(nothing, reason=reason, rows_needed=round(factor * units) if factor else None)
    assumptions = (
        *SHARED_ASSUMPTIONS,
        "Each teacher is a fixed function of one input, and nothing that they share was fitted on the training rows.",
    )
    found = replace(nothing, budgets=budgets, basis=FINITE_SAMPLE, bound="teacher ensemble", assumptions=assumptions)
    return replace(found, reference="the expected vote (that of unlimited teachers, each with as few rows as these)")


def best_ensemble_noise(alpha: float, teachers: int, class_count: int) -> tuple[float, int] | None:
    """The noise on a vote share that earns the best certificate, and its number of queries."""
    lowered = alpha - 0.01 / teachers  # by more than the rounding of the noisy counts
    tau = bounds.best_ensemble_tau(teachers, lowered, class_count=class_count) if lowered > 0 else None
    queries = tau and bounds.ensemble_budgets(teachers, bounds.Game(lowered, tau, class_count=class_count)).mixed
    return (tau, int(min(queries, 10**12))) if tau and queries else None
