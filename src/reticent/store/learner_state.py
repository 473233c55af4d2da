"""A fitted learner of a kind that has a short name, as plain values and arrays.

A pickle also records how each part was constructed, which changes between a library's versions. Here the installed
version builds the parts, by fitting a few made-up rows, and the stored values replace what they learnt. So the folder
names no class, and can run no code.
"""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields, require_fields

from reticent.learners.regressors import regressor_name_of, resolve_regressor
from reticent.learners.specs import resolve_learner, short_name_of
from reticent.user_code import isolated

_PLAIN = (type(None), str, int, float, np.generic, np.ndarray)
_CONTAINERS = (list, tuple, dict)


@dataclass(frozen=True)
class State:
    kind: str  # "list", "tuple", "objects" (an array of them), "dict", "object", or "xgboost" (its stable format)
    names: tuple[Any, ...]
    values: tuple[Any, ...]


@dataclass(frozen=True)
class LearnerState:
    short_name: str
    width: int
    class_count: int  # 0 for a regressor
    state: State

    @classmethod
    def of(cls, estimator: Any) -> "LearnerState | None":
        """None for any other learner, and for one whose settings hold code."""
        name = short_name_of(estimator) or regressor_name_of(estimator)
        if not name or not all(isinstance(v, _PLAIN + _CONTAINERS) for v in estimator.get_params().values()):
            return None
        return cls(name, estimator.n_features_in_, len(getattr(estimator, "classes_", ())), _state(estimator))

    def restored(self) -> Any:
        # The folder may be a stranger's, and a name such as module:object would be imported and called.
        if not (isinstance(self.short_name, str) and re.fullmatch("[a-z-]+", self.short_name)):
            raise ValueError("it is not a learner with a short name")
        with isolated(0):
            estimator = _restored(self.state, _template(self.short_name, self.width, self.class_count))
        # XGBoost's format leaves out the number of threads.
        return estimator.set_params(n_jobs=estimator.n_jobs) if self.short_name == "xgboost" else estimator


def _state(part: Any) -> Any:
    """Ellipsis for what has no values to store, such as a function."""
    if isinstance(part, np.ndarray) and part.dtype == object:
        return State("objects", (), tuple(map(_state, part)))
    if isinstance(part, np.ndarray) and part.dtype.names:
        return repack_fields(part)  # the padding between fields could hold any of this process's memory
    if isinstance(part, _PLAIN):
        return part
    if isinstance(part, list | tuple):
        return State("list" if isinstance(part, list) else "tuple", (), tuple(map(_state, part)))
    if hasattr(part, "save_raw"):
        return State("xgboost", (), (np.frombuffer(part.save_raw("ubj"), np.uint8),))
    attributes = part if isinstance(part, dict) else None if callable(part) else part.__getstate__()
    if not isinstance(attributes, dict):
        return ...
    # Another version would take scikit-learn's mark for an unused setting as its value.
    used = {name: value for name, value in attributes.items() if not (isinstance(value, str) and value == "deprecated")}
    kept = {name: state for name, value in used.items() if (state := _state(value)) is not ...}
    return State("dict" if attributes is part else "object", tuple(kept), tuple(kept.values()))


def _restored(stored: Any, template: Any) -> Any:
    if isinstance(template, np.ndarray) and template.dtype.names:  # a tree's nodes, which gain fields
        return require_fields(stored, template.dtype)
    if not isinstance(stored, State):
        return stored
    if stored.kind == "xgboost":
        return type(template)(model_file=bytearray(stored.values[0]))
    if stored.kind in ("list", "tuple", "objects"):
        first = template[0] if isinstance(template, list) and template else None
        items = [_restored(item, first) for item in stored.values]
        return items if stored.kind == "list" else tuple(items) if stored.kind == "tuple" else np.array(items, object)
    attributes = {} if stored.kind == "dict" else dict(template.__getstate__())
    for name, value in zip(stored.names, stored.values, strict=True):
        # A part that only fitting needs, such as an optimiser, may have no counterpart.
        if name in attributes or not (isinstance(value, State) and value.kind == "object"):
            attributes[name] = _restored(value, attributes.get(name))
    if stored.kind == "dict":
        return attributes
    construct, arguments, *_ = template.__reduce_ex__(4)  # as `copy` does: a tree takes its state only while empty
    part = construct(*deepcopy(arguments))
    (part.__setstate__ if hasattr(part, "__setstate__") else vars(part).update)(attributes)
    return part


@lru_cache(maxsize=64)
def _template(short_name: str, width: int, class_count: int) -> Any:
    labels = np.arange(2 * class_count or 4) % (class_count or 2)
    learner = (resolve_learner if class_count else resolve_regressor)(short_name, "teacher")
    return learner.fit(learner.fresh(0, one_thread=True), np.eye(len(labels), width), labels).estimator
