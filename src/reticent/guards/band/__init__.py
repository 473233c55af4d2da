"""The band gate, whose threshold follows each query's own uncertainty. docs/proofs/certificates.md has the proofs."""
