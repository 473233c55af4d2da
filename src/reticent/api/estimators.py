"""The scikit-learn estimators."""

import warnings
from dataclasses import field, fields, make_dataclass
from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from reticent.answers import Answers
from reticent.api.cross_validation import advice_on_validation, labels_are_positions, require_room
from reticent.api.training import train
from reticent.connection_strings import without_password
from reticent.data_file import with_table
from reticent.errors import InputError
from reticent.ledger.database import locate
from reticent.options.learning import TrainOptions
from reticent.options.option import with_parameters
from reticent.store.folder import packed, unpacked
from reticent.tables import Expected, IgnoredColumn, Selection, Table, parse_numbers, read_schema, spell, text_array
from reticent.tables.formats.memory import VECTOR_NAME, as_array, column_cells, from_memory
from reticent.tables.id_names import person_column
from reticent.tables.reading.label_forms import LabelForms
from reticent.tables.reading.opening import declared_classes, require_apart
from reticent.tables.schema.columns import Declared
from reticent.tables.units import unit_ids

# What the scikit-learn estimators share: the options of `train` as parameters, and the checks on X and y.

_NOT_PARAMETERS = ("data", "table", "target", "out", "scheduler", "task", "event", "event_value", "entry", "competing")
_WEIGHTS = "(sample_weight)"


def parameters(*left_out: str) -> Any:
    """The options of `train`, as scikit-learn wants them: all with a default, and stored as they are given."""
    kept = [part for part in fields(TrainOptions) if part.name not in (*_NOT_PARAMETERS, *left_out)]
    declared = [
        (
            "n_jobs" if part.name == "jobs" else part.name,
            part.type,
            field(
                default=1.0 if part.name == "epsilon" else part.default,
                kw_only=part.name != "epsilon",
                metadata=part.metadata,
            ),
        )
        for part in kept
    ]
    return make_dataclass("Parameters", declared, eq=False, repr=False)


