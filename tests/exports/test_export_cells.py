"""An export reads a cell as `predict` does, or raises."""

import runpy

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import reticent

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
SPELLINGS = {
    "money": lambda value: f"${100 * value:,.2f}",
    "accounting": lambda value: f"({150 - value:.1f})" if value < 150 else f"{value - 150:.1f}",
    "percent": lambda value: f"{value / 3:.1f}%",
    "unit": lambda value: f"{value:.0f} mg/dL",
    "bound": lambda value: ">200" if value > 200 else f"{value:.0f}",
    "decimal comma": lambda value: f"{value:.2f}".replace(".", ","),
    "date": lambda value: f"{pd.Timestamp('2020-01-01') + pd.Timedelta(days=int(5 * value)):%d/%m/%Y}",
    "category": lambda value: ("  HIGH", "high", "High ")[int(value) % 3] if value > 150 else "Low",
}


def exported(spelling, model):
    generator = np.random.default_rng(0)
    values = generator.uniform(50, 260, 3000)
    cells = pd.Series(values).map(SPELLINGS[spelling]).mask(generator.random(3000) < 0.05, "n/a")
    pd.DataFrame({"x": cells, "y": values + generator.normal(0, 15, 3000) > 150}).to_csv("rows.csv", index=False)
    student = reticent.train("rows.csv", target="y", model=model, threshold=0.3, epsilon=8, insecure_seed=0)
    reticent.export(student, "export")
    session = onnxruntime.InferenceSession("export/model.onnx")
    onnx_inputs = runpy.run_path("export/read_cells.py")["onnx_inputs"]
    pipeline = joblib.load("export/pipeline.joblib")
    return student, [pipeline.predict_proba, lambda rows: session.run(None, onnx_inputs(session, rows))[1]]


@pytest.mark.parametrize(("spelling", "model"), [*((name, "default") for name in SPELLINGS), ("money", "scorecard")])
def test_the_training_file_gets_the_models_own_scores(spelling, model):
    student, exports = exported(spelling, model)
    expected = student.answer("rows.csv", abstain=False).by_target["y"].scores
    assert reticent.score(student, "rows.csv").auc > 0.9
    for scores_of in exports:
        assert scores_of(pd.read_csv("rows.csv")) == pytest.approx(expected, abs=1e-4)


def test_a_cell_that_can_be_read_in_two_ways_raises():
    for scores_of in exported("date", "default")[1]:
        with pytest.raises(ValueError, match="01/02/2021"):
            scores_of(pd.DataFrame({"x": ["01/02/2021"]}))
