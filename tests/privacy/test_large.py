"""Tables in buckets: the same sums as in memory, on disk or on a cluster, and the same guarantee."""

import contextlib
import copy
import os
import socket
import stat
import sys
import time

import distributed
import numpy as np
import pandas as pd
import pytest
import replay
from private_rows import private
from sample_tables import loans, with_people
from test_invariants import COMMON, PUBLIC, with_planted_unit

import reticent
from reticent.errors import InputError
from reticent.privacy import Examples, GradientSum, PrivateDataset, TeacherSum
from reticent.privacy.buckets import dealt
from reticent.privacy.noise import Entropy
from reticent.privacy.workers import shuffle
from reticent.privacy.workers.cluster import Cluster, connected
from reticent.privacy.workers.scratch import Scratch, rows_of
from reticent.tables.reading.streaming import open_source
from reticent.tables.units import Units

BUCKETS = 10
ROUTES = {
    "descent": {},
    "descent with an estimate, rows as units": {"public": PUBLIC, "estimate": True, "unit": ""},
    "votes": {"method": "votes", "public": PUBLIC, "teachers": 8},
    "votes of trees": {"teacher": "tree", "public": PUBLIC[:60], "teachers": 8},
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES.keys())


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Files go to disk in several batches, and over 400 units make a large table. Data frames stay in memory."""
    use_buckets(monkeypatch, BUCKETS)
    monkeypatch.setattr("reticent.runs.run.MOST_UNITS_HELD", 400)
    monkeypatch.setattr("reticent.tables.reading.streaming.MOST_CELLS_IN_MEMORY", 1000)
    monkeypatch.setattr("reticent.tables.formats.memory.CELLS_PER_BATCH", 1000)


def use_buckets(monkeypatch, count):
    for module in ("privacy.buckets", "privacy.dataset", "runs.run"):
        monkeypatch.setattr(f"reticent.{module}.BUCKETS", count)


def people(count=1800, seed=0):
    return with_people(loans(count, seed), seed, rows_each=2)


def saved(frame, name="rows.parquet"):
    frame.to_csv(name, index=False) if ".csv" in name else frame.to_parquet(name)
    return name


def options_for(route):
    schema = {"schema": {"columns": {"person": "ignore"}}} if "unit" in route else {}
    return COMMON | route | schema


def assert_same_secrets(one, other):
    assert one.slices == other.slices
    assert not any(replay.distance(*pair) for pair in zip(one.secrets, other.secrets, strict=True))


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet"])
def test_a_unit_lies_in_one_bucket_whatever_its_batches_and_spellings(name):
    ids = np.random.default_rng(0).integers(200, size=3000)
    spelt = [("{}", "{}.0", " {} ")[row % 3].format(unit) for row, unit in enumerate(ids)]
    frame = pd.DataFrame({"row": range(3002), "person": [*spelt, "", "NA"]})
    with dealt(open_source(saved(frame, name)), "person", Entropy()) as rows:
        assert rows.on_disk
        held = [set(rows.rows(range(bucket, bucket + 1)).numbers("person")) for bucket in range(BUCKETS)]
        assert all(held)
        assert sum(map(len, held)) == len(set.union(*held)) == 200
        assert rows.rows(range(BUCKETS)).numbers("row").tolist() == list(range(3000))


def test_a_missing_id_in_one_batch_splits_no_unit():
    # That batch's integers are read as text, and the others' as numbers.
    frame = pd.DataFrame({"x": 1.0, "person": pd.array([*np.arange(3000) % 100, None], dtype="Int64")})
    with dealt(open_source(saved(frame)), "person", Entropy()) as rows:
        assert sum(Units.of(rows.rows(range(at, at + 1)), "person").count for at in range(BUCKETS)) == 100


def test_each_run_deals_the_units_afresh():
    def first_bucket():
        with dealt(open_source(people()), "person", Entropy()) as rows:
            return rows.rows(range(1)).text("person").to_pylist()

    assert first_bucket() != first_bucket()


@pytest.mark.parametrize("more", [{}, {"schema": {"columns": {"home": "text"}}, "classes": ["no", "yes", "x"]}])
def test_sums_over_buckets_equal_those_in_memory_to_the_last_bit(more, monkeypatch):
    monkeypatch.setattr("reticent.runs.run.MOST_UNITS_HELD", 10**6)
    whole = replay.run(monkeypatch, people(600), **COMMON | more)
    assert_same_secrets(whole, replay.run(monkeypatch, saved(people(600)), dictated=whole, **COMMON | more))


@routes
def test_on_a_large_table_no_unit_moves_a_release_by_more_than_its_sensitivity(route, monkeypatch):
    # The first is in memory and the second on disk, as neighbours on either side of the limit would be.
    options = options_for(route)
    monkeypatch.setattr("reticent.privacy.buckets._Dealer.__call__", _by_income_or_id)
    without = replay.run(monkeypatch, people(), **options)
    larger = with_planted_unit(people(), 500 if options["unit"] else 1, "yes")
    added = replay.run(monkeypatch, saved(larger), dictated=without, **options)
    assert added.slices == without.slices
    moves = [replay.distance(*pair) for pair in zip(without.secrets, added.secrets, strict=True)]
    assert sum(move > 0 for move in moves) > 1
    for move, paid in zip(moves, added.slices, strict=True):
        assert move <= paid.sensitivity * (1 + 1e-12), paid.purpose


def _by_income_or_id(dealer, table):
    """Gives both neighbours the same draws, and puts the planted unit in the part that is held."""
    planted = np.array(table.text("person").to_pylist()) == "Quixote"
    names = table.text(dealer._unit or "income").to_pylist()
    return np.array([sum(name.encode()) % BUCKETS for name in names], dtype=int) * ~planted


@routes
def test_a_large_tables_model_depends_on_its_rows_only_through_paid_values(route, monkeypatch, tmp_path):
    options = options_for(route)
    first = replay.run(monkeypatch, saved(people()), out="first", **options)
    assert first.model.receipt.noisy_units > 600
    tiny = people(30, seed=7).assign(income="unknown", home="boat")
    second = replay.run(monkeypatch, tiny, dictated=first, out="second", **options)

    def contents(folder, model):
        with np.load(tmp_path / folder / "arrays.npz") as arrays:
            stored = [arrays[key].tobytes() for key in arrays]
        return stored, replay.without_ids((tmp_path / folder / "model.json").read_text(), model)

    assert contents("first", first.model) == contents("second", second.model)


@pytest.mark.parametrize(("teachers", "parts"), [(7, 3), (10, 10), (40, 25)])
def test_every_unit_of_a_large_table_reaches_one_teacher(teachers, parts):
    data = private({"row": np.arange(600), "person": np.arange(600) % 200}, "person")
    panel = TeacherSum(
        data, lambda t: (t.numbers("row"), t.numbers("person"), np.ones(len(t), bool)), teachers, 1, parts
    )
    shards = [shard for part in panel._deal() for shard in part]
    assert len(shards) == teachers
    assert sorted(row for shard in shards for row in shard.inputs) == list(range(600))
    assert sum(len(set(shard.targets)) for shard in shards) == 200


def test_kept_teachers_of_all_parts_vote_once_each_and_a_unit_moves_one_of_them(monkeypatch):
    monkeypatch.setattr("reticent.privacy.buckets._Dealer.__call__", _by_income_or_id)
    options = COMMON | {"rule": "gaussian", "teachers": 20, "queries": 25, "ask": PUBLIC[:25]}
    without = replay.run(monkeypatch, people(), out="model", **options)
    added = replay.run(monkeypatch, with_planted_unit(people(), 500, "yes"), dictated=without, **options)
    assert without.model.stored.secret._others
    assert (added.votes[0].sum(axis=1) == 20).all()
    assert np.abs(added.votes[0] - without.votes[0]).max() == 1
    reopened = reticent.load("model").exact_scores(open_source(PUBLIC[:25]).head, 0)
    assert np.array_equal(np.rint(20 * reopened), without.votes[0])


def test_rounds_that_take_turns_read_every_unit_and_none_twice_in_a_round(monkeypatch):
    data = private({"person": np.arange(400) % 200}, "person")
    monkeypatch.setattr(PrivateDataset, "_noisy", lambda data, event, integers: integers)

    def examples(rows):
        marks = np.eye(200, dtype=np.float32)[rows.numbers("person").astype(int)]
        return Examples(marks, None, np.zeros(len(rows)), np.ones(len(rows)))

    with contextlib.closing(GradientSum(data, examples, lambda logits, _: 1 + logits, is_large=True)) as gradients:
        noisy_sum = gradients.paid(0.5, 10, 3)
        sums = np.array([noisy_sum(np.zeros((200, 1)), 0.5)[:, 0] for _ in range(10)])
        assert not gradients._kept
    assert sums.max() <= 1
    assert (np.rint(sums).sum(axis=0) == 3).all()
    assert data.budget.events[-1].releases == 10


def test_a_model_is_as_good_when_rounds_take_turns(monkeypatch):
    def accuracy():
        options = {"target": "repaid", "epsilon": 20, "dataset": "d", "insecure_seed": 0, "public": PUBLIC}
        return reticent.score(reticent.train(loans(4000, 0), **options), loans(2000, 2)).accuracy

    whole, reads, real = accuracy(), [], GradientSum._total
    monkeypatch.setattr("reticent.training.descent.passes._ENOUGH_UNITS", 1000)
    monkeypatch.setattr("reticent.training.descent.passes._ENOUGH_SIGNAL", 1)
    monkeypatch.setattr(GradientSum, "_total", lambda *given: reads.append(len(given[-1])) or real(*given))
    assert accuracy() > whole - 0.01
    assert reads[-1] == 2


def in_folder(frame, files=5):
    os.mkdir("parts")
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(f"parts/part-{number}.parquet")
    return "parts"


def test_a_folder_gives_the_sums_of_one_file_though_units_span_its_files(monkeypatch):
    frame, options = people(900).sample(frac=1, random_state=0), COMMON | {"public": PUBLIC}
    whole = replay.run(monkeypatch, saved(frame), **options)
    assert_same_secrets(whole, replay.run(monkeypatch, in_folder(frame), dictated=whole, **options))


def test_the_command_learns_from_a_large_file(cli):
    saved(loans(3000, 0), "loans.csv"), saved(loans(400, 2), "test.csv")
    done = cli("train loans.csv --target repaid --epsilon 8 --test test.csv --out model --insecure-seed 0 --json")
    assert done.json["accuracy"] > 0.88


def test_a_bad_line_late_in_a_large_file_costs_nothing(cli, monkeypatch):
    monkeypatch.setattr("reticent.ledger.accounts.Ledger.charge", lambda *_: pytest.fail("charged"))
    with open(saved(loans(3000, 0), "loans.csv"), "a") as file:
        file.write("1,2\n")
    done = cli("train loans.csv --target repaid --epsilon 1 --out model")
    assert done.status == 2 and "Line 3002" in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="files have names there")
def test_scratch_space_is_the_owners_alone_and_has_no_name():
    with contextlib.closing(Scratch()) as scratch:
        status = os.fstat(scratch._file.fileno())
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)


def test_a_scheduler_that_cannot_be_used_costs_nothing(monkeypatch):
    monkeypatch.setattr("reticent.ledger.accounts.Ledger.charge", lambda *_: pytest.fail("charged"))
    monkeypatch.setattr("reticent.privacy.workers.cluster._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        options = COMMON | {"dataset": "d", "scheduler": f"tcp://127.0.0.1:{deaf.getsockname()[1]}"}
        with pytest.raises(InputError, match="No Dask scheduler"):
            reticent.train(people(), **options)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match=r"reticent\[dask\]"):
            reticent.teach(people(), **options)


def test_a_cluster_that_loses_a_worker_gives_the_same_sums_votes_and_teachers(monkeypatch):
    use_buckets(monkeypatch, 4)
    data, real_total, rounds = saved(people()), GradientSum._total, []
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        on_cluster = {"scheduler": cluster.scheduler_address}

        def total(self, *arguments):
            rounds.append(None)
            if len(rounds) == 30:
                holder = next(address for address, keys in client.has_what().items() if keys)
                nanny = next(nanny for nanny in cluster.workers.values() if nanny.worker_address == holder)
                nanny.status = distributed.core.Status.closing_gracefully  # so that it starts no other
                os.kill(nanny.pid, 9)
            return real_total(self, *arguments)

        here = replay.run(monkeypatch, data, **COMMON)
        monkeypatch.setattr(GradientSum, "_total", total)
        assert_same_secrets(here, replay.run(monkeypatch, data, dictated=here, **COMMON | on_cluster))
        deadline = time.monotonic() + 5
        while len(client.nthreads()) > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(rounds) > 30 and len(client.nthreads()) == 1

        def tasks_done():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        options, before = COMMON | ROUTES["votes"], tasks_done()
        here = replay.run(monkeypatch, data, **options)
        assert_same_secrets(here, replay.run(monkeypatch, data, dictated=here, **options | on_cluster))
        assert tasks_done() >= before + 8

        options, before, votes = COMMON | {"rule": "gaussian", "teachers": 20, "insecure_seed": 0}, tasks_done(), []
        for where in ({}, on_cluster):
            teachers = reticent.teach(data, **options | where).stored.secret
            votes.append(teachers._ensembles[0].counts(teachers._read(open_source(PUBLIC).head)))
        assert np.array_equal(*votes) and tasks_done() >= before + 10


@pytest.fixture
def threads():
    """A cluster in this process, which starts at once and has the small limits too."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **local
    ) as cluster:
        yield cluster.scheduler_address


