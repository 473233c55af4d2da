"""reticent predict"""

import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from reticent.cli import options
from reticent.cli.declared import with_options
from reticent.cli.terminal import show_json
from reticent.errors import InputError
from reticent.options.using import PredictOptions
from reticent.progress import log, plain

_ASKED = ("caller", "keep", "reasons", "interval", "at")


@with_options(PredictOptions)
def predict(
    given: options.Given,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .xlsx, .parquet or .jsonl file. [default: stdout]")
    ] = None,
    scores: Annotated[bool, Option("--scores", help="Add a column with each class's score.")] = False,
    escape_formulas: Annotated[
        bool, Option(help="In CSV, put ' before text that a spreadsheet would run as a formula.")
    ] = True,
    as_json: options.Json = False,
) -> None:
    """Label rows. Each gets one line, in order, with its prediction and status.

    \b
    Examples:
      reticent predict model/ new.csv
      reticent predict model/ new.csv --scores --out labelled.csv
      reticent predict model/ new.csv --keep loan_id --reasons 3
      reticent predict stay/ new.csv --interval 0.9
      reticent predict survival/ new.csv --at 365 --at 730
      reticent predict teachers/ today.csv --caller ward-3
    """
    from reticent.answers import Exhausted
    from reticent.atomic import overwrite, require_overwritable
    from reticent.models.model import kept_columns
    from reticent.store.folder import load
    from reticent.tables import read_queries, writing

    model, data = load(given["model"], trust=given["trust"], ledger=given["ledger"]), given["data"]
    model = model.deciding(given["threshold"], given["positive"])
    for decision in model.decisions() if given["threshold"] is not None else ():
        log.info("The answer is %s.", decision)
    table = read_queries(data, replace(model.expected, kept=kept_columns(given["keep"])))
    if scores and not model.gives_scores:
        raise InputError(
            "This model gives labels, and no scores. Leave out --scores. "
            "Teachers have them with --rule gaussian, and a guard without --hide-scores."
        )
    if scores and not model.targets[0].classes:
        raise InputError("This model predicts a number, and has no classes to score. Try --interval or --at.")
    if out and out.exists() and os.path.exists(data) and out.samefile(data):
        raise InputError(f"--out would overwrite the rows in {data}. Choose another file.")
    if out:
        require_overwritable(out)
        writing.require_room(out, len(table), [label for target in model.targets for label in target.classes])
    exhausted = None
    try:
        answers = model.answer(table, **{name: given[name] for name in _ASKED})
    except Exhausted as error:
        answers, exhausted = error.answers, error
    frame, rounds = answers.to_frame(scores=scores), bool(model.targets[0].classes)
    if out:
        overwrite(out, writing.encoded(frame, out, escape_formulas=escape_formulas, rounds=rounds))
    elif not as_json:
        if sys.stdout.isatty():
            frame = frame.map(lambda cell: plain(cell) if isinstance(cell, str) else cell).rename(columns=plain)
        sys.stdout.write(writing.as_csv(frame, escape_formulas=escape_formulas, rounds=rounds))
    if as_json:
        columns = (
            frame.astype(object).where(frame.notna() & ~frame.isin([-math.inf, math.inf]), None).to_dict(orient="list")
        )
        show_json({"rows": len(frame), **({"out": str(out)} if out else columns)})
    if exhausted:
        raise exhausted
