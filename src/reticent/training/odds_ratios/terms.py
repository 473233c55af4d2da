"""Which terms a logistic regression has: one for each number, and one for each level that enough people hold."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from reticent.errors import InputError, listing
from reticent.features.columns import CategoryEncoding, DateEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.exact import product, snap
from reticent.features.levels import typical_rows
from reticent.models.odds_ratios import Term, has_evidence
from reticent.models.points import MISSING, OTHER
from reticent.privacy import purposes
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.tables.cells.numerals import PRESSURES
from reticent.tables.cells.values import SPECIAL_CODES, parse_numbers, text_array
from reticent.targets.outcome import Outcome

EVENTS_FOR_A_TERM = 15  # expected, of the rarer class
_ROOM = 3  # times its range, by which a number may lie beyond it; a long tail is no typing error
_WORTH_A_TERM = 2.5  # the squared score, in units of its noise, that a chosen term must bring
_TENTHS = 2  # of the people, who are set apart to choose terms


@dataclass(frozen=True)
class Terms:
    """Their values, and then a 1, are a row's coordinates and a 1, times the `basis`."""

    encoder: Encoder
    terms: tuple[Term, ...]
    basis: np.ndarray

    @classmethod
    def of(cls, reference: Reference, least_share: float) -> "Terms":
        """From the public or synthetic rows. Rarer levels are pooled, and rarer blanks get no term."""
        found: list[tuple[Encoding, list[Term], np.ndarray]] = []
        for column in reference.encoder.columns:
            if isinstance(column, NumberEncoding):
                found.append(_number(column, reference.rows, least_share))
            elif isinstance(column, CategoryEncoding):
                found.append(_category(column, reference.rows, least_share))
        if not (found := [own for own in found if own[1]]):
            raise InputError(
                "No column varies among enough people for an odds ratio. Use more rows or a larger epsilon."
            )
        basis = scipy.linalg.block_diag(*(block[:-1] for *_, block in found), 1.0)
        basis[-1, :-1] = np.concatenate([block[-1] for *_, block in found])
        return cls(Encoder(tuple(own[0] for own in found)), tuple(t for own in found for t in own[1]), basis)

    def values(self, rows: Table, mixing: np.ndarray | None = None) -> np.ndarray:
        """A row function. They are 0 for a row that is not learnt from."""
        points, basis = self.encoder.coordinates(rows), self.basis if mixing is None else self.basis @ mixing
        pooled = tuple(term.column for term in self.terms if term.value == OTHER)
        values = product(snap(points, 1), snap(basis[:-1], 0)) + basis[-1]
        return np.asarray(values * has_evidence(self.encoder, rows, pooled)[:, None])

    def only(self, places: list[int]) -> "Terms":
        terms, rows = tuple(self.terms[place] for place in places), typical_rows(self.encoder, 1)
        is_used = np.isin(self.encoder.names, [term.column for term in terms])
        kept = np.r_[is_used[self.encoder.column_of_coordinates(rows)], True]
        encoder = Encoder(tuple(column for column, used in zip(self.encoder.columns, is_used, strict=True) if used))
        return Terms(encoder, terms, self.basis[kept][:, [*places, -1]])

    def standardising(self, rows: Table) -> np.ndarray:
        """The mixing that gives each term a mean of 0 and a variance of 1 on these rows."""
        values = self.values(rows)
        values = values[values[:, -1] > 0] if values[:, -1].any() else values
        mixing = np.diag(1 / np.r_[values.std(axis=0)[:-1] + 1e-9, 1])
        mixing[-1, :-1] = -values.mean(axis=0)[:-1] * np.diag(mixing)[:-1]
        return mixing


