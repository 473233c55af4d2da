"""Reference values, directions of change and refusals of the certificate bounds. Nothing here is statistical."""

import math
from dataclasses import astuple, replace
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from reticent.errors import InputError
from reticent.guards import bounds
from reticent.guards.bounds import NOTHING, Budgets, Game, Spread, linear_budgets, mixed_risk, tail_bound
from reticent.guards.bounds.finite_sample import (
    ensemble_information_risks,
    ensemble_martingale_risks,
    mean_difference_leak,
    top_share,
)
from reticent.guards.bounds.game import best_budgets, crossing
from reticent.guards.bounds.linear import water_level

pytestmark = pytest.mark.filterwarnings("error")


def ranks(budgets):
    return np.array([-1 if budget is None else budget for budget in astuple(budgets)])


def assert_rising(series):
    assert all((ranks(a) <= ranks(b)).all() for a, b in pairwise(series)), series
    assert series[0] != series[-1]


def random_covariance(columns, seed=0):
    factor = np.random.default_rng(seed).normal(size=(columns, 2 * columns))
    return factor @ factor.T / (2 * columns**2)


@pytest.fixture(scope="module")
def bernoulli():
    return Spread.on_box(0.75 * np.eye(1024))


@pytest.mark.parametrize(
    ("h", "queries", "a", "tau", "sigma", "expected"),
    [
        ([1] * 100, 0, 3, 1, 0, 0.0111090),
        ([1] * 100, 100, 8, 2, 0, 0.00101579),
        ([1] * 100, 100, 10, 2, 2, 0.0442653),
        ([4, 1, 0.25], 3, 7, 1, 0, 0.0128275),
        ([0.25, 0, 4, 1], math.inf, 7, 1, 0, 0.0148089),
    ],
)
def test_theorem_a_reference_values(h, queries, a, tau, sigma, expected):
    assert tail_bound(h, queries, a, tau, sigma) == pytest.approx(expected, rel=5e-6)


def test_other_reference_values(bernoulli):
    assert water_level(np.array([4, 1, 0.25]), 3) == pytest.approx(8 / 17)
    assert linear_budgets(bernoulli.scaled(1 / 300), Game(32, 6)) == Budgets(mixed=2017, single=2766, session=234)
    assert mixed_risk(Spread.on_box(0.01 * np.eye(100)), Game(10, 1, hit_rate=0.5), math.inf) == pytest.approx(
        0.0216319, rel=5e-6
    )
    assert bounds.white_box_bound(10 * math.sqrt(2 / math.pi), 1, 10) == pytest.approx(0.0216319, rel=5e-6)
    assert mean_difference_leak(200_000, 1000, 0.75, 0.5) == pytest.approx(0.0285631, rel=5e-6)
    assert bounds.mean_difference_budgets(200_000, 1000, 0.75, Game(2, 0.5, hit_rate=0.5)).single == 238


@pytest.mark.parametrize(
    ("rows", "paper", "mixed", "single"),
    [(100, None, 110, 192), (300, 44, 1982, 2711), (1000, 676, math.inf, math.inf)],
)
def test_bernoulli_table(bernoulli, rows, paper, mixed, single):
    game = Game(32, bounds.paper_tau(32))
    budgets = linear_budgets(bernoulli.scaled(1 / rows), game)
    assert (bounds.paper_queries(0.75 / rows, 1024, game), budgets.mixed, budgets.single) == (paper, mixed, single)


