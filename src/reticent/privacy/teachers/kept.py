"""Fitting teachers that are kept, to answer queries later. Each prepares its own columns from its own shard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cloudpickle
import numpy as np

from reticent.features.encoding import Encoder
from reticent.learners.fitting import Fitted
from reticent.learners.specs import Learner, TeacherTask, resolve_learner, thinned, tree_types
from reticent.privacy.dataset import PrivateDataset
from reticent.privacy.rules import Rule, binned_counts
from reticent.privacy.teachers.columns import TeacherColumns, Vocabulary
from reticent.privacy.teachers.ensemble import (
    FRAME,
    MATRIX,
    UNSCALED,
    Ensemble,
    Inputs,
    LoopedTeachers,
    Teacher,
    fuse,
)
from reticent.privacy.teachers.failures import attempt, report_failures
from reticent.privacy.teachers.newton import fit_logistic
from reticent.privacy.teachers.votes import VoteCounts
from reticent.privacy.workers.cluster import Cluster
from reticent.privacy.workers.processes import Workers, in_batches
from reticent.progress import tracked
from reticent.tables import Column, Table
from reticent.user_code import isolated, one_thread

LOGISTIC_STRENGTH = 10.0
_BATCHED = "logistic"
_VOTES_AT_ONCE = 4_000_000


@dataclass(frozen=True, repr=False)
class SecretTeachers:
    _vocabulary: Vocabulary
    _ensembles: tuple[Ensemble, ...]  # one for each target
    _others: tuple["SecretTeachers", ...] = ()  # of further parts

    @classmethod
    def fit(cls, data: PrivateDataset, rule: Rule, lesson: TeacherTask, jobs: int, parts: int = 1) -> "SecretTeachers":
        data._charged()._use(rule, rule.teachers)
        first, *others = (cls._fit_part(*part, lesson, jobs) for part in data._shared_out(rule.teachers, parts))
        return replace(first, _others=tuple(others))

    @classmethod
    def _fit_part(cls, data: PrivateDataset, count: int, lesson: TeacherTask, jobs: int) -> "SecretTeachers":
        (columns, fixed, targets, learner, chances), table, entropy = lesson, data._table(), data.budget.entropy
        assignment, vocabulary = data._shards(count), Vocabulary.of(table, columns, fixed)
        readings = vocabulary.read(table)
        views = [TeacherColumns.of(readings.take(rows), vocabulary) for rows in tracked("Preparing shards", assignment)]
        # Words that no teacher knows, such as every distinct number, are dropped before anything is stored.
        known = np.unique(np.concatenate([view.words for view in views]))
        views = [replace(view, words=np.searchsorted(known, view.words)) for view in views]
        readings, vocabulary = readings.keeping(known, int(vocabulary.starts[-1])), vocabulary.keeping(known)
        ensembles, cells = [], table.select(vocabulary.columns if learner and learner.short_name != _BATCHED else [])
        for target in targets:
            codes, shards, class_count = target.codes(table), [], len(target.classes)
            for rows, view, seed in zip(assignment, views, entropy.below(2**31, len(views)).tolist(), strict=True):
                rows = thinned(rows[codes[rows] >= 0], codes, chances.get(target.name), seed)
                shards.append(Shard(view, Inputs(cells.take(rows), readings.take(rows), vocabulary), codes[rows], seed))
            own = learner and learner.for_classes(target.classes)
            teachers = _fit_target(shards, own, class_count, data._cluster or jobs)
            ensembles.append(fuse(teachers, class_count, readings.numbers.shape[1], len(known)))
        return cls(vocabulary, tuple(ensembles))

    @property
    def schema(self) -> dict[str, Column | None]:
        """Only what was declared. Which words the teachers know is as secret as the rows."""
        vocabulary = self._vocabulary
        return dict.fromkeys(vocabulary.columns) | dict(zip(vocabulary.names, vocabulary.declared, strict=False))

    @property
    def encoder(self) -> Encoder | None:
        """Of text and vectors only; each teacher reads the other columns in its own way."""
        return self._vocabulary.fixed

    @property
    def are_fused(self) -> bool:
        """Whether none is asked through its own learner."""
        return not any(isinstance(p, LoopedTeachers) for own in (self, *self._others) for p in own._ensembles[0].parts)

    def tally(self, queries: Table, rule: Rule) -> VoteCounts:
        """There is a query for each target of each row."""
        counts, count = [], (lambda e, inputs: binned_counts(e.probabilities(inputs))) if rule.soft else Ensemble.counts
        for _, block in queries.blocks(max(1, _VOTES_AT_ONCE // rule.teachers)):
            counts += [one for row in zip(*self._summed(block, count), strict=True) for one in row]
        return VoteCounts(counts, rule)

    def _summed(self, table: Table, count: Callable[[Ensemble, Inputs], np.ndarray]) -> list[np.ndarray]:
        """For each target, over the teachers of all parts."""
        parts = [(own._ensembles, own._read(table)) for own in (self, *self._others)]
        return [np.sum([count(own[at], seen) for own, seen in parts], axis=0) for at in range(len(self._ensembles))]

    def _read(self, table: Table) -> Inputs:
        return Inputs(table, self._vocabulary.read(table, is_query=True), self._vocabulary)


@dataclass(frozen=True)
class Shard:
    """All that one teacher may see."""

    view: TeacherColumns
    inputs: Inputs
    codes: np.ndarray
    seed: int


def _fit_target(shards: list[Shard], learner: Learner | None, class_count: int, jobs: Workers) -> list[Teacher]:
    constant, batched, others = [], [], []
    for shard in shards:
        if len(seen := np.unique(shard.codes)) < 2:
            constant.append(Teacher.constant(int(seen[0]) if len(seen) else shard.seed % class_count, shard.seed))
        elif learner.short_name == _BATCHED if learner else len(shard.view.numbers):
            batched.append(shard)
        else:
            others.append(shard)
    outcomes = list(in_batches(_fit_each, others, jobs, learner or resolve_learner("tree", "teacher"), class_count))
    report_failures([failure for batch in outcomes for _, failure in batch])
    fitted = [teacher for batch in outcomes for teacher, _ in batch]
    together = in_batches(_fit_together, batched, jobs if isinstance(jobs, Cluster) else 1)
    return constant + fitted + [teacher for batch in together for teacher in batch]


def _fit_together(shards: Sequence[Shard]) -> list[Teacher]:
    seen = [np.unique(shard.codes) for shard in shards]
    targets = [
        shard.codes == (own if len(own) > 2 else own[1:])[:, None] for shard, own in zip(shards, seen, strict=True)
    ]
    with one_thread():
        fits = fit_logistic([s.inputs.seen_through(s.view, MATRIX) for s in shards], targets, LOGISTIC_STRENGTH)
    return [Teacher(s.view, Fitted(fit, own), MATRIX, s.seed) for s, fit, own in zip(shards, fits, seen, strict=True)]


def _fit_each(shards: Sequence[Shard], learner: Learner, class_count: int) -> list[tuple[Teacher, str]]:
    is_tree = type(learner.fresh(0)) in tree_types()
    forms = [UNSCALED] if is_tree else [FRAME, MATRIX] if learner.wants_frame else [MATRIX, FRAME]
    outcomes = []
    with one_thread():
        for shard in shards:
            # No schema says which form suits this shard's columns, so the teacher tries both.
            teacher, failure = attempt(_fit_one, learner, shard, forms[0])
            if failure and len(forms) > 1:
                teacher = attempt(_fit_one, learner, shard, forms[1])[0]
            fallback = Teacher.constant(shard.seed % class_count, shard.seed)
            outcomes.append((teacher, "") if teacher else (fallback, failure))
    return outcomes


def _fit_one(learner: Learner, shard: Shard, form: str) -> Teacher:
    with isolated(shard.seed):
        inputs = shard.inputs.seen_through(shard.view, form)
        fitted = learner.fit(learner.fresh(shard.seed, one_thread=True), inputs, shard.codes)
        if form != UNSCALED:
            # One that cannot be saved fails here, alone, and does not take the whole folder with it.
            fitted = cloudpickle.loads(cloudpickle.dumps(fitted))
    return Teacher(shard.view, fitted, form, shard.seed)
