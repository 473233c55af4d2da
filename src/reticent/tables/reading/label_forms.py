"""Giving classes back as the Python values that the user's labels were. They are published, so no row may pick them."""

import numbers
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from reticent.tables.cells.values import spell
from reticent.tables.limits import prevailing

_REMEDY = "Write each class in one way, or name the classes with `classes`."
_UNITS_THAT_MAKE_A_CLASS = 50


@dataclass(frozen=True)
class LabelForms:
    """Secret. For each class, how many units wrote it as each type and value."""

    by_class: dict[str, Counter[tuple[type, Any]]]

    @classmethod
    def of(cls, labels: np.ndarray, units: Iterable[Hashable]) -> "LabelForms":
        by_class = defaultdict[str, Counter[tuple[type, Any]]](Counter)
        # One missing label is enough to turn an array of integers into floats, so whole floats count as integers there.
        seen = {
            (unit, int if labels.dtype.kind == "f" else _kind(label), label)
            for unit, label in zip(units, labels, strict=True)
            if isinstance(label, Hashable)
        }
        for (kind, label), count in Counter((kind, label) for _, kind, label in seen if spell(label)).items():
            by_class[spell(label)][kind, label] += count
        forms = cls(dict(by_class))
        forms.as_given(
            [name for name, own in by_class.items() if own.total() >= _UNITS_THAT_MAKE_A_CLASS]
        )  # fails early
        return forms

    def as_given(self, classes: Iterable[str]) -> np.ndarray:
        """For classes that were found privately, which many units hold."""
        found = {
            name: prevailing(self.by_class[name], f"The class {name!r} is written in several ways. {_REMEDY}")
            for name in classes
        }
        kinds = {kind for kind, _ in found.values()}
        if kinds == {int, float}:
            return _converted(list(found), float)
        if len(kinds) > 1 or kinds <= {bool, int, float}:
            return _converted(list(found), kinds.pop() if len(kinds) == 1 else str)
        return np.array([str(label) if kind is str else label for kind, label in found.values()], dtype=object)

    def typed(self, classes: Iterable[str]) -> np.ndarray:
        """For declared classes, which one unit may hold alone."""
        kinds = Counter[type]()
        for own in self.by_class.values():
            for (kind, _), count in own.items():
                kinds[kind] += count
        kind = prevailing(kinds, f"The labels are of several types. {_REMEDY}") if kinds else str
        return _converted(list(classes), kind)


def _kind(label: object) -> type:
    kinds = ((bool | np.bool_, bool), (str, str), (numbers.Integral, int), (numbers.Real, float))
    return next((kind for types, kind in kinds if isinstance(label, types)), type(label))


def _converted(names: list[str], kind: type) -> np.ndarray:
    with suppress(ValueError, KeyError):
        if kind is bool:
            return np.array([{"True": True, "False": False}[name] for name in names])
        if kind in (int, float):
            return np.array([kind(name) if name.lstrip("-").isdecimal() else float(name) for name in names])
    return np.array(names, dtype=object)
