"""`certify`: what can be proved about a model's queries, given all that the ledger knows."""

from contextlib import suppress
from dataclasses import replace

from reticent.errors import InputError
from reticent.guards.certificate import USUAL_GAMMA, Certificate
from reticent.ledger.accounts import Ledger
from reticent.ledger.counters import hold_counter
from reticent.models.guard import counter_name, queries_by_model
from reticent.options.option import takes
from reticent.options.using import CertifyOptions
from reticent.store.folder import opened


@takes(CertifyOptions)
def certify(options: CertifyOptions) -> Certificate:
    """How many queries leave any attacker at most a chance `gamma` of finding confident mistakes at `hit_rate`.

    `promise` says it in words. "Nothing" is a correct answer too: then `max_queries` is None and `reason` says why.
    Certifying costs no queries. Its figures derive from the secret model, and are for the operator.

    >>> reticent.certify("model").reason
    'a student is published whole, so an attacker needs no queries'
    """
    model = opened(options)
    gamma = model.summary().get("gamma", USUAL_GAMMA) if options.gamma is None else options.gamma
    if not (1e-12 <= gamma < 1 and 1e-12 <= (hit_rate := options.hit_rate) < 1):
        raise InputError(f"gamma and the hit rate must lie between 1e-12 and 1, not {gamma} and {options.hit_rate}.")
    usage, found = model.usage(), model.certificate(Certificate(gamma, hit_rate))
    if found.max_queries is not None and model.is_secret:
        dataset = model.summary()["dataset"]
        if other := _other_disclosure(model.ledger, dataset, model.fingerprint):
            reason = f"{other} the data set {dataset!r}, and what that gave away is not in the bound"
            found = found.after_disclosure(reason)
    return replace(found, used=usage.used if usage else 0)


def _other_disclosure(ledger: Ledger, dataset: str, own: str) -> str:
    """What else has been released from these rows, if anything. `own` is this model's release or fingerprint."""
    for release in ledger.account(dataset).history:
        if "train" in release.purpose.split():
            return "a student has been trained on"
        if release.purpose.startswith("teach") and release.id != own:
            with suppress(InputError), hold_counter(ledger, release.id) as counter:  # a failed run has no counter
                if counter.has_replied():
                    return "other teachers have answered from"
    with suppress(InputError), hold_counter(ledger, counter_name(dataset)) as counter:
        if any(queries for model, queries in queries_by_model(counter).items() if model != own):
            return "a different guard has answered from"
    return ""
