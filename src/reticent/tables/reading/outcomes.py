"""Screens that refuse a file, before the charge, if its outcome is coded in a way that would give a wrong model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reticent.errors import InputError
from reticent.progress import if_asked
from reticent.tables.cells.categories import label_key
from reticent.tables.cells.values import SPECIAL_CODES, has_label, looks_missing, parse_numbers
from reticent.tables.reading.roles import NAME_THE_EVENT
from reticent.tables.reading.screens import Screen
from reticent.tables.reading.task import Task
from reticent.tables.repeats import cell_hashes
from reticent.tables.schema.columns import TextColumn, VectorColumn
from reticent.tables.schema.inference import DATE, DATE_AND_TIME, cell_kinds, infer_column
from reticent.tables.schema.targets import NumberTarget, TimeTarget
from reticent.tables.table import Table
from reticent.tables.units import unit_ids

_FEWEST_ROWS = 20  # that a finding must rest on
_NOTICEABLE_SHARE, _NEARLY_ALL = 0.005, 0.95
_UNEVEN_LOSS = 0.1  # between the shares of censored rows and of events that have no time
_ROWS_LOOKED_AT = 2000
_SOME_UNCLEAR = 0.01  # of the rows
_NOTHING = r"^([$€£]? *[-–—]+[ ?]*|nil)$"


@dataclass(frozen=True)
class Check:
    keys: Callable[[Table], np.ndarray]
    judge: Callable[[np.ndarray], None]


def outcome_screens(task: Task, head: Table) -> list[Screen]:
    screens: list[Screen] = []
    for target in task.numeric.values():
        _require_no_dates(target, head)
        if not target.bounds:
            screens.append(Check(partial(_numbers, target), partial(_require_no_codes, target)))
        if not isinstance(target, TimeTarget):
            screens.append(Check(partial(_dashes_and_zeros, target), partial(_require_clear_zeros, target)))
        else:
            screens.append(Check(partial(_follow_up, target), partial(_require_sound_follow_up, target)))
            if task.unit:
                judge = _require_one_event_in_periods if target.entry else _require_no_periods
                screens.append(Check(partial(_people, target, task.unit), partial(judge, target)))
    for name in () if task.numeric or task.classes else task.targets:
        screens.append(Check(partial(_labels, name), partial(_require_two_labels, name)))
        screens.append(Check(partial(_label_numbers, name), partial(_require_no_coded_class, name)))
    if task.unit and head.absent is None:
        _require_columns_beside_labels(task, head)
    return screens


def odds_ratio_screens(task: Task, head: Table) -> list[Screen]:
    if len(task.targets) > 1 or len(task.classes or ()) > 2:
        raise InputError("Odds ratios need one target with two classes. Choose one, or merge the classes.")
    for name, column in task.features.items():
        if isinstance(column or infer_column(_some(head, name), name), TextColumn | VectorColumn):
            raise InputError(f"{name!r} holds text or vectors, which have no odds ratio. Leave it out with --exclude.")
    (target,) = task.targets
    return [] if task.classes else [Check(partial(_labels, target), partial(_require_no_third, target))]


def _require_no_third(name: str, hashes: np.ndarray) -> None:
    counts = np.sort(np.unique(hashes, return_counts=True)[1])
    if (counts >= _FEWEST_ROWS / 2).sum() > 2 or counts[:-2].sum() >= max(_FEWEST_ROWS, len(hashes) / 2):
        raise InputError(f"Odds ratios need two classes, and {name!r} has more. Merge them, or name two in --classes.")


def _some(table: Table, name: str) -> Table:
    return table.filled_out([name]).select([name]).take(np.arange(min(len(table), _ROWS_LOOKED_AT)))


def _require_no_dates(target: NumberTarget, head: Table) -> None:
    for name in filter(None, [target.name, getattr(target, "entry", "")]) if isinstance(target, TimeTarget) else ():
        is_date = np.isin(cell_kinds(_some(head, name), name), (DATE, DATE_AND_TIME))
        numbers = _some(head, name).numbers(name)
        is_date |= (
            (numbers > 19e6) & (numbers < 21e6) & (numbers % 100 <= 31) & (numbers % 10_000 <= 1231)
        )  # as 20170314
        if is_date.sum() > max(len(is_date) / 4, 1):
            raise InputError(
                f"{name!r} holds dates, and a time to an event is counted from each person's own start. "
                "Subtract the date of the start, and give the number of days."
            )


def _require_columns_beside_labels(task: Task, head: Table) -> None:
    """Rows with no label have been left out by now."""
    names = [name for name in task.features if not head.vector_shape(name)]
    empty = [name for name in names if looks_missing(_some(head, name).text(name)).all()]
    varied = [name for name in names if name not in empty and len(np.unique(cell_hashes(_some(head, name), name))) > 1]
    if len(head) >= _FEWEST_ROWS and empty and not varied:
        raise InputError(
            f"The labels are on other rows than the columns: {empty[0]!r} and the rest are empty wherever there is a "
            f"label. Join the rows of each {task.unit!r}, so that the label stands beside the columns."
        )


def _labels(name: str, rows: Table) -> np.ndarray:
    rows = rows.filled_out([name])
    labels = rows.text(name).filter(has_label(rows.text(name))).dictionary_encode()
    keys = np.array(list(map(label_key, labels.dictionary.to_pylist())), dtype=object)
    return np.asarray(pd.util.hash_array(keys, categorize=False)[np.asarray(labels.indices)])


def _require_two_labels(name: str, hashes: np.ndarray) -> None:
    if len(hashes) >= _FEWEST_ROWS and len(pd.unique(hashes)) == 1:
        raise InputError(f"{name!r} has only one label. If an empty cell means no, write that there.")


def _label_numbers(name: str, rows: Table) -> np.ndarray:
    return parse_numbers((text := rows.filled_out([name]).text(name)).filter(has_label(text)))


def _require_no_coded_class(name: str, numbers: np.ndarray) -> None:
    """Such as 99 or -9 beside 0 and 1. A label of -1 is often a true one."""
    is_code = (np.isin(numbers, SPECIAL_CODES) | (numbers == 9)) & (np.abs(numbers) > 6)
    others = np.unique(numbers[~is_code])
    if len(others) < 2 or np.isnan(others).any() or others[0] < -1:
        return
    if len(found := numbers[is_code & ((numbers < 0) | (numbers > 2 * others[-1]))]) >= _FEWEST_ROWS:
        example = if_asked(f"{found[0]:g}", "99 or -9")
        raise InputError(
            f'{name!r} has a label such as {example}, far from the rest, which looks like a code for "unknown". '
            "List the real classes in --classes, and rows with any other label are left out."
        )


def _numbers(target: NumberTarget, rows: Table) -> np.ndarray:
    return rows.filled_out([target.name]).numbers(target.name, target.unit)


def _require_no_codes(target: NumberTarget, numbers: np.ndarray) -> None:
    """A code lies further from all the other numbers than half their range, where many rows have just that value."""
    numbers = numbers[~np.isnan(numbers)]
    # A small change is often a true -1 or -2, but then some are 0.
    is_code = np.isin(numbers, SPECIAL_CODES) & ((np.abs(numbers) > 6) | ~(np.abs(numbers) < 1).any())
    if len(np.unique(others := numbers[~is_code])) < 3:
        return
    low, high = np.quantile(others, [0.001, 0.999])
    is_apart = (
        (numbers > high + (high - low) / 2) | (numbers < min(low - (high - low) / 2, 0)) | ((numbers < 0) & (low >= 0))
    )
    found = numbers[is_code & is_apart]
    if len(found) >= max(_FEWEST_ROWS, _NOTICEABLE_SHARE * len(numbers)):
        example = if_asked(f"{found[0]:g}", "99 or -9")
        raise InputError(
            f'{target.name!r} holds numbers such as {example}, far from the rest, which look like codes for "unknown". '
            "Empty those cells. If they are real values, declare the column's range in --schema."
        )


def _dashes_and_zeros(target: NumberTarget, rows: Table) -> np.ndarray:
    is_dash = pc.match_substring_regex(rows.filled_out([target.name]).text(target.name), _NOTHING, ignore_case=True)
    return np.column_stack([np.asarray(is_dash), _numbers(target, rows) == 0])


def _require_clear_zeros(target: NumberTarget, keys: np.ndarray) -> None:
    if keys[:, 0].sum() >= max(_FEWEST_ROWS, _NOTICEABLE_SHARE * len(keys)) and not keys[:, 1].any():
        raise InputError(
            f"{target.name!r} has dashes and no zeros. A spreadsheet writes 0 as a dash, and so do people for a "
            "missing value. Replace the dashes with 0, or delete those rows."
        )


def _follow_up(target: TimeTarget, rows: Table) -> np.ndarray:
    rows = rows.filled_out(target.columns)
    is_blank = looks_missing(rows.text(target.event))
    marks = is_blank, target.is_competing(rows), target.is_unclear(rows), np.isnan(target.entries(rows))
    return np.column_stack([target.events(rows), target.values(rows), *marks])


def _require_sound_follow_up(target: TimeTarget, keys: np.ndarray) -> None:
    events, times, is_blank, is_competing, is_unclear, has_no_entry = keys.T
    for values, is_found in ((target.event_values, events == 1), (target.competing, is_competing)):
        if values and not is_found.any():
            raise InputError(f"No row has the label {values[0]!r} in {target.event!r}. Spell it as the file does.")
    if not (events == 0).any() and (events == 1).any() and is_blank.sum() >= _FEWEST_ROWS:
        raise InputError(
            f"{target.event!r} marks the event and is otherwise empty, so only events would be learnt from. "
            "If an empty cell means no event, name the event with --event-value."
        )
    if is_unclear.sum() >= max(_FEWEST_ROWS, _SOME_UNCLEAR * len(keys)):
        raise InputError(f"{target.event!r} holds values that may or may not be the event. {NAME_THE_EVENT}")
    if has_no_entry.sum() >= max(_FEWEST_ROWS, _SOME_UNCLEAR * len(keys)):
        raise InputError(f"Many rows have no number in {target.entry!r}. Write 0 for those watched from the start.")
    if len(keys) >= _FEWEST_ROWS and np.isnan(times).mean() > _NEARLY_ALL:
        raise InputError(f"Hardly any row can be learnt from: {target.why_unusable}.")
    # Events on day 0 are real, but someone who was censored then was never followed.
    censored = times[events == 0]
    are_zeros = (censored == 0).sum() > len(censored) / 2
    lost = [np.isnan(censored) | ((censored == 0) & are_zeros), np.isnan(times[events == 1])]
    if min(map(len, lost)) >= _FEWEST_ROWS and abs(gap := lost[0].mean() - lost[1].mean()) > _UNEVEN_LOSS:
        which, way = ("Censored rows", "high") if gap > 0 else ("Rows with the event", "low")
        raise InputError(
            f"{which} need a time too, and many have none that can be used in {target.name!r}. Leaving them out would "
            f"make every risk too {way}. Give each row the time of its event, or of its last contact."
        )


def _people(target: TimeTarget, unit: str, rows: Table) -> np.ndarray:
    ids = unit_ids(rows, unit)
    hashes = (
        pd.util.hash_array(ids.dictionary.to_numpy(zero_copy_only=False), categorize=False) >> 11
    )  # exact as floats
    rows = rows.filled_out(target.columns)
    return np.column_stack([hashes[np.asarray(ids.indices)], target.values(rows), target.events(rows)])


def _require_no_periods(target: TimeTarget, keys: np.ndarray) -> None:
    """Where a person's rows are separate spells, the event comes on any of them. In periods, only on the last."""
    times = (rows := pd.DataFrame(keys, columns=["person", "time", "event"])).groupby("person")["time"]
    is_last = (rows.time == times.transform("max"))[(rows.event == 1) & (times.transform("nunique") > 1)]
    if len(is_last) >= _FEWEST_ROWS and is_last.mean() > _NEARLY_ALL:
        raise InputError(
            f"Each person has several times in {target.name!r}, and the event comes only at the last, as with a row "
            "for each period. Name the column of the periods' starts with --entry."
        )


def _require_one_event_in_periods(target: TimeTarget, keys: np.ndarray) -> None:
    events = pd.DataFrame(keys, columns=["person", "time", "event"]).groupby("person")["event"].agg(["mean", "size"])
    shares = events["mean"][(events["mean"] > 0) & (events["size"] > 1)]
    if len(shares) >= _FEWEST_ROWS and (shares == 1).mean() > _NEARLY_ALL:
        raise InputError(
            f"{target.event!r} marks every period of a person who had the event. Mark only the one that it ended."
        )
