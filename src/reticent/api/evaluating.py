"""`evaluate`: check, charge, measure, save."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reticent.api.charging import ONLY_GAUSSIAN, PendingCharge
from reticent.atomic import saved_by
from reticent.data_file import source_name
from reticent.errors import InputError, listing, require_choice, require_count
from reticent.evaluation import MEASURES
from reticent.evaluation.measures import EvaluationSettings, best_of
from reticent.evaluation.results import Evaluation
from reticent.evaluation.run import Candidate, measure, outputs_column
from reticent.models.student import Student
from reticent.options.option import takes
from reticent.options.using import EvaluateOptions
from reticent.store.evaluations import save_evaluation
from reticent.store.folder import folder_checksum, folder_name, load_model
from reticent.tables import CategoryColumn, Expected, Target, Task, TaskRequest, spell
from reticent.targets.weights import Weighting

_NAME_THE_WEIGHTS = "Name these rows' weights with --weight, or give --weight '' if they are a plain sample."


@takes(EvaluateOptions)
@saved_by(save_evaluation)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """Measure one model or several on private labelled rows, and charge the ledger. The result is safe to publish.

    Raises InputError for bad input, and BudgetError if the run would pass the data set's cap.

    >>> (found,) = reticent.evaluate("model", data="test.csv", epsilon=1, recall=0.8).models
    >>> found.figures["auc"].low > 0.8 and 0 < found.threshold < 1
    True
    """
    given = list(options.models) if isinstance(options.models, list | tuple) else [options.models]
    candidates = _candidates(given, options)
    checksums = [folder_checksum(Path(model)) if _is_folder(model) else None for model in given]
    candidates = _measured_once(candidates, checksums)
    target, truth, unit = candidates[0].head.target, candidates[0].measures.columns, _unit(candidates, options.unit)
    require_count("rows-each", options.rows_each, 100)
    if options.rows_each and not unit:
        raise InputError("--rows-each needs a column of people's ids. Give --unit, or leave it out.")
    by, weighting = _groupings(options.by, candidates, (*truth, unit)), _weighting(candidates, unit, options)
    request = TaskRequest(truth, unit, model=_expected(candidates, tuple(by)), weight=weighting.column)
    try:
        pending = PendingCharge(options, "evaluate", request, [one.model.receipt for one in candidates])
    except InputError as error:
        if options.weight is None and "to use as the weights" in str(error):
            raise InputError(f"{error} The model was trained with it. {_NAME_THE_WEIGHTS}") from error
        if options.unit is None and f"{unit!r} to use as the unit" in str(error):
            advice = "The model was trained with it. Name another with --unit, or '' if each row is one person."
            raise InputError(f"{error} {advice}") from error
        raise
    _require_shapes(pending.task, candidates, list(by))
    pending.require_room(ONLY_GAUSSIAN)
    with pending.private_rows(ONLY_GAUSSIAN, shows_keys=bool(by)) as data:
        findings, comparisons, rows_each, notes = measure(data, candidates, by, weighting)
    evaluation = Evaluation(
        models=tuple(replace(found, checksum=checksum) for found, checksum in zip(findings, checksums, strict=True)),
        comparisons=tuple(comparisons),
        best=best_of([one.name for one in candidates], comparisons),
        kind=target.kind,
        target=target.name,
        classes=target.classes,
        wanted_recall=None if options.recall is None else float(options.recall),
        epsilon=pending.guarantee.epsilon,
        delta=pending.guarantee.delta,
        private=pending.entropy.private and all(one.model.receipt.private for one in candidates),
        unit=pending.task.unit,
        rows_each=rows_each,
        weight=weighting.column,
        dataset=pending.dataset,
        release=str(data.budget.release),
        notes=(*_warnings(candidates, options.data), *notes),
        slices=tuple(data.budget.events),
    )
    return evaluation


def _is_folder(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def _candidates(given: list[Any], options: EvaluateOptions) -> list[Candidate]:
    if not given:
        raise InputError("Name at least one model to evaluate.")
    positive = None if options.positive is None else spell(options.positive)
    candidates, wishes = (
        list[Candidate](),
        EvaluationSettings(options.recall, options.threshold, positive, options.interval, options.at),
    )
    for place, (one, name) in enumerate(zip(given, _names(given), strict=True)):
        model = (
            load_model(one, trust=options.trust, ledger=options.ledger)
            if _is_folder(one)
            else getattr(one, "student_", one)
        )
        if not isinstance(model, Student):
            raise InputError(
                f"Only models from `train` can be evaluated, and {name} is not one. The exact scores of teachers and "
                "guards are secret, so no measure of them could be published. `reticent audit` measures those."
            )
        heads = {head.target.name: head for head in model.heads}
        if options.target is None and len(heads) > 1:
            raise InputError(f"{name} predicts {listing(heads)}. Choose one with --target.")
        require_choice(f"target of {name}:", chosen := options.target or next(iter(heads)), tuple(heads))
        head, column = heads[chosen], outputs_column(place)
        if len(head.target.classes) == 2:
            head = head.deciding(None, positive)
            head.deciding(options.threshold, None)  # which refuses one that is on no clear class
        if candidates and head.target != (first := candidates[0]).head.target:
            raise InputError(
                f"Models are compared on one target, with its classes in one order. {first.name} predicts "
                f"{_described(first.head.target)}, and {name} predicts {_described(head.target)}. "
                "Evaluate them one at a time."
            )
        candidates.append(Candidate(name, model, head, column, MEASURES[head.target.kind](head, column, wishes)))
    return candidates


def _measured_once(candidates: Sequence[Candidate], checksums: Sequence[str | None]) -> list[Candidate]:
    """A model that is given twice, or with its copy, shares one measurement. Noise could otherwise set them apart."""
    first: dict[object, Candidate] = {}
    return [
        replace(first.setdefault(checksum or id(one.model), one), name=one.name)
        for one, checksum in zip(candidates, checksums, strict=True)
    ]


def _described(target: Target) -> str:
    return f"{target.name!r} ({listing(target.classes) or f'by {target.kind}, as its options and schema declared'})"


def _names(given: list[Any]) -> list[str]:
    """Folders' own names, unless two share one."""
    names = [folder_name(one) if _is_folder(one) else f"model {place}" for place, one in enumerate(given, 1)]
    return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]


