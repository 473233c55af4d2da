"""`train` as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from reticent.api.cross_validation import labels_are_positions
from reticent.api.estimator_base import PrivateEstimator, parameters
from reticent.options.option import with_parameters
from reticent.tables import parse_numbers, read_schema, spell, text_array
from reticent.tables.id_names import person_column
from reticent.tables.reading.label_forms import LabelForms
from reticent.tables.reading.opening import declared_classes
from reticent.tables.schema.columns import Declared
from reticent.tables.units import unit_ids

_Parameters: Any = parameters()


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
