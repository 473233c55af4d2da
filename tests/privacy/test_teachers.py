"""One unit reaches one teacher, and one teacher casts one vote."""

import sys
from functools import partial
from typing import ClassVar

import numpy as np
import pytest
from odd_learners import NearestMean, Poisoned, UsesGlobalGenerators
from private_rows import private
from sample_tables import loans, with_people
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import reticent
from reticent.learners.specs import resolve_learner
from reticent.privacy import PublicVote, TeacherSum
from reticent.privacy.dataset import GRID
from reticent.privacy.teachers.summed import ShardRows, _add_vector
from reticent.tables import read_table
from reticent.tables.units import Units, identified_rows

QUERIES = np.random.default_rng(0).normal(size=(50, 2))


def some_shards(count=20):
    inputs = np.random.default_rng(1).normal(size=(30 * count, 2))
    shards = private({"a": inputs[:, 0]})._shards(count)
    return [ShardRows(inputs[rows], (inputs[rows, 0] > 0).astype(int), seed) for seed, rows in enumerate(shards)]


def holding(shards, jobs=1):
    teachers = TeacherSum(private({"a": [0]}), lambda rows: (np.zeros(1), np.zeros(1), np.ones(1, bool)), 1, jobs)
    teachers._held, teachers.teachers = [shards], len(shards)
    return teachers


def tally(learner, shards, queries, class_count, jobs=1):
    learner = learner.for_classes(tuple(map(str, range(class_count))))
    return PublicVote(holding(shards, jobs), learner, queries)._counts(range(len(queries)))


def votes_moved(learner, before, after):
    counts = [tally(resolve_learner(learner, "teacher"), shards, QUERIES.copy(), 2) for shards in (before, after)]
    assert all((count.sum(axis=1) == len(before)).all() and count.min() >= 0 for count in counts)
    return np.abs(counts[0] - counts[1]).max()


def test_a_units_teacher_is_an_independent_uniform_draw():
    # The joint law of three units over three teachers. A cut by position, or any balancing, leaves cells empty.
    # The false-alarm rate is 1e-4.
    data, cells = private({"a": [0, 1, 2]}), []
    for _ in range(2000):
        cells.append(sum(teacher * 3**row for teacher, rows in enumerate(data._shards(3)) for row in rows))
    assert stats.chisquare(np.bincount(cells, minlength=27)).pvalue > 1e-4


def test_ids_that_differ_only_in_padding_or_type_are_one_unit_and_rows_with_none_are_left_out():
    units = Units.of(identified_rows(read_table({"id": ["7", " 7 ", "7.0", 7, "", "8", None, "?"]}), "id"), "id")
    assert (units.of_row.tolist(), units.count) == ([0, 0, 0, 0, 1], 2)


class Spy(TransformerMixin, BaseEstimator):
    fits: ClassVar[list] = []

    def fit(self, X, y=None):
        self.fits.append(X.copy())
        return self

    def transform(self, X):
        return X[["debt"]]


def test_all_rows_of_a_unit_and_all_preprocessing_stay_inside_one_teacher():
    table = with_people(loans(1500, 0), seed=0)
    table["income"] += (1 + np.arange(1500)) / 2048  # the fraction marks each private row
    Spy.fits.clear()
    teacher = make_pipeline(Spy(), DecisionTreeClassifier())
    options = {"epsilon": 5, "unit": "person", "method": "votes", "teacher": teacher, "teachers": 12, "jobs": 1}
    model = reticent.train(table, target="repaid", dataset="d", public=loans(200, 1), **options)

    shards = [(seen["income"] % 1 * 2048 - 1).astype(int).tolist() for seen in Spy.fits if (seen["income"] % 1).any()]
    people = [set(table["person"][rows]) for rows in shards]
    assert len(shards) == 12
    assert sorted(row for rows in shards for row in rows) == list(range(1500))
    assert sum(map(len, people)) == table["person"].nunique()
    assert all("person" not in seen for seen in Spy.fits)
    assert "person" not in model.encoder.names


