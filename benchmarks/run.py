"""Run the commands of the benchmark page and of the experiments, and write their figures into the page's tables.

uv run --group bench benchmarks/run.py DATA                      # lists the sections
uv run --group bench benchmarks/run.py DATA "Risk models" Guards  # or `all`, which takes hours

A cell that no command prints, such as another library's recorded figure, stays as it is.
"""

import argparse
import re
import subprocess
from pathlib import Path
from shlex import quote

from page import updated

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/reference/benchmarks.md", ROOT / "experiments/README.md")
COMMAND = re.compile(r"^    ((?:PYTHONPATH=\S+ )?uv run .*)$", re.MULTILINE)
OPTIONAL = re.compile(r" \[[^]]*\]")


def sections(page: Path) -> dict[str, str]:
    """By title. Together they are the whole page."""
    parts = re.split(r"^(?=#+ )", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {part.partition("\n")[0].lstrip("# "): part for part in parts if part}


def lacking(data: Path) -> list[str]:
    """The lines of README.md that name a file which is not in the folder."""
    lines = Path(__file__).with_name("README.md").read_text(encoding="utf-8").splitlines()
    return [
        line for line in lines if any(not (data / name).exists() for name in re.findall(r"`(\S+\.(?:gz|npz))`", line))
    ]


def measured(section: str, data: Path) -> str:
    for command in COMMAND.findall(section):
        print("$", command := OPTIONAL.sub("", command).replace("DATA", quote(str(data.resolve()))), flush=True)
        print(printed := subprocess.check_output(command, shell=True, cwd=ROOT, text=True), flush=True)
        section = updated(section, printed)
    return section


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the files that benchmarks/README.md lists")
    parser.add_argument("sections", nargs="*")
    args = parser.parse_args()
    known = {title: page for page in PAGES[::-1] for title, text in sections(page).items() if COMMAND.search(text)}
    known.pop("Benchmarks", None)
    if missing := lacking(args.data):
        print(f"{args.data} lacks these, so the sections that read them will fail:", *missing, "", sep="\n")
    wanted = list(known) if args.sections == ["all"] else args.sections
    if not wanted or not known.keys() >= set(wanted):
        parser.exit(2, "\n".join(["Name some of these sections:", *known, ""]))
    for title in wanted:
        text = measured(sections(known[title])[title], args.data)
        known[title].write_text("".join((sections(known[title]) | {title: text}).values()), encoding="utf-8")


if __name__ == "__main__":
    main()
