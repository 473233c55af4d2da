"""Matrix products in which one row's result cannot depend on any other row.

A BLAS library orders its additions by a row's place in the batch, so adding one unit would change how other units'
rows are rounded. With both factors cut to 20 bits, every sum of up to 8,192 products is exact in float64, in any order.
"""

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
