"""The parts of an exported Pipeline that scikit-learn does not have. Their pickle holds their source."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from reticent.features.frame_cells import Description, read_columns


class Carried:
    """Loading one runs `source`, which defines its class, and so imports nothing of ours. It can be pickled again."""

    source: str

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self).__name__
        making = f"exec(source, globals()) or {kind}.__new__({kind})"
        return eval, (making, {"__name__": "exported_pipeline", "source": self.source}), vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ReadColumns(Carried):
    def __init__(self, source: str, description: Description) -> None:
        self.source, self.description = source, description

    def __call__(self, rows: Any) -> dict[str, Any]:
        return read_columns(rows, self.description)


class Program(Carried):
    """Calls, in order. They take their arguments from numbered slots, of which the first holds the input.

    Each call has its function or the name of a method, the slots of its arguments, its keywords, the slot for its
    result, and the slots that no later call needs.
    """

    def __init__(self, source: str, constants: dict[int, Any], calls: Sequence[tuple[Any, ...]]) -> None:
        self.source, self.constants, self.calls = source, constants, calls

    def __call__(self, given: Any) -> Any:
        slots, result = {0: given, **self.constants}, given
        for operation, places, keywords, own, spent in self.calls:
            arguments = [[slots[part] for part in place] if type(place) is list else slots[place] for place in places]
            function = getattr(arguments.pop(0), operation) if isinstance(operation, str) else operation
            result = slots[own] = function(*arguments, **keywords)
            for place in spent:
                del slots[place]
        return result


class Labeller(Carried, ClassifierMixin, BaseEstimator):
    """The last step of a classifier. It is given probabilities, and decides on them without rounding them again."""

    def __init__(self, source: str, classes: Sequence[str], decide: Program) -> None:
        self.source, self.classes, self.decide = source, classes, decide
        self.classes_ = np.array(classes, dtype=object)

    def fit(self, *rows: Any) -> None:
        raise TypeError("An exported Pipeline only predicts. Train with reticent, and export again.")

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.decide(probabilities)
