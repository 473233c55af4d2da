"""Recording what NumPy code does to an array, so that a Pipeline can repeat it and ONNX can translate it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Operation = Callable[..., Any] | str  # a string names a method of the first argument


class Traced(NDArrayOperatorsMixin):
    """Stands for an array with any number of rows, and knows the call that makes it.

    `sample` is its value for one row, which shows its type and its width. Code must not branch on the values.
    """

    def __init__(
        self,
        sample: Any,
        operation: Operation | None = None,  # None for an input
        arguments: tuple[Any, ...] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.sample, self.operation, self.arguments, self.keywords = sample, operation, arguments, keywords or {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sample.shape)

    def __len__(self) -> int:
        """One, so an array that is made to this length is broadcast over the rows."""
        return len(self.sample)

    def __iter__(self) -> Iterator["Traced"]:
        """Over the parts of a tuple."""
        return (self[place] for place in range(len(self)))

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("A traced array has no values to convert.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **keywords: Any) -> Any:
        """`a += b` gives a new value, and leaves the old one as it was."""
        return call(ufunc, *inputs, **keywords) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> "Traced":
        return call(function, *arguments, **keywords)

    def _method(self, name: str, *arguments: Any, **keywords: Any) -> "Traced":
        return call(name, self, *arguments, **keywords)

    __getitem__ = partialmethod(_method, "__getitem__")
    argmax = partialmethod(_method, "argmax")
    astype = partialmethod(_method, "astype")
    copy = partialmethod(_method, "copy")
    max = partialmethod(_method, "max")
    min = partialmethod(_method, "min")
    sum = partialmethod(_method, "sum")


def call(operation: Operation, *arguments: Any, **keywords: Any) -> Traced:
    """Record any call. An argument may be traced, or be a list of traced arrays; a keyword may not."""
    samples = [[*map(sample_of, given)] if type(given) is list else sample_of(given) for given in arguments]
    function = getattr(samples.pop(0), operation) if isinstance(operation, str) else operation
    return Traced(function(*samples, **keywords), operation, arguments, keywords)


def sample_of(value: Any) -> Any:
    return value.sample if isinstance(value, Traced) else value
