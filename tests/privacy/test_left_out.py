"""Under a cap for each person, those who cannot pay are not learnt from, and nothing shows who or how many they are."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import replay
from sample_tables import loans, with_people

import reticent
from reticent.accounting.guarantee import Guarantee
from reticent.ledger.units import UnitCharges
from reticent.privacy import PrivateDataset

ROWS = with_people(loans(1200, 0), 0, rows_each=2)
ROWS.loc[::50, "repaid"] = "maybe"  # which the operator is told of, with a count
PUBLIC = loans(60, 1).drop(columns="repaid")
PEOPLE = sorted(set(ROWS["person"]))
ROUTES = [
    ("train --estimate", "disk"),
    ("train --method votes --teachers 9", "memory"),
    ("teach --teachers 60", "memory"),
]
AFTERWARDS = ["report model --out page.html", "budget --dataset rows", "backup-ledger --to copy.db"]
_CHANGING = re.compile(r"[0-9a-f]{16,}|\d{4}-\d\d-\d\d[T ][\d:.+]+")


def exhaust(people, epsilon=8):
    ledger = reticent.Ledger()
    ledger.set_cap("rows", epsilon, per_unit=True)
    ledger.charge("rows", "person", Guarantee(epsilon, 1e-6), "train", None, UnitCharges(lambda: [people]))


@pytest.fixture(params=["memory", "disk"])
def place(request, monkeypatch):
    if request.param == "disk":
        for module in ("privacy.buckets", "privacy.dataset", "runs.run"):
            monkeypatch.setattr(f"reticent.{module}.BUCKETS", 10)
        monkeypatch.setattr("reticent.tables.reading.streaming.MOST_CELLS_IN_MEMORY", 1000)
        monkeypatch.setattr("reticent.tables.formats.memory.CELLS_PER_BATCH", 3000)


def everything_shown(route, left_out, folder, cli, monkeypatch, caplog, dictated=None):
    """With stderr and every step of progress."""
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RETICENT_LEDGER", "ledger.db")
    ROWS.to_csv("rows.csv", index=False)
    PUBLIC.to_csv("public.csv", index=False)
    exhaust(left_out)
    caplog.clear()
    with replay.recording(monkeypatch, dictated) as transcript, caplog.at_level("DEBUG", "reticent"):
        line = f"{route} rows.csv --target repaid --classes no,yes --unit person --epsilon 8 --jobs 1 --out model"
        line += " --public public.csv"
        outcomes = [cli(command) for command in (f"{line} --json", *AFTERWARDS)]
    assert [outcome.err for outcome in outcomes if outcome.status] == []
    assert "24 rows are not learnt from" in outcomes[0].err or "--estimate" in route
    shown = [outcome.out + outcome.err for outcome in outcomes] + [Path("page.html").read_text(), *caplog.messages]
    if route.startswith("train"):
        with np.load("model/arrays.npz") as arrays:
            shown += [
                Path("model/model.json").read_text(),
                *(arrays[key].tobytes().decode("latin-1") for key in arrays),
            ]
    return [_CHANGING.sub("", text).replace(str(folder), "") for text in shown], transcript


@pytest.mark.parametrize(("route", "place"), ROUTES, indirect=["place"])
@pytest.mark.usefixtures("private_logs")
def test_leaving_out_a_few_or_everyone_shows_only_through_paid_values(route, place, cli, monkeypatch, caplog, tmp_path):
    first, transcript = everything_shown(route, PEOPLE[:40], tmp_path / "few", cli, monkeypatch, caplog)
    second, empty = everything_shown(route, PEOPLE, tmp_path / "all", cli, monkeypatch, caplog, transcript)
    assert first == second
    assert transcript.secrets[0] > 400 > 0 == empty.secrets[0]


@pytest.mark.parametrize("place", ["disk"], indirect=True)
def test_a_run_sees_just_what_it_would_of_a_table_without_those_left_out(place, monkeypatch):
    options = {"target": "repaid", "unit": "person", "epsilon": 8, "dataset": "rows", "public": PUBLIC}
    ROWS.to_csv("all.csv", index=False)
    ROWS[~ROWS["person"].isin(PEOPLE[::3])].to_csv("rest.csv", index=False)
    with replay.recording(monkeypatch) as without:
        reticent.train("rest.csv", **options, ledger="other.db")
    exhaust(PEOPLE[::3])
    with replay.recording(monkeypatch, without) as left_out:
        reticent.train("all.csv", **options)
    assert len(left_out.secrets) == len(without.secrets) > 10
    assert max(map(replay.distance, left_out.secrets, without.secrets)) == 0


def test_a_person_is_known_again_under_any_spelling_that_a_run_takes_for_one_id(place, ledger, monkeypatch):
    counts = []

    def note_the_count(data, event, integers):
        counts.append(int(integers))
        raise InterruptedError

    monkeypatch.setattr(PrivateDataset, "_noisy", note_the_count)
    ledger.set_cap("rows", 1, per_unit=True)
    rows, numbers = loans(1000, 0), np.arange(1000)
    rows.assign(id=numbers % 500).to_csv("whole.csv", index=False)
    rows.assign(id=[f" {number}.00" for number in numbers % 600]).to_csv("decimal.csv", index=False)
    rows.assign(id=np.where(numbers < 700, numbers, np.nan)).to_parquet("floats.parquet")
    for data in ("whole.csv", "decimal.csv", "floats.parquet", pd.read_parquet("floats.parquet")):
        with pytest.raises(InterruptedError):
            reticent.train(data, target="repaid", unit="id", epsilon=1, dataset="rows")
    assert counts == [500, 100, 100, 0]


def test_rows_without_ids_are_refused_for_free(files, ledger, cli):
    ledger.set_cap("loans", 1, per_unit=True)
    refusal = cli("train loans.csv --target repaid --epsilon 1 --out model")
    assert (refusal.status, "with --unit" in refusal.err, ledger.account("loans").history) == (2, True, ())
