import json
import re
from types import SimpleNamespace

import pytest
from processes import Python
from sample_tables import loans

import reticent
from reticent.errors import missing_extra

GIT = {"url": "https://example.org/r.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        (None, '"reticent[onnx]"'),
        (GIT, '"reticent[onnx] @ git+https://example.org/r.git@abc"'),
        ({"url": "file:///a/r.whl", "archive_info": {}}, '"reticent[onnx] @ file:///a/r.whl"'),
        ({"url": "file:///a%20b/r", "dir_info": {"editable": True}}, '-e "/a b/r[onnx]"'),
    ],
)
def test_a_missing_extra_is_installed_from_where_reticent_came(monkeypatch, origin, wanted):
    installed = SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    assert str(missing_extra("It", "onnx")).endswith(f"Run: pip install {wanted}")


def test_a_model_whose_learner_is_not_installed_names_the_extra():
    reticent.train(loans(500, 0), target="repaid", epsilon=8, dataset="d", model="xgboost", out="model")
    without = "import sys; sys.modules['xgboost'] = None; import reticent; reticent.load('model')"
    assert (process := Python(without)).wait() == 1
    assert re.search(r"InputError: .* Run: pip install .*\[xgboost\]", process.output)
