"""How a column's numbers and dates are written, so that synthetic ones can be written alike."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow.compute as pc

from reticent.data_file import COMMA, POINT
from reticent.privacy import PrivateDataset, purposes
from reticent.profiles.ranges import NumberBins
from reticent.tables import DateColumn, Table, text_array
from reticent.tables.cells.dates import moment_of
from reticent.tables.cells.numerals import PRESSURES, readings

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
# Around a number, which stands for the #.
_MARKS = ("#", "$#", "€#", "£#", "$ #", "€ #", "#€", "# €", "#%", "# %", "#:")
_SEPARATORS = (".", ",", ",.", ".,", " .", " ,", "'.")  # between thousands, if they are parted, and before decimals
_DECIMALS = 8
_FORMS = (len(_MARKS), len(_SEPARATORS), _DECIMALS, 2)  # the last is for brackets round a negative number
_SIZE, _SIGMAS = len(_BLANKS) + math.prod(_FORMS), 4.5
_DIGITS = re.compile(r"\d(?:[\d.,' ]*\d)?")
# What `category_keys` takes out of a spelling.
_RESPELLINGS: tuple[Callable[[str], str], ...] = (str, str.upper, str.lower, "{}.0".format, "{}.00".format)


@dataclass(frozen=True)
class Style:
    blank: str = ""
    decimals: int = _DECIMALS
    mark: str = ""  # a currency or a per cent sign, with a # for the number unless it has its usual place
    date: str = ""  # a format
    separators: str = "."
    has_brackets: bool = False

    def written(self, numbers: np.ndarray, unit: str) -> np.ndarray:
        """Floats, if nothing is lost by that, and otherwise text."""
        is_dressed = self.mark or self.date or unit or self.has_brackets or self.separators != "."
        if not (is_dressed or (self.blank and np.isnan(numbers).any())):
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
        if self.mark == "#:":
            return "{:02}:{:02}".format(*divmod(int(60 * abs(value)), 60))
        size, is_free = abs(value) * (100 if "%" in self.mark else 1), self.decimals == _DECIMALS
        digits = f"{size:,.{self.decimals}f}".rstrip("0" * is_free).rstrip(".")
        digits = digits.translate({ord(","): self.separators[:-1], ord("."): self.separators[-1]})
        mark = self.mark if "#" in self.mark else "#%" if self.mark == "%" else f"{self.mark}#"
        cell = f"{mark.replace('#', digits)} {unit}".strip()
        return cell if value >= 0 else f"({cell})" if self.has_brackets else f"-{cell}"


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
        blanks, others = np.split(noisy * (noisy > _SIGMAS * sigma), [len(_BLANKS)])
        if are_dates[name]:
            styles[name] = Style(_BLANKS[blanks.argmax()], date=_DATES[others[: len(_DATES)].argmax()])
        else:
            styles[name] = _commonest(_BLANKS[blanks.argmax()], others.reshape(_FORMS), is_whole=columns[name].whole)
    return styles


def _commonest(blank: str, counts: np.ndarray, *, is_whole: bool) -> Style:
    """Only some cells show a separator, a last decimal or brackets, so those count if they are seen at all."""
    if not counts.any():
        return Style(blank)
    own = counts[mark := int(counts.sum(axis=(1, 2, 3)).argmax())]
    decimals = max(int(np.flatnonzero(own.any(axis=(0, 2)))[-1]), not is_whole and not mark)
    separators = _SEPARATORS[np.flatnonzero(own.any(axis=(1, 2)))[-1]]
    decimals += decimals == _DECIMALS - 1
    return Style(blank, decimals, _MARKS[mark] * bool(mark), "", separators, bool(own[..., 1].any()))


def buy_spellings(
    data: PrivateDataset, categories: Mapping[str, tuple[str, ...]], units: float
) -> dict[str, tuple[str, ...]]:
    """Values are found under one key for TRUE and True, or for 250.00 and 250. This finds how most cells have them."""
    forms = {
        name: tuple(respell(value) if _has_spellings(value) else value for value in values for respell in _RESPELLINGS)
        for name, values in categories.items()
        if any(map(_has_spellings, values))
    }
    if not forms:
        return {}
    cells = {name: (partial(_exact_codes, name, own), len(own)) for name, own in forms.items()}
    share = data.budget.share_of(purposes.STYLES, len(cells), units / 100)
    counts, sigma = data.histograms(purposes.STYLES, share, cells)
    found = {}
    for name, own in forms.items():
        best = (counts[name] * (counts[name] > _SIGMAS * sigma)).reshape(-1, len(_RESPELLINGS)).argmax(axis=1)
        found[name] = tuple(own[len(_RESPELLINGS) * place + at] for place, at in enumerate(best))
    return found


def _has_spellings(value: str) -> bool:
    return value in ("True", "False") or value.removeprefix("-").isdecimal()


def _exact_codes(name: str, spellings: tuple[str, ...], rows: Table) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.index_in(rows.text(name), text_array(spellings)), -1))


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
    if is_date or not (digits := _DIGITS.search(cell)):
        return _SIZE
    around = "#:" if ":" in cell else re.sub(r"[-+()]", "", cell.replace(digits[0], "#", 1)).strip()
    point = POINT if POINT in readings(digits[0]) else COMMA
    whole, _, fraction = digits[0].partition(point)
    separators = re.sub(r"\d", "", whole)[:1] + point
    mark, separator = (
        own.index(one) if one in own else 0 for own, one in ((_MARKS, around), (_SEPARATORS, separators))
    )
    return int(np.ravel_multi_index((mark, separator, min(len(fraction), _DECIMALS - 1), "(" in cell), _FORMS))
