"""A user's own public feature extractor, such as a pretrained network, for columns of text, vectors or images."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import scipy.sparse

from reticent.errors import InputError, describe
from reticent.progress import if_asked, log
from reticent.user_code.isolation import isolated
from reticent.user_code.shared_state import each_apart, require_no_memory, require_unshared


@dataclass(frozen=True)
class Extractor:
    extractor: Any  # it is published, so only copies of it are ever shown a row
    width: int
    keeps_state: bool

    @classmethod
    def fit(cls, extractor: Any, cells: Any) -> "Extractor":
        """`cells` are public or made up. An extractor that has `fit` learns from them and from nothing else."""
        try:
            extractor = cloudpickle.loads(cloudpickle.dumps(extractor))
            if hasattr(extractor, "fit") and hasattr(extractor, "transform"):
                with isolated(0):
                    extractor.fit(cells)
            widths, pickled = [], cloudpickle.dumps(extractor)
            keeps_state = require_unshared(pickled, lambda copy: widths.append(len(_extract(copy, cells, 0))))
            # A vocabulary grows only on words that are new.
            news = ["", "zqxa zqxb", "zqxc zqxd"] if isinstance(cells, list) else _shifted(cells)
            require_no_memory(extractor, lambda row: _extract(cloudpickle.loads(pickled), news, row))
            return cls(extractor, widths[0], keeps_state)
        except Exception as error:
            raise InputError(
                f"The feature extractor fails on trial rows ({describe(error)}). It is given a list of texts or an "
                "array of vectors or images, and must return one vector for each."
            ) from error

    def __call__(self, cells: Any) -> np.ndarray:
        """One row at a time: an extractor that looks across its batch would let one unit move the others."""
        count = len(cells) if isinstance(cells, list) else cells.shape[0]
        vectors, failures = np.zeros((count, self.width), dtype=np.float32), 0

        def extract(copy: Any, row: int) -> np.ndarray:
            return _extract(copy, cells, row).reshape(self.width)

        for row, vector in enumerate(
            each_apart(self.extractor, self.keeps_state, extract, count, "Extracting features")
        ):
            vectors[row] = 0 if vector is None else vector
            failures += vector is None
        if failures:
            log.warning("The feature extractor failed on %s rows, which get zeros.", if_asked(failures, "some"))
        return vectors


def _shifted(cells: Any) -> Any:
    if scipy.sparse.issparse(cells):
        return scipy.sparse.vstack([cells[:1] * factor for factor in (1, 2, 3)], "csr")
    return np.concatenate([cells[:1] + step for step in (0, 1, 2)])


def _extract(extractor: Any, cells: Any, row: int) -> np.ndarray:
    output = getattr(extractor, "transform", extractor)(cells[row : row + 1].copy())
    return np.asarray(output.toarray() if scipy.sparse.issparse(output) else output, dtype=np.float32).ravel()
