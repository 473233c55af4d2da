"""The options of the commands that read a labelled table: train, teach, guard and plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reticent.options.option import Location, ReadsRows, option

DEFAULT_DELTA = 1e-6
_TEXT_MODEL = "A sentence-embedding model in ONNX form for columns of text, such as Xenova/all-MiniLM-L6-v2."
ClassWeight = str | Mapping[object, float] | None


@dataclass(frozen=True, kw_only=True)
class UsesLedger:
    ledger: Location | None = option(
        "PATH|URL", "The ledger of privacy spend. [default: RETICENT_LEDGER, or your own]", None
    )


@dataclass(frozen=True, kw_only=True)
class Declares:
    classes: Iterable[object] | None = option("A,B", "The labels. Declaring them saves the cost of finding them.", None)
    schema: Location | Mapping[str, Any] | None = option(
        "FILE", "A TOML file of column types, ranges and categories.", None
    )


@dataclass(frozen=True, kw_only=True)
class Spends:
    epsilon: float = option("E", "The privacy loss to spend. Smaller is more private; 1 is usual.")
    delta: float = option("D", "The chance allowed for the bound on epsilon to fail.", DEFAULT_DELTA)


@dataclass(frozen=True)
class ReadsPrivateRows(UsesLedger, ReadsRows):
    data: Any = option(
        "DATA",
        "The rows: a file such as CSV, Excel or Parquet, a Parquet folder, a database's URL, or a data frame.",
    )
    _: KW_ONLY
    out: Location | None = option("DIR", "The folder to write. It must not exist yet.", None)
    unit: str | None = option(
        "COL",
        "The column of people's ids, or '' if each row is a different person. [default: one named like patient_id]",
        None,
    )
    dataset: str | None = option(
        "NAME", "The ledger account that pays. [default: that of --from, or else the file's or table's name]", None
    )
    features: str | Sequence[str] | None = option("A,B", "The only columns to use.", None)
    exclude: str | Sequence[str] | None = option("A,B", "Columns to leave out, such as protected ones.", None)


@dataclass(frozen=True)
class MakesModel(ReadsPrivateRows, Declares):
    pass


@dataclass(frozen=True, kw_only=True)
class Decides:
    threshold: float | None = option("P", "Answer the positive class from this probability up.", None)
    positive: Any = option("LABEL", "Which of two classes matters, such as bad. [default: the second]", None)


@dataclass(frozen=True, kw_only=True)
class NamesTask:
    task: str = option(
        "KIND", "What the target is: classification, regression (a number) or survival (a time).", "classification"
    )
    event: str | None = option("COL", "For survival, the column that says whether the event happened.", None)
    event_value: Any = option(
        "VALUE...", "The value in that column that marks the event. [default: 1, True, yes]", None
    )


@dataclass(frozen=True, kw_only=True)
class LearnsPrivately(MakesModel, NamesTask, Decides, Spends):
    target: str | Sequence[str] = option("COL...", "The column to predict. Repeat it for several.")
    public: Any = option("FILE", "Unlabelled rows that need no protection.", None)
    teacher: Any = option("SPEC", "The teachers' learner: a short name or module:object.", None)
    teachers: int | None = option("K", "The number of teachers. [default: chosen for you]", None)
    class_weight: ClassWeight = option("balanced|A=W,B=W", "Favour some classes in the decision, such as yes=5.", None)
    extractor: Any = option("MODULE:OBJECT", "A public feature extractor for text, vectors or images.", None)
    text_model: str | None = option("NAME|FOLDER", _TEXT_MODEL, None)
    graph: bool | None = option("", "Embed vectors by the public rows' neighbour graph. [default: for images]", None)
    jobs: int | None = option("N", "Worker processes for teachers. [default: all cores, if that is quicker]", None)
    scheduler: str | None = option("ADDRESS", "A Dask scheduler to work on. Its cluster sees the private rows.", None)
    insecure_seed: int | None = option("N", "Repeatable noise for tests. The result is NOT private.", None)
    profile: Any = option(
        "DIR", "What `describe` made, to take the columns from, so that they are not bought again.", None
    )


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LearnsPrivately):
    target: str | Sequence[str] = option(
        "COL...", "The column to predict. Repeat it for several. [default: that of --from]", ()
    )
    method: str = option("auto|votes|descent", "Teachers' noisy votes (PATE), or private gradient descent.", "auto")
    model: Any = option(
        "SPEC",
        "The kind of model to publish: default, scorecard, odds-ratios, tree, xgboost, ... or module:object.",
        None,
    )
    increasing: str | Sequence[str] | None = option(
        "COL...",
        "The positive class's probability, or the prediction, never falls as this column rises. It makes a scorecard.",
        None,
    )
    decreasing: str | Sequence[str] | None = option("COL...", "The same, but it never rises.", None)
    start_from: Any = option(
        "DIR",
        "A published model to continue from. Its options are kept, unless you give them again.",
        None,
        flag="--from",
    )
    entry: str | None = option("COL", "For survival, the time from which each row was watched. [default: 0]", None)
    competing: Any = option(
        "VALUE...", "For survival, a value of --event that rules the event out, such as prepaid.", None
    )
    exposure: str | None = option(
        "COL", "For a count, how long each row was watched. The model predicts the rate.", None
    )
    weight: str | None = option("COL", "The column that says how much each row counts, from 0 up.", None)
    labels: str = option("KIND", "With votes, what is released: residuals, scores, shares, hard or centres.", "auto")
    rule: str = option("gaussian|stable|sparse-vector", "With votes, how they become labels.", "gaussian")
    estimate: bool = option("", "Estimate how well the model predicts, on a tenth of the people if enough.", False)


@dataclass(frozen=True, kw_only=True)
class TeachOptions(LearnsPrivately):
    rule: str = option(
        "stable|gaussian|sparse-vector", "How votes become answers. Numbers always use gaussian.", "stable"
    )
    queries: int | None = option("N", "The number of answers for gaussian, or the most for sparse-vector.", None)
    soft_labels: bool = option("", "With sparse-vector, answer with probabilities.", False)
    alpha: float = option("A", "With gaussian, abstain unless the vote leads by this share. Certificates need it.", 0.0)
    fallback: float = option("SHARE", "Spend this share, such as 0.3, on a model for the unanswered rows.", 0.0)


@dataclass(frozen=True, kw_only=True)
class GuardOptions(MakesModel, Decides):
    task: str = option("KIND", "Only classification can be guarded.", "classification")
    event: str | None = option("COL", "Not for a guard, which cannot learn times to an event.", None)
    target: str | None = option("COL", "The column to predict. [default: that of a model folder]", None)
    model: Any = option(
        "SPEC", "The learner to fit; logistic (default), additive, kernel-logistic and naive-bayes certify.", None
    )
    fitted: Any = option(
        "PATH|SPEC", "A model folder, or a fitted model: .onnx, .skops, module:object, or a pickle with --trust.", None
    )
    text_model: str | None = option("NAME|FOLDER", _TEXT_MODEL, None)
    epsilon: float | None = option("E", "Make it private too, and safe to publish. It is then a logistic model.", None)
    delta: float = option("D", "With --epsilon, the chance allowed for that bound to fail.", DEFAULT_DELTA)
    gate: str = option(
        "auto|band|margin", "When to answer: by each query's own uncertainty (band), or by one noisy cut-off.", "auto"
    )
    gamma: float = option("G", "The chance allowed for the certificate to fail.", 0.05)
    max_queries: int | None = option("N", "The limit for all callers together. [default: the certified number]", None)
    no_response: float | None = option(
        "RATE", "The share of ordinary rows to leave unanswered. [default: what a certified band needs, or 0.1]", None
    )
    hide_scores: bool = option("", "Give callers labels only, never scores.", False)
    alpha: float | None = option("A", "The margin gate's cut-off. It selects that gate.", None)
    tau: float | str | None = option("best|paper|T", "The margin gate's noise. It selects that gate.", None)
    score_kind: str | None = option("margins|probabilities", "What the scores are. [default: detected]", None)
    ridge: float | None = option("R", "The penalty of the certified logistic models. [default: chosen for you]", None)
    covariance_bound: float | None = option(
        "L", "For naive-bayes: a known bound on each class's covariance norm.", None
    )
    trust: bool = option("", "Open a pickled model, which runs its code.", False)


@dataclass(frozen=True, kw_only=True)
class PlanOptions(UsesLedger, ReadsRows, Declares, NamesTask, Spends):
    rows: int = option("N", "About how many private rows there are; or people, if each has several.")
    public: Any = option("FILE", "Rows like yours that need no protection. [default: made-up rows]", None)
    target: str | None = option("COL", "Their label. [default: made-up labels]", None)
    accuracy: float | None = option("SHARE", "A goal for train, such as 0.85.", None)
    auc: float | None = option("AUC", "Another goal for train, such as 0.7.", None)
    r2: float | None = option("R2", "A goal for regression, such as 0.3.", None)
    concordance: float | None = option("C", "A goal for survival, such as 0.7.", None)
    answers: int | None = option("N", "A goal for teach.", None)
    certified_queries: int | None = option("N", "A goal for guard.", None)
    dataset: str | None = option("NAME", "A ledger account, to say how many such runs its cap has room for.", None)


# The options of `pool`.


@dataclass(frozen=True)
class PoolOptions:
    models: Any = option("DIR...", "Two or more folders that `train` or `pool` made, or in Python the models.")
    _: KW_ONLY
    out: Location | None = option("DIR", "The folder to write. It must not exist yet.", None)
    same_units: bool = option("", "Say that the models measure their columns alike, however unlike they look.", False)
