"""Whether an account admits a run, and what to tell the user if it does not. None of it depends on any unit."""

import shlex

from reticent.accounting.guarantee import LARGEST_DELTA, Cost, Guarantee
from reticent.errors import BudgetError, InputError
from reticent.ledger.history import Account, total

_RAISE = "the cap with `reticent budget --dataset NAME --cap E`."


def admit(account: Account, unit: str | None, guarantee: Guarantee | None, cost: Cost | None) -> None:
    if account.history and account.unit != unit:
        remedy = f"Pass --unit {account.unit}" if account.unit else "Leave out --unit"
        raise InputError(
            f"The data set {account.name!r} protects {describe_unit(account.unit)}, and this run would protect "
            f"{describe_unit(unit)}; their epsilons cannot be added. {remedy}, or name another --dataset."
        )
    if account.epsilon_cap is None:
        return
    if guarantee is None:
        raise BudgetError(
            f"This run has no privacy bound, and the data set {account.name!r} has a cap. Guards and seeded noise are "
            f"for rows that need no such bound; if these need none, lift the cap with {_lifting_command(account)}."
        )
    if unbounded := why_unbounded(account):
        raise BudgetError(unbounded)
    if account.per_unit and unit is None:
        raise InputError(
            f"The data set {account.name!r} has a cap for each person, and only an id can say who has been charged "
            "before. Name the column of ids with --unit, even if each person has one row."
        )
    if account.delta_cap is None:
        _admit_by_sum(account, guarantee)
    elif account.delta_cap > LARGEST_DELTA:
        raise BudgetError(
            f"The data set {account.name!r} has a cap on delta of {account.delta_cap:g}, and above {LARGEST_DELTA:g} "
            "that protects nobody. Lower it with `reticent budget --dataset NAME --cap E --cap-delta 1e-5`."
        )
    else:
        _admit_by_filter(account, guarantee, cost or Cost(epsilon=guarantee.epsilon, delta=guarantee.delta))


def describe_unit(unit: str | None) -> str:
    return f"all rows with one {unit!r}" if unit else "one row"


def why_unbounded(account: Account) -> str | None:
    first = next((release for release in account.history if release.epsilon is None), None)
    if first is None:
        return None
    return (
        f"The data set {account.name!r} has had no privacy bound since the run {first.purpose!r} of {first.time}, so "
        f"any cap refuses every run. To go on, lift the cap with {_lifting_command(account)}. Each new model then has "
        "its own guarantee, but the data set's total stays unbounded."
    )


def _admit_by_sum(account: Account, guarantee: Guarantee) -> None:
    cap, spent = total([account.epsilon_cap]), total(release.epsilon for release in account.history)
    if spent + total([guarantee.epsilon]) > cap:
        remedy = f"Ask for epsilon {float(cap - spent):g} or less, or raise" if spent < cap else "Raise"
        raise BudgetError(
            f"The data set {account.name!r} has spent epsilon {float(spent):g} of its cap of {float(cap):g}, so "
            f"{guarantee.epsilon:g} more is refused. {remedy} {_RAISE}"
        )
    if total([guarantee.delta]) > account.delta_left:
        raise BudgetError(
            f"The data set {account.name!r} has spent delta {account.delta_spent:g}, and under a cap the total can be "
            f"at most {LARGEST_DELTA:g}, so {guarantee.delta:g} more is refused."
            + " Give a smaller --delta."
            * (account.delta_left > 0)
        )


def _admit_by_filter(account: Account, guarantee: Guarantee, cost: Cost) -> None:
    composition = account.composition
    assert composition
    if composition.admits(guarantee, cost):
        return
    cap = f"cap of epsilon {account.epsilon_cap:g} and delta {account.delta_cap:g}"
    run = f"a run at epsilon {guarantee.epsilon:g} and delta {guarantee.delta:g}"
    state = f"has spent epsilon {account.epsilon_spent:g} of its {cap}, so {run} is refused"
    if account.per_unit:
        state = f"has a {cap} for each person, under which not even a newcomer can afford {run}"
    sentences = [f"The data set {account.name!r} {state}."]
    reserve = composition.filter.reserve - composition.shared.delta if composition.filter else None
    if reserve is None and account.history:
        sentences.append("Runs that an earlier version charged come off the cap in full, in epsilon and in delta.")
    elif reserve is not None and reserve <= cost.delta + cost.key_delta:
        advice = "Give the run a smaller --delta, or raise" if reserve > 0 else "Raise"
        sentences.append(f"It needs more of the cap's delta than is left. {advice} --cap-delta.")
    elif not cost.is_gaussian:
        sentences.append("Its vote rule takes more of the cap than --rule gaussian would.")
    if epsilon := composition.largest_epsilon(guarantee.delta):
        sentences.append(f"There is room to train at epsilon {epsilon:g} or less. Or raise {_RAISE}")
    else:
        sentences.append("To go on, raise the cap with `reticent budget --dataset NAME --cap E --cap-delta D`.")
    raise BudgetError(" ".join(sentences))


def _lifting_command(account: Account) -> str:
    return f"`reticent budget --dataset {shlex.quote(account.name)} --no-cap`"


# What a cap on delta and its figures mean, in the words that `budget`, `plan` and the report share.


def describe_room(account: Account, run: Guarantee | None = None) -> str:
    run = run or account.usual_run
    if (left := account.runs_left(run.epsilon, run.delta)) is None:
        return f"The data set {account.name!r} has no cap."
    whose = "A person who has not taken part yet" if account.per_unit else "The cap"
    runs = "no more runs" if left == 0 else "1 more run" if left == 1 else f"{left:,} more runs"
    return f"{whose} has room for {runs} of train at epsilon {run.epsilon:g} and delta {run.delta:g}."


def describe_cap(account: Account) -> list[str]:
    """Empty for an account that only adds epsilons."""
    if not account.composition:
        return []
    sentences = []
    if account.per_unit:
        sentences.append(
            "A run leaves out the people who cannot afford it. The total is the most that any one person can have "
            "spent, and says nothing of who took part."
        )
    if account.is_over_cap:
        sentences.append(
            "The cap was set or changed after some of these runs, and their total is above it. So it is no guarantee "
            "for them, and only limits later runs."
        )
    elif account.cap_changed:
        sentences.append(
            "The cap was set or changed after some of these runs. It holds for all of them together only if, whatever "
            "their results, it would have been the same and they would have fitted under it."
        )
    else:
        sentences.append("The cap holds however each run was chosen, even after seeing the results of earlier ones.")
    if account.history:
        sentences.append("The total holds if the number and sizes of the runs did not depend on their results.")
    return sentences
