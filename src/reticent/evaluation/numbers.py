"""The measures of a model of a number. Its errors have no bound, so their means are measured with their tails."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from reticent.errors import InputError
from reticent.evaluation.figures import Plot, Title, published
from reticent.evaluation.intervals import Interval, Z, plausible, share_of
from reticent.evaluation.measures import EvaluationSettings
from reticent.evaluation.results import Findings
from reticent.evaluation.sample import EVERYONE, Groups, Sample, Sizes
from reticent.evaluation.tails import Tails, buy_tails
from reticent.models.numeric_heads import NumberHead
from reticent.privacy import RowFunction
from reticent.tables import Table

USUAL_INTERVAL = 0.9
_WORST_R2 = -3.0  # an interval that reaches it has no lower end
_REACH_OF_AN_AMOUNT = 0.35  # as a share of the errors' size
_TAIL_SHARES = {"rmse": 0.17, "gain": 0.08, "mean prediction": 0.04}
_SHARES = {"coverage": 0.12, "rmse": 0.39, "mae": 0.09, "bias": 0.12, "gain": 0.21, "mean prediction": 0.069}
_TAILS_OF_A_DIFFERENCE = 0.45  # of its share


def amount(value: float) -> str:
    """Four digits, or all of the whole ones."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _amount(name: str, meaning: str, yardstick: str, baseline: str = "") -> Title:
    return Title(name, meaning, baseline, amount, _REACH_OF_AN_AMOUNT, yardstick)


class _Bought(NamedTuple):
    errors: Tails
    gains: Tails
    departures: Tails


class NumberMeasures:
    is_higher_better: ClassVar[bool] = False
    comparison_share: ClassVar[float] = 0.3
    titles: ClassVar[Mapping[str, Title]] = {
        "rmse": _amount("RMSE", "The root of the mean squared error; lower is better", "rmse", "one number for all"),
        "mae": _amount("MAE", "The mean absolute error: how far off a prediction is", "mae"),
        "r2": Title("R²", "The share of the variance that is explained", "one number for all", "{:.3f}".format, 0.3),
        "coverage": Title("Coverage", "The share of values that lie within their intervals"),
        "bias": _amount("Bias", "The mean of the predictions less the values; it should be near 0", "rmse"),
        "mean_prediction": _amount("Mean prediction", "For judging the size of the errors", "rmse")._replace(
            is_minor=True
        ),
    }
    _tails: _Bought  # these three, once they are bought
    _sizes: Sizes
    _rmse: Interval

    def __init__(self, head: NumberHead, outputs: str, wishes: EvaluationSettings) -> None:
        self._extras = wishes.as_extras(head.target.kind, interval=USUAL_INTERVAL)
        head.extras(np.zeros(0), self._extras)
        self._head, self._outputs, warp = head, outputs, head.intervals.warp
        self._centre = float(warp.inverse(np.zeros(1))[0])
        self._scale = float(warp.slope(np.array(self._centre)))
        self._furthest = float(np.ptp(head.target.bounds)) if head.target.bounds else math.inf

    @staticmethod
    def plots(found: Findings) -> Sequence[Plot]:
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self._head.target.columns

    def buy(self, sample: Sample, share: float) -> Findings:
        rest, scale, furthest = (1 - sum(_TAIL_SHARES.values())) * share, self._scale, self._furthest
        rows = _Rows(self._head, self._outputs, self._centre)

        def tails(name: str, value: RowFunction, scale: float, furthest: float, has_mean: bool | None) -> Tails:
            sigma, own = sample.sigma_for(_SHARES[name] * rest), _TAIL_SHARES[name] * share
            return buy_tails(sample, f"tails for {name}", own, value, scale, furthest, sigma, has_mean)

        errors = tails("rmse", rows.errors, scale, furthest, None)
        # Predictions are bounded, so a product of one with an error has a mean if the errors do.
        gains = tails("gain", rows.gains, scale**2, furthest**2, errors.have_means)
        reach = float(np.abs(self._head.link[1] - self._centre).max())
        departures = tails("mean prediction", rows.departures, scale, reach, True)
        self._tails = _Bought(errors, gains, departures)
        self._sizes, (figures,) = self._buy(sample, EVERYONE, rest)
        self._rmse, (size,) = figures["rmse"], self._sizes.counts
        if not sample.rows(size):
            raise InputError(f"In nearly every row, {self._head.target.why_unusable}, or there are too few rows.")
        interval = self._extras.interval
        notes = (f"Coverage is that of --interval {interval:g}.", *self._on_tails(), *self._head.cautions(self._extras))
        return Findings(rows=sample.rows(size), figures=published(figures, self.titles), interval=interval, notes=notes)

    def buy_groups(self, sample: Sample, groups: Groups, share: float) -> list[Findings]:
        sizes, found = self._buy(sample, groups, share)
        return [
            Findings(rows=sample.rows(size), figures=published(figures, self.titles))
            for size, figures in zip(sizes.counts, found, strict=True)
        ]

    def buy_difference(self, other: Self, sample: Sample, share: float, z: float) -> Interval:
        """From the mean of each row's difference in squared error, which has a shorter tail than either square."""
        errors, others = self._tails.errors, other._tails.errors
        for_tails, for_mean = _TAILS_OF_A_DIFFERENCE * share, (1 - _TAILS_OF_A_DIFFERENCE) * share * (1 - 1e-9)
        tails = buy_tails(
            sample,
            "tails of a comparison",
            for_tails,
            lambda rows: errors.value(rows) ** 2 - others.value(rows) ** 2,
            self._scale**2,
            self._furthest**2,
            sample.sigma_for(for_mean),
            errors.have_means and others.have_means,
        )
        (squares,) = tails.buy_means(sample, "comparison", for_mean, EVERYONE, self._sizes)
        squares, one, two = (found.stretched(z / Z) for found in (squares, self._rmse, other._rmse))
        # A difference of squares is the difference times the sum.
        usual = max(one.value + two.value, 1e-300)
        sums = max(one.low + two.low, 0), one.high + two.high
        with np.errstate(all="ignore"):
            low, high = np.nanmin(np.divide(squares.low, sums)), np.nanmax(np.divide(squares.high, sums))
        low, high = max(low, one.low - two.high), min(high, one.high - two.low)
        return Interval(float(np.clip(squares.value / usual, low, high)), float(low), float(high), usual / 2)

    def _buy(self, sample: Sample, groups: Groups, share: float) -> tuple[Sizes, list[dict[str, Interval]]]:
        head, outputs, extras, (errors, gains, departures) = self._head, self._outputs, self._extras, self._tails

        def cell(rows: Table) -> np.ndarray:
            values, group = head.target.values(rows), groups.of_row(rows)
            lower, upper = head.extras(rows.columns[outputs][:, 0], extras).values()
            is_missed = (values < lower) | (values > upper)
            return np.where(np.isnan(errors.value(rows)) | (group < 0), -1, 2 * group + is_missed)

        counts, sigma = sample.counts("coverage", _SHARES["coverage"] * share, cell, 2 * groups.size)
        sizes = Sizes.of(counts := counts.reshape(-1, 2), sigma)
        wanted = {"rmse": (errors, 2), "mae": (errors, 1), "bias": (errors, None)}
        wanted |= {"gain": (gains, None), "mean prediction": (departures, None)}
        means = [
            tails.buy_means(sample, name, _SHARES[name] * share, groups, sizes, power)
            for name, (tails, power) in wanted.items()
        ]
        return sizes, [
            self._figures(share_of(own[0], own[1], sigma), *found) for own, *found in zip(counts, *means, strict=True)
        ]

    def _figures(
        self, coverage: Interval, mse: Interval, mae: Interval, bias: Interval, gain: Interval, departure: Interval
    ) -> dict[str, Interval]:
        # The gain is over the centre. The best single number is the mean value, which is this far from the centre.
        offset = departure.less(bias)
        sizes = abs(offset.low), abs(offset.high)
        nearest = 0 if offset.low < 0 < offset.high else min(sizes)
        gain = gain.less(Interval(offset.value**2, nearest**2, max(sizes) ** 2))
        baseline = math.sqrt(max(mse.value + gain.value, 0)) if math.isfinite(mse.high) else None
        return {
            "rmse": replace(mse.through(lambda mean: math.sqrt(max(mean, 0))), baseline=baseline),
            "mae": mae,
            "r2": _explained(gain, mse),
            "coverage": coverage,
            "bias": bias,
            "mean_prediction": departure.through(lambda mean: mean + self._centre),
        }

    def _on_tails(self) -> list[str]:
        errors = self._tails.errors
        rare = f"Errors above {amount(errors.limit)} are too rare to measure privately"
        if errors.limit >= errors.furthest:
            return []
        if math.isinf(self._rmse.high):
            return [
                f"{rare}, and the rest are too few or thin out too slowly to bound them. So some figures have no limit "
                f"on one side. Training with a range for {self._head.target.name!r} in --schema gives them one."
            ]
        return [f"{rare}. The intervals assume that they go on thinning out as the smaller ones do."]


