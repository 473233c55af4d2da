"""The `votes` labeller: teachers on disjoint shards vote on public rows, and a student learns from the noisy votes."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from reticent.features.encoding import Encoder
from reticent.features.kernel import (
    KernelFeatures,
    Shape,
    cluster_centres,
    learn_features,
    separation,
    squared_distances,
)
from reticent.models.predictors import KernelModel
from reticent.privacy import ABSTAIN, PublicVote, Rule, vote_sensitivity
from reticent.privacy.budget import PrivacyBudget
from reticent.tables import Table

# Fitting the built-in model to noisy vote shares, so that neighbouring rows average each other's noise away.

# How far a share may be from the best fit for reasons other than noise.
_MISFIT = 0.005
# The variance that the fit may explain. The floor keeps one unlucky draw from flattening it.
_SIGNALS = np.geomspace(0.02, 2, 20)


def smooth_shares(features: np.ndarray, shares: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights and intercepts of a ridge regression whose strength makes the noisy shares likeliest."""
    precisions = 1 / (variances + _MISFIT)
    feature_mean, share_mean = np.average(features, 0, precisions), np.average(shares, 0, precisions)
    root = np.sqrt(precisions)[:, None]
    weighted = ((features - feature_mean) * root).astype(np.float32)
    values, vectors = scipy.linalg.eigh((weighted.T @ weighted).astype(np.float64), driver="evd")
    values = np.maximum(values, 1e-6)
    pulls = vectors.T @ (weighted.T @ ((shares - share_mean) * root))

    def surprise(prior: float) -> float:
        spread = 1 + prior * values
        return float(((pulls**2).sum(axis=1) / (values * spread)).sum() + shares.shape[1] * np.log(spread).sum())

    prior = min(_SIGNALS / shares.shape[1], key=surprise)
    weights = vectors @ (pulls * (prior / (1 + prior * values))[:, None])
    return weights, share_mean - feature_mean @ weights


# The `votes` labeller: teachers on disjoint shards vote on public rows, and a student learns from the noisy votes.

MOST_QUERIES = 5000
_MOST_TEACHERS = 2000
# The share of the rows asked about in each round; after the first, those that the student is least sure of.
_ROUNDS = (1.0, 0.3, 0.15, 0.1, 0.1, 0.08)
# Noise, as a share of the teachers, under which a noisy plurality is nearly always the real one.
_HARMLESS_NOISE = 0.15
_CLEAR_SEPARATION = 0.8
_SHARES_TO_LOGITS = 3.0
_STRENGTH, _UNSEEN_LOGIT = 10.0, -10.0
_SHAPE = Shape(size=300, gamma=0.7, linear_share=0.3, ridge=0.02)


class GaussianPoll:
    """Spends a share of the budget on asking teachers about public rows."""

    def __init__(self, vote: PublicVote, budget: PrivacyBudget, share: float) -> None:
        self._vote, self._budget, self._share, self.class_count = vote, budget, share, vote.class_count

    def affordable(self, noise: float) -> int:
        """How many rows the whole share could ask about with this much noise in each class's share of the votes."""
        return int(
            (noise * self._vote.teachers * self._budget.mu_of(self._share) / vote_sensitivity(self.class_count)) ** 2
        )

    def shares(self, rows: np.ndarray, part: float = 1.0) -> tuple[np.ndarray, float]:
        """With their variance. Two classes' shares carry the same noise, so each is worth half of a reading."""
        shares, sigma = self._vote.shares(rows, min(self._share * part, self._budget.share_left))
        return shares, sigma**2 * (2 if self.class_count == 2 else 1)


def teacher_count(units: float, mu: float, class_count: int, fewest_rows: int) -> int:
    """More teachers mean less noise in a share and worse teachers; the balance moves with the root of units times μ."""
    shard = max(0.9 * math.sqrt(units * mu) * (2 / class_count) ** 0.3, 1.25 * fewest_rows)
    return int(np.clip(units / shard, 1, _MOST_TEACHERS))


def choose_labels(poll: GaussianPoll, points: np.ndarray, generator: np.random.Generator) -> tuple[str, str]:
    """A way to label and the reason for it, from public rows and paid values alone."""
    affordable = poll.affordable(_HARMLESS_NOISE)
    if affordable >= len(points):
        return "hard", "the noise is small enough to label every public row"
    for count in (poll.class_count, 2 * poll.class_count, 4 * poll.class_count):
        some = points[:1000]
        if count <= affordable and separation(some, cluster_centres(some, count, generator)) > _CLEAR_SEPARATION:
            return "centres", "the public rows form a few tight clusters"
    return "shares", "the student can average the noise away"


def features_for(points: np.ndarray, generator: np.random.Generator) -> KernelFeatures:
    return learn_features(points, _SHAPE, generator)


