"""Column names. They are public, and end up in the published model."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from reticent.errors import InputError, listing
from reticent.progress import log
from reticent.tables.expectation import ANYTHING, Expected, folded
from reticent.tables.limits import LONGEST_NAME, require_few_columns


def checked_names(header: Sequence[object], source: str, expected: Expected = ANYTHING) -> list[str]:
    """A name that comes again is numbered as pandas would: a, a.1, a.2."""
    require_few_columns(len(header), source)
    names = [str(name).strip() or name_by_place(position) for position, name in enumerate(header)]
    if not names:
        raise InputError(f"There are no columns in {source}.")
    if (longest := max(map(len, names))) > LONGEST_NAME:
        raise InputError(f"A column name in {source} has {longest:,} characters, and the limit is {LONGEST_NAME:,}.")
    if not (repeated := repeated_names(names)):
        return names
    asked = set(map(folded, expected.names))
    for name in set(repeated).difference(expected.layout.repeated):
        if folded(name) in asked and folded(f"{name}.1") not in asked:
            raise InputError(f"More than one column of {source} is named {name!r}. Give each its own name.")
    if not expected.is_complete:
        first = repeated[0]
        log.warning(
            "%s repeats the names %s. A second %r is called %r.", source, listing(repeated, 4), first, f"{first}.1"
        )
    taken, times = set(names), Counter[str]()
    for position, name in enumerate(list(names)):
        while times[name] and names[position] in taken:
            names[position], times[name] = f"{name}.{times[name]}", times[name] + 1
        times[name] = times[name] or 1
        taken.add(names[position])
    return names


def repeated_names(header: Iterable[object]) -> tuple[str, ...]:
    return tuple(name for name, count in Counter(str(name).strip() for name in header).items() if name and count > 1)


def name_by_place(position: int) -> str:
    return f"column_{position + 1}"


def names_up_to(names: Iterable[str]) -> tuple[str, ...]:
    """column_1, column_2 and so on, as far as the last one among `names`."""
    last = max((int(found[1]) for name in names if (found := re.fullmatch(r"column_(\d{1,5})", name))), default=0)
    return tuple(map(name_by_place, range(last)))


def renames(names: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """From a table's names to the wanted ones that differ from them only in case or in what parts their words."""
    present, asked = set(names), set(wanted)
    if not (lacking := {bare_name(name): name for name in sorted(asked - present)}):
        return {}
    spare = Counter(bare_name(name) for name in present - asked)
    return {name: lacking[key] for name in present - asked if (key := bare_name(name)) in lacking and spare[key] == 1}


def bare_name(name: str) -> str:
    """Marks between digits are kept, as a.1.1 is not a.11."""
    return re.sub(r"(?<=[^\W\d_])[ _.-]+|[ _.-]+(?=[^\W\d_])", "", folded(name))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """x2 before x10, in an order that owes nothing to where the names were met."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits.group().zfill(12), name), name))
