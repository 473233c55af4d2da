"""Outside the core, the ways of getting at private rows fail."""

import copy
import pickle

import numpy as np
import pytest
from private_rows import private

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


def test_views_spend_nothing_and_nothing_is_released_before_the_charge():
    data = private(ROWS)
    view = data.part(range(50)).mapped(lambda rows: {"b": rows.numbers("a")})
    assert data.budget.events == []
    data.budget.release = None
    with pytest.raises(RuntimeError, match="before the ledger"):
        view.count("count", 0.5)
