"""The certificate of an ensemble of teachers."""

from dataclasses import replace

from reticent.guards import bounds
from reticent.guards.certificate import FINITE_SAMPLE, SHARED_ASSUMPTIONS, Certificate
from reticent.search import least_factor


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
