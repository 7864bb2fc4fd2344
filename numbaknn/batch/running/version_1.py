"""Taking over a checkpoint of version 1, which has no seals.

Only the parts of a search can be verified, by the checksums in their zip archives. Everything
else stays unsealed, and so is done again.
"""

from pathlib import Path

from numbaknn.batch.comparison import Comparison
from numbaknn.batch.readers.npy import is_whole_archive
from numbaknn.batch.running.seals import Extent, checksum, seal


def checksums_of_copies(folder: Path) -> dict[Path, bytes]:
    """What the copies of the tables hold."""
    return {copy: checksum(Extent(copy)) for copy in folder.glob("input-*.rows")}


def measures_as_before(comparison: Comparison) -> bool:
    """Version 1 rounded cosines otherwise, and paired by position some columns that now match."""
    shards = comparison.train.shards + comparison.queries.shards
    spellings = {
        frozenset(shard.columns.features)
        for shard in shards
        if shard.columns and len(shard.columns.features) > 1
    }
    return comparison.metric != "cosine" and len(spellings) <= 1


def seal_search_parts(folder: Path) -> None:
    """Seal the finished parts that pass their own checksums."""
    for part in folder.glob("part-*[0-9].npz"):
        if is_whole_archive(part, num_arrays=3):
            seal(part)
