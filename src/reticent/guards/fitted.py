"""A model that the user has already fitted: what it is given, which class each score is for, and how it decides.

Libraries disagree on the order and even the sign of their scores, so these are checked against the model's own answers.
"""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from reticent.errors import InputError, listing, missing_extra
from reticent.features.encoding import Encoder
from reticent.features.frame_cells import EXPORT_FORMAT, onnx_inputs
from reticent.guards.building import ROWS_FOR_AN_ENCODER, LabelledRows, encoder_of, model_scorer
from reticent.guards.gate import PROBABILITIES, for_each_class
from reticent.guards.scorers import ModelScorer, RawColumns, Scorer, raw_scores, score_method
from reticent.guards.support import Support
from reticent.tables import (
    Column,
    NumberColumn,
    Table,
    Target,
    Task,
    codes_among,
    has_label,
    infer_classes,
    looks_missing,
    parse_numbers,
    spell,
    text_array,
)
from reticent.tables.schema.columns import class_list
from reticent.tables.schema.targets import in_order

_NEARLY_ALL = 0.99
_STANDARD_ERRORS = 2  # by which a model must rank worse than chance to be refused


class ModelOutputs(NamedTuple):
    """What a fitted model's scores mean."""

    scorer: Any
    target: Target
    threshold: float  # its own, on the second of two classes
    knows_positive: bool = False


def read_model(model: Any, table: Table, task: Task, positive: object, kind: str | None) -> ModelOutputs:
    """The model gets the user's own columns, as a data frame or else as an array."""
    (name,), export = task.targets, getattr(model, "description_", {})
    some = table.take(np.random.default_rng(0).permutation(len(table))[:ROWS_FOR_AN_ENCODER])
    scorer = _scorer(model, some, task, kind)
    scores = for_each_class(raw_scores(model, scorer.inputs, some, scorer.as_frame, scorer.kind), scorer.kind)
    answers = _own_answers(scorer, some)
    own = _own_classes(model, answers, scores)
    classes = _labels_for(own, table, task)
    target = Target(name, in_order(classes, task.classes, positive))
    scorer = replace(scorer, class_count=len(classes))
    if scores.shape[1] != len(classes):
        return ModelOutputs(scorer, target, 0.5)  # which the scorer refuses

    codes = None if answers is None else codes_among(text_array(answers), own or classes)
    columns = np.arange(len(classes)) if codes is None else _columns_of(codes, scores)
    places = [classes.index(label) for label in target.classes]
    weights = next(iter(export.get("class_weights", {}).values()), None)
    scorer = replace(
        scorer,
        order=() if (order := tuple(columns[places].tolist())) == tuple(range(len(classes))) else order,
        class_weights=tuple(weights[place] for place in places) if weights and len(classes) > 2 else (),
    )
    if len(classes) > 2 or codes is None or (codes < 0).any():
        return ModelOutputs(scorer, target, 0.5)
    second = scorer.scores(some)[:, 0]
    chances = second if scorer.kind == PROBABILITIES else expit(second)
    stated = [float(f"{abs(places[0] - value):.15g}") for value in export.get("threshold", {}).values()]
    return ModelOutputs(scorer, target, _threshold(chances, codes == places[1], stated), bool(export))


def support_of(table: Table, declared: Mapping[str, Column | None]) -> Support:
    """The model has seen other rows, so here one row is evidence enough."""
    encoder = Encoder(())
    with suppress(InputError):  # no column may be one that reticent could learn from
        encoder = encoder_of(table, {name: column for name, column in declared.items() if not table.vector_shape(name)})
    return Support.fit(encoder, table, declared, 1, pools=True)


