"""The channel to the operator's terminal. Logs travel, so they hold no private cell or exact count unless asked."""

import logging
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_is_muted = ContextVar("is_muted", default=False)
_is_withheld = ContextVar("is_withheld", default=False)
_logs_private = ContextVar("logs_private", default=False)
_step = ContextVar("step", default=(0, 1))  # which of how many equal steps the work in hand belongs to

Item = TypeVar("Item")

NEVER_WITHHELD = {"never_withheld": True}  # the `extra` of a message that does not depend on who was left out of a run


def plain(text: str) -> str:
    """Users' text with control characters spelled out, so that a label cannot steer a terminal or forge a log line."""
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text)


def _as_plain_text(record: logging.LogRecord) -> bool:
    record.msg, record.args = plain(record.getMessage()), ()
    return True


log = logging.getLogger("reticent")
log.addFilter(lambda record: not _is_muted.get())
log.addFilter(lambda record: not _is_withheld.get() or hasattr(record, "never_withheld"))
log.addFilter(_as_plain_text)


def logs_private() -> bool:
    return _logs_private.get() or os.environ.get("RETICENT_LOG_PRIVATE") == "1"


def logging_private(is_wanted: bool) -> AbstractContextManager[None]:
    """Lets messages quote private cells and exact counts."""
    return _while_set(_logs_private) if is_wanted else nullcontext()


def if_asked(private: object, otherwise: str = "") -> str:
    """The part of a message that quotes a private cell or an exact count, or what stands in its place."""
    return str(private) if logs_private() else otherwise


def muted(is_wanted: bool = True) -> AbstractContextManager[None]:
    """For rehearsals, whose warnings would be taken for a real run's. Other threads still log."""
    return _while_set(_is_muted) if is_wanted else nullcontext()


def withheld() -> AbstractContextManager[None]:
    """For a run that may have left units out. A count of failures, or even of steps, could say how many."""
    return _while_set(_is_withheld)


@contextmanager
def _while_set(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def in_steps(items: Sequence[Item]) -> Iterator[Item]:
    """Progress that is reported while an item is in hand counts as that item's share of one longer task."""
    place, count = before = _step.get()
    try:
        for at, item in enumerate(items):
            _step.set((place * len(items) + at, count * len(items)))
            yield item
    finally:
        _step.set(before)


def tracked(task: str, items: Collection[Item]) -> Iterator[Item]:
    """The items, with a step reported for each hundredth. Steps of a fixed size would give away their number."""
    for done, item in enumerate(items, 1):
        yield item
        if 100 * done % len(items) < 100:
            advance(task, done, len(items))


def advance(task: str, done: int, total: int) -> None:
    """Report a step of long work; the command line draws these as a bar. A `total` of 0 is not known yet."""
    place, count = _step.get()
    # The steps may be private rows, so only a rounded share of them is reported.
    share = math.floor(100 * (place * total + done) / (count * total)) / 100 if total else None
    log.debug("%s: %s", task, "under way" if share is None else f"{share:.0%}", extra={"progress": (task, share)})
