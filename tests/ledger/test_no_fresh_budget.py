"""No ordinary slip may give the same people a fresh budget."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sample_tables import loans

import reticent
from reticent import BudgetError, InputError
from reticent.accounting.guarantee import Guarantee
from reticent.ledger.units import UnitCharges
from reticent.privacy.budget import gaussian_cost
from reticent.tables import text_array
from reticent.tables.units import folded_ids

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
TRAIN = "--target repaid --epsilon 1 --out"


def test_under_a_cap_a_new_account_must_be_named(files, cli, ledger):
    ledger.set_cap("loans", 1)
    assert cli(f"train loans.csv {TRAIN} first").status == 0
    shutil.copy("loans.csv", "loans_copy.csv")
    for line in (f"train loans_copy.csv {TRAIN} second", "guard loans_copy.csv --target repaid --out second"):
        assert (refused := cli(line)).status == 2 and "--dataset loans" in refused.err
    assert cli(f"train loans_copy.csv {TRAIN} second --dataset others").status == 0


def test_continuing_and_evaluating_charge_the_models_account(files, cli, ledger):
    assert cli(f"train loans.csv {TRAIN} first").status == 0
    assert cli(f"train test.csv --from first {TRAIN} second").status == 0
    assert cli("evaluate second --data test.csv --epsilon 1").status == 0
    assert [(account.name, account.epsilon_spent) for account in ledger.accounts()] == [("loans", 3)]
    assert cli("evaluate second --data test.csv --epsilon 1 --ledger elsewhere.db").status == 0
    assert [account.name for account in reticent.Ledger("elsewhere.db").accounts()] == ["test"]


def test_a_model_shows_that_a_ledger_is_an_old_copy(files, cli, ledger):
    cli(f"train loans.csv {TRAIN} first")
    ledger.backup("monday.db")
    cli(f"train loans.csv {TRAIN} second")
    refused = cli("evaluate second --data test.csv --epsilon 1 --ledger monday.db")
    assert refused.status == 2 and "old copy" in refused.err


def test_an_old_copy_never_vouches_for_its_cap(files, cli, ledger):
    ledger.set_cap("loans", 1, 1e-5)
    cli("describe loans.csv --epsilon 0.2 --out first")
    ledger.backup("monday.db")
    assert cli("describe loans.csv --epsilon 0.9 --out second").status == 0
    line = "train loans.csv --target repaid --epsilon 0.9 --profile second --out model --ledger monday.db"
    assert (refused := cli(line)).status == 2 and "old copy" in refused.err
    assert cli(f"{line} --dataset loans --json").json["epsilon"] == 1.8


def test_a_models_account_does_not_get_round_the_cap_of_the_rows(files, cli, ledger):
    cli(f"train loans.csv {TRAIN} first")
    ledger.set_cap("test", 0.1)
    for line in (f"train test.csv --from first {TRAIN} second", "drift first --data test.csv --epsilon 1"):
        assert (refused := cli(line)).status == 2 and "cap of their own" in refused.err
        assert cli(f"{line} --dataset test").status == 3


def test_a_deleted_ledger_is_refused_until_its_marker_is_deleted_too(ledger):
    ledger.set_cap("loans", 1)
    Path(ledger.location).unlink()
    for _ in range(2):
        with pytest.raises(InputError, match=r"deleted or moved.*ledger\.db-created"):
            ledger.accounts()
    Path(f"{ledger.location}-created").unlink()
    assert ledger.accounts() == []


def test_delta_is_at_most_one_in_a_thousand(files, cli, ledger):
    for line in (f"train loans.csv {TRAIN} m --delta 0.9", "budget --dataset d --cap 1 --cap-delta 0.002"):
        assert (refused := cli(line)).status == 2 and "at most 0.001" in refused.err
    assert ledger.set_cap("d", 100).runs_left(1, 4e-4) == 2
    for _ in range(2):
        ledger.charge("d", None, Guarantee(1, 4e-4), "train")
    with pytest.raises(BudgetError, match=r"at most 0\.001"):
        ledger.charge("d", None, Guarantee(1, 4e-4), "train")


def payers(ledger, ids, epsilon=3):
    run, roll = Guarantee(epsilon, 1e-6), UnitCharges(lambda: [list(ids)])
    ledger.charge("people", "person", run, "train", gaussian_cost(run, shows_keys=True), roll)
    return [ids[at] for at in roll.rows_of_payers(folded_ids(text_array(ids)).dictionary_encode())]


def test_an_id_keeps_its_spend_without_its_zeros_or_its_case(any_ledger):
    any_ledger.set_cap("people", 3, per_unit=True)
    assert payers(any_ledger, ["007", "Ab1"]) == ["007", "Ab1"]
    assert payers(any_ledger, ["7", "AB1", "ab01", "70"]) == ["70"]


@pytest.fixture
def format_2():
    """Its 1,200 people have each spent their whole cap."""
    shutil.copytree(Path(__file__).parents[1] / "formats/2/people", "old")
    return reticent.Ledger("old/ledger.db"), pd.read_csv("old/ids.csv", dtype=str).person


RESPELLINGS = [
    lambda ids: ids,
    lambda ids: ids.str.upper(),
    lambda ids: ids.str.lower().str.replace(r"(?<!\d)0+(?=\d)", "", regex=True),
    lambda ids: ids.str.replace(r"\d+", lambda digits: digits[0].zfill(9), regex=True),
]


@pytest.mark.parametrize("first", RESPELLINGS)
def test_nobody_in_a_ledger_of_format_2_gets_a_fresh_budget(format_2, first):
    ledger, ids = format_2
    assert payers(ledger, [*first(ids), "newcomer"]) == ["newcomer"]
    for respelled in RESPELLINGS:
        assert payers(ledger, list(respelled(ids))) == []


def test_an_old_record_is_counted_once(format_2):
    ledger, ids = format_2
    ledger.set_cap("people", 5.5)  # which holds three runs at 3, and not four
    assert [len(payers(ledger, list(ids))) for _ in range(3)] == [1200, 1200, 0]


def test_an_old_model_charges_its_old_account(format_2):
    ledger, _ = format_2
    reticent.evaluate("old/student", data=loans(500, 1).assign(person=range(5000, 5500)), epsilon=1, ledger=ledger)
    assert [len(account.history) for account in ledger.accounts()] == [2]
