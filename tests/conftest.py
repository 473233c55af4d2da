import gc
import json
import math
import os
from dataclasses import dataclass

# The tests run two at a time on small inputs, where threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # LightGBM counts its threads by this, and they spin while they wait

import pytest
from pgbouncer_server import running_pgbouncer
from postgres_server import running_postgres
from sample_tables import loans

import reticent
from reticent.cli.main import main
from reticent.ledger.accounts import Ledger

# `pytest -m quick` runs these, in under a minute.
QUICK = (
    "accounting/ profiles/ privacy/test_noise privacy/test_boundary privacy/test_gradients privacy/test_replay "
    "privacy/test_stable guards/test_bounds.py ledger/test_ledger.py service/test_service.py store/test_formats "
    "store/test_store.py tables/test_cells tables/test_files tables/test_neighbouring tables/test_tables"
)


def pytest_collection_finish():
    """The collector would otherwise walk every imported module again and again."""
    for name in reticent.__all__:  # or a module that is first imported under a test's patch would keep that value
        getattr(reticent, name)
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(tuple(QUICK.split())):
            item.add_marker("quick")


@pytest.fixture(scope="module")
def few_made_up_rows():
    """They take most of a small run's time. For modules that test something other than how well a model learns."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reticent.profiles.synthetic._MOST_ROWS", 600)
        patch.setattr("reticent.training.distil._MOST_ROWS", 1500)
        yield


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    """Each test has its own ledger and working folder."""
    monkeypatch.setenv("RETICENT_LEDGER", str(tmp_path / "ledger.db"))
    monkeypatch.chdir(tmp_path)
    return Ledger()


@pytest.fixture
def private_logs(monkeypatch):
    """Messages quote cells and exact counts, as with --log-private."""
    monkeypatch.setenv("RETICENT_LOG_PRIVATE", "1")


@pytest.fixture
def any_lone_key(monkeypatch):
    """Only δ bounds the chance of showing a key that one unit holds, so that the chance is large enough to measure."""
    monkeypatch.setattr("reticent.privacy.budget._CHANCE_OF_ANY_LONE_KEY", math.inf)


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_ledger(postgres):
    return Ledger(postgres.new_database())


@pytest.fixture
def pgbouncer_ledger(postgres, postgres_ledger):
    """The database of `postgres_ledger`, through a pooler in transaction mode."""
    with running_pgbouncer(postgres, postgres_ledger.location) as url:
        yield Ledger(url)


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def any_ledger(request, ledger, monkeypatch):
    chosen = ledger if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_ledger")
    monkeypatch.setenv("RETICENT_LEDGER", chosen.location)
    return chosen


@pytest.fixture
def files(tmp_path):
    loans(3000, seed=0).to_csv(tmp_path / "loans.csv", index=False)
    loans(400, seed=1).drop(columns="repaid").to_csv(tmp_path / "public.csv", index=False)
    loans(400, seed=2).to_csv(tmp_path / "test.csv", index=False)
    return tmp_path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process. An error that would print a traceback fails the test."""

    def run(command, *more):
        try:
            main([*command.split(), *map(str, more)])
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        return Outcome(status, *capsys.readouterr())

    return run


class _NeverChecked(set):
    def add(self, code):
        """Forgets it."""


@pytest.fixture(scope="module")
def every_row_function_checked():
    """At every call, and not only at the first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reticent.privacy.row_functions._checked", _NeverChecked())
        yield


@pytest.fixture
def any_follow_up(monkeypatch):
    """Lets nonsense events past the screen that would refuse the file, so that they reach the mechanisms."""
    monkeypatch.setattr("reticent.tables.reading.outcomes._require_sound_follow_up", lambda *_: None)
