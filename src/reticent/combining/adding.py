"""The two ways of combining sources' models of one target."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.special import expit

from reticent.accounting.curves import mu_for
from reticent.combining.columns import SourceModel, credits
from reticent.features.design import Design, Kernel, additive_basis
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel
from reticent.profiles.reference import Reference
from reticent.targets.classes import by_class
from reticent.training.descent.interactions import learn_metric
from reticent.training.descent.passes import MOST_FEATURES
from reticent.training.descent.posterior import (
    Features,
    Observations,
    kernel_model,
    measure,
    raw_design,
    read_measurement,
    read_outputs,
)

# Adding up the evidence of sources with two classes, and shrinking only the total.

_LEAST_SHARE_WITH_EVIDENCE = 0.4
_MOST_SIGNAL_TO_IMITATE = 500  # with more, a model's interactions are finer than evidence can hold
_LEVEL_SPREAD = 0.25  # of a source's mean output, as its made-up rows are not centred where its real ones were
_DROPPED_SPREAD = 10  # of the weights of a column that the new model does without
_SIGNAL_TO_CALIBRATE, _LEAST_TRUST = 400, 0.25
_USUAL_NOISE = 0.8  # of a run's mean gradient, times its μ


def can_add(members: Sequence[SourceModel]) -> bool:
    """A source without evidence can only be imitated, so those with it must know a good part of what is known."""
    first, weights = members[0], credits([member.knowledge for member in members])
    if len(first.target.classes) > 2 or first.encoder.has_wide or not all(m.own_points.size for m in members):
        return False
    if any(
        not m.head.evidence and _measured_interactions(m) and signal_of([m]) > _MOST_SIGNAL_TO_IMITATE for m in members
    ):
        return False
    share = weights @ [member.head.evidence is not None for member in members] / weights.sum()
    return bool(share >= _LEAST_SHARE_WITH_EVIDENCE) and first.points.shape[1] <= MOST_FEATURES


def add(
    members: Sequence[SourceModel], reference: Reference, generator: np.random.Generator, latest: str | None = None
) -> tuple[KernelModel, GradientEvidence]:
    """The evidence of the `latest` release is stored apart, so that others who started as it did can be pooled."""
    readings, features = (
        readings_of(members),
        Features(reference.encoder, reference.rows, signal_of(members), level_of(members)),
    )
    kernel = features.kernel(readings, generator) if any(map(_measured_interactions, members)) else None
    whole = measure(readings, kernel)
    model = features.best(whole, kernel).model.mixed(by_class(np.eye(1)))
    groups = [[one for one in readings if (latest in one.releases) == is_own] for is_own in (False, True)]
    parts = tuple(measure(group, kernel) for group in groups) if all(groups) else (whole,)
    scale, shift = _link(members, model)
    return model.adjusted(scale, np.array([0, shift])), GradientEvidence(parts, scale)


def readings_of(members: Sequence[SourceModel]) -> list[Observations]:
    """Each run counts once. Where parts overlap without one holding the other, the smaller is discounted."""
    knowledge = {run: value for member in members for run, value in member.knowledge.items()}
    offers = [
        (member, part, part.releases if part else tuple(member.knowledge))
        for member in members
        for part in (member.head.evidence.parts if member.head.evidence else [None])
    ]
    offers.sort(key=lambda offer: (offer[1] is None, -len(offer[2]), len(offer[0].view.lacks), len(offer[0].sources)))
    counted: set[str] = set()
    readings = []
    for member, part, releases in offers:
        if new := sum(knowledge[run] for run in releases if run not in counted):
            if part:
                own = read_measurement(part, member.own_points, member.points, curvatures_of(member))
                own = own._replace(values=own.values if member.order == [0, 1] else -own.values)
            else:
                own = _imitated(member)
            own = own.allowing_for(
                np.hstack([np.full((len(own.points), 1), _LEVEL_SPREAD), _DROPPED_SPREAD * member.dropped])
            )
            readings.append(own.weighted(new / sum(knowledge[run] for run in releases)))
            counted.update(releases)
    return readings


def curvatures_of(member: SourceModel) -> np.ndarray:
    risks = expit(np.diff(member.logits)[:, 0])
    return 2 * risks * (1 - risks) + 1e-6


def signal_of(members: Sequence[SourceModel]) -> float:
    """As the descent counts it. Noise adds up in squares, and so does this."""
    runs = {one.release: one for member in members for one in member.sources}.values()
    risk = np.mean([expit(np.diff(member.logits)).mean() for member in members])
    signal = math.hypot(*(one.noisy_units * mu_for(one.epsilon, one.delta) for one in runs))
    return max(signal * 4 * float(risk * (1 - risk)), 1.0)


def level_of(members: Sequence[SourceModel]) -> float:
    levels = [np.diff(member.logits).mean() / math.sqrt(2) for member in members]
    return float(np.average(levels, weights=credits([member.knowledge for member in members])))


def _measured_interactions(member: SourceModel) -> bool:
    if evidence := member.head.evidence:
        return any(part.landmarks is not None for part in evidence.parts)
    return getattr(member.head.model, "features", True) is not None


def _imitated(member: SourceModel) -> Observations:
    signal, curvatures = signal_of([member]), curvatures_of(member)
    own = Features(member.own_encoder, member.own_rows, signal, level_of([member]))
    units = sum(one.noisy_units for one in member.sources)
    sigma = _USUAL_NOISE * math.hypot(*(1 / mu_for(one.epsilon, one.delta) for one in member.sources))
    outputs = np.diff(member.logits)[:, 0] / math.sqrt(2)

    def read(kernel: Kernel | None) -> Observations:
        design = Design.fit(own.basis, kernel, own.points, curvatures, 30 / signal, 400)
        return read_outputs(tuple(member.knowledge), design, own.points, outputs, curvatures, units, sigma)

    readings = read(None)
    if _measured_interactions(member):
        readings = read(own.kernel([readings], np.random.default_rng(0)))
    return readings._replace(points=member.points)


def _link(members: Sequence[SourceModel], model: KernelModel) -> tuple[float, float]:
    """The sources' calibration: their mean stretch, and the shift that keeps their mean risk.

    A source that started from another was calibrated on its own run's rows only, and counts for those.
    """
    counted: set[str] = set()
    weights = np.zeros(len(members))
    for place in np.argsort([len(member.sources) for member in members], kind="stable"):
        weights[place] = sum(one.noisy_units for one in members[place].sources if one.release not in counted)
        counted.update(members[place].knowledge)
    scales = [member.head.evidence.scale if member.head.evidence else 1.0 for member in members]
    scale = float(np.exp(np.average(np.log(scales), weights=weights)))
    odds = [scale * np.diff(model.logits_at(member.points, None)) for member in members]
    wanted = weights @ [expit(np.diff(member.logits)).mean() for member in members]

    def misfit(shift: float) -> float:
        return float(weights @ [expit(own + shift).mean() for own in odds] / wanted - 1) ** 2

    # In small runs the gradients measure the mean risk better than calibration does.
    trust = max(_LEAST_TRUST, 1 / (1 + (_SIGNAL_TO_CALIBRATE / signal_of(members)) ** 2))
    return scale, trust * float(scipy.optimize.minimize_scalar(misfit, bounds=(-3, 3), method="bounded").x)


# A weighted average of logits, which works for any model. Each source speaks on rows like its own.

_RIDGE = 1e-5
_LANDMARKS = (200, 800)  # for learning the metric, and then for the model
_SHARPNESS = 0.7


def average(members: Sequence[SourceModel], reference: Reference, generator: np.random.Generator) -> KernelModel:
    weights, encoder = credits([member.knowledge for member in members]), reference.encoder
    members, weights = [m for m, weight in zip(members, weights, strict=True) if weight], weights[weights > 0]
    points, column_of = encoder.coordinates(reference.rows), encoder.column_of_coordinates(reference.rows)
    narrow = sum(not column.is_wide for column in encoder.columns)
    design = raw_design(additive_basis(encoder, points, column_of, 1.0), None, points)
    raw_weights = _fitted(design, members, weights)
    is_additive = all(isinstance(m.head.model, KernelModel) and m.head.model.features is None for m in members)
    for size in () if is_additive or narrow < 2 else _LANDMARKS:
        metric = learn_metric(design, raw_weights, points, design.raw(points) @ raw_weights, column_of)
        kernel = Kernel.fit(points, metric, _SHARPNESS, size, generator).scaled(narrow)
        raw_weights = _fitted(design := raw_design(design.basis, kernel, points), members, weights)
    model = kernel_model(design.kernel, *design.unfolded(raw_weights))
    return replace(model, wide_weights=_wide_weights(members, weights)) if encoder.has_wide else model


def _fitted(design: Design, members: Sequence[SourceModel], weights: np.ndarray) -> np.ndarray:
    gram = _RIDGE * np.eye(len(design.mean) + 1)
    pull = np.zeros((len(gram), len(members[0].target.classes)))
    for member, weight in zip(members, weights / weights.sum(), strict=True):
        raw = design.raw(member.points).astype(np.float64)
        gram += weight / len(raw) * (raw.T @ raw)
        pull += weight / len(raw) * (raw.T @ member.logits)
    return scipy.linalg.solve(gram, pull, assume_a="pos")


def _wide_weights(members: Sequence[SourceModel], weights: np.ndarray) -> np.ndarray:
    """Sources encode text and vectors alike, so these are averaged as they are."""
    wide, blocks = [column for column in members[0].encoder.columns if column.is_wide], []
    for column in wide:
        width = column.wide(members[0].view.rows.take(np.arange(1))).shape[1]
        found = [
            (_block(m, column.name), w)
            for m, w in zip(members, weights, strict=True)
            if column.name not in m.view.lacks
        ]
        total = sum((weight * block for block, weight in found), np.zeros((width, len(members[0].order))))
        blocks.append(total / (sum(weight for _, weight in found) or 1) * len(wide) ** 0.5)
    return np.vstack(blocks)


def _block(member: SourceModel, name: str) -> np.ndarray:
    model, row = member.head.model, member.own_rows.take(np.arange(1))
    assert isinstance(model, KernelModel) and model.wide_weights is not None
    wide = [column for column in member.own_encoder.columns if column.is_wide]
    blocks = np.split(model.wide_weights, np.cumsum([column.wide(row).shape[1] for column in wide]))
    return blocks[[column.name for column in wide].index(name)][:, member.order] * len(wide) ** -0.5
