"""Writing results a piece at a time, in each format's own conventions."""

RESULT_VERSION = 1
"""The version of our own .npz and Parquet layouts, which each such file records."""
