"""reticent guard"""

from dataclasses import asdict

from reticent.cli import options
from reticent.cli.certify import as_json_object, show_certificate
from reticent.cli.declared import with_options
from reticent.cli.terminal import show_json, show_wrapped
from reticent.options.learning import GuardOptions

_MOST_VERDICTS = 12


@with_options(GuardOptions, out=...)
def guard(given: options.Given, as_json: options.Json = False) -> None:
    """Make a model hard to fool. It gives no answer where it may be wrong. It is secret, and not private.

    \b
    Examples:
      reticent guard train.csv --target label --out guarded/
      reticent guard train.csv --target label --model additive --threshold 0.1 --out guarded/
      reticent guard train.csv --target label --model xgboost --no-response 0.15 --out guarded/
      reticent guard held-out.csv --target label --fitted model.onnx --out guarded/
      reticent guard held-out.csv --fitted approved/ --out guarded/
    """
    from reticent.api import certifying, guarding
    from reticent.models.student import Decision

    guarded, out = guarding.guard(**given), given["out"]
    defence, certificate, usage = guarded.defence, certifying.certify(guarded), guarded.usage()
    assert defence.coverage
    if as_json:
        figures = {"certificate": as_json_object(certificate), "coverage": asdict(defence.coverage)}
        show_json({**guarded.summary(), **asdict(usage), **figures, "note": defence.note, "out": str(out)})
        return
    show_wrapped("Guard", f"{out}, SECRET and NOT private: it has no (epsilon, delta), so pass on only its answers")
    show_wrapped(
        "Model", f"{defence.name}; callers get labels {'and, if they ask, scores' if guarded.gives_scores else 'only'}"
    )
    show_wrapped("Gate", f"{defence.gate.name}. {defence.gate.rule}")
    if len(defence.target.classes) == 2:
        target = defence.target
        show_wrapped("Decision", str(Decision(target.name, target.classes[1], defence.gate.threshold, None)))
    if defence.note:
        show_wrapped("Note", defence.note)
    show_wrapped("Tried on", f"{defence.pilot_rows:,} held-out rows")
    both = [("With noise", defence.noisy_rates), ("Without", defence.plain_rates)]
    for label, rates in both if defence.gate.tau else [("Outcome", defence.plain_rates)]:
        right = max(0, 1 - rates.no_response - rates.margin_error)
        show_wrapped(label, f"{right:.1%} right, {rates.margin_error:.1%} wrong, {rates.no_response:.1%} no response")
    verdicts = sorted(zip(defence.coverage.verdicts, defence.target.classes, strict=True), reverse=True)
    shares = [f"{name!r} for {count / defence.pilot_rows:.1%}" for count, name in verdicts[:_MOST_VERDICTS]]
    show_wrapped("Answers", ", ".join(shares) + ", ..." * (len(verdicts) > _MOST_VERDICTS))
    show_certificate(certificate)
    limit = "none" if usage.allowed is None else f"{usage.allowed:,} queries"
    show_wrapped("Limit", f"{limit}; guards of the data set {defence.dataset!r} have used {usage.used:,}")
