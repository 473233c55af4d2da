"""The quick way through plain lines reads every file as the slow way does."""

import numpy as np
import pytest

from reticent.errors import InputError
from reticent.tables import read_table
from reticent.tables.formats.grid import PlainRows

ODD_LINES = ["", " , ,", "a,b,c", " a, b,c", '1,"x, y",2', '1,"two\nlines",2', "1,2", "1,2,3,", "1,2,3,4", '5",x,2']
ODD_LINES += [",,7", "\xa0,é ,\t3", "1,x\0y,3", '1,"open,2', "?,?,?", "\x1a", "1,234,5\r2,x,6"]


def outcome(caplog):
    caplog.clear()
    try:
        found = {name: cells.to_pylist() for name, cells in read_table("rows.csv").columns.items()}
    except InputError as error:
        return str(error)
    return found, [record.getMessage() for record in caplog.records if record.levelname != "DEBUG"]


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_odd_lines_among_plain_ones(odd, ending, monkeypatch, caplog):
    generator, runs, real = np.random.default_rng(0), [], PlainRows.of
    lines = ["a,b,c", *(f"{row}, w{row % 7} ,{row / 4}" for row in range(2300))]
    for place in (2150, 2151, *generator.integers(2200, 2290, size=2)):
        lines.insert(place, odd)
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        file.write(ending.join([*lines, *[odd] * 8]))
    monkeypatch.setattr("reticent.tables.formats.delimited._LINES_AT_ONCE", 4)
    monkeypatch.setattr(PlainRows, "of", lambda *arguments: runs.append(real(*arguments)) or runs[-1])
    quick = outcome(caplog)
    assert any(runs)
    monkeypatch.setattr(PlainRows, "of", lambda *_: None)
    monkeypatch.setattr("reticent.tables.formats.delimited._LINES_AT_ONCE", 10**6)
    assert quick == outcome(caplog)
