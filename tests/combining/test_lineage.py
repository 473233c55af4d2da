"""The guarantee of a model that rests on several runs."""

import math

import pytest

from reticent.accounting.curves import delta_at, mu_for
from reticent.accounting.guarantee import Guarantee
from reticent.privacy.budget import gaussian_cost
from reticent.runs.receipt import Payer, Source, holdings, overall


def run(release, payer, dataset="patients", unit=None):
    return Source(release, dataset, release, 1.0, 1e-6, True, unit, 1000, payer)


CAPPED, ELSEWHERE = Payer("a", (1.5, 1e-5)), Payer("b", (1.5, 1e-5))


@pytest.mark.parametrize(
    ("payers", "bound"),
    [
        ([CAPPED], (1, 1e-6)),
        ([CAPPED, CAPPED, CAPPED], (1.5, 1e-5)),
        ([CAPPED, CAPPED, ELSEWHERE, ELSEWHERE], (3, 2e-5)),  # two ledgers use one name
        ([CAPPED, CAPPED, Payer("a")], (3, 3e-6)),  # the cap was changed before the last run
        ([CAPPED, CAPPED, None], (3, 3e-6)),  # an earlier version's run, perhaps on the same people
        ([Payer("a"), Payer("b")], (2, 2e-6)),
    ],
)
def test_a_cap_stands_only_for_runs_that_one_account_admitted_under_it(payers, bound):
    assert overall([run(str(place), payer) for place, payer in enumerate(payers)]) == (bound, None)


def test_runs_on_unknown_accounts_are_never_shown_as_separate_people():
    (group,) = holdings([run("old", None), run("new", CAPPED)])
    assert group.bound == (2, 2e-6)


def test_with_different_units_the_bound_is_for_a_row_and_covers_a_changed_unit():
    (epsilon, delta), unit = overall([run("a", Payer("a"), unit="patient"), run("b", Payer("b"))])
    assert (epsilon, unit) == (3, None)
    assert (2 + math.e) * 1e-6 <= delta < 4.8e-6
    # One more row can move a patient's clipped sum to its opposite, which doubles μ.
    mu = mu_for(1, 1e-6)
    assert delta_at(epsilon, math.hypot(2 * mu, mu)) <= delta


def test_a_cap_is_recorded_only_while_every_run_so_far_was_admitted_under_it(ledger):
    def charge(dataset):
        guarantee = Guarantee(1, 1e-6)
        return ledger.charge(dataset, None, guarantee, "train", gaussian_cost(guarantee, shows_keys=True)).id

    ledger.set_cap("early", 3, 1e-5)
    first, second = charge("early"), charge("early")
    ledger.set_cap("early", 2.5, 1e-5)
    third = charge("early")
    found = [Payer.of(ledger.account("early"), release) for release in (first, second, third)]
    assert found == [Payer(first, (3, 1e-5)), Payer(first, (3, 1e-5)), Payer(first)]

    before = charge("late")
    ledger.set_cap("late", 1.5, 1e-5)
    after = charge("late")
    assert Payer.of(ledger.account("late"), after) == Payer(before)
