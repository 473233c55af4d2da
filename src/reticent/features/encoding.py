"""From a table to what a learner is given. It is fitted on public or stand-in rows, so it may be published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from reticent.errors import InputError
from reticent.features import embeddings
from reticent.features.columns import CategoryEncoding, DateEncoding, Encoding, NumberEncoding
from reticent.features.embeddings import Extractor, GradientOrientations
from reticent.features.text_model import TextModel
from reticent.features.vectors import PLAIN, TextEncoding, VectorEncoding, texts
from reticent.progress import tracked
from reticent.tables import (
    CategoryColumn,
    Column,
    DateColumn,
    Expected,
    IgnoredColumn,
    Layout,
    NumberColumn,
    Table,
    Target,
    TextColumn,
    VectorColumn,
)
from reticent.tables.table import is_sparse_matrix

_KNOTS_IN_ALL = 600
_SMALLEST_IMAGE = 8
_ROWS_FOR_A_GRAPH = 1000


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Encoding, ...]
    level_counts: tuple[np.ndarray, ...] = ()  # for each column, of the rows that it was fitted on; see levels.py

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_wide(self) -> bool:
        return any(column.is_wide for column in self.columns)

    @property
    def has_graph(self) -> bool:
        stages = [stage for column in self.columns if isinstance(column, VectorEncoding) for stage in column.stages]
        return any(isinstance(stage, embeddings.GraphEmbedding) for stage in stages)

    def narrowed(self) -> "Encoder":
        """The encoder that gives coordinates for every column, as smoothing votes needs."""
        return Encoder(tuple(column.narrowed() for column in self.columns))

    def inputs(self, table: Table, *, as_frame: bool) -> Any:
        return self.frame(table) if as_frame else self.matrix(table)

    def frame(self, table: Table) -> pd.DataFrame:
        """Columns under their own names. Types are set by the schema, never by what the cells happen to hold."""
        typed = {name: cells for column in self.columns for name, cells in column.typed(table).items()}
        return pd.DataFrame({name: pd.Series(cells, dtype=cells.dtype) for name, cells in typed.items()})

    def matrix(self, table: Table) -> np.ndarray:
        """Standardised numbers and one-hot categories, all finite."""
        return np.hstack([column.plain(table) for column in self.columns])

    def coordinates(self, table: Table) -> np.ndarray:
        """Where the kernel model places each row, from the columns that are not wide."""
        parts = [column.coordinates(table) for column in self.columns if not column.is_wide]
        return np.hstack([np.empty((len(table), 0), dtype=np.float32), *parts])

    def column_of_coordinates(self, table: Table) -> np.ndarray:
        row = table.take(np.arange(1))
        widths = [column.coordinates(row).shape[1] for column in self.columns if not column.is_wide]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def text_model(self) -> TextModel | None:
        return next(filter(None, (getattr(column, "text_model", None) for column in self.columns)), None)

    def wide_or_dense(self, table: Table) -> Any:
        """The same as `wide`, but as an array if no column is sparse, which is far quicker to multiply."""
        columns = [column for column in self.columns if column.is_wide]
        parts = [column.dense(table) for column in columns if isinstance(column, VectorEncoding) and column.is_dense]
        return np.hstack(parts) * np.float32(len(parts) ** -0.5) if len(parts) == len(columns) else self.wide(table)

    def wide(self, table: Table) -> "scipy.sparse.csr_array":
        """The wide columns side by side, at most 1 long in each row."""
        parts = [column.wide(table) for column in self.columns if column.is_wide]
        return scipy.sparse.hstack(parts, format="csr") * np.float32(len(parts) ** -0.5)


def expected_by(columns: Sequence[str], targets: Sequence[Target], layout: Layout, encoder: Encoder | None) -> Expected:
    """What a model looks for in the rows that it is asked about."""
    words = [column.name for column in encoder.columns if not isinstance(column, NumberEncoding)] if encoder else []
    layout = replace(layout, verbatim=(*layout.verbatim, *words))
    return Expected(
        tuple(columns), tuple(name for target in targets for name in target.columns), layout, is_complete=True
    )


@dataclass(frozen=True)
class Representation:
    """What the user asked to have done to text, vectors and images."""

    extractor: Any = None
    graph: bool | None = None  # None uses a neighbour graph for images, if there are enough public ones
    graph_dimensions: int = 20
    text_model: TextModel | None = None


@dataclass(frozen=True)
class EmbeddedText(TextColumn):
    """For guards, whose encoders are fitted from the declared columns alone."""

    model: TextModel


def fit_encoder(schema: Mapping[str, Column], rows: Table, asked: Representation, *, made_up: bool) -> Encoder:
    """With `made_up`, the text and vectors in `rows` say nothing about real ones."""
    encodings: list[Encoding] = []
    pieces = _pieces(schema, 0)
    for name, column in tracked("Encoding columns", schema.items()):
        if isinstance(column, NumberColumn) and column.bounds:
            encodings.append(_fit_number(column, name, rows, pieces, detail=0))
        elif isinstance(column, CategoryColumn) and column.values:
            encodings.append(CategoryEncoding(name, column.values))
        elif isinstance(column, TextColumn) and (model := getattr(column, "model", asked.text_model)):
            encoding = VectorEncoding(name, is_wide=True, shape=(), stages=(model,))
            encodings.append(encoding if made_up else _centred(encoding, encoding.staged(rows)))
        elif isinstance(column, TextColumn) and asked.extractor is None:
            encodings.append(TextEncoding(name, is_wide=True))
        elif isinstance(column, TextColumn | VectorColumn):
            encodings.append(_fit_vectors(name, rows, asked, made_up))
    if not encodings:
        reasons = [f"{name!r}: {c.reason}" for name, c in schema.items() if isinstance(c, IgnoredColumn)]
        raise InputError(
            f"No column is left to learn from ({'; '.join(reasons[:3])}). "
            "Declare the columns with --schema, or give public rows with --public."
        )
    return Encoder(tuple(encodings))


def with_detail(encoder: Encoder, schema: Mapping[str, Column], rows: Table, detail: float) -> Encoder:
    """Finer and weightier ramps along each number, from 0 to 1, for when there is the signal to fit them."""
    pieces = _pieces(schema, detail)
    return Encoder(
        tuple(
            _fit_number(schema[c.name], c.name, rows, pieces, detail) if isinstance(c, NumberEncoding) else c
            for c in tracked("Encoding columns", encoder.columns)
        )
    )


def _pieces(schema: Mapping[str, Column], detail: float) -> int:
    """That each number's range is cut into."""
    numbers = sum(isinstance(column, NumberColumn) and bool(column.bounds) for column in schema.values())
    return int(np.clip(_KNOTS_IN_ALL // max(numbers, 1), 1, 16 + 32 * detail))


def _fit_number(column: Column, name: str, rows: Table, pieces: int, detail: float) -> NumberEncoding:
    assert isinstance(column, NumberColumn) and column.bounds
    numbers = rows.numbers(name, column.unit)
    encoding = NumberEncoding.fit(name, numbers, column.bounds, pieces)
    encoding = replace(encoding, ramp_weight=0.8 + 1.2 * detail, unit=column.unit, words=column.words)
    return DateEncoding.over(encoding, numbers) if isinstance(column, DateColumn) else encoding


def _fit_vectors(name: str, rows: Table, asked: Representation, made_up: bool) -> VectorEncoding:
    shape = rows.vector_shape(name)
    is_image = len(shape) in (2, 3) and min(shape[:2]) >= _SMALLEST_IMAGE
    encoding = VectorEncoding(name, is_wide=True, shape=shape)
    if asked.extractor is not None:
        cells = rows.columns[name] if shape else texts(rows, name)
        encoding = replace(encoding, stages=(Extractor.fit(asked.extractor, cells),))
    elif is_image:
        encoding = replace(encoding, stages=(GradientOrientations(),))
    if made_up:
        return encoding
    vectors = encoding.staged(rows)
    if is_sparse_matrix(vectors):
        return encoding
    if asked.graph or (asked.graph is None and is_image and len(rows) >= _ROWS_FOR_A_GRAPH):
        embedding = embeddings.GraphEmbedding.fit(vectors, asked.graph_dimensions)
        encoding, vectors = replace(encoding, stages=(*encoding.stages, embedding)), embedding(vectors)
    return _centred(encoding, vectors)


def _centred(encoding: VectorEncoding, vectors: np.ndarray) -> VectorEncoding:
    centre = vectors.mean(axis=0)
    radius = float(np.quantile(np.linalg.norm(vectors - centre, axis=1), 0.95)) or 1.0
    return replace(encoding, is_wide=vectors.shape[1] > PLAIN, centre=centre, radius=radius)
