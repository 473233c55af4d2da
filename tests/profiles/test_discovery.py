"""Buying a schema and stand-in rows."""

import numpy as np
import pandas as pd
import pytest

from reticent.accounting.guarantee import Guarantee
from reticent.features.encoding import Representation
from reticent.privacy.noise import SeededEntropy
from reticent.profiles.synthetic import settle_reference
from reticent.tables import CategoryColumn, IgnoredColumn, NumberColumn, TaskRequest, TextColumn, read_table
from reticent.tables.reading.opening import read_task
from reticent.training.rules import rehearsal

ROWS = 20_000


def buy(columns, schema=None, seed=0):
    table = read_table({"y": np.arange(ROWS) % 2, **columns})
    task = read_task(table, TaskRequest("y", schema=schema))[1]
    run = rehearsal(table, task, Guarantee(1, 1e-6), SeededEntropy(seed))
    return settle_reference(run, None, Representation()), run.budget


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: g.normal(37, 0.4, ROWS),
        lambda g: g.normal(0, 1e-4, ROWS),
        lambda g: -g.lognormal(10, 2, ROWS),
        lambda g: g.integers(2018, 2025, ROWS),
        lambda g: g.integers(1_700_000_000, 1_710_000_000, ROWS),
        lambda g: g.integers(-3, 4, ROWS),
        lambda g: g.integers(2, size=ROWS),
        lambda g: np.where(g.random(ROWS) < 0.7, 0, g.uniform(1000, 9000, ROWS)),
    ],
    ids=["temperature", "tiny", "long tail", "year", "timestamp", "signed", "flag", "mostly zero"],
)
def test_stand_ins_follow_a_column_of_any_scale(draw):
    real = draw(np.random.default_rng(0))
    made = buy({"x": real})[0].rows.numbers("x")
    probes = np.quantile(real, np.linspace(0.02, 0.98, 25))
    assert max(abs((made <= probe).mean() - (real <= probe).mean()) for probe in probes) < 0.12


def test_each_kind_of_column_is_recognised_from_paid_values():
    generator = np.random.default_rng(0)
    reference, _ = buy(
        {
            "dose": np.where(generator.random(ROWS) < 0.3, "?", generator.integers(1, 99, ROWS).astype(str)),
            "children": generator.choice(["1", "2", "more"], ROWS),
            "note": [f"came back on day {n}" for n in range(ROWS)],
            "code": [f"A{n}" for n in range(ROWS)],
            "visit_id": generator.permutation(ROWS),
            "blank": [""] * ROWS,
        }
    )
    kinds = [NumberColumn, CategoryColumn, TextColumn, IgnoredColumn, IgnoredColumn, IgnoredColumn]
    assert [type(column) for column in reference.schema.values()] == kinds
    assert reference.schema["children"].values == ("1", "2", "more")
    assert ["identifiers" in note for note in reference.notes] == [True, True, False]
    assert np.isnan(reference.rows.numbers("dose")).mean() == pytest.approx(0.3, abs=0.04)


def test_what_is_declared_is_kept_and_not_bought():
    columns = {"age": np.arange(ROWS) % 70, "ward": ["east", "west"] * (ROWS // 2)}
    schema = {"columns": {"age": {"range": [0, 120]}, "ward": {"values": ["east", "west", "north"]}}}
    (declared, cheap), (_, dear) = buy(columns, schema), buy(columns)
    assert declared.schema == {"age": NumberColumn((0, 120)), "ward": CategoryColumn(("east", "west", "north"))}
    assert "categories" not in {paid.purpose for paid in cheap.events}
    assert cheap.share_left > dear.share_left


def test_stand_ins_keep_the_main_correlations():
    generator = np.random.default_rng(0)
    height, label = generator.normal(170, 10, ROWS), np.arange(ROWS) % 2
    ward = np.where(label ^ (generator.random(ROWS) < 0.1), "east", "west")
    weight, age = height - generator.normal(95, 5, ROWS), 40 + 20 * label + generator.normal(0, 5, ROWS)

    def bought(seed):
        rows = buy({"height": height, "weight": weight, "ward": ward, "age": age}, seed=seed)[0].rows
        made = pd.DataFrame({name: rows.numbers(name) for name in ("height", "weight", "age")})
        return made.assign(east=np.asarray(rows.text("ward")) == "east").corr()

    correlations = sum(map(bought, range(4))) / 4
    assert correlations.loc["height", "weight"] > 0.6
    assert correlations.loc["age", "east"] > 0.5
    assert abs(correlations.loc["height", "age"]) < 0.15
