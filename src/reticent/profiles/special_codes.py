"""Finding codes such as -7 or 999 among a column's numbers, which are no amounts."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.privacy import PrivateDataset, purposes
from reticent.profiles.ranges import with_words
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Cells, NumberColumn, Table, spell
from reticent.tables.cells.values import SPECIAL_CODES

# Numbers that are no codes are counted between these edges. Each power of ten has a cell just below it.
_EDGES = np.r_[0, np.outer(10 ** np.arange(1, 7), [2, 7, 9, 10]).ravel()]
_SIGMAS, _LEAST_SHARE = 4, 0.005
_NEAR, _WORTH_A_LOOK = 0.1, 0.05  # as shares of a code, and of the rows


def buy_special_codes(data: PrivateDataset, columns: Mapping[str, str], units: float) -> dict[str, dict[str, float]]:
    """For those of the columns that have codes, about how many units hold each. `columns` gives units of measure."""
    if not columns:
        return {}
    cells = {name: (partial(_cell, name, unit), len(SPECIAL_CODES) + len(_EDGES) + 1) for name, unit in columns.items()}
    share = data.budget.share_of(purposes.SPECIAL_CODES, len(cells), units / 150)
    counts, sigma = data.histograms(purposes.SPECIAL_CODES, share, cells)
    least = max(_SIGMAS * sigma, _LEAST_SHARE * units)
    return {name: codes for name, noisy in counts.items() if (codes := _codes(noisy * (noisy > least)))}


def without_codes(codes: Mapping[str, Collection[str]], rows: Table) -> dict[str, Cells]:
    """A row function, which empties the cells that hold them."""
    return {
        name: pc.if_else(np.isin(rows.numbers(name), list(map(float, own))), "", rows.text(name))
        for name, own in codes.items()
    }


def with_a_gap(reference: Reference) -> list[str]:
    """The columns in which a good part of the public or synthetic rows lie far above the others, near a code."""
    found = []
    for name, column in reference.schema.items():
        if type(column) is NumberColumn and name in reference.encoder.names and not column.words:
            numbers = np.sort(reference.rows.numbers(name, column.unit))
            if len(numbers := numbers[~np.isnan(numbers)]) > 1:
                below, above = np.split(numbers, [np.diff(numbers).argmax() + 1])
                is_near = (np.abs(SPECIAL_CODES / max(np.median(above), 1) - 1) < _NEAR).any()
                is_apart = above[0] - below[-1] > np.ptp(below) > 0 and len(above) > _WORTH_A_LOOK * len(numbers)
                found += [name] * bool(is_near and is_apart)
    return found


def with_special_codes(run: Run, reference: Reference, names: Collection[str]) -> Reference:
    """The codes become words of their columns, which have points of their own."""
    columns = {
        name: column
        for name in names
        if type(column := reference.schema.get(name)) is NumberColumn
        and name in reference.encoder.names
        and column.bounds != (0, 1)
    }
    changed, rows, units = {}, reference.rows, run.count.value
    found = buy_special_codes(run.held, {name: column.unit for name, column in columns.items()}, units)
    for name, column in columns.items():
        if codes := found.get(name):
            changed[name] = replace(column, words=tuple(dict.fromkeys([*column.words, *codes])))
            run.note(f"In {name!r}, these look like codes and not amounts, so they stand apart: {', '.join(codes)}.")
            if not reference.has_public_rows:
                shares = {word: count / units for word, count in codes.items()}
                rows = rows.with_columns(
                    rows.columns | {name: with_words(rows, name, column.unit, shares, run.entropy.generator())}
                )
    if not changed:
        return reference
    refitted = {one.name: one for one in fit_encoder(changed, rows, Representation(), made_up=True).columns}
    encoder = Encoder(tuple(refitted.get(column.name, column) for column in reference.encoder.columns))
    return replace(reference, schema=reference.schema | changed, rows=rows, encoder=encoder)


def _cell(name: str, unit: str, rows: Table) -> np.ndarray:
    numbers = rows.numbers(name, unit)
    others = np.where(np.isnan(numbers), -1, len(SPECIAL_CODES) + np.searchsorted(_EDGES, numbers, side="right"))
    return np.where(np.isin(numbers, SPECIAL_CODES), np.searchsorted(SPECIAL_CODES, numbers), others)


def _codes(counts: np.ndarray) -> dict[str, float]:
    """Those that stand apart from the amounts. The counts are 0 where they may be noise."""
    held, others = dict(zip(SPECIAL_CODES.tolist(), counts, strict=False)), counts[len(SPECIAL_CODES) :]
    has_long_range = others[2:].any()  # in a short scale such as -2 to 8, the negative steps are amounts too
    is_signed = others[0] or (held[-1] and not has_long_range)

    def is_apart(code: int) -> bool:
        return not (is_signed if code < 0 else others[np.searchsorted(_EDGES, code, side="right") :].any())

    return {spell(code): count for code, count in held.items() if count and others.any() and is_apart(code)}