def test_workers_that_read_a_folder_give_the_same_sums_and_warnings(threads, monkeypatch, caplog):
    use_buckets(monkeypatch, 3)
    frame = people(1500).sample(frac=1, random_state=0)
    frame.iloc[::100, frame.columns.get_loc("person")] = None
    data, options = in_folder(frame), COMMON | {"public": PUBLIC, "model": "scorecard"}
    here, warned = replay.run(monkeypatch, data, **options), [one for one in caplog.messages if "rows have no" in one]
    caplog.clear()
    monkeypatch.setattr("reticent.privacy.buckets.RowStore", None)
    assert_same_secrets(here, replay.run(monkeypatch, data, dictated=here, scheduler=threads, **options))
    assert [one for one in caplog.messages if "rows have no" in one] == warned != []


def test_work_that_is_done_again_deals_rows_as_before_and_notices_a_changed_file(threads, monkeypatch):
    calls, real = [], shuffle._read
    monkeypatch.setattr(Cluster, "start", _noting(Cluster.start, real, calls))
    source = open_source(in_folder(pd.DataFrame({"row": range(3000)}), files=2))
    with connected(threads) as cluster, dealt(source, None, Entropy(), cluster) as rows:
        assert rows.rows(range(BUCKETS)).numbers("row").tolist() == list(range(3000))
        first = rows.rows(range(1)).numbers("row")
    monkeypatch.setattr("reticent.tables.formats.memory.CELLS_PER_BATCH", 70)  # as another version might read them
    assert 200 < len(first) < 400 and set(first[first < 1500]) != set(first[first >= 1500] - 1500)
    assert np.array_equal(
        rows_of(piece for call in calls for piece in real(*copy.deepcopy(call))[0]).numbers("row"), first
    )
    pd.DataFrame({"row": range(1, 1500)}).to_parquet("parts/part-0.parquet")
    with pytest.raises(InputError, match="changed during the run"):
        real(*calls[0])


def _noting(start, wanted, calls):
    def noted(cluster, work, *arguments, **options):
        calls.extend([copy.deepcopy(arguments)] if work is wanted else [])
        return start(cluster, work, *arguments, **options)

    return noted


def test_what_a_worker_finds_wrong_in_a_folder_costs_nothing(threads, monkeypatch):
    monkeypatch.setattr("reticent.ledger.accounts.Ledger.charge", lambda *_: pytest.fail("charged"))
    data = in_folder(loans(3000, 0).assign(weight=np.r_[np.ones(2999), -1]))
    with pytest.raises(InputError, match="negative weight"):
        reticent.train(data, target="repaid", epsilon=1, weight="weight", scheduler=threads)
