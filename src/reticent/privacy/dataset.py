"""Private rows, and the operations that make noisy values of them.

An operation takes *row functions*. Each is given a block of rows, and must return one result for each row that depends
on that row alone, which row_functions.py checks. The operation then bounds each unit's part, works out its own
sensitivity, and pays for the noise.

Each block gets a fresh copy of the function, but module globals are shared: only the replay test catches a function
that writes to one.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa

from reticent.accounting.curves import key_threshold
from reticent.features.exact import unit_rows
from reticent.ledger.units import UnitCharges
from reticent.privacy import purposes
from reticent.privacy.buckets import BUCKETS, Buckets, MemoryBuckets, dealt
from reticent.privacy.budget import GaussianEvent, PrivacyBudget
from reticent.privacy.noise import Entropy, rounded_normal
from reticent.privacy.row_functions import RowFunction, require_independent_rows, require_one_for_each_row
from reticent.privacy.workers.cluster import Cluster, connected
from reticent.privacy.workers.processes import cut
from reticent.privacy.workers.shuffle import Shuffle
from reticent.progress import NEVER_WITHHELD, in_steps, log, tracked
from reticent.tables import Table, TaskRequest, count_values, joined
from reticent.tables.limits import MOST_COLUMNS
from reticent.tables.reading.named_columns import holders, without_overlap
from reticent.tables.reading.opening import open_task
from reticent.tables.schema.inference import MOST_CATEGORIES, run_length
from reticent.tables.units import Units, id_spellings, unit_ids

# Statistics of how a column's values are spread, each with the most that one more value can move it.


def _held_by_odd_values(numbers: np.ndarray) -> int:
    """One more number raises one value's lead over the next whole number by 1, and lowers one other's by 1."""
    counts = Counter(np.rint(1000 * numbers[np.abs(numbers) < 1e12]).astype(np.int64).tolist())
    leads = [count - counts[value + 1000] for value, count in counts.items() if value % 10_000]
    return sum(lead for lead in sorted(leads)[-MOST_CATEGORIES:] if lead > 0)


STATISTICS: dict[str, tuple[Callable[[np.ndarray], int], int]] = {
    "distinct values": (lambda values: len(pd.unique(values)), 1),
    "run length": (run_length, 2),
    "held by odd values": (_held_by_odd_values, 1),
}


# Private rows, and the operations that make noisy values of them.

GRID = 2**16  # the length of a clipped vector, in the integers that are added up
_ROWS_AT_ONCE, _VECTORS_AT_ONCE = 50_000, 4096
_SIGMAS_ABOVE_A_COUNT = 5.2  # the true count lies further above a noisy one with a chance of 1e-7
_UNITS_IF_UNCOUNTED = 1e10  # more than any table that can be read holds

Value = TypeVar("Value")


class Noisy(NamedTuple, Generic[Value]):
    value: Value
    sigma: float


class PrivateFile:
    """Private rows that have been opened. The `task` and the `public` and `test` rows owe nothing to their cells."""

    def __init__(self, data: Any, request: TaskRequest) -> None:
        self._source, self.task, self.public, self.test, self._screens = open_task(data, request)

    @contextmanager
    def read(
        self, budget: PrivacyBudget, entropy: Entropy, scheduler: str | None, charge: Callable[[UnitCharges], str]
    ) -> Iterator["PrivateDataset"]:
        """Reads to the end, so that a bad line is found before the `charge`. `entropy` deals units into buckets."""
        with connected(scheduler) as cluster, dealt(self._source, unit := self.task.unit, entropy, cluster) as buckets:
            parts = cut(range(BUCKETS), BUCKETS if buckets.on_disk else 1)
            self._screen(buckets, parts)
            roll = UnitCharges(
                lambda: (id_spellings(buckets.rows(part), unit).unique().to_pylist() for part in parts if unit)
            )
            budget._open(charge(roll))
            yield PrivateDataset(buckets, unit, budget, cluster, roll if roll.is_charged else None)

    def _screen(self, buckets: Buckets, parts: Iterable[range]) -> None:
        if not (screens := self._screens):
            return

        def keys_of(rows: Table) -> list[np.ndarray]:
            return [screen.keys(rows) for screen in screens]

        if isinstance(buckets, Shuffle):
            by_part = buckets.results(keys_of, range(BUCKETS))
        else:
            by_part = [keys_of(buckets.rows(part)) for part in parts]
        for screen, keys in zip(screens, zip(*by_part, strict=True), strict=True):
            screen.judge(np.concatenate(keys))


class PrivateDataset:
    """It has no length, no cells and no pickle. Making one, or a view of one, spends nothing."""

    def __init__(
        self,
        rows: Buckets | Table,
        unit: str | None,
        budget: PrivacyBudget,
        cluster: Cluster | None = None,
        roll: UnitCharges | None = None,
    ) -> None:
        self._unit, self._budget, self._cluster, self._roll = unit, budget, cluster, roll
        self._buckets = MemoryBuckets(rows, unit, budget.entropy) if isinstance(rows, Table) else rows
        self._shuffle = rows if isinstance(rows, Shuffle) and not roll else None  # workers cannot tell who has paid
        self._maps: tuple[RowFunction, ...] = ()
        self._count_bounds: dict[range, float] = {}  # on the units in these buckets; all views share it
        self._look_at(range(BUCKETS))

    @property
    def unit(self) -> str | None:
        """The column of people's ids, or None if each row is one person."""
        return self._unit

    @property
    def budget(self) -> PrivacyBudget:
        return self._budget

    def __reduce__(self) -> NoReturn:
        raise TypeError("Private rows cannot be copied out, nor used inside a row function.")

    def part(self, buckets: range) -> "PrivateDataset":
        """The units in some of the BUCKETS, among which each is placed at random."""
        if buckets == self._range:
            return self
        view = self._view()
        view._look_at(buckets)
        return view

    def set_apart(self, buckets: range) -> "PrivateDataset":
        """A part with a copy of what is left of the budget. The first budget can never read it again."""
        view = self.part(buckets)._view()
        view._budget = self._budget._set_apart(buckets)
        return view

    def mapped(self, columns: RowFunction) -> "PrivateDataset":
        """With the columns, by name, that `columns` works out. They are as private as the rest."""
        view = self._view()
        view._maps = (*self._maps, columns)
        view._table = functools.cache(lambda: _mapped(self.unit, [columns], self._table()))
        return view

    def count(self, purpose: str, share: float) -> Noisy[float]:
        """The number of units, with noise. One unit changes it by 1."""
        unit, parts = self.unit, cut(self._range, BUCKETS if self._buckets.on_disk else 1)
        here = (Units.of(self._payers(self._buckets.rows(part)), unit).count for part in parts)
        counts = self._shuffle.results(lambda rows: Units.of(rows, unit).count, self._range) if self._shuffle else here
        noisy, sigma = self._release(purpose, share, 1, sum(counts))
        self._count_bounds[self._range] = max(1.0, float(noisy) + 0.5 + _SIGMAS_ABOVE_A_COUNT * sigma)
        return Noisy(float(noisy), sigma)

    def histogram(
        self, purpose: str, share: float, cell: RowFunction, size: int, rows_each: int = 1
    ) -> Noisy[np.ndarray]:
        """A cell outside the size is not counted. Each unit gives a few of its rows, drawn at random."""
        counts, sigma = self.histograms(purpose, share, {"": (cell, size)}, rows_each)
        return Noisy(counts[""], sigma)

    def histograms(
        self, purpose: str, share: float, cells: Mapping[str, tuple[RowFunction, int]], rows_each: int = 1
    ) -> Noisy[dict[str, np.ndarray]]:
        rows_each, counts = rows_each if self.unit else 1, []
        blocks = _blocks(self._sample(rows_each))
        for function, size in tracked("Counting values", cells.values()):
            found = np.concatenate(by_block(function, blocks)).astype(np.int64).reshape(sum(map(len, blocks)))
            counts.append(np.bincount(found[(found >= 0) & (found < size)], minlength=size))
        noisy, sigma = self._release(purpose, share, rows_each * math.sqrt(len(counts)), np.concatenate(counts))
        pieces = np.split(noisy.astype(float), np.cumsum(list(map(len, counts)))[:-1])
        return Noisy(dict(zip(cells, pieces, strict=True)), sigma)

    def distances(
        self, purpose: str, share: float, cells: str, expected: Mapping[tuple[int, int], np.ndarray]
    ) -> Noisy[np.ndarray]:
        """For pairs of places in the column `cells`, the sum of the gaps between their counts and an expected table.

        Each unit gives one row, which moves one count of each pair, and so each sum, by 1 at most.
        """
        codes, gaps = np.asarray(self._sample(1).columns[cells]).astype(np.int64).T.copy(), []
        for (first, second), table in tracked("Comparing pairs", expected.items()):
            found = codes[first].clip(0, len(table) - 1) * table.shape[1] + codes[second].clip(0, table.shape[1] - 1)
            gaps.append(
                np.abs(np.bincount(found, minlength=table.size) - np.rint(table).astype(np.int64).ravel()).sum()
            )
        return self._release(purpose, share, math.sqrt(len(gaps)), gaps)

    def common_keys(
        self, purpose: str, share: float, key_share: float, keys: Sequence[RowFunction]
    ) -> list[dict[str, int]]:
        """For each function, the texts that enough units give, with their noisy counts."""
        blocks = _blocks(self._sample(1))
        totals = [count_values(pa.concat_arrays(by_block(function, blocks))) for function in keys]
        return self._shown_keys(purpose, share, key_share, totals)

    def common_names(self, purpose: str, key_share: float, declared: Collection[str]) -> list[str]:
        """Of columns that rows name themselves. Each unit spreads a vector of length 1 over the names that it holds."""
        sample = self._sample(1)
        held = {name: holders(sample, name) for name in sample.names if name not in declared}
        names_each = sum(held.values(), np.zeros(len(sample), dtype=np.int64))
        weights = np.floor(GRID * (1 - 1e-9) / np.sqrt(np.maximum(names_each, 1))).astype(np.int64)
        # What a column would total if every unit held it. The threshold is then about a twentieth of that.
        full = float(self._release(purposes.ROW_WIDTH, purposes.ROW_WIDTH.least, GRID, weights.sum()).value) / GRID
        share = self.budget.share_of(purposes.COLUMN_NAMES, 1, max(full, 1) / 150)
        # A name that no sampled row holds must have no chance at all, since some other row put it in the table.
        totals = {name: int(weights[rows].sum()) for name, rows in held.items() if rows.any()}
        return without_overlap(sample, self._shown_keys(purpose, share, key_share, [totals], GRID, MOST_COLUMNS)[0])

    def spread(self, purpose: str, share: float, statistic: str, values: Sequence[RowFunction]) -> Noisy[np.ndarray]:
        """One of the STATISTICS, of the values that each function gives."""
        (measure, sensitivity), blocks = STATISTICS[statistic], _blocks(self._sample(1))
        found = [measure(np.concatenate(by_block(f, blocks)).reshape(sum(map(len, blocks)))) for f in values]
        return self._release(purpose, share, sensitivity * math.sqrt(len(found)), found)

    def clipped_sum(
        self,
        purpose: str,
        share: float,
        vectors: RowFunction,
        radius: float,
        groups: tuple[RowFunction, int] | None = None,
        grid: int = GRID,
    ) -> Noisy[np.ndarray]:
        """Of one row of each unit, cut to this length. With `groups`, as for a histogram, there is a sum for each."""
        total, (group_of, count) = 0, groups or (lambda rows: np.zeros(len(rows)), 1)
        for block, _ in whole_units(self._sample(1), None, "Adding up"):
            is_in_group = np.reshape(by_block(group_of, [block])[0], len(block)) == np.arange(count)[:, None]
            total += is_in_group @ on_grid(by_block(vectors, [block])[0], radius, grid)
        noisy = self._release(purpose, share, grid, total if groups else np.squeeze(total, 0))
        return self._in_units(radius, noisy, grid)

    def unit_sum(self, purpose: str, share: float, vectors: RowFunction, radius: float) -> Noisy[np.ndarray]:
        """Of all rows. Each unit's own sum is cut to this length."""
        total = 0
        for block, units in whole_units(self._table(), self.unit, "Adding up"):
            rows = on_grid(by_block(vectors, [block])[0], radius)
            if units:
                rows = on_grid(np.add.reduceat(rows, np.flatnonzero(np.diff(units.of_row, prepend=-1))), GRID)
            total += rows.sum(axis=0)
        return self._in_units(radius, self._release(purpose, share, GRID, total))

    def unit_sizes(self, purpose: str, share: float, edges: Sequence[int]) -> Noisy[np.ndarray]:
        """A histogram of the units by their number of rows. Each cell ends with its edge, and the last has none."""
        cells = np.searchsorted(edges, np.bincount(self._units().of_row))
        counts, sigma = self._release(purpose, share, 1, np.bincount(cells, minlength=len(edges) + 1))
        return Noisy(counts.astype(float), sigma)

    def row_totals(
        self, purpose: str, share: float, entries: RowFunction, size: int, rows_each: int
    ) -> Noisy[np.ndarray]:
        """Each row adds a value from -1 to 1 to one cell, and `entries` gives the cells and the values.

        The rows of a unit that has more than `rows_each` are scaled down alike, to count as so many.
        """
        grid, owners = GRID * 2**8, self._units().of_row  # finer, since most values may be far below 1
        cells, values = map(np.concatenate, zip(*by_block(entries, _blocks(self._table())), strict=True))
        steps = grid * rows_each // np.maximum(np.bincount(owners)[owners], rows_each)
        whole = (np.nan_to_num(values.astype(np.float64)).clip(-1, 1) * steps).astype(np.int64)
        totals, is_counted = np.zeros(size, dtype=np.int64), (cells >= 0) & (cells < size)
        np.add.at(totals, cells[is_counted].astype(np.int64), whole[is_counted])
        noisy, sigma = self._release(purpose, share, grid * rows_each, totals)
        return Noisy(noisy / grid, sigma / grid)

    def second_moment(
        self, purpose: str, share: float, vectors: RowFunction, variance: float, grid: int = GRID
    ) -> Noisy[np.ndarray]:
        """Vectors are cut to length √variance. On √grid steps, each has an outer product no longer than `grid`."""
        blocks, length = whole_units(self._sample(1), None, "Adding up"), math.sqrt(variance)
        parts = (on_grid(by_block(vectors, [block])[0], length, math.isqrt(grid)) for block, _ in blocks)
        return self._in_units(variance, self._release(purpose, share, grid, sum(rows.T @ rows for rows in parts)), grid)

    def tell_operator(self, hints: Callable[[Table], Iterable[str]]) -> None:
        """The one way out for exact findings, such as that some cells are bad. They go to the log, and nowhere else."""
        table = self._read(self._range, all_units=True) if self._roll else self._table()
        for hint in cloudpickle.loads(cloudpickle.dumps(hints))(table):
            log.warning("%s", hint, extra=NEVER_WITHHELD)

    def _view(self) -> "PrivateDataset":
        view = object.__new__(PrivateDataset)
        view.__dict__.update(self.__dict__)
        return view

    def _look_at(self, buckets: range) -> None:
        """Nothing is read until it is needed. Views that only add columns share the units and their samples."""
        self._range, self._table = buckets, functools.cache(lambda: self._read(buckets))
        self._units = functools.cache(lambda: Units.of(self._table(), self.unit))
        self._sampled = functools.cache(lambda most: few_rows_each(self._units(), most, self.budget.entropy))

    def _read(self, buckets: range, *, all_units: bool = False) -> Table:
        rows = self._buckets.rows(buckets)
        return _mapped(self.unit, self._maps, rows if all_units else self._payers(rows))

    def _payers(self, table: Table) -> Table:
        return table.take(self._roll.rows_of_payers(unit_ids(table, self.unit))) if self._roll and self.unit else table

    def _sample(self, rows_each: int) -> Table:
        return self._table().take(self._sampled(rows_each)) if self.unit else self._table()

    def _started(self, cluster: Cluster, work: Callable[[Table], Any], bucket: int) -> Any:
        """A future of the `work` on a bucket's rows."""
        unit, maps = self.unit, self._maps
        if self._shuffle:
            return self._shuffle.start(lambda rows: work(_mapped(unit, maps, rows)), bucket)
        return cluster.start(work, self._read(range(bucket, bucket + 1)))

    def _shards(self, teachers: int) -> list[np.ndarray]:
        """The rows of each teacher. Each unit's teacher is its own fresh draw, so no unit moves another."""
        teacher_of_row = self.budget.entropy.below(teachers, self._units().count)[self._units().of_row]
        order = np.argsort(teacher_of_row, kind="stable")
        return np.split(order, np.cumsum(np.bincount(teacher_of_row, minlength=teachers))[:-1])

    def _shared_out(self, teachers: int, parts: int) -> Iterator[tuple["PrivateDataset", int]]:
        """Disjoint parts, each with its number of the teachers. Parts beyond the number of teachers go unused."""
        for at, own in enumerate(in_steps(cut(self._range, parts)[:teachers])):
            yield self.part(own), len(range(at, teachers, min(parts, len(self._range))))

    def _charged(self) -> PrivacyBudget:
        self.budget._require_readable(self._range)
        return self.budget

    def _release(self, purpose: str, share: float, sensitivity: float, integers: Any) -> Noisy[np.ndarray]:
        event = self._charged()._pay(purpose, share, sensitivity)
        return Noisy(self._noisy(event, integers), event.sigma)

    def _noisy(self, event: GaussianEvent, integers: Any) -> np.ndarray:
        """One of the event's releases. Integers commute with the rounding, so the sampler never sees them."""
        return np.asarray(integers) + rounded_normal(np.zeros(np.shape(integers)), event.sigma, self.budget.entropy)

    def _shown_keys(
        self, purpose: str, share: float, key_share: float, totals: list[dict[str, int]], length: int = 1, keys: int = 1
    ) -> list[dict[str, int]]:
        """Those common enough to show. To each of `totals`, a unit adds a vector of this `length` on so many `keys`."""
        bounds = [bound for counted, bound in self._count_bounds.items() if set(self._range) <= set(counted)]
        sensitivity, most_units = length * math.sqrt(len(totals)), min(bounds, default=_UNITS_IF_UNCOUNTED)
        event = self._charged()._pay_for_keys(purpose, share, key_share, sensitivity, most_units)
        threshold, shown = key_threshold(event.sigma, event.delta, keys * len(totals), length), []
        for counts in totals:
            noisy = self._noisy(event, np.array([counts[key] for key in sorted(counts)], dtype=np.int64)).tolist()
            shown.append({key: count for key, count in zip(sorted(counts), noisy, strict=True) if count >= threshold})
        return shown

    @staticmethod
    def _in_units(length: float, noisy: Noisy[np.ndarray], grid: int = GRID) -> Noisy[np.ndarray]:
        return Noisy(noisy.value * (length / grid), noisy.sigma * length / grid)


