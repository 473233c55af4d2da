"""Drawing an explanation: a forest plot of odds ratios, or a panel of points for each column."""

import io
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from reticent.models.points import Card, ColumnPoints, Explanation
from reticent.progress import plain
from reticent.tables.cells.dates import moment_of

MOST_PANELS, _ACROSS, _MOST_BARS, _LONGEST_LABEL = 12, 3, 10, 22
_UP, _DOWN = "#b4442c", "#2b6a9b"


def explanation_plot(explanation: Explanation, file_format: str) -> bytes:
    return _forest_plot(explanation, file_format) if explanation.terms else _points_plot(explanation.cards, file_format)


def _forest_plot(explanation: Explanation, file_format: str) -> bytes:
    terms, image = explanation.terms[::-1], io.BytesIO()
    with rc_context({"text.parse_math": False, "font.size": 8}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(9.5, 1 + 0.24 * len(terms)), layout="constrained")
        panel = figure.add_subplot(title=f"Odds ratios of {plain(explanation.cards[0].title)}", xscale="log")
        panel.axvline(1, color="0.7", linewidth=0.8)
        for place, term in enumerate(terms):
            panel.hlines(place, term.low or term.odds_ratio, term.high or term.odds_ratio, color=_DOWN)
            panel.plot(term.odds_ratio, place, "s", color=_DOWN, markersize=4)
        panel.set_yticks(range(len(terms)), [_short(term.label, 56) for term in terms])
        panel.secondary_yaxis("right").set_yticks(range(len(terms)), list(map(str, terms)))
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.set(xlabel="odds ratio, with its 95% interval", ylim=(-0.7, len(terms) - 0.3))
        figure.savefig(image, format=file_format, dpi=130)
    return image.getvalue()


def _points_plot(cards: tuple[Card, ...], file_format: str) -> bytes:
    """The weightiest columns of each card, on one scale. Fewer are drawn for each card if there are many cards."""
    most, image = max(_ACROSS, MOST_PANELS // len(cards) // _ACROSS * _ACROSS), io.BytesIO()
    cards = cards[:MOST_PANELS]
    down = max(1, -(-min(most, len(cards[0].columns)) // _ACROSS))
    # A dollar sign in a user's name is not mathematics, and a glyph that the font lacks is no error.
    with rc_context({"text.parse_math": False, "font.size": 8}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(9.5, (0.3 + 2 * down) * len(cards)), layout="constrained")
        for card, part in zip(cards, figure.subfigures(len(cards), squeeze=False)[:, 0], strict=True):
            part.suptitle(f"Points for {plain(card.title)}")
            reach = 1.08 * max([1.0, *(abs(level.points) for c in card.columns[:most] for level in c.levels)])
            for place, column in enumerate(card.columns[:most], 1):
                panel = part.add_subplot(down, _ACROSS, place, title=_short(column.name, 36))
                panel.spines[["top", "right"]].set_visible(False)
                (_curve if len(column.curve) > len(column.named) / 3 else _bars)(panel, column, reach)
        figure.savefig(image, format=file_format, dpi=130)
    return image.getvalue()


def _curve(panel: Any, column: ColumnPoints, reach: float) -> None:
    values = [moment_of(level.value or 0) if column.type == "date" else level.value for level in column.curve]
    panel.axhline(0, color="0.8", linewidth=0.8)
    panel.plot(values, [level.points for level in column.curve], color=_UP)
    named = "; ".join(f"{_short(level.label, 12)} {level.points:+.0f}" for level in column.named[-3:])
    panel.set(ylim=(-reach, reach), ylabel="points", xlabel="; ".join(filter(None, [column.unit, named])))
    panel.tick_params(axis="x", labelrotation=25 * (column.type == "date"))


def _bars(panel: Any, column: ColumnPoints, reach: float) -> None:
    levels = sorted(sorted(column.named, key=lambda level: abs(level.points))[-_MOST_BARS:], key=lambda v: v.points)
    points = [level.points for level in levels]
    panel.barh(range(len(levels)), points, color=[_UP if own > 0 else _DOWN for own in points])
    panel.set_yticks(range(len(levels)), [_short(level.label, _LONGEST_LABEL) for level in levels])
    panel.axvline(0, color="0.8", linewidth=0.8)
    panel.set(xlim=(-reach, reach), xlabel="points")


def _short(text: str, most: int) -> str:
    return plain(text if len(text) <= most else text[: most - 1] + "…")
