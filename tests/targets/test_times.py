"""Survival. Noise is seeded; with other seeds, each limit on a figure is passed by chance in under 1 run in 100."""

import numpy as np
import pytest
from sample_tables import followed
from scipy.stats import CensoredData, ecdf

import reticent
from reticent import InputError
from reticent.evaluation.exact import concordance, observed_risk
from reticent.tables import TimeTarget, read_table

ROWS, (TEST, RISKS) = followed(8000, 0)[0], followed(3000, 1)
OPTIONS = {"target": "days", "event": "died", "task": "survival", "epsilon": 2, "dataset": "d", "insecure_seed": 0}


def trained(rows=ROWS, **changes):
    return reticent.train(rows, **OPTIONS | changes)


def test_risks_match_the_truth_where_censoring_depends_on_the_columns(cli):
    model = trained(out="model")
    TEST.to_csv("test.csv", index=False)
    found = cli("predict model test.csv --at 100 --at 0 --json").json
    assert np.abs(found["risk_100"] - RISKS).mean() < 0.035 and max(found["risk_0"]) == 0
    assert reticent.score(model, TEST).concordance > concordance(TEST.days.values, TEST.died.values == 1, RISKS) - 0.01
    curve = model.summary()["targets"]["days"]
    assert np.interp(100, curve["times"], curve["survival"]) == pytest.approx(1 - RISKS.mean(), abs=0.025)
    assert f"{curve['survival'][2]:.1%}" in reticent.write_report(model, "page.html").read_text()
    assert "Few rows were followed beyond" in cli("predict model test.csv --at 5000").err


def test_a_study_that_ends_for_everyone_on_one_day():
    times = np.ceil(np.random.default_rng(0).exponential(2000, len(ROWS)))
    model = trained(ROWS.assign(days=np.minimum(times, 365), died=times <= 365))
    assert model.answer(TEST, at=365).extras["risk_365"].mean() == pytest.approx(1 - np.exp(-365 / 2000), abs=0.02)


def test_the_fixed_rules_for_times_and_events():
    cells = {
        "days": ["5", "0", "-1", "", "inf", "5", "5", "5", "5", "5", "5", "5", "5", "900"],
        "died": ["1", "1.0", "1", "1", "0", "TRUE", "no", "Dead", "alive", "censored", "", "2", "relapse", "yes"],
    }
    table = read_table(cells)
    assert TimeTarget("days", (), (0, 100), event="died").codes(table).tolist() == [
        1,
        1,
        -1,
        -1,
        -1,
        1,
        0,
        1,
        0,
        0,
        -1,
        -1,
        -1,
        0,
    ]
    named = TimeTarget("days", event="died", event_values=("2", "Relapse"))
    assert named.codes(table).tolist() == [0, 0, -1, -1, -1, 0, 0, 0, 0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"event": None}, "Give --event"),
        ({"event": "days"}, "a column of its own"),
        ({"event": "censored"}, "--event-value"),
        ({"schema": {"columns": {"died": {"values": [1, 2]}}}}, "--event-value"),
        ({"public": TEST.assign(died=TEST.died + 1, censored=0, duration="")}, "--event-value"),
        ({"target": "duration"}, 'unit = "days"'),
        ({"teacher": "tree"}, "censored times"),
    ],
)
def test_a_mistake_that_shows_without_private_rows_costs_nothing(changes, words, ledger):
    with pytest.raises(InputError, match=words):
        trained(ROWS[:300].assign(censored=1 - ROWS.died, duration="3 days 04:00:00"), **changes)
    assert not ledger.accounts()


def test_events_that_only_private_rows_show_to_be_unclear_are_asked_about(ledger):
    rows = ROWS[:3000].assign(died=ROWS.died + 1)
    with pytest.raises(InputError, match="--event-value"):
        trained(rows)
    assert not ledger.accounts()
    with pytest.raises(InputError, match="No row has the label 'dead'"):
        trained(rows, event_value="dead")
    with pytest.raises(InputError, match="Hardly any row can be learnt from"):
        trained(rows.assign(died=""))
    assert reticent.score(trained(rows, event_value=2), TEST.assign(died=TEST.died + 1)).concordance > 0.68


def test_the_exact_measures_agree_with_their_definitions():
    generator = np.random.default_rng(0)
    times, scores, events = *generator.integers(12, size=(2, 200)).astype(float), generator.random(200) < 0.6
    is_pair = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    assert concordance(times, events, scores) == pytest.approx(
        (np.sign(scores[:, None] - scores)[is_pair].mean() + 1) / 2
    )
    curve = ecdf(CensoredData.right_censored(times, ~events)).cdf
    assert observed_risk(times, events, 7) == pytest.approx(curve.evaluate(7))