@pytest.mark.parametrize(
    ("columns", "table"),
    [
        (10, {1e4: (None, None), 1e5: (math.inf, math.inf)}),
        (30, {1e5: (0, 2), 3e5: (math.inf, math.inf)}),
        (100, {1e5: (None, None), 1e6: (22, 60), 2e6: (262, 615)}),
    ],
)
def test_logistic_table(columns, table):
    """The table does not give its ideal weights, so its finite entries can be matched only roughly."""
    rng = np.random.default_rng(0)
    x, direction = rng.uniform(-1, 1, (40_000, columns)), rng.normal(size=columns)
    ideal = direction * optimize.brentq(lambda s: special.expit(np.abs(x @ direction) * s).mean() - 0.87, 0, 100)
    scores = x @ ideal
    covariance = np.linalg.inv((x.T * special.expit(scores) * special.expit(-scores)) @ x / len(x))
    alpha, spread = np.quantile(np.abs(scores), 0.1), Spread.on_box(covariance, ideal)
    for rows, expected in table.items():
        game = Game(alpha, bounds.paper_tau(alpha))
        budgets = linear_budgets(spread.scaled(1 / rows), game)
        assert ranks(budgets)[:2] == pytest.approx(ranks(Budgets(*expected, None))[:2], rel=0.5)
        assert bounds.paper_queries(np.linalg.norm(covariance, 2) / rows, columns, game) is None


@pytest.mark.parametrize(
    ("teachers", "alpha", "by_c", "by_d"),
    [
        (1000, 0.15, 10, 14),
        (1000, 0.2, 38, 66),
        (1000, 0.25, 102, 200),
        (2000, 0.15, 50, 89),
        (2000, 0.2, 173, 361),
        (2000, 0.25, 441, 1014),
        (4000, 0.15, 222, 476),
        (4000, 0.2, 735, 1772),
        (4000, 0.25, 1833, 4756),
    ],
)
def test_ensemble_table(teachers, alpha, by_c, by_d):
    def best(theorem):
        def loss(tau):
            risk = theorem(teachers, Game(alpha, tau)).single
            return -crossing(risk, 0.05) if risk(0) <= 0.05 else tau

        tau = optimize.minimize_scalar(loss, bounds=(0.1 * alpha, 0.6 * alpha), method="bounded").x
        return best_budgets([theorem(teachers, Game(alpha, tau))], 0.05).single

    assert (best(ensemble_information_risks), best(ensemble_martingale_risks)) == (by_c, by_d)


def psi(log_ratio):
    return log_ratio + np.expm1(-log_ratio)


def cvar(nu, share):
    width = optimize.brentq(
        lambda w: top_share(nu, np.array(w))[0] - share, 0.01 * nu, 16 * nu + 30 * nu**2, xtol=1e-15
    )
    return float(top_share(nu, np.array(width))[1])


@pytest.mark.parametrize("nu", [1e-4, 0.1, 1.5])
def test_closed_form_cvar_agrees_with_sorting(nu):
    draws = np.sort(psi(nu**2 / 2 + nu * special.ndtri((np.arange(400_000) + 0.5) / 400_000)))
    assert draws[-20_000:].mean() <= cvar(nu, 0.05) <= 1.001 * draws[-20_000:].mean()


@pytest.mark.parametrize(("nu", "prior"), list(product([0.1, 0.5, 1.5], [0.5, 0.1, 0.005])))
def test_w_dominates_what_is_learned_about_one_teacher(nu, prior):
    """The key step of Theorem D, for a teacher whose one vote is asked for again and again. The posterior is exact."""
    seen = np.linspace(-10, 10, 40_001)
    yes, no = prior * stats.norm.pdf(seen, nu), (1 - prior) * stats.norm.pdf(seen, -nu)
    learned = special.rel_entr(yes / (yes + no), prior) + special.rel_entr(no / (yes + no), 1 - prior)
    order = np.argsort(-learned)
    mass = (yes + no)[order] / integrate.trapezoid(yes + no)
    for share in (0.5, 0.05, 0.001):
        top = np.cumsum(mass) <= share
        assert np.average(learned[order][top], weights=mass[top]) <= cvar(nu, share)


def test_theorem_d_returns_the_last_count_that_its_statement_allows():
    game = Game(0.25, 0.094)
    budget = bounds.ensemble_budgets(2000, game).single
    needed = [math.sqrt(math.log(40) / 4000) + math.sqrt(cvar(t**0.5 / 376, 0.05) / 2) for t in (budget, budget + 1)]
    assert needed[0] <= game.margin < needed[1]


