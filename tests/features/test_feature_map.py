"""The quick row functions of descent, against plain floating point and in other rows' company."""

import numpy as np
import pytest
from sample_tables import loans

from reticent.features.design import Design, Kernel, additive_basis
from reticent.features.encoding import Representation, fit_encoder
from reticent.features.exact import IntegerMatrix, IntegerRows, fine_product, snap
from reticent.features.feature_map import FeatureMap, Packing, packed
from reticent.tables import infer_schema, read_table


@pytest.fixture(scope="module")
def encoded():
    frame, generator = loans(1200, 0).drop(columns="repaid"), np.random.default_rng(0)
    frame["flag"] = generator.integers(2, size=1200)
    frame["gappy"] = np.where(generator.random(1200) < 0.2, np.nan, generator.normal(size=1200))
    frame["day"] = (np.datetime64("2020-01-01") + generator.integers(900, size=1200)).astype(str)
    rows = read_table(frame)
    return fit_encoder(infer_schema(rows, dict.fromkeys(rows.names)), rows, Representation(), made_up=False), rows


def test_packed_coordinates_unpack_to_the_same_bits(encoded):
    encoder, rows = encoded
    small, coordinates = packed(encoder, rows), encoder.coordinates(rows)
    assert 2 * small.shape[1] < coordinates.shape[1]
    assert np.array_equal(Packing(encoder, rows.take(np.arange(1))).unpacked(small), coordinates)


@pytest.mark.parametrize("length", [4000, 4096, 4200, 100_000])
def test_whole_products_equal_integer_arithmetic_however_long_the_rows(length):
    generator = np.random.default_rng(0)
    values = (generator.uniform(0.9, 1.1, (40, 700)) * length / 700**0.5).astype(np.float32)
    columns = IntegerMatrix.of(generator.uniform(0.9, 1.1, (700, 9))).whole
    integers, rows = np.rint(values).astype(np.int64), IntegerRows(values.copy())
    assert np.array_equal(rows.times(columns), (integers @ columns.astype(np.int64)).astype(np.float32))
    assert np.array_equal(rows.squares, (integers**2).sum(axis=1).astype(np.float32))
    assert np.array_equal(rows.scaled(np.full(40, 0.5, dtype=np.float32)), integers / 2)


def test_features_are_close_to_the_designs_and_owe_nothing_to_other_rows(encoded):
    (encoder, rows), generator = encoded, np.random.default_rng(0)
    points = encoder.coordinates(rows)
    basis = additive_basis(encoder, points, encoder.column_of_coordinates(rows), 0.5)
    kernel = Kernel.fit(points, np.eye(points.shape[1], dtype=np.float32), 0.7, 200, generator).scaled(30)
    design = Design.fit(basis, kernel, points, np.ones(len(points)), 1e-5, 250)
    features = FeatureMap.of(design, design.whiten, points)
    expected = design.raw(points.astype(np.float64)) @ design.whiten
    assert np.linalg.norm(features(points) - expected) < 0.01 * np.linalg.norm(expected)

    points[::7] *= np.geomspace(1, 1e30, len(points[::7]), dtype=np.float32)[:, None]
    points[3, 0] = np.nan
    together, order = features(points), generator.permutation(len(points))[:701]
    assert np.array_equal(features(np.asfortranarray(points[order])), together[order])
    assert all(np.array_equal(features(points[[row]])[0], together[row]) for row in range(30))


def test_a_fine_product_keeps_large_weights_that_cancel_and_owes_nothing_to_other_rows():
    generator = np.random.default_rng(0)
    values, weights = generator.random((600, 300)), snap(1e4 * generator.normal(size=(300, 3)), 0)
    found = fine_product(values, weights)
    assert np.abs(found - values @ weights).max() < 1e-6
    assert np.array_equal(found[77:78], fine_product(values[77:78], weights))
