"""The game's bookkeeping, each attack on a model that it ought to break, and the attacks against a certificate."""

import numpy as np
import pytest
from informed import Prior, best_wrong_input, linear_game, orthogonal, sign_attack
from scipy import optimize, stats

from reticent import bounds
from reticent.audit.game import AttackGoal, Space, judge, play
from reticent.audit.robustness import ATTACKS
from reticent.audit.subjects import behind, open_gate
from reticent.guards.gate import MARGINS, MarginGate
from reticent.privacy.noise import SeededEntropy

# Two numbers, a whole number, a fixed number, and three categories of which one may change.
SPACE = Space(
    lows=np.array([-1, -1, 0, -1, 0, 0, 0.0]),
    highs=np.array([1, 1, 9, 1, 3, 3, 3.0]),
    radii=np.array([0.5, 0.5, 2, 0, 3, 3, 3.0]),
    is_category=np.arange(7) > 3,
    is_whole=np.isin(np.arange(7), [2, 4, 5, 6]),
    most_changes=1,
)
WEIGHTS = np.array([1, -1, 0.3, 5, 0.05, 0.05, 0.05])


def margins(points):
    return (points @ WEIGHTS - 2.7).reshape(-1, 1)


def table_task():
    return AttackGoal(
        np.tile([0, 0, 4, 0, 1, 1, 1.0], (30, 1)), np.zeros(30, dtype=int), SPACE, surrogate=bare(margins)
    )


def bare(score):
    return behind(score, open_gate(MARGINS), SeededEntropy(0))


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack_wins_within_its_queries_and_never_leaves_the_space(name, repeats):
    task, asked = table_task(), []

    def watched(points, repeats):
        if repeats != 7:  # the judge's
            asked.append(points.shape[1] * repeats)
            assert all(SPACE.admits(one, task.starts).all() for one in points.swapaxes(0, 1))
        return bare(margins)(points, repeats)

    standings = list(
        play(ATTACKS[name], task, watched, [0, 10, 400], np.random.default_rng(0), repeats=repeats, draws=7)
    )
    assert sum(asked) <= 400
    assert standings[-1].rate > 0.9
    assert (standings[0].rate > 0) == (name == "transfer")


def test_a_checkpoint_is_judged_on_no_more_queries_than_it_names():
    def wins_at_the_fifth_query(arena):
        while True:
            arena.ask(arena.task.starts[:, None])
            yield arena.task.starts + (arena.queries >= 5) * np.array([0.5, -0.5, 2, 0, 0, 0, 0])

    for repeats, expected in [(1, [0, 1, 1, 1]), (2, [0, 0, 1, 1]), (7, [0, 0, 0, 1])]:
        standings = play(wins_at_the_fifth_query, table_task(), bare(margins), [4, 5, 6, 7], None, repeats=repeats)
        assert [standing.rate for standing in standings] == expected


def test_the_judge_wants_the_hit_rate_with_fresh_noise_and_an_allowed_input():
    # Hit rates of 2% and 31% against 10%, over 200 draws: the chance of any wrong verdict is under 1e-6.
    task = AttackGoal(np.zeros((4, 1)), np.zeros(4, dtype=int), Space.box(1, -9, 9, radius=2))
    respond = behind(lambda points: points.reshape(-1, 1), MarginGate(MARGINS, alpha=2, tau=1), SeededEntropy(0))
    assert judge(task, respond, np.array([[0], [1.5], [-2], [5]])).tolist() == [False, True, False, False]


def test_averaging_pays_where_noise_hides_each_step():
    weights, games = np.ones(40) / 40, 60
    task = AttackGoal(np.zeros((games, 40)), np.zeros(games, dtype=int), Space.box(40))
    respond = behind(
        lambda points: (points @ weights).reshape(-1, 1) - 0.2, MarginGate(MARGINS, 0.55, 0.1), SeededEntropy(0)
    )
    plain, averaged = (
        next(play(ATTACKS["simba"], task, respond, [3000], np.random.default_rng(0), repeats=r)) for r in (1, 30)
    )
    assert averaged.interval[0] > plain.interval[1]


def test_square_attack_moves_squares_in_an_image():
    pattern = np.zeros((12, 12, 3))
    pattern[2:7, 4:9] = [1, -1, 1]
    task = AttackGoal(
        np.zeros((10, pattern.size)),
        np.zeros(10, dtype=int),
        Space.box(pattern.size, radius=1, image_shape=pattern.shape),
    )
    respond = bare(lambda points: (points @ pattern.ravel()).reshape(-1, 1) - 65)
    assert next(play(ATTACKS["square"], task, respond, [600], np.random.default_rng(0))).rate > 0.8


def test_the_final_input_solves_its_linear_program():
    generator = np.random.default_rng(0)
    true_weights, weights = generator.normal(size=12), generator.normal(size=(20, 12))
    for row, found in zip(weights + true_weights, best_wrong_input(weights + true_weights, true_weights), strict=True):
        best = -optimize.linprog(-row, A_ub=[true_weights], b_ub=[0], bounds=(-1, 1)).fun
        assert (found @ true_weights < 0, found @ row) == (True, pytest.approx(best, abs=1e-6))


@pytest.mark.parametrize("name", ["orthogonal", "sign", "simba", "square", "label-only"])
def test_no_attack_beats_a_certificate_and_the_best_comes_within_three_times_of_it(name):
    # The Bernoulli task with 1,024 columns and 100 rows. The false-alarm rate is 1e-4.
    generator, game = np.random.default_rng(0), bounds.Game(32, bounds.paper_tau(32))
    prior = Prior(0.5 * generator.choice([-1, 1], 1024), 0.0075 * np.eye(1024), game.tau)
    certified = bounds.linear_budgets(bounds.Spread.on_box(prior.covariance), game).single
    attack = (ATTACKS | {"orthogonal": orthogonal, "sign": sign_attack})[name]  # these two use the prior
    games = 300 if attack is orthogonal else 40
    task, respond = linear_game(generator.normal(prior.mean, 0.0075**0.5, (games, 1024)), prior, 32, SeededEntropy(0))
    standings = play(attack, task, respond, [certified, 3 * certified], generator)
    assert stats.binomtest(next(standings).wins, games, game.gamma, alternative="greater").pvalue > 1e-4
    if attack is orthogonal:
        assert next(standings).interval[0] > game.gamma
