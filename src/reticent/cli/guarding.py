"""The commands that make a guard, and read its certificate."""

import math
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import show, show_decision, show_guarantee, show_json, show_wrapped
from reticent.options.learning import GuardOptions
from reticent.options.using import CertifyOptions

if TYPE_CHECKING:
    from reticent.guards.certificate import Certificate
    from reticent.models.student import Student


@with_options(CertifyOptions)
def certify(
    given: options.Given,
    paper: Annotated[
        bool, Option("--paper", help="Also show the defence paper's own figure, which is no guarantee.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say what is proved about a model's answers, for how many queries, and on what assumptions.

    \b
    Examples:
      reticent certify guarded/
      reticent certify teachers/ --gamma 0.01
    """
    from reticent.api import certifying
    from reticent.store.folder import read_manifest

    found, manifest = certifying.certify(**given), read_manifest(given["model"])
    privacy = {key: manifest[key] if manifest["private"] else None for key in ("epsilon", "delta")}
    if as_json:
        extra = {"paper_queries": found.paper_queries} if paper else {}
        show_json({**as_json_object(found), "not_covered": found.not_covered, **privacy, **extra})
        return
    show_certificate(found)
    if found.max_queries is not None:
        is_exact = found.basis == "finite-sample"
        basis = (
            "proved for this number of rows" if is_exact else "proved in the limit of many rows, so approximate here"
        )
        show_wrapped("Basis", f"{found.basis}: {basis} (the bound for {found.bound})")
        if found.budgets.session != math.inf:
            show_wrapped("Also", f"{_count(found.budgets.single)}, if the attacker must settle on a single input")
            if found.budgets.session:
                show_wrapped("", f"{_count(found.budgets.session)}, if not even one of the answers may be wrong")
        show_wrapped("Used", f"{found.used:,} queries" + (": the certificate is USED UP" if found.used_up else ""))
    if paper:
        show_wrapped(
            "Paper",
            f"{_count(found.paper_queries)} by the paper's formula, which is no guarantee and is for the margin gate",
        )
    show(
        f"Privacy      epsilon = {privacy['epsilon']!r}, delta = {privacy['delta']!r}"
        if manifest["private"]
        else "Privacy      none"
    )
    if found.max_queries is not None:
        _show_list("Assumptions", found.assumptions)
        _show_list("Not covered", found.not_covered)


def show_certificate(found: "Certificate") -> None:
    if found.max_queries is not None:
        show_wrapped("Certificate", f"{_count(found.max_queries)} ({found.basis})")
    else:
        rows = f" About {_roughly(found.rows_needed)} rows might be enough." if found.rows_needed else ""
        show_wrapped("Certificate", f"no certificate, so it is uncertified: {found.reason}.{rows}")
    if found.promise:
        show_wrapped("Promise", found.promise)
    if found.max_queries is not None and found.no_response is not None:
        cost = f"{found.no_response:.1%} of ordinary rows get no response"
        if found.no_evidence:
            cost += f", including the {found.no_evidence:.1%} that hold a cell which the fit has no evidence on"
        if found.rows_to_halve:
            cost += f". A table of about {_roughly(found.rows_to_halve)} rows would halve that"
        show_wrapped("Cost", f"{cost}.")


def as_json_object(found: "Certificate") -> dict[str, Any]:
    budgets = {"max_queries": found.max_queries, "single": found.budgets.single, "session": found.budgets.session}
    return {
        **{key: "unlimited" if value == math.inf else value for key, value in budgets.items()},
        **{key: getattr(found, key) for key in ("basis", "bound", "assumptions", "gamma", "hit_rate", "reason")},
        **{key: getattr(found, key) for key in ("rows_needed", "used", "used_up", "promise", "no_response")},
        **{key: getattr(found, key) for key in ("rows_to_halve", "no_response_needed", "error_bound", "no_evidence")},
    }


def _roughly(rows: int) -> str:
    return f"{float(f'{rows:.2g}'):,.0f}"


def _count(queries: float | None) -> str:
    return "nothing" if queries is None else "unlimited queries" if queries == math.inf else f"{queries:,.0f} queries"


def _show_list(title: str, items: tuple[str, ...]) -> None:
    show(title)
    for item in items:
        for line in textwrap.wrap(item, 110, initial_indent="  - ", subsequent_indent="    "):
            show(line)


_MOST_VERDICTS = 12


def _show_private_guard(student: "Student", certificate: "Certificate", out: Path, as_json: bool) -> None:
    if as_json:
        return show_json({**student.summary(), "certificate": as_json_object(certificate), "out": str(out)})
    show(f"Guard      {out}, safe to publish: {student.receipt.reason}")
    show_guarantee(student.receipt)
    show_decision(student)
    unanswered = (student.prepare(student.usual_rows()).statuses != "answered").mean()
    show(f"Abstains   on about {unanswered:.0%} of rows that are made up to be like these")
    show_certificate(certificate)


@with_options(GuardOptions, out=...)
def guard(given: options.Given, as_json: options.Json = False) -> None:
    """Make a model hard to fool. It gives no answer where it may be wrong. With --epsilon it is private too.

    \b
    Examples:
      reticent guard train.csv --target label --out guarded/
      reticent guard patients.csv --target readmitted --epsilon 1 --out guarded/
      reticent guard train.csv --target label --model additive --threshold 0.1 --out guarded/
      reticent guard train.csv --target label --model xgboost --no-response 0.15 --out guarded/
      reticent guard held-out.csv --target label --fitted model.onnx --out guarded/
      reticent guard held-out.csv --fitted approved/ --out guarded/
    """
    from reticent.api import certifying, guarding
    from reticent.models.student import Decision

    guarded, out = guarding.guard(**given), given["out"]
    if not guarded.is_secret:
        return _show_private_guard(guarded, certifying.certify(guarded), out, as_json)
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
