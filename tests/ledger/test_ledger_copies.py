"""Backups, and moves of large ledgers."""

import errno
import os
import stat
from pathlib import Path

import psycopg
import pytest
from test_ledger import TENTH, filled

from reticent import InputError, Ledger
from reticent.ledger.counters import hold_counter
from reticent.ledger.database import transaction
from reticent.ledger.layout import TABLES
from reticent.ledger.maintenance import move_ledger


def records(ledger):
    with transaction(ledger.location) as session:
        return {name: sorted(session.execute(f"SELECT * FROM {name}")) for name in TABLES.keys() - {"settings"}}


def with_replies(ledger, count):
    filled(ledger)
    with hold_counter(ledger, "m") as counter:
        counter.remember({number.to_bytes(4): b"\\\t\n\0" * (number % 5) for number in range(count)})
    return records(ledger)


def test_a_backup_is_one_whole_file_that_only_its_owner_reads(any_ledger, cli):
    before = with_replies(any_ledger, 50)
    assert cli("backup-ledger --to backups/monday.db --json").json["replies"] == 51
    assert (os.listdir("backups"), stat.S_IMODE(os.stat("backups/monday.db").st_mode)) == (["monday.db"], 0o600)
    any_ledger.charge("a", "patient", TENTH, "train")
    assert records(Ledger("backups/monday.db")) == before


def test_a_backup_of_postgres_holds_one_moment_and_keeps_nobody_waiting(postgres_ledger, monkeypatch):
    before, read = with_replies(postgres_ledger, 5), psycopg.ServerCursor.fetchmany

    def charge_meanwhile(cursor, size):
        postgres_ledger.charge("b", None, TENTH, "train")
        return read(cursor, size)

    monkeypatch.setattr(psycopg.ServerCursor, "fetchmany", charge_meanwhile)
    postgres_ledger.backup("copy.db")
    assert (records(Ledger("copy.db")), len(postgres_ledger.accounts())) == (before, 2)


@pytest.mark.parametrize(
    ("to", "cause"),
    [
        ("ledger.db", "never overwritten"),
        ("empty", "never overwritten"),
        ("dangling", "never overwritten"),
        ("stale.db", "left from another database"),
        ("empty/copy.db", "cannot be written"),
        ("postgresql://me:hunter2@/db", "A backup is a file"),
        ("", "A backup is a file"),
    ],
)
def test_a_backup_replaces_nothing(ledger, cli, to, cause):
    filled(ledger)
    Path("empty").touch()
    Path("dangling").symlink_to("nowhere")
    Path("stale.db-wal").write_bytes(b"pages")
    before = sorted(os.listdir())
    outcome = cli("backup-ledger --to", to)
    assert (outcome.status, cause in outcome.err, sorted(os.listdir())) == (2, True, before), outcome.err


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_during_a_backup_is_kept(ledger, monkeypatch, has_links):
    before, link = with_replies(ledger, 1), os.link

    def link_late(staged, path):
        Path("taken.db").write_text("mine")
        if not has_links:
            raise OSError(errno.EPERM, "no links here")
        link(staged, path)

    monkeypatch.setattr(os, "link", link_late)
    with pytest.raises(InputError, match="never overwritten"):
        ledger.backup("taken.db")
    ledger.backup("free.db")
    assert (Path("taken.db").read_text(), records(Ledger("free.db"))) == ("mine", before)


def test_an_empty_a_retired_and_a_damaged_ledger_leave_no_backup(ledger, cli):
    assert "nothing to back up" in cli("backup-ledger --to backups/a.db").err
    with_replies(ledger, 2000)
    move_ledger(ledger, Ledger("moved.db"))
    assert "retired" in cli("backup-ledger --to backups/a.db").err
    Path("moved.db").write_bytes(Path("moved.db").read_bytes()[:-4096] + bytes(4096))
    refusal = cli("backup-ledger --ledger moved.db --to backups/a.db").err
    assert ("moved.db cannot be used (it is damaged" in refusal, os.listdir("backups")) == (True, []), refusal


def test_many_batches_move_into_postgres_and_out_again(ledger, pgbouncer_ledger):
    before = with_replies(ledger, 9000)
    assert move_ledger(ledger, pgbouncer_ledger)["replies"] == 9001
    move_ledger(pgbouncer_ledger, Ledger("back.db"))
    assert records(Ledger("back.db")) == before


def test_a_move_may_take_longer_than_an_idle_transaction_is_allowed(postgres, postgres_ledger, monkeypatch):
    before, destination = with_replies(postgres_ledger, 1), Ledger(postgres.new_database())
    with transaction(destination.location) as session:
        body = "BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END"
        session.execute(f"CREATE FUNCTION slow() RETURNS trigger AS '{body}' LANGUAGE plpgsql")
        session.execute("CREATE TRIGGER slow AFTER INSERT ON keys EXECUTE FUNCTION slow()")
    execute = psycopg.Connection.execute

    def impatient(connection, statement, *more):
        is_source = f"/{connection.info.dbname}?" in postgres_ledger.location
        return execute(connection, statement.replace("'30s'", "'1s'") if is_source else statement, *more)

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "execute", impatient)
        move_ledger(postgres_ledger, destination)
    assert records(destination) == before


def test_a_move_that_an_earlier_version_left_unfinished_can_be_finished(postgres_ledger, ledger):
    before = with_replies(postgres_ledger, 1)
    with transaction(postgres_ledger.location) as session:
        session.executemany("INSERT INTO settings VALUES (?, ?)", [("moved_to", ledger.location), ("move", "1")])
    with transaction(ledger.location) as session:  # as it spelled a URL that ended in a password
        session.execute("INSERT INTO settings VALUES ('awaiting', ?)", (f"{postgres_ledger.location}&",))
    move_ledger(Ledger(f"{postgres_ledger.location}&password=x"), ledger)
    assert records(ledger) == before


def test_a_ledger_is_not_moved_onto_itself_under_another_name(ledger):
    before = with_replies(ledger, 1)
    Path("link.db").symlink_to(ledger.location)
    with pytest.raises(InputError, match="in use already"):
        move_ledger(ledger, Ledger("link.db"))
    assert records(ledger) == before
