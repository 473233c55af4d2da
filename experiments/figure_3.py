"""Figure 3 of the defence paper: SimBA against an ImageNet network, with and without noise, at equal no-response.

    uv run --with huggingface_hub --with safetensors experiments/figure_3.py DATA

DATA holds photos/, with a labels.csv of `file` and `class_index`. Each finished curve is kept in --cache.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.fft
from averaging import behind_quickly
from crossing import queries_to_win
from PIL import Image, ImageOps
from resnet import resnet

from reticent.audit.attacks.search import simba
from reticent.audit.game import AttackGoal, Space, Standing, play
from reticent.audit.subjects import noiseless_gate
from reticent.guards.gate import NO_RESPONSE, PROBABILITIES, MarginGate
from reticent.privacy.noise import SeededEntropy

SIDE, FREQUENCIES = 96, 16
GUARD = MarginGate(PROBABILITIES, alpha=0.7, tau=0.05)
CHECKPOINTS = (10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 600, 1000, 1500, 2000, 3000)  # in distinct inputs
RUNS = (  # defended, step, repeats, distinct inputs
    (False, 0.2, 1, 600),
    (False, 0.8, 1, 200),
    (True, 0.8, 1, 1000),
    (True, 0.2, 1, 3000),
    (True, 0.2, 10, 600),
    (True, 0.2, 100, 600),
    (True, 0.8, 10, 300),
)
WAVES = scipy.fft.idct(np.eye(SIDE)[:, :FREQUENCIES], axis=0, norm="ortho")


def curve(network, photos, labels, gate, step, repeats, inputs):
    """A point is the low-frequency DCT coefficients of the change to a photo. Each stays within one step of 0."""

    def score(points):
        changes = WAVES @ points.reshape(len(photos), 3, FREQUENCIES, FREQUENCIES) @ WAVES.T
        return network(np.clip(photos + changes.transpose(0, 2, 3, 1), 0, 1)).astype(float)

    def attack(arena):
        for points in simba(arena):
            sizes[:] = np.linalg.norm(points, axis=1)
            yield points

    columns, sizes = 3 * FREQUENCIES**2, np.zeros(len(photos))
    task = AttackGoal(np.zeros((len(photos), columns)), labels, Space.box(columns, -step, step, radius=step))
    checkpoints = [count * repeats for count in CHECKPOINTS if count <= inputs]
    respond, generator = behind_quickly(score, gate, SeededEntropy(0)), np.random.default_rng(0)
    standings = play(attack, task, respond, checkpoints, generator, repeats=repeats)
    return [(standing.queries, standing.wins, 255 * np.median(sizes) / photos[0].size ** 0.5) for standing in standings]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "reticent-experiments")
    parser.add_argument("--plot", default=Path(__file__).parent / "claims-figure-3.png")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    listing, network = pd.read_csv(options.data / "photos" / "labels.csv"), resnet("probabilities")
    opened = (Image.open(options.data / "photos" / name).convert("RGB") for name in listing["file"])
    photos = np.stack([np.asarray(ImageOps.fit(photo, (SIDE, SIDE))) / 255 for photo in opened])
    labels, clean = listing["class_index"].to_numpy(), network(photos).astype(float)

    noisy = GUARD.codes(GUARD.noisy(np.repeat(clean, 200, axis=0), SeededEntropy(0))).reshape(len(photos), -1)
    plain = noiseless_gate(PROBABILITIES, clean, (noisy == NO_RESPONSE).mean())
    for gate, codes in ((GUARD, noisy), (plain, plain.codes(clean)[:, None])):
        silent = codes == NO_RESPONSE
        print(f"{gate}: NR {silent.mean():.1%}, ME {(~silent & (codes != labels[:, None])).mean():.1%}")
    kept = (plain.codes(clean) == labels) & (clean.max(axis=1) > GUARD.alpha)
    print(f"{kept.sum()} of {len(kept)} photos are answered rightly before the attack")

    figure, panels = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained", sharey=True)
    for defended, step, repeats, inputs in RUNS:
        gate = GUARD if defended else plain
        saved = options.cache / f"simba-{SIDE}-{FREQUENCIES}-{gate.alpha:.3f}-{gate.tau}-{step}-{repeats}-{inputs}.json"
        if not saved.exists():
            saved.write_text(json.dumps(curve(network, photos[kept], labels[kept], gate, step, repeats, inputs)))
        rows = json.loads(saved.read_text())
        name = "undefended" if not defended else "defended" if repeats == 1 else f"defended, mean of {repeats}"
        wins = ", ".join(f"{count} at {queries}" for queries, count, _ in rows)
        needed = queries_to_win((queries, count / kept.sum()) for queries, count, _ in rows)
        print(f"step {step}, {name}: {needed:.0f} queries to win, median RMS change {rows[-1][2]:.1f}/255")
        print(f"    wins {wins}", flush=True)
        queries, counts, _ = np.array(rows).T
        panel = panels[int(step > 0.2)]
        (line,) = panel.semilogx(queries, counts / kept.sum(), "o-", markersize=3, label=name)
        bands = np.array([Standing(0, int(count), int(kept.sum())).interval for count in counts])
        panel.fill_between(queries, *bands.T, color=line.get_color(), alpha=0.1, linewidth=0)
        panel.set(title=f"SimBA, step {step}", xlabel="queries", ylim=(-0.02, 1.02))
    panels[0].set(ylabel="share of photos won")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
