"""The quick form of the privacy audit.

Every test is seeded. With other seeds, a sound mechanism would raise a false alarm in at most 6% of the runs of one
audit (5% by the plain bound, and 1% by its curve), and far more rarely here, where no bound comes near its claim.
"""

import json
import math
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import typer
from sample_tables import loans
from scipy.stats import norm
from typer.testing import CliRunner

from reticent.accounting.curves import epsilon_for, most_caught
from reticent.accounting.guarantee import Guarantee
from reticent.accounting.votes import weights
from reticent.audit.privacy import suite
from reticent.audit.privacy.bound import SHOWN, lower_bound
from reticent.audit.privacy.membership import audit_membership, lines, true_positive_rates
from reticent.audit.privacy.rules import planted_moves
from reticent.audit.privacy.suite import Setup, run_audits
from reticent.cli.auditing import audit_privacy
from reticent.errors import InputError
from reticent.privacy import PrivateDataset, dataset, rules
from reticent.privacy.gradients import Gradients
from reticent.privacy.noise import SeededEntropy, discrete_laplace, rounded_normal
from reticent.privacy.teachers import summed
from reticent.tables import Target, read_table
from reticent.tables.units import Units
from reticent.targets import numbers, times
from reticent.targets.distribution import Distribution
from reticent.training.rules import RuleRequest

CLAIM = Guarantee(1, 1e-3)
# Each fault below is caught with the trials at which the sound code passes.
TRIALS = {
    "gaussian": 60_000,
    "gaussian-3-classes": 20_000,
    "stable": 3000,
    "sparse-vector": 6000,
    "votes": 2000,
    "teacher-vectors": 2000,
    "descent": 1500,
    "class-list": 1500,
    "categories": 1500,
    "column-names": 1500,
    "student": 24,
    "odds-ratios": 24,
    "mean-vote": 10_000,
    "set-apart": 1500,
}
WHOLE_NUMERIC_RUNS = ("regression", "survival")  # too slow to repeat here, so they have a test of their own
QUICK = [name for name in suite.AUDITS if name not in WHOLE_NUMERIC_RUNS]


def audit(name, trials=None):
    return run_audits(CLAIM, [name], trials=trials or TRIALS[name], entropy=SeededEntropy(0))[0]


def divide_noise(monkeypatch, by):
    for module in (rules, dataset):
        monkeypatch.setattr(module, "rounded_normal", lambda at, sigma, bits: rounded_normal(at, sigma / by, bits))
    monkeypatch.setattr(rules, "discrete_laplace", lambda scale, bits: discrete_laplace(scale / by, bits))
    monkeypatch.setattr(rules, "weights", lambda base, teachers: weights(base**by, teachers))


def command(*arguments):
    app = typer.Typer()
    app.command()(audit_privacy)
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def test_the_bound_is_tight_and_rarely_too_high():
    """Randomised response has a loss of exactly 1. Over 10 of 100 has a chance of 1% even at the nominal 5%."""
    generator, chance = np.random.default_rng(0), 1 / (1 + math.e)
    sides = [(generator.random((2, 3000)) < [[chance], [1 - chance]]).astype(float) for _ in range(100)]
    bounds = np.array([lower_bound(absent, present, 0.001).epsilon for absent, present in sides])
    assert (bounds > 1).sum() <= 10
    assert np.median(bounds) > 0.85


def test_searching_for_a_threshold_finds_nothing_in_noise():
    """Over 10 of 100 has a chance of 1% even at the nominal 5%."""
    noise = np.random.default_rng(0).normal(size=(100, 2, 400))
    assert sum(lower_bound(absent, present, 1e-6).epsilon > 0 for absent, present in noise) <= 10


@pytest.mark.parametrize("shift", [1, -1])
def test_the_gaussian_bound_nears_the_true_loss(shift):
    absent, present = np.random.default_rng(0).normal([[0], [shift]], size=(2, 50_000))
    bound, truth = lower_bound(absent, present, 1e-5), epsilon_for(1, 1e-5)
    assert 0.5 * truth < bound.epsilon < 0.93 * truth < bound.gaussian_epsilon < truth


@pytest.mark.parametrize("name", QUICK)
def test_sound_code_passes(name):
    finding = audit(name)
    assert finding.trials == TRIALS[name]
    assert not finding.exceeds_claim
    # An audit that saw nothing would pass too. A whole run is too slow to show anything in so few trials.
    least = {"gaussian": 0.6, "gaussian-3-classes": 0.4, "student": 0, "odds-ratios": 0}.get(name, 0.01)
    assert max(finding.epsilon, finding.gaussian_epsilon or 0) >= least


def test_a_group_of_planted_units_is_held_to_the_claim_of_a_group():
    """Three units that each shift the statistic by 0.5 have a μ of 0.5 each."""
    absent, present = np.random.default_rng(0).normal([[0], [1.5]], size=(2, 50_000))
    bound, truth = lower_bound(absent, present, 1e-5, units=3), epsilon_for(0.5, 1e-5)
    assert 0.4 * truth < bound.epsilon < 0.93 * truth < bound.gaussian_epsilon < truth


