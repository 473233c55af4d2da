"""Other makers' fitted estimators as bytes: skops where every part is a known type, and a pickle otherwise."""

import warnings
from typing import Any

import cloudpickle
import numpy as np

from reticent.errors import InputError, describe, missing_extra
from reticent.store.learner_state import LearnerState
from reticent.user_code import EXTRAS, look_in_working_folder

# scikit-learn follows a tree's indices in compiled code without checking them, so a loaded tree is checked here.


def check_trees(part: Any, width: int = 0) -> None:
    """Raise ValueError if any tree inside `part` points outside itself, or outside its estimator's columns."""
    width = getattr(part, "n_features_in_", width) if hasattr(part, "get_params") else width
    if type(part).__name__ == "Tree":
        is_split = part.children_left != -1
        _check(part.children_left, part.children_right, part.feature, is_split, width)
    elif type(part).__name__ == "TreePredictor":
        nodes = part.nodes
        _check(nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] == 0, width)
    elif isinstance(part, list | tuple) or (isinstance(part, np.ndarray) and part.dtype == object):
        for item in part:
            check_trees(item, width)
    elif isinstance(part, dict) or hasattr(part, "get_params"):
        check_trees(list((part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()), width)


def _check(left: np.ndarray, right: np.ndarray, feature: np.ndarray, is_split: np.ndarray, width: int) -> None:
    nodes = np.arange(len(left))
    points_down = (left > nodes) & (right > nodes) & (left < len(nodes)) & (right < len(nodes))
    if not len(nodes) or not (points_down & (feature >= 0) & (feature < width))[is_split].all():
        raise ValueError("a tree points outside itself")


# Other makers' fitted estimators as bytes: skops where every part is a known type, and a pickle otherwise.

SKOPS, PICKLE = "estimators.skops", "estimators.pickle"

# What the learners with a short name contain, beyond the types that skops trusts by itself.
_KNOWN_TYPES = [
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
]


class LearnerError(InputError):
    """Its library fails on a stored learner. The folder adds the likely cause."""


def dump_estimators(estimators: list[Any]) -> tuple[str, bytes]:
    """A file name and its contents."""
    import skops.io  # slow to import, and the built-in model does not need it

    try:
        with warnings.catch_warnings(action="ignore"):
            content = skops.io.dumps(estimators)
            load_skops(content)
        return SKOPS, content
    except Exception:
        return PICKLE, cloudpickle.dumps(estimators)


def load_skops(content: bytes, *, trust: bool = False) -> Any:
    import skops.io

    loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content) if trust else _KNOWN_TYPES)
    check_trees(loaded)
    return loaded


def load_estimators(file_name: str, content: bytes, *, trust: bool) -> list[Any]:
    if file_name == PICKLE and not trust:
        raise InputError(
            "This model holds a pickled learner, and loading it runs code. "
            "If you trust whoever made it, pass --trust (in Python, trust=True)."
        )
    try:
        if file_name == PICKLE:
            look_in_working_folder()
            return list(cloudpickle.loads(content))
        return list(load_skops(content))
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) in EXTRAS:
            raise missing_extra("This model's learner", package) from error
        raise InputError(
            f"This model's learner needs the module {error.name!r}. Install it, or run beside it."
        ) from error
    except Exception as error:
        raise LearnerError(f"This model's learner cannot be loaded ({describe(error)}).") from error


def restore_learner(state: LearnerState) -> Any:
    try:
        check_trees(estimator := state.restored())
    except InputError:
        raise
    except Exception as error:
        raise LearnerError(f"This model's learner cannot be loaded ({describe(error)}).") from error
    return estimator
