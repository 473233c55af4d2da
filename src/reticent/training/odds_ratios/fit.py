"""Solving a logistic regression's equations from noisy sums, and bounding the error of the solution.

Rows are cut by their features alone, so the equations stay unbiased. Sums are taken in *whitened* coordinates, in which
the curvature of the loss is about the identity for each person.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from reticent.errors import listing
from reticent.features.exact import product, snap, squared_lengths
from reticent.models.odds_ratios import NOISE_FAILURE, OddsRatios
from reticent.models.points import MISSING
from reticent.privacy import LOGITS, PrivateDataset, RowFunction, purposes
from reticent.profiles.reference import Reference
from reticent.progress import tracked
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.outcome import Outcome
from reticent.training.odds_ratios.terms import EVENTS_FOR_A_TERM, Terms, chosen
from reticent.training.settings import Trained

# Parts of the budget: two looks at the terms' spread; rough fits; their curvature; and the fit itself, with its error.
_SPREADS, _PILOTS = (0.03, 0.05), (0.015, 0.025, 0.04)
_FIRST_CURVATURE, _GRADIENTS, _CURVATURE, _VARIANCE = 0.08, 0.45, 0.25, 0.06
_EVEN = 0.2  # of the curvature that a rough fit implies, the share that is spread over all rows
_PILOT_STEPS, _PILOT_PACE, _STEPS, _PACE = 4, 0.7, 20, 0.25
_FINE_GRID = 2**26  # on the usual one, rounding would bias the sum of a rare outcome's small residuals
_LEAST_CLIP, _LEAST_CURVATURE_CLIP = 1.3, 2.0  # as multiples of a usual row's length, and of its square
_USUAL_NOISE, _MOST_NOISE = 0.12, 0.25  # in the curvature, as a share of it: aimed at, and allowed for more terms
_NOISE_TO_SAMPLING = 0.7  # in the gradient, once the rows are enough to widen the clip
_MOST_VARIANCE_NOISE = 0.3  # in the scores' variance along any one direction, as a share of the curvature
_FLATTEST = 0.15  # the least that the curvature may be known to be, of what it was expected to be
_LEAST_SYNTHETIC_SPREAD = 0.2  # a tighter relation among synthetic rows may not hold among real ones
_COLLINEAR = 0.25  # a mix of terms with less of the spread that was expected of it
_AFTER_CHOOSING = 0.85  # of the terms that all the people could bear, what those who are left can
_MOST_JOLT = 0.4  # that one step's noise may move a usual row's log-odds by
_WEAKEST = 0.5  # the largest standard error that is expected of a level's log-odds
_ROUNDS_TO_SETTLE = 4  # the weights of rows depend on the whitening, and that on them
_FEW_TERMS = 6
_MOST_WANDER = 0.6  # of a usual row's log-odds during the steps; beyond it, the gradient is not linear enough
_VALUES, _LABELS = "\0values", "\0labels"
_MORE = "Fewer columns, more rows or a larger epsilon would help."


def fit(
    run: Run, reference: Reference, outcome: Outcome, share: float, gamma: float | None
) -> tuple[Reference, Trained]:
    """The reference comes back with the terms' encoder."""
    sizing = _Sizing(run, outcome, share, gamma)
    most = sizing.most_terms()
    terms = Terms.of(reference, sizing.least_share(most))
    if len(terms.terms) < most:
        terms = Terms.of(reference, sizing.least_share(len(terms.terms)))
    # Every term widens a guard's band, so a guard keeps only those that tell.
    is_frugal = bool(gamma) and run.task.selection.features is None and len(terms.terms) > _FEW_TERMS
    if len(terms.terms) > most or is_frugal:
        most = max(1, int(_AFTER_CHOOSING * most))
        terms = chosen(
            run, outcome, Terms.of(reference, sizing.least_share(most)), reference.rows, most, is_frugal=is_frugal
        )
    elif left := [name for name in reference.encoder.names if name not in terms.encoder.names]:
        run.note(f"Too few people differ in {listing(left, 8)} for an odds ratio, so it has no term.")
    solver = _Solver(run, outcome, terms, reference.rows, share, sizing)
    estimates, error = solver.solve()
    if isinstance(error, str):
        run.note(f"The model has no intervals. {error}")
    terms, encoder = solver.terms, solver.terms.encoder
    model = OddsRatios.of(terms.terms, terms.basis, estimates, error)
    model = replace(model, gamma=gamma, held=solver.held, cut=solver.cut)
    scored = run.held.mapped(lambda rows: {LOGITS: np.diff(model.logits(encoder, rows)) / math.sqrt(2)})
    account = f"a logistic regression with {len(terms.terms)} terms"
    return replace(reference, encoder=encoder), Trained(model, scored, account)


