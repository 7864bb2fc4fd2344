"""From neighbours to labels.

One vote serves `classify`, cross-validation, batch jobs and the estimators. It works on all the
queries' neighbours laid end to end: query q owns positions `indptr[q]` to `indptr[q + 1]`, nearest
first. So the neighbours within a radius vote through the same code as the k nearest.
"""
