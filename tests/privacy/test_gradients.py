"""The integer gradient sum against plain floating point, and its bound against hostile rows."""

from contextlib import closing

import numpy as np
import pytest
import scipy.sparse
from private_rows import private
from scipy.special import softmax

from reticent.features.exact import product, snap
from reticent.privacy import Examples, GradientSum, PrivateDataset
from reticent.privacy.dataset import GRID, on_grid
from reticent.privacy.gradients import SENSITIVITY, Gradients
from reticent.tables.units import Units
from reticent.targets.classes import Classes


def unit_length(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def gradients_of(dense, wide, codes, units):
    return Gradients(Examples(dense.copy(), wide, codes, codes >= 0), Classes(None, None).loss, units)


def test_the_sum_is_the_clipped_softmax_gradient():
    generator = np.random.default_rng(0)
    features, codes = unit_length(generator.normal(size=(1000, 12))), generator.integers(4, size=1000)
    weights = generator.normal(0, 3, (12, 4))
    residuals = softmax(features @ weights, axis=1) - np.eye(4)[codes]
    expected = features.T @ (residuals / np.maximum(np.linalg.norm(residuals, axis=1), 0.2)[:, None])
    found = gradients_of(features, None, codes, None).total(weights, 0.2) / SENSITIVITY
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(30))
def test_one_unit_moves_the_sum_by_at_most_the_sensitivity_and_can_nearly_reach_it(seed):
    generator = np.random.default_rng(seed)
    classes, extra = generator.choice([2, 3, 30]), generator.choice([1, 2, 40])
    features = unit_length(generator.normal(size=(300 + extra, 20)))
    features[:extra] = features[0] * [1, 1.4, 1e6, np.nan, np.inf][seed % 5]
    wide = scipy.sparse.random_array((300 + extra, 50), density=0.2, rng=generator).tocsr() if seed % 3 == 0 else None
    codes = np.r_[np.zeros(extra, dtype=int), generator.integers(-1, classes, size=300)]
    people = np.r_[np.full(extra, 100), generator.integers(100, size=300)]

    def total(rows):
        part = None if wide is None else wide[rows]
        gradients = gradients_of(features[rows], part, codes[rows], Units(people[rows], 101))
        shape = 20 if wide is None else 70, 1 if classes == 2 else classes
        return gradients.total(np.random.default_rng(seed).normal(0, 1, shape), 0.05)

    with np.errstate(all="ignore"):
        moved = total(slice(None)) - total(slice(extra, None))
    assert np.array_equal(moved, np.round(moved))
    assert np.linalg.norm(moved) <= SENSITIVITY
    if seed % 5 < 2 and wide is None:
        assert np.linalg.norm(moved) > 0.95 * SENSITIVITY


@pytest.mark.parametrize("seed", range(40))
def test_a_unit_whose_rows_partly_cancel_is_cut_to_its_true_length(seed):
    generator = np.random.default_rng(seed)
    classes, extra = generator.choice([2, 4]), generator.choice([6, 30, 128, 129, 400])
    features = unit_length(generator.normal(size=(200 + extra, 20)) + generator.choice([0, 3]))
    codes, people = generator.integers(classes, size=200 + extra), np.r_[[50] * extra, generator.integers(50, size=200)]
    weights = generator.normal(0, 0.3, (20, 1 if classes == 2 else classes))

    def total(rows):
        return gradients_of(features[rows], None, codes[rows], Units(people[rows], 51)).total(weights, 0.05)

    moved = total(slice(None)) - total(slice(extra, None))
    unclipped = gradients_of(features[:extra], None, codes[:extra], None).total(weights, 0.05)
    assert np.array_equal(moved, total(slice(extra)))
    assert np.linalg.norm(moved) <= SENSITIVITY
    if extra <= 30:
        assert np.linalg.norm(moved) > 0.8 * min(np.linalg.norm(unclipped), SENSITIVITY)


@pytest.mark.parametrize("classes", [5, 200])
def test_the_sum_of_many_rows_and_outputs_is_exact(classes):
    generator = np.random.default_rng(0)
    features, codes = unit_length(generator.normal(size=(3000, 3)) + 2), generator.integers(classes, size=3000)

    def total(rows):
        return gradients_of(features[rows], None, codes[rows], None).total(np.zeros((3, classes)), 0.05)

    codes.sort()  # so that partial sums grow as large as they can
    assert np.array_equal(total(slice(None)), sum(total(slice(at, at + 100)) for at in range(0, 3000, 100)))


def test_snapped_products_equal_integer_arithmetic():
    generator = np.random.default_rng(0)
    rows, columns = snap(generator.uniform(0.5, 1, (3, 8192)), 1), snap(generator.uniform(0.5, 1, (8192, 2)), 0)
    integers = (rows * 2**20).astype(np.int64) @ (columns * 2**20).astype(np.int64)
    assert np.array_equal((product(rows, columns) * 2**40).astype(np.int64), integers)


def test_vectors_on_the_grid_are_never_longer_than_it():
    vectors = np.random.default_rng(0).normal(size=(2000, 7)) * np.geomspace(1e-3, 1e30, 2000)[:, None]
    vectors[:3, 0] = np.nan, np.inf, -np.inf
    squares = (on_grid(vectors, 2.0).astype(np.int64) ** 2).sum(axis=1)
    assert 0.999 * GRID**2 < squares.max() <= GRID**2


@pytest.mark.parametrize("unit", [None, "person"])
def test_sums_are_the_same_in_blocks_of_any_size_in_memory_or_on_disk(unit, monkeypatch):
    generator = np.random.default_rng(0)
    columns = {"x": unit_length(generator.normal(size=(900, 6)) + 1), "person": generator.integers(60, size=900)}
    weights = generator.normal(size=(6, 3))
    monkeypatch.setattr(PrivateDataset, "_noisy", lambda data, event, integers: integers)

    def examples(rows):
        return Examples(rows.columns["x"].astype(np.float32), None, rows.numbers("person") % 3, np.ones(len(rows)))

    def sums():
        data = private(columns, unit)
        with closing(GradientSum(data, examples, Classes(None, None).loss, is_large=False)) as gradients:
            total = gradients.paid(0.5, 1)(weights, 0.1)
        return np.r_[total.ravel(), data.unit_sum("x", 0.5, lambda rows: rows.columns["x"], 2.0).value]

    whole = sums()
    monkeypatch.setattr("reticent.privacy.gradients._IN_CACHE", 1)
    assert whole.all() and np.array_equal(sums(), whole)
    monkeypatch.setattr("reticent.privacy.dataset._VECTORS_AT_ONCE", 11)
    monkeypatch.setattr("reticent.privacy.workers.scratch.MOST_BYTES_IN_MEMORY", 5000)
    assert np.array_equal(sums(), whole)


def test_a_huge_or_missing_entry_cannot_spoil_a_sum():
    assert on_grid(np.array([[1.7e308, 2], [np.nan, 2], [-np.inf, 2]]), 1).tolist() == [[0, GRID - 1]] * 3
