"""An ensemble of fitted teachers: linear ones in one product, trees in flat arrays, the rest in a loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from reticent.learners.fitting import Fitted
from reticent.learners.specs import logistic_type, tree_types
from reticent.privacy.teachers.columns import ParsedCells, TeacherColumns, Vocabulary
from reticent.privacy.teachers.failures import add_votes, attempt
from reticent.privacy.teachers.newton import BatchLogistic
from reticent.privacy.teachers.trees import FlatTree, FusedTrees
from reticent.tables import Table
from reticent.user_code import isolated

# Linear teachers fused into one product.

_NEVER = -1e300  # the score of a class that a teacher has not seen
_MOST_DENSE_CELLS = 30_000_000


@dataclass(frozen=True)
class LinearTeacher:
    """Scores for the classes in `seen`, on a view's scaled matrix. With two, one score is the second's lead."""

    view: TeacherColumns | None
    seen: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def constant(cls, code: int) -> "LinearTeacher":
        return cls(None, np.array([code]), np.zeros((1, 0)), np.zeros(1))


@dataclass(frozen=True)
class FusedLinear:
    """A sparse matrix of every teacher's weights on the readings.

    A sparse product adds each row's terms in one fixed order, and a word that a teacher does not know adds exactly
    zero. So no teacher's score depends on what the other shards hold, not even in its rounding.
    """

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    teachers: int
    class_count: int
    number_count: int
    word_count: int

    @classmethod
    def of(
        cls, teachers: Sequence[LinearTeacher], class_count: int, number_count: int, word_count: int
    ) -> "FusedLinear":
        values, rows, columns = [], [], []
        for position, teacher in enumerate(teachers):
            places, weights = _on_readings(teacher, class_count, number_count, word_count)
            output, place = np.nonzero(weights)
            values.append(weights[output, place])
            rows.append(places[place])
            columns.append(output * len(teachers) + position)
        indices = (np.concatenate(part).astype(np.int32) for part in (rows, columns))
        return cls(
            np.concatenate(values), next(indices), next(indices), len(teachers), class_count, number_count, word_count
        )

    def counts(self, readings: ParsedCells) -> np.ndarray:
        scores = self._scores(readings)
        if self.class_count == 2:
            second = np.count_nonzero(scores[:, 0] > 0, axis=1)
            return np.column_stack([self.teachers - second, second])
        votes = scores.argmax(axis=1) + self.class_count * np.arange(len(scores))[:, None]
        return np.bincount(votes.ravel(), minlength=len(scores) * self.class_count).reshape(-1, self.class_count)

    def probabilities(self, readings: ParsedCells) -> np.ndarray:
        """Rows by teachers by classes."""
        scores = self._scores(readings).swapaxes(1, 2)
        return scipy.special.softmax(
            np.dstack([np.zeros_like(scores), scores]) if self.class_count == 2 else scores, axis=2
        )

    def _scores(self, readings: ParsedCells) -> np.ndarray:
        scores = readings.sparse(self.word_count) @ self._matrix
        scores = scores.toarray() if scipy.sparse.issparse(scores) else scores
        return np.asarray(scores).reshape(len(readings), self._matrix.shape[1] // self.teachers, self.teachers)

    @cached_property
    def _matrix(self) -> "np.ndarray | scipy.sparse.csr_array":
        outputs = 1 if self.class_count == 2 else self.class_count
        shape = 2 * self.number_count + self.word_count + 1, self.teachers * outputs
        matrix = scipy.sparse.csr_array((self.values, (self.rows, self.columns)), shape)
        return matrix.toarray() if shape[0] * shape[1] <= _MOST_DENSE_CELLS else matrix


def _on_readings(
    teacher: LinearTeacher, class_count: int, number_count: int, word_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Places among the sparse readings, and each output's weights there, with the view's scaling folded in."""
    places, weights = np.array([2 * number_count + word_count]), teacher.intercepts[:, None]
    if view := teacher.view:
        scaled, words = np.hsplit(teacher.weights[:, :-1], [len(view.numbers)])
        slopes = scaled / view.scales
        places = np.concatenate([view.numbers, number_count + view.numbers, 2 * number_count + view.words, places])
        weights = np.hstack([slopes, -slopes * view.means, words, weights])
    by_class = np.zeros((class_count, len(places)))
    by_class[:, -1] = _NEVER
    by_class[teacher.seen] = 0
    by_class[teacher.seen[-len(weights) :]] = weights
    return places, by_class[1:] - by_class[:1] if class_count == 2 else by_class


# Teachers of any other learner, asked one after another.

MATRIX, UNSCALED, FRAME = "matrix", "unscaled", "frame"


