"""The rows that may be looked at freely, with their schema: public rows, or stand-ins that were paid for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from reticent.features.column_counts import ColumnCounts
from reticent.features.encoding import Encoder, Representation, fit_encoder, with_detail
from reticent.tables import Column, IgnoredColumn, Table, infer_schema

_MOST_PUBLIC_ROWS = 10_000


@dataclass(frozen=True)
class Reference:
    schema: dict[str, Column]
    rows: Table
    encoder: Encoder
    origin: str
    unrealistic: tuple[str, ...] = ()  # columns, such as text, whose made-up cells are nothing like real ones
    counts: tuple[ColumnCounts, ...] = ()  # that were bought

    @classmethod
    def of(cls, schema: dict[str, Column], rows: Table, asked: Representation, origin: str) -> "Reference":
        encoder = fit_encoder(schema, rows, asked, made_up=origin != PUBLIC)
        return cls(schema, rows.select(encoder.names), encoder, origin)

    @property
    def has_public_rows(self) -> bool:
        return self.origin in (PUBLIC, BOTH)

    def detailed(self, detail: float) -> "Reference":
        return replace(self, encoder=with_detail(self.encoder, self.schema, self.rows, detail))

    def narrowed(self) -> "Reference":
        return replace(self, encoder=self.encoder.narrowed())

    @property
    def notes(self) -> list[str]:
        return [
            f"The column {name!r} is left out: {column.reason}."
            for name, column in self.schema.items()
            if isinstance(column, IgnoredColumn)
        ]


PUBLIC, STAND_INS, BOTH = "public rows", "synthetic rows", "public and synthetic rows"


def from_public_rows(
    features: Mapping[str, Column | None], public: Table, asked: Representation, generator: np.random.Generator
) -> Reference:
    rows = public.take(generator.permutation(len(public))[:_MOST_PUBLIC_ROWS]).select(features)
    schema = infer_schema(rows, features)
    return replace(Reference.of(schema, rows, asked, PUBLIC), rows=rows)
