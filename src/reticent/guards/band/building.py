"""Fitting a model with linear scores, and setting its band."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reticent.errors import InputError
from reticent.guards.band.basis import BandFeatures
from reticent.guards.band.certifying import BandEvidence, in_widths, narrowest_gate
from reticent.guards.band.fits import (
    FEWEST_ROWS,
    BayesFit,
    LinearFit,
    LogisticFit,
    Uncertifiable,
    class_pairs,
    shape_of,
)
from reticent.guards.band.gate import BandGate, BandScorer
from reticent.guards.band.radius import Errors, error_sizes, shapes_for
from reticent.guards.building import GatedModel, LabelledRows, encoder_of, shuffled, split
from reticent.guards.calibration import GateSettings, rounded_up
from reticent.guards.certificate import Certificate
from reticent.guards.coverage import HARDLY_EVER
from reticent.guards.gate import MARGINS
from reticent.guards.margin import KERNEL_LOGISTIC, LOGISTIC, MEAN_DIFFERENCE, MOST_WEIGHTS, ROWS_FOR_A_WEIGHT
from reticent.guards.support import Support
from reticent.tables import Column

# The decision threshold of a band, where the user gives none.


def at_a_useful_threshold(
    build: Callable[[GateSettings], GatedModel], aim: GateSettings, codes: np.ndarray
) -> GatedModel:
    """A half; or, if the guard would then give only the commoner of two classes, the rare one's share of `codes`."""
    built, sizes = build(aim), np.bincount(codes)
    if aim.given_threshold is not None or len(sizes) != 2:
        return built
    rare, share = int(sizes.argmin()), float(f"{sizes.min() / len(codes):.2g}")
    verdicts = built.gate.codes(built.readings[: len(built.readings) - built.untouched])
    if (verdicts == rare).mean() >= HARDLY_EVER * share or not (verdicts == 1 - rare).any():
        return built
    # Callers can find the threshold, which now comes from the rows of the fit. That rules out a noisy band.
    return build(replace(aim, given_threshold=share if rare else 1 - share, queries=None))


# Fitting a model with linear scores, and setting its band.

ADDITIVE = "additive"
_FEWEST_ROWS_IN_ALL = 100
_ROWS_FOR_THE_COLUMNS = 100_000
_WIDEST_RESAMPLED = 2.0  # a standard error of the log-odds; a row with more is separated, or nearly


class TooManyWeights(InputError):
    pass


@dataclass(frozen=True)
class Form:
    """What a family's features are, and how it is fitted."""

    basis: Callable[..., BandFeatures]
    fit: Callable[[np.ndarray, np.ndarray, int, float], LinearFit]  # from features, classes, their number and a ridge
    steadying_ridge: Callable[[int], float] = lambda rows: 1 / rows  # for a model that gets no certificate


FAMILIES = {
    LOGISTIC: Form(BandFeatures.fit, LogisticFit),
    ADDITIVE: Form(partial(BandFeatures.fit, has_ramps=True), LogisticFit),
    KERNEL_LOGISTIC: Form(partial(BandFeatures.fit, has_kernel=True), LogisticFit),
    MEAN_DIFFERENCE: Form(BandFeatures.fit, BayesFit, lambda rows: 0.02),
}