@dataclass(frozen=True)
class Teacher:
    view: TeacherColumns | None  # None if it votes for one class, whatever it is asked
    fitted: Fitted
    form: str  # of its input
    seed: int

    @classmethod
    def constant(cls, code: int, seed: int) -> "Teacher":
        return cls(None, Fitted(None, np.array([code])), MATRIX, seed)


class Inputs:
    """Rows in whatever form a teacher takes. Each gets a copy of its own, since a learner may write on its input."""

    def __init__(self, table: Table, readings: ParsedCells, vocabulary: Vocabulary) -> None:
        self.readings, self._table, self._vocabulary = readings, table, vocabulary
        self._frames: dict[bytes, Any] = {}

    def __len__(self) -> int:
        return len(self.readings)

    def seen_through(self, view: TeacherColumns | None, form: str) -> Any:
        if view is None:
            return np.empty((len(self), 0))
        if form != FRAME:
            return view.matrix(self.readings, scaled=form == MATRIX)
        if (types := view.is_number.tobytes()) not in self._frames:
            self._frames[types] = self._vocabulary.frame(self._table, view.is_number)
        return self._frames[types].copy()


@dataclass(frozen=True)
class LoopedTeachers:
    members: tuple[Teacher, ...]
    class_count: int

    def counts(self, inputs: Inputs) -> np.ndarray:
        counts = np.zeros((len(inputs), self.class_count), dtype=np.int64)
        for teacher, votes in self._ask(inputs, lambda fitted, rows: fitted.votes(rows)):
            add_votes(counts, votes, teacher.seed)
        return counts

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """Rows by teachers by classes, each forced to a point of the simplex."""
        chances = np.full((len(inputs), len(self.members), self.class_count), 1 / self.class_count)
        for position, (_, given) in enumerate(self._ask(inputs, lambda f, x: f.probabilities(x, self.class_count))):
            if given is not None:
                valid = ((given >= 0) & (given <= 1)).all(axis=1)
                chances[valid, position] = given[valid]
        return chances

    def _ask(self, inputs: Inputs, question: Callable[[Fitted, Any], np.ndarray]) -> Iterator[tuple[Teacher, Any]]:
        """A failure is told to nobody: which rows a teacher fails on says what its shard holds."""
        for teacher in self.members:
            with isolated(teacher.seed):
                output, _ = attempt(question, teacher.fitted, inputs.seen_through(teacher.view, teacher.form))
            yield teacher, output


# An ensemble of fitted teachers: linear ones in one product, trees in flat arrays, the rest in a loop.


@dataclass(frozen=True)
class Ensemble:
    """The teachers of one target. Their counts are as secret as the rows."""

    parts: tuple[FusedLinear | FusedTrees | LoopedTeachers, ...]

    def counts(self, inputs: Inputs) -> np.ndarray:
        """Rows by classes; each teacher adds one vote to each row."""
        by_part = [p.counts(inputs) if isinstance(p, LoopedTeachers) else p.counts(inputs.readings) for p in self.parts]
        return sum(by_part[1:], by_part[0])

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """Rows by teachers by classes; even where a teacher's arithmetic overflows, a point of the simplex."""
        by_part = [
            part.probabilities(inputs) if isinstance(part, LoopedTeachers) else part.probabilities(inputs.readings)
            for part in self.parts
        ]
        chances = np.concatenate(by_part, axis=1)
        return np.where(np.isfinite(chances).all(axis=2, keepdims=True), chances, 1 / chances.shape[2])


def fuse(teachers: Sequence[Teacher], class_count: int, number_count: int, word_count: int) -> Ensemble:
    linear, looped = [], []
    forests: dict[int, list[list[FlatTree]]] = {}
    for teacher in teachers:
        estimator, seen, view = teacher.fitted.estimator, teacher.fitted.seen, teacher.view
        if estimator is None or view is None:
            linear.append(LinearTeacher.constant(int(seen[0])))
        elif type(estimator) in (BatchLogistic, logistic_type()) and teacher.form == MATRIX:
            linear.append(
                LinearTeacher(view, seen, estimator.coef_, np.zeros(len(estimator.coef_)) + estimator.intercept_)
            )
        elif type(estimator) in tree_types() and teacher.form == UNSCALED:
            trees = getattr(estimator, "estimators_", [estimator])
            flat = [FlatTree.of(tree.tree_, view, seen, class_count, number_count) for tree in trees]
            forests.setdefault(len(flat), []).append(flat)
        else:
            looped.append(teacher)
    parts: list[FusedLinear | FusedTrees | LoopedTeachers] = [FusedTrees.of(group) for group in forests.values()]
    if linear:
        parts.append(FusedLinear.of(linear, class_count, number_count, word_count))
    if looped:
        parts.append(LoopedTeachers(tuple(looped), class_count))
    return Ensemble(tuple(parts))
