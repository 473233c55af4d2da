"""What a guard scores rows with; and the scorer for any learner that we fit, or any model that is already fitted."""

import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from reticent.errors import InputError, describe
from reticent.features.encoding import Encoder
from reticent.guards.gate import MARGINS, PROBABILITIES, for_each_class, screened
from reticent.guards.support import Support
from reticent.learners.fitting import configured
from reticent.tables import Table


@dataclass(frozen=True)
class RawColumns:
    """The user's own columns, for a model that does its own preprocessing."""

    names: tuple[str, ...]
    is_number: tuple[bool, ...]
    shape: tuple[int, ...] = ()  # of a cell of the first column
    typical: tuple[tuple[str, ...], ...] = ()  # cells of each, from which rows can be made up
    aliases: tuple[str, ...] = ()  # the model's own names for them, if it has any

    def frame(self, table: Table) -> pd.DataFrame:
        return pd.DataFrame(
            {
                alias: table.numbers(name)
                if is_number
                else pd.Series([cell or np.nan for cell in table.text(name).to_pylist()], dtype=object)
                for name, alias, is_number in zip(self.names, self.aliases or self.names, self.is_number, strict=True)
            }
        )

    def matrix(self, table: Table) -> Any:
        """A lone column of vectors or images goes in as it is."""
        if table.vector_shape(self.names[0]) and len(self.names) == 1:
            return table.columns[self.names[0]]
        if all(self.is_number):
            return np.column_stack([table.numbers(name) for name in self.names])
        frame = self.frame(table)
        return frame.to_numpy()[:, 0].tolist() if len(self.names) == 1 else frame.to_numpy()


class Scorer(Protocol):
    @property
    def inputs(self) -> Encoder | RawColumns: ...

    @property
    def kind(self) -> str: ...

    @property
    def support(self) -> Support | None: ...

    @property
    def estimator(self) -> Any:
        """One that reticent fitted from the user's learner, if there is any."""

    @property
    def identity(self) -> bytes:
        """The same for a refit only if that is known to give the same model."""

    def scores(self, table: Table) -> np.ndarray:
        """Rows by classes; two classes have one column."""

    def readings(self, table: Table) -> np.ndarray:
        """The scores, and whatever else its gate needs."""


@dataclass(frozen=True)
class ModelScorer:
    model: Any
    inputs: Encoder | RawColumns
    as_frame: bool
    kind: str
    class_count: int
    transform_output: str = "default"
    support: Support | None = None  # None in a guard of format 1 or 2
    order: tuple[int, ...] = ()  # the model's own column for each class, if they are in another order
    class_weights: tuple[float, ...] = ()  # that the model decides among more than two classes with

    @property
    def estimator(self) -> Any:
        return self.model if isinstance(self.inputs, Encoder) else None

    @property
    def identity(self) -> bytes:
        return uuid.uuid4().bytes

    def scores(self, table: Table, encoded: Any = None) -> np.ndarray:
        """Several models with the same inputs may share the rows' `encoded` form."""
        if not len(table):
            return np.empty((0, 1 if self.class_count == 2 else self.class_count))
        with configured(self.transform_output):
            scores = raw_scores(self.model, self.inputs, table, self.as_frame, self.kind, encoded)
        if scores.shape[1] not in ((1, 2) if self.class_count == 2 else (self.class_count,)):
            raise InputError(
                f"The model gives {scores.shape[1]} scores a row, and there are {self.class_count} classes. "
                "It must give one for each; name them in its order with --classes."
            )
        if self.order:
            scores = for_each_class(scores, self.kind)[:, self.order]
        return as_judged(scores, self.kind, self.class_weights)

    def readings(self, table: Table) -> np.ndarray:
        return screened(self.scores(table), self.support.holds(table)) if self.support else self.scores(table)


def as_judged(scores: np.ndarray, kind: str, class_weights: Sequence[float] = ()) -> np.ndarray:
    """One column for two classes. Among more, the largest score is then the model's own answer."""
    if scores.shape[1] == 2:
        return scores[:, 1:] if kind == PROBABILITIES else scores[:, 1:] - scores[:, :1]
    if len(set(class_weights)) > 1:
        weighted = scores * class_weights
        return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))
    return scores


def score_method(model: Any, kind: str | None) -> Any:
    """The function that gives the model's scores."""
    names = {PROBABILITIES: ["predict_proba"], MARGINS: ["decision_function"]}.get(kind or "")
    for name in names or ["predict_proba", "decision_function"]:
        if hasattr(model, name):
            return getattr(model, name)
    if callable(model):
        return model
    raise InputError(
        f"{type(model).__name__} gives no {kind or 'scores'}, so a gate has nothing to judge. "
        "It needs `predict_proba` or `decision_function`, or must be a function that returns scores."
    )


def raw_scores(
    model: Any, inputs: Encoder | RawColumns, table: Table, as_frame: bool, kind: str | None, given: Any = None
) -> np.ndarray:
    """Rows by scores, all finite."""
    method = score_method(model, kind)
    try:
        if given is None:
            given = inputs.frame(table) if as_frame else inputs.matrix(table)
        scores = np.asarray(_call(method, given), dtype=np.float64)
    except Exception as error:
        raise InputError(f"The model fails on these rows ({describe(error)}). Check their columns.") from error
    if scores.ndim not in (1, 2) or len(scores) != len(table):
        raise InputError(
            f"The model's scores have shape {scores.shape} for {len(table)} rows. It must give a row for each."
        )
    if not np.isfinite(scores).all():
        raise InputError("The model's scores hold NaN or infinity. Mend the model, or fill in the missing cells.")
    return scores.reshape(len(table), -1)


def kind_of(model: Any, scores: np.ndarray) -> str:
    if hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        return PROBABILITIES if hasattr(model, "predict_proba") else MARGINS
    adds_up = scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 1, atol=1e-3)
    return PROBABILITIES if adds_up and scores.min() >= 0 and scores.max() <= 1 else MARGINS


def _call(method: Any, given: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(method, torch.nn.Module):
        with torch.no_grad():
            return method.eval()(torch.as_tensor(np.asarray(given, dtype=np.float32))).numpy()
    return method(given)
