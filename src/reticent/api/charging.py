"""What paid runs share: open the rows, check all that is free to check, and only then charge the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from reticent.accounting.guarantee import Guarantee, require_small_delta
from reticent.api import preflight
from reticent.api.accounts import Billing
from reticent.atomic import require_writable
from reticent.core import PrivateDataset, PrivateFile
from reticent.discovery.lineage import Payer
from reticent.discovery.receipt import Receipt
from reticent.discovery.reference import Reference
from reticent.discovery.run import Run
from reticent.errors import InputError
from reticent.features.encoding import Representation
from reticent.ledger.accounts import Ledger
from reticent.ledger.units import Roll
from reticent.noise.entropy import entropy_for
from reticent.options.evaluating import EvaluateOptions
from reticent.options.learning import LearnsPrivately
from reticent.progress import withheld
from reticent.tables import Selection, TaskRequest
from reticent.trainers.rules import RuleRequest, open_budget
from reticent.user_code.importing import resolve_extractor

ONLY_GAUSSIAN = RuleRequest("gaussian")


class PendingCharge:
    """Private rows that have been opened, and the account that will pay. Making one spends nothing."""

    def __init__(
        self,
        options: LearnsPrivately | EvaluateOptions,
        purpose: str,
        request: TaskRequest,
        models: Sequence[Receipt] = (),
    ) -> None:
        """`models` are those that the run continues or measures."""
        self._seed, self._purpose = options.insecure_seed, purpose
        self.guarantee, self.entropy = Guarantee(options.epsilon, options.delta), entropy_for(options.insecure_seed)
        require_small_delta(self.guarantee.delta)
        if options.out is not None:
            require_writable(Path(options.out))
        billing = Billing.of(Ledger(options.ledger), options.dataset, options.data, models, request.unit)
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

        def charge(roll: Roll) -> str:
            release = self.ledger.charge(self.dataset, self.task.unit, self._bound, purpose, budget.cost, roll)
            if release.cap.per_unit:
                stack.enter_context(withheld())
            return release.id

        with ExitStack() as stack, self.file.read(budget, entropy_for(self._seed), scheduler, charge) as data:
            try:
                yield data
            except InputError as error:
                kept = f"Finding this out used the rows, so epsilon {self.guarantee.epsilon:g} stays charged."
                raise InputError(f"{error} {kept}") from error


class PendingRun(PendingCharge):
    """Of `train` or `teach`."""

    def __init__(
        self, options: LearnsPrivately, purpose: str, test: Any = None, models: Sequence[Receipt] = (), **roles: Any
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
        super().__init__(options, purpose, request._replace(**roles), models)
        self._options, dimensions = options, max(20, 2 * len(self.task.classes or ()))
        self.representation = Representation(resolve_extractor(options.extractor), options.graph, dimensions)

    def check(self, request: RuleRequest | None) -> Reference | None:
        """Refuse what the ledger would, and try the vote rule and the features. Returns the public rows, if any."""
        self.require_room(request or ONLY_GAUSSIAN)
        if request:
            preflight.try_rule(request, self.task, self.guarantee)
        public = preflight.public_reference(self.file.public, self.task, self.representation, self.entropy.generator())
        preflight.try_representation(self.representation, self.task, public)
        return public

    @contextmanager
    def charged(self, request: RuleRequest, *, shows_keys: bool, **settings: Any) -> Iterator[Run]:
        with self.private_rows(request, shows_keys=shows_keys, scheduler=self._options.scheduler) as data:
            run = Run(data, self.task, self.dataset, **settings)
            run.payer = Payer.of(self.ledger.standing(self.dataset), str(run.budget.release))
            yield run
