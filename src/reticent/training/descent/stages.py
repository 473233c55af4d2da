"""An additive model first, and interactions only as far as a paid test supports them.

Each stage's model is already private, so better features for the next can be learnt from it for free.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from reticent.features.design import Design, Kernel, additive_basis
from reticent.features.exact import snap, squared_lengths
from reticent.features.feature_map import FeatureMap
from reticent.features.kernel import KernelFeatures
from reticent.features.made_up import padded
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel
from reticent.privacy import PrivateDataset, purposes
from reticent.profiles.reference import Reference
from reticent.runs.run import Run
from reticent.tables import Table
from reticent.targets.outcome import Outcome
from reticent.training.descent import interactions, wide
from reticent.training.descent.interactions import learn_metric
from reticent.training.descent.passes import (
    MOST_FEATURES,
    Descent,
    Pass,
    Schedule,
    clip_scale,
    denoised,
    posterior_weights,
    reach_for,
    useful_mu,
)
from reticent.training.descent.posterior import clipping_line, measure, read_passes
from reticent.training.settings import Trained, TrainingSettings

# Parts of a target's share of the budget. The last pass takes what is left.
# Only one output can reuse the first pass's gradients, so several put more into the first pass with a kernel.
_FIRST_PASSES_FOR_ONE, _FIRST_PASSES_FOR_SEVERAL, _NOISINESS = (0.12, 0.12), (0.06, 0.2), 0.01
_FIRST_CLIP, _LAST_CLIP = 0.9, 0.6
# Each look for interactions: its part of the budget, and the scores below and above which there is no need for another.
_LOOKS = (0.06, 0.5, 4.0), (0.1, 2.8, 2.8)
_LEAST_SIGNAL_TO_LOOK, _LEAST_GAIN_TIMES_SIGNAL = 200, 10  # a slighter interaction does not repay the kernel's noise
_COLUMNS_THAT_INTERACT = 20  # in a wider table, the kernel is not expected to explain more
_NOISY, _FEATURES_FOR_A_NOISY_OUTCOME = 0.15, 300  # of two classes; more add time and no accuracy
# Pooling adds up evidence about additive terms. Small sites gain more by that than they lose with a slight kernel.
_MOST_SIGNAL_FOR_EVIDENCE, _SLIGHT = 3000, 0.15
_AMPLE_SIGNAL = 40_000  # units times μ, beyond which even a noisy outcome needs little holding back
_RARE_SIGNAL_TO_CALIBRATE = 45  # the rarer class's units times μ, at which half of an error in scale is found


def affordable_detail(units: float, mu: float, class_count: int) -> float:
    """From 0 to 1: how far there is signal enough, for each class, to fit fine steps along single columns."""
    return min(units * useful_mu(mu) / (class_count - 1) / 8000, 1)


def adapt(run: Run, reference: Reference, share: float) -> Reference:
    most_classes = max(len(outcome.counts) for outcome in run.outcomes)
    return wide.with_words(run, reference).detailed(
        affordable_detail(run.total.value, run.budget.mu_of(share), most_classes)
    )


def fit(run: Run, recipe: TrainingSettings, reference: Reference, outcome: Outcome, share: float) -> Trained:
    def fit_coordinates(own: Reference, share: float) -> Trained:
        stages = Stages(run, own, outcome, share)
        stages.additive_start()
        return (
            stages.with_interactions()
            if not recipe.scorecard and stages.columns_interact()
            else stages.additive_finish()
        )

    if not reference.encoder.has_wide:
        return fit_coordinates(reference, share)
    return wide.fit(run, reference, outcome, share, fit_coordinates)


class Stages:
    """The pool is a sample of public or synthetic rows: `points` are its coordinates, `outputs` the latest model's."""

    def __init__(self, run: Run, reference: Reference, outcome: Outcome, share: float) -> None:
        self._run, self._outcome, encoder, self._share, self._left = run, outcome, reference.encoder, share, 1.0
        self._generator, self._descent = run.entropy.generator(), Descent(run, reference, outcome)
        self._units, self._mu = run.total.value * run.mean_weight, useful_mu(run.budget.mu_of(share))
        pool = padded(reference.rows, int(np.clip(3 * self._units, 1500, 3000)), self._generator)
        self.points, self._column_of = encoder.coordinates(pool), encoder.column_of_coordinates(pool)
        self._outputs = np.tile(outcome.baseline, (len(pool), 1))
        self._base_curvature = float(outcome.curvature(self._outputs[:1])[0])
        self._freedom, self._clip_scale = max(outcome.outputs - 1, 1), clip_scale(run)
        # Signal comes from the rare rows, and is shared between the outputs.
        for_an_output = self._base_curvature * (self._freedom + 1) / self._freedom**2
        self._signal = self._units * self._mu * for_an_output / self._clip_scale
        self._first_parts = _FIRST_PASSES_FOR_SEVERAL if self._freedom > 1 else _FIRST_PASSES_FOR_ONE
        read = self._descent.take_turns(self._signal)
        self._units, self._signal = read * self._units, read * self._signal
        strength = min(self._signal / 500, 100)
        self._basis = additive_basis(encoder, self.points, self._column_of, 0.15 * strength**0.4)
        # A number's residuals are mostly clipped, so its gradients are weaker, and need longer steps.
        self._additive_ridge, self._additive_reach = (
            30 / self._signal,
            (1 if run.task.numeric else 0.6) * strength**0.15,
        )
        self._passes: list[Pass] = []
        self._raw_weights = np.zeros((0, 0))

    def additive_start(self) -> None:
        schedule = Schedule(self._first_parts[0], 15, self._additive_reach, _FIRST_CLIP, 0.5)
        self._descend(None, self._additive_ridge, schedule, is_last=False)

    def additive_finish(self) -> Trained:
        self._descend(None, self._additive_ridge, Schedule(self._left, 30, self._additive_reach, _LAST_CLIP, 0.5))
        self._shrink(1.0)
        outputs = self._undo_clipping_bias()
        return self._trained("an additive model")._replace(evidence=self._evidence(outputs))

    def columns_interact(self) -> bool:
        """Two probes look together: the smoothest shapes of a kernel, and products of the strongest columns' terms."""
        if self._freedom > 1:  # with several classes, a kernel does better even where no test could tell
            return True
        if self._signal < _LEAST_SIGNAL_TO_LOOK:
            return False
        kernel = Kernel.fit(self.points, self._metric(), 0.7, 100, self._generator)
        probes = [interactions.kernel_probe(self._basis, kernel, self.points, self._focus())]
        if self._can_shrink and self._column_of.max() > 0:
            slopes = self._passes[-1].design.unfolded(self._posterior())[0][:, 0]
            probes.append(interactions.pair_probe(self._basis, slopes, self.points, self._column_of, self._focus()))
        tests = [self._test(probe) for probe in probes]
        for part, low, high in _LOOKS:
            scores = [test.look(self._take(part / len(tests))) for test in tests]
            if not low < (score := max(*scores, sum(scores) / math.sqrt(len(scores)))) <= high:
                break
        return score > high and max(test.gain for test in tests) * self._signal > _LEAST_GAIN_TIMES_SIGNAL

    def with_interactions(self) -> Trained:
        """The noisier the outcome, the shorter the steps, the wider the clip, and the more the weights are shrunk."""
        variance = 4 * float((self.points @ self._basis.matrix).var(axis=0).sum())
        size, gamma, ridge = self._kernel_shape()
        kernel = Kernel.fit(self.points, self._metric(), gamma, min(150, size), self._generator).scaled(variance)
        schedule = Schedule(self._first_parts[1], 20, min(0.7 * self._kernel_reach, 1), 0.4, 0.2)
        self._descend(kernel, ridge, schedule, size=200, is_last=False)

        noisiness = self._buy_noisiness() ** 2
        self._mu = useful_mu(self._run.budget.mu_of(self._share), noisiness)
        (size, gamma, ridge), signal = self._kernel_shape(), self._units * self._mu
        noisiness *= signal / (signal + 1000) * (1 - self._plenty)
        if self._has_two_classes and noisiness > _NOISY:
            size = min(size, _FEATURES_FOR_A_NOISY_OUTCOME)
        variance *= 2 * (0.08 * min(1, _COLUMNS_THAT_INTERACT / (self._column_of.max() + 1)) ** 2) ** noisiness
        kernel = Kernel.fit(self.points, self._metric(), gamma, size, self._generator).scaled(variance)
        rounds = int(np.clip(0.4 * math.sqrt(signal), 40, np.clip(6e6 / self._units, 50, 150)))
        reach, clip = 1.2 * self._kernel_reach * 0.3**noisiness, 0.2 + 0.5 * max(noisiness, self._plenty)
        self._outputs = self._outputs - 0.6 * noisiness * (self._outputs - self._outcome.baseline)
        self._descend(kernel, ridge, Schedule(self._left, rounds, reach, clip, 0.2 + 0.4 * noisiness), size=size)
        self._shrink(min(1, 3 * noisiness))
        outputs, trained = self._undo_clipping_bias(), self._trained("a model with interactions")
        is_modest = self._signal < _MOST_SIGNAL_FOR_EVIDENCE and self._can_shrink
        if is_modest and interactions.share_beyond_additive(self._basis, self.points, outputs) < _SLIGHT:
            return trained._replace(evidence=self._evidence(outputs))
        return trained

    def _kernel_shape(self) -> tuple[int, float, float]:
        """The number of landmarks, the sharpness, and the ridge."""
        units, signal = self._units, self._units * self._mu
        size = int(min(max(8 * math.sqrt(signal), 300), 1000 if units < 20_000 < signal else 500, 20 + units))
        gamma, ridge = float(np.clip(0.7 * (signal / 3000) ** 0.2, 0.4, 1)), 4.0
        if self._freedom > 1:  # several outputs share the signal, so each has to be smoother
            gamma, ridge = 0.3, self._freedom**0.1
        elif self._has_two_classes:  # a smoother kernel fits a boundary better, if its faint directions can be learnt
            gamma = min(gamma, 0.5) / (1 + 2 * self._plenty)
        return size, gamma, ridge / signal / (1 + 4 * affordable_detail(units, self._mu, self._freedom + 1))

    @property
    def _has_two_classes(self) -> bool:
        return self._freedom == 1 and not self._run.task.numeric

    @property
    def _plenty(self) -> float:
        """From 0 to 1: how far the noise has ceased to matter."""
        return 1 - 1 / (1 + (self._units * self._mu / _AMPLE_SIGNAL) ** 2)

    @property
    def _kernel_reach(self) -> float:
        return reach_for(self._units * self._mu) * (0.85 if self._freedom > 1 else 1)

    @property
    def _can_shrink(self) -> bool:
        return self._outcome.outputs == 1 and len(self._raw_weights) <= MOST_FEATURES

    def _take(self, part: float) -> float:
        self._left -= part
        return part * self._share

    def _curvatures(self) -> np.ndarray:
        return self._outcome.curvature(self._outputs) + 1e-6

    def _focus(self) -> np.ndarray:
        """Weights for the pool that favour the rows that the latest model doubts."""
        curvatures, even = self._curvatures(), 0.07 if self._freedom > 1 else 0.2
        return np.asarray(even + (1 - even) * curvatures / curvatures.mean())

    def _descend(
        self, kernel: Kernel | None, ridge: float, schedule: Schedule, *, size: int = 400, is_last: bool = True
    ) -> None:
        """One pass, which starts from the nearest that its features come to the latest model."""
        design = Design.fit(self._basis, kernel, self.points, self._focus(), ridge, size)
        features = (raw := design.raw(self.points)) @ design.whiten
        gram = (features.T @ features).astype(np.float64) + 1e-5 * len(features) * np.eye(features.shape[1])
        start = scipy.linalg.solve(gram, features.T @ (self._outputs - self._outcome.baseline), assume_a="pos")
        reach = schedule.reach * self._mu / self._run.budget.mu_of(self._share)  # sampling error counts as noise too
        schedule = replace(schedule, reach=reach, share=self._take(schedule.share))
        curvature = float(self._curvatures().mean()) / self._freedom
        self._passes.append(self._descent.run(design, start, schedule, curvature, only_held=not is_last))
        self._raw_weights = design.whiten @ self._passes[-1].weights
        self._outputs = raw @ self._raw_weights + self._outcome.baseline

    def _posterior(self) -> np.ndarray:
        # A number's residuals are mostly clipped, so passes far from the last one mislead about a kernel's weights.
        is_last_only = self._run.task.numeric and self._passes[-1].design.kernel
        return posterior_weights(self._passes[-1:] if is_last_only else self._passes, self.points, self._curvatures())

    def _shrink(self, trust: float) -> None:
        if self._freedom > 1:
            self._raw_weights = self._passes[-1].design.whiten @ denoised(self._passes[-1].weights, trust)
        elif self._can_shrink and trust > 0.05:
            self._raw_weights = trust * self._posterior() + (1 - trust) * self._raw_weights

    def _evidence(self, outputs: np.ndarray) -> GradientEvidence | None:
        run, outcome, passes = self._run, self._outcome, self._passes
        if not self._can_shrink or run.task.numeric:
            return None
        readings = read_passes(str(run.budget.release), passes, outcome, self.points, outputs)
        # The model keeps the stretch that clipping gave it, and the evidence does not. Calibration finds a part of it.
        found = 1 / (1 + (_RARE_SIGNAL_TO_CALIBRATE / (outcome.counts.min() * self._mu)) ** 2)
        return GradientEvidence(
            (measure([readings], None),), clipping_line(outcome, outputs, passes[-1].clip)[0] ** found
        )

    def _undo_clipping_bias(self) -> np.ndarray:
        """Returns the new outputs on the pool."""
        outputs = self._passes[-1].design.raw(self.points) @ self._raw_weights + self._outcome.baseline
        self._raw_weights[-1] += (bias := self._outcome.clipping_bias(outputs, self._passes[-1].clip))
        return np.asarray(outputs + bias)

    def _metric(self) -> np.ndarray:
        return learn_metric(self._passes[-1].design, self._raw_weights, self.points, self._outputs, self._column_of)

    def _test(self, probe: interactions.Probe) -> interactions.ScoreTest:
        sampling = self._run.count.value * min(self._curvatures().mean(), _FIRST_CLIP**2) * self._clip_scale
        clip, units = _FIRST_CLIP * self._clip_scale, self._run.count.value
        return interactions.ScoreTest(
            self._scored(), self._outcome, self._descent.on_rows(probe), clip, units, sampling
        )

    def _buy_noisiness(self) -> float:
        """The latest model's squared residuals, as a share of the baseline's."""
        outcome = self._outcome

        def squares(rows: Table) -> np.ndarray:
            return squared_lengths(snap(interactions.residuals(outcome, rows), 1))[:, None]

        total = self._scored().clipped_sum(purposes.TRAINING_ERROR, self._take(_NOISINESS), squares, 2.0).value[0]
        return float(np.clip(total / (self._run.count.value * self._run.mean_weight**2 * self._base_curvature), 0, 1))

    def _model(self) -> KernelModel:
        design = self._passes[-1].design
        additive, curved, intercepts = design.unfolded(self._raw_weights)
        features, outputs = None, len(intercepts)
        if kernel := design.kernel:
            nothing = np.zeros((kernel.metric.shape[1], outputs))
            features = KernelFeatures(kernel.metric, kernel.landmarks, nothing, curved, np.zeros(outputs), False)
        return KernelModel(features, np.eye(outputs), intercepts + self._outcome.baseline, None, additive)

    def _scored(self) -> PrivateDataset:
        dense, baseline = FeatureMap.of(self._passes[-1].design, self._raw_weights, self.points), self._outcome.baseline
        return self._descent.scored(lambda at, _: dense(at) + baseline.astype(np.float32))

    def _trained(self, account: str) -> Trained:
        return Trained(
            self._model().mixed(self._outcome.as_logits(np.eye(self._outcome.outputs))), self._scored(), account
        )
