"""Many files as one run of numbered rows."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from numbaknn._api.names import summarise
from numbaknn._rows.domains import FINITE_OR_NAN, NOT_NEGATIVE
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.gate import available_threads, limit_threads
from numbaknn._runtime.memory import ceil_div
from numbaknn.batch.errors import BatchError
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.lookahead import map_ahead
from numbaknn.batch.readers.source import Shard
from numbaknn.batch.readers.stored_array import check_fits_float64

Role: TypeAlias = Literal["id", "label"]
_CHUNK_BYTES = 1 << 20
_MAX_PLAIN_READERS = 4


class Dataset:
    """The rows of some shards, numbered from 0 in the shards' order."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        # Spark and Dask write empty shards, whose width may be unknown.
        self.shards = [shard for shard in shards if shard.vectors.num_rows] or [shards[0]]
        self.path = self.shards[0].path
        self.width = self.shards[0].vectors.width
        for shard in self.shards:
            self._check(shard)
        self._starts = list(accumulate((s.vectors.num_rows for s in self.shards), initial=0))
        self._last_read = self.shards[0]
        self.rows = range(self._starts[-1])
        self.dtype = np.result_type(*{shard.vectors.dtype for shard in self.shards})
        self.is_plain = all(shard.vectors.is_plain for shard in self.shards)
        self._max_readers = min(shard.vectors.max_readers for shard in self.shards)
        self.row_bytes = max(self.width, 1) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        text = f"{len(self):,} x {self.width} from {summarise([s.path.name for s in self.shards])}"
        columns = self.shards[0].columns
        return f"{text} (columns {summarise(columns.features)})" if columns else text

    def clone(self) -> "Dataset":
        """The same rows, read without moving this dataset's place in its files."""
        return type(self)([shard._replace(vectors=copy(shard.vectors)) for shard in self.shards])

    def read(self, rows: range) -> "LoadedRows":
        """Read some rows."""
        out = np.empty((len(rows), self.width), self.dtype)
        return self._read_into(rows, out)

    def blocks(self, rows: range, size: int) -> Iterator["LoadedRows"]:
        """Stream `rows`, reading each block while the caller works on the one before.

        Two buffers take turns, so a block is valid only until the next is asked for.
        """
        buffers = np.empty((2, min(size, len(rows)), self.width), self.dtype)
        reads = zip(pieces(rows, size), cycle(buffers))
        threads = available_threads()  # here, since users' limits hold for the calling thread

        def read_block(read: tuple[range, np.ndarray]) -> LoadedRows:
            with limit_threads(threads):
                return self._read_into(*read)

        return map_ahead(read_block, reads, depth=1)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The vectors with the given row numbers, which must be sorted."""
        parts, done = [], 0
        while done < len(rows):
            first = int(rows[done])
            stop = int(np.searchsorted(rows, first + _CHUNK_BYTES // self.row_bytes + 1))
            block = self.read(range(first, int(rows[stop - 1]) + 1))
            parts.append(block.values[rows[done:stop] - first])
            done = stop
        return self.joined(parts)

    def joined(self, parts: list[Any]) -> Any:
        """Blocks of this dataset's vectors, one after another."""
        return np.concatenate([np.empty((0, self.width), self.dtype), *parts])

    def find(self, row: int) -> tuple[Shard, int]:
        """The shard that holds a row, and the row's number within it."""
        number = bisect_right(self._starts, row) - 1
        return self.shards[number], row - self._starts[number]

    def has_column(self, role: Role) -> bool:
        """Whether the rows have ids, or labels. Refuses shards that disagree."""
        lacking = [shard for shard in self.shards if not getattr(shard.columns, role, None)]
        if 0 < len(lacking) < len(self.shards):
            raise BatchError(f"{lacking[0].path}: lacks the {role} column of the other files")
        return not lacking

    def annotation_columns(self, role: Role) -> list[tuple[Path, str]]:
        """For each shard, the Parquet file and the column that hold its ids or its labels."""
        return [(s.annotations, getattr(s.columns, role)) for s in self.shards if s.annotations]

    def _check(self, shard: Shard) -> None:
        vectors = shard.vectors
        if vectors.dtype.kind not in "biuf" or vectors.dtype.itemsize > 8:
            raise BatchError(f"{shard.path}: holds {vectors.dtype}, not real numbers of 1-8 bytes")
        if len(vectors.shape) != 2 or (vectors.num_rows and not vectors.width):
            raise BatchError(f"{shard.path}: has shape {vectors.shape}, not (rows, features)")
        if vectors.width != self.width:
            raise unequal_widths(shard, self.shards[0])

    def _runs(self, rows: range) -> Iterator[tuple[Shard, int, int]]:
        """For each shard that holds some of `rows`, the first of those in it, and their count."""
        row = rows.start
        while row < rows.stop:
            shard, start = self.find(row)
            if shard is not self._last_read:
                self._last_read.vectors.release()
                self._last_read = shard
            count = min(rows.stop - row, shard.vectors.num_rows - start)
            yield shard, start, count
            row += count

    def _count_readers(self) -> int:
        if self.is_plain:  # copying is quick, and leaves half the threads for the search
            return min(available_threads() // 2, _MAX_PLAIN_READERS)
        return min(available_threads(), self._max_readers)

    def _read_into(self, rows: range, buffer: np.ndarray) -> "LoadedRows":
        out = buffer[: len(rows)]
        threads = max(1, min(self._count_readers(), out.nbytes // _CHUNK_BYTES))

        def read_run(run: tuple[Shard, int, np.ndarray, bool]) -> None:
            shard, start, target, is_last = run
            self._read_shard(shard, start, target)
            if not is_last:
                shard.vectors.release()

        runs = self._separate_runs(rows, out, ceil_div(len(rows), threads))
        list(map_ahead(read_run, runs, threads) if threads > 1 else map(read_run, runs))
        return LoadedRows(self, rows, out)

    def _separate_runs(
        self, rows: range, out: np.ndarray, size: int
    ) -> Iterator[tuple[Shard, int, np.ndarray, bool]]:
        """Runs of about `size` rows, each with its own reader. The last keeps the shard's."""
        for shard, start, count in self._runs(rows):
            entries = map(shard.vectors.entry_before, range(start + size, start + count, size))
            cuts = sorted({start, start + count, *(row for row in entries if row > start)})
            for first, stop in pairwise(cuts):
                target, out = out[: stop - first], out[stop - first :]
                reader = shard.vectors.hand_over() if len(out) else shard.vectors
                yield shard._replace(vectors=reader), first, target, not len(out)

    def _read_shard(self, shard: Shard, start: int, out: np.ndarray) -> None:
        is_direct = shard.vectors.dtype == out.dtype
        if is_direct:
            shard.vectors.read_into(start, out)
            if out.dtype.kind == "f":
                return
        for rows in pieces(range(len(out)), _CHUNK_BYTES // self.row_bytes + 1):
            target, first = out[rows.start : rows.stop], start + rows.start
            values = target if is_direct else shard.vectors.read(range(first, first + len(rows)))
            check_fits_float64(values, shard.path, first)
            if not is_direct:
                target[:] = values


class LoadedRows(NamedTuple):
    """Consecutive rows of a dataset, in memory."""

    dataset: Dataset
    rows: range
    values: np.ndarray

    def part(self, places: range) -> "LoadedRows":
        """The rows at the given places within this block."""
        band = slice(places.start, places.stop)
        return LoadedRows(self.dataset, self.rows[band], self.values[band])

    def check_values(self, domain: int) -> None:
        """Refuse a value that is not in a metric's domain, naming the file and the cell."""
        values: Any = self.values
        cells = values.data if isinstance(values, SparseRows) else values
        is_good = ~np.isinf(cells) if domain == FINITE_OR_NAN else np.isfinite(cells)
        if domain == NOT_NEGATIVE:
            is_good &= cells >= 0
        if not is_good.all():
            cell = int(is_good.argmin())
            row, column = divmod(cell, self.dataset.width)
            if isinstance(values, SparseRows):
                row, column = bisect_right(values.indptr, cell) - 1, values.indices[cell]
            shard, row_in_file = self.dataset.find(self.rows[row])
            names = shard.columns.features if shard.columns else ()
            name = repr(names[column]) if len(names) == self.dataset.width else column
            value = cells.flat[cell]
            fault = f"{value}, and this metric takes no negatives" if np.isfinite(value) else value
            raise BatchError(f"{shard.path}, row {row_in_file}: column {name} holds {fault}")


def unequal_widths(shard: Shard, other: Shard) -> BatchError:
    """The error for two files whose rows cannot be compared."""
    return BatchError(
        f"{shard.path}: has {shard.vectors.width} features, "
        f"but {other.path} has {other.vectors.width}"
    )
