import enum
import socket
import threading
from argparse import Namespace
from collections import Counter, OrderedDict
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from synclab.net import handshake, listener, values, wire
from synclab.net.address import listen

SECRET = b"secret"
plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=8,
)
dtypes = st.sampled_from([torch.bfloat16, torch.bool, torch.float64, torch.complex64])


class Colour(enum.IntEnum):
    RED = 1


def through_a_socket(value):
    one, other = socket.socketpair()
    with one, other:
        wire.send(one, *values.pack(value, SECRET))
        return values.unpack(wire.receive(other), SECRET)


@given(plain, dtypes, st.lists(st.integers(0, 3), max_size=3))
def test_a_value_arrives_as_it_was_sent(value, dtype, shape):
    tensor = torch.randn(shape[::-1]).to(dtype).permute(*range(len(shape))[::-1] or [()])
    others = [value, Counter({3: 2}), OrderedDict(a=1), Path("a b"), {1}, Namespace(a=b"1"), Colour.RED]
    arrived, arrived_tensor = through_a_socket((others, tensor))
    assert arrived == others and list(map(type, arrived)) == list(map(type, others))
    assert arrived_tensor.dtype == dtype and torch.equal(arrived_tensor, tensor)


def test_nothing_is_unpickled_that_the_secret_has_not_signed():
    with pytest.raises(RuntimeError, match="changed on its way"):
        values.unpack(values.pack(Namespace(), b"another"), SECRET)


def test_a_state_loses_only_what_is_not_plain():
    state = {"function": [print], "inner": {"step": 3, "optimizer": object()}, "rates": (0.1, Path("a"))}
    assert values.plain_entries(state) == {"inner": {"step": 3}, "rates": (0.1, Path("a"))}


def test_strangers_get_no_proof_take_no_thread_and_keep_nobody_out(monkeypatch):
    monkeypatch.setattr(listener, "MOST_STRANGERS", 8)
    with ExitStack() as stack:
        server = listener.Server(listen("127.0.0.1"), SECRET, lambda connection: connection.sendall(b"!"))
        stack.enter_context(closing(server))
        before = set(threading.enumerate())
        strangers = [stack.enter_context(socket.create_connection(server.address, 30)) for _ in range(40)]
        challenge = len(handshake.GREETING) + handshake.NONCE_BYTES
        assert {len(stranger.makefile("rb").read()) for stranger in strangers[:32]} == {challenge}
        assert set(threading.enumerate()) <= before
        strangers[-1].sendall(bytes(handshake.ANSWER_BYTES))
        assert strangers[-1].makefile("rb").read()[challenge:] == bytes(handshake.PROOF_BYTES)
        with handshake.dial(server.address, SECRET, 30) as member:
            assert member.recv(1) == b"!"
