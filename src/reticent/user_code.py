"""The user's own code: finding it, and keeping one use of it from reaching the next."""

import importlib
import inspect
import os
import random
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import lru_cache, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

from reticent.errors import InputError, describe, missing_extra
from reticent.progress import tracked

# Finding the object that the user names as module:object.

EXTRAS = ("xgboost", "lightgbm")


def import_object(location: str) -> Any:
    module, _, attribute = location.rpartition(":")
    if module.endswith(".py"):
        sys.path.append(str(Path(module).absolute().parent))
        module = Path(module).stem
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
            raise missing_extra("This learner", error.name) from error
        raise InputError(f"{location} cannot be imported: {describe(error)}. Check the name.") from error


def look_in_working_folder() -> None:
    """Let modules beside the user be imported, as `python` does and an installed command does not."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def resolve_extractor(spec: Any) -> Any:
    """A function of a batch of cells, or an object with `transform`."""
    if isinstance(spec, str):
        if ":" not in spec:
            raise InputError(f"Unknown feature extractor {spec!r}. Name it as module:object.")
        look_in_working_folder()
        spec = import_object(spec)
    try:
        return spec() if isinstance(spec, type) else spec
    except Exception as error:
        raise InputError(f"The feature extractor cannot be made: {describe(error)}. Name an instance.") from error


# Keeping one fit from reaching the next through the process that they share.

_ONE_AT_A_TIME = threading.RLock()  # runs in two threads would otherwise reseed each other


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Give the global generators a seed of their own, and put them back afterwards.

    How far a teacher advances a generator depends on its shard. Left alone, that would carry one unit's influence
    into every later teacher.
    """
    with _ONE_AT_A_TIME, _reseeded(seed), warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        yield


@contextmanager
def _reseeded(seed: int) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch_state = torch.get_rng_state()
        torch.manual_seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        if torch:
            torch.set_rng_state(torch_state)


# Running native libraries on one thread, so that results do not depend on the number of cores.


def one_thread() -> AbstractContextManager[object]:
    """It limits the libraries that are loaded by now."""
    return _loaded_libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _loaded_libraries(module_count: int) -> ThreadpoolController:
    """Finding them takes longer than a small fit, so it is done again only after an import."""
    return ThreadpoolController()


# Catching code that keeps state where copying it cannot separate one use from the next.
#
# A cache in a global or on a class would carry private rows into a published pickle, and a generator in a module
# would carry one teacher's shard into the next. Trial rows give both away. It is a check on careless code, not a
# sandbox.

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_SHARED = "its copies share state, in a global or on its class; keep all state on `self`"
_BYTES_TO_COPY_FOR_EACH_ROW = 2**18
_ROWS_IN_A_BLOCK = 200


def require_unshared(pickled: bytes, use: Callable[[Any], object]) -> bool:
    """Raise if using one copy changes another. Returns whether using a copy changes that copy itself."""
    idle, busy = cloudpickle.loads(pickled), cloudpickle.loads(pickled)
    _fingerprint(idle)  # the first pickling leaves marks of its own on a class
    shared, own = _fingerprint(idle), cloudpickle.dumps(busy)
    with isolated(0):
        use(busy)
    if _fingerprint(idle) != shared:
        raise ValueError(_SHARED)
    return _has_changed(busy, own)


def each_apart(subject: Any, keeps_state: bool, ask: Callable[[Any, int], Any], rows: int, task: str) -> list[Any]:
    """`ask(copy, row)` for each row, or None where it fails. No row's result depends on another row.

    A trial cannot show that a subject never changes: a vocabulary grows only on a new word. So each row gets a fresh
    copy. One that is too large for that is looked over after each block of rows, and a change undoes the block.
    """
    pickled = cloudpickle.dumps(subject)  # unlike deepcopy, this copies a function's closure too
    is_reused, results = not keeps_state and len(pickled) > _BYTES_TO_COPY_FOR_EACH_ROW, []
    idle, copy = cloudpickle.loads(pickled), cloudpickle.loads(pickled)
    _fingerprint(idle)  # the first pickling leaves marks of its own on a class
    shared, own = _fingerprint(idle), cloudpickle.dumps(copy)
    steps = tracked(task, range(rows))
    for start in range(0, rows, _ROWS_IN_A_BLOCK):
        block = range(start, min(start + _ROWS_IN_A_BLOCK, rows))
        found = [_result(ask, copy, row) for row in islice(steps, len(block))] if is_reused else []
        is_reused = is_reused and not _has_changed(copy, own)
        again = block if found else islice(steps, len(block))
        results += found if is_reused else [_result(ask, cloudpickle.loads(pickled), row) for row in again]
    next(steps, None)  # which reports the last step
    if _fingerprint(idle) != shared:
        raise InputError(f"{task} stopped, since {_SHARED}.")
    return results


def _result(ask: Callable[[Any, int], Any], copy: Any, row: int) -> Any:
    with isolated(0):
        try:
            return ask(copy, row)
        except Exception:
            return None


def _has_changed(copy: Any, pickled: bytes) -> bool:
    try:
        return bool(cloudpickle.dumps(copy) != pickled)
    except Exception:
        return True


def require_no_memory(subject: Any, ask: Callable[[int], np.ndarray]) -> None:
    """Raise if a new input's result depends on an earlier one's, through a collection in the user's module or class.

    No copy separates those. A log or a cache there is harmless, so it is the results that are compared.
    """
    before = [
        (value, value.copy())
        for owner in _owners(subject)
        if not (getattr(inspect.getmodule(owner), "__file__", None) or _LIBRARIES[0]).startswith(_LIBRARIES)
        for name, value in list(vars(owner).items())
        if isinstance(value, dict | list | set) and not name.startswith("__")
    ]
    results = []
    for inputs in ((1, 2), (2,)):
        results.append([_result(lambda _, which: ask(which), None, which) for which in inputs][-1])
        for value, old in before:
            if len(value) != len(old):
                value.clear()
                (value.extend if isinstance(value, list) else value.update)(old)
    if not np.array_equal(results[0], results[1], equal_nan=all(result is not None for result in results)):
        raise ValueError(_SHARED)


def _owners(subject: Any) -> list[Any]:
    parts = [subject, *(subject.get_params().values() if hasattr(subject, "get_params") else ())]
    return [*map(type, parts), *filter(None, (sys.modules.get(getattr(part, "__module__", "")) for part in parts))]


def _fingerprint(subject: Any) -> bytes:
    """A pickle holds the globals and class attributes of notebook code, but nothing of an importable module."""
    values = [value for owner in _owners(subject) for value in list(vars(owner).values())]
    return bytes(cloudpickle.dumps([subject, [value for value in values if type(value) in _GENERATORS]]))
