"""Running teachers in worker processes."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reticent.orphans import end_with_parent
from reticent.privacy.workers.cluster import Cluster
from reticent.progress import advance

_BATCHES = 20
_WORTH_WORKERS_SECONDS = 8.0

Workers = int | Cluster  # a number of processes on this machine, or a cluster


def workers_for(jobs: int | None, seconds: float) -> int:
    """Unless the user says, start workers only for work that outlasts their start-up."""
    return jobs or (-1 if seconds > _WORTH_WORKERS_SECONDS else 1)


def cut(whole: range, count: int) -> list[range]:
    """Disjoint pieces of nearly equal length; fewer than `count` only if some would be empty."""
    count = min(count, len(whole))
    return [whole[at * len(whole) // count : (at + 1) * len(whole) // count] for at in range(count)]


def in_batches(work: Callable[..., Any], items: Sequence[Any], jobs: Workers, *arguments: Any) -> Iterator[Any]:
    """The result of `work(batch, *arguments)` for each batch of the items, in order."""
    from joblib import Parallel, delayed, effective_n_jobs

    if not items:
        return
    size = -(-len(items) // _BATCHES)
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    if isinstance(jobs, Cluster):
        results = (future.result() for future in [jobs.start(_ready, work, batch, *arguments) for batch in batches])
    else:
        # Processes, never threads: teachers in threads would share the global generators.
        count, watch = (
            min(effective_n_jobs(jobs), len(batches)),
            {"initializer": end_with_parent, "initargs": (os.getpid(),)},
        )
        run = Parallel(n_jobs=count, backend="loky", return_as="generator", **watch)
        results = run(delayed(_ready)(work, batch, *arguments) for batch in batches)
    for done, result in enumerate(results, 1):
        advance("Fitting teachers", done, len(batches))
        yield result


def _ready(work: Callable[..., Any], *arguments: Any) -> Any:
    """The work limits the threads of those libraries only that are loaded by then."""
    import sklearn  # noqa: F401

    return work(*arguments)
