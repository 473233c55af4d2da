"""What an evaluation finds. It holds declared and paid values only, and its field names are the stored format."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reticent.privacy.budget import GaussianEvent
from reticent.runs.receipt import Figure

FORMAT, FORMAT_VERSION = "reticent-evaluation", 2


@dataclass(frozen=True)
class Part:
    """The rows with one value in a column: a group, or one class against the rest."""

    column: str
    name: str | None  # None for all whose value is too rare to name
    rows: int  # with noise
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Cut:
    """What would come of flagging `label` from this probability up."""

    label: str
    risk: float
    recall: Figure
    precision: Figure
    false_positive_rate: Figure


@dataclass(frozen=True)
class Band:
    """The rows whose probability of `label` lies in one range."""

    label: str
    start: float
    end: float
    rows: int
    predicted: Figure
    observed: Figure


@dataclass(frozen=True, kw_only=True)
class Findings:
    """About one model."""

    name: str = ""
    release: str = ""  # the ledger entry that made it
    checksum: str | None = None  # of its folder
    rows: int
    figures: dict[str, Figure]  # models are compared on the first
    positive: str | None = None  # of two classes, the one that is flagged
    threshold: float | None = None  # on the second of the evaluation's two classes
    curve: tuple[Cut, ...] = ()
    calibration: tuple[Band, ...] = ()
    classes: tuple[Part, ...] = ()
    groups: tuple[Part, ...] = ()
    notes: tuple[str, ...] = ()
    interval: float | None = None  # of a number: the share that its intervals were to cover
    at: float | None = None  # of a time to an event: the time of its risks


@dataclass(frozen=True)
class Comparison:
    """The first model's figure less the second's. The intervals of all pairs hold together, 95% of the time."""

    first: str
    second: str
    measure: str
    difference: Figure
    better: str | None  # None if it cannot be told


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    models: tuple[Findings, ...]
    comparisons: tuple[Comparison, ...]
    best: str | None  # the model that is better than every other, if one is
    kind: str
    target: str
    classes: tuple[str, ...]
    wanted_recall: float | None
    epsilon: float
    delta: float
    private: bool  # False if its noise, or a model's, was seeded
    unit: str | None
    rows_each: int  # the most rows that one unit counts as
    weight: str | None = None  # the column of the rows' weights
    dataset: str
    release: str
    notes: tuple[str, ...]
    slices: tuple[GaussianEvent, ...] = field(repr=False)
    format_version: int = FORMAT_VERSION  # in which it was measured

    def to_json(self) -> dict[str, Any]:
        """Each model's figures are also keys of its own, such as `auc`, `auc_low` and `auc_high`."""
        record = asdict(self)
        for model in record["models"]:
            for name, figure in model["figures"].items():
                model |= {name: figure["value"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
        return {"format": FORMAT, "format_version": self.format_version, **record}


# When an outcome is so rare that accuracy says little about a model.

RARE_BELOW = 1 / 3


class RareClass(NamedTuple):
    code: int
    share: float

    @property
    def threshold(self) -> float:
        """On the second class, as `predict` takes it. It flags those whose risk is above the average."""
        share = float(f"{self.share:.2g}")
        return share if self.code else round(1 - share, 15)


def rare_class(counts: np.ndarray) -> RareClass | None:
    """The smaller of two classes, if it is rare. The counts are public or bought."""
    if len(counts) != 2 or counts.min() >= RARE_BELOW * counts.sum():
        return None
    return RareClass(int(counts.argmin()), float(counts.min() / counts.sum()))
