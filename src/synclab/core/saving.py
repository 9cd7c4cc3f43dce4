"""Checkpoint files that are whole or absent."""

from pathlib import Path
from typing import Any

import torch

from synclab._whole_files import lack_of_space, replacing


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
