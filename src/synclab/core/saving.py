"""Checkpoint files: writing them whole, and sending them to ranks that lack them."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from synclab._tensors import digest
from synclab._whole_files import lack_of_space, replacing
from synclab.groups.base import ReplicaGroup


def write_whole(checkpoint: dict[str, Any], path: Path) -> None:
    try:
        with replacing(path, durable=True) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:
        if (cause := lack_of_space(error)) is None:
            raise
        raise OSError(
            cause.errno,
            f"{cause.strerror}, so {path} was not written. Earlier checkpoints are intact: free some "
            "space, and resume from the last",
        ) from None


def damage_report(path: Path, whole_ones: Iterable[Path]) -> str:
    newest = max(whole_ones, key=os.path.getmtime, default=None)
    advice = "Copy it again" + (f", or resume from the newest whole one: {newest}" if newest else ".")
    return f"The checkpoint {path} is damaged or cut short. {advice}"


def send_checkpoint(
    group: ReplicaGroup, source: int, checkpoint: Any, key: str, module: nn.Module
) -> dict[str, Any]:
    """Of the weights under ``key``, those that every rank's module holds already do not travel."""
    first = group.rank == source
    held = module.state_dict()
    wanted = group.broadcast(digests_of(checkpoint.get(key, {})) if first else None, source)
    common = set.intersection(*group.gather({name for name, _ in digests_of(held).items() & wanted.items()}))
    light = copy.copy(checkpoint)
    if first and common:
        light[key] = copy.copy(checkpoint[key])
        light[key].update(dict.fromkeys(common))
    received: dict[str, Any] = group.broadcast(light, source, large=True)
    if common and not first:
        received[key].update({name: held[name] for name in common})
    return checkpoint if first else received


def digests_of(weights: dict[str, Any]) -> dict[str, str]:
    dense = (
        name for name, each in weights.items() if type(each) is torch.Tensor and each.layout == torch.strided
    )
    return {name: digest(weights[name]) for name in dense}
