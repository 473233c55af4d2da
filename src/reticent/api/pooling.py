"""`pool`: open, check, combine, save. It touches no ledger."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reticent.atomic import require_writable
from reticent.combining.origin import Origin
from reticent.combining.pooling import pool_students
from reticent.errors import InputError
from reticent.models.model import Model
from reticent.models.odds_ratios import OddsRatios
from reticent.models.student import Student
from reticent.options.learning import PoolOptions
from reticent.options.option import takes
from reticent.progress import log
from reticent.store.folder import folder_name, load, read_manifest, save


@takes(PoolOptions)
def pool(options: PoolOptions) -> Student:
    """Combine published models of one target into one. It spends nothing, and runs no code from their folders.

    The result's epsilon is for a person who is in every source. `receipt.sources` gives each one's own.

    >>> north = reticent.train("patients.csv", target="readmitted", epsilon=1)
    >>> south = reticent.train("test.csv", target="readmitted", epsilon=1)
    >>> [source.epsilon for source in reticent.pool([north, south]).receipt.sources]
    [1.0, 1.0]
    """
    is_one = isinstance(options.models, str) or not isinstance(options.models, Iterable)
    models = [options.models] if is_one else list(options.models)
    if len(models) < 2:
        raise InputError("Pooling needs two models or more. Name their folders.")
    if options.out is not None:
        require_writable(Path(options.out))
    names = [_name(model, f"model {place}") for place, model in enumerate(models, 1)]
    # Sites may all call their folders the same.
    names = [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    origins = [open_origin(model, name) for model, name in zip(models, names, strict=True)]
    student = pool_students(origins, same_units=options.same_units)
    if any(isinstance(head.model, OddsRatios) for origin in origins for head in origin.heads):
        log.warning("The pooled model has no odds ratios or intervals. Combine the sites' own in a meta-analysis.")
    for note in student.receipt.notes:
        log.warning("%s", note)
    if options.out is not None:
        save(student, options.out)
    return student


def open_origin(model: Any, name: str | None = None) -> Origin:
    """A folder is never trusted. Whoever does trust a pickled learner can load it, and pass the model."""
    name = name or _name(model, "the earlier model")
    if isinstance(model, str | os.PathLike):
        manifest = read_manifest(Path(model))
        if manifest.get("kind") != Student.kind:
            raise _secret(name)
        if manifest.get("needs_trust"):
            raise InputError(
                f"{name} holds a pickled learner, and opening it would run its code. Ask for one that was trained "
                "without --model, or with a learner that has a short name."
            )
        model = load(model)
    model = getattr(model, "student_", model)
    if not isinstance(model, Model):
        raise InputError(f"Give the folder of a model from `train`, or the model itself, not a {type(model).__name__}.")
    if not isinstance(model, Student):
        raise _secret(name)
    return Origin.checked(name, model)


def _name(model: Any, otherwise: str) -> str:
    return folder_name(model) if isinstance(model, str | os.PathLike) else otherwise


def _secret(name: str) -> InputError:
    return InputError(
        f"{name} holds teachers or a guard, which are as secret as their data, so nothing that may be published can "
        "be made from it. Give a model from `train`."
    )
