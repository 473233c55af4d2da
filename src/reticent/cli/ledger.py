"""The commands that look after the ledger."""

import math
import textwrap
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from reticent.cli import options
from reticent.cli.terminal import say, show, show_json
from reticent.errors import InputError
from reticent.ledger import maintenance
from reticent.ledger.accounts import Ledger
from reticent.ledger.admission import describe_cap, describe_room, describe_unit
from reticent.ledger.counters import read_usage
from reticent.ledger.history import Account
from reticent.ledger.keys import create_key, list_keys, revoke_key
from reticent.ledger.maintenance import prune


def budget(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Show the data set that paid for this model.")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Show this data set.")] = None,
    cap: Annotated[float | None, Option(metavar="E", help="Refuse runs that would take its total past E.")] = None,
    cap_delta: Annotated[
        float | None, Option(metavar="D", help="Cap delta too, such as at 1e-5. More runs then fit under --cap.")
    ] = None,
    per_unit: Annotated[
        bool, Option("--per-unit", help="Give each person the cap, and leave out of a run those who cannot afford it.")
    ] = False,
    no_cap: Annotated[bool, Option("--no-cap", help="Lift its cap.")] = False,
    ledger: options.Ledger = None,
    as_json: options.Json = False,
) -> None:
    """Show what each data set has spent, or set its cap.

    \b
    Examples:
      reticent budget
      reticent budget model/
      reticent budget --dataset patients --cap 3
      reticent budget --dataset patients --cap 3 --cap-delta 1e-5
      reticent budget --dataset visits --cap 1 --per-unit
    """
    book = Ledger(ledger)
    if (folder and dataset) or (no_cap and cap is not None):
        raise InputError("Give a model folder or --dataset, and --cap or --no-cap, but not both of either.")
    usage, sets_cap = None, no_cap or per_unit or cap is not None or cap_delta is not None
    if folder:
        from reticent.store.folder import read_manifest

        manifest = read_manifest(folder)
        dataset = book.payer(manifest["release"]).name
        if "counter" in manifest:
            usage = replace(read_usage(book, manifest["counter"]), allowed=manifest["allowed"])
    if dataset is None:
        if sets_cap:
            raise InputError("A cap belongs to a data set. Name it with --dataset.")
        _show_all(book, as_json)
        return
    account = book.set_cap(dataset, cap, cap_delta, per_unit=per_unit) if sets_cap else book.account(dataset)
    if as_json:
        # A student answers without limit, so it has nothing to count.
        counted = asdict(usage) if usage else dict.fromkeys(["used", "allowed", "counting"] if folder else [])
        show_json(_as_json(account) | counted)
    else:
        if usage:
            limit = "unlimited" if usage.allowed is None else f"{usage.allowed:,}"
            show(f"Model     {folder} has used {usage.used:,} of its {limit} {usage.counting}")
        _show_account(account)


def _show_all(book: Ledger, as_json: bool) -> None:
    accounts = book.accounts()
    if as_json:
        show_json({"ledger": str(book), "datasets": [_as_json(account) for account in accounts]})
        return
    show(f"Ledger    {book}" + ("" if accounts else " (nothing has been spent)"))
    for account in accounts:
        show()
        _show_account(account)


def _show_account(account: Account) -> None:
    show(f"Data set  {account.name}" + (f", protecting {describe_unit(account.unit)}" if account.history else ""))
    show(f"Spent     {_amount(account.epsilon_spent, account.delta_spent)}")
    cap = "none" if account.epsilon_cap is None else f"epsilon {account.epsilon_cap!r}"
    delta = "" if account.delta_cap is None else f", delta {account.delta_cap!r}"
    show(f"Cap       {cap}{delta}{', for each person' * account.per_unit}")
    for sentence in [describe_room(account), *meaning] if (meaning := describe_cap(account)) else []:
        for line in textwrap.wrap(sentence, 100):
            show(f"          {line}")
    for release in account.history:
        show(f"  {release.time}  {release.purpose}: {_amount(release.epsilon, release.delta)}")


def _amount(epsilon: float | None, delta: float | None) -> str:
    return "no bound" if epsilon in (None, math.inf) else f"epsilon {epsilon!r}, delta {delta!r}"


def _as_json(account: Account) -> dict[str, Any]:
    return {
        "dataset": account.name,
        "unit": account.unit,
        "epsilon_spent": "unbounded" if account.epsilon_spent == math.inf else account.epsilon_spent,
        "delta_spent": account.delta_spent,
        "epsilon_cap": account.epsilon_cap,
        "delta_cap": account.delta_cap,
        "per_unit": account.per_unit,
        "cap_changed": account.cap_changed,
        "runs_left": account.runs_left(),
        "history": [
            {key: getattr(release, key) for key in ("id", "time", "purpose", "epsilon", "delta")}
            for release in account.history
        ],
    }


