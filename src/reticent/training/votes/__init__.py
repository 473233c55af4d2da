"""The `votes` method: teachers on disjoint shards label public or synthetic rows (PATE)."""

from reticent.training.votes.setup import adapt, fit

__all__ = ["adapt", "fit"]
