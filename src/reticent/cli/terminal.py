"""Printing. Results go to stdout; messages and progress go to stderr."""

import json
import logging
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from reticent.errors import listing
from reticent.ledger.admission import describe_unit
from reticent.progress import log, plain

if TYPE_CHECKING:
    from rich.progress import Progress

    from reticent.evaluation.results import Evaluation
    from reticent.models.student import Student
    from reticent.runs.receipt import Receipt


_SECONDS_BETWEEN_LINES = 5
_SECONDS_BEFORE_A_BAR = 0.3


def show(line: str = "") -> None:
    print(plain(line))


def show_wrapped(label: str, text: str) -> None:
    lines = textwrap.wrap(plain(text), 100, break_on_hyphens=False, break_long_words=False)
    for place, line in enumerate(lines):
        show(f"{'' if place else label:13}{line}")


def say(line: str) -> None:
    print(plain(line), file=sys.stderr)


def show_table(lines: Sequence[Sequence[str]]) -> None:
    """Under a blank line, and indented."""
    cells = [[plain(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    show()
    for line in cells:
        show("  " + "   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def guarantee_of(receipt: "Receipt | Evaluation") -> str:
    if not receipt.private:
        return "none: the noise was seeded, so this is NOT private"
    return f"epsilon = {receipt.epsilon!r}, delta = {receipt.delta!r}, for {describe_unit(receipt.unit)}"


def show_guarantee(receipt: "Receipt | Evaluation") -> None:
    show(f"Guarantee  {guarantee_of(receipt)}")
    show(f"Charged    to the data set {receipt.dataset!r}")


def show_decision(student: "Student") -> None:
    for decision in student.decisions():
        show(f"Answers    {decision}")
    if student.selection.excluded:
        show(f"Excluded   {listing(student.selection.excluded)}")


def show_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


@contextmanager
def show_messages() -> Iterator[None]:
    handler, level = _Terminal(), log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        handler.end_bar()
        log.removeHandler(handler)
        log.setLevel(level)


class _Terminal(logging.Handler):
    """Draws progress as a bar on a terminal, and as an occasional line anywhere else."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._last_line = time.monotonic()
        self._task, self._share = "", 0.0
        self._first_step = self._last_line, 0.0  # when this task was first heard of, and how far it had come

    def emit(self, record: logging.LogRecord) -> None:
        if step := getattr(record, "progress", None):
            self._advance(*step)
        else:
            self.end_bar()
            say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())

    def end_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _advance(self, task: str, done: float | None) -> None:
        """`done` is the share that is finished, if the size of the task is known."""
        now, share = time.monotonic(), done or 0.0
        if task != self._task or share < self._share:
            self.end_bar()
            self._first_step = now, share
        self._task, self._share = task, share
        seconds, gained = now - self._first_step[0], share - self._first_step[1]
        if sys.stderr.isatty():
            if seconds < _SECONDS_BEFORE_A_BAR:  # or short tasks would flicker
                return
            if self._bar is None:
                from rich.console import Console
                from rich.progress import Progress

                self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task(task, total=None)
                self._bar.start()
            self._bar.update(
                self._bar.task_ids[0], description=task, completed=share, total=None if done is None else 1
            )
            if done == 1:
                self.end_bar()
        elif now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            left = f", about {_duration(seconds * (1 - share) / gained)} left" if gained and share < 1 else ""
            say(f"{task}: {share:.0%}{left}" if done is not None else f"{task}: under way")


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


_MOST_LISTED = 12


def show_sources(receipt: "Receipt") -> None:
    from reticent.report.spending import describe_lineage

    if receipt.private:
        bound = f"epsilon = {receipt.epsilon!r}, delta = {receipt.delta!r}"
        show(f"Guarantee  {bound}, for {describe_unit(receipt.unit)}, over all these runs together")
    else:
        show("Guarantee  none: the noise of a run was seeded, so this is NOT private")
    lines = []
    for one in receipt.sources:
        epsilon, delta = (repr(one.epsilon), repr(one.delta)) if one.private else ("seeded", "")
        lines.append((one.name or "this run", one.dataset, epsilon, delta))
    if len(lines) > _MOST_LISTED:
        lines[: 1 - _MOST_LISTED] = [(f"{len(lines) + 1 - _MOST_LISTED} more, in the report", "", "", "")]
    show_table([("Run", "data set", "epsilon", "delta"), *lines])
    show()
    for sentence in describe_lineage(receipt):
        for line in textwrap.wrap(sentence, 105, break_on_hyphens=False, break_long_words=False):
            show(f"{'':11}{line}")
