"""The `reticent` command, and the exit status of each kind of failure."""

import io
import os
import sys
from typing import Annotated

import typer

from reticent.cli.auditing import audit, audit_privacy
from reticent.cli.evaluate import evaluate
from reticent.cli.guarding import certify, guard
from reticent.cli.help import Command, Commands
from reticent.cli.learning import init, pool, teach, train
from reticent.cli.ledger import backup_ledger, budget, keys, move_ledger, prune_ledger
from reticent.cli.plan import plan
from reticent.cli.profiling import describe, drift, synthesize
from reticent.cli.terminal import say, show_messages
from reticent.cli.using import explain, export, predict, report, serve, threshold
from reticent.errors import BudgetError, InputError

BAD_INPUT, BUDGET_REFUSED = 2, 3

# Tracebacks stay plain: a rich one can print the private rows that are held in local variables.
app = typer.Typer(cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(describe, synthesize, drift),
    *(train, evaluate, threshold, pool),
    *(predict, explain, report, export, serve),
    *(init, plan),
    *(teach, guard, certify, audit, audit_privacy),
    *(budget, backup_ledger, move_ledger, prune_ledger),
):
    app.command(cls=Command)(command)
app.add_typer(keys, name="keys")


def _show_version(asked: bool) -> None:
    if asked:
        from reticent import __version__

        print(f"reticent {__version__}")
        raise typer.Exit


@app.callback()
def _reticent(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Train models on sensitive tables with differential privacy, and guard models against adversarial inputs.

    \b
    Examples:
      reticent train patients.csv --target readmitted --epsilon 1 --out model/
      reticent predict model/ new.csv
      reticent evaluate model/ --data test.csv --epsilon 0.5
      reticent report model/
      reticent teach patients.csv --target readmitted --epsilon 1 --out teachers/
      reticent guard train.csv --target label --out guarded/
      reticent budget --dataset patients --cap 3

    Exit status: 0 done, 2 bad input, 3 budget refused or exhausted; 1 for drift, or a failed audit-privacy.
    """


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, no label is lost or stops the output
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        with show_messages():
            try:
                app(arguments, prog_name="reticent")
            finally:
                sys.stdout.flush()  # here, where a failure can still be reported
    except (InputError, BudgetError) as error:
        say(f"Error: {error}")
        sys.exit(BUDGET_REFUSED if isinstance(error, BudgetError) else BAD_INPUT)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):  # which means that the reader, such as `head`, has had enough
            say(f"Error: {error.filename or 'The output'} cannot be used: {error.strerror or error}.")
            sys.exit(BAD_INPUT)
