"""Query certificates: how many noisy answers any attacker needs to find a confident mistake.

Pure functions of numbers. docs/proofs/certificates.md has the assumptions and the proofs.
"""

from reticent.guards.bounds.finite_sample import (
    best_ensemble_tau,
    ensemble_budgets,
    informed_chance,
    mean_difference_budgets,
    ridge_budgets,
)
from reticent.guards.bounds.game import NOTHING, Budgets, Game
from reticent.guards.bounds.linear import Spread, linear_budgets, mixed_risk, tail_bound, white_box_bound
from reticent.guards.bounds.paper import (
    corollary_2_queries,
    defensibility,
    margin_error_rate,
    mean_defensibility,
    mean_tail_bound,
    no_response_rate,
    paper_queries,
    paper_tau,
    query_privacy,
    theorem_1_queries,
    theorem_2_queries,
)

__all__ = [
    "NOTHING",
    "Budgets",
    "Game",
    "Spread",
    "best_ensemble_tau",
    "corollary_2_queries",
    "defensibility",
    "ensemble_budgets",
    "informed_chance",
    "linear_budgets",
    "margin_error_rate",
    "mean_defensibility",
    "mean_difference_budgets",
    "mean_tail_bound",
    "mixed_risk",
    "no_response_rate",
    "paper_queries",
    "paper_tau",
    "query_privacy",
    "ridge_budgets",
    "tail_bound",
    "theorem_1_queries",
    "theorem_2_queries",
    "white_box_bound",
]
