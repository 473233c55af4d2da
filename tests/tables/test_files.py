"""Files as people have them: each gives the clean file's cells, or one message that names the fault."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from sklearn.datasets import dump_svmlight_file

from reticent import DataFile, InputError
from reticent.tables import Expected, read_table
from reticent.tables.units import Units, identified_rows

HEADER = ["dose", "ward", "seen", "cured"]
ROWS = [["1.5", "Süd", "2024-01-31", "yes"], ["2", "NA", "2024-02-01", "no"], ["", "007", "2023-12-13", "yes"]]
CSV = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
BODY = CSV.partition("\n")[2]
TYPED = [HEADER, *([float(a) if a else None, b, date.fromisoformat(c), d] for a, b, c, d in ROWS)]
RECORDS = [{name: cell for name, cell in zip(HEADER, row, strict=True) if cell} for row in ROWS]
ARFF = "% note\n@RELATION r\n@attribute dose real\n@attribute 'ward' string\n@attribute seen date\n"
ARFF += "@attribute cured {yes,no}\n@data\n"
PRIVATE = Expected((), ("cured",), is_private=True)


def workbook(*sheets, epoch=None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch or book.epoch
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def zipped(members, flags=0):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
            archive.getinfo(name).flag_bits |= flags
    return content.getvalue()


def arrays(**named):
    np.savez(content := io.BytesIO(), **named)
    return content.getvalue()


def read(name, content, expected=PRIVATE, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(DataFile(name, **options), expected=expected)


def cells(table, names=None):
    return [list(row) for row in zip(*(table.text(name).to_pylist() for name in names or table.names), strict=True)]


SAME = {
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r"),
    "unmarked-utf-16.txt": CSV.replace(",", "\t").encode("utf-16-le"),
    "utf-32.csv": CSV.encode("utf-32"),
    "bars.txt": CSV.replace(",", "|"),
    "stated-separator.csv": "sep=:\n" + CSV.replace(",", ":"),
    "spaces.dat": CSV.replace("\n,", '\n"",').replace(",", "   "),
    "padded-quotes.csv": "".join(" , ".join(f'"{cell}"' for cell in row) + " \n" for row in [HEADER, *ROWS]),
    "title.csv": "Ward report, March\n\n" + CSV,
    "padded-title.csv": "Ward report,,,\nSite,Leeds,,\n,,,\n" + CSV,
    "comments.csv": "# from a, b, c\n# on Monday\n" + CSV,
    "group-names.csv": "Care,Care,Time,Result\n" + CSV,
    "blank-rows.csv": CSV.replace("yes\n", "yes\n\n  \n,,,\n"),
    "trailing-separator.csv": CSV.replace("\n", ",\n"),
    "rows-end-in-separator.csv": CSV.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "index.csv": pd.DataFrame(ROWS, columns=HEADER).to_csv(),
    "repeated-header.csv": CSV.replace("no\n", "no\n" + ",".join(HEADER) + "\n"),
    "units-and-totals.csv": CSV.replace("cured\n", "cured\nmg,,,\n") + "Total,,,\n",
    "capital-target.csv": CSV.replace("cured", "CURED "),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.zip": zipped({"a.csv": CSV}),
    "really-text.xls": CSV,
    "a.XLSX": workbook(TYPED),
    "mac-dates.xlsx": workbook(TYPED, epoch=CALENDAR_MAC_1904),
    "notes-first.xlsx": workbook(
        [["column", "meaning"], *([name, "..."] for name in HEADER)], [["Title"], [], *([None, *r] for r in TYPED)]
    ),
    "stray-cell.xlsx": workbook([*TYPED[:2], [], [*TYPED[2], None, "ask Ada"], TYPED[3]]),
    "dos.csv": CSV + "\x1a",
    "spaced.arff": ARFF + BODY.replace(",", ",\t").replace("no\n", "no % it's a note\n"),
    "a.jsonl": "".join(json.dumps(record) + "\r\n\n" for record in RECORDS),
    "lines.txt": "\n".join(json.dumps(dict(reversed(record.items()))) for record in RECORDS),
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "a.arff": ARFF + BODY.replace("Süd", "'Süd'"),
    "sparse.arff": ARFF + "{0 1.5, 1 'Süd', 2 2024-01-31}\n{0 2,1 NA,2 2024-02-01,3 no}\n{0 '',1 007,2 2023-12-13}",
    "a.npz": arrays(**{name: np.array(column) for name, *column in zip(HEADER, *ROWS, strict=True)}),
}


@pytest.mark.parametrize("name", SAME)
def test_each_form_gives_the_clean_files_cells(name):
    table = read(name, SAME[name])
    assert sorted(table.names) == sorted(HEADER)
    assert cells(table, HEADER) == ROWS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {"columns": HEADER}),
        ("| exported\n" + BODY, {"columns": HEADER}),
        ("a,b,c,d\n" + BODY, {"columns": HEADER, "header": True}),
        (CSV.encode("mac-roman"), {"encoding": "mac-roman"}),
        (CSV.replace(",", "~"), {"separator": "~"}),
        ("Target,cured\n" + CSV, {"skip_rows": 1}),
        (CSV.replace("NA", "'NA'"), {"quote": "'"}),
        ('say "\n' + CSV + "3 rows\n\n", {"skip_rows": 1, "skip_footer": 1}),
        (workbook([HEADER, *[["9", "x", "", "no"]] * 9], TYPED), {"sheet": "s1"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_flag_settles_the_rest(content, options):
    assert cells(read("a.dat", content, **options), HEADER) == ROWS


FAR_CELL = b'<worksheet><sheetData><row><c r="XFD1048576"><v>1</v></c></row></sheetData></worksheet>'
FAULTS = {
    "blank.csv": ("\n \n", "is empty"),
    "short.csv": (CSV[:-16], "Line 4 .* 2 cells, and the header has 4. .*cut short"),
    "long.csv": (CSV.replace("NA", "N,A"), "Line 3 .* 5 cells"),
    "after-a-line-break.csv": (CSV.replace("Süd", '"S\nd"').replace("007,", ""), "Line 5 "),
    "twice.csv": (CSV.replace("ward", "cured"), "More than one column .* 'cured'"),
    "totals.csv": (CSV + "Total,,,2\n", "Line 5 .* totals. Pass --skip-footer 1"),
    "totals-and-note.csv": (CSV + "Total (n=3),,,2\nFrom the ward,,,\n", "Line 5 .* --skip-footer 2"),
    "ditto.csv": (CSV.replace("Süd", '"').replace("007", '7"'), "Lines 2 to 4 .* --quote none"),
    "title-names-the-target.csv": ("Outcome:,cured,Site:,Leeds\n" + CSV, "could be its header.*--skip-rows"),
    "short-title-names-it.csv": ("Target,cured\n" + CSV, "could be its header.*--skip-rows"),
    "two-tables.xlsx": (workbook(TYPED, TYPED[:2]), "'s0', 's1'. Choose with --sheet"),
    "noise.csv": (np.random.default_rng(0).bytes(4000), "not a text table"),
    "page.xls": ("<html><table></table></html>", "not a text table"),
    "wide.csv": ("cured," + ",".join(f"c{n}" for n in range(20_000)), "20,000 columns"),
    "long-name.csv": (CSV.replace("ward", "w" * 1001), "limit is 1,000"),
    "two.zip": (zipped({"a.csv": CSV, "b.csv": CSV}), "holds 2 files"),
    "locked.zip": (zipped({"a.csv": CSV}, flags=1), "password"),
    "locked.xlsx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "EncryptedPackage".encode("utf-16-le"), "password"),
    "locked.parquet": (b"PARE....PARE", "password"),
    "cut.xlsx": (workbook(TYPED)[:-200], "cut short"),
    "cut.csv.xz": (lzma.compress(CSV.encode())[:-9], "cut short"),
    "letter.xlsx": (zipped({"word/document.xml": "<a/>"}), "damaged"),
    "blank.xlsx": (workbook([]), "is empty"),
    "twice.xlsx": (workbook([["cured", "a", "cured"], ["no", 1, 2]]), "named 'cured'"),
    "far-cell.xlsx": (zipped({"xl/worksheets/sheet1.xml": FAR_CELL}), "stray cell"),
    "cut.jsonl": ('{"cured": 1}\n{"cured": ', "Line 2 .* not valid JSON"),
    "twice.jsonl": ('{"cured": 1}\n{"a": 1, "a": 2}', "Line 2 .* 'a' twice"),
    "number.jsonl": ('{"cured": 1}\n\n7', "Line 3 .* not a JSON object"),
    "deep.jsonl": ('{"a":' * 10**5, "Line 1 .* too deeply"),
    "ragged.arff": (ARFF + "1,2\n", "Line 8 .* 2 cells"),
    "cut.arff": (ARFF[:-6], "no @data"),
    "cut.libsvm": ("1 1:2\n0 3:", "Line 2 .* pairs"),
    "pickle.npz": (arrays(cured=np.array([{}, {}])), "could run code"),
    "uneven.npz": (arrays(a=np.ones(3), cured=np.ones(2)), "differ in length"),
    "parts.npz": (arrays(y_train=np.ones(3), y_test=np.ones(2)), "--sheet"),
    "bad-header.npz": (zipped({"a.npy": b"\x93NUMPY\x01\x00\x02\x00{\n"}), "damaged"),
    "bad-letter.npz": (arrays(cured=np.array([b"\xff\xff\xff\x00"]).view("U1")), "damaged"),
    "cut.npz": (arrays(cured=np.ones(3))[:-30], "cut short"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_file_gives_one_message_with_its_name_and_costs_nothing(cli, ledger, name):
    content, cause = FAULTS[name]
    with pytest.raises(InputError, match=cause):
        read(name, content)
    outcome = cli(f"train {name} --target cured --epsilon 1 --out model")
    assert (outcome.status, len(outcome.err.splitlines())) == (2, 1)
    assert name in outcome.err
    assert not ledger.accounts()


@pytest.mark.parametrize("name", ["bomb.csv.gz", "bomb.xlsx", "bomb.npz"])
def test_a_small_file_may_not_unpack_without_end(monkeypatch, name):
    monkeypatch.setattr("reticent.tables.limits._ALWAYS_UNPACKED", 10**5)
    content = b"dose,cured\n" + b"1,no\n" * 10**6
    with pytest.raises(InputError, match="unpacks to over"):
        read(name, gzip.compress(content) if name.endswith(".gz") else zipped({"a": content}))


@pytest.mark.usefixtures("private_logs")
def test_an_oversized_cell_is_missing_if_it_is_private_and_refused_if_not(caplog):
    content = CSV.replace("NA", "x" * 1_000_001)
    assert read("a.csv", content).text("ward").to_pylist() == ["Süd", "", "007"]
    assert "1 cells have over 1,000,000 characters" in caplog.text
    with pytest.raises(InputError, match=r"Line 3 of a\.csv has a cell of over"):
        read("a.csv", content, Expected(("ward",)))


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("title.csv", "starts on line 3"),
        ("blank-rows.csv", "their label is empty"),
        ("repeated-header.csv", "repeated on 1 lines"),
        ("units-and-totals.csv", "row of units"),
        ("units-and-totals.csv", "row of totals"),
        ("stray-cell.xlsx", "Column 6 of stray-cell.xlsx has no name"),
        ("stray-cell.xlsx", "Blank rows of stray-cell.xlsx, such as line 3"),
        ("windows.csv", "--encoding"),
    ],
)
@pytest.mark.usefixtures("private_logs")
def test_nothing_is_dropped_or_guessed_in_silence(caplog, name, said):
    caplog.set_level("INFO", "reticent")
    read(name, SAME[name])
    assert said in caplog.text


def test_a_formula_that_was_never_worked_out_gets_a_warning(caplog):
    assert read("a.xlsx", workbook([["a", "cured"], ["=1+1", "no"]])).text("a").to_pylist() == [""]
    assert "formulas with no stored value" in caplog.text


@pytest.mark.parametrize(
    ("content", "target"),
    [
        (BODY, "yes"),
        (BODY, "cured"),
        (BODY, "no"),
        ("p,x,s\ne,x,s\np,b,y\n", "p"),
        ("spam,Call Ada on Monday\nham,Hello\nspam,Win now\n", "spam"),
        ("51,1.5,rare\n60,2.5,common\n", "rare"),
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(content, target):
    with pytest.raises(InputError, match=r"looks like data.*--no-header"):
        read("a.csv", content, Expected((), (target,), is_private=True))


@pytest.mark.parametrize(
    "content", ["0,1,2,y\n0,0,7,a\n1,1,2,b\n", "2023,2024,y\n5,6,a\n", "age,y\n50,y\n60,n\n", "a,b,y\nu,v,w\nu,v,x\n"]
)
def test_an_odd_header_is_still_a_header(content):
    assert read("a.csv", content, Expected((), ("y",), is_private=True)).names == content.split()[0].split(",")


@pytest.mark.parametrize(
    "content", [workbook([["a", "cured"], [1.234, "no"], ["1.234", "no"]]), '{"a": 1.234}\n{"a": "1.234"}'], ids=type
)
def test_a_stored_number_is_not_respelled_by_the_decimal_flag(content):
    assert read("a.dat", content, decimal="comma").numbers("a").tolist() == [1.234, 1234]


ADDED_ROWS = [
    ["Jane Roe", "HIV", "cured", "Flat 2", "e", "f", "g", "h", "i"],
    ["Jane Roe", "HIV", "x", "cured"],
    ["cured"],
    ["1", '"', "2024-01-01", "no"],
    ["Total", "", "", ""],
    ["#", "", "", "no"],
]


@pytest.mark.parametrize("expected", [PRIVATE, Expected(is_private=True)], ids=["train", "init"])
@pytest.mark.parametrize("titles", [[], [["Ward report"]]], ids=["bare", "titled"])
@pytest.mark.parametrize("added", ADDED_ROWS, ids=str)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_an_added_row_changes_no_name_and_no_other_row_or_else_the_file_is_refused(name, added, titles, expected):
    def outcome(body):
        rows = [*titles, HEADER, *body]
        padded = "".join(",".join([*row, *[""] * 9][:9]) + "\n" for row in rows)
        try:
            table = read(name, workbook(rows) if name == "a.xlsx" else padded, expected)
        except InputError:
            return None
        assert table.names == HEADER
        return [row for row in cells(table) if row in people]

    people = [[str(n), 'tall 3"' if n == 7 else "east", "2024-01-31", "yes"] for n in range(9)]
    assert outcome(people) == (None if titles and not expected.names else people)
    for place in (0, 1, 4, 9):
        assert outcome([*people[:place], added, *people[place:]]) in (None, people)


def test_a_hidden_sheet_is_passed_over():
    book = openpyxl.load_workbook(io.BytesIO(workbook([HEADER, *[["9", "x", "", "no"]] * 9], TYPED)))
    book["s0"].sheet_state = "hidden"
    book.save("a.xlsx")
    assert cells(read_table("a.xlsx", expected=PRIVATE)) == ROWS


def test_json_is_flattened_and_its_keys_match_row_by_row():
    table = read("a.jsonl", '{"at": {"city": "Oslo"}, "tags": [1], "CURED": true}\n{"cured": 1.50, "at": null}')
    assert cells(table, ["at.city", "tags", "cured"]) == [["Oslo", '["1"]', "True"], ["", "", "1.50"]]


def test_libsvm_agrees_with_scikit_learn():
    matrix = scipy.sparse.random_array((30, 12), density=0.4, rng=0).toarray()
    dump_svmlight_file(matrix, np.arange(30) % 2, "a.txt", zero_based=False, comment="made up")
    table = read_table("a.txt")
    assert np.allclose(np.column_stack([table.numbers(f"x{n}") for n in range(1, 13)]), matrix)
    assert table.text("label").to_pylist() == ["0", "1"] * 15


def test_arrays_get_the_names_that_they_have_in_python():
    content = arrays(X_train=np.eye(3), y_train=np.arange(3), X_test=np.ones((2, 8, 8)), y_test=np.ones((2, 1)))
    assert read("a.npz", content, sheet="train").names == ["x0", "x1", "x2", "y"]
    assert read("a.npz", content, sheet="test").vector_shape("x") == (8, 8)


@pytest.mark.parametrize(
    ("pattern", "cell"), [("yy/MM/dd", "24/02/01"), ("\"dd MMM yyyy'T'hh:mm a\"", "'01 Feb 2024T12:00 AM'")]
)
@pytest.mark.usefixtures("private_logs")
def test_arff_obeys_its_date_format_and_takes_instance_weights(caplog, pattern, cell):
    content = f"@relation r\n@attribute seen date {pattern}\n@attribute cured {{no,yes}}\n@data\n"
    table = read("a.arff", content + f"{cell},yes,{{0.5}}\n{{0 {cell}}}, {{2}}\n?,no\n")
    assert cells(table) == [["2024-02-01", "yes"], ["2024-02-01", "no"], ["?", "no"]]
    assert "2 rows of a.arff have an instance weight" in caplog.text


def test_a_merged_cell_belongs_to_each_of_its_rows():
    book = openpyxl.load_workbook(
        io.BytesIO(workbook([["ward", "cured"], ["east", "no"], [None, "yes"], [None, "no"]]))
    )
    book["s0"].merge_cells("A2:A3")
    book.save("a.xlsx")
    assert read_table("a.xlsx", expected=PRIVATE).text("ward").to_pylist() == ["east", "east", ""]


def parquet(options=None, **columns):
    pyarrow.parquet.write_table(pa.table(columns), content := io.BytesIO(), compression="zstd", **options or {})
    return content.getvalue()


def test_binary_ids_stay_apart():
    ids = [number.to_bytes(2) for number in range(2**16)]
    table = read("a.parquet", parquet(who=ids, cured=["no"] * len(ids)), replace(PRIVATE, unit="who"))
    assert Units.of(identified_rows(table, "who"), "who").count == len(ids)


def test_odd_parquet_columns_stop_nothing():
    days = pa.array([19_753, 4_000_000], pa.date32())
    content = parquet(tags=[["a", "b"], []], seen=days, doses=[[1], [2, 3]], cured=["no", "yes"])
    table = read("a.parquet", content, Expected(("tags", "seen"), is_complete=True))
    assert cells(table) == [["['a', 'b']", "2024-01-31"], ["[]", ""]]


def sheet_with(cell):
    return zipped({"xl/worksheets/sheet1.xml": cell, "xl/sharedStrings.xml": f"<si><t>{'x' * 10**5}</t></si>"})


FAR_ROW = '<table:table-row table:number-rows-repeated="900000"><table:table-cell table:number-columns-repeated="99"/>'
BOMBS = {
    "commas.csv.gz": (lambda: gzip.compress(b"," * 3 * 10**7, 1), "over 20,000,000 characters"),
    "blank-rows.csv.gz": (lambda: gzip.compress(b"a,cured\n" + b",\n" * 2**13), "blank rows"),
    "repeated.parquet": (
        lambda: parquet(
            cured=pa.DictionaryArray.from_arrays([0] * 10**5, ["x" * 10**5]), options={"store_schema": False}
        ),
        "unpacks to over",
    ),
    "changes.parquet": (
        lambda: parquet(
            {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}, cured=pa.repeat("x" * 10**5, 1100)
        ),
        "unpacks to over",
    ),
    "far.xlsx": (lambda: sheet_with('<c r="CQ1000000"><v>1</v></c>'), "stray cell"),
    "repeated.xlsx": (lambda: sheet_with('<c r="A1" t="s"><v>0</v></c>' * 2000), "unpacks to over"),
    "far.ods": (lambda: zipped({"content.xml": FAR_ROW + '<table:table-cell office:value="1"/>'}), "stray cell"),
    "nested.jsonl": (lambda: '{"cured": ' + '[{"a":' * 450 + "1" + "}]" * 450 + "}", "too deeply"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_would_fill_the_memory_is_refused(name, monkeypatch):
    monkeypatch.setattr("reticent.tables.limits._MOST_BLANK_ROWS", 2**12)
    content, cause = BOMBS[name]
    with pytest.raises(InputError, match=cause):
        read(name, content())


def test_a_long_cell_is_read_and_the_csv_modules_limit_is_left_alone():
    Path("long.csv").write_text(f"note,cured\n{'a' * 200_000},yes\n")
    assert len(read_table("long.csv").text("note")[0].as_py()) == 200_000
    assert csv.field_size_limit() < 200_000
