"""What an evaluation's plots hold. The report decides how they look."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reticent.evaluation.results import Band, Cut, Findings
from reticent.figure import WITHHELD, Figure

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
