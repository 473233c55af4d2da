"""From a charged run to a model that can be published."""
