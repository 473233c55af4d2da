"""A student's heads for a number, and for the time to an event. Each has a model with one output."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from reticent.answers import ANSWERED, Extras, Values
from reticent.features.encoding import Encoder
from reticent.models.head import BaseHead, Legend
from reticent.models.predictors import POINTS_IN_A_LOGIT, POINTS_TO_DOUBLE, KernelModel, RegressorModel, Scorecard
from reticent.models.reasons import effects, worded
from reticent.tables import NumberTarget, Table, TimeTarget, spell
from reticent.targets.conformal import Intervals
from reticent.targets.times import INSTANT


@dataclass(frozen=True)
class ValueHead(BaseHead):
    ways: ClassVar[tuple[str, str]]  # how a reason says that a cell raises the prediction, and lowers it
    target: NumberTarget
    model: KernelModel | RegressorModel
    link: np.ndarray  # the model's outputs, and under them the predictions; straight between, and level beyond

    def outputs(self, encoder: Encoder, table: Table) -> np.ndarray:
        return np.interp(self.model.logits(encoder, table), *self.link)

    def outputs_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        return np.interp(self.model.logits_apart(encoder, table), *self.link)

    def labels(self, outputs: np.ndarray) -> Values:
        return Values.of(outputs[:, 0], np.full(len(outputs), ANSWERED, dtype=object))

    @abstractmethod
    def surprises(self, table: Table) -> np.ndarray:
        """For audits: how far each row's outcome is from the usual, with a spread of about 1 or less."""

    @abstractmethod
    def expected_surprises(self, predictions: np.ndarray) -> np.ndarray: ...

    def reasons(self, encoder: Encoder, table: Table, count: int, usual: Table) -> list[np.ndarray]:
        """They are for the way in which the row departs from the usual."""
        found = effects(self.model, encoder, table, usual)[:, :, 0]
        is_low = found.sum(axis=1, keepdims=True) < 0
        ways = np.array(self.ways, dtype=object)[is_low.astype(int)]
        return worded(np.where(is_low, -found, found), self.model, encoder, table, count, ways, 1.0 - 2 * is_low)


@dataclass(frozen=True)
class NumberHead(ValueHead):
    """It predicts the mean."""

    ways = "raises the prediction", "lowers the prediction"
    intervals: Intervals

    def surprises(self, table: Table) -> np.ndarray:
        return self.intervals.warp(self.target.values(table))

    def expected_surprises(self, predictions: np.ndarray) -> np.ndarray:
        return self.intervals.warp(predictions) + self.intervals.offset

    @property
    def worth(self) -> float:
        """Of a point: a power of ten, such that the target's usual spread is 20 to 200 points."""
        warp = self.intervals.warp
        return float(10 ** np.floor(np.log10(warp.slope(warp.inverse(np.zeros(1)))[0] / 20)))

    def points(self, encoder: Encoder, table: Table) -> np.ndarray:
        if not isinstance(self.model, Scorecard):
            return self.outputs(encoder, table) / self.worth
        (first, last), (low, high) = self.link[:, [0, -1]]  # its link is a line, which goes on beyond the range
        return (
            np.asarray(low + (self.model.logits(encoder, table) - first) * (high - low) / (last - first)) / self.worth
        )

    def legends(self) -> list[Legend]:
        low, high = self.link[1, [0, -1]]
        total = f"The prediction is the total times {self.worth:g}, kept within {low:.6g} and {high:.6g}."
        return [Legend(total, f"Each point adds {self.worth:g} to the prediction.", worth=self.worth)]

    def extras(self, predictions: np.ndarray, wanted: Extras) -> dict[str, np.ndarray]:
        super().extras(predictions, replace(wanted, interval=None))
        if wanted.interval is None:
            return {}
        if (radius := self.intervals.radius(wanted.interval)) is None:
            lower, upper = (0 * predictions + end for end in self.target.bounds or (-np.inf, np.inf))
        else:
            lower, upper = self.intervals.around(predictions, radius)
        return {"lower": lower, "upper": upper}

    def cautions(self, wanted: Extras) -> list[str]:
        if wanted.interval is None or self.intervals.radius(wanted.interval) is not None:
            return []
        best = self.highest_level
        remedy = f"Try --interval {best:g}, or train" if best else "Train"
        return [
            f"Too few people were set apart to guarantee a coverage of {wanted.interval:g}, so the intervals for "
            f"{self.target.name!r} hold every possible value. {remedy} with more rows or a larger epsilon."
        ]

    @property
    def highest_level(self) -> float | None:
        """Of round ones, at which its intervals say anything."""
        levels = (0.999, 0.995, 0.99, 0.98, 0.95, 0.9, 0.8, 0.5)
        return next((level for level in levels if self.intervals.radius(level) is not None), None)

    def summary(self) -> dict[str, Any]:
        return {
            "range": self.link[1, [0, -1]].tolist(),
            "highest_interval": self.highest_level,
            "exposure": self.target.exposure,
        }


