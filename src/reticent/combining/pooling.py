"""From several published students to one."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reticent.accounting.curves import mu_for
from reticent.combining import adding
from reticent.combining import adding as averaging
from reticent.combining.columns import Side, SourceModel, Union, credits, require_same_scales
from reticent.combining.origin import Origin, knowledge
from reticent.errors import InputError, listing
from reticent.features.levels import with_level_counts
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel, Scorecard
from reticent.models.student import Head, Student
from reticent.profiles.reference import Reference
from reticent.runs.receipt import Receipt, Source, holdings
from reticent.tables import Layout, Selection, Target
from reticent.tables.schema.targets import is_cut
from reticent.targets.weights import Weighting
from reticent.training.descent.stages import affordable_detail
from reticent.training.publishing import PASSED_OVER, sketch_of
from reticent.training.scorecard import ScorecardRequest, nearest_scorecard, rounded

METHOD = "pool"


def pool_students(given: Sequence[Origin], *, same_units: bool = False) -> Student:
    origins: list[Origin] = []
    for origin in given:
        origins.append(origin.spelled_as(name for earlier in origins for name in earlier.student.encoder.names))
    for origin in origins[1:]:
        origin.require_targets({target.name: target.classes for target in origins[0].student.targets}, origins[0].name)
    targets, generator = [_agreed(target, origins) for target in origins[0].student.targets], np.random.default_rng(0)
    sources, classes = all_sources(origins), max(len(target.classes) for target in targets)
    weights = credits([{one.release: knowledge(one, classes) for one in origin.sources} for origin in origins])
    notes = [
        f"{origin.name} adds nothing, since another of the models was built on it."
        for origin, weight in zip(origins, weights, strict=True)
        if not weight
    ]
    used = [origin for origin, weight in zip(origins, weights, strict=True) if weight]
    weights = weights[weights > 0] / weights.sum()
    sides = [Side(o.name, o.student.encoder, o.rows, weight, o.signal) for o, weight in zip(used, weights, strict=True)]
    selection, names = _selection(origins), list(dict.fromkeys(name for side in sides for name in side.encoder.names))
    if dropped := [name for name in names if not selection.allows(name)]:
        notes.append(f"Some of the models exclude {listing(dropped)}, so the pooled model does too.")
    if not same_units:
        require_same_scales(sides, list(filter(selection.allows, names)))
    union = Union.of(sides, list(filter(selection.allows, names)), generator)
    reference, heads = detailed(union.reference, sources, classes), []
    if all(isinstance(head.model, Scorecard) for origin in used for head in origin.heads):
        reference = rounded(reference)
    for target in targets:
        members = [
            SourceModel(o.student.encoder, o.head(target), o.rows, o.learnt_from, reference.encoder, view, target)
            for o, view in zip(used, union.views, strict=True)
        ]
        model, evidence = combine(members, reference, generator)
        model = _like_its_sources(model, members, reference, notes, generator)
        is_chosen = any(member.head.is_order_chosen for member in members)
        heads.append(Head(target, model, _class_weights(members, weights, notes), evidence, is_chosen))
    notes += union.notes + _on_columns(used, union)
    shares = ", ".join(f"{origin.name} {weight:.0%}" for origin, weight in zip(used, weights, strict=True))
    how = "their evidence added up" if all(head.evidence for head in heads) else "a weighted average"
    receipt = _receipt(origins, sources, f"{how}; shares of what is known: {shares}", notes)
    passed_over = dict.fromkeys((name for origin in used for name in origin.passed_over), PASSED_OVER)
    sketch = sketch_of(replace(reference, schema={**passed_over, **reference.schema}), model)
    return Student(with_level_counts(reference.encoder, reference.rows), tuple(heads), receipt, sketch, selection)


def _agreed(target: Target, origins: Sequence[Origin]) -> Target:
    """With its classes in the order that was chosen for any of the models."""
    chosen = {head.target.classes: o.name for o in origins if (head := o.head(target)).is_order_chosen}
    if len(chosen) > 1 and len(target.classes) == 2 and any(is_cut(o.head(target).threshold) for o in origins):
        first, second = (f"{classes[1]!r} in {name}" for classes, name in chosen.items())
        raise InputError(
            f"The positive class is {first}, and {second}. Make them agree with `reticent threshold --positive`."
        )
    return replace(target, classes=next(iter(chosen), target.classes))


def _selection(origins: Sequence[Origin]) -> Selection:
    """A column that any model excludes is excluded."""
    own = [origin.student.selection for origin in origins]
    features = tuple(dict.fromkeys(name for one in own for name in one.features or ()))
    excluded = tuple(dict.fromkeys(name for one in own for name in one.excluded))
    return Selection(features if all(one.features for one in own) else None, excluded)


def combine(
    members: Sequence[SourceModel], reference: Reference, generator: np.random.Generator, latest: str | None = None
) -> tuple[KernelModel, GradientEvidence | None]:
    if adding.can_add(members):
        return adding.add(members, reference, generator, latest)
    return averaging.average(members, reference, generator), None


def all_sources(origins: Sequence[Origin]) -> tuple[Source, ...]:
    """Each run once."""
    found: dict[str, Source] = {}
    seen: dict[frozenset[str], str] = {}
    for origin in origins:
        releases = frozenset(one.release for one in origin.sources)
        if releases in seen:
            raise InputError(f"{seen[releases]} and {origin.name} come from the same runs. Give only one of them.")
        seen[releases] = origin.name
        for one in origin.sources:
            if replace(known := found.setdefault(one.release, one), name=one.name) != one:
                raise InputError(
                    f"{origin.name} gives another record of the run {known.name!r} than an earlier model does, so one "
                    "of the folders has been changed. Ask for new copies."
                )
    return tuple(found.values())


def detailed(reference: Reference, sources: Sequence[Source], classes: int) -> Reference:
    sources = [one for one in sources if not one.is_profile]
    units = sum(one.noisy_units for one in sources)
    mu = float(np.linalg.norm([one.noisy_units * mu_for(one.epsilon, one.delta) for one in sources])) / units
    return reference.detailed(affordable_detail(units, mu, classes))


def _like_its_sources(
    model: KernelModel,
    members: Sequence[SourceModel],
    reference: Reference,
    notes: list[str],
    generator: np.random.Generator,
) -> KernelModel:
    """Scorecards make a scorecard, which keeps the constraints that they all have."""
    models = [member.head.model.reversed() if member.order == [1, 0] else member.head.model for member in members]
    cards = [model for model in models if isinstance(model, Scorecard)]
    if len(cards) < len(members):
        notes += ["Only some of the models are scorecards, so the pooled model is not one."] * bool(cards)
        return model
    shared = []
    for way in ("increasing", "decreasing"):
        names = dict.fromkeys(name for card in cards for name in getattr(card, way))
        readers = {
            name: [c for c, m in zip(cards, members, strict=True) if name in m.own_encoder.names] for name in names
        }
        shared.append(tuple(name for name in names if all(name in getattr(card, way) for card in readers[name])))
        if dropped := [name for name in names if name not in shared[-1]]:
            notes.append(f"Only some of the scorecards keep {listing(dropped)} {way}, so the pooled one does not.")
    return nearest_scorecard(generator, model, reference, ScorecardRequest(*shared))


def _class_weights(members: Sequence[SourceModel], weights: np.ndarray, notes: list[str]) -> np.ndarray:
    own = np.array([member.head.class_weights[member.order] for member in members])
    if (is_set := np.ptp(own, axis=1) > 0).any():  # a model that was given no threshold has no say in it
        own, weights = own[is_set], weights[is_set] / weights[is_set].sum()
    if (own == own[0]).all():
        return own[0]
    notes.append(f"The models' thresholds or class weights for {members[0].target.name!r} differ, and are averaged.")
    return np.exp(weights @ np.log(own))


def _on_columns(origins: Sequence[Origin], union: Union) -> list[str]:
    return [
        f"{origin.name} knows nothing of {listing(view.lacks, 6)}, which the pooled model reads."
        for origin, view in zip(origins, union.views, strict=True)
        if view.lacks
    ]


def _receipt(origins: Sequence[Origin], sources: tuple[Source, ...], reason: str, notes: list[str]) -> Receipt:
    groups, layouts = holdings(sources), [origin.student.receipt.layout for origin in origins]
    verbatim = tuple(dict.fromkeys(name for layout in layouts for name in layout.verbatim))
    shared = {replace(layout, verbatim=()) for layout in layouts}
    blank = Receipt(
        epsilon=0,
        delta=0,
        private=False,
        unit=None,
        dataset=", ".join(dict.fromkeys(group.dataset for group in groups)),
        release=uuid.uuid4().hex,
        method=METHOD,
        reason=reason,
        noisy_units=sum(max(one.noisy_units * (not one.is_profile) for one in group.sources) for group in groups),
        teachers=None,
        slices=(),
        notes=tuple(notes),
        layout=replace(shared.pop() if len(shared) == 1 else Layout(), verbatim=verbatim),
        weighting=Weighting.shared([origin.student.receipt.weighting for origin in origins]),
    )
    return blank.resting_on(sources)
