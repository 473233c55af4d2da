"""A private logistic regression with intervals. docs/proofs/odds-ratios.md has the argument."""
