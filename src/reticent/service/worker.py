"""One model's requests, answered as a group: one pass through the model, one transaction, one commit."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reticent.answers import Answers, Extras
from reticent.errors import InputError
from reticent.features.unread_cells import UnreadCells
from reticent.ledger.accounts import Ledger
from reticent.ledger.counters import Allowance, Ask
from reticent.ledger.database import Database
from reticent.ledger.keys import find_key, record_use
from reticent.ledger.layout import Session
from reticent.models.model import Model
from reticent.service.messages import (
    MOST_ROWS,
    MOST_ROWS_WITH_REASONS,
    MOST_TIMES,
    Output,
    Refusal,
    Reply,
    RequestRows,
    Signature,
    Write,
    unauthorised,
)
from reticent.tables import Cells, Table, spell, text_array
from reticent.tables.reading.notation import first_doubtful


@dataclass(frozen=True)
class Job:
    rows: RequestRows
    write: Write
    key: str | None = None  # the digest of the caller's
    retry: tuple[bytes, bytes] | None = None  # keyed hashes of its idempotency key and of the request
    warnings: Sequence[str] = ()  # about cells that do not fit the model
    table: Table | None = None  # its rows, if it needs them

    @property
    def needs_rows(self) -> bool:
        return bool(self.rows.reasons) or self.rows.interval is not None


class ModelWorker:
    """Used from one thread, which owns its connection to the ledger."""

    def __init__(self, name: str, model: Model, ledger: Ledger, *, needs_key: bool) -> None:
        self.model, self.signature, self.needs_key = model, Signature.of(name, model), needs_key
        self._database = Database(ledger.location) if needs_key else None
        self._schema, self._gaps, verbatim = model.schema, model.usual_gaps, set(model.expected.layout.verbatim)
        self._quantities = [name for name in model.columns if name not in verbatim]

    def checked(self, rows: RequestRows) -> RequestRows:
        """A threshold or reasons count as asking for scores, which a few such requests would give away."""
        if rows.threshold is None and rows.reasons == 0 and rows.interval is None and rows.at is None:
            return rows
        try:
            self.model.deciding(rows.threshold)
            self.model.require_reasons(rows.reasons)
            self.model.require_extras(wanted := Extras.of(rows.interval, rows.at))
        except InputError as error:
            raise Refusal(400, str(error)) from error
        if rows.reasons and rows.count > MOST_ROWS_WITH_REASONS:
            raise Refusal(413, f"A request for reasons may hold {MOST_ROWS_WITH_REASONS:,} rows at most. Split it.")
        if len(wanted.times) > MOST_TIMES:
            raise Refusal(413, f"A request may ask for risks at {MOST_TIMES} times at most. Split it.")
        if rows.threshold is not None and getattr(self.model, "band", None):
            raise Refusal(400, "A guard's band is set about its own threshold. Serve it with --threshold instead.")
        return replace(rows, wants_scores=rows.wants_scores or rows.threshold is not None or rows.reasons > 0)

    def serve(self, jobs: Sequence[Job]) -> list[Reply]:
        """Returns only once every charge is durable. If it raises, nothing may be released."""
        ends = np.cumsum([job.rows.count for job in jobs]).tolist()
        places = [slice(end - job.rows.count, end) for job, end in zip(jobs, ends, strict=True)]
        table = self._table(jobs, ends[-1])
        try:
            prepared = None if (doubtful := first_doubtful(table, self._quantities)) else self.model.prepare(table)
        except InputError:
            prepared = None
        if prepared is None:
            if len(jobs) > 1:  # one caller's rows must not fail another's
                return [reply for job in jobs for reply in self.serve([job])]
            if doubtful:
                return [Refusal(400, f"{doubtful!r} can be read in two ways. Send a JSON number or an ISO date.").reply]
            return [Refusal(400, "The model cannot score these rows. Check their values.").reply]
        misfits = UnreadCells.of(self._schema, table, self._gaps, for_sender=True)
        jobs = [
            replace(job, warnings=found) if (found := misfits.messages(at)) else job
            for job, at in zip(jobs, places, strict=True)
        ]
        jobs = [
            replace(job, table=table.take(np.arange(at.start, at.stop))) if job.needs_rows else job
            for job, at in zip(jobs, places, strict=True)
        ]
        if self._database is None:
            assert isinstance(prepared, Answers)
            return self._replies(prepared.abstaining(misfits.blind_rows()), list(zip(jobs, places, strict=True)))
        with self._database.transaction() as session:
            replies = self._settle(session, jobs, places, prepared, misfits.blind_rows())
        return replies

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _replies(self, answers: Answers, jobs: list[tuple[Job, slice]]) -> list[Reply]:
        """Nearly all requests have the usual threshold, so their outputs are made together."""
        usual = self.signature.as_outputs(answers)
        return [
            job.write(
                (
                    _cut(usual, place)
                    if job.rows.threshold is None
                    else self.signature.as_outputs(answers.at_threshold(job.rows.threshold, place))
                )
                + self._extras(job, answers, place)
                + self._reasons(job, answers, place),
                [*job.warnings, *self._cautions(job)],
            )
            for job, place in jobs
        ]

    def _extras(self, job: Job, answers: Answers, place: slice) -> list[Output]:
        if not (wanted := Extras.of(job.rows.interval, job.rows.at)):
            return []
        found = self.model.extras(job.table or Table({}, 0), answers.at_threshold(None, place), wanted)
        return [Output(name, column.tolist(), is_number=True, is_extra=True) for name, column in found.items()]

    def _cautions(self, job: Job) -> list[str]:
        return self.model.require_extras(wanted) if (wanted := Extras.of(job.rows.interval, job.rows.at)) else []

    def _reasons(self, job: Job, answers: Answers, place: slice) -> list[Output]:
        """A row that the caller's quota does not cover gets none."""
        if job.table is None or not job.rows.reasons:
            return []
        found = self.model.deciding(job.rows.threshold).reasons(job.table, job.rows.reasons)
        return [
            Output(name, cells.tolist())
            for name, cells in answers.at_threshold(None, place).where_answered(found).items()
        ]

    def _table(self, jobs: Sequence[Job], rows: int) -> Table:
        columns = {
            name: np.concatenate([job.rows.columns[name] for job in jobs])
            if shape
            else _column([cell for job in jobs for cell in job.rows.columns[name]])
            for name, shape in self.signature.shapes.items()
        }
        return Table(columns, rows, "the request")

    def _settle(
        self, session: Session, jobs: Sequence[Job], places: list[slice], prepared: Any, blind: np.ndarray
    ) -> list[Reply]:
        keys = {digest: key for digest in {job.key for job in jobs} if digest and (key := find_key(session, digest))}
        allowances = {digest: Allowance(f"key {digest}", key.left) for digest, key in keys.items()}
        replies: dict[int, Reply] = {}
        asks: dict[int, Ask] = {}
        first_tries: dict[bytes, int] = {}
        repeats: dict[int, int] = {}  # retries whose first try is in this very group
        for position, job in enumerate(jobs):
            if job.key not in keys:
                replies[position] = unauthorised().reply
            elif job.rows.wants_scores and not keys[job.key].sees_scores:
                replies[position] = Refusal(
                    403, "This key gets labels only. Do not ask for scores or reasons, or give a threshold."
                ).reply
            elif job.retry and job.retry[0] in first_tries:
                repeats[position] = first_tries[job.retry[0]]
            elif stored := _stored_reply(session, job):
                replies[position] = stored
            elif wait := keys[job.key].admit(time.time()):
                message = "This key's rate limit is reached. Its budget is not affected: try again later."
                replies[position] = Refusal(429, message, ("retry-after", str(math.ceil(wait)))).reply
            else:
                asks[position] = Ask(places[position], allowances[job.key])
                first_tries |= {job.retry[0]: position} if job.retry else {}

        if asks:
            answers = self.model.draw(session, prepared, list(asks.values())).abstaining(blind)
            replies |= zip(asks, self._replies(answers, [(jobs[at], places[at]) for at in asks]), strict=True)
        # A reply that cost nothing can be worked out again, and storing it would let a spent key fill the disk.
        paid = [
            (*retry, replies[at].to_bytes()) for at, ask in asks.items() if ask.charged and (retry := jobs[at].retry)
        ]
        session.executemany("INSERT INTO retries VALUES (?, ?, ?)", paid)
        for position, first in repeats.items():
            replies[position] = replies[first] if jobs[position].retry == jobs[first].retry else _conflict()
        for digest, key in keys.items():
            key.used += allowances[digest].used
            record_use(session, key)
        return [replies[position] for position in range(len(jobs))]


