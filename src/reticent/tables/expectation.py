"""What the reader of a table is looking for. It helps to find the header and the sheet, and holds nothing private."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from reticent.data_file import COMMA, DataFile
from reticent.errors import InputError
from reticent.tables.id_names import person_column


@dataclass(frozen=True)
class Layout:
    """What a model remembers about its training file, so that later files are read as that one was."""

    names: tuple[str, ...] = ()  # in order, if the file had no header
    verbatim: tuple[str, ...] = ()  # columns that are never taken for numbers or dates
    has_decimal_commas: bool = False  # as the user said
    repeated: tuple[str, ...] = ()  # names that several of its columns had
    numeric_targets: tuple[str, ...] = ()  # they are read as columns of numbers are, where labels are left as written


PLAIN_LAYOUT = Layout()


@dataclass(frozen=True)
class Selection:
    """The columns that a model may learn from. It is stored with the model, and later runs inherit it."""

    features: tuple[str, ...] | None = None  # None for all that are not excluded
    excluded: tuple[str, ...] = ()

    @classmethod
    def of(cls, features: str | Iterable[str] | None, exclude: str | Iterable[str] | None) -> "Selection":
        chosen, excluded = None if features is None else column_list(features), column_list(exclude or ())
        if both := [name for name in excluded if folded(name) in map(folded, chosen or ())]:
            raise InputError(f"The column {both[0]!r} is in both --features and --exclude. Leave it out of one.")
        return cls(chosen, excluded)

    def allows(self, name: str) -> bool:
        is_chosen = self.features is None or folded(name) in map(folded, self.features)
        return is_chosen and folded(name) not in map(folded, self.excluded)

    def after(self, earlier: "Selection") -> "Selection":
        """A column that was excluded stays so, unless it is named as a feature."""
        named = set(map(folded, self.features or ()))
        excluded = (name for name in (*earlier.excluded, *self.excluded) if folded(name) not in named)
        return Selection(earlier.features if self.features is None else self.features, tuple(dict.fromkeys(excluded)))


EVERY_COLUMN = Selection()


@lru_cache(maxsize=20_000)
def folded(name: str) -> str:
    """A column's name, whatever its case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_list(names: str | Iterable[object]) -> tuple[str, ...]:
    """From a list, or from names with commas between them."""
    return tuple(
        dict.fromkeys(
            filter(None, (str(name).strip() for name in (names.split(",") if isinstance(names, str) else names)))
        )
    )


@dataclass(frozen=True)
class Expected:
    features: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    layout: Layout = PLAIN_LAYOUT
    extras: tuple[str, ...] = ()  # used if they are there
    is_complete: bool = False  # no other column will be looked at
    is_private: bool = False  # its names will be published, and its cells must not decide anything
    unit: str | None = None  # the column of people's ids, if one person may have several rows
    ignored: tuple[str, ...] = ()  # columns whose cells may be anything
    selection: Selection = EVERY_COLUMN
    kept: tuple[str, ...] = ()  # columns to copy to the answers, as they are written
    finds_unit: bool = False  # whether a column that is named as a person's id becomes the unit

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.features, *self.targets, *self.extras, *self.kept)

    def passes_over(self, name: str) -> bool:
        """Whether the column's cells may be anything."""
        return name in self.ignored or (not self.selection.allows(name) and folded(name) not in map(folded, self.names))

    def under_header(self, names: Iterable[str]) -> "Expected":
        """With the unit that these public names show, if one is to be found. Its ids are read as they are written."""
        if not self.finds_unit or not (unit := person_column(name for name in names if name not in self.targets)):
            return self
        layout = replace(self.layout, verbatim=(*self.layout.verbatim, unit))
        return replace(self, unit=unit, layout=layout, finds_unit=False)

    def in_file(self, file: DataFile) -> "Expected":
        """With the decimal comma, if the user says that this file has one."""
        return replace(self, layout=replace(self.layout, has_decimal_commas=True)) if file.decimal == COMMA else self


ANYTHING = Expected()
