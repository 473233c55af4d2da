"""What a target holds: a number, a time to an event, or the one of two classes that matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc

from reticent.errors import InputError, suggestion
from reticent.tables.cells.categories import codes_among, word_keys
from reticent.tables.cells.values import looks_missing, parse_numbers, parse_truths, spell, text_array
from reticent.tables.schema.columns import Target
from reticent.tables.table import Table

# Targets that are not classes: a number, or the time to an event. Each rule here reads one row alone.

_EVENT_WORDS = ("event", "dead", "died", "death", "deceased")
_CENSORED_WORDS = ("censored", "censor", "no event", "alive", "living", "survived")


@dataclass(frozen=True)
class NumberTarget(Target):
    """It has no classes. All that it holds was declared."""

    kind: ClassVar[str] = "regression"
    classes: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    unit: str = ""  # of measure

    @property
    def why_unusable(self) -> str:
        return f"{self.name!r} is missing, infinite or no number"

    def values(self, table: Table) -> np.ndarray:
        """NaN where there is no finite number. One outside the declared range counts as the nearer end."""
        return np.asarray(np.clip(table.numbers(self.name, self.unit), *self.bounds or (-np.inf, np.inf)))

    def codes(self, table: Table) -> np.ndarray:
        """0 for a row that can be learnt from, and -1 for any other."""
        return np.where(np.isnan(self.values(table)), -1, 0)


@dataclass(frozen=True)
class TimeTarget(NumberTarget):
    """The time of an event, or if the row is censored, the time up to which it is known not to have happened."""

    kind: ClassVar[str] = "survival"
    event: str = ""
    event_values: tuple[str, ...] = ()  # if the user has said which cells mean the event

    @property
    def columns(self) -> tuple[str, ...]:
        return self.name, self.event

    @property
    def why_unusable(self) -> str:
        return f"{self.name!r} is missing, negative or infinite, or {self.event!r} does not say what happened"

    def values(self, table: Table) -> np.ndarray:
        """NaN for a negative time too."""
        return np.where(table.numbers(self.name, self.unit) < 0, np.nan, super().values(table))

    def events(self, table: Table) -> np.ndarray:
        """1 for the event, 0 for a censored row, and NaN for a cell that does not say."""
        text = table.text(self.event)
        if self.event_values:
            is_event = codes_among(text, self.event_values) >= 0
            return np.where(~is_event & looks_missing(text), np.nan, is_event)
        numbers, words = parse_numbers(text), pc.utf8_lower(text)
        events = np.where(np.isin(numbers, (0, 1)), numbers, parse_truths(text))
        for meaning, known in enumerate((_CENSORED_WORDS, _EVENT_WORDS)):
            events[np.asarray(pc.is_in(words, text_array(known)))] = meaning
        return events

    def is_unclear(self, table: Table) -> np.ndarray:
        """Whether the event's cell is filled with something that has no fixed meaning."""
        return np.asarray(np.isnan(self.events(table)) & ~looks_missing(table.text(self.event)))

    def codes(self, table: Table) -> np.ndarray:
        """1 for a row with the event, 0 for a censored one, and -1 for one that cannot be learnt from."""
        events = self.events(table)
        codes = np.where(np.isnan(self.values(table)) | np.isnan(events), -1, events).astype(np.int64)
        if self.bounds:  # an event after the declared range is beyond what is followed
            codes[(codes == 1) & (table.numbers(self.name, self.unit) > self.bounds[1])] = 0
        return codes


# Which of two classes matters. It is always the second: thresholds, points and constraints are on it.

_NO, _YES = ("0", "n", "f"), ("1", "y", "t")  # as `word_keys` spells them


def plain_order(labels: Sequence[str]) -> tuple[str, str] | None:
    """The no and then the yes, if that is what the two labels are, as with 0 and 1, or false and true."""
    keys = word_keys(text_array(labels)).to_pylist()
    no, yes = ([label for label, key in zip(labels, keys, strict=True) if key in side] for side in (_NO, _YES))
    return (no[0], yes[0]) if len(labels) == 2 and no and yes else None


def with_positive_last(classes: Sequence[str], positive: object) -> tuple[str, ...]:
    place = int(codes_among(text_array([spell(positive)]), tuple(classes))[0])
    if place < 0:
        raise InputError(f"The positive label {positive!r} is not a class. {suggestion(spell(positive), classes)}")
    return (*classes[:place], *classes[place + 1 :], classes[place])


def in_order(classes: Sequence[str], declared: Sequence[str] | None, positive: object) -> tuple[str, ...]:
    """The `positive` class goes last. Without one, the order is the declared one; or else a no goes before a yes."""
    if positive is not None:
        return with_positive_last(classes, positive)
    if declared and set(places := codes_among(text_array(declared), tuple(classes))) == set(range(len(classes))):
        return tuple(classes[place] for place in dict.fromkeys(places))
    return plain_order(classes) or tuple(classes)


def other_side(threshold: float) -> float:
    """The same threshold, on the other of two classes. It is rounded, so that it can be typed."""
    return float(f"{1 - threshold:.15g}")


def is_cut(threshold: float | None) -> bool:
    """Whether it matters which class the threshold is on."""
    return threshold is not None and threshold != 0.5


def unclear_threshold(labels: str) -> InputError:
    return InputError(
        f"A threshold is on the probability of one class, and {labels} do not say which. "
        "Name that class with --positive."
    )
