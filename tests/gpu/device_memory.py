"""Counts on a CPU the bytes that would lie on a GPU."""

import threading
import weakref
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from synclab._background import Background
from synclab.core.partial import blocks
from tests.gpu.strict import TwoMemories, is_on_host


class Tally:
    def __init__(self):
        self.now = 0
        self.peak = 0
        self._seen = WeakIdKeyDictionary()
        self._lock = threading.RLock()

    def add(self, storage):
        with self._lock:
            if storage not in self._seen:
                self._seen[storage] = True
                self._change(storage.nbytes())
                weakref.finalize(storage, self._change, -storage.nbytes())

    def _change(self, nbytes):
        with self._lock:
            self.now += nbytes
            self.peak = max(self.peak, self.now)


class Counting(TwoMemories):
    def __init__(self, tally):
        super().__init__()
        self._tally = tally

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = super().__torch_function__(function, types, arguments, keywords)
        given = [
            each.untyped_storage() for each in tree_leaves((arguments, keywords)) if torch.is_tensor(each)
        ]
        # Reading an attribute makes no tensor.
        if getattr(function, "__name__", "") != "__get__":
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                if not is_on_host(tensor) and not any(tensor.untyped_storage() is each for each in given):
                    self._tally.add(tensor.untyped_storage())
        return result


@contextmanager
def counting(values):
    """Of the tensors that Python code makes, in the exchanges' threads too. ``values`` is the model's size.

    It does not see what PyTorch makes by itself: gradients, and DDP's buckets.
    """
    tally = Tally()
    serve = Background._serve

    def serve_counted(thread):
        with Counting(tally):
            serve(thread)

    stretch_on_a_gpu = max(values // blocks.PARTS, blocks.LEAST_PART * blocks.WIDTH) // 4
    with (
        patch.object(Background, "_serve", serve_counted),
        patch.object(blocks, "CACHED_ELEMENTS", stretch_on_a_gpu),
        Counting(tally),
    ):
        yield tally
