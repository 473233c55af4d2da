"""`explain`: what a published model does with each column."""

from pathlib import Path

from reticent.atomic import require_free, write_file
from reticent.errors import InputError
from reticent.explaining.points import Explanation, explanation_of
from reticent.options.option import takes
from reticent.options.using import ExplainOptions
from reticent.store.folder import load_student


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
        from reticent.explaining.plot import points_plot

        write_file(plot, points_plot(explanation.cards, plot.suffix.lower()[1:]))
    return explanation
