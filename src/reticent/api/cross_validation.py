"""Refusing a cross-validation or a search that the cap cannot cover, before its first fit.

scikit-learn turns an error in a fit into a score of NaN, and tells an estimator nothing of the fits to come. It does
clone the estimator first, in the caller's process, so the number of fits is read from the calls under way. If they are
not recognised, each fit is still checked by the ledger.
"""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid, RandomizedSearchCV, check_cv
from sklearn.pipeline import Pipeline

from reticent.errors import BudgetError, InputError
from reticent.ledger.accounts import Ledger

_ADVICE = (
    "Cross-validation pays for every fit, and its scores are not private. Fit once, and score the model on held-out "
    "rows with `reticent evaluate`."
)
_SET_THE_PRICE = {"epsilon", "delta", "dataset", "ledger"}
_CHECKED = "reticent has checked the cap"


def require_room(estimator: Any) -> None:
    """Does nothing unless the estimator is being cloned for the first time in a cross-validation or a search."""
    for frame in _model_selection_frames():
        given = frame.f_locals
        with suppress(ValueError):  # bad input, which the call or the fit will report
            if _CHECKED not in given and (fits := _fits(frame.f_code.co_name, given, estimator)):
                given[_CHECKED] = True  # a later clone would count the finished fits again
                _require_room_for(fits, estimator)


@contextmanager
def advice_on_validation() -> Iterator[None]:
    """For a fit that is refused all the same. scikit-learn shows its message in a warning."""
    try:
        yield
    except BudgetError as error:
        if any(_model_selection_frames()):
            raise BudgetError(f"{error} {_ADVICE}") from None
        raise


def labels_are_positions(estimator: Any, declared: np.ndarray | None) -> bool:
    """Whether the labels stand for the declared classes by their places in sorted order.

    For probabilities, `cross_val_predict` renumbers the labels from 0, and does not tell the estimator.
    """
    for frame in _model_selection_frames():
        given = frame.f_locals
        if frame.f_code.co_name == "_fit_and_predict" and given.get("method") != "predict":
            names_labels = estimator.positive is not None or isinstance(estimator.class_weight, Mapping)
            if len(np.unique(given["y"])) != len(declared) if declared is not None else names_labels:
                raise InputError(
                    "cross_val_predict renumbers the labels, so they cannot be matched with those that you named. "
                    "Give `classes`, with exactly the labels that y holds."
                )
            return declared is not None
    return False


def _require_room_for(fits: int, estimator: Any) -> None:
    account = Ledger(estimator.ledger).standing(estimator.dataset)
    left = account.runs_left(estimator.epsilon, estimator.delta)
    if left is not None and left < fits:
        raise BudgetError(
            f"This needs {fits} fits at epsilon {estimator.epsilon:g}, and the cap of the data set {account.name!r} "
            f"has room for {left}, so none was made. {_ADVICE}"
        )


def _model_selection_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if str(frame.f_globals.get("__name__")).startswith("sklearn.model_selection."):
            yield frame
        frame = frame.f_back


def _fits(function: str, given: Mapping[str, Any], estimator: Any) -> int:
    """How many the call will make at the estimator's own price; 0 if that is not known."""
    if function in ("cross_validate", "cross_val_predict") and _last_step(given.get("estimator")) is estimator:
        return int(check_cv(given["cv"]).get_n_splits(given["X"], given["y"], given.get("groups")))
    search = given.get("self")
    is_search = function == "fit" and isinstance(search, GridSearchCV | RandomizedSearchCV)
    return _fits_of_search(search, given, estimator) if is_search else 0


def _fits_of_search(search: Any, given: Mapping[str, Any], estimator: Any) -> int:
    space = search.param_grid if isinstance(search, GridSearchCV) else search.param_distributions
    grids = [space] if isinstance(space, Mapping) else space
    # Any other name may stand for a step of a Pipeline, and replace the estimator.
    harmless = estimator.get_params(deep=False).keys() - _SET_THE_PRICE
    names = {name.rpartition("__")[2] for grid in grids for name in grid}
    if _last_step(search.estimator) is not estimator or not names <= harmless:
        return 0
    is_sampled = any(hasattr(values, "rvs") for grid in grids for values in grid.values())
    candidates = min(getattr(search, "n_iter", math.inf), math.inf if is_sampled else len(ParameterGrid(grids)))
    splits = given.get("n_splits") or getattr(search, "n_splits_", 0)  # by the version of scikit-learn
    return int(candidates * splits + bool(search.refit))


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator
