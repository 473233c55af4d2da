"""The features of a band. They owe nothing to the labels, so the fit may use the rows that they were chosen on."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.guards.margin import Nystrom
from reticent.guards.support import Support
from reticent.tables import Table

CONSTANT = 5.0  # the last feature; it is large, so that a ridge hardly moves the intercept
_SPREAD = 0.5  # the standard deviation of a number, beside categories of height 1
_SPARSE_SHARE = 0.2
_KNOTS = 9
_CURVE_HEIGHT = 3.0
_COLLINEAR = 1e-10  # the share of a feature's variance that the others may leave unexplained; rounding leaves less
_BROKEN_RELATION = 1e-3  # in the features' own scale


@dataclass(frozen=True)
class Relations:
    """The encoded values that the features leave out because they follow exactly from the others.

    The fit cannot tell such values' effects apart, so it has no evidence on a row in which they do not follow.
    """

    places: np.ndarray
    scales: np.ndarray
    weights: np.ndarray  # a row for each feature and then one for the offset; a column for each value

    def hold(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        gaps = values[:, self.places] * self.scales - points @ self.weights[:-1] - self.weights[-1]
        return np.asarray((np.abs(gaps) <= _BROKEN_RELATION).all(axis=1))


@dataclass(frozen=True)
class BandFeatures:
    """The *sparse* features come first: those, such as a rare category's, that are 0 in most rows and never less."""

    encoder: Encoder
    has_ramps: bool
    kept: np.ndarray
    limits: np.ndarray | None  # that the features are clipped to, in a guard of format 2
    centres: np.ndarray
    scales: np.ndarray
    kernel: Nystrom | None = None
    support: Support | None = None  # None in a guard of format 2
    relations: Relations | None = None
    groups: tuple[int, ...] = ()  # of the sparse features; no row has two of one group

    @classmethod
    def fit(
        cls, support: Support, table: Table, *, is_reduced: bool, has_ramps: bool = False, has_kernel: bool = False
    ) -> "BandFeatures":
        """A fit without a penalty needs a basis that `is_reduced`, in which no feature follows from the others."""
        encoder = Encoder(tuple(map(_with_ramps, support.encoder.columns))) if has_ramps else support.encoder
        blocks = [_encoded(column, table, has_ramps) for column in encoder.columns]
        values = np.asfortranarray(np.hstack([np.empty((len(table), 0), np.float32), *blocks]), dtype=float)
        shares, centres, scales = _standardising(values)
        if not len(kept := np.flatnonzero(shares)):
            raise InputError("No column varies among the rows. Give more rows, or columns that differ.")
        points = (values - centres) * scales
        if is_reduced:  # the commonest level of a category then comes last, and is the one to go
            kept = _independent(points, np.argsort((values != 0).sum(axis=0), kind="stable"))
        groups = np.where(centres == 0, _categories(encoder, blocks), -np.arange(len(centres)))
        is_sparse = (shares < _SPARSE_SHARE) & (points.min(axis=0) >= 0)
        kept = kept[np.lexsort([groups[kept], ~is_sparse[kept]])]
        return cls(
            encoder,
            has_ramps,
            kept,
            None,
            centres[kept],
            scales[kept],
            Nystrom.fit(points[:, kept]) if has_kernel else None,
            support,
            _relations(values, scales, points[:, kept], kept) if is_reduced else None,
            tuple(groups[kept[is_sparse[kept]]].tolist()),
        )

    @property
    def size(self) -> int:
        return len(self.kept) + (self.kernel.whitening.shape[1] if self.kernel else 0) + 1

    def __call__(self, table: Table) -> np.ndarray:
        return self._features(table)[0]

    def with_evidence(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The features, and whether the fit has evidence on each row."""
        features, values = self._features(table)
        has_evidence = self.support.holds(table) if self.support else np.ones(len(table), dtype=bool)
        has_evidence &= (features[:, : len(self.groups)] >= 0).all(axis=1)
        if self.relations:
            has_evidence &= self.relations.hold(values, features[:, : len(self.kept)])
        return features, has_evidence

    def _features(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """And the encoded values that they were made from."""
        values = np.hstack([_encoded(column, table, self.has_ramps) for column in self.encoder.columns])
        points = values[:, self.kept] if self.limits is None else np.clip(values[:, self.kept], *self.limits)
        points = (points - self.centres) * self.scales
        curves = [_CURVE_HEIGHT * self.kernel(points)[:, :-1]] if self.kernel else []
        return np.column_stack([points, *curves, np.full(len(points), CONSTANT)]), values


def _encoded(column: Encoding, table: Table, has_ramps: bool) -> np.ndarray:
    return column.coordinates(table) if has_ramps and isinstance(column, NumberEncoding) else column.plain(table)


def _with_ramps(column: Encoding) -> Encoding:
    """Every weight widens the band, so there are few ramps. They make the number's own coordinate needless."""
    if not isinstance(column, NumberEncoding) or not column.ramp_count:
        return column
    chosen = np.unique(np.linspace(0, len(column.knots) - 1, _KNOTS).round().astype(int))
    return replace(column, knots=column.knots[chosen], heights=np.zeros(len(chosen)))


def _standardising(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each feature, the share of rows in which it is unusual; and its centre and scale.

    One that is sparse or has two values is 0 where it is usual, and about 1 in size elsewhere.
    """
    usual = np.quantile(values, 0.5, axis=0, method="lower")
    unusual = (values != usual).sum(axis=0)
    lowest, highest = values.min(axis=0), values.max(axis=0)
    has_two = ((values == lowest) | (values == highest)).all(axis=0)
    is_flag = has_two | (unusual < _SPARSE_SHARE * len(values))
    centres = np.where(is_flag, usual, values.mean(axis=0))
    sizes = np.sqrt(
        ((values - centres) ** 2).sum(axis=0) / np.where(is_flag, unusual.clip(1), len(values) * _SPREAD**2)
    )
    return unusual / len(values), centres, np.where(centres == highest, -1, 1) / np.where(unusual, sizes, 1)


def _categories(encoder: Encoder, blocks: list[np.ndarray]) -> np.ndarray:
    """A number for each encoded value, which only the levels of one category share."""
    is_first = [
        np.arange(block.shape[1]) == 0 if isinstance(column, CategoryEncoding) else np.ones(block.shape[1])
        for column, block in zip(encoder.columns, blocks, strict=True)
    ]
    return np.cumsum(np.concatenate(is_first), dtype=int)


def _independent(points: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The features that follow from no earlier ones: a Cholesky factorisation that skips the rest."""
    covariance = np.atleast_2d(np.cov(points, rowvar=False))
    factor, kept = np.empty_like(covariance), list[int]()
    for place in order:
        left = covariance[place] - factor[: len(kept), place] @ factor[: len(kept)]
        if left[place] > _COLLINEAR * covariance[place, place]:
            factor[len(kept)] = left / np.sqrt(left[place])
            kept.append(place)
    return np.array(kept)


def _relations(values: np.ndarray, scales: np.ndarray, points: np.ndarray, kept: np.ndarray) -> Relations:
    places, given = np.setdiff1d(np.arange(values.shape[1]), kept), np.column_stack([points, np.ones(len(points))])
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(given.T @ given), given.T @ values[:, places])
    return Relations(places, scales[places], weights * scales[places])