def noise_bound(size: int, failure: float) -> float:
    """On the largest eigenvalue of a symmetrised matrix of standard normal noise, by Tracy and Widom's tail."""
    return float(math.sqrt(2 * size) + (-1.5 * math.log(failure)) ** (2 / 3) / math.sqrt(2) / size ** (1 / 6))


class _Sizing:
    """How much the rows can bear, from paid counts."""

    def __init__(self, run: Run, outcome: Outcome, share: float, gamma: float | None) -> None:
        self._run, self._share, self._failure = run, share, NOISE_FAILURE * min(gamma or 1, 0.05)
        least = 1 / run.budget.mu_of(purposes.CLASS_COUNTS.most) / outcome.counts.sum()  # a rarer rate may be noise
        self._seen = float(outcome.counts.min() / outcome.counts.sum())
        self.rate = float(np.clip(outcome.counts[1] / outcome.counts.sum(), min(least, 0.5), max(1 - least, 0.5)))

    @property
    def units(self) -> float:
        return self._run.count.value

    @property
    def events(self) -> float:
        return self.units * self._seen

    def noise_bound(self, size: int) -> float:
        return noise_bound(size, self._failure)

    def curvature_clip(self, size: int) -> float:
        """It grows with the rows, so that in the end no row is cut."""
        return size * max(_LEAST_CURVATURE_CLIP, _USUAL_NOISE / self._curvature_noise(size))

    def usual_length(self, size: int) -> float:
        return math.sqrt(size / (self.rate * (1 - self.rate)))

    def least_clip(self, size: int) -> float:
        return _LEAST_CLIP * self.usual_length(size)

    def clip(self, size: int) -> float:
        """As wide as makes the noise a little less than the sampling error, and leaves that error measurable."""
        for_gradients, for_variance = (self._run.budget.mu_of(self._share * part) for part in (_GRADIENTS, _VARIANCE))
        widest = min((_NOISE_TO_SAMPLING * for_gradients) ** 2, _MOST_VARIANCE_NOISE * for_variance)
        return max(self.least_clip(size), math.sqrt(widest * self.units))

    def most_terms(self) -> int:
        sizes = range(3, int(min(self.events / EVENTS_FOR_A_TERM, 200)) + 2)
        return max(
            (n - 1 for n in sizes if _LEAST_CURVATURE_CLIP * self._curvature_noise(n) <= _MOST_NOISE),
            default=1,
        )

    def least_share(self, terms: int) -> float:
        """A rarer level's rows would have too few events, or be cut too much."""
        return min(max(EVENTS_FOR_A_TERM / self.events, 1 / self.curvature_clip(terms + 1)), 0.15)

    def _curvature_noise(self, size: int) -> float:
        return self.noise_bound(size) * size / (self._run.budget.mu_of(self._share * _CURVATURE) * self.units)


