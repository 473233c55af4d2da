"""`guard`: check, fit, calibrate, record, save."""

import hashlib
import math
import numbers
import os
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from reticent.api.charging import Billing
from reticent.api.training import train_with_band
from reticent.atomic import saved_by
from reticent.errors import InputError, listing, require_choice, require_count
from reticent.features.encoding import EmbeddedText
from reticent.features.text_model import TextModel, remembering
from reticent.guards.band.building import FAMILIES
from reticent.guards.building import GatedModel, LabelledRows
from reticent.guards.calibration import BEST, PAPER, GateSettings, measure
from reticent.guards.coverage import HARDLY_EVER, Coverage
from reticent.guards.fitted import ModelOutputs, read_model
from reticent.guards.gate import AUTO, BAND, MARGIN, MARGINS, PROBABILITIES
from reticent.guards.margin import LOGISTIC, MEAN_DIFFERENCE
from reticent.guards.methods import AnyLearner, Family, FittedModel, GuardMethod
from reticent.guards.repeats import without_copies
from reticent.guards.scorers import RawColumns
from reticent.learners.specs import resolve_learner
from reticent.ledger.accounts import Ledger
from reticent.models.guard import Defence, Guard, PublishedScorer
from reticent.models.odds_ratios import OddsRatios
from reticent.models.predictors import Scorecard
from reticent.models.student import Head, Student
from reticent.options.learning import GuardOptions, TrainOptions
from reticent.options.option import takes
from reticent.progress import log
from reticent.store.fitted import load_fitted
from reticent.store.folder import save
from reticent.tables import (
    Layout,
    NumberColumn,
    Selection,
    Table,
    Target,
    Task,
    TaskRequest,
    TextColumn,
    infer_classes,
    infer_column,
)
from reticent.tables.reading.opening import read_task
from reticent.tables.schema.targets import in_order, is_cut, plain_order, unclear_threshold
from reticent.tables.units import Units, identified_rows

_ROWS_TO_FIND_TEXT = 2000
_LEAST_GAMMA = 1e-3  # a band takes about 7/gamma refits
_NOTICEABLE_SHARE, _NOTICEABLE_INFLATION, _MUCH_NO_EVIDENCE = 0.01, 1.5, 0.05


@takes(GuardOptions)
@saved_by(save)
@remembering()
def guard(options: GuardOptions) -> Any:
    """Make a model that gives no answer where it may be wrong. The result is secret, and is not private.

    With `epsilon` it returns a Student, which is private and safe to publish, and otherwise a secret Guard.
    `fitted` may also be any function from rows to scores; with it, `data` serves only for calibration. Raises
    InputError for bad input, and BudgetError if the data set has a privacy cap.

    >>> guarded = reticent.guard("patients.csv", target="readmitted", dataset="guarded")
    >>> guarded.usage().used
    0
    """
    fitted = options.fitted
    if options.task != Target.kind or options.event is not None:
        raise InputError(
            "A guard withholds labels that may be wrong, so it needs classes. For a number or a time, use "
            "`reticent train` with --task; a number's intervals say how sure it is."
        )
    if options.model is not None and fitted is not None:
        raise InputError("Give a model to fit or a fitted one, and not both.")
    if options.covariance_bound and fitted is not None:
        raise InputError("A covariance bound needs --model naive-bayes, and not a fitted model.")
    aim, gate = _aim(options), _gate(options)
    if options.epsilon is not None:
        return _private_guard(options, options.epsilon)
    _require_positive(ridge=options.ridge, covariance_bound=options.covariance_bound)
    require_count("max-queries", options.max_queries, 10**15)
    if options.score_kind is not None:
        require_choice("kind of score", options.score_kind, (MARGINS, PROBABILITIES))
    if isinstance(fitted, str | os.PathLike):
        fitted = load_fitted(fitted, trust=options.trust)
    published = _published(fitted, options) if isinstance(fitted, Student) else None
    billing = Billing.of(Ledger(options.ledger), options.dataset, options.data)
    table, task = read_task(options.data, billing.request(_request(options, published)))
    account, book = billing.account(), billing.ledger
    book.check(account, task.unit, None)
    if len(task.targets) > 1:
        raise InputError("A guard has one target. Guard each under its own --dataset.")
    if options.text_model is not None:
        task = _with_embedded_text(task, table, options.text_model, is_fitted=fitted is not None)
    if fitted is None:
        classes = in_order(task.classes or infer_classes(table, *task.targets), task.classes, options.positive)
        labelled, knows_positive = Target(task.targets[0], classes), False
        recipe: GuardMethod = _recipe(options, task, labelled)
    else:
        own = published or read_model(fitted, table, task, options.positive, options.score_kind)
        labelled, knows_positive = own.target, own.knows_positive
        recipe = FittedModel(_name_of(fitted), own.scorer, task.features)
        aim = replace(aim, given_threshold=options.threshold or own.threshold)
        if published and options.tau is None:  # noise would hide nothing about it
            aim = replace(aim, tau=0.0)
    _require_clear_decision(options, labelled, knows_positive or bool(task.classes))
    given = _labelled_rows(table, task, labelled)
    rows, inflation = without_copies(given, task.features)
    built: GatedModel = getattr(recipe, gate)(rows, replace(aim, inflation=inflation))
    notes = list(_choices(built, aim, 1 - len(rows.codes) / len(given.codes), inflation))
    noisy_rates, plain_rates = measure(built.gate, built.readings, built.pilot.codes)
    coverage, certified = Coverage.of(built, labelled), built.certified_queries(aim.gamma)
    for warning in (*notes, *_warnings(built, coverage, aim)):
        log.warning("%s", warning)
    defence = Defence(
        name=recipe.name,
        target=labelled,
        scorer=built.scorer,
        gate=built.gate,
        evidence=built.evidence,
        uncertified=built.uncertified,
        noisy_rates=noisy_rates,
        plain_rates=plain_rates,
        pilot_rows=len(built.pilot.codes),
        max_queries=options.max_queries or (int(certified) if 0 < certified < math.inf else None),
        dataset=account,
        release=book.charge(account, task.unit, None, "guard").id,
        fingerprint=hashlib.sha256(built.gate.identity + built.scorer.identity).hexdigest(),
        layout=_layout(task, built),
        gamma=aim.gamma,
        ridge=options.ridge,
        no_response=aim.no_response,
        hides_scores=options.hide_scores,
        coverage=coverage,
        no_response_needed=built.no_response_needed,
        note=" ".join([*notes, built.note]).strip(),
    )
    guarded = Guard.registered(defence, book)
    return guarded


