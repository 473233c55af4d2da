"""Write reference/commands.md from the command line's own help.

uv run docs/write_commands.py
"""

import inspect
import re
from collections import Counter
from dataclasses import fields
from pathlib import Path

import typer

from reticent.cli.main import app
from reticent.cli.options import FileOptions
from reticent.privacy.purposes import PURPOSES, Stage

OPENING = """# Commands

Results go to stdout, and messages and progress to stderr. `--json` prints one object instead. `reticent COMMAND --help`
adds examples, and `reticent --install-completion` sets up completion for bash, zsh, fish or PowerShell.

| Exit status | Means |
|---|---|
| 0 | Done |
| 1 | `drift` found a change, or `audit-privacy` a violation |
| 2 | Bad input |
| 3 | The budget is refused or exhausted; `predict` still writes every row |
| 130 | Interrupted |

| `--json` of | Has, among its keys |
|---|---|
| `train`, `teach` | `epsilon`, `delta` |
| `budget` | `epsilon_spent`, `epsilon_cap`; for a folder also `used`, `allowed`, `counting` |
| `evaluate` | `models`, each with `auc`, `auc_low`, `auc_high`, `threshold`, `groups`; `comparisons`; `best` |
| `certify` | `max_queries` (a number, `"unlimited"` or null), `basis`, `assumptions` |
| `audit` | `attacks`, each with `name`, `queries`, `success_rate`, `undefended_success_rate` |
| `plan` | `routes`, each with `accuracy`, `answers`, `certified_queries`; `needs`, each with `rows`, `epsilon` |
"""
FILE_OPTIONS = {field.name for field in fields(FileOptions)}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def row(part):
    names = [*part.opts, *part.secondary_opts] if part.param_type_name == "option" else []
    usage = " ".join(filter(None, [" / ".join(names), part.metavar]))
    is_shown = part.default is not None and part.default is not False and part.default != ""
    remark = " Required." if part.required else f" [default: {part.default}]" if is_shown else ""
    cells = [cell.replace("|", "\\|") for cell in (f"`{usage}`", (part.help or "") + remark)]
    return f"| {' | '.join(cells)} |"


def table(rows):
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""


def reference():
    """An optional argument that means the same in several commands is explained once."""
    found = dict(commands(typer.main.get_command(app)))
    uses = Counter((part.opts[0], row(part)) for one in found.values() for part in one.params if not part.required)
    shared = {name: line for (name, line), count in reversed(uses.most_common()) if count > 1}
    sections, for_files = [OPENING.strip()], []
    for name, command in found.items():
        reads_files = {part.name for part in command.params} >= FILE_OPTIONS
        own = [part for part in command.params if not (reads_files and part.name in FILE_OPTIONS)]
        for_files = [row(part) for part in command.params if part not in own] or for_files
        usual = [part.opts[0] for part in own if row(part) in shared.values()]
        summary = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        summary += " It takes [the options for files](#options-for-files)." * reads_files
        more = f"[Shared options](#shared-options): `{'`, `'.join(usual)}`." * bool(usual)
        sections += [f"## {name}", summary, table([row(part) for part in own if part.opts[0] not in usual]), more]
    sections += ["## Shared options", table([line for _, line in sorted(shared.items()) if line not in for_files])]
    sections += ["## Options for files", "[Files](file-formats.md) explains them.", table(for_files)]
    return "\n\n".join(filter(None, sections)) + "\n"


def limits_of(purpose):
    ends = dict.fromkeys(f"{100 * end:g}" for end in (purpose.least, purpose.most))
    return f" ({' to '.join(ends)})" if purpose.most < 1 else ""


def with_budget(page):
    """The contributors' page, with its table of what the budget is spent on."""
    lines = ["| Stage | Purposes, with the least and the most share of μ² in percent |", "|---|---|"]
    for stage in Stage:
        own = [purpose + limits_of(purpose) for purpose in PURPOSES.values() if purpose.stage == stage]
        lines.append(f"| {stage} | {'; '.join(own)} |")
    return re.sub(r"^\| Stage \|.*?\n\n", "\n".join(lines) + "\n\n", page, flags=re.MULTILINE | re.DOTALL)


if __name__ == "__main__":
    (Path(__file__).parent / "reference" / "commands.md").write_text(reference(), encoding="utf-8")
    contributing = Path(__file__).parent / "contributing.md"
    contributing.write_text(with_budget(contributing.read_text(encoding="utf-8")), encoding="utf-8")
