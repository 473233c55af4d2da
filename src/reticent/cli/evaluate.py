"""reticent evaluate"""

import itertools
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import say, show, show_guarantee, show_json, show_table
from reticent.options.using import EvaluateOptions

if TYPE_CHECKING:
    from reticent.evaluation.figures import Title
    from reticent.evaluation.results import Evaluation, Findings, Part

_PARTS_ACROSS = 4


@with_options(EvaluateOptions)
def evaluate(given: options.Given, as_json: options.Json = False) -> None:
    """Measure models on private labelled rows. It spends privacy budget, and the result is safe to publish.

    The result is also saved, by default as DIR-evaluation.json.

    \b
    Examples:
      reticent evaluate model/ --data test.csv --epsilon 0.5
      reticent evaluate model/ --data test.csv --epsilon 1 --recall 0.8 --by ward
      reticent evaluate old/ new/ --data test.csv --epsilon 1
    """
    from reticent.api import evaluating

    out = given["out"] = given["out"] or _unused_name(Path(given["models"][0]))
    evaluation = evaluating.evaluate(**given)
    if as_json:
        show_json({**evaluation.to_json(), "out": out and str(out)})
        return
    _show_evaluation(evaluation)
    if out:
        report = shlex.join(["reticent", "report", given["models"][0], "--evaluation", str(out)])
        show(f"Saved      as {out}. To put it in a report: {report}")


def _unused_name(folder: Path) -> Path | None:
    """The result is paid for, so it is kept even if nobody asks."""
    endings = (f"-evaluation{f'-{number}' * (number > 1)}.json" for number in itertools.count(1))
    path = next(path for ending in endings if not os.path.lexists(path := options.beside(folder, ending)))
    if os.access(path.parent, os.W_OK):
        return path
    if folder.is_dir():
        say(f"Warning: {path} cannot be written, so the result is not saved. --out names another file.")
    return None


def _show_evaluation(evaluation: "Evaluation") -> None:
    from reticent.evaluation import MEASURES
    from reticent.evaluation.figures import rows_measured, verdict

    titles = MEASURES[evaluation.kind].titles
    for found in evaluation.models:
        _show_model(evaluation, found, titles)
    for comparison in evaluation.comparisons:
        show(f"Compared   {verdict(comparison, titles)}")
    for note in evaluation.notes:
        show(f"Note       {note}")
    show("Intervals  are 95%, and allow for both the noise and the sampling of people")
    if rows := rows_measured(evaluation.unit, evaluation.rows_each, evaluation.weight):
        show(f"Rows       {rows}")
    show_guarantee(evaluation)


def _show_model(evaluation: "Evaluation", found: "Findings", titles: Mapping[str, "Title"]) -> None:
    from reticent.evaluation.figures import figure_lines, measured_groups, threshold_rule

    cases = "" if found.positive is None else f" = {found.positive!r}"
    show(f"Model      {found.name}, on {evaluation.target!r}{cases}, for about {found.rows:,} rows")
    if found.threshold is not None:
        rule = threshold_rule(found.positive, evaluation.wanted_recall)
        show(f"Threshold  {found.threshold:.15g} ({rule})")
    show_table(figure_lines(found.figures, titles))
    if found.calibration and not found.classes:
        rate = titles["prevalence"]
        bands = [
            (
                f"{band.start:.1%} to {band.end:.1%}",
                f"{band.rows:,}",
                rate.parts(band.predicted)[0],
                rate.show(band.observed),
            )
            for band in found.calibration
        ]
        show_table([("Risks from", "rows", "mean risk", "observed rate"), *bands])
    for heading, parts in [(evaluation.target, found.classes), *measured_groups(found).items()]:
        _show_parts(heading, parts, titles)
    show()
    for note in found.notes:
        show(f"Note       {note}")


def _show_parts(heading: str, parts: Sequence["Part"], titles: Mapping[str, "Title"]) -> None:
    from reticent.evaluation.figures import group_name

    for start in range(0, len(parts), _PARTS_ACROSS):
        some = parts[start : start + _PARTS_ACROSS]
        lines = [(heading, *map(group_name, some)), ("Rows", *(f"{part.rows:,}" for part in some))]
        for name, title in titles.items():
            if name in some[0].figures:
                lines.append((title.name, *(title.show(part.figures[name]) for part in some)))
        show_table(lines)
