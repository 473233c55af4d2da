"""`write_report`: gather what may be shown, and write it as one page."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from reticent.api.auditing import FINDINGS, FORMAT_VERSION, PLOT
from reticent.api.certifying import certify
from reticent.api.scoring import score
from reticent.atomic import write_file
from reticent.errors import InputError, listing
from reticent.evaluation.first_format import sound_findings
from reticent.evaluation.results import Evaluation
from reticent.ledger.accounts import Account, Ledger
from reticent.models.points import explanation_of
from reticent.models.predictors import Scorecard
from reticent.options.option import takes
from reticent.options.using import ReportOptions
from reticent.progress import log
from reticent.report.page import SIGNATURE, Facts, Secret, render
from reticent.report.points_plot import explanation_plot
from reticent.report.sign_off import SIGNATORIES, ShownEvaluation, Use, thresholds_of
from reticent.store.evaluations import load_evaluation
from reticent.store.folder import folder_checksum, folder_name, opened
from reticent.tables.schema.targets import is_cut


@takes(ReportOptions)
def write_report(options: ReportOptions) -> Path:
    """Write one self-contained HTML page about a model, for a reader who is not a specialist. It spends nothing.

    By default it holds only what may be published. The operator's version is marked as such.

    >>> evaluation = reticent.evaluate("model", data="test.csv", epsilon=1, recall=0.8, by="ward")
    >>> reticent.write_report("model", "report.html", evaluation=evaluation, purpose="Follow-up calls").name
    'report.html'
    """
    if not options.operator and (options.test is not None or options.audit is not None):
        raise InputError(
            "Test scores and audits are not private, so only the operator's version shows them. Add --operator."
        )
    model, path = opened(options), Path(options.out)
    name, summary = None if model is options.model else folder_name(options.model), model.summary()
    # A guard's classes, columns and certificate come straight from its rows; those of teachers are paid for.
    receipt = getattr(model, "receipt", None)
    ledger = model.ledger if model.is_secret else Ledger(options.ledger)
    account = None if receipt and not receipt.own_run else _account(ledger, summary["release"])
    shows_model = options.operator or receipt is not None
    is_certifiable = receipt is None or (model.is_secret and model.rule.alpha) or getattr(model, "band", None)
    certificate = certify(model) if is_certifiable and shows_model and (account or not model.is_secret) else None
    checksum = None if name is None else folder_checksum(Path(options.model))
    measured = None if options.evaluation is None else _measured(options, model, checksum)
    facts = Facts(
        name=name or summary["dataset"],
        kind=summary["kind"],
        dataset=summary["dataset"],
        release=summary["release"],
        receipt=receipt,
        account=account,
        classes=summary["classes"] if shows_model else {},
        columns=tuple(summary["columns"]) if shows_model else (),
        certificate=certificate,
        use=_use(options),
        # That of a secret folder is an exact function of private rows, against which a guess could be checked.
        checksum=checksum if options.operator or not model.is_secret else None,
        thresholds=() if model.is_secret else thresholds_of(model, measured),
        excluded=tuple(summary.get("excluded", ())),
        measured=measured,
        numeric=summary.get("targets", {}),
    )
    if not model.is_secret and isinstance(model.heads[0].model, Scorecard):
        card = explanation_of(model.encoder, model.heads)
        facts = replace(facts, scorecard=card, scorecard_plot=explanation_plot(card, "png"))
    secret = None
    if options.operator:
        findings, plot = (None, b"") if options.audit is None else _read_audit(Path(options.audit), summary["release"])
        secret = Secret(
            usage=model.usage() if account else None,
            scores=None if options.test is None else score(_free_to_ask(model), options.test),
            defence=getattr(model, "defence", None),
            audit=findings,
            attack_plot=plot,
        )
    write_file(path, render(facts, secret).encode(errors="replace"), secret=options.operator, replaces=_is_report(path))
    return path


def _use(options: ReportOptions) -> Use:
    roles = (options.signatories,) if isinstance(options.signatories, str) else tuple(options.signatories or ())
    texts = (None if text is None else str(text) for text in (options.purpose, options.owner, options.period))
    purpose, owner, period = texts
    return Use(purpose, owner, period, roles or SIGNATORIES)


def _measured(options: ReportOptions, model: Any, checksum: str | None) -> ShownEvaluation:
    """A signature must not rest on figures about another model. A copy with another threshold is the same model."""
    summary, originals = model.summary(), getattr(model, "copied_from", ())
    if isinstance(evaluation := options.evaluation, str | os.PathLike):
        evaluation = load_evaluation(evaluation)
    if not isinstance(evaluation, Evaluation):
        raise InputError("Give as the evaluation what `reticent.evaluate` returned, or the file that it saved.")
    own = [found for found in evaluation.models if found.release == summary["release"]]
    if not own:
        names = listing([found.name for found in evaluation.models])
        raise InputError(f"The evaluation is of {names}, from another run. Run `reticent evaluate` on this model.")
    unchanged = [found for found in own if checksum is None or found.checksum in (None, checksum, *originals)]
    if not unchanged:
        raise InputError(
            f"The evaluation is of a folder with the checksum {own[0].checksum}, and this one has {checksum}. "
            "Name the folder that was evaluated."
        )
    if summary["private"] and not evaluation.private and not options.operator:
        raise InputError(
            "Seeded noise went into the evaluation, so it may not be published. Evaluate again, or add --operator."
        )
    measured = ShownEvaluation(*sound_findings(evaluation, unchanged[0]))
    for head in model.heads:
        is_decided = is_cut(head.threshold) or unchanged[0].checksum in originals
        if head.target.name == evaluation.target and is_decided and head.threshold is not None:
            return measured.at_threshold_of(head)
    return measured


def _account(ledger: Ledger, release: str) -> Account | None:
    try:
        return ledger.payer(release)
    except InputError as error:
        log.warning("%s The report says that the data set's spend is unknown.", error)
        return None


def _free_to_ask(model: Any) -> Any:
    if model.is_secret:
        raise InputError("Scoring teachers or a guard would use up their queries. Leave out --test.")
    return model


def _read_audit(folder: Path, release: str) -> tuple[dict[str, Any], bytes]:
    try:
        findings, plot = json.loads((folder / FINDINGS).read_bytes()), (folder / PLOT).read_bytes()
        is_newer, audited = findings["format_version"] > FORMAT_VERSION, findings.get("release", release)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} holds no whole audit. Name the folder that `reticent audit --out` made.") from error
    if is_newer:
        raise InputError(f"{folder} was written by a newer reticent. Upgrade reticent.")
    if audited != release:
        raise InputError(f"{folder} is the audit of another model. Run `reticent audit` on this one.")
    return findings, plot


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return SIGNATURE in file.read(300)
    except OSError:
        return False
