"""The commands that use a model."""

import math
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import show, show_decision, show_json, show_table, show_wrapped
from reticent.errors import InputError
from reticent.options.using import (
    ExplainOptions,
    ExportOptions,
    PredictOptions,
    ReportOptions,
    ServeOptions,
    ThresholdOptions,
)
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
    from reticent.store.folder import load_model
    from reticent.tables import read_queries, writing

    model, data = load_model(given["model"], trust=given["trust"], ledger=given["ledger"]), given["data"]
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


@with_options(ThresholdOptions, out=...)
def threshold(given: options.Given, as_json: options.Json = False) -> None:
    """Copy a model with a new threshold. It spends nothing.

    \b
    Examples:
      reticent threshold model/ 0.2 --out flagging/
      reticent threshold card/ 0.15 --positive bad --out approved/
    """
    from reticent.api import explaining

    student = explaining.threshold(**given)
    if as_json:
        show_json({**student.summary(), "out": str(given["out"])})
        return
    show(f"Model      {given['out']}, a copy of {given['model']}")
    show_decision(student)
    show("Charged    nothing")


_BAR = 20


@with_options(ExplainOptions)
def explain(given: options.Given, as_json: options.Json = False) -> None:
    """Show a model's points for each column, or its odds ratios. It spends nothing.

    \b
    Examples:
      reticent explain model/
      reticent explain model/ --plot points.png
    """
    from reticent.api import explaining
    from reticent.models.points import few_levels, how_to_read

    found = explaining.explain(**given)
    if as_json:
        show_json({**asdict(found), "plot": given["plot"] and str(given["plot"])})
        return
    if found.terms:
        show(f"Odds ratios of {found.cards[0].title}, with 95% intervals")
        show_table([(term.label, str(term)) for term in found.terms])
        show()
        show_wrapped("", found.about_terms)
    for card in () if found.terms else found.cards:
        show(f"Points     for {card.title}")
        show_wrapped("", how_to_read(found, card))
        show(f"Base       {card.base:+.1f}")
        reach = max([1.0, *(abs(level.points) for column in card.columns for level in column.levels)])
        for column in card.columns:
            remarks = ", ".join(filter(None, [column.unit and f"in {column.unit}", column.monotone]))
            show()
            show(column.name + f" ({remarks})" * bool(remarks))
            for level in few_levels(column):
                bar = "#" * round(_BAR * abs(level.points) / reach)
                sides = f"{bar * (level.points < 0):>{_BAR}}|{bar * (level.points > 0)}"
                show(f"  {level.label:24} {level.points:+7.1f} {sides}")
        show()
    if given["plot"]:
        show(f"Wrote {given['plot']}")


@with_options(ExportOptions, out=None)
def export(given: options.Given, as_json: options.Json = False) -> None:
    """Write a model as ONNX and as a Pipeline. They predict without reticent, and go to DIR-export by default.

    \b
    Examples:
      reticent export model/
      reticent export model/ --format sklearn --out deploy/
      reticent export model/ --out model.onnx
    """
    from reticent.api import exporting

    given["out"] = given["out"] or options.beside(given["model_or_folder"], "-export")
    exported = exporting.export(**given)
    if as_json:
        show_json({**asdict(exported), "out": str(exported.out), "files": [str(file) for file in exported.files]})
    else:
        for file in exported.files:
            show(f"Wrote {file}")


@with_options(ReportOptions, out=None)
def report(given: options.Given, as_json: options.Json = False) -> None:
    """Write one HTML page to sign. It gives the guarantee, all spend, what is not protected, and how good the model is.

    By default it is DIR-report.html.

    \b
    Examples:
      reticent report model/
      reticent report model/ --evaluation model-evaluation.json --purpose "Follow-up calls" --owner "A. Okafor"
      reticent report model/ --operator --test held-out.csv --audit audit/ --out internal.html
    """
    from reticent.api.reporting import write_report

    operator = given["operator"]
    path = given["out"] = given["out"] or options.beside(
        given["model"], "-report-operator.html" if operator else "-report.html"
    )
    write_report(**given)
    if as_json:
        show_json({"out": str(path), "operator_only": operator})
    else:
        show(f"Wrote {path}" + (", for the operator only: do not publish it" if operator else ""))


@with_options(ServeOptions)
def serve(given: options.Given) -> None:
    """Serve models over HTTP. It speaks the Open Inference Protocol (KServe V2). Teachers and guards need a key.

    \b
    Examples:
      reticent serve model/
      reticent serve teachers/ guarded/ --port 8080 --workers 4
      curl localhost:8080/predict/model -d '{"rows": [{"age": 54, "ward": "general"}]}'
    """
    from reticent.service import server

    server.serve(**given)
