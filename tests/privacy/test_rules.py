"""The Gaussian and sparse-vector rules, how rules are paid for, and the paper's counting bound."""

import itertools
import json
import math
from fractions import Fraction

import dp_accounting
import numpy as np
import pytest
from sample_tables import loans
from scipy import stats

import reticent
from reticent.privacy import ABSTAIN, GaussianVote, SparseVector
from reticent.privacy.noise import SeededEntropy, discrete_laplace
from reticent.privacy.rules import binned_counts, distance_to_instability
from reticent.tables import read_table

FALSE_ALARM = 1e-4


@pytest.mark.parametrize("scale", [Fraction(1, 2), Fraction(37, 8)])
def test_discrete_laplace_follows_its_law(scale):
    entropy, edges = SeededEntropy(0), np.unique(np.round(float(scale) * np.linspace(-4, 4, 17)))
    draws = [discrete_laplace(scale, entropy) for _ in range(6000)]
    chances = np.diff(np.r_[0, stats.dlaplace.cdf(edges, 1 / float(scale)), 1])
    assert (
        stats.chisquare(np.bincount(np.searchsorted(edges, draws), minlength=len(chances)), 6000 * chances).pvalue
        > FALSE_ALARM
    )


@pytest.mark.parametrize("counts", [[45, 55], [45, 55, -1000]])
def test_the_gaussian_rule_adds_the_noise_that_it_paid_for(counts):
    # With two classes one count gets noise 10 and the lead is 5; with more, each gets 10√2 and the lead is 10.
    decisions = GaussianVote(100, 10, 10**6).decide([np.array(counts)] * 30_000, 20_000, b"", SeededEntropy(0))
    assert decisions.events == len(decisions.verdicts) == 20_000
    upsets = sum(reply.code == 0 for reply in decisions.verdicts)
    assert stats.binomtest(upsets, 20_000, stats.norm.cdf(-0.5)).pvalue > FALSE_ALARM


def test_the_sparse_vectors_reference_threshold():
    assert SparseVector(4000, 1, 1e-5, allowed=10, queries=1000).threshold == pytest.approx(1829, abs=1)


def test_distance_moves_by_one_and_is_zero_wherever_the_plurality_can_change():
    for counts in (np.array(c) for c in itertools.product(range(9), repeat=3) if sum(c) == 8):
        for source, goal in itertools.permutations(range(3), 2):
            moved = counts - np.eye(3, dtype=int)[source] + np.eye(3, dtype=int)[goal]
            if moved.min() >= 0:
                assert abs(distance_to_instability(counts) - distance_to_instability(moved)) <= 1
                assert counts.argmax() == moved.argmax() or distance_to_instability(counts) == 0


def test_the_sparse_vector_answers_clear_votes_and_stops_at_its_last_abstention_or_its_cap():
    rule, clear, close = SparseVector(6000, 1, 1e-5, allowed=2, queries=5), np.array([0, 6000]), np.array([3001, 2999])
    decisions = rule.decide([clear, close, clear, close, clear], 2, b"", SeededEntropy(0))
    assert ([reply.code for reply in decisions.verdicts], decisions.events) == ([1, ABSTAIN, 1, ABSTAIN], 2)
    first = rule.decide([clear] * 3, 2, b"", SeededEntropy(0))
    second = rule.decide([clear] * 3, 2, first.state, SeededEntropy(1))
    assert len(second.verdicts) == 2
    assert json.loads(second.state)[0] == json.loads(first.state)[0]  # the threshold's noise lasts until an abstention


