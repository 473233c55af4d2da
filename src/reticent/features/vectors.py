"""Encodings of columns that hold much in one cell: text, embeddings, sparse vectors and images."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from reticent.errors import InputError
from reticent.features.columns import Encoding
from reticent.features.embeddings import Extractor, GradientOrientations, GraphEmbedding
from reticent.features.exact import unit_rows
from reticent.tables import Table
from reticent.tables.cells.values import finite
from reticent.tables.table import is_sparse_matrix

LONGEST_TEXT = 20_000  # characters; the rest of a cell is not read
WIDE, PLAIN = 2**14, 2**10  # the widths that text and sparse vectors are folded into

# A whole vector counts for as much as about nine standardised numbers.
VECTOR_SPREAD = np.float32(3)


@dataclass(frozen=True)
class UnitLength:
    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit_rows(vectors.reshape(len(vectors), math.prod(vectors.shape[1:])))


Stage = Extractor | GradientOrientations | GraphEmbedding | UnitLength


def text_hasher(width: int) -> Any:
    """Which runs of one to four characters a text contains. Nothing is fitted, so there is no vocabulary to leak."""
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(
        n_features=width, analyzer="char_wb", ngram_range=(1, 4), binary=True, alternate_sign=False, dtype=np.float32
    )


@dataclass(frozen=True)
class TextEncoding(Encoding):
    name: str
    is_wide: bool

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        return {self.name: np.array(texts(table, self.name), dtype=object)}

    def plain(self, table: Table) -> np.ndarray:
        return VECTOR_SPREAD * self._hashed(table, PLAIN).toarray()

    def wide(self, table: Table) -> "scipy.sparse.csr_array":
        return self._hashed(table, WIDE)

    def _hashed(self, table: Table, width: int) -> "scipy.sparse.csr_array":
        if not len(table):
            return scipy.sparse.csr_array((0, width), dtype=np.float32)
        return scipy.sparse.csr_array(text_hasher(width).transform(texts(table, self.name)))


@dataclass(frozen=True)
class VectorEncoding(Encoding):
    """After its stages, a vector is centred and divided by `radius`, or by its own length if that is more."""

    name: str
    is_wide: bool
    shape: tuple[int, ...]  # of a cell; () for text
    stages: tuple[Stage, ...] = ()
    centre: np.ndarray | None = None  # None keeps a sparse column sparse
    radius: float = 1e-12

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        return {f"{self.name}{position}": column for position, column in enumerate(self.plain(table).T)}

    def plain(self, table: Table) -> np.ndarray:
        vectors = self._scaled(table, PLAIN)
        return VECTOR_SPREAD * (vectors.toarray() if is_sparse_matrix(vectors) else vectors).astype(np.float32)

    def wide(self, table: Table) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array(self._scaled(table, WIDE), dtype=np.float32)

    def staged(self, table: Table) -> Any:
        """One flat, finite vector a row."""
        if table.vector_shape(self.name) != self.shape:
            found = table.vector_shape(self.name) or "single values"
            raise InputError(f"The column {self.name!r} must hold {self.shape or 'text'}, and holds {found}.")
        vectors: Any = table.columns[self.name] if self.shape else texts(table, self.name)
        for stage in self.stages:
            vectors = stage(vectors if isinstance(stage, Extractor) else _dense(_finite(vectors)))
        vectors = _finite(vectors)
        return vectors.reshape(len(table), math.prod(vectors.shape[1:]))

    def _scaled(self, table: Table, width: int) -> Any:
        vectors = self.staged(table)
        if self.centre is not None:
            return unit_rows(_dense(vectors) - self.centre, self.radius)
        vectors = _folded(scipy.sparse.csr_array(vectors), width)
        lengths = np.sqrt(np.bincount(vectors.tocoo().row, vectors.data**2, len(table)))
        return scipy.sparse.diags_array(1 / np.maximum(lengths, self.radius)) @ vectors


def texts(table: Table, name: str) -> list[str]:
    return [text[:LONGEST_TEXT] for text in table.text(name).to_pylist()]


def _dense(vectors: Any) -> np.ndarray:
    return vectors.toarray() if is_sparse_matrix(vectors) else vectors


def _finite(vectors: Any) -> Any:
    if not is_sparse_matrix(vectors):
        return vectors if vectors.dtype.kind in "iu" else np.nan_to_num(finite(vectors))
    return scipy.sparse.csr_array((np.nan_to_num(finite(vectors.data)), vectors.indices, vectors.indptr), vectors.shape)


def _folded(vectors: "scipy.sparse.csr_array", width: int) -> "scipy.sparse.csr_array":
    """Add columns that are `width` apart, with alternating signs, which keeps inner products about the same."""
    turns, columns = np.divmod(vectors.indices, width)
    shape = vectors.shape[0], min(width, vectors.shape[1])
    folded = scipy.sparse.csr_array((vectors.data * (-1.0) ** turns, columns, vectors.indptr.copy()), shape)
    folded.sum_duplicates()
    return folded
