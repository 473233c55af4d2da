"""Caps on (ε, δ), and caps for each person."""

import contextlib
import multiprocessing
import os
import re
import shutil
import signal
import sqlite3
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from sample_tables import loans, with_people
from test_ledger_copies import records

import reticent
from reticent import BudgetError, InputError, Ledger
from reticent.accounting.guarantee import Guarantee
from reticent.forecast.routes import Outlook
from reticent.ledger import units
from reticent.ledger.database import transaction
from reticent.ledger.layout import ADDED_TABLES
from reticent.ledger.maintenance import move_ledger
from reticent.privacy.budget import gaussian_cost

FORK = multiprocessing.get_context("fork")


def charge(ledger, people=(), epsilon=1, dataset="a"):
    """As a default run of `train` would. Returns the people who take part."""
    guarantee, ids = Guarantee(epsilon, 1e-6), [str(person) for person in people]
    roll = units.UnitCharges(lambda: [ids])
    ledger.charge(dataset, "id", guarantee, "train", gaussian_cost(guarantee, shows_keys=True), roll)
    if not roll.is_charged:
        return set(people)
    return {people[row] for row in roll.rows_of_payers(pa.array(ids, pa.string()).dictionary_encode())}


def as_an_earlier_version_left_it(ledger):
    with transaction(ledger.location) as session:
        for name in ADDED_TABLES:
            session.execute(f"DROP TABLE {name}")
            session.execute("DELETE FROM settings WHERE name = ?", (f"table {name}",))
        session.execute("UPDATE settings SET value = '1' WHERE name = 'format_version'")


def format_of(ledger):
    with transaction(ledger.location) as session:
        return int(session.execute("SELECT value FROM settings WHERE name = 'format_version'").fetchone()[0])


def test_a_cap_of_three_admits_nine_default_runs_and_refuses_the_tenth(ledger, cli):
    with_people(loans(3000, 0), 0, 1).rename(columns={"person": "id"}).to_csv("a.csv", index=False)
    train = "train a.csv --target repaid --unit id --epsilon 1 --out"
    assert cli("budget --dataset a --cap 3 --cap-delta 1e-5 --json").json["runs_left"] == 9
    for _ in range(8):
        charge(ledger)
    ninth, tenth = cli(train, "model"), cli(train, "tenth")
    assert (ninth.status, tenth.status, len({run.cost for run in ledger.account("a").history})) == (0, 3, 1)
    shown = cli("budget --dataset a --json").json
    assert [shown[key] for key in ("epsilon_spent", "delta_spent", "runs_left", "cap_changed")] == [2.958, 1e-5, 0, 0]
    [advised] = re.findall(r"room to train at epsilon ([\d.]+) or", tenth.err)
    cli(train.replace("--epsilon 1", f"--epsilon {advised}"), "smaller")
    assert ledger.account("a").history[9].epsilon == float(advised)

    assert "set or changed after" in cli("budget --dataset a --cap 4").out
    assert cli("report model --out page.html").status == 0
    page = " ".join(Path("page.html").read_text().split())
    assert all(words in page for words in ("ε = 4 and δ = 1e-05", "set or changed after", "more runs of train"))
    assert "cap of ε = 4 applies" not in page


@pytest.mark.parametrize("per_unit", [False, True])
@pytest.mark.parametrize(("cap", "is_passed"), [((3, 1e-5), False), ((1.1, 1e-5), True), ((30, 1e-7), True)])
def test_a_cap_below_what_was_spent_is_not_shown_as_a_guarantee(ledger, cli, cap, is_passed, per_unit):
    ledger.set_cap("a", 4, 1e-5, per_unit=per_unit)
    for _ in range(2):
        charge(ledger, [1])
    ledger.set_cap("a", *cap)
    shown = " ".join(cli("budget --dataset a").out.split())
    assert ("no guarantee" in shown, "It holds" in shown) == (is_passed, not is_passed)


def test_a_plan_says_how_many_runs_fit(ledger, cli, monkeypatch):
    monkeypatch.setattr("reticent.api.planning._outlook", lambda *_: Outlook())  # the rehearsals take seconds
    ledger.set_cap("a", 3, 1e-5)
    charge(ledger)
    assert cli("plan --rows 1000 --epsilon 1 --dataset a --json").json["runs_left"] == 8
    assert "room for 2 more runs of train at epsilon 2" in cli("plan --rows 1000 --epsilon 2 --dataset a").out


