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
from reticent.features.text_model import TextModel
from reticent.tables import Table
from reticent.tables.cells.values import finite
from reticent.tables.table import is_sparse_matrix

LONGEST_TEXT = 20_000  # characters; the rest of a cell is not read
WIDE, PLAIN = 2**14, 2**10  # the widths that text and sparse vectors are folded into
_FOR_WORDS = 0.3  # of the squared length of embedded text

# A whole vector counts for as much as about nine standardised numbers.
VECTOR_SPREAD = np.float32(3)


@dataclass(frozen=True)
class UnitLength:
    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit_rows(vectors.reshape(len(vectors), math.prod(vectors.shape[1:])))


Stage = TextModel | Extractor | GradientOrientations | GraphEmbedding | UnitLength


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
    with_words: bool = False  # whether text's wide features also say which words it holds

    @property
    def text_model(self) -> TextModel | None:
        return next((stage for stage in self.stages if isinstance(stage, TextModel)), None)

    @property
    def is_dense(self) -> bool:
        return self.centre is not None and not self.with_words

    def dense(self, table: Table) -> np.ndarray:
        return np.asarray(self._scaled(table, WIDE), dtype=np.float32)

    def typed(self, table: Table) -> dict[str, np.ndarray]:
        return {f"{self.name}{position}": column for position, column in enumerate(self.plain(table).T)}

    def plain(self, table: Table) -> np.ndarray:
        vectors = self._scaled(table, PLAIN)
        return VECTOR_SPREAD * (vectors.toarray() if is_sparse_matrix(vectors) else vectors).astype(np.float32)

    def wide(self, table: Table) -> "scipy.sparse.csr_array":
        vectors = scipy.sparse.csr_array(self._scaled(table, WIDE), dtype=np.float32)
        if not self.with_words:
            return vectors
        words = _hashed_words(table, self.name)
        parts = [vectors * np.float32(math.sqrt(1 - _FOR_WORDS)), words * np.float32(math.sqrt(_FOR_WORDS))]
        return scipy.sparse.hstack(parts, format="csr")

    def staged(self, table: Table) -> Any:
        """One flat, finite vector a row."""
        if table.vector_shape(self.name) != self.shape:
            found = table.vector_shape(self.name) or "single values"
            raise InputError(f"The column {self.name!r} must hold {self.shape or 'text'}, and holds {found}.")
        longest = None if self.text_model else LONGEST_TEXT
        vectors: Any = table.columns[self.name] if self.shape else texts(table, self.name, longest)
        for stage in self.stages:
            given: Any = vectors if isinstance(stage, Extractor | TextModel) else _dense(_finite(vectors))
            vectors = stage(given)
        vectors = _finite(vectors)
        return vectors.reshape(len(table), math.prod(vectors.shape[1:]))

    def _scaled(self, table: Table, width: int) -> Any:
        vectors = self.staged(table)
        if self.centre is not None:
            is_given = vectors.any(axis=1, keepdims=True) if self.text_model else True  # empty text is usual text
            return unit_rows((_dense(vectors) - self.centre) * is_given, self.radius)
        vectors = _folded(scipy.sparse.csr_array(vectors), width)
        lengths = np.sqrt(np.bincount(vectors.tocoo().row, vectors.data**2, len(table)))
        return scipy.sparse.diags_array(1 / np.maximum(lengths, self.radius)) @ vectors


def texts(table: Table, name: str, longest: int | None = LONGEST_TEXT) -> list[str]:
    return [text[:longest] for text in table.text(name).to_pylist()]


def _hashed_words(table: Table, name: str) -> "scipy.sparse.csr_array":
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(n_features=WIDE, binary=True, alternate_sign=False, dtype=np.float32)
    return scipy.sparse.csr_array(hasher.transform(["", *texts(table, name, None)]))[1:]  # it refuses an empty list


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
