"""Real processes that start at once, as forks of one that has imported the libraries and done nothing else.

A test of the interpreter's start, of what is imported, or of the standard streams needs `subprocess` instead.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "reticent.cli.main", "reticent.api.training", "reticent.service.server"])
RETICENT = "from reticent.__main__ import run; run()"


class Python:
    """Like `python -c CODE ARGUMENTS`. Both its streams are appended to the file `log`."""

    def __init__(self, code, *arguments, log=None):
        self.log = Path(log or tempfile.mkdtemp(dir=".") + "/log")
        self._process = _CONTEXT.Process(target=_run, args=(code, arguments, dict(os.environ), self.log))
        self._process.start()

    @property
    def status(self):
        """None while it runs, and minus the signal if one ended it."""
        return self._process.exitcode

    @property
    def output(self):
        return self.log.read_text()

    def wait(self, seconds=300):
        self._process.join(seconds)
        assert self.status is not None, self.output
        return self.status

    def terminate(self):
        self._process.terminate()

    def kill(self):
        """With its children, which are the only other members of its process group."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()  # in case it had no group yet
        self.wait()


def _run(code, arguments, environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "a") as output, open(os.devnull) as nothing:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    sys.stdin, sys.argv = os.fdopen(0), ["-c", *arguments]
    exec(code, {"__name__": "__main__"})
