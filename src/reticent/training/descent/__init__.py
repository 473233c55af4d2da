"""The `descent` method: noisy full-batch gradient descent on features learnt from public or synthetic rows."""

from reticent.training.descent.stages import adapt, fit

__all__ = ["adapt", "fit"]
