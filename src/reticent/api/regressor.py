"""`train --task regression` as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from reticent.api.estimator_base import PrivateEstimator, parameters
from reticent.options.option import with_parameters

_Parameters: Any = parameters("classes", "class_weight", "threshold", "positive", "labels", "rule")


class PrivateRegressor(_Parameters, RegressorMixin, PrivateEstimator):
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


PrivateRegressor.__doc__ = with_parameters(PrivateRegressor.__doc__, _Parameters)
