"""Paid schema discovery as mechanisms. A run's budget is scaled so that the one step spends the whole claim.

In most trials the planted unit holds a common value, which tests the noise. In the rest it holds a value of its own,
which tests the threshold. Both tables are neighbours of the crowd's, so the claim covers their mixture.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from reticent.accounting.curves import key_threshold
from reticent.accounting.guarantee import Guarantee
from reticent.audit.privacy.bound import LABEL, PLANTED, SHOWN, THRESHOLD_TRIALS, UNIT, Mechanism, neighbours, restorer
from reticent.privacy import PrivateDataset
from reticent.privacy.budget import gaussian_cost
from reticent.privacy.noise import Entropy
from reticent.profiles import columns as discovery
from reticent.runs.names import with_bought_names
from reticent.runs.run import Run
from reticent.tables import CategoryColumn, Table, Task
from reticent.tables.limits import MOST_COLUMNS
from reticent.targets.classes import Classes
from reticent.targets.outcome import Count
from reticent.training.rules import rehearsal

Step = Callable[[PrivateDataset], float]
_TASK = Task((), None, {}, UNIT)


def class_list(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """The statistic is the common label's noisy count."""
    tables, task = _tables(guarantee), Task((LABEL,), None, {}, UNIT)

    def step(data: PrivateDataset) -> float:
        found = Classes.buy(data, task, LABEL, Count(len(tables[0]), 0))
        return SHOWN if PLANTED in found.target.classes else float(found.counts[0])

    return _mechanism(step, tables, guarantee, entropy)


def categories(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """The statistic is the common category's noisy count."""
    tables = _tables(guarantee)

    def step(data: PrivateDataset) -> float:
        found = discovery.discover(data, {LABEL: CategoryColumn()}, len(tables[0]), key_share=0.5)
        return SHOWN if PLANTED in getattr(found.columns[LABEL], "values", ()) else float(found.bins[LABEL].counts[0])

    return _mechanism(step, tables, guarantee, entropy)


def column_names(guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    """Only names are released, so the common one is held by just enough units to be shown half of the time."""
    task = Task((), None, {"declared": None}, UNIT)

    def step(data: PrivateDataset) -> float:
        names = with_bought_names(task, data).features
        return SHOWN if PLANTED in names else float("common" in names)

    def tables(holders: int) -> list[Table]:
        crowd = {"common": ["1"] * holders, PLANTED: [""] * holders}
        absent, common = neighbours(crowd, {"common": "1", PLANTED: ""})
        return [absent, common, neighbours(crowd, {"common": "", PLANTED: "1"})[1]]

    pilot = _spending_all(step, tables(1)[0], guarantee, entropy)
    step(_uncounted(pilot, tables(1)[0]))
    paid = pilot.budget.events[-1]
    edge = key_threshold(paid.sigma / paid.sensitivity, paid.delta, MOST_COLUMNS) - 1
    return _mechanism(step, tables(edge), guarantee, entropy)


def _tables(guarantee: Guarantee) -> list[Table]:
    """The crowd, and the crowd with each kind of planted unit. It is so large that no second look is bought."""
    crowd: Mapping[str, list[str]] = {LABEL: ["a", "b"] * int(150 / min(_mu(guarantee), 0.5))}
    return [*neighbours(crowd, {LABEL: "a"}), neighbours(crowd, {LABEL: PLANTED})[1]]


def _mechanism(step: Step, tables: list[Table], guarantee: Guarantee, entropy: Entropy) -> Mechanism:
    mu, generator = _spending_all(step, tables[0], guarantee, entropy).budget.mu, entropy.generator()
    runs = [rehearsal(table, _TASK, guarantee, entropy, mu=mu) for table in tables]
    restorers, data = [restorer(run.budget) for run in runs], list(map(_uncounted, runs, tables))

    def trial(present: bool) -> float:
        side = present and 1 + (generator.random() < THRESHOLD_TRIALS)
        restorers[side]()
        return step(data[side])

    return lambda present, trials: np.array([trial(present) for _ in range(trials)])


def _uncounted(run: Run, table: Table) -> PrivateDataset:
    """Thresholds follow the noisy count. That is no part of the audited step, so it must not differ by side."""
    return PrivateDataset(table, UNIT, run.budget)


def _spending_all(step: Step, table: Table, guarantee: Guarantee, entropy: Entropy) -> Run:
    """A run whose budget is such that, by its own record, the step costs just what the guarantee allows."""

    def cost(mu: float) -> float:
        run = rehearsal(table, _TASK, guarantee, entropy, mu=mu)
        before = len(run.budget.events)
        step(run.held)
        return math.hypot(*(event.mu for event in run.budget.events[before:]))

    # A step's share never grows with the budget here, so this rises to the claim from below.
    mu = claimed = _mu(guarantee)
    for _ in range(8):
        mu *= claimed / (cost(mu) or claimed)  # a step that pays nothing must still be audited
    return rehearsal(table, _TASK, guarantee, entropy, mu=mu)


def _mu(guarantee: Guarantee) -> float:
    return gaussian_cost(guarantee, shows_keys=True).mu
