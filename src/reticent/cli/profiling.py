"""The commands that make or use a profile."""

import typer

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import guarantee_of, show, show_guarantee, show_json, show_table, show_wrapped
from reticent.options.profiles import DescribeOptions, DriftOptions, SynthesizeOptions

CHANGED = 1


@with_options(DescribeOptions, out=...)
def describe(given: options.Given, as_json: options.Json = False) -> None:
    """Look at a table without leaking it. The profile has a page and a Table 1, and is safe to publish.

    \b
    Examples:
      reticent describe patients.csv --epsilon 0.5 --out profile/
      reticent describe patients.csv --epsilon 0.5 --by readmitted --out profile/
    """
    from reticent.api import profiling
    from reticent.report.profile_page import PAGE, TABLE, lines_of

    profile, out = profiling.describe(**given), given["out"]
    if as_json:
        show_json({**profile.summary(), "out": str(out)})
        return
    receipt = profile.receipt
    show(f"Profile    {out}, {'safe' if receipt.private else 'not safe'} to publish")
    show(f"People     about {receipt.noisy_units:,}")
    show_guarantee(receipt)
    show(f"Look at    {out / PAGE} and {out / TABLE}")
    firsts = [(column, lines_of(column)[0]) for column in profile.columns]
    show_table([(column.name, column.type, title, " ".join(cells[0])) for column, (title, cells) in firsts])


@with_options(SynthesizeOptions, out=...)
def synthesize(given: options.Given, as_json: options.Json = False) -> None:
    """Draw made-up rows from a profile. It spends nothing.

    \b
    Examples:
      reticent synthesize profile/ --rows 10000 --out synthetic.csv
      reticent synthesize profile/ --model model/ --rows 10000 --out synthetic.csv
    """
    from reticent.api import profiling

    rows = profiling.synthesize(**given)
    if as_json:
        show_json({"rows": len(rows), "columns": list(rows), "out": str(given["out"])})
        return
    show(f"Wrote {len(rows):,} rows to {given['out']}. They belong to nobody, and nothing was charged.")
    show_wrapped("Good for", "testing code, demonstrations, and trying which kind of model to pay for")
    show_wrapped(
        "Not for", "findings, intervals, rare values, or measuring a model: only the plainest relations are kept"
    )


@with_options(DriftOptions)
def drift(given: options.Given, as_json: options.Json = False) -> None:
    """Name the columns that have changed in new rows. It exits with 1 if any has.

    \b
    Examples:
      reticent drift model/ --data this-quarter.csv --epsilon 0.2
    """
    from reticent.api import profiling

    found = profiling.drift(**given)
    if as_json:
        show_json(found.to_json())
    else:
        show(f"Changed    {len(found.changes)} of {len(found.compared)} columns")
        for change in found.changes:
            show(f"           {change}")
        show(f"Can see    a change in a share of about {100 * found.smallest_seen:.0f} points or more")
        show(f"Guarantee  {guarantee_of(found.together)}")
        show(f"Charged    epsilon {found.receipt.epsilon!r} to the data set {found.receipt.dataset!r}")
        show("           The guarantee also counts the earlier run, whose figures these repeat.")
    if found.changes:
        raise typer.Exit(CHANGED)
