"""Differentially private classifiers and regressors from any learner.

model = reticent.train("patients.csv", target="readmitted", epsilon=1, out="model/")
reticent.load("model/").answer("new.csv").predictions
"""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that `--help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
