"""Answers ``synclab plan`` in the terminal, and on a page with what-if plots."""

from dataclasses import dataclass, replace
from pathlib import Path

from synclab.lab.cluster.description import Cluster
from synclab.lab.config.derive import completed, shared_out
from synclab.lab.config.resolve import with_devices
from synclab.lab.config.slowness import with_slowness
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Run
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.plain_tables import aligned
from synclab.lab.planning import hub, what_if
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.history import History
from synclab.lab.planning.needs import Needs
from synclab.lab.planning.question import Flags, Workload, setting_of
from synclab.lab.planning.ranking import Entry, Ranking, entries_of, with_times
from synclab.lab.report.pages import render
from synclab.lab.report.python_line import python_for
from synclab.lab.report.records import label_of
from synclab.lab.units import format_bandwidth, format_bytes
from synclab.planner.setting import Setting

PAGE = Path("results", "plan.html")


@dataclass(frozen=True)
class _Question:
    workload: Workload
    cluster: Cluster
    setting: Setting
    candidates: list[Candidate]
    history: History


def _question(runs: list[Run], flags: Flags) -> _Question:
    step_seconds = flags.step_seconds
    batch_size = flags.batch_size
    bare = bool(flags.parameters or flags.model)
    spec = runs[0].spec
    cluster = spec.cluster
    if cluster.launcher == "local" and "auto" in (cluster.accelerator, cluster.devices_per_node):
        cluster = with_devices(cluster)
    on_gpus = cluster.accelerator != "cpu" and (cluster.launcher != "emulated" or bare)
    history = History(None if bare else spec.task)
    if flags.model and step_seconds:
        layout, frozen = hub.parameters_of(flags.model, flags.lora_rank)
        workload = Workload(flags.model, layout, batch_size, shared_out(step_seconds, batch_size), 1, frozen)
    elif flags.parameters and step_seconds:
        workload = Workload.of_size(flags.parameters, batch_size, shared_out(step_seconds, batch_size))
    else:
        # A task's own step time is that of an emulated device.
        measured = None if cluster.launcher == "emulated" else history.step_seconds(on_gpus=on_gpus)
        workload = _workload(spec, step_seconds or measured)
    task = spec.task.model_copy(update={"step_time": workload.step_time})
    cluster = with_slowness(cluster, task, workload.batch_size, workload.layout.count)
    setting = setting_of(workload, cluster, on_gpus=on_gpus)
    needs = Needs(workload, flags)
    rooms = needs.rooms(setting.devices, on_gpus=on_gpus)
    setting = replace(setting, rooms=rooms, value_bytes=needs.value_bytes)
    candidates = [
        Candidate.of(label_of(run), run.spec.model_copy(update={"cluster": cluster}))
        for run in runs
        if python_for(flags.door, run.spec) is not None and not run.spec.mismatch_of_data
    ]
    candidates = [
        each
        for each in candidates
        if spec.task.partition is None or not (each.stated and each.stated.balance == "batch")
    ]
    return _Question(workload, cluster, setting, candidates, history)


def stand_ins(runs: list[Run], flags: Flags) -> dict[str, RunSpec]:
    """What a pilot is to train, under each candidate's label."""
    asked = _question(runs, flags)
    found = {each.label: each.stand_in(asked.setting) for each in asked.candidates}
    return {label: completed([spec])[0] for label, spec in found.items() if spec is not None}


def plan(runs: list[Run], flags: Flags, piloted: dict[str, float]) -> str:
    asked = _question(runs, flags)
    workload = asked.workload
    cluster = asked.cluster
    setting = asked.setting
    candidates = asked.candidates
    on_gpus = setting.on_gpus
    needs = Needs(workload, flags)
    try:
        entries = entries_of(candidates, setting)
    except ValueError as error:
        raise UsageError(f"On the cluster {cluster.name!r}: {error}") from None
    too_large = [each.candidate.label for each in entries if not _fits(each, setting)]
    if len(too_large) == len(entries):
        raise UsageError(
            f"The model, its gradient and the optimiser take {format_bytes(needs.bytes_alone)}, and no "
            "algorithm fits beside them in --memory. Train fewer parameters, or shard the model in each node."
        )
    known = entries
    entries = [each for each in entries if each.candidate.label not in too_large]
    candidates = [each for each in candidates if each.label not in too_large]
    timed = [with_times(entry, asked.history, piloted) for entry in entries]
    # A time for one node alone would win for want of rivals.
    compared = cluster.nodes == 1 or any(
        each.seconds_to_target for each in timed if each.method.scope == "cluster"
    )
    ranking = Ranking(timed if compared else entries, setting, flags.door)
    notes = ranking.findings
    if unknown := [each.label for each in candidates if all(entry.candidate is not each for entry in known)]:
        notes.append(f"Left out, since their costs are not known: {', '.join(unknown)}.")
    if too_large:
        notes.append(f"Left out, since they do not fit the memory: {', '.join(too_large)}.")
    if lightning_only := [label_of(run) for run in runs if python_for(flags.door, run.spec) is None]:
        notes.append(f"Left out, since only Lightning has them: {', '.join(lightning_only)}.")
    notes.append(needs.alone_in_words)
    notes += [needs.in_words(pick.candidate.label, pick.method, setting) for pick in ranking.picks.values()]

    where = cluster.in_words()
    if cluster.launcher != "emulated" and cluster.nodes > 1:
        where += f", {format_bandwidth(cluster.network.bandwidth)} links"
    title = (
        f"Predicted for {workload.name} ({workload.layout.count:,} trained parameters, batches of "
        f"{setting.batch_size}, {1e3 * setting.step_seconds.min():,.0f} ms a step on the fastest device) on "
        f"{where}, with codecs on {'GPUs' if on_gpus else 'CPUs'}."
    )
    # Nodes of their own share no cores, and even a single one would reach others by the network.
    apart = cluster.model_copy(update={"launcher": "torchrun"})
    linked = setting_of(workload, apart if cluster.nodes > 1 else apart.with_node_in_front(), on_gpus=on_gpus)
    grown = replace(linked, slopes=setting.slopes, overheads=setting.overheads, devices=setting.devices)
    grown = replace(grown, rooms=setting.rooms, value_bytes=setting.value_bytes)
    answers = what_if.WhatIf.of(candidates, grown, cluster.network.bandwidth)
    plots = {"winners": what_if.winners(answers), "scaling": what_if.scaling(answers)}
    write_text(PAGE, render("plan.html", title=title, ranking=ranking, notes=notes, **plots))

    lines = [title, ranking.basis, "", *aligned(ranking.rows), "", *notes, f"What if: {PAGE}", ""]
    return "\n".join(lines + [f"{sentence}\n    {python}" for sentence, python in ranking.advice])


def _fits(entry: Entry, setting: Setting) -> bool:
    method = entry.method
    return (setting if method.scope == "cluster" else setting.fastest(method.scope)).holds(method)


def _workload(spec: RunSpec, step_seconds: float | None) -> Workload:
    (spec,) = completed([spec])
    step_time = shared_out(step_seconds, spec.batch_size) if step_seconds else spec.task.step_time
    if step_time is None:
        raise UsageError(
            f"Nothing says how long a step of {spec.task.name!r} takes on a device of speed 1. Give it as "
            "--step-time 200ms, or train the task once with cluster=local algorithm=single."
        )
    return Workload.of_task(spec.task, spec.batch_size, step_time)
