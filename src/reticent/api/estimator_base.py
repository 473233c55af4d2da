"""What the scikit-learn estimators share: the options of `train` as parameters, and the checks on X and y."""

import warnings
from dataclasses import field, fields, make_dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from reticent.answers import Answers
from reticent.api.cross_validation import advice_on_validation, require_room
from reticent.api.training import train
from reticent.connection_strings import without_password
from reticent.data_file import with_table
from reticent.errors import InputError
from reticent.ledger.database import locate
from reticent.options.learning import TrainOptions
from reticent.tables import Expected, IgnoredColumn, Selection, Table, read_schema
from reticent.tables.formats.memory import VECTOR_NAME, as_array, column_cells, from_memory
from reticent.tables.reading.opening import require_apart

_NOT_PARAMETERS = ("data", "table", "target", "out", "scheduler", "task", "event", "event_value")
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
        return {**super().__getstate__(), "ledger": self.ledger if has_password else location}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored estimator may be older than some of the parameters."""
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