def test_the_planted_unit_moves_one_vote_in_any_sharding():
    for seed in range(5):
        moves = planted_moves(RuleRequest("gaussian", queries=2), 20, CLAIM, SeededEntropy(seed))[1]
        assert moves[1].tolist() == [-1, 1]


@pytest.mark.parametrize("name", QUICK)
def test_too_little_noise_is_caught(name, monkeypatch):
    divide_noise(monkeypatch, {"stable": 3, "student": 16, "odds-ratios": 16}.get(name, 2))
    assert audit(name).exceeds_claim


@pytest.mark.parametrize("name", ["gaussian", "stable", "votes", "teacher-vectors"])
def test_a_unit_in_three_shards_is_caught(name, monkeypatch):
    shards = PrivateDataset._shards

    def overlapping(data, teachers):
        own = shards(data, teachers)
        return [np.concatenate([own[teacher - back] for back in range(3)]) for teacher in range(teachers)]

    monkeypatch.setattr(PrivateDataset, "_shards", overlapping)
    assert audit(name).exceeds_claim


@pytest.mark.parametrize("name", ["gaussian", "sparse-vector"])
def test_sharding_by_row_is_caught(name, monkeypatch):
    monkeypatch.setattr(Units, "of", lambda table, column: Units(np.arange(len(table)), len(table)))
    assert audit(name, 1000).exceeds_claim


def test_clipping_rows_instead_of_units_is_caught(monkeypatch):
    monkeypatch.setattr(
        "reticent.privacy.gradients.Gradients", lambda *arguments: Gradients(*arguments[:-1], units=None)
    )
    assert audit("descent", 300).exceeds_claim


@pytest.mark.parametrize("name", ["categories", "student"])
def test_a_category_list_read_from_private_rows_is_caught(name, monkeypatch):
    def read_off(data, purpose, share, key_share, totals):
        return totals if "categor" in purpose else shown_keys(data, purpose, share, key_share, totals)

    shown_keys = PrivateDataset._shown_keys
    monkeypatch.setattr(PrivateDataset, "_shown_keys", read_off)
    assert audit(name, {"categories": 1000}.get(name)).exceeds_claim


@pytest.mark.parametrize("name", ["class-list", "column-names"])
def test_keys_without_a_threshold_are_caught(name, monkeypatch):
    monkeypatch.setattr(dataset, "key_threshold", lambda *_: -math.inf)
    assert audit(name, 1000).exceeds_claim


def test_a_sparse_vector_without_a_threshold_is_caught(monkeypatch):
    monkeypatch.setattr(rules, "threshold", lambda *_: 0.0)
    assert audit("sparse-vector", 1500).exceeds_claim


def test_vectors_that_are_not_cut_are_caught(monkeypatch):
    monkeypatch.setattr(
        summed, "_add_vector", lambda _, total, vector, seed: np.add(total, 1000 * vector.astype(int), out=total)
    )
    assert audit("teacher-vectors", 300).exceeds_claim


@pytest.mark.parametrize("name", WHOLE_NUMERIC_RUNS)
def test_a_range_read_from_private_rows_is_caught(name, monkeypatch):
    def read_off(data, target, units, part):
        values = np.sort(target.values(data._table()))
        edges = np.unique(np.r_[0, values[~np.isnan(values)]])
        return Distribution(edges, np.histogram(values - 0.5, edges)[0], True, 1.0, has_negatives=False)

    mechanism = suite.AUDITS[name].build(CLAIM, SeededEntropy(0))
    assert abs(mechanism(True, 1)[0]) < SHOWN
    monkeypatch.setattr({"regression": numbers, "survival": times}[name], "buy_distribution", read_off)
    assert mechanism(False, 1)[0] < SHOWN == mechanism(True, 1)[0]


def leaky(*_):
    return lambda present, trials: np.full(trials, float(present))


