"""Certificates, where the model is the truth, so that the ideal model is known.

A certificate speaks of every input. So the probes are odd rows, with each cell drawn evenly from its column's values or
range, which are then moved to either side of the true boundary.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from truths.harness import Case, stretch

import reticent
from reticent.guards.gate import MARGINS, confidence, winners
from reticent.tables import read_table

BAND, LIMITED, NORMAL_ERROR, ERROR_BOUND = "band", "queries", "normal error of the weights", "error bound"
PROBES = 3000


@dataclass(frozen=True)
class Population:
    """It has the normal columns a, b, c and x. The second class's log-odds, or each class's score, rise with x."""

    log_odds: Callable  # from the columns, less the term 1.5 x
    more_columns: Callable = lambda rows, generator: {}
    rows: int = 2000

    def scores(self, columns):
        given = np.atleast_2d(np.asarray(self.log_odds(columns), dtype=float)).T
        return np.column_stack([np.zeros(len(given)), given + np.outer(columns.x, [1.5, 3][: given.shape[1]])])

    def draw(self, generator):
        rows = pd.DataFrame(generator.normal(size=(self.rows, 4)).round(3), columns=list("abcx"))
        rows = rows.assign(**self.more_columns(rows, generator))
        scores = self.scores(rows)
        return rows.assign(y=(scores + generator.gumbel(size=scores.shape)).argmax(axis=1))


class NormalClasses(Population):
    """Naive Bayes is true here: within each class, the columns are independent and normal."""

    def draw(self, generator):
        labels = (generator.random(self.rows) < 0.5).astype(int)
        points = generator.normal(size=(self.rows, 4)) + np.outer(labels - 0.5, [1, -1, 0, 1.5])
        return pd.DataFrame(points, columns=list("abcx")).assign(y=labels)


def probes_of(population, rows, threshold, generator):
    """Pairs of rows that the truth only just tells apart, and their true classes."""

    def evenly(cells):
        if cells.nunique() < 60:
            return generator.choice(cells.unique(), PROBES)
        spread = np.where(generator.random(PROBES) < 0.5, generator.uniform(cells.min(), cells.max(), PROBES), np.nan)
        return np.where(np.isnan(spread), generator.choice(cells, PROBES), spread)

    probes = pd.DataFrame({name: evenly(rows[name]) for name in rows.columns.drop("y")}).assign(x=0.0)
    start = population.scores(probes) - logit(threshold) * np.arange(rows.y.max() + 1)
    lower = generator.integers(start.shape[1] - 1, size=PROBES)
    crossing = -np.diff(start)[np.arange(PROBES), lower] / 1.5
    moved = pd.concat([probes.assign(x=crossing + side) for side in (-1e-4, 1e-4)], ignore_index=True)
    return moved, (population.scores(moved) - logit(threshold) * np.arange(start.shape[1])).argmax(axis=1)


def worst_lead(leads, truth):
    """The largest lead of a wrong class."""
    return float(confidence(leads, MARGINS)[winners(leads, MARGINS) != truth].max(initial=0))


def normal_error(scores, features, covariance):
    """The size of the weights' error, which `scores` are the errors of, over the 95% point of its stated law."""
    error = np.linalg.lstsq(features, scores)[0]
    return math.sqrt(error @ np.linalg.solve(covariance, error) / stats.chi2.isf(0.05, len(error)))


def guard(rows, **options):
    return reticent.guard(rows, target="y", dataset="truths", **options)


def band_trial(population, seed, spoil=lambda rows, generator: rows, **options):
    generator = np.random.default_rng(seed)
    model = guard(spoil(rows := population.draw(generator), generator), **options)
    if reticent.certify(model).budgets.session == math.inf:
        gate = model.defence.gate
        probes, truth = probes_of(population, rows, gate.threshold, generator)
        yield BAND, worst_lead(gate.leads(model.prepare(read_table(probes))), truth) / gate.alpha


