"""Writing a table of answers. Text stays text: no label becomes a formula, a link or a number."""

import csv
import datetime
import io
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from reticent.errors import InputError
from reticent.tables.cells.values import parse_numbers, text_array

TYPED_FORMATS = (".xlsx", ".parquet")  # whose cells can be dates
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_IN_A_SHEET, _CHARACTERS_IN_A_CELL = 2**20 - 1, 32_767


def require_room(path: Path, rows: int, labels: list[str]) -> None:
    """Before any answer is paid for."""
    if path.suffix.lower() == ".xlsx" and (
        rows > _ROWS_IN_A_SHEET or max(map(len, labels), default=0) > _CHARACTERS_IN_A_CELL
    ):
        raise InputError(f"A sheet cannot hold so many rows, or so long a label. Write {path.stem}.csv instead.")


def encoded(frame: pd.DataFrame, path: Path, *, escape_formulas: bool, rounds: bool = True) -> bytes:
    """In the format that the extension names, and otherwise as CSV."""
    match path.suffix.lower():
        case ".xlsx":
            return _workbook(frame)
        case ".parquet":
            return bytes(frame.to_parquet(index=False))
        case ".jsonl":
            return b"".join(orjson.dumps(row) + b"\n" for row in frame.to_dict(orient="records"))
    return as_csv(
        frame, "\t" if path.suffix.lower() == ".tsv" else ",", escape_formulas=escape_formulas, rounds=rounds
    ).encode()


def as_csv(frame: pd.DataFrame, separator: str = ",", *, escape_formulas: bool = True, rounds: bool = True) -> str:
    """It `rounds` to six digits, which suits a score, and would lose a large amount.

    An apostrophe goes before any text that a spreadsheet would run as a formula.
    """
    cells = pd.unique(frame.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel())
    labels = [cell for cell in cells if isinstance(cell, str)]
    if escape_formulas and (escaped := {text: f"'{text}" for text in [*labels, *frame.columns] if _may_run(text)}):
        frame = frame.replace(escaped).rename(columns=escaped)
    # The writer quotes only the line break that it ends lines with, and readers take a lone carriage return for one.
    quoting = csv.QUOTE_ALL if any("\r" in text for text in [*labels, *frame.columns]) else csv.QUOTE_MINIMAL
    return str(
        frame.to_csv(
            sep=separator, index=False, lineterminator="\n", float_format="%.6g" if rounds else None, quoting=quoting
        )
    )


def _may_run(label: str) -> bool:
    """A signed number, or a sign alone, is no formula."""
    return (
        label.lstrip(" ").startswith(_FORMULA_STARTS)
        and label not in "+-"
        and np.isnan(parse_numbers(text_array([label]))[0])
    )


def _workbook(frame: pd.DataFrame) -> bytes:
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet("answers")
        for place, (name, cells) in enumerate(frame.items()):
            sheet.set_column(place, place, max(12, min(len(name) + 2, 40)))
            for row, cell in enumerate([name, *cells.astype(object).where(cells.notna(), np.nan)]):
                if isinstance(cell, bool | datetime.date):
                    sheet.write(row, place, cell)
                elif isinstance(cell, str) or np.isinf(cell):
                    sheet.write_string(row, place, str(cell))
                elif cell == cell:
                    sheet.write_number(row, place, cell)
        sheet.freeze_panes(1, 0)
    return content.getvalue()
