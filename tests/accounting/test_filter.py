"""The privacy filter against two independent checks: the dp-accounting library, and the best adaptive attacker."""

import functools
import itertools
import math

import numpy as np
import pytest
from dp_accounting.pld import common
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy.optimize import brentq
from scipy.stats import norm

from reticent.accounting.curves import epsilon_for
from reticent.accounting.filter import Filter, Spend
from reticent.accounting.guarantee import Cost, Guarantee
from reticent.ledger.history import Account, Cap, Release
from reticent.privacy.noise import Entropy
from reticent.training.rules import RULES, RuleRequest, open_budget

STEP = 0.004
LOSSES = np.arange(-8, 12, STEP)


def priced(epsilon, rule="gaussian", delta=1e-6, shows_keys=True):
    guarantee = Guarantee(epsilon, delta)
    return guarantee, open_budget(guarantee, Entropy(), RuleRequest(rule), shows_keys=shows_keys).cost


def pure_part(cost):
    """As randomised response. For a Rényi cost, it has exactly that divergence at its order, and a far larger loss
    than a Gaussian would."""
    if cost.order is None:
        return cost.epsilon

    def divergence(epsilon):
        moment = np.logaddexp(cost.order * epsilon, (1 - cost.order) * epsilon) - np.logaddexp(0, epsilon)
        return moment / (cost.order - 1)

    return brentq(lambda epsilon: divergence(epsilon) - cost.order * cost.mu**2 / 2, 1e-9, 100)


def worst_delta(epsilon, costs, admits):
    """Of an attacker who sees the exact privacy loss before choosing each run, by dynamic programming."""

    def before(cost, value):
        if cost.order is None and cost.mu:
            offsets = np.arange(-500, 501) * STEP
            weights = norm.pdf(offsets, cost.mu**2 / 2, cost.mu)
            value = np.correlate(np.pad(value, 500, "edge"), weights / weights.sum(), "valid")
        if pure := pure_part(cost):
            up, down = (np.interp(LOSSES + sign * pure, LOSSES, value) for sign in (1, -1))
            value = down + (up - down) / (1 + math.exp(-pure))
        return value + (cost.delta + cost.key_delta) * (1 - value)

    @functools.cache
    def best(counts):
        value = np.maximum(0, -np.expm1(epsilon - LOSSES))
        for place, cost in enumerate(costs):
            if admits(counts, place):
                value = np.maximum(value, before(cost, best(tuple(n + (at == place) for at, n in enumerate(counts)))))
        return value

    return float(np.interp(0, LOSSES, best((0,) * len(costs))))


@pytest.mark.parametrize(("epsilon", "delta"), [(3, 1e-5), (2, 1e-2)])
def test_no_adaptive_choice_of_runs_passes_the_cap(epsilon, delta):
    runs = [priced(1, delta=delta / 10), priced(0.55, delta=delta / 100), priced(0.9, "stable", delta / 100)]
    runs += [priced(0.6, "sparse-vector", delta / 20), (Guarantee(0.8, delta / 20), Cost(0, None, 0.8, delta / 20))]
    costs, cap = [cost for _, cost in runs], Filter(epsilon, delta)

    def admits(counts, place):
        spends = [Spend.of(cost, count) for cost, count in zip(costs, counts, strict=True) if count]
        return cap.admits(functools.reduce(Spend.plus, spends, Spend()), *runs[place])

    assert 0.7 * delta < worst_delta(epsilon, costs, admits) <= delta


def test_the_attacker_breaks_a_cap_that_only_checks_the_total():
    """So the test above can fail, and the total that `budget` shows could not serve as the filter."""
    costs = [Cost(0.1), Cost(epsilon=0.9)]

    def admits(counts, place):
        gaussian, pure = (count + (at == place) for at, count in enumerate(counts))
        return (epsilon_for(0.1 * math.sqrt(gaussian), 1e-5) if gaussian else 0) + 0.9 * pure <= 3

    assert worst_delta(3, costs, admits) > 1.7e-5


def by_dp_accounting(releases, delta):
    """Each run that is not Gaussian is taken as the worst that its (ε, δ) allows."""
    parts = []
    for run in releases:
        rest = run.epsilon, run.delta
        if run.cost and run.cost.is_gaussian:
            parts.append(pld.from_gaussian_mechanism(1 / run.cost.mu, value_discretization_interval=2**-7))
            rest = 0, run.cost.key_delta
        parts.append(pld.from_privacy_parameters(common.DifferentialPrivacyParameters(*rest), 2**-7))
    return functools.reduce(lambda one, other: one.compose(other), parts).get_epsilon_for_delta(delta)


def test_on_mixed_histories_the_total_is_never_less_than_dp_accounting_finds():
    generator, gaps = np.random.default_rng(0), []
    for _ in range(30):
        history = []
        for kind in generator.choice(["earlier", *RULES], generator.integers(1, 9), p=[0.1, 0.1, 0.7, 0.1]):
            epsilon, delta = generator.choice([0.25, 0.5, 1, 2]), generator.choice([1e-7, 1e-6])
            cost = None if kind == "earlier" else priced(epsilon, kind, delta, generator.random() < 0.7)[1]
            history.append(Release("", "", "", float(epsilon), float(delta), cost))
        account = Account("a", None, 20, tuple(history), 1e-5)
        gaps.append(account.epsilon_spent - by_dp_accounting(history, account.delta_spent))
    assert -1e-9 <= min(gaps) <= np.median(gaps) < 0.2


def test_the_totals_of_default_runs_are_the_reference_values():
    run = Release("", "", "", 1.0, 1e-6, priced(1)[1])
    totals = [Account("a", None, 3, (run,) * count, 1e-5).epsilon_spent for count in (2, 4, 9, 10)]
    assert totals == pytest.approx([1.278, 1.876, 2.958, 3.140], abs=1e-3)


@pytest.mark.parametrize(("rule", "shows_keys"), list(itertools.product(RULES, (False, True))))
def test_a_run_that_is_as_large_as_the_cap_fits_it_once(rule, shows_keys):
    guarantee, cost = priced(1, rule, shows_keys=shows_keys)
    assert Filter(1, 1e-6).admits(Spend(), guarantee, cost)
    assert not Filter(1, 1e-6).admits(Spend.of(cost), *priced(1e-3))


def test_small_runs_are_limited_by_their_noise_and_not_by_the_delta_for_their_keys():
    guarantee, cost = priced(0.3)
    cap, history = Cap(3, 1e-5), ()
    promised = Account("a", None, 3, history, 1e-5).runs_left(0.3)
    while (now := Account("a", None, 3, history, 1e-5).composition).admits(guarantee, rationed := now.rationed(cost)):
        history += (Release("", "", "", 0.3, 1e-6, rationed, cap),)
    assert len(history) == promised == int(Filter(3, 1e-5).mu ** 2 / cost.mu**2) > 80
    assert sum(run.cost.key_delta for run in history) <= 1e-6
