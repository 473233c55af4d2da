"""The commands that attack a model or a mechanism."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import show, show_json, show_wrapped
from reticent.options.using import AuditOptions

if TYPE_CHECKING:
    from reticent.audit.findings import RobustnessFindings
    from reticent.audit.privacy.suite import Finding


@with_options(AuditOptions)
def audit(given: options.Given, as_json: options.Json = False) -> None:
    """Attack a model that you hold. It shows baselines without the defence, and never touches the model's budget.

    \b
    Examples:
      reticent audit guarded/ labelled.csv --out audit/
      reticent audit guarded/ labelled.csv --fixed age --fixed sex --queries 5000
      reticent audit guarded/ train.csv --known-truth
      reticent audit model/ held-out.csv --members private.csv
    """
    from reticent.accounting.guarantee import Guarantee
    from reticent.api import auditing
    from reticent.audit.privacy.membership import lines
    from reticent.store.folder import read_manifest

    found = auditing.audit_model(**given)
    if as_json:
        show_json(found.as_json())
        return
    if found.known_truth:
        _show_known_truth(found.known_truth.as_json())
    else:
        _show_findings(found.robustness)
    if found.membership:
        manifest = read_manifest(given["model"])
        show()
        for line in lines(
            found.membership, Guarantee(manifest["epsilon"], manifest["delta"]) if manifest["private"] else None
        ):
            show(line)


def _show_known_truth(found: dict[str, Any]) -> None:
    from reticent.audit.findings import OPERATOR_ONLY

    show(OPERATOR_ONLY)
    show_wrapped("Mistake", "an answer, not a refusal, that contradicts the truth at that input")
    show_wrapped(
        "Game", f"up to {found['queries']:,} queries from one held-out row, won at the first mistake; 95% intervals"
    )
    show_wrapped("Inputs", found["reach"])
    for trial in found["trials"]:
        show()
        show_wrapped("Truth", trial["meaning"])
        show(f"{'':19}{'no':>9}{'mistakes per 10,000':>22}   {'the best attack':12}")
        show(f"{'':19}{'response':>9}{'real rows':>12}{'uniform':>10}   {'':12}{'median queries':>15}   games won")
        for one in trial["contenders"]:
            real, uniform = (10_000 * one[f"mistakes_on_{inputs}"] for inputs in ("real_rows", "uniform_inputs"))
            line = f"{one['name']:19}{one['no_response']:>9.1%}{real:>12,.0f}{uniform:>10,.0f}"
            if best := one["best_attack"]:
                median = best["median_queries"] or f"over {found['queries']:,}"
                won = "{:.0%} ({:.0%} to {:.0%})".format(best["success_rate"], *best["interval"])
                line += f"   {best['name'] if best['success_rate'] else 'none wins':12}{median:>15}   {won}"
            show(line)
    if found["stopped"]:
        show(found["stopped"])


def _show_findings(found: "RobustnessFindings") -> None:
    from reticent.audit.findings import ABSTENTION_ONLY, DEFENDED, OPERATOR_ONLY, UNDEFENDED

    show(OPERATOR_ONLY)
    left_out = f"{found.unlabelled:,} with no label and {found.already_wrong:,} wrong before any attack"
    show(f"Rows     {found.attacked:,} attacked; left out: {left_out}")
    if found.curves:
        show(f"Inputs   {found.reach}")
        show(f"Truth    {found.truth}")
        show(f"Clean    {found.no_response:.1%} no response")
        defences = [key for key in (DEFENDED, ABSTENTION_ONLY, UNDEFENDED) if key in next(iter(found.curves.values()))]
        show()
        show(f"{'Rows fooled (95% interval)':24}{'queries':>8}" + "".join(f"{defence:>19}" for defence in defences))
        for attack in found.curves:
            standings = [found.standing(attack, defence) for defence in defences]
            cells = ["{:.0%} ({:.0%} to {:.0%})".format(standing.rate, *standing.interval) for standing in standings]
            show(f"{attack:24}{standings[0].queries:>8,}" + "".join(f"{cell:>19}" for cell in cells))
        show()
    for line in dict.fromkeys(filter(None, (found.verdict, found.stopped))):
        show(line)
    if found.curves:
        show("A change that rightly changes the answer counts as a win. For a guard, --known-truth tells them apart.")


_EXCEEDED, _INTERRUPTED = 1, 130


def audit_privacy(
    only: Annotated[list[str] | None, Option(metavar="NAME", help="One audit to run. Repeat it for several.")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Runs on each table. [default: set for each audit]")] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="A time limit, shared among the audits.")] = None,
    epsilon: Annotated[float, Option(metavar="E", help="The claim to test.")] = 1.0,
    delta: Annotated[float, Option(metavar="D", help="The claim's delta. A smaller one needs more trials.")] = 1e-3,
    as_json: options.Json = False,
) -> None:
    """Test reticent's own guarantee. It is run many times on made-up tables that differ in one planted unit.

    The audits are gaussian, gaussian-3-classes, stable, sparse-vector, votes, teacher-vectors, descent, class-list,
    categories, column-names, student, mean-vote, set-apart, regression and survival. Nothing is charged.
    The exit status is 1 if a bound exceeds the claim.

    \b
    Examples:
      reticent audit-privacy
      reticent audit-privacy --seconds 20 --json
      reticent audit-privacy --only gaussian --delta 1e-6 --trials 2000000
    """
    from reticent.accounting.guarantee import Guarantee
    from reticent.audit.privacy.bound import CONFIDENCE
    from reticent.audit.privacy.suite import INTERRUPTED, run_audits

    findings = run_audits(Guarantee(epsilon, delta), only or (), trials=trials, seconds=seconds)
    exceeded = [finding.name for finding in findings if finding.exceeds_claim]
    if as_json:
        claim = {"epsilon": epsilon, "delta": delta, "confidence": CONFIDENCE}
        show_json({**claim, "exceeded": exceeded, "audits": [asdict(finding) for finding in findings]})
    else:
        show(f"Claim  epsilon = {epsilon:g}, delta = {delta:g}; bounds have at least {CONFIDENCE:.0%} confidence")
        show(f"{'Audit':<20}{'Trials':>10}{'Epsilon at least':>18}{'By its curve':>14}{'Seconds':>9}")
        for finding in findings:
            show(_row(finding))
        show("`By its curve` tests a Gaussian mechanism against its whole privacy curve, which is a sharper test.")
        show(f"The claim is EXCEEDED by {', '.join(exceeded)}." if exceeded else "No bound exceeds the claim.")
    if exceeded:
        raise Exit(_EXCEEDED)
    if any(finding.status == INTERRUPTED for finding in findings):
        raise Exit(_INTERRUPTED)


def _row(finding: "Finding") -> str:
    from reticent.audit.privacy.bound import FEWEST_TRIALS
    from reticent.audit.privacy.suite import FINISHED

    plain, by_curve = (
        "-" if bound is None or finding.trials < FEWEST_TRIALS else f"{bound:.3f}"
        for bound in (finding.epsilon, finding.gaussian_epsilon)
    )
    note = "" if finding.status == FINISHED else f"  {finding.status}"
    return f"{finding.name:<20}{finding.trials:>10,}{plain:>18}{by_curve:>14}{finding.seconds:>9.1f}{note}"