@pytest.mark.parametrize(
    ("chances", "scores", "events"),
    [
        ([[0.3, 0.7]], [0.3, 0.7], 0),
        ([[0.21, 0.79], [0.19, 0.81]], [0.2, 0.8], 1),
        ([[1, 0], [0, 1]], None, 2),
        ([[0.05, 0.9, 0.05]], [0.05, 0.9, 0.05], 0),
    ],
    ids=["inside a bin", "on an edge", "split", "three classes"],
)
def test_soft_labels_try_shifted_bins_and_charge_each_failure(chances, scores, events):
    counts = binned_counts(np.tile(chances, (6000 // len(chances), 1))[None])
    assert (counts.sum(axis=2) == 6000).all()
    decisions = SparseVector(6000, 1, 1e-5, 3, 10, soft=True).decide(list(counts), 3, b"", SeededEntropy(0))
    assert decisions.events == events
    assert decisions.verdicts[0].scores == (None if scores is None else pytest.approx(scores))


@pytest.mark.parametrize("seed", range(25))
def test_teachers_of_error_alpha_leave_at_most_3m_alpha_queries_with_over_a_third_wrong(seed):
    # Real teachers, on tasks from easy to hard. Every other query must then be a clear vote for the truth.
    generator = np.random.default_rng(seed)
    points = generator.normal(size=(1300, 2))
    labels = (points @ generator.normal(size=2) > 0) ^ (generator.random(1300) < generator.uniform(0, 0.15))
    options = {"epsilon": 8, "classes": [False, True], "rule": "gaussian", "dataset": "d", "insecure_seed": seed}
    table = {"a": points[:1000, 0], "b": points[:1000, 1], "y": labels[:1000]}
    teachers = reticent.teach(table, target="y", teachers=int(generator.integers(10, 60)), **options).stored.secret
    inputs = teachers._read(read_table({"a": points[1000:, 0], "b": points[1000:, 1]}))
    alpha = (teachers._ensembles[0].probabilities(inputs).argmax(axis=2) != labels[1000:, None]).mean()
    counts = teachers._ensembles[0].counts(inputs)
    wrong = counts[np.arange(300), 1 - labels[1000:]] / counts.sum(axis=1)
    assert 0 < (wrong > 1 / 3).sum() <= 3 * 300 * alpha < 300


def spent_delta(receipt, epsilon):
    """The δ at `epsilon` of everything in a receipt, priced by dp-accounting."""
    mu = math.sqrt(sum(paid.mu**2 for paid in receipt.slices))
    keys, rules = sum(paid.delta for paid in receipt.slices), receipt.rules
    if rules and rules[0].name == "stable":
        (order,) = {rule.order for rule in rules}
        renyi = order * mu**2 / 2 + sum(rule.kappa * rule.allowed / (order - 1) for rule in rules)
        return dp_accounting.rdp.rdp_privacy_accountant.compute_delta([order], [renyi], epsilon)[0] + keys
    apart = [rule for rule in rules if rule.name == "sparse-vector"]
    curve = dp_accounting.pld.privacy_loss_mechanism.GaussianPrivacyLoss(standard_deviation=1 / mu)
    return (
        curve.get_delta_for_epsilon(epsilon - sum(rule.epsilon for rule in apart))
        + keys
        + sum(rule.delta for rule in apart)
    )


@pytest.mark.parametrize("rule", ["stable", "gaussian", "sparse-vector"])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (reticent.teach, {"classes": ["no", "yes"]}),
        (reticent.teach, {"fallback": 0.3, "target": ["repaid", "home"]}),
        (reticent.train, {"method": "votes", "estimate": True, "target": ["repaid", "home"], "teacher": "neighbours"}),
    ],
    ids=["teach", "teach two targets with a fallback", "train two targets"],
)
def test_a_rule_and_the_slices_beside_it_fit_the_guarantee(rule, make, options):
    options = {"target": "repaid", "epsilon": 100 if rule == "sparse-vector" else 8, "delta": 1e-5, **options}
    receipt = make(loans(4000, 0), rule=rule, dataset="d", insecure_seed=0, **options).receipt
    assert (
        spent_delta(receipt, receipt.epsilon)
        <= 1e-5
        < spent_delta(
            receipt, 0.7 * receipt.epsilon - 1e-3 if rule != "sparse-vector" else sum(r.epsilon for r in receipt.rules)
        )
    )
