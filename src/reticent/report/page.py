"""The report as one HTML page. It has no script, loads nothing, and shows users' text as text."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import jinja2
from markupsafe import Markup

from reticent import __version__
from reticent.accounting.curves import best_guess, most_caught
from reticent.evaluation import MEASURES
from reticent.evaluation.classes import ClassMeasures
from reticent.evaluation.figures import group_name, rows_measured
from reticent.evaluation.first_format import sound_estimates
from reticent.evaluation.numbers import amount
from reticent.guards.certificate import Certificate
from reticent.ledger.accounts import Account
from reticent.ledger.admission import describe_cap, describe_room
from reticent.models.points import Explanation, few_levels, how_to_read
from reticent.progress import plain
from reticent.report.sign_off import ShownEvaluation, Threshold, Use
from reticent.report.spending import budget_shares, describe_lineage
from reticent.runs.receipt import Receipt

SIGNATURE = b'<meta name="generator" content="reticent'


@dataclass(frozen=True)
class Facts:
    """Declared or paid for, and so fit to publish; in the operator's version, also what a guard knows of its rows."""

    name: str
    kind: str
    dataset: str
    release: str
    receipt: Receipt | None  # None for a guard
    account: Account | None  # None if the ledger does not know the model
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()  # the columns that the user left out
    certificate: Certificate | None = None
    use: Use = field(default_factory=Use)
    checksum: str | None = None  # of its folder
    thresholds: tuple[Threshold, ...] = ()
    measured: ShownEvaluation | None = None
    scorecard: Explanation | None = None
    scorecard_plot: bytes = b""
    numeric: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # what was bought about each such target


@dataclass(frozen=True)
class Secret:
    """For the operator only. The template is given none of it unless that version is asked for."""

    usage: Any = None
    scores: Any = None
    defence: Any = None
    audit: Mapping[str, Any] | None = None
    attack_plot: bytes = b""


def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("reticent.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"at_most": _at_most, "percent": "{:.1%}".format, "count": _count, "exact": _exact}
    templates.filters["png"] = lambda image: f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return templates.get_template(name)


def render(facts: Facts, secret: Secret | None) -> str:
    receipt = facts.receipt
    return template("page.html").render(
        vars(facts),
        secret=secret,
        is_private=bool(receipt and receipt.private),
        is_bounded=bool(facts.account and facts.account.epsilon_spent < math.inf),
        shares=budget_shares(receipt, answers_queries=facts.kind == "teachers") if receipt else {},
        is_pooled=bool(receipt and not receipt.own_run),
        describe_lineage=describe_lineage,
        describe_cap=describe_cap,
        describe_room=describe_room,
        sound_estimates=sound_estimates,
        class_titles=ClassMeasures.titles,
        titles_by_kind={kind: measures.titles for kind, measures in MEASURES.items()},
        amount=amount,
        few_levels=few_levels,
        how_to_read=how_to_read,
        group_name=group_name,
        rows_measured=rows_measured,
        best_guess=best_guess,
        most_caught=most_caught,
        version=__version__,
        today=datetime.now(UTC).date().isoformat(),
    )


def _at_most(share: float) -> str:
    """A bound is rounded up, so that the printed one holds too."""
    return f"{min(math.ceil(1000 * share), 1000) / 10:g}%"


def _count(value: float | None) -> str:
    return "unlimited" if value in (None, math.inf) else f"{value:,.0f}"


def _exact(value: float) -> str:
    return repr(value).removesuffix(".0")
