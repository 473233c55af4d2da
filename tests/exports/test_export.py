import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from processes import Python
from sample_tables import blobs, loans
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import reticent
from reticent.api.exporting import export
from reticent.errors import InputError
from reticent.exports import formats
from reticent.learners import specs
from reticent.learners.fitting import fit_classifier
from reticent.learners.specs import resolve_learner
from reticent.models.predictors import LearnerModel
from reticent.store.folder import build_manifest
from reticent.tables import read_table
from reticent.training.distil import distil

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.usefixtures("few_made_up_rows"),
]

SCHEMA = {"columns": {"branch": {"type": "category"}}}


def branches(count, seed):
    """Loans with three classes, missing numbers, and categories that pandas takes for numbers and booleans."""
    generator, frame = np.random.default_rng(seed), loans(count, seed)
    branch, insured = generator.choice([1, 2, 30], count), generator.random(count) < 0.5
    return frame.assign(
        income=frame.income.mask(generator.random(count) < 0.1),
        branch=branch,
        insured=insured,
        repaid=frame.repaid.mask((branch == 30) & insured, "Später"),
    )


def trained(rows, public, target, **options):
    public = None if public is None else public.drop(columns=target)
    return reticent.train(rows, target=target, epsilon=5, public=public, dataset="d", insecure_seed=1, **options)


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("export") / "ledger.db"
    return trained(branches(3000, 0), branches(300, 1), "repaid", schema=SCHEMA, ledger=ledger)


@pytest.fixture
def messy():
    rows = branches(300, 2).astype(object).assign(extra="x").iloc[:, ::-1]
    odd = {
        "income": ["?", "junk", "inf", "-inf", "", " 41000 ", "1e300", "-5"],
        "debt": ["", "inf", "7"],
        "home": [" owns ", "rents ", "boat", ""],
        "branch": ["", "30.0", "4"],
        "insured": ["TRUE", "false", ""],
    }
    for name, cells in odd.items():
        rows.loc[np.random.default_rng(len(name)).permutation(300)[: 8 * len(cells)], name] = cells * 8
    rows.to_csv("messy.csv", index=False)
    return pd.read_csv("messy.csv")


def with_head(student, **changes):
    return replace(student, heads=(replace(student.heads[0], **changes),))


def taught(student, spec):
    rows, learner = read_table(branches(25, 3)), resolve_learner(spec, "student")
    model = distil(student.heads[0].model, learner, student.encoder, rows, np.random.default_rng(0))
    return with_head(student, model=model)


def assert_same(student, rows, labels, scores, target=None):
    expected = student.answer(rows, abstain=False).by_target[target or student.targets[0].name]
    assert list(labels) == list(expected.predictions)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-3)


def check_pipeline(student, rows, path="out/pipeline.joblib", target=None):
    pipeline = joblib.load(path)
    assert_same(student, rows, pipeline.predict(rows), pipeline.predict_proba(rows), target)
    return pipeline


def check_onnx(student, rows, path="out/model.onnx", target=None):
    session, feed = onnxruntime.InferenceSession(path), {}
    for entry in session.get_inputs():
        cells = rows[entry.name.rstrip("_")]
        if entry.type == "tensor(string)":
            feed[entry.name] = cells.astype("string").fillna("").to_numpy(object)[:, None]
        elif entry.shape[1] > 1:
            feed[entry.name] = np.array(list(cells), dtype=float)
        else:
            feed[entry.name] = pd.to_numeric(cells, errors="coerce").to_numpy(float)[:, None]
    assert_same(student, rows, *session.run(["prediction", "scores"], feed), target)


def test_the_built_in_model_reads_messy_rows_as_the_student_does(student, messy):
    assert export(student, "out").skipped == {}
    assert messy.branch.dtype == float
    for rows in (messy, pd.read_csv("messy.csv", dtype=str), messy.convert_dtypes(), messy[7:8]):
        pipeline = check_pipeline(student, rows)
        check_onnx(student, rows)
    assert tuple(pipeline.classes_) == student.targets[0].classes
    assert len(set(pipeline.predict(messy))) == 3
    description = json.loads(Path("out/export.json").read_text())
    assert (description["format_version"], description["epsilon"], description["private"]) == (1, 5, False)
    assert {"name": "branch", "type": "category", "values": ["1", "2", "30"]} in description["columns"]
    assert "scikit-learn" in description["versions"]


