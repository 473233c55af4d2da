import math
import re
import stat
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, seen_in_a_browser, words
from sample_tables import loans, with_people
from scipy.optimize import linprog

import reticent
from reticent.accounting.curves import best_guess, most_caught
from reticent.report.spending import budget_shares

MARKUP = ["<script>document.title='ran'</script>", '"><img src=x onerror=alert(1)>', "{{ 7*7 }}&amp;" + "w" * 200]
OPTIONS = {"target": "repaid", "dataset": "loans"}


def test_markup_stays_text_in_a_browser(cli):
    def marked_up(count, seed):
        rows = with_people(loans(count, seed), seed).replace({"yes": MARKUP[0], "no": MARKUP[1]})
        return rows.rename(columns={"home": MARKUP[2], "repaid": "</title><b>", "person": "<i>id\u202e"})

    options = {"target": "</title><b>", "unit": "<i>id\u202e", "dataset": MARKUP[1], "estimate": True}
    reticent.train(marked_up(3000, 0), epsilon=3, out="<model>", **options)
    reticent.audit_model("<model>", marked_up(200, 1), attacks=["simba"], rows=5, queries=20, out="audit")
    page = reticent.write_report("<model>", "r.html", operator=True, test=marked_up(200, 1), audit="audit")

    seen = seen_in_a_browser(page)
    assert seen["title"] == "Operator only: Privacy report for <model>"
    assert all(text in seen["text"] for text in [*MARKUP, "</title><b>", "<i>id\\u202e"])
    assert (seen["scripts"], seen["links"], seen["overflow"]) == (1, 0, False)
    assert seen["images"] == [["data:image/png;", True]]

    chromium(page, f"--print-to-pdf={Path('r.pdf').absolute()}", "--no-pdf-header-footer")
    assert 2 <= len(re.findall(rb"/Type /Page\b", Path("r.pdf").read_bytes())) <= 7


def test_it_gives_this_models_guarantee_and_all_spend(cli):
    cli("budget --dataset loans --cap 5")
    reticent.train(loans(2000, 0), epsilon=1, estimate=True, out="model", **OPTIONS)
    reticent.teach(loans(2000, 0), epsilon=2, **OPTIONS)
    assert cli("report model/ --json").json == {"out": "model-report.html", "operator_only": False}
    said = words("model-report.html")
    for phrase in ("ε = 1 and δ = 1e-06", "at most 73.2% of", "ε = 3, and the guess is right at most 95.3%", "ε = 5"):
        assert phrase in said
    for topic in ("may be published", "unit of privacy", "trust model", "budget was split", "not protected", "95% int"):
        assert topic in said


@pytest.mark.parametrize("rule", ["stable", "gaussian", "sparse-vector"])
def test_the_shares_of_the_budget_are_those_that_were_set_aside(rule):
    model = reticent.teach(loans(6000, 0), epsilon=20, rule=rule, classes=["no", "yes"], fallback=0.3, **OPTIONS)
    shares = budget_shares(model.receipt, answers_queries=True)
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["Answering queries"] == pytest.approx(0.7, abs=0.02)


def test_a_guards_public_page_holds_nothing_from_its_rows(cli):
    pages = []
    for seed, rows in enumerate([loans(3000, 0), loans(900, 1).replace("yes", "Zanzibar")]):
        guarded = reticent.guard(rows, ledger=f"{seed}.db", **OPTIONS)
        pages.append(words(reticent.write_report(guarded, "r.html")).replace(guarded.defence.release, ""))
    assert re.sub(r"\d\d:\d\d", "", pages[0]) == re.sub(r"\d\d:\d\d", "", pages[1])
    assert "no privacy guarantee" in pages[0]
    own = reticent.write_report(guarded, "r.html", operator=True)
    assert all(phrase in words(own) for phrase in ("Do not publish", "Zanzibar", "held-out rows", "unlimited queries"))
    assert stat.S_IMODE(own.stat().st_mode) == 0o600


def test_an_estimate_stands_beside_the_commonest_labels_share_and_says_who_counts():
    rows = with_people(loans(15_000, 0), 0)
    model = reticent.train(rows, epsilon=3, unit="person", estimate=True, insecure_seed=0, **OPTIONS)
    commonest = model.receipt.estimates[0].commonest
    assert commonest == pytest.approx(rows["repaid"].value_counts(normalize=True).max(), abs=0.04)
    assert f"right about {commonest:.1%} of the time. Every row counts, but" in words(
        reticent.write_report(model, "r.html")
    )


def test_teachers_show_their_certificate():
    options = {"rule": "gaussian", "alpha": 0.3, "teachers": 1500, "classes": ["no", "yes"]}
    model = reticent.teach(loans(8000, 0), epsilon=4, **options, **OPTIONS)
    assert f"up to {reticent.certify(model).max_queries:,} queries" in words(reticent.write_report(model, "r.html"))


def test_it_never_claims_more_than_is_known(cli):
    rows = loans(2000, 0)
    reticent.train(rows, epsilon=1, out="model", **OPTIONS)
    assert "spend is unknown" in cli("report model --ledger other.db").err
    assert "what else has been spent on these people is unknown" in words("model-report.html")
    seeded = words(reticent.write_report(reticent.train(rows, epsilon=1, insecure_seed=0, **OPTIONS), "r.html"))
    assert "is not private" in seeded
    assert "ε = 1" not in seeded
    assert "may be published" not in seeded
    cli("report model")
    assert "as a whole has no guarantee" in words("model-report.html")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--test test.csv", "Add --operator"),
        ("--operator --audit model", "no whole audit"),
        ("--operator --audit audit", "another model"),
        ("--out test.csv", "already exists"),
    ],
)
def test_a_bad_report_names_its_fault(cli, files, arguments, cause):
    reticent.train("loans.csv", epsilon=1, out="model", **OPTIONS)
    if "another" in cause:
        reticent.audit_model(reticent.guard("loans.csv", **OPTIONS), "test.csv", attacks=["sign"], rows=2, out="audit")
    outcome = cli(f"report model {arguments}")
    assert (outcome.status, cause in outcome.err, list(Path().glob("*.html"))) == (2, True, [])


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-6), (1, 0.01), (3, 0.2), (8, 1e-5)])
def test_the_limits_on_a_guess_are_the_best_that_a_linear_program_finds(epsilon, delta):
    """Over the chances of flagging a member and an outsider, which (ε, δ) ties together in four ways."""
    growth = math.exp(epsilon)
    ties = np.array([[1, -growth], [-growth, 1], [-1, growth], [growth, -1]])
    slack = delta + np.array([0, 0, growth - 1, growth - 1])
    assert best_guess(epsilon, delta) == pytest.approx((1 - linprog([-1, 1], ties, slack, bounds=(0, 1)).fun) / 2)
    for rate in (0.001, 0.1, 0.9):
        best = -linprog([-1, 0], ties, slack, bounds=[(0, 1), (rate, rate)]).fun
        assert most_caught(epsilon, delta, rate) == pytest.approx(best)


@pytest.mark.parametrize("options", [{}, {"method": "votes"}, {"method": "votes", "labels": "scores"}])
def test_most_of_a_students_budget_is_shown_as_learning(options):
    model = reticent.train(loans(1500, 0), target="repaid", epsilon=8, dataset="loans", insecure_seed=0, **options)
    assert budget_shares(model.receipt, answers_queries=False)["Learning to predict"] > 0.6
