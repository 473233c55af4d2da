"""A SQLite ledger through crashes, careless copies, truncation and deletion."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from test_ledger import TENTH, filled

from reticent import InputError, Ledger
from reticent.ledger.counters import Counter, hold_counter, open_counter, read_usage
from reticent.ledger.database import Database, transaction

FIRST_FORMAT = Path(__file__).parents[1] / "formats" / "1" / "ledger.db"
SERVER = """
from reticent import Ledger
from reticent.ledger.counters import Counter
from reticent.ledger.database import Database
database = Database(Ledger().location)
for _ in range(10_000):
    with database.transaction() as session:
        (counter := Counter(Ledger(), session, "served")).settle(1)
    print(counter.used, flush=True)
"""


def open_served(ledger):
    open_counter(ledger, "served", ledger.charge("served", None, TENTH, "teach").id, "queries", 10**6)


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "first format"])
def test_after_a_kill_the_file_alone_holds_every_answer_that_was_released(ledger, is_old):
    if is_old:
        shutil.copy(FIRST_FORMAT, ledger.location)
    open_served(ledger)
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        lines = [server.stdout.readline() for _ in range(25)]
        server.kill()
        released = int([*lines, *server.stdout][-1])
    assert server.returncode == -signal.SIGKILL
    assert read_usage(Ledger(shutil.copy(ledger.location, "copy.db")), "served").used >= released


def test_what_an_earlier_version_left_in_the_log_is_in_the_file_before_it_is_shown(ledger):
    open_served(ledger)
    with closing(sqlite3.connect(ledger.location, isolation_level=None)) as earlier:
        earlier.execute("UPDATE counters SET used = 7")
        assert read_usage(ledger, "served").used == 7
        subprocess.run(["cp", ledger.location, "copy.db"], check=True)
    assert read_usage(Ledger("copy.db"), "served").used == 7


def test_a_file_whose_tables_were_all_in_its_log_is_refused():
    with closing(sqlite3.connect("earlier.db", isolation_level=None)) as earlier:
        earlier.executescript("PRAGMA journal_mode=WAL; CREATE TABLE releases (epsilon)")
        shutil.copy("earlier.db", "copy.db")
    with pytest.raises(InputError, match="without its -wal"):
        Ledger("copy.db").accounts()


def test_a_copy_with_any_one_page_of_a_commit_missing_is_complete_or_refused(ledger):
    path, size, refused = Path(ledger.location), 4096, 0
    ledger.charge("a", None, TENTH, "train")
    before = path.read_bytes()
    ledger.charge("a", None, TENTH, "train")
    after = path.read_bytes()
    for start in range(0, len(before), size):
        (copy := Path(f"{start}.db")).write_bytes(after[:start] + before[start : start + size] + after[start + size :])
        try:
            assert Ledger(copy).account("a").epsilon_spent == 0.2
        except InputError as error:
            refused += "middle of a write" in str(error)
    assert refused


def test_nothing_is_released_while_a_reader_keeps_a_commit_out_of_the_file(ledger, monkeypatch):
    ledger.set_cap("a", 1)
    monkeypatch.setattr("reticent.ledger.sqlite._PATIENCE_SECONDS", 0.2)
    with closing(sqlite3.connect(ledger.location, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM accounts")
        with pytest.raises(InputError, match="another program"):
            ledger.charge("a", None, TENTH, "train")


@pytest.mark.parametrize("length", [0, 1, 2, 16, 99, 100, 511, 512, 4095, 4096, 4097, 40960, -4096, -100, -1])
def test_a_ledger_cut_to_any_length_is_refused_and_left_as_it_is(ledger, cli, length):
    filled(ledger)
    path = Path(ledger.location)
    path.write_bytes(cut := path.read_bytes()[:length])
    for _ in range(2):
        outcome = cli("budget")
        assert (outcome.status, "cut short" in outcome.err, path.read_bytes() == cut) == (2, True, True)


def test_an_emptied_ledger_is_known_through_a_link_by_its_log_and_once_an_old_one_has_been_opened(ledger):
    shutil.copy(FIRST_FORMAT, ledger.location)
    ledger.accounts()
    os.truncate(ledger.location, 0)
    Path("link.db").symlink_to(ledger.location)
    Path("crashed.db").touch()
    Path("crashed.db-wal").write_bytes(b"charges")
    for name in (ledger.location, "link.db", "crashed.db"):
        with pytest.raises(InputError, match="cut short"):
            Ledger(name).accounts()
    assert Path("crashed.db-wal").read_bytes() == b"charges"


def test_a_running_server_notices_that_its_ledger_was_emptied(ledger):
    open_served(ledger)
    with closing(Database(ledger.location)) as database:
        with database.transaction() as session:
            Counter(ledger, session, "served").settle(1)
        os.truncate(ledger.location, 0)
        with pytest.raises(InputError, match="cut short"), database.transaction() as session:
            Counter(ledger, session, "served").settle(1)


def test_an_empty_file_that_never_was_a_ledger_becomes_one_even_if_the_first_command_fails(ledger, cli):
    Path(ledger.location).touch()
    assert "has no data set" in cli("budget --dataset a").err
    assert cli("budget --dataset a --cap 1 --json").json["epsilon_cap"] == 1


def test_deleting_the_file_and_its_marker_starts_a_new_ledger(ledger, cli):
    filled(ledger)
    os.remove(ledger.location)
    assert cli("budget --json").status == 2
    os.remove(f"{ledger.location}-created")
    assert cli("budget --json").json["datasets"] == []
    with pytest.raises(InputError, match="does not know this model"), hold_counter(ledger, "m"):
        pass


def test_a_commit_flushes_the_drive_on_macos_too(ledger):
    with transaction(ledger.location) as session:
        found = [session.execute(f"PRAGMA {name}").fetchone()[0] for name in ("fullfsync", "checkpoint_fullfsync")]
    assert found == [1, 1]