def test_the_command_exits_1_only_on_a_violation(monkeypatch, tmp_path):
    arguments = "--only", "categories", "--trials", "40"
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    sound = command(*arguments)
    assert (sound.exit_code, "No bound exceeds" in sound.stdout) == (0, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before  # the ledger lives here
    monkeypatch.setitem(suite.AUDITS, "categories", Setup(leaky, 100))
    broken = command(*arguments, "--json")
    assert (broken.exit_code, json.loads(broken.stdout)["exceeded"]) == (1, ["categories"])


def test_an_interrupted_audit_keeps_its_trials(monkeypatch):
    def impatient(present, trials):
        if trials > 32:
            raise KeyboardInterrupt
        return leaky()(present, trials)

    monkeypatch.setitem(suite.AUDITS, "stable", Setup(lambda *_: impatient, 1000))
    findings = run_audits(CLAIM, ["categories", "stable", "votes"], trials=100, entropy=SeededEntropy(0))
    assert [(f.trials, f.status) for f in findings] == [(100, "finished"), (63, "interrupted"), (0, "interrupted")]
    assert findings[1].exceeds_claim


def test_an_audit_that_cannot_run_does_not_lose_the_others(monkeypatch):
    monkeypatch.setattr("reticent.audit.privacy.rules.MOST_TEACHERS", 100)
    done, refused = run_audits(Guarantee(0.1, 1e-9), ["categories", "stable"], trials=8)
    assert (done.trials, refused.trials) == (8, 0)
    assert "too many teachers" in refused.status


def test_the_time_limit_is_shared(monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(suite, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(clock))}))
    for name in ("stable", "votes"):
        monkeypatch.setitem(suite.AUDITS, name, Setup(leaky, 10**6))
    first, second = run_audits(CLAIM, ["stable", "votes"], seconds=200)
    assert first.status == second.status == "out of time"
    assert 40 < second.trials <= first.trials < 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--only stabel", "Did you mean 'stable'"),
        ("--trials 0", "trials must be"),
        ("--seconds nan", "seconds must be"),
        ("--epsilon 100", "epsilon between"),
        ("--delta 0.5", "delta between"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        command(*arguments.split())


TARGET, COLUMNS = Target("repaid", ("no", "yes")), ["income", "debt", "home"]


def noisy_loans(count, seed):
    frame = loans(count, seed)
    is_flipped = np.random.default_rng(seed + 100).random(count) < 0.2
    return frame.assign(repaid=np.where((frame.repaid == "yes") ^ is_flipped, "yes", "no"))


def by_debt(table):
    return np.column_stack([table.numbers("debt"), 1 - table.numbers("debt")])


def infer(model, members, outsiders, unit=None):
    return audit_membership(model, TARGET, COLUMNS, read_table(members), read_table(outsiders), unit)


def test_membership_intervals_cover_the_true_rate():
    """Over 10 misses in 100 has a chance of 1% even at the nominal 5%."""
    generator, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(100):
        rates = true_positive_rates(generator.normal(1, 1, 5000), generator.normal(0, 1, 600), generator)
        assert [rate.false_positive for rate in rates] == [0.01, 0.1]
        misses += [not rate.low <= norm.sf(norm.isf(rate.false_positive) - 1) <= rate.high for rate in rates]
        assert rates[1].high - rates[1].low < 0.3
    assert misses.max() <= 10


def test_membership_tells_a_memoriser_from_a_model_that_learnt_nothing():
    members, outsiders = noisy_loans(1500, 0), noisy_loans(1500, 1)
    known = {(row.income, row.debt): row.repaid == "yes" for row in members.itertuples()}

    def memoriser(table):
        yes = np.array(
            [known.get(key, 0.5) for key in zip(table.numbers("income"), table.numbers("debt"), strict=True)]
        )
        return np.column_stack([1 - yes, yes])

    innocent, guilty = infer(by_debt, members, outsiders), infer(memoriser, members, outsiders)
    assert all(rate.low <= rate.false_positive <= rate.high for rate in innocent.model)
    assert all(rate.low > 2 * rate.false_positive for rate in innocent.twin)
    assert "MORE than the guarantee" in lines(guilty, Guarantee(0.5, 1e-6))[-1]
    assert "too few outsiders for 0.1%." in lines(innocent, Guarantee(0.5, 1e-6))[-1]
    assert "Most allowed" not in "".join(lines(guilty, None))
    assert json.loads(json.dumps(asdict(guilty)))["outsiders"] == 1200


def test_membership_counts_units_and_what_it_leaves_out():
    members = noisy_loans(300, 0).assign(person=np.arange(300) // 3)
    outsiders = noisy_loans(330, 1).assign(person=90 + np.arange(330) // 3)  # ten of these people are members
    unlabelled = outsiders.tail(5).assign(repaid="")
    found = infer(lambda table: np.full((len(table), 2), np.nan), members, pd.concat([outsiders, unlabelled]), "person")
    assert (found.members, found.outsiders, found.rows_left_out, found.rows_without_scores) == (100, 80, 35, 540)
    assert "no scores for 540 rows" in lines(replace(found, rows_left_out=0), None)[-1]


def test_membership_refuses_files_that_cannot_show_anything():
    members = noisy_loans(100, 0)
    assert infer(by_debt, members, noisy_loans(52, 1)).model
    with pytest.raises(InputError, match="at least 52"):
        infer(by_debt, members, noisy_loans(51, 1))
    with pytest.raises(InputError, match="Give labelled rows"):
        infer(by_debt, members.assign(repaid="perhaps"), members)


def test_the_most_that_a_guarantee_allows():
    assert most_caught(math.log(3), 0.001, 0.01) == pytest.approx(0.031)
    assert most_caught(math.log(20), 0.1, 0.1) == pytest.approx(0.96)
    assert most_caught(1e6, 0.1, 0.1) == 1
