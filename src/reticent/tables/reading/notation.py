"""Settling the cells that can be read in two ways, such as 1,234 and 01/02/2024.

The other cells of their column settle them only if a fair share point one way, and none the other. So an added row can
get a file refused, and can never change how another row is read.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reticent.data_file import COMMA, POINT, DataFile
from reticent.errors import InputError
from reticent.progress import if_asked
from reticent.tables.cells import dates, numerals
from reticent.tables.cells.numerals import with_number
from reticent.tables.cells.values import PLAIN_NUMBER, respelled, spell
from reticent.tables.expectation import Layout
from reticent.tables.formats.memory import Batch
from reticent.tables.table import Table

HAS_MARK = r"^[^A-Za-z]*\d[.,]\d[^A-DF-Za-df-z]*$"
_MARK_IN_A_QUANTITY = r"^[<>≤≥~≈A-Z][^\d]{0,4}\d{1,3}[.,]\d{3}(\D|$)|^\d{1,3}[.,]\d{3} ?[A-DF-Za-df-z+*]"
MAY_HAVE_ORDER = r"^\d\d?[-/.]\d\d?[-/.]\d\d"
_MOST_DOUBTS_FOR_A_WITNESS = 20


@dataclass
class Question:
    """Which of two ways one column is written."""

    readings: Callable[[str], Mapping[str, Any]]
    remedy: str
    given: str | None
    witnesses: Counter[str] = field(default_factory=Counter)
    doubts: int = 0
    first_doubt: str = ""

    def weigh(self, counts: Mapping[str, int]) -> dict[str, Mapping[str, Any]]:
        """Note what the cells point to, and return the ones that could be read either way."""
        doubtful = {}
        for cell, count in counts.items():
            found = self.readings(cell)
            if len(found) == 1:
                self.witnesses[next(iter(found))] += count
            elif len(set(found.values())) == 2:
                doubtful[cell], self.doubts = found, self.doubts + count
        return doubtful

    def answer(self) -> str:
        if self.given:
            return self.given
        if len(self.witnesses) == 1 and self.witnesses.total() * _MOST_DOUBTS_FOR_A_WITNESS >= self.doubts:
            return next(iter(self.witnesses))
        others = "others are written both ways" if len(self.witnesses) > 1 else "too few others say which"
        raise InputError(f"{self.first_doubt}, which can be read in two ways, and {others}. {self.remedy}")


class Notation:
    """Follows one table through its batches."""

    def __init__(self, file: DataFile | None, layout: Layout) -> None:
        declare = "or declare the column a category in the schema."
        marks = "Pass --decimal point or --decimal comma," if file else "Convert it to numbers,"
        orders = "Pass --dates day-first or --dates month-first," if file else "Convert it to dates,"
        self._given, given_order = (file.decimal, file.dates) if file else (None, None)
        self._decimals = defaultdict[str, Question](
            lambda: Question(numerals.readings, f"{marks} {declare}", self._given)
        )
        self._orders = defaultdict[str, Question](lambda: Question(dates.moments, f"{orders} {declare}", given_order))
        self._taken_for_points: dict[str, str] = {}
        self._expects_commas, self._source = layout.has_decimal_commas, ""

    def settled(self, batch: Batch, names: Iterable[str]) -> dict[str, pa.Array]:
        """Those of the columns that held a doubtful cell, which is now spelled so that it can be read alone."""
        if batch.table.source != self._source:  # each file of a folder settles its own cells, whoever reads it
            self._source = batch.table.source
            for findings in (self._decimals, self._orders, self._taken_for_points):
                findings.clear()
        changed = {}
        for name in names:
            counts = pc.value_counts(cells := batch.table.columns[name])
            spellings: dict[str, str] = {}
            marked = self._without_plain(_matching(counts, HAS_MARK), batch, name)
            for question, some in (
                (self._decimals[name], marked),
                (self._orders[name], _matching(counts, MAY_HAVE_ORDER)),
            ):
                doubtful = question.weigh(dict(zip(*(part.to_pylist() for part in some.flatten()), strict=True)))
                if doubtful and not question.first_doubt:
                    question.first_doubt = _quoted(batch, name, next(iter(doubtful)))
                if question.first_doubt:  # of an earlier batch too, whose reading this one may contradict
                    way = question.answer()
                    spellings |= {cell: spell(found[way]) for cell, found in doubtful.items()}
            if self._given:  # only the user's word settles the mark in 1,234 kg
                for cell in _matching(counts, _MARK_IN_A_QUANTITY).field("values").to_pylist():
                    spellings[cell] = with_number(cell, partial(_under_mark, self._given))
            if spellings:
                changed[name] = respelled(cells, partial(_new_spelling, spellings))
        self._require_points()
        return changed

    def _without_plain(self, marked: pa.StructArray, batch: Batch, name: str) -> pa.StructArray:
        """1.234 is a little over one, as it is to every program, unless the user says otherwise."""
        if not len(marked):
            return marked
        is_plain = pc.match_substring_regex(marked.field("values"), PLAIN_NUMBER)
        is_unsure = pc.match_substring_regex(marked.field("values"), numerals.POINT_OR_THOUSANDS)
        if sure := pc.sum(marked.field("counts").filter(pc.and_not(is_plain, is_unsure))).as_py():
            self._decimals[name].witnesses[POINT] += sure
        if self._given == COMMA:
            return marked.filter(pc.or_(pc.invert(is_plain), is_unsure))
        if not self._given and name not in self._taken_for_points and len(unsure := marked.filter(is_unsure)):
            self._taken_for_points[name] = _quoted(batch, name, unsure.field("values")[0].as_py())
        return marked.filter(pc.invert(is_plain))

    def _require_points(self) -> None:
        has_commas = any(COMMA in question.witnesses for question in self._decimals.values())
        for name, doubt in self._taken_for_points.items():
            question = self._decimals[name]
            if (has_commas or self._expects_commas) and POINT not in question.witnesses:
                others = "other cells have" if has_commas else "the model's own file had"
                raise InputError(f"{doubt}, and {others} a decimal comma. {question.remedy}")


def first_doubtful(table: Table, names: Iterable[str]) -> str:
    """For rows that come with no file to settle them. It is empty if every cell can be read alone."""
    texts = (cells.unique().to_pylist() for name in names if isinstance(cells := table.columns[name], pa.Array))
    for cell in itertools.chain.from_iterable(texts):
        if not cell.replace(".", "", 1).lstrip("+-").isdecimal() and any(
            len(set(read(cell).values())) == 2 for read in (numerals.readings, dates.moments)
        ):
            return str(cell)
    return ""


def _matching(counts: pa.StructArray, pattern: str) -> pa.StructArray:
    return counts.filter(pc.match_substring_regex(counts.field("values"), pattern))


def _under_mark(mark: str, number: str) -> str:
    found = numerals.readings(number)
    return spell(found[mark]) if len(set(found.values())) == 2 else number


def _new_spelling(spellings: Mapping[str, str], cell: str) -> str:
    return spellings.get(cell, cell)


def _quoted(batch: Batch, name: str, cell: str) -> str:
    # Every cell of that shape is as doubtful, so the shape alone names the cause.
    shown = if_asked(repr(cell), f"a cell like {re.sub('[0-9]', '#', cell)!r}")
    return f"{batch.place(pc.index(batch.table.columns[name], cell).as_py())} has {shown} in {name!r}"
