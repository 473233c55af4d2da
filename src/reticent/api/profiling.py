"""`describe`, `synthesize` and `drift`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reticent.api.charging import ONLY_GAUSSIAN, PendingCharge
from reticent.atomic import require_writable, saved_by, write_file
from reticent.errors import InputError, listing, require_count
from reticent.features.unread_cells import columns_of
from reticent.models.student import Head, Student
from reticent.options.option import takes
from reticent.options.profiles import DescribeOptions, DriftOptions, SynthesizeOptions
from reticent.profiles.describing import build_profile
from reticent.profiles.drift import Drift, buy_drift, rough_counts
from reticent.profiles.profile import Profile
from reticent.progress import log
from reticent.report.profile_page import files_to_look_at
from reticent.store.folder import load_profile, load_published, load_student, save_with
from reticent.tables import Expected, Selection, TaskRequest, text_array, writing
from reticent.tables.limits import MOST_CELLS_AT_ONCE


def _save(profile: Profile, folder: Path) -> None:
    save_with(profile, folder, files_to_look_at(profile))


@takes(DescribeOptions)
@saved_by(_save)
def describe(options: DescribeOptions) -> Profile:
    """Buy a profile of a table: noisy figures for each column, and how they go together. It is safe to publish.

    Raises InputError for bad input, and BudgetError if the run would pass the data set's cap.

    >>> profile = reticent.describe("patients.csv", epsilon=1, by="readmitted")
    >>> profile.summary()["columns"]["age"]["type"]
    'number'
    """
    selection, by = Selection.of(options.features, options.exclude), options.by
    if by is not None and selection.features is not None:
        selection = Selection.of([*selection.features, by], options.exclude)
    grouping = Expected(extras=() if by is None else (by,))
    request = TaskRequest(None, options.unit, schema=options.schema, model=grouping, selection=selection)
    pending = PendingCharge(options, "describe", request)
    if by is not None and by not in pending.task.features:
        raise InputError(f"{by!r} is the unit or is left out, so it cannot give the groups. Choose another --by.")
    pending.require_room(ONLY_GAUSSIAN)
    with pending.charged(ONLY_GAUSSIAN, shows_keys=True) as run:
        return build_profile(run, by)


@takes(SynthesizeOptions)
def synthesize(options: SynthesizeOptions) -> pd.DataFrame:
    """Draw rows from a profile. It spends nothing, and the rows belong to nobody.

    They suit testing code and trying ideas. Figures that are worked out from them have no honest intervals.

    >>> reticent.synthesize(reticent.describe("patients.csv", epsilon=1), rows=100).shape
    (100, 5)
    """
    profile, generator = load_profile(options.profile), np.random.default_rng(options.seed)
    require_count("rows", options.rows, MOST_CELLS_AT_ONCE // len(profile.columns))
    student = None if options.model is None else load_student(options.model, "give outcomes", trust=options.trust)
    if student and not all(isinstance(head, Head) for head in student.heads):
        raise InputError("Only a classifier can give outcomes. Leave out --model, and they come from the profile.")
    lacking = [name for name in student.columns if name not in profile.bins] if student else []
    if student and any(getattr(column, "shape", ()) for column in student.encoder.columns):
        raise InputError("A profile has no vectors for this model to read. Leave out --model.")
    if lacking:
        log.warning("The profile lacks %s, so the model takes those cells for empty.", listing(lacking))
    if options.out is not None:
        require_writable(path := Path(options.out))
        writing.require_room(path, options.rows, [])
    rows = profile.rows(options.rows, generator)
    frame = profile.written(rows, generator)
    for head in student.heads if student else ():
        assert student
        blocks = rows.with_columns(rows.columns | dict.fromkeys(lacking, text_array([""] * len(rows)))).blocks(20_000)
        totals = np.vstack([head.outputs(student.encoder, block) for _, block in blocks]).cumsum(axis=1)
        codes = (totals[:, :-1] < generator.random((options.rows, 1))).sum(axis=1)
        labels, name = pd.Series(np.array(head.target.classes, dtype=object)[codes]), head.target.name
        frame[name] = profile.written_labels(name, labels)
    if not all(source.receipt.private for source in (profile, student) if source):
        log.warning("Seeded noise went into these rows, so they are NOT private.")
    if options.out is not None:
        typed = profile.with_typed_dates(frame) if path.suffix.lower() in writing.TYPED_FORMATS else frame
        write_file(path, writing.encoded(typed, path, escape_formulas=True, rounds=False))
    return frame


@takes(DriftOptions)
def drift(options: DriftOptions) -> Drift:
    """Name the columns in which new rows differ from those of a model or a profile, and charge the ledger for it.

    If nothing has changed, it names one in at most 2 runs of 100. The result repeats some of the earlier
    figures, so its guarantee is `together`.

    >>> reticent.drift("model", data="test.csv", epsilon=0.5).changed
    []
    """
    earlier: Any = load_published(options.model, trust=options.trust)
    before, receipt = earlier.column_counts, earlier.receipt
    if not before and isinstance(earlier, Student):
        log.warning("This model bought no counts of its own, so only large changes can be seen. A profile shows more.")
        before = rough_counts(columns_of(earlier.encoder), earlier.usual_rows())
    if not before:
        raise InputError("This model reads only text or vectors, which `drift` does not compare.")
    unit, names = (
        (receipt.own_run or receipt).unit if options.unit is None else options.unit,
        [own.name for own in before],
    )
    expected = Expected(tuple(names), layout=receipt.layout)
    # New rows may lack a profile's outcome, which is one column like any other.
    request = TaskRequest(None, unit, model=expected, needs_all=isinstance(earlier, Student))
    pending = PendingCharge(options, "drift", request, [receipt])
    absent = [name for name in names if name not in pending.task.features]
    if len(absent) > len(names) / 2:
        raise InputError(f"These rows lack {listing(absent)}. Name the columns as they were named.")
    gone = [] if len(absent) == 1 and earlier.may_be_outcome(absent[0]) else absent
    if absent and not gone:
        log.warning("These rows lack %s, which is taken for the outcome and is not compared.", listing(absent))
    if skipped := [name for name in getattr(earlier, "columns", ()) if isinstance(name, str) and name not in names]:
        log.warning("Text and vectors are not compared, so a change in %s would not show.", listing(skipped))
    pending.require_room(ONLY_GAUSSIAN)
    with pending.charged(ONLY_GAUSSIAN, shows_keys=False) as run:
        return buy_drift(run, [own for own in before if own.name not in absent], gone, receipt)
