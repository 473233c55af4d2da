"""`train --from`. Noise is seeded wherever accuracy is judged, so no test here fails by chance."""

from pathlib import Path

import numpy as np
import pytest
from sample_tables import blobs, error_of_risks, loans, weak_signals, with_people

import reticent
from reticent import InputError

OLD = Path(__file__).parents[1] / "formats" / "1"


def fit(rows, seed, epsilon=1, target="repaid", **options):
    return reticent.train(rows, target=target, epsilon=epsilon, dataset="loans", insecure_seed=seed, **options)


def purposes(model):
    return {event.purpose for event in model.receipt.slices}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    rows = loans(4000, 0).assign(reference=[f"r{n * 7919}x" for n in range(4000)])
    return fit(rows, 0, ledger=tmp_path_factory.mktemp("earlier") / "ledger.db")


def test_a_table_that_has_not_changed_buys_no_schema_and_a_tiny_one_loses_nothing(earlier):
    rows, test = loans(60, 1).assign(reference=[f"s{n}x" for n in range(60)]), loans(3000, 9)
    model = fit(rows, 1, start_from=earlier)
    assert not purposes(model) & {"class list of repaid", "column types and scales", "categories", "ranges"}
    assert purposes(earlier) >= {"class list of repaid", "column types and scales", "categories", "ranges"}
    assert reticent.score(model, test).auc > reticent.score(earlier, test).auc - 0.003


def test_small_months_add_up():
    months, model = [weak_signals(600, month)[0] for month in range(4)], None
    for month, rows in enumerate(months):
        model = fit(rows, 10 + month, start_from=model, classes=["no", "yes"])
    alone = [error_of_risks(fit(rows, 10 + month, classes=["no", "yes"])) for month, rows in enumerate(months)]
    assert error_of_risks(model) < 0.8 * np.mean(alone)


def test_a_new_category_a_new_column_and_a_moved_range_are_learnt(earlier):
    def changed(count, seed):
        rows, generator = loans(count, seed), np.random.default_rng([seed, 1])
        is_boat, is_flagged, is_deep = generator.random((3, count)) < 0.1
        rows = rows.assign(home=rows.home.mask(is_boat, "boat"), flagged=1 * is_flagged, debt=rows.debt + 5 * is_deep)
        return rows.assign(repaid=rows.repaid.mask(is_boat | is_flagged | is_deep, "no"))

    model, test = fit(changed(6000, 1), 1, start_from=earlier), changed(3000, 2)
    assert "boat" in model.schema["home"].values and model.schema["debt"].bounds[1] > 5
    is_right = model.answer(test).predictions == test.repaid
    assert all(is_right[rows].mean() > 0.9 for rows in (test.home == "boat", test.flagged == 1, test.debt > 2))


def test_a_column_may_go_or_change_its_type(earlier):
    def changed(count, seed):
        rows = loans(count, seed)
        return rows.assign(debt=np.where(rows.debt > 0.5, "high", "low")).drop(columns="home")

    model = fit(changed(3000, 1), 1, start_from=earlier)
    assert model.columns == ["income", "debt"] and set(model.schema["debt"].values) == {"high", "low"}
    assert reticent.score(model, changed(2000, 2)).auc > 0.88


def test_many_classes_and_an_earlier_versions_folder_can_be_continued():
    first = fit(blobs(600, 1, 3, 2), 1, 3, "kind")
    assert reticent.score(fit(blobs(40, 2, 3, 2), 2, 1, "kind", start_from=first), blobs(500, 3, 3, 2)).accuracy > 0.95
    assert reticent.score(fit(loans(1500, 1), 1, start_from=OLD / "student"), loans(2000, 2)).auc > 0.95


def test_the_guarantee_covers_people_in_both_runs(cli, ledger):
    with_people(loans(1500, 0), 0, 1).to_csv("rows.csv", index=False)
    train = "train rows.csv --target repaid --unit person --classes no,yes --epsilon 1"
    cli(f"{train} --out first")
    second = cli(f"{train} --from first --out second")
    assert "Guarantee  epsilon = 2.0, delta = 2e-06, for all rows with one 'person'" in second.out
    assert ledger.account("rows").epsilon_spent == 2
    assert sum(event.mu**2 for event in reticent.load("second").receipt.slices) <= 0.23551**2

    ledger.set_cap("capped", 1, per_unit=True)
    cli(f"{train} --dataset capped --out january")
    february = cli(f"{train} --dataset capped --from january --out february --json").json
    assert (february["epsilon"], february["delta"], february["safe_to_publish"]) == (1, 1e-5, True)
    assert cli("report february --out page.html").status == 0
    assert "the cap under which the ledger admitted them" in Path("page.html").read_text()


def test_a_seeded_source_is_never_safe_to_publish(earlier, cli):
    reticent.save(earlier, "seeded")
    loans(300, 1).to_csv("rows.csv", index=False)
    shown = cli("train rows.csv --target repaid --epsilon 1 --from seeded --out model")
    assert "not safe to publish" in shown.out and "NOT private" in shown.out
    assert not reticent.pool(["model", OLD / "student"]).summary()["safe_to_publish"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "home"}, "predicts 'repaid'"),
        ({"classes": ["no", "yes", "late"]}, "must be the same"),
        ({"method": "votes"}, "Only descent"),
        ({"start_from": OLD / "teachers"}, "as secret as their data"),
        ({"start_from": "nowhere"}, "no model folder"),
        ({"data": loans(50, 0).set_axis(["a", "b", "c", "repaid"], axis=1)}, "none of its columns"),
        ({"class_weight": {"late": 2}}, "not a class"),
    ],
)
def test_bad_input_is_refused_before_the_charge(earlier, ledger, options, cause):
    given = {"data": loans(50, 0), "target": "repaid", "start_from": earlier} | options
    with pytest.raises(InputError, match=cause):
        reticent.train(**given, epsilon=1, dataset="loans")
    assert ledger.accounts() == []


def test_the_unit_is_inherited_and_dropping_it_is_refused():
    rows = with_people(loans(600, 0), 0, 1)
    first = fit(rows, 0, 3, unit="person")
    assert fit(rows, 1, start_from=first).receipt.unit == "person"
    with pytest.raises(InputError, match="Pass --unit person"):
        fit(rows, 1, start_from=first, unit="")
