"""A radius search in up to three dimensions, through bins that are about one radius wide.

`lattice` cuts space into bins, and `binning` sorts rows by bin. `visit` copies the `candidates`
round each group of queries, and those that may be near get the reference distance (`measure`).
docs/guarantees.md shows why no wanted row is missed.
"""
