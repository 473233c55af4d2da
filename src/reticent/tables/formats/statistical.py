"""SAS, Stata and SPSS files. A labelled value is read as its label, and every kind of missing value as empty."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from reticent.data_file import DataFile
from reticent.tables.cells.values import SPECIAL_CODES, spell
from reticent.tables.expectation import Expected
from reticent.tables.formats.content import damaged
from reticent.tables.formats.memory import Batch, from_memory
from reticent.tables.limits import require_few_cells, require_few_columns

SAS, STATA, SPSS = "sas", "stata", "spss"
_TRANSPORT = b"HEADER RECORD*******LIB"
MAGIC = {b"<stata_dta>": STATA, b"$FL2": SPSS, b"$FL3": SPSS, _TRANSPORT: SAS, bytes(12) + b"\xc2\xea\x81\x60": SAS}
SUFFIXES = {".dta": STATA}  # before version 13 it began with no mark


def statistical_batches(kind: str, stream: io.BufferedReader, file: DataFile, expected: Expected) -> Iterator[Batch]:
    import pyreadstat

    readers = {SAS: pyreadstat.read_sas7bdat, STATA: pyreadstat.read_dta, SPSS: pyreadstat.read_sav}
    read: Any = pyreadstat.read_xport if stream.peek(32).startswith(_TRANSPORT) else readers[kind]
    content = io.BytesIO(stream.read())
    try:
        facts = read(content, metadataonly=True, encoding=file.encoding)[1]
        require_few_columns(facts.number_columns, str(file))
        require_few_cells(facts.number_columns * (facts.number_rows or 0), str(file))
        content.seek(0)
        frame, facts = read(content, encoding=file.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise damaged(str(file), error) from error
    for name, labels in facts.variable_value_labels.items():
        named = {value: label for value, label in labels.items() if spell(label)}
        for value in _anchors(named):
            del named[value]
        frame[name] = frame[name].map(named).astype(object).where(frame[name].isin(list(named)), frame[name])
    yield Batch.counted(from_memory(frame, str(file), expected))


def _anchors(labels: dict[Any, str]) -> list[float]:
    """The values of a scale that is labelled only at its ends or its middle, such as 0 and 10. They stay numbers."""
    values = sorted(value for value in labels if isinstance(value, int | float) and value not in SPECIAL_CODES)
    return values if len(values) in (2, 3) and np.diff(values).min() > 1 else []
