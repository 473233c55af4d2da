"""A column as people write it gives the model that its tidy twin gives."""

import logging
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.tables import read_table
from reticent.tables.schema.inference import run_length

ROWS, TRAIN = 4000, 3400
GENERATOR = np.random.default_rng(0)
SIGNAL = GENERATOR.normal(size=ROWS)
LEVEL = np.exp(2.4 + SIGNAL).round(1)
WEIGHT = (75 + 12 * SIGNAL).round(1)
MONTH = pd.Series(pd.Timestamp("2010-06-01") + pd.to_timedelta(900 * SIGNAL, "D"))
CODES, RISKS = GENERATOR.choice(np.arange(1001, 9999, 2), 24, replace=False), np.resize([-1.0, 1.0], 24)
HELD = GENERATOR.integers(24, size=ROWS)
IS_HIGH = SIGNAL > 0.2

# The cells, what the label follows, and the cells as they are written later.
COLUMNS = {
    "below a limit": ([f"{v}" if v > 5 else "<5" for v in LEVEL], SIGNAL, None),
    "a word for the highest": ([f"{v}" if v < 20 else "off scale" for v in LEVEL], SIGNAL, None),
    "flagged results": ([f"{v} H" if v > 14 else f"{v}" for v in LEVEL], SIGNAL, None),
    "two units": ([f"{v} kg" if n % 3 else f"{v / 0.45359237:.0f} lbs" for n, v in enumerate(WEIGHT)], SIGNAL, WEIGHT),
    "durations": (pd.to_timedelta(LEVEL * 3, "h").astype(str), SIGNAL, None),
    "months": (MONTH.dt.strftime("%b-%y"), SIGNAL, MONTH.dt.strftime("%Y-%m")),
    "codes with zeros": ([f"{code / 10:05.1f}" for code in CODES[HELD] % 1500], RISKS[HELD], CODES[HELD] % 1500 / 10),
    "codes with no mark": (CODES[HELD], RISKS[HELD], None),
    "True, then 1": (IS_HIGH, 2.0 * IS_HIGH - 0.8, IS_HIGH.astype(int)),
    "1, then yes": (IS_HIGH.astype(int), 2.0 * IS_HIGH - 0.8, np.where(IS_HIGH, "Yes", "No")),
}


def tables(name):
    cells, driver, later = COLUMNS[name]
    labels = np.where(driver + 0.2 * np.random.default_rng(1).normal(size=ROWS) > 0.2, "yes", "no")
    frame = pd.DataFrame({"value": np.asarray(cells), "sex": np.resize(["F", "M"], ROWS), "y": labels})
    return frame[:TRAIN], frame.assign(value=np.asarray(cells if later is None else later))[TRAIN:]


def train(rows, **options):
    return reticent.train(rows, **{"target": "y", "epsilon": 4, "dataset": "d", "insecure_seed": 0} | options)


@pytest.mark.parametrize("name", COLUMNS)
def test_it_is_learnt_and_exported(name):
    rows, test = tables(name)
    model = train(rows)
    assert reticent.score(model, test).accuracy > 0.9
    assert not reticent.export(model, "export").skipped
    if name != "months":  # which the export asks to have as ISO dates
        for some in (rows[:300], test):
            exported = joblib.load("export/pipeline.joblib").predict_proba(some)
            assert np.allclose(exported, model.answer(some).by_target["y"].scores, atol=1e-3)


@pytest.mark.parametrize("name", ["a word for the highest", "two units", "months", "codes with zeros"])
def test_public_rows_show_the_same(name):
    rows, test = tables(name)
    assert reticent.score(train(rows[400:], public=rows[:400].drop(columns="y")), test).accuracy > 0.9


@pytest.mark.parametrize(
    "name", ["below a limit", "a word for the highest", "durations", "True, then 1", "1, then yes"]
)
def test_teachers_read_it_too(name):
    rows, test = tables(name)
    options = {"rule": "gaussian", "queries": 1000, "teachers": 60, "epsilon": 1000}
    answers = reticent.teach(rows, target="y", dataset="d", insecure_seed=0, **options).answer(test)
    assert (answers.predictions == test["y"]).mean() > 0.88


@pytest.mark.parametrize(
    ("cells", "unit", "number"),
    [
        (["<5", "<= 5", "≥5", "~5", "5+", "5*", "5 H", "5 mmol/L", "5mmHg", "5 (est)", "USD 5", "5 EUR"], "", 5),
        (["1.5k", "$1.5K", "0.0015M", "1500 units"], "", 1500),
        (["1 days 12:00:00", "1 day, 12:00:00", "36:00", "1d 12h", "P1DT12H", "1.5 days", "2160 min"], "h", 36),
        ([pd.Timedelta(hours=36), np.timedelta64(36, "h")], "days", 1.5),
        (["1h30", "1h 30m", "90m", "1:30 am", "90"], "min", 90),
        (["5'10\"", "5 ft 10 in", "177.8cm", "1.778 m"], "in", 70),
        (["98.6 °F", "37°C"], "°C", 37),
        (["120/80"], "", 120),
        (["Oct-2015", "October 2015", "Oct-15", "2015-10", "10/2015", "2015Q4", "Q4 2015", "2015-Oct-01"], "", 42278),
        (["2015年10月1日", "Thu Oct  1 00:00:00 2015", "20151001T000000", "2015M10"], "", 42278),
        (["2015-W41"], "", 42282),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, list) else "",
)
def test_spellings_of_one_quantity(cells, unit, number):
    assert read_table({"a": cells}).numbers("a", unit) == pytest.approx([number] * len(cells))


