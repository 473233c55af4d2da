"""Teachers that report and are then thrown away. Each adds one bounded term to an exact sum, which is secret."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from reticent.learners.fitting import rows_of
from reticent.privacy.dataset import GRID, Noisy, PrivateDataset, RowFunction, by_block, on_grid
from reticent.privacy.teachers.failures import attempt, report_failures
from reticent.privacy.workers.processes import in_batches
from reticent.user_code import isolated, one_thread

_SENSITIVITY = 2 * GRID  # one unit can turn one teacher's vector right round
Report = Callable[[Any, np.ndarray, int], Any]  # of a Shard's fields; each teacher runs a fresh copy
Add = Callable[[np.ndarray, Any, int], None]  # from the total, a report or None, and the seed; it bounds the term


class ShardRows(NamedTuple):
    """All that one teacher may see."""

    inputs: Any
    targets: np.ndarray
    seed: int


class TeacherSum:
    """`examples` is a row function for inputs, targets and whether to use the row. One of `parts` is held at a time."""

    def __init__(self, data: PrivateDataset, examples: RowFunction, teachers: int, jobs: int, parts: int = 1) -> None:
        self.teachers, self._data, self._jobs = teachers, data, data._cluster or jobs
        self._deal = lambda: (_shards(part, examples, own) for part, own in data._shared_out(teachers, parts))
        self._held = list(self._deal()) if parts == 1 else None

    def vectors(self, report: Report, size: int, radius: float) -> Callable[[str, float], Noisy[np.ndarray]]:
        """From a purpose and a share to the noisy mean of the reports, each cut to this length."""
        total, data = self._total(report, partial(_add_vector, radius), (size,)), self._data
        return lambda why, share: data._in_units(radius / self.teachers, data._release(why, share, _SENSITIVITY, total))

    def _total(self, report: Report, add: Add, shape: tuple[int, ...]) -> np.ndarray:
        total, failures, sealed = np.zeros(shape, dtype=np.int64), [], cloudpickle.dumps(report)
        for shards in self._held or self._deal():
            for term, more in in_batches(_sum, shards, self._jobs, sealed, add, shape):
                total += term
                failures += more
        report_failures(failures)
        return total


def _shards(data: PrivateDataset, examples: RowFunction, teachers: int) -> list[ShardRows]:
    inputs, targets, is_usable = by_block(examples, [data._table()])[0]
    usable, seeds = [at[is_usable[at]] for at in data._shards(teachers)], data.budget.entropy.below(2**31, teachers)
    return [ShardRows(rows_of(inputs, at), targets[at], int(seed)) for at, seed in zip(usable, seeds, strict=True)]


def _sum(shards: Sequence[ShardRows], report: bytes, add: Add, shape: tuple[int, ...]) -> tuple[np.ndarray, list[str]]:
    total, failures = np.zeros(shape, dtype=np.int64), []
    with one_thread():
        for shard in shards:
            with isolated(shard.seed):
                output, failure = attempt(cloudpickle.loads(report), *shard) if len(shard.targets) else (None, "")
                failures.append(attempt(add, total, output, shard.seed)[1] or failure)
    return total, failures


def _add_vector(radius: float, total: np.ndarray, vector: Any, _: int) -> None:
    term = on_grid(np.array(0 * total if vector is None else vector, dtype=float).reshape(1, len(total)), radius)[0]
    if term @ term <= GRID**2:  # exact, so the bound holds even if clipping overflowed
        total += term.astype(np.int64)