def require_better_than_guessing(scorer: Scorer, rows: LabelledRows) -> None:
    """By the mean AUC of each class against the rest, which no threshold changes."""
    from sklearn.metrics import roc_auc_score

    scores, sizes = for_each_class(scorer.scores(rows.table), scorer.kind), np.bincount(rows.codes)
    if len(present := np.flatnonzero(sizes)) < 2:
        return
    area = np.mean([roc_auc_score(rows.codes == code, scores[:, code]) for code in present])
    error = np.sqrt((1 / sizes[present] + 1 / (sizes.sum() - sizes[present])) / 12).mean()
    if area + _STANDARD_ERRORS * error < 0.5:
        raise InputError(
            "The model does worse than guessing on these rows, so its scores are probably for other classes than "
            "they seem. Name the classes in the order of its scores with --classes."
        )


def _scorer(model: Any, table: Table, task: Task, kind: str | None) -> ModelScorer:
    score_method(model, kind)
    own_names = [str(name) for name in getattr(model, "feature_names_in_", ())]
    names = [_as_in(table, name) for name in own_names] or list(task.features)
    table.require(names, ", which the model needs,")
    if barred := [name for name in names if not task.selection.allows(name)]:
        raise InputError(f"The model reads {barred[0]!r}, so that column cannot be left out. Fit it again without.")
    is_number = [_holds_numbers(table, name, task.features.get(name)) for name in names]
    typical = tuple(_typical_cells(table, *column) for column in zip(names, is_number, strict=True))
    inputs, errors = (
        RawColumns(tuple(names), tuple(is_number), table.vector_shape(names[0]), typical, tuple(own_names)),
        [],
    )
    wants_frame = bool(own_names) or (len(names) > 1 and not all(is_number))
    for as_frame in (wants_frame, not wants_frame):
        try:
            scorer = model_scorer(model, inputs, as_frame, table, 0, kind)
            raw_scores(model, inputs, table.take(np.arange(1)), as_frame, scorer.kind)
            return scorer
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _as_in(table: Table, name: str) -> str:
    """LightGBM writes the spaces in a column's name as underscores."""
    return name if name in table.columns else next((own for own in table.names if own.replace(" ", "_") == name), name)


def _own_answers(scorer: ModelScorer, table: Table) -> list[str] | None:
    """None for a model that gives only scores."""
    with suppress(Exception):
        answers = np.asarray(
            scorer.model.predict(scorer.inputs.frame(table) if scorer.as_frame else scorer.inputs.matrix(table))
        )
        return [spell(answer) for answer in answers.reshape(len(table)).tolist()]
    return None


def _own_classes(model: Any, answers: list[str] | None, scores: np.ndarray) -> tuple[str, ...] | None:
    if (stated := getattr(model, "classes_", None)) is not None:
        return class_list(np.asarray(stated).tolist())
    is_numbered = answers is not None and np.mean(scores.argmax(axis=1).astype(str) == answers) > _NEARLY_ALL
    return _numbers(scores.shape[1]) if is_numbered else None