@pytest.mark.parametrize(
    "fault",
    [
        "raises",
        "exits",
        "nan",
        "infinite",
        "huge",
        "negative",
        "fraction",
        "wide",
        "short",
        "words",
        "overwrites queries",
    ],
)
def test_a_teacher_that_raises_or_returns_nonsense_moves_one_vote_at_most(fault):
    shards = some_shards(80)
    poisoned = ShardRows(np.r_[shards[0].inputs, [[1e9, 0]]], np.r_[shards[0].targets, 1], 0)
    assert votes_moved(Poisoned(fault), shards, [poisoned, *shards[1:]]) == 1


def test_teachers_share_no_global_generator():
    shards = some_shards(80)
    shorter = ShardRows(shards[0].inputs[1:], shards[0].targets[1:], 0)
    np.random.seed(5)
    assert votes_moved(UsesGlobalGenerators(), shards, [shorter, *shards[1:]]) == 1
    assert np.random.random() == np.random.RandomState(5).random()  # and the user's own stream is left alone


@pytest.mark.parametrize("learner", ["logistic", "xgboost", "lightgbm", NearestMean()])
def test_empty_one_class_and_gappy_shards_just_work(learner, caplog):
    inputs = np.r_[np.full((20, 2), -1.0), np.full((20, 2), 1.0)] + np.random.default_rng(0).normal(0, 0.1, (40, 2))
    shards = [
        ShardRows(inputs[:0], np.array([], dtype=int), seed=3),
        ShardRows(inputs, np.full(40, 1), seed=0),
        ShardRows(inputs, np.repeat([0, 2], 20), seed=0),
    ]
    counts = tally(resolve_learner(learner, "teacher"), shards, np.array([[-1.0, -1.0], [1.0, 1.0]]), 3)
    assert counts.tolist() == [[2, 1, 0], [1, 1, 1]]
    assert not caplog.records


def test_worker_processes_count_the_same_votes():
    learner, shards = resolve_learner("forest", "teacher"), some_shards()
    assert np.array_equal(tally(learner, shards, QUERIES, 2, jobs=2), tally(learner, shards, QUERIES, 2, jobs=1))


def summed(report, shards, radius=1.0):
    """What would get the noise, as a multiple of the radius."""
    return holding(shards)._total(report, partial(_add_vector, radius), (3,)) / GRID


@pytest.mark.parametrize(
    "vector",
    [[-9, 0, 0], [-1e308] * 3, [-1e200, 1, 1], [np.nan, -np.inf, -5], [-1e-170] * 3, [-1] * 4, "words", None, sys.exit],
    ids=str,
)
@pytest.mark.parametrize("radius", [2.0, 1e-200])
def test_whatever_a_teacher_reports_the_sum_moves_by_twice_the_radius_at_most(vector, radius):
    def report(inputs, targets, seed):
        return [7, 0, 0] if len(targets) < 100 else vector() if callable(vector) else vector

    shards = some_shards(4)
    larger = [ShardRows(np.zeros((100, 2)), np.zeros(100), 0), *shards[1:]]
    before = summed(report, shards, radius)
    assert before == pytest.approx([4, 0, 0], abs=1e-3)
    assert 0.99 < np.linalg.norm(summed(report, larger, radius) - before) <= 2


def test_a_report_carries_nothing_from_one_teacher_to_the_next():
    seen = []
    assert summed(lambda *_: seen.append(1) or [len(seen), 0, 0], some_shards(5), 10) == pytest.approx(
        [0.5, 0, 0], abs=1e-3
    )


def test_the_mean_vector_has_the_noise_that_two_radii_need():
    """By the chi-squared law of 4,000 draws, the false-alarm rate is below 1e-4."""
    teachers = holding(some_shards(5))
    noisy = teachers.vectors(lambda *_: np.zeros(4000), 4000, 3.0)("vectors", 1.0)
    assert noisy.sigma == pytest.approx(2 * 3.0 / 5 / 0.236704, rel=1e-4)  # the μ of (1, 1e-6)
    assert noisy.value.std() == pytest.approx(noisy.sigma, rel=0.05)
