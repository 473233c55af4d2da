"""Settling what a run may look at freely: the public rows if they will do, and otherwise stand-ins that it buys."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from reticent.errors import listing
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.made_up import rows_from_schema
from reticent.features.vectors import UnitLength, VectorEncoding
from reticent.privacy import purposes
from reticent.profiles.columns import Discovery, buy_identifiers, discover
from reticent.profiles.correlations import correlate
from reticent.profiles.drift import counts_of
from reticent.profiles.profile import Profile
from reticent.profiles.ranges import Bins, CategoryBins, NumberBins, with_counted_words
from reticent.profiles.reference import BOTH, STAND_INS, Reference
from reticent.runs.run import Run
from reticent.tables import (
    CategoryColumn,
    Column,
    IgnoredColumn,
    NumberColumn,
    Table,
    TextColumn,
    VectorColumn,
    count_values,
)
from reticent.tables.schema.inference import EMPTY, IDENTIFIERS, ROW_NUMBERS
from reticent.tables.table import stack

# Checking, for a small price, that the public rows resemble the private ones.

_TOLERATED = 0.15  # the share of rows by which one bin may differ, beyond noise and sampling error


def mismatched_columns(run: Run, schema: Mapping[str, Column], public: Table) -> list[str]:
    cut = {name: bins for name, column in schema.items() if (bins := _bins(column, public, name))}
    if not cut:
        return []
    units = run.count.value
    codes = {name: (partial(bins.assign, name=name), len(bins.counts)) for name, bins in cut.items()}
    share = run.budget.share_of(purposes.LIKENESS, len(cut), units / 40)
    counts, sigma = run.held.histograms(purposes.LIKENESS, share, codes)
    mismatched = []
    for name, bins in cut.items():
        expected = np.bincount(bins.assign(public, name), minlength=len(bins.counts)) / len(public)
        error = np.sqrt(
            (sigma**2 + run.count.sigma**2) / units**2 + expected * (1 - expected) * (1 / len(public) + 1 / units)
        )
        if (np.abs(counts[name] / units - expected) > _TOLERATED + 4 * error).any():
            mismatched.append(name)
    return mismatched


def _bins(column: Column, public: Table, name: str) -> Bins | None:
    if isinstance(column, NumberColumn) and not np.isnan(numbers := public.numbers(name, column.unit)).all():
        quartiles = np.nanquantile(numbers, [0, 0.25, 0.5, 0.75, 1])
        edges = np.unique([-1e30, *quartiles, np.nextafter(quartiles[-1], np.inf), 1e30])
        return NumberBins(edges[:-1], edges[1:], False, np.zeros(len(edges)), column)
    if isinstance(column, CategoryColumn) or column == EMPTY:
        values = getattr(column, "values", None) or tuple(count_values(public.text(name)))
        return CategoryBins(values, np.zeros(len(values) + 1))
    return None


# Settling what a run may look at freely: the public rows if they will do, and otherwise stand-ins that it buys.

_ENOUGH_PUBLIC_ROWS = 150
_LEAST_SIGNAL_FOR_A_COLUMN = 60  # units times μ over the root of the columns; with less, buying a schema is futile
_FEWEST_ROWS, _MOST_ROWS = 300, 4000


def settle_reference(
    run: Run, public: Reference | None, asked: Representation, profile: Profile | None = None
) -> Reference:
    if public is None:
        return _bought(run, asked, profile)
    scalars = [name for name, column in public.schema.items() if not isinstance(column, TextColumn | VectorColumn)]
    if not scalars or run.count.value * run.budget.mu < _LEAST_SIGNAL_FOR_A_COLUMN * math.sqrt(len(scalars)):
        return public
    mismatched = mismatched_columns(run, public.schema, public.rows)
    if mismatched:
        run.note(
            f"The public rows differ from the private ones in {listing(mismatched, 4)}, so synthetic rows are "
            f"made with part of the budget."
        )
    elif len(public.rows) >= _ENOUGH_PUBLIC_ROWS:
        return _without_row_numbers(run, public)
    found = discover(run.held, {name: run.task.features[name] for name in scalars}, run.count.value, 0.5)
    ignored = {name: column for name, column in found.columns.items() if column in (IDENTIFIERS, ROW_NUMBERS)}
    return _merged(run, _without(public, ignored), found, mismatched)


def fitting_columns(run: Run, profile: Profile) -> dict[str, Bins]:
    """Those of the profile's columns that are of the type declared, and that a paid look finds the rows to fit."""
    declared = run.task.features
    known = {
        name: bins
        for name, bins in profile.bins.items()
        if name in declared and type(declared[name] or bins.column) is type(bins.column)
    }
    usual = profile.rows(_MOST_ROWS, run.entropy.generator())
    if mismatched := mismatched_columns(run, {name: bins.column for name, bins in known.items()}, usual):
        run.note(f"These rows differ from the profile in {listing(mismatched, 4)}, so it is not used there.")
    return {name: bins for name, bins in known.items() if name not in mismatched}


def _bought(run: Run, asked: Representation, profile: Profile | None) -> Reference:
    """Only the columns that no profile gives are paid for."""
    declared, units, known = run.task.features, run.count.value, fitting_columns(run, profile) if profile else {}
    found = discover(run.held, {n: IgnoredColumn() if n in known else c for n, c in declared.items()}, units, 0.5)
    rows, counts = _stand_ins(run, found), [counts_of(name, bins, units) for name, bins in found.bins.items()]
    if profile:
        drawn = profile.rows(len(rows), run.entropy.generator()).select(known)
        rows = Table(rows.columns | drawn.columns, len(rows), STAND_INS)
        counts += [own for own in profile.column_counts if own.name in known]
    schema = found.columns | {name: _filled_in(declared[name], bins.column) for name, bins in known.items()}
    return replace(_with_bought_centres(run, Reference.of(schema, rows, asked, STAND_INS)), counts=tuple(counts))


