import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from sample_tables import loans
from scipy import stats

import reticent
from reticent.accounting.curves import renyi_allowance
from reticent.accounting.votes import kappa
from reticent.privacy import StableVote
from reticent.privacy.noise import SeededEntropy


def law(counts, base):
    """The chance of each class, and last of abstaining."""
    weights = [base**votes for votes in counts] + [base ** (mpmath.mpf(sum(counts)) / 2)]
    return [weight / sum(weights) for weight in weights]


def brute_force(teachers, classes, base, lam):
    """The least κ, straight from its definition."""
    base, least_factor = mpmath.mpf(base.numerator) / base.denominator, mpmath.inf
    for start in itertools.product(range(teachers + 1), repeat=classes - 1):
        if sum(start) > teachers or not start[0]:
            continue
        counts = [*start, teachers - sum(start)]  # by symmetry, the vote moves from the first class to the second
        moved = [counts[0] - 1, counts[1] + 1, *counts[2:]]
        terms = [p * (p / q) ** lam for p, q in zip(law(counts, base), law(moved, base), strict=True)]
        least_factor = min(least_factor, (1 - sum(terms[:-1])) / terms[-1])
    return float(-mpmath.log(least_factor)) if least_factor > 0 else None


@pytest.mark.parametrize(
    ("teachers", "classes", "eta", "lam", "expected"),
    [
        (12, 2, 0.2, 2, 0.294898730),
        (12, 3, 0.2, 2, 0.302481437),
        (10, 4, 0.1, 4, 0.246223010),
        (9, 5, 0.15, 3, 0.373006514),
    ],
)
def test_reference_values(teachers, classes, eta, lam, expected):
    assert kappa(teachers, classes, Fraction(math.exp(eta)), lam) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("epsilon", "lam", "abstentions"), [(1, 16, 69), (3, 6, 549)])
def test_reference_allowances(epsilon, lam, abstentions):
    charge = kappa(1000, 2, Fraction(math.exp(0.02)), lam)
    assert math.floor(renyi_allowance(epsilon, 1e-5, lam + 1) * lam / charge) == abstentions


def test_a_kappa_that_does_not_exist_is_refused():
    assert kappa(100, 2, Fraction(math.exp(0.06)), 16) is None


@pytest.mark.parametrize("seed", range(40))
def test_kappa_equals_brute_force_and_is_never_below_it(seed):
    generator = np.random.default_rng(seed)
    classes = int(generator.integers(2, 6))
    teachers, lam = int(generator.integers(2, {2: 300, 3: 26, 4: 12, 5: 8}[classes])), int(generator.integers(1, 7))
    base = Fraction(math.exp(generator.uniform(0.02, 0.9) / lam))  # with many teachers, far past what floats can do
    with mpmath.workdps(150):
        exact = brute_force(teachers, classes, base, lam)
    found = kappa(teachers, classes, base, lam)
    assert found is None if exact is None else exact <= found <= exact * (1 + 1e-9)


def test_draws_follow_the_stated_law():
    # The false-alarm rate is 1e-4.
    rule, counts = StableVote(21, 6, 5, 2, 1.0, 10**6), np.array([11, 7, 3])
    decisions = rule.decide([counts] * 20_000, rule.allowed, b"", SeededEntropy(0))
    observed = np.bincount([reply.code % 4 for reply in decisions.verdicts])
    assert (
        stats.chisquare(observed, 20_000 * np.array(law(counts.tolist(), mpmath.mpf(6) / 5), dtype=float)).pvalue > 1e-4
    )
    assert decisions.events == observed[-1]


def delta_of_repeating(rule, votes, abstentions, epsilon):
    """The exact δ of asking one two-class query until so many abstentions, when one vote moves.

    The likelihood ratio depends only on how many answers there were, and how many of them went to the first class.
    """
    base = mpmath.mpf(rule.numerator) / rule.denominator
    p, q = (np.array(law([n, rule.teachers - n], base), dtype=float) for n in (votes, votes - 1))
    answers = np.arange(int(stats.nbinom.isf(1e-14, abstentions, p[2])))
    ratio = np.log(p / q)
    # The fewest answers for the first class at which the log ratio passes ε.
    fewest = np.floor((epsilon - abstentions * ratio[2] - answers * ratio[1]) / (ratio[0] - ratio[1]))
    under_p, under_q = (
        stats.nbinom.pmf(answers, abstentions, r[2]) @ stats.binom.sf(fewest, answers, r[0] / (r[0] + r[1]))
        for r in (p, q)
    )
    return under_p - math.exp(epsilon) * under_q + 1e-14


def test_a_repeated_close_vote_stays_within_the_printed_guarantee_and_not_by_much():
    options = {"epsilon": 1, "delta": 1e-5, "classes": ["no", "yes"], "teachers": 1000, "dataset": "d"}
    model = reticent.teach(loans(1000, 0), target="repaid", **options)
    rule, receipt = model.stored.rule, model.receipt
    worst = [
        max(delta_of_repeating(rule, n, t, receipt.epsilon) for n in range(400, 601, 10))
        for t in (rule.allowed, int(1.4 * rule.allowed))
    ]
    assert worst[0] <= receipt.delta < worst[1]
