"""From a paid run to a panel of teachers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.made_up import rows_from_schema
from reticent.learners.specs import TeacherTask
from reticent.learners.trial import LearnerTrial
from reticent.models.teachers import StoredTeachers
from reticent.privacy import SecretTeachers
from reticent.privacy.workers.processes import workers_for
from reticent.profiles.columns import buy_prose
from reticent.profiles.reference import Reference
from reticent.profiles.synthetic import fitting_columns
from reticent.runs.run import Run
from reticent.tables import Column, NumberTarget, Table, TextColumn, VectorColumn
from reticent.tables.reading.intake import columns_to_declare
from reticent.targets.number_calibration import buy_mean_residual
from reticent.targets.numbers import Numbers
from reticent.targets.outcome import Outcome
from reticent.training.rules import RULES, TableFacts
from reticent.training.settings import TrainingSettings
from reticent.training.student import train_student

# Kept teachers for a number. Each votes for the level nearest its prediction, and the mean vote is released.

LEVELS = 33
_TAIL = 0.015  # left out at each end, since the noise grows with the range
_SHIFT_SHARE = 0.03


@dataclass(frozen=True)
class LevelTarget(NumberTarget):
    """Its classes are evenly spaced numbers."""

    @property
    def levels(self) -> np.ndarray:
        return np.array(self.classes, dtype=float)

    def codes(self, table: Table) -> np.ndarray:
        values, levels = self.values(table), self.levels
        return np.where(np.isnan(values), -1, np.searchsorted((levels[1:] + levels[:-1]) / 2, values))


def buy_levels(run: Run, outcome: Numbers) -> tuple[LevelTarget, tuple[float, float]]:
    """With the answers for a mean vote at each end. They are shifted by the mean of what the levels cut off."""
    low, high = outcome.distribution.quantiles(np.array([_TAIL, 1 - _TAIL])).tolist()
    high = max(high, low + outcome.warp.width / 10)
    target = replace(
        LevelTarget(**vars(outcome.target)), classes=tuple(map(repr, np.linspace(low, high, LEVELS).tolist()))
    )

    def cut_off(rows: Table) -> np.ndarray:
        return np.asarray(target.values(rows) - target.levels[target.codes(rows)])

    shift = buy_mean_residual(run.held, _SHIFT_SHARE / len(run.outcomes), cut_off, (high - low) / 10, outcome.long_side)
    return target, (low + shift, high + shift)


# Making kept teachers favour some classes. A rule releases only their vote, so the decision must move inside them.

_RARE = 0.1
_FAVOURED_ROWS = 2  # that a shard should hold, on average
_FEWEST_TEACHERS = 300  # with fewer, the budget pays for hardly any close votes


def with_rare_class_favoured(run: Run, recipe: TrainingSettings) -> TrainingSettings:
    """Left alone, small teachers all vote against a rare class, and the whole budget buys one answer for everyone."""
    counts, target = run.outcomes[0].counts, run.outcomes[0].target
    is_decided = recipe.threshold is not None or recipe.class_weight is not None or recipe.request.soft
    # Certified teachers may share nothing that was bought.
    if (
        is_decided
        or recipe.request.alpha
        or len(run.outcomes) > 1
        or len(counts) != 2
        or (share := counts.min() / counts.sum()) >= _RARE
    ):
        return recipe
    rare = target.classes[int(counts.argmin())]
    if share * run.total.value < (recipe.request.teachers or _FEWEST_TEACHERS):
        run.note(
            f"Too few units have the label {rare!r} for teachers to learn it, so expect no such answer. Try train."
        )
        return recipe
    run.note(
        f"Only about {share:.0%} of units have the label {rare!r}, so the classes are balanced: that answer means a "
        "risk above the average. Set another cut with --threshold; 0.5 gives the likelier class."
    )
    return replace(recipe, class_weight="balanced")


def learning_chances(run: Run, recipe: TrainingSettings, outcome: Outcome) -> np.ndarray:
    """For each class, the chance that a teacher learns from one of its rows."""
    if misfit := recipe.misfit(outcome.target.classes):
        run.note(f"{misfit} That part of the decision rule is ignored.")
    weights = recipe.class_weights(outcome)
    return np.asarray(weights / weights.max())


def shard_for(chances: np.ndarray, counts: np.ndarray, units: float, least_rows: float) -> float:
    """The least number of units for a teacher that needs `least_rows` once some have been left out."""
    if chances.min() == 1:
        return least_rows
    shares = counts / counts.sum()
    wanted = min(_FAVOURED_ROWS / shares[chances.argmax()], units / _FEWEST_TEACHERS)
    return float(max(wanted, least_rows / (shares @ chances)))


# From a paid run to a panel of teachers.


def teach_teachers(
    run: Run, recipe: TrainingSettings, trial: LearnerTrial | None, fallback_share: float, public: Reference | None
) -> StoredTeachers:
    """`trial` is that of the user's learner, and `fallback_share` is the share of the budget for a student."""
    request, budget, targets = recipe.request, run.budget, tuple(outcome.target for outcome in run.outcomes)
    features = dict(run.task.features)
    if recipe.profile:
        features |= {
            name: bins.column for name, bins in fitting_columns(run, recipe.profile).items() if not features[name]
        }
    if recipe.representation.text_model and not (public or request.alpha):  # certified teachers may share nothing
        undeclared = [name for name, column in features.items() if column is None]
        features |= dict.fromkeys(buy_prose(run.held, undeclared, run.count.value), TextColumn())
    least_rows, voted, spans, chances = trial.least_shard if trial else 0, targets, (), {}
    if numbers := [outcome for outcome in run.outcomes if isinstance(outcome, Numbers)]:
        voted, spans = zip(*(buy_levels(run, outcome) for outcome in numbers), strict=True)
        facts = TableFacts(run.total.value, [2], least_rows, are_numbers=True)
    else:
        recipe = with_rare_class_favoured(run, recipe)
        chances = {outcome.target.name: learning_chances(run, recipe, outcome) for outcome in run.outcomes}
        shards = (shard_for(chances[o.target.name], o.counts, run.total.value, least_rows) for o in run.outcomes)
        facts = TableFacts(run.total.value, [len(target.classes) for target in targets], max(shards))
    rule, fallback = RULES[request.rule].buy(request, facts, budget, budget.share_left * (1 - fallback_share)), None
    if fallback_share:
        budget.rebase()
        decision = TrainingSettings(class_weight=recipe.class_weight, threshold=recipe.threshold)
        fallback = train_student(
            run, replace(decision, representation=recipe.representation, profile=recipe.profile), public
        )
    columns, fixed = teachers_columns(features, public, recipe.representation, run.entropy.generator())
    run.held.tell_operator(partial(columns_to_declare, [name for name, column in columns.items() if column is None]))
    jobs = workers_for(recipe.jobs, trial.seconds * rule.teachers * len(targets) if trial else 0)
    lesson = TeacherTask(columns, fixed, voted, trial.learner if trial else None, chances)
    secret = SecretTeachers.fit(run.data, rule, lesson, jobs, len(run.parts))
    name = trial.learner.name if trial else "logistic or tree"
    reason = f"{rule.teachers} {name} teachers{run.describe_part(rule.teachers)}"
    receipt = run.receipt(rule.name, reason, rule.teachers, rules=(rule,))
    if recipe.profile:
        receipt = recipe.profile.under(receipt)
        fallback = fallback and replace(fallback, receipt=recipe.profile.under(fallback.receipt))
    is_known = not trial or bool(trial.learner.short_name)
    return StoredTeachers(secret, targets, rule, fallback, receipt, is_known, spans)


def teachers_columns(
    features: Mapping[str, Column | None],
    public: Reference | None,
    asked: Representation,
    generator: np.random.Generator,
) -> tuple[dict[str, Column | None], Encoder | None]:
    """The columns that teachers prepare for themselves, and one encoder for text and vectors, which they cannot."""
    known = dict(features)
    if public:
        known |= {name: column for name, column in public.schema.items() if isinstance(column, TextColumn)}
    bulky = {name: column for name, column in known.items() if isinstance(column, TextColumn | VectorColumn)}
    single = {name: column for name, column in known.items() if name not in bulky}
    if not bulky:
        return single, None
    if public:
        return single, Encoder(tuple(column for column in public.encoder.columns if column.name in bulky))
    return single, fit_encoder(bulky, rows_from_schema(bulky, 10, generator), asked, made_up=True)
