"""What whoever holds a folder of teachers can work out for themselves, without noise. It must never be released."""

import numpy as np

from reticent.privacy.teachers.kept import SecretTeachers
from reticent.tables import CategoryColumn, Column, NumberColumn, Table


def exact_shares(teachers: SecretTeachers, table: Table, target: int, *, soft: bool = False) -> np.ndarray:
    """Each class's share of the votes, or if `soft`, the teachers' mean probabilities."""
    votes = teachers._summed(table, lambda e, x: e.probabilities(x).sum(axis=1) if soft else e.counts(x))[target]
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def typical_cells(teachers: SecretTeachers) -> dict[str, Column]:
    """What rows would have to hold for the teachers that are asked one by one to tell them apart."""
    vocabulary, spans = teachers._vocabulary, {}
    for view in (t.view for part in teachers._ensembles[0].parts for t in getattr(part, "members", ())[:10]):
        for place, mean, scale in zip(view.numbers, view.means, view.scales, strict=True):
            spans[place] = NumberColumn((mean - 2 * scale, mean + 2 * scale))
    return {name: spans.get(at, CategoryColumn(vocabulary.words[at])) for at, name in enumerate(vocabulary.names)}
