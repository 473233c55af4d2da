"""Ending a worker process when its parent has ended, however that happened."""

import os
import signal
import threading
import time

_SECONDS_BETWEEN_LOOKS = 0.2


def end_with_parent(parent: int) -> None:
    """A parent that is killed cannot stop its workers, which would keep private rows, or a port, for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
