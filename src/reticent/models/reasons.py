"""Reason codes: the columns that move a row's score furthest from what usual cells would give."""

import re
from collections.abc import Callable

import numpy as np

from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.unread_cells import columns_of
from reticent.learners.specs import short_name_of
from reticent.models.predictors import KernelModel, LearnerModel, RegressorModel
from reticent.tables import Table, TextColumn, text_array

_ROWS_AT_ONCE = 2000
_TRIED_ROWS = 5  # whose cells a learner is tried on, for each column
_LEAST_SHARE_OF_THE_FIRST, _LEAST_PUSH = 0.02, 1e-6
_LONGEST_CELL = 40
_WORD, _MOST_WORDS_TRIED, _WORDS_NAMED = re.compile(r"\w[\w'’-]{1,39}"), 2000, 3
_LEAST_CHANCE = 1e-6

Predictor = KernelModel | LearnerModel | RegressorModel


def reason_names(targets: list[str], count: int) -> list[str]:
    return [f"reason_{n}" + f"_{target}" * (len(targets) > 1) for target in targets for n in range(1, count + 1)]


def logits_of(model: Predictor, encoder: Encoder, rows: Table) -> np.ndarray:
    if not isinstance(model, LearnerModel):
        return model.logits(encoder, rows)
    return np.log(np.maximum(model.probabilities(encoder, rows), _LEAST_CHANCE))


def effects(model: Predictor, encoder: Encoder, rows: Table, usual: Table) -> np.ndarray:
    """Rows by columns by logits: what each cell adds, beside the cells of its column in the `usual` rows."""
    of_block: Callable[..., np.ndarray] = _built_in_effects if isinstance(model, KernelModel) else _learner_effects
    blocks = [block for _, block in rows.blocks(_ROWS_AT_ONCE)] or [rows]
    return np.concatenate([of_block(model, encoder, block, usual) for block in blocks])


def pushes_toward(code: int, model: Predictor, encoder: Encoder, rows: Table, others: Table) -> np.ndarray:
    """Rows by columns: how far each cell favours one class, beside the cells of the `others`."""
    found = effects(model, encoder, rows, others)
    pushes = found[:, :, code] - found.mean(axis=2)
    # Where either of two cells would be enough, taking one away changes nothing. Each is then tried alone.
    for row in np.flatnonzero((pushes <= 0).all(axis=1)):
        alone = -effects(model, encoder, others.take(np.arange(_TRIED_ROWS) % len(others)), rows.take(np.array([row])))
        pushes[row] = (alone[:, :, code] - alone.mean(axis=2)).mean(axis=0)
    return np.asarray(pushes)


def worded(
    pushes: np.ndarray,
    model: Predictor,
    encoder: Encoder,
    rows: Table,
    count: int,
    ways: np.ndarray,
    toward: np.ndarray,
) -> list[np.ndarray]:
    """The first reasons of each row, the strongest first. `pushes` are rows by columns, and `ways` word each row's.

    A cell that pushes the other way, or hardly at all, is no reason, so a row may have fewer than were asked for.
    `toward` are rows by logits, and give the way in which each row's words must push.
    """
    order = np.argsort(-pushes, axis=1, kind="stable")[:, :count]
    strengths = np.take_along_axis(pushes, order, axis=1)
    is_reason = strengths > np.maximum(_LEAST_SHARE_OF_THE_FIRST * strengths[:, :1], _LEAST_PUSH)
    cells = np.full(order.shape, "", dtype=object)
    for place, (name, column) in enumerate(columns_of(encoder).items()):
        at, rank = np.nonzero((order == place) & is_reason)
        is_text = isinstance(column, TextColumn) and len(at)
        quoted = (
            _words(model, encoder, rows.take(at), name, toward[at])
            if is_text
            else _cells(rows.select([name]).take(at), name)
        )
        cells[at, rank] = [f"{name}{cell} ({way})" for cell, way in zip(quoted, ways[at, 0], strict=True)]
    return list(cells.T)


def _words(model: Predictor, encoder: Encoder, rows: Table, name: str, toward: np.ndarray) -> list[str]:
    """The words that push furthest when each stands alone. Each is tried once, however many rows hold it."""
    held = [
        list(dict.fromkeys(_WORD.findall(text.lower())))[:_MOST_WORDS_TRIED] for text in rows.text(name).to_pylist()
    ]
    places = {word: place for place, word in enumerate(dict.fromkeys(word for own in held for word in own))}
    if not places:
        return _cells(rows, name)
    others = {n: text_array([""] * len(places)) for n, c in columns_of(encoder).items() if isinstance(c, TextColumn)}
    tried = rows.select([n for n in encoder.names if n not in others]).take(np.zeros(len(places), dtype=np.int64))
    tried = Table(tried.columns | others | {name: text_array(places)}, len(places))
    logits = np.vstack([logits_of(model, encoder, block) for _, block in tried.blocks(_ROWS_AT_ONCE)])
    best = (
        np.argsort(-logits[[places[word] for word in own]] @ way, kind="stable")
        for own, way in zip(held, toward, strict=True)
    )
    named = (
        ", ".join(repr(own[place]) for place in order[:_WORDS_NAMED]) for own, order in zip(held, best, strict=True)
    )
    return [f" has {words}" if words else cell for words, cell in zip(named, _cells(rows, name), strict=True)]


