"""Private rows, dealt into a fixed number of buckets so that each unit lies wholly in one.

A unit's bucket depends on no other unit. Whether the buckets are in memory, on disk or on a cluster depends on the
table's size, which is private, so all kinds give the same rows in the same order.
"""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol

import numpy as np

from reticent.privacy.noise import Entropy, KeyedEntropy
from reticent.privacy.workers.cluster import Cluster
from reticent.privacy.workers.scratch import RowStore
from reticent.privacy.workers.shuffle import Shuffle
from reticent.tables import Table
from reticent.tables.reading.streaming import RowSource
from reticent.tables.units import identified_rows, nameless_rows, unit_ids, warn_of_nameless

BUCKETS = 100


class Buckets(Protocol):
    """Secret."""

    on_disk: bool

    def rows(self, buckets: range) -> Table:
        """The rows of these buckets, in the order of the file."""


@contextmanager
def dealt(source: RowSource, unit: str | None, entropy: Entropy, cluster: Cluster | None = None) -> Iterator[Buckets]:
    """Reads the source to its end, and leaves out the rows that have no id."""
    if source.rest is None:
        yield MemoryBuckets(identified_rows(source.head, unit), unit, entropy)
    elif cluster and source.files:
        key = entropy.bytes(32)
        dealers = [_Dealer(unit, KeyedEntropy(key + at.to_bytes(8)), key) for at in range(len(source.files))]
        yield Shuffle(cluster, source.files, [dealer.split for dealer in dealers], BUCKETS)
    else:
        with closing(RowStore()) as store:
            yield DiskBuckets(itertools.chain([source.head], source.rest), _Dealer(unit, entropy), store)


class MemoryBuckets:
    on_disk = False

    def __init__(self, table: Table, unit: str | None, entropy: Entropy) -> None:
        self._table, self._unit, self._entropy = table, unit, entropy

    def rows(self, buckets: range) -> Table:
        if len(buckets) == BUCKETS:
            return self._table
        return self._table.take(np.flatnonzero((self._of_row >= buckets.start) & (self._of_row < buckets.stop)))

    @functools.cached_property
    def _of_row(self) -> np.ndarray:
        return _Dealer(self._unit, self._entropy)(self._table)


class DiskBuckets:
    on_disk = True

    def __init__(self, batches: Iterable[Table], dealer: "_Dealer", store: RowStore) -> None:
        self._store, self._pieces = store, list(itertools.starmap(store.put, dealer.split(batches)))

    def rows(self, buckets: range) -> Table:
        return self._store.get(pieces[bucket] for pieces in self._pieces for bucket in buckets)


class _Dealer:
    """A keyed hash of each row's id, which needs no memory of earlier batches; a fresh draw where rows are units."""

    def __init__(self, unit: str | None, entropy: Entropy, key: bytes = b"") -> None:
        self._unit, self._entropy, self._key, self._count = unit, entropy, key or entropy.bytes(32), BUCKETS

    def split(self, batches: Iterable[Table]) -> Iterator[tuple[Table, list[np.ndarray]]]:
        """Each batch, with the rows of each bucket."""
        unit, nameless = self._unit, 0
        for batch in batches:
            if unit is not None:
                batch = Table(batch.columns | {unit: batch.text(unit)}, len(batch), batch.source)  # spelt only once
                missing = nameless_rows(batch, unit)
                batch, nameless = batch.take(np.flatnonzero(~missing)), nameless + int(missing.sum())
            of_row = self(batch)
            yield batch, [np.flatnonzero(of_row == bucket) for bucket in range(self._count)]
        warn_of_nameless(nameless, unit)

    def __call__(self, table: Table) -> np.ndarray:
        if self._unit is None:
            return self._entropy.below(self._count, len(table))
        ids = unit_ids(table, self._unit)
        digests = b"".join(
            hashlib.blake2b(name.encode(), key=self._key, digest_size=8).digest() for name in ids.dictionary.to_pylist()
        )
        return (np.frombuffer(digests, "<u8") % np.uint64(self._count)).astype(np.int64)[np.asarray(ids.indices)]
