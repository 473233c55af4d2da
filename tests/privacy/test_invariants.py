"""On every route: only paid values reach the model, no unit moves one by more than was paid for, and all adds up."""

import io
import json
import math
import zipfile

import dp_accounting
import numpy as np
import pandas as pd
import pytest
import replay
import scipy.sparse
from sample_tables import loans, with_people
from scipy import stats

import reticent
from reticent.privacy import dataset
from reticent.privacy.purposes import purpose_of
from reticent.targets import TARGETS
from reticent.training.rules import RULES
from reticent.training.student import TRAINERS

pytestmark = pytest.mark.usefixtures("any_follow_up", "few_made_up_rows", "every_row_function_checked")

PUBLIC = loans(400, seed=1).drop(columns="repaid")
SCHEMA = {"columns": {"debt": {"range": [0, 1]}, "home": {"values": ["owns", "rents"]}}}
TASKS = {
    "classification": {},
    "regression": {"target": "income", "task": "regression"},
    "survival": {"target": "income", "event": "repaid", "task": "survival"},
}
# A new kind of target, or way of learning, is tested by being registered.
ROUTES = {
    **{f"{task} by {method}": {**TASKS[task], "method": method} for task in TARGETS for method in TRAINERS},
    "rates": {"target": "debt", "task": "regression", "exposure": "weight"},
    "competing events": {
        "target": "income",
        "task": "survival",
        "event": "repaid",
        "event_value": "yes",
        "competing": "no",
        "entry": "debt",
    },
    **{f"{task} with weights": {**TASKS[task], "weight": "weight"} for task in TARGETS},
    **{f"a scorecard for {task}": {**TASKS[task], "increasing": "debt"} for task in TARGETS},
    "regression with an estimate": {**TASKS["regression"], "estimate": True},
    "odds ratios": {"model": "odds-ratios", "classes": ["no", "yes"]},
    "odds ratios of chosen terms": {"model": "odds-ratios", "classes": ["no", "yes"], "epsilon": 0.5},
    "continued": {"start_from": "earlier"},
    "shares": {"method": "votes", "labels": "shares", "public": PUBLIC},
    "hard labels, declared classes": {"method": "votes", "labels": "hard", "public": PUBLIC, "classes": ["no", "yes"]},
    "centres, three classes": {"method": "votes", "labels": "centres", "public": PUBLIC, "classes": ["no", "yes", "x"]},
    "scores": {"labels": "scores", "teachers": 12, "public": PUBLIC},
    "votes with a schema": {"method": "votes", "schema": SCHEMA, "teachers": 60},
    "the user's own model": {"method": "votes", "public": PUBLIC, "model": "neighbours"},
    "descent": {"public": PUBLIC},
    "descent with a few public rows": {"public": PUBLIC[:30]},
    "descent, three classes, an estimate": {"schema": SCHEMA, "classes": ["no", "yes", "x"], "estimate": True},
    "descent, a rare class, an estimate": {"public": PUBLIC, "classes": ["x", "yes"], "estimate": True},
    "descent on text": {"schema": {"columns": {"home": "text"}}},
    "descent on two targets": {"target": ["repaid", "home"]},
    "a distilled tree": {"model": "tree"},
    "descent at a large signal": {"epsilon": 20},
}
COMMON = {"target": "repaid", "unit": "person", "epsilon": 4, "delta": 1e-5}
PLANTED_NUMBER = 987654.0


def private_rows(count=2400, seed=0):
    return with_people(loans(count, seed), seed, rows_each=2)


def for_route(frame, options):
    """With weights if the route needs them. A planted unit's are huge."""
    weights = np.where(frame.person == "Quixote", PLANTED_NUMBER, 1 + np.arange(len(frame)) % 3)
    return frame.assign(weight=weights) if "weight" in (*options, options.get("exposure")) else frame


