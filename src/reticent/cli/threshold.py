"""reticent threshold"""

from reticent.cli import options
from reticent.cli.declared import with_options
from reticent.cli.terminal import show, show_decision, show_json
from reticent.options.using import ThresholdOptions


@with_options(ThresholdOptions, out=...)
def threshold(given: options.Given, as_json: options.Json = False) -> None:
    """Copy a model with a new threshold. It spends nothing.

    \b
    Examples:
      reticent threshold model/ 0.2 --out flagging/
      reticent threshold card/ 0.15 --positive bad --out approved/
    """
    from reticent.api import thresholding

    student = thresholding.threshold(**given)
    if as_json:
        show_json({**student.summary(), "out": str(given["out"])})
        return
    show(f"Model      {given['out']}, a copy of {given['model']}")
    show_decision(student)
    show("Charged    nothing")
