"""Keeping a scorecard to the levels that people really have, so that it gives no points that are only noise."""

from dataclasses import replace
from functools import partial

import numpy as np

from reticent.discovery.reference import Reference
from reticent.discovery.run import Run
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.levels import level_codes
from reticent.tables import CategoryColumn, Column, NumberColumn, Table

_SIGMAS = 2  # a count below so many standard deviations of its noise may be of nobody
_MOST_TRIMMED = 0.2  # of the synthetic rows, at either end of a number


def with_supported_levels(run: Run, reference: Reference) -> Reference:
    """A category that nobody may have joins "any other", and a curve ends where the people do."""
    # A category that was found privately has passed a threshold already.
    columns = [
        column
        for column in reference.encoder.columns
        if isinstance(column, NumberEncoding)
        or (isinstance(column, CategoryEncoding) and (reference.has_public_rows or _is_listed(run, column.name)))
    ]
    if not columns:
        return reference
    cells = {column.name: (partial(_cell, column), _size(column)) for column in columns}
    share = run.budget.share_for(len(cells), run.count.value / 300, 0.005, 0.03)
    counts, sigma = run.held.histograms("people at each level", share, cells)
    schema = dict(reference.schema)
    for column in columns:
        own = _cell(column, reference.rows)
        expected = np.bincount(own[own >= 0], minlength=_size(column)) * run.count.value / len(own)
        schema[column.name] = _supported(schema[column.name], column, counts[column.name], expected, sigma)
    changed = {name: schema[name] for name in cells if schema[name] != reference.schema[name]}
    if not changed:
        return reference
    refitted = {one.name: one for one in fit_encoder(changed, reference.rows, Representation(), made_up=True).columns}
    encoder = Encoder(tuple(refitted.get(column.name, column) for column in reference.encoder.columns))
    return replace(reference, schema=schema, encoder=encoder)


def _is_listed(run: Run, name: str) -> bool:
    return bool(getattr(run.task.features.get(name), "values", None))


def _size(column: NumberEncoding | CategoryEncoding) -> int:
    return len(column.values if isinstance(column, CategoryEncoding) else column.knots)


def _cell(column: NumberEncoding | CategoryEncoding, rows: Table) -> np.ndarray:
    """A category, or a number's nearest knot; -1 for anything else."""
    return np.where((codes := level_codes(column, rows)) < _size(column), codes, -1)


def _supported(
    declared: Column, column: NumberEncoding | CategoryEncoding, counts: np.ndarray, expected: np.ndarray, sigma: float
) -> Column:
    if isinstance(column, CategoryEncoding):
        is_kept = counts > _SIGMAS * sigma
        is_kept[counts.argmax()] = True
        return CategoryColumn(tuple(np.array(column.values, dtype=object)[is_kept]))
    assert isinstance(declared, NumberColumn)
    low, high = (
        _empty_knots(counts, expected, sigma),
        len(counts) - 1 - _empty_knots(counts[::-1], expected[::-1], sigma),
    )
    if low >= high or high - low == len(counts) - 1:
        return declared
    return replace(declared, bounds=(float(column.knots[low]), float(column.knots[high])))


def _empty_knots(counts: np.ndarray, expected: np.ndarray, sigma: float) -> int:
    """How many of the first knots are together likelier to hold nobody than what the synthetic rows put there."""
    found, thought = np.cumsum(counts), np.cumsum(expected)
    noise = sigma * np.sqrt(np.arange(1, len(counts) + 1))
    is_empty = (found < _SIGMAS * noise) & (found < thought / 2 + noise / 2) & (counts < _SIGMAS * sigma)
    return int(np.cumprod(is_empty & (thought < _MOST_TRIMMED * thought[-1])).sum())