def with_planted_unit(frame, rows, label):
    unit = {"income": PLANTED_NUMBER, "debt": -PLANTED_NUMBER, "home": "Zanzibar", "repaid": label, "person": "Quixote"}
    return pd.concat([frame, pd.DataFrame([unit] * rows)], ignore_index=True)


class Baseline:
    """One run on the usual rows, which every test of a route compares with."""

    def __init__(self, route, scratch):
        self.options, self.folder = COMMON | route, scratch / "model"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RETICENT_LEDGER", str(scratch / "ledger.db"))
            if "start_from" in route:
                earlier = loans(1000, 3).query("home != 'owns'")
                self.options["start_from"] = replay.run(
                    patch, earlier, dataset="earlier", target="repaid", epsilon=3
                ).model
            self.run = replay.run(patch, for_route(private_rows(), route), out=self.folder, **self.options)


@pytest.fixture(scope="module", params=ROUTES)
def baseline(request, tmp_path_factory, few_made_up_rows, every_row_function_checked):
    return Baseline(ROUTES[request.param], tmp_path_factory.mktemp("baseline"))


def unpacked(name, content):
    """A file's bytes, and those of every file inside it."""
    yield name, content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for inner in archive.namelist():
                yield from unpacked(inner, archive.read(inner))


def test_nothing_planted_in_one_unit_appears_in_the_folder(baseline, tmp_path):
    # The unit has so many rows that only the cap on each unit keeps its keys under the thresholds.
    data = with_planted_unit(with_planted_unit(private_rows(), 500, "Xylophone"), 500, "yes")
    reticent.train(for_route(data, baseline.options), dataset="d", out="model", **baseline.options)
    parts = [part for path in (tmp_path / "model").iterdir() for part in unpacked(path.name, path.read_bytes())]
    assert len(parts) > 5
    for name, content in parts:
        for text in ("Zanzibar", "Xylophone", "Quixote", "987654"):
            assert not any(text.encode(form) in content for form in ("utf-8", "utf-16-le", "utf-32-le")), name
        if name.endswith(".npy") and (array := np.load(io.BytesIO(content))).dtype.kind in "fiu":
            assert not np.isclose(np.abs(array.astype(float)), PLANTED_NUMBER, rtol=1e-6).any(), name


def test_the_folder_depends_on_private_rows_only_through_paid_values(baseline, monkeypatch, tmp_path):
    other = private_rows(900, seed=7).assign(
        income="unknown", home=["boat", "tent"] * 450, repaid=["no", "maybe", "yes"] * 300
    )
    replay.run(monkeypatch, for_route(other, baseline.options), dictated=baseline.run, out="second", **baseline.options)

    def contents(folder):
        model = reticent.load(folder)
        with np.load(folder / "arrays.npz") as arrays:
            stored = [arrays[key].tobytes() for key in arrays]
        manifest = json.loads((folder / "manifest.json").read_text())
        described = replay.without_ids((folder / "model.json").read_text(), model)
        summary = {key: value for key, value in manifest.items() if key not in ("files", "checksum")}
        summary = replay.without_ids(json.dumps(summary), model)
        return stored, described, summary, model.answer(loans(400, 1)).to_frame(scores=True).to_csv()

    assert contents(baseline.folder) == contents(tmp_path / "second")


@pytest.mark.parametrize(("rows", "label"), [(1, "yes"), (60, "yes"), (60, "Xylophone")])
def test_no_unit_moves_a_release_by_more_than_its_sensitivity(baseline, rows, label, monkeypatch):
    without, larger = baseline.run, with_planted_unit(private_rows(), rows, label)
    added = replay.run(monkeypatch, for_route(larger, baseline.options), dictated=without, **baseline.options)
    assert added.slices == without.slices
    moves = [replay.distance(*pair) for pair in zip(without.secrets, added.secrets, strict=True)]
    assert max(moves) > 0
    for move, paid in zip(moves, added.slices, strict=True):
        assert move <= paid.sensitivity * (1 + 1e-12), paid.purpose