def _labels_for(own: tuple[str, ...] | None, table: Table, task: Task) -> tuple[str, ...]:
    """Some libraries know their classes only as 0, 1, 2. The file's labels then stand for those, in sorted order."""
    (name,) = task.targets
    is_known = np.zeros(len(table), dtype=bool) if own is None else Target(name, own).codes(table) >= 0
    if own and is_known[has_label(table.text(name))].all():
        return own
    labels = task.classes or infer_classes(table, name)
    if own is None or (own == _numbers(len(labels)) and set(own) != set(labels)):
        return labels
    if not is_known.any():
        raise InputError(f"No label in {name!r} is among the model's classes ({listing(own)}). Spell them as it does.")
    return own


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _columns_of(answers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each class, the column that is unusually high where the model answers it. A tie leaves them in order."""
    is_answer = answers[:, None] == np.arange(scores.shape[1])
    affinity = is_answer.T @ (scores - scores.mean(axis=0)) / (len(scores) * (np.abs(scores).max() or 1))
    return np.asarray(linear_sum_assignment(affinity + 1e-9 * np.eye(len(affinity)), maximize=True)[1])


def _threshold(chances: np.ndarray, is_flagged: np.ndarray, stated: list[float]) -> float:
    """The plainest one that flags as many of these rows as the model does."""
    low, high = np.r_[0, np.sort(chances), 1][np.count_nonzero(~is_flagged) + np.arange(2)].tolist()
    plainest_first = [0.5, *(round((low + high) / 2, digits) for digits in range(1, 16))]
    return next(iter(stated + [value for value in plainest_first if low <= value <= high and 0 < value < 1]), 0.5)


def _typical_cells(table: Table, name: str, is_number: bool) -> tuple[str, ...]:
    """Evenly spread, and sorted so that they make up no row. Of text, only cells or words that recur."""
    cells = [] if table.vector_shape(name) else table.text(name).to_pylist()
    for pieces in (cells, " ".join(cells).split()):
        if kept := sorted(piece for piece, count in Counter(pieces).items() if is_number or count >= 3):
            return tuple(kept[:: len(kept) // 20 + 1])
    return ()


def _holds_numbers(table: Table, name: str, declared: Column | None) -> bool:
    if declared is not None or table.vector_shape(name):
        return isinstance(declared, NumberColumn)
    text = table.text(name)  # dates stay text, as pandas would have left them
    return bool((~np.isnan(parse_numbers(text)) | looks_missing(text)).all())


# An ONNX file as a function from rows to scores.

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(string)": object,
}


@dataclass(frozen=True)
class OnnxNetwork:
    """It takes one matrix, or one input for each named column, and its last numeric output is the scores."""

    content: np.ndarray  # the file's bytes

    def __call__(self, rows: Any) -> np.ndarray:
        outputs = [part.name for part in self.session.get_outputs() if "float" in part.type or "double" in part.type]
        scores = self.session.run(outputs[-1:], self._feed(rows))[0]
        # Converted scikit-learn classifiers give a dict of probabilities for each row.
        return np.array([list(row.values()) for row in scores]) if isinstance(scores, list) else np.asarray(scores)

    def predict(self, rows: Any) -> np.ndarray:
        """Its own labels. This fails if it gives none."""
        labels = [part.name for part in self.session.get_outputs() if part.type in ("tensor(int64)", "tensor(string)")]
        return np.asarray(self.session.run([labels[0]], self._feed(rows))[0])

    @cached_property
    def description_(self) -> dict[str, Any]:
        """What `reticent export` wrote in it, if that made it."""
        metadata = self.session.get_modelmeta().custom_metadata_map
        is_export = metadata.get("format") == json.dumps(EXPORT_FORMAT)
        return {key: json.loads(value) for key, value in metadata.items()} if is_export else {}

    @property
    def classes_(self) -> list[str] | None:
        return next(iter(self.description_.get("classes", {}).values()), None)

    @property
    def feature_names_in_(self) -> list[str]:
        return [column["name"] for column in self.description_.get("columns", ())]

    def _feed(self, rows: Any) -> dict[str, np.ndarray]:
        if "decimal_commas" in self.description_:
            return onnx_inputs(self.session, rows)
        inputs = self.session.get_inputs()
        if len(inputs) == 1 and inputs[0].name not in getattr(rows, "columns", ()):
            return {inputs[0].name: np.asarray(rows, dtype=_TYPES[inputs[0].type])}
        cells = {part.name: rows[[part.name]].fillna("" if "string" in part.type else np.nan) for part in inputs}
        return {part.name: cells[part.name].to_numpy(_TYPES[part.type]) for part in inputs}

    @cached_property
    def session(self) -> Any:
        try:
            import onnxruntime
        except ModuleNotFoundError as error:
            raise missing_extra("An ONNX model", "onnx") from error
        try:
            return onnxruntime.InferenceSession(self.content.tobytes(), providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError("The model is not a whole ONNX file. Export it again.") from error
