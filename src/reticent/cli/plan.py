"""reticent plan"""

import math
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from reticent.cli import options
from reticent.cli.options import with_options
from reticent.cli.terminal import show, show_json
from reticent.options.learning import PlanOptions

if TYPE_CHECKING:
    from reticent.api.planning import Forecast, RareOutcome
    from reticent.forecast.routes import Need

_SCORES = {"auc": "an AUC", "r2": "an R²", "concordance": "a concordance"}
_FEW_CASES = 100  # with fewer, the 95% interval of an AUC is over about 0.1 wide


@with_options(PlanOptions)
def plan(given: options.Given, as_json: options.Json = False) -> None:
    """Forecast each method's accuracy, AUC and number of answers. It spends nothing, and reads no private rows.

    \b
    Examples:
      reticent plan --rows 20000 --epsilon 1
      reticent plan --rows 20000 --epsilon 1 --public similar.csv --target readmitted --answers 10000
      reticent plan --rows 20000 --epsilon 1 --task regression
    """
    from reticent.api import planning

    forecast = planning.plan(**given)
    if as_json:
        show_json(asdict(forecast, dict_factory=_with_words_for_infinity))
    else:
        _show_forecast(forecast)


def _with_words_for_infinity(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: "unlimited" if value == math.inf else value for key, value in pairs}


def _show_forecast(forecast: "Forecast") -> None:
    show(f"Estimates for {forecast.rows:,} rows at epsilon {forecast.epsilon:g}, simulated on {forecast.basis}")
    show()
    if forecast.majority_accuracy is None:
        _show_numeric(forecast)
        return
    if forecast.rare:
        _show_risks(forecast, forecast.rare)
    show(f"{'reticent ...':34}{'accuracy':>9}{'answers':>11}{'certified':>11}")
    refusals: dict[str, None] = {}
    for route, outlook in forecast.routes.items():
        note, _, reason = outlook.note.partition(": ")
        refusals |= {reason: None} if reason else {}
        figures = f"{_share(outlook.accuracy):>9}{_count(outlook.answers):>11}{_count(outlook.certified_queries):>11}"
        show(f"{route:34}{figures}   {note}".rstrip())
    show(f"{'(train, with hardly any noise)':34}{_share(forecast.best_accuracy):>9}")
    show(f"{'(always the commonest label)':34}{_share(forecast.majority_accuracy):>9}")
    show()
    caveat = "A small public sample understates what a larger table can teach."
    if "made-up" in forecast.basis:
        caveat = "Made-up labels show only what privacy costs. For real accuracy, give --public and --target."
    closing = [f"Accuracy is that of the answers given. {caveat}", *forecast.budget]
    for paragraph in (*refusals, *map(_sentence, forecast.needs), *closing):
        for line in textwrap.wrap(paragraph, 110, subsequent_indent="  "):
            show(line)


def _show_numeric(forecast: "Forecast") -> None:
    from reticent.evaluation import MEASURES

    outlooks = {**forecast.routes, "(train, with hardly any noise)": forecast.best}
    titles = {**MEASURES["regression"].titles, **MEASURES["survival"].titles}
    names = [name for name in ("r2", "rmse", "concordance") if getattr(forecast.best, name) is not None]
    show(f"{'reticent ...':32}" + "".join(f"{titles[name].name:>13}" for name in names))
    for route, outlook in outlooks.items():
        cells = ["" if (value := getattr(outlook, name)) is None else titles[name].style(value) for name in names]
        show(f"{route:32}{''.join(f'{cell:>13}' for cell in cells)}   {outlook.note if outlook else ''}".rstrip())
    show()
    caveat = "A small public sample understates what a larger table can teach."
    if "made-up" in forecast.basis:
        caveat = "Made-up targets show only what privacy costs. For real figures, give --public and --target."
    for paragraph in (*map(_sentence, forecast.needs), caveat, *forecast.budget):
        for line in textwrap.wrap(paragraph, 110, subsequent_indent="  "):
            show(line)


def _show_risks(forecast: "Forecast", rare: "RareOutcome") -> None:
    from reticent.evaluation.classes import ClassMeasures
    from reticent.forecast.routes import Outlook

    titles = {name: ClassMeasures.titles[name] for name in ("auc", "recall", "precision", "mean_risk", "brier")}
    rate = rare.prevalence
    outlooks = {route: outlook for route, outlook in forecast.routes.items() if outlook.auc is not None}
    outlooks["(train, with hardly any noise)"] = rare.best
    outlooks["(no model)"] = Outlook(auc=0.5, precision=rate, mean_risk=rate, brier=rate * (1 - rate))
    show(f"{'reticent ...':32}" + "".join(f"{title.name:>13}" for title in titles.values()))
    for route, outlook in outlooks.items():
        cells = ["" if (value := getattr(outlook, name)) is None else titles[name].style(value) for name in titles]
        show(f"{route:32}{''.join(f'{cell:>13}' for cell in cells)}".rstrip())
    show()
    meaning = (
        f"{rare.label!r} is rare, so these figures say more than accuracy. It is the label of {rate:.1%} of the rows "
        f"scored, which the mean risk should match. Recall and precision are for flagging the rows whose risk of it is "
        f"above the average, as --threshold {rare.threshold:.15g} does."
    )
    if rare.cases < _FEW_CASES:
        meaning += f" They are rough, since only {rare.cases} of the rows scored have that label."
    for line in textwrap.wrap(meaning, 110, subsequent_indent="  "):
        show(line)
    show()


def _sentence(need: "Need") -> str:
    aim = f"{need.value:.1%} accuracy" if need.goal == "accuracy" else f"{need.value:,} {need.goal.replace('_', ' ')}"
    aim = f"{_SCORES[need.goal]} of {need.value:g}" if need.goal in _SCORES else aim
    ways = [f"about {need.rows:,} rows"] if need.rows else []
    ways += [f"epsilon {need.epsilon:g}"] if need.epsilon else []
    if not ways:
        return f"For {aim} from {need.route}: out of reach on this evidence, at any usual size or epsilon."
    return (
        f"For {aim} from {need.route}: {'met, and it needs only' if need.is_met else 'it needs'} {', or '.join(ways)}."
    )


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _count(value: float | None) -> str:
    return "" if value is None else "unlimited" if value == math.inf else f"{float(f'{value:.2g}'):,.0f}"
