"""Search sparse rows in a time that follows their nonzeros, whatever their width.

Under cosine, inner product, Euclidean and Manhattan distance, and some yes-or-no ones, one sum over
the columns that two rows share bounds their distance. An inverted index (`inverted`) lists each
column's rows, so that a query adds up those sums for all rows at once (`walk`). The float32 sums
only rule rows out (`scores`), and the rest get the reference distance (`shortlist`). Other metrics,
and queries too few to pay for an index, give every row the reference distance (`merge`). `route`
chooses.
"""