def _mapped(unit: str | None, maps: Iterable[RowFunction], table: Table) -> Table:
    for columns in maps:
        parts = [Table(part, 0) for part in by_block(columns, _blocks(table))]
        ids = {unit: table.columns[unit]} if unit else {}  # no function may move a row to another unit
        table = table.with_columns(table.columns | joined(parts).columns | ids)
    return table


def by_block(function: RowFunction, blocks: Iterable[Table]) -> list[Any]:
    """The function's results for each block. Each gets its own copy of the function, and of the table's columns."""
    sealed, results = cloudpickle.dumps(function), []

    def on(rows: Table) -> Any:
        return cloudpickle.loads(sealed)(rows.with_columns(rows.columns))

    for block in blocks:
        result = on(block)
        require_one_for_each_row(result, len(block))
        require_independent_rows(function, on, block, result)
        results.append(result)
    return results


def on_grid(vectors: np.ndarray, radius: float, grid: int = GRID) -> np.ndarray:
    """Integer vectors no longer than `grid`. They are clipped first, so rounding cannot raise the sensitivity."""
    return np.trunc(unit_rows(np.where(np.abs(vectors) < 1e38, vectors, 0), radius) * (grid * (1 - 1e-9)))


def few_rows_each(units: Units, most: int, entropy: Entropy) -> np.ndarray:
    """At most so many rows of each unit, drawn at random, which caps what a unit adds to any count."""
    order = np.lexsort((entropy.words(len(units.of_row)), units.of_row))
    grouped = units.of_row[order]
    return np.sort(order[np.arange(len(order)) - np.searchsorted(grouped, grouped) < most])


def whole_units(table: Table, unit: str | None, task: str) -> Iterator[tuple[Table, Units | None]]:
    """At least one short block. All of a unit's rows lie together in one, in their order."""
    of_row = Units.of(table, unit).of_row
    grouped = of_row[order := np.argsort(of_row, kind="stable")]
    cuts = np.unique(np.searchsorted(grouped, grouped[::_VECTORS_AT_ONCE]))
    for rows in tracked(task, np.split(order, cuts[1:])):
        owners, places = np.unique(of_row[rows], return_inverse=True)
        yield table.take(rows), Units(places, len(owners)) if unit else None


def _blocks(table: Table) -> list[Table]:
    return [block for _, block in table.blocks(_ROWS_AT_ONCE)] or [table]
