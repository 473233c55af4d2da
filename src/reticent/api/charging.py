"""What paid runs share: open the rows, check all that is free to check, and only then charge the ledger."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reticent.accounting.guarantee import Guarantee, require_small_delta
from reticent.data_file import source_name
from reticent.errors import InputError, describe
from reticent.features import embeddings
from reticent.features.embeddings import Extractor
from reticent.features.encoding import Representation
from reticent.features.made_up import rows_from_schema
from reticent.features.text_model import TextModel, remembering
from reticent.learners.specs import Learner
from reticent.learners.trial import LearnerTrial, try_out
from reticent.ledger.accounts import Ledger
from reticent.ledger.units import UnitCharges
from reticent.options.learning import LearnsPrivately
from reticent.options.profiles import DescribeOptions, DriftOptions
from reticent.options.using import EvaluateOptions
from reticent.privacy import PrivateDataset, PrivateFile
from reticent.privacy.noise import Entropy, entropy_for
from reticent.profiles.reference import STAND_INS, Reference, from_public_rows
from reticent.progress import withheld
from reticent.runs.receipt import Payer, Receipt
from reticent.runs.run import Run
from reticent.store.estimators import dump_estimators, load_estimators
from reticent.tables import CategoryColumn, Column, NumberColumn, Selection, Table, Task, TaskRequest, infer_column
from reticent.training.rules import RULES, RuleRequest, TableFacts, open_budget
from reticent.user_code import resolve_extractor

# Which account pays for a run, and so who counts as one person.


class Billing(NamedTuple):
    ledger: Ledger
    dataset: str | None  # None if neither the user, a model nor a file names one
    is_chosen: bool  # by the user or by a model, and not by a file's name
    is_old_copy: bool  # whether the ledger has forgotten a run that this one builds on

    @classmethod
    def of(
        cls,
        ledger: Ledger,
        dataset: str | None,
        data: Any,
        models: Sequence[Receipt] = (),
        unit: str | None = None,
        profiles: Sequence[Receipt] = (),
    ) -> "Billing":
        """The account that was named; or else that of the `models` that the run builds on; or else the file's."""
        forgotten = _forgotten(ledger, [*models, *profiles])
        if dataset is not None:
            return cls(ledger, dataset, True, bool(forgotten))
        if forgotten:
            raise InputError(
                f"The ledger {ledger} knows the data set {forgotten!r}, and not the run that this one builds on. "
                "It is an old copy, which has forgotten some spending. Use the current ledger. If that is lost, "
                "lower the cap by what was forgotten, and name the account with --dataset."
            )
        theirs = _account_of(ledger, models, unit)
        own = source_name(data) if isinstance(data, str | os.PathLike) else None
        if theirs and own and own != theirs and ledger.standing(own).epsilon_cap is not None:
            raise InputError(
                f"The model was charged to the data set {theirs!r}, and these rows have a cap of their own, as "
                f"{own!r}. Say which account pays, with --dataset."
            )
        return cls(ledger, theirs or own, bool(theirs) or own is None, False)

    def request(self, request: TaskRequest) -> TaskRequest:
        """An account that protects rows cannot add a run that protects ids, so there a header chooses no unit."""
        if request.unit is not None or not self.dataset:
            return request
        account = self.ledger.standing(self.dataset)
        return request._replace(finds_unit=account.unit is not None or not account.history)

    def account(self) -> str:
        """Asked once the file has opened, so that a mistyped path is reported as one."""
        if self.dataset is None:
            raise InputError("Name the data set whose budget this spends, such as dataset='patients'.")
        if not self.is_chosen:
            self.ledger.require_known(self.dataset)
        return self.dataset


def _account_of(ledger: Ledger, models: Sequence[Receipt], unit: str | None) -> str | None:
    """The one account in this ledger that paid for the models' latest runs, unless it protects another `unit`."""
    runs = [run for receipt in models for run in ([receipt.own_run] if receipt.own_run else receipt.runs)]
    names = {ledger.payer_name(run.release) for run in runs if unit in (None, run.unit or "")} - {None}
    return names.pop() if len(names) == 1 else None


