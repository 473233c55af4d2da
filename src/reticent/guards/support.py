"""The rows that a fit has evidence on. A guard answers no others, so a caller gains nothing by blanking a field."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.vectors import VectorEncoding
from reticent.tables import Column, NumberColumn, Table, looks_missing
from reticent.tables.cells.categories import loose_key

_USUAL, _BLANK, _FIRST_VALUE = range(3)  # kinds of cell; for a category, the first is any that the encoder omits
_LEAST_BLANK_SHARE = 0.005  # rarer blanks are accidents, which say nothing about a caller who leaves the field blank
_LEAST_KNOWN_SHARE = 0.1  # a column with fewer known cells is as good as an identifier
_NOTICEABLE_SHARE = 0.01
_NO_RADIUS = 1e12  # a vector is shortened only if it is longer than this


@dataclass(frozen=True)
class Support:
    """It owes nothing to the labels, so leaving the other rows out of a fit does not bias a true model."""

    FEW: ClassVar[int] = 5  # the rows that count as evidence, where no error has to be estimated from them alone
    encoder: Encoder  # it neither clips nor hides any cell of a row that has evidence
    known: tuple[np.ndarray, ...]  # for each column, whether each kind of cell has evidence
    most_blanks: int  # in one row
    left_out: tuple[str, ...] = ()  # columns whose values are nearly all rare

    @classmethod
    def fit(
        cls, encoder: Encoder, table: Table, declared: Mapping[str, Column | None], fewest: int, *, pools: bool = False
    ) -> "Support":
        """Evidence takes `fewest` rows. A model that `pools` learns the categories that its encoder omits as one."""
        fewest = min(fewest, len(table) // 20 + 1)
        columns, known, left_out, blanks = [], [], [], np.zeros(len(table), dtype=int)
        for column in encoder.columns:
            column = _unclipped(column, table, declared.get(column.name), fewest)
            kinds, is_blank = _kinds(column, table)[0], _blank_kinds(column)
            counts = np.bincount(kinds, minlength=len(is_blank))
            is_known = counts >= np.where(is_blank, max(fewest, _LEAST_BLANK_SHARE * len(table)), fewest)
            if isinstance(column, CategoryEncoding):
                is_known[_USUAL] &= pools
                if not pools and is_known[kinds].mean() < _LEAST_KNOWN_SHARE:
                    left_out.append(column.name)
                    continue
            columns.append(column)
            known.append(is_known)
            blanks += is_blank[kinds]
        support = cls(Encoder(tuple(columns)), tuple(known), int(np.sort(blanks)[-fewest]), tuple(left_out))
        if not support.holds(table).any():
            raise InputError("Every row holds some rare value. Add rows, or ignore some columns in --schema.")
        return support

    def holds(self, table: Table) -> np.ndarray:
        unknown, blanks = self._unknown_cells(table)
        return np.asarray(~unknown.any(axis=0) & (blanks <= self.most_blanks))

    def costly_columns(self, table: Table) -> tuple[str, ...]:
        """Those whose cells leave a noticeable share of these rows without evidence, the worst first."""
        shares = self._unknown_cells(table)[0].mean(axis=1)
        return tuple(self.encoder.names[place] for place in np.argsort(-shares) if shares[place] >= _NOTICEABLE_SHARE)

    def _unknown_cells(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Columns by rows; and the number of blanks in each row."""
        unknown, blanks = np.empty((len(self.known), len(table)), dtype=bool), np.zeros(len(table), dtype=int)
        for place, (column, is_known) in enumerate(zip(self.encoder.columns, self.known, strict=True)):
            kinds, is_beyond = _kinds(column, table)
            unknown[place] = ~is_known[kinds] | is_beyond
            blanks += _blank_kinds(column)[kinds]
        return unknown, blanks


def _unclipped(column: Encoding, table: Table, declared: Column | None, fewest: int) -> Encoding:
    if isinstance(column, NumberEncoding):
        low, high = _limits(column.numbers(table), declared, fewest)
        inner = column.knots[1:-1]
        knots = np.r_[low, inner[(low < inner) & (inner < high)], high]
        return replace(column, knots=knots, heights=(knots - column.mean) / column.scale, marks_missing=True)
    if isinstance(column, CategoryEncoding) and not _blank_kinds(column)[_FIRST_VALUE:].any():
        return replace(column, values=(*column.values, ""))
    return replace(column, radius=_NO_RADIUS) if isinstance(column, VectorEncoding) else column


def _limits(numbers: np.ndarray, declared: Column | None, fewest: int) -> tuple[float, float]:
    """The range without its few most extreme numbers, and as much again on each side, as later dates need.

    No wild number can then decide a weight. A column of two values gets no more room, and one that was never negative
    gets none below 0, where a caller could put a code for a blank.
    """
    ordered = np.sort(numbers[~np.isnan(numbers)])
    if not len(ordered):
        return 0.0, 0.0
    trim = min(fewest, (len(ordered) + 1) // 2)
    low, high = ordered[trim - 1], ordered[-trim]
    room = high - low if ((low < ordered) & (ordered < high)).any() else 0.0
    bounds = (declared.bounds if isinstance(declared, NumberColumn) else None) or (-np.inf, np.inf)
    lowest = max(low - room, 0) if low >= 0 else low - room
    return float(np.clip(lowest, *bounds)), float(np.clip(high + room, *bounds))


def _kinds(column: Encoding, table: Table) -> tuple[np.ndarray, np.ndarray | bool]:
    """Each cell's kind, and whether it is a number beyond the limits. An unreadable number counts as blank."""
    if isinstance(column, CategoryEncoding):
        codes = column.codes(table)
        return np.where(codes < 0, _USUAL, _FIRST_VALUE + codes), False
    if isinstance(column, NumberEncoding):
        numbers, words = column.numbers(table), column.word_codes(table)
        kinds = np.where(words < 0, np.where(np.isnan(numbers), _BLANK, _USUAL), _FIRST_VALUE + words)
        return kinds, (numbers < column.knots[0]) | (numbers > column.knots[-1])
    cells, is_blank = table.columns[column.name], np.zeros(len(table), dtype=bool)
    if not table.vector_shape(column.name):
        is_blank = looks_missing(table.text(column.name))
    elif isinstance(cells, np.ndarray):
        is_blank = np.asarray(~np.isfinite(cells).all(axis=tuple(range(1, cells.ndim))))
    return np.where(is_blank, _BLANK, _USUAL), False


def _blank_kinds(column: Encoding) -> np.ndarray:
    """Whether each kind of cell in this column is a blank."""
    values = column.values if isinstance(column, CategoryEncoding) else getattr(column, "words", ())
    return np.array([False, True, *(not loose_key(value) for value in values)])