def _unit(candidates: Sequence[Candidate], given: str | None) -> str | None:
    units = sorted({run.unit for one in candidates for run in one.model.receipt.runs if run.unit})
    if given is None and len(units) > 1:
        raise InputError(f"The models know people by {listing(units)}. Name the column of ids with --unit.")
    return (units[0] if units else None) if given is None else given


def _weighting(candidates: Sequence[Candidate], unit: str | None, options: EvaluateOptions) -> Weighting:
    """That of the models' training, unless an option says otherwise."""
    receipts = [one.model.receipt for one in candidates]
    shared = Weighting.shared([receipt.weighting for receipt in receipts])
    if options.weight is None:
        for one, receipt in zip(candidates, receipts, strict=True):
            if receipt.has_unnamed_weights:
                raise InputError(
                    f"{one.name} was trained with weights, and did not store their name. {_NAME_THE_WEIGHTS}"
                )
        if len(columns := {one.weighting.column for one in receipts if one.weighting} - {None}) > 1:
            raise InputError(
                f"The models were trained with the weights {listing(sorted(map(str, columns)))}. {_NAME_THE_WEIGHTS}"
            )
    elif options.weight != shared.column:
        shared = Weighting(shared.rows_each, options.weight or None)
    is_own_unit = all(receipt.runs[-1].unit == unit for receipt in receipts)
    return replace(shared, rows_each=options.rows_each or (shared.rows_each if is_own_unit else None))


def _groupings(
    by: str | Sequence[str] | None, candidates: Sequence[Candidate], reserved: tuple[str | None, ...]
) -> dict[str, tuple[str, ...] | None]:
    """Each column, with its values if a model has already made them public."""
    groupings: dict[str, tuple[str, ...] | None] = {}
    for name in [by] if isinstance(by, str) else by or ():
        if name in reserved or not isinstance(name, str):
            raise InputError(f"{name!r} cannot form groups. Name a column other than the target and the people's ids.")
        known = (one.model.schema.get(name) for one in candidates)
        groupings[name] = next((column.values for column in known if isinstance(column, CategoryColumn)), None)
    return groupings


def _expected(candidates: Sequence[Candidate], by: tuple[str, ...]) -> Expected:
    """Cells are read as `predict` would read them."""
    each = [one.model.expected for one in candidates]
    features = tuple(dict.fromkeys(name for expected in each for name in expected.features))
    verbatim = tuple(name for expected in each for name in expected.layout.verbatim)
    return Expected(features, (), replace(each[0].layout, verbatim=verbatim), by, is_complete=True)


def _require_shapes(task: Task, candidates: Sequence[Candidate], by: list[str]) -> None:
    def shape_of(column: object) -> tuple[int, ...]:
        return tuple(getattr(column, "shape", ()))

    for name in by:
        if shape_of(task.features.get(name)):
            raise InputError(f"The column {name!r} holds vectors, so it cannot form groups.")
    for one in candidates:
        for name, column in one.model.schema.items():
            if shape_of(column) != (found := shape_of(task.features.get(name))):
                raise InputError(
                    f"Cells of {name!r} have the shape {list(found)}, and {one.name} needs {list(shape_of(column))}."
                )


def _warnings(candidates: Sequence[Candidate], data: Any) -> list[str]:
    dataset = source_name(data) if _is_folder(data) else None
    return [
        f"{one.name} was trained on the data set {dataset!r}. If it saw these rows, its figures are too good."
        for one in candidates
        if any(run.dataset == dataset for run in one.model.receipt.runs)
    ]
