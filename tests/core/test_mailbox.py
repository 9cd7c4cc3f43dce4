"""Gathers and broadcasts in one trip."""

from collections import Counter
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.distributed as dist

import synclab
from synclab._mailbox import SMALL_BYTES, Mailbox, Tag, default_mailbox
from synclab.groups.fixed import FixedGroup
from tests.support import Toy, fit, on_ranks

LIMIT = timedelta(minutes=1)
SIZES = [0, 5, *range(SMALL_BYTES - 45, SMALL_BYTES + 2), 300_000]


def group_of(context):
    return FixedGroup(torch.device("cpu"), context.worker.node, "127.0.0.1", LIMIT)


def values_of_all_sizes(context):
    group = group_of(context)
    for size in SIZES:
        values = [bytes([rank]) * (size + rank) for rank in range(3)]
        assert group.gather(values[group.rank]) == values
        assert group.broadcast(values[group.rank], size % 3) == values[size % 3]
    group.close(finished=True)
    return group_of(context).gather(group.rank)


def test_values_of_any_size_arrive_also_in_a_later_group():
    assert on_ranks(3, values_of_all_sizes) == [[0, 1, 2]] * 3


def gathers_in_the_background(context):
    group = group_of(context)
    results = [group.start_gather(np.array([group.rank, number], float)) for number in range(9)]
    del results[0]
    assert group.gather(group.rank) == [0, 1, 2]
    tables = [result().tolist() for result in reversed(results)]
    group.start_gather(np.zeros(1))
    group.close(finished=True)
    return tables


def test_background_gathers_may_be_read_in_any_order_or_never():
    tables = [[[rank, number] for rank in range(3)] for number in range(8, 0, -1)]
    assert on_ranks(3, gathers_in_the_background) == [tables] * 3


def received_into_earlier_receives(context):
    mailbox = default_mailbox(Tag.VALUES)
    mailbox.gather(None, LIMIT)
    # A receive that is posted only now would cost a further trip.
    with patch.object(Mailbox, "_receive", side_effect=RuntimeError):
        return mailbox.gather(context.worker.rank, LIMIT)


def test_a_gather_needs_no_receive_that_was_not_posted_before():
    assert on_ranks(2, received_into_earlier_receives) == [[0, 1]] * 2


def at_odds(context):
    with pytest.raises(RuntimeError, match="came to a"):
        default_mailbox(Tag.VALUES).gather(None, LIMIT, ["barrier", "gather"][context.worker.rank])


def test_ranks_in_different_calls_are_told_so():
    on_ranks(2, at_odds)


class Prepares(Toy):
    def prepare_data(self):
        pass


def calls_of_a_fit(context):
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: calls.update([name]) or original(*given, **named))

    for name in ("barrier", "all_gather_object", "broadcast_object_list", "new_group"):
        count(dist, name)
    count(Mailbox, "gather")
    fit(context, synclab.GradientSyncStrategy(), Prepares(), batches=2)
    return dict(calls)


def test_a_fit_sets_up_and_ends_in_few_trips():
    for calls in on_ranks(2, calls_of_a_fit):
        assert calls.pop("gather") <= 22
        assert calls == {"new_group": 1}
