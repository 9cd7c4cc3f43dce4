"""Reads the record of the CUDA paper's claim on local gradients, which ``make gpu-check`` writes."""

import json
import statistics

from benchmarks.gpu_local_gradients import BEHAVIOURS, FORMAT, RECORD
from benchmarks.results.behaviours import Revisions
from synclab.lab.errors import UsageError
from synclab.lab.papers import cnn
from synclab.lab.papers.claims import Claim, times
from synclab.lab.papers.interval import interval_of


def claim() -> Claim | None:
    """The claim as the record shows it. None if the record is missing, outdated, or not from a GPU."""
    if not RECORD.exists():
        return None
    try:
        stored = json.loads(RECORD.read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            raise UsageError(f"{RECORD} has format {stored['format']}, newer than {FORMAT}. Update synclab.")
        if stored["device_type"] != "cuda" or not Revisions().are_current(stored["revisions"], BEHAVIOURS):
            return None
        gains = {
            run["seed"]: statistics.mean(mode["push"] / mode["pull"] for mode in run["seconds"].values())
            for run in stored["runs"]
        }
        by_mode = ", and ".join(_gain_in(mode, stored["runs"]) for mode in stored["runs"][0]["seconds"])
        setting = (
            f"A figure is push's step over pull's, averaged over batch mode and graphed online mode, on one "
            f"{stored['device']} with PyTorch {stored['torch']}. It is {by_mode}."
        )
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError):
        raise UsageError(f"{RECORD} is damaged. Restore it from git, or run make gpu-check.") from None
    return cnn.local_gradients(gains, setting, basis="measured", on_gpu=True)


def _gain_in(mode: str, runs: list[dict]) -> str:
    """One mode's gain with its interval, since the mean of the two may fit neither."""
    gain = interval_of([run["seconds"][mode]["push"] / run["seconds"][mode]["pull"] for run in runs])
    return f"{times(gain.estimate)} ({times(gain.low)} to {times(gain.high)}) in {mode.replace('_', ' ')}"
