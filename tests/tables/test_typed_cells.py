"""Cells that their file or their data frame gives a type."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from sample_tables import loans

import reticent
from reticent import DataFile
from reticent.tables import Expected, Layout, read_table

LONG_ID = "12345678901234567891"


def parquet(columns, **options):
    pyarrow.parquet.write_table(pa.table(columns), "t.parquet", **options)
    return "t.parquet"


def decimals(cells, kind):
    return pa.array([Decimal(cell) if cell else None for cell in cells], kind)


def cells_of(table):
    return {name: table.text(name).to_pylist() for name in table.names}


@pytest.mark.parametrize("kind", [pa.decimal128(38, 18), pa.decimal128(30, 8), pa.decimal256(60, 30)])
@pytest.mark.parametrize("last", ["7", LONG_ID])
def test_a_decimal_is_read_without_the_zeros_of_its_scale(kind, last):
    cells = ["0", "1", "-1.5", "0.1", "1200", "", last]
    column = decimals(cells, kind)
    for rows in (parquet({"a": column}), pd.DataFrame({"a": column.to_pylist()})):
        assert cells_of(read_table(rows)) == {"a": cells}


def test_a_label_that_is_a_decimal_keeps_both_classes(few_made_up_rows):
    rows = loans(1500, 0)
    label = decimals(rows.pop("repaid").map({"yes": "1", "no": "0"}), pa.decimal128(38, 18))
    model = reticent.train(parquet({**rows, "repaid": label}), target="repaid", epsilon=8, insecure_seed=0)
    assert model.targets[0].classes == ("0", "1")


@pytest.mark.parametrize("last", ["7", LONG_ID])
def test_a_decimal_comma_changes_no_stored_number(last):
    columns = {"stored": decimals(["1.500", "1.234", last], pa.decimal128(30, 3)), "typed": ["1.500", "1,234", "2,5"]}
    trained_with_commas = Expected(layout=Layout(has_decimal_commas=True))
    for table in (
        read_table(DataFile(parquet(columns), decimal="comma")),
        read_table(pd.DataFrame({"stored": [1.5, 1.234, last]}), expected=trained_with_commas),
    ):
        assert table.numbers("stored").tolist() == [1.5, 1.234, float(last)]
    assert read_table(DataFile("t.parquet", decimal="comma")).numbers("typed").tolist() == [1500, 1.234, 2.5]
