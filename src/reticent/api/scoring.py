"""Exact scores on held-out rows. They are not private, and are never stored with a model."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd

from reticent.answers import Labels
from reticent.data_file import with_table
from reticent.errors import InputError
from reticent.evaluation.exact import NumberScores, TimeScores
from reticent.models.head import BaseHead
from reticent.models.student import Student
from reticent.progress import if_asked, log
from reticent.tables import Table, Target, has_label, joined, read_table
from reticent.tables.reading.opening import require_labels
from reticent.tables.reading.rows import read_batches

_NUMERIC_SCORES = {"regression": NumberScores, "survival": TimeScores}


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1; with several targets, the mean over them."""

    rows: int
    accuracy: float
    balanced_accuracy: float
    auc: float | None  # one class against the rest, averaged; None if the rows hold one class


def score(model: Student, rows: Any, *, table: str | None = None) -> Any:
    """Score a `model` that `train` made on labelled `rows`, given as a path, a data frame, or a URL and a `table`.

    A label that the model does not know counts as a mistake. The scores are exact, and so are not private. For a
    number they are `rmse`, `mae`, `r2` and `coverage`; for a time, `concordance`, `mean_risk` and `observed_risk`.

    >>> reticent.score(reticent.load("model"), "test.csv").auc > 0.8
    True
    """
    return _scores(model, with_table(rows, table))


def _scores(model: Student, rows: Any) -> Any:
    table = read_table(rows, "the test rows", model.expected)
    if isinstance(rows, Table):  # it was read before the model's names were known
        table = joined(list(read_batches(rows, "the test rows", model.expected)))
    table.require([name for target in model.targets for name in target.columns], " to score against")
    answers = model.answer(table, abstain=False)
    if kind := _NUMERIC_SCORES.get(model.targets[0].kind):
        each = [_score_values(kind, head, answers.by_target[head.target.name], table) for head in model.heads]
        figures = np.mean([astuple(part)[1:] for part in each], axis=0).tolist()
        return kind(max(part.rows for part in each), *figures)
    parts = [_score_target(target, answers.by_target[target.name], table) for target in model.targets]
    areas = [part.auc for part in parts if part.auc is not None]
    return Scores(
        rows=max(part.rows for part in parts),
        accuracy=float(np.mean([part.accuracy for part in parts])),
        balanced_accuracy=float(np.mean([part.balanced_accuracy for part in parts])),
        auc=float(np.mean(areas)) if areas else None,
    )


def _score_values(kind: Any, head: BaseHead, labels: Labels, table: Table) -> Any:
    if not len(usable := np.flatnonzero(head.target.codes(table) >= 0)):
        raise InputError(f"In every row of {table.source}, {head.target.why_unusable}. Give other rows to test on.")
    return kind.of(head, labels.predictions[usable], table.take(usable))


def _score_target(target: Target, labels: Labels, table: Table) -> Scores:
    require_labels(table, target.name)
    text, truth = table.text(target.name), target.codes(table)
    labelled = has_label(text) | (truth >= 0)
    if unknown := int((labelled & (truth < 0)).sum()):
        log.warning(
            "%s test rows have a label in %r that the model does not know.", if_asked(str(unknown), "Some"), target.name
        )
    # Each unknown label is a class of its own, numbered below zero.
    truth = np.where(truth >= 0, truth, -2 - np.asarray(text.dictionary_encode().indices))[labelled]
    right = labels.codes[labelled] == truth
    present = np.unique(truth)
    auc = None
    if labels.scores is not None and len(present) > 1:
        scores = labels.scores[labelled]
        auc = float(np.mean([_auc(truth == c, scores[:, c]) if c >= 0 else 0.5 for c in present]))
    return Scores(len(truth), float(right.mean()), float(np.mean([right[truth == c].mean() for c in present])), auc)


def _auc(is_case: np.ndarray, scores: np.ndarray) -> float:
    """By ranks, since scikit-learn takes longer to import than a model takes to train."""
    ranks, cases = pd.Series(scores).rank().to_numpy(), int(is_case.sum())
    return float((ranks[is_case].mean() - (cases + 1) / 2) / (len(scores) - cases))
