"""A run that the ledger has charged: its private data set, and what it has bought so far."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from reticent.accounting.curves import epsilon_for
from reticent.errors import round_up
from reticent.privacy import BUCKETS, PrivateDataset, Rule, purposes
from reticent.privacy.noise import Entropy
from reticent.privacy.workers.processes import cut
from reticent.progress import NEVER_WITHHELD, log
from reticent.runs.names import filled_out_columns, with_bought_names
from reticent.runs.receipt import Payer, Receipt
from reticent.tables import Target, Task
from reticent.tables.reading.intake import unlabelled_rows
from reticent.targets import TARGETS
from reticent.targets.classes import Classes, balanced_weights
from reticent.targets.outcome import Count, Outcome
from reticent.targets.rates import Rates, unweighted
from reticent.targets.weights import Weighting, buy_rows_each, buy_weight_counts, cut_weights, weight_column

# Below about this many units times μ for each class, noise swamps what there is to learn.
_ENOUGH_FOR_A_CLASS = 40
# Above this noisy count, a run holds only a part of the table, of about so many units.
MOST_UNITS_HELD = 300_000
_HELD_OUT_ONE_IN = 10
_LIGHT_CLASS = 0.4  # its heaviest weights, as a share of the heaviest of all


class Run:
    """`data` holds the units to learn from, and `total` counts them. Most steps need only `held`, which `count` counts:
    it is a random part of `data` if the noisy total is large, and otherwise all of it. Units that are set `apart`,
    to calibrate intervals, have a budget of their own, as have those that are `held_out` for an estimate.
    """

    def __init__(
        self,
        data: PrivateDataset,
        task: Task,
        dataset: str = "",
        *,
        counts_classes: bool = True,
        gives_intervals: bool = True,
        classes: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        """`classes` are those of each target that an earlier model has published."""
        self.payer: Payer | None = None
        self._classes = classes or {}
        self.task, self.budget, self._dataset = task, data.budget, dataset
        self.total = _buy_count(data)
        share_apart = TARGETS[task.kind].share_set_apart(self.total.value) * gives_intervals
        self._learnt = learnt = range(BUCKETS - math.ceil(share_apart * BUCKETS))
        self._tenth = len(self._few(range(BUCKETS // _HELD_OUT_ONE_IN)))  # buckets; fewer of a large table's will do
        self.tenth = self.total.value * self._tenth / BUCKETS  # the units that `hold_out` takes
        self.units_apart = self.total.value * (1 - len(learnt) / BUCKETS)
        self.total = self.total.thinned(len(learnt) / BUCKETS)
        held = self._few(learnt)
        self.count, self.holds_all = self.total.thinned(len(held) / len(learnt)), held == learnt
        if task.buys_names:
            self.task = with_bought_names(task, data.part(held))
            data = data.mapped(partial(filled_out_columns, tuple(self.task.features)))
            self.budget.rebase()
        self.apart = data.set_apart(range(len(learnt), BUCKETS)) if share_apart else None
        self.held_out: PrivateDataset | None = None
        self._aside: list[PrivateDataset] = []
        self.notes: list[str] = []
        self.weighting = Weighting()
        self.mean_weight = 1.0  # of a row, where the heaviest count as 1
        self.mean_load = 1.0  # the rows of a unit, as a share of the most that count
        if task.weight is not None:
            data = self._weighted(data, data.part(held), task.weight)
        self.data = data.part(learnt)
        self.held, self.held_buckets = self.data.part(held), held
        self.outcomes = [self._outcome(name, counts_classes) for name in task.targets]
        for message in weak_delta(self.total.value + self.units_apart, self.budget.guarantee.delta):
            self.note(message)

    @property
    def entropy(self) -> Entropy:
        return self.budget.entropy

    @property
    def parts(self) -> list[range]:
        """Buckets of `data`, in groups that are each small enough to hold."""
        return cut(self._learnt, math.ceil(self.total.value / MOST_UNITS_HELD))

    @property
    def bucket_count(self) -> int:
        """Of `data`."""
        return len(self._learnt)

    @property
    def has_several_rows(self) -> bool:
        """Whether many units may have. Often a table has ids, and one row for each."""
        return bool(self.task.unit) and self.weighting.rows_each != 1

    def describe_part(self, teachers: int) -> str:
        """No teacher gets more than one of the `parts`, so a very few teachers leave some unread."""
        seen = teachers / len(self.parts)
        return "" if seen >= 1 else f", fitted on a random {seen:.0%} of the units"

    def limit_rows(self) -> None:
        """Buy the most rows that one unit counts as, when the model is measured."""
        rows_each, mean = buy_rows_each(self.held, self.count.value)
        self.weighting, self.mean_load = replace(self.weighting, rows_each=rows_each), mean / rows_each

    def hold_out(self) -> None:
        self.held_out = self.set_aside()

    def set_aside(self, tenths: int = 1) -> PrivateDataset:
        """So many times a `tenth` of the units. So far they have counted only toward totals such as classes' sizes."""
        learnt = self._learnt[: -tenths * self._tenth]
        held, aside = self.held_buckets[: len(learnt)], self.data.set_apart(self._learnt[len(learnt) :])
        self._aside.append(aside)
        still_held = len(held) / len(self.held_buckets)
        self.total, self.count = self.total.thinned(len(learnt) / len(self._learnt)), self.count.thinned(still_held)
        self.outcomes = [outcome.thinned(still_held) for outcome in self.outcomes]
        self._learnt, self.held_buckets, self.holds_all = learnt, held, held == learnt
        self.data = self.data.part(learnt)
        self.held = self.data.part(held)
        return aside

    def balanced(self, outcome: Outcome) -> tuple["Run", Outcome, np.ndarray | None]:
        """Where weights differ much by class, as in a case-control sample: a view in which they do not.

        A model that is fitted on it is right for the true weights once the last value is added to its logits.
        """
        if isinstance(outcome, Rates):
            view = copy.copy(self)
            view.data, view.held, view.mean_weight = self.data.mapped(unweighted), self.held.mapped(unweighted), 1.0
            return view, outcome, None
        if not isinstance(outcome, Classes) or (heaviest := outcome.heaviest) is None or heaviest.min() > _LIGHT_CLASS:
            return self, outcome, None
        view, weights = copy.copy(self), partial(balanced_weights, outcome.target, heaviest)
        view.data, view.held = self.data.mapped(weights), self.held.mapped(weights)
        growth = (counts := outcome.counts / heaviest).sum() / outcome.counts.sum()
        view.mean_weight = min(self.mean_weight * growth, 1)
        return view, replace(outcome, counts=counts / growth, heaviest=None), np.log(heaviest)

    def note(self, message: str) -> None:
        """Tell the user something that rests on paid values alone, and so may be stored with the model."""
        self.notes.append(message)
        log.warning("%s", message, extra=NEVER_WITHHELD)

    def receipt(self, method: str, reason: str, teachers: int | None, rules: tuple[Rule, ...]) -> Receipt:
        return Receipt(
            epsilon=self.budget.guarantee.epsilon,
            delta=self.budget.guarantee.delta,
            private=self.entropy.private,
            unit=self.task.unit,
            dataset=self._dataset,
            release=str(self.budget.release),
            method=method,
            reason=reason,
            noisy_units=round(self.total.value + self.units_apart),
            teachers=teachers,
            slices=tuple(self.budget.events),
            notes=tuple(self.notes),
            rules=rules,
            layout=self.task.layout,
            slices_apart=tuple(tuple(part.budget.events) for part in (self.apart, *self._aside) if part),
            weighting=self.weighting,
            payer=self.payer,
        )

    def _weighted(self, data: PrivateDataset, held: PrivateDataset, name: str) -> PrivateDataset:
        found = buy_weight_counts(held, name, self.count.value)
        self.weighting = Weighting(column=name, limit=(limit := found.limit))
        self.mean_weight = float(np.clip(found.total(limit) / limit / self.count.value, 0.01, 1))
        if not any(target.exposure for target in self.task.numeric.values()):  # which is learnt from in full
            self.note(f"A weight in {name!r} above {limit:.3g} counts as {limit:.3g}, so that no row can stand out.")
            held.tell_operator(partial(cut_weights, name, limit))
        return data.mapped(partial(weight_column, name, limit))

    def _few(self, some: range) -> range:
        return some[: math.ceil(len(some) * MOST_UNITS_HELD / self.total.value)]

    def _outcome(self, name: str, counts_classes: bool) -> Outcome:
        if self.task.classes and not counts_classes:
            outcome: Outcome = Classes(Target(name, self.task.classes), np.ones(len(self.task.classes)))
        elif (target := self.task.numeric.get(name)) and target.exposure:
            part, exposure = 1 / len(self.task.targets), self.weighting.limit * self.mean_weight
            outcome = Rates.bought(
                self.held, target, self.count.value, part, exposure, is_additive=self.task.is_additive
            )
        else:
            task = replace(self.task, classes=self.task.classes or self._classes.get(name))
            outcome = TARGETS[task.kind].buy(self.held, task, name, self.count)
        for message in outcome.notes:
            self.note(message)
        self.held.tell_operator(partial(unlabelled_rows, outcome.target))
        return outcome

    def note_if_small(self) -> None:
        units, guarantee = self.count.value, self.budget.guarantee
        wanted = _ENOUGH_FOR_A_CLASS * sum(len(outcome.counts) for outcome in self.outcomes)
        if units * self.budget.mu < wanted:
            epsilon = epsilon_for(wanted / units, guarantee.delta)
            self.note(
                f"Too few rows for epsilon {guarantee.epsilon:g}: there are about {units:.0f} units, so expect poor "
                f"accuracy. About {round_up(wanted / self.budget.mu):,.0f} rows would help"
                + (f", or epsilon {round_up(epsilon):g}." if epsilon < 50 else ".")
            )


def weak_delta(units: float, delta: float) -> list[str]:
    """A note, if this noisy count of units calls for one."""
    if units <= 1 / delta:
        return []
    return [
        f"With about {units:.0f} units, delta {delta:g} is too weak: it should be well below one "
        f"over their number. Try --delta {10 ** np.floor(np.log10(0.1 / units)):g}."
    ]


def _buy_count(data: PrivateDataset) -> Count:
    """A rough count first, and a better one only if the table turns out to be small."""
    readings = [data.count(purposes.COUNT, purposes.COUNT.least)]
    if readings[0].value <= 10 * readings[0].sigma:
        readings.append(data.count(purposes.COUNT, purposes.COUNT.most))
    precisions = [reading.sigma**-2 for reading in readings]
    mean = float(np.average([reading.value for reading in readings], weights=precisions))
    return Count(max(1.0, mean), sum(precisions) ** -0.5)
