"""Defences against which averaging is cheap to simulate.

The mean of R answers is one draw with τ/√R, and still costs R queries. The judge gets each of its answers drawn.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from informed import Prior, linear_game

from reticent.audit.game import AttackGoal, Respond
from reticent.audit.subjects import Score, behind
from reticent.guards.gate import MarginGate
from reticent.privacy.noise import Entropy

JUDGE_DRAWS = 200  # what `play` asks for by default; no attacker here repeats an input that many times


def behind_quickly(score: Score, gate: MarginGate, entropy: Entropy) -> Respond:
    return _pooled(lambda tau: behind(score, replace(gate, tau=tau), entropy), gate.tau)


def quick_linear_game(weights: np.ndarray, prior: Prior, alpha: float, entropy: Entropy) -> tuple[AttackGoal, Respond]:
    task, _ = linear_game(weights, prior, alpha, entropy)
    return task, _pooled(lambda tau: linear_game(weights, replace(prior, tau=tau), alpha, entropy)[1], prior.tau)


def _pooled(with_noise: Callable[[float], Respond], tau: float) -> Respond:
    def respond(points, repeats):
        if repeats == JUDGE_DRAWS:
            return with_noise(tau)(points, repeats)
        return with_noise(tau / math.sqrt(repeats))(points, 1)

    return respond
