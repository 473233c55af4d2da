import csv
import errno
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from processes import RETICENT, Python
from sample_tables import loans

import reticent
from reticent.cli.main import app

TRAIN = "train loans.csv --target repaid --public public.csv --epsilon 3 --method votes --teachers 150 --out model"
pytestmark = pytest.mark.usefixtures("files")


def start(command):
    return Python(RETICENT, *command.split())


def test_train_predict_and_budget(cli):
    trained = cli(TRAIN, "--test", "test.csv", "--json").json
    assert (trained["epsilon"], trained["delta"], trained["private"]) == (3, 1e-6, True)
    assert trained["accuracy"] > 0.8
    assert "accuracy" not in Path("model/manifest.json").read_text()

    answers = pd.read_csv(io.StringIO(cli("predict model test.csv --scores").out))
    assert list(answers) == ["prediction", "status", "score_no", "score_yes"]
    assert (answers["prediction"] == pd.read_csv("test.csv")["repaid"]).mean() == trained["accuracy"]
    assert set(answers["status"]) == {"answered"}

    spent = cli("budget model --json").json
    assert (spent["dataset"], spent["epsilon_spent"], spent["epsilon_cap"], spent["used"]) == ("loans", 3, None, None)
    assert "epsilon 3.0" in cli("budget").out


def test_test_rows_are_read_once_and_so_may_come_from_a_pipe():
    command = [sys.executable, "-m", "reticent", *TRAIN.split(), "--test", "/dev/stdin", "--json"]
    assert json.loads(subprocess.check_output(command, input=Path("test.csv").read_bytes()))["rows"] == 400


@pytest.mark.usefixtures("private_logs")
def test_columns_match_by_name_and_odd_cells_get_an_answer(cli):
    cli(TRAIN)
    pd.read_csv("test.csv")[["home", "repaid", "debt", "income"]].to_csv("shuffled.csv", index=False)
    assert cli("predict model shuffled.csv").out == cli("predict model test.csv").out
    Path("odd.csv").write_text("income,debt,home\n,,\n1e30,-inf,castle\nlots,?,\n")
    statuses = [row["status"] for row in csv.DictReader(io.StringIO(cli("predict model odd.csv").out))]
    assert statuses == ["abstained", "answered", "abstained"]
    warnings = cli("predict model odd.csv").err
    assert "Most cells of 'income' do not fit the model" in warnings
    assert "No cell fits the model in 2 of 3 rows, such as row 1" in warnings
    Path("none.csv").write_text("income,debt,home\n")
    assert cli("predict model none.csv").out == "prediction,status\n"
    Path("short.csv").write_text("income,dept,home\n1,1,owns\n")
    assert "Did you mean 'dept'" in cli("predict model short.csv").err


