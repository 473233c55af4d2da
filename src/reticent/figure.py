"""A measured value with its interval, as receipts and evaluations store it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """An estimate and its 95% interval, which allows for the noise and for the sampling of people.

    An end that cannot be bounded is None. So is every part of a figure that is withheld, because it is mostly noise.
    """

    value: float | None
    low: float | None
    high: float | None
    baseline: float | None = None  # what could be had with no model


WITHHELD = Figure(None, None, None)
