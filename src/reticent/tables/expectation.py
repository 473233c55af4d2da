"""What the reader of a table is looking for. It helps to find the header and the sheet, and holds nothing private."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from reticent.data_file import COMMA, DataFile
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
class Expected:
    features: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    layout: Layout = PLAIN_LAYOUT
    extras: tuple[str, ...] = ()  # used if they are there
    is_complete: bool = False  # no other column will be looked at
    is_private: bool = False  # its names will be published, and its cells must not decide anything
    unit: str | None = None  # the column of people's ids, if one person may have several rows
    ignored: tuple[str, ...] = ()  # columns whose cells may be anything
    finds_unit: bool = False  # whether a column that is named as a person's id becomes the unit

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.features, *self.targets, *self.extras)

    def under_header(self, names: Iterable[str]) -> "Expected":
        """With the unit that these public names show, if one is to be found. Its ids are read as they are written."""
        if not self.finds_unit or not (unit := person_column(name for name in names if name not in self.targets)):
            return self
        layout = replace(self.layout, verbatim=(*self.layout.verbatim, unit))
        return replace(self, unit=unit, layout=layout, finds_unit=False)


ANYTHING = Expected()


def may_have_decimal_commas(file: DataFile, expected: Expected) -> bool:
    return file.decimal == COMMA or expected.layout.has_decimal_commas
