"""`describe`, `synthesize`, `drift` and `train --profile`. tests/truths tests the intervals and the false alarms."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import replay
from sample_tables import loans, with_people
from sklearn.metrics import roc_auc_score

import reticent
from reticent.privacy import purposes

pytestmark = pytest.mark.usefixtures("few_made_up_rows")


def described(rows, **options):
    return reticent.describe(rows, **{"epsilon": 1, "dataset": "d", "insecure_seed": 0} | options)


def stays(count):
    generator = np.random.default_rng(0)
    age = generator.integers(18, 95, count)
    return pd.DataFrame(
        {
            "stay_id": np.arange(count),
            "age": age,
            "cost": [f"${cost:,.2f}" for cost in generator.gamma(9, 20 * age)],
            "urea": np.where(generator.random(count) < 0.3, "NA", generator.normal(6, 1, count).round(1).astype(str)),
            "came": (pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(365, size=count), "D")).strftime(
                "%d %b %Y"
            ),
            "ward": np.where(age > 70, "<b>old", generator.choice(["=1+1", "day"], count)),
            "note": [f"was seen by the nurse in room {room}" for room in range(count)],
        }
    )


def test_from_a_file_to_a_table_one_and_rows_that_are_written_alike(cli):
    (real := stays(15_000)).to_csv("stays.csv", index=False)
    found = cli("describe stays.csv --epsilon 1 --by ward --out profile --json").json
    assert list(found["left_out"]) == ["stay_id", "note"] and found["columns"]["came"]["type"] == "date"
    mean = found["columns"]["age"]["mean"]
    assert mean["high"] - mean["low"] < 0.15 * real.age.std() and abs(mean["value"] - 56) < 3
    assert found["groups"]["<b>old"]["columns"]["age"]["mean"]["value"] == pytest.approx(82.5, abs=6)
    assert "<b>" not in (page := Path("profile/profile.html").read_text()) and "&lt;b&gt;old" in page
    table = pd.read_csv("profile/table1.csv")
    assert list(table)[2:] == ["everyone", "ward = <b>old", "ward = =1+1", "ward = day"] and "'=1+1" in set(
        table.figure
    )

    assert cli("synthesize profile --rows 5000 --out made.csv").status == 0
    made = pd.read_csv("made.csv", dtype=str, keep_default_na=False)
    forms = {"age": r"\d\d", "cost": r"\$[\d,]+\.\d\d", "urea": r"NA|\d+(\.\d)?", "came": r"\d\d \w{3} 202\d"}
    assert list(made) == [*forms, "ward"] and all(
        made[n].str.fullmatch(form).mean() > 0.97 for n, form in forms.items()
    )
    assert (made.urea == "NA").mean() == pytest.approx(0.3, abs=0.05)
    assert made.age.astype(int)[made.ward == "<b>old"].median() > 75
    assert "is a profile" in cli("predict profile stays.csv").err
    assert "already exists" in cli("synthesize profile --rows 5 --out made.csv").err


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "jsonl"])
def test_missing_whole_numbers_reach_every_format(ending):
    rows = loans(2000, 0).assign(loans=pd.array([1, 2, None, 4] * 500, dtype="Int64"))
    made = reticent.synthesize(described(rows), rows=200, out=f"made.{ending}")
    assert (
        20
        < np.isnan(reticent.tables.read_table(f"made.{ending}", "").numbers("loans")).sum()
        == made.loans.isna().sum()
    )


def test_a_model_from_a_profile_buys_no_column_and_counts_the_profiles_cost():
    rows, test = loans(3000, 0), loans(1000, 1)
    profile = described(rows, epsilon=0.5)
    model = reticent.train(rows, target="repaid", epsilon=0.5, dataset="d", profile=profile, insecure_seed=1)
    bought = map(purposes.purpose_of, (paid.purpose for paid in model.receipt.slices))
    assert [purpose for purpose in bought if purpose.stage == purposes.Stage.COLUMNS] == [purposes.LIKENESS]
    assert (model.receipt.epsilon, model.receipt.delta) == (1, 2e-6)
    assert roc_auc_score(test.repaid, model.answer(test).by_target["repaid"].scores[:, 1]) > 0.97
    made = reticent.synthesize(profile, model=model, rows=3000, seed=0)
    assert (model.answer(made).predictions == made.repaid).mean() > 0.8
    other = reticent.train(test, target="repaid", epsilon=0.5, dataset="other", profile=profile, insecure_seed=2)
    assert reticent.pool([model, other]).receipt.epsilon == 1.5  # the profile counts once


BREAKS = {
    "zeroed": lambda rows: rows.assign(income=0),
    "rescaled": lambda rows: rows.assign(income=rows.income / 2),
    "half emptied": lambda rows: rows.assign(income=rows.income.where(rows.index % 2 == 0)),
    "recoded": lambda rows: rows.assign(home=rows.home.replace("owns", "O")),
}


@pytest.mark.parametrize("command", ["describe", "train --target repaid"])
def test_drift_names_the_broken_column_and_exits_with_one(command, cli, ledger):
    loans(4000, 0).to_csv("old.csv", index=False)
    cli(f"{command} old.csv --epsilon 1 --out before --insecure-seed 0")
    for seed, (kind, change) in enumerate({"none": lambda rows: rows, **BREAKS}.items()):
        change(loans(6000, seed + 1).drop(columns="repaid")).to_csv("new.csv", index=False)
        found = cli(f"drift before --data new.csv --epsilon 0.5 --json --insecure-seed {seed}")
        changed = {"none": [], "recoded": ["home"]}.get(kind, ["income"])
        assert (found.json["changed"], found.status) == (changed, len(changed))
        assert (kind == "half emptied") == any("missing" in one["what"] for one in found.json["changes"])
    assert len(ledger.account("old").history) == 6


def test_a_model_of_an_earlier_release_shows_large_changes(cli):
    folder = Path(__file__).parents[1] / "formats/1"
    rows = pd.read_csv(folder / "rows.csv").sample(3000, replace=True, random_state=0)
    name = next(name for name in reticent.load(folder / "student").columns if rows[name].dtype.kind in "if")
    assert name in reticent.drift(folder / "student", data=rows.assign(**{name: None}), epsilon=1, dataset="d").changed


@pytest.mark.parametrize("options", ["--by nowhere", "--by person --unit person", "--features nothing"])
def test_bad_input_is_refused_before_the_charge(options, cli, ledger):
    with_people(loans(300, 0), 0).to_csv("rows.csv", index=False)
    assert cli(f"describe rows.csv --epsilon 1 --out profile {options}").status == 2
    assert not ledger.standing("rows").history


@pytest.mark.usefixtures("every_row_function_checked")
def test_no_unit_moves_a_release_by_more_than_its_sensitivity(monkeypatch):
    rows = with_people(loans(2400, 0), 0, rows_each=2)
    planted = pd.DataFrame([{"income": 1e9, "debt": -1e9, "home": "Zanzibar", "repaid": "yes", "person": "Q"}] * 60)
    options = {"epsilon": 4, "unit": "person", "by": "home", "dataset": "d"}
    with replay.recording(monkeypatch) as without:
        reticent.describe(rows, **options)
    with replay.recording(monkeypatch, without) as added:
        reticent.describe(pd.concat([rows, planted], ignore_index=True), **options)
    moves = [
        replay.distance(*pair) / paid.sensitivity
        for *pair, paid in zip(without.secrets, added.secrets, added.slices, strict=True)
    ]
    assert 0.99 < max(moves) <= 1 + 1e-12 and purposes.PAIR_CHOICE in [paid.purpose for paid in added.slices]


@pytest.mark.parametrize(
    ("first", "other"),
    [
        ("Ann Smith,ann@example.org,Huntington disease", "Person {0},{0}@example.org,{1}"),
        ("Ann Smith,refused,not measured,HIV", "Person {0},{0},{0},{1}"),
        ("Ann Smith,>89,flu", "Person {0},{0},{1}"),
        ("Ann Smith,NA,Huntington disease", "Person {0},{0},{1}"),
    ],
)
def test_a_first_row_that_is_somebodys_never_names_the_columns(first, other, cli, ledger):
    lines = [other.format(place, ["flu", "gout"][place % 2]) for place in range(3000)]
    Path("people.csv").write_text("\n".join([first, *lines]))
    refused = cli("describe people.csv --epsilon 1 --out profile")
    assert refused.status == 2 and "--no-header" in refused.err and "Ann" not in refused.err and not ledger.accounts()


@pytest.mark.parametrize(("after", "cause"), [(50, "subtotal"), (0, "row of totals")])
def test_totals_are_refused_where_there_is_no_label_to_lack(after, cause, cli, ledger):
    rows = [f"ward {place % 3},{place}" for place in range(200)]
    Path("costs.csv").write_text("\n".join(["ward,cost", *rows, f"Total,{sum(range(200))}", *rows[:after]]))
    refused = cli("describe costs.csv --epsilon 1 --out profile")
    assert refused.status == 2 and cause in refused.err and not ledger.accounts()


def test_drift_counts_the_run_whose_figures_it_repeats():
    for seed, is_private in ((None, True), (0, False)):
        profile = described(loans(2000, 0), epsilon=2, dataset=f"d{seed}", insecure_seed=seed)
        found = reticent.drift(profile, data=loans(2000, 1), epsilon=0.5, dataset="new").to_json()
        assert (found["epsilon"], found["together"]["epsilon"], found["private"]) == (0.5, 2.5, is_private)


def kept_accounts(count):
    generator = np.random.default_rng(0)
    european = str.maketrans(",.", ".,")
    return pd.DataFrame(
        {
            "months_since": np.where(generator.random(count) < 0.4, 999, generator.integers(0, 60, count)),
            "balance": [
                (f"{amount:,.2f} €" if amount > 0 else f"({-amount:,.2f} €)").translate(european)
                for amount in generator.normal(500, 2000, count)
            ],
            "called": [f"{minute // 60:02}:{minute % 60:02}" for minute in generator.integers(1440, size=count)],
            "dx": generator.choice(["250.00", "428.0", "401.9", "V58.61"], count),
            "age_at_dx": generator.integers(40, 50, count),
            "owner": generator.choice(["TRUE", "FALSE"], count),
            "fees": np.where(generator.random(count) < 0.7, 0, generator.exponential(80, count).round(2)),
            "unused": "",
            "late": (generator.random(count) < 0.07) * 1,
        }
    )


def test_codes_spellings_and_a_small_group_are_described_as_they_are():
    profile = described(kept_accounts(15_000), by="late", out="profile")
    found = profile.summary()["columns"]
    assert found["months_since"]["codes"] == ["999"] and abs(found["months_since"]["mean"]["value"] - 29.5) < 3
    assert (found["dx"]["type"], found["age_at_dx"]["type"]) == ("category", "number")
    table = Path("profile/table1.csv").read_text()
    assert (
        "too few" not in table
        and "e-3" not in table
        and "missing or 999" in table
        and re.search(r"late,1,[67]\.\d%", table)
    )
    made = reticent.synthesize(profile, rows=3000, seed=0)
    assert list(made) == list(kept_accounts(1)) and (made.unused == "").all()
    assert (made.months_since == 999).mean() == pytest.approx(0.4, abs=0.04)
    assert not made.months_since.between(100, 998).any()
    assert made.balance.str.fullmatch(r"\(?(\d+\.)?\d+,\d\d €\)?").all() and made.balance.str.startswith("(").any()
    assert made.called.str.fullmatch(r"\d\d:\d\d").all()
    assert (set(made.dx), set(made.owner)) == ({"250.00", "428.0", "401.9", "V58.61"}, {"TRUE", "FALSE"})
    assert reticent.drift(profile, data=kept_accounts(6000), epsilon=1, dataset="new", insecure_seed=0).changed == []


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_dates_and_truth_values_keep_their_types(ending):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) % 300, "D")
    profile = described(pd.DataFrame({"came": days, "smokes": np.arange(4000) % 3 == 0}))
    reticent.synthesize(profile, rows=50, out=f"made.{ending}")
    made = pd.read_parquet("made.parquet") if ending == "parquet" else pd.read_excel("made.xlsx", engine="calamine")
    assert pd.api.types.is_bool_dtype(made.smokes) and made.came[0].year == 2024


def test_a_model_may_read_a_column_that_the_profile_lacks():
    model = reticent.train(loans(2000, 0), target="repaid", epsilon=1, dataset="d", insecure_seed=0)
    assert "home" not in reticent.synthesize(described(loans(2000, 0), exclude="home"), model=model, rows=5)


def test_a_profile_is_not_used_where_the_rows_do_not_fit_it(ledger):
    profile, rows, test = described(loans(3000, 0)), *(loans(4000, seed).eval("debt = 100 * debt") for seed in (1, 2))
    options = {"target": "repaid", "epsilon": 1, "dataset": "other", "profile": profile, "insecure_seed": 0}
    with pytest.raises(reticent.InputError, match="none of them"):
        reticent.train(rows.add_prefix("my_").rename(columns={"my_repaid": "repaid"}), **options)
    assert [account.name for account in ledger.accounts()] == ["d"]
    model = reticent.train(rows, **options)
    assert any("differ from the profile in 'debt'," in note for note in model.receipt.notes)
    assert roc_auc_score(test.repaid, model.answer(test).by_target["repaid"].scores[:, 1]) > 0.97


def test_teachers_take_their_columns_from_a_profile_and_count_its_cost():
    options = {"target": "repaid", "epsilon": 1, "dataset": "d", "insecure_seed": 0, "fallback": 0.3}
    teachers = reticent.teach(loans(8000, 0), profile=described(loans(8000, 0), epsilon=0.5), **options)
    assert teachers.receipt.epsilon == teachers.stored.fallback.receipt.epsilon == 1.5
    assert (teachers.answer(test := loans(200, 1)).predictions == test.repaid).mean() > 0.85


def test_drift_is_never_silent_about_a_broken_feed(cli):
    described(rows := loans(4000, 0), out="profile")
    feeds = {
        "empty": rows[:0],
        "short": rows[:20],
        "narrow": rows.drop(columns="debt"),
        "new": rows.drop(columns="repaid"),
    }
    for name, feed in feeds.items():
        feed.to_csv(f"{name}.csv", index=False)
    assert [cli(f"drift profile --data {name}.csv --epsilon 0.5 --insecure-seed 0").status for name in feeds] == [
        2,
        2,
        1,
        0,
    ]
