"""From a model that is already private to the nearest scorecard that keeps the user's constraints. This is free."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.special import softmax

from reticent.errors import InputError, listing
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.levels import bending_knots, level_codes
from reticent.features.made_up import padded
from reticent.models.predictors import KernelModel, Scorecard
from reticent.privacy import purposes
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import CategoryColumn, Column, NumberColumn, Table, text_array
from reticent.tables.cells.values import SPECIAL_CODES, parse_numbers, parse_quantities

NO_COLUMN_FOR_POINTS = "A scorecard needs a column of numbers or categories. Leave out --model scorecard."
_ROWS, _ROWS_FOR_A_TREND = 4000, 300
_PLAIN_TREND = 0.7  # in logits, from one end of a column to the other
_LEAST_BEND, _MOST_KNOTS = 0.06, 12  # in logits, and for each curve
_HARDLY_ANY = 0.02  # of the rows
_RIDGE = 1e-3  # toward the model's own weights, where the rows do not tell


@dataclass(frozen=True)
class ScorecardRequest:
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if both := [name for name in self.increasing if name in self.decreasing]:
            raise InputError(f"The column {both[0]!r} cannot be both increasing and decreasing. Choose one.")

    @property
    def monotone(self) -> tuple[str, ...]:
        return (*self.increasing, *self.decreasing)

    def misfit(self, classes: tuple[str, ...]) -> str | None:
        if self.monotone and len(classes) > 2:
            return f"A monotone column needs two classes, and there are {len(classes)}."
        return None


def scorecard_columns(run: Run, reference: Reference) -> Reference:
    kept = tuple(c for c in reference.encoder.columns if isinstance(c, NumberEncoding | CategoryEncoding))
    if not kept:
        raise InputError(NO_COLUMN_FOR_POINTS)
    if others := [name for name in reference.encoder.names if name not in (column.name for column in kept)]:
        run.note(f"The scorecard leaves out {listing(others)}: it has no points for text or vectors.")
    return rounded(replace(reference, encoder=Encoder(kept), unrealistic=()))


def rounded(reference: Reference) -> Reference:
    columns = (_with_round_knots(c) if isinstance(c, NumberEncoding) else c for c in reference.encoder.columns)
    return replace(reference, encoder=Encoder(tuple(columns)))


def _with_round_knots(column: NumberEncoding) -> NumberEncoding:
    """Each moves by a quarter of the way to its nearest neighbour at most."""
    gaps = np.diff(column.knots)
    digits = -np.floor(np.log10(np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]) / 2))
    return replace(column, knots=np.array([round(float(k), int(n)) for k, n in zip(column.knots, digits, strict=True)]))


def nearest_scorecard(
    generator: np.random.Generator, model: KernelModel, reference: Reference, request: ScorecardRequest
) -> Scorecard:
    """By least squares on the public or synthetic rows. Where a curve is flattened, related columns make up for it."""
    encoder, rows = reference.encoder, padded(reference.rows, _ROWS, generator)
    points, column_of = encoder.coordinates(rows).astype(np.float64), encoder.column_of_coordinates(rows)
    logits = model.logits(encoder, rows)
    own = np.zeros((len(column_of), logits.shape[1])) if model.features else np.array(model.additive, dtype=float)
    focus = np.ones(len(logits))
    if logits.shape[1] > 1:  # only the differences between classes matter, and most where the model is in doubt
        doubts = 1 - (softmax(logits, axis=1) ** 2).sum(axis=1) + 1e-9
        logits, own, focus = logits - logits[:, :1], own - own[:, :1], 0.2 + 0.8 * doubts / doubts.mean()
    limits = np.empty((2, len(column_of)))
    for place, column in enumerate(encoder.columns):
        direction = (column.name in request.increasing) - (column.name in request.decreasing)
        part = column_of == place
        own[part], limits[:, part] = _as_ramps(column, own[part]), _limits(column, int(part.sum()), direction)

    centre, level, is_free = np.average(points, 0, focus), np.average(logits, 0, focus), limits[0] < limits[1]
    free = (points - centre)[:, is_free]
    root = scipy.linalg.cholesky((free.T * focus) @ free / len(free) + _RIDGE * np.eye(is_free.sum()), lower=True)
    pulls = (free.T * focus) @ (logits - level) / len(free) + _RIDGE * own[is_free]
    weights = np.zeros_like(own)
    weights[is_free] = scipy.linalg.cho_solve((root, True), pulls)
    if request.monotone:
        wanted, bounds = scipy.linalg.solve_triangular(root, pulls[:, -1], lower=True), tuple(limits[:, is_free])
        weights[is_free, -1] = scipy.optimize.lsq_linear(root.T, wanted, bounds, "bvls").x.clip(*bounds)
    for place, column in enumerate(encoder.columns):
        if isinstance(column, NumberEncoding) and column.ramp_count:
            ramps = np.flatnonzero(column_of == place)[1 : 1 + column.ramp_count]
            weights[ramps] = _with_few_bends(column, weights[ramps])
        elif isinstance(column, CategoryEncoding):
            shares = points[:, (part := column_of == place)].mean(axis=0)
            if shares.sum() > 1 - _HARDLY_ANY:  # nothing was learnt of other values, so they get the mean points
                weights[part] -= shares @ weights[part] / shares.sum()
    increasing, decreasing = (tuple(n for n in names if n in encoder.names) for names in vars(request).values())
    intercepts = level - centre @ weights
    return Scorecard(None, np.eye(len(level)), intercepts, None, weights, None, increasing, decreasing)


def opposed_columns(model: KernelModel, reference: Reference, request: ScorecardRequest) -> list[str]:
    """The monotone columns along which the unconstrained model plainly goes the other way."""
    rows, opposed = reference.rows.take(np.arange(min(len(reference.rows), _ROWS_FOR_A_TREND))), []
    for column in reference.encoder.columns:
        if column.name in request.monotone and isinstance(column, NumberEncoding):
            ends = np.nanquantile(
                np.r_[column.numbers(rows)[column.word_codes(rows) < 0], column.knots[1:-1], column.fill], [0.02, 0.98]
            )
            tried = (rows.with_columns(rows.columns | {column.name: np.full(len(rows), end)}) for end in ends)
            low, high = (model.logits(reference.encoder, table).mean(axis=0) for table in tried)
            rise = (high - low)[-1] - (high - low)[:-1].sum()
            opposed += [column.name] * bool((rise if column.name in request.decreasing else -rise) > _PLAIN_TREND)
    return opposed


def _with_few_bends(column: NumberEncoding, rises: np.ndarray) -> np.ndarray:
    """Straight between a few of the knots, which is easier to read, and keeps a monotone curve so."""
    curves = np.vstack([0 * rises[:1], np.cumsum(rises, axis=0)]) * column.ramp_height
    kept = bending_knots(column.knots, curves, _LEAST_BEND, _MOST_KNOTS)
    slopes = np.add.reduceat(rises, kept[:-1]) / np.diff(column.knots[kept])[:, None]
    return np.asarray(np.repeat(slopes, np.diff(kept), axis=0) * np.diff(column.knots)[:, None])


def _as_ramps(column: Encoding, weights: np.ndarray) -> np.ndarray:
    """The same curve with no weight on the height, so that each ramp's weight is the curve's rise along it."""
    if isinstance(column, NumberEncoding) and column.ramp_count:
        weights[1 : 1 + column.ramp_count] += np.outer(np.diff(column.heights), weights[0]) / column.ramp_height
        weights[0] = 0
    return weights


def _limits(column: Encoding, width: int, direction: int) -> np.ndarray:
    """The least and the most weight for each coordinate."""
    limits = np.tile([[-np.inf], [np.inf]], width)
    if not isinstance(column, NumberEncoding):
        return limits
    marks, words = 1 + column.ramp_count + column.marks_missing, width - len(column.words)
    if direction:
        limits[int(direction < 0), : 1 + column.ramp_count] = 0
        cells = text_array(column.words)
        is_amount = ~np.isnan(parse_quantities(cells, column.unit)) & ~np.isin(parse_numbers(cells), SPECIAL_CODES)
        limits[:, words + np.flatnonzero(is_amount)] = 0
    limits[:, marks:words] = 0  # a date's cycles cannot be drawn as one curve
    if column.ramp_count:
        limits[:, 0] = 0
    return limits


# Keeping a scorecard to the levels that people really have, so that it gives no points that are only noise.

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
    share = run.budget.share_of(purposes.LEVELS, len(cells), run.count.value / 300)
    counts, sigma = run.held.histograms(purposes.LEVELS, share, cells)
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
