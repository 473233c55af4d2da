"""The commands that make a private model, or the schema for one."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reticent.cli import options
from reticent.cli.options import FileOptions, with_options
from reticent.cli.terminal import show, show_decision, show_guarantee, show_json, show_sources, show_table
from reticent.options.learning import PoolOptions, TeachOptions, TrainOptions
from reticent.options.using import InitOptions

if TYPE_CHECKING:
    from reticent.api.scoring import Scores
    from reticent.models.student import Student
    from reticent.models.teachers import Teachers
    from reticent.runs.receipt import NumericEstimate, RiskEstimate
    from reticent.tables import Target


_VAGUE_AUC = 0.1


@with_options(TrainOptions, out=...)
def train(
    given: options.Given,
    reading: FileOptions,
    test: Annotated[str | None, Option(metavar="FILE", help="Held-out rows to score on; not private.")] = None,
    as_json: options.Json = False,
) -> None:
    """Train a private model that is safe to publish.

    \b
    Examples:
      reticent train patients.csv --target readmitted --epsilon 1 --out model/
      reticent train visits.csv --target readmitted --unit patient_id --epsilon 1 --model xgboost --out model/
      reticent train stays.csv --target days --task regression --epsilon 1 --out stay/
      reticent train followed.csv --target days --event died --task survival --epsilon 1 --out survival/
      reticent train private.csv --target income --public public.csv --epsilon 1 --method votes --out model/
    """
    from reticent.api import scoring, training

    student, test_rows = training.train_for_test(TrainOptions(**given), reading.other(test))
    scores = None if test_rows is None else scoring.score(student, test_rows)
    if as_json:
        show_json({**student.summary(), "out": str(given["out"]), **(asdict(scores) if scores else {})})
    else:
        _show_result(student, scores, given["out"])


def _show_result(student: "Student", scores: "Scores | None", out: Path) -> None:
    receipt = student.receipt
    show(f"Model      {out}, {'safe' if receipt.private else 'not safe'} to publish")
    if receipt.sources and (own := receipt.own_run):
        show_sources(receipt)
        show(f"Charged    this run only, to the data set {own.dataset!r}")
    else:
        show_guarantee(receipt)
    show(f"Method     {receipt.method} ({receipt.reason})")
    show_decision(student)
    if receipt.estimates or receipt.numeric_estimates:
        _show_estimates(student)
    if scores and not student.targets[0].classes:
        show(f"Test       {scores}")
    elif scores:
        auc = "" if scores.auc is None else f", AUC {scores.auc:.3f}"
        others = f"balanced {scores.balanced_accuracy:.1%}{auc}"
        show(f"Accuracy   {scores.accuracy:.1%} on {scores.rows:,} test rows ({others})")


def _show_estimates(student: "Student") -> None:
    from reticent.evaluation.figures import SHARE, rows_measured

    receipt, targets = student.receipt, {target.name: target for target in student.targets}
    for found in receipt.estimates:
        if found.risks:
            _show_risks(found.risks, targets[found.target])
        heading, (accuracy, interval) = "" if found.risks else "Estimate", SHARE.parts(found.figure)
        if interval:
            safety = "; safe to publish" * receipt.private
            show(f"{heading:11}{accuracy} accurate on {found.target!r} (95% interval {interval}{safety})")
            show(f"           against {found.commonest:.1%} for always giving the commonest label")
        else:
            show(f"{heading:11}Accuracy on {found.target!r}: {accuracy}")
    for numeric in receipt.numeric_estimates:
        _show_numeric(numeric)
    if (own := receipt.weighting) and (rows := rows_measured(receipt.runs[-1].unit, own.rows_each or 1, own.column)):
        show(f"           {rows}")


def _show_numeric(found: "NumericEstimate") -> None:
    from reticent.evaluation import MEASURES
    from reticent.evaluation.figures import figure_lines

    show(f"Estimate   for {found.target!r}, on held-out people")
    show_table(figure_lines(found.figures, MEASURES[found.kind].titles))
    show()
    for note in found.notes:
        show(f"           {note}")


def _show_risks(risks: "RiskEstimate", target: "Target") -> None:
    from reticent.evaluation.classes import ClassMeasures
    from reticent.evaluation.figures import figure_lines, threshold_rule

    show(f"Estimate   for {target.name!r} = {risks.positive!r}, which is rare, on held-out people")
    show_table(figure_lines(risks.figures, ClassMeasures.titles))
    show()
    threshold, rule = risks.threshold_on_positive(target.classes), threshold_rule(risks.positive)
    show(f"           Recall and precision are at a threshold of {threshold:.15g} ({rule})")
    if (risks.auc.high or 1) - (risks.auc.low or 0) > _VAGUE_AUC:
        show("           Few cases were held out. `reticent evaluate` on other rows gives narrower intervals")


@with_options(TeachOptions, out=...)
def teach(given: options.Given, as_json: options.Json = False) -> None:
    """Fit secret teachers that answer queries under a budget.

    \b
    Examples:
      reticent teach private.csv --target income --epsilon 1 --out teachers/
      reticent teach private.csv --target income --epsilon 1 --fallback 0.3 --out teachers/
      reticent teach private.csv --target income --epsilon 1 --rule gaussian --queries 500 --out teachers/
    """
    from reticent.api import teaching

    model, out = teaching.teach(**given), given["out"]
    if as_json:
        show_json({**model.summary(), "out": str(out)})
        return
    show(f"Teachers   {out}, SECRET: keep the folder as you keep the rows, and pass on only its answers")
    show_guarantee(model.receipt)
    show(f"Rule       {model.receipt.method} ({model.receipt.reason})")
    show(f"Allows     {_allowance(model)}")
    show(f"After that {'a private student answers' if model.stored.fallback else 'rows get the status `exhausted`'}")


def _allowance(model: "Teachers") -> str:
    rule = model.rule
    if rule.counting == "queries":
        return f"{rule.allowed:,} answers" + (", less those under the threshold" if rule.alpha else "")
    if cap := getattr(rule, "queries", None):
        return f"up to {cap:,} queries, or until {rule.allowed:,} of them are abstained on"
    return f"answers until {rule.allowed:,} votes have been too close to call: about {19 * rule.allowed:,} if 5% are"


@with_options(PoolOptions, out=...)
def pool(given: options.Given, as_json: options.Json = False) -> None:
    """Combine published models from several sites or months into one. It spends nothing, and needs no rows.

    \b
    Examples:
      reticent pool north/ south/ east/ --out pooled/
    """
    from reticent.api import pooling

    student = pooling.pool(**given)
    if as_json:
        show_json({**student.summary(), "out": str(given["out"])})
        return
    receipt = student.receipt
    show(f"Model      {given['out']}, {'safe' if receipt.private else 'not safe'} to publish")
    show_sources(receipt)
    show("Charged    nothing")
    show(f"Method     {receipt.method} ({receipt.reason})")
    show_decision(student)


@with_options(InitOptions, out=Path("schema.toml"))
def init(given: options.Given, as_json: options.Json = False) -> None:
    """Write a commented schema file to edit. It spends nothing, and no private cell goes into it.

    \b
    Examples:
      reticent init patients.csv --target readmitted
      reticent init --public public.csv --target readmitted --out schema.toml
    """
    from reticent.api.drafting import init_schema

    init_schema(**given)
    out, public = given["out"], given["public"]
    if as_json:
        show_json({"out": str(out)})
        return
    show(f"Wrote {out} from {'the public rows' if public else 'the header alone, with every line commented out'}.")
    show(f"Edit it, and then pass --schema {out} to train or teach.")
