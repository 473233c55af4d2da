"""How one run's budget was split, in words for a reader who is not a specialist."""

from collections import defaultdict

from reticent.accounting.gaussian import mu_for
from reticent.discovery.receipt import Receipt

_LEARNING, _ANSWERING = "Learning to predict", "Answering queries"
_COLUMNS = "Finding what the columns hold"
_BY_OPENING_WORDS = {
    ("count of units",): "Counting the people, roughly",
    ("column names", "width of the rows"): "Finding the columns' names",
    ("class counts", "class weights", "class list", "distinct labels"): "Finding the outcomes, and how common they are",
    ("gradients", "votes", "teachers'", "training error", "test for interactions"): _LEARNING,
    ("range of", "events in", "survival curve"): "Finding the outcome's range, and how it is spread",
    ("weights",): "Finding a limit for the weights",
    ("calibration", "spread of the risks"): "Making the predictions realistic",
    ("accuracy on", "evaluation"): "Estimating the accuracy",
    ("answers",): _ANSWERING,
}


def budget_shares(receipt: Receipt, *, answers_queries: bool) -> dict[str, float]:
    """They add up to 1. They are shares of μ², except for the sparse vector, which takes its share of ε outright."""
    if not (run := receipt.own_run):
        return {}
    costs: dict[str, float] = defaultdict(float)
    for paid in receipt.slices:
        label = next(
            (label for starts, label in _BY_OPENING_WORDS.items() if paid.purpose.startswith(starts)), _COLUMNS
        )
        costs[label] += paid.mu**2
    voting, outright = _ANSWERING if answers_queries else _LEARNING, 0.0
    for rule in receipt.rules:
        costs[voting] += getattr(rule, "mu_squared", 0)
        outright += getattr(rule, "epsilon", 0) / run.epsilon
    if outright:  # the rest was set aside for the other steps, which may not have needed it all
        spare = mu_for((1 - outright) * run.epsilon, run.delta / 2) ** 2 - sum(costs.values())
        costs["Set aside, and not needed"] = max(spare, 0)
    total = sum(costs.values())
    shares = {label: (1 - outright) * cost / total for label, cost in costs.items()}
    return shares | ({voting: shares.get(voting, 0) + outright} if outright else {})
