"""Guards: noisy scores, no response below a threshold, and query certificates."""

from reticent.guards import bounds as bounds  # it is public, as reticent.bounds
