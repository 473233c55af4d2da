"""Against made-up populations whose true risks are known. The seeds are fixed, and each margin is wide."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent

TRUTHS = {
    "additive": lambda x: 0.6 * x[0] + 0.5 * np.abs(x[1]) - 0.4 * x[2] - 3.4,
    "pair": lambda x: x[0] + x[1] + 2 * x[0] * x[1] - 1,
    "no main effect": lambda x: 4 * np.sign(x[0] * x[1]),
    "steep at the top": lambda x: np.where(x[0] > 1, 1.5, -3) + 0.3 * x[1],
}


def population(truth, count, seed, columns):
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(columns, count))
    risks = expit(TRUTHS[truth](numbers))
    rows = pd.DataFrame({f"x{place}": column.round(2) for place, column in enumerate(numbers)})
    return rows.assign(ill=np.where(generator.random(count) < risks, "yes", "no")), risks


def trained(truth, count, columns=4, **options):
    rows, (new, risks) = population(truth, count, 0, columns)[0], population(truth, 10_000, 1, columns)
    model = reticent.train(rows, target="ill", epsilon=1, insecure_seed=0, dataset="ward", **options)
    found = model.answer(new).by_target["ill"].scores[:, 1]
    return model, found, risks, roc_auc_score(new.ill, risks) - roc_auc_score(new.ill, found)


def test_a_rare_weak_outcome_among_idle_columns_gets_an_additive_model_near_the_truth():
    model, _, _, lost = trained("additive", 12_000, columns=15)
    assert model.receipt.reason.endswith("an additive model")
    assert lost < 0.04


@pytest.mark.parametrize("truth", ["pair", "no main effect"])
def test_interactions_are_found(truth):
    model, _, _, lost = trained(truth, 8000)
    assert model.receipt.reason.endswith("with interactions")
    assert lost < 0.04


@pytest.mark.parametrize(("truth", "kind"), [("steep at the top", None), ("additive", "logistic")])
def test_each_fifth_of_the_risks_is_near_the_true_risk(truth, kind):
    _, found, risks, _ = trained(truth, 15_000, model=kind)
    gaps = [(found - risks)[fifth].mean() for fifth in np.array_split(np.argsort(found), 5)]
    assert np.abs(gaps).max() < 0.04
    assert abs(np.mean(gaps)) < 0.015
