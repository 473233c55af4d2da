"""From private rows to an evaluation. The ledger has been charged before anything here starts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reticent.evaluation.measures import Measures, buy_comparisons
from reticent.evaluation.ranks import Ranks, buy_ranks
from reticent.evaluation.results import Comparison, Findings, Part
from reticent.evaluation.sample import Groups, Sample, buy_sample
from reticent.features.unread_cells import UnreadCells
from reticent.models.head import BaseHead
from reticent.models.student import Student
from reticent.privacy import BUCKETS, PrivateDataset, purposes
from reticent.progress import if_asked
from reticent.runs.run import MOST_UNITS_HELD, weak_delta
from reticent.tables import Table, category_keys, codes_among, parse_numbers, text_array
from reticent.targets.weights import Weighting

# Splitting the rows by a column. The groups' names are those that a model already holds, or else are bought.

_MOST_GROUPS, _MOST_NUMBERS = 20, 12
_ZOOMS = 5  # enough for a narrow range far from 0, such as years
_QUARTILES = np.array([0.25, 0.5, 0.75])


def buy_groups(
    data: PrivateDataset, column: str, known: tuple[str, ...] | None, units: float, share: float, key_share: float
) -> tuple[list[str | None], Groups]:
    """The last group, None, holds every row that the others do not. A share that is not needed is left unspent."""
    if known and len(known) <= _MOST_GROUPS:
        return _named(column, known)
    purpose = f"groups of {column}"
    (shown,) = data.common_keys(
        purposes.EVALUATION.of(purpose), share * 0.7, key_share, [lambda rows: category_keys(rows.text(column))]
    )
    names = sorted(sorted(shown, key=lambda name: -shown[name])[:_MOST_GROUPS])
    values = parse_numbers(text_array([name for name in names if name]))
    if np.isnan(values).mean() > 0.5 if len(values) else False:
        return _named(column, tuple(names))
    if len(values) <= _MOST_NUMBERS and sum(shown.values()) > 0.8 * units:
        order = np.argsort(parse_numbers(text_array(names)), kind="stable")
        return _named(column, tuple(names[place] for place in order))
    return _in_quarters(Sample(data), column, purpose, units, share * 0.3) or _named(column, tuple(names))


def _named(column: str, names: tuple[str, ...]) -> tuple[list[str | None], Groups]:
    def of_row(rows: Table) -> np.ndarray:
        codes = codes_among(rows.text(column), names) if names else np.full(len(rows), -1)
        return np.where(codes < 0, len(names), codes).astype(np.int64)

    return [*names, None], Groups(of_row, len(names) + 1)


def _in_quarters(
    sample: Sample, column: str, purpose: str, units: float, share: float
) -> tuple[list[str | None], Groups] | None:
    """For a column of many numbers, such as age. None if most cells are not numbers."""
    numbers = partial(_numbers, column)

    def side(rows: Table) -> np.ndarray:
        return -np.isnan(numbers(rows)).astype(np.int64)

    (held,), _ = sample.counts(purpose, share * 0.09, side, 1)
    if held < units / 2:
        return None
    prior, sizes = Ranks.prior(5, 40), np.array([held])
    ranks = buy_ranks(sample, purpose, share * 0.9, prior, lambda rows: np.arcsinh(numbers(rows)), side, sizes, _ZOOMS)
    quartiles = np.sinh(ranks.at(_QUARTILES))
    digits = 1 - int(np.floor(np.log10(max(quartiles[-1] - quartiles[0], 1e-9))))
    edges = np.unique(np.round(quartiles, min(digits, 6))) + 0.0  # which turns -0 into 0

    def of_row(rows: Table) -> np.ndarray:
        found = numbers(rows)
        return np.where(np.isnan(found), len(edges) + 1, np.searchsorted(edges, found, side="right"))

    ends = [f"{edge:.12g}" for edge in edges]
    names = [f"under {ends[0]}", *(f"{low} to under {high}" for low, high in pairwise(ends)), f"{ends[-1]} or more"]
    return [*names, None], Groups(of_row, len(names) + 1)


def _numbers(column: str, rows: Table) -> np.ndarray:
    return parse_numbers(rows.text(column))


# From private rows to an evaluation.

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


class Measurements(NamedTuple):
    findings: list[Findings]
    comparisons: list[Comparison]
    rows_each: int
    notes: list[str]


def measure(
    data: PrivateDataset,
    candidates: Sequence[Candidate],
    by: Mapping[str, tuple[str, ...] | None],
    weighting: Weighting,
) -> Measurements:
    """`by` has each column to group by, with its values if they are public."""
    units = max(data.count(purposes.COUNT, _COUNT_SHARE).value, 1)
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
    return Measurements(findings, comparisons, sample.rows_each, notes)


def _outputs(models: list[tuple[str, Student, BaseHead]], rows: Table) -> dict[str, np.ndarray]:
    blocks = [block for _, block in rows.blocks(_ROWS_AT_ONCE)] or [rows]
    return {
        column: np.concatenate([head.outputs_apart(model.encoder, block) for block in blocks])
        for column, model, head in models
    }


def _hints(name: str, outputs: str, model: Student, head: BaseHead, rows: Table) -> Iterator[str]:
    yield from (f"For {name}: {message}" for message in UnreadCells.of(model.schema, rows, model.usual_gaps).messages())
    if failures := int(np.isnan(rows.columns[outputs]).any(axis=1).sum()):
        yield f"The learner of {name} failed on {if_asked(str(failures), 'some')} rows, which are left out."
    if unknown := int((head.target.codes(rows) < 0).sum()):
        yield f"{if_asked(str(unknown), 'Some')} rows are left out for {name}: {head.target.why_unusable}."
