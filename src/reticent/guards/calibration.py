"""Choosing the margin gate's α and τ on pilot rows, and measuring what any gate costs on clean ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reticent.errors import InputError
from reticent.guards.bounds import paper_tau
from reticent.guards.certificate import USUAL_GAMMA
from reticent.guards.gate import (
    NO_RESPONSE,
    PROBABILITIES,
    Gate,
    MarginGate,
    ScreenedGate,
    centred,
    confidence,
    has_evidence,
)
from reticent.privacy.noise import SeededEntropy
from reticent.search import bisect

BEST, PAPER = "best", "paper"
_USUAL_RATE, _LEAST_RATE = 0.1, 1e-4
_SIMULATED_SCORES = 40_000
_RATIOS = np.geomspace(0.02, 0.7, 16)  # of τ to α


@dataclass(frozen=True)
class GateSettings:
    """What the user asks of a gate."""

    no_response: float | None = None
    alpha: float | None = None
    tau: float | str = BEST
    given_threshold: float | None = None
    gamma: float = USUAL_GAMMA
    queries: int | None = None
    inflation: float = 1.0  # of the weights' variance, by equal rows that may be copies

    @property
    def threshold(self) -> float:
        return self.given_threshold or 0.5

    @property
    def rate(self) -> float:
        """Of no response, wherever a certificate does not set it."""
        return self.no_response or _USUAL_RATE


@dataclass(frozen=True)
class Rates:
    """Shares of the clean pilot rows. A margin error is a confident answer that differs from the row's label."""

    no_response: float
    margin_error: float


def with_evidence(readings: np.ndarray, aim: GateSettings) -> tuple[np.ndarray, GateSettings]:
    """The readings that a gate can judge, and the aim among them: a rate that the user gave counts the others too."""
    if not (is_known := has_evidence(readings)).any():
        return readings, aim
    rate = aim.no_response and max(1 - (1 - aim.no_response) / is_known.mean(), _LEAST_RATE)
    return readings[is_known], replace(aim, no_response=rate)


def calibrate_screened(
    readings: np.ndarray,
    kind: str,
    aim: GateSettings,
    merit: Callable[[MarginGate], tuple[float, ...] | None] | None = None,
) -> ScreenedGate:
    known, aim = with_evidence(readings, aim)
    gate = calibrate(centred(known[:, :-1], kind, aim.threshold), kind, aim, merit)
    return ScreenedGate(kind, gate.alpha, gate.tau, aim.threshold)


def calibrate(
    scores: np.ndarray, kind: str, aim: GateSettings, merit: Callable[[MarginGate], tuple[float, ...] | None] | None
) -> MarginGate:
    """`merit` ranks gates by their certificate, and gives None for one that earns none."""
    repeated = scores[_repeated_rows(scores)]
    draws = np.random.default_rng(0).standard_normal(repeated.shape)  # never released, so neither exact nor secret
    neutral = 1 / max(2, scores.shape[1]) if kind == PROBABILITIES else 0.0
    if aim.alpha is not None and aim.alpha <= neutral:
        raise InputError(f"alpha must be above {neutral:g} for these {kind}, or every row is answered. Raise it.")

    if not isinstance(aim.tau, str) and 0 < aim.tau < 1e-9 * np.abs(scores).max():
        raise InputError(f"tau {aim.tau:g} is too small beside these scores to be drawn exactly. Raise it.")

    def gate_at(ratio: float) -> MarginGate:
        def with_lead(lead: float) -> MarginGate:
            return MarginGate(kind, neutral + lead, ratio * lead if isinstance(aim.tau, str) else aim.tau)

        def abstains_too_often(lead: float) -> bool:
            gate = with_lead(lead)
            return bool((confidence(repeated + gate.tau * draws, kind) <= gate.alpha).mean() > aim.rate)

        if aim.alpha is not None:
            return with_lead(aim.alpha - neutral)
        high = 2 * float(confidence(scores, kind).max() - neutral) + 1e-9
        return with_lead(bisect(abstains_too_often, 1e-9 * high, high, within=1.00003)[0])

    if aim.tau == BEST and merit:
        ranked = [(rank, gate) for gate in map(gate_at, _RATIOS.tolist()) if (rank := merit(gate)) is not None]
        if ranked:
            return max(ranked, key=lambda pair: pair[0])[1]
    return gate_at(paper_tau(1.0, 0.1))


def measure(gate: Gate, readings: np.ndarray, labels: np.ndarray) -> tuple[Rates, Rates]:
    """With noise, and without."""
    rows = _repeated_rows(readings) if gate.tau else np.arange(len(readings))

    def rates(codes: np.ndarray, truth: np.ndarray) -> Rates:
        return Rates(float((codes == NO_RESPONSE).mean()), float(((codes != NO_RESPONSE) & (codes != truth)).mean()))

    noisy = gate.noisy(readings[rows], SeededEntropy(0))
    return rates(gate.codes(noisy), labels[rows]), rates(gate.codes(readings), labels)


def no_response_of(gate: Gate, readings: np.ndarray) -> float:
    return measure(gate, readings, np.zeros(len(readings)))[0].no_response


def rounded_up(rate: float) -> float:
    """To the tenth of a percent that is shown, so that a user who asks for the rate as shown gets no less."""
    return math.ceil(1000 * rate) / 1000


def _repeated_rows(scores: np.ndarray) -> np.ndarray:
    return np.resize(np.arange(len(scores)), max(len(scores), _SIMULATED_SCORES // scores.shape[1]))
