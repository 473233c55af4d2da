"""`audit_model`: attack a model that you hold, in this process, without touching its budget."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from reticent.atomic import require_writable, write_folder
from reticent.audit.findings import RobustnessFindings
from reticent.audit.known_truth import TRUTH_ATTACKS, FirstMistakes, audit_known_truth
from reticent.audit.points import Reach
from reticent.audit.privacy.membership import Membership, ResidualAttack, audit_membership
from reticent.audit.robustness import ATTACKS, Plan, audit_robustness
from reticent.audit.subjects import AuditedModel, audited_model
from reticent.audit.truths import trials_of
from reticent.errors import InputError, require_choice, require_count
from reticent.guards.building import LabelledRows
from reticent.guards.gate import MARGINS
from reticent.ledger.accounts import Ledger
from reticent.models.guard import Guard
from reticent.options.option import Location, takes
from reticent.options.using import AuditOptions
from reticent.privacy.noise import entropy_for
from reticent.progress import log
from reticent.store.folder import opened
from reticent.tables import Expected, Table, read_table

FORMAT_VERSION = 1
FINDINGS, PLOT = "audit.json", "attacks.png"
_ONLY_LABELS = "The attacks on inputs look for wrong labels, and this model predicts a number."


@dataclass(frozen=True)
class Audit:
    robustness: RobustnessFindings
    membership: Membership | None
    release: str  # the model's entry in the ledger
    known_truth: FirstMistakes | None = None

    def as_json(self) -> dict[str, Any]:
        membership = asdict(self.membership) if self.membership else None
        return {
            "format_version": FORMAT_VERSION,
            "release": self.release,
            **self.robustness.as_json(),
            "membership": membership,
            "known_truth": self.known_truth.as_json() if self.known_truth else None,
        }


@takes(AuditOptions)
def audit_model(options: AuditOptions) -> Audit:
    """Attack a model on labelled rows that it was not trained on.

    With `members`, also measure how well its training rows can be told from the others. With `known_truth`, refit a
    guard on these rows where the right answer to every input is known, and attack that instead. The results derive
    from secrets, and are for the operator only. Nothing is charged.

    >>> reticent.audit_model("model", "test.csv", attacks=["simba"], rows=5, queries=20).robustness.attacked
    5
    """
    attacks = tuple(TRUTH_ATTACKS if options.known_truth else ATTACKS)
    plan = Plan(
        Reach(options.distance, options.changes, tuple(options.fixed), options.unrestricted),
        tuple(options.attacks or attacks),
        options.queries,
        options.rows,
        options.seconds,
    )
    _check(plan, attacks)
    if options.out is not None:
        require_writable(Path(options.out))
    model = opened(options)
    if options.known_truth and model.kind != Guard.kind:
        raise InputError("--known-truth compares a guard's gates, and this model is no guard. Leave it out.")
    if options.ledger is not None:
        try:
            Ledger(options.ledger).payer(model.summary()["release"])
        except InputError as error:  # the attacks need no ledger, so they go on
            log.warning("%s", error)
    names = tuple(known.name for known in model.targets)
    require_choice("target", options.target or names[0], names)
    position = names.index(options.target or names[0])
    labelled = model.targets[position]
    if not labelled.classes and (options.members is None or options.attacks):
        raise InputError(f"{_ONLY_LABELS} Give --members, and no --attack, to test membership inference.")
    unit = None if model.is_secret else model.summary()["unit"]
    expected = replace(model.expected, extras=(*filter(None, [unit]), *plan.reach.fixed))
    table = _read(options.data, expected, labelled.name)
    table.require(plan.reach.fixed, " to hold fixed")

    if options.members is not None and model.kind == "teachers":
        raise InputError(
            "Teachers' votes are never released, so there is nothing to test. Run `reticent audit-privacy`."
        )
    if not labelled.classes:
        attack, inside = (
            ResidualAttack(model.heads[position], model.encoder),
            _read(options.members, expected, labelled.name),
        )
        guessed = audit_membership(attack.answers, labelled, model.columns, inside, table, unit, attack)
        return _saved(
            Audit(RobustnessFindings(len(table), stopped=_ONLY_LABELS), guessed, model.summary()["release"]),
            options.out,
        )
    membership, subject = None, audited_model(model, position)
    if options.members is not None:
        inside = _read(options.members, expected, labelled.name)
        membership = audit_membership(
            lambda rows: _probabilities(subject, rows), labelled, model.columns, inside, table, unit
        )
    labels, class_count, table = labelled.codes(table), len(labelled.classes), table.select(model.columns)
    entropy, known = entropy_for(options.seed), None
    if options.known_truth:
        rows = LabelledRows(table, labels).take(np.flatnonzero(labels >= 0))
        known = audit_known_truth(
            trials_of(model, rows, subject.types, entropy.generator()), subject.types, plan, entropy
        )
        findings = RobustnessFindings(
            len(table), stopped="The attacks were made against a known truth, on refits of this guard."
        )
    else:
        findings = audit_robustness(subject, table, labels, class_count, plan, entropy)
    return _saved(Audit(findings, membership, model.summary()["release"], known), options.out)


def _saved(found: Audit, out: Location | None) -> Audit:
    if out is not None:
        from reticent.audit.plot import attack_plot  # Matplotlib is slow to import

        files = {
            PLOT: attack_plot((found.known_truth or found.robustness).curves),
            FINDINGS: json.dumps(found.as_json(), indent=2).encode(),
        }
        write_folder(Path(out), files, secret=True)
    return found


def _check(plan: Plan, attacks: tuple[str, ...]) -> None:
    require_count("queries", plan.queries, 10**9)
    require_count("rows", plan.rows, 5000)
    for name in plan.attacks:
        if name in TRUTH_ATTACKS and name not in attacks:
            raise InputError(f"The attack {name!r} needs --known-truth.")
        require_choice("attack", name, attacks)
    if not (0 <= plan.reach.distance <= 1 and plan.reach.changes >= 0 and 0 < plan.seconds <= math.inf):
        raise InputError("The distance must lie between 0 and 1, the changes be 0 or more, and the seconds positive.")


def _read(data: Any, expected: Expected, target: str) -> Table:
    table = read_table(data, "the rows", expected)
    table.require(expected.features, ", which the model needs,")
    table.require([target], " to serve as the truth")
    return table


def _probabilities(subject: AuditedModel, rows: Table) -> np.ndarray:
    scores = subject.scores(rows)
    if subject.kind == MARGINS:
        return np.asarray(
            scipy.special.softmax(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)
        )
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores
