"""A profile as a page to look at, and as a Table 1."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reticent.profiles.profile import ColumnProfile, Profile
from reticent.profiles.ranges import NumberBins
from reticent.profiles.summaries import Summary
from reticent.report.page import template
from reticent.runs.receipt import Figure
from reticent.tables.cells.dates import ERAS, moment_of
from reticent.tables.writing import as_csv

PAGE, TABLE = "profile.html", "table1.csv"
_BARS, _SHOWN = 24, (0.005, 0.98)  # a histogram's bars, and the ranks between which they lie
_MOST_LEVELS = 12  # on the page; the CSV file has all


def files_to_look_at(profile: Profile) -> dict[str, bytes]:
    page = template("profile.html").render(
        profile=profile, receipt=profile.receipt, lines=lines_of, bars=_bars, most=_MOST_LEVELS
    )
    return {PAGE: page.encode(errors="replace"), TABLE: as_csv(table_one(profile)).encode()}


def table_one(profile: Profile) -> pd.DataFrame:
    """One line for each figure, and one column for everyone and for each group."""
    labels = ["everyone", *(f"{profile.by} = {label}" for label, _ in profile.groups)]
    shares = [" ".join(_said(share, "{:.1%}".format)) for _, share in profile.groups]
    lines = [["", "people", f"about {profile.receipt.noisy_units:,}", *shares]]
    for column in profile.columns:
        lines += [
            [column.name, title, *(" ".join(cell).strip() for cell in cells)] for title, cells in lines_of(column)
        ]
    return pd.DataFrame(lines, columns=["column", "figure", *labels])


def lines_of(column: ColumnProfile) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each figure's title, and its value and interval in everyone and in each group."""
    summaries = (column.overall, *column.by_group)
    titled = [_figures(column, summary) for summary in summaries]
    return [(title, [own[place][1] for own in titled]) for place, (title, _) in enumerate(titled[0])]


def _figures(column: ColumnProfile, summary: Summary) -> list[tuple[str, tuple[str, str]]]:
    share = partial(_said, written="{:.1%}".format)
    if summary.mean is None:
        order = [*np.argsort(-column.bins.counts[:-1], kind="stable"), -1]
        return [(column.levels[place], share(summary.frequencies[place])) for place in order]
    bins, missing = column.bins, share(summary.missing)
    assert isinstance(bins, NumberBins)
    if column.is_flag:
        return [("1", share(summary.mean)), ("missing", missing)]
    titles, unit = (
        ("mean", "lower quartile", "median", "upper quartile"),
        bins.kind.unit and f", {bins.kind.unit.removesuffix('/diastolic')}",
    )
    figures = zip(titles, (summary.mean, *summary.quartiles), strict=True)
    return [
        *((title + unit, _said(own, partial(_number, column))) for title, own in figures),
        (" or ".join(["missing", *bins.codes]), missing),
    ]


def _said(figure: Figure, written: Any) -> tuple[str, str]:
    if figure.value is None:
        return "too few people", ""
    if figure.low is None and figure.high is None:
        return written(figure.value), "(no interval)"
    low, high = ("?" if end is None else written(end) for end in (figure.low, figure.high))
    return written(figure.value), f"({low} to {high})"


def _number(column: ColumnProfile, value: float) -> str:
    if column.type == "date":
        return f"{moment_of(float(np.clip(value, ERAS[0], ERAS[-1] - 1))):%Y-%m-%d}"
    value, sign = (100 * value, "%") if column.style and "%" in column.style.mark else (value, "")
    digits = f"{abs(value):,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{abs(value):#.3g}"
    return "\N{MINUS SIGN}" * bool(value < 0) + digits + sign  # a spreadsheet would take a hyphen for a formula's start


def _bars(column: ColumnProfile) -> tuple[list[float], str, str]:
    """Heights up to 1, at even steps, and the labels of both ends. The end bars take what lies beyond them."""
    bins = column.bins
    assert isinstance(bins, NumberBins)
    totals, edges = np.r_[0, np.cumsum(np.maximum(bins.counts[:-1], 1e-9))], np.r_[bins.lows, bins.highs[-1]]
    low, high = np.interp(np.array(_SHOWN) * totals[-1], totals, edges)
    step = max(np.ceil((np.ceil(high) - np.floor(low)) / _BARS), 1) if bins.whole else (high - low) / _BARS or 1
    low = np.floor(low) if bins.whole else low
    cuts = low + step * np.arange(1, max(np.ceil((high - low) / step - 1e-9), 1))
    heights = np.diff(np.r_[0, np.interp(cuts, edges, totals), totals[-1]])
    return (
        (heights / heights.max()).tolist(),
        _number(column, low),
        _number(column, np.ceil(high) - 1 if bins.whole else high),
    )
