"""An evaluation on each node's own data. Predictions and labels stay on the node, and only scores travel."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch.distributed as dist
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

from synclab._tensors import mapped
from synclab._upstream import shadowed

GatherScores = Callable[[Any], dict[int, Any]]


@contextmanager
def keeping_to_own_data(trainer: Any) -> Iterator[None]:
    """In here each device evaluates all of its node's data set, as a Trainer of one process would."""
    accelerator = trainer.accelerator
    prepare = accelerator.prepare

    def prepare_whole(part: Any, *more: Any, **keywords: Any) -> Any:
        if not isinstance(part, DataLoader):
            return prepare(part, *more, **keywords)
        return prepare_data_loader(part, accelerator.device, 1, 0, put_on_device=True, dispatch_batches=False)

    def of_real_samples(values: Any, **_: Any) -> Any:
        """The Trainer repeats the loss of a short last batch as often as that of a whole one."""
        state = accelerator.gradient_state
        is_short = state.end_of_dataloader and state.remainder > 0
        return mapped(lambda tensor: tensor[: state.remainder], values) if is_short else values

    replaced = {
        "prepare": prepare_whole,
        "prepare_data_loader": prepare_whole,
        "gather_for_metrics": of_real_samples,
        "gather": of_real_samples,
        "pad_across_processes": lambda values, *_, **__: values,
    }
    with (
        shadowed(accelerator, **replaced),
        shadowed(trainer, gather_function=of_real_samples),
        shadowed(trainer.args, average_tokens_across_devices=False),
    ):
        yield


def pooled_scores(metrics: dict[str, Any], samples: int, gather: GatherScores) -> dict[str, Any]:
    """Each number becomes the nodes' mean, in which a node counts by its samples. Other values stay."""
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
    """Outside training. The node of an elastic job has no process group, and is then alone."""
    values = [value]
    if dist.is_initialized():
        values *= dist.get_world_size()
        dist.all_gather_object(values, value)
    return dict(enumerate(values))