def learn_from_votes(
    labels: str, poll: GaussianPoll, encoder: Encoder, public: Table, generator: np.random.Generator
) -> KernelModel:
    points = encoder.coordinates(public)
    features = features_for(points, generator)
    if labels == "shares":
        return _from_shares(poll, features, features(points)).as_model()
    count = min(len(points), max(poll.affordable(_HARMLESS_NOISE), 2 * poll.class_count))
    if labels == "hard":
        asked = taught = generator.permutation(len(points))[:count]
        source = np.arange(count)
    else:
        centres = cluster_centres(points, min(count, 5 * max(poll.class_count, 10)), generator)
        distances = squared_distances(points, centres)
        asked, taught, source = distances.argmin(axis=0), np.arange(len(points)), distances.argmin(axis=1)
    winners = poll.shares(asked)[0].argmax(axis=1)[source]
    return ShareRegression.to_labels(features, features(points[taught]), winners, poll.class_count).as_model()


@dataclass(frozen=True)
class ShareRegression:
    """A regression of vote shares on kernel features."""

    features: KernelFeatures
    weights: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def to_labels(
        cls, features: KernelFeatures, values: np.ndarray, codes: np.ndarray, class_count: int
    ) -> "ShareRegression":
        return cls(features, *smooth_shares(values, np.eye(class_count)[codes], np.full(len(codes), 0.03)))

    @classmethod
    def to_boundary(
        cls, features: KernelFeatures, values: np.ndarray, codes: np.ndarray, class_count: int
    ) -> "ShareRegression":
        """Logistic regression. Least squares would let the many easy rows pull the boundary out of place."""
        from sklearn.linear_model import LogisticRegression

        if len(seen := np.unique(codes)) < 2:
            return cls.to_labels(features, values, codes, class_count)
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(C=_STRENGTH, max_iter=200).fit(values, codes)
        weights, intercepts = np.zeros((values.shape[1], class_count)), np.full(class_count, _UNSEEN_LOGIT)
        intercepts[seen] = 0
        fitted = seen[-len(model.coef_) :]  # two classes share one score
        weights[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
        return cls(features, weights / _logit_scale(class_count), intercepts / _logit_scale(class_count))

    def shares(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights + self.intercepts

    def least_sure(self, values: np.ndarray) -> np.ndarray:
        """Row positions, narrowest lead first."""
        top_two = np.sort(self.shares(values), axis=1)[:, -2:]
        return np.argsort(top_two[:, 1] - top_two[:, 0], kind="stable")

    def as_model(self) -> KernelModel:
        scale = _logit_scale(len(self.intercepts))
        return KernelModel(self.features, scale * self.weights, scale * self.intercepts)


def _logit_scale(class_count: int) -> float:
    return _SHARES_TO_LOGITS * math.sqrt(math.log2(class_count))


def _from_shares(poll: GaussianPoll, features: KernelFeatures, values: np.ndarray) -> ShareRegression:
    sums, precisions = np.zeros((len(values), poll.class_count)), np.zeros(len(values))
    order = np.arange(len(values))
    for portion in _ROUNDS:
        rows = order[: math.ceil(portion * len(values))]
        shares, variance = poll.shares(rows, 1 / len(_ROUNDS))
        sums[rows] += shares / variance
        precisions[rows] += 1 / variance
        fit = ShareRegression(features, *smooth_shares(values, sums / precisions[:, None], 1 / precisions))
        order = fit.least_sure(values)
    return fit


# Labelling public rows with a rule that may abstain, asking first about the rows that the student is least sure of.

_FIRST_BATCH = 40


def learn_by_asking(
    vote: PublicVote, rule: Rule, features: KernelFeatures, values: np.ndarray
) -> tuple[ShareRegression, int]:
    """The student, and how many labels it got. `values` are the public rows' features.

    Abstained rows are left out. Half of each batch is taken in the rows' own random order, since the rows that a
    student doubts are also the ones that use up abstentions.
    """
    codes, unasked, size = np.full(len(values), ABSTAIN), np.ones(len(values), dtype=bool), _FIRST_BATCH
    fit = ShareRegression(features, np.zeros((values.shape[1], vote.class_count)), np.zeros(vote.class_count))
    with vote.deciding(rule) as decide:
        while unasked.any():
            doubted = fit.least_sure(values)
            pairs = np.column_stack([doubted[unasked[doubted]], np.flatnonzero(unasked)]).ravel()
            verdicts = decide(batch := list(dict.fromkeys(pairs[:size].tolist())))
            codes[batch[: len(verdicts)]], unasked[batch] = [verdict.code for verdict in verdicts], False
            if (labelled := codes != ABSTAIN).any():
                fit = ShareRegression.to_boundary(features, values[labelled], codes[labelled], vote.class_count)
            if len(verdicts) < len(batch):
                break
            size += size // 2
    return fit, int((codes != ABSTAIN).sum())