def _private_guard(options: GuardOptions, epsilon: float) -> Student:
    shared = "data out unit dataset features exclude ledger classes schema threshold positive delta"
    allowed = {"gamma": options.gamma, "epsilon": epsilon, "target": options.target, "table": options.table}
    allowed |= {name: getattr(options, name) for name in shared.split()}
    allowed |= {"gate": BAND} if options.gate == BAND else {}
    allowed |= {"model": options.model} if options.model in ("logistic", OddsRatios.name) else {}
    for part in fields(options):
        if part.name not in allowed and getattr(options, part.name) != part.default:
            flag = "--" + part.name.replace("_", "-")
            raise InputError(f"A private guard is a logistic model behind a band, and takes no {flag}. Leave it out.")
    given = {name: getattr(options, name) for name in shared.split()}
    student = train_with_band(TrainOptions(epsilon=epsilon, target=options.target or (), **given), options.gamma)
    (head,), rows = student.heads, student.usual_rows()
    if options.threshold is None:
        risks = head.outputs(student.encoder, rows).mean(axis=0)
        codes, rare = student.prepare(rows).by_target[head.target.name].codes, risks.argmin()
        if (codes == rare).mean() < HARDLY_EVER * risks[rare] and (codes == 1 - rare).any():
            share = float(f"{risks[rare]:.2g}")
            log.warning(
                "At a threshold of a half it would hardly ever give the rarer class, so it takes that class's share."
            )
            weights = np.array([share, 1 - share])[:: 1 if rare else -1]
            student = replace(student, heads=(replace(head, class_weights=weights),))  # type: ignore[type-var]
    return student


def _with_embedded_text(task: Task, table: Table, spec: str, *, is_fitted: bool) -> Task:
    if is_fitted:
        raise InputError("A fitted model reads text in its own way. Leave out --text-model.")
    text, some = EmbeddedText(TextModel.named(spec)), table.take(np.arange(min(len(table), _ROWS_TO_FIND_TEXT)))
    found = [name for name, column in task.features.items() if (column or infer_column(some, name)) == TextColumn()]
    if not found:
        raise InputError("No column holds text. Declare it in --schema, or leave out --text-model.")
    return replace(task, features={**task.features, **dict.fromkeys(found, text)})


