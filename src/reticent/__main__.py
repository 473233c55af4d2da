"""The process that the `reticent` command runs in."""

import gc
import os


def run() -> None:
    # The collector would walk every imported module many times, and once more at the end: a fifth of a short command.
    gc.set_threshold(100_000)
    # NumPy and SciPy each have a pool of threads, and idle ones would spin for a tenth of a second after every product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    from reticent.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
