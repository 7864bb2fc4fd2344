"""Searches under the yes-or-no metrics. They count columns exactly, and so need no second look.

`scan` takes the popcount of every pair. For more than a few queries, and in an Index, the rows are
first turned into bit planes (`planes`). A query then adds up at most half of the planes
(`counter`), for 512 rows at a time (`tiles`). `route` chooses between the two.
"""
