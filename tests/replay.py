"""Runs in which the paid values are recorded, or dictated, so that two data sets can be compared step by step."""

import itertools
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

import reticent
from reticent.privacy import PrivateDataset
from reticent.privacy.noise import SeededEntropy
from reticent.training.rules import RULES


class AlignedEntropy(SeededEntropy):
    """Each request has a stream of its own, so a unit added at the end leaves every other unit's draws alone."""

    private = True  # so that the run is treated as any other

    def __init__(self):
        self._requests = itertools.count()

    def bytes(self, count):
        return np.random.default_rng(next(self._requests)).bytes(count)


@dataclass
class Transcript:
    secrets: list = field(default_factory=list)  # what went into each release
    outputs: list = field(default_factory=list)
    slices: list = field(default_factory=list)
    votes: list = field(default_factory=list)  # the counts that each vote rule was shown
    decisions: list = field(default_factory=list)
    model: object = None
    answers: str = ""


def run(monkeypatch, data, dictated=None, ask=None, dataset="replay", **options):
    """Train, or teach and `ask`."""
    with recording(monkeypatch, dictated) as transcript:
        make = reticent.train if ask is None else reticent.teach
        transcript.model = make(data, dataset=dataset, jobs=1, **options)
        if ask is not None:
            transcript.answers = transcript.model.answer(ask).to_frame(scores=True).to_csv()
    return transcript


@contextmanager
def recording(monkeypatch, dictated=None):
    """With `dictated`, every release returns what it did in that transcript, whatever went in."""
    transcript, noise = Transcript(), SeededEntropy(0)
    real_noisy, real_keys = PrivateDataset._noisy, PrivateDataset._shown_keys

    def note(secret, output, paid):
        transcript.secrets.append(secret)
        transcript.slices.append(paid)
        transcript.outputs.append(dictated.outputs[len(transcript.outputs)] if dictated else output)
        return np.copy(transcript.outputs[-1]) if isinstance(output, np.ndarray) else transcript.outputs[-1]

    def with_own_noise(real, data, *arguments):
        kept, data.budget._entropy = data.budget.entropy, noise
        try:
            return real(data, *arguments)
        finally:
            data.budget._entropy = kept

    def noisy(data, event, integers):
        if data.budget.entropy is noise:  # inside `shown_keys`
            return real_noisy(data, event, integers)
        assert np.array_equal(integers, np.round(integers))
        releases = np.array(integers if event.purpose == "votes" else [integers], dtype=float)
        return note(releases, np.asarray(with_own_noise(real_noisy, data, event, integers)), event)

    def shown_keys(data, purpose, share, key_share, totals, *bounds):
        shown = with_own_noise(real_keys, data, purpose, share, key_share, totals, *bounds)
        return note(totals, shown, data.budget.events[-1])

    def deciding(real):
        def decide(rule, queries, left, state, entropy):
            transcript.votes.append(np.array(queries))
            place = len(transcript.decisions)
            transcript.decisions.append(
                dictated.decisions[place] if dictated else real(rule, queries, left, state, noise)
            )
            return transcript.decisions[-1]

        return decide

    with monkeypatch.context() as patch:
        patch.setattr(PrivateDataset, "_noisy", noisy)
        patch.setattr(PrivateDataset, "_shown_keys", shown_keys)
        patch.setattr("reticent.api.charging.entropy_for", lambda seed: AlignedEntropy())
        for planner in RULES.values():
            patch.setattr(planner.rule_type, "decide", deciding(planner.rule_type.decide))
        yield transcript


def without_ids(text, model):
    """The ledger draws the ids of a run and of its account at random."""
    return text.replace(model.receipt.release, "").replace(model.receipt.payer.id, "")


def distance(one, other):
    """The largest L2 distance between what went into one release, on two data sets."""
    if isinstance(one, np.ndarray):
        return np.linalg.norm((one - other).reshape(len(one), -1), axis=1).max()
    gaps = [a.get(key, 0) - b.get(key, 0) for a, b in zip(one, other, strict=True) for key in a.keys() | b.keys()]
    return np.linalg.norm(gaps)
