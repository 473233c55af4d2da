"""The steps of `train` that differ when it starts from an earlier model."""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from reticent.combining import adding
from reticent.combining.adding import level_of, readings_of, signal_of
from reticent.combining.changes import buy_changes, buy_rows
from reticent.combining.columns import Side, SourceColumns, SourceModel, Union
from reticent.combining.origin import ROWS, Origin, knowledge
from reticent.combining.pooling import combine, detailed
from reticent.errors import InputError, listing
from reticent.features.design import Design
from reticent.features.encoding import Encoder, Representation, fit_encoder
from reticent.features.made_up import padded
from reticent.features.unread_cells import columns_of
from reticent.models.head import GradientEvidence
from reticent.models.predictors import KernelModel
from reticent.models.student import Head
from reticent.profiles.reference import STAND_INS, Reference
from reticent.profiles.synthetic import settle_reference
from reticent.runs.receipt import Receipt, Source
from reticent.runs.run import Run
from reticent.tables import Column, IgnoredColumn, Table, Target, Task, TextColumn, VectorColumn
from reticent.targets.classes import by_class
from reticent.targets.outcome import Outcome
from reticent.training import descent
from reticent.training.descent.passes import Descent, Schedule, clip_scale
from reticent.training.descent.posterior import Features, clipping_line, measure, read_passes
from reticent.training.publishing import PASSED_OVER
from reticent.training.scorecard import ScorecardRequest, nearest_scorecard
from reticent.training.settings import Trained, TrainingSettings

# One pass of descent from what is already known, on features scaled by how much each has turned out to matter.

_CLIP = 0.6
_ROUNDS, _REACH, _RIDGE = 20, 0.7, 20
_FOCUS = 0.35  # features are scaled by this power of the variance that was learnt for their weights


def own_signal(run: Run, outcome: Outcome, share: float) -> float:
    curvature = float(outcome.curvature(outcome.baseline[None])[0])
    units = run.total.value * run.mean_weight
    return units * run.budget.mu_of(share) * 2 * curvature


def fit(
    run: Run, reference: Reference, outcome: Outcome, share: float, earlier: SourceModel, *, is_additive: bool
) -> Trained:
    """The model rests on the earlier evidence and the new. The evidence that is returned is the new alone."""
    load = clip_scale(run)
    own, known, generator = own_signal(run, outcome, share) / load, readings_of([earlier]), run.entropy.generator()
    signal = math.hypot(own, signal_of([earlier]))
    features = Features(reference.encoder, reference.rows, signal, level_of([earlier]))
    kernel = None if is_additive else features.kernel(known, generator)
    before, points = features.posterior(measure(known, kernel), kernel), features.points
    outputs = before.outputs(points)
    curvatures = outcome.curvature(outputs) + 1e-6

    matrix = features.basis.matrix * before.shrunk.priors[: features.basis.matrix.shape[1]] ** _FOCUS
    matrix *= math.sqrt((features.variance + 1e-12) / ((points @ matrix).var(axis=0).sum() + 1e-12))
    basis = features.basis._replace(matrix=matrix.astype(np.float32))
    design = Design.fit(basis, kernel, points, 0.2 + 0.8 * curvatures / curvatures.mean(), _RIDGE / signal, 400)

    clip = _CLIP * load
    stretch, shift = clipping_line(outcome, outputs, clip)
    whitened = design.raw(points) @ design.whiten
    gram = (whitened.T @ whitened).astype(np.float64) + 1e-5 * len(points) * np.eye(whitened.shape[1])
    start = scipy.linalg.solve(gram, whitened.T @ (stretch * outputs + shift - outcome.baseline), assume_a="pos")
    reach = _REACH * min(own / 500, 100) ** 0.15 * (own / signal) ** 0.25
    descent = Descent(run, reference, outcome)
    paid = descent.run(design, start, Schedule(share, _ROUNDS, reach, _CLIP, 0.5), float(curvatures.mean()))

    new = read_passes(str(run.budget.release), [paid], outcome, points, outputs)
    model = features.best(measure([*known, new], kernel), kernel).model.mixed(by_class(np.eye(1)))
    scored = descent.scored(model.logits_at)
    return Trained(
        model, scored, "one pass from the earlier weights", evidence=GradientEvidence((measure([new], kernel),))
    )


# The steps of `train` that differ when it starts from an earlier model.