@dataclass(frozen=True)
class TimeHead(ValueHead):
    """It predicts the logarithm of a row's hazard, over that of a typical row."""

    ways = "raises the risk", "lowers the risk"
    target: TimeTarget
    times: np.ndarray  # from the start to the end of the follow-up
    baseline: np.ndarray  # the cumulative hazard at each, for a prediction of 0
    survival: np.ndarray  # the share of all rows with no event by each
    slopes: np.ndarray | None = None  # if effects change with time, what a prediction is multiplied by in each piece

    @property
    def instant(self) -> float:
        """The end of a first piece that stands for time 0 itself, or 0 if there is none."""
        return float(self.times[1]) if self.times[1] <= INSTANT * self.times[-1] else 0.0

    def points(self, encoder: Encoder, table: Table) -> np.ndarray:
        return POINTS_IN_A_LOGIT * self.outputs(encoder, table)

    def legends(self) -> list[Legend]:
        total = f"The hazard of the event, over a typical row's, is 2 ^ (total / {POINTS_TO_DOUBLE})."
        total += " That is on average, since the effects change with time." * (self.slopes is not None)
        return [Legend(total, f"Every {POINTS_TO_DOUBLE} points double the hazard.")]

    def surprises(self, table: Table) -> np.ndarray:
        """The martingale residual of the model that reads no column."""
        return np.asarray(
            self.target.codes(table) + np.log(np.interp(self.target.values(table), self.times, self.survival) + 1e-9)
        )

    def expected_surprises(self, predictions: np.ndarray) -> np.ndarray:
        """As if everyone were followed to the end."""
        alive = np.exp(-np.exp(predictions) * self.baseline)
        exposures = ((alive[:, 1:] + alive[:, :-1]) / 2) @ -np.diff(np.log(self.survival + 1e-9))
        return np.asarray(1 - alive[:, -1] - exposures)[:, None]

    def risks(self, predictions: np.ndarray, time: float) -> np.ndarray:
        """After the follow-up, the last hazard goes on."""
        passed = np.maximum(max(time, self.instant) - self.times[:-1], 0) / np.diff(self.times)
        hazards = np.diff(self.baseline) * np.r_[np.minimum(passed[:-1], 1), passed[-1]]
        if self.slopes is None:
            return np.asarray(-np.expm1(-hazards.sum() * np.exp(predictions)))
        by_piece = (
            hazard * np.exp((slope * predictions).clip(max=30))
            for hazard, slope in zip(hazards, self.slopes, strict=True)
        )
        return np.asarray(-np.expm1(-sum(by_piece)))

    def extras(self, predictions: np.ndarray, wanted: Extras) -> dict[str, np.ndarray]:
        super().extras(predictions, replace(wanted, times=()))
        return {f"risk_{spell(time)}": self.risks(predictions, time) for time in wanted.times}

    def cautions(self, wanted: Extras) -> list[str]:
        return [
            f"Few rows were followed beyond {self.target.name} {self.times[-1]:.4g}. The risk by {time:g} assumes that "
            "the hazard then stays as it was."
            for time in wanted.times
            if time > 1.02 * self.times[-1]
        ]

    def summary(self) -> dict[str, Any]:
        curves = {"times": self.times, "survival": self.survival, "cumulative_hazard": self.baseline}
        curves |= {} if self.slopes is None else {"slopes": self.slopes}
        roles = {"event": self.target.event, "entry": self.target.entry, "competing": list(self.target.competing)}
        return roles | {name: curve.tolist() for name, curve in curves.items()}
