"""The options that say how to read a file, for every command that reads one."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from reticent.cli.options import split_list
from reticent.data_file import FORMATS, DataFile


@dataclass(frozen=True)
class FileOptions:
    format: Annotated[str | None, Option(metavar="NAME", help=f"The main file's format: {', '.join(FORMATS)}.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1251.")] = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="The separator; also tab or space.")] = None
    quote: Annotated[str | None, Option(metavar="CHAR|none", help="The quote character.")] = None
    header: Annotated[bool | None, Option(help="Whether its top row names the columns.", show_default=False)] = None
    columns: Annotated[str | None, Option(metavar="A,B", help="The names, if it has no header; or its keys.")] = None
    skip_rows: Annotated[int | None, Option(metavar="N", help="The lines above its table.")] = None
    skip_footer: Annotated[int | None, Option(metavar="N", help="The rows below it, such as totals.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="Its sheet, or the part of an npz file.")] = None
    decimal: Annotated[str | None, Option(metavar="point|comma", help="The decimal mark, as in 1,234.")] = None
    dates: Annotated[str | None, Option(metavar="day-first|month-first", help="How to read 01/02/2024.")] = None

    def main(self, path: str, table: str | None) -> DataFile:
        given: dict[str, Any] = asdict(self) | {"columns": split_list(self.columns)}
        return DataFile(path, table=table, **given)

    def other(self, path: str | None) -> DataFile | None:
        """A second file shares the first one's language, and is laid out as the model expects."""
        return DataFile(path, encoding=self.encoding, decimal=self.decimal, dates=self.dates) if path else None
