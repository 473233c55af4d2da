import math
import pickle
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from processes import Python

from reticent import BudgetError, InputError, Ledger
from reticent.accounting.guarantee import Guarantee
from reticent.ledger import maintenance
from reticent.ledger.counters import hold_counter, open_counter
from reticent.ledger.keys import Key, create_key, list_keys

TENTH = Guarantee(0.1, 1e-6)


def test_spend_adds_up_as_decimals_and_stops_at_the_cap(any_ledger):
    any_ledger.set_cap("a", 0.3)
    for _ in range(3):
        any_ledger.charge("a", None, TENTH, "train")
    with pytest.raises(BudgetError, match=r"cap of 0\.3"):
        any_ledger.charge("a", None, Guarantee(1e-6, 1e-6), "train")
    account = any_ledger.account("a")
    assert (account.epsilon_spent, account.delta_spent, len(account.history)) == (0.3, 3e-6, 3)


def test_accounts_are_separate_and_copies_of_the_handle_share_them(any_ledger):
    pickle.loads(pickle.dumps(any_ledger)).charge("a", None, TENTH, "train")
    Ledger(any_ledger).charge("b", "patient", Guarantee(2, 1e-6), "train")
    assert [(a.name, a.unit, a.epsilon_spent) for a in any_ledger.accounts()] == [("a", None, 0.1), ("b", "patient", 2)]


def test_an_account_has_one_unit(any_ledger):
    any_ledger.charge("a", "patient", TENTH, "train")
    with pytest.raises(InputError, match="Pass --unit patient"):
        any_ledger.charge("a", None, TENTH, "train")


def test_a_release_without_a_bound_is_recorded_and_is_refused_under_a_cap(any_ledger):
    any_ledger.charge("a", None, None, "seeded")
    assert any_ledger.set_cap("a", 5).epsilon_spent == math.inf
    for guarantee in (None, TENTH):
        with pytest.raises(BudgetError):
            any_ledger.charge("a", None, guarantee, "train")


def test_the_advice_for_an_account_without_a_bound_works(ledger, cli):
    ledger.charge("my rows", None, None, "guard")
    assert "any cap refuses every run" in cli("budget --cap 5 --dataset", "my rows").err
    with pytest.raises(BudgetError, match="no privacy bound since the run 'guard'") as refusal:
        ledger.charge("my rows", None, TENTH, "train")
    [advice] = re.findall("`reticent (.*?)`", str(refusal.value))
    assert cli("", *shlex.split(advice)).status == 0
    assert ledger.charge("my rows", None, TENTH, "train").epsilon == 0.1


def test_a_ledger_in_memory_is_refused():
    with pytest.raises(InputError, match="would forget"):
        Ledger(":memory:")


