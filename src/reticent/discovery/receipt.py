"""A model's guarantee and how it was reached. It holds declared and paid values only, and is published."""

from dataclasses import dataclass, replace

from reticent.accounting.budget import GaussianEvent
from reticent.core import Rule
from reticent.discovery.lineage import Payer, Source, overall
from reticent.figure import Figure
from reticent.tables import PLAIN_LAYOUT, Layout
from reticent.tables.schema.positive import other_side
from reticent.targets.weights import Weighting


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
        return self.weighting is None and any(paid.purpose == "weights" for paid in self.slices)

    def resting_on(self, sources: tuple[Source, ...]) -> "Receipt":
        (epsilon, delta), unit = overall(sources)
        private = all(source.private for source in sources)
        return replace(self, epsilon=epsilon, delta=delta, unit=unit, private=private, sources=sources)
