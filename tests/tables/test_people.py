"""A run that was given no unit must not protect one person's rows one at a time, nor read a person twice."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_tables import loans

import reticent
from reticent import InputError
from reticent.tables import text_array
from reticent.tables.id_names import names_a_person
from reticent.tables.repeats import are_shared_beyond_chance
from reticent.tables.units import folded_ids

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
ROWS = loans(1200, 0)
THRICE = np.arange(1200) // 3


def train(rows, **options):
    return reticent.train(rows, **{"target": "repaid", "epsilon": 3, "dataset": "d", **options})


def refused_for_free(rows, cause, **options):
    with pytest.raises(InputError, match=cause):
        train(rows, **options)
    assert reticent.Ledger().accounts() == []


@pytest.mark.parametrize(
    "name",
    [
        "patient_id",
        "PatientID",
        "patient_nbr",
        "Patient No.",
        "MRN",
        "USUBJID",
        "id_cliente",
        "NHS Number",
        "hashed_customer_id",
        "Member #",
    ],
)
def test_names_of_peoples_ids(name):
    assert names_a_person(name)


@pytest.mark.parametrize(
    "name", ["fnlwgt", "admission_type_id", "num_patients", "no_customers", "patient_age", "passport", "id", "member"]
)
def test_names_of_other_things(name):
    assert not names_a_person(name)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_column_named_as_a_persons_id_is_the_unit(form):
    visitor = ROWS[:1].assign(home="lighthouse", PatientID="X-1")
    rows = pd.concat([ROWS.assign(PatientID=[f"P{at}" for at in range(1200)]), *[visitor] * 300])
    if form != "frame":
        getattr(rows, f"to_{form}")(f"rows.{form}", index=False)
    model = train(rows if form == "frame" else f"rows.{form}", out="model")
    assert model.receipt.unit == "PatientID" and "PatientID" not in model.columns
    assert "lighthouse" not in Path("model/model.json").read_text()


@pytest.mark.parametrize(
    "ids",
    [
        {"id": THRICE},
        {"patient": [f"p{at}" for at in THRICE]},
        {"acct_no": np.arange(1200) // 12},
        {"dossier_id": THRICE},
        {"ref": [f"KX{at:05}" for at in THRICE]},
        {"mrn": THRICE, "patient_id": THRICE},
        {"id": [f"{at:04}" for at in range(1199)] + ["7"]},
    ],
    ids=lambda ids: ",".join(ids),
)
def test_repeated_ids_are_refused_unless_rows_are_said_to_be_people(ids):
    refused_for_free(ROWS.assign(**ids), f"--unit {next(iter(ids))}.*--unit ''")
    assert train(ROWS.assign(**ids), unit="").receipt.unit is None


def test_repeats_are_found_far_apart_in_a_streamed_file_and_in_json_lines(monkeypatch):
    monkeypatch.setattr("reticent.tables.reading.streaming.MOST_CELLS_IN_MEMORY", 500)
    monkeypatch.setattr("reticent.tables.formats.memory.CELLS_PER_BATCH", 500)
    ROWS.assign(id=np.arange(1200) % 1000).to_csv("rows.csv", index=False)
    refused_for_free("rows.csv", "--unit id")
    ROWS.assign(patient_id=THRICE).to_json("rows.jsonl", orient="records", lines=True)
    refused_for_free("rows.jsonl", "--unit patient_id")


def test_amounts_codes_and_unique_ids_are_not_refused():
    generator = np.random.default_rng(0)
    others = {
        "fnlwgt": generator.integers(10_000, 12_000, 1200),
        "ward_id": generator.integers(40, size=1200),
        "member": generator.choice(["yes", "no"], 1200),
        "id": np.arange(1200),
    }
    assert train(ROWS.assign(**others)).receipt.unit is None


def test_an_id_that_nobody_chose_costs_no_rows_in_silence():
    refused_for_free(ROWS.assign(member_id=np.where(THRICE % 2, THRICE.astype(str), "")), "many rows have none")
    refused_for_free(ROWS.assign(customer_no=THRICE % 5), "too few different")


def test_an_account_that_protects_rows_goes_on_while_ids_do_not_repeat():
    train(ROWS)
    assert train(ROWS.assign(patient_id=np.arange(1200))).receipt.unit is None
    with pytest.raises(InputError, match="some of them repeat"):
        train(ROWS.assign(patient_id=THRICE))


def test_evaluate_and_guard_find_people_too():
    model = train(ROWS)
    with pytest.raises(InputError, match="some of them repeat"):
        reticent.evaluate(model, data=ROWS.assign(patient_id=THRICE), epsilon=3)
    assert reticent.evaluate(model, data=ROWS.assign(mrn=THRICE), epsilon=3, dataset="other").unit == "mrn"
    with pytest.raises(InputError, match="some of them repeat"):
        reticent.guard(ROWS.assign(id=THRICE), target="repaid", dataset="guarded")


@pytest.mark.parametrize(
    "spellings",
    [
        ["123", "000123", "'00123", '="0123"'],
        ["ab-1", "AB-001", "Ab-01", "ａｂ-1"],
        ["100000", "1e+05", "1E+05"],
        ["0", "00"],
    ],
)
def test_spellings_of_one_id(spellings):
    assert set(folded_ids(text_array(spellings)).to_pylist()) == {spellings[0]}


def test_different_ids_stay_apart():
    ids = ["1", "10", "100", "101", "11", "1-23", "12-3", "a1", "a10", "1e5", "1a01", "1a1"]
    assert folded_ids(text_array(ids)).to_pylist() == ids


@pytest.mark.parametrize("copied", [1, 30, 300])
def test_private_rows_among_the_public_ones_are_refused(copied):
    private = ROWS.assign(balance=np.random.default_rng(0).normal(size=1200), limit=np.arange(1200) * 7 % 1201)
    fresh = loans(300 - copied, 1).assign(balance=0.5, limit=3)
    pd.concat([private.sample(copied, random_state=0), fresh]).drop(columns="repaid").to_csv("public.csv", index=False)
    refused_for_free(private, "also private rows", public="public.csv")


def test_public_rows_that_are_equal_by_chance_are_accepted_and_copies_of_such_rows_are_not():
    cells = pd.DataFrame(np.random.default_rng(0).integers(8, size=(1500, 4))).add_prefix("c")
    private = cells[:1200].assign(repaid=ROWS.repaid)
    refused_for_free(private, "also private rows", public=cells[:300])
    assert len(cells[1200:].merge(private)) > 50
    train(private, public=cells[1200:])


@pytest.mark.parametrize("values", [5, 300, 5000, 10**6])
def test_rows_dealt_at_random_are_not_taken_for_copies(values):
    """Each trial raises a false alarm with a chance of at most 1e-6."""
    for seed in range(50):
        generator = np.random.default_rng(seed)
        hashes = generator.zipf(1.3, 2000) % values
        assert not are_shared_beyond_chance(hashes, generator.choice(3, 2000, p=[0.8, 0.15, 0.05]))


def write_parts(rows, folder, parts, prefix="part"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for at in range(parts):
        rows[at::parts].to_parquet(f"{folder}/{prefix}-{at}.parquet", index=False)


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")]
)
@pytest.mark.parametrize("source", ["lake", "lake/table", "lake/table/data"])
def test_a_table_whose_files_keep_deleted_rows_is_refused(log, kind, source):
    write_parts(ROWS, "lake/table/data", 2)
    Path("lake/table", log).parent.mkdir()
    Path("lake/table", log).write_text("{}")
    refused_for_free(source, kind)


def test_files_that_were_written_twice_are_refused():
    write_parts(ROWS, "rows", 4)
    shutil.copy("rows/part-0.parquet", "rows/part-4.parquet._COPYING_")
    refused_for_free("rows", "still being written")
    Path("rows/part-4.parquet._COPYING_").rename("rows/part-4.parquet")
    refused_for_free("rows", "hold the same rows")
    Path("rows/part-4.parquet").unlink()
    write_parts(ROWS.sample(frac=1, random_state=0), "rows", 3, "again")
    refused_for_free("rows", "in several of the files")


def test_rows_that_are_equal_by_nature_are_learnt_from():
    write_parts(ROWS.assign(income=ROWS.income // 20_000, debt=ROWS.debt.round(1)), "rows", 4)
    assert train("rows").receipt.noisy_units > 1000
    assert train(pd.concat([ROWS, ROWS])).receipt.noisy_units > 2000


def test_subtotals_are_refused_and_a_category_of_that_name_is_not():
    rows = ROWS[["home", "income", "debt", "repaid"]]
    subtotal = pd.DataFrame([{"home": "North Total", "income": rows.income[:50].sum(), "debt": "", "repaid": "yes"}])
    pd.concat([rows[:50], subtotal, rows[50:]]).to_csv("rows.csv", index=False)
    refused_for_free("rows.csv", "Line 52 .* is a subtotal")
    rows.replace({"other": "Subtotal"}).to_csv("rows.csv", index=False)
    train("rows.csv")


@pytest.mark.parametrize("name", ["patient_mrn", "patient_id_x", "hashed_patient_id_v2", "child_id"])
def test_other_names_of_a_persons_id_and_an_index_choose_the_unit(name):
    assert train(ROWS.assign(**{name: THRICE}).set_index(name)).receipt.unit == name


@pytest.mark.parametrize("name", ["uniquepid", "DESYNPUF_ID", "patient_name"])
def test_an_unknown_id_is_refused_however_many_rows_each_has(name):
    refused_for_free(loans(6000, 0).assign(**{name: np.arange(6000) // 10}), "looks like people's ids")


def test_many_products_are_no_people():
    assert train(loans(6000, 0).assign(product_id=np.arange(6000) // 10)).receipt.unit is None


def test_public_copies_are_found_in_other_spellings_and_by_their_ids():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1200) % 300, "D")
    rows = ROWS.assign(day=days.strftime("%Y-%m-%d"), owner=ROWS.home == "owns", row=np.arange(1200))
    copy = rows[:400].assign(day=rows.day + " 00:00:00", owner=rows.owner * 1, row=rows.row + 5000)
    refused_for_free(rows, "also private rows", public=copy)
    visits = ROWS.assign(patient_id=THRICE)
    refused_for_free(visits[::2], "in both the public rows and the private", public=visits[1::2])


def test_two_snapshots_of_one_table_are_refused():
    for snapshot in (1, 2):
        Path(f"loans/snapshot={snapshot}").mkdir(parents=True)
        ROWS.to_parquet(f"loans/snapshot={snapshot}/part.parquet")
    refused_for_free("loans", "same rows")


def test_a_model_answers_a_frame_that_is_indexed_as_its_own_was():
    rows = ROWS.assign(account_no=np.random.default_rng(0).choice(10**8, 1200, replace=False)).set_index("account_no")
    assert train(rows).answer(rows[:3]).to_frame().index.equals(rows.index[:3])
