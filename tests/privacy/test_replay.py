"""With the paid values dictated, two unrelated tables give the same output from every command.

Routes come from the registries and commands from the app, so a new one is tested, or fails here until it is listed.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import replay
import typer
from sample_tables import loans, with_people
from starlette.testclient import TestClient

import reticent
from reticent.cli.main import app
from reticent.models.model import Model
from reticent.service.server import create_app
from reticent.targets import TARGETS
from reticent.training.rules import RULES
from reticent.training.student import TRAINERS

TASKS = {
    "classification": "--target repaid",
    "regression": "--target income --task regression",
    "survival": "--target income --event repaid --task survival",
}
EXTRAS = {"regression": "predict model new.csv --interval 0.9", "survival": "predict model new.csv --at 30000"}
ROUTES = [
    *(f"train {TASKS[task]} --method {method} --estimate" for task in TARGETS for method in TRAINERS),
    *(f"train --target repaid --method votes --rule {rule} --public public.csv" for rule in RULES),
    "train --target repaid --model scorecard --weight weight",
    "train --target repaid --model odds-ratios --classes no,yes",
    "train --target repaid --from earlier",
    "train --target repaid --schema schema.toml",
    "train --target repaid --increasing income --decreasing debt",
    "train --target repaid --target home",
    *(f"teach --target repaid --rule {rule} --fallback 0.3" for rule in RULES),
    "train --target repaid --teacher tree --labels scores --public public.csv",
    "train --target income --task regression --teacher tree --teachers 20",
    "teach --target income --task regression --teachers 20 --queries 10 --fallback 0.3",
    "teach --target repaid --class-weight balanced",
]
AFTERWARDS = ["predict model new.csv", "certify model", "report model --out page.html", "budget --dataset rows --json"]
PUBLISHED = ["export model --format onnx --out model.onnx", "explain model --json", "predict model new.csv --reasons 1"]
DECIDED = ["threshold model 0.3 --out flagging"]
EVALUATIONS = [
    "evaluate model --data rows.csv --epsilon 50 --recall 0.8 --by home --by branch --by income",
    "evaluate model model --data rows.csv --epsilon 1 --json",
]
PROFILES = [
    "describe rows.csv --epsilon 8 --unit person --by home --out profile --json",
    "synthesize profile --rows 20 --seed 0 --out made.csv",
    "drift profile --data rows.csv --epsilon 1 --json",
    "train rows.csv --target repaid --epsilon 8 --unit person --profile profile --out model --json",
    "guard rows.csv --target repaid --classes no,yes --epsilon 8 --unit person --out guarded --json",
]
SCHEMA = """
version = 1
classes = ["no", "yes"]
[columns]
income = { range = [0, 200000] }
debt = "number"
home = { values = ["owns", "rents"] }
"""
OTHERS = {
    "serve": "is asked below",
    "init": "has a test below",
    "audit": "says that it is not private",
    "plan": "reads no private rows",
    "pool": "reads no private rows",
    "audit-privacy": "reads no private rows",
    "keys": "reads only the ledger",
    "backup-ledger": "reads only the ledger",
    "move-ledger": "reads only the ledger",
    "prune-ledger": "reads only the ledger",
}
ONE = with_people(loans(2400, 0), 0, rows_each=2)
OTHER = with_people(loans(900, 7), 7).assign(
    income="unknown", home=["boat", "tent"] * 450, repaid=["no", "maybe", "yes"] * 300
)
_CHANGING = re.compile(r"[0-9a-f]{16,}|\d{4}-\d\d-\d\d[T ][\d:.+]+")  # ids and times
pytestmark = pytest.mark.usefixtures("any_follow_up")


def test_no_command_or_kind_of_model_is_left_out():
    replayed = {line.split()[0] for line in (*ROUTES, *AFTERWARDS, *PUBLISHED, *DECIDED, *EVALUATIONS, *PROFILES)}
    assert replayed | OTHERS.keys() == typer.main.get_command(app).commands.keys()
    assert {reticent.Student, reticent.Teachers, reticent.Guard} == set(Model.__subclasses__())


def everything_shown(route, rows, folder, cli, monkeypatch, dictated=None):
    """All but stderr, which is the operator's alone, and the secret files of teachers."""
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RETICENT_LEDGER", "ledger.db")
    rows = rows.assign(weight=np.arange(len(rows)) % 3 * len(rows)) if "--weight" in route else rows
    rows.to_csv("rows.csv", index=False)
    loans(300, 1).drop(columns="repaid").to_csv("public.csv", index=False)
    loans(10, 2).to_csv("new.csv", index=False)
    Path("schema.toml").write_text(SCHEMA)
    if "--from" in route:
        earlier = loans(1000, 3).query("home != 'owns'").drop(columns="debt")
        replay.run(monkeypatch, earlier, target="repaid", epsilon=3, out="earlier")
    is_published, epsilon = route.startswith("train"), 200 if "sparse" in route else 8
    with replay.recording(monkeypatch, dictated) as transcript:
        lines = [f"{route} rows.csv --unit person --epsilon {epsilon} --jobs 1 --out model --json", *AFTERWARDS]
        extras = [line for task, line in EXTRAS.items() if task in route]
        extras += DECIDED * (route.count("--target") == 1 and "--task" not in route)
        exported = "exported" if route.count("--target") > 1 else "model.onnx"  # several targets need a folder
        published = [line.replace("model.onnx", exported) for line in PUBLISHED]
        outcomes = {line: cli(line) for line in lines + (published + extras) * is_published}
    assert [outcome.err for outcome in outcomes.values() if outcome.status] == []
    shown = {line: outcome.out for line, outcome in outcomes.items()} | {"page": Path("page.html").read_text()}
    if is_published:
        files = [Path("model/model.json"), *(list(Path(exported).rglob("*.onnx")) or [Path(exported)])]
        shown |= {str(file): file.read_bytes().decode("latin-1") for file in files}
        with np.load("model/arrays.npz") as arrays, TestClient(create_app(["model"])) as service:
            shown |= {key: arrays[key].tobytes().decode("latin-1") for key in arrays}
            shown["served"] = service.post(
                "/predict/model", json={"rows": [{"income": 1, "debt": 0, "home": "", "repaid": "no", "weight": 1}]}
            ).text
    return {key: _CHANGING.sub("", text).replace(str(folder), "") for key, text in shown.items()}, transcript