def backup_ledger(
    to: Annotated[str, Option(metavar="FILE", help="The SQLite file to write. It must not exist yet.")],
    ledger: options.Ledger = None,
    as_json: options.Json = False,
) -> None:
    """Copy the whole ledger to one new file that only you can read. The ledger may be in use meanwhile.

    \b
    Examples:
      reticent backup-ledger --to backups/monday.db
    """
    copied = Ledger(ledger).backup(to)
    if as_json:
        show_json({"to": str(Ledger(to)), **copied})
    else:
        show(f"Copied {', '.join(f'{count:,} {table}' for table, count in copied.items())} to {Ledger(to)}.")
        show("Keep it secret. Restoring it would forget all later spending, and so break the guarantee.")


def move_ledger(
    to: Annotated[str, Option(metavar="URL", help="An empty ledger, such as a PostgreSQL database.")],
    ledger: options.Ledger = None,
    as_json: options.Json = False,
) -> None:
    """Move the ledger whole. The old one is retired, so that nothing can be spent twice.

    \b
    Examples:
      reticent move-ledger --to postgresql://reticent@db.internal/budgets
    """
    source, destination = Ledger(ledger), Ledger(to)
    moved = maintenance.move_ledger(source, destination)
    if as_json:
        show_json({"to": str(destination), **moved})
    else:
        show(f"Moved {', '.join(f'{count:,} {table}' for table, count in moved.items())} to {destination}.")
        show(f"{source} is retired. Point --ledger or RETICENT_LEDGER at the new ledger, and restart any servers.")


def prune_ledger(
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Also delete the answers that this data set's teachers have stored.")
    ] = None,
    ledger: options.Ledger = None,
    as_json: options.Json = False,
) -> None:
    """Delete the replies that are stored for retries. No budget is reopened: whoever asks again is charged again.

    \b
    Examples:
      reticent prune-ledger
      reticent prune-ledger --dataset patients
    """
    deleted = prune(Ledger(ledger), dataset)
    if as_json:
        show_json(deleted)
        return
    show(f"Deleted {deleted['retries']:,} replies to retries and {deleted['replies']:,} of teachers' answers.")
    if dataset is None:
        show("To delete teachers' answers too, name their data set with --dataset.")


keys = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, Option(help="Whose key it is.")]


@keys.callback()
def _keys() -> None:
    """Create, list and revoke keys. Callers of `reticent serve` use them.

    \b
    Examples:
      reticent keys create --name clinic-a --quota 500 --rate 10
      reticent keys create --name admin --operator
      reticent keys revoke --name clinic-a
    """


@keys.command()
def create(
    name: Name,
    quota: Annotated[int | None, Option(metavar="N", help="The most queries, over the key's life.")] = None,
    rate: Annotated[float | None, Option(metavar="R", help="The most requests a second.")] = None,
    operator: Annotated[bool, Option("--operator", help="Let it see what has been spent.")] = False,
    hide_scores: Annotated[bool, Option("--hide-scores", help="Give it labels only, from every model.")] = False,
    ledger: options.Ledger = None,
    as_json: options.Json = False,
) -> None:
    """Print a new key. Only its hash is stored."""
    token = create_key(Ledger(ledger), name, quota=quota, rate=rate, operator=operator, hide_scores=hide_scores)
    if as_json:
        show_json(
            {"name": name, "key": token, "quota": quota, "rate": rate, "operator": operator, "scores": not hide_scores}
        )
    else:
        show(token)
        say("Keep this key: it cannot be shown again.")


@keys.command("list")
def list_(ledger: options.Ledger = None, as_json: options.Json = False) -> None:
    """Show each key's limits and use."""
    found = [
        {"name": key.name, "used": key.used, "quota": key.quota, "rate": key.rate}
        | {"operator": bool(key.is_operator), "revoked": key.is_revoked, "scores": key.sees_scores}
        for key in list_keys(Ledger(ledger))
    ]
    if as_json:
        show_json({"keys": found})
        return
    for key in found:
        marks = "".join(f", {mark}" for mark in ("operator", "revoked") if key[mark])
        marks += "" if key["scores"] or key["revoked"] else ", labels only"
        rate = f"{key['rate']} requests a second" if key["rate"] else "no rate limit"
        show(f"{key['name']}: {key['used']} of {key['quota'] or 'unlimited'} queries, {rate}{marks}")


@keys.command()
def revoke(name: Name, ledger: options.Ledger = None) -> None:
    """Refuse a key from now on, on every server."""
    revoke_key(Ledger(ledger), name)
    show(f"The key {name!r} is revoked.")