@dataclass(frozen=True)
class BandFamily:
    """A family, with what the user has said about it."""

    form: Form
    class_count: int
    declared: Mapping[str, Column | None]
    ridge: float | None = None

    def basis(self, rows: LabelledRows, fewest: int, *, is_reduced: bool = True) -> BandFeatures:
        encoder = encoder_of(rows.table, self.declared, _ROWS_FOR_THE_COLUMNS)
        support = Support.fit(encoder, rows.table, self.declared, fewest)
        basis = self.form.basis(support, rows.where(support.holds(rows.table)).table, is_reduced=is_reduced)
        if (size := basis.size * (self.class_count if self.class_count > 2 else 1)) > MOST_WEIGHTS:
            raise TooManyWeights(
                f"The model would have {size:,} weights, and a band allows {MOST_WEIGHTS:,}. "
                "Leave out some columns, or choose another --model."
            )
        return basis

    def unpenalised(self, basis: BandFeatures, rows: LabelledRows) -> "Unpenalised":
        """On a whole population, this is the ideal model."""
        features, has_evidence = basis.with_evidence(rows.table)
        features, codes = features[has_evidence], rows.codes[has_evidence]
        if (smallest := np.bincount(codes, minlength=self.class_count).min()) < FEWEST_ROWS:
            raise Uncertifiable(
                f"{smallest} rows of a class are too few to estimate the model's error; it takes {FEWEST_ROWS}"
            )
        if len(codes) < ROWS_FOR_A_WEIGHT * basis.size:
            raise Uncertifiable(
                f"{len(codes):,} rows are too few to estimate the error of {basis.size:,} weights; "
                f"it takes {ROWS_FOR_A_WEIGHT} for each"
            )
        fit = self.form.fit(features, codes, self.class_count, 0.0)
        return Unpenalised(BandScorer(basis, fit.weights, _plain_shapes(fit)), fit, features, codes, has_evidence)


@dataclass(frozen=True)
class Unpenalised:
    scorer: BandScorer  # its widths are standard errors
    fit: LinearFit
    features: np.ndarray  # this and the next are of the rows that have evidence
    codes: np.ndarray
    has_evidence: np.ndarray  # of all the rows

    def errors(self, gamma: float) -> Errors:
        """A refit would take long over separated rows, and they are too wide to be answered anyway."""
        is_resampled = self.scorer.read(self.features)[:, -1] < _WIDEST_RESAMPLED
        if is_resampled.mean() < 0.5:
            raise Uncertifiable("most rows are separable, so they do not say how far the weights might be out")
        return Errors.of(self.fit, is_resampled, gamma)


def build_band(design: BandFamily, rows: LabelledRows, aim: GateSettings) -> GatedModel:
    pilot, rest = split(rows, design.class_count)
    try:
        if len(rows.codes) < _FEWEST_ROWS_IN_ALL:
            raise Uncertifiable(f"{len(rows.codes)} rows are too few; it takes {_FEWEST_ROWS_IN_ALL}")
        return at_a_useful_threshold(_Band(design, shuffled(rows), pilot, rest, aim.gamma).built, aim, rows.codes)
    except Uncertifiable as obstacle:
        reason = str(obstacle)
    basis = design.basis(shuffled(rows), Support.FEW, is_reduced=False)
    ridge = design.ridge or design.form.steadying_ridge(len(rest.codes))
    fit = design.form.fit(basis(rest.table), rest.codes, design.class_count, ridge)
    scorer = BandScorer(basis, fit.weights, _plain_shapes(fit))
    readings = scorer.readings(pilot.table)
    return at_a_useful_threshold(
        lambda aim: GatedModel(scorer, BandGate.aimed(MARGINS, readings, aim), pilot, uncertified=reason),
        aim,
        rows.codes,
    )


