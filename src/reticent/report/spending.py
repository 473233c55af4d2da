"""What was spent on a model, in words for a reader who is not a specialist."""

from collections import defaultdict

from reticent.accounting.curves import mu_for
from reticent.ledger.admission import describe_unit
from reticent.privacy.purposes import Stage, purpose_of
from reticent.runs.receipt import Bound, Holding, Receipt, holdings, summed

# How one run's budget was split, in words for a reader who is not a specialist.


def budget_shares(receipt: Receipt, *, answers_queries: bool) -> dict[str, float]:
    """They add up to 1. They are shares of μ², except for the sparse vector, which takes its share of ε outright."""
    if not (run := receipt.own_run):
        return {}
    costs: dict[str, float] = defaultdict(float)
    for paid in receipt.slices:
        label = purpose.stage if (purpose := purpose_of(paid.purpose)) else paid.purpose
        costs[label] += paid.mu**2
    voting, outright = Stage.ANSWERS if answers_queries else Stage.LEARNING, 0.0
    for rule in receipt.rules:
        costs[voting] += getattr(rule, "mu_squared", 0)
        outright += getattr(rule, "epsilon", 0) / run.epsilon
    if outright:  # the rest was set aside for the other steps, which may not have needed it all
        spare = mu_for((1 - outright) * run.epsilon, run.delta / 2) ** 2 - sum(costs.values())
        costs["Set aside, and not needed"] = max(spare, 0)
    total = sum(costs.values())
    shares = {label: (1 - outright) * cost / total for label, cost in costs.items()}
    return shares | ({voting: shares.get(voting, 0) + outright} if outright else {})


# What holds for whom in a model that rests on several runs, in the words that the commands and the report share.


def describe_lineage(receipt: Receipt) -> list[str]:
    """Empty if the model is not private, or rests on one run."""
    if not (receipt.private and receipt.sources):
        return []
    groups = holdings(receipt.sources)
    sentences = ["A person who is in only one of these runs keeps that run's guarantee."]
    sentences += [_describe_holding(group, len(groups) > 1) for group in groups if len(group.sources) > 1]
    if len(groups) > 1:
        bound, every = summed(group.bound for group in groups), "both" if len(groups) == 2 else f"all {len(groups)}"
        sentences.append(
            f"For a person in several data sets, the guarantees add up: to {_say(bound)} for a person in {every}."
        )
    if len(units := dict.fromkeys(describe_unit(group.unit) for group in groups)) > 1:
        sentences.append(
            f"That needs the person to be one unit in each, and the runs protect {' or '.join(units)}. "
            "The model's own figure is for one row, for which a run that protects people counts twice."
        )
    return sentences


def _describe_holding(group: Holding, has_others: bool) -> str:
    runs = "both runs" if len(group.sources) == 2 else f"all {len(group.sources)} runs"
    names = f" ({group.sources[0].name} to {group.sources[-1].name or 'this run'})" * has_others
    why = "the cap under which the ledger admitted them" if group.is_capped else "their sum"
    alone = ", and in no other," if has_others else ""
    return (
        f"A person in {runs} on the data set {group.dataset!r}{names}{alone} has {_say(group.bound)}, which is {why}."
    )


def _say(bound: Bound) -> str:
    return f"epsilon = {bound.epsilon!r} and delta = {bound.delta!r}"
