"""The sampler against the normal law itself, OpenDP and mpmath. Each chi-square test has a false-alarm rate of 1e-4."""

import copy
import multiprocessing
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

from reticent.privacy import noise as normal
from reticent.privacy.noise import Entropy, SeededEntropy, rounded_normal

FALSE_ALARM = 1e-4


def fit_to_normal(draws, centre, sigma):
    """The p-value against the exact law of a rounded normal."""
    edges = np.unique(np.round(centre + sigma * np.linspace(-3.3, 3.3, 41))) + 0.5
    chances = np.diff(stats.norm.cdf(np.r_[-np.inf, edges, np.inf], centre, sigma))
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(chances))
    usable = chances * len(draws) > 5
    return stats.chisquare(counts[usable], chances[usable] / chances[usable].sum() * counts[usable].sum()).pvalue


@pytest.mark.parametrize(("centre", "sigma"), [(0, 0.4), (0.3, 1), (-7.5, 2.5), (1e12, 40), (3, 2.0**30)])
def test_draws_follow_the_rounded_normal(centre, sigma):
    draws = rounded_normal(np.full(300_000, centre), sigma, SeededEntropy(1))
    assert fit_to_normal(draws, centre, sigma) > FALSE_ALARM
    assert fit_to_normal(draws, centre, sigma * 1.02) < FALSE_ALARM  # the test can tell


def test_far_tails_are_as_heavy_as_they_should_be():
    draws = rounded_normal(np.zeros(2_000_000), 1000, SeededEntropy(2))
    beyond = int((np.abs(draws) > 4000).sum())
    assert stats.binomtest(beyond, len(draws), 2 * stats.norm.sf(4.0005)).pvalue > FALSE_ALARM


def test_the_rational_path_alone_follows_the_same_law(monkeypatch):
    monkeypatch.setattr(normal, "_KEEP_MARGIN", 2.0)
    monkeypatch.setattr(normal, "_ROUND_MARGIN", 2.0)
    draws = rounded_normal(np.full(1500, 0.25), 1.5, SeededEntropy(3))
    assert fit_to_normal(draws, 0.25, 1.5) > FALSE_ALARM


def test_floats_and_rationals_decide_alike_on_the_same_bits(monkeypatch):
    centres = np.linspace(-5, 5, 200)
    fast = normal._draw_some(centres, 3.7, SeededEntropy(4))
    monkeypatch.setattr(normal, "_KEEP_MARGIN", 2.0)
    monkeypatch.setattr(normal, "_ROUND_MARGIN", 2.0)
    assert np.array_equal(fast, normal._draw_some(centres, 3.7, SeededEntropy(4)))


def test_the_last_digit_is_uniform_where_floats_run_out():
    draws = rounded_normal(np.zeros(4000), 2.0**51, SeededEntropy(5))
    assert stats.chisquare(np.bincount(draws % 8)).pvalue > FALSE_ALARM


@pytest.mark.parametrize("power", [Fraction(0), Fraction(1, 3), Fraction(9, 2), Fraction(50)])
def test_series_bounds_enclose_exp(power):
    low, high = normal._exp_bounds(power, 24)
    with mpmath.workdps(120):
        exact = mpmath.exp(mpmath.mpf(power.numerator) / power.denominator)
        assert mpmath.mpf(low.numerator) / low.denominator <= exact <= mpmath.mpf(high.numerator) / high.denominator


def test_draws_match_opendp():
    # OpenDP takes no seed, so this one test is random; its false-alarm rate is 1e-9.
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l2_distance(T=float)
    theirs = np.round(dp.m.make_gaussian(*space, scale=20.0)([0.0] * 8000))
    ours = rounded_normal(np.zeros(100_000), 20.0, SeededEntropy(6))
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-9
    assert stats.ks_2samp(ours * 1.4, theirs).pvalue < 1e-9


def test_bounded_integers_are_uniform_even_for_an_awkward_bound():
    bound = 3 * 2**61  # a plain remainder would favour the lower two thirds by half
    assert stats.chisquare(np.bincount(SeededEntropy(7).below(bound, 30_000) // 2**61)).pvalue > FALSE_ALARM


def draw(entropy, results=None):
    noise = tuple(rounded_normal(np.zeros(8), 1e6, entropy).tolist())
    return results.put(noise) if results else noise


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_a_copy_and_a_pickle_never_repeat_noise():
    entropy = Entropy()
    draws = [draw(entropy)]  # anything buffered would be there by now
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    copies = [copy.deepcopy(entropy), pickle.loads(pickle.dumps(entropy))]
    children = [context.Process(target=draw, args=(entropy, results)) for _ in range(2)]
    for child in children:
        child.start()
    draws += [results.get(timeout=60) for _ in children] + [draw(other) for other in [*copies, entropy]]
    for child in children:
        child.join()
    assert len(set(draws)) == 6


def test_seeded_entropy_cannot_be_copied():
    with pytest.raises(TypeError, match="repeat its noise"):
        copy.deepcopy(SeededEntropy(0))


@pytest.mark.parametrize(("centre", "sigma"), [(np.nan, 1), (np.inf, 1), (0, 0), (0, np.nan)])
def test_senseless_arguments_are_refused(centre, sigma):
    with pytest.raises(ValueError, match="must be"):
        rounded_normal([centre], sigma, Entropy())


def test_seeded_bytes_are_those_of_numpy_however_they_are_asked_for():
    entropy, generator = SeededEntropy(3), np.random.default_rng(3)
    counts = [*np.random.default_rng(0).integers(0, 40, 1000).tolist(), 0, 10_001, 1, 4096, 3]
    assert [entropy.bytes(count) for count in counts] == [generator.bytes(count) for count in counts]
