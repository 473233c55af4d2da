"""How often each interval and certificate holds a known truth: the tests' harness, with more trials.

PYTHONPATH=tests uv run benchmarks/known_truths.py [--times 10] [--only WORD]
"""

import argparse
import logging
import os
import tempfile

from truths import harness

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="How many times the tests' number of trials to run.")
    parser.add_argument("--trials", type=int, help="Run so many of each case instead.")
    parser.add_argument("--only", default="", help="Run only the cases whose names hold this.")
    arguments = parser.parse_args()
    logging.getLogger("reticent").setLevel(logging.ERROR)
    print("| Population | Claim | Printed in | Stated | Held | Held at half the width |\n|---|---|---|---|---|---|")
    for case in (case for case in harness.all_cases() if arguments.only in case.name):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["RETICENT_LEDGER"] = os.path.join(scratch, "ledger.db")
            trials = arguments.trials or arguments.times * case.trials
            for one in harness.run(case, trials):
                printed = len(one.stretches)
                held, halved = (1 - one.failures(width) / printed for width in (1, 0.5))
                print(
                    f"| {case.name} | {one.claim} | {printed} of {trials} | {1 - one.failure_rate:.0%} "
                    f"| {held:.1%} | {halved:.1%} |",
                    flush=True,
                )
