"""Numbers, dates and categories as people spell them."""

import itertools
import math
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sample_tables import loans

from reticent import DataFile, InputError
from reticent.tables import (
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Target,
    codes_among,
    infer_column,
    read_schema,
    read_table,
    text_array,
)

LAST_OF_JANUARY = 45322  # what a spreadsheet shows for 2024-01-31


def value(cell):
    return read_table({"a": [cell]}).numbers("a")[0]


def column(tmp_path, cells, **options):
    (tmp_path / "a.csv").write_text("a;b\n" + "".join(f"{cell};x\n" for cell in cells))
    return read_table(DataFile("a.csv", **options)).numbers("a").tolist()


@pytest.mark.parametrize(
    ("cells", "number"),
    [
        (["1234.5", "1,234.5", "1.234,5", "1 234,5", "1\u202f234,5", "1'234.5", "1234,5", "$1,234.50"], 1234.5),
        (["1.234,50 €", "1,2345e3", "１２３４.５"], 1234.5),
        (["-12", "−12", "(12)", "12-", "-$12", "$-12", "($12.00)", "$ (12.00)"], -12),
        (["0.125", "0,125", "12.5%", "12,5 %", ",125"], 0.125),
        (["12,34,567", "1,234,567", "1.234.567"], 1234567),
    ],
)
def test_spellings_of_one_number(cells, number):
    assert [value(cell) for cell in cells] == [number] * len(cells)


@pytest.mark.parametrize(
    "cell",
    [
        "1,2,3",
        "12A",
        "3B",
        "1st",
        "12 High Street",
        "10²",
        "1.2.10",
        "(12",
        "10-20",
        "V57",
        "1 2",
        "2024-02-30",
        "#REF!",
    ],
)
def test_what_only_resembles_a_number_or_a_date_is_neither(cell):
    assert math.isnan(value(cell))


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24", "31JAN2024"],
        *["January 31st, 2024", "Wed, 31 Jan 2024", "2024-01-31T00:00:00Z", "1/31/2024 12:00 AM"],
        *[datetime(2024, 1, 31), datetime(2024, 1, 31).date(), np.datetime64("2024-01-31"), LAST_OF_JANUARY],
    ],
    ids=str,
)
def test_spellings_of_one_date(cell):
    assert value(cell) == LAST_OF_JANUARY


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%d %b %Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.000+02:00"])
def test_moments_agree_with_pandas(form):
    seconds = np.random.default_rng(0).integers(4 * 10**9, size=300).tolist()
    moments = pd.Series([datetime(1930, 1, 1) + timedelta(seconds=count) for count in seconds])
    expected = (moments - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert np.allclose(read_table({"a": moments.dt.strftime(form)}).numbers("a"), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["1,234", "2.5"], {}, 1234),
        (["1,234", "2,5"], {}, 1.234),
        (["1,234"], {"decimal": "point"}, 1234),
        (["1.234", "2,5"], {"decimal": "comma"}, 1234),
        (["1.234"], {}, 1.234),
        (["01/02/2024", "13/02/2024"], {}, LAST_OF_JANUARY + 1),
        (["01/02/2024", "02/13/2024"], {}, LAST_OF_JANUARY - 29),
        (["01/02/2024"], {"dates": "day-first"}, LAST_OF_JANUARY + 1),
    ],
)
def test_other_cells_or_a_flag_settle_a_doubtful_one(tmp_path, cells, options, first):
    assert column(tmp_path, cells, **options)[0] == first


@pytest.mark.parametrize(
    ("cells", "flag"),
    [
        (["7", "1,234"], "--decimal"),
        (["2,5", "1.234"], "--decimal"),
        (["2,5", "1,234", "2.5"], "--decimal"),
        (["2,5", *["1,234"] * 21], "--decimal"),
        (["05/05/2024", "01/02/2024"], "--dates"),
        (["13/02/2024", "01/02/2024", "02/13/2024"], "--dates"),
    ],
)
@pytest.mark.usefixtures("private_logs")
def test_an_unsettled_cell_is_refused_with_its_line_and_flag(tmp_path, cells, flag):
    with pytest.raises(InputError, match=f"Line 3 of a.csv has '{cells[1]}' in 'a'.*{flag}"):
        column(tmp_path, cells)


