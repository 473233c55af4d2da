"""How a column's numbers and dates are written, so that synthetic ones can be written alike."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from reticent.privacy import PrivateDataset, purposes
from reticent.profiles.ranges import NumberBins
from reticent.tables import DateColumn, Table, spell
from reticent.tables.cells.dates import moment_of
from reticent.tables.cells.numerals import PRESSURES

_BLANKS = ("", "?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "None", ".", "-", "\\N")
_DATES: tuple[str, ...] = (
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
)
_DATES += (
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %H:%M",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%b-%Y",
    "%Y-%m",
)
_MARKS, _DECIMALS = ("", "$", "€", "£", "%"), 8
_FRACTION = re.compile(r"\.(\d+)")
_SIZE = len(_BLANKS) + len(_MARKS) * _DECIMALS


@dataclass(frozen=True)
class Style:
    blank: str = ""
    decimals: int = _DECIMALS
    mark: str = ""  # a currency, or a per cent sign
    date: str = ""  # a format

    def written(self, numbers: np.ndarray, unit: str) -> np.ndarray:
        """Floats, if nothing is lost by that, and otherwise text."""
        if not ((self.blank and np.isnan(numbers).any()) or self.mark or self.date or unit):
            return numbers.round(self.decimals)
        values, places = np.unique(numbers, return_inverse=True)
        return np.array([self._cell(value, unit) for value in values.tolist()], dtype=object)[places]

    def _cell(self, value: float, unit: str) -> str:
        if value != value:
            return self.blank
        if self.date:
            return moment_of(value).strftime(self.date)
        if unit == PRESSURES:
            return f"{int(value)}/{round(value % 1 * 1000)}"
        if self.mark == "%":
            return f"{100 * value:.{self.decimals}f}%"
        if self.mark:
            return f"{'-' * (value < 0)}{self.mark}{abs(value):,.{self.decimals}f}"
        return f"{spell(round(value, self.decimals))} {unit}".strip()


def buy_styles(data: PrivateDataset, columns: Mapping[str, NumberBins], units: float) -> dict[str, Style]:
    if not columns:
        return {}
    are_dates = {name: isinstance(bins.kind, DateColumn) for name, bins in columns.items()}
    cells = {name: (partial(_codes, name, is_date), _SIZE) for name, is_date in are_dates.items()}
    counts, sigma = data.histograms(
        purposes.STYLES, data.budget.share_of(purposes.STYLES, len(cells), units / 100), cells
    )
    styles = {}
    for name, noisy in counts.items():
        blanks, others = np.split(noisy * (noisy > 4 * sigma), [len(_BLANKS)])
        blank, by_mark = _BLANKS[blanks.argmax()], others.reshape(len(_MARKS), _DECIMALS)
        if are_dates[name]:
            styles[name] = Style(blank, date=_DATES[others[: len(_DATES)].argmax()])
        else:
            seen = np.flatnonzero(by_mark[mark := int(by_mark.sum(axis=1).argmax())])
            decimals = max(int(seen[-1]), not columns[name].whole and not mark) if len(seen) else _DECIMALS
            styles[name] = Style(blank, _DECIMALS if decimals == _DECIMALS - 1 else decimals, _MARKS[mark])
    return styles


def _codes(name: str, is_date: bool, rows: Table) -> np.ndarray:
    cells = rows.text(name).dictionary_encode()
    codes = [
        _BLANKS.index(cell) if cell in _BLANKS else len(_BLANKS) + _form(cell, is_date)
        for cell in cells.dictionary.to_pylist()
    ]
    return np.array(codes, dtype=np.int64)[np.asarray(cells.indices)]


def _form(cell: str, is_date: bool) -> int:
    for place, form in enumerate(_DATES if is_date else ()):
        with suppress(ValueError):
            datetime.strptime(cell, form)
            return place
    mark = next((place for place, sign in enumerate(_MARKS) if sign and sign in cell), 0)
    decimals = min(len(found[1]), _DECIMALS - 1) if (found := _FRACTION.search(cell)) else 0
    return _SIZE if is_date else mark * _DECIMALS + decimals
