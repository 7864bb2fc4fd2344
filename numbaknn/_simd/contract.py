"""The contract between the tile's loops, which know no instruction set, and a CPU's micro-kernels.

A word is 32 bits of a row, or one float64. A panel holds PANEL training rows word by word, so that
one vector load takes the same word of many rows. For one chunk of words, and for each of a few
queries and each vector of a panel, the loops compute

    sums = the query's seed for this chunk if the micro-kernel is seeded, and otherwise 0
    for each word:  sums = step(builder, sums, the panel's word, the query's word in every lane)
    sums = finish(builder, sums)

All of these are LLVM vectors of int32, float32 or float64, one lane a row. In between, a
micro-kernel may treat the bits as it likes. After `finish`, each lane must hold:

    BYTES, PRODUCT     the sum of x * y, exactly. Unless seeded, y includes the panel's bias.
    BYTES, GAP         the sum of min(x, y) + bias, exactly
    SHORTS, PRODUCT    the sum of x * y, exactly. Rows' norms are below 46,340, so it fits.
    floats             the operation's sum or maximum, with at most three roundings in a term and
                       one in each addition

Bytes reach a micro-kernel as its target's `BytePacking` asks.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

PRODUCT, SQUARED_GAP, GAP, LARGEST_GAP = OPERATIONS = tuple(range(4))
BYTES, SHORTS, SINGLES, DOUBLES = WORDS = tuple(range(4))  # With four, two, one or one value.

Step = Callable[[Any, Any, Any, Any], Any]
# (builder, address, a 512-bit vector of integers, an int64 with a bit for each lane) stores the
# chosen lanes side by side. It may overwrite up to 512 bits.
Compress = Callable[[Any, Any, Any, Any], None]


class MicroKernel(NamedTuple):
    """How one CPU sums one operation on one type of word."""

    step: Step
    finish: Callable[[Any, Any], Any] = lambda builder, sums: sums
    is_seeded: bool = False


class BytePacking(NamedTuple):
    """What a target's micro-kernels need of 8-bit codes."""

    panel_bias: int = 0  # Added to a panel's codes, where an instruction wants one side unsigned.
    query_range: int = 128  # A query's codes lie in [-query_range, query_range).
    # If not 0, products are summed in 16 bits over chunks of this many words. The low and the high
    # half of a word have separate sums. In each chunk, each half of a row's codes has a norm below
    # twice the row's range, so by Cauchy-Schwarz the true sum fits. The bias makes the sum wrap
    # around on the way; the seed, which is minus the bias times the query's codes, undoes that.
    narrow_chunk: int = 0


class Target(NamedTuple):
    """One vector path."""

    name: str
    features: frozenset[str]
    vector_bytes: int
    tile_vectors: int  # The tile's sums fill tile_vectors x tile_queries registers.
    tile_queries: int
    kernels: dict[tuple[int, int], MicroKernel]  # By word and operation.
    byte_step: Step  # Adds the products of each lane's four bytes, bias included, in 32 bits.
    compress: Compress
    packing: BytePacking = BytePacking()
