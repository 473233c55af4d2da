"""Pooling published models. Noise is seeded wherever accuracy is judged, so no test here fails by chance."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sample_tables import blobs, error_of_risks, loans, rare_loans, weak_signals
from sklearn.linear_model import LogisticRegression

import reticent
from reticent import InputError
from reticent.features.made_up import Sketch
from reticent.store.folder import MANIFEST, build_manifest
from reticent.tables.formats.memory import from_memory

OLD = Path(__file__).parents[1] / "formats" / "1"
TEST = rare_loans(4000, 99)


def fit(rows, seed, epsilon=1, target="repaid", **options):
    return reticent.train(rows, target=target, epsilon=epsilon, dataset=f"site {seed}", insecure_seed=seed, **options)


def risks(model, rows=TEST, label="no"):
    labels = model.answer(rows).by_target["repaid"]
    return labels.scores[:, labels.classes.index(label)]


def auc(model, rows):
    return reticent.score(model, rows).auc


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("sites") / "ledger.db"
    return [fit(weak_signals(800, seed)[0], seed, classes=["no", "yes"], ledger=ledger) for seed in range(4)]


def test_four_sites_err_less_than_one(sites):
    pooled = reticent.pool(sites)
    assert error_of_risks(pooled) < 0.8 * np.mean([error_of_risks(site) for site in sites])
    assert not pooled.summary()["safe_to_publish"]


@pytest.mark.parametrize("has_evidence", [True, False])
def test_a_source_counts_for_what_it_knows(has_evidence):
    rows = rare_loans(6000, 1)
    large, wrong = (
        fit(rows, 1, classes=["yes", "no"]),
        fit(rows[:600].assign(debt=1 - rows.debt), 2, classes=["no", "yes"]),
    )
    if not has_evidence:
        large, wrong = (replace(m, heads=(replace(m.heads[0], evidence=None),)) for m in (large, wrong))
    pooled = reticent.pool([wrong, large])
    assert np.abs(risks(pooled) - risks(large)).mean() < np.abs(risks(wrong) - risks(large)).mean() / 4


def test_evidence_that_several_sources_inherited_counts_once(sites):
    first = reticent.pool(sites[:2])
    second = [fit(weak_signals(800, seed)[0], 10 + seed, start_from=first) for seed in (2, 3)]

    def precision_of_slope(model):
        return sum((part.response[:, 0] ** 2).sum() for part in model.heads[0].evidence.parts)

    once = sum(map(precision_of_slope, second)) - precision_of_slope(first)
    assert precision_of_slope(reticent.pool(second)) == pytest.approx(once, rel=0.12)
    assert "adds nothing" in reticent.pool([first, second[0]]).receipt.notes[0]


def test_schemas_may_differ():
    rows, test = loans(6000, 1), loans(2000, 2)
    north = rows[:3000].query("home != 'owns'").drop(columns="income")
    south = rows[3000:].assign(home=rows.home.str.upper()).drop(columns="debt")
    models = [fit(north, 1, 3), fit(south, 2, 3)]
    pooled = reticent.pool(models)
    assert set(pooled.columns) == {"debt", "home", "income"}
    assert sorted(value.lower() for value in pooled.schema["home"].values) == ["other", "owns", "rents"]
    assert auc(pooled, test) > 0.96 > max(auc(model, test) for model in models) + 0.05


def test_units_of_measure_are_converted():
    rows, test = loans(4000, 1).drop(columns="income"), loans(1000, 2)
    metres, centimetres = (
        [f"{scale * debt:g} {unit}" for debt in rows.debt] for scale, unit in ((1, "m"), (100, "cm"))
    )
    pooled = reticent.pool(
        [fit(rows.assign(debt=metres)[:2000], 1, 3), fit(rows.assign(debt=centimetres)[2000:], 2, 3)]
    )
    assert auc(pooled, test.assign(debt=[f"{debt:g} m" for debt in test.debt])) > 0.87


def test_many_classes_and_other_learners_are_averaged():
    models = [
        fit(blobs(500, 1, 3, 2), 1, 3, "kind"),
        fit(blobs(500, 2, 3, 2), 2, 3, "kind", model="logistic", classes=["k2", "k0", "k1"]),
    ]
    assert reticent.score(reticent.pool(models), blobs(500, 3, 3, 2)).accuracy > 0.95


def test_text_is_pooled():
    def notes(count, seed, words):
        kinds = np.random.default_rng(seed).integers(len(words), size=count)
        return {
            "note": [f"the client was {words[k]} today" for k in kinds],
            "repaid": [("no", "yes")[k % 2] for k in kinds],
        }

    words, schema = ["broke", "wealthy", "jobless", "promoted"], {"columns": {"note": "text"}}
    models = [fit(notes(300, seed, words[2 * seed :][:2]), seed, 5, schema=schema) for seed in (0, 1)]
    assert reticent.score(reticent.pool(models), notes(200, 2, words)).accuracy == 1


def test_scorecards_keep_the_constraints_that_they_share():
    wrong_way = {"increasing": ["debt"], "classes": ["no", "yes"]}
    pooled = reticent.pool(
        [fit(loans(900, 1), 1, **wrong_way), fit(loans(900, 2), 2, decreasing="income", **wrong_way)]
    )
    assert reticent.explain(pooled).exact
    assert (np.diff(risks(pooled, TEST.iloc[[0] * 20].assign(debt=np.linspace(0, 1, 20)), "yes")) >= 0).all()
    assert any("'income' decreasing" in note for note in pooled.receipt.notes)


def test_the_command_names_each_source_and_touches_no_ledger(cli, ledger, monkeypatch):
    for seed, (name, epsilon) in enumerate({"north": 1, "south": 2}.items()):
        reticent.train(
            loans(1000, seed), target="repaid", epsilon=epsilon, dataset="patients", out=name, ledger=name + ".db"
        )
    monkeypatch.setenv("RETICENT_LEDGER", "unused.db")
    shown = cli("pool north south", OLD / "student", "--out", "pooled")
    assert "pooled, safe to publish" in shown.out and "epsilon = 53.0, delta = 3e-06" in shown.out
    assert cli("report pooled --out page.html").status == 0 and not Path("unused.db").exists()
    page = Path("page.html").read_text()
    assert all(words in page for words in ("north", "south", "student", "epsilon = 53.0", "for a person in all 3"))
    assert [source["epsilon"] for source in json.loads(Path("pooled", MANIFEST).read_text())["sources"]] == [1, 2, 50]


def test_what_cannot_be_pooled_is_refused(sites, cli):
    reticent.save(sites[0], "site")
    for secret in ("teachers", "guarded"):
        refused = cli("pool site", OLD / secret, "--out", "pooled")
        assert refused.status == 2 and "as secret as their data" in refused.err and not Path("pooled").exists()
    head = sites[1].heads[0]
    for changes, cause in (({"name": "paid"}, "predicts 'paid'"), ({"classes": ("no", "late")}, "'no', 'late' in")):
        with pytest.raises(InputError, match=cause):
            reticent.pool([sites[0], replace(sites[1], heads=(replace(head, target=replace(head.target, **changes)),))])
    for models, cause in ((["site", sites[0]], "the same runs"), ("site", "two models"), (["site", 3], "not a int")):
        with pytest.raises(InputError, match=cause):
            reticent.pool(models)


class Homemade(LogisticRegression):
    def __setstate__(self, state):
        Path("ran").touch()
        super().__setstate__(state)


def test_a_folder_runs_no_code_whatever_its_manifest_says(sites):
    fit(loans(500, 1), 1, 3, model=Homemade(), out="pickled")
    Path("ran").unlink()
    with pytest.raises(InputError, match="would run its code"):
        reticent.pool([sites[0], "pickled"])
    files = {path.name: path.read_bytes() for path in Path("pickled").iterdir() if path.name != MANIFEST}
    Path("pickled", MANIFEST).write_bytes(build_manifest({"kind": "student", "needs_trust": False}, files))
    with pytest.raises(InputError, match="pickled learner"):
        reticent.pool([sites[0], "pickled"])
    assert not Path("ran").exists()


def test_a_source_that_makes_no_sense_is_refused(sites):
    site, pooled = sites[1], reticent.pool(sites[1:3])
    head, part = site.heads[0], site.heads[0].evidence.parts[0]
    parts = [replace(part, values=part.values * np.nan), replace(part, response=part.response[:, 1:])]
    for forged in (
        *(
            replace(site, receipt=replace(site.receipt, **lie))
            for lie in ({"epsilon": -1}, {"noisy_units": 1e300}, {"private": "no"})
        ),
        *(replace(site, heads=(replace(head, evidence=replace(head.evidence, parts=(bad,))),)) for bad in parts),
        replace(pooled, receipt=replace(pooled.receipt, private=True)),
    ):
        with pytest.raises(InputError, match=r"model 2 (is damaged|cannot be built on)"):
            reticent.pool([sites[0], forged])


def test_a_sketch_keeps_frequencies_and_correlations_but_no_row(sites):
    rows = loans(2000, 5).assign(debt=lambda rows: (rows.debt + rows.income.rank(pct=True)) / 2)
    encoder = fit(rows[1000:], 5, 3, public=rows.drop(columns="repaid")[:1000]).encoder
    drawn = Sketch.fit(encoder, from_memory(rows, ""), np.zeros(2000, int)).draw(
        encoder, 2000, np.random.default_rng(0)
    )
    drawn = encoder.frame(drawn)
    assert drawn.income.corr(drawn.debt, "spearman") == pytest.approx(rows.income.corr(rows.debt, "spearman"), abs=0.05)
    assert drawn.income.median() == pytest.approx(rows.income.median(), rel=0.01)
    assert (drawn.home == "other").mean() == pytest.approx((rows.home == "other").mean(), abs=0.005)
    assert len(drawn.merge(rows, on=["income", "debt"])) == 0
