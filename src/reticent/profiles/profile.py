"""A profile: all that one run bought about a table's columns. It is safe to publish, and rows can be drawn from it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from reticent.errors import InputError, listing
from reticent.features.column_counts import ColumnCounts
from reticent.options.option import Location
from reticent.profiles.drift import counts_of
from reticent.profiles.joint import Mixture, evenly
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins, with_counted_words
from reticent.profiles.styles import Style
from reticent.profiles.summaries import Summary
from reticent.runs.receipt import Figure, Receipt
from reticent.tables import Cells, DateColumn, Table, Task, spell
from reticent.tables.cells.values import PLAIN_NUMBER
from reticent.tables.schema.targets import plain_order

MISSING, OTHER = "(missing)", "(any other)"


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    bins: Bins  # its histogram
    cells: np.ndarray  # for each bin, the coarser cell in which it is related to other columns
    overall: Summary
    by_group: tuple[Summary, ...]
    style: Style | None  # of numbers and dates
    spellings: tuple[str, ...] = ()  # of a category's values, as most cells have them

    @property
    def type(self) -> str:
        if isinstance(self.bins, CategoryBins):
            return "category"
        return "date" if isinstance(self.bins.kind, DateColumn) else "number"

    @property
    def levels(self) -> list[str]:
        """A category's."""
        return [*(value or MISSING for value in self.spellings or getattr(self.bins, "values", ())), OTHER]

    @property
    def is_flag(self) -> bool:
        return isinstance(self.bins, NumberBins) and self.bins.is_flag

    def to_json(self, summary: Summary) -> dict[str, Any]:
        found: dict[str, Any] = {"type": self.type, "missing": _ends(summary.missing)}
        if summary.mean is None:
            return found | {"frequencies": dict(zip(self.levels, map(_ends, summary.frequencies), strict=True))}
        found |= {"codes": list(codes)} if (codes := getattr(self.bins, "codes", ())) else {}
        return found | {"mean": _ends(summary.mean), "quartiles": list(map(_ends, summary.quartiles))}

    def histogram(self) -> dict[str, list[Any]]:
        counts = np.maximum(self.bins.counts, 0)
        if isinstance(self.bins, CategoryBins):
            return {"values": self.levels, "shares": (counts / max(counts.sum(), 1)).tolist()}
        return {
            "edges": [*self.bins.lows.tolist(), self.bins.highs[-1]],
            "shares": (counts / max(counts.sum(), 1))[:-1].tolist(),
        }

    def draw(self, cells: np.ndarray | None, count: int, generator: np.random.Generator) -> Cells:
        """Within the given `cells`, if there are any."""
        weights, codes = np.maximum(self.bins.counts, 1e-6), np.empty(count, dtype=np.int64)
        for cell in () if cells is None else np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            codes[rows] = evenly(weights * (self.cells == cell), len(rows), generator)
        return self.bins.draw(evenly(weights, count, generator) if cells is None else codes, generator)


