import runpy
from pathlib import Path

updated = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/page.py"))["updated"]


def test_printed_cells_replace_those_with_their_row_and_column_and_no_others():
    section = "Text\n\n| Table | **Ours** | Theirs |\n|---|---|---|\n| Adult (UCI) | 1 | 2 |\n| bank | 3 | 4 |\n"
    printed = (
        "noise\n| Table | Seconds | ours | Theirs |\n|---|---|---|---|\n| adult | 9 | 5 |  |\n| new | 1 | 1 | 1 |\n"
    )
    assert updated(section, printed) == section.replace("| 1 |", "| 5 |")
