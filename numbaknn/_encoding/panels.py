"""Pack encoded rows into panels, where each row takes one lane."""

from numbaknn._encoding.codes import FULL_RANGE, Codes, Encoding, Workspace
from numbaknn._encoding.encode import encode
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import inline
from numbaknn._runtime.pointers import address_in
from numbaknn._simd.transpose import to_lanes


@inline
def encode_lanes(
    encoding: Encoding,
    rows: Rows,
    group: Codes,
    count: int,
    space: Workspace,
    lanes: tuple[int, int],
) -> bool:
    """Encode the first `count` rows that `group` names, into (a panel's address, a first lane).

    False if a row holds a bad value.
    """
    good = encode(encoding, rows, group, range(count), FULL_RANGE, space)
    to_lanes(encoding.tile, address_in(group.words), group.words.strides[0], lanes[0], lanes[1])
    return good
