"""A private estimate of how good a model is, for users with no test rows to spare.

The units that it is measured on are set apart with a budget of their own, so it costs training rows and no budget.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reticent.errors import InputError, round_up
from reticent.evaluation import MEASURES
from reticent.evaluation.figures import SHARE
from reticent.evaluation.intervals import share_of
from reticent.evaluation.measures import EvaluationSettings
from reticent.evaluation.results import Findings, RareClass, rare_class
from reticent.evaluation.run import outputs_column
from reticent.evaluation.sample import Sample, buy_sample
from reticent.features.encoding import Encoder
from reticent.models.head import BaseHead
from reticent.models.student import Head
from reticent.privacy import purposes
from reticent.runs.receipt import Estimate, NumericEstimate, RiskEstimate
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.classes import Classes
from reticent.targets.outcome import Outcome

_ACCURACY_BESIDE_RISKS = 0.08  # of a target's share
# A first figure that is seldom withheld needs about the root of a² + (b/μ)² held-out people, for these a and b. They
# are those of the rare class for the AUC, and those with the event for the concordance. Found by simulation.
_NEEDED = {"accuracy": (80, 18), "auc": (25, 17), "regression": (120, 85), "survival": (30, 30)}


def hold_out(run: Run) -> list[str]:
    """Set units apart if that will tell anything, as far as paid values show. Returns the targets to estimate."""
    mu, names = run.budget.mu_of(run.budget.share_left / len(run.outcomes)), []
    for outcome in run.outcomes:
        figure, share = _first_figure(run, outcome)
        people = share * run.tenth * run.mean_weight * run.mean_load
        if (shortfall := np.hypot(_NEEDED[figure][0], _NEEDED[figure][1] / mu) / people) <= 1:
            names.append(outcome.target.name)
        else:
            run.note(
                f"No estimate was made for {outcome.target.name!r}, and nothing was spent or held out for one: a tenth "
                f"of the people are too few to tell anything. It would take about {round_up(shortfall):g} times as "
                "many. `reticent evaluate` measures a model on other rows."
            )
    if names:
        run.hold_out()
    return names


def _first_figure(run: Run, outcome: Outcome) -> tuple[str, float]:
    """With the share of the people that it rests on."""
    if not isinstance(outcome, Classes):
        return run.task.kind, outcome.counts[1] / outcome.counts.sum() if run.task.kind == "survival" else 1
    if rare := rare_class(outcome.counts):
        return "auc", outcome.shares_of_units[rare.code]
    return "accuracy", 1


def buy_estimates(
    run: Run, encoder: Encoder, heads: Sequence[Any], names: Sequence[str]
) -> tuple[tuple[Estimate, ...], tuple[NumericEstimate, ...]]:
    """For the targets that `hold_out` named: those that are classes, and the others."""
    estimates, numeric = [], []
    for head, outcome in zip(heads, run.outcomes, strict=True):
        if run.held_out is None or head.target.name not in names:
            continue
        share = run.held_out.budget.share_left / (len(names) - names.index(head.target.name)) * (1 - 1e-9)
        if not run.task.numeric:
            rare, sample = rare_class(outcome.counts), Sample(run.held_out, run.weighting.rows_each or 1)
            for_accuracy = share * (_ACCURACY_BESIDE_RISKS if rare else 1)
            found = buy_estimate(sample, encoder, head, int(outcome.counts.argmax()), for_accuracy)
            risks = rare and _buy_risks(run, encoder, head, rare, share * (1 - _ACCURACY_BESIDE_RISKS))
            estimates.append(replace(found, risks=risks))
        elif measured := _buy_figures(run, encoder, head, EvaluationSettings(), share):
            figures = tuple(measured.figures), tuple(measured.figures.values())
            numeric.append(NumericEstimate(head.target.name, run.task.kind, *figures, measured.notes))
    return tuple(estimates), tuple(numeric)


def buy_estimate(sample: Sample, encoder: Encoder, head: Head, commonest: int, share: float) -> Estimate:
    """The share of the `commonest` class is measured on the same rows, so that the accuracy can be set beside it."""

    def cell(rows: Table) -> np.ndarray:
        truth = head.target.codes(rows)
        return np.where(truth < 0, -1, 2 * (head.decide_apart(encoder, rows) != truth) + (truth != commonest))

    counts, sigma = sample.counts(purposes.ACCURACY.of(head.target.name), share, cell, 4)
    (right, wrong), (usual, others) = counts.reshape(2, 2), counts.reshape(2, 2).T
    found = SHARE.published(share_of(right, wrong, sigma))
    return Estimate(head.target.name, found.value, found.low, found.high, share_of(usual, others, sigma).value)


def _buy_risks(run: Run, encoder: Encoder, head: Head, rare: RareClass, share: float) -> RiskEstimate | None:
    """A model that answers the likelier class may flag nobody, so it is measured at the rare class's own rate."""
    positive = head.target.classes[rare.code]
    threshold = rare.threshold if head.threshold is None or head.threshold == 0.5 else head.threshold
    found = _buy_figures(run, encoder, head, EvaluationSettings(None, threshold, positive), share)
    names = ("auc", "recall", "precision", "mean_risk", "prevalence")
    return RiskEstimate(positive, threshold, *(found.figures[name] for name in names)) if found else None


def _buy_figures(
    run: Run, encoder: Encoder, head: BaseHead, wishes: EvaluationSettings, share: float
) -> Findings | None:
    assert run.held_out is not None
    column, budget = outputs_column(0), run.held_out.budget
    scored = run.held_out.mapped(partial(_outputs, column, head, encoder))
    for_others = budget.share_left - share
    try:
        sample, _ = buy_sample(scored, run.tenth, run.weighting, head.target, share)
        return MEASURES[run.task.kind](head, column, wishes).buy(sample, (budget.share_left - for_others) * (1 - 1e-9))
    except InputError:  # which must not lose a model that has been paid for
        run.note(f"Too few of the held-out rows could be used to estimate how well {head.target.name!r} is predicted.")
        return None


def _outputs(column: str, head: BaseHead, encoder: Encoder, rows: Table) -> dict[str, np.ndarray]:
    return {column: head.outputs_apart(encoder, rows)}
