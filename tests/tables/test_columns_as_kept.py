"""Columns with codes, lists, pairs and far dates, and sites that spell them differently."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent
from reticent import InputError
from reticent.tables import parse_numbers, text_array

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
GENERATOR = np.random.default_rng(0)
LEVEL, OTHER = GENERATOR.normal(size=(2, 4000))
LABELS = (GENERATOR.random(4000) < expit(2.5 * LEVEL)) * 1


def fitted(cells, name="x", dataset="rows", **options):
    rows = pd.DataFrame({name: cells, "other": OTHER, "y": LABELS})
    return reticent.train(
        rows, target="y", classes=[0, 1], epsilon=2, dataset=dataset, insecure_seed=0, **options
    ), rows


def auc(model, rows):
    return roc_auc_score(rows.y, model.answer(rows).by_target["y"].scores[:, 1])


def drugs(level, mark):
    return mark.join([*GENERATOR.choice([f"A{n}B" for n in range(10, 30)], 3), "warfarin" if level > 0 else "zinc"])


COLUMNS = {
    "the second pressure": [f"{150 + 10 * a:.0f} / {80 + 9 * b:.0f} mmHg" for a, b in zip(OTHER, LEVEL, strict=True)],
    "a list": [drugs(level, "; ") for level in LEVEL],
    "a list with commas": [drugs(level, ",") for level in LEVEL],
    "dates to come": [f"{2600 + 20 * level:.0f}-03-04" for level in LEVEL],
    "dates long past": [f"{1750 + 20 * level:.0f}-03-04" for level in LEVEL],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_signal_is_found(kind):
    assert auc(*fitted(COLUMNS[kind])) > 0.77


def test_both_pressures_survive_an_export(tmp_path):
    import joblib

    model, rows = fitted(COLUMNS["the second pressure"])
    reticent.export(model, out=tmp_path / "model.joblib")
    exported = joblib.load(tmp_path / "model.joblib").predict_proba(rows[:50].drop(columns="y"))
    assert exported == pytest.approx(model.answer(rows[:50]).by_target["y"].scores, abs=1e-3)


@pytest.mark.parametrize("code", [-9, 999])
def test_a_code_is_free_of_the_constraint_and_amounts_are_not(code):
    is_coded = LEVEL > 0.7 if code < 0 else LEVEL < -0.7
    model, rows = fitted(np.where(is_coded, code, (50 + 12 * LEVEL).round()), increasing="x")
    assert auc(model, rows) > 0.86
    scores = model.answer(pd.DataFrame({"x": np.arange(100), "other": 0})).by_target["y"].scores[:, 1]
    assert (np.diff(scores) > -1e-6).all()


def test_negative_amounts_are_no_codes():
    model, _ = fitted((5 * LEVEL).round(), increasing="x")
    assert not model.encoder.columns[0].words


def test_an_accounting_zero():
    assert parse_numbers(text_array(["$-", "$ -", "- €", "£—"])).tolist() == [0] * 4


def test_sites_may_spell_a_name_differently():
    (north, ours), (south, theirs) = fitted(LEVEL, "Serum Urea"), fitted(LEVEL, "serum_urea", "south")
    pooled = reticent.pool([north, south])
    assert len(pooled.columns) == 2 and min(auc(pooled, ours), auc(pooled, theirs)) > 0.85


def test_sites_units_are_converted_or_refused():
    amounts = np.exp(2 + 0.3 * LEVEL)
    north, ours = fitted([f"{amount:.2f} g/dL" for amount in amounts])
    south, theirs = fitted([f"{10 * amount:.1f} g/L" for amount in amounts], dataset="south")
    for rows in (ours, theirs):
        assert reticent.pool([north, south]).answer(rows).by_target["y"].scores[:, 1].mean() == pytest.approx(
            0.5, abs=0.04
        )
    for cells in ([f"{amount:.2f} mmol/L" for amount in amounts], 10 * amounts):
        east = fitted(cells, dataset="east")[0]
        with pytest.raises(InputError, match=r"'x' seems to be in different units"):
            reticent.pool([north, east])
    assert reticent.pool([north, east], same_units=True).columns == ["x", "other"]
