"""The figures against scikit-learn's and NumPy's. How often their intervals hold is tested in tests/truths."""

import known_risks as known
import numpy as np
import pytest
from known_risks import exact_figures, head_for, measures, people, private
from scipy.special import expit
from scipy.stats import binom, binomtest

from reticent.evaluation.intervals import share_of
from reticent.evaluation.measures import buy_comparisons
from reticent.evaluation.run import buy_groups
from reticent.evaluation.sample import Groups
from reticent.runs.receipt import WITHHELD
from reticent.tables import Table, text_array

FALSE_ALARMS = 1e-4  # of each count of misses, if its intervals cover 95% of the time


def measured(rows, epsilon, seed=0, rows_each=1):
    return measures(head := head_for(rows)).buy(private(rows, head, epsilon, seed, rows_each), 0.99)


def test_with_no_noise_a_share_has_wilsons_interval():
    for hits, count in ((0, 20), (7, 50), (990, 1000)):
        found, wilson = share_of(hits, count - hits, 0), binomtest(hits, count).proportion_ci(method="wilson")
        assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=5e-4)


@pytest.mark.parametrize("shape", [*known.SHAPES, 3])
def test_with_hardly_any_noise_the_figures_are_scikit_learns(shape):
    rows = people(shape, 4000, np.random.default_rng(1))
    found = measured(rows, 1e5).figures
    shown = {name: value for name, value in exact_figures(rows, head_for(rows)).items() if found[name] != WITHHELD}
    assert shown.keys() >= found.keys() - {"precision"}  # a model may flag only a handful
    for name, value in shown.items():
        assert found[name].value == pytest.approx(value, abs=0.002), name


@pytest.mark.parametrize("shape", known.FOLLOW_UPS)
def test_with_hardly_any_noise_the_concordance_is_harrells_and_the_risk_is_right(shape):
    rows = known.lifetimes(shape, 30_000, np.random.default_rng(1))
    found, exact = measured(rows, 1e3).figures, exact_figures(rows, head_for(rows))
    assert found["concordance"].value == pytest.approx(exact["concordance"], abs=0.005)
    assert found["prevalence"].value == pytest.approx(exact["prevalence"], abs=0.015)


@pytest.mark.parametrize(
    ("rows", "epsilon", "widest"),
    [
        *((people(shape, 6000, np.random.default_rng(0)), 0.5, {"auc": 0.08}) for shape in ("rare", "common", "tied")),
        (
            known.amounts("normal", 3000, np.random.default_rng(0)),
            1,
            {"rmse": 2, "mae": 1.25, "r2": 0.25, "coverage": 0.05},
        ),
        (known.lifetimes("even dropout", 3000, np.random.default_rng(0)), 1, {"concordance": 0.06, "prevalence": 0.1}),
    ],
)
def test_the_intervals_are_narrow(rows, epsilon, widest):
    runs = [measured(rows, epsilon, seed).figures for seed in range(7)]
    widths = {name: np.median([(run[name].high or np.inf) - (run[name].low or 0) for run in runs]) for name in widest}
    assert {name: width for name, width in widths.items() if width >= widest[name]} == {}


def test_repeating_each_persons_rows_does_not_narrow_an_interval():
    rows, people_of_rows = people("common", 1000, np.random.default_rng(0)), np.repeat(np.arange(1000), 3)
    once = measured(rows, 1e4)
    thrice = measured({name: cells[people_of_rows] for name, cells in rows.items()} | {"id": people_of_rows}, 1e4, 0, 3)
    assert thrice.rows == pytest.approx(3000, abs=3)
    for name, figure in once.figures.items():
        assert (thrice.figures[name].low, thrice.figures[name].high) == pytest.approx(
            (figure.low, figure.high), abs=0.003
        )


def test_a_sum_has_the_noise_that_it_claims():
    """The sample deviation of 2,000 normal draws is 7% off with a chance of 1e-5."""
    ids, values = np.repeat(np.arange(2000), 2), np.random.default_rng(0).uniform(-1, 1, 4000)
    rows = people("common", 4000, np.random.default_rng(0)) | {"value": values, "id": ids}
    sample = private(rows, head_for(rows), 8, 0, 2)
    sums, sigma = sample.sums("test", 0.9, lambda t: t.columns["value"], Groups(lambda t: t.columns["id"], 2000))
    assert np.std(sums - np.bincount(ids, values) / 2) == pytest.approx(sigma, rel=0.07)
    assert sigma == pytest.approx(1 / sample.data.budget.events[0].mu)  # a person moves a sum by at most 1


def test_each_group_is_measured_on_its_own_rows():
    generator = np.random.default_rng(0)
    parts = [people(shape, 3000, generator) for shape in ("sharp", "useless")]
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    sample = private(rows | {"group": np.repeat([0, 1], 3000)}, head := head_for(rows), 1e5, 0)
    (own := measures(head)).buy(sample, 0.5)
    *found, nobody = own.buy_groups(sample, Groups(lambda rows: rows.columns["group"], 3), 0.49)
    for group, part in zip(found, parts, strict=True):
        for name, value in exact_figures(part, head).items():
            assert group.figures[name].value == pytest.approx(value, abs=0.003), name
    assert set(nobody.figures.values()) == {WITHHELD}


def test_years_are_cut_near_their_quartiles():
    years = text_array(list(map(str, np.random.default_rng(0).integers(1985, 2025, 4000))))
    rows = people("common", 4000, np.random.default_rng(0)) | {"year": years}
    _, groups = buy_groups(private(rows, head_for(rows), 8, 0).data, "year", None, 4000, 0.08, 0.99)
    assert np.bincount(groups.of_row(Table({"year": years}, 4000))) == pytest.approx([1000] * 4, abs=250)


def compared(seed, epsilon, blurs):
    generator = np.random.default_rng(seed)
    signal = generator.standard_normal(3000)
    labels = (generator.random(3000) < expit(1.5 * signal - 1)).astype(int)
    seconds = {name: expit(signal + blur * generator.standard_normal(3000)) for name, blur in blurs.items()}
    rows = {"y": labels} | {name: np.c_[1 - risks, risks] for name, risks in seconds.items()}
    head = head_for(rows | {"outputs": rows["a"]})
    sample, models = private(rows, head, epsilon, seed), {name: measures(head, name) for name in blurs}
    areas = {name: one.buy(sample, 0.47).figures["auc"] for name, one in models.items()}
    return buy_comparisons(sample, models, 0.04)[0], areas


def test_equal_models_are_seldom_told_apart_and_unequal_ones_are():
    verdicts = [compared(seed, (1, 100)[seed % 2], {"a": 0.5, "b": 0.5})[0].better for seed in range(10)]
    assert sum(map(bool, verdicts)) <= binom.isf(FALSE_ALARMS, 10, 0.05)
    assert compared(0, 1, {"a": 2, "b": 0})[0].better == "b"
    close, areas = compared(0, 100, {"a": 0, "b": 0.3})  # only because they are measured on the same people
    assert close.better == "a"
    assert close.difference.high - close.difference.value < (areas["a"].high - areas["a"].value) / 2
