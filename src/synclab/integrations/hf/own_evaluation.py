"""The Trainer's evaluation under ``own_data=True``. Predictions and labels stay, and only scores travel."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

from synclab._tensors import mapped
from synclab._upstream import shadowed

if TYPE_CHECKING:
    from transformers import Trainer

GatherScores = Callable[[Any], dict[int, Any]]
"""An all-gather of one value, whose result is keyed by rank."""


@contextmanager
def keeping_to_own_data(trainer: Trainer) -> Iterator[None]:
    """A context in which each device evaluates all of its node's data, as a one-process Trainer would."""
    accelerator = trainer.accelerator
    prepare = accelerator.prepare

    def prepare_whole(part: Any, *more: Any, **keywords: Any) -> Any:
        if not isinstance(part, DataLoader):
            return prepare(part, *more, **keywords)
        return prepare_data_loader(part, accelerator.device, 1, 0, put_on_device=True, dispatch_batches=False)

    def without_padding(values: Any, **_: object) -> Any:
        """Stand in for a gather.

        It only drops the entries with which the Trainer fills up a short last batch.
        """
        state = accelerator.gradient_state
        is_short = state.end_of_dataloader and state.remainder > 0
        return mapped(lambda tensor: tensor[: state.remainder], values) if is_short else values

    replaced = {
        "prepare": prepare_whole,
        "prepare_data_loader": prepare_whole,
        "gather_for_metrics": without_padding,
        "gather": without_padding,
        "pad_across_processes": lambda values, *_, **__: values,
    }
    with (
        shadowed(accelerator, **replaced),
        shadowed(trainer, gather_function=without_padding),
        shadowed(trainer.args, average_tokens_across_devices=False),
    ):
        yield


def pooled_scores(metrics: dict[str, Any], samples: int, gather: GatherScores) -> dict[str, Any]:
    """``metrics`` with each number replaced by its mean over the nodes, weighted by their ``samples``."""
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    # Each of a node's devices has scored all of its samples.
    weight = samples / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    offers = gather((weight, numbers)).values()
    pooled = {}
    for name in dict.fromkeys(name for _, scores in offers for name in scores):
        terms = [(share, scores[name]) for share, scores in offers if share and name in scores]
        if terms:
            total = math.fsum(share for share, _ in terms)
            pooled[name] = sum(share * score for share, score in terms) / total
    return metrics | pooled


def gather_on_process_group(value: Any) -> dict[int, Any]:
    """The ``GatherScores`` for use outside training. A node of an elastic job then gets only its own."""
    values = [value]
    if dist.is_initialized():
        values *= dist.get_world_size()
        dist.all_gather_object(values, value)
    return dict(enumerate(values))
