"""How each kind of figure is shown, and when it is withheld because it is mostly noise."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from reticent.evaluation.intervals import Interval
from reticent.figure import WITHHELD, Figure

# The furthest that an interval may reach from its estimate.
REACH_OF_A_SHARE = 0.2
REACH_OF_A_RANKING = 0.15  # models that are of any use lie between a half and 1
TOO_FEW = "too few to tell"


class Title(NamedTuple):
    name: str
    meaning: str
    baseline: str = ""  # where its baseline comes from
    style: Callable[[float], str] = "{:.1%}".format
    reach: float = REACH_OF_A_SHARE
    yardstick: str | None = None  # for an amount, the figure that its `reach` is a share of
    is_minor: bool = False  # the report leaves it out of its tables of groups, which must fit a page

    def published(self, found: Interval, yardstick: float = 1.0) -> Figure:
        """A share is judged by its further end, since noise that drives it to 0 or 1 cuts the other one short.

        An amount is judged by its nearer end, since a long tail may lengthen the other, and that is no noise.
        """
        if (min if self.yardstick else max)(found.value - found.low, found.high - found.value) > self.reach * yardstick:
            return WITHHELD
        return as_figure(found)

    def parts(self, figure: Figure, to: str = " to ") -> tuple[str, str]:
        """The estimate and its interval. With an end missing, the estimate is not to be trusted either."""
        if figure.low is not None and figure.high is not None and figure.value is not None:
            return self.style(figure.value), f"{self.style(figure.low)}{to}{self.style(figure.high)}"
        if figure.low is not None:
            return f"at least {self.style(figure.low)}", "no upper limit"
        if figure.high is not None:
            return f"at most {self.style(figure.high)}", "no lower limit"
        return TOO_FEW, ""

    def show(self, figure: Figure) -> str:
        estimate, interval = self.parts(figure)
        return f"{estimate} ({interval})" if interval else estimate

    def show_baseline(self, figure: Figure) -> str:
        return "" if figure.baseline is None else f"{self.style(figure.baseline)}, {self.baseline}"


SHARE = Title("", "")


def as_figure(found: Interval) -> Figure:
    low, high = (float(end) if math.isfinite(end) else None for end in (found.low, found.high))
    return Figure(float(found.value), low, high, None if found.baseline is None else float(found.baseline))


def published(found: Mapping[str, Interval], titles: Mapping[str, Title]) -> dict[str, Figure]:
    return {
        name: titles[name].published(own, found[other].value if (other := titles[name].yardstick) else 1)
        for name, own in found.items()
    }