def _number(column: NumberEncoding, rows: Table, least_share: float) -> tuple[NumberEncoding, list[Term], np.ndarray]:
    unit = "" if column.unit == PRESSURES else column.unit
    codes = tuple(word for word in column.words if parse_numbers(text_array([word]))[0] in SPECIAL_CODES)
    plain = NumberEncoding(
        column.name, column.knots[[0, -1]], column.heights[[0, -1]], column.mean, column.scale, 0, False, unit=unit
    )
    numbers = (plain := replace(plain, words=codes)).numbers(rows)
    values, counts = np.unique(
        present := numbers[~np.isnan(numbers) & (plain.word_codes(rows) < 0)], return_counts=True
    )
    if len(present) - counts.max(initial=0) < max(least_share * len(rows), 1):
        return plain, [], np.zeros(0)
    per, ends, fill = float(np.ptp(values)), values[[0, -1]], float(np.median(present))
    if len(values) > 2:
        per = max(10.0 ** round(math.log10(present.std()) - 0.2), not (values % 1).any())
        low, high = np.quantile(present, [0.001, 0.999])
        ends = np.array([low, high]) + _ROOM * (high - low or per) * np.array([-1, 1])
        ends[0] = max(ends[0], 0) if values[0] > 0 else ends[0]
    marks = [MISSING] * bool(np.isnan(numbers).mean() >= least_share) + list(codes)
    measure = "days" if isinstance(column, DateEncoding) else unit
    terms = [
        Term(column.name, None, float(per), None, measure),
        *(Term(column.name, mark, None, f"{fill:.3g}") for mark in marks),
    ]
    plain = replace(plain, knots=ends, heights=(ends - fill) / per, fill=fill, marks_missing=MISSING in marks)
    # A code's row has the usual amount, and its own term.
    block = np.eye(len(terms) + 1, len(terms))
    block[len(terms) - len(codes) : -1, 0] = -np.interp(list(map(float, codes)), plain.knots, plain.heights)
    return plain, terms, block


def _category(
    column: CategoryEncoding, rows: Table, least_share: float
) -> tuple[CategoryEncoding, list[Term], np.ndarray]:
    """The commonest level is the reference."""
    shares = np.bincount(column.codes(rows) + 1, minlength=len(column.values) + 1)[1:] / len(rows)
    first, *others = np.argsort(-shares, kind="stable")
    kept = [first, *sorted(place for place in others if shares[place] >= least_share)]
    values = tuple(column.values[place] for place in kept)
    labels, block = [value or MISSING for value in values], np.eye(len(kept) + 1, len(kept))[:, 1:]
    if 1 - shares[kept].sum() >= least_share <= shares[first]:
        labels, block = [*labels, OTHER], np.column_stack([block, np.r_[-np.ones(len(kept)), 1]])
    return CategoryEncoding(column.name, values), [Term(column.name, one, None, labels[0]) for one in labels[1:]], block


def chosen(run: Run, outcome: Outcome, terms: Terms, rows: Table, most: int, *, is_frugal: bool) -> Terms:
    """The columns that say most for their number of terms. People are set apart for it, so it biases nothing."""
    columns = {name: [p for p, term in enumerate(terms.terms) if term.column == name] for name in terms.encoder.names}
    apart, mixing, rate = run.set_aside(_TENTHS), terms.standardising(rows), outcome.counts[1] / outcome.counts.sum()
    for places in columns.values():  # so that a column with many levels does not take the others' signal
        mixing[:, places] /= math.sqrt(len(places))
    radius, values = math.sqrt(len(columns)) * max(rate, 1 - rate), terms.values(rows, mixing)[:, :-1]
    scores, sigma = apart.clipped_sum(
        purposes.TERM_CHOICE, apart.budget.share_left, partial(_scores, terms, mixing, outcome, rate), radius
    )
    # Forward selection, on the scores' covariance under the synthetic rows.
    sampling = _TENTHS * run.tenth * rate * (1 - rate)
    covariance = sampling * values.T @ values / len(values) + sigma**2 * np.eye(len(scores))

    def fit(places: list[int]) -> float:
        return float(scores[places] @ np.linalg.solve(covariance[np.ix_(places, places)], scores[places]))

    kept, fewest = list[int](), most if run.task.selection.features else 2 if is_frugal else most / 2
    while options := [own for own in columns.values() if own[0] not in kept and len(kept) + len(own) <= most]:
        gain, best = max(
            ((fit(kept + own) - fit(kept) - _WORTH_A_TERM * len(own)) / math.sqrt(len(own)), own) for own in options
        )
        if gain < 0 and len(kept) >= fewest:
            break
        kept += best
    found = terms.only(sorted(kept) or [0])
    if left := [name for name in columns if name not in found.encoder.names]:
        run.note(
            f"Each term widens the others' intervals, and these rows bear {most} at most. A fifth of the people were "
            f"set apart to choose, and it leaves out {listing(left, 8)}. To choose yourself, pass --features."
        )
    return found


def _scores(terms: Terms, mixing: np.ndarray, outcome: Outcome, rate: float, rows: Table) -> np.ndarray:
    codes = outcome.strata(rows)
    return np.asarray(terms.values(rows, mixing)[:, :-1] * ((codes - rate) * (codes >= 0))[:, None])
