"""Fitting somebody else's classifier, and reading its output without trusting it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from reticent.errors import InputError, suggestion
from reticent.tables import codes_among, parse_numbers, spell, text_array

# A learner's own settings that name labels, such as `class_weight={"yes": 20}`. It is fitted on 0, 1, 2 and so on.

_BY_CLASS = ("class_weight", "class_weights", "sampling_strategy", "priors", "class_prior")
_ONE_LABEL = ("pos_label", "outlier_label", "constant")  # in scikit-learn; others may mean something else by them
_GRIDS = ("param_grid", "param_distributions")
# These number the classes themselves, so their members' settings never meant the user's labels.
_RECODERS = ("Bagging", "OneVsOne", "OneVsRest", "OutputCode", "Stacking", "Voting")


def recoded_settings(estimator: Any, classes: Sequence[str] | None, seen: Sequence[int]) -> dict[str, Any]:
    """What to set before a fit in which the class `classes[seen[i]]` is called i.

    `classes` is None in a trial, whose made-up labels stand for no class.
    """
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}

    def place(key: str, label: object) -> int:
        code = 1 if classes is None else _code(key, label, classes)
        return seen.index(code) if code in seen else -1

    def recoded(key: str, value: Any) -> Any:
        path, _, name = key.rpartition("__")
        owners = [estimator, *(part for at, part in settings.items() if key.startswith(f"{at}__"))]
        if any(type(owner).__name__.removesuffix("Classifier") in _RECODERS for owner in owners):
            return value
        if name in _GRIDS:
            prefix, grids = f"{key.removesuffix(name)}estimator__", value if isinstance(value, list) else [value]
            return [
                {at: [recoded(prefix + at, v) for v in tried] if _is_list(tried) else tried for at, tried in g.items()}
                for g in grids
            ]
        if name in _BY_CLASS and isinstance(value, Mapping):
            return {at: value[label] for label in value if classes and (at := place(key, label)) >= 0}
        if name in _BY_CLASS and _is_list(value):
            if classes and len(value) != len(classes):
                raise InputError(f"The learner's {key} needs one value for each of the {len(classes)} classes.")
            kept = np.array(value, dtype=float)[list(seen)]
            return (kept / kept.sum() if "prior" in name else kept).tolist()
        is_stock = type(settings.get(path, estimator)).__module__.startswith("sklearn.")
        return place(key, value) if name in _ONE_LABEL and is_stock and value not in (None, "most_frequent") else value

    names = (*_BY_CLASS, *_ONE_LABEL, *_GRIDS)
    return {key: recoded(key, value) for key, value in settings.items() if key.rpartition("__")[2] in names}


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _code(key: str, label: object, classes: Sequence[str]) -> int:
    are_words = np.isnan(parse_numbers(text_array(classes))).all() and not {"True", "False"} & set(classes)
    if are_words and isinstance(label, int | np.integer) and 0 <= label < len(classes):
        return int(label)  # among words, a number can only be a position
    # As keys of a dict, 1 and True are the same.
    spellings = [spell(label), *([str(bool(label)), str(int(bool(label)))] if label in (0, 1) else [])]
    for code in codes_among(text_array(spellings), tuple(classes)):
        if code >= 0:
            return int(code)
    raise InputError(f"The learner's {key} names {label!r}, which is not a class. {suggestion(spellings[0], classes)}")


# Fitting somebody else's classifier, and reading its output without trusting it.

NO_VOTE = -1


def configured(transform_output: str) -> AbstractContextManager[None]:
    """scikit-learn's global settings belong to one thread, and a learner runs in others and in later processes.

    A Pipeline may rely on the output that was set when it was given to us. Routing is off because the only metadata
    are our own row weights, which the user cannot have requested.
    """
    from sklearn import config_context

    return config_context(transform_output=transform_output, enable_metadata_routing=False)


@dataclass(frozen=True)
class Fitted:
    """A classifier that was shown the classes in `seen` as 0, 1, 2 and so on, since some accept nothing else."""

    estimator: Any  # None if there was only one class to learn
    seen: np.ndarray
    transform_output: str = "default"

    def votes(self, inputs: Any) -> np.ndarray:
        """A class for each row, or NO_VOTE where the output is not one of the classes seen."""
        if self.estimator is None:
            return np.full(len(inputs), self.seen[0])
        with configured(self.transform_output):
            output = np.asarray(self.estimator.predict(inputs), dtype=np.float64)
        if output.shape not in ((len(inputs),), (len(inputs), 1)):
            raise ValueError(f"predict returned shape {output.shape} for {len(inputs)} rows")
        output = output.ravel()
        valid = (output >= 0) & (output < len(self.seen)) & (output == np.floor(output))
        return np.where(valid, self.seen[np.where(valid, output, 0).astype(np.int64)], NO_VOTE)

    def probabilities(self, inputs: Any, class_count: int) -> np.ndarray:
        """Rows by classes. A classifier with no probabilities gives all the weight to its vote."""
        if not hasattr(self.estimator, "predict_proba"):
            return np.eye(class_count)[np.maximum(self.votes(inputs), 0)]
        spread = np.zeros((len(inputs), class_count))
        with configured(self.transform_output):
            spread[:, self.seen] = self.estimator.predict_proba(inputs)
        return spread / spread.sum(axis=1, keepdims=True)


def fit_classifier(
    estimator: Any,
    inputs: Any,
    codes: np.ndarray,
    weights: np.ndarray | None = None,
    classes: Sequence[str] | None = None,
    transform_output: str = "default",
) -> Fitted:
    seen, labels = np.unique(codes, return_inverse=True)
    if len(seen) == 1:
        return Fitted(None, seen)
    if settings := recoded_settings(estimator, classes, seen.tolist()):
        estimator.set_params(**settings)
    argument = weight_argument(estimator)
    with configured(transform_output):
        estimator.fit(inputs, labels, **({argument: weights} if argument and weights is not None else {}))
    return Fitted(estimator, seen, transform_output)


def weight_argument(estimator: Any) -> str | None:
    """The keyword through which `fit` takes row weights, if it does."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def rows_of(inputs: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a matrix or a data frame."""
    return inputs.iloc[rows].reset_index(drop=True) if hasattr(inputs, "iloc") else inputs[rows]