@pytest.mark.parametrize(("blind", "nats"), list(product([1e-200, 1e-6, 0.04, 0.9], [1e-9, 1e-3, 0.1])))
def test_the_divergence_is_inverted_from_above(blind, nats):
    p = bounds.informed_chance(blind, nats)
    assert nats <= special.rel_entr(p, blind) + special.rel_entr(1 - p, 1 - blind) <= nats * 1.001
    assert bounds.informed_chance(blind, 500) == 1
    assert bounds.informed_chance(blind, 0) == pytest.approx(blind)


def test_many_class_ensemble_follows_its_formula():
    game = Game(0.5, 0.06, class_count=10)
    assert game.margin == pytest.approx(0.5 - math.sqrt(2) * 0.06 * stats.norm.isf(0.1 / 9))
    blind = 9 * math.exp(-4000 * game.margin**2 / 2)
    nats = special.rel_entr(0.05, blind) + special.rel_entr(0.95, 1 - blind)
    assert bounds.ensemble_budgets(4000, game).single == math.floor(nats * 2 * 4000 * 0.06**2 / 0.9)


def test_many_class_linear_model_follows_its_formula():
    game = Game(14, 2.5, class_count=3)
    budget = linear_budgets(Spread.on_box(np.eye(384) / 128, class_count=3), game).single
    risks = [2 * tail_bound(np.ones(384), 3 * t, game.margin / math.sqrt(2), 2.5) for t in (budget, budget + 1)]
    assert risks[0] <= 0.05 < risks[1]


def test_theorem_a_moves_the_right_way_and_beats_its_short_form():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        h, (queries, tau, sigma) = rng.lognormal(size=30) / 5, rng.uniform(0.5, 5, 3)
        a = rng.uniform(2, 6) * math.sqrt(h.max())
        base = tail_bound(h, queries, a, tau)
        assert tail_bound(h, 0, a, tau) <= base <= tail_bound(h, 2 * queries, a, tau) <= tail_bound(h, math.inf, a, tau)
        assert max(tail_bound(h, queries, 1.1 * a, tau), tail_bound(h, queries, a, 1.1 * tau)) <= base
        assert min(tail_bound(1.1 * h, queries, a, tau), tail_bound(h, queries, a, tau, sigma)) >= base
        assert base <= math.exp(-(max(0, a / h.max() ** 0.5 - (queries * h.max()) ** 0.5 / tau) ** 2) / 2)


def linear_family(class_count):
    spread = Spread.on_box(random_covariance(60), np.ones(60), class_count)
    return lambda size, game: linear_budgets(spread.scaled(0.004 / size), game)