class PrivateEstimator(BaseEstimator):
    """Its `parameters` come from another base class."""

    def __sklearn_clone__(self) -> Any:
        require_room(self)
        return super().__sklearn_clone__()

    def __getstate__(self) -> dict[str, Any]:
        # A worker process may have another environment or working folder, and must still charge the same ledger.
        location = locate(self.ledger)
        has_password = without_password(location) != location  # which is never copied from the environment
        state = {**super().__getstate__(), "ledger": self.ledger if has_password else location}
        return state | ({"student_": packed(self.student_)} if "student_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored estimator may be older than some of the parameters."""
        state = state | ({"student_": unpacked(state["student_"])} if "student_" in state else {})
        super().__setstate__(type(self)().get_params(deep=False) | state)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown: Any = type(self).__new__(type(self))
        vars(shown).update(
            vars(self), ledger=without_password(self.ledger) if isinstance(self.ledger, str) else self.ledger
        )
        shown.public = with_table(self.public, None)  # a URL is shown without its password
        return str(BaseEstimator.__repr__(shown, N_CHAR_MAX))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.non_deterministic = self.insecure_seed is None
        return tags

    def _read(self, X: Any, y: Any) -> tuple[Table, np.ndarray]:
        """With a column of `y` for each target."""
        require_apart(self.public, X)
        table, labels = from_memory(X, "X", self._expected()), _label_columns(y, type(self).__name__)
        if len(labels) != len(table):
            raise InputError(f"X has {len(table)} rows and y has {len(labels)}. Give one label for each row.")
        return table, labels

    def _train(self, X: Any, y: Any, table: Table, labels: np.ndarray, sample_weight: Any, task: str) -> None:
        targets = _target_names(y, labels.shape[1], table)
        columns = table.columns | {name: column_cells(column) for name, column in zip(targets, labels.T, strict=True)}
        options = self.get_params(deep=False)
        options["jobs"] = options.pop("n_jobs")
        if sample_weight is not None:
            options["weight"], columns[_WEIGHTS] = _WEIGHTS, _weight_column(sample_weight, len(table), self.weight)
        with advice_on_validation():
            self.student_ = train(table.with_columns(columns), target=targets, task=task, **options)
        self._names = table.names
        self.n_features_in_ = _width(X, table)
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _answer(self, X: Any, **asked: Any) -> Answers:
        check_is_fitted(self, "student_")
        table = from_memory(
            X,
            "X",
            Expected(
                tuple(filter(self.student_.selection.allows, self._names)),
                layout=self.student_.receipt.layout,
                selection=self.student_.selection,
            ),
        )
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if (width := _width(X, table)) != self.n_features_in_:
                raise InputError(
                    f"X has {width} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                    "as input."
                )
            if len(table.names) == len(self._names):
                table = Table(dict(zip(self._names, table.columns.values(), strict=True)), len(table), "X")
        return self.student_.answer(table.columns, abstain=False, **asked)

    def _expected(self) -> Expected:
        declared = {} if self.schema is None else read_schema(self.schema).columns
        ignored = tuple(name for name, column in declared.items() if isinstance(column, IgnoredColumn))
        wants_vectors = self.extractor is not None or self.graph
        extras = (VECTOR_NAME,) if wants_vectors else (self.unit,) if self.unit else ()
        return Expected(
            tuple(declared),
            extras=extras,
            unit=self.unit,
            ignored=ignored,
            selection=Selection.of(self.features, self.exclude),
            finds_unit=self.unit is None,
        )


def _label_columns(y: Any, estimator: str) -> np.ndarray:
    if y is None:
        raise InputError(f"{estimator} requires y to be passed, but the target y is None.")
    if scipy.sparse.issparse(y):
        y = y.toarray()
    labels = as_array(y.to_numpy() if hasattr(y, "to_numpy") else y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(DataConversionWarning("A column-vector y was passed when a 1d array was expected."), stacklevel=4)
    if labels.ndim not in (1, 2):
        raise InputError(f"y should be a 1d array of labels, or a 2d one for several targets, not {labels.ndim}d.")
    return labels[:, None] if labels.ndim == 1 else labels


def _weight_column(sample_weight: Any, rows: int, named: str | None) -> Any:
    if named is not None:
        raise InputError(f"The weights are in the column {named!r} already. Leave out `weight` or `sample_weight`.")
    weights = as_array(sample_weight.to_numpy() if hasattr(sample_weight, "to_numpy") else sample_weight)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has the shape {weights.shape}, and X has {rows} rows. Give one for each row.")
    return column_cells(np.broadcast_to(weights, rows))


def _target_names(y: Any, count: int, table: Table) -> list[str]:
    given = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if len(given) == count and all(isinstance(name, str) and name.strip() == name != "" for name in given):
        names = given
    else:
        names = ["y"] if count == 1 else [f"y{position}" for position in range(count)]
    return [f"{name} (target)" if name in table.columns else name for name in names]


def _has_names(X: Any) -> bool:
    names = X if isinstance(X, dict) else getattr(X, "column_names", getattr(X, "columns", [None]))
    return all(isinstance(name, str) for name in names)


def _width(X: Any, table: Table) -> int:
    return int(X.shape[1]) if getattr(X, "ndim", 1) > 1 else len(table.names)


# `train` as a scikit-learn classifier.

_Parameters: Any = parameters("exposure")


class PrivateClassifier(_Parameters, ClassifierMixin, PrivateEstimator):
    """A differentially private classifier. The arguments are those of `reticent.train`; `dataset` is required.

    Every fit of every clone is charged to the account `dataset`, also in worker processes. Only this estimator's own
    fit is private: a step fitted upstream of it, cross-validation scores and `best_params_` are not. Put
    preprocessing inside `teacher` or `model`.

    After fitting, `student_` is the model to publish, with `reticent.save`.

    >>> X = pandas.read_csv("patients.csv")
    >>> y = X.pop("readmitted")
    >>> reticent.PrivateClassifier(epsilon=1, dataset="patients").fit(X, y).classes_.tolist()
    ['no', 'yes']
    """

    __module__ = "reticent"  # a pickle names the class by this, so the file that defines it may move

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has one label a row, or one column for each of several targets. Weights are cut at a paid limit."""
        table, labels = self._read(X, y)
        declared = self._declared()
        if are_positions := labels_are_positions(self, declared):
            labels = np.sort(declared)[labels.astype(int)]  # type: ignore[arg-type]
        unit = person_column(table.names) if self.unit is None else self.unit
        units = unit_ids(table, unit).indices.to_pylist() if unit in table.columns else range(len(table))
        forms = [LabelForms.of(column, units) for column in labels.T]
        self._train(X, y, table, labels, sample_weight, "classification")
        classes = [self._as_given(t.classes, form) for t, form in zip(self.student_.targets, forms, strict=True)]
        if are_positions:
            classes = [np.argsort(np.argsort(values)) for values in classes]
        self._orders = [np.argsort(values, kind="stable") for values in classes]  # scikit-learn expects them sorted
        self._classes = classes
        self.classes_ = _one_or_all([values[order] for values, order in zip(classes, self._orders, strict=True)])
        return self

    def predict(self, X: Any, *, threshold: float | None = None) -> np.ndarray:
        """A `threshold` is on the probability of the positive class: the second of the student's two."""
        answers = self._answer(X, threshold=threshold).by_target.values()
        found = [values[labels.codes] for labels, values in zip(answers, self._classes, strict=True)]
        return found[0] if len(found) == 1 else np.column_stack(found)

    def predict_proba(self, X: Any) -> Any:
        """Rows by `classes_`; with several targets, a list of such arrays."""
        scores: list[Any] = [labels.scores for labels in self._answer(X).by_target.values()]
        return _one_or_all([own[:, order] for own, order in zip(scores, self._orders, strict=True)])

    def _declared(self) -> np.ndarray | None:
        """In the user's own types, or as numbers if a text or a schema spells only numbers."""
        if self.classes is not None and not isinstance(self.classes, str):
            return np.array(list(self.classes))
        spelled = declared_classes(self.classes, Declared() if self.schema is None else read_schema(self.schema))
        if spelled is None:
            return None
        return np.array(spelled) if np.isnan(numbers := parse_numbers(text_array(spelled))).any() else numbers

    def _as_given(self, classes: tuple[str, ...], forms: LabelForms) -> np.ndarray:
        if self.classes is not None and not isinstance(self.classes, str):
            given = {spell(label): label for label in self.classes}
            return np.array([given[name] for name in classes])
        return forms.as_given(classes) if self._declared() is None and self.positive is None else forms.typed(classes)


PrivateClassifier.__doc__ = with_parameters(PrivateClassifier.__doc__, _Parameters)


def _one_or_all(items: list[np.ndarray]) -> Any:
    return items[0] if len(items) == 1 else items


# `train --task regression` as a scikit-learn regressor.

_RegressorParameters: Any = parameters("classes", "class_weight", "threshold", "positive", "labels", "rule")


class PrivateRegressor(_RegressorParameters, RegressorMixin, PrivateEstimator):
    """A differentially private regressor. The arguments are those of `reticent.train`; `dataset` is required.

    It predicts the mean, and leaves out rows whose `y` is missing or infinite. As for `PrivateClassifier`, every fit is
    charged to the account `dataset`, only the fit is private, and `student_` is the model to publish. In a `schema`,
    the target has the name of the Series `y`, or else "y".

    >>> X = pandas.read_csv("patients.csv")
    >>> y = X.pop("age")
    >>> regressor = reticent.PrivateRegressor(epsilon=1, dataset="patients").fit(X, y)
    >>> regressor.predict(X[:5]).shape, regressor.predict_interval(X[:5], 0.9).shape
    ((5,), (5, 2))
    """

    __module__ = "reticent"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has one number a row, or one column for each of several targets. Weights are cut at a paid limit."""
        self._train(X, y, *self._read(X, y), sample_weight, "regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._answer(X).predictions

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Rows by lower and upper ends; with several targets, rows by targets by ends."""
        ends = np.column_stack(list(self._answer(X, interval=coverage).extras.values()))
        return ends if ends.shape[1] == 2 else ends.reshape(len(ends), -1, 2)


PrivateRegressor.__doc__ = with_parameters(PrivateRegressor.__doc__, _RegressorParameters)