@dataclass(frozen=True, repr=False)
class Profile:
    """What `describe` makes. The `mixture` relates the first of its columns to each other."""

    kind: ClassVar[str] = "profile"
    columns: tuple[ColumnProfile, ...]
    mixture: Mixture
    left_out: tuple[tuple[str, str], ...]  # columns, and why
    by: str | None
    groups: tuple[tuple[str, Figure], ...]  # each one's label, and its share of the people
    receipt: Receipt

    def __repr__(self) -> str:
        return f"Profile({len(self.columns)} columns, epsilon={self.receipt.epsilon:g}, delta={self.receipt.delta:g})"

    @property
    def stored(self) -> "Profile":
        return self

    def opened(self, ledger: Location | None) -> "Profile":
        return self

    @property
    def bins(self) -> dict[str, Bins]:
        return {column.name: column.bins for column in self.columns}

    @property
    def column_counts(self) -> tuple[ColumnCounts, ...]:
        return tuple(counts_of(one.name, one.bins, max(one.bins.counts.sum(), 1)) for one in self.columns)

    def two_classes(self, name: str) -> tuple[str, ...] | None:
        """The column's values, if it seems to hold just two."""
        if (bins := self.bins.get(name)) is None:
            return None
        if isinstance(bins, CategoryBins):
            values, others = bins.values, bins.counts[-1]
        else:
            is_one = (bins.highs - bins.lows == 1) & bins.whole & (bins.counts[:-1] > 3 * bins.sigma)
            values, others = tuple(map(spell, bins.lows[is_one])), bins.counts[:-1][~is_one].sum()
        return values if len(values) == 2 and all(values) and "?" not in values and others < 3 * bins.sigma else None

    def require_any(self, names: Collection[str]) -> None:
        if names and not set(names) & set(self.bins):
            raise InputError(
                f"The profile describes {listing(self.bins)}, and these rows have none of them. Give theirs."
            )

    def under(self, receipt: Receipt) -> Receipt:
        """The receipt of a model that took its columns from here, which reveals what this profile does."""
        return receipt.resting_on((replace(self.receipt.runs[0], name="the profile", is_profile=True), *receipt.runs))

    def classes_of(self, task: Task) -> dict[str, tuple[str, ...]]:
        """A positive class is named as the task's rows spell it, which may not be as the profile does."""
        found = {} if task.numeric or task.positive else {name: self.two_classes(name) for name in task.targets}
        return {name: plain_order(classes) or classes for name, classes in found.items() if classes}

    def may_be_outcome(self, name: str) -> bool:
        return name in (self.by, self.columns[-1].name) or bool(self.two_classes(name))

    def rows(self, count: int, generator: np.random.Generator) -> Table:
        """As training reads them. A category that was too rare to show is a value that no table holds."""
        cells = self.mixture.draw(count, generator).T
        drawn = {
            column.name: column.draw(cells[place] if place < len(cells) else None, count, generator)
            for place, column in enumerate(self.columns)
        }
        return with_counted_words(Table(drawn, count, "synthetic rows"), self.bins, self.receipt.noisy_units, generator)

    def written(self, rows: Table, generator: np.random.Generator) -> pd.DataFrame:
        """As the table wrote them. Rare categories become known ones."""
        return pd.DataFrame({column.name: _written(column, rows, generator) for column in self.columns})

    def written_labels(self, name: str, labels: pd.Series) -> Any:
        """A model's labels, in the type of the table's own column."""
        return (
            pd.to_numeric(labels, "coerce")
            if isinstance(self.bins.get(name), NumberBins)
            else _typed(labels.to_numpy())
        )

    def with_typed_dates(self, written: pd.DataFrame) -> pd.DataFrame:
        """For formats whose cells have types. Their dates are read in ISO's spelling, so only those are converted."""
        dates = {}
        for column in self.columns:
            if column.style and column.style.date.startswith("%Y-%m-%d"):
                moments = pd.to_datetime(written[column.name], format=column.style.date, errors="coerce")
                dates[column.name] = moments if "%H" in column.style.date else moments.dt.date
        return written.assign(**dates)

    def summary(self) -> dict[str, Any]:
        columns = {one.name: one.to_json(one.overall) | {"histogram": one.histogram()} for one in self.columns}
        groups = {
            label: {
                "share": _ends(share),
                "columns": {one.name: one.to_json(one.by_group[place]) for one in self.columns},
            }
            for place, (label, share) in enumerate(self.groups)
        }
        found = {"columns": columns, "left_out": dict(self.left_out), "by": self.by, "groups": groups}
        return {
            "kind": self.kind,
            "secret": False,
            "safe_to_publish": self.receipt.private,
            **asdict(self.receipt),
            **found,
        }


def _ends(figure: Figure) -> Mapping[str, float | None]:
    return {"value": figure.value, "low": figure.low, "high": figure.high}


def _written(column: ColumnProfile, rows: Table, generator: np.random.Generator) -> Any:
    bins, name = column.bins, column.name
    if not isinstance(bins, NumberBins):
        codes = bins.assign(rows, name)
        rare = np.flatnonzero(codes == len(bins.values))
        codes[rare] = evenly(np.maximum(bins.counts[:-1], 1e-6), len(rare), generator)
        return _typed(np.array(column.spellings or bins.values, dtype=object)[codes])
    assert column.style
    cells = column.style.written(rows.numbers(name, bins.kind.unit), bins.kind.unit)
    if not all(re.fullmatch(PLAIN_NUMBER, word) for word in bins.kind.words):
        text = np.array(rows.text(name).to_pylist(), dtype=object)
        return np.where(np.isin(text, bins.kind.words), text, list(map(spell, cells)))
    is_whole = bins.whole and cells.dtype.kind == "f" and not (np.abs(cells) > 2**53).any()
    return pd.array(cells, dtype="Int64") if is_whole else cells


def _typed(cells: np.ndarray) -> Any:
    """True and False, which a typed column is read as, become truth values again."""
    is_truth = {"True", "False"} <= set(cells) <= {"True", "False", ""}
    return pd.array(np.where(cells == "", None, cells == "True"), dtype="boolean") if is_truth else cells
