"""Making a model from published ones: pooling several, or continuing one on new rows."""
