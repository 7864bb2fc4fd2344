"""Cutting ranges of row numbers into pieces."""

from collections.abc import Iterator


def pieces(rows: range, size: int) -> Iterator[range]:
    """Cut `rows` into consecutive ranges of `size` rows. The last may be shorter."""
    return (rows[start : start + size] for start in range(0, len(rows), size))


def even_size(total: int, limit: int) -> int:
    """The size, at most `limit`, that cuts `total` into the fewest and most equal pieces."""
    return ceil_divide(total, ceil_divide(total, limit)) if total else limit


def ceil_divide(total: int, size: int) -> int:
    """How many pieces of `size` it takes to cover `total`."""
    return -(-total // size)
