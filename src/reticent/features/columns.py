"""How one column becomes numbers. Each encoding is fitted on public or stand-in rows and then maps a cell alone.

An encoding offers several views: `typed` cells for a user's Pipeline, a `plain` matrix for other learners, and for
the built-in model either `coordinates` or, if it `is_wide`, a sparse matrix that is weighed directly.

The methods that end in `_of` make those views of cells that have been read, as numbers or as codes. Exports record what
they do, so they may use only the NumPy calls that exports/onnx_graph.py translates.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import scipy

from reticent.tables import Table, codes_among, parse_truths
from reticent.tables.cells.numerals import PRESSURES

USUAL_DIASTOLIC = 78.0, 12.0  # the mean and the spread among adults, in mmHg
_NUDGE = 1e-6  # so that rounding cannot put 13:00 in the hour before


@dataclass(frozen=True)
class Cycle:
    """Features are looked up by step, which gives a row the same ones in any batch, and is easy to export."""

    steps_a_day: float
    features: np.ndarray  # a row for each step

    def __call__(self, days: np.ndarray) -> np.ndarray:
        steps = np.floor(days * self.steps_a_day + _NUDGE) % len(self.features)
        return _looked_up(self.features, steps.astype(np.int64))


def _looked_up(entries: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.asarray(entries, like=places)[places]  # `like` lets an export record the look-up


def _waves(steps: int) -> np.ndarray:
    angles = 2 * np.pi * np.outer(np.arange(steps) / steps, [1, 2])
    return (np.hstack([np.cos(angles), np.sin(angles)]) * [0.7, 0.4, 0.7, 0.4]).astype(np.float32)


_WEEK = Cycle(1.0, np.eye(7, dtype=np.float32))
_YEAR = Cycle(52 / 365.2425, _waves(52))
_DAY = Cycle(24.0, _waves(24))


def _second_pressure() -> Cycle:
    """It is in a number's thousandths. Its features are a trend, and a bend at each end of the normal range."""
    pressures = np.arange(1000.0)
    height = np.clip((pressures - USUAL_DIASTOLIC[0]) / USUAL_DIASTOLIC[1], -3, 3) * (abs(pressures - 110) <= 90)
    return Cycle(1000.0, np.column_stack([height, np.maximum(height - 1, 0), np.minimum(height + 1, 0)]).astype("f4"))


_DIASTOLIC = _second_pressure()


class Encoding:
    name: str
    is_wide: bool

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def plain(self, table: Table) -> np.ndarray:
        raise NotImplementedError

    def coordinates(self, table: Table) -> np.ndarray:
        return self.plain(table)

    def wide(self, table: Table) -> "scipy.sparse.csr_array":
        raise NotImplementedError

    def narrowed(self) -> "Encoding":
        return replace(self, is_wide=False) if self.is_wide else self  # type: ignore[type-var]