class _Rows(NamedTuple):
    """Row functions, which give NaN for a row that cannot be measured."""

    head: NumberHead
    outputs: str
    centre: float

    def errors(self, rows: Table) -> np.ndarray:
        return np.asarray(rows.columns[self.outputs][:, 0] - self.head.target.values(rows))

    def departures(self, rows: Table) -> np.ndarray:
        return np.where(np.isnan(self.errors(rows)), np.nan, rows.columns[self.outputs][:, 0] - self.centre)

    def gains(self, rows: Table) -> np.ndarray:
        """The squared error of always answering the centre, less the model's. Its tail is shorter than either's."""
        return np.asarray((departures := self.departures(rows)) * (departures - 2 * self.errors(rows)))


def _explained(gain: Interval, mse: Interval) -> Interval:
    """The share of their sum that the gain is. Their errors are taken as independent, as their noise is."""

    def variance(share: np.ndarray) -> np.ndarray:
        is_above = (1 - share) * gain.value > share * mse.value
        of_gain = np.where(is_above, gain.value - gain.low, gain.high - gain.value)
        of_mse = np.where(is_above == (share > 0), mse.high - mse.value, mse.value - mse.low)
        with np.errstate(invalid="ignore"):  # 0 times an unbounded end
            return np.asarray(np.nansum([((1 - share) * of_gain) ** 2, (share * of_mse) ** 2], axis=0) / Z**2)

    if gain.value + mse.value <= (mse.value - mse.low) + (gain.value - gain.low if gain.low > -math.inf else 0):
        return Interval(0, -math.inf, math.inf)  # the variance itself is lost in the noise
    estimate = gain.value / (gain.value + mse.value)
    found = plausible(estimate, lambda share: (1 - share) * gain.value - share * mse.value, variance, (_WORST_R2, 1))
    return replace(found, low=found.low if found.low > _WORST_R2 else -math.inf, baseline=0.0)