def discrete_trial(seed):
    """Rows are equal both by chance and as copies. Its 240 possible rows are all probed, at every threshold."""
    generator, effects = np.random.default_rng(seed), np.array([0, 0.5, -0.5, 1, -1])
    cells = np.indices((3, 4, 4, 5)).reshape(4, -1).T
    log_odds, every_row = effects[cells].sum(axis=1), pd.DataFrame(np.array(list("pqrst"))[cells]).add_prefix("c")
    drawn = generator.integers(len(cells), size=600)
    rows = every_row.loc[drawn].assign(y=(generator.random(600) < expit(log_odds[drawn])).astype(int))
    model = guard(rows.iloc[np.repeat(np.arange(600), generator.integers(5, 16, 600))])
    if reticent.certify(model).budgets.session == math.inf:
        scores, widths = model.prepare(read_table(every_row)).T
        yield BAND, float(np.max(np.abs(scores - log_odds) / widths)) / model.defence.gate.alpha


def margin_trial(population, seed, **options):
    """A wrong class that leads by the gate's margin would be answered at the hit rate."""
    generator = np.random.default_rng(seed)
    model = guard(rows := population.draw(generator), gate="margin", **options)
    if (found := reticent.certify(model)).max_queries == math.inf:
        scorer, gate = model.defence.scorer, model.defence.gate
        probes, truth = probes_of(population, rows, 0.5, generator)
        margin = gate.alpha + gate.tau * stats.norm.ppf(found.hit_rate)
        yield LIMITED, worst_lead(gate.leads(model.prepare(read_table(probes))), truth) / margin
        known = rows[scorer.has_evidence(read_table(rows))][:200]
        errors = scorer.scores(table := read_table(known))[:, 0] - population.scores(known)[:, 1]
        yield NORMAL_ERROR, normal_error(errors, scorer.features(table), model.defence.evidence.covariance)


def noisy_band_trial(seed):
    """Theorem A is attacked in test_bounds_attacks.py. This tests what it is told about the fit."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=5000)
    points = generator.normal(size=(5000, 200)) + 0.2 * (labels[:, None] - 0.5)
    model = guard(pd.DataFrame(points).add_prefix("m").assign(y=labels), model="naive-bayes", max_queries=2)
    if reticent.certify(model).bound == "the noisy band":
        scorer, table = model.defence.scorer, read_table(pd.DataFrame(points[:500]).add_prefix("m"))
        errors, in_widths = scorer.scores(table)[:, 0] - 0.2 * points[:500].sum(axis=1), scorer.basis(table)
        yield NORMAL_ERROR, normal_error(errors, in_widths @ scorer.shapes[0], model.defence.evidence.covariance)


def teachers_trial(seed):
    """The population is the same with x and the labels both flipped, so the expected vote changes sides at x = 0."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=6000)
    rows = pd.DataFrame({"x": x, "y": (generator.random(6000) < expit(2 * x)).astype(int)})
    options = {"rule": "gaussian", "alpha": 0.3, "teachers": 400, "classes": [0, 1], "epsilon": 2}
    model = reticent.teach(rows, target="y", dataset=f"teachers {seed}", **options)
    if (found := reticent.certify(model)).max_queries:
        probes = np.linspace(-1, 1, 200)
        leads = model.exact_scores(read_table(pd.DataFrame({"x": probes})), 0)[:, 1:] - 0.5
        yield LIMITED, worst_lead(leads, probes > 0) / (0.3 + model.rule.tau(2) * stats.norm.ppf(found.hit_rate))


def error_bound_trial(seed):
    """A fitted model, tried on five copies of each row."""
    generator, fresh = np.random.default_rng(seed), stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    x = generator.normal(size=900)
    rows = pd.DataFrame({"x": x, "y": (generator.random(900) < expit(x)).astype(int)})
    model = guard(pd.concat([rows] * 5), fitted=lambda points: points[:, 0], score_kind="margins")
    gate, tally = model.defence.gate, model.defence.coverage.untouched
    first, second = (stats.norm.cdf(side * fresh, gate.alpha, gate.tau) for side in (-1, 1))
    truth = (first @ expit(fresh) + second @ expit(-fresh)) / (first + second).sum()
    yield ERROR_BOUND, stretch(truth, tally.wrong / tally.answered, None, reticent.certify(model).error_bound)


