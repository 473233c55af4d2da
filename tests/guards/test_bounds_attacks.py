"""Each theorem against a simulated attacker, who must lose at the certified budget and win beyond it.

Every check of a win count raises a false alarm with probability under 1e-4. For a sound bound that follows from
`allowed_wins`. Where the attacker must win, it does so at a rate of 15% or more, for which the same holds.
"""

import math

import numpy as np
import pytest
from attackers import adaptive_wins, allowed_wins, best_mistake, many_class_wins, session_wins, wins
from scipy import optimize, special

from reticent.guards.bounds import (
    Game,
    Spread,
    ensemble_budgets,
    linear_budgets,
    mean_difference_budgets,
    ridge_budgets,
)
from reticent.guards.bounds.finite_sample import ensemble_information_risks, ensemble_martingale_risks
from reticent.guards.bounds.game import best_budgets
from reticent.guards.bounds.linear import white_box_risks

GAMES = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def assert_separates(certified, beyond, gamma=0.05):
    print(f"wins in {GAMES} games: {certified} when certified, {beyond} beyond")
    assert certified <= allowed_wins(GAMES, gamma) < beyond


def gaussian(covariance, rng):
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, GAMES)


def test_the_attacker_solves_its_linear_program(rng):
    errors, ideal = rng.normal(size=(5, 12)), rng.normal(size=12)
    for error, x in zip(errors, best_mistake(errors, ideal), strict=True):
        assert error @ x == pytest.approx(-optimize.linprog(-error, [ideal], [0], bounds=(-1, 1)).fun)


def test_theorem_a(rng):
    covariance, ideal, game = np.eye(256) / 256, rng.normal(size=256), Game(11, 2.5)
    budgets, errors = linear_budgets(Spread.on_box(covariance), game), gaussian(covariance, rng)
    assert 50 < budgets.mixed < budgets.single < math.inf
    assert_separates(*(adaptive_wins(errors, covariance, ideal, game, n * budgets.single, rng) for n in (1, 4)))


def test_theorem_a_over_a_session(rng):
    covariance, ideal, game = np.eye(128) / 128, rng.normal(size=128), Game(8.5, 1.6)
    budget, errors = linear_budgets(Spread.on_box(covariance), game).session, gaussian(covariance, rng)
    assert_separates(*(session_wins(errors, covariance, ideal, game, n * budget, rng) for n in (1, 15)))


def test_theorem_b(rng):
    covariance, ideal, game = np.diag(rng.uniform(0.5, 2, 64)) / 64, rng.normal(size=64), Game(10.3, 1)
    spread, errors = Spread.on_box(covariance), gaussian(covariance, rng)
    assert linear_budgets(spread, game).mixed == math.inf
    assert best_budgets(white_box_risks(spread.scaled(1.1), game), game.gamma).mixed is None
    assert_separates(*(wins(e, ideal, best_mistake(e, ideal), game) for e in (errors, math.sqrt(1.6) * errors)))


def test_lemma_p(rng):
    ideal, game = rng.choice([-1.0, 1.0], 256) / 8, Game(11, 2.5)
    covariance = np.eye(256) / 256 + np.outer(ideal, ideal) / 16
    assert linear_budgets(Spread.on_box(covariance), game).single is None
    budget, errors = linear_budgets(Spread.on_box(covariance, ideal), game).single, gaussian(covariance, rng)
    assert_separates(*(adaptive_wins(errors, covariance, ideal, game, n * budget, rng) for n in (1, 4)))


def test_lemma_p_pays_for_weights_that_may_turn_round(rng):
    ideal, game, counts = np.full(4, 10.0), Game(1, 0.1), []
    for signal, budget in ((3.0, math.inf), (0.5, None)):
        covariance = 1e-4 * np.eye(4) + np.outer(ideal, ideal) / signal
        assert linear_budgets(Spread.on_box(covariance, ideal), game).single == budget
        counts.append(wins(gaussian(covariance, rng), ideal, -np.ones((GAMES, 4)), game))
    assert_separates(*counts)


