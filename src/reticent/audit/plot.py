"""Success against queries, one panel for each attack."""

import io

from matplotlib.figure import Figure

from reticent.audit.findings import OPERATOR_ONLY
from reticent.audit.game import Standing

_COLUMNS = 4


def attack_plot(curves: dict[str, dict[str, list[Standing]]]) -> bytes:
    """A PNG, with 95% intervals shaded."""
    rows = max(1, -(-len(curves) // _COLUMNS))
    figure = Figure(figsize=(13, 0.4 + 2.8 * rows), layout="constrained")
    figure.suptitle(OPERATOR_ONLY, fontsize="medium")
    for place, (attack, by_defence) in enumerate(curves.items(), 1):
        panel = figure.add_subplot(
            rows, _COLUMNS, place, title=attack, xlabel="queries for each row", ylim=(-0.02, 1.02)
        )
        for defence, standings in by_defence.items():
            queries = [standing.queries for standing in standings]
            (line,) = panel.plot(queries, [standing.rate for standing in standings], "o-", markersize=4, label=defence)
            lows, highs = zip(*(standing.interval for standing in standings), strict=True)
            panel.fill_between(queries, lows, highs, color=line.get_color(), alpha=0.15)
        if queries[0]:
            panel.set_xscale("log")
        else:
            panel.set_xticks([0])
        if place == 1:
            panel.set_ylabel("share of rows won")
            panel.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    return image.getvalue()