FAMILIES = {
    "linear": (linear_family(2), 2),
    "linear, three classes": (linear_family(3), 3),
    "mean difference": (lambda size, game: bounds.mean_difference_budgets(int(size * 40_000), 50, 0.75, game), 2),
    "ridge": (lambda size, game: bounds.ridge_budgets(int(size * 20_000), 1, 0.1, game), 2),
    "ensemble": (lambda size, game: bounds.ensemble_budgets(int(size * 500), game), 2),
    "ensemble, three classes": (lambda size, game: bounds.ensemble_budgets(int(size * 2000), game), 3),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_budgets_move_the_right_way(family):
    budgets, class_count = FAMILIES[family]
    game = Game(0.4, 0.08, class_count=class_count)
    by_size = [budgets(size, game) for size in (0.01, 0.5, 1, 2, 8, 64)]
    assert by_size[0] == NOTHING
    assert_rising(by_size)
    assert all(ranks(found)[0] <= ranks(found)[1] and found.session != math.inf for found in by_size)
    assert_rising([budgets(1, replace(game, alpha=alpha)) for alpha in (0.05, 0.3, 0.4, 0.5, 0.9)])
    assert_rising([budgets(1, replace(game, gamma=gamma)) for gamma in (1e-9, 0.01, 0.05, 0.3)])
    assert_rising([budgets(2, replace(game, hit_rate=rate)) for rate in (1e-8, 0.01, 0.1, 0.5, 0.9)])
    # More noise helps if alpha rises to keep the margin, and at a fixed alpha it ends by closing the margin.
    noisier = [replace(game, tau=0.08 * n, alpha=game.margin + n * (0.4 - game.margin)) for n in (0.5, 1, 2, 4)]
    singles = [ranks(budgets(1, each))[1] for each in noisier]
    assert singles == sorted(singles)
    assert budgets(64, replace(game, tau=0.4)) == NOTHING


def test_mixed_risk_rises_and_crosses_gamma_at_the_budget(bernoulli):
    risks = [mixed_risk(bernoulli.scaled(1 / 300), Game(32, 6), t) for t in (0, 500, 2017, 2018, 10**5, math.inf)]
    assert risks == sorted(risks) and risks[2] <= 0.05 < risks[3] and risks[-1] == 1


def test_ridge_turns_unlimited_at_its_stated_error():
    error = 4 * (1 + math.sqrt(2 * math.log(20))) / (0.1 * 1000) + 0.02
    budgets = [bounds.ridge_budgets(10**6, 2, 0.1, Game(error * n, 0.01, hit_rate=0.5), 0.02) for n in (0.999, 1.001)]
    assert [found.mixed for found in budgets] == [None, math.inf]


@pytest.mark.parametrize(("teachers", "alpha", "class_count"), [(2000, 0.25, 2), (4000, 0.5, 10)])
def test_best_ensemble_tau_beats_its_neighbours(teachers, alpha, class_count):
    tau = bounds.best_ensemble_tau(teachers, alpha, class_count=class_count)
    games = [Game(alpha, tau * n, class_count=class_count) for n in (1, 0.5, 0.9, 1.1, 1.5)]
    mixed = [bounds.ensemble_budgets(teachers, game).mixed or 0 for game in games]
    assert mixed[0] == max(mixed) > 0


def test_best_ensemble_tau_with_few_teachers():
    assert bounds.best_ensemble_tau(20, 0.2) is None
    assert bounds.ensemble_budgets(250, Game(0.2, bounds.best_ensemble_tau(250, 0.2))).single == 1


@pytest.mark.parametrize("class_count", [2, 3])
def test_every_ellipsoid_covers_every_corner(class_count):
    scores = 1 if class_count == 2 else 3
    covariance = random_covariance(8 * scores) * np.outer(*[np.tile(np.arange(8), scores)] * 2)  # one column is known
    corners = np.array(list(product([-1, 1], repeat=8)))
    if class_count == 3:
        corners = np.vstack([np.kron(pair, corners) for pair in ([1, -1, 0], [1, 0, -1], [0, 1, -1])]) / math.sqrt(2)
    worst = np.einsum("nd,de,ne->n", corners, covariance, corners).max()
    largest = [variant.spectrum[0] for variant in Spread.on_box(covariance, class_count=class_count).variants]
    assert worst <= min(largest) <= (math.pi / 2 if class_count == 2 else 4) * worst


def test_scaling_a_spread_equals_scaling_the_covariance():
    covariance, weights, game = random_covariance(40), np.full(40, 0.05), Game(4.5, 1)
    for build in (Spread.on_box, lambda c, w: Spread.on_ball(c, 6, w)):
        direct, scaled = build(covariance / 4, weights), build(covariance, weights).scaled(0.25)
        assert linear_budgets(direct, game) == linear_budgets(scaled, game) != NOTHING
        assert [v.signal for v in direct.variants] == pytest.approx([v.signal for v in scaled.variants])


def test_lemma_p_is_left_out_where_it_does_not_apply():
    for spread in (
        Spread.on_box(np.ones((3, 3)), [1, 2, 3]),
        Spread.on_ball(np.diag([1, 0, 1]), weights=[1, 2, 3]),
        Spread.on_box(np.eye(3), [0, 0, 0]),
        Spread.on_box(np.eye(3), [1, 2, 3], class_count=3),
    ):
        assert all(variant.signal == math.inf for variant in spread.variants)
    assert linear_budgets(Spread.on_box([[1.0]], [5.0]), Game(0.5, 0.1)).mixed == math.inf


def test_proposition_2_is_false():
    """The mean of 1,000 signs, each +1 with probability 0.01, is off by 0.06 when 40 or more are +1."""
    exact = float(sum(Fraction(math.comb(1000, n) * 99 ** (1000 - n), 100**1000) for n in range(40, 1001)))
    claimed = math.exp(-bounds.mean_defensibility(1000, 4 * 0.01 * 0.99, 1, 0.06))
    assert (exact, claimed) == pytest.approx((4.7e-13, 7.7e-14), rel=0.01, abs=0)
    assert claimed < exact < bounds.mean_tail_bound(1000, 4 * 0.01 * 0.99, 1, 0.06)


def test_the_papers_quantities():
    assert bounds.paper_tau(1) == pytest.approx(0.184, abs=1e-4)
    assert bounds.defensibility(0.0025, 1024, 16) == pytest.approx(50)
    assert bounds.query_privacy(0.0025, 1024, 2) == pytest.approx(0.32)
    assert bounds.paper_queries(0.0025, 1024, Game(32, 12)) == 44
    assert bounds.paper_queries(0.0025, 1024, Game(32, 5, class_count=3)) is None
    assert bounds.corollary_2_queries(100, 10, 2) == pytest.approx(2.5 / math.log(40))
    assert (bounds.theorem_2_queries(100, 10, 2), bounds.theorem_2_queries(100, 10, 2, noisy=False)) == (32_000, 40)


def test_no_response_and_margin_error():
    assert bounds.no_response_rate([2, -1, 0.5, -3], 1) == 0.5
    assert bounds.margin_error_rate([2, -1, 2, -3], [-1, 1, 0, -1], 1) == 0.25
    scores = [[3, 1, 0], [0, 2, 1.5], [0, 0, 4], [5, 0, 0]]
    assert bounds.no_response_rate(scores, 1) == 0.25
    assert bounds.margin_error_rate(scores, [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0]], 1) == 0.25


