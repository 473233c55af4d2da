"""Fused teachers beside a scikit-learn loop over the same 250 teachers, on Adult and one thread.

uv run benchmarks/fused.py DATA

Both sides start from cells that are already parsed. The loop is also handed each teacher's matrix ready made.
"""

import argparse
import time
import timeit
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression
from splits import load_split
from threadpoolctl import threadpool_limits

from reticent.accounting.guarantee import Guarantee
from reticent.learners.specs import TeacherTask, resolve_learner
from reticent.privacy import GaussianVote, PrivateDataset
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import Entropy
from reticent.privacy.teachers import kept
from reticent.tables import Target, read_table

TEACHERS = 250
LEARNERS = {"logistic": LogisticRegression(C=kept.LOGISTIC_STRENGTH), "tree": "tree", "forest": "forest"}


def fit(table, learner):
    """The fused teachers, the same ones unfused, and the seconds taken."""
    data, rule = (
        PrivateDataset(table, None, PrivacyBudget(Guarantee(1, 1e-6), Entropy(), shows_keys=False, rule=GaussianVote)),
        GaussianVote(TEACHERS, 100, 1),
    )
    data.budget.rehearse()
    data.budget.pay_for_rule(rule, 1)
    columns, targets = dict.fromkeys(table.names[:-1]), [Target("income", ("<=50K", ">50K"))]
    started = time.perf_counter()
    with patch.object(kept, "fuse", wraps=kept.fuse) as fuse:
        fitted = kept.SecretTeachers.fit(
            data, rule, TeacherTask(columns, None, targets, resolve_learner(learner, "teacher")), 1
        )
    return fitted, fuse.call_args.args[0], time.perf_counter() - started


def best_seconds(action):
    timer = timeit.Timer(action)
    calls = timer.autorange()[0]
    return min(timer.repeat(4, calls)) / calls


def compare(name, fitted, members, rows):
    inputs, ensemble = fitted._read(read_table(rows)), fitted._ensembles[0]
    kind = np.float64 if name == "logistic" else np.float32  # so that scikit-learn need not convert
    matrices = [inputs.seen_through(member.view, member.form).astype(kind) for member in members]

    def loop():
        return sum(member.fitted.estimator.predict(matrix) for member, matrix in zip(members, matrices, strict=True))

    if not np.array_equal(loop(), ensemble.counts(inputs)[:, 1]):
        raise AssertionError(f"The fused {name} teachers vote differently.")
    slow, fast = best_seconds(loop), best_seconds(lambda: ensemble.counts(inputs))
    print(f"| {name} | {len(rows):,} | {1000 * slow:.1f} | {1000 * fast:.3f} | {slow / fast:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds adult.csv.gz")
    private, _, test = load_split(parser.parse_args().data, "adult", 0)
    table, seconds = read_table(private), {}
    threadpool_limits(1)
    print("| teachers | rows | loop, ms | fused, ms | times faster |\n|---|---|---|---|---|")
    for name, learner in LEARNERS.items():
        fitted, members, seconds[name] = fit(table, learner)
        for count in (1, len(test)):
            compare(name, fitted, members, test[:count])
    batched = fit(table, "logistic")[2]
    print(f"Fitting logistic teachers: {seconds['logistic']:.1f} s in a loop, {batched:.1f} s in a batch.")


if __name__ == "__main__":
    main()
