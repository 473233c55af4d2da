"""Checking, on loading, that another maker's learner still answers as it did."""

import io
import math
import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import distributions, packages_distributions, version
from typing import Any

import numpy as np

from reticent.features.made_up import rows_from_schema
from reticent.models.model import Model
from reticent.progress import muted
from reticent.tables import Table, text_array
from reticent.user_code import isolated, one_thread

# Made-up rows and a model's scores for them, which show on loading whether another maker's code still gives the same.
#
# The rows are drawn from what the folder already says about each column, so a student's owe nothing to a private row.

REPLAY = "replay.npz"
_ROWS, _MOST_CELLS = 100, 500_000
_CLOSE = 1e-4
_SHARE_THAT_MAY_DRIFT = 0.02  # another processor's rounding can put a row on the other side of a split


def record_replay(model: Model) -> bytes:
    schema = model.trial_schema()
    width = sum(math.prod(getattr(column, "shape", ())) for column in schema.values())
    rows = rows_from_schema(schema, int(np.clip(_MOST_CELLS // width, 4, _ROWS)), np.random.default_rng(0))
    columns = [
        cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist()) for cells in rows.columns.values()
    ]
    content = io.BytesIO()
    np.savez(content, *columns, names=np.array(rows.names), scores=_scores(model, rows))
    return content.getvalue()


def check_replay(model: Model, replay: bytes) -> None:
    """Raises ValueError if the scores have changed, or whatever the learner raises."""
    with np.load(io.BytesIO(replay), allow_pickle=False) as saved:
        columns = {name: saved[f"arr_{place}"] for place, name in enumerate(saved["names"].tolist())}
        expected = saved["scores"]
    columns |= {name: text_array(cells.tolist()) for name, cells in columns.items() if cells.dtype.kind == "U"}
    scores = _scores(model, Table(columns, len(expected), "made-up rows"))
    differs = ~np.isclose(scores, expected, rtol=_CLOSE, atol=_CLOSE, equal_nan=True).all(axis=1)
    if differs.mean() > _SHARE_THAT_MAY_DRIFT:
        raise ValueError(f"its scores have changed on {differs.sum()} of {len(differs)} made-up rows")


def check_shapes(model: Model) -> None:
    """Raises whatever arrays that do not fit each other would raise at the first answer."""
    rows = rows_from_schema(model.trial_schema(), 2, np.random.default_rng(0))
    with muted():
        if any(len(model.trial_scores(rows, target)) != len(rows) for target in range(len(model.targets))):
            raise ValueError("its arrays have the wrong shapes")


def _scores(model: Model, rows: Table) -> np.ndarray:
    with isolated(0), one_thread(), muted():  # ties between neighbours can depend on the number of threads
        return np.hstack([model.trial_scores(rows, target) for target in range(len(model.targets))])


# The libraries that a stored or exported learner depends on.

_distributions_by_package = cache(packages_distributions)


def library_versions(packages: Iterable[str]) -> dict[str, str | None]:
    """By the name that pip knows. A module of the user's own has no version."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for package in sorted(packages):
        names = _distributions_by_package().get(package)
        versions |= {name: version(name) for name in names} if names else {package: None}
    return versions


def versions_behind(estimators: Iterable[Any]) -> dict[str, str]:
    parts = [part for one in estimators for part in (one, *getattr(one, "get_params", dict)().values())]
    packages = {str(getattr(part, "__module__", "numpy")).partition(".")[0] for part in parts}
    return {name: found for name, found in library_versions(packages | {"numpy"}).items() if found}


def likely_cause(saved_with: Mapping[str, str] | None) -> str:
    """Of a learner that no longer loads, or answers differently."""
    if not saved_with:
        return "It was probably saved with another version of its library. Install that version, or train it again."
    here = {"python": platform.python_version()} | {found.name: found.version for found in distributions()}
    changed = [
        f"{name} {old} (here: {here.get(name, 'none')})" for name, old in saved_with.items() if here.get(name) != old
    ]
    if not changed:
        return "Its own code, or a library that this calls, has changed since it was saved. Restore it, or train again."
    return f"It was saved with {', '.join(changed)}. Install what it was saved with, or train it again."
