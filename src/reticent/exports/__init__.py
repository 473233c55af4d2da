"""Writing a student with its preprocessing, so that it predicts where reticent is not installed."""
