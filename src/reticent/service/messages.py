"""What passes between the routes and a model's worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from reticent.answers import Answers
from reticent.models.model import Model
from reticent.tables import NumberColumn
from reticent.tables.limits import LONGEST_CELL

MOST_BYTES = 32 * 2**20
MOST_ROWS = 50_000
MOST_TIMES = 50  # at which one request may ask for risks
MOST_ROWS_WITH_REASONS = 1000  # each may be scored again for every column


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = (("content-type", "application/json"),)

    @classmethod
    def of(cls, content: Any, status: int = 200) -> "Reply":
        return cls(status, msgspec.json.encode(content))

    def to_bytes(self) -> bytes:
        return msgspec.json.encode([self.status, self.headers]) + b"\n" + self.body

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Reply":
        head, _, body = stored.partition(b"\n")
        status, headers = msgspec.json.decode(head)
        return cls(status, body, tuple(map(tuple, headers)))


class Error(Struct):
    error: str


class Refusal(Exception):
    """A request that gets no answer and costs nothing."""

    def __init__(self, status: int, message: str, *headers: tuple[str, str]) -> None:
        super().__init__(message)
        body = msgspec.json.encode(Error(message.encode(errors="replace").decode()))
        self.reply = Reply(status, body, (("content-type", "application/json"), *headers))


def unauthorised() -> Refusal:
    message = "This needs a valid key. Send it as `Authorization: Bearer KEY`."
    return Refusal(401, message, ("www-authenticate", "Bearer"))


@dataclass(frozen=True)
class RequestRows:
    """A sequence of cells for each column of single values, and an array for each column of vectors."""

    columns: dict[str, Any]
    count: int
    wants_scores: bool = False  # or anything else from which they can be worked out
    threshold: float | None = None
    reasons: int = 0
    interval: Any = None
    at: Any = None


@dataclass(frozen=True)
class Output:
    name: str
    values: list[Any]  # a label, a number or a status for each row, or a list of scores
    width: int = 0  # of the scores; 0 for text, or for one number
    is_number: bool = False
    is_extra: bool = False  # it is there because the request asked for it


Write = Callable[[list[Output], Sequence[str]], Reply]  # from the outputs and any warnings


def require_row_count(count: int) -> None:
    if count > MOST_ROWS:
        raise Refusal(413, f"A request may hold {MOST_ROWS:,} rows at most. Split it.")


def require_short_cells(rows: RequestRows) -> None:
    for name, cells in rows.columns.items():
        if isinstance(cells, list) and any(isinstance(c, str | bytes) and len(c) > LONGEST_CELL for c in cells):
            raise Refusal(413, f"A cell of {name!r} is over {LONGEST_CELL:,} characters, which is the limit.")


# What a served model takes and gives. Only declared and paid facts go here, since callers see them.


@dataclass(frozen=True)
class Signature:
    name: str
    kind: str
    shapes: dict[str, tuple[int, ...]]  # of one cell of each column
    numbers: frozenset[str]  # the columns known to hold numbers; any column takes numbers or text
    classes: dict[str, tuple[str, ...]]
    outputs: dict[str, int]  # the number of scores in a row of each; 0 for text, or for one number
    amounts: frozenset[str] = frozenset()  # the outputs that are one number

    @classmethod
    def of(cls, name: str, model: Model) -> "Signature":
        shapes = {name: getattr(column, "shape", ()) for name, column in model.schema.items()}
        numbers = frozenset(name for name, column in model.schema.items() if type(column) is NumberColumn)
        classes = {target.name: target.classes for target in model.targets}
        outputs: dict[str, int] = {}
        for target, labels in classes.items():
            suffix = f"_{target}" * (len(classes) > 1)
            outputs |= {f"prediction{suffix}": 0, f"status{suffix}": 0}
            outputs |= {f"scores{suffix}": len(labels)} if model.gives_scores and labels else {}
        amounts = frozenset(name for name in outputs if name.startswith("prediction") and not any(classes.values()))
        return cls(name, model.kind, shapes, numbers, classes, outputs, amounts)

    def as_outputs(self, answers: Answers) -> list[Output]:
        columns = [
            column
            for labels in answers.by_target.values()
            for column in (labels.predictions, labels.statuses, labels.scores if labels.classes else None)
            if column is not None
        ]
        pairs = zip(self.outputs.items(), columns, strict=True)
        return [Output(name, column.tolist(), width, name in self.amounts) for (name, width), column in pairs]
