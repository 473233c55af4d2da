"""Checks of all the rows together, for mistakes that would make the guarantee false or waste the charge.

A screen can only get the file refused, before the charge. It changes nothing about a file that passes.
"""

import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reticent.errors import InputError, suggestion
from reticent.progress import logs_private
from reticent.tables.cells.categories import codes_among, count_values, merged_spellings
from reticent.tables.cells.values import has_label, looks_like_prose, looks_missing, spell, text_array
from reticent.tables.id_names import may_name_a_person, names_a_person, names_a_thing, names_an_id
from reticent.tables.reading.task import Task, TaskRequest
from reticent.tables.repeats import CHANCE, are_shared_beyond_chance, cell_hashes, row_hashes
from reticent.tables.schema.inference import holds_row_numbers
from reticent.tables.schema.targets import is_cut, plain_order, unclear_threshold
from reticent.tables.table import Table
from reticent.tables.units import nameless_rows, unit_ids

# Letters and then a serial number, a long hexadecimal string, or an e-mail address.
_SHAPE_OF_AN_ID = r"^([A-Za-z]+[-_]?\d{5,}|[A-Za-z]{2,}[-_]?\d{4}|[0-9a-fA-F-]{24,}|[^@\s]+@[^@\s]+\.\w+)$"
_ROWS_LOOKED_AT = 500
_MOST_CATEGORIES = 30  # a column with no more values than this is no list of people, unless its name says so
# Where only the cells suggest ids, they are taken for people's if a value has at most so many rows on average.
_MOST_ROWS_OF_A_PERSON = 4
_MANY_PEOPLE = 500  # or if there are more values than this, and the name does not say that they are things
_MOST_ROWS_WITHOUT_AN_ID = 0.05
_ROWS_ARE_PEOPLE = "If each row is a different person, pass --unit ''."


class Screen(Protocol):
    def keys(self, rows: Table) -> np.ndarray:
        """What it needs to know of some of the rows. The table may come in parts, in any order."""

    def judge(self, keys: np.ndarray) -> None:
        """Raises InputError, given the keys of all parts."""


def id_screens(head: Table, unit: str | None) -> list[Screen]:
    """For a run that was given no unit. `unit` is the one that the header chose, if any."""
    if unit is not None:
        _require_usable_ids(head, unit)
        return []
    screens: list[Screen] = []
    for name in (name for name in head.names if not head.vector_shape(name)):
        if names_a_person(name):
            screens.append(RepeatedIds(name))
        elif may_name_a_person(name) and not _mostly(head, name, looks_like_prose):
            screens.append(RepeatedIds(name, _MOST_CATEGORIES))
        elif names_an_id(name) or _mostly(head, name, _looks_like_id):
            enough = math.inf if names_a_thing(name) else _MANY_PEOPLE
            screens.append(RepeatedIds(name, _MOST_CATEGORIES, 1 / _MOST_ROWS_OF_A_PERSON, enough))
    return screens


@dataclass(frozen=True)
class RepeatedIds:
    """Someone with ten rows would have ten times the ε, and their rare values could be published."""

    column: str
    fewest_values: int = 0
    least_share_distinct: float = 0
    enough_values: float = math.inf  # whatever their share

    def keys(self, rows: Table) -> np.ndarray:
        return _id_hashes(rows, self.column)

    def judge(self, keys: np.ndarray) -> None:
        if (
            max(self.fewest_values, min(self.least_share_distinct * len(keys), self.enough_values))
            < len(pd.unique(keys))
            < len(keys)
        ):
            raise InputError(
                f"{self.column!r} looks like people's ids, and some of them repeat. Each row would be protected alone, "
                f"which does not protect a person. Pass --unit {shlex.quote(self.column)}. {_ROWS_ARE_PEOPLE}"
            )