def _filled_in(declared: Column | None, found: Column) -> Column:
    return declared if declared and (getattr(declared, "bounds", None) or getattr(declared, "values", None)) else found


def _without_row_numbers(run: Run, public: Reference) -> Reference:
    """A thin sample of row numbers looks like any other numbers."""
    suspects: dict[str, NumberBins | None] = {}
    for name, column in public.schema.items():
        if type(column) is NumberColumn and column.bounds and run.task.features[name] is None:
            numbers = public.rows.numbers(name)
            if len(np.unique(numbers)) > 0.99 * len(numbers) and not (numbers % 1).any():
                suspects[name] = NumberBins(np.array(column.bounds[:1]), np.array(column.bounds[1:]), True, np.r_[1, 0])
    return _without(public, buy_identifiers(run.held, suspects, run.count.value))


def _without(reference: Reference, ignored: Mapping[str, Column]) -> Reference:
    kept = tuple(column for column in reference.encoder.columns if column.name not in ignored)
    return replace(reference, schema={**reference.schema, **ignored}, encoder=Encoder(kept)) if kept else reference


def _stand_ins(run: Run, found: Discovery) -> Table:
    generator, count = run.entropy.generator(), int(np.clip(2 * run.count.value, _FEWEST_ROWS, _MOST_ROWS))
    columns = {
        name: bins.draw(generator.choice(len(bins.counts), count, p=bins.counts / bins.counts.sum()), generator)
        for name, bins in found.bins.items()
    }
    scalars = Table(columns, count)
    if not any(isinstance(column, TextColumn) for column in found.columns.values()):  # text needs the budget more
        scalars = correlate(run, scalars, found.bins)
    scalars = with_counted_words(scalars, found.bins, run.count.value, generator)
    others = {name: column for name, column in found.columns.items() if isinstance(column, TextColumn | VectorColumn)}
    return Table(scalars.columns | rows_from_schema(others, count, generator).columns, count, STAND_INS)


def _merged(run: Run, public: Reference, found: Discovery, mismatched: list[str]) -> Reference:
    """Stand-ins for each column that could be bought, and public cells for the others."""
    bought, generator = _stand_ins(run, found), run.entropy.generator()
    borrowed = public.rows.take(generator.integers(len(public.rows), size=len(bought)))
    schema = public.schema | {
        name: _union(found.columns[name], public.schema[name], name in mismatched) for name in found.bins
    }
    rows = Table(borrowed.columns | {name: bought.columns[name] for name in found.bins}, len(bought), BOTH)
    if not mismatched:
        rows = stack(public.rows, rows)
    # Text and vectors keep the encodings that the public rows gave them.
    encodings = {encoding.name: encoding for encoding in public.encoder.columns}
    if found.bins:
        refitted = fit_encoder({name: schema[name] for name in found.bins}, rows, Representation(), made_up=True)
        encodings |= {encoding.name: encoding for encoding in refitted.columns}
    encoder = Encoder(tuple(encodings[name] for name in schema if not isinstance(schema[name], IgnoredColumn)))
    return Reference(schema, rows, encoder, BOTH)


def _union(bought: Column, public: Column, is_mismatched: bool) -> Column:
    match bought, public:
        case CategoryColumn(tuple() as ours), CategoryColumn(tuple() as theirs):
            return CategoryColumn(tuple(dict.fromkeys([*ours, *theirs])))
        case NumberColumn(tuple() as ours), NumberColumn(tuple() as theirs) if (
            not is_mismatched and bought.unit == public.unit
        ):
            words = tuple(dict.fromkeys([*bought.words, *public.words]))
            return replace(public, bounds=(min(ours[0], theirs[0]), max(ours[1], theirs[1])), words=words)
    return bought


def _with_bought_centres(run: Run, reference: Reference) -> Reference:
    """Embeddings often lie in a narrow cone, and are learnt far faster about its axis."""
    encodings, cells, unrealistic = [], dict(reference.rows.columns), []
    for encoding in reference.encoder.columns:
        column = reference.schema[encoding.name]
        is_sparse = isinstance(column, VectorColumn) and column.is_sparse
        if isinstance(encoding, VectorEncoding) and not is_sparse:
            encoding = replace(encoding, stages=(*encoding.stages, UnitLength()))
            share = purposes.CENTRES.most / sum(column.is_wide for column in reference.encoder.columns)
            centre = (
                run.held.clipped_sum(purposes.CENTRES.of(encoding.name), share, encoding.staged, 1.0).value
                / run.count.value
            )
            encoding = replace(encoding, centre=centre)
            if len(encoding.stages) == 1:
                spread = math.sqrt(max(1 - centre @ centre, 0.01) / len(centre))
                cells[encoding.name] = centre.reshape(encoding.shape) + spread * cells[encoding.name]
        if isinstance(column, TextColumn) or is_sparse or len(getattr(encoding, "stages", ())) > 1:
            unrealistic.append(encoding.name)
        encodings.append(encoding)
    rows = Table(cells, len(reference.rows), STAND_INS)
    return Reference(reference.schema, rows, Encoder(tuple(encodings)), STAND_INS, tuple(unrealistic))
