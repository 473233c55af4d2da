"""Odds ratios, risks and the private band. The truth is statsmodels' fit on the population."""

from functools import cache, partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from truths.harness import Case, stretch

import reticent
from reticent.models.odds_ratios import NOISE_FAILURE
from reticent.tables import read_table
from reticent.training.odds_ratios.terms import Terms

POPULATION = 60_000  # rows; the truth's own error does not count, since samples are drawn from these very rows


def correlated(generator, x):
    second = 0.9 * x[0] + 0.44 * x[1]
    return {"a": x[0], "b": second, "c": np.exp(0.7 * x[2])}, x[0] - 0.6 * second + 0.2 * np.exp(0.7 * x[2]) - 1


def rare_levels(generator, x):
    level = generator.choice(6, x.shape[1], p=[0.5, 0.3, 0.12, 0.05, 0.025, 0.005])
    return {"a": x[0], "ward": np.take(list("uvwxyz"), level)}, 0.7 * x[0] + np.take(
        [0, 0.5, -0.5, 1, -2, 2], level
    ) - 1.5


def rare_outcome(generator, x):
    return {"a": x[0], "b": x[1] > 0}, 0.6 * x[0] + 0.5 * (x[1] > 0) - 5.75


def wrong_model(generator, x):
    return {"a": x[0], "b": np.exp(x[1]), "c": x[2]}, x[0] ** 2 / 2 + x[0] * x[2] + np.tanh(2 * x[1]) - 1.5


def unmeasured(generator, x):
    """A few zeros stand for no measurement, so the scores vary four times as much as the curvature says."""
    return {"a": np.where(generator.random(x.shape[1]) < 0.02, 0, 120 + 20 * x[0])}, 2.5 * x[0] - 1.25


def floored_risk(generator, x):
    return {"a": 40 * np.exp(0.7 * x[0])}, logit(0.03 + 0.7 * expit(-3 * x[0] - 2))


# The columns and the log-odds; the people in a sample; the rows of each; and ε.
POPULATIONS = {
    "correlated columns": (correlated, 6000, 1, 1),
    "rare levels": (rare_levels, 12_000, 1, 1),
    "an outcome of 0.5%": (rare_outcome, 40_000, 1, 1),
    "a wrong model": (wrong_model, 6000, 1, 1),
    "several rows a person": (correlated, 5000, 3, 1),
    "zeros for unmeasured values": (unmeasured, 20_000, 1, 4),
    "a risk with a floor": (floored_risk, 20_000, 1, 4),
}


@cache
def population(name):
    generator = np.random.default_rng(0)
    columns, odds = POPULATIONS[name][0](generator, generator.standard_normal((3, POPULATION)))
    return pd.DataFrame(columns).round(2).assign(y=(generator.random(POPULATION) < expit(odds)) * 1)


def trial(name, seed):
    whole, (_, people, rows_each, epsilon), generator = population(name), POPULATIONS[name], np.random.default_rng(seed)
    # A person's rows are all alike, which is the worst case.
    rows = whole.iloc[generator.integers(POPULATION, size=people)].assign(person=np.arange(people))
    rows = rows.iloc[np.repeat(np.arange(people), generator.integers(1, 2 * rows_each, people))]
    options = {"classes": [0, 1], "unit": "person", "dataset": "d", "insecure_seed": seed}
    student = reticent.train(rows, target="y", epsilon=epsilon, delta=1e-5, model="odds-ratios", **options)
    if (model := student.heads[0].model).covariance is None:
        return
    values = Terms(student.encoder, model.terms, model.basis).values(read_table(whole, "the population"))
    is_used = (values[:, -1] > 0) & ~values[:, list(model.held)].any(axis=1)
    free, weights = (
        np.setdiff1d(range(len(model.estimates)), model.held),
        1 / np.linalg.norm(values[is_used] @ model.cut, axis=1).clip(1),
    )
    truth = sm.GLM(
        whole.y[is_used].to_numpy(), values[is_used][:, free], sm.families.Binomial(), var_weights=weights
    ).fit()
    terms = [term for term in reticent.explain(student).terms if term.low]
    term = terms[place := seed % len(terms)]
    yield "odds ratio", stretch(truth.params[place], *np.log([term.odds_ratio, term.low, term.high]))
    row = np.flatnonzero(is_used)[place := generator.integers(is_used.sum())]
    answer = student.answer(whole.iloc[[row]], interval=0.95).to_frame(scores=True).iloc[0]
    yield "risk", stretch(truth.fittedvalues[place], answer.score_1, answer.lower, answer.upper)
    error, radius = model.estimates[free] - truth.params, stats.chi2.isf((1 - NOISE_FAILURE) * 0.05, len(free))
    yield "band", np.sqrt(error @ np.linalg.solve(model.covariance[np.ix_(free, free)], error) / radius)


CASES = [
    Case(f"odds ratios: {name}", partial(trial, name), trials, tight=("band",) * (trials > 20))
    for name, trials in zip(POPULATIONS, (40, 8, 4, 8, 8, 8, 8), strict=True)
]
