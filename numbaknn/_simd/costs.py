"""What the planners take work to cost, in cycles of a nominal 3 GHz. Costs affect only speed.

`python -m asv_bench.refit` measures them on this machine, and prints a row for the table below.
"""

from typing import NamedTuple

from numbaknn._runtime.jit import formula
from numbaknn._simd.contract import PRODUCT
from numbaknn._simd.targets import PANEL, TARGET
from numbaknn._simd.tile import Tile, word_size


class Costs(NamedTuple):
    """The costs on one vector path."""

    word: tuple[float, float, float, float]  # One word of a query times a panel, by type of word.
    panel: float  # Testing a query's sums for one panel.
    encode_row: float  # Encoding a row, whatever its width,
    encode_column: float  # and for each of its columns.
    query: float  # Opening and closing a query on a screen.
    setup: float  # Starting a screen, mostly in Python.


_BY_TARGET = {
    "avx512-vnni": Costs((2.0, 2.0, 2.0, 4.0), 12.0, 80.0, 2.3, 500.0, 5e5),  # AMD Zen 5.
    "avx2": Costs((1.75, 1.4, 0.9, 1.8), 14.0, 180.0, 4.0, 700.0, 8e5),  # AMD Zen 3.
}
# These have not been measured. Their words are scaled from a measured path by instruction counts.
_BY_TARGET |= {
    "avx512": _BY_TARGET["avx512-vnni"]._replace(word=(4.0, 4.0, 2.0, 4.0)),
    "avx-vnni": _BY_TARGET["avx2"]._replace(word=(1.0, 1.0, 1.0, 2.0)),
    "neon": _BY_TARGET["avx2"]._replace(word=(1.5, 6.0, 1.5, 3.0)),
    "portable": _BY_TARGET["avx2"]._replace(word=(10.0, 3.5, 3.5, 7.0)),
}
COSTS = _BY_TARGET[TARGET.name]

# The same on every path.
DIFFERENCE_FACTOR = 1.5  # How much more a word costs when the tile subtracts, or takes a minimum.
LEAST_WORD = 0.6  # A word of a tile with too few sums to hide their latency.
FETCH_COLUMN = 0.4  # Bringing one column of a scattered row from memory.
FETCH_ROW = 200.0  # Waiting for a row that is not in the cache.
RECHECK = 60.0  # Listing and picking a candidate, apart from its distance.
LOOK = 14.0  # A second look at a pair, apart from its columns,
LOOK_COLUMN = 2.2 / TARGET.vector_bytes  # and for each of them.
KEEP = 50.0  # Taking a row into a query's k nearest.
SCAN_QUERY = 400.0  # Opening and closing a query on the direct scan.
LEAF, LEAF_COLUMN = 90.0, 14.0  # Visiting one leaf of a tree.
TREE_QUERY, TREE_NEIGHBOR = 700.0, 100.0  # A query's way to its first leaf; each of its k rows.
STREAM_ROW = 15.0  # Streaming a raw row, apart from its columns.
STREAM_PANEL = 5.0  # Testing its sums for one panel of queries.
STREAM_TILE, STREAM_PRODUCT = 7.0, 10.0  # Its products with a panel, or with a query, likewise.
STREAM_QUERY, STREAM_RECHECK = 100.0, 50.0  # Opening and closing a query; keeping one of its rows.
SHORT_LIST, MOVE = 32, 8.0  # A recheck covers moving this many kept rows; each further one.
STREAM_COLUMN = 0.8  # Reading one column and converting it to float32.
GRAPH_NEIGHBOR = 1500.0  # What a neighbour adds when every row's list is out of the cache.
ORDER_ROW, ORDER_LEVEL = 75.0, 5.0  # Putting a row in k-d order, and each level of that.
ORDER_COLUMN = 0.5  # What each column adds to a level.
BOX_COLUMN, LABEL_CHILD = 40.0, 50.0  # Boxing a column of one child of a tree; labelling the child.
LOCATE_ROW = 60.0  # Finding a row's bin or region.
BIN_QUERY = 800.0  # Serving a query from a cell list.
HASH_ROW = 100.0  # Looking a row up among its copies, apart from its columns.
SORT_PAIR = 20.0  # Putting one pair of a radius search in its place.


@formula
def pair_cycles(tile: Tile) -> float:
    """What a screen spends on one pair that it rules out."""
    factor = 1.0 if tile.operation == PRODUCT else DIFFERENCE_FACTOR
    return (COSTS.panel + tile.depth * COSTS.word[tile.word] * factor) / PANEL


@formula
def look_cycles(width: int) -> float:
    """For a second look at one pair, on all its columns."""
    return LOOK + LOOK_COLUMN * width


@formula
def encoding_cycles(width: int) -> float:
    return COSTS.encode_row + COSTS.encode_column * width


@formula
def leaf_cycles(width: int) -> float:
    return LEAF + LEAF_COLUMN * width


# Matrices.
MATRIX_SETUP = 3e5  # Planning a tiled matrix, mostly in Python.
MATRIX_COLUMN = 1 / 24  # One column of a cell, before the type of word is known.
MATRIX_SPARE_ROWS = 32  # What a last, partly filled panel adds to each query, in cells.
MATRIX_ENCODING = 40.0  # Encoding a row, in cells.
PAIRED_ROW = 40.0  # Reading both rows of a lone pair, apart from their columns.


@formula
def cell_cycles(tile: Tile) -> float:
    """What a tiled matrix spends on one cell."""
    return 1 + tile.depth * word_size(tile.word) / 128


# Packed and sparse rows.
PLANES_SETUP = 3e5  # Starting on a chunk of bit planes, mostly in Python.
PLANES_ROW, PLANES_WORD = 20.0, 5.0  # Putting a row into planes, and each of its words.
PLANES_QUERY, PLANES_QUERY_COLUMN = 4000.0, 4.0  # Opening and closing a query on them.
PLANES_TILE, PLANES_TILE_COLUMN = 80.0, 1.2  # Counting one query against one tile of them.
INVERT_ENTRY = 60.0  # Putting a nonzero into an inverted index.
SIEVE_ROW, SIEVE_NONZERO = 40.0, 5.0  # Bounding a score with no index; each of the row's nonzeros.
WALK_PAIR, WALK_NONZERO = 0.2, 1 / 30  # Scoring a pair there, and each nonzero of a typical row.


@formula
def union_cycles(nonzeros: float) -> float:
    """The reference distance of a sparse pair with this many nonzeros."""
    return 200 + 15 * nonzeros