@pytest.mark.parametrize(
    "call",
    [
        lambda: Game(1, 0),
        lambda: Game(math.nan, 1),
        lambda: Game(1, 1, gamma=1),
        lambda: Game(1, 1, hit_rate=0),
        lambda: Game(1, 1, class_count=1),
        lambda: tail_bound([1, -1], 1, 1, 1),
        lambda: tail_bound([1], math.nan, 1, 1),
        lambda: Spread.on_box(np.zeros((2, 2))),
        lambda: Spread.on_box([[1, 2], [2, 1]]),
        lambda: Spread.on_box([[1, 0.5], [0, 1]]),
        lambda: Spread.on_box([[math.nan]]),
        lambda: Spread.on_box(np.eye(4), class_count=3),
        lambda: Spread.on_ball(np.eye(2), weights=[1]),
        lambda: Spread.on_ball(np.eye(2)).scaled(0),
        lambda: linear_budgets(Spread.on_ball(np.eye(3)), Game(1, 1, class_count=3)),
        lambda: bounds.mean_difference_budgets(10, 2, 0, Game(1, 1)),
        lambda: bounds.mean_difference_budgets(10, 2, 1, Game(1, 1, class_count=3)),
        lambda: bounds.ridge_budgets(10, 1, 0, Game(1, 1)),
        lambda: bounds.ridge_budgets(10, 1, 1, Game(1, 1), slack=-1),
        lambda: bounds.ridge_budgets(10, 1, 1, Game(1, 1, class_count=3)),
        lambda: bounds.best_ensemble_tau(0, 0.2),
        lambda: ensemble_martingale_risks(10, Game(1, 1, class_count=3)),
        lambda: bounds.no_response_rate([], 1),
        lambda: bounds.margin_error_rate([1, 2], [1], 1),
    ],
)
def test_senseless_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