def test_foreign_damaged_and_newer_files_are_refused_untouched(tmp_path):
    ledger = Ledger("ledger.db")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    (tmp_path / "text.db").write_text("not a database " * 20)
    ledger.accounts()
    with closing(sqlite3.connect(ledger.location)) as ours, ours:
        ours.execute("UPDATE settings SET value = '99'")
    for name, cause in [("other.db", "another program"), ("text.db", "cannot be used"), ("ledger.db", "Upgrade")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            Ledger(name).accounts()
        assert (tmp_path / name).read_bytes() == before


def test_a_counter_keeps_its_count_state_and_replies_together(any_ledger):
    open_counter(any_ledger, "m", any_ledger.charge("a", None, TENTH, "teach").id, "queries", 5, b"start")
    with hold_counter(any_ledger, "m") as counter:
        counter.settle(2, b"next")
        counter.remember({b"row": b"yes"})
    with pytest.raises(BudgetError), hold_counter(any_ledger, "m") as counter:
        counter.settle(1, b"lost")
        counter.remember({b"other": b"no"})
        counter.settle(3)
    with hold_counter(any_ledger, "m") as counter:
        assert (counter.used, counter.state, counter.recall([b"row", b"other"])) == (2, b"next", {b"row": b"yes"})


RACER = """
import os, time
from reticent import BudgetError, Ledger
from reticent.accounting.guarantee import Guarantee
while not os.path.exists("go"):
    time.sleep(0.005)
Ledger().set_cap("a", 5)
for _ in range(40):
    try:
        print(Ledger().charge("a", None, Guarantee(0.1, 1e-9), "race").id)
    except BudgetError:
        pass
"""


def test_racing_processes_make_the_tables_once_and_never_pass_the_cap(any_ledger):
    racers = [Python(RACER) for _ in range(6)]
    Path("go").touch()
    assert [racer.wait() for racer in racers] == [0] * 6
    granted = [line for racer in racers for line in racer.output.split()]
    assert sorted(granted) == sorted(release.id for release in any_ledger.account("a").history)
    assert len(granted) == 50


def test_a_rate_limit_allows_a_seconds_worth_at_once_and_then_its_rate():
    key = Key("a", "", 0, 0, None, 0, 4.0, 0.0)
    assert [key.admit(100) for _ in range(5)] == [0, 0, 0, 0, 0.25]
    assert sum(key.admit(100 + step / 100) == 0 for step in range(1, 1001)) == 40


def filled(ledger):
    ledger.set_cap("a", 3)
    open_counter(ledger, "m", ledger.charge("a", "patient", TENTH, "teach").id, "queries", 5, b"\0start")
    with hold_counter(ledger, "m") as counter:
        counter.settle(2)
        counter.remember({b"row": b"\xff"})
    create_key(ledger, "clinic", quota=9, rate=0.5)
    return ledger.accounts(), list_keys(ledger)


def test_a_ledger_moves_whole_and_the_old_one_is_retired(ledger, postgres_ledger, cli):
    before = filled(ledger)
    assert cli("move-ledger --to", postgres_ledger.location).status == 0
    assert (postgres_ledger.accounts(), list_keys(postgres_ledger)) == before
    with hold_counter(postgres_ledger, "m") as counter:
        assert (counter.used, counter.state, counter.recall([b"row"])) == (2, b"\0start", {b"row": b"\xff"})
    assert "retired" in cli("budget").err
    assert "has been moved" in cli("move-ledger --to second.db").err


def test_a_move_that_is_cut_short_leaves_no_live_ledger_until_it_is_finished(ledger, postgres_ledger, monkeypatch):
    before, copy = filled(ledger), maintenance.copy_records

    def fail_at_the_end(old, new):
        copy(old, new)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(maintenance, "copy_records", fail_at_the_end)
        maintenance.move_ledger(ledger, postgres_ledger)
    for either in (ledger, postgres_ledger):
        with pytest.raises(InputError, match="move is unfinished"):
            either.charge("a", "patient", TENTH, "train")
    maintenance.move_ledger(ledger, postgres_ledger)
    assert postgres_ledger.accounts() == before[0]


def test_a_ledger_in_use_is_never_moved_onto(ledger):
    before = filled(ledger)
    Ledger("other.db").set_cap("b", 1)
    with pytest.raises(InputError, match="never merged"):
        maintenance.move_ledger(ledger, Ledger("other.db"))
    assert ledger.accounts() == before[0]


def test_an_audit_says_if_the_named_ledger_does_not_know_the_model(files, cli, monkeypatch):
    assert cli("guard loans.csv --target repaid --out guarded --ledger own.db").status == 0
    monkeypatch.setenv("RETICENT_LEDGER", "mysql://unusable")
    audit = "audit guarded test.csv --attack simba --queries 4 --rows 4 --ledger"
    outcomes = [cli(audit, name) for name in ("own.db", "other.db")]
    assert [(each.status, "does not know this model" in each.err) for each in outcomes] == [(0, False), (0, True)]
    assert cli("budget guarded --ledger own.db --json").json["used"] == 0


def test_a_checkpoint_always_waits_for_the_writers_lock(tmp_path):
    """Without that lock, SQLite up to 3.51.2 can lose a commit."""
    from reticent.ledger.sqlite import SqliteConnection

    connection, statements = SqliteConnection(str(tmp_path / "own.db")), []
    connection.begin(exclusive=True)._connection.set_trace_callback(statements.append)
    connection.commit()
    assert statements[statements.index("PRAGMA wal_checkpoint(FULL)") - 1] == "PRAGMA busy_timeout=60000"
    assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    connection.close()