def test_the_slices_add_up_to_the_guarantee_and_no_more(baseline):
    manifest = json.loads((baseline.folder / "manifest.json").read_text())
    slices, apart = manifest["slices"], [paid for group in manifest["slices_apart"] for paid in group]
    assert {paid.purpose for paid in baseline.run.slices} == {paid["purpose"] for paid in slices + apart}
    assert [paid["purpose"] for paid in slices + apart if purpose_of(paid["purpose"]) is None] == []
    mu = math.sqrt(sum(paid["releases"] * (paid["sensitivity"] / paid["sigma"]) ** 2 for paid in slices))
    curve = dp_accounting.pld.privacy_loss_mechanism.GaussianPrivacyLoss(standard_deviation=1 / mu)
    delta = curve.get_delta_for_epsilon(baseline.options["epsilon"]) + sum(paid["delta"] for paid in slices)
    # A student of the user's own keeps back up to 4% for a correction that it may not need.
    assert (0.6 if "model" in baseline.options else 0.85) * COMMON["delta"] < delta <= COMMON["delta"]


def test_the_count_and_the_number_of_teachers_are_noisy():
    options = {"target": "repaid", "dataset": "d", "epsilon": 0.5, "public": PUBLIC[:60], "classes": ["no", "yes"]}
    receipts = [reticent.train(loans(1000, 0), method="votes", insecure_seed=s, **options).receipt for s in range(5)]
    assert len({receipt.noisy_units for receipt in receipts}) == 5
    assert len({receipt.teachers for receipt in receipts}) > 1


def vector_rows(kind, count, seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=count)
    cells = generator.random((count, 8, 8) if kind == "images" else (count, 30)) + 0.1
    cells[labels == 1, :4] *= 3
    return {"x": scipy.sparse.csr_array(cells * (cells > 0.8)) if kind == "sparse" else cells, "y": labels}


@pytest.mark.parametrize("kind", ["embeddings", "sparse", "images"])
@pytest.mark.parametrize("options", [{}, {"public": 250}, {"public": 250, "graph": True}], ids=str)
def test_no_vector_moves_a_release_by_more_than_its_sensitivity(kind, options, monkeypatch):
    if kind == "sparse" and "graph" in options:
        options = {"public": 250, "method": "votes"}
    if "public" in options:
        options = options | {"public": vector_rows(kind, options["public"], 1)}
    options = options | {"target": "y", "epsilon": 8}
    larger = vector_rows(kind, 601, 0)
    larger["x"] = larger["x"].tolil() if kind == "sparse" else larger["x"]
    larger["x"][600, :3], larger["x"][600, 5] = 1e25, np.nan
    larger["x"] = larger["x"].tocsr() if kind == "sparse" else larger["x"]
    without = replay.run(monkeypatch, {name: cells[:600] for name, cells in larger.items()}, **options)
    added = replay.run(monkeypatch, larger, dictated=without, **options)
    for one, other, paid in zip(without.secrets, added.secrets, added.slices, strict=True):
        assert replay.distance(one, other) <= paid.sensitivity, paid.purpose


@pytest.mark.parametrize("classes", [["no", "yes"], ["no", "yes", *"abcdefgh"]], ids=["two", "ten"])
def test_a_rows_place_in_the_table_changes_no_release_by_a_single_bit(classes, monkeypatch):
    rows = loans(1301, 0).assign(note=lambda frame: "lives in a home that she " + frame["home"])
    options = {"target": "repaid", "epsilon": 4, "classes": classes, "schema": {"columns": {"note": "text"}}}
    in_order = replay.run(monkeypatch, rows, **options)
    shuffled = replay.run(monkeypatch, rows.sample(frac=1, random_state=0), dictated=in_order, **options)
    assert [replay.distance(*pair) for pair in zip(in_order.secrets, shuffled.secrets, strict=True)] == [0] * len(
        in_order.secrets
    )