@pytest.mark.parametrize("name", ["logistic", "tree", "svm", "mlp", "xgboost", "lightgbm"])
def test_learners_keep_their_answers(student, messy, name, monkeypatch):
    monkeypatch.setitem(specs._SHORT_NAMES["lightgbm"][2], "n_estimators", 30)  # its converter is slow for each tree
    student = taught(student, name)
    assert export(student, "out").skipped == {}
    assert type(check_pipeline(student, messy).estimator_) is type(student.heads[0].model.fitted.estimator)
    check_onnx(student, messy)


def test_a_users_pipeline_gets_its_typed_frame(student, messy):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "debt"]),
        (OneHotEncoder(handle_unknown="ignore"), ["home", "branch", "insured"]),
    )
    student = taught(student, make_pipeline(columns, LogisticRegression()))
    assert export(student, "out").skipped == {}
    check_pipeline(student, messy)
    check_onnx(student, messy[messy.income != "1e300"])  # the converter works in single precision


@pytest.mark.parametrize("seen", [[2], [0, 2]])
def test_classes_that_the_learner_never_saw_get_no_weight(student, messy, seen):
    inputs = student.encoder.matrix(read_table(branches(50, 4)))
    fitted = fit_classifier(LogisticRegression(), inputs, np.resize(seen, 50))
    student = with_head(student, model=LearnerModel("logistic", fitted, False, 3))
    export(student, "out")
    check_pipeline(student, messy)
    check_onnx(student, messy)


@pytest.mark.parametrize("name", [None, "logistic"])
def test_class_weights_move_labels_and_leave_scores_alone(student, messy, name):
    plain = taught(student, name) if name else student
    weighted = with_head(plain, class_weights=np.array([1.0, 30.0, 0.5]))
    assert (weighted.answer(messy).predictions != plain.answer(messy).predictions).any()
    export(weighted, "out")
    check_pipeline(weighted, messy)
    check_onnx(weighted, messy)


def test_exports_run_where_reticent_cannot_be_imported(student, messy):
    students = {"built-in": student, "tree": taught(student, "tree")}
    for name, model in students.items():
        export(model, name, format="sklearn")
    script = """
import json, sys
sys.modules["reticent"] = None
import joblib, pandas
rows = pandas.read_csv("messy.csv")
pipelines = {name: joblib.load(name + "/pipeline.joblib") for name in sys.argv[1:]}
print(json.dumps({name: [p.predict(rows).tolist(), p.predict_proba(rows).tolist()] for name, p in pipelines.items()}))
"""
    done = subprocess.run([sys.executable, "-c", script, *students], capture_output=True, text=True, check=True)
    for name, model in students.items():
        assert_same(model, messy, *json.loads(done.stdout)[name])


def notes(count, seed):
    generator, frame = np.random.default_rng(seed), loans(count, seed)
    words = np.where(frame.repaid == "yes", "paid on time", "missed a payment")
    return frame.assign(note=[f"the client {said} in week {generator.integers(9999)}" for said in words])


@pytest.mark.parametrize(("columns", "model"), [(["note"], None), (["note", "debt"], None), (["note"], "tree")])
def test_text_goes_into_the_pipeline_and_onnx_says_why_not(columns, model):
    rows, public, new = (notes(count, count)[[*columns, "repaid"]] for count in (500, 30, 40))
    student = trained(rows, public, "repaid", model=model, schema={"columns": {"note": {"type": "text"}}})
    assert "'note'" in export(student, "out").skipped["model.onnx"]
    new.loc[:2, "note"] = [np.nan, "  ", "a" * 20_000 + " paid on time"]
    check_pipeline(student, new)
    with pytest.raises(InputError, match="hashes the text"):
        export(student, "model.onnx")


def embedded(count, seed, name):
    frame = blobs(count, seed, columns=12)
    return pd.DataFrame({name: list(frame.drop(columns="kind").to_numpy()), "kind": frame.kind})


@pytest.mark.parametrize("public_rows", [0, 100])
def test_vectors_in_a_column(public_rows):
    public = embedded(public_rows, 1, "vector") if public_rows else None
    student, rows = trained(embedded(1000, 0, "vector"), public, "kind"), embedded(50, 2, "vector")
    rows["vector"] = [vector * scale for vector, scale in zip(rows.vector, np.r_[np.nan, 1:50] / 20, strict=True)]
    assert export(student, "out").skipped == {}
    check_pipeline(student, rows)
    check_onnx(student, rows)