def test_teachers_and_students_share_a_cap(ledger):
    ledger.set_cap("a", 3, 1e-5)
    charge(ledger)
    rows = loans(600, 0).assign(id=range(600))
    reticent.teach(
        rows, target="repaid", unit="id", classes=["no", "yes"], epsilon=1, teachers=200, dataset="a", jobs=1
    )
    student, teachers = (run.cost for run in ledger.account("a").history)
    assert (student.is_gaussian, teachers.is_gaussian, ledger.account("a").runs_left()) == (True, False, 3)


def test_a_run_draws_no_more_delta_for_keys_than_it_was_charged(files, ledger, cli):
    ledger.set_cap("loans", 30, 1e-5)
    slices = cli("train loans.csv --target repaid --epsilon 1 --out model --json").json["slices"]
    [run] = ledger.account("loans").history
    assert 0 < sum(event["delta"] for event in slices) <= run.cost.key_delta < 1e-8
    assert sum(e["releases"] * (e["sensitivity"] / e["sigma"]) ** 2 for e in slices) <= run.cost.mu**2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cap-delta 1e-5", "Name it with --dataset"),
        ("--dataset a --per-unit", "Add --cap"),
        ("--dataset a --no-cap --cap-delta 1e-5", "Add --cap"),
        ("--dataset a --cap 1 --cap-delta 0", "Try 1e-5"),
        ("--dataset a --cap 1 --cap-delta nan", "Try 1e-5"),
        ("--dataset a --cap 1e300 --per-unit", "at most 1e+09"),
        ("--dataset rows --cap 1 --per-unit", "rows have no ids"),
    ],
)
def test_a_cap_that_makes_no_sense_changes_nothing(ledger, cli, options, cause):
    ledger.charge("rows", None, Guarantee(1, 1e-6), "train")
    before, outcome = records(ledger), cli(f"budget {options}")
    assert (outcome.status, cause in outcome.err, records(ledger)) == (2, True, before), outcome.err


def test_runs_of_an_earlier_version_come_off_the_cap_in_full(any_ledger):
    charge(any_ledger)
    as_an_earlier_version_left_it(any_ledger)
    assert any_ledger.backup("before.db")["releases"] == Ledger("before.db").account("a").epsilon_spent == 1
    charge(any_ledger)
    assert (any_ledger.account("a").epsilon_spent, format_of(any_ledger)) == (2, 3)
    account = any_ledger.set_cap("a", 3, 1e-5)
    assert (account.runs_left(), account.cap_changed, format_of(any_ledger)) == (3, True, 3)
    assert 1.87 < account.epsilon_spent < 1.89
    any_ledger.set_cap("a", 3, 1e-6)
    with pytest.raises(BudgetError, match="earlier version charged come off the cap in full"):
        charge(any_ledger)


def test_each_person_pays_until_they_cannot_and_newcomers_go_on(ledger):
    ledger.set_cap("a", 1.7, per_unit=True)  # three runs each
    assert [charge(ledger, range(100 * month)) for month in range(6)] == [
        set(range(100 * max(0, month - 3), 100 * month)) for month in range(6)
    ]
    assert charge(ledger, range(500), epsilon=0.3) == set(range(500))
    assert ledger.account("a").epsilon_spent == 1.7
    with pytest.raises(BudgetError, match="not even a newcomer"):
        charge(ledger, [999], epsilon=2)
    with pytest.raises(InputError, match="Pass --unit id"):
        ledger.charge("a", None, Guarantee(1, 1e-6), "train")


def test_spend_that_recorded_no_ids_counts_against_everyone_and_no_change_of_cap_forgets_any(ledger):
    charge(ledger)
    ledger.set_cap("a", 1.7, per_unit=True)
    assert [charge(ledger, [1]) for _ in range(3)] == [{1}, {1}, set()]
    assert ledger.set_cap("a", None).epsilon_spent == 4
    charge(ledger)
    ledger.set_cap("a", 1.7, per_unit=True)
    assert [charge(ledger, [1, 2]) for _ in range(2)] == [{2}, set()]
    assert ledger.set_cap("a", 2).per_unit
    assert charge(ledger, [1, 2]) == {2}
    assert ledger.account("a").epsilon_spent > 2  # which is all that can be said without looking at anyone


