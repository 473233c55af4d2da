"""A band for any learner. It is wide where fits on different halves of the rows disagree, and far from those rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reticent.features.encoding import Encoder
from reticent.features.kernel import squared_distances
from reticent.guards.band.building import at_a_useful_threshold
from reticent.guards.band.gate import BandGate
from reticent.guards.building import ANY_LEARNER, GatedModel, LabelledRows, for_the_gate
from reticent.guards.calibration import GateSettings
from reticent.guards.gate import margins
from reticent.guards.scorers import ModelScorer
from reticent.guards.support import Support
from reticent.progress import advance
from reticent.tables import Table

_SPLITS = 5  # each gives two fits
_NEIGHBOURS, _MOST_KEPT_ROWS, _MOST_KEPT_CELLS, _BLOCK = 5, 5000, 2_000_000, 256
_USUAL_DISTANCE = 0.9  # the quantile, among pilot rows, at which the band is twice as wide
_LEAST_DISTANCE, _LEAST_SPREAD = 0.5, 0.01  # in standard deviations of a number; in margins


@dataclass(frozen=True)
class RefitScorer:
    members: tuple[ModelScorer, ...]
    inputs: Encoder
    neighbours: np.ndarray  # some of the training rows, encoded
    usual_spread: float = 0.0
    usual_distance: float = 1.0
    support: Support | None = None  # None in a guard of format 2

    @property
    def kind(self) -> str:
        return self.members[0].kind

    @property
    def estimator(self) -> Any:
        return self.members[0].estimator

    @property
    def identity(self) -> bytes:
        return self.members[0].identity

    def scores(self, table: Table) -> np.ndarray:
        return self.consensus(table)[0]

    def readings(self, table: Table) -> np.ndarray:
        scores, spreads = self.consensus(table)
        widths = (spreads + self.usual_spread) * (1 + (self.distances(table) / self.usual_distance) ** 2)
        return np.column_stack(
            [scores, np.where(self.support.holds(table), widths, np.inf) if self.support else widths]
        )

    def consensus(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The members' mean scores, and their spread on the gap between its top two classes."""
        encoded = self.inputs.inputs(table, as_frame=self.members[0].as_frame)
        scores = np.stack([member.scores(table, encoded.copy()) for member in self.members], axis=2)
        mean, gaps = scores.mean(axis=2), margins(scores, self.kind)
        if mean.shape[1] > 1:
            gaps = np.diff(np.take_along_axis(gaps, mean.argsort(axis=1)[:, -2:, None], axis=1), axis=1)
        return mean, gaps[:, 0].std(axis=1)

    def distances(self, table: Table) -> np.ndarray:
        points, neighbours = self.inputs.matrix(table).astype(np.float64), self.neighbours.astype(np.float64)
        found, count = np.empty(len(points)), min(_NEIGHBOURS, len(neighbours))
        for start in range(0, len(points), _BLOCK):
            nearest = np.partition(squared_distances(points[start : start + _BLOCK], neighbours), count - 1, axis=1)
            found[start : start + _BLOCK] = np.sqrt(nearest[:, :count].mean(axis=1))
        return found


def build_refits(
    fit: Callable[[LabelledRows, int], ModelScorer], pilot: LabelledRows, rest: LabelledRows, aim: GateSettings
) -> GatedModel:
    members: list[ModelScorer] = []
    generator, sizes = np.random.default_rng(0), np.bincount(rest.codes)
    for _ in range(_SPLITS):
        order = np.lexsort([generator.random(len(rest.codes)), rest.codes])  # so that each half has every class
        for half in (order[::2], order[1::2]):
            half = np.union1d(half, np.flatnonzero(sizes[rest.codes] == 1))
            members.append(fit(rest.take(half), len(members)))
            advance("Refitting", len(members), 2 * _SPLITS)
    encoder, some = members[0].inputs, for_the_gate(pilot).table
    assert isinstance(encoder, Encoder)
    kept = encoder.matrix(rest.table.take(np.arange(min(len(rest.codes), _MOST_KEPT_ROWS))))
    bare = tuple(replace(member, support=None) for member in members)  # they share one, which is stored once
    scorer = RefitScorer(bare, encoder, kept[: _MOST_KEPT_CELLS // kept.shape[1]], support=members[0].support)
    scorer = replace(
        scorer,
        usual_spread=max(float(np.median(scorer.consensus(some)[1])), _LEAST_SPREAD),
        usual_distance=max(float(np.quantile(scorer.distances(some), _USUAL_DISTANCE)), _LEAST_DISTANCE),
    )
    readings, untouched = scorer.readings(some), len(pilot.codes) - len(some)

    def build(aim: GateSettings) -> GatedModel:
        return GatedModel(scorer, BandGate.aimed(scorer.kind, readings, aim), pilot, None, ANY_LEARNER, untouched)

    return at_a_useful_threshold(build, aim, rest.codes)
