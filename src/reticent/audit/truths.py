"""Making a guard again where the right answer to every input is known, behind each gate in turn."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit
from sklearn.neural_network import MLPClassifier

from reticent.audit.subjects import noiseless_gate, open_gate
from reticent.errors import InputError
from reticent.guards.band.building import FAMILIES
from reticent.guards.band.fits import Uncertifiable
from reticent.guards.band.gate import BandScorer
from reticent.guards.building import GatedModel, LabelledRows, encoder_of
from reticent.guards.calibration import GateSettings, calibrate
from reticent.guards.gate import MARGINS, PROBABILITIES, Gate, margins
from reticent.guards.methods import AnyLearner, Family
from reticent.guards.scorers import Scorer
from reticent.learners.specs import resolve_learner
from reticent.models.guard import Guard
from reticent.tables import Column, Table, Target

BARE, CUT_OFF, MARGIN_GATE, BAND_GATE = "bare model", "cut-off, no noise", "margin gate", "band gate"
IDEAL, NETWORK = "ideal model", "network"
MEANINGS = {
    IDEAL: "The model was fitted on a resample of the rows, and its fit to them all is the truth. A certificate covers "
    "these mistakes.",
    NETWORK: "A small neural network, fitted on the rows, is the truth; the model was fitted on labels drawn from it. "
    "No certificate covers these mistakes.",
}
_FEWEST_ROWS, _RARE = 200, 20
_NETWORK_STEPS, _BATCH = 4000, 200

Read = Callable[[Table], np.ndarray]


@dataclass(frozen=True)
class Contender:
    read: Read
    gate: Gate


@dataclass(frozen=True)
class Trial:
    truth: str
    margins: Read  # the true ones; two classes have one, which is 0 at the decision threshold
    held_out: Table
    contenders: Mapping[str, Contender]  # all but the bare model at one no-response rate


def trials_of(
    guard: Guard, rows: LabelledRows, types: Mapping[str, Column | None], generator: np.random.Generator
) -> Iterator[Trial]:
    defence, class_count = guard.defence, len(guard.defence.target.classes)
    aim = GateSettings(
        defence.no_response, given_threshold=defence.gate.threshold, gamma=defence.gamma, queries=defence.max_queries
    )
    declared = {name: types[name] or column for name, column in guard.schema.items()}
    sizes = np.bincount(rows.codes, minlength=class_count)
    if len(rows.codes) < _FEWEST_ROWS or not sizes.min():
        raise InputError(f"A known truth needs {_FEWEST_ROWS} labelled rows, and every class. Give the training table.")
    is_rare = sizes[rows.codes] < _RARE  # such rows stay as they are, or their class might vanish

    if defence.scorer.estimator is not None:
        # The stored estimator's settings name the classes by their numbers.
        numbered = Target(defence.target.name, tuple(map(str, range(class_count))))
        learner = AnyLearner(
            resolve_learner(defence.scorer.estimator, "student"), numbered, declared, defence.gate.kind
        )
        truth, drawn = _network(rows, declared, is_rare, aim, generator)
        band = learner.band(drawn, aim)
        yield _trial(NETWORK, truth, band, learner.margin(drawn, GateSettings()).scorer, aim)
    elif defence.name in FAMILIES and guard.encoder:
        family, places = Family(defence.name, defence.target, declared, defence.ridge), np.arange(len(rows.codes))
        band = family.band(rows.take(np.where(is_rare, places, generator.choice(places, len(places)))), aim)
        if ideal := _ideal(family, band, rows):
            yield _trial(IDEAL, lambda table: ideal.scores(table) - logit(aim.threshold), band, band.scorer, aim)
        truth, drawn = _network(rows, declared, is_rare, aim, generator)
        band = family.band(drawn, aim)
        yield _trial(NETWORK, truth, band, band.scorer, aim)
    else:
        raise InputError("A known truth needs a model that can be fitted again. Guard it with --model, not --fitted.")


def _ideal(family: Family, band: GatedModel, rows: LabelledRows) -> BandScorer | None:
    """The unpenalised fit of the band's features to all the rows. There is none if they are too few, or separable."""
    assert isinstance(band.scorer, BandScorer)
    with suppress(Uncertifiable):
        return family.design.unpenalised(band.scorer.basis, rows).scorer if band.scorer.basis.relations else None
    return None


def _network(
    rows: LabelledRows,
    declared: Mapping[str, Column | None],
    is_rare: np.ndarray,
    aim: GateSettings,
    generator: np.random.Generator,
) -> tuple[Read, LabelledRows]:
    """The truth, and the same rows with labels drawn from it."""
    encoder, count = encoder_of(rows.table, declared), len(rows.codes)
    passes = int(np.clip(_NETWORK_STEPS * _BATCH // count, 5, 200))
    network = MLPClassifier(
        (32,), alpha=10 * _BATCH / count, batch_size=_BATCH, learning_rate_init=0.003, max_iter=passes
    )
    with warnings.catch_warnings(action="ignore"):  # any smooth function will do as a truth
        network.set_params(random_state=int(generator.integers(2**31)))
        network.fit(points := encoder.matrix(rows.table).astype(np.float64), rows.codes)
    drawn = (network.predict_proba(points).cumsum(axis=1)[:, :-1] < generator.random((count, 1))).sum(axis=1)

    def true_margins(table: Table) -> np.ndarray:
        chances = network.predict_proba(encoder.matrix(table).astype(np.float64))
        return np.asarray(
            margins(chances[:, 1:] if chances.shape[1] == 2 else chances, PROBABILITIES) - logit(aim.threshold)
        )

    return true_margins, replace(rows, codes=np.where(is_rare, rows.codes, drawn))


def _trial(truth: str, true_margins: Read, band: GatedModel, bare: Scorer, aim: GateSettings) -> Trial:
    kind = bare.kind if aim.threshold == 0.5 else MARGINS

    def read(table: Table) -> np.ndarray:
        scores = bare.scores(table)
        return scores if aim.threshold == 0.5 else margins(scores, bare.kind) - logit(aim.threshold)

    scores, rate = read(band.pilot.table), max(band.no_response, 1e-4)
    contenders = {
        BARE: Contender(read, open_gate(kind)),
        CUT_OFF: Contender(read, noiseless_gate(kind, scores, rate)),
        MARGIN_GATE: Contender(read, calibrate(scores, kind, GateSettings(rate), None)),
        BAND_GATE: Contender(band.scorer.readings, band.gate),
    }
    return Trial(truth, true_margins, band.pilot.table, contenders)
