"""A model's guarantee and how it was reached. It holds declared and paid values only, and is published."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reticent.ledger.history import Account, total
from reticent.privacy import Rule, purposes
from reticent.privacy.budget import GaussianEvent
from reticent.tables import PLAIN_LAYOUT, Layout
from reticent.tables.schema.targets import other_side
from reticent.targets.weights import Weighting

# The paid runs behind a model that was pooled or continued, and the guarantee that they give together.
#
# docs/proofs/pooling.md has the argument.


@dataclass(frozen=True)
class Payer:
    """The account that a run was charged to. Two ledgers may give one name to different people, so it has an id."""

    id: str  # that of its first run
    cap: tuple[float, float] | None = None  # epsilon and delta, if this run and all before it were admitted under it

    @classmethod
    def of(cls, account: Account, release: str) -> "Payer":
        runs = account.history[: [run.id for run in account.history].index(release) + 1]
        epsilon, delta, _ = cap = runs[0].cap
        holds = epsilon and delta and all(run.cap == cap for run in runs)
        return cls(runs[0].id, (epsilon, delta) if holds else None)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Source:
    """One paid run."""

    name: str  # of the folder that it made; empty in that folder itself
    dataset: str
    release: str
    epsilon: float
    delta: float
    private: bool
    unit: str | None
    noisy_units: int
    payer: Payer | None = None  # None if an earlier version made it
    is_profile: bool = False  # then it taught the model nothing about its target


class Bound(NamedTuple):
    epsilon: float
    delta: float


class Holding(NamedTuple):
    """The runs on one data set, and what they give a person who is in no other."""

    dataset: str
    unit: str | None
    sources: tuple[Source, ...]
    bound: Bound
    is_capped: bool  # whether the bound is the account's cap, and not the sum of the runs


def holdings(sources: Sequence[Source]) -> list[Holding]:
    """A run whose account is unknown might share one with any run of the same name, so they are taken together."""
    unsure = {(one.dataset, one.unit) for one in sources if one.payer is None}
    groups: dict[tuple[str, str | None, str], list[Source]] = {}
    for one in sources:
        account = one.payer.id if one.payer and (one.dataset, one.unit) not in unsure else ""
        groups.setdefault((one.dataset, one.unit, account), []).append(one)
    found = []
    for (dataset, unit, account), runs in groups.items():
        bound, caps = summed(runs), {one.payer and one.payer.cap for one in runs}
        cap = caps.pop() if account and len(caps) == 1 else None
        is_capped = isinstance(cap, tuple) and cap[0] < bound.epsilon
        found.append(Holding(dataset, unit, tuple(runs), Bound(*cap) if is_capped else bound, is_capped))  # type: ignore[misc]
    return found


def overall(sources: Sequence[Source]) -> tuple[Bound, str | None]:
    """For someone who is in every run, and the unit that it holds for.

    Runs with different units have only the row in common. One more row changes a unit, which is two steps.
    """
    groups = holdings(sources)
    if len({group.unit for group in groups}) == 1:
        return summed(group.bound for group in groups), groups[0].unit
    return summed(_two_steps(group.bound) if group.unit else group.bound for group in groups), None


def summed(parts: Iterable[Source | Bound]) -> Bound:
    epsilons, deltas = zip(*((part.epsilon, part.delta) for part in parts), strict=True)
    return Bound(float(total(epsilons)), min(1.0, float(total(deltas))))


def _two_steps(bound: Bound) -> Bound:
    delta = (1 + math.exp(min(bound.epsilon, 700))) * bound.delta
    step = 10.0 ** (math.floor(math.log10(delta)) - 2)
    return Bound(2 * bound.epsilon, min(1.0, float(f"{(math.floor(delta / step) + 1) * step:.3g}")))


# A measured value with its interval, as receipts and evaluations store it.


@dataclass(frozen=True)
class Figure:
    """An estimate and its 95% interval, which allows for the noise and for the sampling of people.

    An end that cannot be bounded is None. So is every part of a figure that is withheld, because it is mostly noise.
    """

    value: float | None
    low: float | None
    high: float | None
    baseline: float | None = None  # what could be had with no model


WITHHELD = Figure(None, None, None)


# A model's guarantee and how it was reached.


@dataclass(frozen=True)
class RiskEstimate:
    """How well a model finds a rare class. The figures are those of `evaluate`."""

    positive: str  # the rare class
    threshold: float  # of the recall and precision; on the second class, as `predict` takes it
    auc: Figure
    recall: Figure
    precision: Figure
    mean_risk: Figure
    prevalence: Figure

    def threshold_on_positive(self, classes: tuple[str, ...]) -> float:
        return self.threshold if self.positive == classes[1] else other_side(self.threshold)

    @property
    def figures(self) -> dict[str, Figure]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Figure)}


@dataclass(frozen=True)
class Estimate:
    """A private estimate of accuracy on units that were set aside, with its 95% interval."""

    target: str
    accuracy: float | None  # all three are None if it is withheld, as mostly noise
    low: float | None
    high: float | None
    commonest: float | None = None  # the noisy share of the commonest class, which no learning is needed to reach
    risks: RiskEstimate | None = None  # if one of two classes is rare

    @property
    def figure(self) -> Figure:
        return Figure(self.accuracy, self.low, self.high)

    def reversed(self) -> "Estimate":
        """For the model with its two classes in the other order."""
        return replace(self, risks=self.risks and replace(self.risks, threshold=other_side(self.risks.threshold)))


@dataclass(frozen=True)
class NumericEstimate:
    """How well a number or a time is predicted, on units that were set aside. The figures are those of `evaluate`."""

    target: str
    kind: str
    names: tuple[str, ...]
    values: tuple[Figure, ...]
    notes: tuple[str, ...]

    @property
    def figures(self) -> dict[str, Figure]:
        return dict(zip(self.names, self.values, strict=True))


@dataclass(frozen=True)
class Receipt:
    epsilon: float
    delta: float
    private: bool  # False if the noise was seeded, and then ε and δ promise nothing
    unit: str | None
    dataset: str
    release: str  # its entry in the ledger
    method: str
    reason: str
    noisy_units: int
    teachers: int | None
    slices: tuple[GaussianEvent, ...]
    notes: tuple[str, ...]
    estimates: tuple[Estimate, ...] = ()
    rules: tuple[Rule, ...] = ()
    layout: Layout = PLAIN_LAYOUT
    # For each group of units that was set apart: it meets the slices that came before that, and then only its own.
    slices_apart: tuple[tuple[GaussianEvent, ...], ...] = ()
    numeric_estimates: tuple[NumericEstimate, ...] = ()
    payer: Payer | None = None
    sources: tuple[Source, ...] = ()  # if it rests on several runs; the guarantee above is then that of them all
    # None in a folder from before it was stored, whose estimates are as in the first format of evaluations.
    weighting: Weighting | None = None

    @property
    def runs(self) -> tuple[Source, ...]:
        """Every paid run that the model rests on."""
        own = (self.dataset, self.release, self.epsilon, self.delta, self.private, self.unit, self.noisy_units)
        return self.sources or (Source("", *own, self.payer),)

    @property
    def own_run(self) -> Source | None:
        """None for a pooled model."""
        return next((run for run in self.runs if run.release == self.release), None)

    @property
    def has_unnamed_weights(self) -> bool:
        return self.weighting is None and any(paid.purpose == purposes.WEIGHT_LIMIT for paid in self.slices)

    def resting_on(self, sources: tuple[Source, ...]) -> "Receipt":
        (epsilon, delta), unit = overall(sources)
        private = all(source.private for source in sources)
        return replace(self, epsilon=epsilon, delta=delta, unit=unit, private=private, sources=sources)
