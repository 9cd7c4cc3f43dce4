"""Finds Trainer checkpoints that a copy or a kill cut short, so that resuming can skip or explain them."""

import json
import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from synclab.core.saving import damage_report


def refuse_if_damaged(folder: Path) -> None:
    """If a file in the checkpoint is damaged, raise an error that names it and the whole checkpoints."""
    if (path := _first_damaged(folder)) is not None:
        states = folder.parent.glob("checkpoint-*/trainer_state.json")
        raise ValueError(
            damage_report(path, (state.parent for state in states if not _first_damaged(state.parent)))
        )


def newest_intact(output_folder: Path) -> Path | None:
    """The undamaged checkpoint with the highest step, or None."""
    # The Trainer writes its state last, so a kill during a save leaves a folder without that.
    states = output_folder.glob("checkpoint-*/trainer_state.json")
    steps = {state.parent: state.parent.name.removeprefix("checkpoint-") for state in states}
    numbered = [folder for folder, step in steps.items() if step.isdigit()]
    numbered.sort(key=lambda folder: int(steps[folder]), reverse=True)
    return next((folder for folder in numbered if _first_damaged(folder) is None), None)


def _first_damaged(folder: Path) -> Path | None:
    return next((path for path in sorted(folder.glob("*.*")) if not _is_whole(path)), None)


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "pt")
        elif path.name == "trainer_state.json":
            json.loads(path.read_bytes())
    except (SafetensorError, ValueError):
        return False
    return path.name not in ("optimizer.pt", "scheduler.pt", "synclab.pt") or zipfile.is_zipfile(path)