@pytest.mark.parametrize("spellings", [("007", "1.50"), ("None", "NA"), ("sí, claro", 'a "no"'), ("TRUE", "FALSE")])
def test_labels_come_back_as_spelled(cli, spellings):
    frame = loans(3000, 0)
    frame.assign(repaid=frame["repaid"].map(dict(zip(["yes", "no"], spellings, strict=True)))).to_csv(
        "loans.csv", index=False
    )
    cli(TRAIN)
    assert {row["prediction"] for row in csv.DictReader(io.StringIO(cli("predict model test.csv").out))} == set(
        spellings
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("loans.csv", "loan.csv"), "Did you mean 'loans.csv'"),
        (("repaid", "Repayed"), "Did you mean 'repaid'"),
        (("--out", "--unit hom --out"), "Did you mean 'home'"),
        (("--out", "--unit repaid --out"), "as the unit"),
        (("epsilon 3", "epsilon 0"), "epsilon must be a positive"),
        (("epsilon 3", "epsilon nan"), "epsilon must be a positive"),
        (("epsilon 3", "epsilon inf"), "epsilon must lie"),
        (("--out", "--delta 1 --out"), "delta must lie"),
        (("--out", "--delta 0 --out"), "delta must lie"),
        (("votes", "vote"), "Did you mean 'votes'"),
        (("--out", "--teachers 0 --out"), "teachers must be"),
        (("--out", "--jobs 0 --out"), "jobs must be"),
        (("--out", "--classes yes --out"), "two or more"),
        (("--out", "--model logistc --out"), "Did you mean 'logistic'"),
        (("--out", "--model nowhere:Thing --out"), "cannot be imported"),
        (("--out", "--model math:pi --out"), "no classifier"),
        (("--out", "--teacher odd_learners:AlwaysFails --out"), "out of order"),
        (("--public public.csv", "--teacher odd_learners:AlwaysFails"), "out of order"),
        (("--out", "--teacher odd_learners:PredictsWords --out"), "fails on trial rows"),
        (("--out", "--teacher sklearn.linear_model:Ridge --out"), "fails on trial rows"),
        (("--out", "--teacher odd_learners:SharesState --out"), "share state"),
        (("--out", "--teacher odd_learners:UsesAModulesGenerator --out"), "share state"),
        (("--out", "--model odd_learners:CannotBeSaved --out"), "cannot be saved"),
        (("public.csv", "other.csv"), "no column 'debt'"),
        (("public.csv", "loans.csv"), "are the private rows"),
        (("--out", "--test public.csv --out"), "no column 'repaid'"),
        (("--out", "--schema test.csv --out"), "not valid TOML"),
        (("--out model", "--out test.csv"), "already exists"),
        (("--out model", "--out test.csv/model"), "cannot be written"),
    ],
)
def test_bad_input_is_one_message_and_costs_nothing(cli, ledger, change, cause):
    Path("other.csv").write_text("income,age,home\n1,2,owns\n")
    outcome = cli(TRAIN.replace(*change))
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
    assert cause in outcome.err
    assert not ledger.accounts()
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("repaid --public public.csv", "debt"), "is continuous"),
        (("repaid --public public.csv", "income"), "is continuous"),
        (("loans.csv", "few.csv --dataset loans"), "Too few rows"),
    ],
)
def test_a_refusal_that_used_the_rows_keeps_its_charge(cli, ledger, change, cause):
    loans(8, 0).to_csv("few.csv", index=False)
    outcome = cli(TRAIN.replace(*change))
    assert outcome.status == 2
    assert cause in outcome.err
    assert "stays charged" in outcome.err
    assert ledger.account("loans").epsilon_spent == 3
    assert not Path("model").exists()


def test_seeded_noise_is_marked_as_not_private(cli):
    assert "NOT private" in cli(TRAIN, "--insecure-seed", 1).out
    manifest = json.loads(Path("model/manifest.json").read_text())
    assert (manifest["private"], manifest["safe_to_publish"]) == (False, False)
    assert cli("budget model --json").json["epsilon_spent"] == "unbounded"


def test_public_rows_copied_from_the_private_ones_get_a_warning(cli):
    loans(3000, 0)[:300].to_csv("public.csv", index=False)
    assert "also private rows" in cli(TRAIN).err


def test_four_processes_under_a_cap_make_two_models(cli, ledger):
    cli("budget --dataset loans --cap 2.5")
    runs = [start(TRAIN.replace("epsilon 3", "epsilon 1") + str(number)) for number in range(4)]
    assert sorted(run.wait() for run in runs) == [0, 0, 3, 3], [run.output for run in runs]
    assert len(list(Path().glob("model*"))) == 2
    assert ledger.account("loans").epsilon_spent == 2


def test_a_kill_after_the_charge_leaves_the_charge_and_no_model(ledger):
    run = start(TRAIN + " --jobs 1 --teacher odd_learners:KilledOnceCharged")
    assert run.wait() == -signal.SIGKILL
    assert ledger.account("loans").epsilon_spent == 3
    assert not Path("model").exists()


