"""Rows as the tile's words, each with a measure of what was lost on the way.

A row is read, centred, scaled by a power of two, perhaps projected, and rounded to words. Its
`error` is then measured, not assumed: it is the distance from the row that the words stand for.
A row that the words cannot stand for is unbounded: its words are zero and its error is infinite.
"""
