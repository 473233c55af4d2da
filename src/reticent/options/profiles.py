"""The options of the commands that make or use a profile."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reticent.options.learning import ReadsPrivateRows, Spends, UsesLedger
from reticent.options.option import Location, ReadsRows, option
from reticent.options.using import Trusts


@dataclass(frozen=True, kw_only=True)
class DescribeOptions(ReadsPrivateRows, Spends):
    by: str | None = option("COL", "Also describe each group in this column, as a paper's Table 1 does.", None)
    schema: Location | Mapping[str, Any] | None = option(
        "FILE", "A TOML file of column types, ranges and categories.", None
    )
    insecure_seed: int | None = option("N", "Repeatable noise for tests. The result is NOT private.", None)


@dataclass(frozen=True)
class SynthesizeOptions(Trusts):
    profile: Any = option("DIR", "The folder that `describe` made, or in Python the profile.")
    _: KW_ONLY
    rows: int = option("N", "How many rows to draw.")
    model: Any = option("DIR", "A trained classifier to draw the outcome from, which keeps it learnable.", None)
    out: Location | None = option("FILE", "A new .csv, .xlsx, .parquet or .jsonl file.", None)
    seed: int | None = option("N", "Draw the same rows each time. It does not affect privacy.", None)


@dataclass(frozen=True)
class DriftOptions(UsesLedger, ReadsRows, Trusts, Spends):
    model: Any = option("DIR", "A trained model or a profile, whose rows the new ones are compared with.")
    _: KW_ONLY
    data: Any = option("FILE", "The new, private rows. They need no labels.")
    unit: str | None = option("COL", "The column of people's ids, or '' for none. [default: that of DIR]", None)
    dataset: str | None = option(
        "NAME", "The ledger account that pays. [default: that of DIR, or else the file's or table's name]", None
    )
    insecure_seed: int | None = option("N", "Repeatable noise for tests. The result is NOT private.", None)