def test_the_decimal_flag_settles_a_quantity():
    Path("a.csv").write_text("a;b\n1.250 g;x\n<0,5;x\n")
    assert read_table(reticent.DataFile("a.csv", decimal="comma")).numbers("a").tolist() == [1250, 0.5]


@pytest.mark.parametrize("public", [False, True], ids=["bought", "with public rows"])
@pytest.mark.parametrize("step", [1, 10])
def test_row_numbers_are_left_out_under_any_name(step, public):
    rows = tables("below a limit")[0].sort_values("y").assign(stay=140_000 + step * np.arange(TRAIN))
    rows["income"] = np.random.default_rng(0).integers(10_000, 90_000, TRAIN)
    some = rows.sample(frac=1, random_state=0)
    model = train(some[200:], public=some[:200].drop(columns="y") if public else None)
    assert model.columns == ["value", "sex", "income"]
    assert "row numbers" in model.receipt.notes[0]


def test_one_number_moves_the_length_of_a_run_by_at_most_two():
    generator = np.random.default_rng(0)
    moves = set()
    for _ in range(2000):
        numbers = generator.integers(12, size=generator.integers(1, 9)).astype(float)
        moves.add(run_length(numbers) - run_length(numbers[1:]))
    assert (min(moves), max(moves)) == (-2, 2)


def test_a_generous_range_leaves_the_mean_risk_right():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"stays": generator.poisson(0.4, 12_000), "calls": generator.poisson(0.2, 12_000)})
    risk = 1 / (1 + np.exp(2.8 - 0.7 * rows["stays"] - 0.5 * rows["calls"]))
    rows["y"] = np.where(generator.random(len(rows)) < risk, "yes", "no")
    schema = {"columns": {"stays": {"range": [0, 30]}, "calls": {"range": [0, 800]}}}
    models = [train(rows, epsilon=1, schema=schema, insecure_seed=seed) for seed in range(4)]
    means = [model.answer(rows).by_target["y"].scores[:, 1].mean() for model in models]  # each varies by about 0.005
    assert np.mean(means) == pytest.approx(risk.mean(), abs=0.01)


def test_the_mean_risk_counts_every_row_of_people_who_have_many():
    generator = np.random.default_rng(0)
    person = np.repeat(np.arange(12_000), np.resize([1] * 9 + [10], 12_000))
    is_ill = generator.random(len(person)) < np.where(person % 10 == 9, 0.3, 0.05)
    rows = pd.DataFrame({"person": person, "age": generator.integers(90, size=len(person)), "y": is_ill})
    scores = train(rows, unit="person").answer(rows).by_target["y"].scores
    assert scores[:, 1].mean() == pytest.approx(is_ill.mean(), abs=0.015)  # 0.18, and 0.075 if people counted once


def test_a_repeated_name_trains_unless_it_is_asked_for(cli):
    rows = tables("below a limit")[0].assign(other="open").set_axis(["value", "Done?", "y", "Done?"], axis=1)
    rows.to_csv("a.csv", index=False)
    assert "A second 'Done?' is called 'Done?.1'" in cli("train a.csv --target y --epsilon 4 --out model").err
    assert len(cli("predict model a.csv").out.splitlines()) == TRAIN + 1
    assert "More than one column" in cli("train a.csv --target y --unit Done? --epsilon 4 --out other").err


@pytest.mark.usefixtures("private_logs")
def test_python_and_scoring_hear_of_cells_that_fit_nothing_in_a_few_lines(caplog):
    rows, test = tables("below a limit")
    rows, test = (part.assign(**{f"c{n}": part["sex"] for n in range(12)}) for part in (rows, test))
    model = train(rows)

    def said(ask, cells):
        caplog.clear()
        ask(cells)
        return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]

    assert not said(model.answer, test)
    assert "Most cells of 'sex' do not fit" in said(model.answer, test.assign(sex="female"))[0]
    assert "far outside its range" in said(lambda cells: reticent.score(model, cells), test.assign(value=1e5))[0]
    assert "Every cell of 'value' is missing" in said(model.answer, test.assign(value=None))[0]
    rare = pd.concat([test, pd.DataFrame([dict.fromkeys(test, "X")])])
    (blind,) = said(model.answer, rare)  # one odd cell in a column is no more than training had
    assert "No cell fits the model in 1 of 601 rows, such as row 601" in blind
    (summary,) = said(model.answer, test.assign(c0=test.c0.mask(np.arange(600) < 200, "X")))
    assert summary.startswith("200 cells of 'c0'")