def _forgotten(ledger: Ledger, earlier: Sequence[Receipt]) -> str | None:
    """A data set whose account the ledger has, without one of these runs that it paid for."""
    for run in (run for receipt in earlier for run in receipt.runs):
        if run.payer and ledger.payer_name(run.release) is None and ledger.payer_name(run.payer.id) is not None:
            return run.dataset
    return None


# What can go wrong without any private row being looked at, made to go wrong before the charge.

_NAMES_TO_COME: dict[str, Column | None] = {"first": None, "second": None}


def public_reference(
    rows: Table | None, task: Task, asked: Representation, generator: np.random.Generator
) -> Reference | None:
    if rows is None:
        return None
    if asked.graph and len(rows) < embeddings.FEWEST_ROWS:
        raise InputError(f"A neighbour graph needs {embeddings.FEWEST_ROWS} public rows or more. Leave out --graph.")
    return from_public_rows(task.features, rows, asked, generator)


def try_representation(asked: Representation, task: Task, public: Reference | None) -> None:
    if asked.graph and not (public and public.encoder.has_graph):
        raise InputError("A neighbour graph needs public rows with a column of dense vectors or images.")
    if asked.extractor is None:
        return
    encoder = (public or _made_up_references(task, asked)[0]).encoder
    stages = [stage for column in encoder.columns for stage in getattr(column, "stages", ())]
    extractors = [stage.extractor for stage in stages if isinstance(stage, Extractor)]
    if not extractors:
        raise InputError("A feature extractor needs a column of vectors, images or text. Declare text in --schema.")
    if public is None and hasattr(asked.extractor, "fit"):
        raise InputError("This feature extractor has to be fitted, and only public rows may fit it. Give --public.")
    _try_saving(extractors, "The feature extractor")


def try_learner(
    learner: Learner, task: Task, asked: Representation, public: Reference | None, *, saved: bool
) -> LearnerTrial:
    """Fit it, ask it and, if it will be saved, save and load it."""
    if task.classes:
        learner.for_classes(task.classes)
    failures = []
    for reference in [public] if public else _made_up_references(task, asked):
        try:
            trial = try_out(learner, reference.encoder, reference.rows)
            break
        except InputError as failure:
            failures.append(failure)
    else:
        hint = (
            ""
            if public or (all(task.features.values()) and not task.buys_names)
            else " If it needs the columns' types, give a --schema."
        )
        raise InputError(f"{failures[0]}{hint}") from failures[0]
    if saved:
        _try_saving([trial.fitted.estimator], f"The learner {learner.name}")
    return trial


def try_rule(request: RuleRequest, task: Task, guarantee: Guarantee) -> None:
    """With the number of teachers given, a rule that cannot work even on the whole budget is refused for free."""
    if request.teachers:
        budget = open_budget(guarantee, Entropy(), request, shows_keys=False)
        RULES[request.rule].buy(
            request, TableFacts(0, [len(task.classes) if task.classes else 2]), budget, budget.share_left
        )


def _try_saving(estimators: list[Any], subject: str) -> None:
    try:
        load_estimators(*dump_estimators(estimators), trust=True)
    except Exception as error:
        raise InputError(f"{subject} cannot be saved ({describe(error)}). Make it picklable.") from error


def _made_up_references(task: Task, asked: Representation) -> list[Reference]:
    """Undeclared columns as numbers, and then as digits held as text, which most transformers of either kind take."""
    references = []
    for guess in (NumberColumn(), CategoryColumn()):
        schema = {name: column or guess for name, column in (task.features or _NAMES_TO_COME).items()}
        rows = rows_from_schema(schema, 700, np.random.default_rng(0))
        references.append(
            Reference.of({name: infer_column(rows, name, schema[name]) for name in schema}, rows, asked, STAND_INS)
        )
    return references


# What paid runs share: open the rows, check all that is free to check, and only then charge the ledger.

ONLY_GAUSSIAN = RuleRequest("gaussian")


