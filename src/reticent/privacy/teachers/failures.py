"""A teacher's failure must cost one vote and no more, and only the operator may hear of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reticent.errors import describe
from reticent.learners.fitting import NO_VOTE
from reticent.progress import if_asked, log


def attempt(action: Callable[..., Any], *arguments: Any) -> tuple[Any, str]:
    """The result and "", or None and what went wrong. Even a call to `exit` is only a failure."""
    try:
        return action(*arguments), ""
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, describe(error)


def add_votes(counts: np.ndarray, votes: np.ndarray | None, seed: int) -> None:
    """Add exactly one vote to each row. The fallback comes from the teacher's own seed, so failures do not pile up."""
    fallback = seed % counts.shape[1]
    counts[np.arange(len(counts)), fallback if votes is None else np.where(votes == NO_VOTE, fallback, votes)] += 1


def report_failures(outcomes: list[str]) -> None:
    """`outcomes` has one entry for each teacher, as `attempt` gives them."""
    if failures := [outcome for outcome in outcomes if outcome]:
        # An error's message may quote the teacher's rows, and its type does not.
        count, first = if_asked(len(failures), "Some"), if_asked(failures[0], failures[0].partition(":")[0])
        log.warning("%s of %d teachers cast a fallback vote. The first: %s.", count, len(outcomes), first)
