"""What may still be claimed for figures that were stored in the first format of evaluations.

Those took errors that were cut at a limit for whole ones, mishandled tied and censored times, and withheld nothing.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from reticent.evaluation import MEASURES
from reticent.evaluation.figures import SHARE, published
from reticent.evaluation.intervals import Interval
from reticent.evaluation.results import Evaluation, Findings, Part
from reticent.runs.receipt import Figure, NumericEstimate, Receipt

_UNSOUND = {"regression": ("r2", "bias", "mean_prediction"), "survival": ("concordance", "prevalence")}
_TOO_LOW = ("rmse", "mae")
_CAUTIONS = {
    "regression": "An earlier version of reticent measured this, and cut large errors short. So its RMSE and MAE are "
    "only lower limits, and its other measures of error are left out. Evaluate again to get them.",
    "survival": "An earlier version of reticent measured this. Its concordance and observed risks can be wrong where "
    "times are tied or people leave early, so they are left out. Evaluate again to get them.",
}


def _sound_figures(kind: str, figures: Mapping[str, Figure]) -> dict[str, Figure]:
    kept = {name: _interval(figure) for name, figure in figures.items() if name not in _UNSOUND.get(kind, ())}
    kept |= {name: replace(kept[name], high=math.inf, baseline=None) for name in _TOO_LOW if name in kept}
    return published(kept, MEASURES[kind].titles)


def sound_findings(evaluation: Evaluation, found: Findings) -> tuple[Evaluation, Findings]:
    """An evaluation of any format, and its findings about one model, with only what is true of them."""
    if evaluation.format_version > 1:
        return evaluation, found
    kind = evaluation.kind

    def parts(some: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(replace(part, figures=_sound_figures(kind, part.figures)) for part in some)

    found = replace(
        found,
        figures=_sound_figures(kind, found.figures),
        classes=parts(found.classes),
        groups=parts(found.groups),
        calibration=tuple(
            replace(band, observed=SHARE.published(_interval(band.observed))) for band in found.calibration
        ),
    )
    if kind not in _CAUTIONS:
        return evaluation, found
    return replace(evaluation, comparisons=()), replace(found, calibration=(), notes=(_CAUTIONS[kind], *found.notes))


def sound_estimates(receipt: Receipt) -> Receipt:
    """The same for the estimates that a model holds."""
    if receipt.weighting is not None:
        return receipt
    numeric, estimates = [], []
    for one in receipt.numeric_estimates:
        figures = _sound_figures(one.kind, one.figures)
        numeric.append(
            NumericEstimate(
                one.target, one.kind, tuple(figures), tuple(figures.values()), (_CAUTIONS[one.kind], *one.notes)
            )
        )
    for found in receipt.estimates:
        risks = found.risks and replace(found.risks, **_sound_figures("classification", found.risks.figures))  # type: ignore[arg-type]
        accuracy = SHARE.published(_interval(found.figure))
        estimates.append(replace(found, accuracy=accuracy.value, low=accuracy.low, high=accuracy.high, risks=risks))
    return replace(receipt, estimates=tuple(estimates), numeric_estimates=tuple(numeric))


def _interval(figure: Figure) -> Interval:
    """In the first format, no part of a figure was null."""
    return Interval(figure.value or 0.0, figure.low or 0.0, figure.high or 0.0, figure.baseline)