class _Band:
    """A fit to all the rows, and its errors. `rows` begin with the pilot rows."""

    def __init__(
        self, design: BandFamily, rows: LabelledRows, pilot: LabelledRows, rest: LabelledRows, gamma: float
    ) -> None:
        self._design, self._pilot, self._rest = design, pilot, rest
        self._whole = design.unpenalised(design.basis(rows, FEWEST_ROWS), rows)
        self._errors = self._whole.errors(gamma)

    def built(self, aim: GateSettings) -> GatedModel:
        whole, (weights, held_out) = self._whole, self._weights
        groups = whole.scorer.basis.groups
        shapes = shapes_for(whole.fit, whole.features, groups, aim.threshold)
        unpenalised = self._errors.radius(shapes, groups) * aim.inflation**0.5
        radius = unpenalised + float(error_sizes((weights - whole.fit.weights)[None], shapes, groups)[0])
        scorer, gate = (
            replace(whole.scorer, weights=weights, shapes=shapes),
            BandGate(MARGINS, radius, 0, aim.threshold),
        )
        note = f"To cover the bias of --ridge, the band is {radius / unpenalised:.2g} times as wide."
        least = GatedModel(
            scorer,
            gate,
            self._pilot,
            BandEvidence(aim.gamma, 0.0, None),
            note=note if self._design.ridge else "",
            stand_in=replace(scorer, weights=held_out),
        )
        asked = replace(least, gate=BandGate.aimed(MARGINS, least.readings, aim))
        if aim.no_response and least.no_response <= aim.no_response:  # a wider band keeps the certificate
            return asked if asked.gate.alpha > radius else least
        best = least
        if least.no_response and (half := gate.alpha_for(least.readings, least.no_response / 2)):
            rows_to_halve = round(len(whole.has_evidence) * (radius / half) ** 2)
            best = replace(least, evidence=BandEvidence(aim.gamma, 0.0, None if self._design.ridge else rows_to_halve))
        if aim.queries and not self._design.ridge:
            best = replace(best, note=f"Noise proves no narrower band for {aim.queries:,} queries, so none is added.")
            with suppress(Uncertifiable, InputError):
                noisy = self._with_noise(aim, aim.queries)
                best = noisy if _is_narrower(noisy, least) else best
        if aim.no_response and best.no_response > aim.no_response:
            needed = rounded_up(best.no_response)
            reason = f"a certificate needs a no-response rate of {needed:.1%}, and {aim.rate:.1%} was asked for"
            note = "" if best.gate.tau or self._design.ridge else best.note
            return replace(asked, evidence=None, uncertified=reason, no_response_needed=needed, note=note)
        return best

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Those that answer; and those of a fit without the pilot rows, which is tried on them."""
        design, whole = self._design, self._whole
        fit = (
            design.form.fit(whole.features, whole.codes, design.class_count, design.ridge)
            if design.ridge
            else whole.fit
        )
        is_rest = np.flatnonzero(whole.has_evidence) >= len(self._pilot.codes)
        return fit.weights, fit.refits(is_rest[:, None].astype(float))[0]

    def _with_noise(self, aim: GateSettings, queries: int) -> GatedModel:
        """Callers can measure each query's noise, so its features and width must owe nothing to the rows of the fit."""
        design, pilot = self._design, self._pilot
        if np.bincount(pilot.codes, minlength=design.class_count).min() == 0:
            raise Uncertifiable("some class has no pilot row")
        basis = design.basis(pilot, Support.FEW)
        shapes = _plain_shapes(design.form.fit(basis(pilot.table), pilot.codes, design.class_count, 0.0))
        shape = shape_of(np.hstack(list(shapes))) * (len(pilot.codes) / len(self._rest.codes) / len(shapes)) ** 0.5
        rest = design.unpenalised(basis, self._rest)
        errors, for_each_pair = rest.errors(aim.gamma), np.broadcast_to(shape, shapes.shape)
        excess = errors.radius(for_each_pair) / errors.quantile(errors.normal[0], for_each_pair)
        covariance = in_widths(rest.fit.error_roots[0], shape) * excess**2 * aim.inflation
        gate = narrowest_gate(covariance, design.class_count, queries, Certificate(aim.gamma))
        return GatedModel(
            replace(rest.scorer, shapes=shape[None]),
            replace(gate, threshold=aim.threshold),
            pilot,
            BandEvidence(aim.gamma, 0.0, None, covariance),
            note=f"Noise proves a narrower band for {queries:,} queries. Without --max-queries there would be none.",
        )


def _plain_shapes(fit: LinearFit) -> np.ndarray:
    return np.stack([fit.shape(*pair) for pair in class_pairs(fit.weights)])


def _is_narrower(one: GatedModel, other: GatedModel) -> bool:
    """Fewer refusals are not enough: noise alone can carry scores past a wider band."""
    first, second = (built.gate.alpha * np.median(built.readings[:, -1]) for built in (one, other))
    return bool(first < second and one.no_response < other.no_response)
