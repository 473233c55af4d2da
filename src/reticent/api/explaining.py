"""What a published model gives for free: its points, and a copy with another threshold."""

import os
from dataclasses import replace
from pathlib import Path

from reticent.atomic import require_free, require_writable, write_file
from reticent.errors import InputError
from reticent.models.points import Explanation, explanation_of
from reticent.models.student import Student
from reticent.options.option import takes
from reticent.options.using import ExplainOptions, ThresholdOptions
from reticent.store.folder import folder_checksum, load_student, save

# `explain`: what a published model does with each column.


@takes(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """The points that a trained model gives for each value of each column. It spends no privacy.

    A scorecard's points add up to its answers. Any other model's are averages over typical rows.

    >>> card = reticent.train("patients.csv", target="readmitted", epsilon=1, model="scorecard")
    >>> reticent.explain(card).to_frame().columns.tolist()
    ['target', 'class', 'column', 'value', 'points']
    """
    plot, model = None if options.plot is None else Path(options.plot), options.model
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A plot is written as .png, .svg or .pdf, and {plot} is none of them.")
    if plot:
        require_free(plot, "--plot")
    student = load_student(model, "be explained", trust=options.trust)
    explanation = explanation_of(student.encoder, student.heads)
    if not explanation.cards[0].columns:
        raise InputError("This model reads only text or vectors, which have no points to list.")
    if plot:
        from reticent.report.points_plot import explanation_plot

        write_file(plot, explanation_plot(explanation, plot.suffix.lower()[1:]))
    return explanation


# `threshold`: a copy of a published model that decides at another probability. It spends nothing.


@takes(ThresholdOptions)
def threshold(options: ThresholdOptions) -> Student:
    """Copy a model with a new threshold, which `predict`, reasons, exports, the service and later runs all use.

    >>> flagging = reticent.threshold("model", 0.2)
    >>> flagging.decisions()[0].threshold
    0.2
    """
    if options.out is not None:
        require_writable(Path(options.out))
    student = load_student(options.model, "be given a threshold", trust=options.trust)
    student = student.deciding(options.threshold, options.positive)
    if not 0 < options.threshold < 1:
        raise InputError(f"A stored threshold must lie strictly between 0 and 1, not {options.threshold}.")
    if isinstance(options.model, str | os.PathLike):
        student = replace(student, copied_from=(*student.copied_from, folder_checksum(Path(options.model))))
    if options.out is not None:
        save(student, options.out)
    return student
