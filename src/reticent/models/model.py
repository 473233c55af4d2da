"""What every kind of model offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from reticent.answers import Answers, Exhausted, Extras, Identity
from reticent.data_file import with_table
from reticent.errors import InputError
from reticent.features.unread_cells import Gaps, UnreadCells
from reticent.ledger.counters import Ask, Usage
from reticent.ledger.layout import Session
from reticent.progress import log
from reticent.tables import Column, Expected, Table, Target, TextColumn, read_queries
from reticent.tables.reading.intake import KEPT

if TYPE_CHECKING:
    from reticent.guards.certificate import Certificate


class Model(ABC):
    kind: ClassVar[str]
    is_secret: ClassVar[bool] = True  # then it answers only through a ledger, and to callers who have a key

    @property
    @abstractmethod
    def stored(self) -> Any:
        """What its folder holds: a record whose `opened(ledger)` gives the model again."""

    @property
    @abstractmethod
    def targets(self) -> tuple[Target, ...]: ...

    @property
    @abstractmethod
    def schema(self) -> dict[str, Column | None]:
        """The columns that it reads, and what callers may know of their cells."""

    @property
    def columns(self) -> list[str]:
        return list(self.schema)

    @property
    def gives_scores(self) -> bool:
        return True

    @property
    @abstractmethod
    def expected(self) -> Expected: ...

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What a reader of the manifest, or of `--json`, wants to know."""

    @abstractmethod
    def prepare(self, table: Table) -> Any:
        """The slow part of answering, which needs no ledger."""

    @abstractmethod
    def draw(self, session: Session, prepared: Any, asks: Sequence[Ask]) -> Answers:
        """Charge and answer these rows, in order. Nothing may be released until the session has been committed."""

    @abstractmethod
    def exact_scores(self, table: Table, target: int) -> np.ndarray:
        """Without noise or charge, for whoever holds the folder: audits, and the check on loading."""

    @abstractmethod
    def certificate(self, nothing: "Certificate") -> "Certificate":
        """`nothing` is the empty certificate for the wanted gamma and hit rate."""

    def trial_schema(self) -> dict[str, Column]:
        """For making up rows that it tells apart."""
        return {name: column or TextColumn() for name, column in self.schema.items()}

    def trial_scores(self, table: Table, target: int) -> np.ndarray:
        """Scores that move whenever its learners change."""
        return self.exact_scores(table, target)

    def usage(self) -> Usage | None:
        return None

    def answer(
        self,
        rows: Any,
        *,
        table: str | None = None,
        caller: str = "",
        threshold: float | None = None,
        positive: object = None,
        keep: str | Sequence[str] | None = None,
        reasons: int = 0,
        interval: float | None = None,
        at: float | Sequence[float] | None = None,
        abstain: bool = True,
    ) -> Answers:
        """Label rows, in order. Columns match by name. A row in which no cell fits gets no answer, if it may `abstain`.

        Teachers repeat their answer to the same `caller` for free. If a budget runs out, this raises Exhausted, which
        carries every row's answer or status. With a `threshold`, a student answers the `positive` class from that
        probability up. With `reasons`, it names so many cells that led to each answer. For a number, `interval=0.9`
        adds the extras `lower` and `upper`; for a time to an event, `at=365` adds `risk_365`. `to_frame()` of the
        answers has the columns to `keep`, and the index of `rows` if that is a data frame.
        """
        model, kept = self.deciding(threshold, positive), kept_columns(keep)
        self.require_reasons(reasons)
        for caution in self.require_extras(wanted := Extras.of(interval, at)):
            log.warning("%s", caution)
        queries = read_queries(with_table(rows, table), replace(self.expected, kept=kept))
        identity = Identity(_as_written(queries, kept), rows.index if isinstance(rows, pd.DataFrame) else None)
        misfits = UnreadCells.of(self.schema, queries := queries.select(self.columns), self.usual_gaps)
        for message in misfits.messages():
            log.warning("%s", message)
        blind = misfits.blind_rows() & abstain
        try:
            answers = model._answer(queries, caller).abstaining(blind)  # noqa: SLF001
        except Exhausted as error:
            error.answers = replace(error.answers.abstaining(blind), identity=identity)
            raise
        return replace(
            answers,
            extras=model.extras(queries, answers, wanted) if wanted else {},
            reasons=answers.where_answered(model.reasons(queries, reasons)) if reasons else {},
            identity=identity,
        )

    @property
    def usual_gaps(self) -> Mapping[str, Gaps]:
        """For the columns of which it has published that."""
        return {}

    def require_extras(self, wanted: Extras) -> list[str]:
        """Raises InputError if it cannot give them, and returns what the user should know about them."""
        if wanted:
            raise InputError("Only a model from `train` gives intervals, or risks by a time. Leave them out.")
        return []

    def extras(self, table: Table, answers: Answers, wanted: Extras) -> dict[str, np.ndarray]:
        """Columns of numbers, by name."""
        raise NotImplementedError

    def require_reasons(self, count: int) -> None:
        if count:
            raise InputError(
                "Only a model from `train` gives reasons: those of teachers or a guard would say more than their "
                "answers may. Leave them out."
            )

    def reasons(self, table: Table, count: int) -> dict[str, np.ndarray]:
        """Columns of text, by name."""
        raise NotImplementedError

    def deciding(self, threshold: float | None = None, positive: object = None) -> "Model":
        """The same model, with another threshold or positive class. None keeps its own."""
        if threshold is not None or positive is not None:
            raise InputError(
                "Only a model from `train` takes a threshold: the scores of teachers and guards are noisy, and are not "
                "calibrated probabilities. Leave it out."
            )
        return self

    @abstractmethod
    def _answer(self, table: Table, caller: str) -> Answers: ...

    def _summary(self, **own: Any) -> dict[str, Any]:
        classes = {target.name: target.classes for target in self.targets}
        own["task"] = self.targets[0].kind
        return {"kind": self.kind, "secret": self.is_secret, **own, "classes": classes, "columns": self.columns}


def kept_columns(keep: str | Sequence[str] | None) -> tuple[str, ...]:
    kept = tuple(dict.fromkeys([keep] if isinstance(keep, str) else keep or ()))
    if taken := [name for name in kept if re.fullmatch(r"prediction|status|lower|upper|(reason|risk)_[\d.]+", name)]:
        raise InputError(f"The answers may have a column {taken[0]!r} of their own, so it cannot be kept. Rename it.")
    return kept


def _as_written(table: Table, kept: tuple[str, ...]) -> dict[str, np.ndarray]:
    return {name: table.text(KEPT + name).to_numpy(zero_copy_only=False) for name in kept}
