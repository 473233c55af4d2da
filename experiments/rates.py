"""Section 4.2 of the defence paper: queries to win against the training size n, beside the certificate.

    uv run experiments/rates.py

The weights are the Gaussian limit of the paper's Bernoulli example: N(1/2, 0.75/n) in each of 1,024 coordinates.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.linalg
from averaging import quick_linear_game
from crossing import WINNING, queries_to_win
from informed import Prior, best_wrong_input, orthogonal, sign_attack

from reticent.audit.game import Standing, play
from reticent.guards.bounds import Game, Spread, linear_budgets, paper_tau
from reticent.privacy.noise import SeededEntropy

COLUMNS, ALPHA = 1024, 32.0
TAU, IDEAL = paper_tau(ALPHA), np.full(COLUMNS, 0.5)
SIZES, GAMES, GAP_GAMES = (25, 50, 100, 200, 300), 100, 4000
SPREAD = Spread.on_box(0.75 * np.eye(COLUMNS))


def certified(size, gamma):
    return linear_budgets(SPREAD.scaled(1 / size), Game(ALPHA, TAU, gamma)).single


def needed(attack, size, tau):
    generator = np.random.default_rng(size)
    weights = IDEAL + np.sqrt(0.75 / size) * generator.standard_normal((GAMES, COLUMNS))
    prior = Prior(IDEAL, 0.75 / size * np.eye(COLUMNS), tau)
    task, respond = quick_linear_game(weights, prior, ALPHA, SeededEntropy(size))
    if attack is sign_attack and tau:  # whole rounds of the coordinates, each asked about many times
        repeats = 2 ** round(np.log2(size**2 / 100))
        checkpoints = [COLUMNS * repeats * rounds for rounds in range(1, 60)]
    else:
        repeats, checkpoints = 1, [round(8 * 1.2**power) for power in range(45)]
    standings = play(attack, task, respond, checkpoints, generator, repeats=repeats)
    return queries_to_win((standing.queries, standing.rate) for standing in standings)


def orthogonal_wins(size, queries, seed):
    """The orthogonal attack on thousands of games: each direction's total is drawn at once, and wins are exact."""
    generator, variance = np.random.default_rng(seed), 0.75 / size
    directions = scipy.linalg.hadamard(COLUMNS, dtype=np.float32)[::-1]  # last comes the ideal weights' own direction
    counts = queries // COLUMNS + (np.arange(COLUMNS) < queries % COLUMNS)
    errors, noise = generator.standard_normal((2, GAP_GAMES, COLUMNS), dtype=np.float32)
    errors *= variance**0.5
    totals = counts * (errors @ directions.T) + TAU * np.sqrt(counts) * noise
    means = (totals / (COLUMNS * counts + TAU**2 / variance)).astype(np.float32) @ directions
    points = best_wrong_input(IDEAL + means, IDEAL)
    return int((((IDEAL + errors) * points).sum(axis=1) >= Game(ALPHA, TAU).margin).sum())


def print_gap(size):
    budget = certified(size, 0.05)
    low, high = budget, 4 * budget
    while high > 1.01 * low:
        middle = (low + high) // 2
        low, high = (low, middle) if orthogonal_wins(size, middle, 0) >= 0.05 * GAP_GAMES else (middle, high)
    again = Standing(high, orthogonal_wins(size, high, 1), GAP_GAMES)
    print(
        f"n={size}: certified {budget}, where {orthogonal_wins(size, budget, 1)} of {GAP_GAMES} games are won;",
        f"5% are won at {high}, {high / budget:.2f} times as many;",
        "on fresh games {:.1%} ({:.1%} to {:.1%})".format(again.rate, *again.interval),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default=Path(__file__).parent / "claims-rates.png")
    plot = parser.parse_args().plot
    table = pd.DataFrame(index=pd.Index(SIZES, name="n"))
    for name, attack in (("sign", sign_attack), ("orthogonal", orthogonal)):
        for defence, tau in (("undefended", 0.0), ("defended", TAU)):
            table[f"{name}, {defence}"] = [needed(attack, size, tau) for size in SIZES]
    table["certificate"] = [certified(size, WINNING) for size in SIZES]
    slopes = {name: np.polyfit(np.log(SIZES), np.log(table[name]), 1)[0] for name in table}
    table.columns = [f"{name}: n^{slope:.2f}" for name, slope in slopes.items()]
    print(table.T.round().astype(int).to_string())
    for size in (100, 300):
        print_gap(size)

    figure, panel = plt.subplots(figsize=(8, 4), layout="constrained")
    table.plot(ax=panel, loglog=True, style=["C0o--", "C0o-", "C1o--", "C1o-", "k-"])
    panel.set(xlabel="training size n", ylabel=f"queries to win {WINNING:.0%} of games")
    panel.set_xticks(SIZES, SIZES)
    panel.set_xticks([], minor=True)
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    main()