FEW = PUBLIC[:25]
RULE_ROUTES = {
    **{
        f"train, {rule}": {"rule": rule, "public": PUBLIC, "epsilon": 200 if "sparse" in rule else 4}
        for rule in RULES
        if rule != "gaussian"  # which is among the ROUTES
    },
    "teach, stable": {"ask": FEW},
    "teach, gaussian": {"ask": FEW, "rule": "gaussian", "queries": 50, "teacher": "neighbours"},
    "teach, a threshold": {"ask": FEW, "threshold": 0.2},
    "teach, certified": {"ask": FEW, "rule": "gaussian", "queries": 50, "alpha": 0.2, "classes": ["no", "yes"]},
    "teach, sparse vector": {"ask": FEW, "rule": "sparse-vector", "epsilon": 200},
    "teach, soft labels": {"ask": FEW[:5], "rule": "sparse-vector", "soft_labels": True, "epsilon": 200},
    "teach with a fallback": {"ask": FEW, "fallback": 0.5, "epsilon": 8},
}


@pytest.fixture(scope="module", params=RULE_ROUTES)
def rule_baseline(request, tmp_path_factory, few_made_up_rows):
    return Baseline(RULE_ROUTES[request.param], tmp_path_factory.mktemp("baseline"))


def test_under_each_rule_all_that_is_shown_depends_on_private_rows_only_through_paid_values(rule_baseline, monkeypatch):
    def shown(transcript):
        model = transcript.model
        answers = transcript.answers or model.answer(PUBLIC).to_frame(scores=True).to_csv()
        return answers, replay.without_ids(repr({**model.summary(), "counter": ""}), model)

    first = rule_baseline.run
    other = private_rows(900, seed=7).assign(
        income="unknown", home=["boat", "tent"] * 450, repaid=["no", "maybe", "yes"] * 300
    )
    if "threshold" in rule_baseline.options:  # a third label would get the file refused
        other = other.replace({"maybe": "no"})
    assert first.decisions
    assert shown(first) == shown(replay.run(monkeypatch, other, dictated=first, **rule_baseline.options))


def test_under_each_rule_a_unit_moves_at_most_one_vote(rule_baseline, monkeypatch):
    without, larger = rule_baseline.run, with_planted_unit(private_rows(), 60, "yes")
    added = replay.run(monkeypatch, larger, dictated=without, **rule_baseline.options)
    for one, other in zip(without.votes, added.votes, strict=True):
        assert (np.abs(one - other).sum(axis=-1) <= 2).all()
        assert (other.sum(axis=-1) == added.model.receipt.teachers).all()
    for one, other, paid in zip(without.secrets, added.secrets, added.slices, strict=True):
        assert replay.distance(one, other) <= paid.sensitivity * (1 + 1e-12), paid.purpose


@pytest.mark.parametrize(("rows", "delta"), [(500, 1e-3), (3000, 1e-6), (60_000, 1e-5)])
def test_at_most_one_run_in_100_000_shows_any_value_that_one_person_holds(rows, delta, monkeypatch):
    """Every row has a name of its own. The chance is worked out from the noise and the threshold that were used."""
    thresholds, real = [], dataset.key_threshold
    monkeypatch.setattr(
        dataset, "key_threshold", lambda *given: thresholds.append((real(*given), *given)) or real(*given)
    )
    named = loans(rows, 0).assign(name=[f"n{at}x" for at in range(rows)])
    model = reticent.train(named, target="repaid", epsilon=3, delta=delta, dataset="d", insecure_seed=0)
    chances = [keys * stats.norm.sf(threshold - 1.5, scale=sigma) for threshold, sigma, _, keys, _ in thresholds]
    assert len(chances) >= 2
    assert rows * sum(chances) <= rows * sum(paid.delta for paid in model.receipt.slices) <= 1e-5
