import gzip
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reticent import InputError
from reticent.data_file import source_name
from reticent.tables import (
    CategoryColumn,
    IgnoredColumn,
    NumberColumn,
    Target,
    TextColumn,
    infer_column,
    read_schema,
    read_table,
)
from reticent.tables.schema.inference import IDENTIFIERS

CSV = 'dose,ward,note\n1.5,Süd,"a, b"\n?,NA,\n007,None,"two\nlines"\n'
CELLS = {"dose": ["1.5", "?", "007"], "ward": ["Süd", "NA", "None"], "note": ["a, b", "", "two\nlines"]}


def cells(table):
    return {name: table.text(name).to_pylist() for name in table.names}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV.encode()),
        ("packed.csv.gz", gzip.compress(CSV.encode())),
        ("tabs.tsv", pd.DataFrame(CELLS).to_csv(sep="\t", index=False).encode()),
        ("semicolons.csv", pd.DataFrame(CELLS).to_csv(sep=";", index=False).encode()),
        ("marked.csv", CSV.encode("utf-8-sig")),
        ("wide.csv", CSV.encode("utf-16")),
        ("windows.csv", CSV.encode("cp1252")),
        ("padded.csv", ("\n" + CSV.replace(",NA,", " , NA ,") + "\n\n").encode()),
        ("columns.parquet", pd.DataFrame(CELLS, index=[5, 3, 9]).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_text(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert cells(read_table(name)) == CELLS


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table, lambda c: pd.DataFrame(c).astype("category")])
def test_tables_in_memory_give_the_same_text(make):
    assert cells(read_table(make(CELLS))) == CELLS


@pytest.mark.parametrize("extra", [None, np.nan, "oops", 2.5, np.inf])
def test_one_cell_does_not_change_how_the_others_are_read(extra):
    for table in (read_table(pd.DataFrame({"x0": [1, 20, extra]})), read_table([[1], [20], [extra]])):
        assert table.text("x0").to_pylist()[:2] == ["1", "20"]
        assert table.numbers("x0")[:2].tolist() == [1, 20]


def test_whatever_is_not_a_finite_number_is_missing():
    numbers = read_table({"a": ["+1", "-.5", "2e3", "1e999", "inf", "nan", "", "12th"]}).numbers("a")
    assert np.array_equal(numbers, [1, -0.5, 2000] + [np.nan] * 5, equal_nan=True)


def test_labels_match_exactly_first_and_then_across_a_round_trip():
    table = read_table({"y": ["1", "1.0", "0.0", "01", "true", ""]})
    assert Target("y", ("0", "1", "True")).codes(table).tolist() == [1, 1, 0, -1, 2, -1]
    assert Target("y", ("1", "1.0")).codes(table).tolist()[:2] == [0, 1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"a,b\n1,2\n3\n", "Line 3 .* 1 cells"),
        ("a.csv", b'a,b\n1,"open\n3,4\n', "Line 2 .* stray quote"),
        ("a.csv", b"\x00\x01\x02binary", "not a text table"),
        ("a.csv.gz", gzip.compress(CSV.encode() * 1)[:-12], "cut short"),
        ("a.parquet", b"PAR1 and no more", "not a whole Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(name)


def test_a_data_set_keeps_its_name_when_compressed():
    assert source_name("in/v1.2.csv") == source_name("v1.2.csv.gz") == "v1.2"


def test_types_are_read_off_public_rows():
    table = read_table(
        {
            "dose": ["?", *(str(1 + n * n % 39) for n in range(39))],
            "ward": ["None", "east"] * 20,
            "code": [f"A{n}" for n in range(40)],
            "visit_id": list(range(40)),
            "note": [f"seen on day {n} again" for n in range(40)],
            "blank": [""] * 40,
        }
    )
    assert [infer_column(table, name) for name in table.names] == [
        NumberColumn((1, 37)),
        CategoryColumn(("None", "east")),
        IDENTIFIERS,
        IDENTIFIERS,
        TextColumn(),
        IgnoredColumn("it is empty"),
    ]


def test_a_schema_file_may_say_as_little_as_it_likes(tmp_path):
    (tmp_path / "s.toml").write_text(
        'version = 1\nclasses = [0, 1]\n[columns]\nage = {range = [0, 99]}\nzip = "category"\n'
        'ward = {values = ["a", "b"]}\nname = "ignore"\n'
    )
    declared = read_schema("s.toml")
    assert declared.classes == ("0", "1")
    assert list(declared.columns.values()) == [
        NumberColumn((0, 99)),
        CategoryColumn(),
        CategoryColumn(("a", "b")),
        IgnoredColumn(),
    ]


def test_a_schema_may_be_any_mapping_and_hold_numpys_numbers():
    age = MappingProxyType({"range": (np.float64(0), np.float64(99))})
    assert read_schema(MappingProxyType({"columns": {"age": age}})).columns == {"age": NumberColumn((0, 99))}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"version": 2}, "Upgrade"),
        ({"colums": {}}, "Did you mean 'columns'"),
        ({"columns": {"a": "numbr"}}, "Did you mean 'number'"),
        ({"columns": {"a": {"range": [5, 1]}}}, "low below high"),
        ({"columns": {"a": {"rnage": [1, 5], "type": "number"}}}, "column 'a'.*Did you mean 'range'"),
        ({"columns": {"a": {"values": []}}}, "column 'a'.*values"),
        ({"columns": {"a": 5}}, "keys and values for column 'a'"),
        ({"classes": ["only"]}, "two or more"),
    ],
)
def test_a_bad_schema_names_its_fault(schema, cause):
    with pytest.raises(InputError, match=cause):
        read_schema(schema)


def test_a_missing_vector_or_a_badly_encoded_cell_changes_only_itself():
    vectors = read_table(pd.DataFrame({"v": [[1, 2], None, np.array([3, 4])]})).columns["v"]
    assert vectors.tolist() == [[1, 2], [0, 0], [3, 4]]
    broken = pa.array([b"ok", b"a\xe9b", None]).view(pa.string())
    assert read_table(pa.table({"t": broken})).text("t").to_pylist() == ["ok", r"a\xe9b", ""]