@pytest.mark.parametrize("route", ROUTES)
def test_all_that_is_shown_depends_on_private_rows_only_through_paid_values(route, cli, monkeypatch, tmp_path):
    first, transcript = everything_shown(route, ONE, tmp_path / "one", cli, monkeypatch)
    second, _ = everything_shown(route, OTHER, tmp_path / "other", cli, monkeypatch, transcript)
    assert [key for key in first | second if first.get(key) != second.get(key)] == []


def test_an_evaluation_depends_on_private_rows_only_through_paid_values(cli, monkeypatch, tmp_path):
    reticent.train(loans(1000, 3), target="repaid", epsilon=3, dataset="other", out="model")
    shown, transcript = [], None
    for rows in (ONE.assign(branch=["a", "b"] * 1200), OTHER.assign(branch="c")):
        rows.to_csv("rows.csv", index=False)
        with replay.recording(monkeypatch, transcript) as transcript:
            outcomes = [cli(f"{line} --unit person --out {place}.json") for place, line in enumerate(EVALUATIONS)]
        assert [outcome.err for outcome in outcomes if outcome.status] == []
        files = sorted(tmp_path.glob("*.json"))
        shown.append(_CHANGING.sub("", str([outcome.out for outcome in outcomes] + list(map(Path.read_text, files)))))
        for file in files:
            file.unlink()
    assert shown[0] == shown[1]


def test_profiles_and_private_guards_depend_on_private_rows_only_through_paid_values(cli, monkeypatch, tmp_path):
    shown, transcript = [], None
    for name, rows in (("one", ONE), ("other", OTHER)):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("RETICENT_LEDGER", "ledger.db")
        rows.to_csv("rows.csv", index=False)
        with replay.recording(monkeypatch, transcript) as transcript:
            outcomes = [cli(line) for line in PROFILES]
        assert [outcome.err for outcome in outcomes if outcome.status] == []
        files = map(Path, ("made.csv", "profile/profile.html", "profile/table1.csv", "profile/model.json"))
        shown.append(_CHANGING.sub("", str([outcome.out for outcome in outcomes] + list(map(Path.read_text, files)))))
    assert shown[0] == shown[1]


def test_a_drafted_schema_owes_nothing_to_private_rows(cli):
    drafts = []
    for name, rows in (("one.toml", ONE), ("other.toml", OTHER)):
        rows.to_csv("rows.csv", index=False)
        cli("init rows.csv --target repaid --out", name)
        drafts.append(Path(name).read_text())
    assert drafts[0] == drafts[1] != ""
