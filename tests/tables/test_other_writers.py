"""Files as other programs write them, files past a limit, and damaged ones."""

import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile
from contextlib import closing, suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from reticent import DataFile, InputError
from reticent.tables import read_table

FRAME = pd.DataFrame({"dose": [1.5, 0.0, np.nan, 4.25], "ward": ["a", "b", "a", "c"], "sex": [1.0, 2.0, 2.0, 9.0]})


def cells(source, name):
    return read_table(source, "the rows").text(name).to_pylist()


@pytest.mark.parametrize("name", ["rows.dta", "rows.sav", "rows.xpt"])
def test_statistical_files(name):
    write = {".dta": pyreadstat.write_dta, ".sav": pyreadstat.write_sav, ".xpt": pyreadstat.write_xport}[name[-4:]]
    labels = {} if name.endswith("xpt") else {"variable_value_labels": {"sex": {1: "man", 2: "woman"}}}
    write(FRAME, name, **labels)
    assert cells(name, "dose") == ["1.5", "0", "", "4.25"] and cells(name, "ward") == list("abac")
    assert cells(name, "sex") == (["man", "woman", "woman", "9"] if labels else ["1", "2", "2", "9"])
    Path(name).write_bytes(Path(name).read_bytes()[:300])
    with pytest.raises(InputError, match="damaged"):
        read_table(name, "the rows")


def test_comments_above_a_header():
    from reticent.tables import Expected

    Path("rows.txt").write_text("#Dose\tWard\tEnd\n#NUMBER\tTEXT\tFLAG\nd\tw\ty\n" + "1\ta\t0\n2\tb\t1\n" * 9)
    assert read_table("rows.txt", "the rows", Expected((), ("y",), is_private=True)).names == ["d", "w", "y"]


def test_a_typed_number_keeps_its_point_among_decimal_commas():
    decimals = pa.array([Decimal("1.500"), Decimal(0)], pa.decimal128(38, 18))
    pq.write_table(pa.table({"a": decimals, "b": [1.125, 0]}), "rows.parquet")
    with closing(sqlite3.connect("rows.db")) as database:
        database.executescript("create table t (a numeric, b); insert into t values (1.5, 1.125), (0, 0), (0, 'x')")
    Path("rows.arff").write_text("@relation r\n@attribute a numeric\n@attribute b real\n@data\n1.500,1.125\n0,0\n")
    Path("rows.jsonl").write_text('{"a": 1.500, "b": 1.125}\n{"a": 0, "b": 0}')
    for name in ("rows.parquet", "rows.db", "rows.arff", "rows.jsonl"):
        table = read_table(DataFile(name, decimal="comma", table="t" if name.endswith("db") else None), "the rows")
        assert [table.numbers(column)[:2].tolist() for column in "ab"] == [[1.5, 0], [1.125, 0]], name


def test_sparks_last_date():
    ends = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    pq.write_table(pa.table({"end": ends}), "rows.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert cells("rows.parquet", "end") == ["9999-12-31"]


def test_formulas_that_were_never_computed_are_refused():
    with xlsxwriter.Workbook("rows.xlsx") as book:
        for sheet, last in (("raw", 3), ("sums", "=A2*2")):
            own = book.add_worksheet(sheet)
            own.write_row(0, 0, ["a", "b"])
            own.write_row(1, 0, [4, last])
    assert cells(DataFile("rows.xlsx", sheet="raw"), "b") == ["3"]
    with pytest.raises(InputError, match="never computed"):
        read_table(DataFile("rows.xlsx", sheet="sums"), "the rows")


@pytest.mark.parametrize("pack", [lzma.compress, bz2.compress])
def test_every_stream_is_read_or_the_file_is_refused(pack):
    first, second = pack(b"a,b\n" + b"1,x\n" * 50_000), pack(b"2,y\n" * 5)
    Path("rows.csv.z").write_bytes(first + bytes(8) + second + bytes(4))
    assert len(cells("rows.csv.z", "a")) == 50_005
    for rest in (b"?" + second[1:], second[:-9]):
        Path("rows.csv.z").write_bytes(first + rest)
        with pytest.raises(InputError, match="damaged"):
            read_table("rows.csv.z", "the rows")


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["x", "y"])])
def test_polars_text(kind):
    assert cells(pl.DataFrame({"a": pl.Series(["x", None, "y"], dtype=kind)}), "a") == ["x", "", "y"]


