"""Which held-out rows a guard answers, by class and by group, and how often it is wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betainccinv

from reticent.guards.building import GatedModel
from reticent.guards.gate import NO_RESPONSE, has_evidence
from reticent.privacy.noise import SeededEntropy
from reticent.tables import Table, Target, count_values

_FEWEST_ROWS, _MOST_GROUPS, _MOST_COLUMNS = 20, 8, 40
HARDLY_EVER = 0.01  # verdicts for a class, as a share of its rows


@dataclass(frozen=True)
class GroupCounts:
    column: str
    value: str
    rows: int
    answered: int
    wrong: int

    def error_bound(self, gamma: float) -> float:
        """Clopper and Pearson's upper limit on the share of answers that are wrong."""
        right = self.answered - self.wrong
        return float(betainccinv(self.wrong + 1, right, gamma)) if right else 1.0


@dataclass(frozen=True)
class Coverage:
    by_class: tuple[GroupCounts, ...]  # by the rows' own labels
    verdicts: tuple[int, ...]  # how often each class was the answer
    by_group: tuple[GroupCounts, ...]
    untouched: GroupCounts | None  # of rows that had no part in the model or the gate
    no_evidence: float | None = None  # the share of rows that the fit has no evidence on, if that was looked at
    unknown_columns: tuple[str, ...] = ()  # that cause most of it

    @classmethod
    def of(cls, built: GatedModel, target: Target) -> "Coverage":
        table, labels = built.pilot.table.select(built.scorer.inputs.names), built.pilot.codes
        codes = built.gate.codes(built.gate.noisy(built.readings, SeededEntropy(0)))
        is_answered = codes != NO_RESPONSE

        def tally(column: str, value: str, is_in: np.ndarray) -> GroupCounts:
            answered = is_in & is_answered
            return GroupCounts(
                column, value, int(is_in.sum()), int(answered.sum()), int((codes != labels)[answered].sum())
            )

        return cls(
            tuple(tally(target.name, name, labels == code) for code, name in enumerate(target.classes)),
            tuple(np.bincount(codes[is_answered], minlength=len(target.classes)).tolist()),
            tuple(
                tally(name, value, is_in)
                for name in table.names[:_MOST_COLUMNS]
                for value, is_in in _groups(table, name)
                if is_in.sum() >= _FEWEST_ROWS
            ),
            tally("", "", np.arange(len(codes)) >= len(codes) - built.untouched) if built.untouched else None,
            float(1 - has_evidence(built.readings).mean()),
            built.scorer.support.costly_columns(built.pilot.table) if built.scorer.support else (),
        )

    @property
    def warning(self) -> str:
        """If some class is all but never the answer."""
        pairs = list(zip(self.by_class, self.verdicts, strict=True))
        silent = [tally.value for tally, verdicts in pairs if verdicts < HARDLY_EVER * tally.rows]
        given = [tally.value for tally, verdicts in pairs if verdicts]
        if len(silent) in (0, len(pairs)) or not given:
            return ""
        if len(given) == 1:
            return f"On the held-out rows this guard only ever answers {given[0]!r}."
        return f"On the held-out rows this guard hardly ever answers {', '.join(map(repr, silent))}."


def _groups(table: Table, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """A column's commonest values, or the quarters of a number that has many."""
    if table.vector_shape(name):
        return
    text, numbers = table.text(name), table.numbers(name)
    counts = count_values(text)
    if len(counts) > _MOST_GROUPS and np.isnan(numbers).mean() < 0.5:
        order = np.sort(numbers[~np.isnan(numbers)])
        cuts = np.unique(order[[len(order) * quarter // 4 for quarter in (1, 2, 3)]])
        for place in range(len(cuts) + 1):
            if (is_in := (np.searchsorted(cuts, numbers) == place) & ~np.isnan(numbers)).any():
                ends = text.take([np.where(is_in, sign * numbers, np.inf).argmin() for sign in (1, -1)])
                yield " to ".join(dict.fromkeys(ends.to_pylist())), is_in
        yield "missing", np.isnan(numbers)
        return
    cells = np.asarray(text)
    for value in sorted(sorted(counts, key=lambda value: -counts[value])[:_MOST_GROUPS]):
        yield value or "missing", cells == value