def test_the_ledger_holds_no_id_and_does_not_grow_with_the_runs(ledger):
    people, sizes = [f"patient-{number}" for number in range(3000)], []
    for dataset in "ab":
        ledger.set_cap(dataset, 3, per_unit=True)
        charge(ledger, people, dataset=dataset)
    one, other = ({row[3][:16] for row in records(ledger)["units"] if row[0] == name} for name in "ab")
    for _ in range(8):
        charge(ledger, people)
        sizes.append(os.path.getsize(ledger.location))
    assert (b"patient-" in Path(ledger.location).read_bytes(), one & other) == (False, set())
    assert sizes[-1] - sizes[0] <= 4096


def test_four_racing_processes_pass_neither_kind_of_cap(any_ledger):
    any_ledger.set_cap("all", 3, 1e-5)
    any_ledger.set_cap("each", 1.7, per_unit=True)
    start, results = FORK.Barrier(4), FORK.SimpleQueue()

    def race(number):
        start.wait()
        paid = []
        for _ in range(3):
            paid += charge(any_ledger, range(10 * number, 10 * number + 30), dataset="each")
            with contextlib.suppress(BudgetError):
                paid += charge(any_ledger, ["all"], dataset="all")
        results.put(paid)

    racers = [FORK.Process(target=race, args=(number,)) for number in range(4)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * 4
    assert Counter(who for _ in racers for who in results.get()) == {"all": 9} | dict.fromkeys(range(60), 3)


def test_a_process_that_is_killed_while_charging_charges_no_one(any_ledger):
    any_ledger.set_cap("a", 1, per_unit=True)
    charge(any_ledger, range(100))
    before, write = records(any_ledger), units._write

    def die_halfway():
        units._write = lambda *given: write(*given) if given[2] < 8 else os.kill(os.getpid(), signal.SIGKILL)
        charge(any_ledger, range(200))

    (victim := FORK.Process(target=die_halfway)).start()
    victim.join()
    assert (victim.exitcode, records(any_ledger)) == (-signal.SIGKILL, before)
    assert charge(any_ledger, range(200)) == set(range(100, 200))


@pytest.mark.parametrize("damage", ["DELETE FROM units", "UPDATE units SET records = substr(records, 49)"])
def test_a_damaged_record_of_people_is_refused(ledger, damage):
    ledger.set_cap("a", 1, per_unit=True)
    charge(ledger, range(1000))
    with transaction(ledger.location) as session:
        session.execute(f"{damage} WHERE shard = 7")
    with pytest.raises(InputError, match="damaged"):
        charge(ledger, range(1000))


def test_moves_and_backups_keep_each_persons_spend_and_do_not_count_the_people(ledger, pgbouncer_ledger):
    ledger.set_cap("a", 1, per_unit=True)
    charge(ledger, range(3))
    assert move_ledger(ledger, pgbouncer_ledger)["units"] == units.SHARDS
    assert charge(pgbouncer_ledger, range(5)) == {3, 4}
    pgbouncer_ledger.backup("copy.db")
    assert (charge(Ledger("copy.db"), range(6)), format_of(Ledger("copy.db"))) == ({5}, 3)


def test_a_ledger_of_the_first_format_takes_a_cap_and_keeps_every_row():
    shutil.copy(Path(__file__).parents[1] / "formats/1/ledger.db", "ledger.db")
    with contextlib.closing(sqlite3.connect("ledger.db")) as old:
        before = {name: sorted(old.execute(f"SELECT * FROM {name}")) for name in ("releases", "counters", "replies")}
    assert Ledger().set_cap("a", 53, 1.1e-5).runs_left(1) == 9  # it had spent (50, 1e-6)
    assert before.items() <= records(Ledger()).items()


def test_the_pinned_ledger_still_knows_its_people():
    """If this fails, a change to hashing or to the spelling of ids has given everyone a new budget."""
    shutil.copy(Path(__file__).parents[1] / "formats/2/ledger.db", "ledger.db")
    assert charge(Ledger(), ["7", "é", "007", "True", "new"], dataset="people") == {"new"}
    assert (Ledger().account("students").epsilon_spent, Ledger().account("students").runs_left()) == (2.288, 2)
