"""Choose between the tile and direct cells, and fill a matrix."""

from numbaknn._encoding.bits import reads_as_bits
from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.direct import fill_directly
from numbaknn._matrix.mirror import fill_half_and_mirror, suits_mirror
from numbaknn._matrix.plan import can_tile, plan_matrix, tiles_pay
from numbaknn._matrix.popcount import fill_by_popcount
from numbaknn._matrix.sparse import fill_sparse
from numbaknn._matrix.tiled import fill_by_tiles
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver
from numbaknn._runtime.progress import Bar


@driver
def fill_matrix(
    matrix: Matrix,
    queries: Rows,
    by_identity: bool,
    budget: int,
    bar: Bar,
    is_sparse: bool | None = None,
) -> None:
    """Fill a matrix, or a band of the matrix of `queries`, whose bits are the same either way.

    `by_identity` asks for |x|^2 - 2 x.y + |y|^2 wherever the tile can compute it. `is_sparse`
    is from `sparse_or_none`.
    """
    metric, train = matrix.metric, matrix.train
    if is_sparse is not None and fill_sparse(matrix, queries, budget, bar):
        return
    are_bits = reads_as_bits(metric, matrix.queries) and reads_as_bits(metric, train)
    if are_bits and fill_by_popcount(matrix, budget, bar):
        return
    if can_tile(metric, queries, train) if by_identity else tiles_pay(metric, queries, train):
        plan = plan_matrix(metric, queries, train, matrix.out.itemsize == 4, by_identity)
        fill_by_tiles(matrix, plan, budget, bar)
    elif suits_mirror(matrix):
        fill_half_and_mirror(matrix, budget, bar)
    else:
        fill_directly(matrix, budget, bar)