class PendingCharge:
    """Private rows that have been opened, and the account that will pay. Making one spends nothing."""

    def __init__(
        self,
        options: LearnsPrivately | EvaluateOptions | DescribeOptions | DriftOptions,
        purpose: str,
        request: TaskRequest,
        models: Sequence[Receipt] = (),
        profiles: Sequence[Receipt] = (),
    ) -> None:
        """`models` are those that the run continues or measures, and `profiles` those that give it its columns."""
        self._seed, self._purpose = options.insecure_seed, purpose
        self.guarantee, self.entropy = Guarantee(options.epsilon, options.delta), entropy_for(options.insecure_seed)
        require_small_delta(self.guarantee.delta)
        billing = Billing.of(Ledger(options.ledger), options.dataset, options.data, models, request.unit, profiles)
        self._is_old_copy = billing.is_old_copy
        self.file = PrivateFile(options.data, billing.request(request))
        self.task, self.ledger, self.dataset = self.file.task, billing.ledger, billing.account()
        self._bound = self.guarantee if self.entropy.private else None

    def require_room(self, request: RuleRequest) -> None:
        """Refuse what the ledger would."""
        least = open_budget(self.guarantee, self.entropy, request, shows_keys=True).cost
        self.ledger.check(self.dataset, self.task.unit, self._bound, replace(least, key_delta=0))

    @contextmanager
    def private_rows(
        self, request: RuleRequest, *, shows_keys: bool, scheduler: str | None = None
    ) -> Iterator[PrivateDataset]:
        """Of the units that could pay. Whatever fails inside the block, the charge stays."""
        budget = open_budget(self.guarantee, self.entropy, request, shows_keys=shows_keys)
        if composition := self.ledger.standing(self.dataset).composition:
            budget.limit_keys(composition.rationed(budget.cost).key_delta)
        purpose = self._purpose if self.entropy.private else f"{self._purpose} with seeded noise"

        def charge(roll: UnitCharges) -> str:
            release = self.ledger.charge(self.dataset, self.task.unit, self._bound, purpose, budget.cost, roll)
            if release.cap.per_unit:
                stack.enter_context(withheld())
            return release.id

        with ExitStack() as stack, self.file.read(budget, entropy_for(self._seed), scheduler, charge) as data:
            stack.enter_context(remembering())
            try:
                yield data
            except InputError as error:
                kept = f"Finding this out used the rows, so epsilon {self.guarantee.epsilon:g} stays charged."
                raise InputError(f"{error} {kept}") from error

    @contextmanager
    def charged(
        self, request: RuleRequest, *, shows_keys: bool, scheduler: str | None = None, **settings: Any
    ) -> Iterator[Run]:
        with self.private_rows(request, shows_keys=shows_keys, scheduler=scheduler) as data:
            run = Run(data, self.task, self.dataset, **settings)
            run.payer = Payer.of(self.ledger.standing(self.dataset), str(run.budget.release))
            if self._is_old_copy:  # its cap has not been kept over all the runs
                run.payer = replace(run.payer, cap=None)
            yield run


class PendingRun(PendingCharge):
    """Of `train` or `teach`."""

    def __init__(
        self,
        options: LearnsPrivately,
        purpose: str,
        test: Any = None,
        models: Sequence[Receipt] = (),
        profiles: Sequence[Receipt] = (),
        **roles: Any,
    ) -> None:
        """`roles` are more fields of the TaskRequest."""
        request = TaskRequest(options.target, options.unit, options.classes, options.schema, options.public, test)
        roles |= {"kind": options.task, "event": options.event, "event_value": options.event_value}
        request = request._replace(
            positive=options.positive,
            threshold=options.threshold,
            weighted_labels=tuple(options.class_weight) if isinstance(options.class_weight, Mapping) else (),
            selection=Selection.of(options.features, options.exclude),
        )
        super().__init__(options, purpose, request._replace(**roles), models, profiles)
        dimensions = max(20, 2 * len(self.task.classes or ()))
        text_model = None if options.text_model is None else TextModel.named(options.text_model)
        self.representation = Representation(
            resolve_extractor(options.extractor), options.graph, dimensions, text_model
        )

    def check(self, request: RuleRequest | None) -> Reference | None:
        """Refuse what the ledger would, and try the vote rule and the features. Returns the public rows, if any."""
        self.require_room(request or ONLY_GAUSSIAN)
        if request:
            try_rule(request, self.task, self.guarantee)
        public = public_reference(self.file.public, self.task, self.representation, self.entropy.generator())
        try_representation(self.representation, self.task, public)
        return public