@dataclass(frozen=True)
class NumberEncoding(Encoding):
    name: str
    knots: np.ndarray  # increasing; a number outside them is moved to the nearer end
    heights: np.ndarray  # the main coordinate at each knot
    mean: float
    scale: float
    fill: float  # stands for a missing cell
    marks_missing: bool
    ramp_weight: float = 0.8
    unit: str = ""  # of measure
    words: tuple[str, ...] = ()  # cells that get a mark of their own
    is_wide = False

    @classmethod
    def fit(cls, name: str, numbers: np.ndarray, bounds: tuple[float, float], pieces: int) -> "NumberEncoding":
        present = np.sort(np.clip(numbers[~np.isnan(numbers)], *bounds))
        marks_missing = len(present) < 0.995 * len(numbers)
        if not len(present) or present[0] == present[-1]:
            present = np.sort(np.r_[present, bounds])
        present = np.clip(present, *_fences(present))
        values, counts = np.unique(present, return_counts=True)
        if len(values) == 1:
            return cls(name, values[0] + np.arange(2.0), np.zeros(2), values[0], 1.0, values[0], marks_missing)
        # Square roots keep one common value, such as zero, from claiming most of the knots.
        places = _midpoint_ranks(np.sqrt(counts))
        inner = np.searchsorted(places, np.linspace(0, 1, pieces + 1)[1:-1]).clip(max=len(values) - 1)
        chosen = np.unique(np.r_[0, inner, len(values) - 1])
        knots, mean, scale = values[chosen], float(present.mean()), float(present.std()) or 1.0

        def standardised(heights: np.ndarray) -> np.ndarray:
            spread = np.interp(present, knots, heights)
            return (heights - spread.mean()) / (spread.std() or 1.0)

        # Ranks tame long tails and sizes keep distances, so the height is half of each.
        sizes = np.clip((knots - mean) / scale, -3, 3)
        heights = standardised(standardised(_midpoint_ranks(counts)[chosen]) + standardised(sizes))
        if len(values) == 2:
            heights = np.array([0, np.sqrt(2)])  # as far apart as two categories
        return cls(name, knots, heights, mean, scale, float(np.median(present)), marks_missing)

    @property
    def cycles(self) -> tuple[Cycle, ...]:
        """Only dates and blood pressures have any."""
        return (_DIASTOLIC,) if self.unit == PRESSURES else ()

    @cached_property
    def is_flag(self) -> bool:
        return bool(self.knots[0] == 0 and self.knots[-1] == 1)

    @property
    def ramp_count(self) -> int:
        return len(self.knots) - 1 if len(self.knots) > 2 else 0

    @cached_property
    def ramp_height(self) -> float:
        return self.ramp_weight * float(np.sqrt(6 / len(self.knots)))

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        return {self.name: self.numbers(table)}

    def plain(self, table: Table) -> np.ndarray:
        return self.plain_of(self.numbers(table), self.word_codes(table))

    def coordinates(self, table: Table) -> np.ndarray:
        return self.coordinates_of(self.numbers(table), self.word_codes(table))

    def placed(self, table: Table) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The height, the position among the knots, and the marks."""
        return self._placed(self.numbers(table), self.word_codes(table))

    def plain_of(self, numbers: np.ndarray, word_codes: np.ndarray) -> np.ndarray:
        filled, marks = self._filled(numbers, word_codes)
        standardised = (np.clip(filled, self.knots[0], self.knots[-1]) - self.mean) / self.scale
        return np.column_stack([standardised, *marks]).astype(np.float32)

    def coordinates_of(self, numbers: np.ndarray, word_codes: np.ndarray) -> np.ndarray:
        """The height, and one ramp between each two knots if there are more than two."""
        height, position, marks = self._placed(numbers, word_codes)
        starts = np.arange(self.ramp_count, dtype=np.float32)
        ramps = np.clip(position[:, None] - starts, 0, 1) * np.float32(self.ramp_height)
        return np.column_stack([height, ramps, *marks])

    def numbers(self, table: Table) -> np.ndarray:
        """A column of 0 and 1 also takes their other spellings, such as True and no."""
        numbers = table.numbers(self.name, self.unit)
        if self.is_flag and np.isnan(numbers).any():
            numbers = np.where(np.isnan(numbers), parse_truths(table.text(self.name)), numbers)
        return numbers

    def word_codes(self, table: Table) -> np.ndarray:
        return codes_among(table.text(self.name), self.words) if self.words else np.full(len(table), -1)

    def _placed(self, numbers: np.ndarray, word_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        filled, marks = self._filled(numbers, word_codes)
        position = np.interp(filled, self.knots, np.arange(len(self.knots))).astype(np.float32)
        return np.interp(filled, self.knots, self.heights).astype(np.float32), position, marks

    def _filled(self, numbers: np.ndarray, word_codes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        missing = np.isnan(numbers)
        filled = np.where(missing, self.fill, numbers)
        words = [word_codes[:, None] == np.arange(len(self.words))] if self.words else []
        return filled, [*[missing] * self.marks_missing, *(cycle(filled) for cycle in self.cycles), *words]


@dataclass(frozen=True)
class DateEncoding(NumberEncoding):
    """A date has its place in time, as any number does, and its place in the week, the year and the day."""

    has_clock: bool = False

    @classmethod
    def over(cls, trend: NumberEncoding, days: np.ndarray) -> "DateEncoding":
        parts = {part.name: getattr(trend, part.name) for part in fields(trend)}
        return cls(**parts, has_clock=bool((days % 1 > 0).mean() > 0.1))

    @property
    def cycles(self) -> tuple[Cycle, ...]:
        return (_WEEK, _YEAR, _DAY) if self.has_clock else (_WEEK, _YEAR)


@dataclass(frozen=True)
class CategoryEncoding(Encoding):
    name: str
    values: tuple[str, ...]
    is_wide = False

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        return {self.name: self.typed_of(self.codes(table))}

    def plain(self, table: Table) -> np.ndarray:
        return self.plain_of(self.codes(table))

    def typed_of(self, codes: np.ndarray) -> np.ndarray:
        return _looked_up(np.array([*(value or np.nan for value in self.values), np.nan], dtype=object), codes)

    def plain_of(self, codes: np.ndarray) -> np.ndarray:
        return (codes[:, None] == np.arange(len(self.values))).astype(np.float32)

    def codes(self, table: Table) -> np.ndarray:
        return codes_among(table.text(self.name), self.values)


def _midpoint_ranks(weights: np.ndarray) -> np.ndarray:
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def _fences(ordered: np.ndarray) -> tuple[float, float]:
    """Limits that a few wild values cannot stretch."""
    trim = min(1 + len(ordered) // 100, len(ordered) // 4)
    low, high = ordered[trim], ordered[-1 - trim]
    return (low - 3 * (high - low), high + 3 * (high - low)) if low < high else (ordered[0], ordered[-1])