def _id_hashes(rows: Table, name: str) -> np.ndarray:
    ids = unit_ids(rows := rows.filled_out([name]).select([name]), name)
    hashes = pd.util.hash_array(ids.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(hashes[np.asarray(ids.indices)][~nameless_rows(rows, name)])


@dataclass(frozen=True)
class PublicPeople:
    """A person's other rows say much about their private ones."""

    unit: str
    public: np.ndarray

    @classmethod
    def of(cls, public: Table, unit: str) -> "PublicPeople":
        return cls(unit, _id_hashes(public, unit))

    def keys(self, rows: Table) -> np.ndarray:
        return np.isin(_id_hashes(rows, self.unit), self.public)

    def judge(self, keys: np.ndarray) -> None:
        if keys.any():
            raise InputError(
                f"Some ids in {self.unit!r} are in both the public rows and the private ones. Public rows get no "
                "protection. Leave out --public; or if those are other people, delete that column from the public rows."
            )


@dataclass(frozen=True)
class PublicOverlap:
    """Public rows get no protection, and parts of them end up in the model."""

    columns: tuple[str, ...]
    public: np.ndarray
    chance_of_a_match: float  # between two rows, if the columns were independent

    @classmethod
    def all(cls, public: Table, private: Table, features: Iterable[str]) -> list["PublicOverlap"]:
        """With and without the columns that number the rows, since a copy may have been numbered afresh."""
        some = private.take(np.arange(min(len(private), 20 * _ROWS_LOOKED_AT)))
        named = tuple(name for name in features if not (may_name_a_person(name) or names_an_id(name)))
        others = tuple(name for name in named if some.vector_shape(name) or not holds_row_numbers(some.numbers(name)))
        counts = {name: np.unique(cell_hashes(some, name), return_counts=True)[1] for name in named}
        chances = {name: float(np.sum((own / max(len(some), 1)) ** 2)) for name, own in counts.items()}
        return [
            cls(columns, row_hashes(public, columns), math.prod(chances[name] for name in columns))
            for columns in dict.fromkeys([named, others])
        ]

    def keys(self, rows: Table) -> np.ndarray:
        return row_hashes(rows, self.columns)

    def judge(self, keys: np.ndarray) -> None:
        if not np.isin(self.public, keys).any():
            return
        # Where no two rows could be equal by chance, and no two private rows are, even one match is a copy.
        is_any_a_copy = self.chance_of_a_match * len(keys) * len(self.public) < CHANCE and pd.Index(keys).is_unique
        sides = np.repeat([0, 1], [len(keys), len(self.public)])
        if is_any_a_copy or are_shared_beyond_chance(np.concatenate([keys, self.public]), sides):
            raise InputError(
                "More of the public rows are also private rows than chance would give. Public rows get no protection, "
                "and parts of them are published. Leave out --public, or give rows from another source."
            )


def label_screens(task: Task, request: TaskRequest) -> list[Screen]:
    screens: list[Screen] = []
    for name in () if task.numeric else task.targets:
        named = [] if task.positive is None else [task.positive]
        named += [] if len(task.targets) > 1 else map(spell, request.weighted_labels)
        wanted = (task.classes,) if task.classes else tuple((label,) for label in named)
        must_be_plain = is_cut(request.threshold) and not task.classes and task.positive is None
        screens += [KnownLabels(name, wanted, must_be_plain)] * bool(wanted or must_be_plain)
    return screens


@dataclass(frozen=True)
class KnownLabels:
    column: str
    wanted: tuple[tuple[str, ...], ...]  # of each group, some row must hold one
    must_be_plain: bool = False  # whether the two commonest must be a no and a yes

    def keys(self, rows: Table) -> np.ndarray:
        text = rows.text(self.column)
        return np.array(list(count_values(text.filter(has_label(text))).items()), dtype=object).reshape(-1, 2)

    def judge(self, keys: np.ndarray) -> None:
        counts = pd.Series(keys[:, 1], keys[:, 0]).groupby(level=0).sum().to_dict()
        labels = sorted(counts, key=lambda label: -counts[label])
        for group in self.wanted:
            if not (codes_among(text_array(labels), group) >= 0).any():
                advice = suggestion(group[0], labels, may_list=logs_private()) or "Spell it as the file does."
                raise InputError(
                    f"No row has the label {' or '.join(map(repr, group[:4]))} in {self.column!r}. {advice}"
                )
        merged = merged_spellings(counts)
        if self.must_be_plain and not plain_order(sorted(merged, key=lambda label: -merged[label])[:2]):
            raise unclear_threshold(f"the labels in {self.column!r}")


def _require_usable_ids(head: Table, unit: str) -> None:
    """Nobody asked for this unit, so it must not cost rows in silence."""
    remedy = f"To leave those rows out, pass --unit {shlex.quote(unit)}. {_ROWS_ARE_PEOPLE}"
    if nameless_rows(head, unit).sum() > _MOST_ROWS_WITHOUT_AN_ID * len(head):
        raise InputError(f"{unit!r} is named as people's ids, and many rows have none. {remedy}")
    if len(unit_ids(head, unit).dictionary) <= _MOST_CATEGORIES < len(head) / _MOST_ROWS_OF_A_PERSON:
        raise InputError(
            f"{unit!r} is named as people's ids, and holds too few different ones to learn from privately. "
            f"Name the real ids with --unit. {_ROWS_ARE_PEOPLE}"
        )


def _mostly(table: Table, name: str, test: Callable[[pa.Array], np.ndarray]) -> bool:
    if not isinstance(cells := table.columns[name], pa.Array):
        return False
    some = cells[:_ROWS_LOOKED_AT]
    some = some.filter(~looks_missing(some))
    return bool(test(some).sum() > 0.8 * len(some))


def _looks_like_id(text: pa.Array) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, _SHAPE_OF_AN_ID))
