"""One schema for sources whose columns differ, and each source's rows under it."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reticent.combining.origin import knowledge
from reticent.errors import InputError
from reticent.features.columns import Encoding, NumberEncoding
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.made_up import ANYTHING_ELSE
from reticent.features.unread_cells import columns_of
from reticent.models.predictors import KernelModel
from reticent.models.student import Head
from reticent.profiles.reference import STAND_INS, Reference
from reticent.runs.receipt import Source
from reticent.tables import (
    CategoryColumn,
    Cells,
    Column,
    DateColumn,
    NumberColumn,
    Table,
    Target,
    TextColumn,
    codes_among,
    joined,
    looks_missing,
    parse_numbers,
    spell,
    text_array,
)
from reticent.tables.cells.numerals import UNIT_NAMED, are_convertible

_ROWS, _FEWEST_AMOUNTS = 2500, 20
_CLEAR_RANGES = 350  # units times μ. With less, a range may be known only to within a power of four


class Side(NamedTuple):
    name: str
    encoder: Encoder
    rows: Table
    weight: float
    signal: float = math.inf  # units times μ, of the run that knew its columns best


class SourceColumns(NamedTuple):
    rows: Table  # the side's own, in every column of the union
    lacks: tuple[str, ...]  # columns whose cells are borrowed from other sides


@dataclass(frozen=True)
class Union:
    reference: Reference  # its rows are a mixture of all sides'
    views: list[SourceColumns]
    notes: list[str]

    @classmethod
    def of(
        cls,
        sides: Sequence[Side],
        names: Sequence[str],
        generator: np.random.Generator,
        declared: Mapping[str, Column] | None = None,
    ) -> "Union":
        """In these columns, each of which some side reads."""
        schemas, schema, notes = [columns_of(side.encoder) for side in sides], {}, []
        cells: list[dict[str, Cells]] = [{} for _ in sides]
        for name in names:
            held = {place: own[name] or TextColumn() for place, own in enumerate(schemas) if name in own}
            schema[name], readers = _merged(held, [side.weight for side in sides])
            schema[name] = (declared or {}).get(name, schema[name])
            for place in readers:
                cells[place][name] = _converted(sides[place].rows, name, held[place], schema[name])
            if isinstance(column := schema[name], CategoryColumn):
                lists = {place: getattr(held[place], "values", ()) for place in readers}
                _name_others(name, column.values or (), lists, cells, [side.weight for side in sides], generator)
            if others := [sides[place].name for place in held if place not in readers]:
                notes.append(f"The column {name!r} has another type in {', '.join(others)}, where it is not used.")
        weights, views = np.array([side.weight for side in sides]), []
        for side, own in zip(sides, cells, strict=True):
            lacks = tuple(name for name in names if name not in own)
            borrowed = {}
            for name in lacks:
                holders = [place for place, held_cells in enumerate(cells) if name in held_cells]
                tables = [Table({name: cells[place][name]}, len(sides[place].rows)) for place in holders]
                borrowed[name] = _mixture(tables, weights[holders], len(side.rows), generator).columns[name]
            views.append(SourceColumns(Table(own | borrowed, len(side.rows)).select(names), lacks))
        rows = _mixture([view.rows for view in views], weights, _ROWS, generator)
        rows.source = STAND_INS
        return cls(_reference(schema, rows, sides, cells), views, notes)


def require_same_scales(sides: Sequence[Side], names: Sequence[str]) -> None:
    """A column that is several times as large at one site, and of the same shape, is likely to be in another unit."""
    by_stem: dict[str, str] = {}
    for name in names:
        stem, _, last = re.sub(r"[\W_]+", " ", name).strip().rpartition(" ")
        other = by_stem.setdefault(stem.casefold(), name) if stem and last.lower() in UNIT_NAMED else name
        if other != name and not any({name, other} <= set(side.encoder.names) for side in sides):
            raise InputError(
                f"{other!r} and {name!r} seem to be one column in two units. Convert it at one site, give it the "
                "other's name, and train again. If they are different columns, pass --same-units."
            )
        held = [(s, c) for s in sides for c in s.encoder.columns if c.name == name and type(c) is NumberEncoding]
        for (first, ours), (second, theirs) in itertools.combinations(held, 2):
            if ours.unit and theirs.unit:
                is_unlike = not are_convertible(ours.unit, theirs.unit)
            else:
                both = ours.numbers(first.rows), theirs.numbers(second.rows)
                is_unlike = _are_rescaled(
                    *both, is_rough=min(first.signal, second.signal) < _CLEAR_RANGES
                ) or _are_recoded(*both)
            if is_unlike:
                raise InputError(
                    f"{name!r} seems to be in different units, or coded differently, in {first.name} and "
                    f"{second.name}. Convert it at one site and train again. If the units are the same, and the "
                    "people differ, pass --same-units."
                )


def _are_rescaled(*columns: np.ndarray, is_rough: bool) -> bool:
    positive = [numbers[numbers > 0] for numbers in columns]
    if min(len(np.unique(numbers)) for numbers in positive) < _FEWEST_AMOUNTS:
        return False
    low, high = sorted((np.log(np.quantile(numbers, [0.25, 0.5, 0.75])) for numbers in positive), key=np.sum)
    spreads = np.ptp([low, high], axis=1)
    return bool(
        high[0] > low[2] and high[1] - low[1] > np.log(8 if is_rough else 2) and spreads.max() < 2 * spreads.min()
    )


def _are_recoded(*columns: np.ndarray) -> bool:
    """Whether a flag is 0 and 1 at one site, and 1 and 2 at the other."""
    counts = (np.unique(numbers[~np.isnan(numbers)], return_counts=True) for numbers in columns)
    return {tuple(values[own > 0.03 * own.sum()]) for values, own in counts} == {(0, 1), (1, 2)}


def _merged(held: Mapping[int, Column], weights: Sequence[float]) -> tuple[Column, list[int]]:
    """The column, and the sides that read it so. Small tables may take the same few numbers for categories."""
    has_numbers = any(type(column) is NumberColumn for column in held.values())
    held = {place: (has_numbers and _as_numbers(column)) or column for place, column in held.items()}
    kind = max(map(type, held.values()), key=lambda kind: sum(weights[p] for p in held if type(held[p]) is kind))
    readers = sorted((place for place in held if type(held[place]) is kind), key=lambda place: -weights[place])
    columns = [held[place] for place in readers]
    if categories := [column.values or () for column in columns if isinstance(column, CategoryColumn)]:
        values = categories[0]
        for more in categories[1:]:
            values += tuple(
                value for value, code in zip(more, codes_among(text_array(more), values), strict=True) if code < 0
            )
        return CategoryColumn(values), readers
    if numbers := [column for column in columns if isinstance(column, NumberColumn)]:
        unit = next((column.unit for column in numbers if column.unit), "")
        ends = np.array([_in_unit(np.array(column.bounds), column.unit, unit) for column in numbers])
        fits = ~np.isnan(ends).any(axis=1)  # not so for a length among weights
        words = tuple(dict.fromkeys(word for column in numbers for word in column.words))
        bounds = float(ends[fits].min()), float(ends[fits].max())
        return replace(numbers[0], bounds=bounds, unit=unit, words=words), np.array(readers)[fits].tolist()
    return columns[0], readers


def _as_numbers(column: Column) -> NumberColumn | None:
    if not isinstance(column, CategoryColumn):
        return None
    values = text_array(column.values or ())
    numbers = parse_numbers(values)[~np.asarray(looks_missing(values))]
    return NumberColumn((numbers.min(), numbers.max())) if len(numbers) and not np.isnan(numbers).any() else None


def _in_unit(numbers: np.ndarray, unit: str, wanted: str) -> np.ndarray:
    if not unit or unit == wanted:
        return numbers
    cells = text_array(["" if np.isnan(number) else f"{spell(number)} {unit}" for number in numbers])
    return Table({"": cells}, len(numbers)).numbers("", wanted)


def _converted(rows: Table, name: str, own: Column, column: Column) -> Cells:
    if isinstance(column, NumberColumn) and not isinstance(column, DateColumn):
        if not isinstance(own, NumberColumn):
            return rows.numbers(name)
        if own.unit not in ("", column.unit):
            return _in_unit(rows.numbers(name, own.unit), own.unit, column.unit)
    return rows.columns[name]


def _name_others(
    name: str,
    values: tuple[str, ...],
    lists: Mapping[int, tuple[str, ...]],
    cells: list[dict[str, Cells]],
    weights: Sequence[float],
    generator: np.random.Generator,
) -> None:
    """What one side could only count as "any other" is mostly a value that another side was able to name."""
    codes = {place: codes_among(cells[place][name], values) % (len(values) + 1) for place in lists}
    shares = np.array([np.bincount(own, minlength=len(values) + 1) / len(own) for own in codes.values()])
    knows = np.array([codes_among(text_array(values), own) >= 0 for own in lists.values()])
    trust = knows * np.array([weights[place] for place in lists])[:, None]
    usual = (trust * shares[:, :-1]).sum(axis=0) / (trust.sum(axis=0) + 1e-12)
    for (place, own), is_known in zip(codes.items(), knows, strict=True):
        chances = np.r_[usual * ~is_known, max(1 - usual.sum(), 0.005)]
        own[own == len(values)] = generator.choice(len(chances), (own == len(values)).sum(), p=chances / chances.sum())
        cells[place][name] = text_array([*values, ANYTHING_ELSE]).take(own)


def _mixture(tables: Sequence[Table], weights: np.ndarray, count: int, generator: np.random.Generator) -> Table:
    counts = np.diff(np.round(np.r_[0, weights.cumsum()] / weights.sum() * count)).astype(int)
    parts = [
        table.take(np.resize(generator.permutation(len(table)), own)) for table, own in zip(tables, counts, strict=True)
    ]
    return joined(parts).take(generator.permutation(count))


def _reference(
    schema: dict[str, Column], rows: Table, sides: Sequence[Side], cells: Sequence[Mapping[str, Cells]]
) -> Reference:
    """Numbers and categories are encoded afresh. Text and vectors keep the encoding that their weights are for."""
    encodings: dict[str, Encoding] = {}
    holders: dict[str, str] = {}
    for side, own in zip(sides, cells, strict=True):
        for column in side.encoder.columns:
            if column.name in own and not isinstance(schema[column.name], NumberColumn | CategoryColumn):
                if not _are_alike(encodings.setdefault(column.name, column), column):
                    raise InputError(
                        f"{holders[column.name]} and {side.name} turn {column.name!r} into different vectors. "
                        "Train one model first, and the others with --from it."
                    )
                holders.setdefault(column.name, side.name)
    kept = tuple(encodings)
    if scalars := {name: column for name, column in schema.items() if name not in kept}:
        encodings |= {c.name: c for c in fit_encoder(scalars, rows, Representation(), made_up=True).columns}
    return Reference(schema, rows, Encoder(tuple(encodings[name] for name in schema)), STAND_INS, kept)


def _are_alike(first: Encoding, second: Encoding) -> bool:
    names = [part.name for part in fields(first)]  # type: ignore[arg-type]
    return type(first) is type(second) and all(
        np.array_equal(getattr(first, name), getattr(second, name)) for name in names
    )


# One source's model of one target, on rows like its own, in the terms of the model that is being made.

_LEAST_CHANCE = 1e-3  # a tree's certainty must not outweigh every other source


@dataclass(frozen=True)
class SourceModel:
    own_encoder: Encoder
    head: Head
    own_rows: Table
    sources: tuple[Source, ...]
    encoder: Encoder  # this and what follows are the new model's
    view: SourceColumns
    target: Target

    @cached_property
    def knowledge(self) -> dict[str, float]:
        """Of each of its runs, by release."""
        return {source.release: knowledge(source, len(self.target.classes)) for source in self.sources}

    @cached_property
    def order(self) -> list[int]:
        return [self.head.target.classes.index(label) for label in self.target.classes]

    @cached_property
    def own_points(self) -> np.ndarray:
        return self.own_encoder.coordinates(self.own_rows)

    @cached_property
    def points(self) -> np.ndarray:
        """A column that it lacks is held at its mean, so that it does not vote for that column having no effect."""
        points = self.encoder.coordinates(self.view.rows)
        return np.where(_are_of(self.encoder, self.view.rows, self.view.lacks), points.mean(axis=0), points)

    @property
    def dropped(self) -> np.ndarray:
        """Its own coordinates, centred, for the columns that the new model does not read as it did."""
        names = [name for name in self.own_encoder.names if name not in self.encoder.names or name in self.view.lacks]
        points = self.own_points[:, _are_of(self.own_encoder, self.own_rows, names)]
        return points - points.mean(axis=0)

    @cached_property
    def logits(self) -> np.ndarray:
        """Centred, and without the part for text and vectors."""
        model = self.head.model
        if isinstance(model, KernelModel):
            logits = (replace(model, bends=None) if self.own_encoder.has_wide else model).logits_at(
                self.own_points, None
            )
        else:
            logits = np.log(model.probabilities(self.own_encoder, self.own_rows) + _LEAST_CHANCE)
        return (logits - logits.mean(axis=1, keepdims=True))[:, self.order]


def _are_of(encoder: Encoder, rows: Table, names: Sequence[str]) -> np.ndarray:
    """Whether each coordinate is of one of these columns."""
    is_named = np.array([column.name in names for column in encoder.columns if not column.is_wide], dtype=bool)
    return is_named[encoder.column_of_coordinates(rows)]


def credits(knowledge: Sequence[Mapping[str, float]]) -> np.ndarray:
    """What each source knows, with a run that several rest on shared among them. One within another gets nothing."""
    is_kept = [not any(own.keys() < other.keys() for other in knowledge) for own in knowledge]
    kept = [own for own, keep in zip(knowledge, is_kept, strict=True) if keep]
    shares = [sum(value / sum(run in other for other in kept) for run, value in own.items()) for own in knowledge]
    return np.array(shares) * is_kept