def _aim(options: GuardOptions) -> GateSettings:
    shares = {"no-response rate": options.no_response, "threshold": options.threshold, "gamma": options.gamma}
    for name, share in shares.items():
        if share is not None and not (isinstance(share, numbers.Real) and 0 < share < 1):
            raise InputError(f"The {name} must lie strictly between 0 and 1, not {share!r}. Try 0.1.")
    if options.gamma < _LEAST_GAMMA:
        raise InputError(f"A guard's gamma must be {_LEAST_GAMMA:g} or more: resampling cannot vouch for less.")
    tau = BEST if options.tau is None else options.tau
    if isinstance(tau, str):
        require_choice("tau", tau, (BEST, PAPER))
    _require_positive(alpha=options.alpha, tau=None if isinstance(tau, str) else tau)
    return GateSettings(options.no_response, options.alpha, tau, options.threshold, options.gamma, options.max_queries)


def _gate(options: GuardOptions) -> str:
    """Some options belong to one gate, and select it."""
    require_choice("gate", options.gate, (AUTO, BAND, MARGIN))
    margin = {"--alpha": options.alpha, "--tau": options.tau, "--covariance-bound": options.covariance_bound}
    given = [flag for flag, value in margin.items() if value is not None]
    wanted = {MARGIN: given[0]} if given else {}
    wanted |= {} if options.fitted is not None or not is_cut(options.threshold) else {BAND: "--threshold"}
    wanted |= {} if options.gate == AUTO else {options.gate: f"--gate {options.gate}"}
    if len(wanted) > 1:
        raise InputError(f"{wanted[MARGIN]} needs the margin gate, and {wanted[BAND]} the band. Leave one out.")
    return next(iter(wanted), AUTO)


def _published(student: Student, options: GuardOptions) -> ModelOutputs:
    heads = {head.target.name: head for head in student.heads if isinstance(head, Head)}
    if not heads:
        raise InputError("This model predicts a number or a time, and a guard needs classes.")
    if options.target is None and len(heads) > 1:
        raise InputError(f"The model predicts {listing(heads)}. Choose one with --target.")
    require_choice("target of the model:", chosen := options.target or next(iter(heads)), tuple(heads))
    selection = Selection.of(options.features, options.exclude)
    if barred := [name for name in student.columns if not selection.allows(name)]:
        raise InputError(f"The model reads {barred[0]!r}, so that column cannot be left out. Train it again without.")
    head = heads[chosen].deciding(options.threshold, options.positive)
    return ModelOutputs(PublishedScorer(replace(student, heads=(head,))), head.target, head.threshold or 0.5, True)


def _request(options: GuardOptions, published: ModelOutputs | None) -> TaskRequest:
    if published:
        return TaskRequest(
            published.target.name, options.unit, model=replace(published.scorer.student.expected, targets=())
        )
    if options.target is None:
        raise InputError("Name the column to predict with --target.")
    selection = Selection.of(options.features, options.exclude)
    return TaskRequest(options.target, options.unit, options.classes, options.schema, selection=selection)


def _require_clear_decision(options: GuardOptions, target: Target, is_order_chosen: bool) -> None:
    if (options.threshold, options.positive) != (None, None) and len(target.classes) > 2:
        raise InputError(f"--threshold and --positive are for two classes, and there are {len(target.classes)}.")
    is_clear = is_order_chosen or options.positive is not None or plain_order(target.classes)
    if is_cut(options.threshold) and not is_clear:
        raise unclear_threshold(f"the labels in {target.name!r}")


def _name_of(fitted: Any) -> str:
    if isinstance(fitted, Student):
        return f"published {fitted.summary()['model']} model"
    return str(getattr(fitted, "__name__", type(fitted).__name__))


def _recipe(options: GuardOptions, task: Task, target: Target) -> GuardMethod:
    spec = LOGISTIC if options.model is None else options.model
    is_family = isinstance(spec, str) and spec in FAMILIES
    if isinstance(spec, str) and spec == Scorecard.name:
        raise InputError(
            "A scorecard is made by `reticent train --model scorecard`; guard it by giving its folder as --fitted. "
            "The nearest model with a certificate is --model additive."
        )
    if options.covariance_bound and not (is_family and spec == MEAN_DIFFERENCE and _has_declared_ranges(task)):
        raise InputError("A covariance bound needs --model naive-bayes, and a --schema with every column's range.")
    if is_family and options.score_kind == PROBABILITIES:
        raise InputError(f"The certified model `{spec}` is guarded by its margins. Leave out --score-kind.")
    if is_family:
        return Family(spec, target, task.features, options.ridge, options.covariance_bound)
    return AnyLearner(resolve_learner(spec, "student"), target, task.features, options.score_kind)


