"""The coverage guarantee of docs/proofs/intervals.md, and the separate budget that it rests on."""

import math

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld import PLDAccountant
from private_rows import private
from sample_tables import costs
from scipy.stats import norm

import reticent
from reticent.targets import conformal
from reticent.targets.conformal import Intervals
from reticent.targets.distribution import Warp


def mean_miss_rate(shares, units, sigma, units_sigma, runs=1500, level=0.9):
    """Each radius is the first to miss a known share, so the true rate is known. With its standard error."""
    generator, tails = np.random.default_rng(0), np.cumsum(shares)
    counts = generator.multinomial(units, [*shares, 1 - tails[-1]], runs)[:, :-1]
    rates = []
    for own in counts + np.rint(generator.normal(0, sigma, counts.shape)):
        noisy_units = units + round(generator.normal(0, units_sigma))
        family = Intervals(Warp(0, 1), 0, np.arange(len(shares)), np.zeros(2), own, sigma, noisy_units, units_sigma)
        place = family.radius(level)
        rates.append(0 if place is None else tails[int(place)])
    return np.mean(rates), np.std(rates) / math.sqrt(runs)


@pytest.mark.parametrize(
    ("shares", "units", "sigma", "units_sigma"),
    [
        ([0.013] * 20, 600, 3.9, 15),  # as in training
        ([0.095] + [0.0001] * 100, 100_000, 100, 400),  # many nearly empty cells, where a lucky draw goes furthest
        ([0.9], 30, 50, 1),  # far more noise than rows
        ([0.9], 3, 4, 100),  # and in their count
        ([0.002] * 200, 50, 0.01, 0.04),  # hardly any noise
    ],
)
def test_new_rows_are_missed_no_more_often_than_promised(shares, units, sigma, units_sigma):
    """Each case has a false-alarm rate under 0.2%."""
    rate, error = mean_miss_rate(shares, units, sigma, units_sigma)
    assert rate <= 0.1 + 3 * error
    assert units < 600 or rate > 0.08


def test_without_the_allowance_for_noise_the_promise_breaks(monkeypatch):
    monkeypatch.setattr(conformal, "_overshoot", lambda sigma: -1)
    rate, error = mean_miss_rate([0.9], 30, 50, 1)
    assert rate > 0.1 + 3 * error


@pytest.mark.parametrize("sigma", [0.05, 0.3, 4, 300, 2e4])
def test_the_allowance_is_at_least_the_noise_beyond_any_point(sigma):
    steps = np.arange(1, 12 * sigma + 30)
    logs = np.log(-np.expm1(norm.logsf(steps + 0.5, 0, sigma) - norm.logsf(steps - 0.5, 0, sigma)))
    logs += norm.logsf(steps - 0.5, 0, sigma)
    for start in (0, 1, round(sigma), round(3 * sigma)):
        beyond = np.average(steps[start:], weights=np.exp(logs[start:] - logs[start:].max())) - start
        assert beyond <= conformal._overshoot(sigma) <= sigma + 1.001


def test_each_side_of_a_split_is_closed_to_the_others_budget():
    data = private({"a": np.arange(500)})
    data.count("before", 0.36)
    apart = data.set_apart(range(80, 100))
    assert apart.budget.mu == pytest.approx(0.8 * data.budget.mu)
    for closed in (data, data.part(range(79, 81)), apart.part(range(50))):
        with pytest.raises(RuntimeError, match="set apart"):
            closed.count("count", 0.1)
    assert apart.count("count", 0.9).value + data.part(range(80)).count("count", 0.6).value == pytest.approx(
        500, abs=40
    )


def test_what_any_one_unit_meets_fits_the_printed_epsilon():
    options = {"target": "cost", "task": "regression", "epsilon": 1, "dataset": "d", "estimate": True}
    receipt = reticent.train(costs(10_000, 0)[0], **options).receipt
    shared = [paid for paid in receipt.slices if paid.purpose == "count of units"]
    assert len(receipt.slices_apart) == 2
    for events in (receipt.slices, *((*shared, *own) for own in receipt.slices_apart)):
        event = GaussianDpEvent(1 / math.hypot(*(paid.mu for paid in events)))
        delta = receipt.delta - sum(paid.delta for paid in events)
        assert 0.9 < PLDAccountant(value_discretization_interval=1e-3).compose(event).get_epsilon(delta) <= 1.001
