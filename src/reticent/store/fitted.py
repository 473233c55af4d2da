"""Opening a model that the user has already fitted."""

import os
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from reticent.data_file import existing_file
from reticent.errors import InputError, describe
from reticent.guards.fitted import OnnxNetwork
from reticent.store.estimators import load_skops
from reticent.store.folder import load_student
from reticent.user_code import import_object, look_in_working_folder


def load_fitted(location: str | os.PathLike[str], *, trust: bool) -> Any:
    """A model folder, an .onnx or .skops file, a pickle or joblib file, or module:object."""
    if Path(location).is_dir():
        return load_student(location, "be guarded from its folder", trust=trust)
    if isinstance(location, str) and ":" in location[2:] and not Path(location).exists():
        look_in_working_folder()
        return import_object(location)
    path = existing_file(location)
    if path.suffix == ".onnx":
        network = OnnxNetwork(np.frombuffer(path.read_bytes(), dtype=np.uint8))
        _ = network.session  # fails now if it is going to
        return network
    if path.suffix != ".skops" and not trust:
        raise InputError(f"{path} is a pickle, and opening it runs code. If you trust whoever made it, pass --trust.")
    try:
        look_in_working_folder()
        return load_skops(path.read_bytes(), trust=trust) if path.suffix == ".skops" else joblib.load(path)
    except Exception as error:
        may_need_trust = path.suffix == ".skops" and not trust
        remedy = "If you trust whoever made it, pass --trust." if may_need_trust else "Save it with joblib."
        raise InputError(f"{path} cannot be opened as a model ({describe(error)}). {remedy}") from error
