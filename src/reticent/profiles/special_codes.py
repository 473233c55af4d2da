"""Finding codes such as -7 or 999 among a column's numbers, which a monotone constraint must not bind."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.privacy import purposes
from reticent.profiles.ranges import with_words
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import NumberColumn, Table, spell
from reticent.tables.cells.values import SPECIAL_CODES

# Numbers that are no codes are counted between these edges. Each power of ten has a cell just below it.
_EDGES = np.r_[0, np.outer(10 ** np.arange(1, 7), [2, 7, 10]).ravel()]
_SIGMAS, _LEAST_SHARE = 4, 0.005


def with_special_codes(run: Run, reference: Reference, names: Collection[str]) -> Reference:
    """The codes become words of their columns, which have points of their own."""
    columns = {
        n: c for n in names if type(c := reference.schema.get(n)) is NumberColumn and n in reference.encoder.names
    }
    if not columns:
        return reference
    cells = {name: (partial(_cell, name, c.unit), len(SPECIAL_CODES) + len(_EDGES) + 1) for name, c in columns.items()}
    share = run.budget.share_of(purposes.SPECIAL_CODES, len(cells), (units := run.count.value) / 150)
    counts, sigma = run.held.histograms(purposes.SPECIAL_CODES, share, cells)
    changed, rows = {}, reference.rows
    for name, column in columns.items():
        if codes := _codes(counts[name] * (counts[name] > max(_SIGMAS * sigma, _LEAST_SHARE * units))):
            changed[name] = replace(column, words=tuple(dict.fromkeys([*column.words, *codes])))
            run.note(f"In {name!r}, these look like codes, so the constraint leaves them free: {', '.join(codes)}.")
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

    return {spell(code): count for code, count in held.items() if count and is_apart(code)}
