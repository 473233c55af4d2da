"""What a run that continues a model takes from it: every choice that is not given again."""

from dataclasses import replace
from typing import Any

from reticent.errors import InputError
from reticent.learners.specs import short_name_of
from reticent.models.predictors import LearnerModel
from reticent.models.scorecard import Scorecard
from reticent.options.learning import TrainOptions
from reticent.tables import Selection, read_schema
from reticent.tables.reading.opening import declared_classes
from reticent.tables.schema.columns import Declared
from reticent.trainers.pooling.origin import Origin


def with_inherited(options: TrainOptions, origin: Origin) -> tuple[TrainOptions, Origin]:
    """The origin comes back with its classes in this run's order."""
    declared = (
        declared_classes(options.classes, Declared() if options.schema is None else read_schema(options.schema)) or ()
    )
    positive = declared[-1] if options.positive is None and len(declared) == 2 else options.positive
    if positive is not None and all(len(head.target.classes) == 2 for head in origin.heads):
        origin.require_targets(dict.fromkeys([h.target.name for h in origin.heads], declared or None), "this run")
        origin = replace(origin, student=origin.student.deciding(positive=positive))
    student = origin.student
    inherited: dict[str, Any] = {"target": options.target or [target.name for target in student.targets]}
    if options.unit is None:  # sites that were pooled may each have their own
        inherited["unit"] = (student.receipt.own_run or student.receipt).unit
    if options.weight is None:
        if student.receipt.has_unnamed_weights:
            raise InputError(
                f"{origin.name} was trained with weights, and did not store their name. "
                "Name them with --weight, or give --weight '' for none."
            )
        inherited["weight"] = student.receipt.weighting and student.receipt.weighting.column
    student.deciding(options.threshold)  # which refuses one that is on no clear class
    if options.threshold is None and options.class_weight is None:
        inherited |= _decision(origin)
    options = replace(options, **inherited | _kind_of_model(options, origin))
    return replace(options, weight=options.weight or None), origin


def _decision(origin: Origin) -> dict[str, Any]:
    uneven = [head for head in origin.heads if len(set(head.class_weights)) > 1]
    if not uneven:
        return {}
    if len({head.threshold for head in origin.heads}) == 1 and uneven[0].threshold is not None:
        return {"threshold": uneven[0].threshold}
    if len(origin.heads) > 1:
        raise InputError(f"The targets of {origin.name} have different class weights. Give --class-weight again.")
    return {"class_weight": dict(zip(uneven[0].target.classes, uneven[0].class_weights.tolist(), strict=True))}


def _kind_of_model(options: TrainOptions, origin: Origin) -> dict[str, Any]:
    model = origin.heads[0].model
    if isinstance(model, Scorecard) and options.model in (None, Scorecard.name):
        selection = Selection.of(options.features, options.exclude)
        given = {way: _names(getattr(options, way)) for way in ("increasing", "decreasing")}
        named = {name for names in given.values() for name in names}
        kept = {
            way: names or [name for name in getattr(model, way) if selection.allows(name) and name not in named]
            for way, names in given.items()
        }
        return {"model": Scorecard.name, **{way: [name for name in names if name] for way, names in kept.items()}}
    if isinstance(model, LearnerModel) and options.model is None and not (options.increasing or options.decreasing):
        if model.name != short_name_of(model.fitted.estimator):
            raise InputError(
                f"{origin.name} holds a learner of your own. Give it again with --model, or --model default."
            )
        return {"model": model.name}
    return {}


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())
