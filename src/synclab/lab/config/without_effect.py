"""Refuses a command line's setting that none of its runs would use, since a sweep of it would only repeat."""

from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Axes, Run
from synclab.lab.errors import UsageError


def refuse_overrides_without_effect(axes: Axes, runs: list[Run]) -> None:
    """Raise a UsageError if every run ignores the same key. Keys under a study's ``parts`` are not judged."""
    for key, values in axes.items():
        reasons = [_reason_to_ignore(key, run.spec) for run in runs]
        if values != [None] and all(reasons):
            raise UsageError(f"{key} would have no effect. {reasons[0]}")


def _reason_to_ignore(key: str, spec: RunSpec) -> str | None:
    """Why the run does not use the value under this dotted key, with the fix. None if it does."""
    task = spec.task
    if key in ("task.target", "task.epochs") and task.steps is not None:
        return (
            f"The task {task.name!r} races to DDP's loss after task.steps. "
            "Change that, or add task.steps=null to race to a target."
        )
    if task.steps is not None:
        # The DDP that sets the target uses the task's own model and data.
        return None
    section, _, argument = key.rpartition(".")
    if section == "task.model" and task.model.get(argument) != spec.used_task.model.get(argument):
        owner = "algorithm.model" if argument in spec.algorithm.model else "task.alone"
    elif section == "task.data" and task.data.get(argument) != spec.used_task.data.get(argument):
        owner = "algorithm.data"
    else:
        return None
    return f"For {spec.algorithm.name!r}, {owner}.{argument} replaces it. Set that."
