"""Outcomes as registries and lenders code them. Seeds are fixed, and each tolerance is over three standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import reticent
from reticent import InputError
from reticent.evaluation.exact import observed_risk
from reticent.targets.rates import _bounded_residuals

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
SURVIVAL = {"task": "survival", "target": "months", "event": "ended"}


def cohort(seed, count=5000):
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame({"score": generator.normal(size=count).round(2), "site": generator.choice(list("ab"), count)})
    times, ends = generator.exponential(40 * np.exp(-0.6 * rows.score)), generator.uniform(12, 60, count)
    return rows.assign(months=np.minimum(times, ends).round(2) + 0.01, ended=(times <= ends) * 1), times, generator


def trained(rows, **options):
    return reticent.train(rows, epsilon=2, dataset="cohort", insecure_seed=0, **options)


def risk(model, rows, at):
    return model.answer(rows, at=at).to_frame()[f"risk_{at}"].to_numpy()


def observed(model, rows, at):
    return (
        reticent.evaluate(model, data=rows, epsilon=4, at=at, dataset="later", insecure_seed=0)
        .models[0]
        .figures["prevalence"]
    )


def test_late_entry_gives_the_risk_of_those_who_were_watched_from_the_start():
    rows, times, generator = cohort(1, 8000)
    entered = rows.assign(joined=generator.uniform(-10, 25, len(rows)).clip(0).round(2)).query("joined < months")
    model, truth = trained(entered, **SURVIVAL, entry="joined"), (times <= 24).mean()
    assert risk(model, rows, 24).mean() == pytest.approx(truth, abs=0.04)
    assert "joined" not in model.columns
    assert (found := observed(model, entered, 24)).low < truth < found.high < found.low + 0.3


def test_a_row_for_each_period_needs_its_start_and_then_counts_as_one_follow_up():
    rows, times, _ = cohort(2, 4000)
    periods = rows.reset_index(names="person").merge(pd.DataFrame({"start": np.arange(0, 60, 6)}), "cross")
    periods = periods.query("start < months").eval("ended = ended * (months <= start + 6)")
    periods["months"] = np.minimum(periods.months, periods.start + 6)
    with pytest.raises(InputError, match="several times"):
        trained(periods, **SURVIVAL, unit="person")
    model = trained(periods, **SURVIVAL, unit="person", entry="start")
    assert risk(model, rows, 24).mean() == pytest.approx((times <= 24).mean(), abs=0.05)


def test_a_competing_event_gives_the_cumulative_incidence():
    rows, times, generator = cohort(3)
    repaid = generator.exponential(25, len(rows))
    rows["ended"] = np.select([repaid < rows.months, rows.ended == 1], ["repaid", "default"], "open")
    rows["months"], truth = np.minimum(rows.months, repaid), (times <= np.minimum(repaid, 30)).mean()
    model = trained(rows, **SURVIVAL, event_value="default", competing="repaid")
    assert risk(model, rows, 30).mean() == pytest.approx(truth, abs=0.04)
    assert (found := observed(model, rows, 30)).low < truth < found.high < found.low + 0.2


def test_the_observed_risk_agrees_with_statsmodels():
    rows, _, generator = cohort(4, 500)
    times, kinds = np.ceil(rows.months.to_numpy()), rows.ended.to_numpy() * generator.integers(1, 3, 500)
    theirs = CumIncidenceRight(times, kinds)
    assert observed_risk(times, kinds == 1, 20, 0, kinds == 2) == pytest.approx(theirs.cinc[0][theirs.times <= 20][-1])
    entries = times * generator.uniform(-1, 0.9, 500).clip(0)
    theirs = SurvfuncRight(times, kinds > 0, entry=entries)
    assert 1 - observed_risk(times, kinds > 0, 20, entries) == pytest.approx(
        theirs.surv_prob[theirs.surv_times <= 20][-1]
    )


def test_events_at_time_zero_count_at_once():
    rows, _, generator = cohort(5)
    rows.loc[generator.random(len(rows)) < 0.2, ["months", "ended"]] = 0, 1
    assert risk(trained(rows, **SURVIVAL), rows, 0).mean() == pytest.approx(0.2, abs=0.04)


def test_an_effect_that_reverses_is_followed():
    rows, _, generator = cohort(6, 8000)
    times = np.where(rows.site == "a", 200 * generator.weibull(0.4, 8000), 30 * generator.weibull(3, 8000))
    model = trained(rows.assign(months=times.clip(0.01, 50), ended=(times < 50) * 1), **SURVIVAL)
    early, late = (pd.Series(risk(model, rows, at)).groupby(rows.site).mean() for at in (5, 45))
    assert early["a"] > early["b"] + 0.1 and late["a"] < late["b"] - 0.3


def test_exposure_gives_the_rate():
    rows, _, generator = cohort(7)
    years = generator.uniform(0.1, 2, len(rows))
    rows = rows[["score"]].assign(years=years, falls=generator.poisson(2 * years * np.exp(0.3 * rows.score)))
    model = trained(rows, task="regression", target="falls", exposure="years")
    assert model.answer(rows[["score"]]).predictions.mean() == pytest.approx(2.09, rel=0.12)


@pytest.mark.parametrize(("rate", "options"), [(0.2, {}), (20, {}), (0.5, {"model": "scorecard"})])
def test_a_group_with_short_exposures_keeps_its_rate(rate, options):
    generator = np.random.default_rng(0)
    is_short = generator.random(15_000) < 0.5
    years = generator.uniform(0.05, 3, len(is_short)) * np.where(is_short, 0.4, 1)
    rows = pd.DataFrame({"arm": np.where(is_short, "b", "a"), "years": years})
    rows["falls"] = generator.poisson(rate * (1 + is_short) * years)
    model = trained(rows, task="regression", target="falls", exposure="years", **options)
    assert model.answer(pd.DataFrame({"arm": ["a", "b"]})).predictions == pytest.approx([rate, 2 * rate], rel=0.15)


@pytest.mark.parametrize("mean", [1e-4, 0.3, 1, 2.6, 40, 900])
def test_bounded_residuals_have_a_mean_of_zero(mean):
    counts = np.arange(2000.0)
    residuals = _bounded_residuals(np.full(len(counts), mean), counts)
    assert np.abs(residuals).max() == pytest.approx(1) and abs(residuals @ poisson.pmf(counts, mean)) < 1e-9


def test_competing_events_after_late_entry():
    generator = np.random.default_rng(0)
    default, repaid = generator.exponential([[700], [500]], (2, 60_000))
    entry, end = generator.uniform(0, 600, len(default)), np.minimum(np.minimum(default, repaid), 1200)
    ended = np.select([end == default, end == repaid], ["default", "repaid"], "open")
    rows = pd.DataFrame({"score": generator.normal(size=len(end)), "start": entry, "months": end, "ended": ended})
    model = trained(rows[end > entry], **SURVIVAL, event_value="default", competing="repaid", entry="start")
    assert risk(model, rows[:500], 365).mean() == pytest.approx((default <= np.minimum(repaid, 365)).mean(), abs=0.03)


@pytest.mark.parametrize(
    ("spellings", "options"),
    [(("0:ALIVE", "1:DEAD"), {}), ((5.397605346934028e-79, 1), {}), (("", "W"), {"event_value": "W"})],
)
def test_codes_of_the_event(spellings, options):
    rows, times, _ = cohort(8)
    model = trained(rows.assign(ended=np.take(spellings, rows.ended)), **SURVIVAL, **options)
    assert risk(model, rows, 12).mean() == pytest.approx((times <= 12).mean(), abs=0.04)


DAY = pd.Timestamp("2021-03-01")
REFUSED = {
    "--event-value": (lambda rows: rows.rename(columns={"ended": "CNSR"}), SURVIVAL | {"event": "CNSR"}),
    "holds dates": (lambda rows: rows.assign(months=DAY + pd.to_timedelta(rows.months.round(), "D")), SURVIVAL),
    "need a time too": (lambda rows: rows.assign(months=rows.months.where(rows.ended == 1)), SURVIVAL),
    "otherwise empty": (lambda rows: rows.assign(ended=rows.ended.replace(0, np.nan)), SURVIVAL),
    "look like codes": (
        lambda rows: rows.assign(months=rows.months.mask(rows.score > 1, 999)),
        {"task": "regression", "target": "months"},
    ),
    "dashes and no zeros": (
        lambda rows: rows.assign(months=rows.months.astype(str).mask(rows.score > 0, "-")),
        {"task": "regression", "target": "months"},
    ),
    "no zeros, so they may": (
        lambda rows: rows.assign(months=rows.months.mask(rows.score > 0)),
        {"task": "regression", "target": "months"},
    ),
    "Subtract the date": (lambda rows: rows.assign(months=20170301 + rows.months.round() % 28), SURVIVAL),
    "too high": (lambda rows: rows.assign(months=rows.months * rows.ended), SURVIVAL),
    "may or may not": (lambda rows: rows.assign(ended=rows.ended + 1), SURVIVAL),
    "watched from the start": (
        lambda rows: rows.assign(joined=(rows.months / 2).where(rows.score > 0)),
        SURVIVAL | {"entry": "joined"},
    ),
    "every period": (
        lambda rows: pd.concat(
            [rows.assign(start=0, months=rows.months / 2), rows.assign(start=rows.months / 2)]
        ).reset_index(names="person"),
        SURVIVAL | {"entry": "start", "unit": "person"},
    ),
    "on other rows": (
        lambda rows: pd.concat([rows[["score"]], rows[["ended"]]]).reset_index(names="person"),
        {"target": "ended", "unit": "person"},
    ),
    "only one label": (lambda rows: rows.assign(ended=np.where(rows.ended, "Y", "")), {"target": "ended"}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_outcome_that_would_mislead_is_refused_before_the_charge(cause, ledger):
    change, options = REFUSED[cause]
    with pytest.raises(InputError, match=cause):
        trained(change(cohort(9, 1000)[0]), **options)
    assert not ledger.standing("cohort").history


def test_spellings_of_one_label_are_one_class():
    rows, _, generator = cohort(10, 2000)
    labels = np.where(
        generator.random(2000) < 0.5, np.take(["no", "yes"], rows.ended), np.take(["No", "Yes"], rows.ended)
    )
    assert len(trained(rows.assign(ended=labels), target="ended").targets[0].classes) == 2


@pytest.mark.parametrize("code", [9, 99, -9])
def test_a_code_for_an_unknown_label_is_no_class(code, ledger):
    rows = cohort(9)[0][["score", "ended"]]
    rows.loc[:150, "ended"] = code
    with pytest.raises(reticent.InputError, match="--classes"):
        trained(rows, target="ended")
    assert not ledger.accounts()


@pytest.mark.parametrize("words", [("0", "1"), ("N", "Y")])
def test_spellings_of_yes_and_no_are_two_classes(words):
    rows = cohort(9)[0][["score", "ended"]]
    rows["ended"] = np.take([*words, "no", "Yes"], rows.ended + 2 * (np.arange(len(rows)) % 2))
    (target,) = trained(rows, target="ended").targets
    assert len(target.classes) == 2 and (target.codes(reticent.tables.read_table(rows, "")) >= 0).all()


def test_the_observed_risk_counts_all_of_a_persons_periods():
    rows, times, _ = cohort(10, 3000)
    periods = rows.reset_index(names="person").merge(pd.DataFrame({"start": np.arange(60)}), "cross")
    periods = periods.query("start < months").eval("ended = ended * (months <= start + 1)")
    periods["months"] = np.minimum(periods.months, periods.start + 1)
    model = trained(periods, **SURVIVAL, unit="person", entry="start")
    found = observed(model, periods, 24)
    assert found.low < (times <= 24).mean() < found.high < found.low + 0.25


def test_with_age_as_the_time_there_is_no_risk_before_anyone_was_watched():
    generator = np.random.default_rng(0)
    score, joined = generator.normal(size=8000), generator.uniform(50, 80, 8000)
    died = 85 + 10 * np.log(np.exp((joined - 85) / 10) + generator.exponential(size=8000) * np.exp(-0.7 * score))
    left = joined + generator.uniform(5, 15, 8000)
    rows = pd.DataFrame({"score": score, "joined": joined, "months": np.minimum(died, left), "ended": died <= left})
    model = trained(rows, **SURVIVAL, entry="joined")
    truth = -np.expm1((np.exp(-3.5) - np.exp(-1)) * np.exp(0.7 * score)).mean()
    assert not risk(model, rows, 45).any() and risk(model, rows, 75).mean() == pytest.approx(truth, abs=0.06)


def test_a_monotone_column_keeps_its_unit_and_a_credit_its_sign():
    rows = cohort(11)[0]
    kilos, pounds = (
        rows.assign(score=[f"{(75 + 12 * z) * k:.1f} {u}" for z in rows.score]) for k, u in ((1, "kg"), (2.2046, "lb"))
    )
    model = trained(kilos[["score", "ended"]], target="ended", increasing="score")
    first, second = (model.answer(own).by_target["ended"].scores for own in (kilos, pounds))
    assert second == pytest.approx(first, abs=0.01) and np.ptp(first) > 0.3
    cells = reticent.tables.read_table(pd.DataFrame({"owed": ["1,234.50 CR", "20.00 DR"]}), "")
    assert cells.numbers("owed").tolist() == [-1234.5, 20]


def test_a_scale_that_is_labelled_at_its_ends_stays_numbers():
    import pyreadstat

    labels = {"pain": {0: "none", 10: "worst", 99: "not asked"}, "sex": {1: "male", 2: "female"}}
    pyreadstat.write_sav(pd.DataFrame({"pain": [0.0, 4, 10, 99], "sex": 1.0}), "pain.sav", variable_value_labels=labels)
    table = reticent.tables.read_table("pain.sav", "")
    assert table.text("pain").to_pylist() == ["0", "4", "10", "not asked"] and table.text("sex")[0].as_py() == "male"


@pytest.mark.parametrize(
    ("here", "there"),
    [({"smokes": 0}, {"smokes": 1}), ({"Weight (kg)": 70}, {"weight_lb": 150})],
)
def test_sites_that_code_a_column_differently_are_not_pooled(here, there):
    rows = cohort(12, 3000)[0][["score", "ended"]]
    sites = (rows.assign(**{name: least + np.arange(3000) % 2 for name, least in own.items()}) for own in (here, there))
    with pytest.raises(InputError, match="--same-units"):
        reticent.pool([trained(site, target="ended") for site in sites])


@pytest.mark.parametrize(
    ("codes", "options"), [(("997", "998", "999"), {}), (("ND", "XX", "98"), {"decreasing": "score"})]
)
def test_each_code_among_numbers_gets_its_own_risk(codes, options):
    generator = np.random.default_rng(0)
    kind, amounts = generator.choice(4, 8000, p=[0.1, 0.1, 0.1, 0.7]), generator.integers(0, 84, 8000)
    risks = np.where(kind < 3, np.take([0.1, 0.5, 0.85, 0], kind), 0.7 - amounts / 150)
    rows = pd.DataFrame({"score": np.where(kind < 3, np.take([*codes, ""], kind), amounts.astype(str))})
    model = trained(rows.assign(ended=generator.random(8000) < risks), target="ended", **options)
    found = model.answer(pd.DataFrame({"score": codes})).by_target["ended"].scores[:, 1]
    assert found == pytest.approx([0.1, 0.5, 0.85], abs=0.1)
