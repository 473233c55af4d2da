"""A pretrained sentence-embedding model in ONNX form, as a feature extractor for text."""

import hashlib
import itertools
import json
import math
import operator
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from reticent.errors import InputError, describe, missing_extra
from reticent.progress import tracked

FOLDER_VARIABLE = "RETICENT_TEXT_MODEL"  # names the model's folder where it is not the one that training used
_PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub")
_NETWORKS, _TOKENIZER, _POOLING = ("onnx/model.onnx", "model.onnx"), "tokenizer.json", "1_Pooling/config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LONGEST_PIECE = 256  # tokens. Models are trained on short passages, and attention is quadratic in their length
_TEXTS_AT_ONCE = 256
_REMEMBERED_BYTES = 2**29


@dataclass(frozen=True)
class TextModel:
    """It holds no weights, and finds them again by its name and revision."""

    name: str  # on Hugging Face, or a folder as it was given
    revision: str  # empty for a folder
    checksum: str

    @classmethod
    def named(cls, spec: str | os.PathLike[str]) -> "TextModel":
        """This alone, and the first use of a stored one, can download anything."""
        name, _, revision = (os.fspath(spec), "", "") if os.path.isdir(spec) else os.fspath(spec).partition("@")
        if not os.path.isdir(name) and not _HUB_NAME.fullmatch(name):
            raise InputError(f"There is no folder {name!r}, and it is no name on Hugging Face, such as owner/model.")
        folder = _folder(name, None if os.path.isdir(name) else revision or "main")
        model = cls(name, "" if os.path.isdir(name) else folder.name, _checksum(folder))
        model.network()
        return model

    def network(self) -> "_Network":
        return _opened(self, os.environ.get(FOLDER_VARIABLE))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Of length 1, or 0 for an empty text."""
        return self.network().embedded(texts)


_memories: list[dict[tuple[int, bytes], np.ndarray]] = []


@contextmanager
def remembering() -> Iterator[None]:
    """A run reads its rows several times. Their vectors are kept while it lasts, and no longer."""
    _memories.append({})
    try:
        yield
    finally:
        _memories.pop()


def _folder(name: str, revision: str | None) -> Path:
    if not all(map(find_spec, _PACKAGES)):
        raise missing_extra("A text model", "text")
    if revision is None:
        if not os.path.isdir(name):
            raise InputError(f"The text model's folder {name!r} is not here. Name a copy of it in {FOLDER_VARIABLE}.")
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    wanted = [*_NETWORKS, *(f"{network}_data" for network in _NETWORKS), _TOKENIZER, "config.json", _POOLING]
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:
        raise InputError(
            f"The text model {name!r} cannot be fetched from Hugging Face ({describe(error).splitlines()[0]}). Check "
            f"the name and the network, or copy it to a folder, and name that in --text-model or {FOLDER_VARIABLE}."
        ) from error


def _network_file(folder: Path) -> Path:
    named = [folder / name for name in _NETWORKS if (folder / name).is_file()]
    found = named[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(found) != 1 or not (folder / _TOKENIZER).is_file():
        raise InputError(f"{folder} needs {_TOKENIZER}, and one network such as model.onnx. Name a model in ONNX form.")
    return found[0]


def _checksum(folder: Path) -> str:
    """Of all that decides the vectors."""
    total, network = hashlib.sha256(), _network_file(folder)
    for path in (network, Path(f"{network}_data"), folder / _TOKENIZER, folder / _POOLING):
        if path.is_file():
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{total.hexdigest()}"


@lru_cache(maxsize=2)
def _opened(model: TextModel, elsewhere: str | None) -> "_Network":
    folder = _folder(elsewhere, None) if elsewhere else _folder(model.name, model.revision or None)
    if _checksum(folder) != model.checksum:
        raise InputError(
            f"{folder} does not hold the text model that was trained with, {model.name!r}. Restore that one."
        )
    try:
        return _Network(folder)
    except Exception as error:
        raise InputError(f"The text model in {folder} does not run ({describe(error)}).") from error


class _Network:
    """Each run of it sees one piece of one text, on one thread, so no text can change another's vector by a bit."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(_network_file(folder)), settings, ["CPUExecutionProvider"])
        self._inputs = [part.name for part in self._session.get_inputs()]
        outputs = [part.name for part in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._takes_first = _settings(folder / _POOLING).get("pooling_mode_cls_token", False)
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        marks, word = (list(self._tokenizer.encode(text).ids) for text in ("", "a"))
        opening = sum(itertools.takewhile(bool, map(operator.eq, marks, word)))
        self._marks = marks[:opening], marks[opening:]  # the tokens that begin and end each piece
        positions = _settings(folder / "config.json").get("max_position_embeddings", math.inf)
        self._room = min(_LONGEST_PIECE, positions - 2) - len(marks)
        self._width = len(self._vector("a"))

    def embedded(self, texts: Sequence[str]) -> np.ndarray:
        if len(distinct := dict.fromkeys(texts)) < len(texts):
            places = {text: place for place, text in enumerate(distinct)}
            return self.embedded(list(distinct))[[places[text] for text in texts]]
        vectors, rows = np.zeros((len(texts), self._width), dtype=np.float32), range(len(texts))
        with ThreadPoolExecutor(joblib.cpu_count()) as threads:
            each = threads.map if len(texts) > 1 else map
            blocks = (each(self._recalled, texts[start : start + _TEXTS_AT_ONCE]) for start in rows[::_TEXTS_AT_ONCE])
            steps = tracked("Embedding text", rows) if len(texts) > _TEXTS_AT_ONCE else rows
            for place, vector in zip(steps, itertools.chain.from_iterable(blocks), strict=True):
                vectors[place] = vector
        return vectors

    def _recalled(self, text: str) -> np.ndarray:
        if not text.strip():
            return np.zeros(self._width, dtype=np.float32)
        if not _memories:
            return self._vector(text)
        known, key = _memories[-1], (id(self), hashlib.blake2b(text.encode(errors="replace"), digest_size=24).digest())
        if (vector := known.get(key)) is None:
            vector = self._vector(text)
            if len(known) * vector.nbytes < _REMEMBERED_BYTES:
                known[key] = vector
        return vector

    def _vector(self, text: str) -> np.ndarray:
        """A long text is read in equal pieces."""
        (opening, closing), tokens, total = self._marks, list(self._tokenizer.encode(text).ids), np.zeros(1)
        tokens = tokens[len(opening) : len(tokens) - len(closing)]
        for piece in np.array_split(tokens, max(1, math.ceil(len(tokens) / self._room))):
            ids = np.array([[*opening, *piece, *closing]], dtype=np.int64)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            found = self._session.run([self._output], {name: given[name] for name in self._inputs})[0][0]
            pooled = found if found.ndim == 1 else found[0] if self._takes_first else found.mean(axis=0)
            total = total + pooled
        return np.asarray(total / max(math.hypot(*np.ravel(total)), 1e-12), dtype=np.float32)


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
