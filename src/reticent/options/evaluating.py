"""The options of `evaluate`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reticent.options.learning import Spends, UsesLedger
from reticent.options.option import Location, ReadsRows, option
from reticent.options.using import Trusts


@dataclass(frozen=True)
class EvaluateOptions(UsesLedger, ReadsRows, Trusts, Spends):
    models: Any = option("DIR...", "Folders that `train` made, or in Python the models themselves.")
    _: KW_ONLY
    data: Any = option("FILE", "Private, labelled rows that the models were not trained on.")
    by: str | Sequence[str] | None = option("COL...", "Also measure each group in this column. It may repeat.", None)
    recall: float | None = option("R", "Find the threshold that flags this share of the cases, such as 0.8.", None)
    threshold: float | None = option("P", "Measure at this threshold. [default: the model's own]", None)
    positive: str | None = option("LABEL", "Which of two classes the cases are. [default: the second]", None)
    interval: float | None = option("P", "For regression, the intervals to measure. [default: 0.9]", None)
    at: float | None = option("TIME", "For survival, the time of the risks. [default: mid follow-up]", None)
    target: str | None = option("COL", "Which target, if the models have several.", None)
    unit: str | None = option("COL", "The column of people's ids, or '' for none. [default: the model's]", None)
    rows_each: int | None = option("N", "The most rows that one person counts as. [default: the model's]", None)
    weight: str | None = option("COL", "The column of the rows' weights, or '' for none. [default: the model's]", None)
    dataset: str | None = option(
        "NAME", "The ledger account that pays. [default: the model's, or else the file's or table's name]", None
    )
    out: Location | None = option("FILE", "A new JSON file for the result, which a report can show.", None)
    insecure_seed: int | None = option("N", "Repeatable noise for tests. The result is NOT private.", None)
