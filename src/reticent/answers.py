"""What every kind of model returns."""

import math
import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from reticent.errors import BudgetError, InputError

ANSWERED, ABSTAINED, EXHAUSTED, FALLBACK = "answered", "abstained", "exhausted", "fallback"


@dataclass(frozen=True)
class Labels:
    """The answers for one target: one entry for each input row, in order."""

    classes: tuple[str, ...]
    codes: np.ndarray  # positions in `classes`, or -1 where there is no answer
    statuses: np.ndarray
    scores: np.ndarray | None = None  # rows by classes, where the model may release them

    @property
    def predictions(self) -> np.ndarray:
        """Labels as the user spelled them; empty where there is none."""
        return np.array([*self.classes, ""], dtype=object)[self.codes]

    def only(self, is_granted: np.ndarray, otherwise: str = EXHAUSTED) -> "Labels":
        """These labels, with no answer for every other row."""
        scores = None if self.scores is None else np.where(is_granted[:, None], self.scores, np.nan)
        statuses = np.where(is_granted, self.statuses, otherwise)
        return replace(self, codes=np.where(is_granted, self.codes, -1), statuses=statuses, scores=scores)


@dataclass(frozen=True)
class Values(Labels):
    """The answers for a number or a time. There are no classes, and `scores` has one column, the predictions."""

    @classmethod
    def of(cls, predictions: np.ndarray, statuses: np.ndarray) -> "Values":
        return cls((), np.where(np.isnan(predictions), -1, 0), statuses, predictions[:, None])

    @property
    def predictions(self) -> np.ndarray:
        """Numbers; NaN where there is none."""
        assert self.scores is not None
        return self.scores[:, 0]


@dataclass(frozen=True)
class Extras:
    """What a caller wants beside a numeric prediction."""

    interval: float | None = None  # the share of rows to cover
    times: tuple[float, ...] = ()  # by which to give the risk of the event

    @classmethod
    def of(cls, interval: object, at: object) -> "Extras":
        level = None if interval is None else _number(interval, "An interval's coverage")
        if level is not None and not 0 < level < 1:
            raise InputError(f"An interval covers a share between 0 and 1, such as 0.9, and {level:g} is not one.")
        given = () if at is None else at if isinstance(at, list | tuple | np.ndarray) else [at]
        times = tuple(dict.fromkeys(_number(time, "A time") for time in given))
        if not all(0 <= time < math.inf for time in times):
            raise InputError("A time for --at is finite and not negative, in the units of the target, such as 365.")
        return cls(level, times)

    def __bool__(self) -> bool:
        return self.interval is not None or bool(self.times)


@dataclass(frozen=True)
class Identity:
    """What ties each answer to its row."""

    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    index: pd.Index | None = None


@dataclass(frozen=True)
class Answers:
    """With several targets, `predictions` and `statuses` have a column for each."""

    by_target: Mapping[str, Labels]
    reasons: Mapping[str, np.ndarray] = field(default_factory=dict)  # reason_1 and so on, if they were asked for
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # lower and upper, or risk_365 and so on
    identity: Identity = field(default_factory=Identity)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """The answers to consecutive runs of rows, as one."""
        by_target = {}
        for name, first in parts[0].by_target.items():
            runs = [part.by_target[name] for part in parts]
            codes, statuses = (
                np.concatenate([run.codes for run in runs]),
                np.concatenate([run.statuses for run in runs]),
            )
            scores = [run.scores for run in runs if run.scores is not None]
            by_target[name] = type(first)(first.classes, codes, statuses, np.concatenate(scores) if scores else None)
        return cls(by_target)

    def at_threshold(self, threshold: float | None, rows: slice = slice(None)) -> "Answers":
        """These rows, with the second of two classes as the answer from this probability up. None changes nothing."""
        by_target = {}
        for name, labels in self.by_target.items():
            codes, scores = labels.codes[rows], None if labels.scores is None else labels.scores[rows]
            if threshold is not None and scores is not None:
                codes = np.where(codes < 0, codes, codes_at(threshold, scores))
            by_target[name] = replace(labels, codes=codes, statuses=labels.statuses[rows], scores=scores)
        return Answers(by_target)

    def abstaining(self, rows: np.ndarray) -> "Answers":
        """With no answer in these rows."""
        if not rows.any():
            return self
        by_target = {name: own.only(~rows | (own.codes < 0), ABSTAINED) for name, own in self.by_target.items()}
        return replace(self, by_target=by_target)

    def where_answered(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Text that is empty in the rows with no answer."""
        is_answered = next(iter(self.by_target.values())).codes >= 0
        return {name: np.where(is_answered, cells, "") for name, cells in columns.items()}

    @property
    def predictions(self) -> np.ndarray:
        return _side_by_side([labels.predictions for labels in self.by_target.values()])

    @property
    def statuses(self) -> np.ndarray:
        return _side_by_side([labels.statuses for labels in self.by_target.values()])

    def to_frame(self, *, scores: bool = False) -> pd.DataFrame:
        """The table that `reticent predict` writes."""
        columns: dict[str, np.ndarray] = {}
        for target, labels in self.by_target.items():
            suffix = f"_{target}" if len(self.by_target) > 1 else ""
            columns |= {f"prediction{suffix}": labels.predictions, f"status{suffix}": labels.statuses}
            if scores and labels.scores is not None:
                columns |= {f"score{suffix}_{name}": labels.scores[:, i] for i, name in enumerate(labels.classes)}
        columns |= {**self.extras, **self.reasons}
        kept = {name + " (kept)" * (name in columns): cells for name, cells in self.identity.columns.items()}
        return pd.DataFrame(kept | columns, index=self.identity.index)


class Exhausted(BudgetError):
    """The budget ran out. `answers` holds every row: those that were paid for, and the rest marked `exhausted`."""

    def __init__(
        self, answers: Answers, remedy: str = "More answers need new teachers, which are charged anew."
    ) -> None:
        super().__init__(answers, remedy)
        self.answers, self._remedy = answers, remedy

    def __str__(self) -> str:
        unanswered = int((self.answers.statuses == EXHAUSTED).sum())
        return (
            f"The budget is exhausted, and {unanswered:,} of {self.answers.statuses.size:,} queries got no answer. "
            f"{self._remedy}"
        )


def require_threshold(threshold: object, classes: Sequence[str]) -> None:
    if isinstance(threshold, bool) or not (isinstance(threshold, numbers.Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"A threshold is a probability from 0 to 1, such as 0.2, and {threshold!r} is not.")
    if not classes:
        raise InputError("A threshold needs two classes, and this model predicts a number. Leave it out.")
    if len(classes) != 2:
        raise InputError(f"A threshold needs two classes, and the model has {len(classes)}. Leave it out.")


def codes_at(threshold: float, probabilities: np.ndarray) -> np.ndarray:
    """The second of two classes from this probability up."""
    return (probabilities[:, 1] >= threshold).astype(np.int64)


def _number(value: object, what: str) -> float:
    """The command line gives text."""
    if not isinstance(value, bool) and isinstance(value, str | numbers.Real):
        with suppress(ValueError, OverflowError):
            return float(value)
    raise InputError(f"{what} is a number, and {value!r} is not.")


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)
