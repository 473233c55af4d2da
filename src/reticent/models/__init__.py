"""The kinds of model that can be saved, asked and served."""
