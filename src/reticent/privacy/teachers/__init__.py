"""Teachers on disjoint shards: assignment, fitting and tallying."""