def test_many_classes(rng):
    covariance, game = np.eye(256) / 256, Game(14, 2.5, class_count=3)
    budget = linear_budgets(Spread.on_box(np.kron(np.eye(3), covariance), class_count=3), game).single
    errors = np.stack([gaussian(covariance, rng) for _ in range(3)], axis=1)
    assert_separates(*(many_class_wins(errors, covariance, game, n * budget, rng) for n in (1, 60)))


def test_theorem_c_on_the_mean_difference(rng):
    rows, ones, game = 4000, rng.choice([0.25, 0.75], 256), Game(7.5, 4)
    positive, negative = (2 * rng.binomial(rows, p, (GAMES, 256)) / rows - 1 for p in (ones, 1 - ones))
    ideal, covariance = 4 * ones - 2, np.eye(256) * 1.5 / rows
    budget, errors = mean_difference_budgets(rows, 256, 0.75, game).single, positive - negative - ideal
    assert 20 < budget < math.inf
    assert_separates(*(adaptive_wins(errors, covariance, ideal, game, n * budget, rng) for n in (1, 600)))


def test_mcdiarmid_on_the_mean_difference(rng):
    game, counts = Game(1, 0.1), []
    for rows, budget in ((8100, math.inf), (400, None)):
        assert mean_difference_budgets(rows, 16, None, game).single == budget
        errors = 2 * np.subtract(*rng.binomial(rows, 0.5, (2, GAMES, 16))) / rows
        counts.append(wins(errors, np.zeros(16), np.sign(errors), game))
    assert_separates(*counts)


def coin_teachers(teachers, rng):
    """Teacher i holds a secret sign and votes by whether x_i matches it, so each query probes every teacher in full.

    The ideal score is a tie, which counts as the wrong side. Returns the errors of the gap between the two shares.
    """
    return rng.choice([-1.0, 1.0], (GAMES, teachers)) / teachers, np.eye(teachers) / teachers**2, np.zeros(teachers)


@pytest.mark.parametrize(("theorem", "times"), [(ensemble_information_risks, 33), (ensemble_martingale_risks, 19)])
def test_ensemble(theorem, times, rng):
    game, (gaps, covariance, ideal) = Game(0.3, 0.11), coin_teachers(512, rng)
    budget = best_budgets([theorem(512, game)], game.gamma).single
    assert budget > 40
    assert_separates(*(adaptive_wins(gaps / 2, covariance / 4, ideal, game, n * budget, rng) for n in (1, times)))


def test_ensemble_with_many_classes(rng):
    """The teachers split between two of the three classes, which gives the gap its greatest variance."""
    game, (gaps, covariance, ideal) = Game(0.7, 0.14, class_count=3), coin_teachers(512, rng)
    budget = ensemble_budgets(512, game).single
    assert budget > 20
    assert_separates(*(adaptive_wins(gaps, covariance, ideal, game, n * budget, rng) for n in (1, 80)))


def test_ridge(rng):
    """Rows are unit vectors along the axes, so each weight has an equation of its own. The attacker sees the fit."""
    ridge, game, counts = 0.5, Game(0.1, 0.01), []
    chances = np.array([[0.8, *[0.5] * 7], [0.2, *[0.5] * 7]]) / 8

    def fit(positive, negative):
        weights = np.zeros_like(positive)
        for _ in range(50):  # a contraction
            weights = (positive * special.expit(-weights) - negative * special.expit(weights)) / ridge
        return weights

    ideal = fit(*chances)
    for rows, budget in ((6300, math.inf), (130, None)):
        assert ridge_budgets(rows, 1.0, ridge, game).single == budget
        errors = fit(*np.split(rng.multinomial(rows, chances.ravel(), GAMES) / rows, 2, axis=1)) - ideal
        across = errors * (ideal == 0)
        counts.append(wins(errors, ideal, across / np.linalg.norm(across, axis=1, keepdims=True), game))
    assert_separates(*counts)
