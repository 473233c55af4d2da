"""How figures are shown, in the terminal and the report, and when one is withheld because it is mostly noise."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reticent.evaluation.intervals import Interval
from reticent.evaluation.results import Band, Comparison, Cut, Findings, Part
from reticent.runs.receipt import WITHHELD, Figure

# How each kind of figure is shown, and when it is withheld because it is mostly noise.

# The furthest that an interval may reach from its estimate.
REACH_OF_A_SHARE = 0.2
REACH_OF_A_RANKING = 0.15  # models that are of any use lie between a half and 1
TOO_FEW = "too few to tell"


class Title(NamedTuple):
    name: str
    meaning: str
    baseline: str = ""  # where its baseline comes from
    style: Callable[[float], str] = "{:.1%}".format
    reach: float = REACH_OF_A_SHARE
    yardstick: str | None = None  # for an amount, the figure that its `reach` is a share of
    is_minor: bool = False  # the report leaves it out of its tables of groups, which must fit a page

    def published(self, found: Interval, yardstick: float = 1.0) -> Figure:
        """A share is judged by its further end, since noise that drives it to 0 or 1 cuts the other one short.

        An amount is judged by its nearer end, since a long tail may lengthen the other, and that is no noise.
        """
        if (min if self.yardstick else max)(found.value - found.low, found.high - found.value) > self.reach * yardstick:
            return WITHHELD
        return as_figure(found)

    def parts(self, figure: Figure, to: str = " to ") -> tuple[str, str]:
        """The estimate and its interval. With an end missing, the estimate is not to be trusted either."""
        if figure.low is not None and figure.high is not None and figure.value is not None:
            return self.style(figure.value), f"{self.style(figure.low)}{to}{self.style(figure.high)}"
        if figure.low is not None:
            return f"at least {self.style(figure.low)}", "no upper limit"
        if figure.high is not None:
            return f"at most {self.style(figure.high)}", "no lower limit"
        return TOO_FEW, ""

    def show(self, figure: Figure) -> str:
        estimate, interval = self.parts(figure)
        return f"{estimate} ({interval})" if interval else estimate

    def show_baseline(self, figure: Figure) -> str:
        return "" if figure.baseline is None else f"{self.style(figure.baseline)}, {self.baseline}"


SHARE = Title("", "")


def as_figure(found: Interval) -> Figure:
    low, high = (float(end) if math.isfinite(end) else None for end in (found.low, found.high))
    return Figure(float(found.value), low, high, None if found.baseline is None else float(found.baseline))


def published(found: Mapping[str, Interval], titles: Mapping[str, Title]) -> dict[str, Figure]:
    return {
        name: titles[name].published(own, found[other].value if (other := titles[name].yardstick) else 1)
        for name, own in found.items()
    }


# An evaluation in words, for the terminal and the report.


def figure_lines(figures: Mapping[str, Figure], titles: Mapping[str, Title]) -> list[tuple[str, str, str]]:
    """A table, with its heading."""
    lines = [
        (title.name, title.show(figures[name]), title.show_baseline(figures[name]))
        for name, title in titles.items()
        if name in figures
    ]
    return [("", "estimate (95% interval)", "with no model"), *lines]


def group_name(part: Part) -> str:
    return "(all others)" if part.name is None else part.name or "(missing)"


def measured_groups(found: Findings) -> dict[str, list[Part]]:
    """By column. The rest of a column is left out where it may well be empty."""
    by_column: dict[str, list[Part]] = {}
    for part in found.groups:
        if part.name is not None or any(figure != WITHHELD for figure in part.figures.values()):
            by_column.setdefault(part.column, []).append(part)
    return by_column


def threshold_rule(positive: str | None, recall: float | None = None) -> str:
    aim = "" if recall is None else f", chosen for a recall of {100 * recall:g}%"
    return f"flags {positive!r} from this probability up{aim}"


def rows_measured(unit: str | None, rows_each: int, weight: str | None) -> str:
    """How the rows were weighed. It is empty if they all count alike."""
    by_person = f"Each {unit!r} counts once, shared between its rows."
    if rows_each > 1:
        by_person = f"Every row counts, but one {unit!r} with more than {rows_each} rows counts as {rows_each}."
    by_weight = f"Rows are weighted by {weight!r}, also where they are counted."
    return " ".join([by_person] * bool(unit) + [by_weight] * bool(weight))


def verdict(comparison: Comparison, titles: Mapping[str, Title]) -> str:
    title = titles[comparison.measure]
    estimate, interval = title.parts(comparison.difference)
    figures = f"{estimate}, 95% interval: {interval}" if interval else estimate
    detail = f"{title.name} of {comparison.first} less that of {comparison.second}: {figures}"
    if comparison.better is None:
        return f"Cannot tell {comparison.first} from {comparison.second} ({detail})."
    worse = comparison.second if comparison.better == comparison.first else comparison.first
    return f"{comparison.better} is better than {worse} ({detail})."


# What an evaluation's plots hold. The report decides how they look.

Point = tuple[float, float]
_TOPS = (0.02, 0.04, 0.08, 0.12, 0.2, 0.4, 0.6, 0.8, 1.0)  # their quarters are round numbers


@dataclass(frozen=True)
class Plot:
    """Both axes run over `span`, and the diagonal is drawn."""

    title: str
    subject: str | None  # the user's label, if there is a plot for each class
    caption: str
    x_title: str
    y_title: str
    marks: Sequence[tuple[Figure, Figure]]  # points, with their intervals; none is withheld
    line: Sequence[Point] = ()
    shade: Sequence[Point] = ()  # an outline
    span: tuple[float, float] = (0, 1)
    tick_style: str = "{:.0%}"


def class_plots(found: Findings) -> list[Plot]:
    plots = []
    for label in dict.fromkeys(cut.label for cut in found.curve):
        subject = label if found.classes else None
        plots += _roc_plots([cut for cut in found.curve if cut.label == label], found, subject)
        plots += calibration_plots([band for band in found.calibration if band.label == label], subject)
    return plots


def _roc_plots(cuts: Sequence[Cut], found: Findings, subject: str | None) -> list[Plot]:
    """One, unless the curve is mostly noise."""
    figures = next((part.figures for part in found.classes if part.name == subject), found.figures)
    if not (points := _shown((cut.false_positive_rate, cut.recall) for cut in cuts)) or figures["auc"] == WITHHELD:
        return []

    def curve(alarms: str, recall: str) -> list[Point]:
        """Noise can make a curve turn back, which no ROC curve does. Sorting each axis straightens it."""
        across, up = sorted(getattr(x, alarms) for x, _ in points), sorted(getattr(y, recall) for _, y in points)
        return [(0, 0), *zip(across, up, strict=True), (1, 1)]

    plot = Plot(
        "ROC curve",
        subject,
        "What each threshold would flag, with 95% intervals. The dot is the one in use, and the diagonal is chance.",
        "False alarms",
        "Recall",
        marks=_shown([(figures["false_positive_rate"], figures["recall"])]),
        line=curve("value", "value"),
        shade=[*curve("low", "high"), *reversed(curve("high", "low"))],
    )
    return [plot]


def calibration_plots(bands: Sequence[Band], subject: str | None) -> list[Plot]:
    """One, unless every band is withheld."""
    if not (marks := _shown((band.predicted, band.observed) for band in bands)):
        return []
    highest = max(max(predicted.value or 0, observed.high or 0) for predicted, observed in marks)
    top = next((top for top in _TOPS if highest <= top), 1.0)
    caption = "Each dot is a range of risks, with its 95% intervals. Where the risks are right, they meet the diagonal."
    plot = Plot(
        "Calibration",
        subject,
        caption + " Ranges with too few people to tell are left out." * (len(marks) < len(bands)),
        "Mean risk",
        "Observed rate",
        marks=marks,
        span=(0, top),
        tick_style="{:.1%}" if top < 0.04 else "{:.0%}",
    )
    return [plot]


def _shown(points: Iterable[tuple[Figure, Figure]]) -> list[tuple[Figure, Figure]]:
    return [point for point in points if WITHHELD not in point]
