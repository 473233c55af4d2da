"""The options of the commands that start from a model, or from nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reticent.options.learning import Decides, Spends, UsesLedger
from reticent.options.option import Location, ReadsRows, option


@dataclass(frozen=True, kw_only=True)
class Trusts:
    trust: bool = option("", "Load a folder that holds a pickled learner, which runs its code.", False)


@dataclass(frozen=True)
class OpensModel(UsesLedger, Trusts):
    model: Any = option("DIR", "A model's folder, or in Python the model itself.")


@dataclass(frozen=True, kw_only=True)
class CertifyOptions(OpensModel):
    gamma: float | None = option("G", "The chance allowed for it to fail. [default: the guard's own, or 0.05]", None)
    hit_rate: float = option("H", "The rate of confident mistakes that counts as a win.", 0.1)


@dataclass(frozen=True)
class AuditOptions(ReadsRows, OpensModel):
    data: Any = option("DATA", "Labelled rows that the model was not trained on; for a known truth, its training rows.")
    _: KW_ONLY
    members: Any = option("FILE", "The training rows, to test membership inference too.", None)
    attacks: Iterable[str] | None = option(
        "NAME...",
        "transfer, simba, square, sign, orthogonal or label-only; with a known truth, gate-aware or uniform.",
        None,
        flag="--attack",
    )
    known_truth: bool = option(
        "", "For a guard: refit it on DATA where the truth is known, and compare the gates.", False
    )
    queries: int = option("N", "The most queries for each row and attack.", 1000)
    rows: int = option("N", "How many rows to attack.", 100)
    seconds: float = option("S", "Stop after this long, and keep what was found.", 600)
    distance: float = option("D", "How far a number may move, as a share of its range.", 0.1)
    changes: int = option("N", "How many categories may change.", 2)
    fixed: Iterable[str] = option("COL...", "A column that may not change.", ())
    unrestricted: bool = option("", "Allow any row, and take a forest fitted on DATA as the truth.", False)
    target: str | None = option("COL", "Which target, if the model has several.", None)
    out: Location | None = option("DIR", "A new folder for the JSON and the plot.", None)
    seed: int | None = option("N", "Make the audit repeatable.", None)


@dataclass(frozen=True)
class ReportOptions(ReadsRows, OpensModel):
    out: Location = option("FILE", "The page to write. It may replace an earlier report, and nothing else.")
    _: KW_ONLY
    evaluation: Any = option("FILE", "What `evaluate` saved for this model, or in Python what it returned.", None)
    purpose: str | None = option("TEXT", "What the model is to be used for.", None)
    owner: str | None = option("TEXT", "Who answers for the model.", None)
    period: str | None = option("TEXT", "When its data were collected.", None)
    signatories: str | Sequence[str] | None = option(
        "ROLE...", "Who signs. It may repeat. [default: owner, reviewer and privacy officer]", None, flag="--signatory"
    )
    operator: bool = option("", "Add what may not be published, and mark the page so.", False)
    test: Any = option("FILE", "For the operator's version, held-out rows to score on.", None)
    audit: Location | None = option("DIR", "For the operator's version, the folder of an audit.", None)


@dataclass(frozen=True)
class ExportOptions(Trusts):
    model_or_folder: Any = option("DIR", "A trained model's folder, or in Python the model itself.")
    out: Location = option("PATH", "A new folder, or one new .onnx, .joblib, .pkl or (for points) .csv file.")
    _: KW_ONLY
    format: str = option(
        "auto|onnx|sklearn|points", "auto writes each one that works; points are a scorecard's.", "auto"
    )


@dataclass(frozen=True)
class InitOptions(ReadsRows):
    data: Any = option("[DATA]", "The private rows. Only the header is used.", None)
    _: KW_ONLY
    public: Any = option("FILE", "Rows that need no protection, to fill it in from.", None)
    target: str | None = option("COL", "The column to predict.", None)
    task: str = option("KIND", "What the target is: classification, regression or survival.", "classification")
    event: str | None = option("COL", "For survival, the column that says whether the event happened.", None)
    unit: str | None = option("COL", "The column of people's ids.", None)
    out: Location | None = option("FILE", "The file to write. It must not exist yet.", None)


@dataclass(frozen=True)
class PredictOptions(ReadsRows, OpensModel, Decides):
    data: Any = option("DATA", "The rows to label. Columns match by name.")
    _: KW_ONLY
    caller: str = option("NAME", "Who is asking; teachers repeat an answer to the same caller for free.", "")
    keep: str | Sequence[str] | None = option("COL...", "Copy this column, such as an id, to the output.", None)
    reasons: int = option("N", "Add so many columns of reasons: the cells that led most to the answer.", 0)
    interval: float | None = option(
        "P",
        "For regression, add an interval that holds a new value with this chance: after --unit, in one random row of "
        "a person; and cut to any declared range. For odds ratios, one for the risk.",
        None,
    )
    at: float | Sequence[float] | None = option("TIME...", "For survival, add the risk of the event by then.", None)


@dataclass(frozen=True)
class ThresholdOptions(Trusts):
    model: Any = option("DIR", "A trained model's folder, or in Python the model itself.")
    threshold: float = option("P", "Answer the positive class from this probability up.")
    _: KW_ONLY
    positive: Any = option("LABEL", "Which of two classes matters, such as bad. [default: the model's own]", None)
    out: Location | None = option("DIR", "The folder to write. It must not exist yet.", None)


@dataclass(frozen=True)
class ExplainOptions(Trusts):
    model: Any = option("DIR", "A trained model's folder, or in Python the model itself.")
    _: KW_ONLY
    plot: Location | None = option("FILE", "Draw the curves into a new .png, .svg or .pdf file.", None)


@dataclass(frozen=True)
class ServeOptions(UsesLedger, Trusts):
    folders: Sequence[Location] = option("DIR...", "Model folders; each is served under its name.")
    _: KW_ONLY
    host: str = option("ADDRESS", "The address to listen on.", "127.0.0.1")
    port: int = option("N", "The port to listen on.", 8080)
    workers: int = option("N", "Worker processes.", 1)
    require_key: bool = option("", "Ask for a key for public models too.", False)
    threshold: float | None = option("P", "As for predict, in requests that give none of their own.", None)
    positive: Any = option("LABEL", "The class that thresholds are on. [default: the model's own]", None)
    certificate: Location | None = option("FILE", "A TLS certificate chain, as PEM.", None)
    private_key: Location | None = option("FILE", "Its private key.", None)


# The options of `evaluate`.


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
