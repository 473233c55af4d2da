"""Private data sets that no ledger hears of."""

from reticent.accounting.guarantee import Guarantee
from reticent.learners.specs import TeacherTask
from reticent.privacy import GaussianVote, PrivateDataset, SecretTeachers
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import SeededEntropy
from reticent.tables import read_table


def private(rows, unit=None, epsilon=1, delta=1e-6, entropy=None, shows_keys=False, mu=None):
    budget = PrivacyBudget(
        Guarantee(epsilon, delta), entropy or SeededEntropy(0), shows_keys=shows_keys, rule=GaussianVote
    )
    budget.rehearse(mu)
    return PrivateDataset(read_table(rows), unit, budget)


def fit_teachers(rows, shards, columns, targets, learner):
    data, rule = private(rows), GaussianVote(len(shards), 1e9, 1)
    data.budget.pay_for_rule(rule, 1)
    data._shards = lambda teachers: shards
    return SecretTeachers.fit(data, rule, TeacherTask(dict.fromkeys(columns), None, targets, learner), 1)
