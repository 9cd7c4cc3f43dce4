"""Helpers for the integrations' checkpoints: writing them atomically, and sending them to other ranks."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from synclab._tensors import digest
from synclab._whole_files import lack_of_space, replacing
from synclab.groups.base import ReplicaGroup


def write_whole(checkpoint: dict[str, Any], path: Path) -> None:
    """Save with ``torch.save``, atomically. On a full disk, raise an error that says so."""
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
    """The error message for a damaged checkpoint. It suggests the newest of ``whole_ones``."""
    newest = max(whole_ones, key=os.path.getmtime, default=None)
    advice = "Copy it again" + (f", or resume from the newest whole one: {newest}" if newest else ".")
    return f"The checkpoint {path} is damaged or cut short. {advice}"


def send_checkpoint(
    group: ReplicaGroup, source: int, checkpoint: Any, key: str, module: nn.Module
) -> dict[str, Any]:
    """Broadcast the ``source`` rank's checkpoint. All ranks call this, and get that checkpoint.

    Weights under ``key`` that every rank's ``module`` already holds, such as a frozen backbone, are not sent.
    """
    is_source = group.rank == source
    held = module.state_dict()
    wanted = group.broadcast(digests_of(checkpoint.get(key, {})) if is_source else None, source)
    matching = {name for name, _ in digests_of(held).items() & wanted.items()}
    common = set.intersection(*group.gather(matching))
    stripped = copy.copy(checkpoint)
    if is_source and common:
        stripped[key] = copy.copy(checkpoint[key])
        stripped[key].update(dict.fromkeys(common))
    received: dict[str, Any] = group.broadcast(stripped, source, large=True)
    if common and not is_source:
        received[key].update({name: held[name] for name in common})
    return checkpoint if is_source else received


def digests_of(weights: Mapping[str, object]) -> dict[str, str]:
    """The digest of each plain dense tensor in a ``state_dict``."""
    return {
        name: digest(value)
        for name, value in weights.items()
        if type(value) is torch.Tensor and value.layout == torch.strided
    }
