"""Which account pays for a run, and so who counts as one person."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from reticent.data_file import source_name
from reticent.discovery.receipt import Receipt
from reticent.errors import InputError
from reticent.ledger.accounts import Ledger
from reticent.tables import TaskRequest


class Billing(NamedTuple):
    ledger: Ledger
    dataset: str | None  # None if neither the user, a model nor a file names one
    is_chosen: bool  # by the user or by a model, and not by a file's name

    @classmethod
    def of(
        cls, ledger: Ledger, dataset: str | None, data: Any, models: Sequence[Receipt] = (), unit: str | None = None
    ) -> "Billing":
        """The account that was named; or else that of the `models` that the run builds on; or else the file's."""
        chosen = _account_of(ledger, models, unit) if dataset is None else dataset
        if chosen is None and isinstance(data, str | os.PathLike):
            return cls(ledger, source_name(data), False)
        return cls(ledger, chosen, True)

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
    names = set()
    for receipt in models:
        for run in [receipt.own_run] if receipt.own_run else receipt.runs:
            if (name := ledger.payer_name(run.release)) is not None:
                names |= {name} if unit in (None, run.unit or "") else set()
            elif run.payer and ledger.payer_name(run.payer.id) is not None:
                raise InputError(
                    f"The ledger {ledger} knows the data set {run.dataset!r}, and not the run that made this model. "
                    "It is an old copy, which has forgotten some spending. Use the current ledger. If that is lost, "
                    "lower the cap by what was forgotten, and name the account with --dataset."
                )
    return names.pop() if len(names) == 1 else None
