"""The manual's examples run, its commands parse, and its links and reference are current."""

import doctest
import inspect
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import nbclient
import nbformat
import pandas
import pytest
import typer
from servers import free_port

import reticent
from reticent.accounting.curves import best_guess, most_caught
from reticent.cli.main import app

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
MANUAL = {page.relative_to(DOCS).as_posix(): page.read_text(encoding="utf-8") for page in sorted(DOCS.rglob("*.md"))}
PAGES = {page: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", ROOT / "experiments" / "README.md")}
PAGES |= {DOCS / name: text for name, text in MANUAL.items()}
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_in_a_shell(script):
    """With a free port for the manual's, and leaving no server behind."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command, environment = ["bash", "-ec", script.replace("8080", str(free_port()))], {"PATH": path, "no_proxy": "*"}
    with open("shell.log", "w") as log:
        shell = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log, start_new_session=True)
    try:
        assert shell.wait(timeout=180) == 0, Path("shell.log").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return Path("shell.log").read_text()


@pytest.mark.parametrize("name", [name for name, text in MANUAL.items() if BLOCK.search(text)])
def test_the_examples_of_a_page_run_in_order(cli, name):
    runpy.run_path(ROOT / "examples" / "clinic.py")["write_tables"](Path())
    if "stays.csv" in MANUAL[name]:
        runpy.run_path(ROOT / "examples" / "length_of_stay.py")["write_tables"](Path())
    if "bank.db" in MANUAL[name]:
        runpy.run_path(ROOT / "examples" / "loans.py")["write_tables"](Path())
    names = {}
    for language, code in BLOCK.findall(MANUAL[name]):
        if language == "python":
            exec(code, names)
        elif "curl" in code:
            assert '{"answers":[{"prediction":' in run_in_a_shell(code)
        else:  # in this process, which saves starting one for each line
            for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                if [program, *arguments] != ["export", "RETICENT_LEDGER=ledger.db"]:  # which every test has anyway
                    outcome = cli("", *arguments)
                    assert (program, outcome.status) == ("reticent", 0), outcome.err


def test_every_command_in_the_manual_and_the_help_has_real_options():
    root = typer.main.get_command(app)
    texts = [*PAGES.values(), *(command.help for command in [root, *root.commands.values()])]
    lines = [line for text in texts for line in re.findall(r"(?:^ *|`)reticent ([a-z][^`\n]*)", text, re.MULTILINE)]
    checked = 0
    for words in map(str.split, lines):
        command, options = root, {word for word in words if word.startswith("--")} - {"--help"}
        while options and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert options <= {name for part in command.params for name in (*part.opts, *part.secondary_opts)}, words
        checked += len(options)
    assert checked > 100


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!https://)([\w./-]*)(?:#([\w-]+))?\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (page, anchor)
    assert all(f"docs/{name}" in PAGES[ROOT / "README.md"] for name in MANUAL)


def test_the_references_are_current():
    writers = runpy.run_path(DOCS / "write_commands.py")
    assert MANUAL["reference/commands.md"] == writers["reference"]()
    assert MANUAL["contributing.md"] == writers["with_budget"](MANUAL["contributing.md"])
    assert all(re.search(rf"`(reticent\.)?{name}\b", MANUAL["reference/python.md"]) for name in reticent.__all__)


def test_the_table_of_epsilons_is_rounded_up():
    rows = re.findall(r"^\| ([\d.]+) \| ([\d.]+)% \| ([\d.]+)% \|$", MANUAL["how-to/choose-epsilon.md"], re.MULTILINE)
    assert len(rows) == 5
    for epsilon, guess, caught in (map(float, row) for row in rows):
        assert 0 <= guess - 100 * best_guess(epsilon, 1e-6) < 0.1
        assert 0 <= caught - 100 * most_caught(epsilon, 1e-6, 0.01) < 0.1


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(ROOT / "examples"), timeout=180)
    assert "more is refused" in str([cell.get("outputs") for cell in notebook.cells])


@pytest.mark.parametrize(("typed", "offered"), [("re", "report"), ("train --deci", "--decimal")])
def test_the_shell_completes_commands_and_options(typed, offered):
    asked = {
        "_RETICENT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"reticent {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert subprocess.check_output([sys.executable, "-m", "reticent"], env=os.environ | asked).decode().split() == [
        offered
    ]


def test_every_public_function_has_an_example_that_runs():
    runpy.run_path(ROOT / "examples" / "clinic.py")["write_tables"](Path())
    reticent.train("patients.csv", target="readmitted", epsilon=1, out="model")
    runner = doctest.DocTestRunner()
    for name in reticent.__all__:
        if inspect.isfunction(function := getattr(reticent, name)) or name.startswith("Private"):
            names = {"reticent": reticent, "pandas": pandas}
            example = doctest.DocTestParser().get_doctest(function.__doc__, names, name, None, None)
            assert example.examples, name
            assert runner.run(example).failed == 0, name
