import itertools

import dp_accounting
import mpmath
import numpy as np
import pytest
from private_rows import private
from scipy import stats

from reticent.accounting.curves import delta_at, epsilon_for, key_threshold, mu_for, sigma_for
from reticent.accounting.guarantee import EPSILON_RANGE, SMALLEST_DELTA


def exact_delta(epsilon, mu):
    with mpmath.workdps(150):
        epsilon, mu = mpmath.mpf(epsilon), mpmath.mpf(mu)
        return mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - epsilon / mu)


def test_reference_values():
    assert [mu_for(epsilon, 1e-5) for epsilon in (1, 3, 8)] == pytest.approx([0.26805, 0.71912, 1.66603], abs=1e-5)
    assert epsilon_for(10 / 20, 1e-6) == pytest.approx(2.25408465, abs=1e-7)
    assert epsilon_for(10 / 10, 1e-6) == pytest.approx(4.88655412, abs=1e-7)


@pytest.mark.parametrize(
    ("epsilon", "delta"),
    list(itertools.product([*EPSILON_RANGE, 1e-3, 0.1, 1, 8, 1000], [SMALLEST_DELTA, 1e-12, 1e-5, 0.3, 0.999])),
)
def test_calibration_is_safe_and_tight(epsilon, delta):
    mu = mu_for(epsilon, delta)
    assert exact_delta(epsilon, mu) <= delta < exact_delta(epsilon, mu * (1 + 1e-6))
    assert exact_delta(epsilon_for(mu, delta), mu) <= delta


def test_the_curve_matches_mpmath():
    generator = np.random.default_rng(0)
    for epsilon, mu in np.exp(generator.uniform([-4, -1], [2, 2], (50, 2))):
        assert delta_at(epsilon, mu) == pytest.approx(float(exact_delta(epsilon, mu)), rel=1e-10)


@pytest.mark.parametrize(("sensitivity", "releases", "epsilon"), [(1, 100, 1), (2**0.5, 30, 3)])
def test_composition_matches_dp_accounting(sensitivity, releases, epsilon):
    sigma = sigma_for(mu_for(epsilon, 1e-5), sensitivity, releases)
    accountant = dp_accounting.pld.PLDAccountant()
    accountant.compose(dp_accounting.GaussianDpEvent(sigma / sensitivity), releases)
    assert accountant.get_epsilon(1e-5) == pytest.approx(epsilon, rel=1e-3)


@pytest.mark.parametrize(("sigma", "delta", "keys"), [(0.01, 1e-6, 1), (3.3, 1e-7, 20), (150, 1e-9, 3)])
def test_the_key_threshold_is_the_least_safe_one(sigma, delta, keys):
    def chance(threshold):
        return keys * stats.norm.sf(threshold - 0.5, 1, sigma)

    threshold = key_threshold(sigma, delta, keys)
    assert chance(threshold) <= delta < chance(threshold - 1)


@pytest.mark.usefixtures("any_lone_key")
def test_a_lone_key_appears_no_more_often_than_its_delta():
    # One-sided, with a false-alarm rate of 1e-4.
    data = private({"key": np.arange(20_000)}, epsilon=0.1, delta=0.5, shows_keys=True)
    shown = data.common_keys("keys", 0.01, 1, [lambda rows: rows.text("key")])[0]
    assert stats.binomtest(len(shown), 20_000, data.budget.events[0].delta, alternative="greater").pvalue > 1e-4
    assert len(shown) > 20_000 * data.budget.events[0].delta / 2
    assert list(shown) == sorted(shown)


def test_a_budget_cannot_be_overdrawn():
    data = private({"key": ["a"]})
    data.count("first", 0.7)
    with pytest.raises(RuntimeError, match="is left"):
        data.count("second", 0.31)
    with pytest.raises(RuntimeError, match="No δ"):
        data.common_keys("keys", 0.1, 1, [lambda rows: rows.text("key")])
