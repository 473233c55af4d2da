"""Rows of a table as points that an attack can move, and back again."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reticent.audit.game import Space
from reticent.errors import InputError
from reticent.tables import (
    CategoryColumn,
    Column,
    NumberColumn,
    Table,
    codes_among,
    count_values,
    infer_column,
    text_array,
)


@dataclass(frozen=True)
class Reach:
    """How far an attacker may move from a row."""

    distance: float = 0.1  # of each number's range
    changes: int = 2  # categories
    fixed: Collection[str] = ()
    unrestricted: bool = False

    def describe(self) -> str:
        fixed = f"; fixed: {', '.join(self.fixed)}" if self.fixed else ""
        if self.unrestricted:
            return f"unrestricted, within each column's range and categories{fixed}"
        return f"within a distance: {self.distance:.0%} of each number's range, and {self.changes} categories{fixed}"


@dataclass(frozen=True)
class _Part:
    """One column's place in a point."""

    name: str
    place: slice
    shape: tuple[int, ...]
    values: pa.Array | None  # of a category
    low: float
    high: float
    is_whole: bool


class Coder:
    """Text, sparse vectors, fixed columns and missing numbers stay as they are."""

    def __init__(self, table: Table, known: Mapping[str, Column | None], reach: Reach) -> None:
        self._parts: list[_Part] = []
        for name in (name for name in known if name not in reach.fixed):
            if part := _part(table, name, known[name], self._parts[-1].place.stop if self._parts else 0):
                self._parts.append(part)
        widths = [part.place.stop - part.place.start for part in self._parts]
        lows, highs, is_category, is_whole = (
            np.repeat(values, widths)
            for values in (
                [part.low for part in self._parts],
                [part.high for part in self._parts],
                np.array([part.values is not None for part in self._parts], dtype=bool),
                np.array([part.is_whole for part in self._parts], dtype=bool),
            )
        )
        radii = (highs - lows) * np.where(is_category | reach.unrestricted, 1, reach.distance)
        radii = np.where(is_whole & (radii > 0), np.maximum(np.floor(radii), 1), radii)  # a flag may be flipped
        is_image = len(self._parts) == 1 and len(self._parts[0].shape) in (2, 3)
        changes = len(lows) if reach.unrestricted else reach.changes
        self.space = Space(lows, highs, radii, is_category, is_whole, changes, self._parts[0].shape if is_image else ())
        if not len(self.space.movable):
            raise InputError("No column is left for an attack to move. It needs numbers, categories or dense vectors.")

    def points(self, table: Table) -> np.ndarray:
        columns = []
        for part in self._parts:
            if part.values is not None:
                cells = codes_among(table.text(part.name), tuple(part.values.to_pylist()))
            else:
                cells = table.columns[part.name] if part.shape else table.numbers(part.name)
            columns.append(np.nan_to_num(cells.reshape(len(table), -1).astype(float), nan=part.low))
        return np.hstack(columns)

    def rows_like(self, starts: Table) -> Callable[[np.ndarray], Table]:
        """A function from games by inputs by columns to a table, with the rest of each row taken from its start."""
        numbers = [part.name for part in self._parts if part.values is None and not part.shape]
        missing = {name: np.isnan(starts.numbers(name)) for name in numbers}
        carried = starts.select(name for name in starts.names if name not in {part.name for part in self._parts})

        def to_table(points: np.ndarray) -> Table:
            flat, game = points.reshape(-1, points.shape[2]), np.repeat(np.arange(len(points)), points.shape[1])
            columns = carried.take(game).columns
            for part in self._parts:
                cells = flat[:, part.place].reshape(len(flat), *part.shape)
                if part.values is not None:
                    columns[part.name] = part.values.take(cells.astype(np.int64))
                else:
                    columns[part.name] = cells if part.shape else np.where(missing[part.name][game], np.nan, cells)
            return Table(columns, len(flat))

        return to_table


def _part(table: Table, name: str, known: Column | None, start: int) -> _Part | None:
    shape, place = table.vector_shape(name), slice(start, start + math.prod(table.vector_shape(name)))
    if shape:
        cells = table.columns[name]
        if not isinstance(cells, np.ndarray):
            return None
        return _Part(
            name, place, shape, None, float(np.nanmin(cells)), float(np.nanmax(cells)), cells.dtype.kind in "iu"
        )
    column = infer_column(table, name, known)
    if isinstance(column, CategoryColumn):
        values = list(count_values(table.text(name)))
        return _Part(name, place, (), text_array(values), 0, len(values) - 1, True)
    if isinstance(column, NumberColumn) and column.bounds:
        is_whole = not np.nansum(table.numbers(name) % 1) and not any(bound % 1 for bound in column.bounds)
        return _Part(name, place, (), None, *column.bounds, is_whole)
    return None