def copied(rows, generator):
    """Each row up to twenty times, with an id of its own."""
    rows = rows.loc[rows.index.repeat(generator.integers(1, 21, len(rows)))]
    return rows.assign(case=[f"c{number}" for number in range(len(rows))])


def by_month(rows, generator):
    """Each row with each of up to twelve months."""
    rows = rows.loc[rows.index.repeat(generator.integers(4, 13, len(rows)))]
    return rows.assign(c=rows.groupby(level=0).cumcount() / 4 - 1)


def sorted_visits(rows, generator):
    return rows.assign(patient_id=np.arange(len(rows)) // 3).sort_values(["patient_id", "y"])


def rare_levels(rows, generator):
    return {"town": generator.choice([f"t{number}" for number in range(41)], len(rows), p=[0.6] + [0.01] * 40)}


def blanks(rows, generator):
    return {name: rows[name].mask(generator.random(len(rows)) < share) for name, share in (("a", 0.2), ("b", 0.02))}


PLAIN = Population(lambda rows: rows.a - rows.b)
RARE_GROUP = Population(
    lambda rows: rows.a - rows.b - 1 + 5 * (rows.group == "allergic"),
    lambda rows, generator: {"group": generator.choice(["allergic", "u", "v"], len(rows), p=[0.02, 0.49, 0.49])},
    rows=4000,
)
LONG_TAIL = Population(
    lambda rows: rows.a - 2 + rows.b / 4, lambda rows, generator: {"b": generator.lognormal(0.5, 1.2, len(rows))}
)
BLANKS = Population(lambda rows: rows.a.fillna(2) - rows.b.fillna(-1), blanks)
CORRELATED = Population(
    lambda rows: 20 * (rows.a - rows.b), lambda rows, generator: {"b": rows.a + 0.05 * rows.b, "c": rows.c + rows.x}
)
RARE_OUTCOME = Population(lambda rows: 0.5 * rows.a - 5.5, rows=6000)
FEW_EVENTS_IN_A_TOWN = Population(lambda rows: 0.5 * rows.a - 4, rare_levels, rows=4000)
THREE_CLASSES = Population(lambda rows: [rows.a + 0.5, rows.b - 0.5])
NORMAL_CLASSES = NormalClasses(lambda rows: rows.a - rows.b)
BOUNDED = Population(lambda rows: rows.a - rows.b, lambda rows, generator: np.clip(rows, -1, 1), rows=12_000)


def band_case(name, population, trials=20, is_tight=True, **options):
    return Case(f"guard: {name}", partial(band_trial, population, **options), trials, tight=(BAND,) * is_tight)


CASES = [
    band_case("rare group", RARE_GROUP),
    band_case("lognormal tail", LONG_TAIL),
    band_case("copies with ids", replace(PLAIN, rows=600), spoil=copied),
    band_case("copies that differ in a month", replace(PLAIN, rows=600), 8, False, spoil=by_month),
    band_case("visits sorted by their outcome", PLAIN, 8, False, spoil=sorted_visits),
    band_case("blanks", BLANKS),
    band_case("correlated columns", CORRELATED),
    band_case("rare outcome, automatic threshold", RARE_OUTCOME, 20, False),
    band_case("few events in each town, threshold 0.05", FEW_EVENTS_IN_A_TOWN, 8, False, threshold=0.05),
    band_case("three classes", THREE_CLASSES),
    band_case("heavy ridge, rare group", RARE_GROUP, 10, False, ridge=0.01),
    band_case("additive, lognormal tail", LONG_TAIL, 12, False, model="additive"),
    band_case("kernel", PLAIN, 6, False, model="kernel-logistic"),
    band_case("naive Bayes", NORMAL_CLASSES, model="naive-bayes"),
    Case("guard: copies among rows that are equal by chance", discrete_trial, 20, tight=(BAND,)),
    Case("guard: margin gate", partial(margin_trial, BOUNDED, no_response=0.3), 10, tight=(NORMAL_ERROR,)),
    Case("guard: noisy band", noisy_band_trial, 5, tight=(NORMAL_ERROR,)),
    Case("guard: fitted model, copies", error_bound_trial, 150, tight=(ERROR_BOUND,)),
    Case("teachers: certified", teachers_trial, 4),
]
