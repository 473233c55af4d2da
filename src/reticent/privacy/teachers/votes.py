"""Counts of teachers' votes. They are as secret as the rows, and leave only through a rule or with noise."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from reticent.learners.fitting import rows_of
from reticent.learners.specs import Learner
from reticent.ledger.counters import Counter
from reticent.privacy import purposes
from reticent.privacy.dataset import Noisy
from reticent.privacy.noise import Entropy
from reticent.privacy.rules import Rule, Verdict, vote_sensitivity
from reticent.privacy.teachers.failures import add_votes
from reticent.privacy.teachers.summed import TeacherSum

# Vote counts on some queries, which leave only through a rule.


@dataclass
class Unrecorded:
    """What is left of a rule's allowance, and its secret state, where no ledger's counter keeps them."""

    left: int
    state: bytes = b""

    def settle(self, events: int, state: bytes) -> None:
        self.left, self.state = self.left - events, state


class VoteCounts:
    def __init__(self, counts: Sequence[np.ndarray], rule: Rule) -> None:
        self._counts, self._rule = counts, rule

    @contextmanager
    def deciding(
        self, allowance: Counter | Unrecorded, entropy: Entropy, kept: int = 0
    ) -> Iterator[Callable[[Iterable[int]], list[Verdict]]]:
        """Gives a function from queries' places to verdicts on the first so many. `kept` bytes of state stay as is."""
        events, state = 0, allowance.state[kept:]

        def decide(places: Iterable[int]) -> list[Verdict]:
            nonlocal events, state
            counts = [self._counts[at] for at in places]
            verdicts, more, state = self._rule.decide(counts, allowance.left - events, state, entropy)
            events += more
            return verdicts

        yield decide
        allowance.settle(events, allowance.state[:kept] + state)


# One vote from each teacher on each public query. The counts are as secret as the rows.


class PublicVote:
    def __init__(self, teachers: TeacherSum, learner: Learner, queries: Any) -> None:
        self.teachers, self.class_count, self._data = teachers.teachers, len(learner.classes or ()), teachers._data
        self._sum, self._learner, self._queries = teachers, learner, queries
        self._known: dict[int, np.ndarray] = {}

    def shares(self, places: np.ndarray, share: float) -> Noisy[np.ndarray]:
        """Each class's share of the votes on these queries."""
        counts, budget = self._counts(places.tolist())[:, self.class_count == 2 :], self._data._charged()
        event = budget._pay(purposes.VOTES, share, vote_sensitivity(self.class_count), len(places))
        noisy = self._data._noisy(event, counts) / self.teachers
        return Noisy(noisy if self.class_count > 2 else np.hstack([1 - noisy, noisy]), event.sigma / self.teachers)

    def deciding(self, rule: Rule) -> Any:
        """As `VoteCounts.deciding`, for a rule that has been paid for and not yet used."""
        self._data._charged()._use(rule, self.teachers)
        tally = VoteCounts(list(self._counts(range(len(self._queries)))), rule)
        return tally.deciding(Unrecorded(rule.allowed), self._data.budget.entropy)

    def _counts(self, places: Sequence[int]) -> np.ndarray:
        """Each teacher adds exactly one vote to each query, whatever its learner does."""
        if new := sorted(set(places) - self._known.keys()):
            votes = partial(_votes, self._learner, rows_of(self._queries, np.array(new)))
            self._known.update(zip(new, self._sum._total(votes, add_votes, (len(new), self.class_count)), strict=True))
        return np.stack([self._known[place] for place in places])


def _votes(learner: Learner, queries: Any, inputs: Any, codes: np.ndarray, seed: int) -> np.ndarray:
    return learner.fit(learner.fresh(seed, one_thread=True), inputs, codes).votes(queries)