def written(write, *arguments, **options):
    write(*arguments, content := io.BytesIO(), **options)
    return content.getvalue()


def repeated_cell():
    cell = f'<table:table-cell office:value-type="string"><text:p>{"a" * 50_000}</text:p></table:table-cell>'
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("content.xml", f'<table:table><table:table-row table:number-rows-repeated="100000">{cell}')
    return content.getvalue()


def equal_binaries():
    one = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), pa.array([bytes(10**5)], pa.binary(10**5)))
    with pq.ParquetWriter(content := io.BytesIO(), pa.schema({"a": pa.binary(10**5)}), compression="zstd") as writer:
        writer.write_table(pa.table({"a": one[:1500].dictionary_decode()}))
    return content.getvalue()


ARFF = b"@relation r\n@attribute a numeric\n@attribute b string\n@data\n"
TOO_LARGE = {
    "cell.ods": (repeated_cell, "unpacks to over"),
    "wide.npy": (lambda: written(lambda to: np.save(to, np.empty((0, 10**8)))), "no rows"),
    "key.json": (
        lambda: b'{"%b": {%b}}' % (b"k" * 200_000, b",".join(b'"%d":1' % n for n in range(9999))),
        "key of over",
    ),
    "lines.json.gz": (lambda: gzip.compress(b"{}\n" * 10**6), "empty objects"),
    "array.json.gz": (lambda: gzip.compress(b"[" + b"{}," * 10**6 + b"{}]"), "empty objects"),
    "index.arff": (lambda: ARFF + b"{%b 1}" % (b"1" * 5000), "sparse row"),
    "spaces.arff": (lambda: ARFF + b"1," + b" " * 10**6 + b"'a" + b" " * 10**6 + b"}", "stray quote"),
    "binaries.parquet": (equal_binaries, "unpacks to over"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_small_file_cannot_take_all_the_memory(name):
    make, cause = TOO_LARGE[name]
    Path(name).write_bytes(make())
    with pytest.raises(InputError, match=cause):
        read_table(name, "the rows")


SOUND = {
    "rows.csv": b'dose;ward;day\n1,5;"a;b";01/02/2020\n2;c;13/02/2020\n',
    "rows.csv.xz": lzma.compress(b"a,b\n1,x\n2,y\n"),
    "rows.csv.gz": gzip.compress(b"a,b\n1,x\n2,y\n", mtime=0),
    "rows.json": b'[{"a": 1.5, "b": {"c": [1, "x"]}}, {"a": null, "d": "\\u00e9"}]',
    "rows.jsonl": b'{"a": 1.5, "b": {"c": [1, "x"]}}\n{"a": null}\n',
    "rows.arff": ARFF.replace(b"@data", b"@attribute c date yyyy-MM\n@attribute d {x,y}\n@data")
    + b"1,'a',2020-01,x\n{0 2}",
    "rows.libsvm": b"+1 1:0.5 3:2 # note\n-1 qid:2 2:1e3 900:1\n",
    "rows.npy": written(lambda to: np.save(to, np.eye(3))),
    "rows.npz": written(np.savez, x=np.eye(3), y=np.array(list("abc"))),
    "rows.parquet": written(FRAME.to_parquet),
    "rows.xlsx": written(FRAME.to_excel, index=False),
}


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.integers(1, 4)):
        start, other = generator.integers(len(content) + 1, size=2)
        pieces = (b"", generator.bytes(1), content[other : other + 9], b"9" * 12, b"\n", b'"')
        content[start : start + generator.integers(3)] = pieces[generator.integers(len(pieces))]
    return content[: generator.integers(len(content) + 1)] if generator.random() < 0.1 else content


@pytest.mark.parametrize("name", SOUND)
def test_a_mutated_file_gives_a_table_or_a_clear_error(name):
    generator, tables = np.random.default_rng(0), 0
    for content in [SOUND[name], *(mutated(SOUND[name], generator) for _ in range(150))]:
        Path(name).write_bytes(content)
        with suppress(InputError):
            table = read_table(name, "the rows")
            assert all(len(table.text(own)) == len(table) for own in table.names if not table.vector_shape(own))
            tables += 1
    assert 0 < tables < 151