def _choices(built: GatedModel, aim: GateSettings, copied: float, inflation: float) -> Iterator[str]:
    """What was decided for the user. These and the warnings are logged, so they hold no cell and no count of rows."""
    if copied >= _NOTICEABLE_SHARE:
        yield f"{copied:.0%} of the rows are copies of others, and are left out."
    if inflation >= _NOTICEABLE_INFLATION and built.evidence:
        yield (
            "Equal rows share their labels more than the model explains, as copies would, so the certificate allows "
            f"for {inflation**0.5:.2g} times the error."
        )
    if built.scorer.support and (left_out := built.scorer.support.left_out):
        yield f"The model leaves out {listing(left_out, 4)}, whose values are nearly all too rare to learn from."
    if (threshold := built.gate.threshold) != aim.threshold:
        yield (
            "At a threshold of a half this guard would give only the common class. So it gives the rare one from its "
            f"share of the rows, {100 * min(threshold, 1 - threshold):.2g}%, up: that answer means a risk above the "
            "average. Give --threshold 0.5 for the likelier class."
        )


def _warnings(built: GatedModel, coverage: Coverage, aim: GateSettings) -> Iterator[str]:
    if (rate := built.no_response) > max(0.5, 2 * aim.rate):
        remedy = "Its scores may be nearly all alike."
        if aim.alpha:
            scale = "These scores are probabilities, so alpha must be below 1. " * (built.gate.kind == PROBABILITIES)
            remedy = f"{scale}Lower --alpha, or leave it out."
        elif built.evidence and not built.uncertified:
            remedy = (
                "Its certificate needs that. Add rows, drop columns, or give up the certificate with --no-response."
            )
        yield f"This guard will hardly ever answer: {rate:.0%} of held-out rows get no response. {remedy}"
    if coverage.unknown_columns and (coverage.no_evidence or 0) >= _MUCH_NO_EVIDENCE:
        yield (
            f"{coverage.no_evidence:.0%} of held-out rows get no response because the fit has no evidence on their "
            f"cells of {listing(coverage.unknown_columns, 4)}. Merge rare values, or ignore the column in --schema."
        )
    if coverage.warning:
        remedy = " For a rare outcome, use the band gate with another --threshold." * (len(coverage.by_class) == 2)
        yield f"On the held-out rows, some class is hardly ever this guard's answer.{remedy}"
    if built.no_response_needed:
        yield (
            f"No certificate fits in a no-response rate of {aim.rate:.1%}. "
            f"One would at about {built.no_response_needed:.1%}."
        )


def _require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, numbers.Real) and 1e-30 < value < 1e30):
            raise InputError(f"{name.replace('_', '-')} must be a positive number, not {value!r}.")


def _labelled_rows(table: Table, task: Task, target: Target) -> LabelledRows:
    """With a unit, one random row of each: certificates need independent rows, and a file may be sorted."""
    table = identified_rows(table, task.unit)
    if task.unit:
        order = np.random.default_rng(0).permutation(len(table))
        table = table.take(np.sort(order[np.unique(Units.of(table, task.unit).of_row[order], return_index=True)[1]]))
    codes = target.codes(table)
    if (codes < 0).all():
        raise InputError(f"No label in {target.name!r} is among the classes {list(target.classes)}. Check --classes.")
    if share := float((codes < 0).mean()):
        log.warning("%s of the rows are left out: %r is missing or not a listed class.", _percent(share), target.name)
    return LabelledRows(table, codes).where(codes >= 0)


def _percent(share: float) -> str:
    """Too rough to give away a count of rows."""
    return "Under 1%" if share < _NOTICEABLE_SHARE else f"{share:.0%}"


def _has_declared_ranges(task: Task) -> bool:
    return all(isinstance(column, NumberColumn) and column.bounds for column in task.features.values())


def _layout(task: Task, built: GatedModel) -> Layout:
    inputs = built.scorer.inputs
    if not isinstance(inputs, RawColumns):
        return task.layout
    words = [name for name, is_number in zip(inputs.names, inputs.is_number, strict=True) if not is_number]
    return replace(task.layout, verbatim=(*task.layout.verbatim, *words))
