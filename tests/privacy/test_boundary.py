"""Outside the core, the ways of getting at private rows fail."""

import copy
import pickle

import numpy as np
import pytest
from private_rows import private

from reticent.accounting.guarantee import Guarantee
from reticent.privacy import PrivateDataset
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import SeededEntropy
from reticent.tables import read_table

ROWS = {"a": np.arange(500)}


@pytest.mark.parametrize("look", [len, list, pickle.dumps, copy.deepcopy])
def test_a_private_data_set_is_opaque(look):
    with pytest.raises(TypeError):
        look(private(ROWS))


def test_a_row_function_cannot_count_its_calls_or_its_rows():
    seen = []

    def cell(rows):
        seen.append(len(rows))
        return np.zeros(len(rows))

    assert private(ROWS).histogram("cells", 0.5, cell, 1).value[0] > 400
    assert seen == []


def test_a_row_function_must_give_one_result_for_each_row():
    with pytest.raises(RuntimeError, match="one result for each row"):
        private(ROWS).histogram("cells", 0.5, lambda rows: np.zeros(2 * len(rows)), 1)


@pytest.mark.parametrize(
    "mix",
    [
        lambda a: a > a.mean(),
        lambda a: a > np.median(a),
        lambda a: a == a.max(),
        lambda a: a.argsort() % 2,
        lambda a: np.full(len(a), len(a) % 7 == 3),
        lambda a: np.roll(a, 1) > 100,
    ],
)
def test_a_row_function_that_mixes_rows_fails_before_anything_is_paid(mix):
    data = private(ROWS)
    with pytest.raises(RuntimeError, match="among other rows"):
        data.histogram("cells", 0.5, lambda rows: mix(rows.numbers("a")), 2)
    with pytest.raises(RuntimeError, match="among other rows"):
        data.mapped(lambda rows: {"b": mix(rows.numbers("a")) * 1.0}).histogram("b", 0.5, lambda t: t.numbers("b"), 2)
    assert data.budget.events == ()


@pytest.mark.parametrize("name", ["mu", "guarantee", "cost", "events", "rules", "release", "share_left", "entropy"])
def test_a_budget_cannot_be_written_to(name):
    data = private(ROWS)
    with pytest.raises(AttributeError):
        setattr(data.budget, name, 100)
    with pytest.raises(AttributeError):
        data.budget = None
    with pytest.raises(RuntimeError, match="opened already"):
        data.budget.rehearse(100)


def test_views_spend_nothing_and_nothing_is_released_before_the_charge():
    budget = PrivacyBudget(Guarantee(1, 1e-6), SeededEntropy(0), shows_keys=False)
    view = PrivateDataset(read_table(ROWS), None, budget).part(range(50)).mapped(lambda rows: {"b": rows.numbers("a")})
    with pytest.raises(RuntimeError, match="before the ledger"):
        view.count("count", 0.5)
    assert budget.events == ()
