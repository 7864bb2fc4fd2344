"""Exact search, along three separate axes.

The metric (`_metrics`) gives the reference distance. The collector (`collect`) decides what is
kept: the k nearest rows, or all within a radius. The strategy decides which rows are looked at:

    tree or projection  ->  8-bit screen  ->  16-bit screen  ->  float screen  ->  direct scan

Every strategy but the last is the same screen (`screen`), over another encoding of the rows or
in another order. A screen only rules rows out, by the bounds in `screen.bounds`. All that it cannot
rule out gets the reference distance, so every strategy returns the same bits. A query on which a
screen stops ruling rows out leaves it, and starts again with the next strategy (`ladder`).
"""