@pytest.mark.parametrize("batch", [2, 1000], ids=["in batches", "at once"])
@pytest.mark.parametrize(
    "cells", [["1,234", "1.234", "2,5", "2.5", "$1.234"], ["01/02/2024", "13/02/2024", "02/13/2024", "2024-01-02"]]
)
def test_added_rows_can_get_a_file_refused_and_never_change_how_a_cell_is_read(tmp_path, monkeypatch, cells, batch):
    monkeypatch.setattr("reticent.tables.formats.memory.CELLS_PER_BATCH", batch)
    read = {}
    for rows in itertools.chain.from_iterable(itertools.permutations(cells, size) for size in (1, 2, 3, 4)):
        try:
            read[rows] = dict(zip(rows, column(tmp_path, rows), strict=True))
        except InputError:
            continue
    pairs = [(few, more) for few in read.values() for more in read.values() if few.keys() < more.keys()]
    assert any(cells[0] in few for few, _ in pairs)
    assert all(few.items() <= more.items() for few, more in pairs)


@pytest.mark.parametrize("rows", ["45,000;1,2", "1,125;250.01", "45.000;250.01\n2,5;1"])
def test_another_column_settles_nothing(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"a;b\n{rows}\n")
    with pytest.raises(InputError, match="--decimal"):
        read_table("a.csv")


def test_a_model_that_was_told_of_decimal_commas_does_not_forget(cli, tmp_path):
    rows = loans(2000, 0)
    rows.assign(income=rows["income"].map("{:,.0f}".format).str.replace(",", ".")).to_csv(
        "de.csv", sep=";", decimal=",", index=False
    )
    cli("train de.csv --target repaid --epsilon 4 --decimal comma --out model")
    (tmp_path / "new.csv").write_text("income;debt;home\n92.000;0;rents\n")
    (tmp_path / "new.jsonl").write_text('{"income": 92000, "debt": 1.001, "home": "owns"}')
    assert "the model's own file had a decimal comma" in cli("predict model new.csv").err
    assert "yes,answered" in cli("predict model new.csv --decimal comma").out
    assert cli("predict model new.jsonl").status == 0


@pytest.mark.usefixtures("private_logs")
def test_a_short_year_that_lands_in_the_future_gets_a_warning(cli, tmp_path):
    (tmp_path / "a.csv").write_text("born,y\n15-JUN-49,a\n")
    assert "read as the year 2049" in cli("train a.csv --target y --epsilon 1 --out model").err


def test_categories_match_loosely_only_where_nothing_matches_exactly():
    known = ("a", "A", "<=50K", "Süd", "1", "?", "NA")
    cells = ["A", "<=50k.", "Su\u0308d", "+1", "", "N/A", "NA", "None", "01", "ａ"]
    assert codes_among(text_array(cells), known).tolist() == [1, 2, 3, 4, 5, 5, 6, -1, -1, 0]


def test_an_empty_label_is_no_class_however_the_classes_are_spelled():
    assert Target("y", ("null", "yes")).codes(read_table({"y": ["", "?", "NULL"]})).tolist() == [-1, -1, 0]


def test_postcodes_are_categories_and_padded_amounts_are_numbers():
    table = read_table(
        {
            "zip": ["02134", "2134", "10001"] * 20,
            "pence": [f"{7 * n * n % 419:06}" for n in range(60)],
            "seen": ["2024-01-31", "?", "1 Feb 2024"] * 20,
        }
    )
    assert [infer_column(table, name) for name in table.names] == [
        CategoryColumn(("02134", "10001", "2134")),
        NumberColumn((0, max(7 * n * n % 419 for n in range(60)))),
        DateColumn((LAST_OF_JANUARY, LAST_OF_JANUARY + 1)),
    ]


def test_a_schema_declares_dates(tmp_path):
    (tmp_path / "s.toml").write_text('[columns]\na = "date"\nb = {range = [2024-01-31, 2024-02-01]}\n')
    columns = list(read_schema("s.toml").columns.values())
    assert columns == [DateColumn(), DateColumn((LAST_OF_JANUARY, LAST_OF_JANUARY + 1))]
