"""Cutting ranges of row numbers into pieces."""

from collections.abc import Iterator

from numbaknn._runtime.memory import ceil_div


def pieces(rows: range, size: int) -> Iterator[range]:
    """Cut `rows` into consecutive ranges of `size` rows. The last may be shorter."""
    return (rows[start : start + size] for start in range(0, len(rows), size))


def even_size(total: int, limit: int) -> int:
    """The size, at most `limit`, that cuts `total` into the fewest and most equal pieces."""
    return ceil_div(total, ceil_div(total, limit)) if total else limit