# With more signal than this, a run can test for interactions by itself, and fit a larger kernel than evidence holds.
_MOST_SIGNAL_FOR_ONE_PASS = 1000
_MOST_WEIGHT = 0.9  # of this run's rows. The earlier ones must still cover what their evidence is about
_GROWTH_TO_LOOK_AGAIN = 1.5  # in what a run knows, for columns whose values were all too rare


class Start:
    """It is the run's `Trainer` too. Its steps come in the order in which they are written."""

    _view: SourceColumns  # of the earlier model's rows
    _rows: Table  # like this run's own

    def __init__(self, origin: Origin, task: Task, recipe: TrainingSettings, *, has_public_rows: bool) -> None:
        """Refuses what it can before the charge."""
        self.origin, self.classes = origin, {target.name: target.classes for target in origin.student.targets}
        self._columns = {name: column or TextColumn() for name, column in columns_of(origin.student.encoder).items()}
        if task.kind != origin.student.targets[0].kind:
            raise InputError(f"{origin.name} is a classifier, and this run's task is {task.kind}. Leave out --from.")
        origin.require_targets(dict.fromkeys(task.targets, task.classes), "this run")
        for classes in self.classes.values():
            if misfit := recipe.misfit(classes) or (recipe.scorecard and recipe.scorecard.misfit(classes)):
                raise InputError(misfit)
        if recipe.method == "votes" or recipe.asks_for_votes:
            raise InputError(
                "Only descent can start from an earlier model. Leave out --from, or the teachers' options."
            )
        if task.unit is None and (ids := [one.unit for one in origin.sources if one.unit in task.features]):
            raise InputError(
                f"{origin.name} protects all rows with one {ids[0]!r}, and this run would learn from that column. "
                f"Pass --unit {ids[0]}."
            )
        if not task.buys_names and not self._columns.keys() & task.features.keys():
            raise InputError(
                f"{origin.name} reads {listing(self._columns, 4)}, and these rows have none of its columns. Name the "
                "columns as they were named, or leave out --from."
            )
        for name, column in {**task.unnamed, **task.features}.items():
            if isinstance(column, VectorColumn) or isinstance(self._columns.get(name), VectorColumn):
                if getattr(column, "shape", 0) != getattr(self._columns.get(name), "shape", 1):
                    raise InputError(f"{origin.name} does not read vectors like those in {name!r}. Leave out --from.")
                if has_public_rows:
                    raise InputError(f"The vectors in {name!r} keep their earlier features. Leave out --public.")
        own, given = origin.student.encoder.text_model, recipe.representation.text_model
        if given and (own is None or own.checksum != given.checksum):
            raise InputError(f"{origin.name} was not trained with this text model. Leave out --text-model or --from.")
        if own and has_public_rows:
            raise InputError("Text keeps its earlier features. Leave out --public.")
        if recipe.representation.extractor is not None or recipe.representation.graph:
            raise InputError("A model that is continued keeps its features. Leave out --extractor and --graph.")

    def reference(self, run: Run, public: Reference | None) -> Reference:
        """Its rows are a mixture of the earlier model's and of this run's, by what each knows."""
        origin, declared = self.origin, run.task.features
        known = {n: c for n, c in self._columns.items() if n in declared and _agrees(declared[n], c)}
        fixed = {name: column for name, column in declared.items() if column and _is_complete(column)}
        if gone := [name for name in self._columns if name not in declared and run.task.selection.allows(name)]:
            run.note(f"These rows lack {listing(gone)}, which {origin.name} read. The new model does without.")
        retyped: list[str] = []
        if public:
            new = settle_reference(run, public, Representation())
        else:
            new, retyped = self._bought(run, known | {name: fixed[name] for name in known if name in fixed})
        kept = Encoder(tuple(c for c in origin.student.encoder.columns if c.name in known and c.name not in retyped))
        # This run's rows already build on the earlier ones, so they count for more than its share of what is known.
        weight = min(_MOST_WEIGHT, 1.6 * math.sqrt(self._novelty(run)))
        sides = [Side(origin.name, kept, origin.rows, 1 - weight), Side("this run", new.encoder, new.rows, weight)]
        names = [name for name in declared if name in kept.names or name in new.encoder.names]
        union = Union.of(sides, names, run.entropy.generator(), fixed)
        for message in union.notes:
            run.note(message)
        self._view, ignored = union.views[0], {name: column for name, column in new.schema.items() if name not in names}
        self._rows = padded(union.views[1].rows, ROWS, run.entropy.generator())
        where = f"{new.origin} and the earlier model"
        return replace(union.reference, schema=union.reference.schema | ignored, origin=where)

    def adapt(self, run: Run, reference: Reference, share: float) -> Reference:
        return detailed(reference, (*self.origin.sources, _own(run)), max(map(len, self.classes.values())))

    def fit(self, run: Run, recipe: TrainingSettings, reference: Reference, outcome: Outcome, share: float) -> Trained:
        earlier, reference = self._member(reference, outcome), replace(reference, rows=self._rows)
        if adding.can_add([earlier]) and own_signal(run, outcome, share) < _MOST_SIGNAL_FOR_ONE_PASS:
            return fit(run, reference, outcome, share, earlier, is_additive=bool(recipe.scorecard))
        return descent.fit(run, recipe, reference, outcome, share)

    def joined(
        self,
        run: Run,
        recipe: TrainingSettings,
        reference: Reference,
        outcome: Outcome,
        model: KernelModel,
        evidence: GradientEvidence | None,
    ) -> tuple[KernelModel, GradientEvidence | None]:
        """This run's calibrated model, pooled with the earlier one."""
        encoder, rows, generator = reference.encoder, self._rows, run.entropy.generator()
        earlier = self._member(reference, outcome)
        own = Head(outcome.target, model, recipe.class_weights(outcome), evidence)
        latest = SourceModel(encoder, own, rows, (_own(run),), encoder, SourceColumns(rows, ()), outcome.target)
        model, evidence = combine([earlier, latest], reference, generator, str(run.budget.release))
        if recipe.scorecard:
            request = ScorecardRequest() if recipe.scorecard.misfit(outcome.target.classes) else recipe.scorecard
            return nearest_scorecard(generator, model, reference, request), evidence
        return model, evidence

    def is_order_chosen(self, target: Target) -> bool:
        return self.origin.head(target).is_order_chosen

    def receipt(self, own: Receipt) -> Receipt:
        own = replace(own, reason=f"continued from {self.origin.name}; {own.reason.partition('; ')[2]}")
        return own.resting_on((*self.origin.sources, *own.runs))

    def _member(self, reference: Reference, outcome: Outcome) -> SourceModel:
        origin, target = self.origin, outcome.target
        encoder = origin.student.encoder
        return SourceModel(
            encoder, origin.head(target), origin.rows, origin.learnt_from, reference.encoder, self._view, target
        )

    def _novelty(self, run: Run) -> float:
        """This run's share of what all the runs know."""
        own = knowledge(_own(run), 2)
        return own / (own + sum(knowledge(one, 2) for one in self.origin.sources))

    def _bought(self, run: Run, known: dict[str, Column]) -> tuple[Reference, list[str]]:
        origin = self.origin
        unknown = {name: column for name, column in run.task.features.items() if name not in known}
        if knowledge(_own(run), 2) < _GROWTH_TO_LOOK_AGAIN * max(knowledge(one, 2) for one in origin.sources):
            passed_over = [name for name in origin.passed_over if name in unknown and unknown[name] is None]
            known |= dict.fromkeys(passed_over, PASSED_OVER)
        unknown, novelty = {n: c for n, c in unknown.items() if n not in known}, self._novelty(run)
        found, retyped = buy_changes(run, known, origin.rows, unknown, novelty)
        kept = known.keys() - retyped
        rows = buy_rows(run, found, origin.rows, kept, novelty)
        encodings = {c.name: c for c in origin.student.encoder.columns if c.is_wide and c.name in known}
        others = {n: c for n, c in found.columns.items() if n not in encodings and not isinstance(c, IgnoredColumn)}
        if others:
            encodings |= {c.name: c for c in fit_encoder(others, rows, Representation(), made_up=True).columns}
        return Reference(found.columns, rows, Encoder(tuple(encodings.values())), STAND_INS), retyped


def _own(run: Run) -> Source:
    return run.receipt("", "", None, ()).runs[0]


def _agrees(declared: Column | None, earlier: Column) -> bool:
    is_same_unit = getattr(declared, "unit", "") in ("", getattr(earlier, "unit", ""))
    return declared is None or (type(declared) is type(earlier) and is_same_unit)


def _is_complete(column: Column) -> bool:
    return bool(getattr(column, "bounds", None) or getattr(column, "values", None))