def _column(cells: list[Any]) -> Cells:
    """Doubles read the same as their text would, so they need not be spelled."""
    return np.array(cells) if set(map(type, cells)) == {float} else text_array([spell(cell) for cell in cells])


def _stored_reply(session: Session, job: Job) -> Reply | None:
    if job.retry is None:
        return None
    row = session.execute("SELECT request, reply FROM retries WHERE key = ?", job.retry[:1]).fetchone()
    return row and (Reply.from_bytes(row[1]) if row[0] == job.retry[1] else _conflict())


def _conflict() -> Reply:
    return Refusal(409, "This idempotency key was used for another request. Give each request its own.").reply


def _cut(outputs: list[Output], place: slice) -> list[Output]:
    return [Output(output.name, output.values[place], output.width, output.is_number) for output in outputs]


# Gathering the requests that arrive while a worker is busy into its next group.

_MOST_WAITING = 10_000


class Batcher:
    """Nothing waits on a timer: a lone request goes at once, and groups grow with the load."""

    def __init__(self, worker: ModelWorker) -> None:
        self.worker = worker
        self._waiting: deque[tuple[Job, asyncio.Future[Reply]]] = deque()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=worker.signature.name)
        self._work: asyncio.Task[None] | None = None

    async def submit(self, job: Job) -> Reply:
        if len(self._waiting) >= _MOST_WAITING:
            raise Refusal(503, "The server is overloaded. Try again shortly.", ("retry-after", "1"))
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(self._drain())
        return await future

    async def close(self) -> None:
        if self._work:
            await self._work
        await asyncio.get_running_loop().run_in_executor(self._thread, self.worker.close)
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            group, rows = [], 0
            while self._waiting and rows < MOST_ROWS:
                group.append(self._waiting.popleft())
                rows += group[-1][0].rows.count
            work = asyncio.get_running_loop().run_in_executor(
                self._thread, self.worker.serve, [job for job, _ in group]
            )
            await asyncio.wait([work])
            for position, (_, future) in enumerate(group):
                if future.done():  # its caller has gone
                    continue
                if error := work.exception():
                    future.set_exception(error)
                else:
                    future.set_result(work.result()[position])
