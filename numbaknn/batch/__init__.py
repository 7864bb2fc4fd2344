"""Jobs from files to files, in bounded memory, that resume after any interruption.

    from numbaknn import batch
    batch.search("queries.npy", "shards/", k=10, output="neighbors.npz", memory="2GB")

An input is a file, a folder, a pattern or a list of files. Every job takes the keywords of
`Settings`, and refuses what it cannot use with a `BatchError`.
"""

from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.classify import classify
from numbaknn.batch.jobs.distances import distances
from numbaknn.batch.jobs.duplicates import duplicates
from numbaknn.batch.jobs.index import index
from numbaknn.batch.jobs.job import Summary
from numbaknn.batch.jobs.recall import Recall, recall
from numbaknn.batch.jobs.search import search
from numbaknn.batch.readers.columns import TableOptions
from numbaknn.batch.settings import Settings

__all__ = [
    "BatchError",
    "Recall",
    "Settings",
    "Summary",
    "TableOptions",
    "classify",
    "distances",
    "duplicates",
    "index",
    "recall",
    "search",
]
