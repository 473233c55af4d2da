"""Matrix products in which one row's result cannot depend on any other row.

A BLAS library orders its additions by a row's place in the batch, so adding one unit would change how other units'
rows are rounded. With both factors cut to 20 bits, every sum of up to 8,192 products is exact in float64, in any order.
"""

import math
from typing import NamedTuple

import numpy as np

_BITS = 20
_MOST_TERMS = 2 ** (53 - 2 * _BITS)


def snap(values: np.ndarray, axis: int) -> np.ndarray:
    """Round each line along `axis` to 20 bits of its largest entry."""
    largest = np.maximum(values.max(axis, keepdims=True, initial=0), -values.min(axis, keepdims=True, initial=0))
    # Adding and taking away a large number rounds to that number's last bit.
    shift = np.ldexp(1.5, np.frexp(largest)[1] + (52 - _BITS), dtype=np.float64)
    snapped = values + shift
    snapped -= shift
    return snapped


def snap_fractions(values: np.ndarray) -> np.ndarray:
    """`snap` in place, for float64 values known to lie between -1 and 1."""
    shift = 1.5 * 2.0 ** (52 - _BITS)
    values += shift
    values -= shift
    return values


def fine_product(fractions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`product` for values between -1 and 1 that keep 40 bits, at twice the cost."""
    coarse = snap_fractions(fractions.copy())
    rest = snap_fractions((fractions - coarse) * 2.0**_BITS)
    return product(coarse, columns) + product(rest, columns) * 2.0**-_BITS


def product(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`rows @ columns`, for factors that have been snapped along axes 1 and 0."""
    result = rows[:, :_MOST_TERMS] @ columns[:_MOST_TERMS]
    for start in range(_MOST_TERMS, len(columns), _MOST_TERMS):
        result += rows[:, start : start + _MOST_TERMS] @ columns[start : start + _MOST_TERMS]
    return result


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    """For rows that have been snapped."""
    pieces = (rows[:, start : start + _MOST_TERMS] for start in range(0, rows.shape[1], _MOST_TERMS))
    return sum((np.einsum("ij,ij->i", piece, piece) for piece in pieces), np.zeros(len(rows)))


def unit_rows(rows: np.ndarray, least: float = 1e-12) -> np.ndarray:
    """Each row divided by its length, or by `least` if it is shorter."""
    rows = snap(rows, 1)
    rows /= np.maximum(np.sqrt(squared_lengths(rows)), least)[:, None]
    return rows


# Matrix products at the speed of float32, in which one row's result still cannot depend on any other row.
#
# Both factors are rounded to whole numbers. If a row and a column are each shorter than 2^12, then by Cauchy-Schwarz
# no partial sum of their products reaches 2^24, so float32 adds them exactly in any order. A longer row is multiplied
# in float64, which is exact too. This keeps about three digits, where `exact.py` keeps six.

_LONGEST = 2**12
_LARGEST = 2**16  # of an entry in a long row


class IntegerRows:
    """Takes over the float32 `values`, which the caller must not use again."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = np.rint(values, out=values)
        # Squares only add up, so a sum that is below the limit was exact all the way.
        self.squares = np.einsum("ij,ij->i", values, values)
        self._long = np.flatnonzero(~(self.squares < _LONGEST**2))
        if len(self._long):
            self._precise = np.clip(np.nan_to_num(values[self._long]), -_LARGEST, _LARGEST).astype(np.float64)
            values[self._long], self.squares[self._long] = 0, np.square(self._precise).sum(axis=1)

    def times(self, columns: np.ndarray) -> np.ndarray:
        """The `columns` must be whole numbers, on a scale from `scale_for`."""
        result = self._values @ columns
        if len(self._long):
            result[self._long] = self._precise @ columns
        return result

    def scaled(self, factors: np.ndarray) -> np.ndarray:
        """Each row times its own factor."""
        result = self._values * factors[:, None]
        if len(self._long):
            result[self._long] = self._precise * factors[self._long, None]
        return result


class IntegerMatrix(NamedTuple):
    whole: np.ndarray
    steps: np.ndarray  # what 1 stands for, in each column

    @classmethod
    def of(cls, matrix: np.ndarray) -> "IntegerMatrix":
        scales = scale_for(np.linalg.norm(matrix.astype(np.float64), axis=0), len(matrix))
        return cls(np.rint(matrix * scales).astype(np.float32), (1 / scales).astype(np.float32))

    def after(self, rows: IntegerRows) -> np.ndarray:
        result = rows.times(self.whole)
        result *= self.steps
        return result


def scale_for(length: np.ndarray | float, entries: int) -> np.ndarray:
    """What a vector of this length can be multiplied by, and stay short enough once it is rounded."""
    return np.asarray((_LONGEST - 1 - math.sqrt(entries) / 2) / np.maximum(length, 1e-12))
