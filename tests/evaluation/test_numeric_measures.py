"""`evaluate` measures what a model was trained to predict, whatever its target, weights and people."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import costs, loans

import reticent
from reticent import InputError

pytestmark = pytest.mark.usefixtures("few_made_up_rows")
SEEDED = {"epsilon": 2, "dataset": "d", "insecure_seed": 0}


def amounts(count, seed):
    rows = costs(count, seed)[0]
    return rows.assign(cost=np.log(rows.cost))


def test_the_better_of_two_regressions_is_found_and_groups_are_measured():
    rows, test = amounts(4000, 0), amounts(4000, 1)
    models = [reticent.train(own, target="cost", task="regression", **SEEDED) for own in (rows, rows[["ward", "cost"]])]
    found = reticent.evaluate(models, data=test.assign(cost=test.cost + (test.ward == "b")), by="ward", **SEEDED)
    biases = {part.name: part.figures["bias"] for part in found.models[0].groups}
    assert found.best == "model 1" and biases["b"].high < -0.7 and biases["a"].low > -0.3


def test_a_model_never_beats_itself_and_an_unbounded_end_is_null(cli):
    costs(4000, 0, spread=2)[0].to_csv("costs.csv", index=False)
    reticent.train("costs.csv", target="cost", task="regression", out="model", **SEEDED)
    reticent.save(reticent.load("model"), "copy")
    found = cli("evaluate model copy --data costs.csv --epsilon 1 --insecure-seed 0 --json").json
    assert (found["best"], found["comparisons"][0]["better"], found["models"][0]["rmse_high"]) == (None, None, None)


def visits(seed):
    """One person in ten is sick, and has eight rows. So 47% of the rows are of the sick."""
    generator = np.random.default_rng(seed)
    is_sick = generator.random(8000) < 0.1
    people = np.repeat(np.arange(8000), np.where(is_sick, 8, 1))
    return pd.DataFrame({"person": people, "x": generator.normal(size=len(people)), "y": is_sick[people].astype(int)})


@pytest.mark.parametrize("epsilon", [1, 30])
def test_rows_are_weighed_as_in_training_whatever_epsilon_is(epsilon):
    model = reticent.train(visits(0), target="y", unit="person", **SEEDED)
    (found,) = reticent.evaluate(model, data=visits(1), **SEEDED | {"epsilon": epsilon}).models
    assert found.figures["prevalence"].value == pytest.approx(visits(1).y.mean(), abs=0.04)


def test_the_models_weights_are_used_and_inherited():
    rows, test = (loans(8000, seed).assign(w=lambda rows: np.where(rows.repaid == "yes", 6, 1)) for seed in (0, 1))
    model = reticent.train(rows, target="repaid", weight="w", **SEEDED)
    (found,) = reticent.evaluate(model, data=test, **SEEDED).models
    assert found.figures["prevalence"].value == pytest.approx(
        np.average(test.repaid == "yes", weights=test.w), abs=0.02
    )
    with pytest.raises(InputError, match="--weight"):
        reticent.evaluate(model, data=test.drop(columns="w"), **SEEDED)
    assert reticent.train(test, start_from=model, **SEEDED).receipt.weighting.column == "w"


def test_an_estimate_that_would_say_nothing_is_not_bought():
    receipt = reticent.train(loans(500, 0), target="repaid", estimate=True, **SEEDED | {"epsilon": 0.5}).receipt
    assert (receipt.estimates, receipt.slices_apart) == ((), ())
    assert any("No estimate was made" in note for note in receipt.notes)


def test_a_small_groups_figures_are_withheld_in_the_report(cli):
    rows = loans(6000, 0).assign(race=np.where(np.arange(6000) < 40, "few", "many"))
    schema = {"columns": {"race": {"values": ["few", "many"]}}}
    model = reticent.train(rows, target="repaid", schema=schema, epsilon=2, dataset="d")
    evaluation = reticent.evaluate(model, data=rows, by="race", epsilon=0.5, dataset="d")
    assert {part.name: part.figures["auc"].value for part in evaluation.models[0].groups}["few"] is None
    assert "too few to tell" in reticent.write_report(model, "page.html", evaluation=evaluation).read_text()
