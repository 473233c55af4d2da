"""Which rows belong to one person, the unit of privacy."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reticent.progress import if_asked, log
from reticent.tables.cells.categories import category_keys
from reticent.tables.cells.values import looks_missing, respelled
from reticent.tables.table import Table

_SCIENTIFIC = r"^\d(\.\d+)?e\+\d\d$"  # as R writes 100000
_GROUPED = r"^\d{1,3}(,\d{3})+$"  # as a spreadsheet may show it
_WIDEST_NUMBER = 20


def identified_rows(table: Table, column: str | None) -> Table:
    """The rows that have an id. Nothing says whose the others are, so no way of using them keeps the guarantee."""
    if column is None or not (nameless := nameless_rows(table, column)).any():
        return table
    warn_of_nameless(int(nameless.sum()), column)
    return table.take(np.flatnonzero(~nameless))


def nameless_rows(table: Table, column: str) -> np.ndarray:
    return looks_missing(table.text(column))


def warn_of_nameless(count: int, column: str | None) -> None:
    if count:
        log.warning("%s rows have no %r, and are not learnt from.", if_asked(count, "Some"), column)


def unit_ids(table: Table, column: str) -> pa.DictionaryArray:
    """The id of each row, in the one spelling that all of a person's share."""
    return folded_ids(id_spellings(table, column)).dictionary_encode()


def id_spellings(table: Table, column: str) -> pa.Array:
    """Ids as a ledger of format 2 knows them: 7 and 7.0 are one spelling, and 007 is another."""
    return category_keys(table.text(column))


def folded_ids(spellings: pa.Array) -> pa.Array:
    """Without case or leading zeros, which exports and spreadsheets change. Ledgers store hashes of these."""
    if pc.all(pc.and_not(pc.ascii_is_decimal(spellings), pc.starts_with(spellings, "0")), min_count=0).as_py():
        return spellings
    ids = pc.utf8_lower(pc.utf8_normalize(spellings, "NFKC"))
    ids = pc.replace_substring_regex(ids, r"""^(?:'|=")([^"]*)"?$""", r"\1")  # how a spreadsheet keeps the zeros
    ids = pc.if_else(pc.match_substring_regex(ids, _GROUPED), pc.replace_substring(ids, ",", ""), ids)
    if pc.any(pc.match_substring_regex(ids, _SCIENTIFIC)).as_py():
        ids = respelled(ids, lambda text: f"{Decimal(text):f}" if re.match(_SCIENTIFIC, text, re.ASCII) else text)
    # Where letters and digits alternate, as in a hexadecimal id, a zero among them is no padding.
    ids = pc.replace_substring_regex(ids, r"^(\D*)0+(\d+\D*)$", r"\1\2")
    return pc.replace_substring_regex(ids, r"(^|[^a-z0-9])0+(\d)", r"\1\2")


def other_spellings(spelling: str, folded: str) -> set[str]:
    """Guesses at how the id was written before: in another case, or with its last number padded with zeros."""
    found = {spelling}
    if last_number := re.search(r"(\d+)\D*$", folded):
        before, after = folded[: last_number.start()], folded[last_number.start() :]
        found |= {before + "0" * zeros + after for zeros in range(_WIDEST_NUMBER - len(last_number[1]) + 1)}
    if not folded.isdecimal():
        found |= {case(text) for text in found for case in (str.lower, str.upper, str.title, str.capitalize)}
    return {text for text in found if text != folded}


@dataclass(frozen=True)
class Units:
    of_row: np.ndarray
    count: int

    @classmethod
    def of(cls, table: Table, column: str | None) -> "Units":
        if column is None:
            return cls(np.arange(len(table)), len(table))
        ids = unit_ids(table, column)
        return cls(np.asarray(ids.indices).astype(np.int64), len(ids.dictionary))
