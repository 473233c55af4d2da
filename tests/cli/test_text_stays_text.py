import io
import logging
import os
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from sample_tables import loans

import reticent
from reticent.progress import log

FORMULA = '=HYPERLINK("x","Süd")'


@pytest.fixture
def labelled():
    def train(*labels):
        rows = loans(2000, 0)
        rows["repaid"] = rows["repaid"].map(dict(zip(["yes", "no"], labels, strict=True)))
        rows[:40].to_csv("new.csv", index=False)
        return list(
            reticent.train(rows, target="repaid", epsilon=4, dataset="d", out="model").answer("new.csv").predictions
        )

    return train


def test_a_label_is_text_in_every_format_that_is_written(cli, labelled):
    expected = labelled(FORMULA, "007")
    for suffix in ("xlsx", "parquet", "jsonl"):
        assert cli(f"predict model new.csv --scores --out answers.{suffix}").err == ""
    cells = [row[0] for row in openpyxl.load_workbook("answers.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(label, "s") for label in expected]
    assert list(pd.read_parquet("answers.parquet")["prediction"]) == expected
    assert list(pd.read_json("answers.jsonl", lines=True, dtype=False)["prediction"]) == expected


def test_csv_escapes_a_formula_unless_asked_not_to(cli, labelled):
    labelled(FORMULA, "-1")
    kept, escaped = cli("predict model new.csv --no-escape-formulas"), cli("predict model new.csv")
    assert set(pd.read_csv(io.StringIO(kept.out))["prediction"]) == {FORMULA, "-1"}
    assert set(pd.read_csv(io.StringIO(escaped.out))["prediction"]) == {f"'{FORMULA}", "-1"}
    assert cli("predict model new.csv --escape-formulas").out == escaped.out


def test_labels_survive_an_ascii_locale(labelled):
    labelled("Süd", "北")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "reticent", "predict", "model", "new.csv"]
    assert "北,answered".encode() in subprocess.check_output(command, env=environment)


def test_a_name_cannot_forge_a_log_line(caplog):
    log.log(logging.WARNING, "The column %s is odd.", "a\nERROR \x1b[2J")
    assert caplog.messages == ["The column a\\nERROR \\x1b[2J is odd."]
