"""An evaluation in words, for the terminal and the report."""

from collections.abc import Mapping

from reticent.evaluation.results import Comparison, Findings, Part
from reticent.evaluation.titles import Title
from reticent.figure import WITHHELD, Figure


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
