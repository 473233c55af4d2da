"""A certificate as it is shown: its numbers, what they rest on, and what they leave out."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

from reticent.guards.bounds import NOTHING, Budgets

FINITE_SAMPLE, ASYMPTOTIC, NONE = "finite-sample", "asymptotic", "none"

IDEAL = "the ideal model (the same model, fitted on unlimited rows)"
NOT_THE_LABEL = (
    '"Wrong" means disagreeing with the model that the promise names, not with the true label. '
    "Mistakes that it makes too, which include most transferable adversarial examples, are not covered."
)
NOT_COVERED = (
    NOT_THE_LABEL,
    "The noise itself causes some wrong answers, at a rate below the hit rate.",
    "The chance is over the draw of the training rows and the noise; it is not a promise about this one model.",
)
INDEPENDENT = "The training units are independent draws from one population, so none is a copy of another."
_NOT_THE_IDEAL = "The ideal model has no such fixed settings, and answers may contradict it."
_EARLIER_RELEASE = (
    "An earlier release made this guard. It answers even where its fit has no evidence, as for a blank or an unseen "
    "category, and the promise fails if training rows were repeated. Make it again to mend this."
)
NORMAL = (
    "The error of the weights is normal, with the covariance estimated from the rows. That is so in the limit of many "
    "rows, and is not proved for this number of them."
)
UNSEEN = "It holds only if the model was neither trained nor tuned on the rows that the guard was given."
SECRECY = (
    "The rows and the model stay secret, and nothing else about those rows is released.",
    "Every query by every caller is counted in this ledger.",
)
SHARED_ASSUMPTIONS = (INDEPENDENT, *SECRECY)
USUAL_GAMMA, USUAL_HIT_RATE = 0.05, 0.1


@dataclass(frozen=True)
class Certificate:
    """With at most `max_queries`, an attacker has at most a chance `gamma` of finding inputs that are answered
    confidently and wrongly at `hit_rate` or more."""

    gamma: float = USUAL_GAMMA
    hit_rate: float = USUAL_HIT_RATE
    budgets: Budgets = NOTHING
    basis: str = NONE
    bound: str = ""  # which one gave the budgets
    assumptions: tuple[str, ...] = ()
    reason: str = ""  # why there is nothing
    rows_needed: int | None = None  # an extrapolation
    paper_queries: int | None = None  # by the paper's own formula, which is no guarantee
    used: int = 0
    not_covered: tuple[str, ...] = NOT_COVERED
    no_response: float | None = None  # of a guard, on held-out rows
    rows_to_halve: int | None = None  # that rate; an extrapolation
    no_response_needed: float | None = None  # for a certificate, if less was asked for
    error_bound: float | None = None  # among answered rows like the held-out ones, but for a chance of gamma
    no_evidence: float | None = None  # the part of `no_response` that is for rows which the fit has no evidence on
    reference: str = IDEAL  # the model that answers are compared with
    proviso: str = ""

    @property
    def max_queries(self) -> float | None:
        return self.budgets.mixed

    @property
    def used_up(self) -> bool:
        return self.max_queries is not None and self.used >= self.max_queries

    @property
    def promise(self) -> str:
        """What is proved, in plain words."""
        sure, proviso = f"With {100 - 100 * self.gamma:.12g}% confidence", f" {self.proviso}".rstrip()
        if self.budgets.session == math.inf:
            return f"{sure}, no answer ever contradicts {self.reference}, whatever is asked and however often.{proviso}"
        if self.max_queries is not None:
            within = "any number of" if self.max_queries == math.inf else f"up to {self.max_queries:,.0f}"
            return (
                f"{sure}, an attacker with {within} queries finds no inputs whose answers contradict {self.reference} "
                f"{100 * self.hit_rate:g}% of the time or more.{proviso}"
            )
        if self.error_bound is not None:
            bound = (
                f"{sure}, at most {math.ceil(1000 * self.error_bound) / 10:g}% of the answers differ from the true "
                "label, for inputs like the held-out rows. This does not cover an attacker, who chooses inputs."
            )
            return " ".join([bound, *self.assumptions])
        return ""

    @property
    def rank(self) -> tuple[float, ...]:
        """More queries first, and then the firmer basis."""
        return -math.inf if self.max_queries is None else self.max_queries, self.basis == FINITE_SAMPLE

    def keeping(self, fixed: list[str], is_screened: bool) -> "Certificate":
        """For a guard that is compared with a model which keeps some settings `fixed`, however many rows there are."""
        fixed = fixed + ["clipping of numbers"] * (not is_screened)
        if not fixed:
            return self
        reference = f"a reference model (one fitted on unlimited rows, but with this guard's {' and '.join(fixed)})"
        proviso = _NOT_THE_IDEAL if is_screened else f"{_NOT_THE_IDEAL} {_EARLIER_RELEASE}"
        return replace(self, reference=reference, proviso=proviso)

    def after_disclosure(self, reason: str) -> "Certificate":
        """What is left once more is known about the rows. An unlimited budget allows for an attacker who knows all."""
        if self.max_queries != math.inf:
            return self.voided(reason)
        session = self.budgets.session if self.budgets.session == math.inf else None
        assumptions = tuple(assumption for assumption in self.assumptions if assumption not in SECRECY)
        return replace(self, budgets=Budgets(math.inf, math.inf, session), assumptions=assumptions)

    def voided(self, reason: str) -> "Certificate":
        return replace(self, budgets=NOTHING, basis=NONE, bound="", assumptions=(), reason=reason, rows_needed=None)


class Certifiable(Protocol):
    """What a fit leaves behind for certifying it. It is as secret as the weights."""

    def certificate(self, scorer: Any, gate: Any, nothing: Certificate, withheld: str) -> Certificate:
        """For the scorer and gate that it was made with. `withheld` is any known reason to certify nothing."""