def test_control_characters_do_not_reach_the_terminal(cli):
    assert "\x1b" not in cli("budget --cap 1 --dataset", "red\x1b[31m").out


@pytest.mark.parametrize(
    "command",
    ["", *typer.main.get_command(app).commands],
)
def test_help_has_examples(cli, command):
    assert "Examples:" in cli(f"{command} --help").out


def test_training_loads_no_scikit_learn_until_a_learner_is_asked_for():
    probe = "import sys; from reticent.api import training, scoring; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "False"


def test_help_loads_no_numerical_library():
    probe = "import sys, reticent.cli.main; print({'numpy', 'pandas', 'pyarrow', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"


def test_a_label_with_a_carriage_return_is_one_cell(cli):
    loans(3000, 0).replace({"yes": "paid\rin full"}).to_parquet("loans.parquet")
    cli(TRAIN.replace("loans.csv", "loans.parquet"))
    cli("predict model test.csv --out answers.csv")
    answers = pd.read_csv("answers.csv")["prediction"]
    assert (len(answers), set(answers)) == (400, {"no", "paid\rin full"})


def test_answers_replace_a_file_whole_or_not_at_all(cli, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    cli(TRAIN)
    (earlier := Path("answers.csv")).write_text("yesterday's")
    earlier.chmod(0o640)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert cli("predict model test.csv --out answers.csv").status == 2
    assert earlier.read_text() == "yesterday's"
    cli("predict model test.csv --out answers.csv")
    assert (len(earlier.read_text().splitlines()), earlier.stat().st_mode & 0o777) == (401, 0o640)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_stdout_is_one_message():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "reticent", "budget"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"Error: The output cannot be used: No space left on device.\n")


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs a pipe with a path")
def test_test_rows_are_read_from_a_pipe_once_even_where_names_are_bought(cli):
    loans(3000, 0).to_json("loans.jsonl", orient="records", lines=True)
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write(loans(300, 1).rename(columns=str.upper).to_json(orient="records", lines=True))
    with open(reading):
        outcome = cli(f"train loans.jsonl --target repaid --epsilon 4 --out model --json --test /dev/fd/{reading}")
    assert outcome.json["accuracy"] > 0.88


def test_a_guard_that_can_never_answer_says_so(cli):
    assert "hardly ever answer" in cli("guard loans.csv --target repaid --model forest --alpha 5 --out never").err
    assert not cli("guard loans.csv --target repaid --model forest --gate margin --out usual").err


@pytest.mark.parametrize("teacher", ["tree", "odd_learners:FailsOnNewWords"])
def test_asking_teachers_says_nothing_of_what_a_row_holds(cli, teacher):
    Path("ask.csv").write_text("income,debt,home\n1,0,kuru\n")
    said = []
    for name, homes in (("with", ["kuru"] * 40), ("without", [])):
        rows = pd.concat([loans(400, 0), loans(len(homes), 1).assign(home=homes)])
        rows.assign(person=[*range(400), *[-1] * len(homes)]).to_csv(f"{name}.csv", index=False)
        options = f"--teacher {teacher} --teachers 5 --rule gaussian --queries 1 --unit person"
        assert cli(f"teach {name}.csv --target repaid --epsilon 9 {options} --out {name}").status == 0
        said.append(cli(f"predict {name} ask.csv --trust").err)
    assert said == ["", ""]


def test_class_weights_are_one_list_on_the_command_line(cli, files):
    assert cli("train loans.csv --target repaid --epsilon 1 --class-weight yes=5,no=2 --out model").status == 0
    assert reticent.load("model").heads[0].class_weights.tolist() == [2, 5]


def test_a_file_with_no_rows_is_refused_for_free(cli, ledger):
    loans(0, 0).to_csv("header.csv", index=False)
    outcome = cli("train header.csv --target repaid --epsilon 1 --out model")
    assert outcome.status == 2 and "no rows" in outcome.err and not ledger.accounts()