class _Solver:
    """A row's whitened features are its standardised terms times `_whiten`. `_weights` are on those features."""

    def __init__(self, run: Run, outcome: Outcome, terms: Terms, rows: Table, share: float, sizing: _Sizing) -> None:
        self._run, self._outcome, self._rows, self._share, self._sizing = run, outcome, rows, share, sizing
        self._use(terms)
        values = terms.values(rows, self._standardising)
        self._whiten = _inverse_root(values.T @ values / len(values), _LEAST_SYNTHETIC_SPREAD)

    def solve(self) -> tuple[np.ndarray, np.ndarray | str]:
        """The estimates, and their covariance or why there is none."""
        rate = self._sizing.rate
        for part in _SPREADS:
            spread, noise = self._moment(purposes.TERM_SPREAD, part, _features, _LEAST_CURVATURE_CLIP * self._size)
            unwhiten = np.linalg.inv(self._whiten)
            self._whiten = self._whiten @ _correction(spread, noise)
        self._drop_collinear(unwhiten.T @ spread @ unwhiten, unwhiten.T @ unwhiten)
        self._weights = np.linalg.solve(self._whiten, np.eye(self._size)[-1] * scipy.special.logit(rate))
        like = self._like_real_rows()
        for part in _PILOTS:
            self._rewhiten(_inverse_root(self._expected_curvature(like, _EVEN), 1e-3))
            visited = self._descend(part, _PILOT_STEPS, _PILOT_PACE, self._sizing.least_clip(self._size))[0]
            self._weights = np.r_[visited[_PILOT_STEPS // 2 :], [self._weights]].mean(axis=0)
        self._hold_weak_levels(like)
        self._rewhiten(_correction(*self._curvature(_FIRST_CURVATURE, self._sizing.curvature_clip(self._size))))

        visited, gradient, sigma = self._descend(_GRADIENTS, _STEPS, _PACE, self._sizing.clip(self._size))
        self._weights, mixing = visited.mean(axis=0), self._standardising @ self._whiten
        step, error = self._last_step(gradient, sigma)
        wander = math.sqrt(visited.var(axis=0).sum() / (rate * (1 - rate)))
        if isinstance(error, str):
            step = 0 * step
        elif wander > _MOST_WANDER or step @ np.linalg.solve(error, step) > 2 * self._size:
            step, error = (
                0 * step,
                f"The fit did not settle, as happens if a term nearly separates the classes. {_MORE}",
            )
        estimates = mixing @ (self._weights + step)
        estimates[list(self.held)] = self._rough[list(self.held)]
        return estimates, error if isinstance(error, str) else mixing @ error @ mixing.T

    def _last_step(self, gradient: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray | str]:
        """Newton's, from the mean gradient; and a bound on the covariance of its end, or why there is none."""
        clip, identity = self._sizing.clip(self._size), np.eye(self._size)
        curvature, noise = self._curvature(_CURVATURE, self._sizing.curvature_clip(self._size))
        scores = partial(_scores, self._weights, clip)
        variance, _ = self._moment(purposes.SCORE_VARIANCE, _VARIANCE, scores, clip**2)
        flattest, steepest = np.linalg.eigvalsh(lower := curvature - noise * identity)[[0, -1]]
        if self._sizing.events < EVENTS_FOR_A_TERM * (self._size - 1):
            return gradient, "Too few people have the rarer outcome. More rows would help."
        if flattest < _FLATTEST:
            return gradient, f"The noise hides how well the rows tell the terms apart. {_MORE}"
        # Where the model is wrong, the scores can vary by more than the curvature. Noise in that excess is kept too.
        (excesses, directions), inverse = np.linalg.eigh(variance - curvature), np.linalg.inv(lower)
        sampling = inverse @ (lower + (directions * np.maximum(excesses, 0)) @ directions.T) @ inverse
        # The curvature is at least `lower`. For their inverses' squares, that holds only with Kantorovich's constant.
        kantorovich = (flattest + steepest) ** 2 / (4 * flattest * steepest)
        covariance = sampling / self._sizing.units + kantorovich * sigma**2 * inverse @ inverse
        return np.linalg.solve(curvature, gradient), covariance

    @property
    def cut(self) -> np.ndarray:
        return np.asarray(self._standardising @ self._whiten / self._sizing.clip(self._size))

    def _use(self, terms: Terms) -> None:
        self.terms, self._size, self._standardising = terms, len(terms.terms) + 1, terms.standardising(self._rows)
        self._data = self._run.held.mapped(partial(_standardised, terms, self._standardising, self._outcome, ()))

    def _rewhiten(self, change: np.ndarray) -> None:
        self._whiten, self._weights = self._whiten @ change, np.linalg.solve(change, self._weights)

    def _expected_curvature(self, like: np.ndarray, even: float) -> np.ndarray:
        """On rows `like` the real ones. An `even` share of it is spread over them all, as a rough fit may be wrong."""
        features, clip = like @ self._whiten, self._sizing.clip(self._size)
        risks, cut = _risks_and_weights(self._weights, clip, Table({_VALUES: snap(features, 1)}, len(like)))
        variances = (1 - even) * risks * (1 - risks) + even * np.mean(risks * (1 - risks))
        return np.asarray((features.T * (variances * cut)) @ features / len(like))

    def _hold_weak_levels(self, like: np.ndarray) -> None:
        """A level with hardly any events has no normal error. It keeps its rough value, and its rows are left out."""
        for _ in range(_ROUNDS_TO_SETTLE):
            self._rewhiten(_inverse_root(self._expected_curvature(like, 0), 1e-3))
        mixing, self._rough = self._standardising @ self._whiten, self._standardising @ self._whiten @ self._weights
        errors = np.linalg.norm(mixing, axis=1) * math.sqrt(2 / self._sizing.units)
        is_level = [term.value is not None for term in self.terms.terms]
        self.held = tuple(np.flatnonzero(is_level & (errors[:-1] > _WEAKEST)).tolist())
        if self.held:
            kept = np.setdiff1d(np.arange(self._size), self.held)
            like = like[~self.terms.values(self._rows)[:, list(self.held)].any(axis=1)]
            self._whiten = np.linalg.solve(
                self._standardising,
                np.eye(self._size)[:, kept] @ np.linalg.cholesky((mixing @ mixing.T)[np.ix_(kept, kept)]),
            )
            self._weights = np.linalg.solve((self._standardising @ self._whiten)[kept], self._rough[kept])
            self._data = self._run.held.mapped(
                partial(_standardised, self.terms, self._standardising, self._outcome, self.held)
            )
            self._size = len(kept)
            for _ in range(_ROUNDS_TO_SETTLE):
                self._rewhiten(_inverse_root(self._expected_curvature(like, 0), 1e-3))

    def _like_real_rows(self) -> np.ndarray:
        """The synthetic rows' standardised terms, moved as little as gives them the spread that was bought."""
        values = self.terms.values(self._rows, self._standardising) @ self._whiten
        spreads, mixes = np.linalg.eigh(values.T @ values / len(values))
        return np.asarray(values @ (mixes / np.sqrt(np.maximum(spreads, 1e-3))) @ mixes.T @ np.linalg.inv(self._whiten))

    def _whitened(self) -> PrivateDataset:
        return self._data.mapped(partial(_mixed, snap(self._whiten, 0)))

    def _drop_collinear(self, spread: np.ndarray, expected: np.ndarray) -> None:
        """While some mix of the terms hardly varies, its weightiest term goes. No label is read.

        A category goes whole, since a level without a term would become part of its reference.
        """
        terms, kept, dropped = self.terms.terms, list(range(self._size)), []
        numbers = {term.column for term in terms if term.per}
        is_level = np.array([term.value not in (None, MISSING) and term.column not in numbers for term in terms])
        while len({terms[place].column for place in kept[:-1]}) > 1:
            ratios, mixes = scipy.linalg.eigh(spread[np.ix_(kept, kept)], expected[np.ix_(kept, kept)])
            if ratios[0] > _COLLINEAR:
                break
            term = terms[worst := kept[int((np.abs(mixes[:-1, 0]) / (1 + is_level[kept[:-1]])).argmax())]]
            is_mark = term.value == MISSING
            gone = [worst] if is_mark else [p for p in kept[:-1] if terms[p].column == term.column]
            kept = [place for place in kept if place not in gone]
            dropped.append(f"{term.column} {MISSING}" if is_mark else term.column)
        if dropped:
            self._run.note(f"It has no term for {listing(dropped, 8)}: at this epsilon, the other terms say the same.")
            known = np.linalg.inv(self._whiten @ self._whiten.T)
            self._use(self.terms.only(kept[:-1]))
            self._whiten = _inverse_root(known[np.ix_(kept, kept)], 1e-9)

    def _descend(self, part: float, steps: int, pace: float, clip: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The weights that were visited; and the mean of the gradients there, for one person, with its noise."""
        data, units, visited, total = self._whitened(), self._sizing.units, [], np.zeros(self._size)
        noise = clip / units / self._run.budget.mu_of(self._share * part / steps)
        pace = min(pace, _MOST_JOLT / (noise * self._sizing.usual_length(self._size)))
        for _ in tracked("Descending", range(steps)):
            visited.append(self._weights)
            scores = partial(_scores, self._weights, clip)
            found, sigma = data.clipped_sum(
                purposes.GRADIENTS, self._share * part / steps, scores, clip, grid=_FINE_GRID
            )
            total += found / units / steps
            self._weights = self._weights + pace * found / units / max(1, np.linalg.norm(found / units))
        return np.array(visited), np.asarray(total), sigma / units / math.sqrt(steps)

    def _curvature(self, part: float, most: float) -> tuple[np.ndarray, float]:
        """Rows that are cut for it can only make it smaller, and the intervals wider."""
        return self._moment(
            purposes.CURVATURE, part, partial(_curvature_roots, self._weights, self._sizing.clip(self._size)), most
        )

    def _moment(self, purpose: str, part: float, vectors: RowFunction, most: float) -> tuple[np.ndarray, float]:
        """For one person, and a bound on its noise."""
        share = min(self._share * part, self._run.budget.share_left)
        total, sigma = self._whitened().second_moment(purpose, share, vectors, most, grid=_FINE_GRID)
        return (total + total.T) / 2 / self._sizing.units, sigma * self._sizing.noise_bound(
            self._size
        ) / self._sizing.units


def _inverse_root(matrix: np.ndarray, least: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors / np.sqrt(np.maximum(values, least)))


def _correction(matrix: np.ndarray, noise: float) -> np.ndarray:
    """What would whiten the matrix. Eigenvalues that differ from the usual one by no more than noise hardly count."""
    values, vectors = np.linalg.eigh(matrix)
    gaps = values - (usual := max(float(np.median(values)), noise / 2))
    believed = usual + gaps * gaps**2 / (gaps**2 + (0.6 * noise) ** 2)
    return np.asarray(vectors / np.sqrt(np.maximum(believed, noise / 4)))


def _standardised(
    terms: Terms, mixing: np.ndarray, outcome: Outcome, held: tuple[int, ...], rows: Table
) -> dict[str, np.ndarray]:
    codes = outcome.strata(rows)
    is_used = (codes >= 0) & ~terms.values(rows)[:, list(held)].any(axis=1) if held else codes >= 0
    return {_VALUES: terms.values(rows, mixing) * is_used[:, None], _LABELS: codes.astype(np.float64)}


def _mixed(whiten: np.ndarray, rows: Table) -> dict[str, np.ndarray]:
    return {_VALUES: snap(product(snap(rows.columns[_VALUES], 1), whiten), 1)}


def _features(rows: Table) -> np.ndarray:
    return np.asarray(rows.columns[_VALUES])


def _risks_and_weights(weights: np.ndarray, clip: float, rows: Table) -> tuple[np.ndarray, np.ndarray]:
    features = _features(rows)
    risks = scipy.special.expit(product(features, snap(weights[:, None], 0))[:, 0])
    return risks, clip / np.maximum(np.sqrt(squared_lengths(features)), clip)


def _scores(weights: np.ndarray, clip: float, rows: Table) -> np.ndarray:
    risks, cut = _risks_and_weights(weights, clip, rows)
    return np.asarray(_features(rows) * (cut * (rows.columns[_LABELS] - risks))[:, None])


def _curvature_roots(weights: np.ndarray, clip: float, rows: Table) -> np.ndarray:
    risks, cut = _risks_and_weights(weights, clip, rows)
    return np.asarray(_features(rows) * np.sqrt(cut * risks * (1 - risks))[:, None])
