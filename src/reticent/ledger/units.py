"""Each unit's own spend, under a keyed hash of its id. All of it is as secret as the ids.

A unit has one record of a fixed size. The records lie in a fixed number of sorted arrays, one to a row of the ledger,
so that a million units are charged in a few statements, and no count of rows says how many there are.

Format 2 hashed each id as it was spelled. A hash cannot be respelled, so such a record is added to its person's own
when that person next takes part, and is then removed.
"""

import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from reticent.accounting.filter import Spend
from reticent.ledger.history import Account, Release
from reticent.ledger.layout import LedgerError, Session
from reticent.tables import text_array
from reticent.tables.units import folded_ids, other_spellings

SHARDS = 16
_IDS_AT_ONCE = 10_000
_DIGEST = np.dtype("S16")  # long enough that no two ids share one, which would let one unit shut out another
_RECORD = np.dtype([("digest", _DIGEST), *((name, "<f8") for name in Spend._fields)])


class UnitCharges:
    """The units of one run. The core makes it, the ledger marks who has paid, and the core leaves out the rest."""

    def __init__(self, spellings: Callable[[], Iterable[Sequence[str]]]) -> None:
        self._spellings = spellings  # of the ids, in batches
        self._key, self._digests = b"", np.empty(0, _DIGEST)
        self._owners: dict[bytes, bytes] = {}  # from the digest of another spelling to that of its person
        self._has_paid: np.ndarray | None = None

    @property
    def is_charged(self) -> bool:
        """Whether the run was charged to each unit, and so may lack some. That is no secret."""
        return self._has_paid is not None

    def hash(self, key: bytes, recorded: np.ndarray) -> None:
        """The slow part of charging, which needs no transaction. Other spellings are sought among those `recorded`."""
        if key == self._key:
            return
        digests = [np.empty(0, _DIGEST)]
        for batch in self._spellings():
            ids = folded_ids(text_array(batch)).to_pylist()
            digests.append(_hashed(ids, key))
            if len(recorded):
                pairs = zip(batch, ids, strict=True)
                while block := list(itertools.islice(pairs, _IDS_AT_ONCE)):
                    self._find_owners(block, key, recorded)
        self._key, self._digests = key, np.unique(np.concatenate(digests))

    def _find_owners(self, ids: Iterable[tuple[str, str]], key: bytes, recorded: np.ndarray) -> None:
        """Which spellings are tried depends on a person's own id alone, and so does whether they can pay."""
        pairs = [(other, folded) for spelling, folded in ids for other in other_spellings(spelling, folded)]
        digests = _hashed([other for other, _ in pairs], key)
        found = np.flatnonzero(_places(recorded, digests)[1])
        refolded = folded_ids(text_array([pairs[at][0] for at in found])).to_pylist()
        own = [at for at, folded in zip(found, refolded, strict=True) if folded == pairs[at][1]]  # not another's id
        self._owners |= zip(digests[own], _hashed([pairs[at][1] for at in own], key), strict=True)

    def charge(self, session: Session, account: Account, run: Release) -> None:
        """Add the run's cost to each unit that can afford it."""
        assert account.composition
        runs, cost = _runs(account), Spend.of(run.worst_cost)
        others, inherited = np.sort(np.array(list(self._owners), _DIGEST)), self._inherited(session, account)
        first_bytes = self._digests.view(np.uint8)[:: _DIGEST.itemsize]
        parts, has_paid = np.split(self._digests, np.searchsorted(first_bytes, range(0, 256, 256 // SHARDS))[1:]), []
        for shard, digests in enumerate(parts):
            records = _read(session, account.name, shard, runs)
            records = records[~_places(others, records["digest"])[1]]
            new = digests[~_places(records["digest"], digests)[1]]
            records = np.insert(records, np.searchsorted(records["digest"], new), _unspent(new))
            places, is_here = _places(records["digest"], inherited["digest"])
            for name in Spend._fields:
                (np.minimum if name == "order" else np.add).at(records[name], places[is_here], inherited[name][is_here])
            places = np.searchsorted(records["digest"], digests)
            before = Spend(*(records[name][places] for name in Spend._fields))
            has_paid.append(pays := account.composition.affordable(run, before))
            for name, after in zip(Spend._fields, before.plus(cost), strict=True):
                records[name][places[pays]] = after[pays]
            _write(session, account.name, shard, runs + 1, records)
        self._has_paid = np.concatenate(has_paid)

    def _inherited(self, session: Session, account: Account) -> np.ndarray:
        """The records of other spellings, each under the digest of its person."""
        if not self._owners:
            return np.empty(0, _RECORD)
        records = _all_records(session, account)
        records = records[np.isin(records["digest"], np.array(list(self._owners), _DIGEST))]
        records["digest"] = [self._owners[digest] for digest in records["digest"]]
        return records

    def rows_of_payers(self, ids: pa.DictionaryArray) -> np.ndarray:
        """Given the id of each row."""
        assert self._has_paid is not None
        if self._has_paid.all():
            return np.arange(len(ids))
        places, is_known = _places(self._digests, _hashed(ids.dictionary.to_pylist(), self._key))
        return np.flatnonzero((is_known & self._has_paid[places])[np.asarray(ids.indices)])


def spelled_digests(session: Session, account: Account) -> np.ndarray:
    """All the account's digests, in order, if any may be of an id as it was spelled."""
    if any(run.cap.per_unit and not run.folds_ids for run in account.history):
        return _all_records(session, account)["digest"]
    return np.empty(0, _DIGEST)


def _runs(account: Account) -> int:
    return sum(past.cap.per_unit for past in account.history)


def _all_records(session: Session, account: Account) -> np.ndarray:
    return np.concatenate([_read(session, account.name, shard, _runs(account)) for shard in range(SHARDS)])


def _hashed(ids: Sequence[str], key: bytes) -> np.ndarray:
    keyed, digests = hashlib.blake2b(key=key, digest_size=_DIGEST.itemsize), bytearray()
    for name in ids:
        (own := keyed.copy()).update(name.encode())
        digests += own.digest()
    return np.frombuffer(digests, _DIGEST)


def _places(known: np.ndarray, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each digest is in a sorted array, and whether it is there at all."""
    if not len(known):
        return np.zeros(len(digests), dtype=np.int64), np.zeros(len(digests), dtype=bool)
    places = np.minimum(np.searchsorted(known, digests), len(known) - 1)
    return places, known[places] == digests


def _unspent(digests: np.ndarray) -> np.ndarray:
    records = np.full(len(digests), np.array((b"", *Spend()), _RECORD))
    records["digest"] = digests
    return records


def _read(session: Session, account: str, shard: int, runs: int) -> np.ndarray:
    """Each run writes every shard and seeds its checksum, so one that is lost, damaged or out of date shows."""
    query = "SELECT checksum, records FROM units WHERE account = ? AND shard = ?"
    checksum, records = session.execute(query, (account, shard)).fetchone() or (0, b"")
    if checksum != zlib.crc32(records, runs):
        raise LedgerError(
            f"The ledger's record of what each person in {account!r} has spent is damaged. Restore the ledger."
        )
    return np.frombuffer(records, _RECORD)


def _write(session: Session, account: str, shard: int, runs: int, records: np.ndarray) -> None:
    session.execute(
        """INSERT INTO units VALUES (?, ?, ?, ?) ON CONFLICT (account, shard)
        DO UPDATE SET checksum = excluded.checksum, records = excluded.records""",
        (account, shard, zlib.crc32(stored := records.tobytes(), runs), stored),
    )
