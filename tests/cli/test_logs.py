"""Logs travel, so they hold no private cell and no exact count unless the operator asks."""

import logging
import re

import pytest
from sample_tables import loans

import reticent

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
SECRETS = ["ward sister", "Owns", "Quixote", r"\b37\b", r"\b41\b", r"\b43\b"]


def messy():
    rows = loans(2000, 0).astype({"income": object}).assign(person=[f"p{at}" for at in range(2000)])
    rows.loc[100:136, "income"] = "ask the ward sister"
    rows.loc[200:240, "repaid"] = ""
    rows.loc[300:342, "person"] = ""
    rows.loc[7, "home"] = "Owns"
    return rows


def test_the_command_quotes_cells_and_counts_only_when_asked(cli):
    messy().to_csv("rows.csv", index=False)
    lines = [
        "train rows.csv --target repaid --unit person --epsilon 3 --out {}",
        "evaluate {} --data rows.csv --epsilon 3",
        "predict {} rows.csv",
    ]
    quiet = [cli(line.format("one")).err for line in lines]
    assert all("Warning" in err for err in quiet)
    assert [secret for secret in SECRETS if re.search(secret, "".join(quiet))] == []
    asked = "".join(cli(line.format("other"), "--log-private").err for line in lines)
    assert [secret for secret in SECRETS if not re.search(secret, asked)] == ["Quixote"]


def test_nor_does_a_python_log_at_any_level(caplog, monkeypatch):
    monkeypatch.setattr("reticent.tables.reading.streaming.MOST_CELLS_IN_MEMORY", 500)
    caplog.set_level(logging.DEBUG, "reticent")
    rows = messy().assign(Quixote=[1] + [None] * 1999)
    rows.apply(lambda row: row.dropna().to_json(), axis=1).to_csv(
        "rows.jsonl", index=False, header=False, quoting=3, sep="\t"
    )
    messy().to_csv("rows.csv", index=False)
    for file in ("rows.jsonl", "rows.csv"):
        reticent.train(file, target="repaid", unit="person", epsilon=8)
    logged = re.sub(r"\d+%", "", " ".join(caplog.messages))
    assert "Too few rows hold some column" in logged and "Reading rows" in logged
    assert [secret for secret in [*SECRETS, "1,?9\\d\\d"] if re.search(secret, logged)] == []
