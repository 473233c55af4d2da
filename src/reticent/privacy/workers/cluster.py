"""Running work on a Dask cluster. Workers get private rows, and never the budget or the noise."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import cloudpickle

from reticent.errors import InputError, ReticentError, describe, missing_extra

_SECONDS_TO_CONNECT = 10
# Teachers in two threads of one worker would share the global generators.
_ONE_TASK_AT_A_TIME = threading.Lock()


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._shared: tuple[bytes, Any] = b"", None

    def start(self, work: Callable[..., Any], *arguments: Any, after: Sequence[Any] = ()) -> Any:
        """A future of `work(*arguments)`, with the results of the futures `after` as its first arguments.

        The arguments travel inside the task, so the scheduler can run it again if a worker is lost. However often it
        runs, a future has one result.
        """
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(_run, _Sealed(work, arguments), *after, pure=False)
        if self._client.status != "running":  # such a future might be neither run nor cancelled
            raise CancelledError
        return future

    def shared(self, value: Any) -> Any:
        """A future of the value's pickle. Tasks in a row that need the same one cost the scheduler a single copy."""
        if (pickled := cloudpickle.dumps(value)) != self._shared[0]:
            self._shared = pickled, self.start(bytes, pickled)
        return self._shared[1]

    def results(self, futures: list[Any]) -> list[Any]:
        return list(self._client.gather(futures))


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """Fails at once, and so before any charge, on a cluster that cannot do the work."""
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError as error:
        raise missing_extra("A scheduler", "dask") from error
    if not isinstance(address, str) or not address.strip():  # Dask would choose a cluster of its own
        raise InputError(f"A scheduler's address looks like tcp://127.0.0.1:8786, and {address!r} does not.")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from error
    # The client would log each failed message with a traceback.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        cluster = Cluster(client)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
            cluster.results([cluster.start(int)])
        except Exception as error:
            raise InputError(
                f"The cluster at {address} cannot run a task ({describe(error)}). "
                "Check its scheduler, and start workers that have reticent installed."
            ) from error
        try:
            yield cluster
        except distributed.KilledWorker as error:
            raise InputError(
                f"Workers of the cluster at {address} died on this work, and the budget stays charged. "
                "Check their memory."
            ) from error
        except Exception as error:
            is_cut_off = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if isinstance(error, ReticentError) or (client.status == "running" and not is_cut_off):
                raise
            raise InputError(
                f"The Dask scheduler at {address} was lost or restarted, and the budget stays charged. "
                "Check it, and run again."
            ) from error


class _Sealed:
    """Hides a call from Dask, which would search its arguments and print them in its logs when a task fails."""

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.pickled = cloudpickle.dumps((work, arguments))


def _run(call: _Sealed, *earlier: Any) -> Any:
    with _ONE_TASK_AT_A_TIME:
        work, arguments = cloudpickle.loads(call.pickled)
        return work(*earlier, *arguments)
