import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.ledger.accounts import Ledger
from reticent.tables.reading import streaming

GENERATOR = np.random.default_rng(0)
ROWS = pd.DataFrame({"age": GENERATOR.integers(20, 90, 4000)})
ROWS["ill"] = np.where(GENERATOR.random(4000) < ROWS.age / 300, "yes", "no")


def train(rows, **options):
    return reticent.train(rows, target="ill", epsilon=8, insecure_seed=0, dataset="ward", weight="w", **options)


@pytest.mark.parametrize(("labels", "scale"), [(2, 1), (2, 1000), (3, 0.01)])
def test_the_mean_risk_is_the_weighted_rate(labels, scale):
    rows = ROWS.assign(w=scale * np.where(ROWS.ill == "yes", 4, 1))
    rows.loc[:1000, "ill"] = rows.ill[:1001].replace("no", "maybe" if labels == 3 else "no")
    model = train(rows)
    risks = model.answer(rows).by_target["ill"].scores[:, -1]
    assert model.columns == ["age"]
    assert np.average(risks, weights=rows.w) == pytest.approx(np.average(rows.ill == "yes", weights=rows.w), abs=0.03)


def test_one_huge_weight_counts_as_an_ordinary_one():
    def risks(weight):
        model = reticent.PrivateClassifier(8, dataset="ward", insecure_seed=0)
        return model.fit(ROWS[["age"]], ROWS.ill, sample_weight=[weight, *[1] * 3999]).predict_proba(ROWS[["age"]])

    assert risks(1e9) == pytest.approx(risks(1), abs=0.002)


@pytest.mark.parametrize(("last", "rest", "message"), [(-1, 1, "negative"), ("", 1, "missing"), (0, 0, "zero")])
@pytest.mark.parametrize("cells", [100, 10**6])
def test_bad_weights_anywhere_in_a_file_are_refused_before_the_charge(
    last, rest, message, cells, tmp_path, monkeypatch
):
    monkeypatch.setattr(streaming, "MOST_CELLS_IN_MEMORY", cells)
    ROWS.assign(w=[*[rest] * 3999, last]).to_csv(tmp_path / "ward.csv", index=False)
    with pytest.raises(reticent.InputError, match=message):
        train(tmp_path / "ward.csv")
    assert not Ledger().accounts()


def test_votes_refuse_weights():
    with pytest.raises(reticent.InputError, match="no weights"):
        train(ROWS.assign(w=1), method="votes")
