from hypothesis import given
from hypothesis import strategies as st

from synclab.routes.base import cut


@given(st.integers(0, 5000), st.integers(1, 12), st.sampled_from([1, 7, 256]))
def test_pieces_cover_the_whole_evenly_and_start_on_blocks(count, parts, block):
    pieces = [range(count)[piece] for piece in cut(count, parts, block)]
    assert [index for piece in pieces for index in piece] == list(range(count))
    assert all(piece.start % block == 0 for piece in pieces if piece)
    assert len(pieces) == parts and max(map(len, pieces)) - min(map(len, pieces)) < 2 * block
