"""A real Dask scheduler on loopback, killed in the middle of a run."""

import io
import logging
import subprocess
import sys
import time

import distributed
import pytest
from sample_tables import loans
from servers import free_port

from reticent.privacy.workers.cluster import Cluster

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def scheduler():
    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    commands = ["scheduler", "--port", str(port)], ["worker", address, "--no-nanny", "--nthreads", "1"]
    processes = [subprocess.Popen([*dask, *command, *LOOPBACK], stderr=subprocess.DEVNULL) for command in commands]
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
        yield address, processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_lost_scheduler_is_named_with_no_traceback(scheduler, cli, ledger, monkeypatch):
    (address, process), start, logged = scheduler, Cluster.start, io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(logged)])
    monkeypatch.setattr("reticent.privacy.workers.cluster._SECONDS_TO_CONNECT", 3)

    def kill_once_charged(self, *arguments, **options):
        if ledger.accounts():
            process.kill()
            while self._client.status != "closed":  # as after a long step on this side
                time.sleep(0.05)
        return start(self, *arguments, **options)

    monkeypatch.setattr(Cluster, "start", kill_once_charged)
    loans(500, 0).to_csv("loans.csv", index=False)
    outcome = cli(f"train loans.csv --target repaid --epsilon 8 --scheduler {address} --out model")
    assert (outcome.status, "was lost or restarted, and the budget stays charged" in outcome.err) == (2, True)
    assert "Traceback" not in logged.getvalue()
