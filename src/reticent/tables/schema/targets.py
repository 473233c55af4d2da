"""What a target holds: a number, a time to an event, or the one of two classes that matters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa

from reticent.errors import InputError, suggestion
from reticent.tables.cells.categories import category_key, codes_among, loose_key, word_keys
from reticent.tables.cells.values import (
    TRUTHS,
    finite,
    looks_missing,
    respelled,
    spell,
    text_array,
)
from reticent.tables.schema.columns import Target
from reticent.tables.table import Table

# Targets that are not classes: a number, or the time to an event. Each rule here reads one row alone.

_EVENT_WORDS = "event dead died death deceased expired progression progressed recurred default defaulted"
_CENSORED_WORDS = "censored censor no_event alive living survived diseasefree disease_free event_free"
_MEANINGS = {
    word.replace("_", " "): meaning
    for meaning, words in enumerate((_CENSORED_WORDS, _EVENT_WORDS))
    for word in words.split()
} | {word: place % 2 for place, word in enumerate(TRUTHS)}
# A code beside its label, as in 1:DECEASED, 2 - Dead or Alive (0).
_LABELLED_CODE = re.compile(r"\W*(\d+)\W+(\D+?)\W*|(\D+?)\W+(\d+)\W*")


def _meaning(cell: str) -> float:
    """1 for the event, 0 for none, and NaN for a cell that does not say. A label outranks its code."""
    if found := _LABELLED_CODE.fullmatch(cell):
        return _MEANINGS.get(loose_key(found[2] or found[3]), np.nan)
    if (key := loose_key(category_key(cell))) in ("0", "1"):
        return float(key)
    return _MEANINGS.get(key, np.nan)


def _is_among(text: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    """A labelled code is also named by its code alone, or by its label."""
    parts = (respelled(text, partial(_part, groups)) for groups in ((1, 4), (2, 3)))
    return np.any([codes_among(cells, values) >= 0 for cells in (text, *parts)], axis=0)


def _part(groups: tuple[int, int], cell: str) -> str:
    return (found[groups[0]] or found[groups[1]]) if (found := _LABELLED_CODE.fullmatch(cell)) else cell


@dataclass(frozen=True)
class NumberTarget(Target):
    """It has no classes. All that it holds was declared."""

    kind: ClassVar[str] = "regression"
    classes: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    unit: str = ""  # of measure
    exposure: str = ""  # the column that a count is divided by, to make it a rate

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name, self.exposure) if self.exposure else (self.name,)

    @property
    def why_unusable(self) -> str:
        return f"{self.name!r} is missing, infinite or no number" + f", or {self.exposure!r} is 0" * bool(self.exposure)

    def values(self, table: Table) -> np.ndarray:
        """NaN where there is no finite number. One outside the declared range counts as the nearer end."""
        values = np.clip(table.numbers(self.name, self.unit), *self.bounds or (-np.inf, np.inf))
        if not self.exposure:
            return np.asarray(values)
        exposures = table.numbers(self.exposure)
        return finite(values / np.where(exposures > 0, exposures, np.nan))

    def codes(self, table: Table) -> np.ndarray:
        """0 for a row that can be learnt from, and -1 for any other."""
        return np.where(np.isnan(self.values(table)), -1, 0)


@dataclass(frozen=True)
class TimeTarget(NumberTarget):
    """The time of an event, or if the row is censored, the time up to which it is known not to have happened."""

    kind: ClassVar[str] = "survival"
    event: str = ""
    event_values: tuple[str, ...] = ()  # if the user has said which cells mean the event
    entry: str = ""  # the column of the times from which rows were watched, if that is not 0
    competing: tuple[str, ...] = ()  # the cells that mean another event, which rules this one out

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name, self.event, self.entry) if self.entry else (self.name, self.event)

    @property
    def why_unusable(self) -> str:
        entry = f", or {self.entry!r} is not an earlier time" * bool(self.entry)
        return f"{self.name!r} is missing, negative or infinite, or {self.event!r} does not say what happened{entry}"

    def values(self, table: Table) -> np.ndarray:
        """NaN for a negative time too, and for one that is not after the row's entry."""
        times, entries = table.numbers(self.name, self.unit), self.entries(table)
        return np.where((times >= 0) & ((entries == 0) | (entries < times)), super().values(table), np.nan)

    def entries(self, table: Table) -> np.ndarray:
        """A row that was watched from before time 0 counts from then."""
        return np.maximum(table.numbers(self.entry, self.unit), 0) if self.entry else np.zeros(len(table))

    def events(self, table: Table) -> np.ndarray:
        """1 for the event, 0 for a censored row or a competing event, and NaN for a cell that does not say.

        Once the event's own values are named, any other cell is no event, even an empty one.
        """
        text = table.text(self.event)
        if self.event_values:
            return _is_among(text, self.event_values).astype(float)
        cells = text.dictionary_encode()
        meanings = np.array([_meaning(cell) for cell in cells.dictionary.to_pylist()], dtype=float)
        return np.where(self.is_competing(table), 0, meanings[np.asarray(cells.indices)])

    def is_competing(self, table: Table) -> np.ndarray:
        return _is_among(table.text(self.event), self.competing) if self.competing else np.zeros(len(table), dtype=bool)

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
