"""Figure 2 of the defence paper: attacks on linear models, with and without noise, at 10% no-response.

    uv run --with huggingface_hub --with safetensors experiments/figure_2.py DATA

DATA holds mnist.npz. Its features and the curves go to --cache. The truth is the same learner fitted to the whole pool.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from averaging import JUDGE_DRAWS, quick_linear_game
from crossing import queries_to_win
from informed import Prior, orthogonal, sign_attack
from linear_simba import linear_simba
from linear_tasks import HELD_OUT, draw_models, gaussian_rows, logistic, mean_difference, mnist_rows
from PIL import Image
from scipy import optimize

from reticent.audit.game import judge, play
from reticent.guards.bounds import margin_error_rate, no_response_rate
from reticent.privacy.noise import SeededEntropy

GAMES, NO_RESPONSE, DELTA = 40, 0.1, 0.05
NOISE = 1 / np.sqrt(2 * np.log(2 / DELTA))  # τ/α in the paper's experiments
SIZES = {"Gaussian": (4, 10, 100), "MNIST": (100, 1000, 10_000)}
ATTACKS = {  # the attack, distinct inputs for each column before it starts to repeat them, and the most queries
    "sign": (sign_attack, 1, 2**20),
    "SimBA": (linear_simba, 2**13, 2**13),
    "SimBA, averaging": (linear_simba, 2, 2**20),
    "orthogonal": (orthogonal, 1, 2**20),
}


def calibrate(scores, true_scores, noise, generator):
    """α, NR and ME over all the games' models. Half of the held-out rows choose α and the rest measure it."""
    draws, half = noise * generator.standard_normal(scores.shape), len(scores) // 2

    def excess(alpha):
        return no_response_rate((scores + alpha * draws)[:half].ravel(), alpha) - NO_RESPONSE

    alpha = optimize.brentq(excess, 0, np.abs(scores).max(), rtol=1e-4)
    noisy, truth = (scores + alpha * draws)[half:].ravel(), true_scores[half:].repeat(GAMES)
    return alpha, no_response_rate(noisy, alpha), margin_error_rate(noisy, truth, alpha)


def curve(name, weights, prior, alpha, generator):
    """Queries, and the share of games won at hit rates of δ and of a half."""
    attack, rounds, most = ATTACKS[name]
    task, respond = quick_linear_game(weights, prior, alpha, SeededEntropy(int(generator.integers(2**32))))
    span, handed_in = rounds * weights.shape[1], []

    def watched(points, repeats):
        if repeats == JUDGE_DRAWS:
            handed_in.append(points[:, 0])
        return respond(points, repeats)

    counts = [2**power for power in range(21) if 2**power <= (most if prior.tau else 4 * weights.shape[1])]
    plays = [([count for count in counts if count <= span], 1)]
    plays += [([count], count // span) for count in counts if count > span]
    for checkpoints, repeats in plays:
        for standing in play(attack, task, watched, checkpoints, generator, repeats=repeats, hit_rate=DELTA):
            yield standing.queries, standing.rate, judge(task, respond, handed_in.pop(), 0.5).mean()


def measure(data, cache):
    generator, curves, clean = np.random.default_rng(0), [], []
    for source, (rows, labels) in (("Gaussian", gaussian_rows()), ("MNIST", mnist_rows(data, cache))):
        held, pool = rows[:HELD_OUT], (rows[HELD_OUT:], labels[HELD_OUT:])
        for learner in (mean_difference, logistic):
            ideal, model = learner(*pool), f"{source}, {learner.__name__.replace('_', ' ')}"
            print(f"{model}: the ideal model is right on {(held @ ideal * labels[:HELD_OUT] > 0).mean():.1%}")
            for size in SIZES[source]:
                weights = draw_models(learner, *pool, size, GAMES, generator)
                covariance = np.mean((weights - ideal) ** 2) * np.eye(len(ideal))
                for defended in (False, True):
                    alpha, *rates = calibrate(held @ weights.T, held @ ideal, NOISE * defended, generator)
                    clean.append((model, size, defended, alpha, *rates))
                    prior = Prior(ideal, covariance, NOISE * defended * alpha)
                    for name in ATTACKS:
                        found = curve(name, weights, prior, alpha, generator)
                        curves += [(model, size, defended, name, *point) for point in found]
    keys = ["model", "n", "defended"]
    return (
        pd.DataFrame(curves, columns=[*keys, "attack", "queries", "hit rate δ", "hit rate 1/2"]),
        pd.DataFrame(clean, columns=[*keys, "alpha", "NR", "ME"]).set_index(keys),
    )


def draw(curves, plot):
    figure, panels = plt.subplots(4, 4, figsize=(12, 9.5), layout="constrained", sharex=True, sharey=True)
    for row, (model, part) in zip(panels, curves.groupby("model", sort=False), strict=True):
        for panel, name in zip(row, ATTACKS, strict=True):
            for (size, defended), line in part[part["attack"] == name].groupby(["n", "defended"]):
                style = f"C{list(part['n'].unique()).index(size)}{'-' if defended else '--'}"
                panel.semilogx(line["queries"], line["hit rate 1/2"], style, label=f"n={size}" if defended else None)
            panel.set_title(name, fontsize=10)
        row[0].set_ylabel(model)
        row[-1].legend(fontsize=9, loc="center right")
    figure.supxlabel("queries (dashed: undefended, solid: defended)")
    figure.supylabel("share of games won, at a hit rate of 1/2")
    figure.savefig(plot, dpi=85)
    Image.open(plot).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "reticent-experiments")
    parser.add_argument("--plot", default=Path(__file__).parent / "claims-figure-2.png")
    options = parser.parse_args()
    curves, clean = measure(options.data, options.cache)
    curves.to_csv(options.cache / "figure-2.csv", index=False)
    print(clean.unstack().round(4).to_string())
    for rate in ("hit rate 1/2", "hit rate δ"):
        lines = curves.groupby(["model", "n", "attack", "defended"])[["queries", rate]]
        needed = lines.apply(lambda line: queries_to_win(line.to_numpy())).unstack(["attack", "defended"])
        print(f"Queries to win, at {rate}", needed.round().to_string(), sep="\n")
    draw(curves, options.plot)


if __name__ == "__main__":
    main()
