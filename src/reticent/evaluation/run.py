"""From private rows to an evaluation. The ledger has been charged before anything here starts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from reticent.core import BUCKETS, PrivateDataset
from reticent.discovery.run import MOST_UNITS_HELD, weak_delta
from reticent.evaluation.comparison import buy_comparisons
from reticent.evaluation.groups import buy_groups
from reticent.evaluation.measures import Measures
from reticent.evaluation.results import Comparison, Findings, Part
from reticent.evaluation.sample import buy_sample
from reticent.features.misfits import Misfits
from reticent.models.head import BaseHead
from reticent.models.student import Student
from reticent.progress import if_asked
from reticent.tables import Table
from reticent.targets.weights import Weighting

_COUNT_SHARE, _GROUP_NAMES_SHARE, _GROUPS_SHARE = 0.005, 0.08, 0.4
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Student
    head: BaseHead
    outputs: str  # the column that they are put in
    measures: Measures


def outputs_column(place: int) -> str:
    return f"\0outputs {place}"  # no file's column can have this name


class Measured(NamedTuple):
    findings: list[Findings]
    comparisons: list[Comparison]
    rows_each: int
    notes: list[str]


def measure(
    data: PrivateDataset,
    candidates: Sequence[Candidate],
    by: Mapping[str, tuple[str, ...] | None],
    weighting: Weighting,
) -> Measured:
    """`by` has each column to group by, with its values if they are public."""
    units = max(data.count("count of units", _COUNT_SHARE).value, 1)
    notes = weak_delta(units, data.budget.guarantee.delta)
    held = range(BUCKETS)[: math.ceil(BUCKETS * MOST_UNITS_HELD / units)]
    distinct = list({one.outputs: one for one in reversed(candidates)}.values())[::-1]  # a model may be given twice
    data = data.part(held).mapped(partial(_outputs, [(one.outputs, one.model, one.head) for one in distinct]))
    for one in distinct:
        data.tell_operator(partial(_hints, one.name, one.outputs, one.model, one.head))
    units *= len(held) / BUCKETS
    sample, on_weights = buy_sample(data, units, weighting, candidates[0].head.target)
    notes += on_weights
    groupings = {
        column: buy_groups(data, column, known, units, _GROUP_NAMES_SHARE / len(by), 0.99 / len(by))
        for column, known in by.items()
    }
    for_comparison = candidates[0].measures.comparison_share * data.budget.share_left * (len(distinct) > 1)
    each = (data.budget.share_left - for_comparison) / len(distinct) * (1 - 1e-9)
    for_groups, by_outputs = each * _GROUPS_SHARE * bool(by), {}
    for one in distinct:
        found = one.measures.buy(sample, each - for_groups)
        parts = [
            Part(column, name, own.rows, own.figures)
            for column, (names, groups) in groupings.items()
            for name, own in zip(names, one.measures.buy_groups(sample, groups, for_groups / len(by)), strict=True)
        ]
        by_outputs[one.outputs] = replace(found, release=one.model.receipt.release, groups=tuple(parts))
    findings = [replace(by_outputs[one.outputs], name=one.name) for one in candidates]
    comparisons = buy_comparisons(sample, {one.name: one.measures for one in candidates}, for_comparison)
    notes += [
        f"No value of {column!r} is common enough to name privately. Merge its values, or use a larger epsilon."
        for column, (names, _) in groupings.items()
        if names == [None]
    ]
    if len(held) < BUCKETS:
        notes.append(f"The table is large, so a random {len(held) / BUCKETS:.0%} of its units were measured.")
    return Measured(findings, comparisons, sample.rows_each, notes)


def _outputs(models: list[tuple[str, Student, BaseHead]], rows: Table) -> dict[str, np.ndarray]:
    blocks = [block for _, block in rows.blocks(_ROWS_AT_ONCE)] or [rows]
    return {
        column: np.concatenate([head.outputs_apart(model.encoder, block) for block in blocks])
        for column, model, head in models
    }


def _hints(name: str, outputs: str, model: Student, head: BaseHead, rows: Table) -> Iterator[str]:
    yield from (f"For {name}: {message}" for message in Misfits.of(model.schema, rows, model.usual_gaps).messages())
    if failures := int(np.isnan(rows.columns[outputs]).any(axis=1).sum()):
        yield f"The learner of {name} failed on {if_asked(str(failures), 'some')} rows, which are left out."
    if unknown := int((head.target.codes(rows) < 0).sum()):
        yield f"{if_asked(str(unknown), 'Some')} rows are left out for {name}: {head.target.why_unusable}."
