"""Workers end when their parent is killed, so that none keeps private rows or a port."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from sample_tables import loans
from servers import free_port

import reticent

SLOW_WORK = """
import time
from pathlib import Path
from reticent.privacy.workers.processes import in_batches
list(in_batches(lambda batch: (Path("busy").touch(), time.sleep(600)), range(4), 2))
"""


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def killed_afterwards(*arguments):
    parent = subprocess.Popen([sys.executable, *arguments], start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        yield psutil.Process(parent.pid)
        children = psutil.Process(parent.pid).children(recursive=True)
        assert len(children) >= 2
        parent.kill()
        parent.wait()
        soon(lambda: not any(map(is_alive, children)))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_those_that_fit_teachers():
    with killed_afterwards("-c", SLOW_WORK):
        soon(lambda: os.path.exists("busy"))


def test_those_that_serve():
    reticent.train(loans(1000, 0), target="repaid", epsilon=4, dataset="d", out="model")
    with killed_afterwards("-m", "reticent", "serve", "model", "--workers", "2", "--port", str(free_port())) as parent:
        soon(lambda: any(one.status == psutil.CONN_LISTEN for one in parent.net_connections()))
