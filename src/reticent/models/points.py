"""Points for each level of each column. A scorecard's add up to its risks; another model's are averages."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from reticent.features.columns import DateEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.levels import Levels, bending_knots, levels_of, typical_rows
from reticent.features.made_up import rows_from_schema
from reticent.features.unread_cells import columns_of
from reticent.models.head import BaseHead
from reticent.models.odds_ratios import WHICH_FIT, OddsRatio, OddsRatios
from reticent.models.predictors import Scorecard
from reticent.tables import Table, TextColumn
from reticent.tables.cells.dates import moment_of

MISSING, OTHER = "(missing)", "(any other)"
_ROWS_AVERAGED = 24


@dataclass(frozen=True)
class Level:
    label: str
    value: float | None  # of a knot, between which and the next the points lie on a straight line; a date's is in days
    points: float


@dataclass(frozen=True)
class ColumnPoints:
    name: str
    type: str  # number, date or category
    unit: str
    monotone: str | None  # increasing or decreasing, where that is guaranteed
    spread: float  # the standard deviation of its points over typical rows
    levels: tuple[Level, ...]

    @property
    def curve(self) -> list[Level]:
        return [level for level in self.levels if level.value is not None]

    @property
    def named(self) -> list[Level]:
        return [level for level in self.levels if level.value is None]


@dataclass(frozen=True)
class Card:
    """For a class, `label`, against the target's first. A number or a time has one card, and no labels."""

    target: str
    label: str
    against: str
    base: float
    columns: tuple[ColumnPoints, ...]  # the weightiest first
    total: str  # what the total means, in words
    step: str  # and a change in it
    worth: float | None  # of one point, in the units of a number

    @property
    def title(self) -> str:
        return f"{self.target} = {self.label}, against {self.against}" if self.label else self.target


@dataclass(frozen=True)
class Explanation:
    """`exact` says whether the points add up to the model's own answers, as a scorecard's do."""

    exact: bool
    cards: tuple[Card, ...]
    terms: tuple[OddsRatio, ...] = ()  # of a model with odds ratios
    about_terms: str = ""  # which fit their intervals are about, or why there are none

    def to_frame(self) -> pd.DataFrame:
        """One line for each term, if there are odds ratios; or else for the base, and each level of each column."""
        if self.terms:
            return pd.DataFrame(map(asdict, self.terms))
        lines = [
            (card.target, card.label, *line)
            for card in self.cards
            for line in [
                ("", "(base)", card.base),
                *((column.name, level.label, level.points) for column in card.columns for level in column.levels),
            ]
        ]
        return pd.DataFrame(lines, columns=["target", "class", "column", "value", "points"])


def explanation_of(encoder: Encoder, heads: tuple[BaseHead, ...]) -> Explanation:
    exact = all(isinstance(head.model, Scorecard) for head in heads)
    cards = tuple(card for head in heads for card in _cards(encoder, head, exact))
    if isinstance(model := heads[0].model, OddsRatios):
        return Explanation(exact, cards, model.odds_ratios(), model.obstacle or WHICH_FIT)
    return Explanation(exact, cards)


def _cards(encoder: Encoder, head: BaseHead, exact: bool) -> list[Card]:
    """Each level is tried in typical rows. In a sum of terms, one row tells all."""
    rows = _with_other_columns(encoder, typical_rows(encoder, 1 if exact else _ROWS_AVERAGED))
    usual, found = head.points(encoder, rows).mean(axis=0), []
    base = usual
    for levels in levels_of(encoder):
        name, count = levels.column.name, len(levels.cells)
        tried = rows.take(np.tile(np.arange(len(rows)), count))
        tried.columns[name] = levels.cells.columns[name].take(np.repeat(np.arange(count), len(rows)))
        points = head.points(encoder, tried).reshape(count, len(rows), -1).mean(axis=1)
        found.append((levels, points - levels.shares @ points))
        base = base + exact * (levels.shares @ points - usual)
    return [
        Card(
            head.target.name,
            legend.label,
            legend.against,
            float(base[place]),
            tuple(sorted((_column(head, levels, points[:, place]) for levels, points in found), key=_lightness)),
            legend.total,
            legend.step,
            legend.worth,
        )
        for place, legend in enumerate(head.legends())
    ]


def _with_other_columns(encoder: Encoder, rows: Table) -> Table:
    others = {name: column or TextColumn() for name, column in columns_of(encoder).items() if name not in rows.columns}
    return rows.with_columns(rows.columns | rows_from_schema(others, len(rows), np.random.default_rng(0)).columns)


def _lightness(column: ColumnPoints) -> float:
    return -column.spread


def _column(head: BaseHead, levels: Levels, points: np.ndarray) -> ColumnPoints:
    column, kind = levels.column, "category"
    named: list[tuple[str, float | None]]
    if isinstance(column, NumberEncoding):
        kind = "date" if isinstance(column, DateEncoding) else "number"
        named = [(_knot_label(column, knot), float(knot)) for knot in column.knots]
        named += [(word, None) for word in (*column.words, MISSING)]
    else:
        named = [(value or MISSING, None) for value in (*column.values, OTHER)]
    ways = [way for way in ("increasing", "decreasing") if column.name in getattr(head.model, way, ())]
    return ColumnPoints(
        column.name,
        kind,
        getattr(column, "unit", ""),
        ways[0] if ways else None,
        float(np.sqrt(levels.shares @ points**2)),
        tuple(Level(label, value, float(own)) for (label, value), own in zip(named, points, strict=True)),
    )


def _knot_label(column: NumberEncoding, knot: float) -> str:
    if isinstance(column, DateEncoding):
        return moment_of(knot).isoformat(" ", "minutes").removesuffix(" 00:00")
    digits = next((n for n in range(6, 17) if len({f"{k:.{n}g}" for k in column.knots}) == len(column.knots)), 17)
    return np.format_float_positional(knot, digits, fractional=False, trim="-")


def few_levels(column: ColumnPoints, tolerance: float = 0.5) -> list[Level]:
    """For printing: the knots that keep the curve within so many points, and then the named levels."""
    curve = column.curve
    if len(curve) < 3:
        return list(column.levels)
    values, points = np.array([(level.value, level.points) for level in curve], dtype=float).T
    return [curve[place] for place in bending_knots(values, points[:, None], tolerance, len(curve))] + column.named


def how_to_read(explanation: Explanation, card: Card) -> str:
    between = "Between two listed numbers the points lie on a straight line, and beyond the ends they stay level."
    between += f" Where too few people had {MISSING} or {OTHER} to learn from, it scores as a usual value does."
    if not explanation.exact:
        return (
            f"This model is no scorecard, so its points are averages over made-up rows, and do not add up exactly. "
            f"{card.step} {between}"
        )
    return f"Add each column's points to the base. {card.total} {card.step} {between}"
