"""Opening what earlier releases stored: filling in what their folders lack, and reading their pickles."""

import sys
from dataclasses import replace
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from reticent.errors import InputError, describe
from reticent.models.model import Model
from reticent.models.student import Head, Student
from reticent.privacy import purposes
from reticent.store.records import names_by_class, stored_type
from reticent.tables import Selection, Target
from reticent.user_code import look_in_working_folder


def upgraded(model: Model, format_version: int) -> Model:
    if format_version >= 3 or not isinstance(model, Student):
        return model
    receipt = model.receipt
    # Declared classes were counted, and others were bought. A continued model always counted them.
    paid_for = {paid.purpose for paid in receipt.slices if not receipt.sources}
    heads = tuple(
        replace(head, is_order_chosen=purposes.CLASS_COUNTS.of(head.target.name) in paid_for)
        if isinstance(head, Head)
        else head
        for head in model.heads
    )
    # Only the layout recorded the columns that a schema ignored, among all that it did not declare to be numbers.
    others = {*model.columns, *(run.unit for run in receipt.runs), *(model.sketch.passed_over if model.sketch else ())}
    others |= {name for target in model.targets for name in target.columns}
    excluded = tuple(name for name in receipt.layout.verbatim if name not in others)
    return replace(model, heads=heads, selection=Selection(None, excluded))


def load_pickle(path: Path, *, trust: bool) -> Any:
    if not trust:
        raise InputError(
            f"{path} is not a model folder. If it is a pickled estimator, opening it runs code: if you trust whoever "
            "made it, call reticent.load with trust=True."
        )
    import joblib

    sys.meta_path.append(finder := _MovedModules())
    schema = vars(import_module("reticent.tables.schema"))  # in format 1 this package was a module
    schema["Target"] = Target
    try:
        look_in_working_folder()
        return joblib.load(path)
    except Exception as error:
        raise InputError(f"{path} cannot be opened as a pickled estimator ({describe(error)}).") from error
    finally:
        sys.meta_path.remove(finder)
        schema.pop("Target", None)
        for name in finder.made:
            del sys.modules[name]


class _MovedModules(Loader):
    """Stands in for the modules that an old pickle names and that are gone, and finds their classes by name."""

    def __init__(self) -> None:
        self.made: list[str] = []

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.startswith("reticent.") else None

    def exec_module(self, module: ModuleType) -> None:
        self.made.append(module.__name__)
        vars(module)["__getattr__"] = _moved_class


def _moved_class(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if stored := (names_by_class() | {"Slice": "slice", "Evidence": "gradient-evidence"}).get(name):
        return stored_type(stored)
    # Any other class was only cached beside a model's fields, and is dropped when the model is stored again.
    return getattr(import_module("reticent"), name, SimpleNamespace)
