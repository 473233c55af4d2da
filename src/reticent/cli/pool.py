"""reticent pool"""

from reticent.cli import options
from reticent.cli.declared import with_options
from reticent.cli.sources import show_sources
from reticent.cli.terminal import show, show_decision, show_json
from reticent.options.pooling import PoolOptions


@with_options(PoolOptions, out=...)
def pool(given: options.Given, as_json: options.Json = False) -> None:
    """Combine published models from several sites or months into one. It spends nothing, and needs no rows.

    \b
    Examples:
      reticent pool north/ south/ east/ --out pooled/
    """
    from reticent.api import pooling

    student = pooling.pool(**given)
    if as_json:
        show_json({**student.summary(), "out": str(given["out"])})
        return
    receipt = student.receipt
    show(f"Model      {given['out']}, {'safe' if receipt.private else 'not safe'} to publish")
    show_sources(receipt)
    show("Charged    nothing")
    show(f"Method     {receipt.method} ({receipt.reason})")
    show_decision(student)