def test_a_sparse_matrix_goes_in_as_it_is():
    matrix = scipy.sparse.random_array((300, 20_000), density=0.001, rng=0, format="csr")
    student = trained({"x": matrix, "kind": np.resize(["a", "b"], 300)}, None, "kind")
    export(student, "out", format="sklearn")
    check_pipeline(student, matrix[:50])


def test_a_model_trained_on_an_array_takes_one():
    frame = blobs(1000, 0)
    array = frame.drop(columns="kind").to_numpy()
    classifier = reticent.PrivateClassifier(epsilon=5, dataset="d", insecure_seed=1).fit(array, frame.kind)
    export(classifier, "one.joblib")
    check_pipeline(classifier.student_, array[:50], "one.joblib")


def test_an_extractor_is_refused_by_name():
    student = trained(embedded(300, 0, "vector"), embedded(40, 1, "vector"), "kind", extractor=np.tanh)
    with pytest.raises(InputError, match="'vector' goes through a feature extractor"):
        export(student, "out")


def test_each_target_gets_its_own_files():
    rows, public, new = (loans(count, count).rename(columns={"debt": "scores"}) for count in (1500, 100, 60))
    student = trained(rows, public, ["repaid", "home"])
    export(student, "out")
    for target in ("repaid", "home"):
        check_pipeline(student, new, f"out/pipeline-{target}.joblib", target)
        check_onnx(student, new, f"out/model-{target}.onnx", target)
    with pytest.raises(InputError, match="2 targets"):
        export(student, "one.pkl")


def test_the_command_writes_beside_the_model_and_never_overwrites(student, messy, cli):
    reticent.save(student, "model")
    names = [Path(file).name for file in cli("export model/ --json").json["files"]]
    assert sorted(names) == sorted(path.name for path in Path("model-export").iterdir())
    assert "NOT private" in cli("export model --out one.pkl").err
    assert check_pipeline(student, messy, "one.pkl").description_["epsilon"] == 5
    for arguments, message in {
        "": "already exists",
        "--out one.pkl": "already exists",
        "--out two.pkl --format onnx": "cannot hold",
        "--out new --format pmml": "Unknown format",
    }.items():
        outcome = cli(f"export model {arguments}")
        assert (outcome.status, message in outcome.err) == (2, True)
    assert not list(Path().glob(".partial*"))


def test_only_students_are_exported():
    Path("secret").mkdir()
    Path("secret/manifest.json").write_bytes(build_manifest({"kind": "teachers"}, {"never-read": b""}))
    for model in ("secret", object()):
        with pytest.raises(InputError, match="Only a model made by `reticent train`"):
            export(model, "out")


def test_without_the_extra_only_the_pipeline_is_written(student, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "reticent[onnx]" in export(student, "out").skipped["model.onnx"]
    with pytest.raises(InputError, match=r"Run: pip install .*\[onnx\]"):
        export(student, "other", format="onnx")


def test_onnx_is_written_without_the_classes_that_scikit_learn_1_10_removed(student):
    reticent.save(taught(student, "tree"), "model")
    script = """
import sys
assert "skl2onnx" not in sys.modules
from sklearn import linear_model
for kind in ("Classifier", "Regressor"):
    vars(linear_model).pop(f"PassiveAggressive{kind}", None)
import reticent
reticent.export("model", "model.onnx")
assert not hasattr(linear_model, "PassiveAggressiveClassifier")
"""
    assert (process := Python(script)).wait() == 0, process.output
    check_onnx(reticent.load("model"), branches(50, 2), "model.onnx")


def test_code_that_cannot_be_imported_is_refused(student):
    own = make_pipeline(FunctionTransformer(lambda rows: rows[["debt"]].fillna(0)), LogisticRegression())
    with pytest.raises(InputError, match="cannot be imported"):
        export(taught(student, own), "out")


def test_an_export_that_disagrees_is_not_written(student, monkeypatch):
    build, other = formats.build_pipeline, taught(student, "tree").heads[0]
    monkeypatch.setattr(formats, "build_pipeline", lambda encoder, head, *more: build(encoder, other, *more))
    with pytest.raises(InputError, match="disagrees with the student"):
        export(student, "out", format="sklearn")
    assert not Path("out").exists()
