"""Our SimBA beside the Adversarial Robustness Toolbox's, against one XGBoost model of MAGIC, on one thread.

uv run --with adversarial-robustness-toolbox benchmarks/simba_speed.py DATA

Both take steps of a fifth of a column's range, which ours lengthens when it is stuck, and get 100 queries a row. The
Toolbox stops a row once it is won, and ours plays every game to the end, so the seconds are shown too.
"""

import argparse
import time
from functools import partial

import numpy as np
from art.attacks.evasion import SimBA
from art.estimators.classification import BlackBoxClassifierNeuralNetwork
from splits import load_split
from xgboost import XGBClassifier

from reticent.audit.attacks.search import simba
from reticent.audit.game import AttackGoal, Space, play
from reticent.audit.subjects import behind, open_gate
from reticent.guards.gate import PROBABILITIES
from reticent.privacy.noise import Entropy

ROWS, QUERIES, STEP = 1000, 100, 0.2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="the folder that holds magic.csv.gz")
private, _, test = load_split(parser.parse_args().data, "magic", 0)
x, x_test = (rows.iloc[:, :-1].to_numpy(float) for rows in (private, test))
x, x_test = (np.clip((rows - x.min(axis=0)) / np.ptp(x, axis=0), 0, 1) for rows in (x, x_test))
model = XGBClassifier(n_jobs=1).fit(x, private["class"] == "h")
labels = (test["class"] == "h").to_numpy().astype(int)
chosen = np.flatnonzero(model.predict(x_test) == labels)[:ROWS]
starts, labels, width, asked = x_test[chosen], labels[chosen], x.shape[1], []


def probabilities(points):
    asked.append(points.size // width)
    return model.predict_proba(points.reshape(-1, width))


def ours():
    respond = behind(lambda points: probabilities(points)[:, 1:], open_gate(PROBABILITIES), Entropy())
    task = AttackGoal(starts, labels, Space.box(width, 0, 1))
    return next(play(partial(simba, step=STEP), task, respond, [QUERIES], np.random.default_rng(0), draws=1)).rate


def theirs():
    box = BlackBoxClassifierNeuralNetwork(probabilities, (width, 1, 1), 2, channels_first=False, clip_values=(0, 1))
    attack = SimBA(box, attack="px", max_iter=QUERIES // 2, epsilon=STEP, verbose=False)  # two queries a step
    found = [attack.generate(row.reshape(1, width, 1, 1).astype(np.float32)) for row in starts]
    return (model.predict(np.reshape(found, starts.shape)) != labels).mean()


print("| SimBA | queries | seconds | queries a second | rows won |\n|---|---|---|---|---|")
for name, run in (("reticent", ours), ("Adversarial Robustness Toolbox", theirs)):
    asked.clear()
    started = time.perf_counter()
    rate, seconds = run(), time.perf_counter() - started
    print(f"| {name} | {sum(asked):,} | {seconds:.2f} | {sum(asked) / seconds:,.0f} | {rate:.1%} |")