def _cells(rows: Table, name: str) -> list[str]:
    if rows.vector_shape(name):
        return [""] * len(rows)
    text = rows.text(name)
    return [
        " is blank" if not cell else f" = {cell[:_LONGEST_CELL]}{'…' * (len(cell) > _LONGEST_CELL)}"
        for cell in text.to_pylist()
    ]


def _built_in_effects(model: KernelModel, encoder: Encoder, rows: Table, usual: Table) -> np.ndarray:
    """Usual text is empty, and a usual vector lies at the centre."""
    coordinates, wide_count = encoder.coordinates(rows), sum(column.is_wide for column in encoder.columns)
    found = np.zeros((len(rows), len(encoder.columns), len(model.intercepts)))
    whole, narrow_at, wide_at = model.terms_at(coordinates) if model.features else None, 0, 0
    for place, column in enumerate(encoder.columns):
        if column.is_wide:
            assert model.wide_weights is not None
            wide = column.wide(rows)
            found[:, place] = (
                wide @ model.wide_weights[wide_at : (wide_at := wide_at + wide.shape[1])] / wide_count**0.5
            )
            continue
        part = slice(narrow_at, narrow_at := narrow_at + column.coordinates(rows.take(np.arange(0))).shape[1])
        mean = column.coordinates(usual).mean(axis=0) if _has_usual_cells(column) else 0
        if whole is None:
            assert model.additive is not None
            found[:, place] = (coordinates[:, part] - mean) @ model.additive[part]
        else:
            changed = coordinates.copy()
            changed[:, part] = mean
            found[:, place] = whole - model.terms_at(changed)
    return found


def _learner_effects(model: LearnerModel | RegressorModel, encoder: Encoder, rows: Table, usual: Table) -> np.ndarray:
    found = np.zeros((len(rows), len(encoder.columns), getattr(model, "class_count", 1)))
    if not len(rows):
        return found
    if short_name_of(model.fitted.estimator) == "xgboost" and not model.wants_frame:
        return _along_paths(model, encoder, rows) - _along_paths(model, encoder, usual).mean(axis=0)
    whole = logits_of(model, encoder, rows)
    for place, column in enumerate(encoder.columns):
        if not _has_usual_cells(column) and not rows.vector_shape(column.name):  # usual text is empty
            blank = rows.with_columns(rows.columns | {column.name: text_array([""] * len(rows))})
            found[:, place] = whole - logits_of(model, encoder, blank)
        for tried in _spread_cells(column, usual) if _has_usual_cells(column) else ():
            same = usual.select([column.name]).take(np.full(len(rows), tried)).columns
            found[:, place] += (whole - logits_of(model, encoder, rows.with_columns(rows.columns | same))) / _TRIED_ROWS
    return found


def _along_paths(model: LearnerModel | RegressorModel, encoder: Encoder, rows: Table) -> np.ndarray:
    """What each column's splits add along a row's path through each tree. It costs about as much as a prediction."""
    from xgboost import DMatrix

    parts = [column.plain(rows) for column in encoder.columns]
    booster, starts = model.fitted.estimator.get_booster(), np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    added = booster.predict(DMatrix(np.hstack(parts)), pred_contribs=True, approx_contribs=True, strict_shape=True)
    by_column = np.add.reduceat(added[:, :, :-1], starts, axis=2).transpose(0, 2, 1)
    if isinstance(model, RegressorModel):
        return np.asarray(by_column)
    found = np.zeros((len(rows), len(parts), model.class_count))
    found[:, :, model.fitted.seen[-by_column.shape[2] :]] = by_column  # of two classes, only the second has a logit
    return found


def _has_usual_cells(column: Encoding) -> bool:
    """Made-up text and vectors are nothing like real ones."""
    return isinstance(column, NumberEncoding | CategoryEncoding)


def _spread_cells(column: Encoding, usual: Table) -> np.ndarray:
    """The places of a few rows whose cells, in this column, lie at even steps of rank."""
    order = np.argsort(column.codes(usual) if isinstance(column, CategoryEncoding) else usual.numbers(column.name))
    return order[((np.arange(_TRIED_ROWS) + 0.5) * len(order) / _TRIED_ROWS).astype(int)]
