"""How a job divides its memory."""

from typing import NamedTuple

from numbaknn.batch.errors import BatchError

_MAX_SCRATCH = 8 << 20  # larger pieces fall out of the CPU's cache and decode no faster
_MAX_SEGMENT = 1 << 28  # well within the 2 GB that an Arrow array of text can hold


class Budget(NamedTuple):
    """Shares of a number of bytes. What they leave over is slack for the allocators."""

    total: int

    @property
    def train_block(self) -> int:
        """One block of training rows. Two are held: one is read while the other is searched."""
        return self.total // 5

    @property
    def engine(self) -> int:
        """The search's own working memory."""
        return self.total // 6

    @property
    def queries(self) -> int:
        """One block of queries with its results."""
        return self.total // 5

    @property
    def scratch(self) -> int:
        """One piece of a file as it is decoded or encoded, which takes several times its size."""
        return min(self.total // 64, _MAX_SCRATCH)

    @property
    def readers(self) -> int:
        """All the threads that decode Parquet."""
        return self.total // 6

    @property
    def output_pairs(self) -> int:
        """How many (query, neighbour) pairs to write at a time. Ids make a pair large."""
        return self.total // 4096 + 1

    @property
    def row_group(self) -> int:
        """One row group of Parquet output. Each leaves some metadata in memory until the end."""
        return self.total // 16

    @property
    def lookup(self) -> int:
        """One segment of the ids or labels, which are looked up on disk."""
        return min(self.total // 16, _MAX_SEGMENT)

    def rows_in(self, share: int, row_bytes: int) -> int:
        """How many rows fit in one of the shares. Refuses a budget that holds none."""
        if row_bytes > share:
            needed = row_bytes * self.total // max(share, 1) // 10**6 + 1
            raise BatchError(f"memory of {self.total:,} bytes is too little; give it {needed}MB")
        return share // row_bytes
