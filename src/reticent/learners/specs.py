"""From what the user names (a short name, module:object, or an object) to a learner that can be copied."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, cast

import cloudpickle
import numpy as np

from reticent.errors import InputError, describe, suggestion
from reticent.features.encoding import Encoder
from reticent.learners.fitting import Fitted, fit_classifier, recoded_settings
from reticent.tables import Column, Target
from reticent.user_code import EXTRAS, import_object, look_in_working_folder

Role = Literal["teacher", "student"]
Settings = dict[str, Any]
ShortNames = dict[str, tuple[str, Settings, Settings]]

# Short name: the class, its settings as a teacher (a few dozen rows), and as a student (many thousands).
_SHORT_NAMES: ShortNames = {
    "logistic": ("sklearn.linear_model:LogisticRegression", {"C": 3.0, "tol": 1e-3}, {"max_iter": 500}),
    "tree": ("sklearn.tree:DecisionTreeClassifier", {}, {"min_samples_leaf": 5}),
    "forest": (
        "sklearn.ensemble:RandomForestClassifier",
        {"n_estimators": 10},
        {"min_samples_leaf": 3, "max_leaf_nodes": 2000},
    ),
    "boosting": (
        "sklearn.ensemble:HistGradientBoostingClassifier",
        {"max_iter": 10, "learning_rate": 0.5, "min_samples_leaf": 2, "max_depth": 3},
        {"max_iter": 200, "early_stopping": False, "l2_regularization": 1.0},
    ),
    "neighbours": (
        "sklearn.neighbors:KNeighborsClassifier",
        {"n_neighbors": 1, "algorithm": "brute"},
        {"algorithm": "brute"},
    ),
    "naive-bayes": ("sklearn.naive_bayes:GaussianNB", {"var_smoothing": 0.1}, {"var_smoothing": 0.01}),
    "svm": ("sklearn.svm:SVC", {"C": 10.0}, {"C": 10.0}),
    "mlp": (
        "sklearn.neural_network:MLPClassifier",
        {"solver": "lbfgs", "hidden_layer_sizes": (16,), "max_iter": 30},
        {"max_iter": 40},
    ),
    "xgboost": (
        "xgboost:XGBClassifier",
        {"n_estimators": 10, "max_depth": 3, "learning_rate": 0.5, "min_child_weight": 0.25},
        {"n_estimators": 200, "max_depth": 7, "learning_rate": 0.2},
    ),
    "lightgbm": (
        "lightgbm:LGBMClassifier",
        {"n_estimators": 10, "learning_rate": 0.5, "min_child_samples": 2, "min_data_in_bin": 1, "verbose": -1},
        {"n_estimators": 300, "reg_lambda": 1.0, "verbose": -1},
    ),
}


@dataclass(frozen=True)
class Learner:
    """An unfitted classifier, held as bytes so that no two copies share anything."""

    duty: ClassVar[str] = "It must fit class numbers 0, 1, ... and predict one for each row"
    easiest: ClassVar[str] = "logistic"
    name: str
    pickled: bytes
    import_path: tuple[str, ...]
    wants_frame: bool  # named, typed columns, and not a matrix of encoded ones

    short_name: str | None = None
    transform_output: str = "default"  # scikit-learn's setting when the learner was given
    classes: tuple[str, ...] | None = None  # None in trials

    def for_classes(self, classes: tuple[str, ...]) -> "Learner":
        """Raises InputError if one of its settings names another label."""
        recoded_settings(self.fresh(0), classes, range(len(classes)))
        return replace(self, classes=classes)

    def fit(self, copy: Any, inputs: Any, codes: np.ndarray, weights: np.ndarray | None = None) -> Fitted:
        """Fit a `fresh` copy."""
        return fit_classifier(copy, inputs, codes, weights, self.classes, self.transform_output)

    def fresh(self, seed: int, *, one_thread: bool = False) -> Any:
        # A worker process that was started earlier may not know where the user's module lies.
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        estimator = cloudpickle.loads(self.pickled)
        if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
            changes = {}
            for key, value in estimator.get_params().items():
                setting = key.rpartition("__")[2]
                if setting == "random_state" and value is None:
                    changes[key] = seed
                elif setting == "n_jobs" and one_thread and (value is not None or self.short_name in EXTRAS):
                    changes[key] = 1
            estimator.set_params(**changes)
        return estimator


def resolve_learner(spec: Any, role: Role, short_names: ShortNames = _SHORT_NAMES) -> Learner:
    from sklearn import get_config
    from sklearn.base import clone

    name = spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)
    if isinstance(spec, str) and spec in short_names:
        location, as_teacher, as_student = short_names[spec]
        found = import_object(location)(**(as_teacher if role == "teacher" else as_student))
    elif isinstance(spec, str) and ":" in spec:
        look_in_working_folder()
        found = import_object(spec)
        name = spec.replace("\\", "/").rpartition("/")[2]  # the name is published; the user's folders are not
    elif isinstance(spec, str):
        known = [*short_names, *["scorecard"] * (role == "student")]
        raise InputError(f"Unknown learner {spec!r}. {suggestion(spec, known)} Or name yours as module:object.")
    else:
        found = spec
    try:
        if isinstance(found, type) or (callable(found) and not hasattr(found, "fit")):
            found = found()
        # Cloning drops whatever a scikit-learn estimator has already been fitted on.
        estimator = clone(found, safe=False)
        pickled = cloudpickle.dumps(estimator)
    except Exception as error:
        raise InputError(f"The learner {name} cannot be made and copied: {describe(error)}. Mend it.") from error
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(
            f"The learner {name} is no classifier or regressor. Name an object that has `fit` and `predict`."
        )
    short_name, output = name if name is spec and ":" not in name else None, get_config()["transform_output"]
    return Learner(name, pickled, tuple(sys.path), hasattr(estimator, "steps"), short_name, output)


def short_name_of(estimator: Any, short_names: ShortNames = _SHORT_NAMES) -> str | None:
    """Of its exact class, whatever its settings. A subclass may predict in its own way."""
    for name, (location, _, _) in short_names.items():
        module, _, attribute = location.partition(":")
        if type(estimator) is getattr(sys.modules.get(module), attribute, None):
            return name
    return None


@cache
def logistic_type() -> type:
    """Teachers are fused only if they have this very type, or one of `tree_types`: a subclass may predict otherwise."""
    from sklearn.linear_model import LogisticRegression

    return cast(type, LogisticRegression)


@cache
def tree_types() -> tuple[type, ...]:
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

    return DecisionTreeClassifier, ExtraTreeClassifier, RandomForestClassifier, ExtraTreesClassifier


# What kept teachers are to learn. All of it is declared or has been bought.


class TeacherTask(NamedTuple):
    columns: Mapping[str, Column | None]  # that each teacher prepares for itself
    fixed: Encoder | None  # for text and vectors
    targets: Sequence[Target]
    learner: Learner | None  # with None, a teacher grows a tree if it sees only categories, and is logistic if not
    chances: Mapping[str, np.ndarray] = MappingProxyType(
        {}
    )  # by target, the chance that a row of each class is learnt from


def thinned(rows: np.ndarray, codes: np.ndarray, chances: np.ndarray | None, seed: int) -> np.ndarray:
    """Some of one teacher's rows, drawn from its own seed.

    This is how classes are weighted. A teacher can fit so few rows perfectly, and then weights on them change nothing.
    """
    return rows if chances is None else rows[np.random.default_rng(seed).random(len(rows)) < chances[codes[rows]]]
