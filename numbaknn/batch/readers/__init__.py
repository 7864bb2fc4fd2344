"""Reading vectors from files, any range of rows at a time.

`locations` finds the files of an input and `formats` opens each, as a `StoredArray` or as a `Table`
that can be made into one. A `Dataset` joins the arrays under one run of row numbers.
"""
