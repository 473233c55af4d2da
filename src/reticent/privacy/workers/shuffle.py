"""Rows that a cluster's workers read from files and keep among themselves, a bucket to a worker."""

import hashlib
import itertools
import logging
import operator
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from reticent.errors import InputError
from reticent.privacy.workers.cluster import Cluster
from reticent.privacy.workers.processes import cut
from reticent.privacy.workers.scratch import Piece, pieces_of, rows_of
from reticent.progress import log, logging_private, logs_private, tracked
from reticent.tables import Table
from reticent.tables.reading.rows import FileRows

_MOST_READERS = 32  # the scheduler tracks a task for each reader and bucket, so this bounds its memory
_MOST_ROWS_OF_A_FILE = 2**40

# From a file's batches to each batch with the rows of each bucket. It must do the same whenever it is called.
Split = Callable[[Iterable[Table]], Iterable[tuple[Table, Iterable[np.ndarray]]]]


class Shuffle:
    """Making one reads every file to its end."""

    on_disk = True

    def __init__(self, cluster: Cluster, files: Sequence[FileRows], splits: Sequence[Split], buckets: int) -> None:
        self._cluster, readers = cluster, cut(range(len(files)), _MOST_READERS)
        digests = cluster.results([cluster.start(_digests, [files[at] for at in own]) for own in readers])
        pieces, reports = [], []
        for own, expected in zip(readers, digests, strict=True):
            read = cluster.start(_read, [(at, files[at], splits[at]) for at in own], expected, buckets, logs_private())
            pieces.append([cluster.start(operator.getitem, bucket, after=[read]) for bucket in range(buckets)])
            reports.append(cluster.start(operator.getitem, buckets, after=[read]))
        self._buckets = [cluster.start(_chained, after=own) for own in zip(*pieces, strict=True)]
        del pieces, read  # or the workers would keep them
        _repeat(message for report in tracked("Reading files", reports) for message in report.result())

    def rows(self, buckets: range) -> Table:
        """Brought to this process, in the order of the files."""
        return rows_of(piece for bucket in buckets for piece in self._buckets[bucket].result())

    def start(self, work: Callable[[Table], Any], bucket: int) -> Any:
        """A future of the work on a bucket's rows, where they are."""
        return self._cluster.start(_on_rows, after=[self._buckets[bucket], self._cluster.shared(work)])

    def results(self, work: Callable[[Table], Any], buckets: range) -> list[Any]:
        return self._cluster.results([self.start(work, bucket) for bucket in buckets])


def _digests(files: Iterable[FileRows]) -> list[bytes]:
    found = []
    for file in files:
        try:
            with file.path.open("rb") as stream:
                found.append(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"A worker cannot read {file.path}: {error.strerror or error}. Workers read a folder's files "
                "themselves, so each needs them at the same path."
            ) from error
    return found


def _read(
    files: Sequence[tuple[int, FileRows, Split]], digests: list[bytes], buckets: int, is_private_logged: bool
) -> list[list[Any]]:
    """The pieces of each bucket, and then the warnings."""
    by_batch = []
    with _heard() as warnings, logging_private(is_private_logged):
        for number, file, split in files:
            before = number * _MOST_ROWS_OF_A_FILE
            for batch, selections in split(file.batches()):
                by_batch.append(pieces_of(batch, selections, before))
                before += len(batch)
    # A lost bucket is read again. From other bytes, a row might land in it that a surviving bucket holds too.
    for (_, file, _), expected in zip(files, digests, strict=True):
        if _digests([file]) != [expected]:
            raise InputError(f"{file.path} changed during the run, or differs from one worker to another.")
    return [*([pieces[bucket] for pieces in by_batch] for bucket in range(buckets)), warnings]


def _chained(*pieces: list[Piece]) -> list[Piece]:
    return list(itertools.chain(*pieces))


def _on_rows(pieces: list[Piece], work: bytes) -> Any:
    return cloudpickle.loads(work)(rows_of(pieces))


@contextmanager
def _heard() -> Iterator[list[str]]:
    """This thread's warnings, which belong in the operator's log and not in the worker's."""
    messages, thread = [], threading.get_ident()

    def is_for_others(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            messages.append(record.getMessage())
        return record.thread != thread

    log.addFilter(is_for_others)
    try:
        yield messages
    finally:
        log.removeFilter(is_for_others)


def _repeat(warnings: Iterable[str]) -> None:
    """Each once. Those that start with a count are added up."""
    totals: Counter[str] = Counter()
    for warning in warnings:
        count = re.match(r"\d+(?= )|", warning)
        assert count
        totals[warning[count.end() :]] += int(count[0] or 0)
    for rest, total in totals.items():
        log.warning("%s%s", total or "", rest)
