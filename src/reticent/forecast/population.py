"""Labelled rows that stand for the people in a table that has not been read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from reticent.answers import Labels, codes_at
from reticent.errors import InputError
from reticent.evaluation.results import RareClass, rare_class
from reticent.features.encoding import Representation, fit_encoder
from reticent.features.made_up import rows_from_schema
from reticent.tables import Column, NumberColumn, Table, Target, Task, infer_column, text_array

MADE_UP_ROWS = 30_000
_FEWEST_ROWS, _MOST_CHECKED = 40, 5000
_LABEL_NOISE = 0.5  # beside a signal of 1; with two classes, the best accuracy is about 85%


@dataclass(frozen=True)
class Population:
    task: Task  # as the real run would be given it
    target: Target
    pool: Table  # to draw simulated tables from
    checks: Table  # to score on; none of them is in the pool
    origin: str

    @classmethod
    def of(cls, task: Task, target: Target, rows: Table, origin: str) -> "Population":
        rows = rows.take(np.flatnonzero(target.codes(rows) >= 0))
        if len(rows) < _FEWEST_ROWS:
            raise InputError(
                f"There are {len(rows)} labelled rows in {rows.source}, and a plan needs {_FEWEST_ROWS}. "
                "Give more, or leave out --public."
            )
        checked, pooled = np.split(
            np.random.default_rng(0).permutation(len(rows)), [min(len(rows) // 3, _MOST_CHECKED)]
        )
        return cls(task, target, rows.take(pooled), rows.take(checked), origin)

    @classmethod
    def with_made_up_labels(cls, task: Task, classes: tuple[str, ...], rows: Table | None) -> "Population":
        """The labels follow a noisy linear rule. Without `rows`, the cells are made up too."""
        generator, origin = np.random.default_rng(0), "public rows with made-up labels" if rows else "made-up rows"
        rows, points = made_up_points(task, rows, generator)
        scores = points @ generator.standard_normal((points.shape[1], len(classes)))
        scores -= scores.mean(axis=1, keepdims=True)
        noise = _LABEL_NOISE * generator.standard_normal(scores.shape) * scores.std() / np.sqrt(1 - 1 / len(classes))
        name = "label" + "_" * max(map(len, rows.names))
        labelled = rows.with_columns(rows.columns | {name: text_array(classes).take((scores + noise).argmax(axis=1))})
        return cls.of(replace(task, targets=(name,)), Target(name, classes), labelled, origin)

    def draw(self, count: int, seed: int) -> Table:
        """Every row of the pool is used once before any is used again."""
        generator = np.random.default_rng(seed)
        return self.pool.take(generator.permutation(np.resize(generator.permutation(len(self.pool)), count)))

    @property
    def truth(self) -> np.ndarray:
        return self.target.codes(self.checks)

    @property
    def majority(self) -> float:
        """The accuracy of always giving the commonest label."""
        return float(np.bincount(self.truth).max() / len(self.checks))

    @property
    def rare(self) -> RareClass | None:
        """Judged on all the rows, since the checks alone may hold few cases."""
        codes = np.r_[self.truth, self.target.codes(self.pool)]
        return rare_class(np.bincount(codes, minlength=len(self.target.classes)))


def made_up_points(task: Task, rows: Table | None, generator: np.random.Generator) -> tuple[Table, np.ndarray]:
    """The rows, which are made up if there are none, and their centred numbers."""
    if rows is None:
        rows = rows_from_schema(_typed(task.features), MADE_UP_ROWS, generator)
    schema = {name: infer_column(rows, name, column) for name, column in task.features.items()}
    points = fit_encoder(schema, rows, Representation(graph=False), made_up=False).matrix(rows)
    return rows, points - points.mean(axis=0)


def _typed(features: Mapping[str, Column | None]) -> dict[str, Column]:
    return {name: column or NumberColumn() for name, column in features.items()}


# Exact figures of a rehearsed model's risks, on the public rows that it did not learn from.


def risk_figures(population: Population, labels: Labels) -> dict[str, float]:
    """By the names that `evaluate` uses. A figure that the rows cannot give is left out."""
    from sklearn.metrics import roc_auc_score

    assert labels.scores is not None
    truth, classes = population.truth, population.target.classes
    # The rehearsal may have found the classes in another order, or missed a rare one.
    columns = dict(zip(labels.classes, labels.scores.T, strict=True))
    scores = np.column_stack([columns.get(label, np.zeros(len(truth))) for label in classes])
    if len(present := np.unique(truth)) < 2:
        return {}
    figures = {"auc": np.mean([roc_auc_score(truth == code, scores[:, code]) for code in present])}
    if rare := population.rare:
        is_case, is_flagged = truth == rare.code, codes_at(rare.threshold, scores) == rare.code
        figures |= {"recall": is_flagged[is_case].mean(), "mean_risk": scores[:, rare.code].mean()}
        figures["brier"] = np.mean((scores[:, rare.code] - is_case) ** 2)
        figures |= {"precision": is_case[is_flagged].mean()} if is_flagged.any() else {}
    return {name: float(value) for name, value in figures.items()}
